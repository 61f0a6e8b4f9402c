//! The jobs file, merged with the flags and the environment.

mod agent_keys;
mod chains;
mod diagnostic;
pub mod edit;
mod flags;
mod former_names;
pub mod globals;
mod holidays;
mod in_force;
mod job_keys;
mod job_values;
mod jobs;
mod key;
mod ledger;
mod nested;
mod notify;
pub mod paths;
mod problem;
mod queued;
mod quota_file;
mod quota_keys;
mod reader;
mod recovery;
mod redact;
mod resolve;
mod review;
pub mod saved;
mod supervisor_database;
mod syntax;
mod top_keys;
mod value;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use offpeak_core::model::claims::Claims;
use offpeak_core::model::job::{Command, Job};
use offpeak_core::model::name::JobName;
use offpeak_core::model::policy::Policy;
use offpeak_core::model::schedule::Schedule;
use offpeak_core::model::secret::Secret;
use offpeak_core::model::text;
use offpeak_core::model::zone::Zone;
use offpeak_core::placement;
use serde::{Deserialize, Serialize};

pub use self::diagnostic::{Diagnostic, Errors};
pub use self::flags::JobFlags;
pub use self::former_names::FileNames;
pub use self::in_force::{InForce, in_force, last_good_copy};
pub use self::nested::{nested_env, supervisor_env};
pub use self::notify::{Medium, Notify, Webhook, WebhookAddress, WebhookFormat};
pub use self::paths::{jobs_file, with_absolute_paths};
pub use self::queued::{QueuedJob, job_over, queued_job};
use self::resolve::{Resolved, resolve};
pub use self::review::{missing_paths, review, review_bytes};
pub use self::supervisor_database::{SUPERVISOR_DATABASE, supervised_env};
pub use self::top_keys::schema;
pub use self::value::{database_address, database_url, shell_words};
use crate::base::failure::{Failure, Result};
use crate::base::{files, output};
use crate::config::globals::Globals;

/// The file that `offpeak init` writes.
pub const STARTER: &str = include_str!("starter.toml");

/// Everything but the jobs, after flags, environment and file are merged. Paths are absolute.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// The jobs file, if there is one.
    pub file: Option<PathBuf>,
    /// Every file that was read: an edit of any of them changes the result.
    pub sources: Vec<PathBuf>,
    pub state_dir: PathBuf,
    /// It may hold a password.
    pub database: Option<String>,
    pub zone: Zone,
    /// Already resolved: never the word `host`.
    pub salt: Option<String>,
    pub avoid: Vec<Schedule>,
    pub policy: Policy,
    pub notify: Notify,
    /// `None` with no jobs file, and in the daemon's saved copy.
    #[serde(skip)]
    pub names: Option<Arc<FileNames>>,
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings")
            .field("file", &self.file)
            .field("sources", &self.sources)
            .field("state_dir", &self.state_dir)
            .field("database", &self.database.as_ref().map(Secret::new))
            .field("zone", &self.zone.name())
            .field("salt", &self.salt)
            .field("avoid", &self.avoid)
            .field("policy", &self.policy)
            .field("notify", &self.notify)
            .finish()
    }
}

impl Settings {
    /// Whether both come from one jobs file, by whatever links.
    pub fn is_of_same_file(&self, other: &Self) -> bool {
        let real = |settings: &Self| settings.file.as_ref()?.canonicalize().ok();
        self.file == other.file || real(self).is_some_and(|file| Some(file) == real(other))
    }

