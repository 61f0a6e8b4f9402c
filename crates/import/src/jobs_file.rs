//! Writing sources out as a jobs file.

use std::fmt::Write;

use offpeak_core::model::duration;
use offpeak_core::model::job::Command;
use offpeak_core::model::text::{printable, quoted};
use offpeak_core::model::zone::Zone;
use serde::Serialize;
use toml_writer::{ToTomlKey, ToTomlValue, TomlKeyBuilder, TomlStringBuilder};

use crate::finding::{Finding, Place, Severity};
use crate::host::Host;
use crate::source::{Dir, Entry, Source, State};

#[derive(Default)]
pub struct JobsFile {
    pub text: String,
    /// The names of the jobs that it runs.
    pub jobs: Vec<String>,
    pub not_carried: Vec<Loss>,
    /// Only of the sources whose jobs it runs: any other must stay on.
    pub switch_off: Vec<SwitchOff>,
    /// Likely mistakes that were carried over as they are.
    pub cautions: Vec<Finding>,
}

/// Something that a source does, or was meant to do, and the jobs file does not.
#[derive(Serialize)]
pub struct Loss {
    #[serde(flatten)]
    pub place: Place,
    pub message: String,
}

#[derive(Serialize)]
pub struct SwitchOff {
    pub source: String,
    pub how: String,
}

/// `zone`, if given, is the one that the sources' own host is in. No top-level key is written, so
/// that the text can be added to the end of another jobs file.
pub fn write(
    sources: &[Source],
    refused: &[Finding],
    zone: Option<&Zone>,
    host: &dyn Host,
) -> JobsFile {
    let mut file = JobsFile::default();
    for finding in refused {
        file.lose(&finding.place, format!("the whole file: {}", finding.message));
    }
    for source in sources {
        file.gap();
        file.comment(&format!("From {}.", source.name));
        if source.entries.iter().any(|entry| obstacle(entry).is_none()) {
            let how = source.switch_off.clone();
            file.comment("Switch it off before the daemon starts, or each job will run twice:");
            file.comment(&format!("  {how}"));
            file.switch_off.push(SwitchOff { source: source.name.clone(), how });
        }
        source.assumption.iter().for_each(|assumption| file.comment(assumption));
        let (beside_a_job, alone) = notes(source);
        for finding in alone {
            file.lose(&finding.place, format!("{}; {}", finding.message, finding.fix));
        }
        for (entry, findings) in source.entries.iter().zip(beside_a_job) {
            file.gap();
            file.job(entry, &findings, zone, host);
        }
    }
    file
}

/// The findings that belong to each entry, and the errors that kept something from becoming one.
fn notes(source: &Source) -> (Vec<Vec<&Finding>>, Vec<&Finding>) {
    let mut beside = vec![Vec::new(); source.entries.len()];
    let mut alone = Vec::new();
    for finding in &source.findings {
        let entry = source.entries.binary_search_by(|entry| entry.place.cmp(&finding.place));
        match entry {
            _ if finding.kind.loses_something() || source.entries.is_empty() => alone.push(finding),
            Ok(index) => beside[index].push(finding),
            Err(_) if finding.severity == Severity::Error => alone.push(finding),
            Err(next) => beside[next.min(source.entries.len() - 1)].push(finding),
        }
    }
    (beside, alone)
}

impl JobsFile {
    fn gap(&mut self) {
        if !self.text.is_empty() {
            self.text.push('\n');
        }
    }

    fn comment(&mut self, text: &str) {
        let _ = writeln!(self.text, "# {}", printable(text));
    }

    fn lose(&mut self, place: &Place, message: String) {
        self.comment(&format!("Not carried over ({place}): {message}"));
        self.not_carried.push(Loss { place: place.clone(), message });
    }

