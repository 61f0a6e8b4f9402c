//! Counts the new rows of `[ledger] file` before a command books, starts or reports.

use offpeak_core::model::error::CoreResult;
use offpeak_core::model::live_ledger::{PATIENCE, RESCAN};
use offpeak_core::ports::transaction::Transaction;
use offpeak_core::quota::{self, Need};

use super::change_quota;
use crate::base::failure::Result;
use crate::os::clock;
use crate::runtime::machine::LocalMachine;

/// Runs `work` in the transaction that has counted the ledger's new rows. A ledger that is being
/// written is waited for, with no lock held.
pub fn change_after_ledger<T>(
    machine: &LocalMachine,
    need: Need<'_>,
    mut work: impl FnMut(&mut Transaction<'_>) -> CoreResult<T>,
) -> Result<T> {
    let began = clock::awake();
    loop {
        let can_wait = clock::awake().since(began) < PATIENCE;
        let changed = change_quota(machine, need.quota(), |txn| {
            match quota::follow_ledger(txn, need, can_wait)? {
                Some(unreadable) => Ok(Err(unreadable)),
                None => work(txn).map(Ok),
            }
        })?;
        match changed {
            Ok(value) => return Ok(value),
            Err(unreadable) if unreadable.may_pass && can_wait => std::thread::sleep(RESCAN),
            Err(unreadable) => return Err(unreadable.error.into()),
        }
    }
}

/// For a report, which is still shown if the store cannot be written.
pub fn catch_up_with_ledger(machine: &LocalMachine) {
    if machine.settings.policy.ledger.is_some() {
        let _ = machine.change(&[], |txn| quota::follow_ledger_for_all(txn, |it| Need::Upkeep(it)));
    }
}
