//! Supervising one run on this machine.

mod host;

use offpeak_core::model::job::Job;
use offpeak_core::model::notice::Kind;
use offpeak_core::model::run::Run;
use offpeak_core::notice;
use offpeak_core::run::supervisor::{self, Options};

pub use self::host::JobEnv;
use crate::base::failure::Result;
use crate::os::detach;
use crate::runtime::child::Io;
use crate::runtime::fleet::HostHeartbeat;
use crate::runtime::logs;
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
    if let Ok(ended) = &ended {
        send_output(machine, job, ended);
    }
    heartbeat.end(ended, host.unrecorded.take())
}

/// Only this machine knows whether a run printed anything. The run's own result stands whatever
/// becomes of this.
fn send_output(machine: &LocalMachine, job: &Job, ended: &[Run]) {
    let is_wanted = job.notify_output && machine.settings.policy.audience.wants(Kind::Output);
    for run in ended.iter().filter(|run| is_wanted && run.started_at.is_some()) {
        if logs::tail(machine, run, 1).is_some() {
            let _ = machine.change(&[], |txn| Ok(notice::output(txn, run)?));
        }
    }
}
