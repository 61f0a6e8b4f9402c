//! `pause`, `resume`, `stop` and `release`.

use std::time::Duration;

use offpeak_core::model::duration;
use offpeak_core::model::name::{HostName, JobName};

use super::selection::Jobs;
use super::show;
use crate::app::control;
use crate::app::moment::Moment;
use crate::base::failure::{Result, SUCCESS, Status};
use crate::base::output;
use crate::config::globals::Globals;

/// Skip the runs of some jobs, or of all, until they are resumed
///
/// Each slot in the pause is recorded as skipped, and is not caught up. Queued runs, and
/// followers whose chain began before the pause, wait for its end. A run that has already started
/// goes on; `offpeak stop` ends it.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak pause publish --for 2d --note 'site is being moved'
  offpeak pause --match 'blog-*' backup
  offpeak pause --until 2027-01-04
  offpeak resume publish")]
pub struct Pause {
    #[command(flatten)]
    jobs: Jobs,

    /// Every job, which is also what no name means
    #[arg(long, conflicts_with = "jobs")]
    all: bool,

    /// Resume after this long
    #[arg(long = "for", value_name = "DURATION", value_parser = duration::parse)]
    length: Option<Duration>,

    /// Resume at this time
    #[arg(long, value_name = "TIME", conflicts_with = "length")]
    until: Option<Moment>,

    /// Why; it is shown beside each run that is skipped
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
}

pub fn pause(Pause { jobs, until, length, note, .. }: Pause, globals: &Globals) -> Result<Status> {
    let paused = control::pause(globals, &jobs.into(), until, length, note.as_deref())?;
    paused.warnings.iter().for_each(output::warn);
    show(&paused, globals)
}

/// Lift the pauses of some jobs, or every pause
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak resume publish
  offpeak resume")]
pub struct Resume {
    #[command(flatten)]
    jobs: Jobs,

    /// Every pause, which is also what no name means
    #[arg(long, conflicts_with = "jobs")]
    all: bool,
}

pub fn resume(args: Resume, globals: &Globals) -> Result<Status> {
    let resumed = control::resume(globals, &args.jobs.into())?;
    resumed.warning.iter().for_each(output::warn);
    show(&resumed, globals)
}

/// End the present runs of some jobs, running or waiting
///
/// A running job gets TERM, its `grace`, and then KILL. It is not retried. Later slots run as
/// usual; `offpeak pause` prevents that.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak stop write-article
  offpeak stop --match 'blog-*'")]
#[command(mut_group("jobs", |group| group.required(true)))]
pub struct Stop {
    #[command(flatten)]
    jobs: Jobs,
}

pub fn stop(args: Stop, globals: &Globals) -> Result<Status> {
    let stopped = control::stop(globals, &args.jobs.into())?;
    show(&stopped, globals)?;
    stopped.failure.map_or(Ok(SUCCESS), Err)
}

/// End the runs that a lost host still holds
///
/// A run that has started keeps its seat and blocks its job until its own host ends it, because a
/// sleeping laptop is not a dead one. This records it as interrupted instead. Its work may have
/// been done, so its quota stays spent and its card becomes unknown.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak release write-article
  offpeak release --host old-laptop")]
pub struct Release {
    #[arg(value_name = "JOB", required_unless_present = "host")]
    job: Option<JobName>,

    /// Only the runs of this host
    #[arg(long, value_name = "NAME")]
    host: Option<HostName>,

    /// Even if the host was heard from in the last five minutes
    #[arg(long)]
    force: bool,
}

pub fn release(Release { job, host, force }: Release, globals: &Globals) -> Result<Status> {
    show(&control::release(globals, job.as_ref(), host.as_ref(), force)?, globals)
}
