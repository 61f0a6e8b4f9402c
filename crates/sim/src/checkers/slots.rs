//! Every slot is accounted for, and the account is true.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use offpeak_core::model::cause::Reason;
use offpeak_core::model::duration::DAY;
use offpeak_core::model::name::JobName;
use offpeak_core::model::process::Exit;
use offpeak_core::model::run::{Origin, Outcome, Run};

use super::{Verdict, named, require};
use crate::file::Spec;
use crate::record::{Record, Remains, Start, Tenure};

fn scheduled(remains: &Remains) -> impl Iterator<Item = &Run> {
    remains.history.iter().filter(|run| matches!(run.origin, Origin::Schedule | Origin::CatchUp))
}

pub fn all_accounted_for(record: &Record, remains: &Remains) -> Verdict {
    // A slot that a wrong clock missed may be left with only the rows of its `retry`.
    let retried = remains.history.iter().filter(|run| run.retrying.by_hand.is_some());
    let rows: BTreeSet<_> =
        scheduled(remains).chain(retried).map(|run| (&run.job, run.slot)).collect();
    let stretches: Vec<_> = scheduled(remains).filter(|run| run.slots > 1).collect();
    for Tenure { spec, span } in &record.tenures {
        let job = &spec.job.name;
        for slot in spec.slots(span.start.max(record.pruned_through), span.end) {
            let covers = |run: &&Run| run.job == *job && (run.slot..=run.last_slot).contains(&slot);
            let has_row = rows.contains(&(job, slot)) || stretches.iter().any(covers);
            require(has_row || may_seem_to_predate_its_schedule(record, job, slot), || {
                format!("{job} has no row for its slot {slot}")
            })?;
        }
    }
    Ok(())
}

/// The daemon first saw the schedule under a clock that was days ahead, and past the slot. If the
/// machine is then off until that time, it looks as if the clock had been right, and had come back.
fn may_seem_to_predate_its_schedule(record: &Record, job: &JobName, slot: Timestamp) -> bool {
    let mut before: Option<&Spec> = None;
    record.loaded.iter().any(|(at, file)| {
        let spec = file.spec(job.as_str());
        let is_new =
            before.replace(spec).is_none_or(|it| !it.has_schedule_of(spec) || !it.is_listed);
        let is_in_the_gap = |start: &Start| {
            start.began.leaps > at.leaps && (slot..slot + DAY).contains(&start.began.wall)
        };
        let was_idle =
            || !record.starts.iter().any(|it| is_in_the_gap(it) && it.began.wall < at.wall);
        is_new && (at.real..at.wall).contains(&slot) && at.wall < slot + 30 * DAY && was_idle()
    })
}

pub fn none_invented(record: &Record, remains: &Remains) -> Verdict {
    scheduled(remains).try_for_each(|run| {
        let mut specs = record.files.iter().map(|file| file.spec(run.job.as_str()));
        require(specs.any(|spec| spec.beat_of(run.slot).is_some()), || {
            format!("{} never had the slot {} of run {}", run.job, run.slot, run.id)
        })
    })
}

pub fn history_agrees(record: &Record, remains: &Remains) -> Verdict {
    let key = |run: &Run| (run.id, run.slot);
    let rows: BTreeMap<_, _> = remains.history.iter().map(|run| (key(run), run)).collect();
    let starts: BTreeMap<_, _> = record.starts.iter().map(|it| (key(&it.run), it)).collect();
    for start in record.starts.iter().filter(|start| start.run.slot > record.pruned_through) {
        let row = rows.get(&key(&start.run)).filter(|row| row.started_at == start.run.started_at);
        let row = row.ok_or_else(|| format!("{} ran, and history denies it", named(start)))?;
        require(start.praised_at.is_none() || row.outcome == Outcome::Succeeded, || {
            format!("{} was reported as a success, and is now {}", named(start), row.outcome)
        })?;
    }
    for row in rows.values().filter(|row| row.outcome == Outcome::Succeeded) {
        let is_true = starts.get(&key(row)).is_some_and(|start| {
            let exited_well = matches!(start.ended, Some((_, Exit::SUCCESS)));
            start.worked && (exited_well || row.reason == Some(Reason::Verify))
        });
        require(is_true, || format!("run {} of {} is a false success", row.id, row.job))?;
    }
    Ok(())
}
