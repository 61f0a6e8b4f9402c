//! The warnings of `offpeak check`: the core's advice, and what only this machine can tell.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use jiff::{Timestamp, ToSpan};
use offpeak_core::advice::{self, Kind, Warning};
use offpeak_core::model::agent::Prompt;
use offpeak_core::model::job::{Command, Job};
use offpeak_core::model::name::JobName;
use offpeak_core::model::text;

use super::resolve::{Resolved, resolve_bytes};
use super::{Config, Errors, value};
use crate::base::ledger_file;
use crate::config::globals::Globals;
use crate::os;

/// How long before a list of holidays runs out it is mentioned. Japan's last holiday of the year
/// is in November, so a list is taken to cover the whole of its last year.
const NOTICE_DAYS: i32 = 14;

/// Of the jobs that share a warning.
const MOST_NAMES: usize = 5;

/// The whole file as [`super::load`] gives it, and what cannot work in it.
pub fn review(globals: &Globals, now: Timestamp) -> Result<(Config, Vec<Warning>), Errors> {
    review_bytes(globals, None, now)
}

/// As [`review`], with `bytes` in place of what the jobs file holds.
pub fn review_bytes(
    globals: &Globals,
    bytes: Option<&[u8]>,
    now: Timestamp,
) -> Result<(Config, Vec<Warning>), Errors> {
    let Resolved { settings, mut jobs, mut warnings, holiday_lists, .. } =
        resolve_bytes(globals, bytes)?;
    let shortfalls = settings.place(&mut jobs);
    warnings.extend(shortfalls.into_iter().map(Warning::from));
    warnings.extend(advice::review(&jobs, &settings.policy, now));

    if let Some(ledger) = &settings.policy.ledger {
        warnings.extend(ledger_file::live::review(ledger, &settings.policy.quotas));
    }

    let soon = settings.zone.date(now).saturating_add(NOTICE_DAYS.days());
    for (path, last) in holiday_lists.iter().filter(|(_, last)| last.year() < soon.year()) {
        let message = format!("the holidays in {} end on {last}", shown(path));
        warnings.push(Warning::new(Kind::Holidays, message, "replace it with a newer list"));
    }

    let (host, mut paths) = (os::host::name()?, Paths::default());
    let mut elsewhere = Vec::new();
    for job in &jobs {
        for warning in job.timings.iter().filter_map(|timing| timing.schedule().day_warning()) {
            warnings.push(Warning::about(job, Kind::DayFields, &warning.predicate, &warning.hint));
        }
        if job.runs_on(&host) {
            paths.check(job);
            if job.launch.env.get("PATH").is_some_and(|path| path.contains('$')) {
                let text = "has a `$` in its PATH, which is not expanded";
                let hint = "write the folders out in full, or set PATH in the command";
                warnings.push(Warning::about(job, Kind::MissingPath, text, hint));
            }
        } else if settings.database.is_none() {
            let text = format!(
                "does not run on this host, {host}, and no `database` is shared with another"
            );
            elsewhere.push(Warning::about(
                job,
                Kind::OtherHost,
                &text,
                "check `hosts` and OFFPEAK_HOST",
            ));
        }
    }
    warnings.extend(paths.warnings());
    warnings.extend(elsewhere);
    Ok((Config { settings, jobs }, merged(warnings)))
}

/// A line for each directory, file or program that these jobs name and this machine lacks.
pub fn missing_paths<'a>(jobs: impl IntoIterator<Item = &'a Job>) -> Vec<String> {
    let mut paths = Paths::default();
    jobs.into_iter().for_each(|job| paths.check(job));
    merged(paths.warnings()).iter().map(|it| format!("{}; {}", it.message, it.hint)).collect()
}

