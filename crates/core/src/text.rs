//! Text as people really save and type it.

pub mod json;
pub mod label;

use std::borrow::Cow;

use encoding_rs::{Encoding, SHIFT_JIS, UTF_8, UTF_16BE, UTF_16LE};
use unicode_normalization::UnicodeNormalization;

use crate::advice::{Kind, Warning};
use crate::input::InputError;

/// The largest file that is read whole.
pub const MAX_FILE_BYTES: u64 = 16 * 1024 * 1024;

/// Guesses the encoding of a file from its bytes, or from the start of them.
pub fn detect_encoding(bytes: &[u8]) -> &'static Encoding {
    if let Some((encoding, _)) = Encoding::for_bom(bytes) {
        return encoding;
    }
    // UTF-16 without a mark gives itself away by the zero beside each ASCII letter.
    let head = &bytes[..bytes.len().min(512)];
    let zeros = |parity| head.iter().skip(parity).step_by(2).filter(|byte| **byte == 0).count();
    match (zeros(0), zeros(1)) {
        (even, odd) if odd > head.len() / 8 && odd > even * 2 => return UTF_16LE,
        (even, odd) if even > head.len() / 8 && even > odd * 2 => return UTF_16BE,
        _ => {}
    }
    match std::str::from_utf8(bytes) {
        Err(error) if error.error_len().is_some() => SHIFT_JIS,
        _ => UTF_8,
    }
}

/// Reads UTF-8, UTF-16 or Shift_JIS, dropping any byte-order mark and ending every line with `\n`.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, InputError> {
    let (text, malformed) = detect_encoding(bytes).decode_with_bom_removal(bytes);
    if malformed {
        let readable = std::str::from_utf8(bytes).err().map_or(0, |error| error.valid_up_to());
        let line = bytes[..readable].iter().filter(|byte| **byte == b'\n').count() + 1;
        return Err(InputError::new(format!(
            "the text is not UTF-8, UTF-16 or Shift_JIS (see line {line})"
        ))
        .with_hint("save the file as UTF-8"));
    }
    Ok(match text.contains('\r') {
        true => Cow::Owned(text.replace("\r\n", "\n").replace('\r', "\n")),
        false => text,
    })
}

/// Says that `file` was read in an encoding that is only a guess: Latin-1 can pass for Shift_JIS.
pub fn assumed_encoding(file: &str, encoding: &'static Encoding) -> Option<Warning> {
    (![UTF_8, UTF_16LE, UTF_16BE].contains(&encoding)).then(|| {
        let message =
            format!("{} is not Unicode, so it was read as {}", printable(file), encoding.name());
        Warning::new(Kind::Spelling, message, "to be sure of its letters, save it as UTF-8")
    })
}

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

/// The candidate that `word` is most likely a slip for, if any is near.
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

/// Escapes control characters, so that a user's text cannot drive the terminal or forge a line.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_saving_reads_the_same() {
        let clean = "name = \"記事生成\"\nat = 1\n";
        let windows = clean.replace('\n', "\r\n");
        let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
        for bytes in [
            format!("\u{feff}{windows}").into_bytes(),
            SHIFT_JIS.encode(&windows).0.into_owned(),
            utf16(&format!("\u{feff}{windows}")),
            utf16(clean),
            clean.replace('\n', "\r").into_bytes(),
        ] {
            assert_eq!(decode(&bytes).unwrap(), clean);
        }
    }

    #[test]
    fn bytes_in_no_known_encoding_name_their_line() {
        assert!(decode(b"a\nb\n\xff\xff\n").unwrap_err().message.contains("line 3"));
    }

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
    fn quoted_text_cannot_drive_the_terminal() {
        assert_eq!(quoted("a\u{1b}[2J\n"), "`a\\u{1b}[2J\\n`");
    }
}
