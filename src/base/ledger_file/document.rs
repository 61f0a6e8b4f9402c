//! Finds the rows in a JSON value: in a list, in a wrapper such as `{"posts": [...]}`, or keyed by
//! id, date or platform.

use std::rc::Rc;

use offpeak_core::model::input::InputError;
use offpeak_core::model::text::json::{self, Entry, RawValue};
use offpeak_core::model::text::{LineCounter, label, quoted};

use super::cell::Cell;
use super::columns::{self, Column, ColumnIndexes};
use super::fields::{self, Field};
use super::row::Row;
use super::status::{self, PostStatus, RowStatus};
use super::when::parse_when;
use super::{Reading, RowVisitor};

/// Names for a list of rows that say nothing about them.
const LISTS: &str = "posts items entries records rows history data results log logs ledger tweets \
    articles videos uploads publications posted published 投稿 記事 履歴 投稿履歴";
/// Names for what a wrapper says about itself.
const METADATA: &str = "meta metadata stats statistics summary settings config version schema";
const MAX_DEPTH: u8 = 8;
/// No id, source or date is longer. A longer key would be copied to each row below it.
const KEY_BYTES: usize = 2000;

#[derive(Clone, Copy, PartialEq)]
pub enum Position {
    /// The file's only value.
    Whole,
    /// In a list, or on a line among others.
    Listed,
    /// The value of a key.
    Keyed,
    /// The value of a key that names a list of rows.
    Collection,
}

/// The values that a row inherits from the objects that contain it.
#[derive(Clone, Default)]
struct Inherited {
    platform: String,
    account: String,
    date: String,
    /// The key that belongs to this row alone.
    key: String,
    /// The key of a list that is named for neither a platform, a date nor a status.
    group: String,
    not_posted: Option<String>,
    depth: u8,
}

pub struct Rows<'r> {
    reading: &'r Reading<'r>,
    /// What the last object's names meant, since the next nearly always has the same.
    last: Option<(Vec<String>, Rc<ColumnIndexes>)>,
}

/// A value that is being searched.
struct Source<'j, 'v, 'w, E> {
    text: &'j str,
    lines: LineCounter<'j>,
    visit: &'v mut RowVisitor<'w, E>,
}

impl<E> Source<'_, '_, '_, E> {
    fn visit(&mut self, raw: &RawValue, row: Result<Row<'_>, InputError>) -> Result<(), E> {
        (self.visit)(self.lines.line_at(json::span(self.text, raw).start), row)
    }
}

pub fn bare_value() -> InputError {
    InputError::new("this entry is not an object, so it lacks a date or an id")
        .with_hint(r#"write each use like {"published_at": "2026-09-02", "id": "a"}"#)
}

fn is_time(raw: &RawValue) -> bool {
    json::scalar(raw).is_some_and(|text| text.len() < 60 && parse_when(&text).is_ok())
}

/// A long number is more often an id than a time.
fn is_dated(key: &str) -> bool {
    let is_number = key.bytes().all(|byte| byte.is_ascii_digit());
    (!is_number || key.len() == 8 && key.starts_with("20")) && parse_when(key).is_ok()
}

fn is_nested(raw: &RawValue) -> bool {
    json::is_object(raw) || json::is_array(raw)
}

fn is_list_of_objects(raw: &RawValue) -> bool {
    raw.get().strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with('{'))
}

/// The entries of the first object in a list.
fn first_object(raw: &RawValue) -> Option<Vec<Entry<'_>>> {
    is_list_of_objects(raw).then(|| json::entries(json::items(raw)?.first()?))?
}

fn is_metadata(name: &str) -> bool {
    name.starts_with('$') || label::is_in(&label::key(name), METADATA)
}

/// `{"my-post": "2026-09-02"}`, unlike `{"updated_at": "2026-09-02"}`.
fn is_id_with_date(entry: &Entry) -> bool {
    const TIMES: &str = "at on date time timestamp ts created updated posted published run";
    is_time(entry.value)
        && label::words(&entry.name).last().is_some_and(|last| !label::is_in(last, TIMES))
}

impl<'r> Rows<'r> {
    pub fn new(reading: &'r Reading<'r>) -> Self {
        Self { reading, last: None }
    }