    fn place(&self, jobs: &mut [Job]) -> Vec<placement::Shortfall> {
        placement::place(jobs, &self.avoid, &self.zone)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub settings: Settings,
    /// In name order, with their windows placed.
    pub jobs: Vec<Job>,
}

/// The whole file, from its source.
pub fn load(globals: &Globals) -> Result<Config> {
    read(globals).map(placed)
}

/// As [`load`], but the jobs file must be there, and must not be empty.
pub fn load_for_daemon(globals: &Globals) -> Result<Config> {
    let resolved = read(globals)?;
    if resolved.settings.file.is_none() {
        return Err(Failure::input("the daemon needs a jobs file, and there is none")
            .with_hint("write one with `offpeak init`, or name one with --config"));
    }
    match is_empty(&resolved) {
        true => Err(empty_file()),
        false => Ok(placed(resolved)),
    }
}

fn placed(Resolved { settings, mut jobs, .. }: Resolved) -> Config {
    settings.place(&mut jobs);
    Config { settings, jobs }
}

/// Refuses an empty jobs file that a daemon has followed: a run would pass without its gates.
fn read(globals: &Globals) -> Result<Resolved> {
    let resolved = resolve(globals)?;
    let Settings { state_dir, file, .. } = &resolved.settings;
    saved::delete_old_caches(state_dir);
    let has_gates = |Config { settings, jobs }: Config| {
        let Settings { database, policy, .. } = &settings;
        let is_bare = jobs.is_empty() && policy.quotas.rules.is_empty() && database.is_none();
        settings.file == *file && !is_bare
    };
    let had_content = || saved::read(state_dir).is_ok_and(|copy| copy.is_some_and(has_gates));
    match is_empty(&resolved) && had_content() {
        true => Err(empty_file()),
        false => Ok(resolved),
    }
}

/// `generate > offpeak.toml` empties the file first, and leaves it so if it fails.
fn is_empty(resolved: &Resolved) -> bool {
    let is_jobs_file = |path| resolved.settings.file.as_ref() == Some(path);
    resolved.sources.iter().any(|it| is_jobs_file(&it.path) && it.bytes.trim_ascii().is_empty())
}

fn empty_file() -> Failure {
    Failure::input("the jobs file is empty").with_hint("to have no jobs, leave a comment in it")
}

/// What a command that runs no job needs. Inside a daemon's job it reads the saved copy.
pub fn settings(globals: &Globals) -> Result<Settings> {
    Ok(look_up(globals, None)?.0)
}

/// As [`settings`], with the jobs that post cards. Never places windows.
pub fn with_publishers(globals: &Globals) -> Result<Config> {
    if let Some((settings, _)) = nested::look_up(globals, None)? {
        return Ok(Config { jobs: saved::publishers(&settings.state_dir)?, settings });
    }
    let Resolved { settings, mut jobs, .. } = read(globals)?;
    jobs.retain(|job| !job.cards.is_empty());
    Ok(Config { settings, jobs })
}

/// As [`settings`], for a command that only reports or stops. If the jobs file has an error, this
/// says so and uses the daemon's saved copy: a broken edit must not hide what is running.
pub fn settings_or_saved(globals: &Globals) -> Result<Settings> {
    settings(globals).or_else(|failure| {
        let saved = paths::jobs_file(globals).ok().flatten().and_then(|file| {
            let state_dir = paths::likely_state_dir(globals, &file, &files::peek(&file).ok()?)?;
            let (settings, _) = nested::saved_under(globals, &state_dir, None).ok()??;
            (settings.file == Some(file)).then_some(settings)
        });
        if saved.is_some() {
            output::warn(format_args!("{}; using the daemon's last good copy", failure.message));
        }
        saved.ok_or(failure)
    })
}

/// The job of a standalone run: the file's, if it has one, under the flags. Never places windows.
/// Inside a daemon's job it reads the saved copy.
pub fn job(
    globals: &Globals,
    name: &JobName,
    flags: &JobFlags,
    command: Option<Command>,
) -> Result<(Settings, Job)> {
    under_flags(globals, look_up(globals, Some(name))?, name, flags, command)
}

fn under_flags(
    globals: &Globals,
    (mut settings, written): (Settings, Option<Job>),
    name: &JobName,
    flags: &JobFlags,
    command: Option<Command>,
) -> Result<(Settings, Job)> {
    let lowest = written.as_ref().map_or(0, |job| job.priority.min(0));
    let job = match (written, command) {
        (Some(job), None) => job,
        (Some(job), Some(command)) => Job { command, ..job },
        (None, Some(command)) => Job::new(name.clone(), command, settings.zone.clone()),
        (None, None) if flags.mention_an_agent() => {
            Job::new(name.clone(), agent_keys::no_command(), settings.zone.clone())
        }
        (None, None) => return Err(no_such_job(globals, &settings, name)),
    };
    let job = flags.apply(job, &settings.policy)?;
    // A lowered `--priority` is outranked by jobs that the loaded claims omit.
    if job.priority < lowest
        && settings.sources.iter().all(|source| source.is_file())
        && let Ok(whole) = resolve(globals)
    {
        settings.policy.claims = Claims::new(&whole.jobs, job.priority);
    }
    Ok((settings, job))
}

fn look_up(globals: &Globals, name: Option<&JobName>) -> Result<(Settings, Option<Job>)> {
    if let Some(found) = nested::look_up(globals, name)? {
        return Ok(found);
    }
    let Resolved { settings, jobs, .. } = read(globals)?;
    // A crontab may still call a job by its old name.
    let is_meant = |job: &Job| name.is_some_and(|name| job.name == *name || job.was.contains(name));
    Ok((settings, jobs.into_iter().find(is_meant)))
}

fn no_such_job(globals: &Globals, settings: &Settings, name: &JobName) -> Failure {
    let shown = text::quoted(name.as_str());
    let message = match &settings.file {
        Some(file) => format!("there is no job {shown} in {}", file.display()),
        None => format!("{shown} has no command, and there is no jobs file"),
    };
    // A pipe cannot be read a second time.
    let again = settings.sources.iter().all(|source| source.is_file()).then(|| resolve(globals));
    let jobs = again.and_then(Result::ok).map(|resolved| resolved.jobs).unwrap_or_default();
    let meant = text::closest(name.as_str(), jobs.iter().map(|job| job.name.as_str()));
    Failure::input(message).with_hint(match meant {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => "give the command after `--`, as in `offpeak run NAME -- ./script.sh`".into(),
    })
}
