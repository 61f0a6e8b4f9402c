//! Columns that line up, Japanese names included. No borders: box lines drift in Japanese terminals.

use std::fmt;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::style;

/// The columns that `text` takes on a terminal, leaving out its colours.
pub fn width(text: &str) -> usize {
    anstream::adapter::strip_str(text).map(UnicodeWidthStr::width).sum()
}

/// `text` with spaces after it, up to `columns`.
pub fn pad(text: &str, columns: usize) -> String {
    format!("{text}{}", " ".repeat(columns.saturating_sub(width(text))))
}

/// Uncoloured `text`, cut to `columns` with `..` at the end if it is wider.
pub fn clip(text: &str, columns: usize) -> String {
    if text.width() <= columns {
        return text.into();
    }
    let mut used = 2;
    let fits = |letter: &char| {
        used += letter.width().unwrap_or(0);
        used <= columns
    };
    text.chars().take_while(fits).chain("..".chars()).collect()
}

#[derive(Default)]
pub struct Table {
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(headings: &[&str]) -> Self {
        Self { rows: vec![headings.iter().map(style::heading).collect()] }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().collect());
    }

    /// Cuts the last column, which must be uncoloured, so that the table fits `columns`.
    pub fn fit(mut self, columns: usize) -> Self {
        const LEAST: usize = 12;
        let last = self.rows.iter().map(Vec::len).max().unwrap_or(1) - 1;
        let widest = |column| {
            self.rows
                .iter()
                .flat_map(|row| row.get(column))
                .map(|cell: &String| width(cell) + 2)
                .max()
        };
        let room = columns.saturating_sub((0..last).filter_map(widest).sum()).max(LEAST);
        for cell in self.rows.iter_mut().filter_map(|row| row.get_mut(last)) {
            if width(cell) > room {
                *cell = clip(cell, room);
            }
        }
        self
    }
}

impl fmt::Display for Table {
    /// Every row ends with a newline.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut widths = Vec::new();
        for row in &self.rows {
            widths.resize(widths.len().max(row.len()), 0);
            for (widest, cell) in widths.iter_mut().zip(row) {
                *widest = width(cell).max(*widest);
            }
        }
        for row in &self.rows {
            let line: String =
                row.iter().zip(&widths).map(|(cell, wide)| pad(cell, wide + 2)).collect();
            writeln!(f, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn japanese_names_line_up() {
        let mut table = Table::default();
        table.row(["記事".into(), "1".into()]);
        table.row(["abc".into(), "2".into()]);
        assert_eq!(table.to_string(), "記事  1\nabc   2\n");
        assert_eq!(clip("記事生成", 7), "記事..");
    }
}
