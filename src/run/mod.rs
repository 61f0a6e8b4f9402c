//! Supervising one run on this machine.

mod host;
pub mod logs;
pub mod outbox;

use offpeak_core::job::Job;
use offpeak_core::run::Run;
use offpeak_core::run::supervisor::{self, Options};

use crate::child::Io;
use crate::failure::Result;
use crate::fleet::Attendance;
use crate::machine::{LocalMachine, block_on};
use crate::os::detach;
pub use host::Surroundings;

/// Takes a run of `job` through its gates and sees it to its end. Gives the runs that ended.
pub fn supervise(
    machine: &LocalMachine,
    job: &Job,
    surroundings: Surroundings,
    io: Io,
    options: Options,
) -> Result<Vec<Run>> {
    let host = host::LocalHost::new(machine, job, surroundings, io)?;
    let attendance = Attendance::begin(machine, job)?;
    let ended = block_on(supervisor::supervise(&host, &machine.settings.policy, job, options));
    // A standby has gone by itself meanwhile, and a container may have no init to reap it.
    detach::reap();
    let ended = ended.inspect_err(|error| host.note_in_log(&error.to_string()));
    attendance.end(ended, host.unrecorded.take())
}
