//! How late a run may start, and how long it may wait.

use std::time::Duration;

use jiff::Timestamp;

use crate::model::cause::{Cause, TooLate, Wait};
use crate::model::clock::between;
use crate::model::duration::MINUTE;
use crate::model::end::Report;
use crate::model::job::{CatchUp, Job};
use crate::model::progress::Progress;
use crate::model::run::{Outcome, Run};

/// A slot that has not been taken up this long after its `due` is missed, or caught up.
pub const ON_TIME: Duration = MINUTE;
const DEFAULT_QUEUE_LIMIT: Duration = Duration::from_mins(30);
/// How long the attempts at one slot may go on waiting for holds.
pub const LONGEST_HOLD: Duration = Duration::from_hours(7 * 24);
/// The default for an `after` or queued run.
const LONG_QUEUE_LIMIT: Duration = Duration::from_hours(7 * 24);

pub fn too_late(catch_up: CatchUp, late: Duration) -> Option<TooLate> {
    let allowed = match catch_up {
        CatchUp::Always => return None,
        CatchUp::Within(limit) => Some(limit),
        CatchUp::Never => None,
    };
    (late > ON_TIME.max(allowed.unwrap_or_default())).then_some(TooLate { late, allowed })
}

/// Judges a run that nobody watched until `back_at`, as through a sleep. If it is late it becomes a
/// catch-up, or else `catch_up` does not allow that, and this gives its end.
pub fn resume(job: &Job, run: &mut Run, back_at: Timestamp, now: Timestamp) -> Option<Report> {
    // A long queue is always late, and would drain at the pace of catch-ups.
    let may_be_paced = !matches!(run.origin, super::Origin::Manual | super::Origin::Queue);
    run.paced |= may_be_paced && between(run.not_before, now) > ON_TIME;
    let is_a_slot = run.origin.is_scheduled() && run.attempt == 1;
    let late = too_late(job.catch_up, between(run.not_before, back_at)).filter(|_| is_a_slot)?;
    Some(Report::unstarted(Outcome::Missed, Cause::TooLate(late, None)))
}

fn next_slot(job: &Job, run: &Run) -> Option<Timestamp> {
    let since = run.due.max(run.not_before);
    job.timings.iter().filter_map(|timing| timing.first_due_after(since)).map(|slot| slot.due).min()
}

/// What is left of `queue_limit`, for a run that has already `queued` so long.
pub fn queue_time_left(job: &Job, run: &Run, queued: Duration, now: Timestamp) -> Duration {
    match (job.queue_limit, next_slot(job, run)) {
        // The hold may be lifted before the next slot replaces it.
        (None, _) if run.follows_a_hold() => LONGEST_HOLD.saturating_sub(queued),
        (None, _) if run.origin.waits_for_room() => LONG_QUEUE_LIMIT.saturating_sub(queued),
        (None, Some(next)) => between(now, next),
        (limit, _) => limit.unwrap_or(DEFAULT_QUEUE_LIMIT).saturating_sub(queued),
    }
}

/// A wait that is within the run's limits.
#[derive(Clone, Debug, PartialEq)]
pub struct Waiting {
    pub wait: Wait,
    /// When the gate opens, if that is known.
    pub until: Option<Timestamp>,
    /// How much longer the run may wait.
    pub allowed: Option<Duration>,
}

/// Holds a gate's wait to the run's limit, and gives the run's end if that has run out. A wait for
/// the network ends only on the word of a probe, which is the caller's to make.
pub fn limit(
    (job, run, progress): (&Job, &Run, &Progress),
    now: Timestamp,
    wait: Wait,
    until: Option<Timestamp>,
) -> Result<Waiting, Box<Report>> {
    if run.origin.waits_for_room() && is_for_room(&wait) {
        return wait_for_room((job, run, progress), now, wait, until);
    }
    let queued = progress.queued;
    // A scheduled run's default limit is its next slot, which takes over its place.
    let is_replaced =
        || job.queue_limit.is_none() && run.origin.is_scheduled() && next_slot(job, run).is_some();
    let allowed = match wait {
        Wait::Seat { .. } | Wait::Mains if is_replaced() => None,
        Wait::Seat { .. } | Wait::Mains | Wait::Quota(_) => {
            Some(queue_time_left(job, run, queued, now))
        }
        Wait::Overlap(_) | Wait::Turn(_) => {
            job.queue_limit.map(|limit| limit.saturating_sub(queued))
        }
        Wait::Network { .. } => Some(job.wait_limit.saturating_sub(progress.waited)),
        _ => None,
    };
    match wait {
        Wait::Quota(shortage) if until.map(|until| between(now, until)) > allowed => {
            Err(Report::unstarted(Outcome::Skipped, Cause::NoRoom(shortage)).into())
        }
        Wait::Seat { .. } | Wait::Mains | Wait::Overlap(_) | Wait::Turn(_)
            if allowed == Some(Duration::ZERO) =>
        {
            Err(Report::gave_up(job, run, Cause::GaveUp { after: queued, wait }).into())
        }
        wait => Ok(Waiting { wait, until, allowed }),
    }
}

fn is_for_room(wait: &Wait) -> bool {
    matches!(wait, Wait::Seat { .. } | Wait::Mains | Wait::Quota(_) | Wait::Priority(_))
}

/// An `after` or queued run waits out its whole limit even for room that is known to come later,
/// because a hold may be lifted or a limit raised.
fn wait_for_room(
    (job, run, progress): (&Job, &Run, &Progress),
    now: Timestamp,
    wait: Wait,
    until: Option<Timestamp>,
) -> Result<Waiting, Box<Report>> {
    let after = match (job.queue_limit, run.origin) {
        (Some(_), _) => progress.queued,
        // Time behind the job's own runs does not count, so a long queue may take weeks.
        (None, super::Origin::Queue) => progress.without_room,
        // Otherwise a follower with less room than its leader would fall behind for ever, unreported.
        (None, _) => progress.queued.max(progress.without_room),
    };
    let left = queue_time_left(job, run, after, now);
    if !left.is_zero() {
        return Ok(Waiting { wait, until, allowed: Some(left) });
    }
    let report = Report::gave_up(job, run, Cause::GaveUp { after, wait });
    // Another attempt would put off the notice for another week.
    Err(Report { retry_after: job.queue_limit.and(report.retry_after), ..report }.into())
}

/// If the run ahead of this one gave up for want of room, the time that both waited counts for this
/// one too. So a queue that cannot move gives up after one limit, and not after one for each run.
pub fn share_wait(ahead: &Run, run: &mut Run) {
    if let Some(Cause::GaveUp { after, wait }) = &ahead.cause
        && is_for_room(wait)
    {
        let progress = &mut run.progress;
        progress.without_room = progress.without_room.max(progress.queued.min(*after));
    }
}
