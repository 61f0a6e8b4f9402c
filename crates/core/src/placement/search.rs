//! Choosing the places in one cluster.
//!
//! Each job that can have its first choice at no cost gets it, and the others take the cheapest
//! place that is left. `repack` then resolves the conflicts that remain.

use super::grid::{Cost, LoadGrid, MovableJob};

/// One job's return to its first choice can free another's, but long chains of that are rare.
const RESTORE_PASSES: usize = 8;

pub(super) struct Search<'a> {
    pub grid: &'a mut LoadGrid,
    pub movables: &'a [MovableJob],
    pub places: Vec<usize>,
    /// The limit on [`LoadGrid::work`] while repacking.
    pub budget: usize,
}

/// Between places of equal cost: the first choice, its minute in another hour, then the nearest.
fn tie_break(movable: &MovableJob, place: usize) -> (bool, usize) {
    let distance = place.abs_diff(movable.first_choice);
    (!distance.is_multiple_of(60), distance)
}

impl<'a> Search<'a> {
    /// Puts every job on the grid. Windows of similar width are placed together, the narrowest
    /// first, so that a wide window does not take the last free minute of a narrow one.
    pub(super) fn start(grid: &'a mut LoadGrid, movables: &'a [MovableJob], budget: usize) -> Self {
        let places = movables.iter().map(|movable| movable.first_choice).collect();
        let mut search = Self { grid, movables, places, budget };
        let mut start = 0;
        for group in movables.chunk_by(|a, b| a.places.ilog2() == b.places.ilog2()) {
            let group = start..start + group.len();
            start = group.end;
            let displaced: Vec<_> = group.filter(|it| !search.try_first_choice(*it)).collect();
            for index in displaced {
                let (place, _) = search.best_place(index);
                search.put(index, place);
            }
        }
        search.grid.work = 0;
        search
    }

    pub(super) fn put(&mut self, index: usize, place: usize) {
        self.places[index] = place;
        self.grid.put(&self.movables[index], place);
    }

    /// Takes a job off the grid, and says what it cost there.
    pub(super) fn remove(&mut self, index: usize) -> Cost {
        let (movable, place) = (&self.movables[index], self.places[index]);
        self.grid.remove(movable, place);
        self.grid.cost(movable, place)
    }

    pub(super) fn best_place(&mut self, index: usize) -> (usize, Cost) {
        let movable = &self.movables[index];
        let costs = self.grid.costs(movable, 0..movable.places);
        let mut best = (movable.first_choice, costs[movable.first_choice]);
        for (place, cost) in costs.iter().enumerate() {
            if *cost <= best.1
                && (*cost < best.1 || tie_break(movable, place) < tie_break(movable, best.0))
            {
                best = (place, *cost);
            }
        }
        best
    }

    /// Puts a job at its first choice if that costs nothing, and says whether it did.
    fn try_first_choice(&mut self, index: usize) -> bool {
        let movable = &self.movables[index];
        let is_free = self.grid.cost(movable, movable.first_choice) == Cost::NONE;
        if is_free {
            self.put(index, movable.first_choice);
        }
        is_free
    }

    /// Returns each job to its first choice, if it costs no more there.
    pub(super) fn restore_first_choices(&mut self) {
        for _ in 0..RESTORE_PASSES {
            let mut moved = false;
            for (index, movable) in self.movables.iter().enumerate() {
                let place = self.places[index];
                if place != movable.first_choice {
                    let returns =
                        self.remove(index) >= self.grid.cost(movable, movable.first_choice);
                    self.put(index, if returns { movable.first_choice } else { place });
                    moved |= returns;
                }
            }
            if !moved {
                break;
            }
        }
    }
}
