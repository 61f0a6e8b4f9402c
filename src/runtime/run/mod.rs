//! Supervising one run on this machine.

mod host;

use offpeak_core::model::job::Job;
use offpeak_core::model::run::Run;
use offpeak_core::run::supervisor::{self, Options};

pub use self::host::JobEnv;
use crate::base::failure::Result;
use crate::os::detach;
use crate::runtime::child::Io;
use crate::runtime::fleet::HostHeartbeat;
use crate::runtime::machine::{LocalMachine, block_on};

/// Takes a run of `job` through its gates and supervises it. Returns the runs that ended.
pub fn supervise(
    machine: &LocalMachine,
    job: &Job,
    job_env: JobEnv,
    io: Io,
    options: Options,
) -> Result<Vec<Run>> {
    let job = &super::agent::for_supervisor(job);
    let host = host::LocalHost::new(machine, job, job_env, io)?;
    let heartbeat = HostHeartbeat::begin(machine, job)?;
    let ended = block_on(supervisor::supervise(&host, &machine.settings.policy, job, options));
    // An output drainer may have exited meanwhile, and a container may have no init to reap it.
    detach::reap();
    let ended = ended.inspect_err(|error| host.note_in_log(&error.to_string()));
    heartbeat.end(ended, host.unrecorded.take())
}
