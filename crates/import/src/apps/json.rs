//! An app's JSON: its list of jobs with their lines, and fields that may be missing or of any type.

use std::collections::BTreeMap;

use jiff::Timestamp;
use offpeak_core::model::schedule::parse_instant;
use offpeak_core::model::text::{LineCounter, fold, json, label};
use offpeak_core::model::zone::Zone;
use serde_json::Value;

use super::job::{Input, Read};
use crate::finding::{Finding, Kind, Place};

fn parse<'a>(input: &Input<'a>) -> Result<&'a json::RawValue, Finding> {
    json::parse(input.text).map_err(|json::SyntaxError { offset, error }| {
        let message = format!("this is not valid JSON: {}", error.message);
        input.place_at(offset).finding(Kind::Unreadable, message, error.hint.unwrap_or_default())
    })
}

fn object(raw: &json::RawValue) -> Option<Value> {
    serde_json::from_str(raw.get()).ok().filter(Value::is_object)
}

/// A file that is one object.
pub fn document(input: &Input) -> Result<Value, Finding> {
    object(parse(input)?).ok_or_else(|| {
        let (message, fix) = ("this JSON is not an object", "check that it is the right file");
        input.place(None).finding(Kind::Unreadable, message, fix)
    })
}

/// Reads each job of the list that is under `key`, or that is the whole file.
pub fn each_job(
    input: &Input,
    key: &str,
    read: impl Fn(&Value, Place) -> Read,
) -> Result<Vec<Read>, Finding> {
    let document = parse(input)?;
    let entries = json::entries(document);
    if entries.as_ref().is_some_and(Vec::is_empty) {
        return Ok(Vec::new());
    }
    let list = entries.into_iter().flatten().rfind(|entry| entry.name == key);
    let jobs = json::items(list.map_or(document, |entry| entry.value)).ok_or_else(|| {
        input.place(None).finding(
            Kind::Unreadable,
            format!("this JSON has no list of `{key}`, so it is not a schedule that offpeak knows"),
            "list the jobs in a CSV file with the columns `name` and `schedule`",
        )
    })?;
    let mut lines = LineCounter::new(input.text, 1);
    let job = |raw| {
        let place = input.place(lines.line_at(json::span(input.text, raw).start) as usize);
        let (message, fix) = ("this job is not a JSON object", "remove it, or add the job again");
        read(&object(raw).ok_or_else(|| place.finding(Kind::InvalidLine, message, fix))?, place)
    };
    Ok(jobs.into_iter().map(job).collect())
}

/// Each is `None` or empty for a field that is missing, blank or of another type.
pub trait Field {
    fn text(&self) -> Option<&str>;
    /// A string, or a number as it is written.
    fn id(&self) -> Option<String>;
    fn number(&self) -> Option<f64>;
    fn flag(&self) -> Option<bool>;
    /// Milliseconds since 1970, or a date and time, in `zone` unless it has an offset.
    fn instant(&self, zone: &Zone) -> Option<Timestamp>;
    /// All of a list, or `None` if any item is neither a string nor a number.
    fn words(&self) -> Option<Vec<String>>;
    fn variables(&self) -> BTreeMap<String, String>;
}

fn word(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

impl Field for Value {
    fn text(&self) -> Option<&str> {
        self.as_str().map(str::trim).filter(|text| !text.is_empty())
    }

    fn id(&self) -> Option<String> {
        word(self).filter(|id| !id.trim().is_empty())
    }

    fn number(&self) -> Option<f64> {
        self.as_f64().or_else(|| fold(self.text()?).parse().ok())
    }

    fn flag(&self) -> Option<bool> {
        label::yes_or_no(&label::key(&word(self)?))
    }

    fn instant(&self, zone: &Zone) -> Option<Timestamp> {
        match self.number() {
            Some(milliseconds) => Timestamp::from_millisecond(milliseconds as i64).ok(),
            None => parse_instant(self.text()?, zone).ok(),
        }
    }

    fn words(&self) -> Option<Vec<String>> {
        self.as_array()?.iter().map(word).collect()
    }

    fn variables(&self) -> BTreeMap<String, String> {
        let entries = self.as_object().into_iter().flatten();
        entries.filter_map(|(name, value)| Some((name.clone(), word(value)?))).collect()
    }
}
