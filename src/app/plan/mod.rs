//! What the daemon would do with a jobs file over some days.
//!
//! Every command is taken to succeed after its `takes`, or at once without one. Nothing is run,
//! and nothing is written. From the present on, it goes on from the store's queue and [`standing`].

mod cards;
pub mod cost;
mod input;
pub mod losses;
mod outage;
mod play;
mod queued;
mod report;
mod slots;
mod standing;
mod takeover;
pub mod usage;

use std::time::Duration;

use jiff::civil::Date;
use jiff::{Timestamp, ToSpan};
use offpeak_core::model::cause::{Cause, Reason, RunId};
use offpeak_core::model::clock::{after, between};
use offpeak_core::model::job::Job;
use offpeak_core::model::name::JobName;
use offpeak_core::model::period::Period;
use offpeak_core::model::run::Outcome;
use offpeak_core::model::schedule::Slot;
use offpeak_core::model::zone::Zone;
use offpeak_core::ports::transaction::Machine;

pub use self::input::PlanInput;
pub use self::outage::Outages;
pub use self::report::{PlanReport, plan};
use crate::app::reporter::Reporter;
use crate::base::failure::{Failure, Result};

/// One slot of one job, and its result.
#[derive(Clone, Debug, PartialEq)]
pub struct PlannedRun {
    pub job: JobName,
    pub slot: Timestamp,
    pub due: Timestamp,
    pub is_queued: bool,
    /// Its number, if it is open in the store.
    pub id: Option<RunId>,
    /// From the start to the end of the first attempt that starts, if any does.
    pub running: Option<Period>,
    /// The same for each later attempt that starts.
    pub reruns: Box<[Period]>,
    /// Of its last attempt.
    pub outcome: Outcome,
    /// Why it does not succeed, in a word and in a sentence.
    pub reason: Option<Reason>,
    pub detail: Box<str>,
    /// The charge that kept it from starting.
    pub short_quota: Option<offpeak_core::model::name::QuotaRef>,
    /// What it waits for, in order.
    pub waits: Box<[(Reason, Period)]>,
}

impl PlannedRun {
    fn on_time(job: &Job, slot: Slot) -> Self {
        let end = after(slot.due, job.takes.unwrap_or_default());
        Self {
            job: job.name.clone(),
            slot: slot.at,
            due: slot.due,
            is_queued: false,
            id: None,
            running: Some(Period { start: slot.due, end }),
            reruns: Box::default(),
            outcome: Outcome::Succeeded,
            reason: None,
            detail: Box::default(),
            short_quota: None,
            waits: Box::default(),
        }
    }

    fn skipped(job: &Job, slot: Slot, cause: &Cause) -> Self {
        let (outcome, reason, detail) =
            (Outcome::Skipped, cause.reason(), cause.to_string().into());
        Self { running: None, outcome, reason, detail, ..Self::on_time(job, slot) }
    }

    /// When it ends, or else when its last wait does.
    pub fn over_at(&self) -> Timestamp {
        self.end().max(self.waits.last().map(|(_, wait)| wait.end)).unwrap_or(self.due)
    }

    pub fn start(&self) -> Option<Timestamp> {
        self.running.map(|running| running.start)
    }

    /// Each attempt that starts, in order.
    pub fn attempts(&self) -> impl Iterator<Item = Period> {
        self.running.into_iter().chain(self.reruns.iter().copied())
    }

    /// Of the last attempt that starts.
    pub fn end(&self) -> Option<Timestamp> {
        self.attempts().last().map(|attempt| attempt.end)
    }

    /// Whether it succeeds, but starts after `due`. Any other run is counted by its outcome alone.
    pub fn is_late(&self) -> bool {
        self.outcome == Outcome::Succeeded && self.delay().as_secs() > 0
    }

    /// How long after `due` it starts.
    pub fn delay(&self) -> Duration {
        self.start().map_or(Duration::ZERO, |start| between(self.due, start))
    }
}

