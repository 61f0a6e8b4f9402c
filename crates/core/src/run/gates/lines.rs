//! The gates at which runs wait for each other.

use super::{Answer, Query, skip};
use crate::model::cause::{Blocker, Cause, Reason, Wait};
use crate::model::clock::after;
use crate::model::error::CoreResult;
use crate::model::job::Overlap;
use crate::model::name::PoolName;
use crate::model::run::{Origin, Outcome, Run};
use crate::ports::transaction::Transaction;
use crate::run::recovery;

pub fn overlap(Query { txn, job, run, .. }: &mut Query<'_, '_>) -> CoreResult<Answer> {
    let mut others = txn.tx.supervised_runs(Some(&job.name))?;
    others.retain(|other| other.id != run.id);
    if job.overlap != Overlap::Allow {
        // Only a daemon starts a follower, and a standalone run may have none.
        let followers_due_by = (run.origin != Origin::Manual).then_some(txn.now);
        others.extend(txn.tx.waiting_ahead(&job.name, run.id, followers_due_by, 2)?);
    }
    // Also when runs may overlap: an orphan must meet its timeout, and `verify` must be asked.
    if let Some(answer) = unattended(txn, &others)? {
        return Ok(answer);
    }
    others.retain(|other| {
        if run.forced && other.reason == Some(Reason::Paused) {
            return false;
        }
        // Queued runs have their own order.
        let is_earlier = other.id < run.id && [run.origin, other.origin] != [Origin::Queue; 2];
        // One that may wait for days would hold up slot after slot, and call after call.
        let is_passed =
            !run.origin.waits_for_room() && other.supervisor.is_none() && may_wait_for_days(other);
        other.outcome == Outcome::Running
            || is_earlier && !is_passed && !recovery::is_stalled(txn, other)
    });
    others.sort_by_key(|other| (other.outcome != Outcome::Running, other.id));
    let Some(first) = others.first().filter(|_| job.overlap != Overlap::Allow) else {
        return Ok(Answer::Open);
    };
    let blocker = Blocker {
        run: Some(first.id),
        host: (!txn.is_here(first)).then(|| first.host.clone()),
        running_since: first.started_at.map(|start| job.zone().local(start, txn.now)),
    };
    // Work that was owed from before must not cost the job this slot.
    let is_late = |other: &Run| {
        other.origin == Origin::CatchUp
            || other.retrying.by_hand.is_some()
            || may_wait_for_days(other)
    };
    let only_late_runs = run.origin.is_scheduled() && others.iter().all(is_late);
    let has_a_place =
        others.len() == 1 || run.origin == Origin::After || run.reason == Some(Reason::Overlap);
    match job.overlap {
        Overlap::Queue if has_a_place => {}
        _ if only_late_runs || matches!(run.origin, Origin::Queue | Origin::Retry) => {}
        Overlap::Queue => return skip(Cause::QueueTaken(blocker)),
        _ => return skip(Cause::WouldOverlap(blocker)),
    }
    Ok(Answer::Wait(Wait::Overlap(blocker), None))
}

fn may_wait_for_days(run: &Run) -> bool {
    run.origin.waits_for_room() || run.follows_a_hold()
}

fn unattended(txn: &mut Transaction<'_>, runs: &[Run]) -> CoreResult<Option<Answer>> {
    let found = recovery::in_need(txn, runs)?;
    Ok((!found.is_empty()).then_some(Answer::Recover(found)))
}

/// First come, first served: a seat is free for this run only if there is also one for each run
/// ahead of it in the line.
pub fn pool(Query { txn, job, run, is_at_pool, .. }: &mut Query<'_, '_>) -> CoreResult<Answer> {
    let Some(pool) = &job.pool else { return Ok(Answer::Open) };
    *is_at_pool = true;
    let place = |run: &Run| (run.ticket.unwrap_or(i64::MAX), run.id);
    let mut ahead = txn.tx.seat_holders(&pool.name)?;
    let wait = seat_wait(&pool.name, pool.size.get(), &ahead);
    let line = txn.tx.seat_waiters(&pool.name, pool.size.get())?;
    ahead.extend(line.into_iter().filter(|waiter| place(waiter) < place(run)));
    if ahead.len() < pool.size.get() as usize {
        return Ok(Answer::Open);
    }
    Ok(unattended(txn, &ahead)?.unwrap_or(Answer::Wait(wait, None)))
}

pub fn seat_wait(pool: &PoolName, size: u32, holders: &[Run]) -> Wait {
    let names = holders.iter().take(4).map(|holder| holder.job.clone()).collect();
    Wait::Seat { pool: pool.clone(), size, taken: holders.len(), holders: names }
}

/// Late runs start some way apart, so that waking makes no peak of its own.
pub fn catch_up_gap(Query { txn, run, .. }: &mut Query<'_, '_>) -> CoreResult<Answer> {
    let gap = txn.policy.catch_up_gap;
    if !run.paced || gap.is_zero() {
        return Ok(Answer::Open);
    }
    let last = txn.tx.last_paced_start(&txn.me().host)?.filter(|last| *last <= txn.now);
    let free_at = last.map(|last| after(last, gap)).filter(|free_at| *free_at > txn.now);
    Ok(free_at.map_or(Answer::Open, |free_at| Answer::Wait(Wait::CatchUpGap(gap), Some(free_at))))
}
