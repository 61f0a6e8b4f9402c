//! Holidays in iCalendar (RFC 5545): the days of its whole-day events.

use std::collections::HashSet;

use jiff::ToSpan;
use jiff::civil::Date;
use offpeak_core::model::input::InputError;
use offpeak_core::model::schedule::parse_date;
use offpeak_core::model::text::quoted;

use super::recurrence::Rule;
use super::{LineError, MAX_DATES};

const MAX_EVENT_DAYS: i32 = 366;

/// One unfolded line.
struct Property {
    line: u64,
    name: String,
    parameters: String,
    value: String,
}

struct Event {
    line: u64,
    properties: Vec<Property>,
}

fn refuse(line: u64, message: impl Into<String>, hint: &str) -> LineError {
    (line, InputError::new(message).with_hint(hint))
}

/// `work` counts each day that is looked at, since a short rule can stand for very many.
pub fn dates(text: &str, work: &mut usize) -> Result<Option<Vec<Date>>, LineError> {
    let events = events(text)?;
    let mut replaced = HashSet::new();
    for event in &events {
        if let Some(instance) = event.get("RECURRENCE-ID") {
            if instance.parameters.contains("RANGE=") {
                return Err(refuse(instance.line, "`RANGE` is not supported", "list each day"));
            }
            replaced.insert((event.text("UID"), instance.day(&instance.value)?));
        }
    }
    let mut dates = Vec::new();
    for event in events.iter().filter(|event| event.is_day_off()) {
        let (starts, length) = event.starts_and_length(work)?;
        let (uid, is_series) = (event.text("UID"), event.get("RECURRENCE-ID").is_none());
        let replaces =
            |start: &Date| is_series && uid.len() < 1000 && replaced.contains(&(uid, *start));
        for start in starts.into_iter().filter(|start| !replaces(start)) {
            *work += length;
            if *work > MAX_DATES {
                break;
            }
            dates.extend(start.series(1.day()).take(length));
        }
        if *work > MAX_DATES {
            let hint = "give its events an UNTIL or a COUNT";
            return Err(refuse(
                event.line,
                "the calendar spans more than 20 million days in all",
                hint,
            ));
        }
    }
    Ok((!events.is_empty()).then_some(dates))
}

fn events(text: &str) -> Result<Vec<Event>, LineError> {
    let (mut events, mut open) = (Vec::<Event>::new(), Vec::new());
    let (mut lines, mut last) = ((1..).zip(text.lines()).peekable(), 1);
    while let Some((line, first)) = lines.next() {
        let mut whole = first.to_owned();
        while let Some((_, more)) = lines.next_if(|(_, next)| next.starts_with([' ', '\t'])) {
            whole.push_str(&more[1..]);
        }
        let Some(property) = Property::parse(line, &whole) else { continue };
        let component = property.value.to_uppercase();
        last = line;
        match property.name.as_str() {
            "BEGIN" => {
                if component == "VEVENT" {
                    events.push(Event { line, properties: Vec::new() });
                }
                open.push(component);
            }
            "END" if open.pop().as_ref() == Some(&component) => {}
            "END" => {
                let message = format!("this END of {} has no BEGIN", quoted(&component));
                return Err(refuse(line, message, "export the calendar again"));
            }
            "METHOD" if component == "CANCEL" => {
                let message = "`METHOD:CANCEL` withdraws every event in it";
                return Err(refuse(line, message, "name the calendar itself"));
            }
            // An alarm or a time zone has a DURATION or an RRULE of its own.
            _ if open.last().is_some_and(|inside| inside == "VEVENT") => {
                if let Some(event) = events.last_mut() {
                    event.properties.push(property);
                }
            }
            _ => {}
        }
    }
    match open.is_empty() {
        true => Ok(events),
        false => Err(refuse(last, "the calendar ends too early", "download or export it again")),
    }
}

