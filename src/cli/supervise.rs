use std::time::Duration;

use offpeak_core::name::JobName;
use offpeak_core::run::RunId;
use offpeak_core::run::supervisor::Options;

use crate::child::Io;
use crate::config::{self, saved};
use crate::context::Globals;
use crate::failure::{Failure, Result, SUCCESS, Status};
use crate::machine::LocalMachine;
use crate::notify::courier;
use crate::run::{self, Surroundings};

/// Supervise one of the daemon's runs; only the daemon calls this
#[derive(clap::Args)]
#[command(hide = true)]
pub struct Args {
    /// Without these it gets ready, and then reads them from stdin
    #[arg(requires = "job")]
    run: Option<RunId>,
    job: Option<JobName>,
}

/// `None` if the daemon has no use for this supervisor after all.
fn await_order(machine: &LocalMachine) -> Option<(RunId, JobName)> {
    // Opening the store is the slow part. If it fails, the run's first step says so.
    let _ = machine.look(|turn| Ok(turn.tx.run(0)?));
    let line = std::io::stdin().lines().next()?.ok()?;
    let (run, job) = line.split_once(' ')?;
    Some((run.parse().ok()?, job.parse().ok()?))
}

pub fn run(args: Args, globals: &Globals) -> Result<Status> {
    let state_dir =
        globals.state_dir.as_ref().ok_or_else(|| Failure::input("only the daemon calls this"))?;
    let mut ready = None;
    let order = match args.run.zip(args.job) {
        Some(order) => Some(order),
        None => await_order(ready.insert(LocalMachine::new(saved::settings(state_dir)?)?)),
    };
    let Some((run, name)) = order else { return Ok(SUCCESS) };
    let (settings, job) = saved::job(state_dir, &name)?;
    // An edit has just removed it. The daemon ends the run.
    let Some(job) = job else { return Ok(SUCCESS) };
    let options = Options {
        dispatched: Some(run),
        only_card: None,
        settle: settings.policy.settle,
        waited: Duration::ZERO,
    };
    // The other variables for nested calls are already in this process's environment.
    let surroundings = Surroundings::new(&job.launch, config::supervised_env());
    let machine = match ready {
        Some(machine) if machine.settings == settings => machine,
        _ => LocalMachine::new(settings)?,
    };
    run::supervise(&machine, &job, surroundings, Io::Detached, options)?;
    if !machine.has_daemon() {
        courier::send_off(&machine, globals);
    }
    Ok(SUCCESS)
}
