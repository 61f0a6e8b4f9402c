//! The runs of a plan, in the groups in which a page counts and draws them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use offpeak_core::model::cause::Reason;
use offpeak_core::model::clock::between;
use offpeak_core::model::name::JobName;
use offpeak_core::model::run::Outcome;

use super::day::CROWDED;
use super::plan::{Plan, PlannedRun};

offpeak_core::word_enum! {
    /// What the plan expects of a run.
    pub enum Fate ("what is expected of a run") {
        OnTime = "on_time",
        Late = "late",
        Skipped = "skipped",
        Missed = "missed",
        Failed = "failed",
        Waiting = "waiting",
    }
}

impl Fate {
    pub fn of(run: &PlannedRun) -> Self {
        match run.outcome {
            Outcome::Succeeded if run.is_late() => Self::Late,
            Outcome::Succeeded => Self::OnTime,
            Outcome::Skipped => Self::Skipped,
            Outcome::Missed => Self::Missed,
            Outcome::Pending => Self::Waiting,
            _ => Self::Failed,
        }
    }
}

/// One job's runs, in order of `due`.
pub type Lane<'a> = (&'a JobName, Vec<&'a PlannedRun>);

/// In name order.
pub fn lanes(plan: &Plan, is_wanted: impl Fn(&str) -> bool) -> Vec<Lane<'_>> {
    let mut by_job = BTreeMap::<_, Vec<_>>::new();
    plan.runs.iter().for_each(|run| by_job.entry(&run.job).or_default().push(run));
    by_job.into_iter().filter(|(job, _)| is_wanted(job.as_str())).collect()
}

/// The runs of a lane that are drawn as one mark.
pub fn marks<'a>(lane: &[&'a PlannedRun]) -> Vec<Vec<&'a PlannedRun>> {
    let is_one_mark = |one: &&PlannedRun, next: &&PlannedRun| {
        (Fate::of(one), one.reason) == (Fate::of(next), next.reason)
            && one.id.or(next.id).is_none()
            && between(one.due, next.due) < CROWDED
    };
    lane.chunk_by(is_one_mark).map(<[_]>::to_vec).collect()
}

/// The runs of a lane that do not start on time, together if their cause is the same.
pub fn exceptions<'a>(plan: &Plan, lane: &[&'a PlannedRun]) -> Vec<Vec<&'a PlannedRun>> {
    let mut groups = BTreeMap::<(Fate, Option<Reason>, String), Vec<_>>::new();
    for run in lane.iter().copied().filter(|run| Fate::of(run) != Fate::OnTime) {
        groups.entry((Fate::of(run), run.reason, plan.delays(run))).or_default().push(run);
    }
    groups.into_values().collect()
}

/// One of a lane's [`marks`] or [`exceptions`], by the slot of its first run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Group {
    Mark(Timestamp),
    Like(Timestamp),
}

impl Group {
    pub fn runs<'a>(self, plan: &Plan, lane: &[&'a PlannedRun]) -> Vec<&'a PlannedRun> {
        let (groups, slot) = match self {
            Self::Mark(slot) => (marks(lane), slot),
            Self::Like(slot) => (exceptions(plan, lane), slot),
        };
        groups.into_iter().find(|runs| runs[0].slot == slot).unwrap_or_default()
    }
}