/// One warning in place of those that say the same of several jobs.
fn merged(warnings: Vec<Warning>) -> Vec<Warning> {
    let mut groups: Vec<(Warning, Vec<JobName>)> = Vec::new();
    let mut known = HashMap::new();
    for warning in warnings {
        let cause = predicate(&warning).map(|text| (text.to_owned(), warning.hint.clone()));
        let index = cause.map_or(groups.len(), |cause| *known.entry(cause).or_insert(groups.len()));
        let job = warning.job.clone();
        if index == groups.len() {
            groups.push((warning, Vec::new()));
        }
        let jobs = &mut groups[index].1;
        jobs.extend(job.filter(|job| jobs.last() != Some(job)));
    }
    let merge = |(first, jobs): (Warning, Vec<JobName>)| {
        let Some(text) = predicate(&first).filter(|_| jobs.len() > 1) else { return first };
        let names: Vec<&str> = jobs.iter().take(MOST_NAMES).map(JobName::as_str).collect();
        let more = match jobs.len() - names.len() {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        let message = format!("each of {} jobs {text} ({}{more})", jobs.len(), names.join(", "));
        Warning::new(first.kind, message, first.hint)
    };
    groups.into_iter().map(merge).collect()
}

/// What a warning about one job says after the job's name.
fn predicate(warning: &Warning) -> Option<&str> {
    warning.message.strip_prefix(warning.job.as_ref()?.as_str())?.strip_prefix(' ')
}

fn shown(path: &Path) -> String {
    text::printable(&path.to_string_lossy()).into_owned()
}

/// Finds the paths that jobs need and this machine lacks.
#[derive(Default)]
struct Paths<'a> {
    /// Whether each path is a directory, or `None` if it is missing. Most jobs share theirs.
    known: HashMap<PathBuf, Option<bool>>,
    missing: Vec<Missing<'a>>,
}

struct Missing<'a> {
    job: &'a Job,
    what: &'static str,
    path: PathBuf,
    /// The outermost part of the path that is not there.
    cause: PathBuf,
}

impl<'a> Paths<'a> {
    fn is_dir(&mut self, path: &Path) -> Option<bool> {
        let look = || path.metadata().ok().map(|found| found.is_dir());
        *self.known.entry(path.into()).or_insert_with(look)
    }

    fn lacks(&mut self, job: &'a Job, what: &'static str, path: &Path) {
        let mut cause = PathBuf::new();
        for part in path.components() {
            cause.push(part);
            if self.is_dir(&cause) != Some(true) {
                break;
            }
        }
        self.missing.push(Missing { job, what, path: path.into(), cause });
    }

    /// Where several paths lie in one missing directory, each job's warning names that directory.
    fn warnings(&self) -> Vec<Warning> {
        let mut paths: HashMap<&Path, HashSet<&Path>> = HashMap::new();
        for Missing { path, cause, .. } in &self.missing {
            paths.entry(cause).or_default().insert(path);
        }
        let warning = |Missing { job, what, path, cause }: &Missing| {
            let is_shared = paths[cause.as_path()].len() > 1;
            let (what, path) = if is_shared { ("directory", cause) } else { (*what, path) };
            let text = format!("cannot run: there is no {what} {}", shown(path));
            Warning::about(job, Kind::MissingPath, &text, "create it, or correct the path")
        };
        self.missing.iter().map(warning).collect()
    }

    fn check(&mut self, job: &'a Job) {
        let dir = job.launch.dir.as_deref().unwrap_or(Path::new(""));
        if self.is_dir(dir) != Some(true) {
            return self.lacks(job, "directory", dir);
        }
        for file in &job.launch.env_files {
            if self.is_dir(file) != Some(false) {
                self.lacks(job, "env_file", file);
            }
        }
        if let Some(Prompt::File(file)) = job.agent.as_ref().and_then(|it| it.prompt.as_ref())
            && self.is_dir(file) != Some(false)
        {
            self.lacks(job, "prompt_file", file);
        }
        let shell = job.launch.shell.as_deref().map(value::shell_words).unwrap_or_default();
        let commands = [Some(&job.command), job.only_if.as_ref(), job.verify.as_ref()];
        let programs = commands.into_iter().flatten().filter_map(program);
        let shell = shell.first().map(String::as_str);
        for program in programs.chain(shell).filter(|name| name.contains('/')) {
            let path: PathBuf = dir.join(program).components().collect();
            if self.is_dir(&path) != Some(false) {
                self.lacks(job, "program", &path);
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
