//! Where in its window each job starts.
//!
//! A job's first choice is its offset minute. It moves only to do better on these, in order: off
//! `avoid`, its own quiet hours and the round minutes; no pool over its size; no two starts in one
//! minute; least overlap between jobs that declare `takes`. One of a crowd may also stay in its
//! lane when its first choice has as much overlap. The result depends on the jobs alone, not on
//! their order or the date.

mod board;
mod budget;
mod choice;
mod cluster;
mod crowd;
mod lanes;
mod mend;
mod search;
mod shortfall;
mod strain;
mod timeline;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use board::{Board, Load, Piece, Seats};
use choice::{Budgets, Choice};
use shortfall::Outcome;
pub use shortfall::Shortfall;
use timeline::{Counts, DAY, Timeline};

use crate::job::{Job, Pool};
use crate::name::PoolName;
use crate::schedule::{Footprint, Schedule, Seed, Timing, Window};
use crate::zone::Zone;

/// As [`place_in_zone`], taking the zone that most of the jobs are in for the file's.
pub fn place(jobs: &mut [Job], avoid: &[Schedule]) -> Vec<Shortfall> {
    let mut zones: BTreeMap<&str, (usize, &Zone)> = BTreeMap::new();
    for job in &*jobs {
        zones.entry(job.zone().name()).or_insert((0, job.zone())).0 += 1;
    }
    let commonest = zones.into_values().max_by_key(|(count, _)| *count);
    let zone = commonest.map_or_else(Zone::utc, |(_, zone)| zone.clone());
    place_in_zone(jobs, avoid, &zone)
}

/// As [`place_salted`], for a file with no salt.
pub fn place_in_zone(jobs: &mut [Job], avoid: &[Schedule], zone: &Zone) -> Vec<Shortfall> {
    place_salted(jobs, avoid, zone, None)
}

/// Sets the place of every window in `jobs`, and says what could not be achieved. `avoid` is read,
/// and times are reported, in `zone`.
pub fn place_salted(
    jobs: &mut [Job],
    avoid: &[Schedule],
    zone: &Zone,
    salt: Option<&str>,
) -> Vec<Shortfall> {
    if !timings(jobs).any(|(_, _, timing)| timing.movable().is_some()) {
        return Vec::new();
    }
    let mut puzzle = Puzzle::new(jobs, avoid, zone);
    let places = puzzle.solve(Seed::of_salt(salt));
    let Puzzle { board, fixed, clusters, .. } = puzzle;
    let (pieces, places) = (&clusters.into_iter().flatten().collect::<Vec<_>>(), &places);
    let shortfalls =
        Outcome { jobs, zone, board: &board, fixed: &fixed, pieces, places }.shortfalls();
    for (piece, place) in pieces.iter().zip(places) {
        jobs[piece.job].timings[piece.timing].move_to(piece.opens + *place as u32);
    }
    shortfalls
}

/// Every timing, after the index of its job and its own.
fn timings(jobs: &[Job]) -> impl Iterator<Item = (usize, usize, &Timing)> {
    jobs.iter().enumerate().flat_map(|(job, Job { timings, .. })| {
        timings.iter().enumerate().map(move |(index, timing)| (job, index, timing))
    })
}

/// A timing that is never moved.
struct Fixed {
    job: usize,
    footprint: Footprint,
    load: Load,
}

/// A board with the fixed load on it, and the pieces in the order in which they get to choose.
struct Puzzle<'a> {
    jobs: &'a [Job],
    zone: &'a Zone,
    board: Board,
    fixed: Vec<Fixed>,
    clusters: Vec<Vec<Piece>>,
}

impl<'a> Puzzle<'a> {
    fn new(jobs: &'a [Job], avoid: &[Schedule], zone: &'a Zone) -> Self {
        let pools = contested_pools(jobs);
        let (mut movable, mut fixed) = (Vec::new(), Vec::new());
        for (job, index, timing) in timings(jobs) {
            let load = |second| load(&jobs[job], timing, second, &pools);
            if let Some((window, first_choice)) = timing.movable() {
                movable.push((job, index, window, first_choice, load(0)));
            } else if let Some(footprint) = timing.footprint() {
                fixed.push(Fixed { job, load: load(footprint.second), footprint });
            }
        }
        // Those with the least room choose first.
        movable.sort_unstable_by_key(|&(job, index, window, _, load)| {
            (window.minutes().len(), Reverse(load.length), &jobs[job].name, index)
        });

        let avoided: Vec<Footprint> =
            avoid.iter().filter_map(|schedule| Footprint::of_avoided(schedule, zone)).collect();
        let footprints = avoided.iter().chain(fixed.iter().map(|fixed| &fixed.footprint));
        let windows = movable.iter().flat_map(|(job, _, window, ..)| {
            let all = jobs[*job].quiet_hours.windows().iter().chain([window]);
            all.map(|window| (jobs[*job].zone(), window.weekdays()))
        });
        let timeline = Timeline::new(windows.chain(footprints.map(|at| (&at.zone, at.weekdays))));

        let mut unwanted = Vec::new();
        let mut known: BTreeMap<(&[Window], &str), usize> = BTreeMap::new();
        let pieces = movable.into_iter().map(|(job, timing, window, first_choice, load)| {
            let (zone, quiet) = (jobs[job].zone(), jobs[job].quiet_hours.windows());
            let unwanted = *known.entry((quiet, zone.name())).or_insert_with(|| {
                unwanted.push(unwanted_minutes(&timeline, &avoided, quiet, zone));
                unwanted.len() - 1
            });
            let minutes = window.minutes();
            Piece {
                job,
                timing,
                opens: minutes.start,
                places: minutes.len(),
                first_choice: (first_choice - minutes.start) as usize,
                seed: jobs[job].timings[timing].seed(),
                openings: timeline.cells(zone, window.weekdays(), minutes.start),
                unwanted,
                load,
            }
        });
        let clusters = cluster::split(pieces.collect());

        let seats =
            |pool: &Pool| Seats { pool: pool.clone(), taken: timeline.counts(), conceded: None };
        let seats = pools.into_iter().map(seats).collect();
        let mut board = Board::new(timeline, unwanted, seats);
        fixed.iter().for_each(|fixed| add_fixed(&mut board, fixed));
        Self { jobs, zone, board, fixed, clusters }
    }

    /// The place of each piece, cluster after cluster. They are all on the board afterwards.
    fn solve(&mut self, salt: Seed) -> Vec<usize> {
        let Self { jobs, zone, board, clusters, .. } = self;
        let (mut left, mut all) = (Budgets::FOR_A_FILE, Vec::new());
        for (index, pieces) in clusters.iter().enumerate() {
            let is_last_cluster = index + 1 == clusters.len();
            all.extend(
                Choice { jobs, zone, board, pieces, salt, is_last_cluster }.places(&mut left),
            );
        }
        all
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

fn add_fixed(board: &mut Board, Fixed { footprint, load, .. }: &Fixed) {
    let (starts, runs) = (!footprint.fills_the_day(), !footprint.drifts);
    if !starts && !load.declares_takes && load.pool.is_none() {
        return;
    }
    for (start, length) in board.timeline.stretches(footprint, load.length) {
        if starts {
            board.starts.change((start, 1), 1);
        }
        if runs {
            board.occupy(*load, (start, length), 1);
        }
    }
}

#[cfg(test)]
mod tests;
