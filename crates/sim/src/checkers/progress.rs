//! Once the faults stop, owed work gets done.

mod excuses;

use std::collections::BTreeMap;

use jiff::Timestamp;
use offpeak_core::model::card::State;
use offpeak_core::model::cause::Reason;
use offpeak_core::model::duration::{DAY, HOUR, MINUTE};
use offpeak_core::model::name::JobName;

use super::{Verdict, named, require};
use crate::file::Spec;
use crate::record::{Record, Remains, Start, Tenure};

/// The slots of `spec` after `from`, but for those that a wrong clock has already been through.
fn fresh_slots(
    record: &Record,
    spec: &Spec,
    from: Timestamp,
    through: Timestamp,
) -> Vec<Timestamp> {
    let mut slots = spec.slots(from, through);
    let reach = spec.times.beats.iter().map(|beat| beat.lag()).max().unwrap_or_default();
    slots.retain(|slot| {
        let latest = *slot + reach + spec.times.jitter;
        !record.wrong_times.iter().any(|wrong| wrong.start <= latest && *slot <= wrong.end)
    });
    slots
}

fn first_starts(record: &Record) -> BTreeMap<(&JobName, Timestamp), &Start> {
    record.starts.iter().rev().map(|start| ((&start.run.job, start.run.slot), start)).collect()
}

/// Whether history owns up to having started the slot under a clock that was days ahead.
fn was_spent(remains: &Remains, job: &JobName, slot: Timestamp) -> bool {
    let mut rows = remains.history.iter().filter(|run| run.job == *job && run.slot == slot);
    rows.any(|run| run.started_at.is_some_and(|at| at > slot + MINUTE))
}

/// A clock that leaps ahead catches up one slot of a daily job, whose supervisor may then be killed.
fn was_last_before_a_leap(record: &Record, slot: Timestamp) -> bool {
    record.wrong_times.iter().any(|wrong| (slot..slot + DAY + HOUR).contains(&wrong.start))
}

pub fn on_time_in_lulls(record: &Record, remains: &Remains) -> Verdict {
    let starts = first_starts(record);
    for Tenure { spec, span } in &record.lulls {
        let job = &spec.job.name;
        for slot in fresh_slots(record, spec, span.start, span.end) {
            let is_on_time = match starts.get(&(job, slot)) {
                Some(start) => start.began.wall == slot || !start.began.clock_is_sane(),
                None if slot <= record.pruned_through && was_last_before_a_leap(record, slot) => {
                    true
                }
                None => !record.wrong_times.is_empty() && was_spent(remains, job, slot),
            };
            require(is_on_time, || format!("{job} did not start at {slot}, in fair weather"))?;
        }
    }
    Ok(())
}

pub fn nothing_left_owed(record: &Record, remains: &Remains) -> Verdict {
    for run in remains.history.iter().filter(|run| run.ended_at.is_none()) {
        let is_recent = run.due > record.calm_from && run.not_before < remains.now + DAY;
        // `owed` checks that such a wait is true, and `waits` that it is within its limit.
        let may_wait_for_days = (run.origin.waits_for_room() || run.follows_a_hold())
            && matches!(
                run.reason,
                Some(Reason::Quota | Reason::Overlap | Reason::QuietHours | Reason::SkipDate)
            );
        require(is_recent || may_wait_for_days, || {
            format!("run {} is left open: {}", run.id, run.sentence())
        })?;
    }
    for start in record.starts.iter().filter(|start| start.ended.is_none()) {
        require(start.began.wall + MINUTE > remains.now, || {
            format!("{} still runs", named(start))
        })?;
    }

    Ok(())
}

/// Long after the last fault, every slot starts unless the record itself shows what was in its way.
pub fn calm_slots_start(record: &Record, remains: &Remains) -> Verdict {
    let starts = first_starts(record);
    for spec in &record.file().specs {
        let name = &spec.job.name;
        for slot in fresh_slots(record, spec, record.calm_from, remains.now - DAY / 6) {
            let is_accounted_for = starts.contains_key(&(name, slot))
                || was_spent(remains, name, slot)
                || excuses::any(record, remains, spec, slot);
            require(is_accounted_for, || {
                format!("{name} never ran its slot {slot}, long after the last fault")
            })?;
        }
    }
    Ok(())
}

pub fn cards_go_out(record: &Record, remains: &Remains) -> Verdict {
    let specs = &record.file().specs;
    let can_verify = specs.iter().any(|it| !it.job.cards.is_empty() && it.job.verify.is_some());
    remains.cards.iter().try_for_each(|view| {
        let (id, state) = (&view.card.id, view.card.state);
        let is_posted = record.is_posted(id.as_str());
        let is_settled = match state {
            // Without a `verify` that finds the post, only a person may settle it.
            State::Unknown => !(can_verify && is_posted),
            State::Started => view.card.started_at.is_some_and(|at| at + MINUTE > remains.now),
            _ => state != State::Queued,
        };
        require(is_settled, || format!("{id} is still {state}"))
    })
}
