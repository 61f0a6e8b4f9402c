//! Lanes: runs of one length, laid end to end across a window.
//!
//! A job that fits itself against its neighbours moves whenever one of them does, and in a full
//! window the movement runs through them all. So a crowd takes its places from lanes, which waste
//! no room and are the same whatever other jobs are in the file.

use std::collections::BTreeMap;

use super::board::{Board, Piece};
use super::timeline::{Cell, Counts, DAY};
use crate::schedule::{Purpose, Seed, is_round};

/// More windows than this, open at once, are a crowd. Fewer do better by fitting round each other:
/// more of them keep their first choice, and there are not many to disturb.
const CROWD: u32 = 6;

/// How many places of a lane a piece tries, before it looks at every minute.
const TRIES: usize = 32;

/// Drawing one place of a lane takes about as long as looking at this many minutes.
const WORK_FOR_A_PLACE: usize = 16;

pub(super) struct Lanes<'a> {
    /// Of the pieces that could use a lane.
    open_windows: Counts,
    /// A minute of the day that lanes are in step with. So those of different lengths, and of
    /// different windows in one zone, tend to meet; and those of hosts with different salts do not.
    beat: usize,
    drawn: BTreeMap<Shape<'a>, Vec<Lane>>,
}

/// Its places, in order.
type Lane = Vec<usize>;

/// Pieces that agree in these share their lanes.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Shape<'a> {
    openings: &'a [Cell],
    places: usize,
    unwanted: usize,
    length: usize,
}

/// A run of a minute needs no lane: it fits any gap.
fn could_use_a_lane(piece: &Piece) -> bool {
    piece.load.declares_takes && piece.load.length > 1
}

impl<'a> Lanes<'a> {
    pub(super) fn new(board: &Board, pieces: &[Piece], salt: Seed) -> Self {
        let mut open_windows = board.timeline.counts();
        for piece in pieces.iter().filter(|piece| could_use_a_lane(piece)) {
            piece.openings.iter().for_each(|cell| open_windows.change((*cell, piece.places), 1));
        }
        let beat = (salt.draw(Purpose::Lane) % DAY as u64) as usize;
        Self { open_windows, beat, drawn: BTreeMap::new() }
    }

    pub(super) fn is_in_a_crowd(&self, board: &Board, piece: &Piece) -> bool {
        let is_crowded = |cell| self.open_windows.at(cell) > CROWD;
        could_use_a_lane(piece)
            && (0..piece.places).any(|place| board.starts_of(piece, place).any(is_crowded))
    }

    /// The places of its lane `n` that a piece tries: the nearest to its first choice, and then some
    /// that its name picks. They are scattered, so that losing one does not push a row of others along.
    pub(super) fn wishes(
        &mut self,
        board: &mut Board,
        piece: &'a Piece,
        n: usize,
    ) -> impl Iterator<Item = usize> {
        let Piece { openings, places, unwanted, load, .. } = piece;
        let shape = Shape { openings, places: *places, unwanted: *unwanted, length: load.length };
        let lanes = self.drawn.entry(shape).or_default();
        while lanes.len() <= n {
            let lane = draw(board, piece, self.beat, lanes);
            board.work += lane.len() * openings.len() * WORK_FOR_A_PLACE;
            lanes.push(lane);
        }
        let lane = &lanes[n];
        let nearest = lane.iter().min_by_key(|place| place.abs_diff(piece.first_choice));
        let picked = (n * TRIES + 1..(n + 1) * TRIES).map_while(move |occasion| {
            let draw = piece.seed.draw_for(Purpose::Lane, occasion as i64);
            Some(&lane[draw.checked_rem(lane.len() as u64)? as usize])
        });
        nearest.into_iter().chain(picked).copied()
    }
}

/// A lane that has no start in common with the `earlier` ones. It begins in step with `beat`, or
/// sooner if that makes room for another run.
fn draw(board: &Board, piece: &Piece, beat: usize, earlier: &[Lane]) -> Lane {
    let (length, unwanted) = (piece.load.length, &board.unwanted[piece.unwanted]);
    let can_start = |place: &usize| {
        !is_round(piece.opens + *place as u32)
            && board.starts_of(piece, *place).all(|cell| unwanted.at(cell) == 0)
            && earlier.iter().all(|lane| lane.binary_search(place).is_err())
    };
    let next = |from| (from..piece.places).find(can_start);
    let lane = |from| std::iter::successors(next(from), |place| next(place + length));
    let most = lane(0).count();
    let mut from = (beat as isize - piece.opens as isize).rem_euclid(length as isize) as usize;
    while lane(from).count() < most {
        from /= 2;
    }
    lane(from).collect()
}
