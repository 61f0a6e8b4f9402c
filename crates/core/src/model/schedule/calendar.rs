//! Calendar expressions, as systemd's `OnCalendar`: `[WEEKDAYS] [DATE] [TIME] [ZONE]`.

use std::ops::RangeInclusive;
use std::str::FromStr;

use super::cron::{WEEKDAYS, position};
use super::pattern::{self, Dates, NAMED_YEARS, Pattern, Times, Years};
use super::set::Set;
use super::{number, parse_time};
use crate::model::input::InputError;
use crate::model::text::{self, quoted};
use crate::model::zone::Zone;

const SHORTHANDS: [(&str, &str); 12] = [
    ("minutely", "*:*"),
    ("hourly", "*:00"),
    ("daily", "00:00"),
    ("weekly", "Mon"),
    ("monthly", "*-01"),
    ("quarterly", "01,04,07,10-01"),
    ("semiannually", "01,07-01"),
    ("semi-annually", "01,07-01"),
    ("biannually", "01,07-01"),
    ("bi-annually", "01,07-01"),
    ("yearly", "01-01"),
    ("annually", "01-01"),
];

const FORMS: &str = "write it like `06:30`, `Mon..Fri 09:00`, `20:00-23:00`, `every 15m` or \
                     `30 6 * * *`";

#[derive(Debug)]
pub(super) struct Expression {
    pub pattern: Pattern,
    pub zone: Option<Zone>,
}

impl FromStr for Expression {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        if let Some(seconds) = text.strip_prefix('@') {
            return at_epoch_second(seconds);
        }
        let (text, zone) = match text.rsplit_once(' ') {
            Some((rest, last)) if is_word(last) && weekdays(last).is_err() => (rest, Some(last)),
            _ => (text, None),
        };
        let shorthand = SHORTHANDS.iter().find(|(word, _)| word.eq_ignore_ascii_case(text));
        let pattern = pattern(shorthand.map_or(text, |(_, meaning)| meaning))?;
        Ok(Self { pattern, zone: zone.map(suffix).transpose()? })
    }
}

fn is_word(text: &str) -> bool {
    text.starts_with(char::is_alphabetic)
}

fn is_time(word: &str) -> bool {
    word.contains([':', '時'])
}

fn suffix(word: &str) -> Result<Zone, InputError> {
    if ["am", "pm"].iter().any(|half| half.eq_ignore_ascii_case(word)) {
        return Err(
            InputError::new("times are on the 24-hour clock").with_hint("write 9:30 pm as `21:30`")
        );
    }
    word.parse()
}

fn at_epoch_second(seconds: &str) -> Result<Expression, InputError> {
    let second = number(seconds).ok_or_else(|| {
        InputError::new("`@` must be followed by seconds since 1970").with_hint(FORMS)
    })?;
    format!("{} UTC", pattern::civil(second.into()).strftime("%Y-%m-%d %H:%M:%S")).parse()
}

fn pattern(text: &str) -> Result<Pattern, InputError> {
    if text.is_empty() {
        return Err(InputError::new("it is empty").with_hint(FORMS));
    }
    let mut words = text.split(' ').peekable();
    let mut pattern =
        Pattern { dates: Dates::on(Set::span(0, 6)), times: Times::at(0), wildcard: false };
    if let Some(word) = words.next_if(|word| is_word(word)) {
        pattern.dates.weekdays = weekdays(word)?;
    }
    if let Some(word) = words.next_if(|word| !is_time(word)) {
        read_date(word, &mut pattern.dates)?;
    }
    if let Some(word) = words.next_if(|word| is_time(word)) {
        pattern.times = times(word)?;
        pattern.wildcard = word.split(':').take(2).any(|part| part == "*");
    }
    match words.next() {
        None => Ok(pattern),
        Some(word) => Err(InputError::new(format!("{} is out of place", quoted(word)))
            .with_hint("the order is weekdays, date, time, zone: `Mon,Fri *-*-1..7 09:00 UTC`")),
    }
}