    fn job(&mut self, entry: &Entry, findings: &[&Finding], zone: Option<&Zone>, host: &dyn Host) {
        let mut losses = entry.losses.clone();
        let table = table(entry, zone, host, &mut losses);
        self.comment(&entry.place.to_string());
        entry.comments.iter().for_each(|comment| self.comment(comment));
        for finding in findings.iter().filter(|_| entry.state == State::Active) {
            self.comment(&format!("Note: {}; {}", finding.message, finding.fix));
            self.cautions.push((*finding).clone());
        }
        for message in losses {
            self.comment(&format!("Not carried over: {message}"));
            self.not_carried.push(Loss { place: entry.place.clone(), message });
        }
        match obstacle(entry) {
            Some(why) => {
                self.lose(&entry.place, format!("{} is commented out: {why}", entry.name));
                table.lines().for_each(|line| self.comment(line));
            }
            None => {
                self.text += &table;
                self.jobs.push(entry.name.to_string());
            }
        }
    }
}

/// Why the entry should not run, or could not.
fn obstacle(entry: &Entry) -> Option<&'static str> {
    match entry.state {
        State::Active => {}
        State::Disabled => return Some("it is disabled"),
        State::Template => return Some("it is a template, which runs only as an instance"),
    }
    let words = |command: &Command| match command {
        Command::Shell(text) => vec![text.clone()],
        Command::Argv(words) => words.clone(),
    };
    let Some(command) = &entry.command else { return Some("its command could not be read") };
    let commands: Vec<Vec<String>> = entry.only_if.iter().chain([command]).map(words).collect();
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

fn table(entry: &Entry, zone: Option<&Zone>, host: &dyn Host, losses: &mut Vec<String>) -> String {
    let dir = match (&entry.dir, &entry.user) {
        (Dir::Path(path), _) => path.clone(),
        (Dir::Home, None) => "~".into(),
        (Dir::Home, Some(user)) => host.home(Some(user)).unwrap_or_else(|| {
            losses.push(format!("the home of {user}, who has no account here: check `dir`"));
            format!("/home/{user}")
        }),
    };
    let schedules: Vec<String> = entry.schedules.iter().map(ToString::to_string).collect();
    let keys = [
        ("command", entry.command.as_ref().map(command)),
        ("schedule", one_or_list(&schedules)),
        ("timezone", entry.zone.as_ref().or(zone).map(|zone| string(zone.name()))),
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
    let mut table = format!("[jobs.{}]\n", key(entry.name.as_str()));
    for (name, value) in keys.iter().filter_map(|(name, value)| Some((name, value.as_ref()?))) {
        let _ = writeln!(table, "{name} = {value}");
    }
    for (name, value) in &entry.env {
        if name.is_empty() || name.contains(['=', '\0']) {
            losses.push(format!("the variable {}, whose name cannot be set", quoted(name)));
        } else {
            let _ = writeln!(table, "env.{} = {}", key(name), string(value));
        }
    }
    table
}

fn command(command: &Command) -> String {
    match command {
        Command::Shell(text) => string(text),
        Command::Argv(words) => list(words),
    }
}

fn one_or_list(items: &[String]) -> Option<String> {
    match items {
        [] => None,
        [one] => Some(string(one)),
        _ => Some(list(items)),
    }
}

fn list(items: &[String]) -> String {
    format!("[{}]", items.iter().map(|item| string(item)).collect::<Vec<_>>().join(", "))
}

/// Always on one line, and without escapes where TOML allows.
fn string(text: &str) -> String {
    let forms = TomlStringBuilder::new(text);
    let plain = forms.as_basic_pretty().or_else(|| forms.as_literal());
    let plain = plain.filter(|_| !text.contains(char::is_control));
    without_controls(&plain.unwrap_or_else(|| forms.as_basic()).to_toml_value())
}

fn key(text: &str) -> String {
    let forms = TomlKeyBuilder::new(text);
    without_controls(&forms.as_unquoted().unwrap_or_else(|| forms.as_basic()).to_toml_key())
}

/// TOML allows the control characters above ASCII, but a terminal would interpret them.
fn without_controls(basic: &str) -> String {
    let escaped = |letter: char| match letter.is_control() {
        true => format!("\\u{:04X}", u32::from(letter)),
        false => letter.into(),
    };
    if basic.contains(char::is_control) {
        basic.chars().map(escaped).collect()
    } else {
        basic.into()
    }
}
