//! The times in a ledger, as programs and spreadsheets write them.

use std::borrow::Cow;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::fmt::rfc2822::DateTimeParser;
use jiff::tz::{TimeZone, offset};
use offpeak_core::model::input::InputError;
use offpeak_core::model::schedule::{parse_date, parse_instant};
use offpeak_core::model::text;
use offpeak_core::model::zone::Zone;
use offpeak_core::quota::When;

/// An instant, or a date with or without a time, left for the quota's zone to place.
pub fn parse_when(typed: &str) -> Result<When, InputError> {
    let folded = text::fold(typed);
    let whole = folded.trim();
    let instant = whole.parse().ok().or_else(|| unix_time(whole));
    if let Some(instant) = instant.or_else(|| mail_date(whole)).or_else(|| twitter_date(whole)) {
        return Ok(When::Instant(instant));
    }
    let plain = without_weekday(whole);
    let plain = year_first(&plain).map_or(plain, Cow::Owned);
    let plain = on_24_hours(&plain).map_or(plain, Cow::Owned);
    let plain = with_month_name(&plain).map_or(plain, Cow::Owned);
    if let Ok(date) = parse_date(&plain) {
        return Ok(When::Date(date));
    }
    if plain.parse().is_ok_and(|days: f64| (30_000.0..80_000.0).contains(&days)) {
        return Err(InputError::new(format!(
            "{} is a spreadsheet's number for a date",
            text::quoted(typed)
        ))
        .with_hint("format the column as a date, and save it again"));
    }
    // Text that has an offset of its own reads the same in any zone.
    let (utc, other) = (Zone::utc(), Zone::of_host(TimeZone::fixed(offset(1))));
    let instant = parse_instant(&plain, &utc)?;
    Ok(match parse_instant(&plain, &other)? == instant {
        true => When::Instant(instant),
        false => When::Civil(utc.civil(instant)),
    })
}

/// Seconds, milliseconds or microseconds since 1970, for any year from 2001 on.
fn unix_time(text: &str) -> Option<Timestamp> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    if !whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    match whole.len() {
        10 => Timestamp::from_microsecond(format!("{whole}{fraction:0<6.6}").parse().ok()?).ok(),
        13 => Timestamp::from_millisecond(whole.parse().ok()?).ok(),
        16 => Timestamp::from_microsecond(whole.parse().ok()?).ok(),
        _ => None,
    }
}

/// `Wed, 02 Sep 2026 10:00:00 +0900`, as a feed gives it.
fn mail_date(text: &str) -> Option<Timestamp> {
    // The format reads any zone name that it does not know as UTC.
    let is_plain = text.ends_with("GMT") || text.ends_with(|last: char| last.is_ascii_digit());
    is_plain.then(|| DateTimeParser::new().parse_timestamp(text).ok())?
}

/// `Wed Sep 02 10:00:00 +0000 2026`.
fn twitter_date(text: &str) -> Option<Timestamp> {
    Timestamp::strptime("%a %b %d %H:%M:%S %z %Y", text).ok()
}

/// Puts the date of `Sep 2, 2026` or `2 September 2026 10:00` in figures.
fn with_month_name(text: &str) -> Option<String> {
    let forms = ["%b %d, %Y", "%B %d, %Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y"];
    let ends = text.match_indices(' ').map(|(end, _)| end).take(3).chain([text.len()]);
    ends.map(|end| text.split_at(end)).find_map(|(date, time)| {
        let read = |form| Date::strptime(form, date.trim_end_matches(',')).ok();
        let date = forms.into_iter().find_map(read).filter(|date| date.year() >= 1000)?;
        Some(format!("{date}{time}"))
    })
}

/// Drops the `(水)` of `2026年9月2日(水)`.
fn without_weekday(text: &str) -> Cow<'_, str> {
    let parts = text.split_once('(').and_then(|(date, rest)| Some((date, rest.split_once(')')?)));
    match parts {
        Some((date, (day, time)))
            if day.starts_with(['月', '火', '水', '木', '金', '土', '日']) =>
        {
            format!("{} {}", date.trim(), time.trim()).trim_end().to_owned().into()
        }
        _ => text.into(),
    }
}

/// Puts the year first in `25/12/2026` and `12/25/2026`. `2/9/2026` has two readings, and is left to fail.
fn year_first(text: &str) -> Option<String> {
    let (date, time) = text.split_at(text.find(' ').unwrap_or(text.len()));
    let [first, second, year] = date.split(['/', '.', '-']).collect::<Vec<_>>()[..] else {
        return None;
    };
    let (first, second): (u8, u8) = (first.parse().ok()?, second.parse().ok()?);
    let (month, day) = (first.min(second), first.max(second));
    (year.len() == 4 && (day > 12 || day == month)).then(|| format!("{year}-{month}-{day}{time}"))
}

/// Turns `… 3:05 PM` and `… 午後3:05` into `… 15:05`.
fn on_24_hours(text: &str) -> Option<String> {
    let marks = [("AM", 0), ("am", 0), ("午前", 0), ("PM", 12), ("pm", 12), ("午後", 12)];
    let (mark, added) = marks.into_iter().find(|(mark, _)| text.contains(mark))?;
    let bare = text.replacen(mark, " ", 1);
    let (head, rest) = bare.split_at(bare.find([':', '時'])?);
    let date = head.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let hour = head[date.len()..].parse::<u8>().ok().filter(|hour| *hour <= 12)?;
    Some(format!("{} {}{}", date.trim_end(), hour % 12 + added, rest.trim_end()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_of_writing_a_time_is_read() {
        let date = When::Date("2026-09-25".parse().unwrap());
        let civil = When::Civil("2026-09-25T15:05".parse().unwrap());
        let instant = When::Instant("2026-09-25T06:05Z".parse().unwrap());
        for (text, meant) in [
            ("2026-09-25", date),
            ("2026/9/25", date),
            ("２０２６年９月２５日（金）", date),
            ("20260925", date),
            ("25.09.2026", date),
            ("9/25/2026", date),
            ("Sep 25, 2026", date),
            ("25 September 2026", date),
            ("2026-09-25T15:05:00", civil),
            ("2026/9/25 15:05", civil),
            ("25 Sep 2026 15:05:00", civil),
            ("September 25, 2026, 3:05 PM", civil),
            ("2026年9月25日(金) 15時05分", civil),
            ("2026年9月25日 午後3:05", civil),
            ("9/25/2026 3:05:00 PM", civil),
            ("2026-09-25T15:05:00+09:00", instant),
            ("2026/9/25 15:05 JST", instant),
            ("Fri, 25 Sep 2026 15:05:00 +0900", instant),
            ("1790316300", instant),
            ("1790316300.0", instant),
            ("1790316300000", instant),
            ("1790316300000000", instant),
            ("Fri Sep 25 06:05:00 +0000 2026", instant),
        ] {
            assert_eq!(parse_when(text), Ok(meant), "{text}");
        }
    }

    #[test]
    fn a_time_with_two_readings_or_none_is_refused() {
        for text in [
            "2/9/2026",
            "02.09.2026 10:00",
            "26/9/2",
            "2026-02-30",
            "2026-09-02 13:00 PM",
            "2026-09-02 10:00 CST",
            "Wed, 02 Sep 2026 10:00:00 JST",
            "46267",
            "yesterday",
            "",
        ] {
            assert!(parse_when(text).is_err(), "{text}");
        }
    }
}
