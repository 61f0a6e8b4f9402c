//! Mending a layout that has left gaps too small to use. The nearest neighbours of a job in trouble
//! are lifted and packed tightly, as few of them as will do.

use std::cmp::Reverse;

use super::board::Cost;
use super::cluster::chains;
use super::search::Search;
use super::timeline::{DAY, signed_distance};

/// The most pieces that are packed afresh at once.
const LARGEST_GROUP: usize = 256;

/// Packing a crowd afresh moves most of it. Less overlap, or a shorter overload, is worth only so many.
pub(super) const MOST_MOVED_FOR_A_SMALL_GAIN: usize = 12;

/// The weightiest aim that a piece misses and that moving others could meet.
#[derive(Clone, Copy, PartialEq)]
enum Trouble {
    Pool,
    SharedMinute,
    Overlap,
}

/// Ways to pack a group. Windows that close first always go first.
#[derive(Clone, Copy, PartialEq)]
enum Packing {
    /// Each at the earliest good place, in the order in which they stand.
    Tight,
    /// The last to start may run on past the window, so that is the place for the longest.
    ShortestFirst,
    LongestFirst,
    /// At equal steps, which gives the lowest peak when there is too much to fit.
    Even,
}

impl Search<'_> {
    fn may_go_on(&self) -> bool {
        self.board.work < self.budget.mending
    }

    /// So that one large pool that cannot be mended does not use up the work of all the rest.
    fn small_pools_first(&self) -> Vec<usize> {
        let mut users = vec![0_usize; self.board.pools.len()];
        self.pieces.iter().filter_map(|piece| piece.load.pool).for_each(|pool| users[pool] += 1);
        let mut order: Vec<usize> = (0..self.pieces.len()).collect();
        order.sort_by_key(|index| self.pieces[*index].load.pool.map(|pool| users[pool]));
        order
    }

    pub(super) fn mend(&mut self) {
        let (order, mut packed) = (self.small_pools_first(), Vec::new());
        for trouble in [Trouble::Pool, Trouble::SharedMinute, Trouble::Overlap] {
            let mut hopeless = vec![false; self.pieces.len()];
            for &index in &order {
                while !hopeless[index] && self.may_go_on() && self.is_in(trouble, index) {
                    let neighbours = self.neighbours(index, trouble);
                    match self.repack_fewest(&neighbours, trouble) {
                        Some(group) => packed.extend_from_slice(group),
                        None => neighbours.iter().for_each(|other| hopeless[*other] = true),
                    }
                }
            }
        }
        packed.sort_unstable();
        packed.dedup();
        self.loosen(&packed);
        self.send_home(&(0..self.pieces.len()).collect::<Vec<_>>());
    }

    fn is_in(&mut self, trouble: Trouble, index: usize) -> bool {
        let cost = self.lift(index);
        self.put(index, self.places[index]);
        match trouble {
            Trouble::Pool => cost.over > 0,
            Trouble::SharedMinute => cost.shared > 0,
            Trouble::Overlap => cost.overlap > 0,
        }
    }

    fn minute_of(&self, index: usize, place: usize) -> usize {
        (self.pieces[index].openings[0].minute + place) % DAY
    }

    /// The piece itself, then the others that could make room for it, nearest first: those that
    /// want the same thing, in windows that are linked to its own by overlapping.
    fn neighbours(&mut self, index: usize, trouble: Trouble) -> Vec<usize> {
        self.board.work += self.pieces.len() + DAY;
        let competes = |other: &usize| match trouble {
            Trouble::Pool => self.pieces[*other].load.pool == self.pieces[index].load.pool,
            Trouble::SharedMinute => true,
            Trouble::Overlap => self.pieces[*other].load.declares_takes,
        };
        let mut rivals: Vec<usize> = (0..self.pieces.len()).filter(competes).collect();
        let chain_of = chains(rivals.iter().map(|&rival| {
            let piece = &self.pieces[rival];
            let length = if trouble == Trouble::SharedMinute { 1 } else { piece.load.length };
            (self.minute_of(rival, 0), piece.places + length - 1)
        }));
        rivals.retain(|rival| {
            chain_of[self.minute_of(*rival, 0)] == chain_of[self.minute_of(index, 0)]
        });
        let start = |index: usize| self.minute_of(index, self.places[index]);
        rivals.sort_by_cached_key(|rival| {
            (*rival != index, signed_distance(start(index), start(*rival)).abs())
        });
        rivals.truncate(LARGEST_GROUP);
        rivals
    }

    /// Packs ever more of `neighbours` until that helps, and returns those that it took.
    fn repack_fewest<'n>(
        &mut self,
        neighbours: &'n [usize],
        trouble: Trouble,
    ) -> Option<&'n [usize]> {
        let lined_up = neighbours.iter().filter(|index| self.is_lined_up[**index]);
        if trouble == Trouble::Overlap && lined_up.count() > MOST_MOVED_FOR_A_SMALL_GAIN {
            return None;
        }
        let sizes = std::iter::successors(Some(1), |size| Some(size + 1 + size / 2));
        let some = sizes.take_while(|size| *size < neighbours.len());
        let all = [Packing::Tight, Packing::Even, Packing::ShortestFirst, Packing::LongestFirst];
        some.map(|size| (&neighbours[..size], Packing::Tight))
            .chain(all.map(|packing| (neighbours, packing)))
            .find(|(group, packing)| self.may_go_on() && self.repack(group, *packing, trouble))
            .map(|(group, _)| group)
    }

    /// `group` in the order of packing, each with the place that it has now.
    fn queue(&self, group: &[usize], packing: Packing) -> Vec<(usize, usize)> {
        let around = self.minute_of(group[0], self.places[group[0]]);
        let mut queue: Vec<_> = group.iter().map(|&index| (index, self.places[index])).collect();
        queue.sort_by_cached_key(|&(index, place)| {
            let piece = &self.pieces[index];
            let start = signed_distance(around, self.minute_of(index, place));
            let length = match packing {
                Packing::Tight | Packing::Even => 0,
                Packing::ShortestFirst => piece.load.length as isize,
                Packing::LongestFirst => -(piece.load.length as isize),
            };
            (start + (piece.places - place) as isize, length, start, index)
        });
        queue
    }

    /// Places `group` afresh, and keeps the result only if it is better. Less overlap alone is not
    /// worth the upheaval, unless none is left.
    fn repack(&mut self, group: &[usize], packing: Packing, trouble: Trouble) -> bool {
        let queue = self.queue(group, packing);
        let (mut before, mut after) = (Cost::NONE, Cost::NONE);
        group.iter().for_each(|index| before += self.lift(*index));
        for (turn, &(index, old_place)) in queue.iter().enumerate() {
            let piece = &self.pieces[index];
            let even_place = turn * (piece.places - 1) / (queue.len() - 1).max(1);
            let costs = self.board.costs(piece, 0..piece.places).iter().copied().enumerate();
            let best = costs.min_by_key(|&(place, cost)| match (packing, trouble) {
                (Packing::Even, _) => {
                    (Cost { over: 0, overlap: 0, ..cost }, place.abs_diff(even_place))
                }
                (_, Trouble::Overlap) => (cost, place),
                _ => (cost.without_overlap(), place),
            });
            let (place, cost) = best.unwrap_or((old_place, Cost::NONE));
            after += cost;
            self.put(index, place);
        }
        let is_better = after.without_overlap() < before.without_overlap()
            || trouble == Trouble::Overlap && after.overlap == 0 && after < before;
        if !is_better {
            for (index, old_place) in queue {
                self.board.lift(&self.pieces[index], self.places[index]);
                self.put(index, old_place);
            }
        }
        is_better
    }

    /// Lets pieces that were packed early drift back to their best places, the latest first.
    fn loosen(&mut self, packed: &[usize]) {
        let mut packed = packed.to_vec();
        let mut moved = true;
        while moved {
            moved = false;
            packed.sort_by_key(|index| Reverse(self.places[*index]));
            for &index in &packed {
                let old_place = self.places[index];
                self.lift(index);
                let (place, _) = self.best_place(index);
                self.put(index, place);
                moved |= place != old_place && self.may_go_on();
            }
        }
    }
}
