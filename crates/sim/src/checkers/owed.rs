//! A run is owed until it succeeds, a newer slot replaces it, or offpeak gives up. Giving up is
//! always reported, and until then the run waits for a reason that is true.

mod waiting;

use std::collections::BTreeSet;

use offpeak_core::model::cause::Reason;
use offpeak_core::model::duration::DAY;
use offpeak_core::model::notice::Kind;
use offpeak_core::model::process::Exit;
use offpeak_core::model::run::{Origin, Outcome, Run};

pub use self::waiting::each_wait_is_true;
use super::{Verdict, named, require};
use crate::notices::Raised;
use crate::record::{Record, Remains, Start};

pub fn none_ends_in_silence(record: &Record, remains: &Remains) -> Verdict {
    // The caller of a standalone run has had its answer.
    let is_owed = |row: &&Run| row.origin != Origin::Manual && row.outcome != Outcome::Succeeded;
    remains.history.iter().filter(|row| !row.is_open()).filter(is_owed).try_for_each(|row| {
        let is_accounted_for = is_reported(remains, row)
            || is_passed_on(remains, row)
            || row.outcome == Outcome::Skipped && was_not_wanted(record, remains, row);
        require(is_accounted_for, || {
            format!("nobody was told of run {} ({}): {}", row.id, row.origin, row.sentence())
        })
    })
}

fn is_reported(remains: &Remains, row: &Run) -> bool {
    let is_of_job = |notice: &&Raised| {
        notice.job.as_ref() == Some(&row.job)
            && !matches!(notice.kind, Kind::Recovered | Kind::Stale | Kind::Stranded)
    };
    // Runs that end together share a notice, but each queued run has its own.
    let covers = |notice: &Raised| {
        notice.run == Some(row.id) || row.queued.is_none() && Some(notice.at) == row.ended_at
    };
    remains.notices.iter().filter(is_of_job).any(covers)
}

fn next_attempt<'a>(remains: &'a Remains, run: &Run) -> Option<&'a Run> {
    remains.history.iter().find(|later| is_same_work(later, run) && later.attempt > run.attempt)
}

/// A follower may have several runs at one slot, each for another success of its leader.
fn is_same_work(one: &Run, other: &Run) -> bool {
    let leader = |run: &Run| run.follows.as_ref().map(|follows| follows.last.run);
    (&one.job, one.slot, leader(one)) == (&other.job, other.slot, leader(other))
}

/// Another row has the work now, and is judged in its turn. A card that went back to its queue is
/// owed as a card.
fn is_passed_on(remains: &Remains, row: &Run) -> bool {
    next_attempt(remains, row).is_some() || row.card.is_some() && row.outcome == Outcome::Deferred
}

/// Whether a person or a rule of the job really did turn the run down, or a later slot makes up for it.
fn was_not_wanted(record: &Record, remains: &Remains, row: &Run) -> bool {
    let mut specs = record.files.iter().map(|file| file.spec(row.job.as_str()));
    let (job, end) = (&record.file().spec(row.job.as_str()).job, row.ended_at.unwrap_or(row.due));
    let has_a_next_slot = matches!(row.origin, Origin::Schedule | Origin::CatchUp | Origin::Reboot);
    match row.reason {
        Some(Reason::Cancelled) => {
            record.queued.iter().any(|it| it.is(row) && it.cancelled_after.is_some())
        }
        Some(Reason::Stopped) => record.stopped.contains(&row.id),
        Some(Reason::OnlyIf) => record.turned_down.contains(&row.id),
        Some(Reason::NoCard | Reason::Quota) if !job.cards.is_empty() => true,
        // `verify` found that the attempt before it had done the work.
        Some(Reason::Done) if row.attempt > 1 && has_succeeded(record, remains, row) => true,
        _ if row.is_queued_work() => false,
        Some(Reason::Paused) if !has_a_next_slot && !fell_wholly_in_a_pause(record, row) => false,
        Some(Reason::Done) => job.once_per.is_some() && is_day_done(record, row),
        Some(Reason::Paused) => record.pauses.iter().any(|pause| {
            pause.on == row.job.as_str()
                && pause.set.wall <= end.max(row.due)
                && row.due < pause.until
                || pause.on == row.job.as_str() && record.was_clock_set_after(pause.set)
        }),
        Some(Reason::SkipDate) => specs.any(|spec| {
            let date = |instant| spec.job.zone().rules().to_datetime(instant).date();
            let is_skipped = |instant| spec.times.skipped.contains(&date(instant));
            is_skipped(row.slot) || has_a_next_slot && is_skipped(end)
        }),
        Some(Reason::Removed) => specs.any(|spec| !spec.is_listed),
        Some(Reason::Overlap | Reason::Quota) => has_a_next_slot && row.attempt == 1,
        _ => false,
    }
}

