//! The lowest peak, and then the smallest moves. Exact where that is quick, local search beyond.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::board::{Board, Caps};
use super::exact::{self, Goal};
use super::problem::{Minutes, Problem};
use super::repair::repair;
use super::shorten::shorten;

const MOST_JOBS_FOR_EXACT: usize = 120;
const EXACT_WORK: u64 = 1_000_000;
const LOCAL_WORK: u64 = 8_000_000;
const FRESH_STARTS: u64 = 8;

/// The index of a choice for each job.
pub fn solve(problem: &Problem) -> Vec<usize> {
    // A larger crontab gets enough for some rounds over all its jobs.
    let size: usize = problem.jobs.iter().map(|job| job.rows.len() + 10).sum();
    let work = LOCAL_WORK + (1000 * size as u64).min(20 * LOCAL_WORK);
    let mut solver = Solver { problem, work, rng: Rng::with_seed(0) };
    let mut caps = Caps { any_day: u32::MAX, weekly: u32::MAX };
    let mut best = solver.find(caps).unwrap_or_else(|| problem.lawful.clone());
    caps.any_day = solver.lower(&mut best, false, |cap| Caps { any_day: cap, weekly: cap });
    // One crowded date in the year is no reason to leave every week as crowded.
    caps.weekly = match problem.rows.iter().all(|row| row.is_weekly) {
        true => caps.any_day,
        false => solver.lower(&mut best, true, |weekly| Caps { weekly, ..caps }),
    };
    let mut board = solver.cheapest(Board::new(problem, caps, &best), caps);
    follow_the_file(&mut board);
    board.chosen
}

struct Solver<'a> {
    problem: &'a Problem,
    /// For one local search.
    work: u64,
    rng: Rng,
}

impl<'a> Solver<'a> {
    fn all_exactly(&self, board: &mut Board, goal: Goal) -> Option<exact::Outcome> {
        let jobs: Vec<usize> = (0..self.problem.jobs.len()).collect();
        (jobs.len() <= MOST_JOBS_FOR_EXACT).then(|| exact::search(board, &jobs, goal, EXACT_WORK))
    }

    fn nearest(&self, caps: Caps) -> Board<'a> {
        Board::new(self.problem, caps, &vec![0; self.problem.jobs.len()])
    }

    fn find(&mut self, caps: Caps) -> Option<Vec<usize>> {
        let mut board = self.nearest(caps);
        if !(0..board.chosen.len()).any(|job| board.offends(job)) {
            return Some(board.chosen);
        }
        match self.all_exactly(&mut board, Goal::Any) {
            Some(found) if found.is_proven || found.best.is_some() => found.best,
            _ => repair(&mut board, &mut self.rng, self.work).then_some(board.chosen),
        }
    }

    /// Brings the peak of `best` as low as it can, and returns that peak.
    fn lower(&mut self, best: &mut Vec<usize>, weekly: bool, caps: impl Fn(u32) -> Caps) -> u32 {
        let problem = self.problem;
        let peak = |chosen: &[usize]| {
            problem.peak(|job| problem.jobs[job].choices[chosen[job]].minutes, weekly).max(1)
        };
        let (mut low, mut high) = (problem.peak_bound(weekly).max(1), peak(best));
        // The bound is often the answer, so it is tried first.
        let mut cap = low;
        while low < high {
            match self.find(caps(cap)) {
                Some(found) => (high, *best) = (peak(&found), found),
                None => low = cap + 1,
            }
            cap = low.midpoint(high);
        }
        high
    }

    /// Small groups cannot undo an unlucky place for a frequent job, so it also starts afresh.
    fn cheapest(&mut self, mut best: Board<'a>, caps: Caps) -> Board<'a> {
        let cost = |board: &Board| board.cost(0..board.chosen.len());
        shorten(&mut best, &mut self.rng, self.work);
        let goal = Goal::CheaperThan(cost(&best));
        let Some(exact) = self.all_exactly(&mut best, goal) else { return best };
        if let Some(chosen) = exact.best {
            best = Board::new(self.problem, caps, &chosen);
        }
        for _ in 0..if exact.is_proven { 0 } else { FRESH_STARTS } {
            let mut board = self.nearest(caps);
            if repair(&mut board, &mut self.rng, self.work / FRESH_STARTS) {
                shorten(&mut board, &mut self.rng, self.work / 2);
                best = std::cmp::min_by_key(best, board, cost);
            }
        }
        best
    }
}

/// Jobs that shared a minute had no order. Where it costs nothing, they get that of the file.
fn follow_the_file(board: &mut Board) {
    const LARGEST_SORTED: usize = 60;
    let mut tied: BTreeMap<Minutes, Vec<usize>> = BTreeMap::new();
    for (index, job) in board.problem.jobs.iter().enumerate() {
        tied.entry(job.original).or_default().push(index);
    }
    for jobs in tied.values().filter(|jobs| jobs.len() <= LARGEST_SORTED) {
        for (index, upper) in jobs.iter().enumerate() {
            for lower in &jobs[index + 1..] {
                if board.choice(*upper).shift > board.choice(*lower).shift {
                    exchange(board, *upper, *lower);
                }
            }
        }
    }
}

/// Exchanges the minutes of two jobs, if the rules allow it.
fn exchange(board: &mut Board, one: usize, other: usize) {
    let taking_from = |job: usize, giver: usize| {
        let shift = board.choice(giver).shift;
        board.problem.jobs[job].choices.iter().position(|choice| choice.shift == shift)
    };
    let Some(exchanged) = taking_from(one, other).zip(taking_from(other, one)) else { return };
    let kept = (board.chosen[one], board.chosen[other]);
    for (first, second) in [exchanged, kept] {
        board.lift(one);
        board.lift(other);
        board.place(one, first);
        board.place(other, second);
        if !board.offends(one) && !board.offends(other) {
            return;
        }
    }
}
