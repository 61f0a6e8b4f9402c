//! The syntax of unit files: sections, continued lines, drop-ins and time spans.

use std::time::Duration;

use offpeak_core::model::duration::LONGEST;
use offpeak_core::model::text::{fold, quoted};

use crate::file::File;
use crate::finding::{Finding, Kind, Place};

pub struct Setting {
    pub section: String,
    pub key: String,
    pub value: String,
    pub place: Place,
}

/// The settings of a unit file and of its drop-ins, in order.
#[derive(Default)]
pub struct Unit {
    pub settings: Vec<Setting>,
}

impl Unit {
    pub fn add(&mut self, file: &File, findings: &mut Vec<Finding>) {
        let mut section = String::new();
        for (number, line) in joined_lines(&file.text()) {
            let place = Place::new(&file.name, number);
            let header = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
            match (header, line.split_once('=')) {
                _ if line.contains([char::REPLACEMENT_CHARACTER, '\0']) => {
                    let message = "the line has bytes that are not text";
                    findings.push(place.finding(Kind::InvalidLine, message, "save it as UTF-8"));
                }
                (Some(name), _) => section = name.chars().take(64).collect(),
                (None, Some((key, value))) if !section.is_empty() => self.settings.push(Setting {
                    section: section.clone(),
                    key: key.trim().into(),
                    value: value.trim().into(),
                    place,
                }),
                _ => findings.push(place.finding(
                    Kind::InvalidLine,
                    "systemd ignores this line: it is not a KEY=VALUE under a [Section]",
                    "put # before it, or end the line above with \\ to continue that",
                )),
            }
        }
    }

    pub fn section<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Setting> {
        self.settings.iter().filter(move |setting| setting.section == name)
    }

    /// Of keys that make up one list: an empty value drops all that came before it.
    pub fn list<'a>(&'a self, section: &'a str, keys: &[&str]) -> Vec<&'a Setting> {
        let mut list = Vec::new();
        for setting in self.section(section).filter(|setting| keys.contains(&&*setting.key)) {
            match setting.value.is_empty() {
                true => list.clear(),
                false => list.push(setting),
            }
        }
        list
    }

    pub fn last<'a>(&'a self, section: &'a str, key: &str) -> Option<&'a Setting> {
        self.list(section, &[key]).pop()
    }
}

impl Setting {
    pub fn is_true(&self) -> bool {
        ["1", "yes", "y", "true", "t", "on"].contains(&fold(&self.value).to_lowercase().as_str())
    }

    pub fn shown(&self) -> String {
        quoted(&format!("{}={}", self.key, self.value))
    }

    pub fn span(&self) -> Result<Duration, Finding> {
        span(&self.value).ok_or_else(|| {
            let message = format!("{} is not a time span, so systemd ignores it", self.shown());
            self.place.finding(
                Kind::InvalidSchedule,
                message,
                "write it like 90s, 15min or 1h 30min",
            )
        })
    }
}

/// Each line that is not blank or a comment, with its continuations, and the number of its first line.
fn joined_lines(text: &str) -> Vec<(usize, String)> {
    let mut lines = Vec::new();
    let mut open: Option<(usize, String)> = None;
    for (index, line) in text.lines().enumerate() {
        if line.trim_start().starts_with(['#', ';']) {
            continue;
        }
        let (number, mut whole) = open.take().unwrap_or((index + 1, String::new()));
        whole.push_str(line);
        if line.bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 1 {
            whole.pop();
            whole.push(' ');
            open = Some((number, whole));
        } else {
            lines.push((number, whole));
        }
    }
    let trimmed =
        lines.into_iter().chain(open).map(|(number, line)| (number, line.trim().to_owned()));
    trimmed.filter(|(_, line)| !line.is_empty()).collect()
}

/// A time span as systemd.time(7) has it: `90`, `5min`, `1h 30min`, `1.5d`.
pub fn span(text: &str) -> Option<Duration> {
    let text = fold(text);
    let mut rest = text.trim();
    let mut seconds = None;
    while !rest.is_empty() {
        let digits = rest.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(rest.len());
        let count: f64 = rest[..digits].parse().ok()?;
        rest = rest[digits..].trim_start();
        let letters = rest.find(|c: char| !c.is_alphabetic()).unwrap_or(rest.len());
        let scale = match &rest[..letters] {
            "us" | "usec" | "μs" => 1e-6,
            "ms" | "msec" => 1e-3,
            "" | "s" | "sec" | "second" | "seconds" => 1.0,
            "m" | "min" | "minute" | "minutes" => 60.0,
            "h" | "hr" | "hour" | "hours" => 3600.0,
            "d" | "day" | "days" => 86_400.0,
            "w" | "week" | "weeks" => 604_800.0,
            "M" | "month" | "months" => 2_629_800.0,
            "y" | "year" | "years" => 31_557_600.0,
            _ => return None,
        };
        *seconds.get_or_insert(0.0) += count * scale;
        rest = rest[letters..].trim_start();
    }
    Some(Duration::from_millis((seconds? * 1000.0_f64).round() as u64))
        .filter(|span| *span <= LONGEST)
}
