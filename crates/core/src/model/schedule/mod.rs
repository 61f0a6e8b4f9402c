//! When jobs are due.
//!
//! A [`Schedule`] is text that has been read. A [`Timing`] binds one to a job, and gives [`Slot`]s.
//! Cron, calendar expressions and windows all become one `Pattern` of wall-clock times, so
//! the rule for clock changes is written once, in `zoned`.

mod anchored;
mod calendar;
mod cron;
mod day_fields;
mod footprint;
mod interval;
mod moment;
mod pattern;
mod quiet;
mod seed;
mod set;
mod skip;
mod timing;
mod translate;
mod window;
mod zoned;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use self::anchored::Anchored;
use self::calendar::Expression;
pub use self::cron::Cron;
pub use self::day_fields::{DayMistake, DayWarning};
pub(crate) use self::footprint::Footprint;
use self::interval::Interval;
pub use self::moment::{parse_date, parse_instant, parse_time, time_of_day};
pub use self::quiet::QuietHours;
pub use self::seed::offset_minute;
pub use self::set::Set;
pub use self::skip::SkipDates;
pub use self::timing::{Slot, Timing};
pub use self::translate::as_calendar;
pub use self::window::Window;

use crate::model::input::InputError;
use crate::model::text;

/// Enough to list every second, minute, hour and day one by one.
const MAX_SCHEDULE_BYTES: usize = 2048;

/// Whether a minute of the hour is one that people pick: :00, :15, :30 or :45.
pub fn is_round(minute: u32) -> bool {
    minute.is_multiple_of(15)
}

/// One parsed entry of `schedule` or `avoid`, in any form. Shown as typed, folded.
#[derive(Clone, Debug)]
pub struct Schedule(Arc<Parsed>);

#[derive(Debug)]
struct Parsed {
    text: Box<str>,
    form: Form,
}

