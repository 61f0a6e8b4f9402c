//! A time on the command line, before its zone is known.

use std::convert::Infallible;
use std::ops::Range;
use std::str::FromStr;

use jiff::civil::Date;
use jiff::{Timestamp, ToSpan};
use offpeak_core::model::clock::{after, before};
use offpeak_core::model::duration::{MINUTE, SECOND};
use offpeak_core::model::input::InputError;
use offpeak_core::model::schedule::time_of_day;
use offpeak_core::model::zone::Zone;
use offpeak_core::model::{duration, schedule, text};

use crate::os::clock;

pub fn days_from_today(word: &str) -> Option<i8> {
    let mut days = (-1..).zip(["yesterday", "today", "tomorrow"]);
    days.find(|(_, name)| word.eq_ignore_ascii_case(name)).map(|(days, _)| days)
}

/// An instant, a date, a time of day, `now`, `yesterday 06:30` and the like, or a duration from now.
#[derive(Clone, Debug, PartialEq)]
pub struct Moment(String);

impl From<&str> for Moment {
    fn from(typed: &str) -> Self {
        Self(typed.into())
    }
}

impl FromStr for Moment {
    type Err = Infallible;

    fn from_str(typed: &str) -> Result<Self, Infallible> {
        Ok(typed.into())
    }
}

impl Moment {
    pub fn as_typed(&self) -> &str {
        &self.0
    }

    /// `2h` is two hours ago, and `06:30` the last time that the clock showed it.
    pub fn in_the_past(&self, zone: &Zone) -> Result<Timestamp, InputError> {
        self.resolve(zone, clock::now(), true)
    }

    /// `2h` is two hours from now, and `06:30` the next time that the clock shows it.
    pub fn in_the_future(&self, zone: &Zone) -> Result<Timestamp, InputError> {
        self.resolve(zone, clock::now(), false)
    }

    /// As [`Self::in_the_past`], with all the time that it stands for: a date is a day, `06:30` is a
    /// minute, and anything with seconds is a second.
    pub fn span_in_the_past(&self, zone: &Zone) -> Result<Range<Timestamp>, InputError> {
        let start = self.in_the_past(zone)?;
        let date = zone.date(start);
        let typed = text::fold(&self.0);
        // In `06:30+09:00` the second colon is the offset's.
        let has_seconds =
            typed.split_once(':').is_some_and(|(_, rest)| rest.get(2..3) == Some(":"));
        Ok(match typed.contains(':') {
            false if start == zone.first_instant(date.into()) => {
                start..zone.first_instant(date.saturating_add(1.day()).into())
            }
            _ if has_seconds => start..after(start, SECOND),
            _ => start..after(start, MINUTE),
        })
    }

    fn resolve(
        &self,
        zone: &Zone,
        now: Timestamp,
        looks_back: bool,
    ) -> Result<Timestamp, InputError> {
        let day = |days: i8| -> Date { zone.date(now).saturating_add(days.days()) };
        let typed = self.0.trim();
        if typed.eq_ignore_ascii_case("now") {
            return Ok(now);
        }
        let (word, time) = typed.split_once(char::is_whitespace).unwrap_or((typed, "00:00"));
        if let (Some(days), Some(time)) = (days_from_today(word), time_of_day(time)) {
            return Ok(zone.first_instant(day(days).to_datetime(time)));
        }
        // A bare number could as well be a date or a year.
        if let Some(length) =
            duration::parse(typed).ok().filter(|_| typed.ends_with(char::is_alphabetic))
        {
            return Ok(if looks_back { before(now, length) } else { after(now, length) });
        }
        if let Some(time) = time_of_day(typed) {
            let on = |days| zone.first_instant(day(days).to_datetime(time));
            return Ok(match (looks_back, on(0) <= now) {
                (true, false) => on(-1),
                (false, true) => on(1),
                _ => on(0),
            });
        }
        schedule::parse_instant(typed, zone)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_is_read_on_the_side_that_the_flag_means() {
        let zone: Zone = "Asia/Tokyo".parse().unwrap();
        let now = "2027-02-01T10:00+09:00".parse().unwrap();
        for (typed, looks_back, instant) in [
            ("2h", true, "02-01T08:00"),
            ("2h", false, "02-01T12:00"),
            ("23:00", true, "01-31T23:00"),
            ("０６：３０", false, "02-02T06:30"),
            ("yesterday", true, "01-31T00:00"),
            ("Yesterday 06:30", true, "01-31T06:30"),
            ("tomorrow 3pm", false, "02-02T15:00"),
            ("tomorrow 午後３時", false, "02-02T15:00"),
            ("9:30 a.m.", true, "02-01T09:30"),
            ("noon", false, "02-01T12:00"),
            ("now", true, "02-01T10:00"),
            ("2027/2/3", false, "02-03T00:00"),
        ] {
            let read = Moment(typed.into()).resolve(&zone, now, looks_back).unwrap();
            assert_eq!(zone.rfc3339(read), format!("2027-{instant}:00+09:00"), "{typed}");
        }
    }
}
