//! A queued run starts at most once, in its order, on its host and not before its time.

use std::collections::BTreeSet;

use offpeak_core::model::job::Overlap;
use offpeak_core::model::run::Outcome;

use super::{Verdict, named, require};
use crate::record::{QueuedRun, Record, Remains, Start};

/// Its starts, each with its place in the record. Those that `offpeak retry` asked for are left out.
fn starts<'a>(
    record: &'a Record,
    queued: &'a QueuedRun,
) -> impl Iterator<Item = (usize, &'a Start)> {
    let is_own = |start: &Start| queued.is(&start.run) && start.run.retrying.by_hand.is_none();
    record.starts.iter().enumerate().filter(move |(_, start)| is_own(start))
}

pub fn each_starts_as_asked(record: &Record, _: &Remains) -> Verdict {
    for queued in &record.queued {
        let mut attempts = BTreeSet::new();
        for (index, start) in starts(record, queued) {
            let (run, name) = (&start.run, named(start));
            require(attempts.insert((run.attempt, start.card())), || {
                format!("{name} started twice")
            })?;
            require(run.host == queued.run.host, || format!("{name} moved to {}", run.host))?;
            require(
                queued.at.is_none_or(|at| at <= start.admitted()) || attempts.len() > 1,
                || format!("{name} started before its time"),
            )?;
            require(queued.cancelled_after.is_none_or(|count| index < count), || {
                format!("{name} started after it was cancelled")
            })?;
        }
    }
    Ok(())
}

/// Whether `later`, which was queued after `earlier` and began with `start`, must go after it.
fn must_follow(earlier: &QueuedRun, later: &QueuedRun, start: &Start) -> bool {
    let is_comparable = (&earlier.run.job, &earlier.run.host) == (&later.run.job, &later.run.host)
        && earlier.added.leaps == later.added.leaps;
    let time = |queued: &QueuedRun| queued.at.unwrap_or(queued.added.wall);
    is_comparable
        && match (earlier.at, later.at) {
            (None, None) => true,
            // Times are compared only under a clock that has not been set.
            _ => start.began.steps == 0 && time(earlier) <= time(later),
        }
}

/// No attempt at a run starts once a later run of its job has, unless the two may overlap.
pub fn in_order(record: &Record, _: &Remains) -> Verdict {
    for (place, later) in record.queued.iter().enumerate() {
        let Some((index, start)) = starts(record, later).next() else { continue };
        if start.spec.job.overlap == Overlap::Allow {
            continue;
        }
        for earlier in record.queued[..place].iter().filter(|it| must_follow(it, later, start)) {
            if let Some((_, overtaken)) = starts(record, earlier).find(|(other, _)| *other > index)
            {
                return Err(format!("{} started before {}", named(start), named(overtaken)));
            }
        }
    }
    Ok(())
}

/// Each has its row, no newer run has replaced it, and no two that have rows share an id.
pub fn none_lost_or_added_twice(record: &Record, remains: &Remains) -> Verdict {
    let mut ids = BTreeSet::new();
    for queued in record.queued.iter().filter(|it| it.run.slot > record.pruned_through) {
        let (id, job) = (queued.run.id, &queued.run.job);
        let row = remains.history.iter().find(|row| queued.is(row));
        require(row.is_some_and(|row| row.outcome != Outcome::Missed), || {
            format!("the queued run {id} of {job} is lost")
        })?;
        let given = queued.run.queued.as_ref().and_then(|it| it.id.as_ref());
        require(given.is_none_or(|given| ids.insert((job, given))), || {
            format!("run {id} of {job} was added with an id that another has")
        })?;
    }
    Ok(())
}
