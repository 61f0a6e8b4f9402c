//! What a crontab's lines say that their writer is unlikely to mean.

use offpeak_core::schedule::ScheduleError;
use offpeak_core::text::quoted;

use super::line::{JobLine, Split};
use crate::finding::{Finding, Kind, Place};
use crate::naming::is_listed;

/// The finding for a schedule that was refused.
pub fn refused(job: &JobLine, error: ScheduleError, place: &Place) -> Finding {
    let ScheduleError::Invalid(error) = error else {
        return place.finding(
            Kind::NeverRuns,
            format!("{} never runs: that date never comes", job.shown()),
            "choose a day that the month has, or comment the line out if it is meant to be off",
        );
    };
    let is_misread = |item: &str| {
        let range = item.split_once('-');
        let range = range.and_then(|(from, to)| from.parse::<u8>().ok().zip(to.parse().ok()));
        item.contains('#') || range.is_some_and(|(from, to)| from > to)
    };
    let mut finding = place.error(Kind::InvalidSchedule, error, "write five valid fields");
    finding.message += match job.fields.iter().flat_map(|field| field.split(',')).any(is_misread) {
        true => " (Debian's cron misreads this in silence)",
        false => " (one bad field makes Debian's cron drop the whole file)",
    };
    finding
}

pub fn in_schedule(job: &JobLine, place: &Place) -> Vec<Finding> {
    let Some(fields) = job.five_fields() else { return Vec::new() };
    let [minute, hour, day, month, weekday] = &fields;
    let shown = job.shown();
    let mut found = Vec::new();
    if !day.starts_with('*') && !weekday.starts_with('*') {
        let often = match ["1-7", "8-14", "15-21", "22-28"].contains(&day.as_str()) {
            true if !weekday.contains([',', '-']) => ": 10 or 11 times a month, not once",
            _ => "",
        };
        let both = match weekday.parse::<u8>() {
            Ok(number) => format!("[ \"$(date +\\%w)\" = {} ] && ...", number % 7),
            Err(_) => format!("[ \"$(date +\\%a)\" = {} ] && ...", capitalised(weekday)),
        };
        found.push(place.finding(
            Kind::DayOrWeekday,
            format!("{shown} runs on day {day} of the month OR on weekday {weekday}{often}"),
            format!("to need both, write `{minute} {hour} {day} {month} * {both}`"),
        ));
    }
    if minute == "*" && hour != "*" && !hour.contains('-') {
        found.push(place.finding(
            Kind::EveryMinute,
            format!("{shown} runs 60 times in each of its hours"),
            format!("for once, give it a minute: `7 {hour} {day} {month} {weekday}`"),
        ));
    }
    found.extend(uneven_step(minute, 60, "m", place));
    found.extend(uneven_step(hour, 24, "h", place));
    let to_sunday = weekday.to_lowercase().split(',').any(|item| {
        item.split_once('-').is_some_and(|(from, to)| to == "sun" && from != "sun" && from != "0")
    });
    if to_sunday {
        found.push(place.finding(
            Kind::NotPortable,
            format!("Debian's cron takes `sun` as 0, so {} matches no day", quoted(weekday)),
            "end the range with 7; offpeak reads it as meant",
        ));
    }
    if job.is_random() {
        found.push(place.finding(
            Kind::NotPortable,
            format!("{shown} leaves a value to chance, which Debian's cron refuses"),
            "it is counted here at one stable value; on Debian, write a number",
        ));
    }
    found
}

fn capitalised(weekday: &str) -> String {
    let name = weekday.chars().take(3).enumerate();
    match weekday.starts_with(|letter: char| letter.is_ascii_alphabetic()) {
        true => name
            .map(|(at, c)| if at == 0 { c.to_ascii_uppercase() } else { c.to_ascii_lowercase() })
            .collect(),
        false => "Mon".into(),
    }
}

fn uneven_step(field: &str, cycle: u32, unit: &str, place: &Place) -> Option<Finding> {
    let step: u32 = field.strip_prefix("*/")?.parse().ok()?;
    let short = cycle.checked_rem(step).filter(|short| *short > 0)?;
    let which = if step > cycle { "every" } else { "one" };
    Some(place.finding(
        Kind::UnevenStep,
        format!("`{field}` starts again at 0, so {which} gap is {short}{unit}, not {step}{unit}"),
        format!("use a step that divides {cycle}, or `every {step}{unit}` in a jobs file"),
    ))
}

pub fn in_command(split: &Split, shell: &str, place: &Place) -> Vec<Finding> {
    let mut found = Vec::new();
    if split.stdin.is_some() {
        let letters = split.command.chars().count();
        let tail: String = split.command.chars().skip(letters.saturating_sub(24)).collect();
        found.push(place.finding(
            Kind::BarePercent,
            format!("a bare % ends the command after {}; the rest is its input", quoted(&tail)),
            "write \\% for each %, as in `date +\\%F`, unless that input is meant",
        ));
    }
    let unquoted: String = split.command.split(['\'', '"']).step_by(2).collect();
    let starts_with = |word: &str| {
        unquoted.split([';', '&', '|']).any(|step| step.split_whitespace().next() == Some(word))
    };
    let has_braces = unquoted.split_whitespace().any(|word| {
        let inside = word.split_once('{').and_then(|(_, rest)| rest.split_once('}'));
        !word.contains("${") && inside.is_some_and(|(inside, _)| inside.contains(','))
    });
    let bashism = [
        (starts_with("source"), "source"),
        (starts_with("[["), "[["),
        (unquoted.contains("&>"), "&>"),
        (unquoted.contains("$RANDOM"), "$RANDOM"),
        (has_braces, "{a,b}"),
    ];
    if let Some((_, what)) = bashism.iter().find(|(used, _)| *used && is_listed(shell, "sh dash")) {
        found.push(place.finding(
            Kind::WrongShell,
            format!("`{what}` needs bash, and this line runs in {shell}, which is dash on Debian"),
            "put SHELL=/bin/bash above it",
        ));
    }
    found
}

pub fn in_variable(name: &str, value: &str, place: &Place) -> Option<Finding> {
    let refers = |(_, after): (&str, &str)| {
        after.starts_with(|letter: char| letter.is_ascii_uppercase() || letter == '{')
    };
    let (what, fix) = if value.split_once('$').is_some_and(refers) {
        ("does not expand the `$`", "write the value out in full")
    } else if value.split(':').any(|part| part.starts_with("~/")) {
        ("does not expand the `~`", "write the home directory out in full")
    } else if value.contains(" # ") {
        ("keeps the `#` comment", "put the comment on a line of its own")
    } else {
        return None;
    };
    Some(place.finding(
        Kind::NotExpanded,
        format!("cron {what} in the value of {}", quoted(name)),
        fix,
    ))
}
