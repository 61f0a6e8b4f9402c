//! Where in its window each job starts.
//!
//! A job's first choice is its offset minute. It moves only to do better on these, in order: off
//! `avoid`, its own quiet hours and the round minutes; no pool over its size; no two starts in one
//! minute; least overlap between jobs that declare `takes`. The result depends on the jobs alone,
//! not on their order or the date.

mod cluster;
mod grid;
mod repack;
mod search;
mod shortfall;
mod timeline;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use grid::{FixedJob, Load, LoadGrid, MovableJob, Seats};
use search::Search;
use shortfall::Outcome;
pub use shortfall::Shortfall;
use timeline::{Counts, DAY, Timeline};

use crate::model::job::{Job, Pool};
use crate::model::name::PoolName;
use crate::model::schedule::{Footprint, Schedule, Timing, Window};
use crate::model::zone::Zone;

/// How many minutes the repacking of one file may examine. It bounds the time that a large or
/// overloaded file takes, and is the same on every machine.
const REPACK_BUDGET: usize = 3_000_000;

/// Sets the place of every window in `jobs`, and says what could not be achieved. `avoid` is read,
/// and times are reported, in `zone`.
pub fn place(jobs: &mut [Job], avoid: &[Schedule], zone: &Zone) -> Vec<Shortfall> {
    if !timings(jobs).any(|(_, _, timing)| timing.movable().is_some()) {
        return Vec::new();
    }
    let mut placement = Placement::new(jobs, avoid, zone);
    let places = placement.solve();
    let Placement { grid, fixed, clusters } = placement;
    let (movables, places) = (&clusters.into_iter().flatten().collect::<Vec<_>>(), &places);
    let shortfalls =
        Outcome { jobs, zone, grid: &grid, fixed: &fixed, movables, places }.shortfalls();
    for (movable, place) in movables.iter().zip(places) {
        jobs[movable.job].timings[movable.timing].move_to(movable.opens + *place as u32);
    }
    shortfalls
}

/// Every timing, after the index of its job and its own.
fn timings(jobs: &[Job]) -> impl Iterator<Item = (usize, usize, &Timing)> {
    jobs.iter().enumerate().flat_map(|(job, Job { timings, .. })| {
        timings.iter().enumerate().map(move |(index, timing)| (job, index, timing))
    })
}

/// A grid that holds the fixed load, and the movable jobs in the order in which they are placed.
struct Placement {
    grid: LoadGrid,
    fixed: Vec<FixedJob>,
    clusters: Vec<Vec<MovableJob>>,
}

impl Placement {
    fn new(jobs: &[Job], avoid: &[Schedule], zone: &Zone) -> Self {
        let pools = contested_pools(jobs);
        let (mut windowed, mut fixed) = (Vec::new(), Vec::new());
        for (job, index, timing) in timings(jobs) {
            let load = |second| load(&jobs[job], timing, second, &pools);
            if let Some((window, first_choice)) = timing.movable() {
                windowed.push((job, index, window, first_choice, load(0)));
            } else if let Some(footprint) = timing.footprint() {
                fixed.push(FixedJob { job, load: load(footprint.second), footprint });
            }
        }
        // The narrowest windows are placed first.
        windowed.sort_unstable_by_key(|&(job, index, window, _, load)| {
            (window.minutes().len(), Reverse(load.length), &jobs[job].name, index)
        });

        let avoided: Vec<Footprint> =
            avoid.iter().filter_map(|schedule| Footprint::of_avoided(schedule, zone)).collect();
        let footprints = avoided.iter().chain(fixed.iter().map(|fixed| &fixed.footprint));
        let windows = windowed.iter().flat_map(|(job, _, window, ..)| {
            let all = jobs[*job].quiet_hours.windows().iter().chain([window]);
            all.map(|window| (jobs[*job].zone(), window.weekdays()))
        });
        let timeline = Timeline::new(windows.chain(footprints.map(|at| (&at.zone, at.weekdays))));

        let mut unwanted = Vec::new();
        let mut known: BTreeMap<(&[Window], &str), usize> = BTreeMap::new();
        let movables = windowed.into_iter().map(|(job, timing, window, first_choice, load)| {
            let (zone, quiet) = (jobs[job].zone(), jobs[job].quiet_hours.windows());
            let unwanted = *known.entry((quiet, zone.name())).or_insert_with(|| {
                unwanted.push(unwanted_minutes(&timeline, &avoided, quiet, zone));
                unwanted.len() - 1
            });
            let minutes = window.minutes();
            MovableJob {
                job,
                timing,
                opens: minutes.start,
                places: minutes.len(),
                first_choice: (first_choice - minutes.start) as usize,
                openings: timeline.cells(zone, window.weekdays(), minutes.start),
                unwanted,
                load,
            }
        });
        let clusters = cluster::split(movables.collect());

        let seats = |pool: &Pool| Seats { pool: pool.clone(), taken: timeline.counts() };
        let seats = pools.into_iter().map(seats).collect();
        let mut grid = LoadGrid::new(timeline, unwanted, seats);
        fixed.iter().for_each(|fixed| add_fixed(&mut grid, fixed));
        Self { grid, fixed, clusters }
    }

