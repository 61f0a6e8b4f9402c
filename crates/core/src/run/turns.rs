//! Records the starts and refusals that decide whose turn it is.

use crate::model::cause::{Cause, Reason};
use crate::model::error::StoreResult;
use crate::model::run::Run;
use crate::model::turn::Turn;
use crate::ports::transaction::Transaction;

fn change(txn: &mut Transaction<'_>, run: &Run, new: impl FnOnce(Turn) -> Turn) -> StoreResult<()> {
    if !txn.policy.claims.takes_turns(&run.job) {
        return Ok(());
    }
    let turn = txn.tx.turns(Some(&run.job))?.remove(&run.job).unwrap_or_default();
    txn.tx.set_turn(&run.job, &new(turn))
}

pub(super) fn note_start(txn: &mut Transaction<'_>, run: &Run) -> StoreResult<()> {
    let started_at = run.started_at;
    change(txn, run, |turn| Turn { started_at, refused_at: turn.refused_at, ..Turn::default() })
}

pub(super) fn note_end(txn: &mut Transaction<'_>, run: &Run) -> StoreResult<()> {
    let (refused_at, refused_by) = (run.ended_at, run.cause.as_ref().and_then(Cause::short_quota));
    match run.reason {
        _ if refused_by.is_some() => change(txn, run, |turn| Turn {
            refused_at,
            refused_by: refused_by.cloned(),
            stopped_short: false,
            ..turn
        }),
        Some(Reason::OnlyIf | Reason::Network | Reason::Config | Reason::Ledger) => {
            change(txn, run, |turn| Turn { stopped_short: true, ..turn })
        }
        _ => Ok(()),
    }
}
