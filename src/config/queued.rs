//! The job of a queued run.

use std::env;

use offpeak_core::model::job::{Command, Job};
use offpeak_core::model::name::JobName;

use super::{JobFlags, Settings, look_up, under_flags};
use crate::base::failure::{Failure, Result};
use crate::config::globals::Globals;

pub struct QueuedJob {
    pub settings: Settings,
    pub job: Job,
    /// The file's job of that name, without the flags.
    pub written: Option<Job>,
    /// Whether the caller gave the command.
    pub is_callers: bool,
}

/// As [`super::job`]. A command of the caller's gets the caller's directory and `PATH`, since the
/// daemon that starts it has its own.
pub fn queued_job(
    globals: &Globals,
    name: &JobName,
    flags: &JobFlags,
    command: Option<Command>,
) -> Result<QueuedJob> {
    let (settings, written) = look_up(globals, Some(name))?;
    let is_callers = command.is_some() || written.is_none();
    let (settings, mut job) =
        under_flags(globals, (settings, written.clone()), name, flags, command)?;
    if is_callers && !flags.sets_dir() {
        job.launch.dir = Some(env::current_dir().map_err(|error| {
            Failure::input(format!("cannot find the working directory: {error}"))
                .with_hint("name one with --dir")
        })?);
    }
    if let Some(path) = env::var_os("PATH").filter(|_| is_callers && !flags.sets_variable("PATH")) {
        let path = path.into_string().map_err(|_| {
            Failure::input("PATH is not UTF-8").with_hint("give another with --env PATH=…")
        })?;
        job.launch.env.insert("PATH".into(), path);
    }
    Ok(QueuedJob { settings, job, written, is_callers })
}

/// As [`super::job`], but the flags go over what `replace` makes of the file's job.
pub fn job_over(
    globals: &Globals,
    name: &JobName,
    flags: &JobFlags,
    command: Option<Command>,
    replace: impl FnOnce(&Settings, Option<Job>) -> Result<Option<Job>>,
) -> Result<(Settings, Job)> {
    let (settings, written) = look_up(globals, Some(name))?;
    let job = replace(&settings, written)?;
    under_flags(globals, (settings, job), name, flags, command)
}
