//! `every 15m`: slots in real time, which no clock change moves.

use std::str::FromStr;

use jiff::Timestamp;

use super::seed::{Purpose, Seed};
use crate::model::duration;
use crate::model::input::InputError;

#[derive(Clone, Copy, Debug)]
pub(super) struct Interval {
    millis: i64,
}

impl FromStr for Interval {
    type Err = InputError;

    /// Reads what follows `every`.
    fn from_str(length: &str) -> Result<Self, InputError> {
        let hint = "write it like `every 15m`, `every 1h30m` or `every 2d`";
        match duration::parse(length) {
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
    fn index(self, instant: Timestamp) -> i64 {
        let millis = instant.as_nanosecond().div_euclid(1_000_000) as i64;
        (millis - self.phase).div_euclid(self.millis)
    }

    fn instant(self, index: i64) -> Option<Timestamp> {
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
