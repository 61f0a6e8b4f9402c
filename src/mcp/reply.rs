//! A tool's result: always one JSON object, and small enough for a model's context.

use anstream::adapter::strip_str;
use rmcp::model::CallToolResult;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::base::failure::{Failure, Kind, Result};
use crate::view::View;

/// Claude Code cuts a result at 25,000 tokens.
const MOST_BYTES: usize = 40_000;
/// The part of those that is left for `notes` and `truncated`.
const RESERVED_BYTES: usize = 6_000;
const MOST_NOTES: usize = 10;
const MOST_NOTE_BYTES: usize = 400;

pub struct Reply {
    fields: Map<String, Value>,
    /// What the command line prints on stderr.
    notes: Vec<String>,
    /// Whether a list that is too long loses its start, rather than its end.
    keeps_latest: bool,
}

impl Reply {
    /// What is not an object goes under `items`, as the older protocol revisions require.
    pub fn json(result: impl Serialize) -> Result<Self> {
        let value = serde_json::to_value(result);
        let fields = match value.map_err(|error| Failure::cannot("write the result", error))? {
            Value::Object(fields) => fields,
            Value::Null => Map::new(),
            list => Map::from_iter([("items".into(), list)]),
        };
        Ok(Self { fields, notes: Vec::new(), keeps_latest: false })
    }

    pub fn of(result: &impl View) -> Result<Self> {
        Ok(Self::json(result.json())?.noting(result.notes()))
    }

    pub fn noting(mut self, notes: impl IntoIterator<Item = String>) -> Self {
        self.notes.extend(notes);
        self
    }

    pub fn keeping_latest(self) -> Self {
        Self { keeps_latest: true, ..self }
    }

    fn into_value(mut self) -> Value {
        let most = MOST_BYTES - RESERVED_BYTES;
        let mut truncated = self.shorten_lists(most);
        while size(&self.fields) > most {
            let Some(path) = drop_largest(self.fields.iter_mut()) else { break };
            truncated.insert(path, "too large".into());
        }
        if !truncated.is_empty() {
            self.fields.insert("truncated".into(), truncated.into());
            let advice = "the result is too large, and `truncated` says what is left out; \
                          ask for less, or use the command line";
            self.notes.insert(0, advice.into());
        }
        if !self.notes.is_empty() {
            let notes = self.notes.iter().take(MOST_NOTES);
            self.fields
                .insert("notes".into(), notes.map(|it| plain(it, MOST_NOTE_BYTES)).collect());
        }
        self.fields.into()
    }

    /// Cuts the longest lists until the result fits or each has one item. Gives how many each lost.
    fn shorten_lists(&mut self, most: usize) -> Map<String, Value> {
        let mut bytes = size(&self.fields);
        let mut lists: Vec<_> = (self.fields.iter_mut())
            .filter_map(|(name, value)| Some((name, value.as_array_mut()?, 0_usize)))
            .collect();
        let turn_round = |list: &mut Vec<Value>| {
            if self.keeps_latest {
                list.reverse();
            }
        };
        lists.iter_mut().for_each(|(_, list, _)| turn_round(list));
        while bytes > most {
            let longest = lists.iter_mut().max_by_key(|(_, list, _)| list.len());
            let Some((_, list, lost)) = longest.filter(|(_, list, _)| list.len() > 1) else {
                break;
            };
            bytes -= size(&list.pop()) + 1;
            *lost += 1;
        }
        lists.iter_mut().for_each(|(_, list, _)| turn_round(list));
        let shortened = lists.into_iter().filter(|(.., lost)| *lost > 0);
        shortened.map(|(name, _, lost)| (name.clone(), lost.into())).collect()
    }
}

fn size(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |bytes| bytes.len())
}

/// Makes the largest field null, and gives its path. A card's `data` goes whole, since a part of
/// it could be taken for all of it.
fn drop_largest<'a>(fields: impl Iterator<Item = (&'a String, &'a mut Value)>) -> Option<String> {
    let (name, value) = fields.filter(|(_, it)| !it.is_null()).max_by_key(|(_, it)| size(it))?;
    let inner = match &mut *value {
        _ if name == "data" => None,
        Value::Array(items) => items.first_mut().and_then(Value::as_object_mut),
        other => other.as_object_mut(),
    };
    Some(match inner.and_then(|inner| drop_largest(inner.iter_mut())) {
        Some(path) => format!("{name}.{path}"),
        None => {
            *value = Value::Null;
            name.clone()
        }
    })
}

/// Without colours, and cut to `most` bytes.
fn plain(message: &str, most: usize) -> String {
    let mut plain = strip_str(message).to_string();
    plain.truncate(plain.floor_char_boundary(most));
    plain
}

/// Some clients show a model only the structured content, and some only the text, so both have it all.
pub fn result(reply: Result<Reply>) -> CallToolResult {
    let Failure { kind, message, hint, .. } = match reply {
        Ok(reply) => return CallToolResult::structured(reply.into_value()),
        Err(failure) => failure,
    };
    let (word, next_step) = match kind {
        Kind::Input => ("input", "nothing was changed; correct the arguments, and call again"),
        Kind::NoRoom => (
            "no_room",
            "do not post it or do the work now; `quota_show` says when there is room, and \
             `card_list` where each card stands",
        ),
        Kind::Failed => {
            ("failed", "`status` shows how things stand; if it fails again, tell the user")
        }
        Kind::Store => (
            "store",
            "the store cannot be used, so post nothing; try once more, then tell the user to run \
             `offpeak doctor`",
        ),
    };
    CallToolResult::structured_error(json!({
        "error": plain(&message, RESERVED_BYTES / 2),
        "kind": word,
        "exit_code": kind.status(),
        "next_step": plain(hint.as_deref().unwrap_or(next_step), RESERVED_BYTES / 2),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_longest_lists_are_cut_and_at_the_end_that_matters_less() {
        let numbers = Vec::from_iter(0..50_000);
        let reply = || Reply::json(json!({ "few": [1, 2], "many": numbers })).unwrap();
        let (first, last) = (reply().into_value(), reply().keeping_latest().into_value());
        for cut in [&first, &last] {
            let kept = cut["many"].as_array().unwrap().len();
            assert!(size(cut) <= MOST_BYTES && kept > 5_000);
            assert_eq!(cut["truncated"], json!({ "many": numbers.len() - kept }));
            assert_eq!(cut["few"], json!([1, 2]));
        }
        assert_eq!(first["many"][0], 0);
        assert_eq!(last["many"].as_array().unwrap().last().unwrap(), 49_999);
    }

    #[test]
    fn a_cards_data_is_whole_or_absent() {
        let card = json!({ "id": "a", "data": { "title": "t", "body": "あ".repeat(20_000) } });
        let cut = Reply::json([card]).unwrap().into_value();
        assert_eq!(cut["items"], json!([{ "id": "a", "data": null }]));
        assert_eq!(cut["truncated"], json!({ "items.data": "too large" }));
    }
}
