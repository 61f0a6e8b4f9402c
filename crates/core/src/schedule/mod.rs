//! When jobs are due.
// PLACEHOLDER: the schedule helper rewrites this module, keeping these signatures.
#![allow(unused_variables)]

use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::{Date, Time};
use serde::{Deserialize, Serialize};

use crate::input::InputError;
use crate::name::JobName;
use crate::zone::Zone;

/// One parsed entry of `schedule` or `avoid`, in any of the four forms. Shown as typed, folded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schedule(String);
impl std::str::FromStr for Schedule {
    type Err = InputError;
    fn from_str(text: &str) -> Result<Self, InputError> {
        Ok(Self(text.into()))
    }
}
impl std::fmt::Display for Schedule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&self.0)
    }
}
crate::serde_as_text!(Schedule);
impl Schedule {
    pub fn is_reboot(&self) -> bool {
        todo!()
    }
    pub fn is_window(&self) -> bool {
        todo!()
    }
    /// Whether it names times on the wall clock: neither wildcard, nor an interval, nor `@reboot`.
    pub fn is_fixed(&self) -> bool {
        todo!()
    }
}

/// One occurrence of a schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot {
    /// The nominal instant, which names the run: for a window, its opening.
    pub at: Timestamp,
    /// When it should start: `at`, plus the place in the window and any jitter.
    pub due: Timestamp,
}

/// A schedule bound to one job: everything that decides its slots. Both `at` and `due` rise
/// strictly from one slot to the next. `@reboot` has no slots.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    schedule: Schedule,
}
impl Timing {
    /// A window gets its first-choice minute. `salt` is already resolved (never the word `host`).
    pub fn new(schedule: Schedule, job: &JobName, salt: Option<&str>, zone: Zone) -> Self {
        Self { schedule }
    }
    pub fn with_jitter(self, jitter: Duration) -> Self {
        self
    }
    /// Slots whose `at` falls on these dates do not exist.
    pub fn with_skip_dates(self, dates: SkipDates) -> Self {
        self
    }
    pub fn schedule(&self) -> &Schedule {
        &self.schedule
    }
    /// The zone it is read in: a calendar expression's own suffix, else the job's.
    pub fn zone(&self) -> &Zone {
        todo!()
    }
    /// The first slot whose `at` is strictly after `instant`.
    pub fn next_slot(&self, instant: Timestamp) -> Option<Slot> {
        todo!()
    }
    /// The last slot whose `at` is at or before `instant`.
    pub fn last_slot_by(&self, instant: Timestamp) -> Option<Slot> {
        todo!()
    }
    /// The first slot whose `due` is strictly after `instant`.
    pub fn first_due_after(&self, instant: Timestamp) -> Option<Slot> {
        todo!()
    }
    /// The last slot whose `due` is at or before `instant`. Quick however far back it lies.
    pub fn last_due_by(&self, instant: Timestamp) -> Option<Slot> {
        todo!()
    }
    /// How many slots have `after < at <= through`. Quick for a year of every second.
    pub fn count_between(&self, after: Timestamp, through: Timestamp) -> u64 {
        todo!()
    }
}

/// Dates with no run. Cheap to clone; serialises compactly.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SkipDates;
impl SkipDates {
    pub fn new(dates: impl IntoIterator<Item = Date>) -> Self {
        Self
    }
    pub fn contains(&self, date: Date) -> bool {
        false
    }
}

/// `23:00-07:00`, `Sat,Sun 22:00-02:00`: [from, to) on the wall clock; may cross midnight.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window(String);
impl std::str::FromStr for Window {
    type Err = InputError;
    fn from_str(text: &str) -> Result<Self, InputError> {
        Ok(Self(text.into()))
    }
}
impl Window {
    /// The occurrence that holds `instant`, or else the next one.
    pub fn around_or_after(
        &self,
        instant: Timestamp,
        zone: &Zone,
    ) -> Option<crate::period::Period> {
        todo!()
    }
}

/// Hours in which nothing starts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct QuietHours;
impl QuietHours {
    /// Refuses windows that leave no time at all.
    pub fn new(windows: Vec<Window>) -> Result<Self, InputError> {
        Ok(Self)
    }
    /// When the quiet that holds `instant` ends; `None` if it is not quiet.
    pub fn ends(&self, instant: Timestamp, zone: &Zone) -> Option<Timestamp> {
        None
    }
}

/// `6:30`, `06:30:15`, `２０：００`.
pub fn parse_time(text: &str) -> Result<Time, InputError> {
    todo!()
}
/// `2026-09-02`, `2026/9/2`, `2026年9月2日`; refuses an ambiguous `2/9/2026`.
pub fn parse_date(text: &str) -> Result<Date, InputError> {
    todo!()
}
/// RFC 3339; or a date, with or without a time, read in `zone`.
pub fn parse_instant(text: &str, zone: &Zone) -> Result<Timestamp, InputError> {
    todo!()
}
