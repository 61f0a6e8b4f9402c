//! A change to one key of a job, from `KEY=VALUE`, a flag or JSON. The key's shape in the table of
//! keys decides which kind of TOML value it becomes. Anything else stays text.

use std::path::Path;
use std::str::FromStr;

use offpeak_core::model::input::InputError;
use offpeak_core::model::text;
use serde_json::Value as Json;
use toml::de::DeValue;
use toml_edit::{Array, InlineTable, Value};

use crate::base::failure::Result;
use crate::config::job_keys::KEYS;
use crate::config::{JobFlags, key, paths};

/// The keys whose flags name a file or a directory.
const PATH_KEYS: [&str; 5] = ["dir", "env_file", "prompt_file", "shell", "skip_dates"];

#[derive(Clone)]
pub struct Setting {
    pub(super) key: &'static str,
    /// The entry of a key that is a table: `LANG` in `env.LANG`.
    pub(super) entry: Option<String>,
    pub(super) given: Given,
}

#[derive(Clone)]
pub(super) enum Given {
    /// As typed after `KEY=`.
    Typed(String),
    Value(Value),
    Removed,
}

fn known_key(typed: &str) -> Result<&'static str, InputError> {
    let plain = text::fold(typed).trim().to_lowercase().replace('-', "_");
    key::find(KEYS, &plain).map(|key| key.name).ok_or_else(|| {
        let meant = key::synonym(KEYS, &plain)
            .or_else(|| text::closest(&plain, KEYS.iter().map(|key| key.name)));
        InputError::new(format!("unknown key {}", text::quoted(typed))).with_hint(match meant {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => "`offpeak schema` lists every key".into(),
        })
    })
}

impl FromStr for Setting {
    type Err = InputError;

    /// An error never quotes the value, which may be a secret.
    fn from_str(typed: &str) -> Result<Self, InputError> {
        let (path, value) = typed.split_once('=').ok_or_else(|| {
            InputError::new("a setting has no `=`").with_hint(
                "write it like timeout=1h, with quotes around a value that has spaces; \
                 `timeout=` removes the key",
            )
        })?;
        Self::new(path, if value.is_empty() { Given::Removed } else { Given::Typed(value.into()) })
    }
}

impl Setting {
    fn new(path: &str, given: Given) -> Result<Self, InputError> {
        let (key, entry) = path.split_once('.').map_or((path, None), |(key, it)| (key, Some(it)));
        Ok(Self { key: known_key(key)?, entry: entry.map(Into::into), given })
    }

    pub(super) fn of(key: &'static str, value: impl Into<Value>) -> Self {
        Self { key, entry: None, given: Given::Value(value.into()) }
    }

    /// A null removes the key.
    pub fn from_json(path: &str, value: &Json) -> Result<Self, InputError> {
        let has_null = || {
            InputError::new(format!("{} holds a null", text::quoted(path)))
                .with_hint("only a whole key, or an entry such as `env.NAME`, can be removed so")
        };
        match value {
            Json::Null => Self::new(path, Given::Removed),
            value => Self::new(path, Given::Value(toml_of(value).ok_or_else(has_null)?)),
        }
    }

    /// The `command` that runs `words` with no shell.
    pub fn argv(words: &[String]) -> Self {
        Self::of("command", Array::from_iter(words))
    }

    /// A key that is given once for each of `texts`, as a flag may be.
    pub fn texts(key: &'static str, texts: &[String]) -> Option<Self> {
        match texts {
            [] => None,
            [only] => Some(Self::of(key, only)),
            several => Some(Self::of(key, Array::from_iter(several))),
        }
    }

    /// The keys that mean in the jobs file what `flags` mean here. `base` is the file's directory.
    pub fn of_flags(flags: &JobFlags, base: &Path) -> Result<Vec<Self>> {
        let mut settings = Vec::new();
        for (key, node) in flags.as_keys()? {
            let Some(node) = node else { continue };
            let value = |node: &DeValue| -> Result<Value> {
                Ok(match node {
                    DeValue::Boolean(switch) => (*switch).into(),
                    node => {
                        let typed = node.as_str().unwrap_or_default();
                        match is_relative_path(key, typed) {
                            true => from_here(typed, base)?.into(),
                            false => scalar(&shape_of(key), typed),
                        }
                    }
                })
            };
            match node.get_ref() {
                DeValue::Table(entries) => {
                    for (name, node) in entries {
                        let setting = Self::of(key, value(node.get_ref())?);
                        settings.push(Self { entry: Some(name.get_ref().to_string()), ..setting });
                    }
                }
                DeValue::Array(items) if items.len() > 1 || !allows(&shape_of(key), "string") => {
                    let items = items.iter().map(|item| value(item.get_ref()));
                    settings.push(Self::of(key, items.collect::<Result<Array>>()?));
                }
                DeValue::Array(only) => settings.push(Self::of(key, value(only[0].get_ref())?)),
                node => settings.push(Self::of(key, value(node)?)),
            }
        }
        Ok(settings)
    }

