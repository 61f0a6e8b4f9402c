//! A schedule as it is written in an app, so that new times can be given in the same form.

use offpeak_core::model::schedule::Schedule;

#[derive(Clone, Debug)]
pub struct Written {
    pub text: String,
    pub notation: Notation,
    /// What it means: more than one where a jobs file has no single schedule for it.
    pub schedules: Vec<Schedule>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notation {
    /// Five fields or a word such as `@daily`, perhaps after a zone or a field of seconds.
    Cron,
    /// iCalendar's `RRULE`.
    Rule,
    /// A calendar expression, such as `Mon..Fri 09:00`.
    Calendar,
    /// An interval, a window or a single time, none of which is moved.
    Other,
}

/// Splits the text of [`Notation::Cron`] before its minute.
pub(crate) fn split_cron(text: &str) -> (Vec<&str>, Vec<&str>) {
    let mut before: Vec<&str> = text.split_whitespace().collect();
    let is_word = before.last().is_some_and(|last| last.starts_with(['@', '＠']));
    let fields = before.split_off(before.len().saturating_sub(if is_word { 1 } else { 5 }));
    (before, fields)
}
