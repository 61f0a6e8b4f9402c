//! Making the moves smaller while the peak stays as it is.

use fastrand::Rng;

use super::exact::{self, Goal};
use super::grid::StartGrid;

const WORK_FOR_A_GROUP: u64 = 20_000;
const LARGEST_GROUP: usize = 10;
const MOST_IDLE_ROUNDS: u32 = 12;

/// Places small groups of neighbours again, each as cheaply as it can, until that stops helping.
pub fn shorten(grid: &mut StartGrid, rng: &mut Rng, work: u64) {
    step_back(grid, work);
    let stop_at = grid.work + work;
    let mut idle_rounds = 0;
    while idle_rounds < MOST_IDLE_ROUNDS && grid.work < stop_at {
        let mut displaced: Vec<usize> =
            (0..grid.chosen.len()).filter(|job| grid.chosen[*job] > 0).collect();
        rng.shuffle(&mut displaced);
        idle_rounds += 1;
        for seed in displaced {
            if grid.work < stop_at && regroup(grid, seed, rng) {
                idle_rounds = 0;
            }
        }
    }
    step_back(grid, work);
}

/// Afterwards no job could come nearer on its own, unless `work` ran out.
fn step_back(grid: &mut StartGrid, work: u64) {
    let stop_at = grid.work + work;
    let mut has_moved = true;
    while std::mem::take(&mut has_moved) && grid.work < stop_at {
        for (job, rules) in grid.problem.jobs.iter().enumerate() {
            let before = grid.chosen[job];
            if before > 0 {
                grid.remove(job);
                let blocked = grid.blocked(job);
                let nearest = rules.choices.iter().position(|choice| choice.minutes & blocked == 0);
                grid.place(job, nearest.unwrap_or(before));
                has_moved |= grid.chosen[job] < before;
            }
        }
    }
}

/// Whether it made the moves smaller. A placement that is only as good is taken too, for variety.
fn regroup(grid: &mut StartGrid, seed: usize, rng: &mut Rng) -> bool {
    let group = neighbours(grid, seed, rng);
    let before = grid.cost(group.iter().copied());
    let found = exact::search(grid, &group, Goal::CheaperThan(before + 1), WORK_FOR_A_GROUP);
    for (job, choice) in group.iter().zip(found.best.unwrap_or_default()) {
        grid.remove(*job);
        grid.place(*job, choice);
    }
    grid.cost(group) < before
}

/// `seed`, the jobs that occupy its better minutes, and others within reach of those.
fn neighbours(grid: &mut StartGrid, seed: usize, rng: &mut Rng) -> Vec<usize> {
    const TRIES: u64 = 200;
    let problem = grid.problem;
    let wanted = problem.jobs[seed].choices[rng.usize(..=grid.chosen[seed])].minutes;
    let size = rng.usize(3..=LARGEST_GROUP);
    let mut group = vec![seed];
    for attempt in 0..TRIES {
        let (near, within) = match rng.choice(&group).filter(|_| attempt >= TRIES / 2) {
            Some(job) => (*job, problem.jobs[*job].reach),
            None => (seed, wanted),
        };
        let row = rng.choice(&problem.jobs[near].rows).map(|row| &problem.rows[*row]);
        if let Some(other) = row.and_then(|row| rng.choice(&row.members))
            && group.len() < size
            && problem.jobs[*other].choices.len() > 1
            && grid.choice(*other).minutes & within != 0
            && !group.contains(other)
        {
            group.push(*other);
        }
    }
    grid.work += TRIES * 8;
    rng.shuffle(&mut group);
    group
}
