//! The gates that are answered from the store. Each only looks; `admission` acts on the answer.

use std::time::Duration;

use jiff::Timestamp;

use super::ending::Report;
use super::{Origin, Outcome, Reason, Run, control, recovery};
use crate::clock::{after, before, between};
use crate::duration::{DAY, MINUTE, rough};
use crate::job::{CatchUp, Job, Overlap};
use crate::name::CardId;
use crate::period::{Unit, dates_around};
use crate::quota::{self, Attempt, NextCard, QuotaResult, Refusal, Work};
use crate::records::{DoneMark, Filter, Pause};
use crate::text::printable;
use crate::trimming;
use crate::turn::Turn;
use crate::zone::Zone;

/// A slot that has not been taken up this long after its `due` is missed, or caught up.
pub const ON_TIME: Duration = MINUTE;

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Open,
    /// The run ends here.
    Shut(Outcome, Reason, String),
    /// The run waits, until the instant if one is known.
    Wait(Reason, String, Option<Timestamp>),
    /// These runs are in the way, but their supervisors are gone. Ask again once they are seen to.
    Recover(Vec<Run>),
}

pub type Gate = fn(&mut Turn<'_>, &Job, &Run) -> QuotaResult<Answer>;

fn skip(reason: Reason, detail: String) -> QuotaResult<Answer> {
    Ok(Answer::Shut(Outcome::Skipped, reason, detail))
}

/// Whether an instant is so far ahead that a wrong clock must have written it.
pub fn is_from_a_wrong_clock(instant: Timestamp, now: Timestamp) -> bool {
    between(now, instant) > DAY
}

/// Whether a wrong clock made the run, or set the time that it waits for.
pub fn is_misdated(run: &Run, now: Timestamp) -> bool {
    is_from_a_wrong_clock(run.heard_at, now) || is_not_yet_due(run, now)
}

/// Only a schedule's slot has to come. Any other run was asked for, whatever the clock said then.
fn is_not_yet_due(run: &Run, now: Timestamp) -> bool {
    run.origin.is_scheduled() && is_from_a_wrong_clock(run.slot, now)
}

/// The end of a slot that lay unwatched until `back_at`, if `catch_up` does not allow that.
pub fn missed(catch_up: CatchUp, run: &Run, back_at: Timestamp) -> Option<Report> {
    let is_a_slot = run.origin.is_scheduled() && run.attempt == 1;
    let detail = too_late(catch_up, between(run.not_before, back_at)).filter(|_| is_a_slot)?;
    Some(Report::unstarted(Outcome::Missed, Reason::CatchUp, detail))
}

/// Why a slot that is `late` by so much may not be caught up, if it may not.
pub fn too_late(catch_up: CatchUp, late: Duration) -> Option<String> {
    match catch_up {
        _ if late <= ON_TIME => None,
        CatchUp::Always => None,
        CatchUp::Within(limit) if late <= limit => None,
        CatchUp::Within(limit) => {
            Some(format!("it was {} late, and catch_up allows {}", rough(late), rough(limit)))
        }
        CatchUp::Never => Some(format!("it was {} late, and catch_up is off", rough(late))),
    }
}

/// Whether this is a time and a place for the run at all.
pub fn calendar(turn: &mut Turn<'_>, job: &Job, run: &Run) -> QuotaResult<Answer> {
    if is_not_yet_due(run, turn.now) {
        let detail = "its slot is more than a day ahead, so the clock was wrong".into();
        return Ok(Answer::Shut(Outcome::Missed, Reason::Clock, detail));
    }
    if !job.runs_on(&turn.me().host) {
        return skip(Reason::Host, format!("{} is not one of its hosts", turn.me().host));
    }
    // A late run keeps the date of its slot, and also does not start on a skip date of its own.
    let is_time = run.not_before <= turn.now || (run.origin, run.attempt) == (Origin::Manual, 1);
    let dates = [Some(run.slot), is_time.then_some(turn.now)].into_iter().flatten();
    if let Some(date) =
        dates.map(|instant| job.zone().date(instant)).find(|date| job.skip_dates.contains(*date))
    {
        return skip(Reason::SkipDate, format!("{date} is in skip_dates"));
    }
    let time = job.zone().brief(run.not_before, turn.now);
    Ok(match run.attempt {
        _ if is_time => Answer::Open,
        1 => Answer::Wait(
            Reason::Clock,
            format!("waits until {time}: the clock went back"),
            Some(run.not_before),
        ),
        attempt => Answer::Wait(
            Reason::Retry,
            format!("waits until {time} for attempt {attempt}"),
            Some(run.not_before),
        ),
    })
}

/// A run is skipped while its job is paused, and also later if it fell due in a pause.
pub fn paused(turn: &mut Turn<'_>, job: &Job, run: &Run) -> QuotaResult<Answer> {
    let (pauses, now) = (control::pauses_of(turn, &job.name)?, turn.now);
    let fell_due_in = |pause: &&Pause| run.origin != Origin::Manual && pause.contains(run.due);
    match pauses.iter().find(|pause| pause.is_in_force(now)).or(pauses.iter().find(fell_due_in)) {
        Some(pause) => skip(Reason::Paused, describe_pause(pause, job.zone(), now)),
        None => Ok(Answer::Open),
    }
}

pub fn describe_pause(pause: &Pause, zone: &Zone, now: Timestamp) -> String {
    let time = |instant| zone.brief(instant, now);
    let what = if pause.job.is_some() { "paused" } else { "every job is paused" };
    let until = pause.until.map(|until| format!(", until {}", time(until))).unwrap_or_default();
    let note =
        pause.note.as_ref().map(|note| format!(" ({})", printable(note))).unwrap_or_default();
    format!("{what} since {}{until}{note}", time(pause.since))
}

pub fn overlap(turn: &mut Turn<'_>, job: &Job, run: &Run) -> QuotaResult<Answer> {
    let mut others = turn.tx.open_runs(Some(&job.name))?;
    others.retain(|other| other.id != run.id);
    // Also when runs may overlap: an orphan must meet its timeout, and `verify` must be asked.
    if let Some(answer) = unattended(turn, &others) {
        return Ok(answer);
    }
    others.retain(|other| {
        let is_in_line = match other.supervisor {
            Some(_) => !recovery::is_stalled(turn, other),
            // Only a daemon starts it, and a standalone run may have none.
            None => {
                other.origin == Origin::After
                    && other.not_before <= turn.now
                    && run.origin != Origin::Manual
            }
        };
        other.outcome == Outcome::Running || other.id < run.id && is_in_line
    });
    others.sort_by_key(|other| other.outcome != Outcome::Running);
    let Some(first) = others.first().filter(|_| job.overlap != Overlap::Allow) else {
        return Ok(Answer::Open);
    };
    let place =
        if turn.me().is_here(first) { String::new() } else { format!(" on {}", first.host) };
    let blocker = match first.started_at {
        Some(start) => {
            format!("run {}, running{place} since {}", first.id, job.zone().brief(start, turn.now))
        }
        None => format!("run {}, which is waiting{place} to start", first.id),
    };
    let only_catch_ups =
        run.origin.is_scheduled() && others.iter().all(|other| other.origin == Origin::CatchUp);
    let has_a_place =
        others.len() == 1 || run.origin == Origin::After || run.reason == Some(Reason::Overlap);
    match job.overlap {
        Overlap::Queue if has_a_place => {}
        _ if only_catch_ups => {}
        Overlap::Queue => {
            return skip(Reason::Overlap, format!("another run already waits behind {blocker}"));
        }
        _ => return skip(Reason::Overlap, format!("it would overlap {blocker}")),
    }
    Ok(Answer::Wait(Reason::Overlap, format!("waits for {blocker}"), None))
}

fn unattended(turn: &Turn<'_>, runs: &[Run]) -> Option<Answer> {
    let found: Vec<Run> =
        runs.iter().filter(|run| recovery::is_needed(turn, run)).cloned().collect();
    (!found.is_empty()).then_some(Answer::Recover(found))
}

/// A success counts for the period of its slot, not of the moment at which it ended.
pub fn done(turn: &mut Turn<'_>, job: &Job, run: &Run) -> QuotaResult<Answer> {
    let Some(unit) = job.once_per else { return Ok(Answer::Open) };
    let period = job.calendar.period(unit, run.slot);
    let by_date = unit >= Unit::Day;
    // Dates are compared as they were on the wall, and two zones can be over a day apart.
    let margin = if by_date { 2 * DAY } else { Duration::ZERO };
    let successes = turn.tx.runs(&Filter {
        from: Some(before(period.start, margin)),
        through: Some(after(period.end, margin)),
        outcomes: vec![Outcome::Succeeded],
        // The cards of one slot are one piece of work.
        except_slot: job.cards.as_ref().map(|_| run.slot),
        ..Filter::job(&job.name)
    })?;
    let pruned = turn
        .tx
        .done_marks(&job.name)?
        .into_iter()
        .filter(|mark| job.cards.is_none() || mark.slot != run.slot);
    let first_date = |slot| dates_around(unit, job.calendar.date_of_civil(slot)).0;
    let success = successes.iter().map(DoneMark::of).chain(pruned).find(|success| match by_date {
        true => first_date(success.local_slot) == first_date(run.local_slot),
        false => period.contains(success.slot),
    });
    let Some(success) = success else { return Ok(Answer::Open) };
    let when = match (unit, period.contains(turn.now)) {
        (Unit::Day, true) => "today".into(),
        (_, true) => format!("this {unit}"),
        (_, false) => format!("for that {unit}"),
    };
    let time = job.zone().brief(success.ended_at, turn.now);
    skip(Reason::Done, format!("already done {when} at {time}"))
}

pub fn quiet_hours(turn: &mut Turn<'_>, job: &Job, _: &Run) -> QuotaResult<Answer> {
    Ok(job.quiet_hours.ends(turn.now, job.zone()).map_or(Answer::Open, |end| {
        let detail = format!("waits for quiet hours to end at {}", job.zone().brief(end, turn.now));
        Answer::Wait(Reason::QuietHours, detail, Some(end))
    }))
}

/// First come, first served: a seat is free for this run only if there is also one for each run
/// ahead of it in the line.
pub fn pool(turn: &mut Turn<'_>, job: &Job, run: &Run) -> QuotaResult<Answer> {
    let Some(pool) = &job.pool else { return Ok(Answer::Open) };
    let place = |run: &Run| (run.ticket.unwrap_or(i64::MAX), run.id);
    let mut ahead = turn.tx.seat_holders(&pool.name)?;
    let holders = ahead.len();
    let line = turn.tx.seat_waiters(&pool.name, pool.size.get())?;
    ahead.extend(line.into_iter().filter(|waiter| place(waiter) < place(run)));
    if ahead.len() < pool.size.get() as usize {
        return Ok(Answer::Open);
    }
    if let Some(answer) = unattended(turn, &ahead) {
        return Ok(answer);
    }
    let names: Vec<&str> =
        ahead.iter().take(holders.min(4)).map(|holder| holder.job.as_str()).collect();
    let by = if names.is_empty() { String::new() } else { format!(" by {}", names.join(", ")) };
    let detail =
        format!("waits for a seat in pool {}: {holders} of {} taken{by}", pool.name, pool.size);
    Ok(Answer::Wait(Reason::Pool, detail, None))
}

pub(super) fn refused(refusal: Refusal) -> Answer {
    match refusal.opens_at {
        Some(opens_at) => Answer::Wait(Reason::Quota, refusal.message, Some(opens_at)),
        None => Answer::Shut(Outcome::Skipped, Reason::Quota, refusal.message),
    }
}

pub fn quota(turn: &mut Turn<'_>, job: &Job, _: &Run) -> QuotaResult<Answer> {
    if job.quota.is_empty() {
        return Ok(Answer::Open);
    }
    let refusal = quota::room(turn.tx, &turn.policy.quotas, &job.quota)?;
    let answer = refusal.map_or(Answer::Open, refused);
    if !matches!(answer, Answer::Shut(..))
        && let Some(detail) = trimming::objection(turn, job)?
    {
        return skip(Reason::Quota, detail);
    }
    Ok(answer)
}

/// The card that the run would take: the first that is due and has not been tried in this attempt.
pub fn card(
    turn: &mut Turn<'_>,
    job: &Job,
    run: &Run,
    only: Option<&CardId>,
) -> QuotaResult<Result<Option<Work>, Answer>> {
    let Some(source) = &job.cards else { return Ok(Ok(None)) };
    let attempt = Attempt { job: &job.name, slot: run.slot, number: run.attempt };
    Ok(match quota::next_card(turn.tx, &turn.policy.quotas, source, only, Some(attempt))? {
        NextCard::Due(work) => Ok(Some(work)),
        NextCard::Refused(refusal) => Err(refused(refusal)),
        NextCard::None(detail) => Err(Answer::Shut(Outcome::Skipped, Reason::NoCard, detail)),
    })
}

/// Late runs start in slot order and some way apart, so that waking makes no peak of its own.
pub fn pace(turn: &mut Turn<'_>, _: &Job, run: &Run) -> QuotaResult<Answer> {
    let gap = turn.policy.catch_up_gap;
    if !run.paced || gap.is_zero() {
        return Ok(Answer::Open);
    }
    let last = turn.tx.last_paced_start(&turn.me().host)?.filter(|last| *last <= turn.now);
    let mut free_at = last.map(|last| after(last, gap)).filter(|free_at| *free_at > turn.now);
    if free_at.is_none() {
        let open = turn.tx.open_runs(None)?;
        let is_ahead = |other: &Run| {
            other.reason == Some(Reason::CatchUp)
                && (other.due, other.id) < (run.due, run.id)
                && turn.me().is_here(other)
                && turn.is_supervised(other)
                && !recovery::is_stalled(turn, other)
        };
        free_at = open.iter().any(is_ahead).then(|| after(turn.now, gap));
    }
    Ok(free_at.map_or(Answer::Open, |free_at| {
        let detail = format!("waits its turn: catch-ups start {} apart", rough(gap));
        Answer::Wait(Reason::CatchUp, detail, Some(free_at))
    }))
}
