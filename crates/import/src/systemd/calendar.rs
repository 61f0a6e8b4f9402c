//! `OnCalendar=`, and for one that is invalid, a fix in systemd's own syntax.

use offpeak_core::model::schedule::{Schedule, ScheduleError, as_calendar};
use offpeak_core::model::text::fold;

use super::unit::{self, Setting};
use crate::finding::{Finding, Kind};

const FORMS: &str = "write it like `OnCalendar=Mon..Fri 09:00`, `OnCalendar=9..17:00` or \
                     `OnCalendar=*:0/15`; for any other interval, use OnUnitActiveSec=";

pub fn read(trigger: &Setting) -> Result<Schedule, Finding> {
    Schedule::calendar(&trigger.value).map_err(|error| {
        let ScheduleError::Invalid(error) = error else {
            let message = format!("{} never runs: that date never comes", trigger.shown());
            let fix = "choose a day that the month has";
            return trigger.place.finding(Kind::NeverRuns, message, fix);
        };
        // Its hint would lead to `09:00..17:00`, which is no range of hours either.
        let is_window = trigger.value.parse::<Schedule>().is_ok_and(|it| it.is_window());
        let fix = rewritten(&fold(&trigger.value))
            .or_else(|| error.hint.filter(|_| !is_window).and_then(for_systemd))
            .unwrap_or_else(|| FORMS.into());
        let message = format!("OnCalendar is invalid: {}", error.message);
        trigger.place.finding(Kind::InvalidSchedule, message, fix)
    })
}

/// The corrected lines for `value`, if its meaning is clear.
fn rewritten(value: &str) -> Option<String> {
    // A unit file has no quotes here, and no comment at the end of a line.
    let value = value.split(" #").next()?.trim().trim_matches(['"', '\'']);
    let lines = |expressions: Vec<String>| {
        let lines: Vec<String> =
            expressions.iter().map(|it| format!("`OnCalendar={it}`")).collect();
        let are_valid = expressions.iter().all(|it| Schedule::calendar(it).is_ok());
        are_valid.then(|| format!("write {}", lines.join(" and ")))
    };
    let length = value.trim_start_matches('@').trim_start_matches("every").trim_start();
    match unit::span(length).map(|span| span.as_secs()) {
        Some(0) => None,
        Some(seconds @ 60..3600) if 3600 % seconds == 0 && seconds % 60 == 0 => {
            lines(vec![format!("*:0/{}", seconds / 60)])
        }
        Some(_) => Some(format!("write `OnBootSec={length}` and `OnUnitActiveSec={length}`")),
        None if value.len() > 2048 => None,
        None => {
            as_calendar(value).and_then(lines).or_else(|| lines(vec![with_steps_from_zero(value)]))
        }
    }
}

/// Cron's `*/5` in a time of day is systemd's `0/5`.
fn with_steps_from_zero(value: &str) -> String {
    let word = |word: &str| if word.contains(':') { word.replace("*/", "0/") } else { word.into() };
    value.split(' ').map(word).collect::<Vec<String>>().join(" ")
}

/// A hint about offpeak's schedules, unless it offers a form that systemd does not have.
fn for_systemd(hint: String) -> Option<String> {
    if hint.contains("list of schedules") {
        return Some("give each time an OnCalendar= line of its own".into());
    }
    let is_ours =
        |form: &str| form.parse::<Schedule>().is_ok() && Schedule::calendar(form).is_err();
    let offers_ours = hint.split('`').skip(1).step_by(2).any(is_ours);
    (!offers_ours).then_some(hint)
}
