//! `every 2w from 2027-01-08 09:00`: slots that are counted from a first one.
//!
//! A step of whole days keeps its time on the wall clock, by the rule for any fixed time. Another
//! step is real time.

use jiff::Timestamp;
use jiff::civil::{DateTime, Time};

use super::interval::{Interval, Ticks};
use super::moment::{parse_date, parse_time};
use super::pattern::{self, DAY, NAMED_YEARS, Wall};
use super::zoned;
use crate::model::input::InputError;
use crate::model::zone::Zone;

const DAY_MILLIS: i64 = DAY * 1000;
const LAST_YEAR: i16 = 9998;

#[derive(Debug)]
pub(super) struct Anchored {
    step: Interval,
    pub first: DateTime,
    /// `None`: the job's.
    pub zone: Option<Zone>,
}

impl Anchored {
    /// `start` is `DATE [TIME] [ZONE]`.
    pub(super) fn read(step: Interval, start: &str) -> Result<Self, InputError> {
        let hint = "write it like `every 2w from 2027-01-08 09:00`";
        let is_number = |word: &&str| word.starts_with(|letter: char| letter.is_ascii_digit());
        let mut words = start.split_whitespace().peekable();
        let date =
            words.next_if(is_number).filter(|word| word.contains('T') || !word.contains(':'));
        let date = date.ok_or_else(|| InputError::new("`from` needs a date").with_hint(hint))?;
        let (date, time) = match date.split_once(['T', '日']) {
            Some((date, time)) if !time.is_empty() => (date, Some(time)),
            _ => (date, words.next_if(is_number)),
        };
        let first = parse_date(date)?.to_datetime(time.map_or(Ok(Time::midnight()), parse_time)?);
        let zone = words.next();
        if words.next().is_some() {
            return Err(
                InputError::new("only a date, a time and a zone may follow `from`").with_hint(hint)
            );
        }
        let zone = zone.map(str::parse).transpose()?;
        if !NAMED_YEARS.contains(&(first.year() as u32)) {
            let (earliest, latest) = NAMED_YEARS.into_inner();
            return Err(InputError::new(format!("the year {} is out of range", first.year()))
                .with_hint(format!("years run from {earliest} to {latest}")));
        }
        Ok(Self { step, first, zone })
    }

    /// Its step, if that is whole days.
    pub(super) fn days(&self) -> Option<i64> {
        (self.step.millis % DAY_MILLIS == 0).then_some(self.step.millis / DAY_MILLIS)
    }

    /// For a step in real time. Tick 0 is the first slot.
    pub(super) fn ticks(&self, zone: &Zone) -> Ticks {
        Ticks { millis: self.step.millis, phase: zone.first_instant(self.first).as_millisecond() }
    }

    fn first_wall(&self) -> Wall {
        let time = self.first.time().duration_since(Time::midnight());
        pattern::midnight(self.first.date()) + time.as_secs()
    }

    /// How many slots there are up to `instant`.
    fn passed(&self, zone: &Zone, instant: Timestamp) -> i64 {
        let since_first = || zoned::latest_wall_time(zone, instant) - self.first_wall();
        let last = match self.days() {
            Some(days) => since_first().div_euclid(days * DAY),
            None => self.ticks(zone).index(instant),
        };
        (last + 1).max(0)
    }

    fn slot(&self, zone: &Zone, index: i64) -> Option<Timestamp> {
        let Some(days) = self.days() else { return self.ticks(zone).instant(index) };
        let civil = pattern::civil(self.first_wall() + index * days * DAY);
        (civil.year() <= LAST_YEAR).then(|| zone.first_instant(civil))
    }

    pub(super) fn next_after(&self, zone: &Zone, instant: Timestamp) -> Option<Timestamp> {
        self.slot(zone, self.passed(zone, instant))
    }

    pub(super) fn last_by(&self, zone: &Zone, instant: Timestamp) -> Option<Timestamp> {
        (0..self.passed(zone, instant)).rev().find_map(|index| self.slot(zone, index))
    }

    pub(super) fn count(&self, zone: &Zone, after: Timestamp, through: Timestamp) -> u64 {
        (self.passed(zone, through) - self.passed(zone, after)).try_into().unwrap_or(0)
    }
}
