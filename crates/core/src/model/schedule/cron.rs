//! Five cron fields as Debian's cron reads them, with Jenkins's `H`.

use std::str::FromStr;

use super::pattern::{Dates, Pattern, Times};
use super::seed::{Purpose, Seed};
use super::set::Set;
use super::{is_round, number};
use crate::model::input::InputError;
use crate::model::text::{self, quoted};

pub(super) const WEEKDAYS: [&str; 7] =
    ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];

const WORDS: [(&str, &str); 7] = [
    ("@hourly", "0 * * * *"),
    ("@daily", "0 0 * * *"),
    ("@midnight", "0 0 * * *"),
    ("@weekly", "0 0 * * 0"),
    ("@monthly", "0 0 1 * *"),
    ("@yearly", "0 0 1 1 *"),
    ("@annually", "0 0 1 1 *"),
];

/// The index of `word` in `names`, given whole or as its first three letters.
pub(super) fn position(names: &[&str], word: &str) -> Option<u32> {
    let is = |name: &&str| name.eq_ignore_ascii_case(word) || name[..3].eq_ignore_ascii_case(word);
    names.iter().position(is).map(|index| index as u32)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Field {
    Minute,
    Hour,
    Day,
    Month,
    Weekday,
}

impl Field {
    const ALL: [Self; 5] = [Self::Minute, Self::Hour, Self::Day, Self::Month, Self::Weekday];

    fn name(self) -> &'static str {
        ["minute", "hour", "day of the month", "month", "weekday"][self as usize]
    }

    /// Both 0 and 7 are Sunday.
    fn bounds(self) -> (u32, u32) {
        [(0, 59), (0, 23), (1, 31), (1, 12), (0, 7)][self as usize]
    }

    /// What a bare `H` chooses from: a day that every month has, and Sunday only once.
    fn hashed_bounds(self) -> (u32, u32) {
        [(0, 59), (0, 23), (1, 28), (1, 12), (0, 6)][self as usize]
    }

    fn purpose(self) -> Purpose {
        [Purpose::Minute, Purpose::Hour, Purpose::Day, Purpose::Month, Purpose::Weekday]
            [self as usize]
    }

    fn value(self, word: &str) -> Result<u32, InputError> {
        let (low, high) = self.bounds();
        let (named, examples) = match self {
            Self::Month => (position(&MONTHS, word).map(|index| index + 1), ", or jan to dec"),
            Self::Weekday => (position(&WEEKDAYS, word), ", or sun to sat"),
            _ => (None, ""),
        };
        let value = named.or_else(|| number(word));
        value.filter(|value| (low..=high).contains(value)).ok_or_else(|| {
            let message = match word {
                "" => format!("a value is missing in the {}", self.name()),
                _ => format!("the {} cannot be {}", self.name(), quoted(word)),
            };
            let hint = self.dialect_hint(word);
            InputError::new(message)
                .with_hint(hint.unwrap_or_else(|| format!("use {low} to {high}{examples}")))
        })
    }

    /// How to say here what `word` means to other schedulers.
    fn dialect_hint(self, word: &str) -> Option<String> {
        let word = word.to_ascii_uppercase();
        if let Some((low, high)) = word.split_once('~') {
            return Some(match (number(low), number(high)) {
                (Some(low), Some(high)) => format!("for a spread-out time, use `H({low}-{high})`"),
                _ => "for a spread-out time, use `H`".into(),
            });
        }
        (self == Self::Hour && word == "24").then(|| "midnight is hour 0".into())
    }

    /// `step` is what follows the range, which a hint must keep.
    fn range(self, text: &str, step: Option<u32>) -> Result<(u32, u32), InputError> {
        let Some((from, to)) = text.split_once('-') else {
            return self.value(text).map(|value| (value, value));
        };
        match (self.value(from)?, self.value(to)?) {
            (low, high) if low <= high => Ok((low, high)),
            // `mon-sun`, which Debian reads as no day at all.
            (low, 0) if self == Self::Weekday => Ok((low, 7)),
            (low, high) => {
                let (first, last) = self.bounds();
                let hint = match step {
                    None => format!("write it in two parts: `{low}-{last},{first}-{high}`"),
                    Some(step) => {
                        // Sunday is both 7 and 0, and must count once.
                        let again = if self == Self::Weekday { 1 } else { first };
                        let values = (low..=last).chain(again..=high).step_by(step as usize);
                        let values: Vec<String> = values.map(|value| value.to_string()).collect();
                        format!("in place of it and its step, write `{}`", values.join(","))
                    }
                };
                Err(InputError::new(format!("the range {} runs backwards", quoted(text)))
                    .with_hint(hint))
            }
        }
    }

    /// A step that is larger than its field leaves only the first value. In a list of days that is an
    /// idiom: `*/100,1-7` begins with `*`, which makes cron need both day fields.
    fn step(self, text: &str, is_in_list: bool) -> Result<u32, InputError> {
        let (low, high) = self.bounds();
        let most = high - low + 1;
        match number(text) {
            Some(step) if (1..=most).contains(&step) => Ok(step),
            Some(1..) if is_in_list && matches!(self, Self::Day | Self::Weekday) => Ok(most),
            found => {
                let hint = match (found, ["m", "h", "d"].get(self as usize)) {
                    (Some(step @ 1..), Some(unit)) => {
                        format!("a step cannot outrun its field; use `every {step}{unit}`")
                    }
                    _ => format!("use a step from 1 to {most}"),
                };
                let message = format!("the {} cannot step by {}", self.name(), quoted(text));
                Err(InputError::new(message).with_hint(hint))
            }
        }
    }
}

