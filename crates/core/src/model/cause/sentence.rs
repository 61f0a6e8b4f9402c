//! The one place where a cause becomes a sentence.

use std::fmt::{Display, Formatter, Result};

use super::{Absence, Blocker, Cause, Effect, Loss, Reserved, TooLate, Wait};
use crate::model::duration::rough;
use crate::model::period::Unit;
use crate::model::process::Exit;
use crate::model::text::printable;

impl Display for Cause {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Waits(wait) => write!(f, "waits {wait}"),
            Self::GaveUp { after, wait } => write!(f, "gave up after {} of waiting {wait}", rough(*after)),
            Self::Unreachable { after, findings } => write!(f, "gave up after {}: {findings}", rough(*after)),

            Self::OtherHost(host) => write!(f, "{host} is not one of its hosts"),
            Self::SkipDate(date) => write!(f, "{date} is in skip_dates"),
            Self::Paused { is_every_job, since, until, note } => {
                write!(f, "{}paused since {since}", if *is_every_job { "every job is " } else { "" })?;
                until.iter().try_for_each(|(_, until)| write!(f, ", until {until}"))?;
                note.iter().try_for_each(|note| write!(f, " ({})", printable(note)))
            }
            Self::WouldOverlap(blocker) => write!(f, "it would overlap {blocker}"),
            Self::QueueTaken(blocker) => write!(f, "another run already waits behind {blocker}"),
            Self::Done { unit: Unit::Day, is_current: true, at } => write!(f, "already done today at {at}"),
            Self::Done { unit, is_current, at } => {
                write!(f, "already done {} {unit} at {at}", if *is_current { "this" } else { "for that" })
            }
            Self::SlotDone => f.write_str("verify found that the interrupted attempt had done the work"),
            Self::OnlyIf(exit) => write!(f, "only_if {exit}"),
            Self::NoRoom(shortage) => f.write_str(&shortage.message),
            Self::Reserved { quota, unit, left, kept, reserved, jobs } => {
                let (left, kept) = (unit.show(*left), unit.show(*kept));
                let names = joined(reserved);
                write!(f, "{quota} has {left} left today, and keeps {kept} for higher priority: {names}")?;
                match jobs - reserved.len() {
                    0 => Ok(()),
                    more => write!(f, " and {more} more"),
                }
            }
            Self::OthersTurn { quota, unit, measure, left, ahead, jobs } => {
                let left = measure.show(*left);
                let period = if *unit == Unit::Day { "today".into() } else { format!("this {unit}") };
                write!(f, "{quota} has {left} left {period}, and it is the turn of {}", joined(ahead))?;
                match jobs - ahead.len() {
                    0 => Ok(()),
                    more => write!(f, " and {more} more"),
                }
            }
            Self::NoCard(message) | Self::Config(message) => f.write_str(message),
            Self::Ledger(problem) => f.write_str(problem),
            Self::Removed => f.write_str("the job is no longer in the jobs file"),
            Self::Cancelled => f.write_str("it was cancelled"),

            Self::TooLate(late, None) => late.fmt(f),
            Self::TooLate(late, Some(absence)) => write!(f, "{absence}; {late}"),
            Self::CaughtUp { late, absence } => write!(f, "caught up {} late: {absence}", rough(*late)),
            Self::Passed { slots: 1, absence, .. } => write!(f, "{absence}, and a newer slot is due"),
            Self::Passed { slots, span, absence } => write!(f, "{slots} slots in {}: {absence}", rough(*span)),
            Self::Replaced(Some(wait)) => write!(f, "a newer slot fell due first (it waits {wait})"),
            Self::Replaced(None) => f.write_str("a newer slot fell due before it could start"),
            Self::PassedWhenRead => f.write_str("its time had passed when the daemon first read it"),
            Self::SlotAhead => f.write_str("its slot is more than a day ahead, so the clock was wrong"),
            Self::SlotPruned => f.write_str(
                "a clock that is or was wrong has been here before, and whether it ran then has been pruned",
            ),
            Self::ClockUnset => f.write_str("the clock has not been set, so it is not known whether the job is done"),

            Self::StoppedBeforeStart { signal: None } => f.write_str("stopped by hand before the job began"),
            Self::StoppedBeforeStart { signal: Some(signal) } => {
                write!(f, "stopped by signal {signal} before the job began")
            }
            Self::Shutdown(end) => write!(f, "the machine shut down: {end}"),
            Self::LostBeforeStart => f.write_str("its supervisor was lost before the job began"),
            Self::Lost { loss, exit_code: None } => loss.fmt(f),
            Self::Lost { loss, exit_code: Some(code) } => write!(f, "it exited {code}, and {loss}"),
            Self::Exited { exit, counts_as_success, timeout, stopped_by, verify, card } => {
                match (exit, stopped_by) {
                    (Exit::TimedOut, _) => write!(f, "it was ended after {}", rough(*timeout)),
                    (&Exit::TRY_LATER, _) if !counts_as_success => write!(f, "it {exit}, which means try later"),
                    (_, Some(signal)) => write!(f, "stopped by signal {signal}; it {exit}"),
                    (Exit::NotFound(why) | Exit::CannotRun(why), _) => f.write_str(why),
                    _ => write!(f, "it {exit}"),
                }?;
                aftermath(f, verify, card)
            }
            Self::Agent { name, failure, verify, card } => {
                write!(f, "{name} {failure}")?;
                aftermath(f, verify, card)
            }
            Self::VerifiedLater(said) => {
                write!(f, "it was interrupted ({said}), but verify later found the work done")
            }
        }
    }
}

