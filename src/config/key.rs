//! A key of the jobs file. One table of them drives the reading, the suggestions and the schema.

use offpeak_core::model::text;
use serde_json::{Map, Value, json};
use toml::de::DeTable;

use super::problem::Problem;
use super::reader::Reader;
use super::value::{Name, Node, Read};

pub struct Key<T> {
    pub name: &'static str,
    pub about: &'static str,
    /// The JSON Schema of its value.
    pub shape: fn() -> Value,
    pub read: fn(&mut T, &Node, &mut Reader) -> Read<()>,
}

/// What other schedulers call our keys.
const SYNONYMS: &[(&str, &[&str])] = &[
    ("command", &["cmd", "run", "exec", "script", "program", "args"]),
    ("dir", &["cwd", "workdir", "working_dir", "working_directory", "directory"]),
    ("env", &["environment"]),
    ("schedule", &["cron", "at", "when", "every", "interval", "window", "time"]),
    ("timezone", &["tz", "zone"]),
    ("after", &["depends_on", "requires"]),
    ("retries", &["retry", "max_retries", "attempts"]),
    ("size", &["seats", "slots", "limit", "max", "concurrency"]),
    ("per_day", &["daily", "limit", "daily_limit", "max_per_day"]),
];

pub fn find<'k, T>(keys: &'k [Key<T>], name: &str) -> Option<&'k Key<T>> {
    keys.iter().find(|key| key.name == name)
}

/// The key that another scheduler calls `plain`.
pub fn synonym<T>(keys: &[Key<T>], plain: &str) -> Option<&'static str> {
    let known = SYNONYMS.iter().filter(|(_, theirs)| theirs.contains(&plain));
    known.map(|(ours, _)| *ours).find(|ours| find(keys, ours).is_some())
}

pub fn read_table<T>(keys: &[Key<T>], table: &DeTable, into: &mut T, reader: &mut Reader) {
    for (name, node) in table {
        read_entry(keys, name, node, into, reader);
    }
}

pub fn read_entry<T>(keys: &[Key<T>], name: &Name, node: &Node, into: &mut T, reader: &mut Reader) {
    let read = match find(keys, name.get_ref()) {
        Some(key) => (key.read)(into, node, reader),
        None => Err(unknown(keys, name, node, reader)),
    };
    reader.keep(read);
}

fn unknown<T>(keys: &[Key<T>], name: &Name, node: &Node, reader: &Reader) -> Problem {
    let typed: &str = name.get_ref();
    let names = || keys.iter().map(|key| key.name);
    let plain = text::fold(typed).to_lowercase().replace('-', "_");
    let at_top = find(keys, "jobs").is_some();
    let in_job = find(keys, "schedule").is_some();
    let otherwise =
        if let Some(meant) = synonym(keys, &plain).or(names().find(|name| *name == plain)) {
            format!("did you mean `{meant}`?")
        } else if reader.top_keys.contains(&typed) {
            "it belongs at the top of the file, before the first [table]".into()
        } else if at_top && reader.job_keys.contains(&typed) {
            "it belongs under [jobs.NAME] or [defaults]".into()
        } else if at_top && node.get_ref().is_table() {
            "a job's table is written [jobs.NAME]".into()
        } else if in_job && node.get_ref().is_table() {
            r#"a name with a dot in it needs quotes: [jobs."a.b"]"#.into()
        } else if at_top || in_job {
            "`offpeak schema` lists every key".into()
        } else {
            format!("use one of: {}", names().collect::<Vec<_>>().join(", "))
        };
    Problem::at(name, reader.unknown("key", typed, names(), &otherwise))
}

/// The pieces of the JSON Schema.
pub mod shape {
    use super::*;

    pub fn table<T>(keys: &[Key<T>]) -> Value {
        let described = keys.iter().map(|key| {
            let mut shape = (key.shape)();
            shape["description"] = key.about.into();
            (key.name.to_owned(), shape)
        });
        let properties: Map<_, _> = described.collect();
        json!({ "type": "object", "properties": properties, "additionalProperties": false })
    }

    /// A table whose keys are the user's own names.
    pub fn named(each: Value) -> Value {
        json!({ "type": "object", "additionalProperties": each })
    }

    pub fn either(shapes: impl IntoIterator<Item = Value>) -> Value {
        json!({ "anyOf": shapes.into_iter().collect::<Vec<_>>() })
    }

    pub fn one_or_more(each: Value) -> Value {
        either([each.clone(), json!({ "type": "array", "items": each })])
    }

    pub fn text() -> Value {
        json!({ "type": "string" })
    }

    pub fn texts() -> Value {
        one_or_more(text())
    }

    pub fn text_or_count() -> Value {
        either([text(), count()])
    }

    pub fn count() -> Value {
        json!({ "type": "integer", "minimum": 0 })
    }

    pub fn positive() -> Value {
        json!({ "type": "integer", "minimum": 1 })
    }

    /// A count, or dollars.
    pub fn amount() -> Value {
        json!({ "type": "number", "minimum": 0 })
    }

    pub fn day_of_month() -> Value {
        json!({ "type": "integer", "minimum": 1, "maximum": 31 })
    }

    pub fn switch() -> Value {
        json!({ "type": "boolean" })
    }

    pub fn duration() -> Value {
        let pattern = r"^\s*(\d+|(\d+(d|h|ms|m|s)\s*)+)\s*$";
        either([json!({ "type": "string", "pattern": pattern }), count()])
    }

    pub fn command() -> Value {
        either([text(), json!({ "type": "array", "items": text_or_count(), "minItems": 1 })])
    }

    pub fn word<T: serde::Serialize>(words: &[T]) -> Value {
        json!({ "enum": words })
    }
}
