//! A ledger in JSON, cut into values that are read one at a time.

use std::io::BufRead;

use offpeak_core::model::input::InputError;

use super::document::{Position, Rows, bare_value};
use super::{Reading, RowVisitor, unreadable};

pub fn is_comment(line: &str) -> bool {
    line.starts_with("//") || line.starts_with("# ")
}

/// One object on each line. An invalid line does not affect the others.
pub fn each_line<E: From<InputError>>(
    text: impl BufRead,
    reading: &Reading<'_>,
    mut visit: RowVisitor<'_, E>,
) -> Result<(), E> {
    let mut rows = Rows::new(reading);
    for (number, line) in (1..).zip(text.lines()) {
        let line = line.map_err(unreadable)?;
        let line = line.trim_start_matches('\u{feff}').trim().trim_end_matches(',');
        if !line.is_empty() && !is_comment(line) {
            rows.each(number, line, Position::Listed, &mut visit)?;
        }
    }
    Ok(())
}

/// Objects laid out in any way, in an array or not, found by their braces.
pub fn each_object<E: From<InputError>>(
    text: impl BufRead,
    reading: &Reading<'_>,
    mut visit: RowVisitor<'_, E>,
) -> Result<(), E> {
    let (mut rows, mut position) = (Rows::new(reading), Position::Whole);
    let (mut object, mut began, mut depth) = (String::new(), 0, 0_u64);
    for (number, line) in (1..).zip(text.lines()) {
        let line = line.map_err(unreadable)?;
        let line = if is_comment(line.trim()) { "" } else { &line };
        let (mut in_string, mut escaped) = (false, false);
        for letter in line.chars().chain(['\n']) {
            if depth == 0 && letter != '{' {
                position = if letter == '[' { Position::Listed } else { position };
                if letter.is_whitespace() || "[],".contains(letter) {
                    continue;
                }
                visit(number, Err(bare_value()))?;
                break;
            }
            began = if depth == 0 { number } else { began };
            object.push(letter);
            match letter {
                _ if escaped => escaped = false,
                '\\' => escaped = in_string,
                '"' => in_string = !in_string,
                '{' if !in_string => depth += 1,
                '}' if !in_string => depth -= 1,
                _ => {}
            }
            if depth == 0 {
                rows.each(began, &std::mem::take(&mut object), position, &mut visit)?;
                position = Position::Listed;
            }
        }
    }
    let open = InputError::new("an object opens here and never closes")
        .with_hint("close each quote and brace; the file may have been cut short");
    match depth {
        0 => Ok(()),
        _ => visit(began, Err(open)),
    }
}
