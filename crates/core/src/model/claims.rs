//! The jobs for which a quota may be kept, by their priority.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::chain::Leaders;
use crate::model::job::{CatchUp, Command, Job, Overlap};
use crate::model::links::Links;
use crate::model::name::{JobName, QuotaRef};
use crate::model::period::{Calendar, Unit};
use crate::model::quota::Charge;
use crate::model::schedule::QuietHours;

/// The jobs that quota may be kept for, and those that they follow. Every supervisor reads this,
/// so it is empty unless jobs share a quota, and holds no schedule: the daemon's cursors have those,
/// with their windows placed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Claims(Arc<BTreeMap<JobName, Claimant>>);

/// As much of a job as decides what it will spend.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claimant {
    /// The highest priority among the job and its followers, who cannot run without it.
    pub rank: i32,
    /// Whether it shares a quota with another job of its rank.
    #[serde(default)]
    takes_turns: bool,
    pub charges: Vec<Charge>,
    pub after: Leaders,
    pub calendar: Calendar,
    pub once_per: Option<Unit>,
    pub catch_up: CatchUp,
    quiet_hours: QuietHours,
    #[serde(deserialize_with = "QuotaRef::list")]
    pub cards: Vec<QuotaRef>,
    #[serde(default)]
    pub drafts: Vec<QuotaRef>,
    /// How long a run keeps the job's next from starting.
    pub busy_for: Option<Duration>,
}

/// The most jobs that take turns. Each start reads the turns of all of them.
const MOST_IN_TURNS: usize = 1000;

/// The jobs that share a quota with another of their rank, if one of them starts by itself.
fn taking_turns(jobs: &[Job], ranks: &[i32]) -> BTreeSet<usize> {
    let mut sharing: BTreeMap<(&QuotaRef, i32), Vec<usize>> = BTreeMap::new();
    for (index, job) in jobs.iter().enumerate() {
        for charge in &job.quota {
            sharing.entry((&charge.to, ranks[index])).or_default().push(index);
        }
    }
    let is_due_by_itself =
        |index: &usize| !jobs[*index].timings.is_empty() || !jobs[*index].after.is_empty();
    let mut groups = Vec::from_iter(sharing.into_values());
    groups.retain(|group| group.len() > 1 && group.iter().any(is_due_by_itself));
    groups.sort_by_key(Vec::len);
    let mut chosen = BTreeSet::new();
    for group in groups {
        if chosen.len() + group.iter().filter(|index| !chosen.contains(*index)).count()
            <= MOST_IN_TURNS
        {
            chosen.extend(group);
        }
    }
    chosen
}

impl Claims {
    /// The claims against each other of `jobs`, which is in name order, and against a standalone
    /// run of priority `outsider`.
    pub fn new(jobs: &[Job], outsider: i32) -> Self {
        let leaders = Links::of(jobs).leaders;
        let mut ranks: Vec<i32> = jobs.iter().map(|job| job.priority).collect();
        // A follower with no priority of its own does not lift a leader that was ranked down.
        for index in (0..jobs.len()).filter(|index| jobs[*index].priority != 0) {
            let mut to_visit = leaders[index].clone();
            while let Some(above) = to_visit.pop() {
                if ranks[above] < jobs[index].priority {
                    ranks[above] = jobs[index].priority;
                    to_visit.extend(&leaders[above]);
                }
            }
        }
        let mut lowest: BTreeMap<&QuotaRef, i32> = BTreeMap::new();
        for job in jobs {
            for charge in &job.quota {
                let lowest = lowest.entry(&charge.to).or_insert(outsider);
                *lowest = job.priority.min(*lowest);
            }
        }
        let outranks_some = |index: &usize| {
            jobs[*index].quota.iter().any(|charge| ranks[*index] > lowest[&charge.to])
        };
        let in_turns = taking_turns(jobs, &ranks);
        let mut claims = BTreeMap::new();
        let mut to_visit: Vec<usize> = (0..jobs.len()).filter(outranks_some).collect();
        to_visit.extend(&in_turns);
        while let Some(index) = to_visit.pop() {
            let job = &jobs[index];
            if claims.insert(job.name.clone(), Claimant::new(job, ranks[index])).is_none() {
                to_visit.extend(&leaders[index]);
            }
        }
        for index in in_turns {
            claims.entry(jobs[index].name.clone()).and_modify(|job| job.takes_turns = true);
        }
        Self(Arc::new(claims))
    }

