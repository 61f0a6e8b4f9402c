//! The gates that go by the time and the date.

use std::time::Duration;

use jiff::civil::Date;
use jiff::{Timestamp, ToSpan};

use super::{Answer, Query, skip};
use crate::model::cause::{Cause, Wait};
use crate::model::clock::{self, after, before};
use crate::model::duration::DAY;
use crate::model::error::CoreResult;
use crate::model::job::Job;
use crate::model::period::Unit;
use crate::model::run::{Origin, Outcome, Run};
use crate::model::zone::Zone;
use crate::ports::records::{DoneMark, Filter, Pause};
use crate::run::control;

/// Whether this is a time and a place for the run at all.
pub fn calendar(Query { txn, job, run, .. }: &mut Query<'_, '_>) -> CoreResult<Answer> {
    if run.has_slot_ahead(txn.now) {
        return Ok(Answer::End(Outcome::Missed, Cause::SlotAhead));
    }
    if !job.runs_on(&txn.me().host) {
        return skip(Cause::OtherHost(txn.me().host.clone()));
    }
    if run.origin.waits_for_room() && run.not_before <= txn.now && !run.forced {
        if let Some(date) = skip_date(job, run.slot).filter(|_| !run.is_queued_work()) {
            return skip(Cause::SkipDate(date));
        }
        return Ok(outside_skip_dates(job, txn.now));
    }
    if run.origin == Origin::Queue && run.not_before > txn.now && run.attempt == 1 {
        return Ok(Answer::Wait(
            Wait::Time(job.zone().civil(run.not_before)),
            Some(run.not_before),
        ));
    }
    // A late run keeps the date of its slot, and also does not start on a skip date of its own.
    let is_time = run.not_before <= txn.now || (run.origin, run.attempt) == (Origin::Manual, 1);
    let mut instants =
        [Some(run.slot).filter(|_| !run.is_queued_work()), is_time.then_some(txn.now)]
            .into_iter()
            .flatten();
    let may_be_skipped = !run.forced && !run.origin.waits_for_room();
    if may_be_skipped && let Some(date) = instants.find_map(|instant| skip_date(job, instant)) {
        return skip(Cause::SkipDate(date));
    }
    let until = job.zone().local(run.not_before, txn.now);
    Ok(match run.attempt {
        _ if is_time => Answer::Open,
        1 => Answer::Wait(Wait::ClockWentBack { until }, Some(run.not_before)),
        attempt => Answer::Wait(Wait::RetryTime { until, attempt }, Some(run.not_before)),
    })
}

/// The date of `instant`, if the job skips it.
pub fn skip_date(job: &Job, instant: Timestamp) -> Option<Date> {
    Some(job.zone().date(instant)).filter(|date| job.skip_dates.contains(*date))
}

/// A run is skipped while its job is paused, and also later if it fell due in a pause. One that no
/// later slot makes up for waits instead, unless the whole of its chain so far fell in the pause.
pub fn paused(query: &mut Query<'_, '_>) -> CoreResult<Answer> {
    if query.run.forced {
        return Ok(Answer::Open);
    }
    let (job, run, now) = (query.job, query.run, query.now());
    let pauses =
        query.pauses.take().map_or_else(|| control::pauses_of(query.txn, &job.name), Ok)?;
    let pauses = query.pauses.insert(pauses);
    if run.origin.waits_for_room() {
        // Otherwise a long pause would save up a run for each slot of the leader.
        let is_a_new_slot = run.attempt == 1 && !run.is_queued_work();
        let holds_it_all = |pause: &&Pause| pause.contains(run.slot) && pause.contains(run.due);
        if let Some(pause) = pauses.iter().find(holds_it_all).filter(|_| is_a_new_slot) {
            return skip(pause_cause(pause, job.zone(), now));
        }
        let wait = |pause: &Pause| {
            let until = pause.until.map(|until| job.zone().local(until, now));
            Answer::Wait(Wait::Resume { is_every_job: pause.job.is_none(), until }, pause.until)
        };
        return Ok(pauses.iter().find(|pause| pause.is_in_force(now)).map_or(Answer::Open, wait));
    }
    let fell_due_in = |pause: &&Pause| {
        run.origin != Origin::Manual && run.retrying.by_hand.is_none() && pause.contains(run.due)
    };
    match pauses.iter().find(|pause| pause.is_in_force(now)).or(pauses.iter().find(fell_due_in)) {
        Some(pause) => skip(pause_cause(pause, job.zone(), now)),
        None => Ok(Answer::Open),
    }
}

