//! Stores what a job says about its run while it runs, so that a kill loses none of it.

use crate::model::error::CoreResult;
use crate::model::input::InputError;
use crate::model::result::RunResult;
use crate::model::run::{Outcome, Run};
use crate::ports::transaction::Transaction;
use crate::quota;

/// Each part of `result` replaces the one that was reported earlier. Needs the job's lock.
pub fn report(txn: &mut Transaction<'_>, run: &mut Run, result: RunResult) -> CoreResult<()> {
    if run.outcome != Outcome::Running {
        let state = if run.is_open() { "has not started" } else { "has ended" };
        return Err(InputError::new(format!("run {} of {} {state}", run.id, run.job))
            .with_hint("call `offpeak result` from the job or its `verify`, before that exits")
            .into());
    }
    let quotas = &txn.policy.quotas;
    if let Some(spent) = result.cost {
        quota::raise_reservations(txn.tx, quotas, run.id, spent)?;
    }
    if let (Some(source), Some((to, card))) = (&result.source, &run.card) {
        quota::set_card_source(txn.tx, quotas, to, card, run.id, source)?;
    }
    run.result = result.or(std::mem::take(&mut run.result));
    Ok(txn.save(run)?)
}
