//! The load on each minute, and what it would cost to start one more job there.

use std::ops::{AddAssign, Range};

use super::timeline::{Cell, Counts, Timeline};
use crate::job::Pool;
use crate::schedule::{Seed, is_round};

/// What a start adds to each aim of placement, the weightiest first.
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

/// What a run uses once it has started.
#[derive(Clone, Copy)]
pub(super) struct Load {
    /// In minutes; from 1 to a day.
    pub length: usize,
    pub declares_takes: bool,
    /// An index into [`Board::pools`].
    pub pool: Option<usize>,
}

/// A window that is to be placed. Its places are its whole minutes, numbered from 0.
pub(super) struct Piece {
    pub job: usize,
    pub timing: usize,
    /// The minute of place 0, from midnight in the job's zone.
    pub opens: u32,
    pub places: usize,
    pub first_choice: usize,
    pub seed: Seed,
    /// Where place 0 falls, on each of its days. Never empty.
    pub openings: Vec<Cell>,
    /// An index into [`Board::unwanted`].
    pub unwanted: usize,
    pub load: Load,
}

impl Piece {
    /// How many minutes from its opening it could be running in.
    pub(super) fn reach(&self) -> usize {
        self.places + self.load.length - 1
    }
}

pub(super) struct Seats {
    pub pool: Pool,
    pub taken: Counts,
    /// Stands for the pool's size during [`Board::conceding`].
    pub conceded: Option<u32>,
}

pub(super) struct Board {
    pub timeline: Timeline,
    /// The minutes in `avoid`; then the same with each set of quiet hours that some job has.
    pub unwanted: Vec<Counts>,
    pub pools: Vec<Seats>,
    pub starts: Counts,
    running: Counts,
    /// Minutes looked at so far, to hold against a [`Budget`](super::budget::Budget).
    pub work: usize,
    costs: Vec<Cost>,
    counts: Vec<u32>,
}

impl Board {
    pub(super) fn new(timeline: Timeline, unwanted: Vec<Counts>, pools: Vec<Seats>) -> Self {
        let (starts, running) = (timeline.counts(), timeline.counts());
        let (costs, counts) = Default::default();
        Self { timeline, unwanted, pools, starts, running, work: 0, costs, counts }
    }

    pub(super) fn index_of(&self, pool: &Pool) -> Option<usize> {
        self.pools.iter().position(|seats| seats.pool.name == pool.name)
    }

    /// Runs `search` as if each of these pools had so many seats.
    pub(super) fn conceding<T>(
        &mut self,
        peaks: &[(usize, u32)],
        search: impl FnOnce(&mut Self) -> T,
    ) -> T {
        peaks.iter().for_each(|&(pool, peak)| self.pools[pool].conceded = Some(peak));
        let found = search(self);
        peaks.iter().for_each(|&(pool, _)| self.pools[pool].conceded = None);
        found
    }

    pub(super) fn occupy(&mut self, load: Load, stretch: (Cell, usize), by: i32) {
        if load.declares_takes {
            self.running.change(stretch, by);
        }
        if let Some(pool) = load.pool {
            self.pools[pool].taken.change(stretch, by);
        }
    }

    /// Where a place falls, on each of the piece's days.
    pub(super) fn starts_of(&self, piece: &Piece, place: usize) -> impl Iterator<Item = Cell> {
        piece.openings.iter().map(move |opening| self.timeline.later(*opening, place))
    }

    fn change(&mut self, piece: &Piece, place: usize, by: i32) {
        for opening in &piece.openings {
            let start = self.timeline.later(*opening, place);
            self.starts.change((start, 1), by);
            self.occupy(piece.load, (start, piece.load.length), by);
        }
    }

    pub(super) fn put(&mut self, piece: &Piece, place: usize) {
        self.change(piece, place, 1);
    }

    pub(super) fn lift(&mut self, piece: &Piece, place: usize) {
        self.change(piece, place, -1);
    }

    /// The cost of one place, for a piece that is not on the board.
    pub(super) fn cost(&mut self, piece: &Piece, place: usize) -> Cost {
        self.costs(piece, place..place + 1)[0]
    }

    /// The cost of each of `places`, for a piece that is not on the board.
    pub(super) fn costs(&mut self, piece: &Piece, places: Range<usize>) -> &[Cost] {
        let Self { costs, counts, .. } = self;
        let Load { length, declares_takes, pool } = piece.load;
        let reach = places.len() + length - 1;
        costs.clear();
        costs.extend(places.clone().map(|place| Cost {
            unwanted: is_round(piece.opens + place as u32).into(),
            ..Cost::NONE
        }));
        for opening in &piece.openings {
            let start = self.timeline.later(*opening, places.start);
            self.work += reach + 16;
            self.unwanted[piece.unwanted].read(start, places.len(), counts);
            for (cost, count) in costs.iter_mut().zip(&*counts) {
                cost.unwanted += AVOIDED * u64::from(*count > 0);
            }
            self.starts.read(start, places.len(), counts);
            for (cost, count) in costs.iter_mut().zip(&*counts) {
                cost.shared += u64::from(*count);
            }
            if let Some(Seats { pool, taken, conceded }) = pool.map(|pool| &self.pools[pool]) {
                taken.read(start, reach, counts);
                let seats = conceded.unwrap_or(pool.size.get());
                let weight = |count: u32| overload(count.saturating_sub(seats - 1));
                add_sliding_sums(costs, counts, length, weight, |cost| &mut cost.over);
            }
            if declares_takes {
                self.running.read(start, reach, counts);
                add_sliding_sums(costs, counts, length, u64::from, |cost| &mut cost.overlap);
            }
        }
        costs
    }
}

/// What a minute costs in the `nth` seat past a pool's size. It rises steeply, so that being a
/// little over for long beats being far over briefly. The cap keeps every sum within 64 bits.
fn overload(nth: u32) -> u64 {
    u64::from(nth.min(10_000)).pow(3)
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
