//! Calendar periods, for `once_per` and for quotas.

use std::fmt;
use std::str::FromStr;

use jiff::civil::{Date, DateTime, Time, Weekday};
use jiff::{SignedDuration, Timestamp, ToSpan};

use crate::model::input::InputError;
use crate::model::text;
use crate::model::zone::Zone;

crate::word_enum! {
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

/// `Thu`, `Thurs` or `Thursday`, in any case.
pub fn parse_weekday(word: &str) -> Option<Weekday> {
    Weekday::Monday.cycle_forward().take(7).find(|day| {
        let name = format!("{day:?}");
        name.get(..word.len().max(3)).is_some_and(|start| word.eq_ignore_ascii_case(start))
    })
}

/// When a week begins: `Sun` or `Thu 21:00`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WeekStart {
    day: Weekday,
    /// `None`: when that day begins.
    pub time: Option<Time>,
}

impl FromStr for WeekStart {
    type Err = InputError;

    fn from_str(typed: &str) -> Result<Self, InputError> {
        let folded = text::fold(typed);
        let (day, time) = match folded.trim().split_once(char::is_whitespace) {
            Some((day, time)) => (day, Some(time)),
            None => (folded.trim(), None),
        };
        let day = parse_weekday(day).ok_or_else(|| {
            InputError::new(format!("{} is not a weekday", text::quoted(day)))
                .with_hint("write it like \"Sun\" or \"Thu 21:00\"")
        })?;
        let read = |time: &str| {
            Time::strptime("%H:%M", time.trim()).map_err(|_| {
                InputError::new(format!("{} is not a time of day", text::quoted(time)))
                    .with_hint("write it like 21:00, from 00:00 to 23:59")
            })
        };
        Ok(Self { day, time: time.map(read).transpose()? })
    }
}

impl fmt::Display for WeekStart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{:?}", self.day)[..3])?;
        self.time.map_or(Ok(()), |time| write!(f, " {}", time.strftime("%H:%M")))
    }
}

crate::serde_as_text!(WeekStart);

/// Where days, weeks and months begin and end.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Calendar {
    pub zone: Zone,
    /// The time of day at which the date changes.
    pub day_starts: Time,
    /// `None`: Monday.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub week_starts: Option<WeekStart>,
    /// From 1 to 31. A shorter month begins on its last day. `None`: the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub month_starts: Option<i8>,
}

