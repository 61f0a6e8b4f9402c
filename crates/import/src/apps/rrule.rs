//! iCalendar's `RRULE`, with an optional `DTSTART`, as offpeak's schedules.
//!
//! A rule takes what it leaves out from its start. With no `DTSTART` that is not known, and
//! becomes cron's `H`: the number of runs is right, and their times are in no peak.

use std::collections::BTreeMap;

use jiff::civil::DateTime;
use jiff::{SignedDuration, Timestamp};
use offpeak_core::model::input::InputError;
use offpeak_core::model::schedule::{Schedule, ScheduleError, as_calendar};
use offpeak_core::model::text::{fold, quoted};
use offpeak_core::model::zone::Zone;

use super::job::Read;
use super::times::{self, Times, invalid};
use crate::source::Entry;
use crate::written::Notation;

const WEEKDAYS: [&str; 7] = ["SU", "MO", "TU", "WE", "TH", "FR", "SA"];
const WEEKDAY_NAMES: [&str; 7] = ["Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"];
const KNOWN: [&str; 12] = [
    "FREQ",
    "INTERVAL",
    "COUNT",
    "UNTIL",
    "WKST",
    "BYSECOND",
    "BYMINUTE",
    "BYHOUR",
    "BYDAY",
    "BYMONTHDAY",
    "BYMONTH",
    "BYSETPOS",
];

type Result<T> = std::result::Result<T, ScheduleError>;

pub struct Clock {
    /// The zone of a rule that names none.
    pub zone: Zone,
    /// When the rule was written.
    pub made: Timestamp,
    pub now: Timestamp,
}

pub fn is_one(text: &str) -> bool {
    fold(text).to_uppercase().contains("FREQ=")
}

