//! The warnings of `offpeak check`: the core's advice, and what only this machine can tell.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use jiff::{Timestamp, ToSpan};
use offpeak_core::advice::{self, Kind, Warning};
use offpeak_core::job::{Command, Job};
use offpeak_core::text;

use super::resolve::{Resolved, resolve};
use super::{Config, Errors};
use crate::context::Globals;
use crate::{child, os};

/// How long before a list of holidays runs out it is mentioned. Japan's last holiday of the year
/// is in November, so a list is taken to cover the whole of its last year.
const NOTICE_DAYS: i32 = 14;

/// The whole file as [`super::load`] gives it, and what cannot work in it.
pub fn review(globals: &Globals, now: Timestamp) -> Result<(Config, Vec<Warning>), Errors> {
    let Resolved { settings, mut jobs, mut warnings, holiday_lists, .. } = resolve(globals)?;
    let shortfalls = settings.place(&mut jobs);
    warnings.extend(shortfalls.into_iter().map(Warning::from));
    warnings.extend(advice::review(&jobs, &settings.policy, now));

    let soon = settings.zone.date(now).saturating_add(NOTICE_DAYS.days());
    for (path, last) in holiday_lists.iter().filter(|(_, last)| last.year() < soon.year()) {
        let message = format!("the holidays in {} end on {last}", shown(path));
        warnings.push(Warning::new(Kind::Holidays, message, "replace it with a newer list"));
    }

    let (host, mut paths) = (os::host::name()?, Paths::default());
    for job in &jobs {
        if job.runs_on(&host) {
            paths.check(job, &mut warnings);
            if job.launch.env.get("PATH").is_some_and(|path| path.contains('$')) {
                let text = "has a `$` in its PATH, which is not expanded";
                let hint = "write the folders out in full, or set PATH in the command";
                warnings.push(Warning::about(job, Kind::MissingPath, text, hint));
            }
        } else if settings.database.is_none() {
            let text = format!(
                "does not run on this host, {host}, and no `database` is shared with another"
            );
            warnings.push(Warning::about(
                job,
                Kind::OtherHost,
                &text,
                "check `hosts` and OFFPEAK_HOST",
            ));
        }
    }
    Ok((Config { settings, jobs }, warnings))
}

fn shown(path: &Path) -> String {
    text::printable(&path.to_string_lossy()).into_owned()
}

/// Whether each path is a directory, or `None` if it is missing. Most jobs share theirs.
#[derive(Default)]
struct Paths(HashMap<PathBuf, Option<bool>>);

impl Paths {
    fn is_dir(&mut self, path: &Path) -> Option<bool> {
        *self
            .0
            .entry(path.into())
            .or_insert_with(|| path.metadata().ok().map(|found| found.is_dir()))
    }

    fn check(&mut self, job: &Job, warnings: &mut Vec<Warning>) {
        let mut missing = |what: &str, path: &Path| {
            let text = format!("cannot run: there is no {what} {}", shown(path));
            let hint = "create it, or correct the path";
            warnings.push(Warning::about(job, Kind::MissingPath, &text, hint));
        };
        let dir = job.launch.dir.as_deref().unwrap_or(Path::new(""));
        if self.is_dir(dir) != Some(true) {
            return missing("directory", dir);
        }
        for file in job.launch.env_files.iter().filter(|file| self.is_dir(file) != Some(false)) {
            missing("env_file", file);
        }
        let shell = job.launch.shell.as_deref().map(child::shell_words).unwrap_or_default();
        let commands = [Some(&job.command), job.only_if.as_ref(), job.verify.as_ref()];
        let programs = commands.into_iter().flatten().filter_map(program);
        let shell = shell.first().map(String::as_str);
        for program in programs.chain(shell).filter(|name| name.contains('/')) {
            let path: PathBuf = dir.join(program).components().collect();
            if self.is_dir(&path) != Some(false) {
                missing("program", &path);
            }
        }
    }
}

/// The program that a command starts with, if a shell would take its name as it stands.
fn program(command: &Command) -> Option<&str> {
    match command {
        Command::Argv(words) => words.first().map(String::as_str),
        Command::Shell(line) => line.split_ascii_whitespace().next().filter(|word| {
            word.chars().all(|letter| letter.is_alphanumeric() || "/._-".contains(letter))
        }),
    }
}
