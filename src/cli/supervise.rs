use std::time::Duration;

use offpeak_core::name::JobName;
use offpeak_core::run::RunId;
use offpeak_core::run::supervisor::Options;

use crate::child::Io;
use crate::config::{self, saved};
use crate::context::Globals;
use crate::failure::{Failure, Result, SUCCESS, Status};
use crate::machine::LocalMachine;
use crate::notify::delivery;
use crate::run::{self, Surroundings};

/// Supervise one of the daemon's runs; only the daemon calls this
#[derive(clap::Args)]
#[command(hide = true)]
pub struct Args {
    run: RunId,
    job: JobName,
}

pub fn run(args: Args, globals: &Globals) -> Result<Status> {
    let state_dir =
        globals.state_dir.as_ref().ok_or_else(|| Failure::input("only the daemon calls this"))?;
    let (settings, job) = saved::job(state_dir, &args.job)?;
    // An edit has just removed it. The daemon ends the run.
    let Some(job) = job else { return Ok(SUCCESS) };
    let options = Options {
        dispatched: Some(args.run),
        only_card: None,
        settle: settings.policy.settle,
        waited: Duration::ZERO,
    };
    // The other variables for nested calls are already in this process's environment.
    let surroundings = Surroundings::new(&job.launch, config::supervised_env());
    let machine = LocalMachine::new(settings)?;
    run::supervise(&machine, &job, surroundings, Io::Detached, options)?;
    if !machine.has_daemon() {
        delivery::start_if_due(&machine, globals);
    }
    Ok(SUCCESS)
}
