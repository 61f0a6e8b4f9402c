//! The gates at which a queued run waits, where another run would be skipped.

use super::{Answer, Query, times};
use crate::model::cause::Wait;
use crate::model::error::CoreResult;
use crate::model::job::Overlap;
use crate::model::run::Origin;
use crate::ports::queue::Ahead;

/// A job's queued runs start in order of slot, each after the end of the one before. If they may
/// overlap, it is after its start.
pub fn turn(query: &mut Query<'_, '_>) -> CoreResult<Answer> {
    if query.run.origin != Origin::Queue {
        return Ok(Answer::Open);
    }
    if query.job.queue_limit.is_some() {
        // Time for which the whole queue stands still must not use up the limit of those behind the first.
        for gate in [times::paused, times::quiet_hours] {
            match gate(query)? {
                Answer::Open => {}
                closed => return Ok(closed),
            }
        }
    }
    let Query { txn, job, run, .. } = query;
    let me = txn.me();
    let ahead = txn.tx.nearest_queued_run(Ahead {
        job: &run.job,
        of_slot: run.slot,
        now: txn.now,
        only_ready: job.overlap == Overlap::Allow,
        host: me.shares_store.then_some(&me.host),
    })?;
    Ok(ahead.map_or(Answer::Open, |ahead| Answer::Wait(Wait::Turn(Some(ahead.id)), None)))
}
