//! A schedule with other minutes, in the notation that it was written in.

use offpeak_core::model::schedule::Schedule;
use offpeak_core::model::text::fold;

use super::edit;
use super::minutes::{Minutes, each};
use crate::crontab::line::JobLine;
use crate::written::{Notation, Written, split_cron};

/// What each word of a calendar expression stands for, up to its minute.
const CALENDAR_WORDS: [(&str, &str); 8] = [
    ("hourly", "*"),
    ("daily", "00"),
    ("weekly", "Mon 00"),
    ("monthly", "*-*-01 00"),
    ("quarterly", "*-01,04,07,10-01 00"),
    ("semiannually", "*-01,07-01 00"),
    ("yearly", "*-01-01 00"),
    ("annually", "*-01-01 00"),
];

/// `None` if it cannot be written with these minutes.
pub fn with_minutes(written: &Written, minutes: Minutes) -> Option<Written> {
    let text = match written.notation {
        Notation::Cron => cron(&written.text, minutes),
        Notation::Rule => rule(&written.text, minutes)?,
        Notation::Calendar => calendar(&written.text, minutes)?,
        Notation::Other => return None,
    };
    let moved = |schedule: &Schedule| match schedule.as_cron() {
        Some(_) => Schedule::cron(&cron(&schedule.to_string(), minutes)).ok(),
        None => Schedule::calendar(&calendar(&schedule.to_string(), minutes)?).ok(),
    };
    let schedules = written.schedules.iter().map(moved).collect::<Option<_>>()?;
    Some(Written { text, notation: written.notation, schedules })
}

fn cron(text: &str, minutes: Minutes) -> String {
    let (before, fields) = split_cron(text);
    let line = JobLine { indent: "", fields, rest: "" };
    let first = edit::first_field(&line, minutes);
    [&before[..], &[first.as_str()], &line.fields[1..]].concat().join(" ")
}

fn list(minutes: Minutes, width: usize) -> String {
    each(minutes).map(|minute| format!("{minute:0width$}")).collect::<Vec<_>>().join(",")
}

fn rule(text: &str, minutes: Minutes) -> Option<String> {
    let (text, new) = (fold(text), list(minutes, 1));
    let value_of = |name: &str, is_value: fn(char) -> bool| {
        let start = text.to_ascii_uppercase().find(name)? + name.len();
        let value = text[start..].split(|letter| !is_value(letter)).next()?;
        Some((&text[..start], value, &text[start + value.len()..]))
    };
    if let Some((before, _, after)) = value_of("BYMINUTE=", |it| it.is_ascii_digit() || it == ',') {
        return Some(format!("{before}{new}{after}"));
    }
    let (before, frequency, after) = value_of("FREQ=", |it| it.is_ascii_alphabetic())?;
    // In a rule that counts minutes, BYMINUTE would leave out starts and move none.
    let can_move = !frequency.eq_ignore_ascii_case("MINUTELY");
    can_move.then(|| format!("{before}{frequency};BYMINUTE={new}{after}"))
}

fn calendar(text: &str, minutes: Minutes) -> Option<String> {
    let (text, new) = (fold(text), list(minutes, 2));
    if let Some((before, rest)) = text.split_once(':') {
        return Some(format!(
            "{before}:{new}{}",
            &rest[rest.find([':', ' ']).unwrap_or(rest.len())..]
        ));
    }
    if let Some((hour, rest)) = text.split_once('時') {
        return Some(format!("{hour}:{new}{}", &rest[rest.find(' ').unwrap_or(rest.len())..]));
    }
    let (word, zone) = text.split_at(text.find(' ').unwrap_or(text.len()));
    let (_, spelt) = CALENDAR_WORDS.iter().find(|(name, _)| name.eq_ignore_ascii_case(word))?;
    Some(format!("{spelt}:{new}{zone}"))
}
