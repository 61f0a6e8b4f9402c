//! Making the moves smaller while the peak stays as it is.

use fastrand::Rng;

use super::board::Board;
use super::exact::{self, Goal};

const WORK_FOR_A_GROUP: u64 = 20_000;
const LARGEST_GROUP: usize = 10;
const MOST_IDLE_ROUNDS: u32 = 12;

/// Places small groups of neighbours afresh, each as cheaply as it can, until that stops helping.
pub fn shorten(board: &mut Board, rng: &mut Rng, work: u64) {
    step_back(board, work);
    let stop_at = board.work + work;
    let mut idle_rounds = 0;
    while idle_rounds < MOST_IDLE_ROUNDS && board.work < stop_at {
        let mut displaced: Vec<usize> =
            (0..board.chosen.len()).filter(|job| board.chosen[*job] > 0).collect();
        rng.shuffle(&mut displaced);
        idle_rounds += 1;
        for seed in displaced {
            if board.work < stop_at && regroup(board, seed, rng) {
                idle_rounds = 0;
            }
        }
    }
    step_back(board, work);
}

/// Afterwards no job could come nearer on its own, unless `work` ran out.
fn step_back(board: &mut Board, work: u64) {
    let stop_at = board.work + work;
    let mut has_moved = true;
    while std::mem::take(&mut has_moved) && board.work < stop_at {
        for (job, rules) in board.problem.jobs.iter().enumerate() {
            let before = board.chosen[job];
            if before > 0 {
                board.lift(job);
                let blocked = board.blocked(job);
                let nearest = rules.choices.iter().position(|choice| choice.minutes & blocked == 0);
                board.place(job, nearest.unwrap_or(before));
                has_moved |= board.chosen[job] < before;
            }
        }
    }
}

/// Whether it made the moves smaller. A placement that is only as good is taken too, for variety.
fn regroup(board: &mut Board, seed: usize, rng: &mut Rng) -> bool {
    let group = neighbours(board, seed, rng);
    let before = board.cost(group.iter().copied());
    let found = exact::search(board, &group, Goal::CheaperThan(before + 1), WORK_FOR_A_GROUP);
    for (job, choice) in group.iter().zip(found.best.unwrap_or_default()) {
        board.lift(*job);
        board.place(*job, choice);
    }
    board.cost(group) < before
}

/// `seed`, jobs that stand where it would rather be, and others within reach of those.
fn neighbours(board: &mut Board, seed: usize, rng: &mut Rng) -> Vec<usize> {
    const TRIES: u64 = 200;
    let problem = board.problem;
    let wanted = problem.jobs[seed].choices[rng.usize(..=board.chosen[seed])].minutes;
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
            && board.choice(*other).minutes & within != 0
            && !group.contains(other)
        {
            group.push(*other);
        }
    }
    board.work += TRIES * 8;
    rng.shuffle(&mut group);
    group
}
