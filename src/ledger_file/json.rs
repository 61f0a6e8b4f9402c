//! A ledger of JSON objects.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::BufRead;

use offpeak_core::input::InputError;
use offpeak_core::text::quoted;
use serde_json::value::RawValue;

use super::{Row, Visit, row, unreadable};

pub fn is_comment(line: &str) -> bool {
    line.starts_with("//") || line.starts_with("# ")
}

/// One object on each line. A broken line costs no other.
pub fn each_line<E: From<InputError>>(text: impl BufRead, visit: Visit<'_, E>) -> Result<(), E> {
    let mut objects = Objects::default();
    for (number, line) in (1..).zip(text.lines()) {
        let line = line.map_err(unreadable)?;
        let line = line.trim_start_matches('\u{feff}').trim().trim_end_matches(',');
        if !line.is_empty() && !is_comment(line) {
            objects.visit(number, line, visit)?;
        }
    }
    Ok(())
}

/// Objects laid out in any way, in an array or not, found by their braces.
pub fn each_object<E: From<InputError>>(text: impl BufRead, visit: Visit<'_, E>) -> Result<(), E> {
    let mut objects = Objects::default();
    let (mut object, mut began, mut depth) = (String::new(), 0, 0_u64);
    for (number, line) in (1..).zip(text.lines()) {
        let line = line.map_err(unreadable)?;
        if is_comment(line.trim()) {
            continue;
        }
        let (mut in_string, mut escaped) = (false, false);
        for letter in line.chars().chain(['\n']) {
            if depth == 0 && letter != '{' {
                if letter.is_whitespace() || "[],".contains(letter) {
                    continue;
                }
                visit(number, Err(not_an_object("there is text between the objects")))?;
                break;
            }
            began = if depth == 0 { number } else { began };
            object.push(letter);
            match letter {
                _ if escaped => escaped = false,
                '\\' => escaped = in_string,
                '"' => in_string = !in_string,
                '{' if !in_string => depth += 1,
                '}' if !in_string => depth -= 1,
                _ => {}
            }
            if depth == 0 {
                objects.visit(began, &std::mem::take(&mut object), visit)?;
            }
        }
    }
    match depth {
        0 => Ok(()),
        _ => visit(began, Err(not_an_object("an object opens here and never closes"))),
    }
}

fn not_an_object(problem: &str) -> InputError {
    InputError::new(problem)
        .with_hint(r#"write each use like {"published_at": "2026-09-02", "id": "a"}"#)
}

/// Remembers what the last object's keys meant, since the next nearly always has the same.
#[derive(Default)]
struct Objects {
    keys: Vec<String>,
    places: [Option<usize>; 6],
}

impl Objects {
    fn visit<E>(&mut self, line: u64, json: &str, visit: Visit<'_, E>) -> Result<(), E> {
        match self.cells(json) {
            Ok(cells) => visit(line, Ok(Row::from(cells.each_ref().map(|cell| &**cell)))),
            Err(error) => visit(line, Err(error)),
        }
    }

    fn cells<'a>(&mut self, json: &'a str) -> Result<[Cow<'a, str>; 6], InputError> {
        let object: BTreeMap<String, &RawValue> = serde_json::from_str(json).map_err(|error| {
            not_an_object(&format!("it is not a JSON object (see column {})", error.column()))
        })?;
        if !object.keys().eq(&self.keys) {
            self.keys = object.keys().cloned().collect();
            self.places = row::places(self.keys.iter().map(String::as_str));
        }
        let mut cells: [Cow<'a, str>; 6] = Default::default();
        for (cell, place) in cells.iter_mut().zip(self.places) {
            let Some((key, value)) = place.and_then(|place| object.iter().nth(place)) else {
                continue;
            };
            // A number is taken as it is written: a post's id may have more digits than a float.
            *cell = match value.get() {
                "null" => continue,
                number if number.starts_with(|first: char| first.is_ascii_digit()) => number.into(),
                other => serde_json::from_str::<String>(other)
                    .map_err(|_| {
                        not_an_object(&format!("its {} is neither text nor a number", quoted(key)))
                    })?
                    .into(),
            };
        }
        Ok(cells)
    }
}
