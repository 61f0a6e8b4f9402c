//! The time of `queue add --at`.

use jiff::civil::{DateTime, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::AmbiguousOffset;
use jiff::{Timestamp, ToSpan};
use offpeak_core::model::clock::{after, before, between};
use offpeak_core::model::duration::{self, MINUTE, rough};
use offpeak_core::model::input::InputError;
use offpeak_core::model::period::parse_weekday;
use offpeak_core::model::reset::{Day, Reset};
use offpeak_core::model::schedule;
use offpeak_core::model::text::{self, quoted};
use offpeak_core::model::zone::Zone;

use crate::app::moment::days_from_today;

#[derive(Debug, PartialEq)]
pub struct Start {
    /// `None` for now.
    pub at: Option<Timestamp>,
    /// Names both readings of a time that a clock change repeats or skips.
    pub warning: Option<String>,
}

/// `Wed 2027-03-03 03:00:00 +09:00 (Asia/Tokyo)`
pub fn in_full(instant: Timestamp, zone: &Zone) -> String {
    let mut shown = BrokenDownTime::from(zone.civil(instant));
    shown.set_offset(Some(zone.rules().to_offset(instant)));
    format!("{} ({zone})", shown.to_string("%a %Y-%m-%d %H:%M:%S %:z").unwrap_or_default())
}

/// The words that `text::fold` and the readers of dates and times do not know.
const JAPANESE: [(&str, &str); 8] = [
    ("時半", "時30分"),
    ("今日の", "今日"),
    ("明日の", "明日"),
    ("今日", "today "),
    ("明日", "tomorrow "),
    ("時間後", "h"),
    ("分後", "m"),
    ("時間", "h"),
];

enum Reading {
    Instant(Timestamp),
    OnTheWall(DateTime),
}

/// A time in the last minute means now. An earlier one is an error.
pub fn parse(typed: &str, zone: &Zone, now: Timestamp) -> Result<Start, InputError> {
    let (earliest, folded) = (before(now, MINUTE), text::fold(typed));
    let named = folded.trim_end().strip_suffix(')').and_then(|it| it.split_once('('));
    let (time, zone) = match named {
        Some((time, name)) => (time.trim(), &name.parse()?),
        None => (typed, zone),
    };
    let (instant, warning) = match read(time, zone, now)? {
        Reading::Instant(instant) => (instant, None),
        Reading::OnTheWall(civil) => place(civil, zone, earliest),
    };
    if between(now, instant) > duration::LONGEST {
        let message = format!("--at {} is over 100 years away", quoted(typed));
        return Err(InputError::new(message).with_hint("check the year"));
    }
    if instant < earliest {
        let (time, age) = (in_full(instant, zone), rough(between(instant, now)));
        let message = format!("--at {} is {time}, which passed {age} ago", quoted(typed));
        return Err(
            InputError::new(message).with_hint("give a later time, or no --at to start now")
        );
    }
    Ok(Start { at: Some(instant).filter(|at| *at > now), warning })
}

/// The first instant from `earliest` on at which the clock shows `civil`, or else the last before.
fn place(civil: DateTime, zone: &Zone, earliest: Timestamp) -> (Timestamp, Option<String>) {
    let (readings, first) = (zone.rules().to_ambiguous_timestamp(civil), zone.first_instant(civil));
    let (wall, full) = (civil.strftime("%Y-%m-%d %H:%M"), |instant| in_full(instant, zone));
    match (readings.offset(), readings.later()) {
        (AmbiguousOffset::Gap { .. }, _) => {
            (first, Some(format!("a clock change skips {wall}, so it is taken as {}", full(first))))
        }
        (AmbiguousOffset::Fold { .. }, Ok(second)) => {
            let (taken, other) = if first < earliest { (second, first) } else { (first, second) };
            let (shown, other) = (full(taken), full(other));
            let warning = format!(
                "a clock change repeats {wall}; it is taken as {shown}, and not as {other}"
            );
            (taken, Some(warning))
        }
        _ => (first, None),
    }
}

fn read(typed: &str, zone: &Zone, now: Timestamp) -> Result<Reading, InputError> {
    let in_english = |text: String, (word, english): &(&str, &str)| text.replace(word, english);
    let folded = JAPANESE.iter().fold(text::fold(typed).to_lowercase(), in_english);
    let words: Vec<&str> = folded.split_whitespace().filter(|word| *word != "at").collect();
    let (today, earliest) = (zone.date(now), before(now, MINUTE));
    let on = |days: i8, time| today.saturating_add(days.days()).to_datetime(time);
    let is_coming = |civil: &DateTime| place(*civil, zone, earliest).0 >= earliest;
    let clock_time = |words: &[&str]| schedule::time_of_day(&words.join(" "));
    if words == ["now"] {
        return Ok(Reading::Instant(now));
    }
    if let Some(length) = length(&words) {
        return Ok(Reading::Instant(after(now, length)));
    }
    if let Some(civil) =
        clock_time(&words).and_then(|time| (-1..=1).map(|days| on(days, time)).find(is_coming))
    {
        return Ok(Reading::OnTheWall(civil));
    }
    // The day may come first or last.
    for (day, rest) in words.split_first().into_iter().chain(words.split_last()) {
        let time = if rest.is_empty() { Some(Time::midnight()) } else { clock_time(rest) };
        let Some(time) = time else { continue };
        let next_weekday = |weekday| {
            (0..=7).map(|days| on(days, time)).filter(|it| it.weekday() == weekday).find(is_coming)
        };
        let civil = (days_from_today(day).map(|days| on(days, time)))
            .or_else(|| parse_weekday(day).and_then(next_weekday))
            .or_else(|| Some(schedule::parse_date(day).ok()?.to_datetime(time)));
        if let Some(civil) = civil {
            return Ok(Reading::OnTheWall(civil));
        }
    }
    let instant = match (schedule::parse_instant(typed, zone), folded.parse()) {
        (Ok(instant), _) => instant,
        (_, Ok(Reset::At(instant))) if folded.starts_with('@') => {
            return Ok(Reading::Instant(instant));
        }
        (_, Ok(reset @ Reset::Clock(Day::OfYear(..), time, None))) if !folded.contains('/') => {
            return Ok(Reading::OnTheWall(zone.date(reset.instant(now, zone)).to_datetime(time)));
        }
        (Err(error), _) => return Err(unreadable(typed, error)),
    };
    // An instant with an offset of its own is the same in every zone.
    let in_utc = schedule::parse_instant(typed, &Zone::utc())?;
    Ok(match in_utc == instant {
        true => Reading::Instant(instant),
        false => Reading::OnTheWall(Zone::utc().civil(in_utc)),
    })
}

/// What is wrong with a date is worth saying. Anything else gets the list of forms.
fn unreadable(typed: &str, error: InputError) -> InputError {
    match typed.matches(['-', '/', '.']).count() >= 2 {
        true => InputError { message: format!("--at: {}", error.message), ..error },
        false => InputError::new(format!("--at: {} is not a time", quoted(typed))).with_hint(
            r#"write it like 3am, 03:00, "tomorrow 09:00", "fri 4pm", "in 2h" or "2027-03-01 03:00""#,
        ),
    }
}

/// `in 2h`, `2h`, `+2h` or `in 2 hours`. A bare number could as well be a time of day.
fn length(words: &[&str]) -> Option<std::time::Duration> {
    let short = |word: &&str| match word.strip_suffix('s').unwrap_or(word) {
        "day" => "d".to_owned(),
        "hour" | "hr" => "h".into(),
        "minute" | "min" => "m".into(),
        "second" | "sec" => "s".into(),
        _ if word.starts_with(|letter: char| letter.is_ascii_digit()) => format!(" {word}"),
        _ => (*word).into(),
    };
    let joined: String = words.strip_prefix(&["in"]).unwrap_or(words).iter().map(short).collect();
    let joined = joined.strip_prefix('+').unwrap_or(&joined);
    duration::parse(joined).ok().filter(|_| joined.ends_with(char::is_alphabetic))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_new_york(typed: &str, now: &str) -> Result<(String, Option<String>), InputError> {
        let zone: Zone = "America/New_York".parse().unwrap();
        let start = parse(typed, &zone, now.parse().unwrap())?;
        Ok((start.at.map_or("now".into(), |at| zone.rfc3339(at)), start.warning))
    }

    /// A Monday.
    const NOW: &str = "2027-02-01T10:00:30-05:00";

    #[test]
    fn each_form_means_the_next_such_time() {
        for (forms, instant) in [
            (&["3am", "3 AM", "03:00", "０３：００", "at 3am", "3時"][..], "02-02T03:00:00"),
            (&["tomorrow 09:00", "Tomorrow at 9am", "9am tomorrow"], "02-02T09:00:00"),
            (&["in 2h", "2h", "+2h", "in 2 hours", "in 1 hour 60 minutes"], "02-01T12:00:30"),
            (&["noon", "12pm", "today 12:00", "mon 12:00"], "02-01T12:00:00"),
            (&["monday 9:00", "2027-02-08 9am", "2027-02-08T09:00"], "02-08T09:00:00"),
            (&["2027-02-08T14:00:00Z", "2027-02-08 23:00 +09:00"], "02-08T09:00:00"),
            (&["12am", "midnight", "tomorrow", "2027/2/2"], "02-02T00:00:00"),
            (&["明日9時", "明日の９：００", "Feb 2, 9am", "11pm (Asia/Tokyo)"], "02-02T09:00:00"),
            (&["午前3時半", "3時半", "明日の午前３時３０分", "午前 3:30"], "02-02T03:30:00"),
            (&["午後3時", "今日の午後3時"], "02-01T15:00:00"),
            (&["2時間後", "120分後", "1時間60分後", "@1801501230"], "02-01T12:00:30"),
        ] {
            for typed in forms {
                let expected = (format!("2027-{instant}-05:00"), None);
                assert_eq!(in_new_york(typed, NOW), Ok(expected), "{typed}");
            }
        }
    }

    #[test]
    fn the_last_minute_is_now_and_anything_earlier_is_named_and_refused() {
        for typed in ["now", "10:00", "in 0s", "2027-02-01 10:00"] {
            assert_eq!(in_new_york(typed, NOW), Ok(("now".into(), None)), "{typed}");
        }
        for typed in ["today 09:00", "2027-02-01T14:00Z"] {
            let message = in_new_york(typed, NOW).unwrap_err().message;
            assert!(
                message.contains("Mon 2027-02-01 09:00:00 -05:00 (America/New_York)"),
                "{message}"
            );
        }
    }

    #[test]
    fn what_is_no_time_is_refused() {
        for typed in ["", "3", "in 2", "25:00", "13pm", "soon", "-2h", "1/2/2027", "2027-02-30"] {
            assert!(in_new_york(typed, NOW).unwrap_err().hint.is_some(), "{typed}");
        }
        for typed in ["9999-12-31", "3am (Nowhere)", "3/4 9am", "Jan 31, 9am", "午前12時"] {
            assert!(in_new_york(typed, NOW).is_err(), "{typed}");
        }
    }

    #[test]
    fn both_readings_of_a_repeated_time_are_named() {
        for (typed, now, offset) in [
            ("2027-11-07 01:30", NOW, "-04:00"),
            ("2027-11-07T01:30", NOW, "-04:00"),
            ("1:30am", "2027-11-07T01:45-04:00", "-05:00"),
        ] {
            let (at, warning) = in_new_york(typed, now).unwrap();
            assert_eq!(at, format!("2027-11-07T01:30:00{offset}"));
            let warning = warning.unwrap();
            assert!(warning.contains("01:30:00 -04:00") && warning.contains("01:30:00 -05:00"));
        }
        assert_eq!(in_new_york("2027-11-07T01:30-05:00", NOW).unwrap().1, None);
    }

    #[test]
    fn a_skipped_time_is_the_end_of_the_gap() {
        let (at, warning) = in_new_york("2027-03-14 02:30", NOW).unwrap();
        assert_eq!(at, "2027-03-14T03:00:00-04:00");
        assert!(warning.unwrap().contains("skips 2027-03-14 02:30"));
    }
}
