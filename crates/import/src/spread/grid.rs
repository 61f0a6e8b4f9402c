//! Jobs placed on their minutes, indexed to find free minutes quickly.

use super::minutes::{Minutes, each};
use super::problem::{AFTER, BEFORE, Choice, Problem};

/// Starts in each minute, and the minutes that have reached or passed `limit`.
#[derive(Clone)]
pub struct StartCounts {
    starts: [u32; 60],
    limit: u32,
    pub reached: Minutes,
    pub passed: Minutes,
}

impl StartCounts {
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

pub struct StartGrid<'a> {
    pub problem: &'a Problem,
    /// For each job, the index of its choice; stale while the job is removed.
    pub chosen: Vec<usize>,
    pub rows: Vec<StartCounts>,
    barriers: Vec<[StartCounts; 2]>,
    /// Steps taken. The search is bounded by these and never by a clock, so it repeats exactly.
    pub work: u64,
}

impl<'a> StartGrid<'a> {
    /// `caps` has the most starts allowed in a minute of each row.
    pub fn new(problem: &'a Problem, caps: &[u32], chosen: &[usize]) -> Self {
        let mut grid = Self {
            problem,
            chosen: chosen.into(),
            rows: caps.iter().copied().map(StartCounts::new).collect(),
            barriers: vec![[StartCounts::new(1), StartCounts::new(1)]; problem.barriers],
            work: 0,
        };
        (0..chosen.len()).for_each(|job| grid.count(job, 1));
        grid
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

    pub fn remove(&mut self, job: usize) {
        self.count(job, -1);
    }

    fn count(&mut self, job: usize, change: i32) {
        let minutes = self.choice(job).minutes;
        let job = &self.problem.jobs[job];
        job.rows.iter().for_each(|row| self.rows[*row].add(minutes, change));
        job.barriers
            .iter()
            .for_each(|(barrier, side)| self.barriers[*barrier][*side].add(minutes, change));
        let tallies = (job.rows.len() + job.barriers.len() + 1) as u64;
        self.work += tallies * u64::from(minutes.count_ones() + 1);
    }

    /// The minutes that the jobs across a barrier rule out for one on this side.
    pub fn excluded_by_order(&self, barrier: usize, side: usize) -> Minutes {
        match self.barriers[barrier][if side == BEFORE { AFTER } else { BEFORE }].reached {
            0 => 0,
            across if side == BEFORE => Minutes::MAX << across.trailing_zeros(),
            across => Minutes::MAX >> across.leading_zeros(),
        }
    }

    fn ruled_out(&mut self, job: usize, by_row: impl Fn(&StartCounts) -> Minutes) -> Minutes {
        let job = &self.problem.jobs[job];
        self.work += (job.rows.len() + job.barriers.len() + job.choices.len()) as u64;
        let by_fences =
            job.barriers.iter().map(|(barrier, side)| self.excluded_by_order(*barrier, *side));
        let by_rows = job.rows.iter().map(|row| by_row(&self.rows[*row]));
        by_fences.chain(by_rows).fold(0, |all, some| all | some)
    }

    /// The minutes where a removed job may not start.
    pub fn blocked(&mut self, job: usize) -> Minutes {
        self.ruled_out(job, |row| row.reached)
    }

    /// Whether a placed job is in a minute over its cap, or out of order.
    pub fn violates(&mut self, job: usize) -> bool {
        self.ruled_out(job, |row| row.passed) & self.choice(job).minutes != 0
    }

    pub fn is_broken(&self, barrier: usize) -> bool {
        self.barriers[barrier][BEFORE].reached & self.excluded_by_order(barrier, BEFORE) != 0
    }
}