    /// The place of each movable job, in cluster order. They are all on the grid afterwards.
    fn solve(&mut self) -> Vec<usize> {
        let (mut budget, mut places) = (REPACK_BUDGET, Vec::new());
        for (index, cluster) in self.clusters.iter().enumerate() {
            // Half of the budget is kept for the clusters that follow.
            let share = if index + 1 == self.clusters.len() { budget } else { budget / 2 };
            let mut search = Search::start(&mut self.grid, cluster, share);
            search.repack();
            places.extend(search.places);
            budget = budget.saturating_sub(self.grid.work);
        }
        places
    }
}

/// The pools that have more users than seats, in name order.
fn contested_pools(jobs: &[Job]) -> Vec<&Pool> {
    let mut users: BTreeMap<&PoolName, (&Pool, usize)> = BTreeMap::new();
    for job in jobs {
        if let Some(pool) = &job.pool {
            users.entry(&pool.name).or_insert((pool, 0)).1 += job.timings.len();
        }
    }
    let contested = users.into_values().filter(|(pool, users)| *users > pool.size.get() as usize);
    contested.map(|(pool, _)| pool).collect()
}

/// A run that starts at `second` of its minute, or as much later as jitter can make it.
fn load(job: &Job, timing: &Timing, second: u32, pools: &[&Pool]) -> Load {
    let start = Duration::from_secs(second.into()).saturating_add(timing.longest_delay());
    let end = job.takes.map_or(Duration::ZERO, |takes| start.saturating_add(takes));
    let find = |pool: &Pool| pools.binary_search_by_key(&&pool.name, |known| &known.name).ok();
    Load {
        length: end.as_millis().div_ceil(60_000).clamp(1, DAY as u128) as usize,
        declares_takes: job.takes.is_some(),
        pool: job.pool.as_ref().and_then(find),
    }
}

fn unwanted_minutes(
    timeline: &Timeline,
    avoided: &[Footprint],
    quiet: &[Window],
    zone: &Zone,
) -> Counts {
    let quiet: Vec<Footprint> =
        quiet.iter().map(|window| Footprint::of_whole(window, zone)).collect();
    let mut counts = timeline.counts();
    for footprint in avoided.iter().chain(&quiet) {
        timeline.stretches(footprint, 1).for_each(|minute| counts.change(minute, 1));
    }
    counts
}

fn add_fixed(grid: &mut LoadGrid, FixedJob { footprint, load, .. }: &FixedJob) {
    let (starts, runs) = (!footprint.fills_the_day(), !footprint.drifts);
    if !starts && !load.declares_takes && load.pool.is_none() {
        return;
    }
    for (start, length) in grid.timeline.stretches(footprint, load.length) {
        if starts {
            grid.starts.change((start, 1), 1);
        }
        if runs {
            grid.occupy(*load, (start, length), 1);
        }
    }
}

#[cfg(test)]
mod tests;
