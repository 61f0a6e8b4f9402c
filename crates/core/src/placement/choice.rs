//! Choosing among the layouts of one cluster: the one that misses least, and of those the steadiest.

use super::board::{Board, Piece};
use super::budget::Budget;
use super::mend::MOST_MOVED_FOR_A_SMALL_GAIN;
use super::search::{self, Crowds, Layout};
use super::shortfall::{Outcome, Shortfall};
use super::strain::Strain;
use crate::job::Job;
use crate::schedule::Seed;
use crate::zone::Zone;

/// Bounds the time spent on a large crowd that cannot fit.
const LARGEST_CROWD_PLACED_AGAIN: usize = 256;

/// About how often a layout and its comparison look at each window, outside the search.
const LOOKS_TO_STEADY: usize = 4;

/// What a file has left for each kind of layout, so that one cannot use up what a weightier needs.
pub(super) struct Budgets {
    in_lanes: Budget,
    loose: Budget,
    steadying: Budget,
}

impl Budgets {
    pub(super) const FOR_A_FILE: Self = Self {
        in_lanes: Budget::FOR_A_FILE,
        loose: Budget::FOR_A_FILE,
        steadying: Budget::FOR_STEADYING,
    };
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
        let mut best = self.lay_out(Crowds::InLanes(self.salt), &[], &mut left.in_lanes);
        if (1..=LARGEST_CROWD_PLACED_AGAIN).contains(&best.crowded) {
            best = self.loose_if_it_misses_less(best, &mut left.loose);
            best = self.in_lanes_if_over_anyway(best, &mut left.steadying);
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
        let loose = self.lay_out(Crowds::Loose, &[], left);
        if Shortfall::severity(&self.shortfalls(&loose)) < Shortfall::severity(&missed) {
            loose
        } else {
            self.go_back(loose, in_lanes)
        }
    }

    /// Packing saves a few minutes of an overload that it cannot end, and one more job would move
    /// the whole crowd. So it is lined up as if the pool were as large as its peak.
    fn in_lanes_if_over_anyway(&mut self, packed: Layout, left: &mut Budget) -> Layout {
        let peaks = self.peaks_of_crowded_pools(&packed);
        let one_look: usize = self.pieces.iter().map(|it| it.openings.len() * it.reach()).sum();
        let looking = Budget { lining: LOOKS_TO_STEADY * one_look, mending: 0 };
        if peaks.is_empty() || looking.lining > left.lining {
            return packed;
        }
        left.spend(looking);

        let pieces = self.pieces;
        let to_match = Strain::of(self.board, pieces, &packed.places);
        packed.lift(self.board, pieces);
        let mut in_lanes = self.lay_out(Crowds::InLanes(self.salt), &peaks, left);
        self.take_free_seats(&mut in_lanes);
        if Strain::of(self.board, pieces, &in_lanes.places).is_nearly_as_light_as(&to_match) {
            in_lanes
        } else {
            self.go_back(in_lanes, packed)
        }
    }

    /// Each pool that is over and has too many pieces here to pack for a small gain, with its peak.
    fn peaks_of_crowded_pools(&self, layout: &Layout) -> Vec<(usize, u32)> {
        let users = |pool| self.pieces.iter().filter(|it| it.load.pool == Some(pool)).count();
        (self.shortfalls(layout).iter())
            .filter_map(Shortfall::pool_peak)
            .filter_map(|(pool, peak)| Some((self.board.index_of(pool)?, peak)))
            .filter(|(pool, _)| users(*pool) > MOST_MOVED_FOR_A_SMALL_GAIN)
            .collect()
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
    }

    fn lay_out(&mut self, crowds: Crowds, conceded: &[(usize, u32)], left: &mut Budget) -> Layout {
        let share = left.share(self.is_last_cluster);
        let layout = self
            .board
            .conceding(conceded, |board| search::solve(board, self.pieces, crowds, share));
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
}
