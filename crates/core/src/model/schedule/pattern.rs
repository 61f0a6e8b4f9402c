//! Sets of wall-clock times, with no zone: the common form of cron, calendar expressions and windows.

use std::ops::RangeInclusive;

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::Offset;

use super::set::Set;

/// A wall-clock reading, in seconds from when that clock showed 1970-01-01 00:00.
pub(super) type Wall = i64;

pub(super) const DAY: i64 = 86_400;

/// The years 1 to 9998, so that every reading is a valid instant in any zone.
const SEARCHED: RangeInclusive<Wall> = -62_135_596_800..=253_370_764_799;
const FIRST_MONTH: Month = Month(12);
const LAST_MONTH: Month = Month(9998 * 12 + 11);

/// The years that a calendar expression may name.
pub(super) const NAMED_YEARS: RangeInclusive<u32> = 1970..=2199;

pub(super) fn civil(wall: Wall) -> DateTime {
    let wall = wall.clamp(*SEARCHED.start(), *SEARCHED.end() + 7 * DAY);
    Offset::UTC.to_datetime(Timestamp::from_second(wall).unwrap_or_default())
}

pub(super) fn midnight(date: Date) -> Wall {
    date.duration_since(Date::constant(1970, 1, 1)).as_secs()
}

/// Months since the year 0.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Month(u32);

impl Month {
    fn of(date: Date) -> Self {
        Self(date.year() as u32 * 12 + date.month() as u32 - 1)
    }

    fn year(self) -> u32 {
        self.0 / 12
    }

    fn number(self) -> u32 {
        self.0 % 12 + 1
    }

    fn first_date(self) -> Date {
        Date::new(self.year() as i16, self.number() as i8, 1).unwrap_or(Date::MAX)
    }

    fn midnight_of(self, day: u32) -> Wall {
        midnight(self.first_date()) + i64::from(day - 1) * DAY
    }

    fn through(self, last: Self) -> impl DoubleEndedIterator<Item = Self> {
        (self.0..=last.0).map(Self)
    }
}

/// A set of [`NAMED_YEARS`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Years([Set; 4]);

impl Years {
    pub(super) fn insert(&mut self, year: u32) {
        let index = year.wrapping_sub(*NAMED_YEARS.start());
        if let Some(set) = self.0.get_mut(index as usize / 64) {
            *set = *set | Set::only(index % 64);
        }
    }

    fn contains(&self, year: u32) -> bool {
        let index = year.wrapping_sub(*NAMED_YEARS.start());
        self.0.get(index as usize / 64).is_some_and(|set| set.contains(index % 64))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Dates {
    /// `None`: every year.
    pub years: Option<Years>,
    pub months: Set,
    pub days: Set,
    /// Whether `days` count back from the end of the month, whose last day is 1.
    pub from_end: bool,
    /// Sunday is 0.
    pub weekdays: Set,
    /// Whether a date needs only one of `days` and `weekdays`, as in cron.
    pub either: bool,
}

impl Dates {
    pub(super) fn on(weekdays: Set) -> Self {
        let (months, days) = (Set::span(1, 12), Set::span(1, 31));
        Self { years: None, months, days, from_end: false, weekdays, either: false }
    }

    fn days_of(&self, month: Month) -> Set {
        let in_year = self.years.as_ref().is_none_or(|years| years.contains(month.year()));
        if !in_year || !self.months.contains(month.number()) {
            return Set::default();
        }
        let first = month.first_date();
        let length = first.days_in_month() as u32;
        let by_number = match self.from_end {
            true => self.days.iter().map(|back| (length + 1).saturating_sub(back)).collect(),
            false => self.days,
        };
        let by_weekday = match self.weekdays.len() {
            7 => Set::span(1, length),
            _ => {
                let opens_on = first.weekday().to_sunday_zero_offset() as u32;
                let days = |weekday| Set::stepping((weekday + 7 - opens_on) % 7 + 1, length, 7);
                self.weekdays.iter().fold(Set::default(), |all, weekday| all | days(weekday))
            }
        };
        let days = if self.either { by_number | by_weekday } else { by_number & by_weekday };
        days & Set::span(1, length)
    }

    /// The first and last months worth searching.
    fn months(&self) -> (Month, Month) {
        match self.years {
            Some(_) => (Month(NAMED_YEARS.start() * 12), Month(NAMED_YEARS.end() * 12 + 11)),
            None => (FIRST_MONTH, LAST_MONTH),
        }
    }

    pub(super) fn ever_come(&self) -> bool {
        // Every date has fallen on every weekday well within these years.
        let mut months =
            Month(NAMED_YEARS.start() * 12).through(Month(NAMED_YEARS.end() * 12 + 11));
        months.any(|month| !self.days_of(month).is_empty())
    }

    /// The midnight of the first date on or after that of `wall`.
    fn first_from(&self, wall: Wall) -> Option<Wall> {
        let date = civil(wall).date();
        let (start, (first, last)) = (Month::of(date), self.months());
        Month(start.0.max(first.0)).through(last).find_map(|month| {
            let from = if month == start { date.day() as u32 } else { 1 };
            Some(month.midnight_of(self.days_of(month).first_from(from)?))
        })
    }

    /// The midnight of the last date on or before that of `wall`.
    fn last_by(&self, wall: Wall) -> Option<Wall> {
        if wall < *SEARCHED.start() {
            return None;
        }
        let date = civil(wall).date();
        let (start, (first, last)) = (Month::of(date), self.months());
        first.through(Month(start.0.min(last.0))).rev().find_map(|month| {
            let by = if month == start { date.day() as u32 } else { 31 };
            Some(month.midnight_of(self.days_of(month).last_by(by)?))
        })
    }

    fn contains(&self, date: Date) -> bool {
        self.days_of(Month::of(date)).contains(date.day() as u32)
    }

    /// How many dates there are from `first` up to, but not including, `end`.
    fn count(&self, first: Date, end: Date) -> u64 {
        let earlier = |date: Date| self.days_of(Month::of(date)).count_under(date.day() as u32);
        let whole = (Month::of(first).0..Month::of(end).0).map(|month| self.days_of(Month(month)));
        u64::from(whole.map(Set::len).sum::<u32>() + earlier(end) - earlier(first))
    }
}

/// Times of day, in seconds from midnight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Times {
    pub hours: Set,
    pub minutes: Set,
    pub seconds: Set,
}

fn split(time: i64) -> (u32, u32, u32) {
    let time = time as u32;
    (time / 3600, time / 60 % 60, time % 60)
}

fn join(hour: u32, minute: u32, second: u32) -> i64 {
    i64::from(hour * 3600 + minute * 60 + second)
}

impl Times {
    pub(super) fn at(time: i64) -> Self {
        let (hour, minute, second) = split(time);
        Self { hours: Set::only(hour), minutes: Set::only(minute), seconds: Set::only(second) }
    }