    /// The `dir` that is the working directory, unless that is `base`, which is the default.
    pub fn working_dir(base: &Path) -> Result<Option<Self>> {
        Ok(Some(from_here(".", base)?).filter(|dir| dir != "./").map(|dir| Self::of("dir", dir)))
    }

    pub fn key(&self) -> &'static str {
        self.key
    }

    /// `None` removes the key. `has_default` says whether `[defaults]` has it.
    pub(super) fn value(&self, has_default: bool) -> Option<Value> {
        let typed = match &self.given {
            Given::Typed(typed) => typed,
            Given::Value(value) => return Some(value.clone()),
            Given::Removed => return None,
        };
        let shape = shape_of(self.key);
        if self.entry.is_some() {
            let table = alternatives(&shape).into_iter().find(|it| it["type"] == "object");
            return Some(scalar(
                table.map_or(&Json::Null, |it| &it["additionalProperties"]),
                typed,
            ));
        }
        // A shell's `[ "$A" ]` is a TOML list too, but the shell needs the space.
        let is_command = shape == key::shape::command();
        let may_be_list = allows(&shape, "array") && !(is_command && typed.starts_with("[ "));
        Some(match typed.parse::<Value>() {
            Ok(list @ Value::Array(_)) if may_be_list => list,
            Ok(table @ Value::InlineTable(_)) if allows(&shape, "object") => table,
            _ if typed == "false" && has_default && self.key != "command" => false.into(),
            _ if shape["type"] == "array" => Array::from_iter([scalar(&shape, typed)]).into(),
            _ => scalar(&shape, typed),
        })
    }

    /// Whether giving the key again adds to a list. The words of a command are not given so.
    pub(super) fn may_repeat(&self) -> bool {
        let shape = shape_of(self.key);
        self.entry.is_none() && allows(&shape, "array") && shape != key::shape::command()
    }
}

fn shape_of(key: &str) -> Json {
    key::find(KEYS, key).map_or(Json::Null, |key| (key.shape)())
}

fn alternatives(shape: &Json) -> Vec<&Json> {
    match shape["anyOf"].as_array() {
        Some(shapes) => shapes.iter().flat_map(alternatives).collect(),
        None => vec![shape],
    }
}

/// Whether a JSON Schema takes values of this type.
fn allows(shape: &Json, kind: &str) -> bool {
    let names = |kinds: &Json| {
        kinds == kind || kinds.as_array().is_some_and(|it| it.contains(&kind.into()))
    };
    alternatives(shape).into_iter().any(|shape| names(&shape["type"]))
}

/// Text, unless the key takes no such text and does take the number or switch that it spells.
fn scalar(shape: &Json, typed: &str) -> Value {
    let is_free_text = alternatives(shape)
        .into_iter()
        .any(|shape| allows(shape, "string") && shape.get("pattern").is_none());
    match text::fold(typed).parse::<Value>() {
        _ if is_free_text => typed.into(),
        Ok(switch @ Value::Boolean(_)) if allows(shape, "boolean") => switch,
        Ok(whole @ Value::Integer(_)) if allows(shape, "integer") => whole,
        Ok(number @ (Value::Integer(_) | Value::Float(_))) if allows(shape, "number") => number,
        _ => typed.into(),
    }
}

fn toml_of(value: &Json) -> Option<Value> {
    Some(match value {
        Json::Null => return None,
        Json::Bool(switch) => (*switch).into(),
        Json::Number(number) => {
            number.as_i64().map(Value::from).or(number.as_f64().map(Value::from))?
        }
        Json::String(text) => text.into(),
        Json::Array(items) => items.iter().map(toml_of).collect::<Option<Array>>()?.into(),
        Json::Object(entries) => {
            let entries = entries.iter().map(|(name, value)| Some((name, toml_of(value)?)));
            entries.collect::<Option<InlineTable>>()?.into()
        }
    })
}

fn is_relative_path(key: &str, typed: &str) -> bool {
    let is_path = match key {
        "shell" => typed.split(' ').next().is_some_and(|program| program.contains('/')),
        // It may be a date.
        "skip_dates" => Path::new(typed).exists(),
        _ => PATH_KEYS.contains(&key),
    };
    is_path && !typed.trim().is_empty() && !typed.starts_with(['/', '~'])
}

/// A path that starts at the working directory, as a file in `base` writes it.
fn from_here(typed: &str, base: &Path) -> Result<String, InputError> {
    let path = paths::absolute(Path::new(""), Path::new(typed))?;
    let base = base.canonicalize().unwrap_or(base.into());
    let path = path.strip_prefix(base).map_or(path.clone(), |rest| Path::new(".").join(rest));
    path.to_str().map(Into::into).ok_or_else(|| {
        InputError::new(format!("{} is not UTF-8, so the jobs file cannot name it", path.display()))
            .with_hint("rename it, or name a link to it")
    })
}
