//! Jobs of equal priority share the losses when a quota is short.

use std::rc::Rc;

use jiff::civil::Date;
use jiff::{Timestamp, ToSpan};
use offpeak_core::model::cause::Cause;
use offpeak_core::model::duration::DAY;
use offpeak_core::model::name::JobName;
use offpeak_core::model::period::Unit;

use super::{Verdict, require};
use crate::file::{API, Spec};
use crate::record::{Record, Remains, Start};

/// In the calm, a run gives way only to jobs that had gone at least as many days without a start.
pub fn none_gives_way_out_of_turn(record: &Record, remains: &Remains) -> Verdict {
    if !record.wrong_times.is_empty() {
        return Ok(());
    }
    for row in remains.history.iter().filter(|row| row.slot > record.calm_from) {
        let (Some(Cause::OthersTurn { ahead, .. }), Some(at)) = (&row.cause, row.ended_at) else {
            continue;
        };
        let last_day = |job: &JobName| {
            let mut starts = record.starts.iter().rev();
            let last = starts.find(|it| it.run.job == *job && it.began.wall < at && !it.declined);
            last.map(|it| date(record, it.admitted()))
        };
        let calm_day = date(record, record.calm_from - DAY);
        for other in ahead.iter().map(|served| &served.job) {
            require(last_day(other) <= last_day(&row.job).max(Some(calm_day)), || {
                format!(
                    "run {} of {} gave way to {other}, which had started since it",
                    row.id, row.job
                )
            })?;
        }
    }
    Ok(())
}

/// In a file of jobs that are alike, the whole days in which nothing but their slots used the quota.
fn plain_days(record: &Record, remains: &Remains) -> Vec<Date> {
    if !record.file().takes_turns || !record.wrong_times.is_empty() {
        return Vec::new();
    }
    // Work that was owed from before the calm takes room out of turn.
    let is_owed = |start: &&Start| !start.run.origin.is_scheduled() || start.run.attempt > 1;
    let last_owed = record.starts.iter().filter(is_owed).map(|it| it.began.wall).max();
    let from = last_owed.unwrap_or(record.calm_from).max(record.calm_from);
    let days = date(record, from).series(1.day()).skip(1);
    days.take_while(|day| *day < date(record, remains.now)).collect()
}

fn date(record: &Record, instant: Timestamp) -> Date {
    record.file().zone_of(API).to_datetime(instant).date()
}

/// How many slots the job had on a day, and how many of them began.
fn slots_and_starts(record: &Record, spec: &Spec, day: Date) -> (usize, usize) {
    let noon = record.file().zone_of(API).to_timestamp(day.at(12, 0, 0, 0)).unwrap();
    let mut slots = spec.slots(noon - DAY, noon + DAY);
    slots.retain(|slot| date(record, *slot) == day);
    let is_its = |it: &&Start| it.run.job == spec.job.name && slots.contains(&it.run.slot);
    (slots.len(), record.starts.iter().filter(is_its).count())
}

/// No job is left out on two days on both of which an equal starts.
pub fn none_loses_twice_while_another_wins(record: &Record, remains: &Remains) -> Verdict {
    for pair in plain_days(record, remains).windows(2) {
        let find = |starts| {
            let fares_so = |spec: &&Rc<Spec>| {
                pair.iter().all(|day| slots_and_starts(record, spec, *day) == (1, starts))
            };
            record.file().specs[1..].iter().find(fares_so).map(|spec| &spec.job.name)
        };
        if let Some((loser, winner)) = find(0).zip(find(1)) {
            return Err(format!("{loser} lost both of {pair:?}, and {winner} neither"));
        }
    }
    Ok(())
}

/// Room that is kept for a job's turn is used.
pub fn no_room_is_wasted(record: &Record, remains: &Remains) -> Verdict {
    let file = record.file();
    for day in plain_days(record, remains) {
        let room = file.policy.quotas.rules[&API.parse().unwrap()].per[&Unit::Day] as usize;
        let each = file.specs[1..].iter().map(|spec| slots_and_starts(record, spec, day));
        let (slots, starts) = each.fold((0, 0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
        require(starts == slots.min(room), || {
            format!("{starts} of {slots} slots began on {day}, with room for {room}")
        })?;
    }
    Ok(())
}