    fn first_from(&self, time: i64) -> Option<i64> {
        let (hour, minute, second) = split(time);
        let first_second = self.seconds.first_from(0)?;
        if self.hours.contains(hour) {
            if self.minutes.contains(minute)
                && let Some(second) = self.seconds.first_from(second)
            {
                return Some(join(hour, minute, second));
            }
            if let Some(minute) = self.minutes.first_from(minute + 1) {
                return Some(join(hour, minute, first_second));
            }
        }
        Some(join(self.hours.first_from(hour + 1)?, self.minutes.first_from(0)?, first_second))
    }

    fn last_by(&self, time: i64) -> Option<i64> {
        let (hour, minute, second) = split(time);
        let last_under = |set: Set, value: u32| set.last_by(value.checked_sub(1)?);
        let last_second = self.seconds.last_by(59)?;
        if self.hours.contains(hour) {
            if self.minutes.contains(minute)
                && let Some(second) = self.seconds.last_by(second)
            {
                return Some(join(hour, minute, second));
            }
            if let Some(minute) = last_under(self.minutes, minute) {
                return Some(join(hour, minute, last_second));
            }
        }
        Some(join(last_under(self.hours, hour)?, self.minutes.last_by(59)?, last_second))
    }

    /// How many come before `time`, which may be the end of the day.
    fn count_under(&self, time: i64) -> u64 {
        let (hour, minute, second) = split(time);
        let mut count = self.hours.count_under(hour) * self.minutes.len() * self.seconds.len();
        if self.hours.contains(hour) {
            count += self.minutes.count_under(minute) * self.seconds.len();
            if self.minutes.contains(minute) {
                count += self.seconds.count_under(second);
            }
        }
        count.into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Pattern {
    pub dates: Dates,
    pub times: Times,
    /// Whether its hour or minute was written with a leading `*`.
    pub wildcard: bool,
}

impl Pattern {
    pub(super) fn first_from(&self, wall: Wall) -> Option<Wall> {
        let day = self.dates.first_from(wall)?;
        match self.times.first_from((wall - day).max(0)) {
            Some(time) => Some(day + time),
            None => Some(self.dates.first_from(day + DAY)? + self.times.first_from(0)?),
        }
    }

    pub(super) fn last_by(&self, wall: Wall) -> Option<Wall> {
        let day = self.dates.last_by(wall)?;
        match self.times.last_by((wall - day).min(DAY - 1)) {
            Some(time) => Some(day + time),
            None => Some(self.dates.last_by(day - DAY)? + self.times.last_by(DAY - 1)?),
        }
    }

    /// How many readings match from `first` up to, but not including, `end`.
    pub(super) fn count(&self, first: Wall, end: Wall) -> u64 {
        let [first, end] =
            [first, end].map(|wall| wall.clamp(*SEARCHED.start(), SEARCHED.end() + 1));
        if first >= end {
            return 0;
        }
        let earlier_that_day = |wall: Wall| match self.dates.contains(civil(wall).date()) {
            true => self.times.count_under(wall.rem_euclid(DAY)),
            false => 0,
        };
        let days = self.dates.count(civil(first).date(), civil(end).date());
        days * self.times.count_under(DAY) + earlier_that_day(end) - earlier_that_day(first)
    }
}
