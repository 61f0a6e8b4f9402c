//! Local search for any placement under a cap. Each job moves to where it has the fewest violations.
//! A violation that remains gets a higher weight each round, until another job moves.

use fastrand::Rng;

use super::grid::StartGrid;
use super::minutes::each;
use super::problem::Choice;

struct Weights {
    rows: Vec<[u32; 60]>,
    barriers: Vec<u32>,
}

/// Whether it removed every violation within `work`.
pub fn repair(grid: &mut StartGrid, rng: &mut Rng, work: u64) -> bool {
    let problem = grid.problem;
    let mut weights =
        Weights { rows: vec![[1; 60]; problem.rows.len()], barriers: vec![1; problem.barriers] };
    let mut jobs: Vec<usize> = (0..problem.jobs.len()).collect();
    let stop_at = grid.work + work;
    while grid.work < stop_at {
        rng.shuffle(&mut jobs);
        let mut is_clean = true;
        for job in &jobs {
            if grid.violates(*job) {
                is_clean = false;
                step(grid, *job, &weights, rng);
            }
        }
        if is_clean {
            return true;
        }
        for (row, weights) in grid.rows.iter().zip(&mut weights.rows) {
            each(row.passed).for_each(|minute| weights[minute] += 1);
        }
        for (barrier, weight) in weights.barriers.iter_mut().enumerate() {
            *weight += u32::from(grid.is_broken(barrier));
        }
        grid.work += (problem.rows.len() + problem.barriers) as u64;
    }
    false
}

fn step(grid: &mut StartGrid, job: usize, weights: &Weights, rng: &mut Rng) {
    let rules = &grid.problem.jobs[job];
    grid.remove(job);
    let mut pressure = [0_u64; 60];
    for row in &rules.rows {
        let full = grid.rows[*row].reached & rules.reach;
        each(full).for_each(|minute| pressure[minute] += u64::from(weights.rows[*row][minute]));
        grid.work += u64::from(full.count_ones());
    }
    for (barrier, side) in &rules.barriers {
        let closed = grid.excluded_by_order(*barrier, *side) & rules.reach;
        each(closed).for_each(|minute| pressure[minute] += u64::from(weights.barriers[*barrier]));
        grid.work += u64::from(closed.count_ones());
    }
    // Ties mostly go to the smaller move, and are sometimes random, which breaks cycles.
    let by_chance = rng.u8(..8) == 0;
    let rank = |(_, choice): &(usize, &Choice)| {
        let violation: u64 = each(choice.minutes).map(|minute| pressure[minute]).sum();
        (violation, if by_chance && violation > 0 { rng.u32(..) } else { choice.cost })
    };
    let best = rules.choices.iter().enumerate().min_by_key(rank).map_or(0, |(index, _)| index);
    grid.work += rules.choices.len() as u64 * u64::from(rules.original.count_ones() + 1);
    grid.place(job, best);
}