/// `Sat,Sun`, `Mon..Fri` or `Mon-Fri`, in a week that begins on Monday. Sunday is 0 in the set.
pub(super) fn weekdays(list: &str) -> Result<Set, InputError> {
    let from_monday = |word: &str| {
        position(&WEEKDAYS, word).map(|index| (index + 6) % 7).ok_or_else(|| {
            let known = WEEKDAYS.iter().flat_map(|name| [&name[..3], name]);
            let meant = text::closest(word, known.chain(SHORTHANDS.map(|(word, _)| word)));
            // `Mo` is short for a day, but `at` is not a typo for `Sat`.
            let meant = meant.filter(|meant| {
                word.len() > 2 || meant.to_lowercase().starts_with(&word.to_lowercase())
            });
            InputError::new(format!("{} is not a weekday", quoted(word))).with_hint(match meant {
                Some(meant) if meant.eq_ignore_ascii_case(word) => {
                    format!("`{meant}` stands alone; write `09:00`, `Mon 09:00` or `*-*-01 09:00`")
                }
                Some(meant) => format!("did you mean `{meant}`?"),
                None => FORMS.into(),
            })
        })
    };
    let mut days = Set::default();
    for item in list.strip_suffix(',').unwrap_or(list).split(',') {
        let (from, to) = item.split_once("..").or(item.split_once('-')).unwrap_or((item, item));
        let (first, last) = (from_monday(from)?, from_monday(to)?);
        if first > last {
            let start = if first == 6 { from.to_owned() } else { format!("{from}..Sun") };
            return Err(InputError::new(format!("the range {} runs backwards", quoted(item)))
                .with_hint(format!("a week begins on Monday, so write `{start},Mon..{to}`")));
        }
        days = days | (first..=last).map(|day| (day + 1) % 7).collect();
    }
    Ok(days)
}

fn read_date(word: &str, dates: &mut Dates) -> Result<(), InputError> {
    let malformed = || {
        let length = word.trim_end_matches(char::is_alphabetic);
        let hint = match (number(length), word[length.len()..].chars().next()) {
            (Some(count), Some(unit @ ('s' | 'm' | 'h' | 'd'))) => {
                format!("for an interval, write `every {count}{unit}`")
            }
            _ => FORMS.into(),
        };
        InputError::new(format!("{} is neither a date nor a time", quoted(word))).with_hint(hint)
    };
    let (rest, day) = word.rsplit_once(['-', '~']).ok_or_else(malformed)?;
    let (year, month) = rest.split_once('-').unwrap_or(("*", rest));
    if year != "*" {
        let mut years = Years::default();
        Part::Year.read(year, |year| years.insert(year))?;
        dates.years = Some(years);
    }
    dates.months = Part::Month.set(month)?;
    dates.from_end = day != "*" && word[rest.len()..].starts_with('~');
    dates.days = if dates.from_end { Part::DayFromEnd } else { Part::Day }.set(day)?;
    Ok(())
}

fn times(word: &str) -> Result<Times, InputError> {
    if word.contains('時') {
        return times(&parse_time(word)?.to_string());
    }
    let mut parts = word.splitn(3, ':');
    let mut next = |part: Part| part.set(parts.next().unwrap_or("0"));
    Ok(Times {
        hours: next(Part::Hour)?,
        minutes: next(Part::Minute)?,
        seconds: next(Part::Second)?,
    })
}

/// One number of a date or a time: `*`, or a list of `FROM[..TO][/STEP]`.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Year,
    Month,
    Day,
    DayFromEnd,
    Hour,
    Minute,
    Second,
}

