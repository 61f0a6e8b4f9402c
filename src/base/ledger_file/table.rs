//! A ledger with commas, tabs or semicolons between its cells.

use std::io::{BufRead, Read};

use csv::{ReaderBuilder, StringRecord};
use offpeak_core::model::input::InputError;
use offpeak_core::model::text;

use super::cell::Cell;
use super::columns::{self, ColumnIndexes};
use super::{Reading, Row, RowVisitor, cell, unreadable};

/// As many as a spreadsheet has. A line with more is no row of headings.
const MAX_COLUMNS: usize = 16_384;

/// A row put after the file's last. If it does not arrive, an unclosed quote has consumed it.
const END: &str = "\u{0}end\n";

pub struct Header {
    line: u64,
    separator: u8,
    headings: StringRecord,
    places: ColumnIndexes,
}

fn reader<R: Read>(separator: u8, text: R) -> csv::Reader<R> {
    ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text)
}

/// `a, "b"` is typed for `a,"b"`, and then the quotes are still there.
fn plain(cell: &str) -> &str {
    let padded_quotes = cell.strip_prefix(' ').and_then(|cell| cell.trim().strip_prefix('"'));
    cell::unguard(padded_quotes.and_then(|cell| cell.strip_suffix('"')).unwrap_or(cell))
}

impl Header {
    /// Looks for the row of headings among the first lines, which may also hold a title.
    pub fn find(head: &[(u64, String)], reading: &Reading<'_>) -> Result<Self, InputError> {
        let candidates = head.iter().flat_map(|(line, text)| {
            b",\t;|".iter().filter_map(|&separator| {
                let headings = reader(separator, text.as_bytes()).into_records().next()?.ok()?;
                let names: Vec<_> = headings.iter().take(MAX_COLUMNS).collect();
                let places = ColumnIndexes::new(&names, &reading.columns);
                Some(Self { line: *line, separator, headings, places })
            })
        });
        let mut nearest: Option<Self> = None;
        for header in candidates {
            if header.places.has_date() && header.places.has_name() {
                reading.note_found(&header.places);
                return Ok(header);
            }
            if nearest.as_ref().map_or((0, 1), Self::likeness) < header.likeness() {
                nearest = Some(header);
            }
        }
        let Some(Self { line, places, headings, .. }) = nearest else {
            return Err(InputError::new("there is no row of headings")
                .with_hint("put one first, such as `platform,account,published_at,id`"));
        };
        let names: Vec<_> = headings.iter().take(MAX_COLUMNS).map(str::trim).collect();
        let error = columns::missing(&names, places.has_date(), places.has_name());
        Err(InputError { message: format!("line {line} has {}", error.message), ..error })
    }

    /// How like a row of headings it is: by the columns that are known, then by its words.
    fn likeness(&self) -> (usize, usize) {
        let cells = || self.headings.iter().take(MAX_COLUMNS).map(|cell| text::fold(cell.trim()));
        let is_data = cells().any(|cell| cell.starts_with(|first: char| first.is_ascii_digit()));
        let words = cells().filter(|cell| !is_data && !cell.is_empty()).count();
        (self.places.found(), words)
    }

    pub fn each<E: From<InputError>>(
        &self,
        mut text: impl BufRead,
        has_headings: bool,
        reading: &Reading<'_>,
        visit: RowVisitor<'_, E>,
    ) -> Result<(), E> {
        for _ in 0..if has_headings { self.line } else { 0 } {
            text.skip_until(b'\n').map_err(unreadable)?;
        }
        let mut reader = reader(self.separator, text.chain(END.as_bytes()));
        let mut cells = StringRecord::new();
        while reader.read_record(&mut cells).map_err(unreadable)? {
            // The reader's own start of a record includes the empty lines before it.
            let inner_breaks = cells.as_slice().matches('\n').count() as u64;
            let next_line = self.line + reader.position().line() - inner_breaks;
            if cells.as_slice().ends_with(END) {
                let open = InputError::new("a quote opens here and never closes")
                    .with_hint("close it, or double a quote that is part of the text");
                visit(next_line, Err(open))?;
            } else if !self.is_filler(&cells) {
                visit(next_line - 1, self.row(&cells, reading))?;
            }
        }
        Ok(())
    }

    /// An empty row, a comment, or the headings again where two files were joined.
    fn is_filler(&self, cells: &StringRecord) -> bool {
        let mut filled = cells.iter().map(str::trim).filter(|cell| !cell.is_empty());
        match (filled.next(), filled.next()) {
            (None, _) => true,
            (Some(only), None) => only.starts_with('#') || only == END.trim_end(),
            _ => cells.iter().map(|cell| cell.trim_start_matches('\u{feff}')).eq(&self.headings),
        }
    }

    fn row<'a>(
        &self,
        cells: &'a StringRecord,
        reading: &Reading<'_>,
    ) -> Result<Row<'a>, InputError> {
        if cells.iter().skip(self.headings.len()).any(|cell| !cell.trim().is_empty()) {
            return Err(InputError::new(format!(
                "it has {} cells under {} headings",
                cells.len(),
                self.headings.len()
            ))
            .with_hint("put quotes round a cell that holds the separator"));
        }
        Row::new(&self.places, cells.len(), |place| Cell::Text(plain(&cells[place])), reading)
    }
}