impl Property {
    fn parse(line: u64, text: &str) -> Option<Self> {
        let mut in_quotes = false;
        let (head, value) = text.split_once(|letter| {
            in_quotes ^= letter == '"';
            letter == ':' && !in_quotes
        })?;
        let head = head.trim().to_uppercase();
        let (name, parameters) = head.split_once(';').unwrap_or((&head, ""));
        Some(Self {
            line,
            name: name.into(),
            parameters: parameters.into(),
            value: value.trim().into(),
        })
    }

    /// A date, or its midnight. An event at some time of day is no holiday.
    fn day(&self, typed: &str) -> Result<Date, LineError> {
        let (date, time) = typed.split_once('T').unwrap_or((typed, "000000"));
        let date = parse_date(date).map_err(|error| (self.line, error))?;
        match time.trim_end_matches('Z') {
            "000000" => Ok(date),
            "235900" | "235959" if self.name == "DTEND" => Ok(date.tomorrow().unwrap_or(date)),
            _ => Err(refuse(
                self.line,
                format!("{} is {}, so the event is not for whole days", self.name, quoted(typed)),
                "make it an all-day event, or remove it",
            )),
        }
    }
}

impl Event {
    fn all(&self, name: &str) -> impl Iterator<Item = &Property> {
        self.properties.iter().filter(move |property| property.name == name)
    }

    fn get(&self, name: &str) -> Option<&Property> {
        self.all(name).next()
    }

    fn text(&self, name: &str) -> &str {
        self.get(name).map_or("", |property| &property.value)
    }

    /// Google lists observances beside the holidays, and Apple the weekends that China works.
    fn is_day_off(&self) -> bool {
        let kind = self.text("DESCRIPTION").split("\\n").next().unwrap_or_default();
        !(["CANCELLED", "CANCELED"].contains(&&*self.text("STATUS").to_uppercase())
            || ["Observance", "祭日"].contains(&kind)
            || self.text("X-APPLE-SPECIAL-DAY") == "ALTERNATE-WORKDAY")
    }

    fn listed_days(&self, name: &str) -> Result<Vec<Date>, LineError> {
        self.all(name).flat_map(|list| list.value.split(',').map(|day| list.day(day))).collect()
    }

    /// The first day of each occurrence, and how many days each lasts.
    fn starts_and_length(&self, work: &mut usize) -> Result<(Vec<Date>, usize), LineError> {
        let start = self
            .get("DTSTART")
            .ok_or_else(|| refuse(self.line, "the event has no DTSTART", "give it a date"))?;
        let start = start.day(&start.value)?;
        let length = match (self.get("DTEND"), self.get("DURATION")) {
            (Some(end), _) => (end.day(&end.value)?.duration_since(start).as_hours() / 24) as i32,
            (None, Some(length)) => days_of(&length.value).ok_or_else(|| {
                let message = format!("DURATION {} is not in whole days", quoted(&length.value));
                refuse(length.line, message, "write it like P1D")
            })?,
            (None, None) => 1,
        };
        if !(0..=MAX_EVENT_DAYS).contains(&length) {
            let message = "the event ends before it starts, or lasts more than a year";
            return Err(refuse(self.line, message, "correct its DTEND"));
        }
        if let Some(rule) = self.get("EXRULE") {
            return Err(refuse(
                rule.line,
                "`EXRULE` is not supported",
                "list those days in EXDATE",
            ));
        }
        let mut starts = self.listed_days("RDATE")?;
        starts.push(start);
        for rule in self.all("RRULE") {
            let parsed: Rule = rule.value.parse().map_err(|error| (rule.line, error))?;
            if *work <= MAX_DATES {
                starts.extend(parsed.after(start, work));
            }
        }
        let excepted: HashSet<_> = self.listed_days("EXDATE")?.into_iter().collect();
        starts.retain(|start| !excepted.contains(start));
        // DTEND is the day after the last, but many calendars repeat DTSTART there.
        Ok((starts, length.max(1) as usize))
    }
}

fn days_of(duration: &str) -> Option<i32> {
    let span: jiff::Span = duration.parse().ok()?;
    let days = span.total(jiff::SpanTotal::from(jiff::Unit::Day).days_are_24_hours()).ok()?;
    (days.fract() == 0.0).then_some(days as i32)
}
