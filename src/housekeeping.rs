//! Pruning history, logs and kept results.

use offpeak_core::daemon::pruning;
use offpeak_core::quota::QuotaResult;

use crate::machine::LocalMachine;
use crate::run::{logs, outbox};

/// Few enough that a daemon or a run that prunes is not noticeably held up.
pub const A_LITTLE: u64 = 5000;

#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Pruned {
    pub runs: u64,
    pub logs: u64,
}

/// Stops once about `most` runs are gone. Files go first: deleting rows needs room on the disk.
pub fn prune(machine: &LocalMachine, most: u64) -> QuotaResult<Pruned> {
    let logs = logs::prune(machine, most)?;
    outbox::prune(machine)?;
    let runs = pruning::prune(machine, &machine.settings.policy, most)?;
    Ok(Pruned { runs, logs })
}
