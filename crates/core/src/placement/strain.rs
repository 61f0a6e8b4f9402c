//! How hard a layout presses on pools and minutes, in enough detail to say that another is no worse.

use super::board::{Board, Piece};

/// Of one pool, through one window on one of its days.
struct Overload {
    /// Runs without a seat, at the worst minute.
    peak: u32,
    /// Counted once for each run without a seat.
    minutes: usize,
    longest_run: usize,
}

pub(super) struct Strain {
    unwanted: u64,
    shared: u64,
    overloads: Vec<Overload>,
}

impl Strain {
    /// Of a layout that is on the board.
    pub(super) fn of(board: &mut Board, pieces: &[Piece], places: &[usize]) -> Self {
        let mut longest_runs = vec![0; board.pools.len()];
        let (mut unwanted, mut shared) = (0, 0);
        for (piece, place) in pieces.iter().zip(places) {
            board.lift(piece, *place);
            let cost = board.cost(piece, *place);
            board.put(piece, *place);
            unwanted += cost.unwanted;
            shared += cost.shared;
            if let Some(pool) = piece.load.pool {
                longest_runs[pool] = piece.load.length.max(longest_runs[pool]);
            }
        }
        let (mut overloads, mut taken) = (Vec::new(), Vec::new());
        for piece in pieces {
            let Some(pool) = piece.load.pool else { continue };
            let seats = &board.pools[pool];
            for opening in &piece.openings {
                seats.taken.read(*opening, piece.reach(), &mut taken);
                let over = taken.iter().map(|runs| runs.saturating_sub(seats.pool.size.get()));
                overloads.push(Overload {
                    peak: over.clone().max().unwrap_or(0),
                    minutes: over.map(|runs| runs as usize).sum(),
                    longest_run: longest_runs[pool],
                });
            }
        }
        Self { unwanted, shared, overloads }
    }

    /// Whether it is no worse than another layout of the same pieces, except that an overload may
    /// last one run longer.
    pub(super) fn is_nearly_as_light_as(&self, other: &Self) -> bool {
        self.unwanted <= other.unwanted
            && self.shared <= other.shared
            && self.overloads.iter().zip(&other.overloads).all(|(ours, theirs)| {
                ours.peak <= theirs.peak && ours.minutes <= theirs.minutes + ours.longest_run
            })
    }
}
