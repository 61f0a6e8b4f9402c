//! Each job's slots, and whether they need to be played.
//!
//! A job that has no gate to wait at starts when it is due and touches no other job. Leaving it
//! out of the playback is what makes a year of an imported crontab quick.

use offpeak_core::clock::{after, before};
use offpeak_core::job::{Job, Overlap};
use offpeak_core::schedule::Slot;

use super::stage::TICK;
use super::{Outages, PlannedRun, Stage};
use crate::failure::{Failure, Result};

const MOST_RUNS: u64 = 2_000_000;
const MOST_PLAYED: u64 = 30_000;

pub struct Sorted<'a> {
    /// The runs of the jobs that nothing can hold up.
    pub runs: Vec<PlannedRun>,
    pub to_play: Vec<(&'a Job, Vec<Slot>)>,
}

pub fn sort<'a>(stage: &'a Stage, outages: &Outages) -> Result<Sorted<'a>> {
    let all = stage.jobs.iter().map(|job| (job, count(stage, job)));
    within(MOST_RUNS, "runs", all)?;
    let mut sorted = Sorted { runs: Vec::new(), to_play: Vec::new() };
    for job in &stage.jobs {
        let slots = of(stage, job);
        match is_free(job, &slots, outages) {
            true => sorted.runs.extend(slots.iter().map(|slot| PlannedRun::on_time(job, *slot))),
            false => sorted.to_play.push((job, slots)),
        }
    }
    let played = sorted.to_play.iter().map(|(job, _)| (*job, count(stage, job)));
    within(MOST_PLAYED, "runs that may have to wait or be skipped", played)?;
    Ok(sorted)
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

/// The slots that the daemon would claim, in order of `due`.
fn of(stage: &Stage, job: &Job) -> Vec<Slot> {
    let each = job.timings.iter().flat_map(|timing| {
        std::iter::successors(timing.first_due_after(stage.eve()), |slot| timing.next_slot(slot.at))
            .take_while(|slot| slot.at < stage.span.end)
    });
    let mut slots: Vec<Slot> = each.collect();
    if job.timings.len() > 1 {
        slots.sort_unstable();
        slots.dedup_by_key(|slot| slot.at);
        slots.sort_by_key(|slot| slot.due);
    }
    slots
}

fn is_free(job: &Job, slots: &[Slot], outages: &Outages) -> bool {
    let takes = job.takes.unwrap_or_default();
    let busy_for = if job.overlap == Overlap::Allow { Default::default() } else { takes };
    let is_gated = job.pool.is_some()
        || !job.quota.is_empty()
        || job.once_per.is_some()
        || !job.quiet_hours.windows().is_empty();
    let is_chained = job.after.is_some() || !job.followers.is_empty();
    !is_gated
        && !is_chained
        && !outages.reach(job)
        && job.timeout.is_none_or(|timeout| takes < timeout)
        && slots.windows(2).all(|pair| after(pair[0].due, busy_for) < pair[1].due)
}
