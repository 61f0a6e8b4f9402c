//! The runs behind a count. The count and its list are made from the same reads, by the same rules.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use offpeak_core::model::amount::Usd;
use offpeak_core::model::cause::RunId;
use offpeak_core::model::error::{CoreResult, StoreResult};
use offpeak_core::model::job::Job;
use offpeak_core::model::name::JobName;
use offpeak_core::model::period::Period;
use offpeak_core::model::run::{Outcome, Run};
use offpeak_core::ports::endings::Ending;
use offpeak_core::ports::records::Filter;
use offpeak_core::ports::transaction::Transaction;
use offpeak_core::report::{self, LastAttempts, Scene, SlotState, Topic};
use offpeak_core::run::control;

use super::cost;
use super::day::{MOST_RUNS, Runs};

/// Which of a span's runs are wanted.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Shown {
    /// The last attempt at each slot.
    #[default]
    Slots,
    State(SlotState),
    /// Running or waiting.
    Open,
    /// The slots whose work was lost in this way.
    Lost(Topic),
    /// Every attempt that ended in this state, as a mark of the timeline has them.
    Attempts(SlotState),
    /// Every attempt that reported a cost.
    Cost,
}

impl Shown {
    fn admits(self, run: &Ending, is_last: bool) -> bool {
        match self {
            Self::Slots => is_last,
            Self::State(state) => is_last && SlotState::of(run.outcome, run.reason) == state,
            Self::Open => matches!(run.outcome, Outcome::Running | Outcome::Pending),
            Self::Lost(kind) => is_last && report::loss(run) == Some(kind),
            Self::Attempts(state) => SlotState::of(run.outcome, run.reason) == state,
            Self::Cost => run.cost.is_some(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wanted {
    pub shown: Shown,
    pub job: Option<JobName>,
    /// The digest lists a job's queued runs apart from its slots.
    pub is_queued: Option<bool>,
    /// The first and the last.
    pub slots: Option<(Timestamp, Timestamp)>,
}

impl Wanted {
    /// The runs that the digest has on one line with `run`: its job's slots, or its own attempts if
    /// it was queued.
    pub fn with(run: &Run, shown: Shown) -> Self {
        let is_queued = run.queued.is_some();
        let slots = is_queued.then_some((run.slot, run.slot));
        Self { shown, job: Some(run.job.clone()), is_queued: Some(is_queued), slots }
    }
}

#[derive(Clone, Copy)]
pub enum Span {
    /// As the digest: what is open, and what has ended since.
    Since(Timestamp),
    /// As the timeline: what fell due in it.
    Day(Period),
    /// As the costs: what reported a cost, and ended in it.
    Paid(Period),
    /// As `status`: the queued runs of any time whose work was not done.
    LostFromQueue,
}

#[derive(Default)]
pub struct RunList {
    /// Each run and how many of its slots count. What is open comes first, and then the latest.
    pub entries: Vec<(RunId, u64)>,
    pub cost: Option<Usd>,
    /// The open runs among them, with what they wait for now.
    open: HashMap<RunId, Run>,
}

impl RunList {
    pub fn read(
        txn: &mut Transaction<'_>,
        scene: &Scene<'_>,
        span: Span,
        wanted: &Wanted,
    ) -> CoreResult<Self> {
        let (mut list, mut attempts) = (Self::default(), LastAttempts::default());
        let mut add = |run: Ending| {
            let is_wanted = wanted.job.as_ref().is_none_or(|job| *job == run.job)
                && wanted.shown.admits(&run, attempts.is_last(&run))
                && wanted.is_queued.is_none_or(|is_queued| is_queued == run.is_queued)
                && wanted.slots.is_none_or(|(first, last)| (first..=last).contains(&run.slot));
            // A day also draws the runs that reach into it from the day before.
            let is_drawn = matches!(wanted.shown, Shown::Attempts(_));
            if is_wanted && (run.slots > 0 || is_drawn) {
                list.entries.push((run.id, run.slots.max(1)));
                list.cost = list.cost.into_iter().chain(run.cost).reduce(|a, b| a + b);
            }
        };
        let of_job = Filter { job: wanted.job.clone(), ..Filter::default() };
        let open = report::open_runs(txn, scene)?;
        match span {
            Span::Since(since) => {
                open.iter().for_each(|run| add(run.into()));
                txn.tx.each_ending(since, &mut add)?;
            }
            Span::Day(span) => {
                let runs = Runs::read(txn, of_job, span, MOST_RUNS)?.all;
                of_day(&runs, scene.jobs, span, txn.now).for_each(add);
            }
            Span::Paid(span) => cost::each(txn, span, &mut |_, run| add(run))?,
            Span::LostFromQueue => {
                control::lost_from_queue(txn)?.iter().rev().for_each(|run| add(run.into()));
            }
        }
        list.open = open.into_iter().map(|run| (run.id, run)).collect();
        Ok(list)
    }

    /// The count that leads here, which is of slots unless it is of runs.
    pub fn count(&self, shown: Shown) -> u64 {
        match shown {
            Shown::Attempts(_) => self.entries.len() as u64,
            _ => self.entries.iter().map(|(_, slots)| slots).sum(),
        }
    }

    /// The runs of some of its `entries`.
    pub fn runs(
        &self,
        txn: &mut Transaction<'_>,
        entries: &[(RunId, u64)],
    ) -> StoreResult<Vec<(Run, u64)>> {
        let stored = txn.tx.runs_numbered(&Vec::from_iter(entries.iter().map(|(id, _)| *id)))?;
        let run = |id: &RunId| self.open.get(id).or_else(|| stored.iter().find(|it| it.id == *id));
        Ok(entries.iter().filter_map(|(id, slots)| Some((run(id)?.clone(), *slots))).collect())
    }
}

/// Takes runs in order of slot, and gives them latest first, each with the number of its slots that
/// belong to `span`. An open run also belongs to the present day.
fn of_day(
    runs: &[Run],
    jobs: &[Job],
    span: Period,
    now: Timestamp,
) -> impl Iterator<Item = Ending> {
    runs.iter().rev().map(move |run| {
        let job = (run.slots > 1).then(|| jobs.iter().find(|job| job.name == run.job)).flatten();
        let is_present = run.is_open() && span.contains(now);
        let slots = report::slots_within(run, job, span).max(is_present.into());
        Ending { slots, ..run.into() }
    })
}

/// How many of a day's slots are in each state. `runs` are in order of slot.
pub fn count_day(
    runs: &[Run],
    jobs: &[Job],
    span: Period,
    now: Timestamp,
) -> BTreeMap<SlotState, u64> {
    let (mut counts, mut attempts) = (BTreeMap::new(), LastAttempts::default());
    for run in of_day(runs, jobs, span, now).filter(|run| attempts.is_last(run) && run.slots > 0) {
        *counts.entry(SlotState::of(run.outcome, run.reason)).or_default() += run.slots;
    }
    counts
}
