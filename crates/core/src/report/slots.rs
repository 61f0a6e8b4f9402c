//! How a slot counts: once, by its last attempt. Every count of slots, and every list that a count
//! leads to, is made with these.

use std::collections::HashMap;

use jiff::Timestamp;

use super::Topic;
use crate::model::cause::Reason;
use crate::model::clock::{before, between};
use crate::model::job::Job;
use crate::model::name::{CardId, JobName};
use crate::model::period::Period;
use crate::model::run::{Outcome, Run};
use crate::ports::endings::Ending;
use crate::report::explanation::TICK;

crate::word_enum! {
    /// What a slot counts as, in the order in which counts are shown: the outcome of its last
    /// attempt, unless a person stopped that.
    pub enum SlotState ("a slot's state") {
        Succeeded = "succeeded",
        Failed = "failed",
        TimedOut = "timed_out",
        Interrupted = "interrupted",
        Missed = "missed",
        /// A person ended it, which is no failure.
        Stopped = "stopped",
        Deferred = "deferred",
        Skipped = "skipped",
        Running = "running",
        Pending = "pending",
    }
}

impl SlotState {
    pub fn of(outcome: Outcome, reason: Option<Reason>) -> Self {
        match outcome {
            Outcome::Running => Self::Running,
            Outcome::Pending => Self::Pending,
            Outcome::Succeeded => Self::Succeeded,
            _ if reason == Some(Reason::Stopped) => Self::Stopped,
            Outcome::Failed => Self::Failed,
            Outcome::TimedOut => Self::TimedOut,
            Outcome::Interrupted => Self::Interrupted,
            Outcome::Missed => Self::Missed,
            Outcome::Deferred => Self::Deferred,
            Outcome::Skipped => Self::Skipped,
        }
    }

    pub fn of_run(run: &Run) -> Self {
        Self::of(run.outcome, run.reason)
    }

    /// Whether it failed in any way, or was missed.
    pub fn is_trouble(self) -> bool {
        matches!(self, Self::Failed | Self::TimedOut | Self::Interrupted | Self::Missed)
    }

    /// For a person.
    pub fn words(self) -> &'static str {
        match self {
            Self::TimedOut => "timed out",
            Self::Pending => "waiting",
            other => other.as_str(),
        }
    }
}

/// How a slot's work was lost, if `last` is its last attempt. Any other skip was the job's own rule.
pub fn loss(last: &Ending) -> Option<Topic> {
    match (last.outcome, last.reason) {
        (Outcome::Pending | Outcome::Running | Outcome::Succeeded, _)
        | (_, Some(Reason::Stopped | Reason::Done)) => None,
        (Outcome::Missed, _) => Some(Topic::Missed),
        (Outcome::Skipped, Some(Reason::Quota)) => Some(Topic::Trimmed),
        (Outcome::Skipped, Some(Reason::Removed | Reason::Host)) if last.is_queued => {
            Some(Topic::Failed)
        }
        // A skipped retry leaves the loss before it as it was.
        (Outcome::Skipped, _) => (last.attempt > 1).then_some(Topic::Failed),
        _ => Some(Topic::Failed),
    }
}

/// A retry that a person ended before it started does not count, and the attempt before it does.
fn was_taken_back(run: &Ending) -> bool {
    run.attempt > 1
        && run.outcome == Outcome::Skipped
        && run.reason.is_some_and(Reason::is_by_a_person)
}

/// Finds the last attempts. Its memory grows with retries, and not with runs.
#[derive(Default)]
pub struct LastAttempts {
    /// The attempts above the first that have been seen, by slot.
    retries: HashMap<Timestamp, Vec<Retry>>,
}

struct Retry {
    job: JobName,
    attempt: u32,
    card: Option<CardId>,
}

impl LastAttempts {
    /// Takes each slot's later attempts before its earlier ones.
    pub fn is_last(&mut self, run: &Ending) -> bool {
        if was_taken_back(run) {
            return false;
        }
        let is_last = !self.is_tried_again(run);
        if run.attempt > 1 {
            let retry =
                Retry { job: run.job.clone(), attempt: run.attempt, card: run.card.clone() };
            self.retries.entry(run.slot).or_default().push(retry);
        }
        is_last
    }

    /// A slot has one run for each card, and a later attempt takes up only the cards that are left.
    fn is_tried_again(&self, run: &Ending) -> bool {
        let is_left = run.card.is_none() || run.outcome == Outcome::Deferred;
        let follows = |retry: &Retry| {
            retry.job == run.job
                && retry.attempt > run.attempt
                && (is_left || retry.card == run.card)
        };
        self.retries.get(&run.slot).is_some_and(|retries| retries.iter().any(follows))
    }
}

/// How many of a run's slots fall in `span`. A stretch of misses is shared among the spans that it
/// crosses: by the job's schedule if that still explains it, and otherwise evenly.
pub fn slots_within(run: &Run, job: Option<&Job>, span: Period) -> u64 {
    if run.slots == 1 {
        return span.contains(run.due).into();
    }
    let scheduled = |through: Timestamp| -> u64 {
        let timings = job.iter().flat_map(|job| &job.timings);
        timings.map(|timing| timing.count_between(before(run.slot, TICK), through)).sum()
    };
    let is_explained = scheduled(run.last_slot) == run.slots;
    let earlier_than = |edge: Timestamp| match edge {
        _ if edge <= run.slot => 0,
        _ if edge > run.last_slot => run.slots,
        _ if is_explained => scheduled(before(edge, TICK)),
        _ => {
            let passed = between(run.slot, edge).as_nanos() * u128::from(run.slots - 1);
            passed.div_ceil(between(run.slot, run.last_slot).as_nanos()) as u64
        }
    };
    earlier_than(span.end) - earlier_than(span.start)
}
