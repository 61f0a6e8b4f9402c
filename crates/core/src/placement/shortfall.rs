//! What placement could not achieve, and by how much.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::Fixed;
use super::board::{Board, Piece};
use super::timeline::Cell;
use crate::job::{Job, Pool};
use crate::name::JobName;
use crate::text;
use crate::zone::Zone;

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
    /// By how much `all` miss each aim, the weightiest first.
    pub(super) fn severity(all: &[Self]) -> [u32; 3] {
        let (mut unwanted, mut over, mut shared) = (0, 0, 0);
        for Self { jobs, problem } in all {
            match problem {
                Problem::Unwanted => unwanted += jobs.len() as u32,
                Problem::PoolOver { pool, peak, .. } => over += peak - pool.size.get(),
                Problem::SharedMinutes { peak, .. } => shared += peak - 1,
            }
        }
        [unwanted, over, shared]
    }

    /// The pool that is over, if that is the problem, and the most runs that it has at once.
    pub(super) fn pool_peak(&self) -> Option<(&Pool, u32)> {
        match &self.problem {
            Problem::PoolOver { pool, peak, .. } => Some((pool, *peak)),
            Problem::Unwanted | Problem::SharedMinutes { .. } => None,
        }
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

/// A finished placement: every piece is on the board, at its place.
pub(super) struct Outcome<'a> {
    pub jobs: &'a [Job],
    pub zone: &'a Zone,
    pub board: &'a Board,
    pub fixed: &'a [Fixed],
    pub pieces: &'a [Piece],
    pub places: &'a [usize],
}

impl Outcome<'_> {
    pub(super) fn shortfalls(&self) -> Vec<Shortfall> {
        self.unwanted().into_iter().chain(self.pools_over()).chain(self.shared_minutes()).collect()
    }

    fn starts(&self) -> impl Iterator<Item = (&Piece, Cell)> {
        self.pieces.iter().zip(self.places).flat_map(move |(piece, place)| {
            self.board.starts_of(piece, *place).map(move |start| (piece, start))
        })
    }

    fn shortfall(&self, problem: Problem, jobs: impl IntoIterator<Item = usize>) -> Shortfall {
        let names: BTreeSet<&JobName> = jobs.into_iter().map(|job| &self.jobs[job].name).collect();
        Shortfall { jobs: names.into_iter().cloned().collect(), problem }
    }

    fn unwanted(&self) -> Option<Shortfall> {
        let unwanted = self
            .starts()
            .filter(|(piece, start)| self.board.unwanted[piece.unwanted].at(*start) > 0);
        let shortfall = self.shortfall(Problem::Unwanted, unwanted.map(|(piece, _)| piece.job));
        (!shortfall.jobs.is_empty()).then_some(shortfall)
    }

    fn shared_minutes(&self) -> Option<Shortfall> {
        let shared = || self.starts().filter(|(_, start)| self.board.starts.at(*start) > 1);
        let peaks = shared().map(|(_, start)| Peak(self.board.starts.at(start), start));
        let Peak(peak, cell) = peaks.reduce(Peak::higher)?;
        let at = self.board.timeline.describe(cell, self.zone);
        Some(
            self.shortfall(
                Problem::SharedMinutes { peak, at },
                shared().map(|(piece, _)| piece.job),
            ),
        )
    }

    /// For each pool, its worst minute among those in which a placed job runs.
    fn pools_over(&self) -> Vec<Shortfall> {
        let Board { timeline, pools, .. } = self.board;
        let mut worst: BTreeMap<usize, (Peak, Vec<usize>)> = BTreeMap::new();
        let mut counts = Vec::new();
        for (piece, start) in self.starts() {
            let Some(pool) = piece.load.pool else { continue };
            pools[pool].taken.read(start, piece.load.length, &mut counts);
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
        for (piece, start) in self.starts() {
            note(piece.job, piece.load.pool, (start, piece.load.length));
        }
        for Fixed { job, footprint, load } in self.fixed {
            if load.pool.is_some() && !footprint.drifts {
                timeline
                    .stretches(footprint, load.length)
                    .for_each(|run| note(*job, load.pool, run));
            }
        }
        let shortfalls = worst.into_iter().map(|(pool, (Peak(peak, cell), jobs))| {
            let (pool, at) = (pools[pool].pool.clone(), timeline.describe(cell, self.zone));
            self.shortfall(Problem::PoolOver { pool, peak, at }, jobs)
        });
        shortfalls.collect()
    }
}
