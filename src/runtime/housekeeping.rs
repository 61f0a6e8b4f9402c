//! Pruning history, logs and kept results.

use offpeak_core::daemon::pruning::{self, Scope};
use offpeak_core::model::error::CoreResult;

use crate::runtime::machine::LocalMachine;
use crate::runtime::outbox;
use crate::runtime::run::logs;
use offpeak_core::model::cause::RunId;

#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Pruned {
    pub runs: u64,
    pub logs: u64,
}

/// Files go first: deleting rows needs room on the disk.
pub fn prune(machine: &LocalMachine, scope: Scope) -> CoreResult<Pruned> {
    let logs = logs::prune(machine, scope)?;
    prune_outbox(machine)?;
    let runs = pruning::prune(machine, &machine.settings.policy, scope)?;
    Ok(Pruned { runs, logs })
}

/// Deletes the results that have been recorded.
fn prune_outbox(machine: &LocalMachine) -> CoreResult<()> {
    for (id, file) in logs::named::<RunId>(&outbox::folder(machine.state_dir())) {
        if machine.look(|txn| Ok(txn.tx.run(id)?.is_none_or(|run| !run.is_open())))? {
            let _ = std::fs::remove_file(file);
        }
    }
    Ok(())
}
