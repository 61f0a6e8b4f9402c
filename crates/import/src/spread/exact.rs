//! Branch and bound: the cheapest places for some jobs while the others are fixed.

use super::grid::StartGrid;
use super::minutes::Minutes;

pub struct Outcome {
    /// The best choices found, in the order of the jobs given.
    pub best: Option<Vec<usize>>,
    /// Whether nothing better exists.
    pub is_proven: bool,
}

pub enum Goal {
    Any,
    CheaperThan(u32),
}

/// Leaves the grid as it was.
pub fn search(grid: &mut StartGrid, jobs: &[usize], goal: Goal, work: u64) -> Outcome {
    let kept: Vec<usize> = jobs.iter().map(|job| grid.chosen[*job]).collect();
    jobs.iter().for_each(|job| grid.remove(*job));
    let (bound, wants_any) = match goal {
        Goal::Any => (u32::MAX, true),
        Goal::CheaperThan(bound) => (bound, false),
    };
    let stop_at = grid.work + work;
    let mut search = Search { grid, jobs, bound, wants_any, stop_at, best: None };
    search.descend(&mut jobs.to_vec(), 0);
    let outcome = Outcome { best: search.best, is_proven: grid.work < stop_at };
    jobs.iter().zip(kept).for_each(|(job, choice)| grid.place(*job, choice));
    outcome
}

struct Search<'s, 'a> {
    grid: &'s mut StartGrid<'a>,
    jobs: &'s [usize],
    bound: u32,
    wants_any: bool,
    stop_at: u64,
    best: Option<Vec<usize>>,
}

impl Search<'_, '_> {
    fn descend(&mut self, open: &mut [usize], spent: u32) {
        let problem = self.grid.problem;
        let mut least = spent;
        let mut tightest: Option<(u32, usize, Minutes, u32)> = None;
        for (index, job) in open.iter().enumerate() {
            let blocked = self.grid.blocked(*job);
            let choices = problem.jobs[*job].choices.iter();
            let mut free = choices.filter(|choice| choice.minutes & blocked == 0);
            let Some(cheapest) = free.next() else { return };
            least += cheapest.cost;
            // A job that starts often decides more than its few choices suggest.
            let room = (free.count() as u32 * 60) / cheapest.minutes.count_ones();
            if tightest.is_none_or(|(tightest, ..)| room < tightest) {
                tightest = Some((room, index, blocked, cheapest.cost));
            }
        }
        if least >= self.bound {
            return;
        }
        let Some((_, index, blocked, cheapest)) = tightest else {
            self.best = Some(self.jobs.iter().map(|job| self.grid.chosen[*job]).collect());
            self.bound = if self.wants_any { 0 } else { spent };
            return;
        };
        open.swap(0, index);
        let job = open[0];
        for (index, choice) in problem.jobs[job].choices.iter().enumerate() {
            if least - cheapest + choice.cost >= self.bound || self.grid.work >= self.stop_at {
                break;
            }
            if choice.minutes & blocked == 0 {
                self.grid.place(job, index);
                self.descend(&mut open[1..], spent + choice.cost);
                self.grid.remove(job);
            }
        }
    }
}
