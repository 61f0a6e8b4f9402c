//! The lowest peak, and then the smallest moves. Exact where that is quick, local search beyond.

use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;

use super::days;
use super::exact::{self, Goal};
use super::grid::StartGrid;
use super::minutes::Minutes;
use super::problem::Problem;
use super::repair::repair;
use super::shorten::shorten;

const MOST_JOBS_FOR_EXACT: usize = 120;
const EXACT_WORK: u64 = 1_000_000;
const LOCAL_WORK: u64 = 8_000_000;
const FRESH_STARTS: u64 = 8;
const MOST_ROWS_BOUNDED: usize = 100;
const MOST_MEMBERS_BOUNDED: usize = 100_000;
const MOST_TRIES_FOR_DATES: usize = 24;
/// Past this [`size`], some thousands of lines, a search gets only a few rounds over the jobs.
const HUGE: u64 = 100_000;

/// The least gain that is worth a search: one start, or about 3% of a high peak. This is what
/// bounds the number of searches on a huge crontab.
fn worthwhile(peak: u32) -> u32 {
    1 + peak / 32
}

/// The index of a choice for each job.
pub fn solve(problem: &Problem) -> Vec<usize> {
    let mut solver = Solver::new(problem);
    let (weekly, dated) = solver.weekly_and_dated();
    let worst = solver.lower([&weekly[..], &dated].concat());
    // Ordinary weeks and other dates are lowered even if one date of the year cannot be.
    if !dated.is_empty() {
        let usual = solver.lower(weekly);
        if usual < worst && size(problem) <= HUGE {
            solver.lower_each(&dated, usual);
        }
    }
    let mut grid = solver.cheapest();
    follow_the_file(&mut grid);
    grid.chosen
}

/// Choices that take a job off a round minute, if any can go.
pub fn leave_round_minutes(problem: &Problem) -> Option<Vec<usize>> {
    problem.jobs.iter().any(|job| job.choices[0].shift != 0).then(|| Solver::new(problem).best)
}

/// Choices that lower the peak of the worst day or of an ordinary week, if a short search finds any.
pub fn lower_the_peak(problem: &Problem) -> Option<Vec<usize>> {
    let mut solver = Solver::new(problem);
    let (weekly, dated) = solver.weekly_and_dated();
    let all = [&weekly[..], &dated].concat();
    for rows in [all].into_iter().chain((!dated.is_empty()).then_some(weekly)) {
        let peak = solver.peak(&rows);
        let cap = peak - worthwhile(peak);
        let caps = solver.capped(rows.iter().map(|row| (*row, cap)));
        if cap >= solver.bound(&rows) && solver.try_caps(caps, solver.work / 2) {
            return Some(solver.best);
        }
        solver.caps = solver.capped(rows.iter().map(|row| (*row, peak)));
    }
    None
}

/// About what it takes to look at every job once.
fn size(problem: &Problem) -> u64 {
    problem.jobs.iter().map(|job| job.rows.len() as u64 + 10).sum()
}

struct Solver<'a> {
    problem: &'a Problem,
    /// For one local search.
    work: u64,
    rng: Rng,
    /// A choice for each job that stays within `caps`.
    best: Vec<usize>,
    /// The most starts allowed in a minute of each row.
    caps: Vec<u32>,
}

fn all_exactly(grid: &mut StartGrid, goal: Goal, work: u64) -> Option<exact::Outcome> {
    let jobs: Vec<usize> = (0..grid.chosen.len()).collect();
    (jobs.len() <= MOST_JOBS_FOR_EXACT).then(|| exact::search(grid, &jobs, goal, work))
}

impl<'a> Solver<'a> {
    /// Starts from a placement that obeys every rule, ignoring the peak.
    fn new(problem: &'a Problem) -> Self {
        // A larger crontab gets enough for some rounds over all its jobs.
        let size = size(problem);
        let work = LOCAL_WORK + (1000 * size).min(3 * LOCAL_WORK + 50 * size);
        let (best, caps) = (problem.lawful.clone(), vec![u32::MAX; problem.rows.len()]);
        let mut solver = Self { problem, work, rng: Rng::with_seed(0), best, caps };
        solver.try_caps(solver.caps.clone(), work);
        solver
    }

    fn weekly_and_dated(&self) -> (Vec<usize>, Vec<usize>) {
        (0..self.problem.rows.len()).partition(|row| self.problem.rows[*row].is_weekly)
    }