/// One use of `H`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Hashed {
    /// A bare `H` in the minute field.
    Offset,
    /// One value in the range, or with a step, one of the series that start within the first step.
    Among { field: Field, low: u32, high: u32, step: Option<u32> },
}

impl Hashed {
    /// `within` is what follows the `H`, before any step.
    fn read(field: Field, within: &str, step: Option<u32>) -> Result<Self, InputError> {
        let range = within.strip_prefix('(').and_then(|range| range.strip_suffix(')'));
        let (low, high) = match (within, range) {
            ("", _) if field == Field::Minute && step.is_none() => return Ok(Self::Offset),
            // A series goes on to the end of the month, though it must start early in it.
            ("", _) if field == Field::Day && step.is_some_and(|step| step < 28) => field.bounds(),
            ("", _) => field.hashed_bounds(),
            (_, Some(range)) => field.range(range, None)?,
            (_, None) => {
                let message = format!("`H` cannot be followed by {}", quoted(within));
                return Err(InputError::new(message)
                    .with_hint("write `H`, `H/15`, `H(0-29)` or `H(0-29)/10`"));
            }
        };
        Ok(Self::Among { field, low, high, step })
    }

    /// With no seed, its latest choice.
    fn values(self, seed: Option<Seed>) -> (Field, Set) {
        let Self::Among { field, low, high, step } = self else {
            return (Field::Minute, Set::only(seed.map_or(59, Seed::minute)));
        };
        let last_start = step.map_or(high, |step| high.min(low + step - 1));
        let choices = (low..=last_start)
            .map(|start| step.map_or(Set::only(start), |step| Set::stepping(start, high, step)));
        let quiet = choices.clone().filter(|minutes| !minutes.iter().any(is_round));
        let chosen = match seed {
            None => choices.clone().next_back(),
            // Avoiding round minutes must not put every job on the few choices that remain.
            Some(seed)
                if field == Field::Minute
                    && quiet.clone().count() * 2 >= choices.clone().count() =>
            {
                seed.pick(field.purpose(), quiet)
            }
            Some(seed) => seed.pick(field.purpose(), choices),
        };
        (field, chosen.unwrap_or_default())
    }
}

/// The five fields. The sets leave out whatever an `H` will add once there is a name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cron {
    sets: [Set; 5],
    /// Whether each field begins with `*`.
    stars: [bool; 5],
    hashed: Vec<Hashed>,
}

impl Cron {
    pub fn minutes(&self) -> Set {
        self.sets[Field::Minute as usize]
    }

    pub fn hours(&self) -> Set {
        self.sets[Field::Hour as usize]
    }

    pub fn days(&self) -> Set {
        self.sets[Field::Day as usize]
    }

    pub fn months(&self) -> Set {
        self.sets[Field::Month as usize]
    }

    /// Sunday is 0, however it was written.
    pub fn weekdays(&self) -> Set {
        self.sets[Field::Weekday as usize]
    }

    /// Whether each field begins with `*`: minute, hour, day, month, weekday.
    pub fn stars(&self) -> [bool; 5] {
        self.stars
    }

    pub fn is_wildcard(&self) -> bool {
        let [minute, hour, ..] = self.stars();
        minute || hour
    }

    /// Whether a date needs to match only one of the two day fields.
    pub fn days_combine_with_or(&self) -> bool {
        let [_, _, day, _, weekday] = self.stars();
        !day && !weekday
    }