/// Any other follower waits for the end of the pause.
fn fell_wholly_in_a_pause(record: &Record, row: &Run) -> bool {
    let mut pauses = record.pauses.iter().filter(|pause| pause.on == row.job.as_str());
    row.attempt == 1
        && pauses.any(|pause| pause.set.wall <= row.slot || record.was_clock_set_after(pause.set))
}

fn has_succeeded(record: &Record, remains: &Remains, run: &Run) -> bool {
    let has_worked = || record.starts.iter().any(|it| is_same_work(&it.run, run) && it.worked);
    run.slot <= record.pruned_through && has_worked()
        || remains
            .history
            .iter()
            .any(|row| is_same_work(row, run) && row.outcome == Outcome::Succeeded)
}

fn is_day_done(record: &Record, row: &Run) -> bool {
    record.starts.iter().any(|Start { run, worked, .. }| {
        *worked
            && !run.is_queued_work()
            && run.job == row.job
            && run.local_slot.date() == row.local_slot.date()
    })
}

/// A run of the daemon's that set a hold and exited 75 gets another attempt, whatever its `retries`.
pub fn a_hold_costs_no_run(record: &Record, remains: &Remains) -> Verdict {
    for start in record.starts.iter().filter(|start| start.set_a_hold && !start.was_held_up) {
        let (run, Some((ended, Exit::TRY_LATER))) = (&start.run, &start.ended) else { continue };
        // Otherwise the hold may have ended before the exit was recorded.
        let is_recorded_at_once = |row: &Run| {
            (row.id, row.outcome, row.ended_at) == (run.id, Outcome::Deferred, Some(ended.wall))
        };
        let is_newer = |row: &Run| {
            row.job == run.job
                && row.origin.is_scheduled()
                && row.due > run.due
                && (row.due <= ended.wall || record.was_clock_set_after(start.began))
        };
        let is_excused = run.origin == Origin::Manual
            || start.was_orphaned
            || !remains.history.iter().any(is_recorded_at_once)
            || run.retrying.held_since.is_some_and(|since| since + 7 * DAY < ended.wall)
            || run.origin.is_scheduled() && remains.history.iter().any(is_newer);
        require(is_excused || next_attempt(remains, run).is_some(), || {
            format!("{} met a hold, and has no next attempt", named(start))
        })?;
    }
    Ok(())
}

/// `offpeak retry` redoes the slot that it names, under its own date, and never one that is done.
pub fn retries_keep_their_slots(record: &Record, remains: &Remains) -> Verdict {
    for (index, start) in record.starts.iter().enumerate().filter(|(_, it)| it.run.is_by_hand()) {
        let run = &start.run;
        let is_asked_for = |asked: &Run| {
            (&asked.job, asked.slot, asked.attempt) == (&run.job, run.slot, run.attempt)
        };
        require(record.retries.iter().any(is_asked_for), || {
            format!("nobody asked for {}", named(start))
        })?;
        // Two calls in one millisecond share a slot, and so do the boots of two hosts.
        let twins = remains.history.iter().chain(record.starts.iter().map(|it| &it.run));
        let twins = twins.filter(|other| {
            matches!(other.origin, Origin::Manual | Origin::Reboot)
                && (other.attempt, &other.card) == (1, &None)
                && is_same_work(other, run)
        });
        let is_shared = twins.map(|twin| twin.id).collect::<BTreeSet<_>>().len() > 1;
        // A person may name a slot whose success a wrong clock has pruned.
        if is_shared || run.slot <= start.pruned_through {
            continue;
        }
        let last_try = (record.starts[..index].iter())
            .rfind(|earlier| is_same_work(&earlier.run, run) && earlier.run.card == run.card);
        let was_done = last_try.and_then(|it| it.praised_at).is_some_and(|it| it <= index);
        require(!was_done, || format!("{} redoes a slot that had succeeded", named(start)))?;
    }
    Ok(())
}
