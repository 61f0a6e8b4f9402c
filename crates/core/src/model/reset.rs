//! When a limit resets, in the words that providers use.

#[cfg(test)]
mod tests;

use std::str::FromStr;
use std::time::Duration;

use jiff::civil::{Date, Time, Weekday};
use jiff::{Span, SpanRelativeTo, Timestamp, ToSpan};

use crate::model::clock::{after, before};
use crate::model::duration::{DAY, LONGEST, MINUTE};
use crate::model::input::InputError;
use crate::model::period::parse_weekday;
use crate::model::schedule::time_of_day;
use crate::model::text;
use crate::model::zone::Zone;

/// A provider's clock and ours differ, and its message takes time to arrive. So a time of day that
/// passed this lately means now, and not tomorrow.
const JUST_PASSED: Duration = Duration::from_secs(10 * MINUTE.as_secs());
/// A date with no year that passed this lately is not next year's.
const LATELY: Duration = Duration::from_secs(7 * DAY.as_secs());
/// No wording has more words, and a sentence may go on for any length.
const MOST_WORDS: usize = 12;

/// The words that a time follows in a message.
const CUES: [&str; 8] =
    ["resets", "reset", "again", "retry", "retry-after", "renews", "refreshes", "until"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reset {
    At(Timestamp),
    After(Duration),
    /// With no zone, on the reader's own clock.
    Clock(Day, Time, Option<Zone>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Day {
    Next,
    FromToday(i8),
    Weekday(Weekday),
    /// A month and a day.
    OfYear(i8, i8),
    Date(Date),
}

impl Reset {
    /// The first reset that a provider's message names, as in `You've hit your limit · resets 8pm`.
    pub fn find(message: &str) -> Option<Self> {
        let folded = text::fold(message);
        let words: Vec<&str> = folded.split_whitespace().collect();
        (0..words.len()).find_map(|index| {
            let word = words[index].trim_matches(|letter: char| !letter.is_alphanumeric());
            // `usage limit reached|1790316300`
            if let Some((_, seconds)) = word.split_once('|').filter(|(_, end)| end.len() == 10) {
                return epoch(seconds).map(Self::At);
            }
            CUES.iter().find(|cue| word.eq_ignore_ascii_case(cue))?;
            let rest = &words[index + 1..words.len().min(index + 1 + MOST_WORDS)];
            let mut readings = (1..=rest.len()).rev().map(|count| (count, rest[..count].join(" ")));
            let (count, reset) = readings.find_map(|(count, text)| Some((count, read(&text)?)))?;
            // A time in a zone that is not known must not be read as local time.
            let next = rest.get(count).map(|word| word.trim_end_matches(['.', ',']));
            let is_local = matches!(reset, Self::Clock(_, _, None));
            (!(is_local && next.is_some_and(looks_like_a_zone))).then_some(reset)
        })
    }

    /// `local` is the zone of a time that names none. The answer is in the past only if the words
    /// name a date or an instant that has passed.
    pub fn instant(&self, now: Timestamp, local: &Zone) -> Timestamp {
        let (day, time, zone) = match self {
            Self::At(instant) => return *instant,
            Self::After(length) => return after(now, *length),
            Self::Clock(day, time, zone) => (*day, *time, zone.as_ref().unwrap_or(local)),
        };
        let (today, on) = (zone.date(now), |date: Date| zone.first_instant(date.to_datetime(time)));
        let next = |is_meant: &dyn Fn(Date) -> bool| {
            let dates = (-1..=8).map(|days| today.saturating_add(days.days()));
            // An hour that a clock change repeats shows the time twice.
            let instants = dates.filter(|date| is_meant(*date)).flat_map(|date| {
                let again = zone.rules().to_ambiguous_timestamp(date.to_datetime(time)).later();
                [Some(on(date)), again.ok()].into_iter().flatten()
            });
            instants.filter(|at| *at >= before(now, JUST_PASSED)).min().unwrap_or(now).max(now)
        };
        match day {
            Day::Next => next(&|_| true),
            Day::Weekday(weekday) => next(&|date| date.weekday() == weekday),
            Day::FromToday(days) => on(today.saturating_add(days.days())),
            Day::Date(date) => on(date),
            Day::OfYear(month, day) => {
                let years = (-1..=8).map(|years| today.year().saturating_add(years));
                let dates = years.filter_map(|year| Date::new(year, month, day).ok());
                dates.map(on).find(|at| *at >= before(now, LATELY)).unwrap_or(now)
            }
        }
    }
}

impl FromStr for Reset {
    type Err = InputError;

    fn from_str(typed: &str) -> Result<Self, InputError> {
        let folded = text::fold(typed);
        if let Some(reset) = read(&folded) {
            return Ok(reset);
        }
        if let Some((_, name)) =
            folded.trim_end().strip_suffix(')').and_then(|it| it.split_once('('))
        {
            name.parse::<Zone>()?;
        }
        Err(InputError::new(format!("{} is not a time", text::quoted(typed))).with_hint(
            "write it like 15:00, \"3pm (Asia/Tokyo)\", \"Fri 4:00 PM\", \"Jan 12, 10:59am\" \
             or @1790316300",
        ))
    }
}

/// Seconds since 1970, or milliseconds if there are 13 digits.
fn epoch(number: &str) -> Option<Timestamp> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if !whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    match whole.len() {
        1..=10 => Timestamp::from_second(whole.parse().ok()?).ok(),
        13 => Timestamp::from_millisecond(whole.parse().ok()?).ok(),
        _ => None,
    }
}

/// Reads all of `text`, or nothing.
fn read(text: &str) -> Option<Reset> {
    const FILLERS: [&str; 5] = ["at", "on", "in", "after", "and"];
    let text = text.trim().trim_end_matches(['.', ',', ';', '!', '"', '\'', '}']);
    let mut words: Vec<&str> = text.split([' ', '\t', ',']).collect();
    words
        .retain(|word| !word.is_empty() && !FILLERS.iter().any(|it| word.eq_ignore_ascii_case(it)));
    if let [word] = words[..] {
        if let Some(number) = word.strip_prefix('@') {
            return epoch(number).map(Reset::At);
        } else if let Ok(instant) = word.parse() {
            return Some(Reset::At(instant));
        }
    }
    wall_clock(&words).or_else(|| length(&words.join(" ")).map(Reset::After))
}

/// `113h11m4s`, `17.5s` or `4 days 3 hours`.
fn length(text: &str) -> Option<Duration> {
    // The parser would take `15:00:00` for fifteen hours.
    let is_plain = text.starts_with(|first: char| first.is_ascii_digit()) && !text.contains(':');
    let span: Span = is_plain.then(|| text.to_lowercase().parse().ok())??;
    let length = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    Duration::try_from(length).ok().filter(|length| *length <= LONGEST)
}

/// `[DAY] [TIME] [ZONE]`, with a day or a time.
fn wall_clock(words: &[&str]) -> Option<Reset> {
    let (zone, words) = match words.split_last()? {
        (last, rest) if !rest.is_empty() && looks_like_a_zone(last) => {
            (Some(zone(last.trim_matches(['(', ')']))?), rest)
        }
        _ => (None, words),
    };
    // The time is the last two words, as in `4:00 PM`, the last one, or is not there.
    let (day, time) = [2, 1, 0].into_iter().find_map(|count| {
        let (date, time) = words.split_at(words.len().checked_sub(count)?);
        let time = match time {
            [] => Time::midnight(),
            [_, half] if half.contains(|letter: char| letter.is_ascii_digit()) => return None,
            _ => time_of_day(&time.concat())?,
        };
        Some((day(date)?, time))
    })?;
    Some(Reset::Clock(day, time, zone))
}

/// `(Asia/Tokyo)`, `Europe/Paris` or `CST`, whether or not offpeak knows it.
fn looks_like_a_zone(word: &str) -> bool {
    let word = word.trim_matches(['(', ')']);
    let is_capitals = word.bytes().all(|byte| byte.is_ascii_uppercase());
    let is_short_name = is_capitals && word.ends_with('T') && word.len() <= 4;
    word.contains('/') && !word.contains(':') || is_short_name || word == "UTC"
}

/// Of the abbreviations, only those that mean one zone.
fn zone(name: &str) -> Option<Zone> {
    let name = match name {
        "JST" => "Asia/Tokyo",
        "PT" | "PST" | "PDT" => "America/Los_Angeles",
        "ET" | "EST" | "EDT" => "America/New_York",
        name => name,
    };
    crate::model::zone::rules_named(name).map(Zone::of_host)
}

fn day(words: &[&str]) -> Option<Day> {
    let Some((first, rest)) = words.split_first() else { return Some(Day::Next) };
    match (parse_weekday(first), rest) {
        (Some(weekday), []) => Some(Day::Weekday(weekday)),
        (Some(_), date) => calendar_day(date),
        (None, []) if first.eq_ignore_ascii_case("today") => Some(Day::FromToday(0)),
        (None, []) if first.eq_ignore_ascii_case("tomorrow") => Some(Day::FromToday(1)),
        (None, _) => calendar_day(words),
    }
}

/// `2027-01-12`, `Jan 12`, `12 January` or `Jan 12th 2027`.
fn calendar_day(words: &[&str]) -> Option<Day> {
    /// Any day of the calendar exists in this year.
    const LEAP_YEAR: &str = "2000";
    let date = |one: &str, other: &str, year: &str| {
        [(one, other), (other, one)].into_iter().find_map(|(month, day)| {
            let day =
                ["st", "nd", "rd", "th"].iter().find_map(|it| day.strip_suffix(it)).unwrap_or(day);
            let text = format!("{} {day} {year}", month.trim_end_matches('.'));
            ["%b %d %Y", "%B %d %Y"].into_iter().find_map(|form| Date::strptime(form, &text).ok())
        })
    };
    match *words {
        [whole] if whole.len() == 10 => whole.parse().ok().map(Day::Date),
        [one, other] => date(one, other, LEAP_YEAR).map(|it| Day::OfYear(it.month(), it.day())),
        [one, other, year] if year.len() == 4 => date(one, other, year).map(Day::Date),
        _ => None,
    }
}
