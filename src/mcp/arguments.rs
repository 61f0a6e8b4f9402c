//! A tool's arguments. One list gives both their schema and the check of a call, so a tool never
//! sees an argument that it does not list. No value is taken for `@FILE`, as on the command line.

use std::str::FromStr;

use offpeak_core::model::input::InputError;
use offpeak_core::model::text::{self, quoted};
use rmcp::model::JsonObject;
use serde_json::{Value, json};

use crate::app::moment::Moment;
use crate::base::failure::{Failure, Result};

/// Each has one plain JSON type, because some clients drop a tool whose schema has alternatives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Text,
    Texts,
    Integer,
    Integers,
    Number,
    Switch,
    Object,
}

pub struct Parameter {
    name: String,
    shape: Shape,
    about: String,
    is_required: bool,
}

pub fn optional(name: &str, shape: Shape, about: &str) -> Parameter {
    Parameter { name: name.into(), shape, about: about.into(), is_required: false }
}

pub fn required(name: &str, shape: Shape, about: &str) -> Parameter {
    Parameter { is_required: true, ..optional(name, shape, about) }
}

impl Shape {
    fn schema(self) -> Value {
        match self {
            Self::Text => json!({ "type": "string" }),
            Self::Texts => json!({ "type": "array", "items": { "type": "string" } }),
            Self::Integer => json!({ "type": "integer" }),
            Self::Integers => json!({ "type": "array", "items": { "type": "integer" } }),
            Self::Number => json!({ "type": "number" }),
            Self::Switch => json!({ "type": "boolean" }),
            Self::Object => json!({ "type": "object" }),
        }
    }
}

pub fn schema(parameters: &[Parameter]) -> JsonObject {
    let properties = JsonObject::from_iter(parameters.iter().map(|it| {
        let mut schema = it.shape.schema();
        schema["description"] = it.about.as_str().into();
        (it.name.clone(), schema)
    }));
    let required = parameters.iter().filter(|it| it.is_required).map(|it| it.name.as_str());
    JsonObject::from_iter([
        ("type".into(), "object".into()),
        ("properties".into(), properties.into()),
        ("required".into(), required.collect()),
        ("additionalProperties".into(), false.into()),
    ])
}

/// A null is an argument left out. Models often write a number for text, text for a number, or one
/// value for a list, so those are taken too.
pub struct Arguments(JsonObject);

fn refused(name: &str, error: InputError) -> Failure {
    let failure = Failure::from(error);
    Failure { message: format!("`{name}`: {}", failure.message), ..failure }
}

fn is_not(name: &str, expected: &str) -> Failure {
    Failure::input(format!("`{name}` must be {expected}"))
}

fn text_of(name: &str, value: &Value) -> Result<String> {
    match value {
        // No command line can hold one, and neither can PostgreSQL.
        Value::String(text) if text.contains('\0') => {
            Err(is_not(name, "text with no NUL character"))
        }
        Value::String(text) => Ok(text.clone()),
        Value::Number(number) => Ok(number.to_string()),
        _ => Err(is_not(name, "text or a number")),
    }
}

fn whole(typed: &str, most: i64) -> Result<i64, InputError> {
    let number = text::fold(typed).trim().trim_end_matches(".0").parse().ok();
    number.filter(|number| (1..=most).contains(number)).ok_or_else(|| {
        let range = if most == i64::MAX { "above 0".into() } else { format!("from 1 to {most}") };
        InputError::new(format!("{} is not a whole number {range}", quoted(typed)))
    })
}

impl Arguments {
    pub fn new(mut given: JsonObject, parameters: &[Parameter]) -> Result<Self> {
        let names = || parameters.iter().map(|it| it.name.as_str());
        if let Some(unknown) = given.keys().find(|name| names().all(|known| known != *name)) {
            let hint = match text::closest(unknown, names()) {
                _ if parameters.is_empty() => "it takes no arguments".into(),
                Some(meant) => format!("did you mean `{meant}`?"),
                None => format!("it takes only {}", Vec::from_iter(names()).join(", ")),
            };
            let message = format!("this tool has no argument {}", quoted(unknown));
            return Err(Failure::input(message).with_hint(hint));
        }
        given.retain(|_, value| !value.is_null());
        match parameters.iter().find(|it| it.is_required && !given.contains_key(&it.name)) {
            Some(Parameter { name, about, .. }) => {
                Err(Failure::input(format!("`{name}` is missing"))
                    .with_hint(format!("call again with `{name}`: {about}")))
            }
            None => Ok(Self(given)),
        }
    }

