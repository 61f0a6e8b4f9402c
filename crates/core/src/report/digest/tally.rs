//! Counts slots by their last attempt. Its memory grows with jobs and retries, and not with runs.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;

use super::MOST_LISTED;
use crate::model::amount::Usd;
use crate::model::cause::RunId;
use crate::model::name::JobName;
use crate::model::run::Outcome;
use crate::ports::endings::Ending;
use crate::report::{LastAttempts, SlotState, Topic, loss};

pub struct Tally {
    pub counts: BTreeMap<SlotState, u64>,
    pub cost: Option<Usd>,
    /// The latest first.
    pub successes: Vec<RunId>,
    /// One for each job, and one for each queued run, because each of those is other work.
    pub groups: HashMap<(JobName, Option<Timestamp>), Group>,
    attempts: LastAttempts,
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

impl Default for Tally {
    fn default() -> Self {
        Self {
            counts: SlotState::ALL.iter().map(|state| (*state, 0)).collect(),
            cost: None,
            successes: Vec::new(),
            groups: HashMap::new(),
            attempts: LastAttempts::default(),
            seen: 0,
        }
    }
}

fn plus(sum: &mut Option<Usd>, cost: Option<Usd>) {
    *sum = cost.map(|cost| cost + sum.unwrap_or_default()).or(*sum);
}

impl Tally {
    /// Takes the open runs first, and then those that have ended, the latest first.
    pub fn add(&mut self, run: Ending) {
        let is_last = self.attempts.is_last(&run);
        self.seen += 1;
        plus(&mut self.cost, run.cost);
        if is_last {
            *self.counts.entry(SlotState::of(run.outcome, run.reason)).or_default() += run.slots;
        }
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
}
