//! Writing a ledger, one row at a time.

use std::io::{self, Write};

use offpeak_core::model::amount::Amount;
use offpeak_core::model::card::State;
use offpeak_core::quota::Exported;

use super::cell;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Csv,
    /// CSV with the byte-order mark and CRLF that Excel needs to read Japanese
    Excel,
    /// One JSON object on each line
    Jsonl,
    /// One JSON array
    Json,
}

const HEADINGS: [&str; 7] =
    ["platform", "account", "published_at", "id", "source", "cost", "state"];

#[derive(serde::Serialize)]
struct Line<'a> {
    platform: &'a str,
    account: Option<&'a str>,
    published_at: String,
    id: Option<&'a str>,
    source: Option<&'a str>,
    cost: Amount,
    state: State,
}

/// Writes nothing until its first row or its end, so that an early error leaves no half a ledger.
pub struct Writer<W> {
    out: W,
    format: Format,
    is_empty: bool,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W, format: Format) -> Self {
        Self { out, format, is_empty: true }
    }

    fn begin(&mut self) -> io::Result<()> {
        match self.format {
            Format::Csv => self.cells(HEADINGS),
            Format::Excel => {
                self.out.write_all("\u{feff}".as_bytes()).and_then(|()| self.cells(HEADINGS))
            }
            Format::Jsonl => Ok(()),
            Format::Json => self.out.write_all(b"[\n"),
        }
    }

    fn cells(&mut self, cells: [&str; 7]) -> io::Result<()> {
        for (index, text) in cells.into_iter().map(cell::guard).enumerate() {
            let separator = if index == 0 { "" } else { "," };
            // A spreadsheet whose separator is `;` would split a bare cell there.
            match text.contains([',', ';', '"']) {
                true => write!(self.out, "{separator}\"{}\"", text.replace('"', "\"\""))?,
                false => write!(self.out, "{separator}{text}")?,
            }
        }
        self.out.write_all(if self.format == Format::Excel { b"\r\n" } else { b"\n" })
    }

    pub fn write(&mut self, Exported { to, spent, state, zone }: Exported<'_>) -> io::Result<()> {
        let source = spent.source.as_ref().map(|source| source.as_str());
        let line = Line {
            platform: to.quota.as_str(),
            account: to.account.as_ref().map(|account| account.as_str()),
            // To the microsecond, so that it reads back as the same instant.
            published_at: spent
                .at
                .display_with_offset(zone.rules().to_offset(spent.at))
                .to_string(),
            // Use that came with no id is kept under its source.
            id: Some(spent.id.as_str()).filter(|id| Some(*id) != source),
            source,
            cost: spent.cost.amount(),
            state,
        };
        let is_first = std::mem::take(&mut self.is_empty);
        if is_first {
            self.begin()?;
        }
        match self.format {
            Format::Csv | Format::Excel => self.cells([
                line.platform,
                line.account.unwrap_or_default(),
                &line.published_at,
                line.id.unwrap_or_default(),
                line.source.unwrap_or_default(),
                &line.cost.plain(),
                state.as_str(),
            ]),
            Format::Jsonl => {
                serde_json::to_writer(&mut self.out, &line)?;
                self.out.write_all(b"\n")
            }
            Format::Json => {
                self.out.write_all(if is_first { b"" } else { b",\n" })?;
                Ok(serde_json::to_writer(&mut self.out, &line)?)
            }
        }
    }

    pub fn finish(mut self) -> io::Result<()> {
        if self.is_empty {
            self.begin()?;
        }
        self.out.write_all(if self.format == Format::Json { b"\n]\n" } else { b"" })
    }
}
