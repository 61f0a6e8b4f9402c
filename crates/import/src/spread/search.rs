//! How far each schedule moves, for a crontab and for a table of apps alike.

use std::rc::Rc;
use std::time::Duration;

use super::days::Row;
use super::minutes::is_one_round_minute;
use super::problem::{Line, Problem};
use super::reach::Reach;
use super::solve;

pub struct Search<'a> {
    pub lines: &'a [Line],
    pub rows: Rc<[Row]>,
    pub max_shift: Duration,
    /// The lines as a second pass would read them after these shifts.
    pub after: &'a dyn Fn(&[i32]) -> Vec<Line>,
}

impl Line {
    pub fn should_leave_its_minute(&self) -> bool {
        self.room != (0..=0) && is_one_round_minute(self.minutes)
    }
}

impl Search<'_> {
    /// How far each line moves. See [`super::reach`] for why a second pass will move none.
    pub fn shifts(&self) -> Vec<i32> {
        let none = vec![0; self.lines.len()];
        if self.improvement(&none).is_none() {
            return none;
        }
        let mut reaches = vec![Reach::Limit; self.lines.len()];
        for attempt in 0..3 {
            let problem = self.problem(self.lines, |line| reaches[line]);
            let mut shifts = problem.shifts(&solve::solve(&problem));
            while let Some(further) = self.improvement(&shifts) {
                shifts.iter_mut().zip(further).for_each(|(shift, further)| *shift += further);
            }
            // Seldom, that takes a line too far. First such lines get less room, and then all do.
            let is_too_far = |shift: &i32| shift.abs() > self.limit();
            if !shifts.iter().any(is_too_far) {
                return shifts;
            }
            for (reach, shift) in reaches.iter_mut().zip(&shifts) {
                if attempt > 0 || is_too_far(shift) {
                    *reach = Reach::WholeParts;
                }
            }
        }
        // This happens only if freeing a round minute needs a move beyond the limit.
        none
    }

    /// In minutes.
    fn limit(&self) -> i32 {
        (self.max_shift.as_secs() / 60).min(59) as i32
    }

    /// Further shifts that would help, unless the lines count as spread after these.
    fn improvement(&self, shifts: &[i32]) -> Option<Vec<i32>> {
        let lines = (self.after)(shifts);
        if lines.iter().any(Line::should_leave_its_minute) {
            let problem = self.problem(&lines, |_| Reach::Limit);
            if let Some(chosen) = solve::leave_round_minutes(&problem) {
                return Some(problem.shifts(&chosen));
            }
        }
        let problem = self.problem(&lines, |_| Reach::OwnPart);
        Some(problem.shifts(&solve::lower_the_peak(&problem)?))
    }

    fn problem(&self, lines: &[Line], reach: impl Fn(usize) -> Reach) -> Problem {
        let within_reach = lines.iter().enumerate().map(|(index, line)| {
            let reach = reach(index).shifts(line.minutes.trailing_zeros() as i32, self.limit());
            let room = *reach.start().max(line.room.start())..=*reach.end().min(line.room.end());
            Line { room, ..*line }
        });
        Problem::new(&within_reach.collect::<Vec<_>>(), self.rows.clone())
    }
}
