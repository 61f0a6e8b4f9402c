//! What placement could not achieve, and by how much.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::grid::{FixedJob, Load, LoadGrid, MovableJob};
use super::timeline::Cell;
use crate::model::job::{Job, Pool};
use crate::model::name::JobName;
use crate::model::text;
use crate::model::zone::Zone;

/// An aim that the best placement found still misses. Exact times that clash only with each other
/// are the file's own choice, and are not reported.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shortfall {
    /// The jobs concerned, in name order.
    pub jobs: Vec<JobName>,
    problem: Problem,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Problem {
    Unwanted,
    PoolOver { pool: Pool, peak: u32, at: String },
    SharedMinutes { peak: u32, at: String },
}

impl Shortfall {
    pub(super) fn is_of_a_pool(&self) -> bool {
        matches!(self.problem, Problem::PoolOver { .. })
    }

    /// What to change.
    pub fn hint(&self) -> &'static str {
        match self.problem {
            Problem::Unwanted => "widen the window, or narrow `avoid` or `quiet_hours`",
            Problem::PoolOver { .. } => "widen the windows or the pool, or some runs will queue",
            Problem::SharedMinutes { .. } => "widen the windows",
        }
    }
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const NAMED: usize = 6;
        let jobs = text::counted(self.jobs.len(), "job");
        match &self.problem {
            Problem::Unwanted => {
                write!(f, "every minute of the window is avoided or quiet for {jobs}")
            }
            Problem::PoolOver { pool: Pool { name, size }, peak, at } => {
                let (over, seats) = (peak - size.get(), text::counted(size.get(), "seat"));
                write!(f, "pool {name} is over by {over} at {at}, with {peak} runs for {seats}")
            }
            Problem::SharedMinutes { peak, at } => {
                write!(
                    f,
                    "no minute of their own could be spared for {jobs}, and {peak} start at {at}"
                )
            }
        }?;
        let names: Vec<&str> = self.jobs.iter().take(NAMED).map(JobName::as_str).collect();
        write!(f, ": {}", names.join(", "))?;
        match self.jobs.len().saturating_sub(NAMED) {
            0 => Ok(()),
            more => write!(f, " and {more} more"),
        }
    }
}

/// The highest count met so far, and the first cell that has it.
#[derive(Clone, Copy)]
struct Peak(u32, Cell);

impl Peak {
    fn higher(self, other: Self) -> Self {
        if other.0 > self.0 { other } else { self }
    }
}

/// A finished placement: every job is on the grid, at its place.
pub(super) struct Outcome<'a> {
    pub jobs: &'a [Job],
    pub zone: &'a Zone,
    pub grid: &'a LoadGrid,
    pub fixed: &'a [FixedJob],
    pub movables: &'a [MovableJob],
    pub places: &'a [usize],
}

impl Outcome<'_> {
    pub(super) fn shortfalls(&self) -> Vec<Shortfall> {
        self.unwanted().into_iter().chain(self.pools_over()).chain(self.shared_minutes()).collect()
    }

    fn starts(&self) -> impl Iterator<Item = (&MovableJob, Cell)> {
        self.movables.iter().zip(self.places).flat_map(move |(movable, place)| {
            self.grid.starts_of(movable, *place).map(move |start| (movable, start))
        })
    }

    /// Each run of a placed job or of a follower of one, with its start.
    fn runs(&self) -> impl Iterator<Item = (&Load, Cell)> {
        self.starts().flat_map(move |(movable, start)| {
            movable.loads.iter().map(move |it| (it, self.grid.timeline.later(start, it.offset)))
        })
    }

    fn shortfall(&self, problem: Problem, jobs: impl IntoIterator<Item = usize>) -> Shortfall {
        let names: BTreeSet<&JobName> = jobs.into_iter().map(|job| &self.jobs[job].name).collect();
        Shortfall { jobs: names.into_iter().cloned().collect(), problem }
    }

    fn unwanted(&self) -> Option<Shortfall> {
        let unwanted = self
            .starts()
            .filter(|(movable, start)| self.grid.unwanted[movable.unwanted].at(*start) > 0);
        let shortfall = self.shortfall(Problem::Unwanted, unwanted.map(|(movable, _)| movable.job));
        (!shortfall.jobs.is_empty()).then_some(shortfall)
    }

    fn shared_minutes(&self) -> Option<Shortfall> {
        let shared = || self.starts().filter(|(_, start)| self.grid.starts.at(*start) > 1);
        let peaks = shared().map(|(_, start)| Peak(self.grid.starts.at(start), start));
        let Peak(peak, cell) = peaks.reduce(Peak::higher)?;
        let at = self.grid.timeline.describe(cell, self.zone);
        Some(self.shortfall(
            Problem::SharedMinutes { peak, at },
            shared().map(|(movable, _)| movable.job),
        ))
    }

    /// For each pool, its worst minute among those in which a placed job runs.
    fn pools_over(&self) -> Vec<Shortfall> {
        let LoadGrid { timeline, pools, .. } = self.grid;
        let mut worst: BTreeMap<usize, (Peak, Vec<usize>)> = BTreeMap::new();
        let mut counts = Vec::new();
        for (load, start) in self.runs() {
            let Some(pool) = load.pool else { continue };
            pools[pool].taken.read(start, load.length, &mut counts);
            let most = counts.iter().copied().max().unwrap_or(0);
            let to_beat = worst.get(&pool).map_or(pools[pool].pool.size.get(), |(peak, _)| peak.0);
            if most > to_beat {
                let after = counts.iter().take_while(|count| **count < most).count();
                worst.insert(pool, (Peak(most, timeline.later(start, after)), Vec::new()));
            }
        }
        let mut note = |job, pool: Option<usize>, stretch| {
            if let Some((Peak(_, cell), jobs)) = pool.and_then(|pool| worst.get_mut(&pool))
                && timeline.covers(stretch, *cell)
            {
                jobs.push(job);
            }
        };
        for (load, start) in self.runs() {
            note(load.job, load.pool, (start, load.length));
        }
        for FixedJob { footprint, loads } in self.fixed {
            for load in loads.iter().filter(|load| load.pool.is_some() && !footprint.drifts) {
                for (start, length) in timeline.stretches(footprint, load.length) {
                    note(load.job, load.pool, (timeline.later(start, load.offset), length));
                }
            }
        }
        let shortfalls = worst.into_iter().map(|(pool, (Peak(peak, cell), jobs))| {
            let (pool, at) = (pools[pool].pool.clone(), timeline.describe(cell, self.zone));
            self.shortfall(Problem::PoolOver { pool, peak, at }, jobs)
        });
        shortfalls.collect()
    }
}
