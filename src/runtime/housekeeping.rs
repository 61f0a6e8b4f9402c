//! Pruning history, logs and kept results.

use offpeak_core::daemon::pruning::{self, Scope};
use offpeak_core::model::clock::before;
use offpeak_core::model::duration::MINUTE;
use offpeak_core::model::error::CoreResult;

use crate::os::clock;
use crate::runtime::logs;
use crate::runtime::machine::LocalMachine;
use crate::runtime::{outbox, requests};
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
    prune_requests(machine, scope)?;
    Ok(Pruned { runs, logs })
}

/// Deletes the commands and input of queued runs that have been pruned.
fn prune_requests(machine: &LocalMachine, scope: Scope) -> CoreResult<()> {
    let Some(cutoff) = machine.look(|txn| Ok(pruning::cutoff(txn, scope)?))? else { return Ok(()) };
    // A request is written before its run is stored, so a new one may not be named yet.
    let written_before = cutoff.min(before(clock::now(), MINUTE));
    requests::prune(machine.state_dir(), written_before, |requests| {
        machine.look(|txn| {
            let mut unused = Vec::new();
            for request in requests {
                unused.extend((!txn.tx.is_request_used(request)?).then_some(*request));
            }
            Ok(unused)
        })
    })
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