    pub fn value(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }

    pub fn text(&self, name: &str) -> Result<Option<String>> {
        self.value(name).map(|value| text_of(name, value)).transpose()
    }

    /// An empty list is an error, because to leave a list out often means everything.
    pub fn texts(&self, name: &str) -> Result<Vec<String>> {
        match self.value(name) {
            Some(Value::Array(items)) if items.is_empty() => {
                Err(Failure::input(format!("`{name}` is an empty list"))
                    .with_hint("put something in it, or leave it out"))
            }
            Some(Value::Array(items)) => items.iter().map(|item| text_of(name, item)).collect(),
            _ => Ok(Vec::from_iter(self.text(name)?)),
        }
    }

    pub fn switch(&self, name: &str) -> Result<bool> {
        match self.value(name) {
            None => Ok(false),
            Some(Value::Bool(switch)) => Ok(*switch),
            Some(value) => (value.as_str().and_then(|text| text.parse().ok()))
                .ok_or_else(|| is_not(name, "true or false")),
        }
    }

    pub fn read<T>(
        &self,
        name: &str,
        parse: impl Fn(&str) -> Result<T, InputError>,
    ) -> Result<Option<T>> {
        self.text(name)?.map(|typed| parse(&typed).map_err(|it| refused(name, it))).transpose()
    }

    pub fn read_each<T>(
        &self,
        name: &str,
        parse: impl Fn(&str) -> Result<T, InputError>,
    ) -> Result<Vec<T>> {
        self.texts(name)?.iter().map(|typed| parse(typed).map_err(|it| refused(name, it))).collect()
    }

    pub fn get<T: FromStr<Err = InputError>>(&self, name: &str) -> Result<Option<T>> {
        self.read(name, str::parse)
    }

    pub fn each<T: FromStr<Err = InputError>>(&self, name: &str) -> Result<Vec<T>> {
        self.read_each(name, str::parse)
    }

    pub fn need<T: FromStr<Err = InputError>>(&self, name: &str) -> Result<T> {
        self.get(name)?.ok_or_else(|| is_not(name, "given"))
    }

    pub fn moment(&self, name: &str) -> Result<Option<Moment>> {
        Ok(self.text(name)?.and_then(|typed| typed.parse().ok()))
    }

    /// A whole number from 1 to `most`.
    pub fn count(&self, name: &str, most: u16) -> Result<Option<u16>> {
        self.read(name, |typed| whole(typed, most.into()).map(|count| count as u16))
    }

    pub fn run_id(&self, name: &str) -> Result<Option<i64>> {
        self.read(name, |typed| whole(typed, i64::MAX))
    }

    pub fn run_ids(&self, name: &str) -> Result<Vec<i64>> {
        self.read_each(name, |typed| whole(typed, i64::MAX))
    }

    /// JSON, or text that holds JSON.
    pub fn json<T: FromStr<Err = InputError>>(&self, name: &str) -> Result<Option<T>> {
        let parse = |value: &Value| match value {
            Value::String(text) => text.parse(),
            value => value.to_string().parse(),
        };
        self.value(name).map(|value| parse(value).map_err(|it| refused(name, it))).transpose()
    }

    /// Refuses a call that has more than one of `names`.
    pub fn at_most_one(&self, names: &[&str]) -> Result<()> {
        let is_given = |name: &&&str| self.value(name).is_some_and(|value| *value != false);
        match Vec::from_iter(names.iter().filter(is_given))[..] {
            [one, other, ..] => {
                Err(Failure::input(format!("`{one}` and `{other}` cannot be used together"))
                    .with_hint("call again with one of them"))
            }
            _ => Ok(()),
        }
    }
}