    fn nearest(&self, caps: &[u32]) -> StartGrid<'a> {
        StartGrid::new(self.problem, caps, &vec![0; self.problem.jobs.len()])
    }

    /// Takes these caps if a placement within them is found.
    fn try_caps(&mut self, caps: Vec<u32>, work: u64) -> bool {
        // Starting again gives smaller moves, but a few rounds are better spent in going on.
        let mut grid = match size(self.problem) > HUGE && caps != self.caps {
            true => StartGrid::new(self.problem, &caps, &self.best),
            false => self.nearest(&caps),
        };
        let found = match (0..grid.chosen.len()).any(|job| grid.violates(job)) {
            false => Some(grid.chosen),
            true => match all_exactly(&mut grid, Goal::Any, EXACT_WORK.min(work / 4)) {
                Some(found) if found.is_proven || found.best.is_some() => found.best,
                _ => repair(&mut grid, &mut self.rng, work).then_some(grid.chosen),
            },
        };
        let Some(found) = found else { return false };
        (self.best, self.caps) = (found, caps);
        true
    }

    fn capped(&self, rows: impl IntoIterator<Item = (usize, u32)>) -> Vec<u32> {
        let mut caps = self.caps.clone();
        rows.into_iter().for_each(|(row, cap)| caps[row] = cap);
        caps
    }

    fn peak(&self, rows: &[usize]) -> u32 {
        let minutes = |job: usize| self.problem.jobs[job].choices[self.best[job]].minutes;
        days::peak(rows.iter().map(|row| &self.problem.rows[*row]), minutes).max(1)
    }

    /// The peak of these rows can be no lower, to judge by the fullest.
    fn bound(&self, rows: &[usize]) -> u32 {
        let mut rows: Vec<_> = rows.iter().map(|row| &self.problem.rows[*row]).collect();
        rows.sort_by_key(|row| std::cmp::Reverse(row.members.len()));
        let members = rows.first().map_or(1, |row| row.members.len().max(1));
        rows.truncate((MOST_MEMBERS_BOUNDED / members).clamp(1, MOST_ROWS_BOUNDED));
        rows.into_iter().map(|row| self.problem.peak_bound(row)).fold(1, u32::max)
    }

    /// Caps these rows together as low as it can, and returns that cap.
    fn lower(&mut self, rows: Vec<usize>) -> u32 {
        let mut low = self.bound(&rows);
        let mut high = self.peak(&rows);
        let all_at = |cap: u32| rows.iter().map(move |row| (*row, cap));
        // The bound is often the answer, so it is tried first.
        let mut cap = low;
        while low + worthwhile(high) <= high {
            match self.try_caps(self.capped(all_at(cap)), self.work) {
                true => high = self.peak(&rows),
                false => low = cap + 1,
            }
            cap = low.midpoint(high);
        }
        self.caps = self.capped(all_at(high));
        high
    }

    /// Caps each of these rows as near to `floor` as it can, halving a group that does not fit.
    fn lower_each(&mut self, rows: &[usize], floor: u32) {
        let problem = self.problem;
        let wanted = |row: &usize| (*row, problem.peak_bound(&problem.rows[*row]).max(floor));
        let mut all: Vec<(usize, u32)> = rows.iter().map(wanted).collect();
        all.retain(|(row, cap)| *cap < self.caps[*row]);
        // The fullest rows are the likely failures, so halving should soon separate them from the rest.
        all.sort_by_key(|(row, _)| problem.rows[*row].members.len());
        let mut groups = VecDeque::from_iter((!all.is_empty()).then_some(all));
        for attempt in 0..MOST_TRIES_FOR_DATES {
            let Some(group) = groups.pop_front() else { break };
            let work = if attempt == 0 { self.work / 2 } else { self.work / 16 };
            if self.try_caps(self.capped(group.iter().copied()), work) {
                continue;
            }
            match group[..] {
                [(row, cap)] if cap + 1 >= self.caps[row] => {}
                [(row, cap)] => groups.push_back(vec![(row, cap + 1)]),
                _ => groups.extend(group.chunks(group.len().div_ceil(2)).map(Vec::from)),
            }
        }
    }

    /// Small groups cannot undo a bad place for a frequent job, so it also starts again.
    fn cheapest(&mut self) -> StartGrid<'a> {
        let cost = |grid: &StartGrid| grid.cost(0..grid.chosen.len());
        let mut best = StartGrid::new(self.problem, &self.caps, &self.best);
        shorten(&mut best, &mut self.rng, self.work);
        let goal = Goal::CheaperThan(cost(&best));
        let Some(exact) = all_exactly(&mut best, goal, EXACT_WORK) else { return best };
        if let Some(chosen) = exact.best {
            best = StartGrid::new(self.problem, &self.caps, &chosen);
        }
        for _ in 0..if exact.is_proven { 0 } else { FRESH_STARTS } {
            let mut grid = self.nearest(&self.caps);
            if repair(&mut grid, &mut self.rng, self.work / FRESH_STARTS) {
                shorten(&mut grid, &mut self.rng, self.work / 2);
                best = std::cmp::min_by_key(best, grid, cost);
            }
        }
        best
    }
}

/// Jobs that shared a minute had no order. Where it costs nothing, they get that of the file.
fn follow_the_file(grid: &mut StartGrid) {
    const LARGEST_SORTED: usize = 60;
    let mut tied: BTreeMap<Minutes, Vec<usize>> = BTreeMap::new();
    for (index, job) in grid.problem.jobs.iter().enumerate() {
        tied.entry(job.original).or_default().push(index);
    }
    for jobs in tied.values().filter(|jobs| jobs.len() <= LARGEST_SORTED) {
        for (index, upper) in jobs.iter().enumerate() {
            for lower in &jobs[index + 1..] {
                if grid.choice(*upper).shift > grid.choice(*lower).shift {
                    exchange(grid, *upper, *lower);
                }
            }
        }
    }
}

/// Exchanges the minutes of two jobs, if the rules allow it.
fn exchange(grid: &mut StartGrid, one: usize, other: usize) {
    let taking_from = |job: usize, giver: usize| {
        let shift = grid.choice(giver).shift;
        grid.problem.jobs[job].choices.iter().position(|choice| choice.shift == shift)
    };
    let Some(exchanged) = taking_from(one, other).zip(taking_from(other, one)) else { return };
    let kept = (grid.chosen[one], grid.chosen[other]);
    for (first, second) in [exchanged, kept] {
        grid.remove(one);
        grid.remove(other);
        grid.place(one, first);
        grid.place(other, second);
        if !grid.violates(one) && !grid.violates(other) {
            return;
        }
    }
}
