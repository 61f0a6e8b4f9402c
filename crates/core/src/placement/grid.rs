//! The load on each minute, and what it would cost to start one more job there.

use std::ops::{AddAssign, Range};

use super::timeline::{Cell, Counts, Timeline};
use crate::model::job::Pool;
use crate::model::schedule::{Footprint, is_round};

/// What a start adds to each aim of placement, the most important first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Cost {
    /// [`AVOIDED`] for each start in a minute to avoid, and 1 for a round minute.
    pub unwanted: u64,
    /// Minutes spent past the pool's size, weighed by [`overload`].
    pub over: u64,
    /// Other starts in the same minute.
    pub shared: u64,
    /// Minutes spent running beside other jobs that declare `takes`.
    pub overlap: u64,
}

const AVOIDED: u64 = 2;

impl Cost {
    pub(super) const NONE: Self = Self { unwanted: 0, over: 0, shared: 0, overlap: 0 };

    pub(super) fn without_overlap(self) -> Self {
        Self { overlap: 0, ..self }
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.unwanted += other.unwanted;
        self.over += other.over;
        self.shared += other.shared;
        self.overlap += other.overlap;
    }
}

/// What one run uses: a job's own, or that of a job which follows it.
#[derive(Clone, Copy)]
pub(super) struct Load {
    pub job: usize,
    /// Minutes from the start of the chain.
    pub offset: usize,
    /// In minutes; from 1 to a day, with `offset`.
    pub length: usize,
    /// The seats of its pool that the other runs of its chain hold.
    pub beside: u32,
    pub declares_takes: bool,
    /// An index into [`LoadGrid::pools`].
    pub pool: Option<usize>,
}

/// A timing that is never moved.
pub(super) struct FixedJob {
    pub footprint: Footprint,
    /// Its own, and then its followers'.
    pub loads: Vec<Load>,
}

/// A window that is to be placed. Its places are its whole minutes, numbered from 0.
pub(super) struct MovableJob {
    pub job: usize,
    pub timing: usize,
    /// The minute of place 0, from midnight in the job's zone.
    pub opens: u32,
    pub places: usize,
    pub first_choice: usize,
    /// Where place 0 falls, on each of its days. Never empty.
    pub openings: Vec<Cell>,
    /// An index into [`LoadGrid::unwanted`].
    pub unwanted: usize,
    /// Its own, and then its followers'.
    pub loads: Vec<Load>,
}

/// The minutes from a chain's start to the end of its last run.
pub(super) fn length_of(loads: &[Load]) -> usize {
    loads.iter().map(|load| load.offset + load.length).max().unwrap_or(1)
}

impl MovableJob {
    /// How many minutes from its opening it, or a follower, could be running in.
    pub(super) fn reach(&self) -> usize {
        self.places + length_of(&self.loads) - 1
    }

    pub(super) fn pools(&self) -> impl Iterator<Item = usize> {
        self.loads.iter().filter_map(|load| load.pool)
    }
}

pub(super) struct Seats {
    pub pool: Pool,
    pub taken: Counts,
}

pub(super) struct LoadGrid {
    pub timeline: Timeline,
    /// The minutes in `avoid`; then the same with each set of quiet hours that some job has.
    pub unwanted: Vec<Counts>,
    pub pools: Vec<Seats>,
    pub starts: Counts,
    running: Counts,
    /// Minutes examined so far, which count against the budget for repacking.
    pub work: usize,
    costs: Vec<Cost>,
    counts: Vec<u32>,
}

impl LoadGrid {
    pub(super) fn new(timeline: Timeline, unwanted: Vec<Counts>, pools: Vec<Seats>) -> Self {
        let (starts, running) = (timeline.counts(), timeline.counts());
        let (costs, counts) = Default::default();
        Self { timeline, unwanted, pools, starts, running, work: 0, costs, counts }
    }

