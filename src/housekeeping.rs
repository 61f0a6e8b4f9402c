//! Pruning history, logs and kept results.

use offpeak_core::daemon::pruning::{self, Scope};
use offpeak_core::quota::QuotaResult;

use crate::machine::LocalMachine;
use crate::run::{logs, outbox};

#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Pruned {
    pub runs: u64,
    pub logs: u64,
}

/// Files go first: deleting rows needs room on the disk.
pub fn prune(machine: &LocalMachine, scope: Scope) -> QuotaResult<Pruned> {
    let logs = logs::prune(machine, scope)?;
    outbox::prune(machine)?;
    let runs = pruning::prune(machine, &machine.settings.policy, scope)?;
    Ok(Pruned { runs, logs })
}
