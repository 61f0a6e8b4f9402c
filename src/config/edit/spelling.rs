//! How a file is saved: its encoding, its line endings, and any TOML that is not standard.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use offpeak_core::model::input::InputError;
use offpeak_core::model::text;
use similar::{Algorithm, DiffTag, capture_diff_slices};
use toml::de::DeTable;

use crate::config::syntax;

pub struct Spelling {
    encoding: &'static Encoding,
    has_mark: bool,
    /// The file's own text, with its own line endings.
    typed: String,
    /// The same, line for line, as a [`super::document::Toml`].
    standard: String,
}

impl Spelling {
    pub fn of(bytes: &[u8]) -> Result<Self, InputError> {
        let mut standard = text::decode(bytes)?.into_owned();
        if DeTable::parse(&standard).is_err() {
            standard = syntax::repair(&standard).unwrap_or(standard);
        }
        if !standard.is_empty() && !standard.ends_with('\n') {
            standard.push('\n');
        }
        let encoding = text::detect_encoding(bytes);
        let typed = encoding.decode_with_bom_removal(bytes).0.into_owned();
        let spelling =
            Self { encoding, has_mark: Encoding::for_bom(bytes).is_some(), typed, standard };
        match spelling.encode(&spelling.typed) == bytes {
            true => Ok(spelling),
            false => Err(spelling.refuse("would change some of its other letters")),
        }
    }

    pub fn standard(&self) -> &str {
        &self.standard
    }

    pub fn typed(&self) -> &str {
        &self.typed
    }

    /// The file's text once [`Self::standard`] has become `edited`. Each line that the edit left
    /// alone is kept as it was typed, and the others end as the first line does.
    pub fn retype(&self, edited: &str) -> String {
        let typed = lines(&self.typed);
        let ending = typed.first().map(|(_, ending)| *ending).filter(|ending| !ending.is_empty());
        let (old, new): (Vec<_>, Vec<_>) =
            (self.standard.lines().collect(), edited.lines().collect());
        let mut result = Vec::with_capacity(new.len());
        for change in capture_diff_slices(Algorithm::Myers, &old, &new) {
            match change.as_tag_tuple() {
                (DiffTag::Equal, old, _) => result.extend(&typed[old]),
                (_, _, added) => result.extend(new[added].iter().map(|line| (*line, ""))),
            }
        }
        let ends_bare = typed.last().is_some_and(|(_, ending)| ending.is_empty());
        let mut text = String::with_capacity(edited.len());
        for (index, (line, own)) in result.iter().enumerate() {
            text.push_str(line);
            if !ends_bare || index + 1 < result.len() {
                text.push_str(if own.is_empty() { ending.unwrap_or("\n") } else { own });
            }
        }
        text
    }

    /// `typed` in the file's encoding, if it would be read back as the same text.
    pub fn save(&self, typed: &str) -> Result<Vec<u8>, InputError> {
        let bytes = self.encode(typed);
        match text::detect_encoding(&bytes).decode_with_bom_removal(&bytes).0 == typed {
            true => Ok(bytes),
            false => Err(self.refuse("would not keep every letter of the edit")),
        }
    }

    fn encode(&self, typed: &str) -> Vec<u8> {
        let typed = format!("{}{typed}", if self.has_mark { "\u{feff}" } else { "" });
        // encoding_rs reads UTF-16 but does not write it.
        match self.encoding {
            it if it == UTF_8 => typed.into_bytes(),
            it if it == UTF_16LE => typed.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            it if it == UTF_16BE => typed.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            it => it.encode(&typed).0.into_owned(),
        }
    }

    fn refuse(&self, harm: &str) -> InputError {
        let name = self.encoding.name();
        InputError::new(format!("the jobs file was read as {name}, and saving it so {harm}"))
            .with_hint("save the file as UTF-8 first")
    }
}

/// Each line, and its ending.
fn lines(mut text: &str) -> Vec<(&str, &str)> {
    let mut lines = Vec::new();
    while !text.is_empty() {
        let (line, rest) = text.split_at(text.find(['\r', '\n']).unwrap_or(text.len()));
        let (ending, rest) =
            rest.split_at(if rest.starts_with("\r\n") { 2 } else { rest.len().min(1) });
        lines.push((line, ending));
        text = rest;
    }
    lines
}
