//! Forgetting old history, a little at a time so that no writer is held up.

use std::time::Duration;

use jiff::Timestamp;

use crate::clock::{before, between};
use crate::duration::DAY;
use crate::name::JobName;
use crate::policy::Policy;
use crate::quota::{self, QuotaResult};
use crate::records::{DoneMark, Filter};
use crate::run::{Outcome, Run, RunId};
use crate::store::{Lock, StoreResult};
use crate::turn::{Machine, Turn, take_turn};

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
pub fn cutoff(turn: &mut Turn<'_>, scope: Scope) -> StoreResult<Option<Timestamp>> {
    let (now, keep) = (turn.now, turn.policy.keep);
    let mut last_slot_by = |instant| -> StoreResult<_> {
        Ok(turn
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
    pub fn of_job(turn: &mut Turn<'_>, job: &JobName, cutoff: Timestamp) -> StoreResult<Self> {
        let so_far = Filter { through: Some(turn.now), ..Filter::job(job) };
        let latest = turn.tx.runs(&Filter { latest: Some(LATEST_KEPT), ..so_far.clone() })?;
        let success =
            turn.tx.latest_run(Filter { outcomes: vec![Outcome::Succeeded], ..so_far })?;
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
pub fn prune(machine: &dyn Machine, policy: &Policy, scope: Scope) -> QuotaResult<u64> {
    let found = take_turn(machine, policy, &[], |turn| {
        let Some(cutoff) = cutoff(turn, scope)? else { return Ok(None) };
        turn.tx.delete_events_before(cutoff)?;
        // An owed slot may be as old as a daemon's absence.
        turn.tx.delete_past_pauses_before(cutoff.min(before(turn.now, 366 * DAY)))?;
        // However short `keep` is, a notice outlasts a holiday with no network.
        turn.tx.delete_notices_before(cutoff.min(before(turn.now, 30 * DAY)))?;
        quota::prune(turn.tx, &policy.quotas, cutoff)?;
        Ok(Some((cutoff, turn.tx.jobs_with_runs_before(cutoff)?)))
    })?;
    let Some((cutoff, jobs)) = found else { return Ok(0) };
    let mut deleted = 0;
    for job in jobs {
        while deleted < scope.most() {
            let batch = take_turn(machine, policy, &[Lock::Job(job.clone())], |turn| {
                turn.tx.skip_sync();
                let Expired { before, except } = Expired::of_job(turn, &job, cutoff)?;
                keep_done_marks(turn, &job, before)?;
                Ok(turn.tx.delete_runs_before(&job, before, except, BATCH)?)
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
fn keep_done_marks(turn: &mut Turn<'_>, job: &JobName, before: Timestamp) -> StoreResult<()> {
    let successes = turn.tx.runs(&Filter {
        through: Some(before),
        outcomes: vec![Outcome::Succeeded],
        latest: Some(LATEST_KEPT),
        ..Filter::job(job)
    })?;
    let marks: Vec<_> = successes.iter().map(DoneMark::of).collect();
    turn.tx.add_done_marks(job, &marks, LATEST_KEPT)
}
