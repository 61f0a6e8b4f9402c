//! Where in its window each job starts.
//!
//! A job's first choice is its offset minute. It moves only to do better on these, in order: off
//! `avoid`, its own quiet hours and the round minutes; no pool over its size; no two starts in one
//! minute; least overlap between jobs that declare `takes`. The result depends on the jobs alone,
//! not on their order or the date. A job's followers move with it, and count as its load.

mod cluster;
mod followers;
mod grid;
mod repack;
mod search;
mod shortfall;
mod timeline;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use followers::{Chains, FollowerRun};
use grid::{FixedJob, Load, LoadGrid, MovableJob, Seats, length_of};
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
/// How often the windows are placed again when there is no room for a join after every leader.
const JOIN_ROUNDS: usize = 3;

/// Sets the place of every window in `jobs`, and says what could not be achieved. `avoid` is read,
/// and times are reported, in `zone`.
pub fn place(jobs: &mut [Job], avoid: &[Schedule], zone: &Zone) -> Vec<Shortfall> {
    if !timings(jobs).any(|(_, _, timing)| timing.movable().is_some()) {
        return Vec::new();
    }
    // First there is room for a join after each of its leaders, whichever turns out to end last.
    let shortfalls = arrange(jobs, avoid, zone, &Chains::of(jobs), Placement::solve);
    if !jobs.iter().any(|job| job.after.is_join())
        || !shortfalls.iter().any(Shortfall::is_of_a_pool)
    {
        return shortfalls;
    }
    let mut best: Option<(u64, Vec<Vec<Timing>>, Vec<Shortfall>)> = None;
    for round in 0..=JOIN_ROUNDS {
        let (chains, placed) = (Chains::by_last_leader(jobs), placed_timings(jobs));
        let mut over = 0;
        let shortfalls = arrange(jobs, avoid, zone, &chains, |placement| {
            let places = placement.keep(&placed);
            over = placement.grid.minutes_over();
            places
        });
        if best.as_ref().is_none_or(|(least, ..)| over < *least) {
            best = Some((over, placed, shortfalls));
        }
        if over == 0 || round == JOIN_ROUNDS {
            break;
        }
        // Moving the leaders may change which of them ends last, so the result is judged afresh.
        arrange(jobs, avoid, zone, &chains, Placement::solve);
    }
    let Some((_, placed, shortfalls)) = best else { return shortfalls };
    jobs.iter_mut().zip(placed).for_each(|(job, timings)| job.timings = timings);
    shortfalls
}

fn placed_timings(jobs: &[Job]) -> Vec<Vec<Timing>> {
    jobs.iter().map(|job| job.timings.clone()).collect()
}

/// Moves each window to the place that `choose` gives it.
fn arrange(
    jobs: &mut [Job],
    avoid: &[Schedule],
    zone: &Zone,
    chains: &Chains,
    choose: impl FnOnce(&mut Placement) -> Vec<usize>,
) -> Vec<Shortfall> {
    let mut placement = Placement::new(jobs, chains, avoid, zone);
    let places = choose(&mut placement);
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
    fn new(jobs: &[Job], chains: &Chains, avoid: &[Schedule], zone: &Zone) -> Self {
        let pools = contested_pools(jobs, chains);
        let (mut windowed, mut fixed) = (Vec::new(), Vec::new());
        for (job, index, timing) in timings(jobs) {
            let load = |second| loads(jobs, job, lasts(&jobs[job], timing, second), chains, &pools);
            if let Some((window, first_choice)) = timing.movable() {
                windowed.push((job, index, window, first_choice, load(0)));
            } else if let Some(footprint) = timing.footprint() {
                fixed.push(FixedJob { loads: load(footprint.second), footprint });
            }
        }
        // The narrowest windows are placed first.
        windowed.sort_unstable_by_key(|&(job, index, window, _, ref loads)| {
            (window.minutes().len(), Reverse(length_of(loads)), &jobs[job].name, index)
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
        let movables = windowed.into_iter().map(|(job, timing, window, first_choice, loads)| {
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
                loads,
            }
        });
        let clusters = cluster::split(movables.collect());

        let seats = |pool: &Pool| Seats { pool: pool.clone(), taken: timeline.counts() };
        let seats = pools.into_iter().map(seats).collect();
        let mut grid = LoadGrid::new(timeline, unwanted, seats);
        fixed.iter().for_each(|fixed| add_fixed(&mut grid, fixed));
        Self { grid, fixed, clusters }
    }

    /// As [`Self::solve`], but each job stays where `placed` has it.
    fn keep(&mut self, placed: &[Vec<Timing>]) -> Vec<usize> {
        let keep = |movable: &MovableJob| {
            let minute = placed[movable.job][movable.timing].placed_minute();
            let place = minute.map_or(movable.first_choice, |it| (it - movable.opens) as usize);
            self.grid.put(movable, place);
            place
        };
        self.clusters.iter().flatten().map(keep).collect()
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
fn contested_pools<'a>(jobs: &'a [Job], chains: &Chains) -> Vec<&'a Pool> {
    let mut users: BTreeMap<&PoolName, (&Pool, usize)> = BTreeMap::new();
    for (index, job) in jobs.iter().enumerate().filter(|(_, job)| !job.timings.is_empty()) {
        let followers = chains.runs_after(jobs, index, Duration::ZERO).into_iter().map(|it| it.job);
        for pool in [index].into_iter().chain(followers).filter_map(|it| jobs[it].pool.as_ref()) {
            users.entry(&pool.name).or_insert((pool, 0)).1 += job.timings.len();
        }
    }
    let contested = users.into_values().filter(|(pool, users)| *users > pool.size.get() as usize);
    contested.map(|(pool, _)| pool).collect()
}

/// From the top of its minute to the end of a run that starts at `second` of it, or as much later
/// as jitter can make it.
fn lasts(job: &Job, timing: &Timing, second: u32) -> Duration {
    let start = Duration::from_secs(second.into()).saturating_add(timing.longest_delay());
    job.takes.map_or(Duration::ZERO, |takes| start.saturating_add(takes))
}

/// The load of a run of `head`, and then those of its followers.
fn loads(
    jobs: &[Job],
    head: usize,
    lasts: Duration,
    chains: &Chains,
    pools: &[&Pool],
) -> Vec<Load> {
    let find = |pool: &Pool| pools.binary_search_by_key(&&pool.name, |known| &known.name).ok();
    let length = lasts.as_millis().div_ceil(60_000).clamp(1, DAY as u128) as usize;
    let own = FollowerRun { job: head, offset: 0, length, beside: 0 };
    let load = |FollowerRun { job, offset, length, beside }| Load {
        job,
        offset,
        length,
        beside,
        declares_takes: jobs[job].takes.is_some(),
        pool: jobs[job].pool.as_ref().and_then(find),
    };
    let followers = chains.runs_after(jobs, head, lasts).into_iter().map(load);
    [load(own)]
        .into_iter()
        .chain(followers.filter(|it| it.declares_takes || it.pool.is_some()))
        .collect()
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

fn add_fixed(grid: &mut LoadGrid, FixedJob { footprint, loads }: &FixedJob) {
    if !footprint.fills_the_day() {
        grid.timeline.stretches(footprint, 1).for_each(|start| grid.starts.change(start, 1));
    }
    let takes_room = |load: &&Load| load.declares_takes || load.pool.is_some();
    for load in loads.iter().filter(takes_room).filter(|_| !footprint.drifts) {
        grid.timeline.stretches(footprint, load.length).for_each(|run| grid.occupy(*load, run, 1));
    }
}

#[cfg(test)]
mod tests;
