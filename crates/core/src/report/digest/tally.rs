//! Counts slots by their last attempt. Its memory grows with jobs and retries, and not with runs.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;

use super::MOST_LISTED;
use crate::model::amount::Usd;
use crate::model::cause::{Reason, RunId};
use crate::model::name::{CardId, JobName};
use crate::model::run::Outcome;
use crate::ports::endings::Ending;
use crate::report::Topic;

pub struct Tally {
    pub counts: BTreeMap<Outcome, u64>,
    pub cost: Option<Usd>,
    /// The latest first.
    pub successes: Vec<RunId>,
    /// One for each job, and one for each queued run, because each of those is other work.
    pub groups: HashMap<(JobName, Option<Timestamp>), Group>,
    /// The attempts above the first that have been seen, by slot.
    retries: HashMap<Timestamp, Vec<Retry>>,
    seen: u64,
}

#[derive(Default)]
pub struct Group {
    pub done: Option<Slots>,
    pub lost: Vec<(Topic, Slots)>,
    pub cost: Option<Usd>,
}

/// The slots of a group that ended alike.
#[derive(Clone, Copy)]
pub struct Slots {
    pub count: u64,
    pub latest: RunId,
    /// Lower for a later end.
    pub rank: u64,
}

struct Retry {
    job: JobName,
    attempt: u32,
    card: Option<CardId>,
}

impl Default for Tally {
    fn default() -> Self {
        Self {
            counts: Outcome::ALL.iter().map(|outcome| (*outcome, 0)).collect(),
            cost: None,
            successes: Vec::new(),
            groups: HashMap::new(),
            retries: HashMap::new(),
            seen: 0,
        }
    }
}

/// How a slot's work was lost, if `last` is its last attempt. Any other skip was the job's own rule.
fn loss(last: &Ending) -> Option<Topic> {
    match (last.outcome, last.reason) {
        (Outcome::Pending | Outcome::Running | Outcome::Succeeded, _)
        | (_, Some(Reason::Stopped | Reason::Cancelled | Reason::Done)) => None,
        (Outcome::Missed, _) => Some(Topic::Missed),
        (Outcome::Skipped, Some(Reason::Quota)) => Some(Topic::Trimmed),
        (Outcome::Skipped, Some(Reason::Removed | Reason::Host)) if last.is_queued => {
            Some(Topic::Failed)
        }
        // A skipped retry leaves the failure before it as it was.
        (Outcome::Skipped, _) => (last.attempt > 1).then_some(Topic::Failed),
        _ => Some(Topic::Failed),
    }
}

fn plus(sum: &mut Option<Usd>, cost: Option<Usd>) {
    *sum = cost.map(|cost| cost + sum.unwrap_or_default()).or(*sum);
}

impl Tally {
    /// Takes the open runs first, and then those that have ended, the latest first.
    pub fn add(&mut self, run: Ending) {
        let is_last = !self.is_tried_again(&run);
        if run.attempt > 1 {
            let retry =
                Retry { job: run.job.clone(), attempt: run.attempt, card: run.card.clone() };
            self.retries.entry(run.slot).or_default().push(retry);
        }
        self.seen += 1;
        plus(&mut self.cost, run.cost);
        *self.counts.entry(run.outcome).or_default() += if is_last { run.slots } else { 0 };
        let is_done = is_last && run.outcome == Outcome::Succeeded;
        let loss = loss(&run).filter(|_| is_last);
        if !is_done && loss.is_none() && run.cost.is_none() {
            return;
        }
        let group = self.groups.entry((run.job, run.is_queued.then_some(run.slot))).or_default();
        let first = Slots { count: 0, latest: run.id, rank: self.seen };
        plus(&mut group.cost, run.cost);
        if is_done {
            group.done.get_or_insert(first).count += 1;
            self.successes.extend((self.successes.len() < MOST_LISTED).then_some(run.id));
        }
        if let Some(kind) = loss {
            match group.lost.iter_mut().find(|(other, _)| *other == kind) {
                Some((_, slots)) => slots.count += run.slots,
                None => group.lost.push((kind, Slots { count: run.slots, ..first })),
            }
        }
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
