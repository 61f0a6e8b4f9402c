//! Choosing the places in one cluster.
//!
//! A crowd is lined up first. Of the others, everyone who can have their first choice gets it, and
//! the rest take the best that is left; so a new job disturbs little. What is then in trouble is
//! mended.

use super::board::{Board, Cost, Piece};
use super::budget::Budget;
use super::lanes::Lanes;
use crate::schedule::Seed;

/// One piece that goes home can clear the way for another, but long chains of that are rare.
const HOMEWARD_PASSES: usize = 8;

/// How jobs that declare `takes` are laid out where many windows are open at once.
#[derive(Clone, Copy)]
pub(super) enum Crowds {
    /// With the seed of the file's salt.
    InLanes(Seed),
    /// As any others are.
    Loose,
}

pub(super) struct Layout {
    /// One for each piece.
    pub places: Vec<usize>,
    /// How many pieces were sent to lanes, whether or not they found room.
    pub crowded: usize,
    pub spent: Budget,
}

impl Layout {
    pub(super) fn put(&self, board: &mut Board, pieces: &[Piece]) {
        pieces.iter().zip(&self.places).for_each(|(piece, place)| board.put(piece, *place));
    }

    pub(super) fn lift(&self, board: &mut Board, pieces: &[Piece]) {
        pieces.iter().zip(&self.places).for_each(|(piece, place)| board.lift(piece, *place));
    }
}

/// The pieces are all on the board afterwards.
pub(super) fn solve(board: &mut Board, pieces: &[Piece], crowds: Crowds, budget: Budget) -> Layout {
    board.work = 0;
    let places = pieces.iter().map(|piece| piece.first_choice).collect();
    let mut search =
        Search { board, pieces, places, is_lined_up: vec![false; pieces.len()], budget };
    let crowded = search.lay_out(crowds);
    let lining = std::mem::take(&mut search.board.work);
    search.mend();
    let mending = search.board.work;
    Layout { places: search.places, crowded, spent: Budget { lining, mending } }
}

pub(super) struct Search<'a> {
    pub board: &'a mut Board,
    pub pieces: &'a [Piece],
    pub places: Vec<usize>,
    /// For each piece, whether it was placed as one of a crowd.
    pub is_lined_up: Vec<bool>,
    pub budget: Budget,
}

/// Between places of equal cost: the first choice, its minute in another hour, then the nearest.
fn reluctance(piece: &Piece, place: usize) -> (bool, usize) {
    let distance = place.abs_diff(piece.first_choice);
    (!distance.is_multiple_of(60), distance)
}

impl Search<'_> {
    pub(super) fn put(&mut self, index: usize, place: usize) {
        self.places[index] = place;
        self.board.put(&self.pieces[index], place);
    }

    /// Takes a piece off the board, and says what it cost there.
    pub(super) fn lift(&mut self, index: usize) -> Cost {
        let (piece, place) = (&self.pieces[index], self.places[index]);
        self.board.lift(piece, place);
        self.board.cost(piece, place)
    }

    pub(super) fn best_place(&mut self, index: usize) -> (usize, Cost) {
        let piece = &self.pieces[index];
        let costs = self.board.costs(piece, 0..piece.places);
        let mut best = (piece.first_choice, costs[piece.first_choice]);
        for (place, cost) in costs.iter().enumerate() {
            if *cost <= best.1
                && (*cost < best.1 || reluctance(piece, place) < reluctance(piece, best.0))
            {
                best = (place, *cost);
            }
        }
        best
    }

    /// Windows of about one width take their turn together, so that a job with all day to choose
    /// from does not use up the last minute of one that has few. Returns how many went to lanes.
    fn lay_out(&mut self, crowds: Crowds) -> usize {
        let mut lanes = match crowds {
            Crowds::InLanes(salt) => Some(Lanes::new(self.board, self.pieces, salt)),
            Crowds::Loose => None,
        };
        let (mut start, mut crowded) = (0, 0);
        for turn in self.pieces.chunk_by(|a, b| a.places.ilog2() == b.places.ilog2()) {
            let turn = start..start + turn.len();
            start = turn.end;
            if let Some(lanes) = &mut lanes {
                crowded += self.line_up(turn.clone(), lanes);
            }
            let displaced = turn.filter(|it| !self.is_lined_up[*it] && !self.put_at_home(*it));
            for index in displaced.collect::<Vec<_>>() {
                let (place, _) = self.best_place(index);
                self.put(index, place);
            }
        }
        crowded
    }

    /// Puts a piece at `place` if all it costs there is to run beside at most `others`, on average.
    pub(super) fn put_if_beside(&mut self, others: usize, index: usize, place: usize) -> bool {
        let piece = &self.pieces[index];
        let overlap = (others * piece.load.length * piece.openings.len()) as u64;
        let fits = self.board.cost(piece, place) <= Cost { overlap, ..Cost::NONE };
        if fits {
            self.put(index, place);
        }
        fits
    }

    /// Puts a piece at its first choice, if that costs nothing.
    pub(super) fn put_at_home(&mut self, index: usize) -> bool {
        self.put_if_beside(0, index, self.pieces[index].first_choice)
    }

    /// Returns each of `group` to its first choice, if it does no worse there. One that is lined up
    /// does not leave its lane for as much overlap elsewhere: the next job would push it back.
    pub(super) fn send_home(&mut self, group: &[usize]) {
        for _ in 0..HOMEWARD_PASSES {
            let mut moved = false;
            for &index in group {
                let (piece, place) = (&self.pieces[index], self.places[index]);
                if place != piece.first_choice {
                    let (away, home) =
                        (self.lift(index), self.board.cost(piece, piece.first_choice));
                    let stays_if_equal = self.is_lined_up[index] && home.overlap > 0;
                    let goes = home < away || home == away && !stays_if_equal;
                    self.put(index, if goes { piece.first_choice } else { place });
                    moved |= goes;
                }
            }
            if !moved {
                break;
            }
        }
    }
}
