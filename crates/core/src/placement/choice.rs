//! Choosing among the layouts of one cluster: the one that misses least, and of those the steadiest.

use super::board::{Board, Piece};
use super::budget::Budget;
use super::mend::LARGEST_CROWD_PACKED_FOR_LITTLE;
use super::search::{self, Crowds, Layout};
use super::shortfall::{Outcome, Shortfall};
use crate::job::Job;
use crate::schedule::Seed;
use crate::zone::Zone;

/// Bounds the time spent on a large crowd that cannot fit.
const LARGEST_CROWD_PLACED_AGAIN: usize = 256;

/// What a file has left to spend. Further tries cannot use up what a later cluster needs for its first.
pub(super) struct Budgets {
    first_tries: Budget,
    further_tries: Budget,
}

impl Budgets {
    pub(super) const FOR_A_FILE: Self =
        Self { first_tries: Budget::FOR_A_FILE, further_tries: Budget::FOR_A_FILE };
}

pub(super) struct Choice<'a> {
    pub jobs: &'a [Job],
    pub zone: &'a Zone,
    pub board: &'a mut Board,
    pub pieces: &'a [Piece],
    pub salt: Seed,
    pub is_last_cluster: bool,
}

impl Choice<'_> {
    /// The place of each piece. They are all on the board afterwards.
    pub(super) fn places(mut self, left: &mut Budgets) -> Vec<usize> {
        let mut best = self.lay_out(Crowds::InLanes(self.salt), &mut left.first_tries);
        let crowded = best.crowded;
        if (1..=LARGEST_CROWD_PLACED_AGAIN).contains(&crowded) {
            best = self.loose_if_it_misses_less(best, &mut left.further_tries);
            if crowded > LARGEST_CROWD_PACKED_FOR_LITTLE {
                best = self.in_lanes_if_over_anyway(best, &mut left.further_tries);
            }
        }
        best.places
    }

    /// Lanes are for stability, which is not worth a fit. Now and then a loose layout is better.
    fn loose_if_it_misses_less(&mut self, in_lanes: Layout, left: &mut Budget) -> Layout {
        let missed = self.shortfalls(&in_lanes);
        if missed.is_empty() {
            return in_lanes;
        }
        in_lanes.lift(self.board, self.pieces);
        let loose = self.lay_out(Crowds::Loose, left);
        if self.severity(&loose) < Shortfall::severity(&missed) {
            loose
        } else {
            self.go_back(loose, in_lanes)
        }
    }

    /// Packing saves a few minutes of an overload that it cannot end, and one more job would move
    /// the whole crowd. So it is lined up as if the pool were as large as its peak, provided that
    /// the pool is then over for no more than one run longer.
    fn in_lanes_if_over_anyway(&mut self, packed: Layout, left: &mut Budget) -> Layout {
        let missed = self.shortfalls(&packed);
        let peaks: Vec<(usize, u32)> = missed
            .iter()
            .filter_map(Shortfall::pool_peak)
            .filter_map(|(pool, peak)| Some((self.board.index_of(pool)?, peak)))
            .collect();
        if peaks.is_empty() {
            return packed;
        }
        let allowed: Vec<usize> = peaks
            .iter()
            .map(|&(pool, _)| self.board.pools[pool].minutes_over() + self.longest_run_in(pool))
            .collect();

        packed.lift(self.board, self.pieces);
        peaks.iter().for_each(|&(pool, peak)| self.board.pools[pool].conceded = peak);
        let mut in_lanes = self.lay_out(Crowds::InLanes(self.salt), left);
        peaks.iter().for_each(|&(pool, _)| self.board.pools[pool].conceded = 0);
        self.take_free_seats(&mut in_lanes);

        let is_as_good = self.shortfalls(&in_lanes).iter().all(|it| it.is_within(&missed))
            && peaks
                .iter()
                .zip(allowed)
                .all(|(&(pool, _), most)| self.board.pools[pool].minutes_over() <= most);
        if is_as_good { in_lanes } else { self.go_back(in_lanes, packed) }
    }

    /// Moves each run that has no seat to a time when it has one, if there is such a time.
    fn take_free_seats(&mut self, layout: &mut Layout) {
        for (piece, place) in self.pieces.iter().zip(&mut layout.places) {
            self.board.lift(piece, *place);
            if self.board.cost(piece, *place).over > 0 {
                let costs = self.board.costs(piece, 0..piece.places);
                let seated = (0..piece.places)
                    .filter(|other| costs[*other].over == 0 && costs[*other] < costs[*place]);
                *place = seated.min_by_key(|other| costs[*other]).unwrap_or(*place);
            }
            self.board.put(piece, *place);
        }
        // A few looks at each window are not the search's to pay for.
        self.board.work = 0;
    }

    /// In minutes, on all of its days together.
    fn longest_run_in(&self, pool: usize) -> usize {
        let users = self.pieces.iter().filter(|piece| piece.load.pool == Some(pool));
        users.map(|piece| piece.load.length * piece.openings.len()).max().unwrap_or(0)
    }

    fn lay_out(&mut self, crowds: Crowds, left: &mut Budget) -> Layout {
        let share = left.share(self.is_last_cluster);
        let layout = search::solve(self.board, self.pieces, crowds, share);
        left.spend(layout.spent);
        layout
    }

    fn go_back(&mut self, from: Layout, to: Layout) -> Layout {
        from.lift(self.board, self.pieces);
        to.put(self.board, self.pieces);
        to
    }

    /// Of the layout that is on the board.
    fn shortfalls(&self, Layout { places, .. }: &Layout) -> Vec<Shortfall> {
        let Self { jobs, zone, board, pieces, .. } = self;
        Outcome { jobs, zone, board, fixed: &[], pieces, places }.shortfalls()
    }

    fn severity(&self, layout: &Layout) -> [u32; 3] {
        Shortfall::severity(&self.shortfalls(layout))
    }
}
