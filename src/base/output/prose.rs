//! Sentences that fit a terminal.

use offpeak_core::model::text::printable;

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

/// The columns and rows of stdout, if it is a terminal that says.
pub fn terminal_size() -> Option<(usize, usize)> {
    let size = rustix::termios::tcgetwinsize(std::io::stdout()).ok()?;
    (size.ws_col > 0 && size.ws_row > 0).then(|| (size.ws_col.into(), size.ws_row.into()))
}
