//! Lining a crowd up in its [`Lanes`]. Lane `n` is for those that have to run beside `n` others.

use std::ops::Range;

use super::board::Cost;
use super::lanes::Lanes;
use super::search::Search;

/// Keeps fractions of a round apart in whole numbers, for runs of up to a day.
const ROUND: usize = 1 << 16;

impl<'a> Search<'a> {
    /// Puts the pieces of `turn` that are in a crowd on the board, as far as there is room.
    /// Returns how many wanted a lane.
    pub(super) fn line_up(&mut self, turn: Range<usize>, lanes: &mut Lanes<'a>) -> usize {
        let crowd: Vec<usize> =
            turn.filter(|index| lanes.is_in_a_crowd(self.board, &self.pieces[*index])).collect();
        if self.all_fit_at_home(&crowd) {
            return 0;
        }
        let (mut waiting, mut n) = (crowd.clone(), 0);
        while !waiting.is_empty() && self.may_line_up() {
            self.fill_lane(n, &waiting, lanes);
            waiting = self.fill_gaps(n, waiting);
            n += 1;
        }
        let lined_up: Vec<usize> =
            crowd.iter().copied().filter(|it| self.is_lined_up[*it]).collect();
        self.send_home(&lined_up);
        crowd.len()
    }

    fn may_line_up(&self) -> bool {
        self.board.work < self.budget.lining
    }

    /// It leaves the board as it was.
    fn all_fit_at_home(&mut self, crowd: &[usize]) -> bool {
        let at_home = crowd.iter().take_while(|index| self.put_at_home(**index)).count();
        for &index in &crowd[..at_home] {
            self.lift(index);
        }
        at_home == crowd.len()
    }

    /// All try their wishes in rounds, one for each minute of their length: a long run needs more
    /// tries, since short ones would leave no room that it could use.
    fn fill_lane(&mut self, n: usize, waiting: &[usize], lanes: &mut Lanes<'a>) {
        let mut tries = Vec::new();
        for &index in waiting {
            if !self.may_line_up() {
                return;
            }
            let piece = &self.pieces[index];
            let when = |nth: usize| (nth + 1) * ROUND / piece.load.length;
            let wishes = lanes.wishes(self.board, piece, n).enumerate();
            tries.extend(wishes.map(|(nth, place)| (when(nth), index, place)));
        }
        tries.sort_unstable();
        for (_, index, place) in tries {
            if !self.is_lined_up[index] && self.may_line_up() {
                self.is_lined_up[index] = self.put_if_beside(n, index, place);
            }
        }
    }

    /// Puts those that lane `n` had no room for in any gap that is as good. Returns those that only
    /// overlap keeps out, for which the next lane may do.
    fn fill_gaps(&mut self, n: usize, mut waiting: Vec<usize>) -> Vec<usize> {
        waiting.retain(|&index| {
            if self.is_lined_up[index] || !self.may_line_up() {
                return false;
            }
            let (place, cost) = self.best_place(index);
            self.is_lined_up[index] = self.put_if_beside(n, index, place);
            !self.is_lined_up[index] && cost.without_overlap() == Cost::NONE
        });
        waiting
    }
}