    /// The job and all that it follows, directly or not. Each comes after its own leaders.
    pub fn chain(&self, name: &JobName) -> Vec<(&JobName, &Claimant)> {
        let (mut chain, mut seen) = (Vec::new(), BTreeSet::new());
        let unvisited = |name: &JobName| self.0.get_key_value(name).map(|job| (job, false));
        let mut stack = Vec::from_iter(unvisited(name));
        while let Some(((name, job), has_its_leaders)) = stack.pop() {
            if has_its_leaders {
                chain.push((name, job));
            } else if seen.insert(name) {
                stack.push(((name, job), true));
                stack.extend(job.after.iter().filter_map(unvisited));
            }
        }
        chain
    }

    /// Whether the job comes after `leader`, directly or not.
    fn follows(&self, (name, job): (&JobName, &Claimant), leader: &JobName) -> bool {
        !job.after.is_empty() && self.chain(name).iter().any(|(_, it)| it.after.contains(leader))
    }

    pub fn takes_turns(&self, job: &JobName) -> bool {
        self.0.get(job).is_some_and(|job| job.takes_turns)
    }

    /// The jobs with which `job` takes turns in `to`.
    pub fn equals(&self, job: &Job, to: &QuotaRef) -> Vec<(&JobName, &Claimant)> {
        let Some(own) = self.0.get(&job.name) else { return Vec::new() };
        (self.0.iter())
            .filter(|(_, other)| other.takes_turns && other.rank == own.rank)
            .filter(|(_, other)| other.charges.iter().any(|it| it.to == *to))
            // Its own followers would never run if it gave way to them.
            .filter(|other| *other.0 != job.name && !self.follows(*other, &job.name))
            .collect()
    }

    /// The jobs that come before `job` in `to`, the most important first.
    pub fn above(&self, job: &Job, to: &QuotaRef) -> Vec<(&JobName, &Claimant)> {
        let inherited = self.0.get(&job.name).filter(|_| !job.followers.is_empty());
        let rank = inherited.map_or(job.priority, |own| own.rank.max(job.priority));
        let mut above: Vec<_> = (self.0.iter())
            .filter(|(_, other)| other.rank > rank && other.charges.iter().any(|it| it.to == *to))
            // Its own followers would never run if it gave way to them.
            .filter(|other| !self.follows(*other, &job.name))
            .collect();
        above.sort_by_key(|(_, other)| Reverse(other.rank));
        above
    }
}

impl Claimant {
    /// The job, as far as the gates need it for a forecast.
    pub fn to_job(&self, name: &JobName) -> Job {
        Job {
            calendar: self.calendar.clone(),
            once_per: self.once_per,
            quiet_hours: self.quiet_hours.clone(),
            ..Job::new(name.clone(), Command::Shell(String::new()), self.calendar.zone.clone())
        }
    }

    fn new(job: &Job, rank: i32) -> Self {
        Self {
            rank,
            takes_turns: false,
            charges: job.quota.clone(),
            after: job.after.clone(),
            calendar: job.calendar.clone(),
            once_per: job.once_per,
            catch_up: job.catch_up,
            quiet_hours: job.quiet_hours.clone(),
            cards: job.cards.clone(),
            drafts: job.drafts.clone(),
            busy_for: job.takes.filter(|_| job.overlap != Overlap::Allow),
        }
    }
}
