//! A job's keys as the file has them, for showing.

use offpeak_core::model::name::JobName;
use serde_json::{Map, Value as Json};
use toml_edit::{Item, Value};

use super::document::assignment;
use super::{JobsText, Result, entries_of};
use crate::config::redact;

const HIDDEN: &str = "***";

/// Some keys with their values. Those of `env` and `ping`, and the paths of addresses in `needs`,
/// are hidden.
pub struct Keys(Vec<(String, Value)>);

pub struct Written {
    pub own: Keys,
    /// The keys of `[defaults]` that the job does not replace.
    pub defaults: Keys,
}

impl JobsText {
    pub fn written(&self, name: &JobName) -> Result<Written> {
        let written = self.require(name)?;
        let document = self.toml.parse()?.into_mut();
        let job = &document["jobs"][&written];
        let is_set = |key| job.get(key).is_some_and(|item| !item.is_bool());
        let applies = |(key, _): &(&str, &Item)| match *key {
            "env" => job.get(key).is_none_or(|own| !own.is_bool()),
            "schedule" | "after" if is_set("schedule") || is_set("after") => false,
            _ => job.get(key).is_none(),
        };
        Ok(Written {
            own: Keys::new(entries_of(Some(job))),
            defaults: Keys::new(entries_of(document.get("defaults")).filter(applies)),
        })
    }
}

impl Keys {
    fn new<'d>(entries: impl Iterator<Item = (&'d str, &'d Item)>) -> Self {
        let shown = |(key, item): (&str, &Item)| {
            Some((key.into(), shown(key, &item.clone().into_value().ok()?)))
        };
        Self(entries.filter_map(shown).collect())
    }

    /// A line of TOML for each key.
    pub fn lines(&self) -> Vec<String> {
        self.0.iter().map(|(key, value)| assignment(&[key], value)).collect()
    }

    pub fn json(&self) -> Map<String, Json> {
        self.0.iter().map(|(key, value)| (key.clone(), json_of(value))).collect()
    }
}

/// The value without its comments and secrets.
fn shown(key: &str, value: &Value) -> Value {
    match (key, value) {
        (_, Value::Array(items)) => items.iter().map(|item| shown(key, item)).collect(),
        ("env", Value::InlineTable(entries)) => {
            entries.iter().map(|(name, _)| (name, HIDDEN)).collect()
        }
        (_, Value::InlineTable(entries)) => {
            entries.iter().map(|(name, value)| (name, shown(key, value))).collect()
        }
        ("ping", Value::String(_)) => HIDDEN.into(),
        ("needs", Value::String(target)) => redact::message(target.value()).into(),
        _ => {
            let mut bare = value.clone();
            bare.decor_mut().clear();
            bare
        }
    }
}

fn json_of(value: &Value) -> Json {
    match value {
        Value::String(text) => text.value().as_str().into(),
        Value::Integer(whole) => (*whole.value()).into(),
        Value::Float(number) => (*number.value()).into(),
        Value::Boolean(switch) => (*switch.value()).into(),
        Value::Datetime(moment) => moment.value().to_string().into(),
        Value::Array(items) => items.iter().map(json_of).collect(),
        Value::InlineTable(entries) => {
            entries.iter().map(|(name, value)| (name, json_of(value))).collect()
        }
    }
}
