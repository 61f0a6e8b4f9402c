//! Sentences that fit a terminal.

use offpeak_core::text::printable;

use super::table;

pub const COLUMNS: usize = 80;

/// Breaks lines between words, but not inside backticks, whose text is there to be copied.
pub fn wrapped(text: &str, first: &str, later: &str) -> String {
    let text = printable(text);
    let mut is_quoted = false;
    let words = text.split(|letter| {
        is_quoted ^= letter == '`';
        letter == ' ' && !is_quoted
    });
    let mut lines: Vec<String> = Vec::new();
    for word in words {
        match lines.last_mut() {
            Some(line) if table::width(line) + table::width(word) < COLUMNS => {
                *line += &format!(" {word}")
            }
            Some(_) => lines.push(format!("{later}{word}")),
            None => lines.push(format!("{first}{word}")),
        }
    }
    lines.join("\n") + "\n"
}
