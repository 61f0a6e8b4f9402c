//! Decoding, normalising and quoting the text that users write.

mod encoding;
pub mod json;
pub mod label;
mod links;

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

use crate::model::input::InputError;

pub use self::encoding::{decode, decode_lossy, detect_encoding, refuse_binary};
pub use self::links::links;

/// The largest file that is read whole.
pub const MAX_FILE_BYTES: u64 = 16 * 1024 * 1024;

/// The line of each of many offsets, in one pass if they come in order.
pub struct LineCounter<'t> {
    text: &'t str,
    offset: usize,
    line: u64,
}

impl<'t> LineCounter<'t> {
    pub fn new(text: &'t str, first_line: u64) -> Self {
        Self { text, offset: 0, line: first_line }
    }

    pub fn line_at(&mut self, offset: usize) -> u64 {
        let passed = &self.text.as_bytes()[offset.min(self.offset)..offset.max(self.offset)];
        let breaks = passed.iter().filter(|byte| **byte == b'\n').count() as u64;
        self.line = if offset < self.offset { self.line - breaks } else { self.line + breaks };
        self.offset = offset;
        self.line
    }
}

/// Turns full-width letters, digits and spaces into ASCII, wave dashes into `~` and other dashes
/// into `-`. For times and numbers, never for names or commands.
pub fn fold(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return Cow::Borrowed(text);
    }
    let plain = text.nfkc().filter_map(|letter| match letter {
        '〜' | '∼' => Some('~'),
        '‐' | '‒' | '–' | '—' | '―' | '−' | 'ー' => Some('-'),
        '、' => Some(','),
        '\u{200b}' | '\u{feff}' => None,
        other => Some(other),
    });
    Cow::Owned(plain.collect())
}

/// The candidate that `word` is most likely a typo for, if any is near.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word: String = word.chars().take(300).flat_map(char::to_lowercase).collect();
    let length = word.chars().count();
    let allowed = (length / 3).max(1);
    candidates
        .into_iter()
        .filter(|candidate| candidate.chars().count().abs_diff(length) <= allowed)
        .map(|candidate| (strsim::osa_distance(&word, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min()
        .map(|(_, candidate)| candidate)
}

/// Escapes control characters, so that a user's text cannot control the terminal or forge a line.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return Cow::Borrowed(text);
    }
    let mut safe = String::with_capacity(text.len());
    for letter in text.chars() {
        match letter.is_control() {
            true => safe.extend(letter.escape_default()),
            false => safe.push(letter),
        }
    }
    Cow::Owned(safe)
}

/// A user's text in backticks for a message: printable, and cut short if it is long.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("`{}…`", printable(&text[..end])),
        None => format!("`{}`", printable(text)),
    }
}

/// The first few of `names`, each [`quoted`].
pub fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = names.into_iter();
    let mut shown: Vec<_> = names.by_ref().take(15).map(quoted).collect();
    shown.extend(names.next().map(|_| "…".into()));
    shown.join(", ")
}

/// `1 run`, `2 runs`.
pub fn counted<N: std::fmt::Display + PartialEq + From<u8>>(count: N, noun: &str) -> String {
    let ending = if count == N::from(1) { "" } else { "s" };
    format!("{count} {noun}{ending}")
}

/// Finds `text` among `words`, whatever its case or width.
pub fn pick_word(text: &str, what: &str, words: &[&str]) -> Result<usize, InputError> {
    if let Some(index) = words.iter().position(|word| *word == text) {
        return Ok(index);
    }
    let folded = fold(text).trim().to_lowercase();
    words.iter().position(|word| *word == folded).ok_or_else(|| {
        let hint = match closest(&folded, words.iter().copied()) {
            Some(word) => format!("did you mean `{word}`?"),
            None => format!("use one of: {}", words.join(", ")),
        };
        InputError::new(format!("{} is not {what}", quoted(text))).with_hint(hint)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn full_width_text_folds_to_ascii() {
        assert_eq!(fold("２０：００〜２３：００　－"), "20:00~23:00 -");
    }

    #[test]
    fn only_near_words_are_suggested() {
        assert_eq!(closest("shedule", ["schedule", "shell"]), Some("schedule"));
        assert_eq!(closest("banana", ["schedule", "shell"]), None);
    }

    #[test]
    fn quoted_text_cannot_control_the_terminal() {
        assert_eq!(quoted("a\u{1b}[2J\n"), "`a\\u{1b}[2J\\n`");
    }
}
