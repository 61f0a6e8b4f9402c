//! The first notice of a problem is sent at once. Repeats are merged, and sent at growing intervals.

use std::time::Duration;

use jiff::Timestamp;

use super::LOCK;
use crate::model::clock::is_from_a_wrong_clock;
use crate::model::clock::{after, between};
use crate::model::duration::{DAY, HOUR, MINUTE};
use crate::model::error::StoreResult;
use crate::model::name::JobName;
use crate::model::notice::Streak;
use crate::model::notice::{Kind, Notice, Route};
use crate::ports::transaction::Transaction;

/// The minutes from the first notice of a problem to the second, from that to the third, and so on.
const GAPS: [u32; 4] = [10, 60, 6 * 60, 24 * 60];
/// A problem that returns more often than this is flapping, and is reported once an hour.
const PROMPT_RELAPSES: u32 = 2;

/// The words that a job's name follows in a topic.
const JOB_TOPICS: [&str; 5] = ["result", "missed", "overlap", "starved", "stale"];

/// Lets a renamed job's problems count as repeats of those under its old name, and recover.
pub fn rename_topics(txn: &mut Transaction<'_>, old: &JobName, new: &JobName) -> StoreResult<()> {
    txn.tx.lock(&LOCK)?;
    let mut rename = |word| txn.tx.move_topic(&format!("{word} {old}"), &format!("{word} {new}"));
    JOB_TOPICS.into_iter().try_for_each(&mut rename)
}

impl Streak {
    pub(super) fn healthy(now: Timestamp) -> Self {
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
    fn open(txn: &mut Transaction<'_>, topic: &str) -> StoreResult<Self> {
        let now = txn.now;
        txn.tx.lock(&LOCK)?;
        let mut streak = txn.tx.streak(topic)?.unwrap_or(Streak::healthy(now));
        let mut held = None;
        for queued in txn.tx.delayed_notices(topic, now)? {
            txn.tx.delete_notice(queued.id)?;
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

    fn save(self, txn: &mut Transaction<'_>, notice: &Notice) -> StoreResult<()> {
        txn.tx.set_streak(&notice.topic, &self.streak)?;
        queue(txn, notice, self.streak.due)
    }
}

/// Queues a notice on every channel. The caller holds the lock.
pub(super) fn queue(txn: &mut Transaction<'_>, notice: &Notice, due: Timestamp) -> StoreResult<()> {
    for route in Route::all(txn) {
        txn.tx.queue_notice(&route, notice, due)?;
    }
    txn.wake_daemon();
    Ok(())
}

/// Queues a notice of a problem, for now or together with its repeats.
pub(super) fn raise(txn: &mut Transaction<'_>, mut notice: Notice) -> StoreResult<()> {
    if !txn.policy.audience.wants(notice.kind) {
        return Ok(());
    }
    let mut topic = Topic::open(txn, &notice.topic)?;
    let streak = &mut topic.streak;
    if topic.held.is_none() {
        streak.due = after(streak.due, streak.gap(notice.kind)).max(txn.now);
    }
    if topic.held.is_none() || streak.troubles == 0 {
        streak.notices += 1;
    }
    if streak.troubles == 0 {
        streak.since = txn.now;
    }
    streak.troubles += notice.count;
    if let Some(held) = &topic.held {
        notice.absorb(held);
    }
    topic.save(txn, &notice)
}

pub(super) fn is_troubled(txn: &mut Transaction<'_>, topic: &str) -> StoreResult<bool> {
    Ok(txn.tx.streak(topic)?.is_some_and(|streak| streak.troubles > 0))
}

/// Delayed repeats are still sent, and the next problem is reported as a new one.
pub(super) fn end_quietly(txn: &mut Transaction<'_>, topic: &str) -> StoreResult<()> {
    txn.tx.lock(&LOCK)?;
    let Some(streak) = txn.tx.streak(topic)? else { return Ok(()) };
    let ended = Streak { troubles: 0, notices: 0, relapses: streak.relapses + 1, ..streak };
    txn.tx.set_streak(topic, &ended)
}

/// Queues a notice that the problem on this topic is over, if there was one. Its count is the
/// number of failures that it ends.
pub(super) fn recover(txn: &mut Transaction<'_>, mut notice: Notice) -> StoreResult<()> {
    if !is_troubled(txn, &notice.topic)? {
        return Ok(());
    }
    if !txn.policy.audience.wants(Kind::Recovered) {
        return end_quietly(txn, &notice.topic);
    }
    let mut topic = Topic::open(txn, &notice.topic)?;
    let streak = &mut topic.streak;
    (notice.count, notice.first_at) = (streak.troubles, streak.since);
    match &topic.held {
        // This relapse has not been reported yet, so its end waits for the same time.
        Some(held) if !streak.was_troubled => {
            (notice.count, notice.first_at) = (held.count, held.first_at);
        }
        _ => streak.due = txn.now,
    }
    (streak.troubles, streak.notices, streak.relapses) = (0, 0, streak.relapses + 1);
    topic.save(txn, &notice)
}
