use std::time::Duration;

use offpeak_core::model::cause::RunId;
use offpeak_core::model::job::Job;
use offpeak_core::model::name::JobName;
use offpeak_core::model::queue::{MOST_INPUT_BYTES, RequestId};
use offpeak_core::run::supervisor::Options;

use crate::base::failure::{Failure, Result, SUCCESS, Status};
use crate::config::globals::Globals;
use crate::config::{self, saved};
use crate::runtime::child::Io;
use crate::runtime::machine::LocalMachine;
use crate::runtime::notify::delivery;
use crate::runtime::requests::Request;
use crate::runtime::run::{self, JobEnv};

/// Supervise one of the daemon's runs; only the daemon calls this
#[derive(clap::Args)]
#[command(hide = true)]
pub struct Args {
    run: RunId,
    job: JobName,
    /// What the run was queued with
    #[arg(long)]
    request: Option<RequestId>,
}

pub fn run(args: Args, globals: &Globals) -> Result<Status> {
    let state_dir =
        globals.state_dir.as_ref().ok_or_else(|| Failure::input("only the daemon calls this"))?;
    let (settings, mut job) = saved::job(state_dir, &args.job)?;
    let mut input = None;
    if let Some(request) = &args.request {
        let mut request = Request::open(state_dir, request, job.as_ref())?;
        input = request.input(MOST_INPUT_BYTES)?;
        job = request.job.map(|job| Job { name: args.job.clone(), ..job });
    }
    // An edit has just removed it. The daemon ends the run.
    let Some(job) = job else { return Ok(SUCCESS) };
    let options = Options {
        dispatched: Some(args.run),
        only_card: None,
        force: false,
        settle: settings.policy.settle,
        waited: Duration::ZERO,
    };
    // The other variables for nested calls are already in this process's environment.
    let job_env = JobEnv::new(&job.launch, config::supervised_env()).with_input(input);
    let machine = LocalMachine::new(settings)?;
    run::supervise(&machine, &job, job_env, Io::Detached, options)?;
    if !machine.has_daemon() {
        delivery::start_if_due(&machine, globals);
    }
    Ok(SUCCESS)
}
