//! Jobs placed on their minutes, kept so that asking where one more fits is quick.

use super::problem::{AFTER, BEFORE, Choice, Minutes, Problem, each};

/// Starts in each minute, and the minutes that have reached or passed `limit`.
#[derive(Clone)]
pub struct Tally {
    starts: [u32; 60],
    limit: u32,
    pub reached: Minutes,
    pub passed: Minutes,
}

impl Tally {
    fn new(limit: u32) -> Self {
        Self { starts: [0; 60], limit, reached: 0, passed: 0 }
    }

    fn add(&mut self, minutes: Minutes, change: i32) {
        self.reached &= !minutes;
        self.passed &= !minutes;
        for minute in each(minutes) {
            let starts = self.starts[minute].wrapping_add_signed(change);
            self.starts[minute] = starts;
            self.reached |= u64::from(starts >= self.limit) << minute;
            self.passed |= u64::from(starts > self.limit) << minute;
        }
    }
}

pub struct Board<'a> {
    pub problem: &'a Problem,
    /// For each job, the index of its choice; stale while the job is lifted.
    pub chosen: Vec<usize>,
    pub rows: Vec<Tally>,
    fences: Vec<[Tally; 2]>,
    /// Steps taken. The search is bounded by these and never by a clock, so it repeats exactly.
    pub work: u64,
}

impl<'a> Board<'a> {
    /// `caps` has the most starts allowed in a minute of each row.
    pub fn new(problem: &'a Problem, caps: &[u32], chosen: &[usize]) -> Self {
        let mut board = Self {
            problem,
            chosen: chosen.into(),
            rows: caps.iter().copied().map(Tally::new).collect(),
            fences: vec![[Tally::new(1), Tally::new(1)]; problem.fences],
            work: 0,
        };
        (0..chosen.len()).for_each(|job| board.count(job, 1));
        board
    }

    pub fn choice(&self, job: usize) -> Choice {
        self.problem.jobs[job].choices[self.chosen[job]]
    }

    pub fn cost(&self, jobs: impl IntoIterator<Item = usize>) -> u32 {
        jobs.into_iter().map(|job| self.choice(job).cost).sum()
    }

    pub fn place(&mut self, job: usize, choice: usize) {
        self.chosen[job] = choice;
        self.count(job, 1);
    }

    pub fn lift(&mut self, job: usize) {
        self.count(job, -1);
    }

    fn count(&mut self, job: usize, change: i32) {
        let minutes = self.choice(job).minutes;
        let job = &self.problem.jobs[job];
        job.rows.iter().for_each(|row| self.rows[*row].add(minutes, change));
        job.fences.iter().for_each(|(fence, side)| self.fences[*fence][*side].add(minutes, change));
        let tallies = (job.rows.len() + job.fences.len() + 1) as u64;
        self.work += tallies * u64::from(minutes.count_ones() + 1);
    }

    /// The minutes that the jobs across a fence rule out for one on this side.
    pub fn fenced_off(&self, fence: usize, side: usize) -> Minutes {
        match self.fences[fence][if side == BEFORE { AFTER } else { BEFORE }].reached {
            0 => 0,
            across if side == BEFORE => Minutes::MAX << across.trailing_zeros(),
            across => Minutes::MAX >> across.leading_zeros(),
        }
    }

    fn ruled_out(&mut self, job: usize, by_row: impl Fn(&Tally) -> Minutes) -> Minutes {
        let job = &self.problem.jobs[job];
        self.work += (job.rows.len() + job.fences.len() + job.choices.len()) as u64;
        let by_fences = job.fences.iter().map(|(fence, side)| self.fenced_off(*fence, *side));
        let by_rows = job.rows.iter().map(|row| by_row(&self.rows[*row]));
        by_fences.chain(by_rows).fold(0, |all, some| all | some)
    }

    /// The minutes where a lifted job may not start.
    pub fn blocked(&mut self, job: usize) -> Minutes {
        self.ruled_out(job, |row| row.reached)
    }

    /// Whether a placed job is part of a pile-up or out of order.
    pub fn offends(&mut self, job: usize) -> bool {
        self.ruled_out(job, |row| row.passed) & self.choice(job).minutes != 0
    }

    pub fn is_broken(&self, fence: usize) -> bool {
        self.fences[fence][BEFORE].reached & self.fenced_off(fence, BEFORE) != 0
    }
}