    /// Visits the rows in `text`, which begins on `line`.
    pub fn each<E>(
        &mut self,
        line: u64,
        text: &str,
        position: Position,
        visit: &mut RowVisitor<'_, E>,
    ) -> Result<(), E> {
        let mut lines = LineCounter::new(text, line);
        match json::parse(text) {
            Ok(raw) => {
                self.value(raw, position, &Inherited::default(), &mut Source { text, lines, visit })
            }
            Err(json::SyntaxError { offset, error }) => {
                let column = text[..offset].chars().rev().take_while(|it| *it != '\n').count() + 1;
                let message = format!("it is not JSON: {} (see column {column})", error.message);
                visit(lines.line_at(offset), Err(InputError { message, ..error }))
            }
        }
    }

    fn places(&mut self, fields: &[Field]) -> Rc<ColumnIndexes> {
        if let Some((names, places)) = &self.last
            && names.iter().eq(fields.iter().map(|field| &*field.name))
        {
            return places.clone();
        }
        let names = fields::names(fields);
        let places = Rc::new(ColumnIndexes::new(&names, &self.reading.columns));
        self.last = Some((names.into_iter().map(String::from).collect(), places.clone()));
        places
    }

    fn value<E>(
        &mut self,
        raw: &RawValue,
        position: Position,
        outer: &Inherited,
        source: &mut Source<E>,
    ) -> Result<(), E> {
        if outer.depth > MAX_DEPTH {
            return source.visit(raw, Err(InputError::new("the rows are nested too deeply")));
        }
        if let Some(items) = json::items(raw) {
            // One key cannot be the id of several posts.
            let key = if items.len() == 1 { outer.key.clone() } else { String::new() };
            let outer = Inherited { key, depth: outer.depth + 1, ..outer.clone() };
            return items
                .iter()
                .try_for_each(|it| self.value(it, Position::Listed, &outer, source));
        }
        let Some(entries) = json::entries(raw) else { return self.scalar(raw, outer, source) };
        if entries.is_empty() && position != Position::Listed {
            return Ok(());
        }
        let mut fields = fields::flatten(&entries);
        let named = [("key", &outer.key), ("group", &outer.group)].into_iter();
        let named = named.filter(|(name, text)| !text.is_empty() && self.reading.names(name));
        let own = fields.len();
        fields.extend(named.map(|(name, text)| Field::text(name, text)));
        let places = self.places(&fields);
        match self.holds_rows(&entries, &places, own, position) {
            true => self.wrapper(&entries, position, outer, source),
            false => source.visit(raw, self.row(&fields, &places, outer)),
        }
    }

    /// Whether an object is a wrapper or a map of rows, and not one row.
    fn holds_rows(
        &self,
        entries: &[Entry],
        places: &ColumnIndexes,
        own: usize,
        position: Position,
    ) -> bool {
        let has = |column| places.of(column).is_some_and(|place| place < own);
        let (has_date, has_name) =
            (has(Column::PublishedAt), has(Column::Id) || has(Column::Source));
        if has_date && has_name && position != Position::Whole {
            return false;
        }
        let is_list = |entry: &Entry| {
            let key = label::key(&entry.name);
            match (json::is_array(entry.value), has_date && has_name) {
                (true, true) => key == "posts" && is_list_of_objects(entry.value),
                (true, false) if has_date || has_name => {
                    label::is_in(&key, LISTS)
                        && is_list_of_objects(entry.value)
                        && (!has_name || position == Position::Whole)
                }
                (true, false) => label::is_in(&key, LISTS),
                (false, is_row) => {
                    !is_row
                        && position == Position::Whole
                        && json::is_object(entry.value)
                        && label::is_in(&key, LISTS)
                }
            }
        };
        if entries.iter().any(is_list) {
            return true;
        }
        // With no id, the whole file cannot be one row.
        if has_date && position != Position::Whole || has_name || position == Position::Listed {
            return false;
        }
        let is_surely_rows = |entry: &Entry| {
            is_dated(&entry.name)
                || is_nested(entry.value) && self.reading.is_platform(&entry.name)
                || position != Position::Keyed
                    && first_object(entry.value)
                        .is_some_and(|row| row.iter().any(|it| is_time(it.value)))
        };
        let data = || entries.iter().filter(|entry| !is_metadata(&entry.name));
        let rows = data().filter(|it| is_nested(it.value) || is_id_with_date(it)).count();
        !has_date && rows * 2 > data().count() || entries.iter().any(is_surely_rows)
    }

