//! The one path of every write. It raises the notices, and wakes those whom the write affects.

use crate::model::error::CoreResult;
use crate::model::policy::Policy;
use crate::notice;
use crate::ports::locks::Lock;
use crate::ports::transaction::{Machine, Transaction};

/// Runs `work` under `locks`. Those whom it affects are woken once it has been committed.
pub fn transact<T>(
    machine: &dyn Machine,
    policy: &Policy,
    locks: &[Lock],
    mut work: impl FnMut(&mut Transaction<'_>) -> CoreResult<T>,
) -> CoreResult<T> {
    let mut done = None;
    machine.transact(&mut |tx| {
        let mut txn = Transaction::new(tx, machine, policy, locks)?;
        let value = work(&mut txn)?;
        for (kind, detail) in std::mem::take(&mut txn.events) {
            notice::of_event(&mut txn, kind, &detail)?;
        }
        notice::of_ledger(&mut txn)?;
        let ended = std::mem::take(&mut txn.ended);
        notice::of_runs(&mut txn, &ended)?;
        done = Some((value, txn.owners_to_wake, txn.wakes_daemon));
        Ok(())
    })?;
    let (value, supervisors, wakes_daemon) = done.expect("a committed transaction ran its work");
    supervisors.iter().for_each(|supervisor| machine.nudge(supervisor));
    if wakes_daemon {
        machine.nudge_daemon();
    }
    Ok(value)
}
