//! Syntax errors, and the valid part of a file that has some.
//!
//! After one error a parser can only guess, and blames good lines. So each bad line is blanked
//! and the text is parsed again, which also lets the keys of every other line be checked.

use std::ops::Range;

use offpeak_core::model::input::InputError;
use toml::de::DeTable;

use super::problem::Problem;
use super::redact;
use super::syntax::{Statement, is_header, statements};

/// The most text that is parsed again in all, and the most times.
const EFFORT_BYTES: usize = 4 << 20;
const ROUNDS: usize = 100;

/// The errors in `text`, and a valid text that has everything else at the same offsets.
pub fn recover(text: &str) -> (Vec<Problem>, String) {
    let (mut problems, mut valid) = (Vec::new(), text.to_owned());
    for _ in 0..(EFFORT_BYTES / text.len().max(1)).min(ROUNDS) {
        let Some((span, message)) = errors(&valid).into_iter().next() else {
            return (problems, valid);
        };
        let line = line_at(&valid, span.start);
        let statement = statements(&valid).find(|it| it.span.end >= line.start);
        let unclosed = statement.as_ref().and_then(|statement| statement.unclosed);
        let (problem, mut bad) = match unclosed.filter(|open| *open < line.start) {
            Some(open) => {
                let error =
                    InputError::new(format!("this `{}` is never closed", &valid[open..=open]));
                let start = line_at(&valid, open).start;
                let end = if span.start + 1 >= valid.len() { valid.len() } else { line.start };
                let problem =
                    Problem::new(open..open + 1, error.with_hint("close it where the value ends"));
                (problem, start..end)
            }
            None => {
                let end = match is_header(&valid[line.clone()]) {
                    // The keys below would fall into the table above.
                    true => end_of_table(&valid, line.end),
                    false => line.end,
                };
                (explained(span, &message, &valid[line.clone()]), line.start..end)
            }
        };
        // What is left of a value of several lines would be read as keys, and quoted in errors.
        match statement {
            Some(Statement { span, unclosed: None }) => {
                bad = span.start.min(bad.start)..span.end.max(bad.end);
            }
            Some(Statement { span, .. }) if !redact::has_plain_key(&valid[span.clone()]) => {
                bad = span.start..end_of_table(&valid, bad.end.saturating_sub(1)).max(bad.end);
            }
            _ => {}
        }
        problems.push(problem.syntax(may_define_names(&valid, bad.start)));
        let blank: String =
            valid[bad.clone()].bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' }).collect();
        if valid[bad.clone()] == blank {
            return (problems, String::new());
        }
        valid.replace_range(bad, &blank);
    }

    // Too many to take one at a time: the first error of each line stands, guess or not.
    let (rest, mut next_line) = (errors(&valid), 0);
    if rest.is_empty() {
        return (problems, valid);
    }
    for (span, message) in rest {
        if span.start >= next_line {
            let line = line_at(&valid, span.start);
            next_line = line.end + 1;
            problems.push(explained(span, &message, &valid[line]).syntax(true));
        }
    }
    (problems, String::new())
}

/// In the order of the text. Each costs memory, so a very large file is told only one.
fn errors(text: &str) -> Vec<(Range<usize>, String)> {
    let errors = match text.len() <= EFFORT_BYTES {
        true => DeTable::parse_recoverable(text).1,
        false => DeTable::parse(text).err().into_iter().collect(),
    };
    let placed = |error: &toml::de::Error| (error.span().unwrap_or(0..0), error.message().into());
    let mut errors: Vec<_> = errors.iter().map(placed).collect();
    errors.sort_by_key(|(span, _)| span.start);
    errors
}

fn line_at(text: &str, at: usize) -> Range<usize> {
    let at = text.floor_char_boundary(at);
    let start = text[..at].rfind('\n').map_or(0, |newline| newline + 1);
    start..text[at..].find('\n').map_or(text.len(), |length| at + length)
}

/// Where the next header after `from` begins.
fn end_of_table(text: &str, from: usize) -> usize {
    let from = text.floor_char_boundary(from);
    text[from..].find("\n[").map_or(text.len(), |length| from + length)
}

/// Whether losing the line at `start` could lose a job, a pool or a quota that others name.
fn may_define_names(text: &str, start: usize) -> bool {
    let table =
        text[..start].lines().rfind(|line| is_header(line)).unwrap_or_default().trim_start();
    is_header(&text[start..]) || !(table.starts_with("[jobs.") || table.starts_with("[defaults"))
}

fn explained(span: Range<usize>, message: &str, line: &str) -> Problem {
    Problem::new(span, InputError::new(message).with_hint(hint(message, line)))
}

fn hint(message: &str, line: &str) -> &'static str {
    let value = line.split_once('=').map(|(_, value)| value.trim());
    let is_bare = |value: &str| !value.is_empty() && !value.starts_with(['"', '\'', '[', '{']);
    if message.contains("duplicate") {
        "it is given earlier too: remove or rename one of the two"
    } else if message.contains("escape") || message.contains("unicode value") {
        r"write a backslash as \\, or put the text in 'single quotes'"
    } else if line.contains(['“', '”', '＂', '‘', '’', '「', '」']) {
        r#"close the text with a plain ASCII quote: ""#
    } else if is_header(line) {
        r#"write a table like [jobs.name], or [jobs."any name"]"#
    } else if value.is_some_and(is_bare) {
        r#"put the value in quotes: key = "value""#
    } else if value.is_none_or(str::is_empty) && !line.trim_start().starts_with(['"', '\'']) {
        r#"write each setting as key = "value""#
    } else {
        "check that each quote and bracket is closed, with commas between entries"
    }
}
