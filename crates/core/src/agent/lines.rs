//! Splits output into lines and events, in bounded memory.

use serde_json::Value;

use super::adapter::{Adapter, Event};

/// A longer line is a tool's output, and is not read. Parsed, a line may take 32 times its length.
const LONGEST: usize = 1 << 20;

pub enum Line<'a> {
    Events(Vec<Event>),
    /// It is not meant as JSON: a script's own output.
    Text(&'a [u8]),
    /// It begins as JSON, and is broken.
    Broken(&'a [u8]),
    TooLong,
}

pub struct Lines {
    adapter: &'static Adapter,
    /// The start of a line whose end has not come.
    partial: Vec<u8>,
    is_too_long: bool,
}

impl Lines {
    pub fn new(adapter: &'static Adapter) -> Self {
        Self { adapter, partial: Vec::new(), is_too_long: false }
    }

    /// Visits each line that `bytes` ends.
    pub fn feed(&mut self, bytes: &[u8], mut visit: impl FnMut(Line<'_>)) {
        for part in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.is_too_long |= self.partial.len() + part.len() > LONGEST;
            match self.is_too_long {
                true => self.partial.clear(),
                false => self.partial.extend_from_slice(part),
            }
            if part.ends_with(b"\n") {
                self.end_line(&mut visit);
            }
        }
    }

    /// Visits a last line that has no line end.
    pub fn finish(&mut self, visit: impl FnMut(Line<'_>)) {
        if self.is_too_long || !self.partial.is_empty() {
            self.end_line(visit);
        }
    }

    /// Whether the line that has begun is certainly not an event that could be read.
    pub fn is_in_text(&self) -> bool {
        self.is_too_long || self.partial.trim_ascii().first().is_some_and(|first| *first != b'{')
    }

    fn end_line(&mut self, mut visit: impl FnMut(Line<'_>)) {
        let line = self.partial.trim_ascii_end();
        let json = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        visit(match json.first() {
            _ if self.is_too_long => Line::TooLong,
            Some(b'{') => match serde_json::from_str::<Value>(&String::from_utf8_lossy(json)) {
                Ok(value) if value["type"].is_string() => {
                    Line::Events((self.adapter.events)(&value))
                }
                Ok(_) => Line::Text(line),
                Err(_) => Line::Broken(line),
            },
            _ => Line::Text(line),
        });
        self.partial.clear();
        self.is_too_long = false;
    }
}
