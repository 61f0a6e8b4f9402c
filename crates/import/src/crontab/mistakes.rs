//! Likely mistakes in a crontab's lines.

use offpeak_core::model::schedule::{Schedule, ScheduleError};
use offpeak_core::model::shell::before_comment;
use offpeak_core::model::text::quoted;

use super::line::{JobLine, Split};
use crate::finding::{Finding, Kind, Place};
use crate::wrappers::is_listed;

/// The finding for a schedule that was refused.
pub fn refused(job: &JobLine, error: ScheduleError, place: &Place) -> Finding {
    let ScheduleError::Invalid(error) = error else {
        return place.finding(
            Kind::NeverRuns,
            format!("{} never runs: that date never comes", job.shown()),
            "choose a day that the month has, or comment the line out if it is meant to be off",
        );
    };
    let is_misread = error.message.contains("runs backwards")
        || job.fields.iter().any(|field| field.contains('#'));
    let mut finding = place.error(Kind::InvalidSchedule, error, "write five valid fields");
    finding.message += match is_misread {
        true => " (Debian's cron misreads this in silence)",
        false => " (one bad field makes Debian's cron drop the whole file)",
    };
    finding
}

/// `user` is the line's user column, which a fix must keep.
pub fn in_schedule(
    job: &JobLine,
    schedule: &Schedule,
    user: Option<&str>,
    place: &Place,
) -> Vec<Finding> {
    let Some((fields, cron)) = job.five_fields().zip(schedule.as_cron()) else { return Vec::new() };
    let [minute, hour, day, month, weekday] = &fields;
    let shown = job.shown();
    let mut found = Vec::new();
    if let Some(warning) = schedule.day_warning() {
        found.push(place.day_warning(&shown, warning));
    } else if cron.days_combine_with_or() {
        let often = match ["1-7", "8-14", "15-21", "22-28"].contains(&day.as_str()) {
            true if !weekday.contains([',', '-']) => ": 10 or 11 times a month, not once",
            _ => "",
        };
        let numbers: Vec<String> = cron.weekdays().iter().map(|day| day.to_string()).collect();
        let both = match &numbers[..] {
            [one] => format!("[ \"$(date +\\%w)\" = {one} ] || exit 0; ..."),
            _ => format!("date +\\%w | grep -q '[{}]' || exit 0; ...", numbers.concat()),
        };
        let user = user.map(|user| format!("{user} ")).unwrap_or_default();
        found.push(place.finding(
            Kind::DayOrWeekday,
            format!("{shown} runs on day {day} of the month OR on weekday {weekday}{often}"),
            format!("to need both, write `{minute} {hour} {day} {month} * {user}{both}`"),
        ));
    }
    found.extend(in_times(job, place));
    found.extend(
        not_on_debian(job, &fields)
            .map(|(message, fix)| place.finding(Kind::NotPortable, message, fix)),
    );
    found
}

/// The mistakes in the minute and the hour, which are the same in every cron.
pub fn in_times(job: &JobLine, place: &Place) -> Vec<Finding> {
    let Some([minute, hour, day, month, weekday]) = &job.five_fields() else { return Vec::new() };
    let (shown, mut found) = (job.shown(), Vec::new());
    if minute == "*" && hour != "*" && hour != "*/1" && !hour.contains('-') {
        found.push(place.finding(
            Kind::EveryMinute,
            format!("{shown} runs 60 times in each of its hours"),
            format!("for once, give it a minute: `7 {hour} {day} {month} {weekday}`"),
        ));
    }
    found.extend(uneven_step(minute, 60, "m", place));
    found.extend(uneven_step(hour, 24, "h", place));
    found
}

/// Syntax that offpeak accepts and Debian's cron does not.
fn not_on_debian(job: &JobLine, fields: &[String; 5]) -> Option<(String, &'static str)> {
    let dropped = |what: &str| format!("Debian's cron drops the whole file for {}", quoted(what));
    let is_sunday = |day: &str| day == "0" || day.eq_ignore_ascii_case("sun");
    let ends_on_sunday = |item: &&str| {
        item.split_once('-').is_some_and(|(from, to)| is_sunday(to) && !is_sunday(from))
    };
    let mut words = fields.iter().flat_map(|field| field.split(|c: char| !c.is_alphabetic()));
    let first = job.fields[0];
    if job.is_random() {
        let message = format!("{} leaves a value to chance, as Debian's cron cannot", job.shown());
        Some((message, "on Debian, write a number; `offpeak offset NAME` picks a good minute"))
    } else if job.has_open_step() {
        let message = "macOS reads a step with no range, but Debian's cron drops the whole file";
        Some((message.into(), "give the step a range, as in `5-59/15` for the minutes `5/15`"))
    } else if let Some(word) = words.find(|word| word.len() > 3) {
        Some((dropped(word), "write the first three letters of a name"))
    } else if fields.iter().any(|field| field == "?") {
        Some((dropped("?"), "write `*`"))
    } else if first.starts_with('@') && first.contains(char::is_uppercase) {
        Some((dropped(first), "write it in lower case"))
    } else {
        let range = quoted(fields[4].split(',').find(ends_on_sunday)?);
        let message = format!("Debian's cron takes Sunday as 0 here, so {range} matches no day");
        Some((message, "end the range with 7; offpeak reads it as meant"))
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
    // A % in a comment cuts only the comment short.
    let uncommented = before_comment(&split.command);
    if split.stdin.is_some() && uncommented.is_none() {
        let cut = split.command.char_indices().nth_back(20).map(|(at, _)| &split.command[at..]);
        let tail = cut.map_or(&*split.command, |cut| cut.split_once(' ').map_or(cut, |cut| cut.1));
        found.push(place.finding(
            Kind::BarePercent,
            format!("a bare % ends the command after {}; the rest is its input", quoted(tail)),
            "write \\% for each %, as in `date +\\%F`, unless that input is meant",
        ));
    }
    let unquoted: String =
        uncommented.unwrap_or(&split.command).split(['\'', '"']).step_by(2).collect();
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

pub fn in_variable(name: &str, value: &str, line: &str, place: &Place) -> Option<Finding> {
    if value.is_empty() && line.trim_end().ends_with('=') {
        let message = "Debian's cron drops the whole file for an empty value without quotes";
        let fix = format!("write {}", quoted(&format!("{name}=\"\"")));
        return Some(place.finding(Kind::NotPortable, message, fix));
    }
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
