//! The three kinds of schedule that apps have: cron, an interval and a single time.

use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::model::duration;
use offpeak_core::model::input::InputError;
use offpeak_core::model::schedule::{Schedule, ScheduleError, Timing, as_calendar};
use offpeak_core::model::text::fold;
use offpeak_core::model::zone::Zone;

use crate::crontab::line::{JobLine, split_word};
use crate::naming::job_name;
use crate::written::{Notation, Written, split_cron};

/// Longer than any schedule that a person writes.
const MOST_BYTES: usize = 2048;

pub struct Times {
    pub written: Written,
    /// The zone that the schedule itself names.
    pub zone: Option<Zone>,
    /// What the schedule says and a jobs file cannot.
    pub losses: Vec<String>,
}

impl Times {
    pub fn new(text: &str, notation: Notation, schedules: Vec<Schedule>) -> Self {
        let written = Written { text: text.trim().into(), notation, schedules };
        Self { written, zone: None, losses: Vec::new() }
    }

    /// One of offpeak's own schedules, which stays where it is.
    pub fn unmoved(text: &str) -> Result<Self, ScheduleError> {
        Ok(Self::new(text, Notation::Other, vec![text.parse()?]))
    }
}

pub fn invalid(message: impl Into<String>) -> ScheduleError {
    InputError::new(message).into()
}

/// Five fields or a word such as `@daily`, perhaps after `CRON_TZ=ZONE`.
pub fn cron(typed: Option<&str>) -> Result<Times, ScheduleError> {
    cron_with(typed, |_| false)
}

/// As [`cron`], and also six fields of which the first is one second.
pub fn cron_with_seconds(typed: Option<&str>) -> Result<Times, ScheduleError> {
    cron_with(typed, |word| word.parse::<u8>().is_ok_and(|second| second < 60))
}

fn cron_with(typed: Option<&str>, is_second: fn(&str) -> bool) -> Result<Times, ScheduleError> {
    let typed = typed.ok_or_else(|| invalid("its cron schedule is missing"))?;
    let folded = fold(typed);
    let (first, rest) = split_word(folded.trim());
    let zone = first.strip_prefix("CRON_TZ=").or(first.strip_prefix("TZ="));
    let text = if zone.is_some() { rest } else { folded.trim() };
    // Other text may be a prompt in the wrong place, so it is not quoted.
    let is_like_cron = text
        .starts_with(|letter: char| letter.is_ascii_digit() || "*@".contains(letter))
        && text.split_whitespace().count() <= 7
        && text.len() <= MOST_BYTES;
    if !is_like_cron {
        let error = InputError::new("its schedule is not cron");
        return Err(error
            .with_hint("give minute, hour, day, month and weekday: `7 3 * * *`")
            .into());
    }
    let times = match split_cron(text) {
        _ if text.starts_with("@every ") => Times::unmoved(text)?,
        (before, fields) if before.is_empty() || before.len() == 1 && is_second(before[0]) => {
            Times::new(typed, Notation::Cron, of_fields(fields)?)
        }
        _ => Times::new(typed, Notation::Cron, vec![Schedule::cron(text)?]),
    };
    Ok(Times { zone: zone.map(str::parse).transpose()?, ..times })
}

/// Cron's fields, or calendar expressions where they have an `L`, a `W` or a `#`.
pub fn of_fields(fields: Vec<&str>) -> Result<Vec<Schedule>, ScheduleError> {
    let text = fields.join(" ");
    match (JobLine { indent: "", fields, rest: "" }).schedule() {
        Ok(schedule) => Ok(vec![schedule]),
        Err(error) => {
            as_calendar(&text).ok_or(error)?.iter().map(|it| Schedule::calendar(it)).collect()
        }
    }
}

pub fn every(seconds: Option<f64>) -> Result<Times, ScheduleError> {
    let length = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let length =
        length.ok_or_else(|| invalid("its interval is missing, or is not a length of time"))?;
    let mut times = Times::unmoved(&format!("every {}", duration::exact(length)))?;
    times.losses.push("the start of the interval: the job's name fixes it".into());
    Ok(times)
}

pub fn once(at: Option<Timestamp>) -> Result<Times, ScheduleError> {
    let at = at.ok_or_else(|| invalid("its time is missing, or is not a date and time"))?;
    let civil = Zone::utc().civil(at);
    let form = if civil.second() == 0 { "%Y-%m-%d %H:%M UTC" } else { "%Y-%m-%d %H:%M:%S UTC" };
    Times::unmoved(&civil.strftime(form).to_string())
}

/// The first of these times after `made`, for a job that runs once.
pub fn first_of(times: &Times, made: Timestamp, zone: &Zone) -> Result<Times, ScheduleError> {
    let next = |schedule: &Schedule| {
        let zone = times.zone.as_ref().unwrap_or(zone).clone();
        Some(Timing::new(schedule.clone(), &job_name(""), None, zone).next_slot(made)?.at)
    };
    once(times.written.schedules.iter().filter_map(next).min())
}
