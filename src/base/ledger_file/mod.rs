//! Ledgers as files: read as they were really saved, and written so that they read back whole.

mod bookmark;
mod cell;
mod columns;
mod document;
mod fields;
mod json;
pub mod live;
mod reading;
mod row;
mod status;
mod table;
mod text;
mod when;
mod write;

use std::fs::File;
use std::io::{self, BufRead, Read, Seek};
use std::ops::Range;
use std::path::Path;

use offpeak_core::advice::Warning;
use offpeak_core::model::input::InputError;

pub use self::columns::NamedColumn;
pub use self::reading::Reading;
pub use self::row::{Defaults, Meaning, Row};
pub use self::status::StatusWord;
pub use self::when::parse_when;
pub use self::write::{Format, Writer};
use crate::base::files;

/// A file that is open, and can be read from its start more than once.
pub struct LedgerFile {
    name: String,
    file: File,
    encoding: &'static encoding_rs::Encoding,
    layout: Layout,
}

enum Layout {
    Empty,
    Table(table::Header),
    JsonLines,
    /// An array of objects, a single object, or objects that span several lines.
    JsonObjects,
}

/// Is given each row, or what is wrong with it, and the line on which it begins.
type RowVisitor<'a, E> = &'a mut dyn FnMut(u64, Result<Row<'_>, InputError>) -> Result<(), E>;

fn unreadable(error: impl std::fmt::Display) -> InputError {
    InputError::new(format!("the file cannot be read: {error}"))
        .with_hint("give a ledger in CSV, JSON or JSON Lines")
}

impl LedgerFile {
    /// Opens `path`, or stdin for `-`, and works out its encoding and layout.
    pub fn open(path: &Path, reading: &Reading<'_>) -> Result<Self, InputError> {
        let name = if path == "-" { "stdin".into() } else { path.display().to_string() };
        let named = |error: InputError| InputError {
            message: format!("{name}: {}", error.message),
            ..error
        };
        let file = rereadable(path, &name)?;
        let encoding = text::encoding_of(&file).map_err(named)?;
        let layout = layout_of(&file, encoding, reading).map_err(named)?;
        Ok(Self { name, file, encoding, layout })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn assumed_encoding(&self) -> Option<Warning> {
        Warning::assumed_encoding(&self.name, self.encoding)
    }

    /// How many of its bytes have been read, and how many it has.
    pub fn progress(&self) -> (u64, u64) {
        let size = self.file.metadata().map_or(0, |metadata| metadata.len());
        ((&self.file).stream_position().unwrap_or(0), size)
    }

    /// Visits every row that is not empty, holding one at a time in memory.
    pub fn each<E: From<InputError>>(
        &self,
        reading: &Reading<'_>,
        visit: RowVisitor<'_, E>,
    ) -> Result<(), E> {
        self.each_in(0..u64::MAX, reading, visit)
    }

    /// `bytes` begins at the start of the file or of a row. Lines are numbered right only from the former.
    fn each_in<E: From<InputError>>(
        &self,
        bytes: Range<u64>,
        reading: &Reading<'_>,
        visit: RowVisitor<'_, E>,
    ) -> Result<(), E> {
        let has_headings = bytes.start == 0;
        let lines = text::lines(&self.file, bytes, self.encoding).map_err(unreadable)?;
        match &self.layout {
            Layout::Empty => Ok(()),
            Layout::Table(header) => header.each(lines, has_headings, reading, visit),
            Layout::JsonLines => json::each_line(lines, reading, visit),
            Layout::JsonObjects => json::each_object(lines, reading, visit),
        }
    }
}

/// A pipe is copied to a file first, so that the store is never locked while waiting for the pipe's
/// writer. So are the whole lines of a file that has a writer, which may append half of another.
fn rereadable(path: &Path, name: &str) -> Result<File, InputError> {
    let cannot_read = |error: io::Error| {
        InputError::new(format!("cannot read {name}: {error}"))
            .with_hint("check the path and its permissions")
    };
    let mut source: Box<dyn Read> = match path == "-" {
        true => Box::new(io::stdin()),
        false => match File::open(path).map_err(cannot_read)? {
            pipe if !pipe.metadata().map_err(cannot_read)?.is_file() => Box::new(pipe),
            file => match files::await_line_end(&file, path)? {
                Some(length) => Box::new(file.take(length)),
                None => return Ok(file),
            },
        },
    };
    let mut copy = tempfile::tempfile().map_err(cannot_read)?;
    io::copy(&mut source, &mut copy).map_err(cannot_read)?;
    Ok(copy)
}

fn layout_of(
    file: &File,
    encoding: &'static encoding_rs::Encoding,
    reading: &Reading<'_>,
) -> Result<Layout, InputError> {
    const ROOM_FOR_A_TITLE: usize = 50;
    let numbered = (1..).zip(text::lines(file, 0..u64::MAX, encoding).map_err(unreadable)?.lines());
    let filled =
        numbered.filter(|(_, line)| !line.as_ref().is_ok_and(|line| line.trim().is_empty()));
    let head: Vec<(u64, String)> = filled
        .take(ROOM_FOR_A_TITLE)
        .map(|(number, line)| line.map(|line| (number, line)).map_err(unreadable))
        .collect::<Result<_, _>>()?;
    let mut meant = head.iter().map(|(_, line)| line.trim()).filter(|line| !json::is_comment(line));
    let first = meant.next().unwrap_or_default();
    let opens_array = first
        .strip_prefix('[')
        .is_some_and(|rest| rest.is_empty() || rest.trim_start().starts_with(['{', '[', ']', '"']));
    let has_object_a_line = !first.ends_with(['{', '[', ':'])
        && meant.next().is_some_and(|next| !next.starts_with(['"', '}', ']']));
    Ok(match first {
        "" => Layout::Empty,
        _ if first.starts_with('{') && has_object_a_line => Layout::JsonLines,
        _ if first.starts_with('{') || opens_array => Layout::JsonObjects,
        _ => Layout::Table(table::Header::find(&head, reading)?),
    })
}
