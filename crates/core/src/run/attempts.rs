//! The attempts at one piece of work, and which of them says how it stands.

use crate::model::error::StoreResult;
use crate::model::run::{Outcome, Run};
use crate::ports::records::Filter;
use crate::ports::transaction::Transaction;

/// Every attempt at the work of `run`, which is among them.
pub fn attempts_at(txn: &mut Transaction<'_>, run: &Run) -> StoreResult<Vec<Run>> {
    let mut attempts = txn.tx.runs(&Filter::slot(&run.job, run.slot))?;
    attempts.retain(|other| other.is_same_work(run));
    Ok(attempts)
}

/// How the work stood before `retry`: the latest attempt that did not do it, or else the one that did.
pub fn attempt_before<'a>(attempts: &'a [Run], retry: &Run) -> Option<&'a Run> {
    let earlier = attempts.iter().filter(|it| it.attempt < retry.attempt && !it.is_open());
    let tried = earlier.filter(|it| it.attempt == 1 || it.started_at.is_some());
    tried.max_by_key(|it| (success_among(attempts, it).is_none(), it.started_at.is_some(), it.id))
}

/// The attempt that did the work of `run`: itself, or a later one.
pub fn success_among<'a>(attempts: &'a [Run], run: &Run) -> Option<&'a Run> {
    attempts.iter().find(|other| {
        // A row with no higher number comes later if a call gave the run back, or after a wrong clock.
        let is_later = (other.attempt > run.attempt || other.id > run.id)
            && (run.card.is_none() || other.card == run.card);
        other.outcome == Outcome::Succeeded && (other.id == run.id || is_later)
    })
}
