//! As much of a terminal as spinners and progress bars need.
//!
//! It keeps more than a terminal would: text is lost only when other text takes its place.

use std::ops::Range;

use anstyle_parse::{DefaultCharAccumulator, Params, Parser, Perform};
use offpeak_core::agent::Voice;

use super::style::Style;

/// The cursor reaches no line further from the end than this.
const HEIGHT: usize = 100;

#[derive(Default)]
pub struct Line {
    /// It has no control character but tabs.
    pub text: String,
    pub voice: Voice,
    /// The offset at which each style begins.
    styles: Vec<(usize, Style)>,
}

/// Text of one look.
pub struct Piece<'a> {
    pub text: &'a str,
    pub style: Style,
    pub is_hit: bool,
}

impl Line {
    /// The `part` of it, cut wherever a style or one of the `hits` begins or ends. The hits are in
    /// order, and do not overlap.
    pub fn pieces<'a>(
        &'a self,
        part: Range<usize>,
        hits: &'a [Range<usize>],
    ) -> impl Iterator<Item = Piece<'a>> {
        let mut at = part.start;
        std::iter::from_fn(move || {
            let (begun, to_come) =
                self.styles.split_at(self.styles.partition_point(|it| it.0 <= at));
            let hit = hits.get(hits.partition_point(|hit| hit.end <= at));
            let is_hit = hit.is_some_and(|hit| hit.start <= at);
            let edge = hit.map(|hit| if is_hit { hit.end } else { hit.start });
            let end =
                to_come.first().map(|it| it.0).into_iter().chain(edge).fold(part.end, usize::min);
            let text = &self.text[std::mem::replace(&mut at, end)..end];
            let style = begun.last().map(|it| it.1).unwrap_or_default();
            (!text.is_empty()).then_some(Piece { text, style, is_hit })
        })
    }

    fn truncate(&mut self, length: usize) {
        self.text.truncate(length);
        self.styles.truncate(self.styles.partition_point(|(start, _)| *start < length));
    }

    fn push(&mut self, text: &str, style: Style) {
        if self.styles.last().map(|it| it.1).unwrap_or_default() != style {
            self.styles.push((self.text.len(), style));
        }
        self.text.push_str(text);
    }
}

#[derive(Default)]
pub struct Screen {
    lines: Vec<Line>,
    row: usize,
    /// The offset in its line. The next text replaces all that follows it.
    cursor: usize,
    /// Whether the last line was erased. It stays, unless the cursor goes up to draw again.
    is_erased: bool,
    style: Style,
}

impl Screen {
    /// Takes one line, with its end if it has one. An escape left open spoils only that line.
    pub fn feed(&mut self, line: &str, voice: Voice) {
        if self.row == self.lines.len() {
            self.lines.push(Line { voice, ..Line::default() });
        }
        let text = line.strip_suffix('\n').unwrap_or(line);
        if text.contains(char::is_control) {
            let mut parser = Parser::<DefaultCharAccumulator>::new();
            text.bytes().for_each(|byte| parser.advance(self, byte));
        } else if !text.is_empty() {
            self.write(text);
        }
        self.go_to(self.row + 1);
    }

    pub fn finish(mut self) -> Vec<Line> {
        while self.lines.len() > self.row && self.lines.pop_if(|it| it.text.is_empty()).is_some() {}
        self.lines
    }

    fn write(&mut self, text: &str) {
        let line = &mut self.lines[self.row];
        line.truncate(self.cursor);
        line.push(text, self.style);
        (self.cursor, self.is_erased) = (line.text.len(), false);
    }

    fn go_to(&mut self, row: usize) {
        (self.row, self.cursor, self.is_erased) = (row, 0, false);
    }

    fn go_left(&mut self, letters: usize) {
        let mut before = self.lines[self.row].text[..self.cursor].char_indices();
        self.cursor = before.nth_back(letters - 1).map_or(0, |(offset, _)| offset);
    }

    fn go_up(&mut self, rows: usize) {
        if self.is_erased {
            self.lines[self.row].truncate(self.cursor);
        }
        self.go_to(self.row.saturating_sub(rows).max(self.lines.len().saturating_sub(HEIGHT)));
    }

    fn erase_after_cursor(&mut self) {
        match self.row + 1 == self.lines.len() {
            true => self.is_erased = true,
            false => self.lines[self.row].truncate(self.cursor),
        }
    }
}

impl Perform for Screen {
    fn print(&mut self, letter: char) {
        if !letter.is_control() {
            self.write(letter.encode_utf8(&mut [0; 4]));
        }
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\t' => self.write("\t"),
            b'\r' => self.cursor = 0,
            0x08 => self.go_left(1),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, params: &Params, intermediates: &[u8], _: bool, action: u8) {
        let first = params.iter().flatten().next().map_or(0, |first| usize::from(*first));
        let count = first.max(1);
        match action {
            _ if !intermediates.is_empty() => {}
            b'm' => self.style.change(params),
            b'A' | b'F' => self.go_up(count),
            b'B' | b'E' => self.go_to((self.row + count).min(self.lines.len() - 1)),
            b'D' => self.go_left(count),
            b'G' if count == 1 => self.cursor = 0,
            b'C' | b'G' if self.cursor == self.lines[self.row].text.len() => self.write(" "),
            b'K' => {
                self.cursor = if first == 0 { self.cursor } else { 0 };
                self.erase_after_cursor();
            }
            b'J' if first == 0 => {
                self.erase_after_cursor();
                self.lines.truncate(self.row + 1);
            }
            _ => {}
        }
    }
}
