//! Each job's slots, and which of them need to be played together.
//!
//! Jobs that never have to wait start when they are due and touch no other job. Leaving them out of
//! the playback is what makes a year of an imported crontab quick.

use std::collections::BTreeMap;

use jiff::Timestamp;
use offpeak_core::model::clock::{after, before};
use offpeak_core::model::job::{Job, Overlap};
use offpeak_core::model::links::Links;
use offpeak_core::model::name::JobName;
use offpeak_core::model::period::Period;
use offpeak_core::model::schedule::Slot;
use offpeak_core::ports::locks::Lock;
use offpeak_core::run::admission;
use offpeak_core::run::gates::pause_cause;

use super::input::TICK;
use super::usage::Load;
use super::{Outages, PlanInput, PlannedRun};
use crate::base::failure::{Failure, Result};

const MOST_RUNS: u64 = 2_000_000;
const MOST_PLAYED: u64 = 50_000;
/// The work of playing a queue grows with the square of its length.
const MOST_IN_A_POOL: usize = 2_000;
/// A job that is behind is played through all of the plan's days, together with every other one.
const MOST_WITH_CATCH_UP: u64 = 3_000;

/// Jobs that can delay each other, in name order, with their slots.
pub type JobGroup<'a> = Vec<(&'a Job, Vec<Slot>)>;

pub struct Sorted<'a> {
    /// The runs of the jobs that never wait.
    pub runs: Vec<PlannedRun>,
    pub groups: Vec<JobGroup<'a>>,
}

pub fn sort<'a>(input: &'a PlanInput, outages: &Outages) -> Result<Sorted<'a>> {
    let counts = counts(input);
    within(MOST_RUNS, "runs", input.jobs.iter().map(|job| (job, counts[&job.name])))?;
    let mut sorted = Sorted { runs: Vec::new(), groups: Vec::new() };
    // Catch-ups start one at a time, across all jobs.
    let groups =
        if outages.sleep.is_empty() { groups(input) } else { vec![input.jobs.iter().collect()] };
    for group in groups {
        let group = with_slots(input, &group);
        if never_waits(input, &group, outages) {
            for (job, slots) in group {
                sorted.runs.extend(slots.into_iter().map(|slot| unplayed(input, job, slot)));
            }
        } else {
            sorted.groups.push(group);
        }
    }
    let played = sorted.groups.iter().flatten().map(|(job, _)| (*job, counts[&job.name]));
    within(MOST_PLAYED, "runs that may have to wait or be skipped", played)?;
    let mut users = BTreeMap::new();
    for pool in sorted.groups.iter().flatten().filter_map(|(job, _)| job.pool.as_ref()) {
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

/// Leaves out the catch-ups of the busiest jobs, if playing them would make a quick plan slow.
pub(super) fn limit_catch_ups(input: &mut PlanInput) {
    if input.standing.behind.is_empty() {
        return;
    }
    let mut behind = Vec::from_iter(counts(input));
    behind.retain(|(name, _)| input.standing.behind.contains_key(name));
    behind.sort_by_key(|(_, count)| *count);
    let mut total = 0;
    let too_many = behind.into_iter().skip_while(|(_, count)| {
        total += count + 1;
        total <= MOST_WITH_CATCH_UP
    });
    let left_out = Vec::from_iter(too_many.map(|(name, _)| name.clone()));
    left_out.iter().for_each(|name| drop(input.standing.behind.remove(name)));
    input.not_caught_up = left_out;
}

/// The run of a job that never waits.
fn unplayed(input: &PlanInput, job: &Job, slot: Slot) -> PlannedRun {
    let mut pauses = input.standing.pauses.iter();
    match pauses.find(|pause| pause.is_of(&job.name) && pause.contains(slot.due)) {
        Some(pause) => PlannedRun::skipped(job, slot, &pause_cause(pause, job.zone(), slot.due)),
        None => PlannedRun::on_time(job, slot),
    }
}

pub(super) fn with_slots<'a>(input: &PlanInput, jobs: &[&'a Job]) -> JobGroup<'a> {
    jobs.iter().map(|job| (*job, of(input, job, input.span.end))).collect()
}

