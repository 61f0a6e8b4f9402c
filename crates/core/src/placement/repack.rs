//! Repacking a layout whose gaps are too small to use. The nearest neighbours of a job that has a
//! conflict are removed and packed tightly, as few of them as are needed.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::cluster::chains;
use super::grid::{Cost, length_of};
use super::search::Search;
use super::timeline::{DAY, signed_distance};

/// The most jobs that are packed again at once.
const LARGEST_GROUP: usize = 256;

/// The most important aim that a job misses and that moving others could meet.
#[derive(Clone, Copy, PartialEq)]
enum Conflict {
    Pool,
    SharedMinute,
    Overlap,
}

/// Ways to pack a group. Windows that close first always go first.
#[derive(Clone, Copy, PartialEq)]
enum Packing {
    /// Each at the earliest good place, in the order of their current starts.
    Tight,
    /// The last to start may run on past the window, so that is the place for the longest.
    ShortestFirst,
    LongestFirst,
    /// At equal steps, which gives the lowest peak when there is too much to fit.
    Even,
}

impl Search<'_> {
    fn has_budget(&self) -> bool {
        self.grid.work < self.budget
    }

    /// So that one large pool that cannot fit does not use up the budget of the others.
    fn small_pools_first(&self) -> Vec<usize> {
        let mut users = vec![0_usize; self.grid.pools.len()];
        self.movables.iter().flat_map(|movable| movable.pools()).for_each(|pool| users[pool] += 1);
        let mut order: Vec<usize> = (0..self.movables.len()).collect();
        order.sort_by_key(|index| self.movables[*index].pools().map(|pool| users[pool]).max());
        order
    }

    pub(super) fn repack(&mut self) {
        let (order, mut packed) = (self.small_pools_first(), Vec::new());
        for conflict in [Conflict::Pool, Conflict::SharedMinute, Conflict::Overlap] {
            let mut unsolved = vec![false; self.movables.len()];
            for &index in &order {
                while !unsolved[index] && self.has_budget() && self.has(conflict, index) {
                    let neighbours = self.neighbours(index, conflict);
                    match self.repack_fewest(&neighbours, conflict) {
                        Some(group) => packed.extend_from_slice(group),
                        None => neighbours.iter().for_each(|other| unsolved[*other] = true),
                    }
                }
            }
        }
        packed.sort_unstable();
        packed.dedup();
        self.loosen(&packed);
        self.restore_first_choices();
    }

    fn has(&mut self, conflict: Conflict, index: usize) -> bool {
        let cost = self.remove(index);
        self.put(index, self.places[index]);
        match conflict {
            Conflict::Pool => cost.over > 0,
            Conflict::SharedMinute => cost.shared > 0,
            Conflict::Overlap => cost.overlap > 0,
        }
    }

    fn minute_of(&self, index: usize, place: usize) -> usize {
        (self.movables[index].openings[0].minute + place) % DAY
    }

    /// The job itself, then the others that could make room for it, nearest first: those that
    /// compete for the same resource, in windows that are linked to its own by overlapping.
    fn neighbours(&mut self, index: usize, conflict: Conflict) -> Vec<usize> {
        self.grid.work += self.movables.len() + DAY;
        let pools: BTreeSet<usize> = self.movables[index].pools().collect();
        let competes = |other: &usize| match conflict {
            Conflict::Pool => self.movables[*other].pools().any(|pool| pools.contains(&pool)),
            Conflict::SharedMinute => true,
            Conflict::Overlap => self.movables[*other].loads.iter().any(|it| it.declares_takes),
        };
        let mut competitors: Vec<usize> = (0..self.movables.len()).filter(competes).collect();
        let chain_of = chains(competitors.iter().map(|&competitor| {
            let movable = &self.movables[competitor];
            let reach =
                if conflict == Conflict::SharedMinute { movable.places } else { movable.reach() };
            (self.minute_of(competitor, 0), reach)
        }));
        competitors.retain(|competitor| {
            chain_of[self.minute_of(*competitor, 0)] == chain_of[self.minute_of(index, 0)]
        });
        let start = |index: usize| self.minute_of(index, self.places[index]);
        competitors.sort_by_cached_key(|competitor| {
            (*competitor != index, signed_distance(start(index), start(*competitor)).abs())
        });
        competitors.truncate(LARGEST_GROUP);
        competitors
    }

    /// Packs ever more of `neighbours` until that helps, and returns those that it took.
    fn repack_fewest<'n>(
        &mut self,
        neighbours: &'n [usize],
        conflict: Conflict,
    ) -> Option<&'n [usize]> {
        let sizes = std::iter::successors(Some(1), |size| Some(size + 1 + size / 2));
        let some = sizes.take_while(|size| *size < neighbours.len());
        let all = [Packing::Tight, Packing::Even, Packing::ShortestFirst, Packing::LongestFirst];
        some.map(|size| (&neighbours[..size], Packing::Tight))
            .chain(all.map(|packing| (neighbours, packing)))
            .find(|(group, packing)| {
                self.has_budget() && self.repack_group(group, *packing, conflict)
            })
            .map(|(group, _)| group)
    }

    /// `group` in the order of packing, each with the place that it has now.
    fn queue(&self, group: &[usize], packing: Packing) -> Vec<(usize, usize)> {
        let around = self.minute_of(group[0], self.places[group[0]]);
        let mut queue: Vec<_> = group.iter().map(|&index| (index, self.places[index])).collect();
        queue.sort_by_cached_key(|&(index, place)| {
            let movable = &self.movables[index];
            let start = signed_distance(around, self.minute_of(index, place));
            let length = match packing {
                Packing::Tight | Packing::Even => 0,
                Packing::ShortestFirst => length_of(&movable.loads) as isize,
                Packing::LongestFirst => -(length_of(&movable.loads) as isize),
            };
            (start + (movable.places - place) as isize, length, start, index)
        });
        queue
    }

    /// Places `group` again, and keeps the result only if it is better. Less overlap alone is not
    /// worth moving jobs for, unless none is left.
    fn repack_group(&mut self, group: &[usize], packing: Packing, conflict: Conflict) -> bool {
        let queue = self.queue(group, packing);
        let (mut before, mut after) = (Cost::NONE, Cost::NONE);
        group.iter().for_each(|index| before += self.remove(*index));
        for (turn, &(index, old_place)) in queue.iter().enumerate() {
            let movable = &self.movables[index];
            let even_place = turn * (movable.places - 1) / (queue.len() - 1).max(1);
            let costs = self.grid.costs(movable, 0..movable.places).iter().copied().enumerate();
            let best = costs.min_by_key(|&(place, cost)| match (packing, conflict) {
                (Packing::Even, _) => {
                    (Cost { over: 0, overlap: 0, ..cost }, place.abs_diff(even_place))
                }
                (_, Conflict::Overlap) => (cost, place),
                _ => (cost.without_overlap(), place),
            });
            let (place, cost) = best.unwrap_or((old_place, Cost::NONE));
            after += cost;
            self.put(index, place);
        }
        let is_better = after.without_overlap() < before.without_overlap()
            || conflict == Conflict::Overlap && after.overlap == 0 && after < before;
        if !is_better {
            for (index, old_place) in queue {
                self.grid.remove(&self.movables[index], self.places[index]);
                self.put(index, old_place);
            }
        }
        is_better
    }

    /// Moves jobs that were packed early back to their best places, the latest first.
    fn loosen(&mut self, packed: &[usize]) {
        let mut packed = packed.to_vec();
        let mut moved = true;
        while moved {
            moved = false;
            packed.sort_by_key(|index| Reverse(self.places[*index]));
            for &index in &packed {
                let old_place = self.places[index];
                self.remove(index);
                let (place, _) = self.best_place(index);
                self.put(index, place);
                moved |= place != old_place && self.has_budget();
            }
        }
    }
}
