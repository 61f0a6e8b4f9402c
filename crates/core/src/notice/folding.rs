//! The first notice of a problem is sent at once. Repeats are merged, and sent at growing intervals.

use std::time::Duration;

use jiff::Timestamp;

use super::{Kind, LOCK, Notice, Route};
use crate::clock::is_from_a_wrong_clock;
use crate::clock::{after, between};
use crate::duration::{DAY, HOUR, MINUTE};
use crate::store::StoreResult;
use crate::turn::Turn;

/// The minutes from the first notice of a problem to the second, from that to the third, and so on.
const GAPS: [u32; 4] = [10, 60, 6 * 60, 24 * 60];
/// A problem that returns more often than this is flapping, and is reported once an hour.
const PROMPT_RELAPSES: u32 = 2;

/// The notices that one topic has had.
#[derive(Clone, Debug, PartialEq)]
pub struct Streak {
    /// The events since the last recovery. Zero means that there is no problem.
    pub troubles: u64,
    /// When the first of them happened.
    pub since: Timestamp,
    /// The notices since the last recovery.
    pub notices: u32,
    pub relapses: u32,
    /// When the latest notice was due, or will be.
    pub due: Timestamp,
    /// Whether the notice before the latest reported a problem.
    pub was_troubled: bool,
}

impl Streak {
    fn healthy(now: Timestamp) -> Self {
        let (since, due) = (now, now);
        Self { troubles: 0, since, notices: 0, relapses: 0, due, was_troubled: false }
    }

    /// How long after the latest notice a new problem of this kind may be reported.
    fn gap(&self, kind: Kind) -> Duration {
        match self.notices.checked_sub(1) {
            _ if self.troubles == 0 && self.relapses > PROMPT_RELAPSES => HOUR,
            None => Duration::ZERO,
            Some(step) => {
                let gap = GAPS[(step as usize).min(GAPS.len() - 1)] * MINUTE;
                // Each card needs a person, so it is more than a repeat of the last.
                if kind == Kind::UnknownCard { gap.min(HOUR) } else { gap }
            }
        }
    }
}

/// One topic, under the lock, with its delayed notice removed from the store.
struct Topic {
    streak: Streak,
    held: Option<Notice>,
}

impl Topic {
    fn open(turn: &mut Turn<'_>, topic: &str) -> StoreResult<Self> {
        let now = turn.now;
        turn.tx.lock(&LOCK)?;
        let mut streak = turn.tx.streak(topic)?.unwrap_or(Streak::healthy(now));
        let mut held = None;
        for queued in turn.tx.delayed_notices(topic, now)? {
            turn.tx.delete_notice(queued.id)?;
            held = Some(queued.notice);
        }
        if is_from_a_wrong_clock(streak.due, after(now, DAY)) {
            streak = Streak { troubles: streak.troubles, ..Streak::healthy(now) };
        } else if between(streak.due, now) > DAY + HOUR {
            (streak.notices, streak.relapses) = (0, 0);
        }
        if held.is_none() {
            streak.was_troubled = streak.troubles > 0;
            streak.due = streak.due.min(now);
        }
        Ok(Self { streak, held })
    }

    fn save(self, turn: &mut Turn<'_>, notice: &Notice) -> StoreResult<()> {
        turn.tx.set_streak(&notice.topic, &self.streak)?;
        for route in Route::all(turn) {
            turn.tx.queue_notice(&route, notice, self.streak.due)?;
        }
        turn.wake_daemon();
        Ok(())
    }
}

/// Queues a notice of a problem, for now or together with its repeats.
pub(super) fn raise(turn: &mut Turn<'_>, mut notice: Notice) -> StoreResult<()> {
    if !turn.policy.audience.wants(notice.kind) {
        return Ok(());
    }
    let mut topic = Topic::open(turn, &notice.topic)?;
    let streak = &mut topic.streak;
    if topic.held.is_none() {
        streak.due = after(streak.due, streak.gap(notice.kind)).max(turn.now);
    }
    if topic.held.is_none() || streak.troubles == 0 {
        streak.notices += 1;
    }
    if streak.troubles == 0 {
        streak.since = turn.now;
    }
    streak.troubles += notice.count;
    if let Some(held) = &topic.held {
        notice.absorb(held);
    }
    topic.save(turn, &notice)
}

/// Queues a notice that the problem on this topic is over, if there was one. Its count is the
/// number of failures that it ends.
pub(super) fn recover(turn: &mut Turn<'_>, mut notice: Notice) -> StoreResult<()> {
    if turn.tx.streak(&notice.topic)?.is_none_or(|streak| streak.troubles == 0) {
        return Ok(());
    }
    if !turn.policy.audience.wants(Kind::Recovered) {
        // Delayed repeats are still sent, and the next problem is reported as a new one.
        turn.tx.lock(&LOCK)?;
        let Some(streak) = turn.tx.streak(&notice.topic)? else { return Ok(()) };
        let ended = Streak { troubles: 0, notices: 0, relapses: streak.relapses + 1, ..streak };
        return turn.tx.set_streak(&notice.topic, &ended);
    }
    let mut topic = Topic::open(turn, &notice.topic)?;
    let streak = &mut topic.streak;
    (notice.count, notice.first_at) = (streak.troubles, streak.since);
    match &topic.held {
        // This relapse has not been reported yet, so its end waits for the same time.
        Some(held) if !streak.was_troubled => {
            (notice.count, notice.first_at) = (held.count, held.first_at);
        }
        _ => streak.due = turn.now,
    }
    (streak.troubles, streak.notices, streak.relapses) = (0, 0, streak.relapses + 1);
    topic.save(turn, &notice)
}
