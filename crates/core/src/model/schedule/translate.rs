//! Cron fields as calendar expressions, with Quartz's `L`, `W` and `#`. Hints are made with this,
//! so that a hint keeps the times and months of the schedule that it replaces.

use super::cron::{Cron, WEEKDAYS, expand_word, position};
use super::number;
use super::set::Set;
use crate::model::input::InputError;

/// Calendar expressions that together start when these cron fields do. systemd reads them too.
pub fn as_calendar(text: &str) -> Option<Vec<String>> {
    let text = if text.starts_with('@') { expand_word(text).ok()? } else { text };
    let [minute, hour, day, month, weekday] = text.split_whitespace().collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let read = |day: &str, weekday: &str| {
        Cron::read([minute, hour, day, month, weekday]).ok().filter(|cron| !cron.is_hashed())
    };
    let cron = read("*", "*")?;
    let months = cron.months();
    let plain = |cron: Cron| format!("{}{}", on(cron.weekdays()), date(months, cron.days()));
    let is_star = |field: &str| field.starts_with(['*', '?']);
    let mut dates = Vec::new();
    match read(day, weekday) {
        Some(cron) if !cron.days_combine_with_or() => dates.push(plain(cron)),
        _ if [day, weekday].iter().any(|field| is_star(field) && field.len() > 1) => return None,
        _ => {
            for item in items(day, |day| read(day, "*").is_some()).filter(|_| !is_star(day)) {
                let own = read(item, "*").map(|cron| vec![plain(cron)]);
                dates.extend(own.or_else(|| quartz_day(item, months))?);
            }
            let weekdays = items(weekday, |weekday| read("*", weekday).is_some());
            for item in weekdays.filter(|_| !is_star(weekday)) {
                dates.push(read("*", item).map(plain).or_else(|| quartz_weekday(item, months))?);
            }
        }
    }
    let time = format!("{}:{}", values(cron.hours(), 0, 23, 2), values(cron.minutes(), 0, 59, 2));
    Some(dates.iter().map(|date| format!("{date} {time}")).collect())
}

/// Adds the equivalent calendar expression, if there is one, to the error for these cron fields.
pub(super) fn with_hint(error: InputError, text: &str) -> InputError {
    let Some(calendar) = as_calendar(text) else { return error };
    error.with_hint(format!(
        "cron has no `L`, `W` or `#`; in a jobs file, use {}",
        as_hint(&calendar)
    ))
}

/// The value of `schedule` in a jobs file that holds these expressions, quoted for a hint.
pub(super) fn as_hint(expressions: &[String]) -> String {
    match expressions {
        [one] => format!("the calendar expression `{one}`"),
        _ => format!("the list of schedules `[\"{}\"]`", expressions.join("\", \"")),
    }
}

/// The whole field if cron reads it, and otherwise each item of its list.
fn items(field: &str, is_plain: impl Fn(&str) -> bool) -> impl Iterator<Item = &str> {
    field.splitn(if is_plain(field) { 1 } else { usize::MAX }, ',')
}

/// `L`, `L-3`, `LW` or `15W`.
fn quartz_day(item: &str, months: Set) -> Option<Vec<String>> {
    let item = item.to_ascii_uppercase();
    let month = values(months, 1, 12, 1);
    if let Some(day) = item.strip_suffix('W').and_then(number) {
        return (1..=31).contains(&day).then(|| nearest_working_day(day, months));
    }
    match item.strip_prefix('L')? {
        "" => Some(vec![format!("*-{month}~1")]),
        "W" => Some(vec![format!("Mon..Fri *-{month}~1"), format!("Fri *-{month}~2..3")]),
        before => {
            let days = number(before.strip_prefix('-')?).filter(|days| *days < 28)?;
            Some(vec![format!("*-{month}~{}", days + 1)])
        }
    }
}

/// A Saturday moves to Friday and a Sunday to Monday, unless that would leave the month.
fn nearest_working_day(day: u32, months: Set) -> Vec<String> {
    let mut dates = Vec::new();
    let mut add = |weekdays: &str, lengths: std::ops::RangeInclusive<u32>, days: Set| {
        let has_length = |month: &u32| lengths.contains(&shortest_length(*month));
        let chosen: Set = months.iter().filter(has_length).collect();
        if !chosen.is_empty() {
            dates.push(format!("{weekdays} {}", date(chosen, days)));
        }
    };
    add("Mon..Fri", day..=31, Set::only(day));
    if day == 1 {
        add("Mon", 1..=31, Set::span(2, 3));
        return dates;
    }
    add("Fri", day..=31, Set::only(day - 1));
    add("Mon", day + 1..=31, Set::only(day + 1));
    if day >= 30 {
        add("Fri", day..=day, Set::only(day - 2));
    }
    let february: &[&str] = match day {
        _ if !months.contains(2) => &[],
        28 => &["Fri *-2~3", "Mon *-2-29"],
        29 => &["Mon..Fri *-2-29", "Fri 2000/4-2-27..28"],
        _ => &[],
    };
    dates.extend(february.iter().map(ToString::to_string));
    dates
}

/// `1#2` or `5L`.
fn quartz_weekday(item: &str, months: Set) -> Option<String> {
    let name = |word: &str| {
        let index = position(&WEEKDAYS, word).or(number(word).filter(|index| *index <= 7))?;
        Some(&WEEKDAYS[index as usize % 7][..3])
    };
    let Some((weekday, week)) = item.split_once('#') else {
        let weekday = name(item.strip_suffix(['L', 'l'])?)?;
        return Some(format!("{weekday} *-{}~1..7", values(months, 1, 12, 1)));
    };
    let last = number(week).filter(|week| (1..=5).contains(week))? * 7;
    Some(format!("{} {}", name(weekday)?, date(months, Set::span(last - 6, last.min(31)))))
}

/// The days of a month in a year that is no leap year.
pub(super) fn shortest_length(month: u32) -> u32 {
    [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31][month as usize - 1]
}

fn date(months: Set, days: Set) -> String {
    format!("*-{}-{}", values(months, 1, 12, 1), values(days, 1, 31, 1))
}

/// The weekdays and a space, or nothing for all seven.
fn on(weekdays: Set) -> String {
    if weekdays.len() == 7 { String::new() } else { weekday_names(weekdays) + " " }
}

pub(super) fn weekday_names(weekdays: Set) -> String {
    let from_monday = weekdays.iter().map(|day| if day == 0 { 7 } else { day }).collect();
    ranges(from_monday, |day| WEEKDAYS[day as usize % 7][..3].into())
}

/// One part of a date or a time, whose numbers are padded to `width`.
fn values(set: Set, low: u32, high: u32, width: usize) -> String {
    let first_two: Vec<u32> = set.iter().take(2).collect();
    match first_two[..] {
        _ if set == Set::span(low, high) => "*".into(),
        [first, second]
            if set.len() > 3
                && second - first > 1
                && set == Set::stepping(first, high, second - first) =>
        {
            format!("{first:0width$}/{}", second - first)
        }
        _ => ranges(set, |value| format!("{value:0width$}")),
    }
}

/// Such as `1..5,9`.
pub(super) fn ranges(set: Set, show: impl Fn(u32) -> String) -> String {
    let range = |run: &[u32]| match run {
        [first, .., last] => format!("{}..{}", show(*first), show(*last)),
        _ => show(run[0]),
    };
    let all: Vec<u32> = set.iter().collect();
    all.chunk_by(|one, next| one + 1 == *next).map(range).collect::<Vec<_>>().join(",")
}
