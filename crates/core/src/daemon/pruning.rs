//! Forgetting old history, a little at a time so that no writer is held up.

use std::time::Duration;

use jiff::Timestamp;

use crate::model::cause::RunId;
use crate::model::clock::{before, between};
use crate::model::duration::DAY;
use crate::model::error::CoreResult;
use crate::model::error::StoreResult;
use crate::model::name::JobName;
use crate::model::policy::Policy;
use crate::model::run::{Outcome, Run};
use crate::ports::locks::Lock;
use crate::ports::records::{DoneMark, Filter};
use crate::ports::transaction::{Machine, Transaction};
use crate::quota;
use crate::write_path::transact;

/// Each job keeps this many of its latest runs, and its latest success, however old.
const LATEST_KEPT: u32 = 10;
const BATCH: u32 = 1000;

/// After a stretch this long with no run, the clock may have jumped.
const LONG_GAP: Duration = Duration::from_hours(31 * 24);

/// How long such a clock must go on before routine pruning believes it.
const PROBATION: Duration = Duration::from_hours(7 * 24);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// By the daemon or a run: a little at a time, and not on the word of a clock that has jumped.
    Routine,
    /// By `offpeak prune`: all of it, by the clock as it is.
    ByHand,
}

impl Scope {
    /// About how many runs one call deletes at most.
    pub fn most(self) -> u64 {
        match self {
            Self::Routine => 5000,
            Self::ByHand => u64::MAX,
        }
    }
}

/// The instant before which history may be deleted. `None` while the clock is not believed.
/// It only reads.
pub fn cutoff(txn: &mut Transaction<'_>, scope: Scope) -> StoreResult<Option<Timestamp>> {
    let (now, keep) = (txn.now, txn.policy.keep);
    let mut last_slot_by = |instant| -> StoreResult<_> {
        Ok(txn
            .tx
            .latest_run(Filter { through: Some(instant), ..Filter::default() })?
            .map(|run| run.slot))
    };
    let believed = match last_slot_by(before(now, PROBATION))? {
        Some(last) if scope == Scope::Routine && between(last, now) > LONG_GAP => last,
        _ => now,
    };
    let cutoff = before(believed, keep);
    // One boot with the clock in 2098 must not wipe out the whole history.
    Ok(last_slot_by(cutoff)?
        .is_none_or(|slot| between(slot, cutoff) <= 366 * DAY)
        .then_some(cutoff))
}

/// Which runs of one job are old enough to delete.
pub struct Expired {
    before: Timestamp,
    except: Option<RunId>,
}

impl Expired {
    /// It only reads.
    pub fn of_job(
        txn: &mut Transaction<'_>,
        job: &JobName,
        cutoff: Timestamp,
    ) -> StoreResult<Self> {
        let so_far = Filter { through: Some(txn.now), ..Filter::job(job) };
        let latest = txn.tx.runs(&Filter { latest: Some(LATEST_KEPT), ..so_far.clone() })?;
        let success = txn.tx.latest_run(Filter { outcomes: vec![Outcome::Succeeded], ..so_far })?;
        Ok(Self {
            before: latest.first().map_or(cutoff, |run| run.slot.min(cutoff)),
            except: success.map(|run| run.id),
        })
    }

    pub fn contains(&self, run: &Run) -> bool {
        run.ended_at.is_some_and(|end| end.max(run.slot) < self.before)
            && self.except != Some(run.id)
    }
}

/// Deletes what is older than `keep`, and says how many runs that was.
pub fn prune(machine: &dyn Machine, policy: &Policy, scope: Scope) -> CoreResult<u64> {
    let found = transact(machine, policy, &[], |txn| {
        let Some(cutoff) = cutoff(txn, scope)? else { return Ok(None) };
        txn.tx.delete_events_before(cutoff)?;
        // An owed slot may be as old as a daemon's absence.
        txn.tx.delete_past_pauses_before(cutoff.min(before(txn.now, 366 * DAY)))?;
        // However short `keep` is, a notice outlasts a holiday with no network.
        txn.tx.delete_notices_before(cutoff.min(before(txn.now, 30 * DAY)))?;
        quota::prune(txn.tx, &policy.quotas, cutoff)?;
        Ok(Some((cutoff, txn.tx.jobs_with_runs_before(cutoff)?)))
    })?;
    let Some((cutoff, jobs)) = found else { return Ok(0) };
    let mut deleted = 0;
    for job in jobs {
        while deleted < scope.most() {
            let batch = transact(machine, policy, &[Lock::Job(job.clone())], |txn| {
                txn.tx.skip_sync();
                let Expired { before, except } = Expired::of_job(txn, &job, cutoff)?;
                keep_done_marks(txn, &job, before)?;
                Ok(txn.tx.delete_runs_before(&job, before, except, BATCH)?)
            })?;
            deleted += batch;
            if batch < BATCH.into() {
                break;
            }
        }
    }
    Ok(deleted)
}

/// Should the clock turn out to be ahead, the latest of these successes are today's.
fn keep_done_marks(txn: &mut Transaction<'_>, job: &JobName, before: Timestamp) -> StoreResult<()> {
    let successes = txn.tx.runs(&Filter {
        through: Some(before),
        outcomes: vec![Outcome::Succeeded],
        latest: Some(LATEST_KEPT),
        except_queued: true,
        ..Filter::job(job)
    })?;
    let marks: Vec<_> =
        successes.iter().filter(|it| !it.is_queued_work()).map(DoneMark::of).collect();
    txn.tx.add_done_marks(job, &marks, LATEST_KEPT)
}