    /// `start` is that of the load's chain.
    pub(super) fn occupy(&mut self, load: Load, (start, length): (Cell, usize), by: i32) {
        let stretch = (self.timeline.later(start, load.offset), length);
        if load.declares_takes {
            self.running.change(stretch, by);
        }
        if let Some(pool) = load.pool {
            self.pools[pool].taken.change(stretch, by);
        }
    }

    /// The seat-minutes by which the pools are over their sizes.
    pub(super) fn minutes_over(&self) -> u64 {
        self.pools.iter().map(|Seats { pool, taken }| taken.excess_over(pool.size.get())).sum()
    }

    /// Where a place falls, on each of the job's days.
    pub(super) fn starts_of(
        &self,
        movable: &MovableJob,
        place: usize,
    ) -> impl Iterator<Item = Cell> {
        movable.openings.iter().map(move |opening| self.timeline.later(*opening, place))
    }

    fn change(&mut self, movable: &MovableJob, place: usize, by: i32) {
        for opening in &movable.openings {
            let start = self.timeline.later(*opening, place);
            self.starts.change((start, 1), by);
            movable.loads.iter().for_each(|load| self.occupy(*load, (start, load.length), by));
        }
    }

    pub(super) fn put(&mut self, movable: &MovableJob, place: usize) {
        self.change(movable, place, 1);
    }

    pub(super) fn remove(&mut self, movable: &MovableJob, place: usize) {
        self.change(movable, place, -1);
    }

    /// The cost of one place, for a job that is not on the grid.
    pub(super) fn cost(&mut self, movable: &MovableJob, place: usize) -> Cost {
        self.costs(movable, place..place + 1)[0]
    }

    /// The cost of each of `places`, for a job that is not on the grid.
    pub(super) fn costs(&mut self, movable: &MovableJob, places: Range<usize>) -> &[Cost] {
        let Self { costs, counts, .. } = self;
        costs.clear();
        costs.extend(places.clone().map(|place| Cost {
            unwanted: is_round(movable.opens + place as u32).into(),
            ..Cost::NONE
        }));
        for opening in &movable.openings {
            let start = self.timeline.later(*opening, places.start);
            self.unwanted[movable.unwanted].read(start, places.len(), counts);
            for (cost, count) in costs.iter_mut().zip(&*counts) {
                cost.unwanted += AVOIDED * u64::from(*count > 0);
            }
            self.starts.read(start, places.len(), counts);
            for (cost, count) in costs.iter_mut().zip(&*counts) {
                cost.shared += u64::from(*count);
            }
            for &Load { offset, length, beside, declares_takes, pool, .. } in &movable.loads {
                let (start, reach) =
                    (self.timeline.later(start, offset), places.len() + length - 1);
                self.work += reach + 16;
                if let Some(Seats { pool, taken }) = pool.map(|pool| &self.pools[pool]) {
                    taken.read(start, reach, counts);
                    let seats = pool.size.get();
                    let weight = |count: u32| overload((count + beside).saturating_sub(seats - 1));
                    add_sliding_sums(costs, counts, length, weight, |cost| &mut cost.over);
                }
                if declares_takes {
                    self.running.read(start, reach, counts);
                    add_sliding_sums(costs, counts, length, u64::from, |cost| &mut cost.overlap);
                }
            }
        }
        costs
    }
}

/// What a minute costs in the `nth` seat past a pool's size. It rises steeply, so that being a
/// little over for long beats being far over briefly. The cap keeps every sum within 64 bits.
fn overload(nth: u32) -> u64 {
    u64::from(nth.min(250)).pow(5)
}

/// Adds to each cost the weighted sum of the `length` counts that begin at its own index.
fn add_sliding_sums(
    costs: &mut [Cost],
    counts: &[u32],
    length: usize,
    weight: impl Fn(u32) -> u64,
    part: impl Fn(&mut Cost) -> &mut u64,
) {
    let (head, entering) = counts.split_at(length - 1);
    let mut sum: u64 = head.iter().copied().map(&weight).sum();
    for ((cost, entering), leaving) in costs.iter_mut().zip(entering).zip(counts) {
        sum += weight(*entering);
        *part(cost) += sum;
        sum -= weight(*leaving);
    }
}
