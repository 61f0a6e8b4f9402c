//! The values near the top of a YAML document, each with its line. An alias of a list or a table is
//! never expanded, since a small file of those can stand for a huge one.

use std::collections::HashMap;

use yaml_rust2::ScanError;
use yaml_rust2::parser::{Event, Parser};

/// As deep as `on.push.schedule.0.cron`, which is a schedule that is indented too far.
const DEEPEST: usize = 5;
/// Paths and aliases copy text, so longer keys and values are cut.
const MOST_BYTES: usize = 2048;

pub struct Value {
    /// The keys that lead to it, with a number for an item of a list.
    pub path: Vec<String>,
    /// `None` for an alias of a list or a table.
    pub text: Option<String>,
    pub line: usize,
}

/// A list or a table that has begun and not ended.
struct Open {
    is_table: bool,
    /// Its items so far; in a table, both keys and values.
    items: usize,
    key: String,
}

pub fn values(text: &str) -> Result<Vec<Value>, ScanError> {
    let mut parser = Parser::new_from_str(text);
    let (mut values, mut open) = (Vec::new(), Vec::<Open>::new());
    let mut anchors = HashMap::new();
    loop {
        let (event, mark) = parser.next_token()?;
        let begin = |is_table| Open { is_table, items: 0, key: String::new() };
        let scalar = match event {
            Event::DocumentEnd | Event::StreamEnd => return Ok(values),
            Event::Nothing | Event::StreamStart | Event::DocumentStart => continue,
            Event::MappingStart(..) | Event::SequenceStart(..) => {
                open.push(begin(matches!(event, Event::MappingStart(..))));
                continue;
            }
            Event::MappingEnd | Event::SequenceEnd => {
                open.pop();
                open.last_mut().into_iter().for_each(|outer| outer.items += 1);
                continue;
            }
            Event::Scalar(mut text, _, anchor, _) => {
                text.truncate(text.floor_char_boundary(MOST_BYTES));
                anchors.extend((anchor > 0).then(|| (anchor, text.clone())));
                Some(text)
            }
            Event::Alias(anchor) => anchors.get(&anchor).cloned(),
        };
        let step =
            |open: &Open| if open.is_table { open.key.clone() } else { open.items.to_string() };
        let depth = open.len();
        match open.last_mut() {
            Some(table) if table.is_table && table.items % 2 == 0 => {
                table.key = scalar.unwrap_or_default();
                table.key.truncate(table.key.floor_char_boundary(64));
            }
            _ if depth <= DEEPEST => {
                values.push(Value {
                    path: open.iter().map(step).collect(),
                    text: scalar,
                    line: mark.line(),
                });
            }
            _ => {}
        }
        open.last_mut().into_iter().for_each(|inner| inner.items += 1);
    }
}
