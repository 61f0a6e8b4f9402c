//! The keys of one job, and the keys that all the jobs share.

use std::collections::BTreeSet;

use offpeak_core::model::agent::AgentName;
use offpeak_core::model::duration;
use offpeak_core::model::job::Command;
use offpeak_core::model::name::JobName;
use offpeak_core::model::text::quoted;

use super::Options;
use super::value::{command, key, list, one_or_list, string};
use crate::host::Host;
use crate::source::{Dir, Entry, Prompt, PromptText, State, Work};

/// These and the variables may go in `[defaults]`. The others would harm a job that is added later:
/// with `user` or `agent` it would run as something else, and with `schedule` when nobody asked.
const SHAREABLE: [&str; 5] = ["timezone", "catch_up", "overlap", "shell", "dir"];

/// A key and its value, both as TOML.
type Setting = (String, String);

pub struct Table {
    settings: Vec<Setting>,
    /// What the source does and this table does not.
    pub losses: Vec<String>,
    /// Why the job should not run, or could not.
    pub obstacle: Option<&'static str>,
}

impl Table {
    pub fn of(entry: &Entry, options: Options, host: &dyn Host) -> Self {
        let mut losses = entry.losses.clone();
        let dir = match (&entry.dir, &entry.user) {
            (Dir::Path(path), _) => path.clone(),
            (Dir::Home, None) => "~".into(),
            (Dir::Home, Some(user)) => host.home(Some(user)).unwrap_or_else(|| {
                losses.push(format!("the home of {user}, who has no account here: check `dir`"));
                format!("/home/{user}")
            }),
        };
        let work = match &entry.work {
            Work::Command(own) => vec![("command", Some(command(own)))],
            Work::Prompt(prompt) => {
                losses.push(
                    "the app's tools and permissions: give the agent its own in `agent_args`"
                        .into(),
                );
                vec![
                    ("agent", prompt.agent.as_deref().or(options.agent).map(string)),
                    match &prompt.text {
                        PromptText::Inline(text) => ("prompt", Some(string(text))),
                        PromptText::File(path) => ("prompt_file", Some(string(path))),
                    },
                    ("agent_args", (!prompt.args.is_empty()).then(|| list(&prompt.args))),
                ]
            }
            Work::Unavailable(_) => Vec::new(),
        };
        let schedules: Vec<String> = entry.schedules.iter().map(ToString::to_string).collect();
        let others = [
            ("schedule", one_or_list(&schedules)),
            ("timezone", entry.zone.as_ref().or(options.zone).map(|zone| string(zone.name()))),
            ("jitter", entry.jitter.map(|jitter| string(&duration::exact(jitter)))),
            ("quiet_hours", entry.quiet_hours.as_deref().map(string)),
            ("catch_up", Some(entry.catch_up.to_string())),
            ("overlap", Some(string(entry.overlap.as_str()))),
            ("timeout", entry.timeout.map(|timeout| string(&duration::exact(timeout)))),
            ("only_if", entry.only_if.as_ref().map(command)),
            ("user", entry.user.as_deref().map(string)),
            ("shell", entry.shell.as_deref().map(string)),
            ("dir", Some(string(&dir))),
            ("env_file", one_or_list(&entry.env_files)),
        ];
        let given =
            work.into_iter().chain(others).filter_map(|(name, value)| Some((name.into(), value?)));
        let mut settings: Vec<Setting> = given.collect();
        for (name, value) in &entry.env {
            if name.is_empty() || name.contains(['=', '\0']) {
                losses.push(format!("the variable {}, whose name cannot be set", quoted(name)));
            } else {
                settings.push((format!("env.{}", key(name)), string(value)));
            }
        }
        Self { settings, losses, obstacle: obstacle(entry, options) }
    }

    pub fn text(&self, name: &JobName, defaults: &Defaults) -> String {
        let own = self.settings.iter().filter(|setting| !defaults.0.contains(setting));
        text(&format!("jobs.{}", key(name.as_str())), own)
    }
}

fn text<'a>(heading: &str, settings: impl Iterator<Item = &'a Setting>) -> String {
    let lines = settings.map(|(name, value)| format!("{name} = {value}\n"));
    [format!("[{heading}]\n")].into_iter().chain(lines).collect()
}

fn obstacle(entry: &Entry, options: Options) -> Option<&'static str> {
    match entry.state {
        State::Active => {}
        State::Disabled => return Some("it is disabled"),
        State::Template => return Some("it is a template, which runs only as an instance"),
    }
    let words = |command: &Command| match command {
        Command::Shell(text) => vec![text.clone()],
        Command::Argv(words) => words.clone(),
    };
    let own = match &entry.work {
        Work::Command(command) => words(command),
        Work::Prompt(Prompt { agent: None, .. }) if options.agent.is_none() => {
            return Some("offpeak cannot run its app's agent; name another with `import --agent`");
        }
        Work::Prompt(Prompt { agent: Some(name), .. }) if name.parse::<AgentName>().is_err() => {
            return Some("its agent is not claude, codex or gemini");
        }
        Work::Prompt(Prompt {
            text: PromptText::Inline(text) | PromptText::File(text),
            args,
            ..
        }) => [text].into_iter().chain(args).cloned().collect(),
        Work::Unavailable(why) => return Some(why),
    };
    let commands: Vec<Vec<String>> = entry.only_if.iter().map(words).chain([own]).collect();
    let dir = if let Dir::Path(dir) = &entry.dir { Some(dir) } else { None };
    let programs = commands.iter().filter_map(|words| words.first());
    let mut needed =
        programs.chain(dir).chain(&entry.user).chain(&entry.shell).chain(&entry.env_files);
    let mut all = commands.iter().flatten().chain(entry.env.values()).chain(needed.clone());
    if all.any(|text| text.contains('\0')) {
        Some("it holds a NUL character")
    } else {
        needed.any(|text| text.trim().is_empty()).then_some("its program, user or a path is empty")
    }
}

#[derive(Default)]
pub struct Defaults(BTreeSet<Setting>);

impl Defaults {
    /// What every table has, if two or more of them run. Those that are commented out count too,
    /// so that they mean the same once they are switched on.
    pub fn shared_by<'a>(mut tables: impl Iterator<Item = &'a Table> + Clone) -> Self {
        let running = tables.clone().filter(|table| table.obstacle.is_none()).count();
        let Some(first) = tables.next().filter(|_| running > 1) else { return Self::default() };
        let is_shareable =
            |(name, _): &&Setting| SHAREABLE.contains(&name.as_str()) || name.starts_with("env.");
        let mut shared = Self(first.settings.iter().filter(is_shareable).cloned().collect());
        for table in tables {
            shared.0 = table.settings.iter().filter(|it| shared.0.contains(it)).cloned().collect();
        }
        shared
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn text(&self) -> String {
        let (variables, others): (Vec<_>, Vec<_>) =
            self.0.iter().partition(|(name, _)| name.starts_with("env."));
        text("defaults", others.into_iter().chain(variables))
    }
}