/// What `verify` said of a job that has ended, and what became of its card.
fn aftermath(f: &mut Formatter<'_>, verify: &Option<Exit>, card: &Option<Effect>) -> Result {
    verify.iter().try_for_each(|verify| write!(f, ", and verify {verify}"))?;
    f.write_str(match card {
        None => "",
        Some(Effect::Done) => "; the card is done",
        Some(Effect::NothingHappened) => "; the card is back in the queue",
        Some(Effect::Unknown) if *verify == Some(Exit::TRY_LATER) => {
            "; the card may have been posted, and not be visible yet"
        }
        Some(Effect::Unknown) => "; the card may have been posted",
    })
}

fn joined(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

/// What follows "waits".
impl Display for Wait {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::ClockWentBack { until } => write!(f, "until {until}: the clock went back"),
            Self::RetryDelay { delay, attempt } => {
                write!(f, "{} for attempt {attempt}", rough(*delay))
            }
            Self::RetryTime { until, attempt } => write!(f, "until {until} for attempt {attempt}"),
            Self::Overlap(blocker) => write!(f, "for {blocker}"),
            Self::Time(time) => write!(f, "until {}", time.strftime("%Y-%m-%d %H:%M")),
            Self::Turn(Some(ahead)) => write!(f, "for its turn in the queue, after run {ahead}"),
            Self::Turn(None) => f.write_str("for its turn in the queue"),
            Self::Resume { is_every_job, until } => {
                write!(
                    f,
                    "for the pause{} to end",
                    if *is_every_job { " of every job" } else { "" }
                )?;
                until.iter().try_for_each(|until| write!(f, " at {until}"))
            }
            Self::SkipDates(date) => write!(f, "until {date}, the next date not in skip_dates"),
            Self::Priority(shortage) => write!(f, "for quota: {}", shortage.message),
            Self::QuietHours { until } => write!(f, "for quiet hours to end at {until}"),
            Self::Settle => f.write_str("for the machine to stay awake"),
            Self::FullWake => f.write_str("for a full wake: the machine is about to sleep again"),
            Self::Mains => f.write_str("for mains power"),
            Self::Network { targets } => write!(f, "for {}", joined(targets)),
            Self::Seat { pool, size, taken, .. } if *taken < *size as usize => {
                write!(f, "for a seat in pool {pool}: earlier runs come first")
            }
            Self::Seat { pool, size, taken, holders } => {
                write!(f, "for a seat in pool {pool}: {taken} of {size} taken")?;
                if holders.is_empty() { Ok(()) } else { write!(f, " by {}", joined(holders)) }
            }
            Self::Quota(shortage) => write!(f, "for quota: {}", shortage.message),
            Self::CatchUpGap(gap) => write!(f, "its turn: catch-ups start {} apart", rough(*gap)),
        }
    }
}

impl Display for Blocker {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let run = self.run.map_or("an earlier run".into(), |id| format!("run {id}"));
        let place = self.host.as_ref().map(|host| format!(" on {host}")).unwrap_or_default();
        match self.running_since {
            Some(start) => write!(f, "{run}, running{place} since {start}"),
            None => write!(f, "{run}, which is waiting{place} to start"),
        }
    }
}

impl Display for Reserved {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let job = &self.job;
        match (self.runs, self.first) {
            (1, None) => write!(f, "{job}"),
            (1, Some(time)) => write!(f, "{job} at {time}"),
            (runs, None) => write!(f, "{runs} runs of {job}"),
            (runs, Some(time)) => write!(f, "{runs} runs of {job} from {time}"),
        }
    }
}

impl Display for TooLate {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "it was {} late, and catch_up ", rough(self.late))?;
        match self.allowed {
            Some(allowed) => write!(f, "allows {}", rough(allowed)),
            None => f.write_str("is off"),
        }
    }
}

impl Display for Absence {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str(match self {
            Self::NotRunning => "the daemon was not running",
            Self::Asleep => "the machine was asleep",
            Self::Unknown => "the daemon was held up, or the clock jumped",
        })
    }
}

impl Display for Loss {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str(match self {
            Self::SupervisorKilled => "its supervisor was killed, so its result is not known",
            Self::InVerify => "its supervisor was lost before verify answered",
            Self::MachineDown => "the machine went down while it ran",
            Self::OrphanTimedOut => "it outlived its supervisor, and was ended past its timeout",
            Self::StoppedByHand => "it was stopped by hand",
            Self::ReleasedFromContainer => "released by hand from another container",
            Self::Released { from, silent_for, on } => {
                let silence = rough(*silent_for);
                return write!(
                    f,
                    "released by hand on {on}, when {from} had been silent for {silence}"
                );
            }
        })
    }
}
