//! Other people's JSON, read one level at a time, so that each value keeps its place and each
//! number its digits.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
pub use serde_json::value::RawValue;

use crate::model::input::InputError;

/// Why a text is not JSON. It quotes nothing from the text.
#[derive(Debug)]
pub struct SyntaxError {
    pub offset: usize,
    pub error: InputError,
}

pub fn parse(json: &str) -> Result<&RawValue, SyntaxError> {
    serde_json::from_str(json).map_err(|error| explain(json, &error))
}

/// serde names what it expected, but the user needs to know what was found.
fn explain(json: &str, error: &serde_json::Error) -> SyntaxError {
    let lines = json.split_inclusive('\n').take(error.line().saturating_sub(1));
    let offset = lines.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
    let offset = json.floor_char_boundary(offset);
    let (before, rest) = (json[..offset].trim_end(), &json[offset..]);
    let described = error.to_string();
    let expected = described.split(" at line ").next().unwrap_or_default();
    let (cause, hint) = match rest.chars().next() {
        _ if json.trim().is_empty() => ("it is empty", "fill it in"),
        _ if error.is_eof() => ("it ends too early", "close each quote, bracket and brace"),
        _ if expected.contains("control character") => {
            ("a string holds a line break or a tab", r"close its quote, or write \n or \t")
        }
        _ if expected.contains("escape") => (expected, r"write a backslash as \\"),
        Some('}' | ']') if before.ends_with(',') => {
            ("it has a trailing comma", "remove the comma after the last entry")
        }
        Some('/' | '#') => ("it has a comment", "remove it: JSON has no comments"),
        Some('\'') => ("it has single quotes", r#"use double quotes: ""#),
        Some('“' | '”' | '‘' | '’' | '＂') => {
            ("it has curled quotes", r#"use plain ASCII quotes: ""#)
        }
        Some('\u{3000}' | '\u{a0}' | '、' | '！'..='～') => {
            ("it has a full-width character or a special space outside quotes", "type it in ASCII")
        }
        Some('"' | '{' | '[') if expected.starts_with("expected `,`") => {
            ("a comma is missing", "put a comma between two entries")
        }
        Some(',') if before.ends_with([',', '{', '[']) => ("it has an extra comma", "remove it"),
        Some(first) if first.is_alphabetic() && expected.starts_with("key") => {
            ("a key has no quotes", "put each key in double quotes")
        }
        Some(first) if first.is_alphabetic() => (
            "a word has no quotes",
            "put text in double quotes, and write true, false and null in lower case",
        ),
        _ => (expected, "check the quotes, commas and brackets here"),
    };
    SyntaxError { offset, error: InputError::new(cause).with_hint(hint) }
}

/// Where `raw`, which borrows from `json`, stands in it.
pub fn span(json: &str, raw: &RawValue) -> Range<usize> {
    let start = raw.get().as_ptr().addr() - json.as_ptr().addr();
    start..start + raw.get().len()
}

pub fn is_object(raw: &RawValue) -> bool {
    raw.get().starts_with('{')
}

pub fn is_array(raw: &RawValue) -> bool {
    raw.get().starts_with('[')
}

/// A string's text, or a number or boolean as it is written. `None` for any other value.
pub fn scalar(raw: &RawValue) -> Option<Cow<'_, str>> {
    let written = raw.get();
    match written.as_bytes().first()? {
        b'{' | b'[' | b'n' => None,
        b'"' if !written.contains('\\') => Some(written[1..written.len() - 1].into()),
        _ => Some(serde_json::from_str(written).map_or(written.into(), Cow::Owned)),
    }
}

/// `None` for any value but an array.
pub fn items(raw: &RawValue) -> Option<Vec<&RawValue>> {
    is_array(raw).then(|| serde_json::from_str(raw.get()).ok())?
}

#[derive(Clone)]
pub struct Entry<'j> {
    pub name: Cow<'j, str>,
    pub raw_name: &'j RawValue,
    pub value: &'j RawValue,
}

/// The entries of an object in their order, repeats included. `None` for any other value.
pub fn entries(raw: &RawValue) -> Option<Vec<Entry<'_>>> {
    let Entries(entries) = is_object(raw).then(|| serde_json::from_str(raw.get()).ok())??;
    Some(entries)
}

struct Entries<'j>(Vec<Entry<'j>>);

impl<'j> Deserialize<'j> for Entries<'j> {
    fn deserialize<D: Deserializer<'j>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'j> Visitor<'j> for Entries<'j> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'j>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((raw_name, value)) = map.next_entry()? {
            self.0.push(Entry { name: scalar(raw_name).unwrap_or_default(), raw_name, value });
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_slip_is_named_for_what_it_is() {
        for (json, cause) in [
            ("{\"a\": 1,\n}", "trailing comma"),
            (r#"{"a": [1, ]}"#, "trailing comma"),
            ("// ours\n{}", "comment"),
            ("{\"a\": 1 /* ours */}", "comment"),
            ("{\"a\": 1,\n# ours\n\"b\": 2}", "comment"),
            ("{}\n// ours", "comment"),
            ("{'a': 1}", "single quotes"),
            (r#"{"a": 'b'}"#, "single quotes"),
            ("{“a”: 1}", "curled quotes"),
            (r#"{"a"：1}"#, "full-width"),
            (r#"{"a": １}"#, "full-width"),
            ("{a: 1}", "a key has no quotes"),
            (r#"{"a": True}"#, "a word has no quotes"),
            ("{\"a\": 1\n\"b\": 2}", "a comma is missing"),
            ("{\"a\": \"b\n}", "line break"),
            (r#"{"a": {"#, "ends too early"),
            (" ", "empty"),
        ] {
            let message = parse(json).unwrap_err().error.message;
            assert!(message.contains(cause), "{json}: {message}");
        }
    }
}
