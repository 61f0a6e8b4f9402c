//! `every 15m`: slots in real time, which no clock change moves.

use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;

use super::number;
use super::seed::{Purpose, Seed};
use crate::model::input::InputError;
use crate::model::{duration, text};

#[derive(Clone, Copy, Debug)]
pub(super) struct Interval {
    pub millis: i64,
}

/// A duration, which may begin with weeks: `2w`, `1w3d`.
fn parse_length(typed: &str) -> Result<Duration, InputError> {
    let in_weeks = typed.split_once('w').and_then(|(weeks, rest)| Some((number(weeks)?, rest)));
    let Some((weeks, rest)) = in_weeks else { return duration::parse(typed) };
    let rest = match rest.trim() {
        "" => Duration::ZERO,
        // A bare number would be read as seconds.
        rest if number(rest).is_none() => {
            duration::parse(rest).or_else(|_| duration::parse(typed))?
        }
        _ => return duration::parse(typed),
    };
    let length = 7 * duration::DAY * weeks + rest;
    if length > duration::LONGEST {
        return Err(InputError::new(format!("{} is too long", text::quoted(typed))));
    }
    Ok(length)
}

impl FromStr for Interval {
    type Err = InputError;

    /// Reads what follows `every`.
    fn from_str(length: &str) -> Result<Self, InputError> {
        let hint = "write it like `every 15m`, `every 2d` or `every 2w from 2027-01-08 09:00`";
        match parse_length(length) {
            _ if length.is_empty() => Err(InputError::new("it has no length").with_hint(hint)),
            Ok(length) if length.is_zero() => {
                Err(InputError::new("an interval cannot be zero").with_hint(hint))
            }
            Ok(length) => Ok(Self { millis: length.as_millis() as i64 }),
            Err(error) => Err(error.with_hint(hint)),
        }
    }
}

impl Interval {
    /// The phase has the name's offset minute, so `every 15m` never starts on a round one. Its
    /// hour and second are drawn, so that long and short intervals spread out too.
    pub(super) fn ticks(self, seed: Seed) -> Ticks {
        let drawn = seed.draw(Purpose::Phase);
        let (hour, second) = ((drawn >> 40) as i64, (drawn % 60) as i64);
        let phase = (hour * 3600 + i64::from(seed.minute()) * 60 + second) * 1000;
        Ticks { millis: self.millis, phase: phase % self.millis }
    }
}

/// The instants `phase + n * millis` from the Unix epoch.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ticks {
    pub millis: i64,
    pub phase: i64,
}

impl Ticks {
    /// The `n` of the last tick at or before `instant`.
    pub(super) fn index(self, instant: Timestamp) -> i64 {
        let millis = instant.as_nanosecond().div_euclid(1_000_000) as i64;
        (millis - self.phase).div_euclid(self.millis)
    }

    pub(super) fn instant(self, index: i64) -> Option<Timestamp> {
        Timestamp::from_millisecond(self.phase + index * self.millis).ok()
    }

    pub(super) fn next_after(self, instant: Timestamp) -> Option<Timestamp> {
        self.instant(self.index(instant) + 1)
    }

    pub(super) fn last_by(self, instant: Timestamp) -> Option<Timestamp> {
        self.instant(self.index(instant))
    }

    pub(super) fn count(self, after: Timestamp, through: Timestamp) -> u64 {
        (self.index(through) - self.index(after)).try_into().unwrap_or(0)
    }
}
