//! A time on the command line, before its zone is known.

use std::convert::Infallible;
use std::str::FromStr;

use jiff::civil::Date;
use jiff::{Timestamp, ToSpan};
use offpeak_core::clock::{after, before};
use offpeak_core::input::InputError;
use offpeak_core::zone::Zone;
use offpeak_core::{duration, schedule};

use crate::os::clock;

/// An instant, a date, a time of day, `today`, `yesterday`, `tomorrow`, or a duration from now.
#[derive(Clone, Debug)]
pub struct Moment(String);

impl FromStr for Moment {
    type Err = Infallible;

    fn from_str(typed: &str) -> Result<Self, Infallible> {
        Ok(Self(typed.into()))
    }
}

impl Moment {
    /// `2h` is two hours ago, and `06:30` the last time that the clock showed it.
    pub fn in_the_past(&self, zone: &Zone) -> Result<Timestamp, InputError> {
        self.resolve(zone, clock::now(), true)
    }

    /// `2h` is two hours from now, and `06:30` the next time that the clock shows it.
    pub fn in_the_future(&self, zone: &Zone) -> Result<Timestamp, InputError> {
        self.resolve(zone, clock::now(), false)
    }

    fn resolve(
        &self,
        zone: &Zone,
        now: Timestamp,
        looks_back: bool,
    ) -> Result<Timestamp, InputError> {
        let day = |days: i8| -> Date { zone.date(now).saturating_add(days.days()) };
        let typed = self.0.trim();
        if let Some(days) = ["yesterday", "today", "tomorrow"]
            .iter()
            .position(|word| typed.eq_ignore_ascii_case(word))
        {
            return Ok(zone.first_instant(day(days as i8 - 1).into()));
        }
        // A bare number could as well be a date or a year.
        if let Some(length) =
            duration::parse(typed).ok().filter(|_| typed.ends_with(char::is_alphabetic))
        {
            return Ok(if looks_back { before(now, length) } else { after(now, length) });
        }
        if let Ok(time) = schedule::parse_time(typed) {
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
            ("2027/2/3", false, "02-03T00:00"),
        ] {
            let read = Moment(typed.into()).resolve(&zone, now, looks_back).unwrap();
            assert_eq!(zone.rfc3339(read), format!("2027-{instant}:00+09:00"), "{typed}");
        }
    }
}
