//! Cron's day fields, where they do not mean what they seem to.

use super::cron::Cron;
use super::set::Set;
use super::translate::{as_calendar, as_hint, ranges, shortest_length, weekday_names};
use super::{Schedule, number};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DayMistake {
    /// One field begins with `*`, so a date must match both, where it usually needs only one.
    NeedsBoth,
    /// One field allows every day and has no `*`, so the other limits nothing.
    EveryDay,
    /// A step such as `*/2` starts again with each month or week.
    StepRestarts,
    /// Some of its months have none of its days.
    ShortMonth,
}

pub struct DayWarning {
    pub mistake: DayMistake,
    /// Continues a sentence that begins with the schedule or its job.
    pub predicate: String,
    pub hint: String,
}

impl Schedule {
    /// Two limited fields that combine with OR are cron's ordinary rule, and get no warning here.
    pub fn day_warning(&self) -> Option<DayWarning> {
        let cron = self.as_cron().filter(|cron| !cron.is_hashed())?;
        let mistake = mistake(cron)?;
        let text = self.to_string();
        let [minute, hour, day, month, weekday] = text.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let calendar = |day: &str, weekday: &str| {
            Some(as_hint(&as_calendar(&format!("{minute} {hour} {day} {month} {weekday}"))?))
        };
        let days = ranges(cron.days(), |day| day.to_string());
        let weekdays = weekday_names(cron.weekdays());
        let has_all_days = cron.days() == Set::span(1, 31);
        let (predicate, hint) = match mistake {
            DayMistake::NeedsBoth => (
                format!(
                    "runs only when day {days} of the month is also {weekdays}: a day field that \
                     begins with `*` makes cron need both, though not every cron agrees"
                ),
                format!("if that is meant, a jobs file says it with {}", calendar(day, weekday)?),
            ),
            DayMistake::EveryDay => {
                let (full, day, weekday) =
                    if has_all_days { (day, "*", weekday) } else { (weekday, day, "*") };
                (
                    format!("runs every day: one day field is enough, and `{full}` allows all"),
                    format!("write `{minute} {hour} {day} {month} {weekday}`"),
                )
            }
            DayMistake::StepRestarts => {
                let (field, which, cycle) = match has_all_days {
                    true => (weekday, weekdays, "week"),
                    false => (day, format!("day {days}"), "month"),
                };
                // An imported step that was larger than its field has been cut to 31.
                let step = field.strip_prefix("*/").and_then(number).filter(|step| *step < 31);
                let even = step.map_or("an interval".into(), |step| format!("`every {step}d`"));
                (
                    format!("runs on {which}: its step starts again each {cycle}"),
                    format!("list the days, or for even gaps use {even} in a jobs file"),
                )
            }
            DayMistake::ShortMonth => (
                format!("does not run in a month that has no day {days}"),
                format!(
                    "use a day up to 28, or for a month's last day, in a jobs file, {}",
                    calendar("L", "*")?
                ),
            ),
        };
        Some(DayWarning { mistake, predicate, hint })
    }
}

fn mistake(cron: &Cron) -> Option<DayMistake> {
    let [_, _, day_star, _, weekday_star] = cron.stars();
    let limits = (cron.days() != Set::span(1, 31), cron.weekdays().len() < 7);
    let first_day = cron.days().iter().next()?;
    let is_too_short = |month: u32| shortest_length(month) < first_day;
    match limits {
        (true, false) | (false, true) if cron.days_combine_with_or() => Some(DayMistake::EveryDay),
        (true, true) if !cron.days_combine_with_or() => Some(DayMistake::NeedsBoth),
        (true, false) if day_star => Some(DayMistake::StepRestarts),
        (false, true) if weekday_star && cron.weekdays().len() > 1 => {
            Some(DayMistake::StepRestarts)
        }
        (true, false) if cron.months().len() > 1 && cron.months().iter().any(is_too_short) => {
            Some(DayMistake::ShortMonth)
        }
        _ => None,
    }
}