    fn wrapper<E>(
        &mut self,
        entries: &[Entry],
        position: Position,
        outer: &Inherited,
        source: &mut Source<E>,
    ) -> Result<(), E> {
        let is_quota = |it: &Entry| is_nested(it.value) && self.reading.is_platform(&it.name);
        let by_platform = entries.iter().any(is_quota);
        let is_list = |it: &Entry| {
            is_list_of_objects(it.value)
                || is_nested(it.value) && label::is_in(&label::key(&it.name), LISTS)
        };
        let lists = entries.iter().filter(|it| is_list(it) && !is_metadata(&it.name)).count();
        let is_map = lists == 0 && !by_platform;
        let data = || entries.iter().filter(|entry| !is_metadata(&entry.name));
        let has_bare_rows =
            is_map && data().filter(|it| is_id_with_date(it)).count() * 2 > data().count();
        let outer = match self.inherited(entries, position, outer) {
            Ok(outer) => outer,
            Err(error) => return source.visit(entries[0].raw_name, Err(error)),
        };
        for entry in data() {
            let (name, key) = (&*entry.name, label::key(&entry.name));
            if name.len() > KEY_BYTES {
                source
                    .visit(entry.raw_name, Err(InputError::new("the key is too long for an id")))?;
                continue;
            }
            let (mut inner, mut position) = (outer.clone(), Position::Collection);
            let says = status::status(name, &self.reading.statuses);
            if is_dated(name) {
                (inner.date, position) = (name.into(), Position::Keyed);
                inner.key = if json::is_array(entry.value) { String::new() } else { name.into() };
            } else if !is_nested(entry.value) {
                if !(has_bare_rows || is_map && is_id_with_date(entry)) {
                    continue;
                }
                inner.key = name.into();
            } else if label::is_in(&key, LISTS) || says == PostStatus::Posted && !is_map {
                inner.key.clear();
            } else if matches!(says, PostStatus::Failed | PostStatus::Withdrawn) && !is_map {
                inner.not_posted = Some(format!("it is under {}", quoted(name)));
            } else if by_platform {
                inner.platform = name.into();
            } else if is_map {
                (inner.key, position) = (name.into(), Position::Keyed);
                inner.group = if outer.key.is_empty() { name.into() } else { outer.key.clone() };
                if matches!(says, PostStatus::Failed | PostStatus::Withdrawn)
                    && key.parse::<u64>().is_err()
                {
                    inner.not_posted = Some(format!("it is under {}", quoted(name)));
                }
            } else if !is_list(entry) && !holds_objects(entry.value) {
                // Beside the lists, such as `tags` or `last_run`.
                continue;
            } else if lists == 1 && is_list(entry)
                || self.reading.names("group")
                || name.starts_with(char::is_numeric)
            {
                inner.group = name.into();
            } else {
                let message =
                    format!("it is unclear whether the rows under {} were posted", quoted(name));
                let hint = "say so with `--status NAME=yes` or `--status NAME=no`, or say what such \
                            names are, as in `--column account=group`";
                source.visit(entry.raw_name, Err(InputError::new(message).with_hint(hint)))?;
                continue;
            }
            self.value(entry.value, position, &inner, source)?;
        }
        Ok(())
    }

