//! What sleep and a lost network cost, against the same days without them.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::model::clock::between;
use offpeak_core::model::name::JobName;
use offpeak_core::model::period::Period;
use offpeak_core::model::run::Outcome;

use super::{Outages, Plan, PlannedRun};
use crate::base::failure::Result;

/// What one job loses.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cost {
    /// How many fewer times it starts. A later slot that makes up for a lost one is counted in.
    pub lost: usize,
    /// The runs that start later than they would have, in their own slot or in a later one.
    pub late: usize,
    pub longest_delay: Duration,
    /// The runs in the middle of which the machine goes to sleep.
    pub suspended: usize,
    /// The runs that are under way at some time when there is no network.
    pub offline: usize,
    /// Of `late`, the runs whose own slot does not start, and which a later slot makes up for.
    pub made_up: usize,
}

#[derive(Debug, Default)]
pub struct Costs {
    /// The jobs that the outages touch.
    pub by_job: BTreeMap<JobName, Cost>,
    /// The missed slots that would not have started on a machine that is always up either.
    pub missed_anyway: usize,
    /// The late runs that would have started no sooner on that machine.
    pub late_anyway: usize,
}

/// One job's runs that start, by slot.
type Started<'a> = BTreeMap<Timestamp, &'a PlannedRun>;

impl Plan {
    pub fn costs(&self) -> Result<Costs> {
        if self.outages.is_empty() {
            return Ok(Costs::default());
        }
        let undisturbed = self.input.runs(&Outages::default())?;
        let mut jobs: BTreeMap<&JobName, [Started<'_>; 2]> = BTreeMap::new();
        for (side, runs) in [&undisturbed, &self.runs].into_iter().enumerate() {
            for run in runs.iter().filter(|run| run.running.is_some()) {
                jobs.entry(&run.job).or_default()[side].insert(run.slot, run);
            }
        }
        let usual_start = |run: &PlannedRun| jobs.get(&run.job)?[0].get(&run.slot)?.start();
        let missed = self.runs.iter().filter(|run| run.outcome == Outcome::Missed);
        let missed_anyway = missed.filter(|run| usual_start(run).is_none()).count();
        let late = self.runs.iter().filter(|run| run.is_late());
        let late_anyway = late.filter(|run| usual_start(run) >= run.start()).count();
        let costs =
            jobs.iter().map(|(job, [usual, actual])| ((*job).clone(), self.cost(usual, actual)));
        let by_job = costs.filter(|(_, cost)| *cost != Cost::default()).collect();
        Ok(Costs { by_job, missed_anyway, late_anyway })
    }

    fn cost(&self, usual: &Started<'_>, actual: &Started<'_>) -> Cost {
        let mut cost = Cost { lost: usual.len().saturating_sub(actual.len()), ..Cost::default() };
        let mut dropped = usual.iter().filter(|(slot, _)| !actual.contains_key(slot)).peekable();
        // The usual runs up to this slot that have not started, and have not been made up for.
        let mut owed = Vec::new();
        for (slot, run) in actual {
            while let Some((_, earlier)) = dropped.next_if(|(other, _)| *other < slot) {
                owed.push(*earlier);
            }
            // A slot that starts only with the outages, as the second of a `once_per` day may,
            // does the work of the latest one that is owed.
            let twin = usual.get(slot).copied().or_else(|| owed.pop());
            let usual_start = twin.and_then(PlannedRun::start).unwrap_or(run.due);
            let delay = run.start().map_or(Duration::ZERO, |start| between(usual_start, start));
            if !delay.is_zero() {
                cost.late += 1;
                cost.made_up += usize::from(twin.is_some_and(|twin| twin.slot != *slot));
                cost.longest_delay = cost.longest_delay.max(delay);
            }
            let (Outages { sleep, offline }, zone) = (&self.outages, &self.input.zone);
            // A job with `wake` keeps the machine awake in those hours, also for other jobs.
            let job = self.input.job(&run.job);
            let takes =
                job.and_then(|job| Some(job.takes?.min(job.timeout.unwrap_or(Duration::MAX))));
            let is_prolonged = |it: Period| between(it.start, it.end) > takes.unwrap_or_default();
            cost.suspended +=
                usize::from(run.attempts().any(|it| sleep.touch(it, zone) && is_prolonged(it)));
            cost.offline += usize::from(run.attempts().any(|it| offline.touch(it, zone)));
        }
        cost
    }
}