#[derive(Debug)]
enum Form {
    Reboot,
    Cron(Cron),
    Calendar(Expression),
    Window(Window),
    Interval(Interval),
    Anchored(Anchored),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ScheduleError {
    #[error(transparent)]
    Invalid(#[from] InputError),
    /// It is well formed, but names a date such as 31 February.
    #[error(transparent)]
    NeverComes(InputError),
}

impl From<ScheduleError> for InputError {
    fn from(error: ScheduleError) -> Self {
        let (ScheduleError::Invalid(error) | ScheduleError::NeverComes(error)) = error;
        error
    }
}

impl Schedule {
    /// Reads five cron fields, or a word such as `@daily`, and no other form.
    pub fn cron(typed: &str) -> Result<Self, ScheduleError> {
        Self::read(typed, "a cron schedule", cron_form)
    }

    /// Reads what systemd's `OnCalendar` does, and no other form.
    pub fn calendar(typed: &str) -> Result<Self, ScheduleError> {
        Self::read(typed, "a calendar expression", calendar_form)
    }

    fn read(
        typed: &str,
        what: &str,
        parse: impl FnOnce(&str) -> Result<Form, InputError>,
    ) -> Result<Self, ScheduleError> {
        let text = normalize(typed)?;
        let form = parse(&text).map_err(|error| explain(typed, what, error))?;
        let comes = match &form {
            Form::Cron(cron) => cron.ever_comes(),
            Form::Calendar(expression) => expression.pattern.dates.ever_come(),
            Form::Reboot | Form::Window(_) | Form::Interval(_) | Form::Anchored(_) => true,
        };
        if !comes {
            let message = format!("{} names a date that never comes", text::quoted(typed));
            return Err(ScheduleError::NeverComes(InputError::new(message).with_hint(
                "check the day against the month; the last day of a month is `*-*~1 09:00`",
            )));
        }
        Ok(Self(Arc::new(Parsed { text: text.into(), form })))
    }

    fn form(&self) -> &Form {
        &self.0.form
    }

    /// Its fields, if it is cron. `@daily` and the like have the fields that they stand for.
    pub fn as_cron(&self) -> Option<&Cron> {
        match self.form() {
            Form::Cron(cron) => Some(cron),
            _ => None,
        }
    }

    pub fn as_window(&self) -> Option<&Window> {
        match self.form() {
            Form::Window(window) => Some(window),
            _ => None,
        }
    }

    pub fn is_reboot(&self) -> bool {
        matches!(self.form(), Form::Reboot)
    }

    pub fn is_window(&self) -> bool {
        self.as_window().is_some()
    }

    /// Whether it names times on the wall clock: neither wildcard, nor an interval, nor `@reboot`.
    pub fn is_fixed(&self) -> bool {
        match self.form() {
            Form::Cron(cron) => !cron.is_wildcard(),
            Form::Calendar(expression) => !expression.pattern.wildcard,
            Form::Window(_) => true,
            Form::Anchored(anchored) => anchored.days().is_some(),
            Form::Reboot | Form::Interval(_) => false,
        }
    }

    /// Whether its times differ from one job's name to another's.
    pub fn depends_on_name(&self) -> bool {
        match self.form() {
            Form::Cron(cron) => cron.is_hashed(),
            Form::Window(_) | Form::Interval(_) => true,
            Form::Reboot | Form::Calendar(_) | Form::Anchored(_) => false,
        }
    }
}

/// Folds the text to ASCII where it can, with one space between words.
fn normalize(typed: &str) -> Result<String, InputError> {
    let too_long = || {
        InputError::new(format!("the schedule {} is too long", text::quoted(typed)))
            .with_hint(format!("the limit is {MAX_SCHEDULE_BYTES} bytes; use a list of schedules"))
    };
    if typed.len() > MAX_SCHEDULE_BYTES {
        return Err(too_long());
    }
    let text = text::fold(typed).split_whitespace().collect::<Vec<_>>().join(" ");
    // Folding can lengthen text, and what is stored must read back.
    if text.len() > MAX_SCHEDULE_BYTES { Err(too_long()) } else { Ok(text) }
}

fn explain(typed: &str, what: &str, cause: InputError) -> InputError {
    let message = format!("{} is not {what}: {}", text::quoted(typed), cause.message);
    InputError { message, ..cause }
}

/// Reads a number made of ASCII digits alone, with no sign.
fn number(digits: &str) -> Option<u32> {
    digits.bytes().all(|byte| byte.is_ascii_digit()).then(|| digits.parse().ok())?
}

fn cron_form(text: &str) -> Result<Form, InputError> {
    match text.eq_ignore_ascii_case("@reboot") {
        true => Ok(Form::Reboot),
        false => text.parse().map(Form::Cron).map_err(|error| translate::with_hint(error, text)),
    }
}

fn calendar_form(text: &str) -> Result<Form, InputError> {
    refuse_list_of_times(text)?;
    refuse_span_of_hours(text)?;
    text.parse().map(Form::Calendar)
}

/// Reads what follows `every`.
fn interval_form(text: &str) -> Result<Form, InputError> {
    let words: Vec<&str> = text.split(' ').collect();
    match words.iter().position(|word| word.eq_ignore_ascii_case("from")) {
        Some(from) => {
            Anchored::read(words[..from].join(" ").parse()?, &words[from + 1..].join(" "))
                .map(Form::Anchored)
        }
        None => text.parse().map(Form::Interval),
    }
}

/// Tells the forms apart by their shape, so that an error speaks of the form that was meant.
fn any_form(text: &str) -> Result<Form, InputError> {
    let (first, rest) = text.split_once(' ').unwrap_or((text, ""));
    if first.trim_start_matches('@').eq_ignore_ascii_case("every") {
        return interval_form(rest);
    }
    if window::is_meant(text) {
        return Window::read(text).map(Form::Window);
    }
    let is_cron = match text.strip_prefix('@') {
        Some(word) => !word.starts_with(|letter: char| letter.is_ascii_digit()),
        None => {
            let starts_as_cron = first.bytes().all(|byte| b"0123456789*,/H()".contains(&byte));
            !text.contains(':')
                && (text.split(' ').count() > 3 || starts_as_cron && !rest.is_empty())
        }
    };
    if is_cron { cron_form(text) } else { calendar_form(text) }
}

/// To systemd, `06:30,13:30` is 06:13:30 and 06:30:30. Nobody means that, unless they have spelt
/// out the date as well.
fn refuse_list_of_times(text: &str) -> Result<(), InputError> {
    let first_digit = text.find(|letter: char| letter.is_ascii_digit()).unwrap_or(0);
    let (weekdays, list) = text.split_at(first_digit);
    let times = list.split(',').map(str::trim);
    let is_time = |time: &str| time.matches(':').count() == 1 && parse_time(time).is_ok();
    if !list.contains(',') || weekdays.contains('*') || !times.clone().all(is_time) {
        return Ok(());
    }
    let weekdays = text::printable(weekdays);
    let list: Vec<String> = times.map(|time| format!("\"{weekdays}{time}\"")).collect();
    Err(InputError::new("a comma cannot join two times")
        .with_hint(format!("give a list of schedules: [{}]", list.join(", "))))
}

/// To systemd, `09:00..17:00` is each minute from 09:00 to 09:17, and `9-17` is 17 September.
/// People mean a window, unless they have spelt out a date.
fn refuse_span_of_hours(text: &str) -> Result<(), InputError> {
    let first_digit = text.find(|letter: char| letter.is_ascii_digit()).unwrap_or(0);
    let (weekdays, span) = text.split_at(first_digit);
    let is_time = |time: &str| {
        time.matches(':').count() == 1 && moment::seconds_from_midnight(time).is_some()
    };
    let of_times = span.split_once("..").filter(|(from, to)| is_time(from) && is_time(to));
    let of_hours = span.split_once(['-', '~']).filter(|(from, to)| {
        from.len() == 1 && number(to).is_some_and(|to| to <= 24 && Some(to) > number(from))
    });
    let shown = text::printable(weekdays);
    match (of_times, of_hours) {
        _ if weekdays.contains('*') => Ok(()),
        (Some((from, to)), _) => Err(InputError::new("`..` cannot join two times").with_hint(
            format!("a window is `{shown}{from}-{to}`; every hour in a range is like `9..17:00`"),
        )),
        (_, Some((from, to))) => Err(InputError::new("it could be hours or a date")
            .with_hint(format!("a window is `{shown}{from}:00-{to}:00`; a date is `*-{span}`"))),
        (None, None) => Ok(()),
    }
}

impl FromStr for Schedule {
    type Err = InputError;

    fn from_str(typed: &str) -> Result<Self, InputError> {
        Ok(Self::read(typed, "a schedule", any_form)?)
    }
}

impl PartialEq for Schedule {
    fn eq(&self, other: &Self) -> bool {
        self.0.text == other.0.text
    }
}

impl Eq for Schedule {}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.text)
    }
}

crate::serde_as_text!(Schedule);

#[cfg(test)]
mod tests;
