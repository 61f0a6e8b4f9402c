//! The tools of `--allow define`, which take commands.

use clap::{ArgAction, Args, FromArgMatches};
use offpeak_core::model::job::Command;
use serde_json::Value;

use super::run;
use crate::app::job_edit;
use crate::app::queue::NewRun;
use crate::base::failure::{Failure, Result};
use crate::config::JobFlags;
use crate::config::edit::Setting;
use crate::config::globals::Globals;
use crate::mcp::arguments::Shape::{Object, Switch, Text, Texts};
use crate::mcp::arguments::{Arguments, Parameter, optional, required};
use crate::mcp::reply::Reply;
use crate::mcp::tool::{Effect, Tool};

pub fn tools() -> Vec<Tool> {
    let job = || required("job", Text, "The job's name");
    let dry_run = || optional("dry_run", Switch, "Give the change as a `diff`, and write nothing");
    let command = || {
        let about =
            "The program and its arguments, which no shell reads; for one, use sh, -c and a line";
        optional("command", Texts, about)
    };
    let schedule = "When it runs: a window such as 02:00-05:00, in which offpeak picks a quiet \
                    minute; a time of day; cron; or an interval such as every 2h";
    let own = [
        required("name", Text, "The new job's name"),
        command(),
        optional("schedule", Texts, schedule),
        optional(
            "after",
            Texts,
            "Run once each of these jobs has succeeded, in place of a schedule",
        ),
        optional("takes", Text, "How long a run is expected to take, such as 20m"),
        optional("description", Text, "What the job is for"),
        optional("set", Object, "Any other keys of a job, such as {\"catch_up\": false}"),
        dry_run(),
    ];
    vec![
        Tool {
            name: "job_add",
            about: "Add a job to the jobs file. Check the result's `next_starts`, `dir` and \
                    `warnings` against what was asked. For one run only, use `queue_add`. Never \
                    add a job that restarts offpeak or adds jobs.",
            effect: Effect::Runs,
            is_idempotent: true,
            parameters: own.into_iter().chain(flag_parameters()).collect(),
            run: add,
        },
        Tool {
            name: "job_set",
            about: "Change keys of a job in the jobs file, all together. An edit that would break \
                    the file changes nothing.",
            effect: Effect::Runs,
            is_idempotent: true,
            parameters: vec![
                job(),
                optional(
                    "set",
                    Object,
                    "Keys, named like the arguments of `job_add`, with their new values; null \
                     removes one. Such as {\"schedule\": \"03:00\", \"env.LANG\": \"C\", \"timeout\": null}",
                ),
                command(),
                dry_run(),
            ],
            run: set,
        },
        Tool {
            name: "job_remove",
            about: "Remove a job from the jobs file. Its history stays. To stop it for a while, \
                    pause it instead.",
            effect: Effect::Changes,
            is_idempotent: true,
            parameters: vec![job(), dry_run()],
            run: |args, globals| {
                Reply::of(&job_edit::remove(globals, &args.need("job")?, args.switch("dry_run")?)?)
            },
        },
        Tool {
            name: "queue_add",
            about: "Queue one run, now or later: of a job that `job_list` shows, or of a `command` \
                    under a name of your own. The daemon starts it, within its quotas. It returns \
                    at once: check the result's `due`, and follow the run's `id` with `why`.",
            effect: Effect::Runs,
            is_idempotent: false,
            parameters: (run::queue_parameters().into_iter().chain([command()]))
                .chain(flag_parameters())
                .collect(),
            run: |args, globals| {
                let (flags, command) = (flags(args)?, command_of(args)?);
                run::queue_add(globals, NewRun { flags, command, ..run::new_run(args)? })
            },
        },
    ]
}

/// The flags of `offpeak run` that stand for job keys.
fn flag_parser() -> clap::Command {
    JobFlags::augment_args(clap::Command::new("flags").no_binary_name(true).disable_help_flag(true))
}

/// The name of a flag's argument: `once_per` for `--once-per`.
fn name_of(flag: &clap::Arg) -> String {
    flag.get_long().unwrap_or_default().replace('-', "_")
}

fn flag_parameters() -> Vec<Parameter> {
    let parameter = |flag: &clap::Arg| {
        let shape = match flag.get_action() {
            ArgAction::Append => Texts,
            ArgAction::SetTrue => Switch,
            _ => Text,
        };
        let help = flag.get_help().map(ToString::to_string).unwrap_or_default();
        let form =
            flag.get_value_names().and_then(|names| names.first()).filter(|_| shape != Switch);
        let form = form.map(|form| format!("{form}: ")).unwrap_or_default();
        optional(&name_of(flag), shape, &(form + help.trim_end_matches("; may be repeated")))
    };
    flag_parser().get_arguments().map(parameter).collect()
}

fn flags(args: &Arguments) -> Result<JobFlags> {
    let (parser, mut words) = (flag_parser(), Vec::new());
    for flag in parser.get_arguments() {
        let (name, long) = (name_of(flag), flag.get_long().unwrap_or_default());
        let with_value = |value| format!("--{long}={value}");
        match flag.get_action() {
            ArgAction::Append => words.extend(args.texts(&name)?.into_iter().map(with_value)),
            ArgAction::SetTrue => words.extend(args.switch(&name)?.then(|| format!("--{long}"))),
            _ => words.extend(args.text(&name)?.map(with_value)),
        }
    }
    let flags = parser.try_get_matches_from(words).and_then(|it| JobFlags::from_arg_matches(&it));
    flags.map_err(|error| {
        let said = error.to_string();
        Failure::input(said.lines().next().unwrap_or_default().trim_start_matches("error: "))
    })
}

/// Text is a line of shell, as in the jobs file.
fn command_of(args: &Arguments) -> Result<Option<Command>> {
    Ok(match args.value("command") {
        None => None,
        Some(Value::String(_)) => args.text("command")?.map(Command::Shell),
        Some(_) => Some(Command::Argv(args.texts("command")?)),
    })
}

/// Those of `command` and `set`.
fn settings(args: &Arguments) -> Result<Vec<Setting>> {
    let mut settings = Vec::from_iter(command_of(args)?.and_then(|command| match command {
        Command::Shell(line) => Setting::texts("command", &[line]),
        Command::Argv(words) => Some(Setting::argv(&words)),
    }));
    // Some clients send an object as text.
    let quoted = args.value("set").and_then(|set| set.as_str()?.parse::<Value>().ok());
    match quoted.as_ref().or(args.value("set")) {
        Some(Value::Object(keys)) => {
            for (key, value) in keys {
                settings.push(Setting::from_json(key, value)?);
            }
        }
        _ => settings.extend(args.each::<Setting>("set")?),
    }
    Ok(settings)
}

fn add(args: &Arguments, globals: &Globals) -> Result<Reply> {
    let mut all =
        Vec::from_iter(Setting::texts("description", args.text("description")?.as_slice()));
    all.extend(settings(args)?);
    for key in ["schedule", "after", "takes"] {
        all.extend(Setting::texts(key, &args.texts(key)?));
    }
    let (name, dry_run) = (args.need("name")?, args.switch("dry_run")?);
    Reply::of(&job_edit::add(globals, &name, all, &flags(args)?, dry_run)?)
}

fn set(args: &Arguments, globals: &Globals) -> Result<Reply> {
    let settings = settings(args)?;
    if settings.is_empty() {
        return Err(Failure::input("give `set` or `command`"));
    }
    Reply::of(&job_edit::set(globals, &args.need("job")?, &settings, args.switch("dry_run")?)?)
}
