//! Ranges of wall-clock time: `20:00-23:00`, `Sat,Sun 22:00-02:00`.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use jiff::Timestamp;

use super::cron::WEEKDAYS;
use super::pattern::{DAY, Dates, Pattern, Times, Wall};
use super::seed::{Purpose, Seed};
use super::set::Set;
use super::{calendar, is_round, moment, zoned};
use crate::model::input::InputError;
use crate::model::period::Period;
use crate::model::text::quoted;
use crate::model::zone::Zone;

/// [from, to) on the wall clock; may cross midnight. Its weekdays are those on which it opens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Window {
    /// Sunday is 0.
    weekdays: Set,
    /// Seconds from midnight.
    opens: u32,
    /// In seconds; more than none, and at most a day.
    length: u32,
}

/// Whether `text` has a dash after a time, which no other form has.
pub(super) fn is_meant(text: &str) -> bool {
    let after_time = text.split_once([':', '時']).map_or("", |(_, rest)| rest);
    let dash = after_time
        .trim_start_matches(|letter: char| letter.is_ascii_digit() || ":分 ".contains(letter));
    dash.starts_with(['-', '~']) && !text.contains('*')
}

impl Window {
    /// Reads text that is already normalized.
    pub(super) fn read(text: &str) -> Result<Self, InputError> {
        let example = "write it like `20:00-23:00` or `Sat,Sun 22:00-02:00`";
        let (days, times) =
            text.split_at(text.find(|letter: char| letter.is_ascii_digit()).unwrap_or(0));
        let weekdays = match days.replace(' ', "").replace('~', "-").as_str() {
            "" => Set::span(0, 6),
            days => calendar::weekdays(days)?,
        };
        let (from, to) = times
            .split_once(['-', '~'])
            .ok_or_else(|| InputError::new("it needs a start and an end").with_hint(example))?;
        let seconds = |time: &str| {
            moment::seconds_from_midnight(time.trim()).ok_or_else(|| {
                InputError::new(format!("{} is not a time of day", quoted(time.trim())))
                    .with_hint(example)
            })
        };
        let (opens, closes, day) = (seconds(from)?, seconds(to)?, DAY as u32);
        if opens >= day {
            return Err(
                InputError::new("it must open before 24:00").with_hint("midnight is `00:00`")
            );
        }
        // An end such as 26:00 is 02:00 the next day, as Japanese timetables write it.
        let length = if closes < opens { closes + day - opens } else { closes - opens };
        if length == 0 || length > day {
            let problem =
                if length == 0 { "it ends as it opens" } else { "it is longer than a day" };
            return Err(InputError::new(problem).with_hint("a whole day is `00:00-24:00`"));
        }
        Ok(Self { weekdays, opens, length })
    }

    /// The occurrence that holds `instant`, or else the next one.
    pub fn around_or_after(&self, instant: Timestamp, zone: &Zone) -> Option<Period> {
        let (openings, length) = (self.openings(), i64::from(self.length));
        let first = openings.first_from(zoned::latest_wall_time(zone, instant) + 1 - length);
        std::iter::successors(first, |opening| openings.first_from(opening + 1))
            .map(|opening| Period {
                start: zoned::first_instant(zone, opening),
                end: zoned::first_instant(zone, opening + length),
            })
            // A clock change can skip a whole occurrence.
            .find(|period| period.start < period.end)
    }

    pub(super) fn openings(&self) -> Pattern {
        Pattern {
            dates: Dates::on(self.weekdays),
            times: Times::at(self.opens.into()),
            wildcard: false,
        }
    }

    pub(super) fn length(&self) -> Wall {
        self.length.into()
    }

    /// Each occurrence, in seconds from the start of Sunday. Saturday's may run past the week's end.
    pub(crate) fn in_week(&self) -> impl Iterator<Item = Range<u32>> + Clone + use<> {
        let Self { weekdays, opens, length } = *self;
        weekdays
            .iter()
            .map(move |day| day * DAY as u32 + opens)
            .map(move |start| start..start + length)
    }

    pub(crate) fn weekdays(&self) -> Set {
        self.weekdays
    }

    /// Seconds from midnight.
    pub(super) fn opens(&self) -> u32 {
        self.opens
    }

    /// The whole minutes inside it, counted from the midnight before it opens.
    pub(crate) fn minutes(&self) -> Range<u32> {
        self.opens.div_ceil(60)..(self.opens + self.length).div_ceil(60)
    }

    /// The name's offset minute, in an hour that the name picks; or, if the window does not hold
    /// that minute, another. `None` if it is so short that starts are spread by the second.
    pub(super) fn first_minute(&self, seed: Seed) -> Option<u32> {
        if self.length < if self.opens.is_multiple_of(60) { 60 } else { 120 } {
            return None;
        }
        let minutes = self.minutes();
        let first_offset = minutes.start + (seed.minute() + 60 - minutes.start % 60) % 60;
        let not_round = minutes.clone().filter(|minute| !is_round(*minute));
        seed.pick(Purpose::Window, (first_offset..minutes.end).step_by(60))
            .or_else(|| seed.pick(Purpose::Window, not_round))
            .or(Some(minutes.start))
    }

    /// How many seconds after the opening one of [`Self::minutes`] comes.
    pub(super) fn place_of(&self, minute: u32) -> u32 {
        (minute * 60).saturating_sub(self.opens)
    }

    /// In seconds after the opening.
    pub(super) fn first_choice(&self, seed: Seed) -> u32 {
        match self.first_minute(seed) {
            Some(minute) => self.place_of(minute),
            None => (seed.draw(Purpose::Window) % u64::from(self.length)) as u32,
        }
    }
}

impl FromStr for Window {
    type Err = InputError;

    fn from_str(typed: &str) -> Result<Self, InputError> {
        Self::read(&super::normalize(typed)?)
            .map_err(|cause| super::explain(typed, "a window", cause))
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = |seconds: u32| match (seconds / 3600, seconds / 60 % 60, seconds % 60) {
            (hour, minute, 0) => format!("{hour:02}:{minute:02}"),
            (hour, minute, second) => format!("{hour:02}:{minute:02}:{second:02}"),
        };
        let (end, day) = (self.opens + self.length, DAY as u32);
        let end = if end > day && self.length < day { end - day } else { end };
        let times = format!("{}-{}", time(self.opens), time(end));
        if self.weekdays.len() == 7 {
            return f.pad(&times);
        }
        let days = (1..=7).map(|day| day % 7).filter(|day| self.weekdays.contains(*day));
        let names: Vec<&str> = days.map(|day| &WEEKDAYS[day as usize][..3]).collect();
        f.pad(&format!("{} {times}", names.join(",")))
    }
}

crate::serde_as_text!(Window);
