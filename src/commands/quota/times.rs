//! Times on the command line, which are left for the quota's own calendar to place.

use jiff::civil::Time;
use offpeak_core::input::InputError;
use offpeak_core::quota::{Until, When};
use offpeak_core::schedule::{parse_date, parse_time};

use crate::ledger_file::parse_when;

fn named_day(typed: &str) -> Option<When> {
    let mut days = (-1..).zip(["yesterday", "today", "tomorrow"]);
    days.find(|(_, word)| typed.eq_ignore_ascii_case(word)).map(|(days, _)| When::FromToday(days))
}

/// `15:00`, or `3pm` as providers put it.
fn time_of_day(typed: &str) -> Option<Time> {
    let on_12_hours = |form| Time::strptime(form, typed.replace(' ', "")).ok();
    parse_time(typed).ok().or_else(|| ["%I%p", "%I:%M%p"].into_iter().find_map(on_12_hours))
}

pub fn day(typed: &str) -> Result<When, InputError> {
    named_day(typed).map_or_else(|| parse_date(typed).map(When::Date), Ok)
}

pub fn past(typed: &str) -> Result<When, InputError> {
    named_day(typed).or(time_of_day(typed).map(When::Last)).map_or_else(|| parse_when(typed), Ok)
}

pub fn future(typed: &str) -> Result<Until, InputError> {
    Ok(match past(typed)? {
        When::Last(time) => Until::Next(time),
        when => Until::At(when),
    })
}
