//! Three clocks, three types. Wall time is jiff's `Timestamp`.

use std::ops::Add;
use std::time::Duration;

use jiff::Timestamp;

/// A reading of the clock that stops while the machine sleeps. Waits and timeouts use it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Awake(pub Duration);

impl Awake {
    pub fn since(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

impl Add<Duration> for Awake {
    type Output = Self;

    fn add(self, length: Duration) -> Self {
        Self(self.0.saturating_add(length))
    }
}

/// A reading of the clock that goes on through sleep, and that nobody can set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Uptime(pub Duration);

/// All three clocks at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading {
    pub wall: Timestamp,
    pub awake: Awake,
    pub uptime: Uptime,
}

impl Reading {
    /// How long the machine slept since `earlier`, if it did.
    pub fn slept_since(&self, earlier: &Self) -> Option<Duration> {
        // The two clocks are read one after the other, so they never agree exactly.
        const NOISE: Duration = Duration::from_secs(2);
        let passed = self.uptime.0.saturating_sub(earlier.uptime.0);
        Some(passed.saturating_sub(self.awake.since(earlier.awake))).filter(|gap| *gap >= NOISE)
    }
}

/// The time from `earlier` to `later`, or zero if they are the other way round.
pub fn between(earlier: Timestamp, later: Timestamp) -> Duration {
    later.duration_since(earlier).try_into().unwrap_or_default()
}

/// `instant + length`, stopping at the end of time.
pub fn after(instant: Timestamp, length: Duration) -> Timestamp {
    instant.checked_add(length).unwrap_or(Timestamp::MAX)
}

/// `instant - length`, stopping at the start of time.
pub fn before(instant: Timestamp, length: Duration) -> Timestamp {
    instant.checked_sub(length).unwrap_or(Timestamp::MIN)
}

/// The last instant of a period that ends at `instant`.
pub fn just_before(instant: Timestamp) -> Timestamp {
    before(instant, Duration::from_nanos(1))
}

/// Whether an instant is so far ahead that a wrong clock must have written it.
pub fn is_from_a_wrong_clock(instant: Timestamp, now: Timestamp) -> bool {
    between(now, instant) > crate::model::duration::DAY
}

/// A clock that was never set reads 1970 or 2001, and so is known to be wrong.
pub fn is_unset(now: Timestamp) -> bool {
    const START_OF_2010: i64 = 1_262_304_000;
    now.as_second() < START_OF_2010
}
