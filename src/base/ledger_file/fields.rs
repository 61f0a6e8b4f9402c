//! One JSON object as the cells of a row.

use std::borrow::Cow;

use offpeak_core::model::text::json::{self, Entry, RawValue};

use super::cell::Cell;

/// How deep a column may lie, as in `response.data.id`.
const LEVELS: u8 = 3;
/// A longer name is no heading, and would be repeated in each name below it.
const NAME_BYTES: usize = 100;

pub struct Field<'j> {
    pub name: Cow<'j, str>,
    text: Option<Cow<'j, str>>,
    written: &'j str,
}

impl<'j> Field<'j> {
    pub fn new(name: Cow<'j, str>, value: &'j RawValue) -> Self {
        Self { name, text: json::scalar(value), written: value.get() }
    }

    pub fn text(name: &'j str, text: &'j str) -> Self {
        Self { name: name.into(), text: Some(text.into()), written: "" }
    }

    pub fn cell(&self) -> Cell<'_> {
        match (self.written, &self.text) {
            ("true", _) => Cell::Switch(true),
            ("false", _) => Cell::Switch(false),
            (_, Some(text)) => Cell::Text(text),
            ("null", _) => Cell::Absent,
            (nested, None) if nested[1..nested.len() - 1].trim().is_empty() => Cell::Absent,
            (_, None) => Cell::Nested,
        }
    }
}

/// The entries, and those of the objects in them under names such as `result.id`.
pub fn flatten<'j>(entries: &[Entry<'j>]) -> Vec<Field<'j>> {
    let mut fields = Vec::with_capacity(entries.len() + 3);
    entries.iter().for_each(|entry| add(entry.name.clone(), entry.value, LEVELS, &mut fields));
    fields
}

fn add<'j>(name: Cow<'j, str>, value: &'j RawValue, levels: u8, fields: &mut Vec<Field<'j>>) {
    fields.push(Field::new(name.clone(), value));
    if levels > 1 && name.len() <= NAME_BYTES {
        for inner in json::entries(value).unwrap_or_default() {
            add(format!("{name}.{}", inner.name).into(), inner.value, levels - 1, fields);
        }
    }
}

pub fn names<'f>(fields: &'f [Field<'_>]) -> Vec<&'f str> {
    fields.iter().map(|field| &*field.name).collect()
}
