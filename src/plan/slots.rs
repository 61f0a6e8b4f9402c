//! Each job's slots, and which of them need to be played together.
//!
//! Jobs that never have to wait start when they are due and touch no other job. Leaving them out of
//! the playback is what makes a year of an imported crontab quick.

use std::collections::BTreeMap;

use jiff::Timestamp;
use offpeak_core::clock::{after, before};
use offpeak_core::job::{Job, Overlap};
use offpeak_core::period::Period;
use offpeak_core::run::admission;
use offpeak_core::schedule::Slot;
use offpeak_core::store::Lock;

use super::stage::TICK;
use super::usage::Load;
use super::{Outages, PlannedRun, Stage};
use crate::failure::{Failure, Result};

const MOST_RUNS: u64 = 2_000_000;
const MOST_PLAYED: u64 = 50_000;
/// The work of playing a queue grows with the square of its length.
const MOST_IN_A_POOL: usize = 2_000;

/// Jobs that can hold each other up, in name order, with their slots.
pub type Cast<'a> = Vec<(&'a Job, Vec<Slot>)>;

pub struct Sorted<'a> {
    /// The runs of the jobs that nothing holds up.
    pub runs: Vec<PlannedRun>,
    pub casts: Vec<Cast<'a>>,
}

pub fn sort<'a>(stage: &'a Stage, outages: &Outages) -> Result<Sorted<'a>> {
    within(MOST_RUNS, "runs", stage.jobs.iter().map(|job| (job, count(stage, job))))?;
    let mut sorted = Sorted { runs: Vec::new(), casts: Vec::new() };
    // Catch-ups all take turns with each other.
    let groups =
        if outages.sleep.is_empty() { groups(stage) } else { vec![stage.jobs.iter().collect()] };
    for group in groups {
        let cast: Cast =
            group.into_iter().map(|job| (job, of(stage, job, stage.span.end))).collect();
        if cast.iter().all(|(job, slots)| is_free(job, slots, outages))
            && fit_their_pool(stage, &cast)
        {
            for (job, slots) in cast {
                sorted.runs.extend(slots.into_iter().map(|slot| PlannedRun::on_time(job, slot)));
            }
        } else {
            sorted.casts.push(cast);
        }
    }
    let played = sorted.casts.iter().flatten().map(|(job, _)| (*job, count(stage, job)));
    within(MOST_PLAYED, "runs that may have to wait or be skipped", played)?;
    let mut users = BTreeMap::new();
    for pool in sorted.casts.iter().flatten().filter_map(|(job, _)| job.pool.as_ref()) {
        *users.entry(&pool.name).or_insert(0) += 1;
    }
    match users.into_iter().find(|(_, jobs)| *jobs > MOST_IN_A_POOL) {
        Some((pool, jobs)) => {
            let message =
                format!("{jobs} jobs may queue in pool {pool}; a plan can take {MOST_IN_A_POOL}");
            Err(Failure::input(message).with_hint("`offpeak check` shows how far the pool is over"))
        }
        None => Ok(sorted),
    }
}

/// The jobs that are linked by a pool, a quota or `after`. Those with quiet hours are all linked,
/// because they take turns to start when the hours end.
fn groups(stage: &Stage) -> Vec<Vec<&Job>> {
    let mut heads: Vec<usize> = (0..stage.jobs.len()).collect();
    let head_of = |heads: &mut [usize], mut index: usize| {
        while heads[index] != index {
            heads[index] = heads[heads[index]];
            index = heads[index];
        }
        index
    };
    let mut first_user: BTreeMap<Option<Lock>, usize> = BTreeMap::new();
    for (index, job) in stage.jobs.iter().enumerate() {
        let locks = admission::locks(job).into_iter().chain(job.after.clone().map(Lock::Job));
        let quiet = (!job.quiet_hours.windows().is_empty()).then_some(None);
        for shared in locks.map(Some).chain(quiet) {
            let head = head_of(&mut heads, *first_user.entry(shared).or_insert(index));
            let own = head_of(&mut heads, index);
            heads[own] = head;
        }
    }
    let mut groups: BTreeMap<usize, Vec<&Job>> = BTreeMap::new();
    for (index, job) in stage.jobs.iter().enumerate() {
        groups.entry(head_of(&mut heads, index)).or_default().push(job);
    }
    groups.into_values().collect()
}

/// For jobs that share nothing but a pool. A window that crosses midnight meets the next day's runs.
fn fit_their_pool(stage: &Stage, cast: &Cast<'_>) -> bool {
    let Some(pool) = cast.first().and_then(|(job, _)| job.pool.as_ref()) else { return true };
    let last_due = cast.iter().filter_map(|(_, slots)| slots.last()).map(|slot| slot.due).max();
    let until = after(last_due.unwrap_or(stage.span.start), TICK);
    let periods = cast.iter().flat_map(|(job, _)| {
        let takes = job.takes.unwrap_or_default();
        let slots = of(stage, job, until).into_iter();
        slots.map(move |slot| Period { start: slot.due, end: after(slot.due, takes) })
    });
    Load::at_once(periods, &stage.zone).peak <= pool.size.get()
}

/// A follower has as many as the job at the head of its chain.
fn count(stage: &Stage, job: &Job) -> u64 {
    let chain = std::iter::successors(Some(job), |job| stage.job(job.after.as_ref()?));
    let timings = chain.last().into_iter().flat_map(|head| &head.timings);
    timings.map(|timing| timing.count_between(stage.eve(), before(stage.span.end, TICK))).sum()
}

fn within<'a>(most: u64, what: &str, counts: impl Iterator<Item = (&'a Job, u64)>) -> Result<()> {
    let counts: Vec<_> = counts.collect();
    let total = counts.iter().fold(0_u64, |total, (_, count)| total.saturating_add(*count));
    match counts.iter().max_by_key(|(_, count)| *count) {
        Some((busiest, count)) if total > most => {
            Err(Failure::input(format!("those days hold {total} {what}; a plan can take {most}"))
                .with_hint(format!(
                    "give fewer --days, or leave a job out with --without ({} has {count})",
                    busiest.name
                )))
        }
        _ => Ok(()),
    }
}

/// The slots that the daemon would claim before `until`, in order of `due`.
fn of(stage: &Stage, job: &Job, until: Timestamp) -> Vec<Slot> {
    let each = job.timings.iter().flat_map(|timing| {
        std::iter::successors(timing.first_due_after(stage.eve()), |slot| timing.next_slot(slot.at))
            .take_while(|slot| slot.at < until)
    });
    let mut slots: Vec<Slot> = each.collect();
    if job.timings.len() > 1 {
        slots.sort_unstable();
        slots.dedup_by_key(|slot| slot.at);
        slots.sort_by_key(|slot| slot.due);
    }
    slots
}

/// Whether nothing but a pool could hold it up.
fn is_free(job: &Job, slots: &[Slot], outages: &Outages) -> bool {
    let takes = job.takes.unwrap_or_default();
    let busy_for = if job.overlap == Overlap::Allow { Default::default() } else { takes };
    let is_gated =
        !job.quota.is_empty() || job.once_per.is_some() || !job.quiet_hours.windows().is_empty();
    let is_chained = job.after.is_some() || !job.followers.is_empty();
    !is_gated
        && !is_chained
        && !outages.reach(job)
        && job.timeout.is_none_or(|timeout| takes < timeout)
        && slots.windows(2).all(|pair| after(pair[0].due, busy_for) < pair[1].due)
}