pub struct Plan {
    pub input: PlanInput,
    pub outages: Outages,
    /// Every slot that falls in the span or is still owed, in order of `due`. It may start after the
    /// span's end.
    pub runs: Vec<PlannedRun>,
    /// The slots of other days that were played too, and may be what one of `runs` waited for.
    later: Vec<PlannedRun>,
}

/// The instants of `days` dates from `from`.
fn span(from: Date, days: u16, zone: &Zone) -> Result<Period> {
    let until = from.saturating_add(i64::from(days).days());
    if from.year() < 1970 || until.year() > 9998 {
        return Err(Failure::input("those days are not all in the years 1970 to 9998")
            .with_hint("give another --from"));
    }
    Ok(Period { start: zone.first_instant(from.into()), end: zone.first_instant(until.into()) })
}

impl Plan {
    /// What makes a run late: `quota, pool ai`.
    pub fn delays(&self, run: &PlannedRun) -> String {
        let mut causes: Vec<String> = Vec::new();
        for (reason, _) in &run.waits {
            let cause = match (reason, self.pool_of(run)) {
                (Reason::Pool, Some(pool)) => format!("pool {}", pool.name),
                (Reason::Overlap, _) if run.is_queued => "its turn in the queue".into(),
                (Reason::CatchUp | Reason::Settle, _) => "catch-up".into(),
                (reason, _) => reason.as_str().replace('_', " "),
            };
            if !causes.contains(&cause) {
                causes.push(cause);
            }
        }
        causes.join(", ")
    }

    /// Refuses at once what would take too long to work out.
    fn new(mut input: PlanInput, outages: Outages) -> Result<Self> {
        slots::limit_catch_ups(&mut input);
        let (runs, later) = input.runs_and_later(&outages)?;
        Ok(Self { input, outages, runs, later })
    }
}

/// The runs of the plan of `span` that are due, wait or run in it, whatever day their slots have.
pub fn during(reporter: &Reporter, span: Period) -> Result<Plan> {
    let Reporter { machine, jobs, .. } = reporter;
    let store = machine.look(|txn| queued::read_in(txn, jobs, span, &[]))?;
    let host = &machine.identity().host;
    let input = PlanInput::with_store((&machine.settings, jobs), host, span, store);
    let mut plan = Plan::new(input, Outages::default())?;
    plan.runs.append(&mut plan.later);
    plan.runs.retain(|run| run.due < span.end);
    plan.runs.iter_mut().for_each(|run| run.due = run.due.max(span.start));
    sort(&mut plan.runs);
    Ok(plan)
}

/// Among those due together, the ones that start come first, in the order in which they do.
fn sort(runs: &mut [PlannedRun]) {
    runs.sort_unstable_by(|one, other| {
        let key = |run: &PlannedRun| (run.due, run.start().unwrap_or(Timestamp::MAX));
        key(one).cmp(&key(other)).then_with(|| (&one.job, one.slot).cmp(&(&other.job, other.slot)))
    });
}

impl PlanInput {
    fn runs(&self, outages: &Outages) -> Result<Vec<PlannedRun>> {
        Ok(self.runs_and_later(outages)?.0)
    }

    fn runs_and_later(&self, outages: &Outages) -> Result<(Vec<PlannedRun>, Vec<PlannedRun>)> {
        let slots::Sorted { mut runs, groups } = slots::sort(self, outages)?;
        runs.extend(play::play(self, outages, &groups, play::MOST_WORK)?);
        runs.retain(|run| run.due >= self.span.start || run.over_at() > self.span.start);
        let open_slots = self.open_slots();
        let is_shown = |slot| self.span.contains(slot) || open_slots.contains(&slot);
        let later = runs.extract_if(.., |run| !is_shown(run.slot)).collect();
        sort(&mut runs);
        Ok((runs, later))
    }
}

#[cfg(test)]
mod tests;
