//! Times, dates and instants, as people type them.

use jiff::civil::{Date, Time};
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp, ToSpan};

use super::number;
use crate::model::input::InputError;
use crate::model::text::{self, quoted};
use crate::model::zone::Zone;

/// `6:30`, `06:30:15` or `6時30分`, with any hour below 100.
pub(super) fn seconds_from_midnight(text: &str) -> Option<u32> {
    let two_digits = |digits: &str| number(digits).filter(|value| digits.len() == 2 && *value < 60);
    let (hour, minute, second) = match text.split_once('時') {
        Some((hour, "")) => (hour, 0, 0),
        Some((hour, minute)) => (hour, number(minute.strip_suffix('分')?).filter(|m| *m < 60)?, 0),
        None => {
            let (hour, rest) = text.split_once(':')?;
            let (minute, second) = rest.split_once(':').unwrap_or((rest, "00"));
            (hour, two_digits(minute)?, two_digits(second)?)
        }
    };
    Some(number(hour).filter(|_| hour.len() <= 2)? * 3600 + minute * 60 + second)
}

fn time(text: &str) -> Option<Time> {
    let seconds = seconds_from_midnight(text)?;
    Time::midnight().checked_add(SignedDuration::from_secs(seconds.into())).ok()
}

/// `6:30`, `06:30:15`, `２０：００`.
pub fn parse_time(typed: &str) -> Result<Time, InputError> {
    time(text::fold(typed).trim()).ok_or_else(|| {
        InputError::new(format!("{} is not a time of day", quoted(typed)))
            .with_hint("write it like 06:30, from 00:00 to 23:59")
    })
}

/// As [`parse_time`], or on a 12-hour clock: `3pm`, `3:05 p.m.`, `午後3時`, `noon` or `midnight`.
pub fn time_of_day(typed: &str) -> Option<Time> {
    let plain = text::fold(typed).to_lowercase().replace(".m", "m");
    let plain = plain.trim().trim_end_matches('.');
    let half = |word, hours: i8| Some((plain.strip_prefix(word)?, hours));
    if let Some((rest, hours)) = half("午前", 0).or_else(|| half("午後", 12)) {
        // People read 午前12時 and 午後12時 in both ways.
        return Some(parse_time(rest).ok().filter(|time| time.hour() < 12)? + hours.hours());
    }
    match plain {
        "noon" => Some(Time::constant(12, 0, 0, 0)),
        "midnight" => Some(Time::midnight()),
        _ => parse_time(plain).ok().or_else(|| {
            let forms = ["%I%p", "%I:%M%p", "%I:%M:%S%p"];
            forms.into_iter().find_map(|form| Time::strptime(form, plain.replace(' ', "")).ok())
        }),
    }
}

/// `2026-09-02`, `2026/9/2`, `2026年9月2日`; refuses an ambiguous `2/9/2026`.
pub fn parse_date(typed: &str) -> Result<Date, InputError> {
    let invalid = |problem: &str, hint: &str| {
        InputError::new(format!("{} {problem}", quoted(typed))).with_hint(hint)
    };
    let malformed = || invalid("is not a date", "write it like 2026-09-02");
    let folded = text::fold(typed);
    let whole = folded.trim().trim_end_matches('日');
    let parts: Vec<&str> = match whole.len() == 8 && number(whole).is_some() {
        true => vec![&whole[..4], &whole[4..6], &whole[6..]],
        false => whole.splitn(4, ['-', '/', '.', '年', '月']).map(str::trim).collect(),
    };
    let [year, month, day] = parts[..] else { return Err(malformed()) };
    let [Some(y), Some(m), Some(d)] = [year, month, day].map(number) else {
        return Err(malformed());
    };
    if year.len() != 4 {
        let hint = "put the year first, in four digits: 2026-09-02";
        return Err(invalid("could be read in more than one way", hint));
    }
    let date = || Date::new(y.try_into().ok()?, m.try_into().ok()?, d.try_into().ok()?).ok();
    date().ok_or_else(|| invalid("is not in the calendar", "the order is year, month, day"))
}

/// RFC 3339; or a date, with or without a time, read in `zone`.
pub fn parse_instant(typed: &str, zone: &Zone) -> Result<Timestamp, InputError> {
    let folded = text::fold(typed);
    let whole = folded.trim();
    if let Ok(instant) = whole.parse() {
        return Ok(instant);
    }
    let malformed = || {
        InputError::new(format!("{} is not a date and time", quoted(typed))).with_hint(
            "write it like 2026-09-02, \"2026-09-02 06:30\" or 2026-09-02T06:30:00+09:00",
        )
    };
    let (date, rest) =
        whole.split_once('日').or(whole.split_once(['T', 't', ' '])).unwrap_or((whole, ""));
    let date = match parse_date(date) {
        Err(_) if !date.starts_with(|letter: char| letter.is_ascii_digit()) => Err(malformed()),
        Err(_) if date.contains(':') => Err(malformed()),
        other => other,
    }?;
    let rest = rest.trim();
    let suffix_at =
        rest.find(|letter: char| "+- ".contains(letter) || letter.is_ascii_alphabetic());
    let (clock, suffix) = rest.split_at(suffix_at.unwrap_or(rest.len()));
    let clock = match clock {
        "" if suffix.is_empty() => Time::midnight(),
        _ if clock.contains('.') => format!("{clock:0>8}").parse().map_err(|_| malformed())?,
        _ => time(clock).ok_or_else(malformed)?,
    };
    let civil = date.to_datetime(clock);
    match suffix.trim() {
        "" => Ok(zone.first_instant(civil)),
        suffix => {
            offset(suffix).and_then(|offset| offset.to_timestamp(civil).ok()).ok_or_else(malformed)
        }
    }
}

/// `Z`, `UTC`, `JST`, `+09:00`, `+0900` or `+09`. Other abbreviations mean several zones each.
fn offset(suffix: &str) -> Option<Offset> {
    let seconds = match suffix.to_ascii_uppercase().as_str() {
        "Z" | "UTC" | "GMT" => 0,
        "JST" => 9 * 3600,
        _ => {
            let digits = suffix.strip_prefix(['+', '-'])?.replacen(':', "", 1);
            let (hours, minutes) = match (digits.len(), number(&digits)?) {
                (2, hours) => (hours, 0),
                (4, both) if both % 100 < 60 => (both / 100, both % 100),
                _ => return None,
            };
            (hours * 3600 + minutes * 60) as i32 * if suffix.starts_with('-') { -1 } else { 1 }
        }
    };
    Offset::from_seconds(seconds).ok()
}