impl Calendar {
    pub fn new(zone: Zone) -> Self {
        Self { zone, day_starts: Time::midnight(), week_starts: None, month_starts: None }
    }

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
                let around = |civil| self.edges(unit, civil);
                let [first, next] = around(self.zone.civil(instant));
                let [start, end] = [first, next].map(|edge| self.zone.first_instant(edge));
                // When clocks go back across an edge, the new period has begun for good.
                return match instant < end {
                    true => Period { start, end },
                    false => Period { start: end, end: self.zone.first_instant(around(next)[1]) },
                };
            }
        };
        let past_midnight = self.zone.civil(instant).time().duration_since(Time::midnight());
        let into =
            SignedDuration::new(past_midnight.as_secs() % seconds, past_midnight.subsec_nanos());
        let start = instant.checked_sub(into).unwrap_or(Timestamp::MIN);
        let end = start.checked_add(SignedDuration::from_secs(seconds)).unwrap_or(Timestamp::MAX);
        Period { start, end }
    }

    /// The wall-clock start of the day, week or month that holds `civil`.
    pub fn first_civil(&self, unit: Unit, civil: DateTime) -> DateTime {
        self.edges(unit, civil)[0]
    }

    /// That start, and the start of the next.
    fn edges(&self, unit: Unit, civil: DateTime) -> [DateTime; 2] {
        let week = self.week_starts.filter(|_| unit == Unit::Week);
        let time = week.and_then(|week| week.time).unwrap_or(self.day_starts);
        let date = civil.date().saturating_sub(i8::from(civil.time() < time).days());
        let dates = match unit {
            Unit::Minute | Unit::Hour | Unit::Day => [date, date.saturating_add(1.day())],
            Unit::Week => {
                let into = date.weekday().since(week.map_or(Weekday::Monday, |week| week.day));
                let first = date.saturating_sub(into.days());
                [first, first.saturating_add(1.week())]
            }
            Unit::Month => {
                let start = |months: i8| {
                    let month = date.first_of_month().saturating_add(months.months());
                    let day = self.month_starts.unwrap_or(1).min(month.days_in_month());
                    month.saturating_add((day - 1).days())
                };
                if date < start(0) { [start(-1), start(0)] } else { [start(0), start(1)] }
            }
        };
        dates.map(|date| date.to_datetime(time))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn period(zone: &str, day_starts: &str, unit: Unit, instant: &str) -> [String; 2] {
        let calendar = Calendar {
            day_starts: day_starts.parse().unwrap(),
            ..Calendar::new(zone.parse().unwrap())
        };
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

    fn edges(calendar: &Calendar, unit: Unit, instant: &str) -> String {
        let Period { start, end } = calendar.period(unit, instant.parse().unwrap());
        [start, end]
            .map(|edge| calendar.zone.civil(edge).strftime("%m-%d %H:%M").to_string())
            .join(" to ")
    }

    #[test]
    fn a_week_may_begin_on_any_day_and_at_any_time() {
        for (starts, instant, week) in [
            ("sunday", "2027-02-07T03:59Z", "01-31 04:00 to 02-07 04:00"),
            ("Sun", "2027-02-07T04:00Z", "02-07 04:00 to 02-14 04:00"),
            ("Thu 21:00", "2027-02-04T20:59Z", "01-28 21:00 to 02-04 21:00"),
            ("Thu ２１：００", "2027-02-04T21:00Z", "02-04 21:00 to 02-11 21:00"),
            ("Thu 1:00", "2027-02-04T02:00Z", "02-04 01:00 to 02-11 01:00"),
        ] {
            let calendar = Calendar {
                day_starts: Time::constant(4, 0, 0, 0),
                week_starts: Some(starts.parse().unwrap()),
                ..Calendar::new(Zone::utc())
            };
            assert_eq!(edges(&calendar, Unit::Week, instant), week, "{starts}");
        }
    }

    #[test]
    fn a_short_month_begins_on_its_last_day() {
        for (day, instant, month) in [
            (17, "2027-01-16T23:59Z", "12-17 00:00 to 01-17 00:00"),
            (31, "2027-02-27T12:00Z", "01-31 00:00 to 02-28 00:00"),
            (31, "2027-03-30T12:00Z", "02-28 00:00 to 03-31 00:00"),
        ] {
            let calendar = Calendar { month_starts: Some(day), ..Calendar::new(Zone::utc()) };
            assert_eq!(edges(&calendar, Unit::Month, instant), month);
        }
    }

    #[test]
    fn periods_follow_each_other_with_no_gap_across_clock_changes() {
        for starts in ["Sun 01:30", "Sun 02:30"] {
            let calendar = Calendar {
                zone: "America/New_York".parse().unwrap(),
                day_starts: starts[4..].parse().unwrap(),
                week_starts: Some(starts.parse().unwrap()),
                month_starts: Some(1),
            };
            for unit in [Unit::Day, Unit::Week, Unit::Month] {
                let first: Timestamp = "2026-10-25T00:00Z".parse().unwrap();
                let mut period = calendar.period(unit, first);
                for instant in first.series(25.minutes()).take(8500) {
                    let own = calendar.period(unit, instant);
                    assert!(own.contains(instant) && (own == period || own.start == period.end));
                    period = own;
                }
            }
        }
    }

    #[test]
    fn hours_follow_the_local_clock() {
        assert_eq!(
            period("Asia/Kolkata", "00:00", Unit::Hour, "2027-02-01T10:20:30.5+05:30"),
            ["2027-02-01T10:00:00+05:30", "2027-02-01T11:00:00+05:30"]
        );
    }
}
