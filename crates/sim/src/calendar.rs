//! The simulator's own reading of its schedules, which shares nothing with offpeak's.

use std::fmt;
use std::time::Duration;

use jiff::civil::{Date, Weekday};
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{Timestamp, ToSpan};

const WINDOW_HOURS: i8 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Beat {
    Daily { hour: i8, minute: i8 },
    Sundays { hour: i8 },
    Window { hour: i8 },
    Hours { every: i8, minute: i8 },
}

/// As a jobs file has it.
impl fmt::Display for Beat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Daily { hour, minute } => write!(f, "{hour:02}:{minute:02}"),
            Self::Sundays { hour } => write!(f, "0 {hour} * * sun"),
            Self::Window { hour } => write!(f, "{hour:02}:00-{:02}:00", (hour + WINDOW_HOURS) % 24),
            Self::Hours { every, minute } => write!(f, "{minute} */{every} * * *"),
        }
    }
}

impl Beat {
    /// Whether it names a time of day, which comes once whatever the clock does.
    pub fn is_fixed(self) -> bool {
        !matches!(self, Self::Hours { .. })
    }

    /// The longest from a slot to its due time, jitter aside.
    pub fn lag(self) -> Duration {
        let is_window = matches!(self, Self::Window { .. });
        // One more for an hour that is repeated.
        Duration::from_hours(if is_window { WINDOW_HOURS as u64 + 1 } else { 0 })
    }

    pub fn slots_on(self, date: Date, zone: &TimeZone) -> Vec<Timestamp> {
        let times: Vec<(i8, i8)> = match self {
            Self::Daily { hour, minute } => vec![(hour, minute)],
            Self::Sundays { .. } if date.weekday() != Weekday::Sunday => Vec::new(),
            Self::Sundays { hour } | Self::Window { hour } => vec![(hour, 0)],
            Self::Hours { every, minute } => {
                (0..24).filter(|hour| hour % every == 0).map(|hour| (hour, minute)).collect()
            }
        };
        let instants = |(hour, minute)| {
            let time = zone.to_ambiguous_timestamp(date.at(hour, minute, 0, 0));
            let (earlier, later) = (time.earlier().unwrap(), time.later().unwrap());
            match (time.offset(), self.is_fixed()) {
                (AmbiguousOffset::Gap { .. }, true) => {
                    vec![zone.following(earlier).next().unwrap().timestamp()]
                }
                (AmbiguousOffset::Gap { .. }, false) => Vec::new(),
                (AmbiguousOffset::Fold { .. }, false) => vec![earlier, later],
                _ => vec![earlier],
            }
        };
        times.into_iter().flat_map(instants).collect()
    }
}

/// The dates in `zone` from that of `from` to that of `through`.
pub fn dates(from: Timestamp, through: Timestamp, zone: &TimeZone) -> impl Iterator<Item = Date> {
    let last = zone.to_datetime(through).date();
    zone.to_datetime(from).date().series(1.day()).take_while(move |date| *date <= last)
}