/// Gives `entry` the times of the rule, and switches it off if the rule has ended.
pub fn apply(entry: Entry, text: &str, clock: Clock) -> Read {
    let read = Rule::parse(text, clock).and_then(|rule| Ok((rule.times(text)?, rule.has_ended()?)));
    let has_ended = read.as_ref().is_ok_and(|(_, has_ended)| *has_ended);
    entry.switched_off_if(has_ended).with_times(read.map(|(times, _)| times))
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Frequency {
    Minutely,
    Hourly,
    Daily,
    Weekly,
    Monthly,
    Yearly,
}

struct Rule {
    parts: BTreeMap<String, String>,
    start: Option<DateTime>,
    /// The zone of `DTSTART`.
    own_zone: Option<Zone>,
    clock: Clock,
}

fn unsupported(what: &str) -> ScheduleError {
    InputError::new(format!("offpeak has no schedule for a rule with {what}"))
        .with_hint("to count the job, list it in a CSV file with its `name` and a cron `schedule`")
        .into()
}

/// `20270201T030000`, and whether a `Z` follows it.
fn civil(text: &str) -> Result<(DateTime, bool)> {
    let bare = text.trim_end_matches('Z');
    let time =
        bare.parse().map_err(|_| invalid(format!("{} is not a date and time", quoted(text))))?;
    Ok((time, bare != text))
}

impl Rule {
    fn parse(text: &str, clock: Clock) -> Result<Self> {
        if !is_one(text) {
            let error = InputError::new("its rule has no FREQ");
            return Err(error.with_hint("write it like `FREQ=DAILY;BYHOUR=3;BYMINUTE=7`").into());
        }
        let mut rule = Self { parts: BTreeMap::new(), start: None, own_zone: None, clock };
        let text = fold(text).replace("\\n", "\n").replace("RRULE:", ";").replace("rrule:", ";");
        let parts = text.split([';', '\n']).map(|part| part.replace(char::is_whitespace, ""));
        for part in parts.filter(|part| !part.is_empty() && part != "DTSTART") {
            let (name, value) = part.split_once(['=', ':']).unwrap_or((&part, ""));
            let name = name.to_uppercase();
            // `DTSTART;TZID=Asia/Tokyo:20270201T030000` has its time after the zone.
            let start = match (name.as_str(), value.split_once(':')) {
                ("TZID", both) => {
                    rule.own_zone = Some(both.map_or(value, |(zone, _)| zone).parse()?);
                    both.map(|(_, start)| start)
                }
                ("DTSTART", _) => Some(value),
                (known, _) if KNOWN.contains(&known) => {
                    rule.parts.insert(name, value.to_uppercase());
                    None
                }
                _ => return Err(unsupported(&quoted(&name))),
            };
            if let Some((start, is_utc)) = start.map(civil).transpose()? {
                rule.start = Some(start);
                rule.own_zone = is_utc.then(Zone::utc).or(rule.own_zone);
            }
        }
        Ok(rule)
    }

    fn part(&self, name: &str) -> Option<&str> {
        self.parts.get(name).map(String::as_str)
    }

    fn number(&self, name: &str) -> Result<Option<u32>> {
        let read = |text: &str| {
            let number = text.parse().ok().filter(|number| *number > 0);
            number.ok_or_else(|| invalid(format!("{name} cannot be {}", quoted(text))))
        };
        self.part(name).map(read).transpose()
    }

    fn zone(&self) -> &Zone {
        self.own_zone.as_ref().unwrap_or(&self.clock.zone)
    }

    fn has_ended(&self) -> Result<bool> {
        let end = |(until, is_utc): (DateTime, bool)| match is_utc {
            true => Zone::utc().first_instant(until),
            false => self.zone().first_instant(until),
        };
        Ok(self.part("UNTIL").map(civil).transpose()?.is_some_and(|it| end(it) < self.clock.now))
    }

    fn times(&self, text: &str) -> Result<Times> {
        let mut times = Times { zone: self.own_zone.clone(), ..self.repeating(text)? };
        let start = self.start.map(|start| self.zone().first_instant(start));
        let count = self.number("COUNT")?;
        if count == Some(1) {
            let is_set = times.written.schedules.iter().all(|it| !it.depends_on_name());
            let before = |start: Timestamp| start.checked_sub(SignedDuration::from_secs(1)).ok();
            return match start {
                Some(start) if !is_set => times::once(Some(start)),
                _ => times::first_of(
                    &times,
                    start.and_then(before).unwrap_or(self.clock.made),
                    self.zone(),
                ),
            };
        }
        if count.is_some() || self.part("UNTIL").is_some() {
            times.losses.push("the end of its rule: the job runs until you remove it".into());
        }
        if start.is_some_and(|start| start > self.clock.now) {
            times.losses.push("the first date of its rule: the job may start before that".into());
        }
        Ok(times)
    }

    fn frequency(&self) -> Result<(Frequency, u32)> {
        let frequency = match self.part("FREQ").unwrap_or_default() {
            "MINUTELY" => Frequency::Minutely,
            "HOURLY" => Frequency::Hourly,
            "DAILY" => Frequency::Daily,
            "WEEKLY" => Frequency::Weekly,
            "MONTHLY" => Frequency::Monthly,
            "YEARLY" => Frequency::Yearly,
            other => return Err(unsupported(&format!("the FREQ {}", quoted(other)))),
        };
        Ok(match (frequency, self.number("INTERVAL")?.unwrap_or(1)) {
            (Frequency::Minutely, minutes) if minutes % 60 == 0 => {
                (Frequency::Hourly, minutes / 60)
            }
            (frequency, interval) => (frequency, interval),
        })
    }

    /// Its times, as if it had no end.
    fn repeating(&self, text: &str) -> Result<Times> {
        let (frequency, interval) = self.frequency()?;
        let (seconds, cycle) = match frequency {
            Frequency::Minutely => (60, 60),
            Frequency::Hourly => (3600, 24),
            Frequency::Daily => (86_400, 1),
            Frequency::Weekly => (7 * 86_400, 1),
            Frequency::Monthly => (0, 12),
            Frequency::Yearly => (0, 1),
        };
        let weekdays = self.weekdays()?;
        let has = |name: &str| self.part(name).is_some();
        let has_dates = has("BYMONTHDAY") || has("BYMONTH");
        let is_bare = weekdays.is_none() && !has_dates && !has("BYHOUR");
        let fits_cron = cycle % interval == 0;
        if seconds > 0 && is_bare && !(fits_cron && (has("BYMINUTE") || self.start.is_some())) {
            return times::every(Some(f64::from(seconds) * f64::from(interval)));
        }
        if !fits_cron {
            let is_plain = !has_dates && !has("BYSETPOS");
            return match frequency {
                Frequency::Daily if is_plain && weekdays.is_none() => self.every_few(interval, "d"),
                Frequency::Weekly if is_plain => self.every_few(interval, "w"),
                _ => Err(unsupported(&format!("an INTERVAL of {interval} beside its other parts"))),
            };
        }

        let start = self.start;
        let field = |name: &str, own: Frequency, first: i8, at_start: Option<i8>| {
            let at_start = at_start.map(|value| value as u32);
            let steps = frequency == own && interval > 1;
            Ok(match (self.part(name), at_start) {
                (Some(_), _) if steps => {
                    return Err(unsupported(&format!("both INTERVAL and {name}")));
                }
                (Some(values), _) => values.to_owned(),
                (None, Some(value)) if steps => {
                    let (first, last) = (first as u32, first as u32 + cycle - 1);
                    format!("{}-{last}/{interval}", (value - first) % interval + first)
                }
                (None, None) if steps => format!("H/{interval}"),
                (None, _) if frequency <= own => "*".into(),
                (None, value) => value.map_or("H".into(), |value| value.to_string()),
            })
        };
        let minute = field("BYMINUTE", Frequency::Minutely, 0, start.map(|it| it.minute()))?;
        let hour = field("BYHOUR", Frequency::Hourly, 0, start.map(|it| it.hour()))?;
        let has_days = has("BYDAY") || has("BYMONTHDAY");
        let month = match frequency == Frequency::Yearly && has_days && !has("BYMONTH") {
            true if weekdays.as_ref().is_some_and(|days| days.contains(['#', 'L'])) => {
                return Err(unsupported("a numbered weekday of the year"));
            }
            true => "*".into(),
            false => field("BYMONTH", Frequency::Monthly, 1, start.map(|it| it.month()))?,
        };
        let from_start = |value: Option<i8>| value.map_or("H".into(), |value| value.to_string());
        let day = match self.part("BYMONTHDAY") {
            Some(days) => days.split(',').map(day_of_month).collect::<Vec<_>>().join(","),
            None if frequency >= Frequency::Monthly && !has_days => {
                from_start(start.map(|it| it.day()))
            }
            None => "*".into(),
        };
        let weekday = match weekdays {
            Some(weekdays) => weekdays,
            None if frequency == Frequency::Weekly && !has("BYDAY") => {
                from_start(start.map(|it| it.weekday().to_sunday_zero_offset()))
            }
            None => "*".into(),
        };
        if has("BYSETPOS") && (frequency < Frequency::Monthly || !weekday.contains(['#', 'L'])) {
            return Err(unsupported("BYSETPOS, unless it picks one weekday of a month"));
        }
        let schedules = schedules([&minute, &hour, &day, &month, &weekday])?;
        let mut times = Times::new(text, Notation::Rule, schedules);
        if times.written.schedules.iter().any(Schedule::depends_on_name) {
            times.losses.push("the time that its rule leaves out: `H` picks one".into());
        }
        Ok(times)
    }

    /// The weekdays as a field of cron, with `1#2` and `5L`. `None` for all seven.
    fn weekdays(&self) -> Result<Option<String>> {
        let Some(days) = self.part("BYDAY") else { return Ok(None) };
        let position = self.part("BYSETPOS").filter(|_| !days.contains(','));
        let item = |item: &str| {
            let weekday = WEEKDAYS.iter().position(|name| item.ends_with(name));
            let weekday =
                weekday.ok_or_else(|| invalid(format!("BYDAY cannot be {}", quoted(item))))?;
            let week = item[..item.len() - 2].trim_start_matches('+');
            match Some(week).filter(|week| !week.is_empty()).or(position) {
                None => Ok(weekday.to_string()),
                Some("-1") => Ok(format!("{weekday}L")),
                Some(week @ ("1" | "2" | "3" | "4" | "5")) => Ok(format!("{weekday}#{week}")),
                Some(week) => Err(unsupported(&format!("the week {}", quoted(week)))),
            }
        };
        let mut items = days.split(',').map(item).collect::<Result<Vec<_>>>()?;
        items.sort();
        items.dedup();
        let field = items.join(",");
        Ok((field != "0,1,2,3,4,5,6").then_some(field))
    }

    /// Every few days or weeks, counted from its start or else from when it was written.
    fn every_few(&self, interval: u32, unit: &str) -> Result<Times> {
        let start = self.start.unwrap_or_else(|| self.zone().civil(self.clock.made));
        let list = |name: &str, at_start: i8| {
            let all = self.part(name).map_or(at_start.to_string(), String::from);
            all.split(',').take(60).map(|value| format!("{value:0>2}")).collect::<Vec<_>>()
        };
        let own_day = start.weekday().to_monday_zero_offset();
        let days_later = |name: &str| {
            let weekday = WEEKDAYS.iter().position(|it| *it == name);
            let weekday = weekday.ok_or_else(|| unsupported("a numbered weekday of a week"))?;
            Ok((weekday as i64 + 6) % 7 - i64::from(own_day))
        };
        let days: Vec<i64> = match self.part("BYDAY").filter(|_| unit == "w") {
            Some(days) => days.split(',').take(7).map(days_later).collect::<Result<_>>()?,
            None => vec![0],
        };
        let (hours, minutes) = (list("BYHOUR", start.hour()), list("BYMINUTE", start.minute()));
        let mut schedules = Vec::new();
        for days in days {
            let date = start.date().checked_add(SignedDuration::from_hours(24 * days));
            let date = date.map_err(|_| invalid("its start is out of range"))?;
            for (hour, minute) in
                hours.iter().flat_map(|hour| minutes.iter().map(move |it| (hour, it)))
            {
                schedules
                    .push(format!("every {interval}{unit} from {date} {hour}:{minute}").parse()?);
            }
        }
        let mut times = Times::new("", Notation::Other, schedules);
        if self.start.is_none() {
            times
                .losses
                .push("the date that its interval counts from: check the one after `from`".into());
        }
        Ok(times)
    }
}

/// `-1` is the last day, which is `L`.
fn day_of_month(item: &str) -> String {
    match item.strip_prefix('-').and_then(|back| back.parse::<u8>().ok()) {
        Some(1) => "L".into(),
        Some(back @ 2..) => format!("L-{}", back - 1),
        _ => item.into(),
    }
}

/// A date must match both day fields of a rule, where cron needs only one.
fn schedules(fields: [&str; 5]) -> Result<Vec<Schedule>> {
    let [minute, hour, day, month, weekday] = fields;
    if day == "*" || weekday == "*" {
        return times::of_fields(fields.into());
    }
    let name = |number: &str| WEEKDAY_NAMES.get(number.parse::<usize>().ok()?).copied();
    let names: Option<Vec<&str>> = weekday.split(',').map(name).collect();
    let dates = as_calendar(&format!("{minute} {hour} {day} {month} *"));
    let (names, dates) =
        names.zip(dates).ok_or_else(|| unsupported("this BYDAY and BYMONTHDAY"))?;
    dates.iter().map(|date| Schedule::calendar(&format!("{} {date}", names.join(",")))).collect()
}