    /// `outer`, with what a wrapper's own plain values say about the rows in it.
    fn inherited(
        &mut self,
        entries: &[Entry],
        position: Position,
        outer: &Inherited,
    ) -> Result<Inherited, InputError> {
        // The date and the status at the top of a file are those of the program that wrote it.
        let is_of_rows = |name: &str| {
            position != Position::Whole
                || label::is_in(&label::key(name), "platform account dryrun")
                || self.reading.names(name)
        };
        let plain = entries.iter().filter(|entry| {
            !is_nested(entry.value)
                && entry.value.get().len() <= KEY_BYTES
                && is_of_rows(&entry.name)
        });
        let plain = plain.filter(|entry| !is_dated(&entry.name));
        let fields: Vec<_> = plain.map(|it| Field::new(it.name.clone(), it.value)).collect();
        let places = self.places(&fields);
        let row = Row::new(&places, fields.len(), |place| fields[place].cell(), self.reading)?;
        let or = |own: &str, outer: &str| if own.is_empty() { outer } else { own }.to_owned();
        Ok(Inherited {
            platform: or(row.platform, &outer.platform),
            account: or(row.account, &outer.account),
            date: or(row.published_at, &outer.date),
            not_posted: match row.standing {
                RowStatus::Counts => outer.not_posted.clone(),
                RowStatus::NotPosted(why) => Some(why),
                RowStatus::Unclear(error) => return Err(error),
            },
            depth: outer.depth + 1,
            ..outer.clone()
        })
    }

    /// The value in `"my-post": "2026-09-02"`, `"2026-09-02": "my-post"` or `"2026-09-02": true`.
    fn scalar<E>(
        &mut self,
        raw: &RawValue,
        outer: &Inherited,
        source: &mut Source<E>,
    ) -> Result<(), E> {
        let Some(text) = json::scalar(raw) else { return Ok(()) };
        let name = match () {
            () if self.reading.names("value") => "value",
            () if outer.date.is_empty() && (outer.key.is_empty() || outer.not_posted.is_some()) => {
                let standing = outer.not_posted.clone().map(RowStatus::NotPosted);
                let row = standing.map(|standing| Row { standing, ..Row::EMPTY });
                return source.visit(raw, row.ok_or_else(bare_value));
            }
            () if outer.date.is_empty() => "published_at",
            () if text.len() < 3 && text.parse::<u8>().is_ok() && !outer.key.is_empty() => {
                let error = InputError::new(format!("{} may be an id or a count", quoted(&text)));
                let hint = "say which, with `--column id=value` or `--column cost=value`";
                return source.visit(raw, Err(error.with_hint(hint)));
            }
            () if text.contains("://") => "source",
            () if text.parse::<u64>().is_ok() => "id",
            () if status::status(&text, &self.reading.statuses) != PostStatus::Unknown => "status",
            () => "id",
        };
        let fields = [Field::new(name.into(), raw), Field::text("key", &outer.key)];
        let places = self.places(&fields);
        source.visit(raw, self.row(&fields, &places, outer))
    }

    fn row<'a>(
        &self,
        fields: &'a [Field],
        places: &ColumnIndexes,
        outer: &'a Inherited,
    ) -> Result<Row<'a>, InputError> {
        self.reading.note_found(places);
        let mut row = Row::new(places, fields.len(), |place| fields[place].cell(), self.reading)?;
        let inherited = [
            (&mut row.platform, &outer.platform),
            (&mut row.account, &outer.account),
            (&mut row.published_at, &outer.date),
        ];
        for (cell, outer) in inherited.into_iter().filter(|(cell, _)| cell.is_empty()) {
            *cell = outer;
        }
        let is_named = self.reading.is_named(Column::Id) || self.reading.is_named(Column::Source);
        if !places.has_name() && !is_named {
            *(if outer.key.contains("://") { &mut row.source } else { &mut row.id }) = &outer.key;
        }
        let has_date = places.has_date() || !row.published_at.is_empty();
        let has_name = places.has_name() || !row.id.is_empty() || !row.source.is_empty();
        if let Some(why) = &outer.not_posted {
            row.standing = RowStatus::NotPosted(why.clone());
        } else if row.standing == RowStatus::Counts && !(has_date && has_name) {
            let plain = fields.iter().filter(|field| !matches!(field.cell(), Cell::Nested));
            let names: Vec<_> = plain.map(|field| &*field.name).collect();
            let error = columns::missing(&names, has_date, has_name);
            let message = format!("the row has {}", error.message);
            row.standing = RowStatus::Unclear(InputError { message, ..error });
        }
        Ok(row)
    }
}

/// Whether a value is a map of rows.
fn holds_objects(raw: &RawValue) -> bool {
    let entries = json::entries(raw).unwrap_or_default();
    let is_row = |entry: &Entry| {
        json::entries(entry.value).is_some_and(|row| row.iter().any(|it| is_time(it.value)))
    };
    entries.first().is_some_and(is_row)
}
