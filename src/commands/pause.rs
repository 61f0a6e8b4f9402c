use std::time::Duration;

use offpeak_core::clock::after;
use offpeak_core::duration;
use offpeak_core::name::JobName;
use offpeak_core::run::control;
use offpeak_core::store::Lock;

use crate::context::Globals;
use crate::failure::{Failure, Result, SUCCESS, Status};
use crate::machine::LocalMachine;
use crate::moment::Moment;
use crate::os::clock;
use crate::{config, jobs, output, views};

/// Skip a job's runs, or every job's, until they are resumed
///
/// Each slot in the pause is recorded as skipped, and is not caught up. A run that has already
/// started goes on; `offpeak stop` ends it.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak pause publish --for 2d --note 'site is being moved'
  offpeak pause --until 2027-01-04
  offpeak resume publish")]
pub struct Args {
    /// The job [default: every job]
    #[arg(value_name = "JOB")]
    job: Option<JobName>,

    /// Every job, which is also what no name means
    #[arg(long, conflicts_with = "job")]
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

pub fn run(args: Args, globals: &Globals) -> Result<Status> {
    let machine = LocalMachine::new(config::settings_or_saved(globals)?)?;
    let zone = &machine.settings.zone;
    let until = args.until.map(|until| until.in_the_future(zone)).transpose()?;
    if let Some(past) = until.filter(|until| *until <= clock::now()) {
        return Err(Failure::input(format!("{} has passed", zone.rfc3339(past)))
            .with_hint("give a later --until"));
    }
    // A name that has never run may be paused ahead of its first `offpeak run`.
    if let Some(Err(unknown)) =
        args.job.as_ref().map(|job| jobs::require_known(&machine, globals, job))
    {
        match machine.settings.file {
            Some(_) => return Err(unknown),
            None => output::warn(unknown.message),
        }
    }
    let locks: Vec<Lock> = args.job.iter().cloned().map(Lock::Job).collect();
    let pause = machine.change(&locks, |turn| {
        let until = until.or(args.length.map(|length| after(turn.now, length)));
        Ok(control::pause(turn, args.job.as_ref(), until, args.note.as_deref())?)
    })?;
    if globals.json {
        output::json(&views::pause(&pause, zone))?;
    } else {
        let who = pause.job.map_or("every job".into(), |job| job.to_string());
        let until =
            pause.until.map_or("`offpeak resume`".into(), |until| zone.brief(until, pause.since));
        output::line(format_args!("{who} is paused until {until}"))?;
    }
    Ok(SUCCESS)
}