impl Part {
    fn name(self) -> &'static str {
        ["year", "month", "day", "day from the end", "hour", "minute", "second"][self as usize]
    }

    fn bounds(self) -> RangeInclusive<u32> {
        match self {
            Self::Year => NAMED_YEARS,
            Self::Month => 1..=12,
            Self::Day => 1..=31,
            Self::DayFromEnd => 1..=28,
            Self::Hour => 0..=23,
            Self::Minute | Self::Second => 0..=59,
        }
    }

    fn set(self, text: &str) -> Result<Set, InputError> {
        let mut set = Set::default();
        self.read(text, |value| set = set | Set::only(value))?;
        Ok(set)
    }

    fn number(self, text: &str) -> Option<u32> {
        match text.split_once('.') {
            Some((whole, zeros)) if self == Self::Second && number(zeros) == Some(0) => {
                number(whole)
            }
            _ => number(text),
        }
    }

    /// A number in the text, whether in bounds or not. A year may have two digits.
    fn written(self, text: &str) -> Option<u32> {
        self.number(text).map(|value| match (self, value) {
            (Self::Year, 0..70) => value + 2000,
            (Self::Year, 70..100) => value + 1900,
            _ => value,
        })
    }

    fn refuse(self, text: &str) -> InputError {
        let (low, high) = self.bounds().into_inner();
        let hint = match (self, text) {
            (_, "*") => format!("`*` stands alone; a series is written `{low}/5`"),
            (Self::Hour, "24") => "midnight is `00:00`".into(),
            _ if text.contains('-') => "a range is written `9..17`".into(),
            _ => format!("use a whole number from {low} to {high}"),
        };
        InputError::new(format!("the {} cannot be {}", self.name(), quoted(text))).with_hint(hint)
    }

    fn read(self, text: &str, mut keep: impl FnMut(u32)) -> Result<(), InputError> {
        if text == "*" {
            self.bounds().for_each(keep);
            return Ok(());
        }
        // By far the commonest, and a large file has many thousands.
        if let Some(value) = number(text).filter(|value| self.bounds().contains(value)) {
            keep(value);
            return Ok(());
        }
        for item in text.split(',') {
            let (low, high, step) = self.series(item)?;
            (low..=high).step_by(step as usize).for_each(&mut keep);
        }
        Ok(())
    }

    /// The lowest value, the highest, and the step between them.
    fn series(self, item: &str) -> Result<(u32, u32, u32), InputError> {
        let bounds = self.bounds();
        let bad_step = || {
            let message = format!("the step in {} does not fit the {}", quoted(item), self.name());
            InputError::new(message)
                .with_hint("use a smaller step above 0, or an interval such as `every 90m`")
        };
        let (range, step) = item.split_once('/').unwrap_or((item, "1"));
        let step = self.number(step).filter(|step| *step > 0).ok_or_else(bad_step)?;
        let (from, to) = range.split_once("..").map_or((range, None), |(a, b)| (a, Some(b)));
        let low = self.written(from).filter(|low| bounds.contains(low));
        let low = low.ok_or_else(|| self.refuse(from))?;
        let Some(to) = to else {
            return match self {
                _ if range == item => Ok((low, low, 1)),
                // Later days are nearer the end, so this series counts down.
                Self::DayFromEnd if step < low => Ok(((low - 1) % step + 1, low, step)),
                Self::DayFromEnd => Err(bad_step()),
                _ if step <= bounds.end() - low => Ok((low, *bounds.end(), step)),
                _ => Err(bad_step()),
            };
        };
        let width = self.written(to).ok_or_else(|| self.refuse(to))?.checked_sub(low);
        let width = width.ok_or_else(|| {
            InputError::new(format!("the range {} runs backwards", quoted(item)))
                .with_hint("put the lower number first, or write it in two parts")
        })?;
        // As in systemd, only the last value reached must be in bounds: `0..60/7` is valid.
        let high = low + width - width % step;
        if bounds.contains(&high) { Ok((low, high, step)) } else { Err(self.refuse(to)) }
    }
}