    pub fn is_hashed(&self) -> bool {
        !self.hashed.is_empty()
    }

    pub(super) fn pattern(&self, seed: Seed) -> Pattern {
        self.resolve(Some(seed))
    }

    /// Whether it fires even for a name whose hash picks the latest day.
    pub(super) fn ever_comes(&self) -> bool {
        self.resolve(None).dates.ever_come()
    }

    pub(super) fn resolve(&self, seed: Option<Seed>) -> Pattern {
        let mut sets = self.sets;
        for hashed in &self.hashed {
            let (field, values) = hashed.values(seed);
            add(&mut sets, field, values);
        }
        let [minutes, hours, days, months, weekdays] = sets;
        Pattern {
            dates: Dates {
                months,
                days,
                either: self.days_combine_with_or(),
                ..Dates::on(weekdays)
            },
            times: Times { hours, minutes, seconds: Set::only(0) },
            wildcard: self.is_wildcard(),
        }
    }

    pub(super) fn read(words: [&str; 5]) -> Result<Self, InputError> {
        let mut cron = Self { sets: Default::default(), stars: [false; 5], hashed: Vec::new() };
        for (field, word) in Field::ALL.into_iter().zip(words) {
            // Quartz writes `?` for the day field that does not matter.
            let word = if word == "?" && matches!(field, Field::Day | Field::Weekday) {
                "*"
            } else {
                word
            };
            cron.stars[field as usize] = word.starts_with('*');
            let is_list = word.contains(',');
            word.split(',').try_for_each(|item| cron.read_item(field, item, is_list))?;
        }
        Ok(cron)
    }

    fn read_item(&mut self, field: Field, item: &str, is_in_list: bool) -> Result<(), InputError> {
        let (range, step) = match item.split_once('/') {
            Some((range, step)) => (range, Some(field.step(step, is_in_list)?)),
            None => (item, None),
        };
        if let Some(within) = range.strip_prefix(['H', 'h']) {
            self.hashed.push(Hashed::read(field, within, step)?);
            return Ok(());
        }
        let (low, high) = if range == "*" { field.bounds() } else { field.range(range, step)? };
        if let Some(step) = step.filter(|_| range != "*" && !range.contains('-')) {
            return Err(InputError::new(format!("{} has a step but no range", quoted(item)))
                .with_hint(format!("write `{low}-{}/{step}`", field.bounds().1)));
        }
        add(&mut self.sets, field, Set::stepping(low, high, step.unwrap_or(1)));
        Ok(())
    }
}

fn add(sets: &mut [Set; 5], field: Field, values: Set) {
    let values = match field {
        Field::Weekday => values.iter().map(|weekday| weekday % 7).collect(),
        _ => values,
    };
    sets[field as usize] = sets[field as usize] | values;
}

pub(super) fn expand_word(word: &str) -> Result<&'static str, InputError> {
    let known = WORDS.iter().find(|(name, _)| name.eq_ignore_ascii_case(word));
    known.map(|(_, fields)| *fields).ok_or_else(|| {
        let names = WORDS.iter().map(|(name, _)| *name).chain(["@reboot"]);
        InputError::new("cron has no such word").with_hint(match text::closest(word, names) {
            Some(name) => format!("did you mean `{name}`?"),
            None => "use @hourly, @daily, @weekly, @monthly, @yearly or @reboot".into(),
        })
    })
}

fn wrong_count(words: &[&str]) -> InputError {
    let is_field = |word: &&str| {
        word.starts_with(|letter: char| letter.is_ascii_digit() || "*?H".contains(letter))
            || word.get(..3).is_some_and(|start| position(&WEEKDAYS, start).is_some())
    };
    let hint = match words.get(5) {
        None => "give minute, hour, day, month and weekday, as in `30 6 * * *`",
        Some(sixth) if is_field(sixth) => {
            "drop the seconds or the year, or use a calendar expression such as `*-*-* 06:30:15`"
        }
        Some(_) => "leave out the user and the command",
    };
    let found = text::counted(words.len(), "field");
    InputError::new(format!("it has {found}, and cron has 5")).with_hint(hint)
}

impl FromStr for Cron {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        let text = if text.starts_with('@') { expand_word(text)? } else { text };
        let words: Vec<&str> = text.split_whitespace().collect();
        let fields = words[..].try_into().map_err(|_| wrong_count(&words))?;
        Self::read(fields)
    }
}