pub fn pause_cause(pause: &Pause, zone: &Zone, now: Timestamp) -> Cause {
    Cause::Paused {
        is_every_job: pause.job.is_none(),
        since: zone.local(pause.since, now),
        until: pause.until.map(|until| (until, zone.local(until, now))),
        note: pause.note.clone(),
    }
}

/// A success counts for the period of its slot, not of the moment at which it ended. A queued run,
/// with its followers, is other work: it neither obeys `once_per` nor counts for it.
pub fn done(Query { txn, job, run, forecast_at, .. }: &mut Query<'_, '_>) -> CoreResult<Answer> {
    if run.forced {
        return Ok(Answer::Open);
    }
    if run.is_by_hand() && !job.takes_cards() {
        let is_confirmed = |earlier: &Run| {
            earlier.attempt + 1 == run.attempt
                && matches!(earlier.cause, Some(Cause::VerifiedLater(_)))
        };
        if txn.tx.runs(&Filter::slot(&job.name, run.slot))?.iter().any(is_confirmed) {
            return skip(Cause::SlotDone);
        }
    }
    let Some(unit) = job.once_per.filter(|_| !run.is_queued_work()) else {
        return Ok(Answer::Open);
    };
    let mut outcomes = vec![Outcome::Succeeded];
    if clock::is_unset(txn.now) {
        let latest =
            txn.tx.latest_run(Filter { outcomes: outcomes.clone(), ..Filter::job(&job.name) })?;
        if latest.is_some_and(|success| !clock::is_unset(success.slot)) {
            return Ok(Answer::End(Outcome::Missed, Cause::ClockUnset));
        }
    }
    let period = job.calendar.period(unit, run.slot);
    if forecast_at.is_some() {
        if period.start > txn.now {
            return Ok(Answer::Open);
        }
        // A run that has started is expected to succeed.
        outcomes.push(Outcome::Running);
    }
    let by_date = unit >= Unit::Day;
    // Dates are compared as they were on the wall, and two zones can be over a day apart.
    let margin = if by_date { 2 * DAY } else { Duration::ZERO };
    let successes = txn.tx.runs(&Filter {
        from: Some(before(period.start, margin)),
        through: Some(after(period.end, margin)),
        outcomes,
        // The cards of one slot are one piece of work.
        except_slot: job.takes_cards().then_some(run.slot),
        except_queued: true,
        ..Filter::job(&job.name)
    })?;
    let pruned = txn
        .tx
        .done_marks(&job.name)?
        .into_iter()
        .filter(|mark| !job.takes_cards() || mark.slot != run.slot);
    let start_of = |slot| job.calendar.first_civil(unit, slot);
    let successes = successes.iter().filter(|success| !success.is_queued_work());
    let success = successes.map(DoneMark::of).chain(pruned).find(|success| match by_date {
        true => start_of(success.local_slot) == start_of(run.local_slot),
        false => period.contains(success.slot),
    });
    success.map_or(Ok(Answer::Open), |success| {
        let at = job.zone().local(success.ended_at, txn.now);
        skip(Cause::Done { unit, is_current: period.contains(txn.now), at })
    })
}

pub fn quiet_hours(query: &mut Query<'_, '_>) -> CoreResult<Answer> {
    let (zone, now) = (query.job.zone(), query.now());
    let wait = |end| Answer::Wait(Wait::QuietHours { until: zone.local(end, now) }, Some(end));
    Ok(query
        .job
        .quiet_hours
        .ends(now, zone)
        .filter(|_| !query.run.forced)
        .map_or(Answer::Open, wait))
}

/// No later slot would make up for the run, so it waits for the next date that is allowed.
fn outside_skip_dates(job: &Job, now: Timestamp) -> Answer {
    let (zone, today) = (job.zone(), job.zone().date(now));
    let allowed = today.series(1.day()).find(|date| !job.skip_dates.contains(*date));
    match allowed.filter(|date| *date != today) {
        Some(date) => Answer::Wait(Wait::SkipDates(date), Some(zone.first_instant(date.into()))),
        None => Answer::Open,
    }
}
