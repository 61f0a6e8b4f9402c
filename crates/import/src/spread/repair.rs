//! Local search for any placement under a cap. Each offending job steps to where it offends least;
//! an offence that lasts weighs more each round, until something else gives way to it.

use fastrand::Rng;

use super::board::Board;
use super::problem::{Choice, each};

struct Weights {
    rows: Vec<[u32; 60]>,
    fences: Vec<u32>,
}

/// Whether it removed every offence within `work`.
pub fn repair(board: &mut Board, rng: &mut Rng, work: u64) -> bool {
    let problem = board.problem;
    let mut weights =
        Weights { rows: vec![[1; 60]; problem.rows.len()], fences: vec![1; problem.fences] };
    let mut jobs: Vec<usize> = (0..problem.jobs.len()).collect();
    let stop_at = board.work + work;
    while board.work < stop_at {
        rng.shuffle(&mut jobs);
        let mut is_clean = true;
        for job in &jobs {
            if board.offends(*job) {
                is_clean = false;
                step(board, *job, &weights, rng);
            }
        }
        if is_clean {
            return true;
        }
        for (row, weights) in board.rows.iter().zip(&mut weights.rows) {
            each(row.passed).for_each(|minute| weights[minute] += 1);
        }
        for (fence, weight) in weights.fences.iter_mut().enumerate() {
            *weight += u32::from(board.is_broken(fence));
        }
        board.work += (problem.rows.len() + problem.fences) as u64;
    }
    false
}

fn step(board: &mut Board, job: usize, weights: &Weights, rng: &mut Rng) {
    let rules = &board.problem.jobs[job];
    board.lift(job);
    let mut pressure = [0_u64; 60];
    for row in &rules.rows {
        let full = board.rows[*row].reached & rules.reach;
        each(full).for_each(|minute| pressure[minute] += u64::from(weights.rows[*row][minute]));
        board.work += u64::from(full.count_ones());
    }
    for (fence, side) in &rules.fences {
        let closed = board.fenced_off(*fence, *side) & rules.reach;
        each(closed).for_each(|minute| pressure[minute] += u64::from(weights.fences[*fence]));
        board.work += u64::from(closed.count_ones());
    }
    // Ties mostly go to the smaller move, and now and then to chance, which breaks cycles.
    let by_chance = rng.u8(..8) == 0;
    let rank = |(_, choice): &(usize, &Choice)| {
        let offence: u64 = each(choice.minutes).map(|minute| pressure[minute]).sum();
        (offence, if by_chance && offence > 0 { rng.u32(..) } else { choice.cost })
    };
    let best = rules.choices.iter().enumerate().min_by_key(rank).map_or(0, |(index, _)| index);
    board.work += rules.choices.len() as u64 * u64::from(rules.original.count_ones() + 1);
    board.place(job, best);
}
