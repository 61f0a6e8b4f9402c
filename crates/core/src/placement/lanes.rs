//! Placing a crowd of jobs that declare `takes`.
//!
//! A job that fits itself against its neighbours moves whenever one of them does, and in a full
//! window the movement runs through them all. So a crowd takes its places from lanes: runs laid end
//! to end across the window. A lane is the same whoever else is in the file, and wastes no room.

use std::collections::BTreeMap;
use std::ops::Range;

use super::board::{Board, Cost, Piece};
use super::search::Search;
use super::timeline::{Cell, Counts};
use crate::schedule::{Purpose, is_round};

/// More windows than this, open at once, are a crowd. Fewer do better by fitting round each other:
/// more of them keep their first choice, and there are not many to disturb.
const CROWD: u32 = 6;

/// How many places of a lane a piece tries, before it looks at every minute.
const TRIES: usize = 32;

/// How many minutes may be looked at for one turn. Those still waiting then are placed one by one.
const LINING_WORK: usize = 2_000_000;

/// What lanes are drawn on. None of it depends on where any piece is put.
pub(super) struct Ground {
    open_windows: Counts,
    fixed_starts: Counts,
}

impl Ground {
    /// `board` has no pieces on it yet.
    pub(super) fn new(board: &Board, pieces: &[Piece]) -> Self {
        let mut open_windows = board.timeline.counts();
        for piece in pieces {
            piece.openings.iter().for_each(|cell| open_windows.change((*cell, piece.places), 1));
        }
        Self { open_windows, fixed_starts: board.starts.clone() }
    }

    /// A run of a minute needs no lane: it fits any gap.
    fn is_crowded(&self, board: &Board, piece: &Piece) -> bool {
        let is_full = |cell| self.open_windows.at(cell) > CROWD;
        let meets_crowd = |place| board.starts_of(piece, place).any(is_full);
        piece.load.declares_takes && piece.load.length > 1 && (0..piece.places).any(meets_crowd)
    }

    fn can_start(&self, board: &Board, piece: &Piece, place: usize) -> bool {
        let unwanted = &board.unwanted[piece.unwanted];
        let is_free = |cell| unwanted.at(cell) == 0 && self.fixed_starts.at(cell) == 0;
        !is_round(piece.opens + place as u32) && board.starts_of(piece, place).all(is_free)
    }
}

/// Pieces that agree in these share their lanes.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Shape<'a> {
    openings: &'a [Cell],
    places: usize,
    unwanted: usize,
    length: usize,
}

impl<'a> Shape<'a> {
    fn of(piece: &'a Piece) -> Self {
        let Piece { openings, places, unwanted, load, .. } = piece;
        Self { openings, places: *places, unwanted: *unwanted, length: load.length }
    }
}

/// The lanes of one shape that have been drawn so far. No two have a start in common.
#[derive(Default)]
struct Lanes(Vec<Vec<usize>>);

impl Lanes {
    fn nth(&mut self, n: usize, piece: &Piece, can_start: impl Fn(usize) -> bool) -> &[usize] {
        while self.0.len() <= n {
            let is_new = |place: &usize| self.0.iter().all(|old| old.binary_search(place).is_err());
            let from = |start| (start..piece.places).filter(|place| can_start(*place)).find(is_new);
            let lane = std::iter::successors(from(0), |place| from(place + piece.load.length));
            self.0.push(lane.collect());
        }
        &self.0[n]
    }
}

/// The places of lane `n` that a piece tries: the nearest to its first choice, and then some that
/// its name picks. They are scattered so that losing one place does not push a row of others along.
fn wishes(piece: &Piece, n: usize, lane: &[usize]) -> impl Iterator<Item = usize> {
    let nearest = lane.iter().min_by_key(|place| place.abs_diff(piece.first_choice));
    let picked = (n * TRIES + 1..(n + 1) * TRIES).map_while(move |occasion| {
        let draw = piece.seed.draw_for(Purpose::Lane, occasion as i64);
        Some(&lane[draw.checked_rem(lane.len() as u64)? as usize])
    });
    nearest.into_iter().chain(picked).copied()
}

impl Search<'_> {
    /// Puts the pieces of `turn` that are in a crowd on the board, as far as there is room.
    /// Lane `n` is for those that have to run beside `n` others.
    pub(super) fn line_up(&mut self, turn: Range<usize>, ground: &Ground) {
        let (pieces, limit) = (self.pieces, self.board.work + LINING_WORK);
        let crowd: Vec<usize> =
            turn.filter(|index| ground.is_crowded(self.board, &pieces[*index])).collect();
        if self.get_on_at_home(&crowd) {
            return;
        }
        let (mut waiting, mut lanes) = (crowd.clone(), BTreeMap::<Shape, Lanes>::new());
        for n in 0.. {
            if waiting.is_empty() || self.board.work >= limit {
                break;
            }
            let mut tries = Vec::new();
            for &index in &waiting {
                let piece = &pieces[index];
                let can_start = |place| ground.can_start(self.board, piece, place);
                let lane = lanes.entry(Shape::of(piece)).or_default().nth(n, piece, can_start);
                // A long run tries more often, since short ones leave no room that it could use.
                let when = |nth: usize| ((nth + 1) << 16) / piece.load.length;
                let wishes = wishes(piece, n, lane).enumerate();
                tries.extend(wishes.map(|(nth, place)| (when(nth), index, place)));
            }
            tries.sort_unstable();
            for (_, index, place) in tries {
                if !self.is_lined_up[index] && self.board.work < limit {
                    self.is_lined_up[index] = self.put_if_beside(n, index, place);
                }
            }
            waiting.retain(|&index| {
                !self.is_lined_up[index] && self.board.work < limit && self.must_wait(n, index)
            });
        }
        let lined_up: Vec<usize> = crowd.into_iter().filter(|it| self.is_lined_up[*it]).collect();
        self.send_home(&lined_up);
    }

    /// Whether all of `crowd` can have their first choices at once. It leaves the board as it was.
    fn get_on_at_home(&mut self, crowd: &[usize]) -> bool {
        let at_home = crowd.iter().take_while(|index| self.put_at_home(**index)).count();
        for &index in &crowd[..at_home] {
            self.lift(index);
        }
        at_home == crowd.len()
    }

    /// Puts a piece in a gap off lane `n`, if one is as good, or says whether a later lane may do.
    fn must_wait(&mut self, n: usize, index: usize) -> bool {
        let (place, cost) = self.best_place(index);
        self.is_lined_up[index] = self.put_if_beside(n, index, place);
        !self.is_lined_up[index] && cost.without_overlap() == Cost::NONE
    }
}
