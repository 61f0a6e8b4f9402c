//! Calendar periods, for `once_per` and for quotas.

use jiff::civil::{Date, DateTime, Time};
use jiff::{SignedDuration, Timestamp, ToSpan};

use crate::model::zone::Zone;

crate::word_enum! {
    /// A week begins on Monday.
    pub enum Unit ("a period") {
        Minute = "minute",
        Hour = "hour",
        Day = "day",
        Week = "week",
        Month = "month",
    }
}

/// The instants from `start` up to, but not including, `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period {
    pub start: Timestamp,
    pub end: Timestamp,
}

impl Period {
    pub fn contains(&self, instant: Timestamp) -> bool {
        (self.start..self.end).contains(&instant)
    }
}

/// Where days begin and end: a zone, and the time of day at which the date changes.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Calendar {
    pub zone: Zone,
    pub day_starts: Time,
}

impl Calendar {
    /// The date that a wall-clock time belongs to: 02:00 is still yesterday if days start at 04:00.
    pub fn date_of_civil(&self, civil: DateTime) -> Date {
        match civil.time() < self.day_starts {
            true => civil.date().saturating_sub(1.day()),
            false => civil.date(),
        }
    }

    pub fn date_of(&self, instant: Timestamp) -> Date {
        let date = self.date_of_civil(self.zone.civil(instant));
        // When clocks go back across the start of a day, the new day has begun for good.
        let next = date.saturating_add(1.day());
        if instant >= self.start_of(next) { next } else { date }
    }

    pub fn start_of(&self, date: Date) -> Timestamp {
        self.zone.first_instant(date.to_datetime(self.day_starts))
    }

    /// The period of `unit` that holds `instant`. A repeated hour is two periods.
    pub fn period(&self, unit: Unit, instant: Timestamp) -> Period {
        let seconds = match unit {
            Unit::Minute => 60,
            Unit::Hour => 3600,
            Unit::Day | Unit::Week | Unit::Month => {
                let (first, next) = dates_around(unit, self.date_of(instant));
                return Period { start: self.start_of(first), end: self.start_of(next) };
            }
        };
        let past_midnight = self.zone.civil(instant).time().duration_since(Time::midnight());
        let into =
            SignedDuration::new(past_midnight.as_secs() % seconds, past_midnight.subsec_nanos());
        let start = instant.checked_sub(into).unwrap_or(Timestamp::MIN);
        let end = start.checked_add(SignedDuration::from_secs(seconds)).unwrap_or(Timestamp::MAX);
        Period { start, end }
    }
}

/// The first date of the day, week or month that holds `date`, and the first date of the next.
pub fn dates_around(unit: Unit, date: Date) -> (Date, Date) {
    let (first, length) = match unit {
        Unit::Minute | Unit::Hour | Unit::Day => (date, 1.day()),
        Unit::Week => {
            (date.saturating_sub(date.weekday().to_monday_zero_offset().days()), 1.week())
        }
        Unit::Month => (date.first_of_month(), 1.month()),
    };
    (first, first.saturating_add(length))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn period(zone: &str, day_starts: &str, unit: Unit, instant: &str) -> [String; 2] {
        let calendar =
            Calendar { zone: zone.parse().unwrap(), day_starts: day_starts.parse().unwrap() };
        let period = calendar.period(unit, instant.parse().unwrap());
        [period.start, period.end].map(|edge| calendar.zone.rfc3339(edge))
    }

    #[test]
    fn a_day_with_no_midnight_begins_at_one() {
        assert_eq!(
            period("America/Sao_Paulo", "00:00", Unit::Day, "2018-11-04T12:00-02:00"),
            ["2018-11-04T01:00:00-02:00", "2018-11-05T00:00:00-02:00"]
        );
    }

    #[test]
    fn the_small_hours_belong_to_the_day_before() {
        assert_eq!(
            period("Asia/Tokyo", "04:00", Unit::Week, "2027-02-01T03:59+09:00"),
            ["2027-01-25T04:00:00+09:00", "2027-02-01T04:00:00+09:00"]
        );
    }

    #[test]
    fn a_day_that_starts_in_a_repeated_hour_starts_once() {
        assert_eq!(
            period("America/New_York", "01:30", Unit::Day, "2026-11-01T01:10-05:00")[0],
            "2026-11-01T01:30:00-04:00"
        );
    }

    #[test]
    fn hours_follow_the_local_clock() {
        assert_eq!(
            period("Asia/Kolkata", "00:00", Unit::Hour, "2027-02-01T10:20:30.5+05:30"),
            ["2027-02-01T10:00:00+05:30", "2027-02-01T11:00:00+05:30"]
        );
    }
}