pub(super) fn never_waits(input: &PlanInput, group: &JobGroup<'_>, outages: &Outages) -> bool {
    group.iter().all(|(job, slots)| {
        is_free(job, slots, outages)
            && input.queue.of(&job.name).next().is_none()
            && !input.standing.may_delay(job)
    }) && fit_their_pool(input, group)
}

/// The jobs that are linked by a pool, a quota or `after`. Those with quiet hours or a catch-up are
/// all linked, because late runs start one at a time.
pub(super) fn groups(input: &PlanInput) -> Vec<Vec<&Job>> {
    let mut heads: Vec<usize> = (0..input.jobs.len()).collect();
    let head_of = |heads: &mut [usize], mut index: usize| {
        while heads[index] != index {
            heads[index] = heads[heads[index]];
            index = heads[index];
        }
        index
    };
    let mut first_user: BTreeMap<Option<Lock>, usize> = BTreeMap::new();
    for (index, job) in input.jobs.iter().enumerate() {
        let locks =
            admission::locks(job).into_iter().chain(job.after.iter().cloned().map(Lock::Job));
        let locks =
            locks.chain(input.queue.of(&job.name).flat_map(|run| admission::locks(&run.job)));
        let may_be_late =
            !job.quiet_hours.windows().is_empty() || input.standing.behind.contains_key(&job.name);
        for shared in locks.map(Some).chain(may_be_late.then_some(None)) {
            let head = head_of(&mut heads, *first_user.entry(shared).or_insert(index));
            let own = head_of(&mut heads, index);
            heads[own] = head;
        }
    }
    let mut groups: BTreeMap<usize, Vec<&Job>> = BTreeMap::new();
    for (index, job) in input.jobs.iter().enumerate() {
        groups.entry(head_of(&mut heads, index)).or_default().push(job);
    }
    groups.into_values().collect()
}

/// For jobs that share nothing but a pool. A window that crosses midnight meets the next day's runs.
fn fit_their_pool(input: &PlanInput, group: &JobGroup<'_>) -> bool {
    let Some(pool) = group.first().and_then(|(job, _)| job.pool.as_ref()) else { return true };
    let last_due = group.iter().filter_map(|(_, slots)| slots.last()).map(|slot| slot.due).max();
    let until = after(last_due.unwrap_or(input.span.start), TICK);
    let periods = group.iter().flat_map(|(job, _)| {
        let takes = job.takes.unwrap_or_default();
        let slots = of(input, job, until).into_iter();
        slots.map(move |slot| Period { start: slot.due, end: after(slot.due, takes) })
    });
    Load::at_once(periods, &input.zone).peak <= pool.size.get()
}

/// How many runs each job has at most. A follower has as many as the rarest of its leaders.
pub(super) fn counts(input: &PlanInput) -> BTreeMap<&JobName, u64> {
    let (from, through) = (input.daemon_start(), before(input.span.end, TICK));
    let counts = Links::of(&input.jobs).hand_down(|index, leaders: &[u64]| {
        let own = input.jobs[index].timings.iter().map(|it| it.count_between(from, through));
        leaders.iter().copied().min().unwrap_or_else(|| own.sum())
    });
    input.jobs.iter().map(|job| &job.name).zip(counts).collect()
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
fn of(input: &PlanInput, job: &Job, until: Timestamp) -> Vec<Slot> {
    let each = job.timings.iter().flat_map(|timing| {
        std::iter::successors(timing.first_due_after(input.daemon_start()), |slot| {
            timing.next_slot(slot.at)
        })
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

/// Whether nothing but a pool could delay it.
fn is_free(job: &Job, slots: &[Slot], outages: &Outages) -> bool {
    let takes = job.takes.unwrap_or_default();
    let busy_for = if job.overlap == Overlap::Allow { Default::default() } else { takes };
    let is_gated =
        !job.quota.is_empty() || job.once_per.is_some() || !job.quiet_hours.windows().is_empty();
    let is_chained = !job.after.is_empty() || !job.followers.is_empty();
    !is_gated
        && !is_chained
        && !outages.reach(job)
        && job.timeout.is_none_or(|timeout| takes < timeout)
        && slots.windows(2).all(|pair| after(pair[0].due, busy_for) < pair[1].due)
}
