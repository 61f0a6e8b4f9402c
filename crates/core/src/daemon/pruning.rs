//! Forgetting old history, a little at a time so that no writer is held up.

use jiff::Timestamp;

use crate::clock::{before, between};
use crate::duration::DAY;
use crate::name::JobName;
use crate::policy::Policy;
use crate::quota::{self, QuotaResult};
use crate::records::Filter;
use crate::run::{Outcome, Run, RunId};
use crate::store::{Lock, StoreResult};
use crate::turn::{Machine, Turn, take_turn};

/// Each job keeps this many of its latest runs, and its latest success, however old.
const LATEST_KEPT: u32 = 10;
const BATCH: u32 = 1000;

/// The instant before which history may be deleted. `None` while the clock is not believed.
/// It only reads.
pub fn cutoff(turn: &mut Turn<'_>) -> StoreResult<Option<Timestamp>> {
    let cutoff = before(turn.now, turn.policy.keep);
    let newest_old = turn.tx.latest_run(Filter { through: Some(cutoff), ..Filter::default() })?;
    // One boot with the clock in 2098 must not wipe out the whole history.
    Ok(newest_old.is_none_or(|run| between(run.slot, cutoff) <= 366 * DAY).then_some(cutoff))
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

/// Deletes what is older than `keep`, stopping once about `most` runs are gone. Says how many.
pub fn prune(machine: &dyn Machine, policy: &Policy, most: u64) -> QuotaResult<u64> {
    let found = take_turn(machine, policy, &[], |turn| {
        let Some(cutoff) = cutoff(turn)? else { return Ok(None) };
        turn.tx.delete_events_before(cutoff)?;
        // However short `keep` is, a notice outlasts a holiday with no network.
        turn.tx.delete_notices_before(cutoff.min(before(turn.now, 30 * DAY)))?;
        quota::prune(turn.tx, &policy.quotas, cutoff)?;
        Ok(Some((cutoff, turn.tx.jobs_with_runs_before(cutoff)?)))
    })?;
    let Some((cutoff, jobs)) = found else { return Ok(0) };
    let mut deleted = 0;
    for job in jobs {
        while deleted < most {
            let batch = take_turn(machine, policy, &[Lock::Job(job.clone())], |turn| {
                turn.tx.skip_sync();
                let Expired { before, except } = Expired::of_job(turn, &job, cutoff)?;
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
