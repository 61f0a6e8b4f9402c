//! Writing new minutes into a crontab, and leaving every other byte as it was.

use std::collections::BTreeMap;

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use offpeak_core::model::text::{detect_encoding, fold};

use super::minutes::{Minutes, each};
use crate::crontab::line::JobLine;
use crate::file::File;

/// The new text of the line's first field, in the style of the old one.
pub fn first_field(job: &JobLine, minutes: Minutes) -> String {
    let old = fold(job.fields[0]);
    let is_padded = old.split(',').any(|item| matches!(item.as_bytes(), [b'0', b'0'..=b'9', ..]));
    let width = if is_padded { 2 } else { 1 };
    let all: Vec<usize> = each(minutes).collect();
    let rest = match all[..] {
        [first, second, ..] if !old.contains(',') => {
            match (second - first, minutes.ilog2() as usize) {
                (1, last) => format!("-{last:0width$}"),
                (step, last) if last + step > 59 => format!("-59/{step}"),
                (step, last) => format!("-{last:0width$}/{step}"),
            }
        }
        _ => all.iter().skip(1).map(|minute| format!(",{minute:0width$}")).collect(),
    };
    let field = format!("{:0width$}{rest}", minutes.trailing_zeros());
    match job.five_fields().filter(|_| old.starts_with('@')) {
        Some([_, others @ ..]) => format!("{field} {}", others.join(" ")),
        None => field,
    }
}

pub struct Edit<'a> {
    pub indent: &'a str,
    pub old: &'a str,
    pub new: String,
}

/// Applies edits, each under the index of its line, to the bytes of a file in any encoding.
pub fn apply(file: &File, edits: &BTreeMap<usize, Edit>) -> Vec<u8> {
    let encoding = detect_encoding(&file.bytes);
    let encode = |text: &str| -> Vec<u8> {
        match encoding {
            wide if wide == UTF_16LE => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            wide if wide == UTF_16BE => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            narrow => narrow.encode(text).0.into_owned(),
        }
    };
    let ends = ["\r\n", "\n", "\r"].map(encode);
    let unit = ends[1].len();
    let mark = Encoding::for_bom(&file.bytes).map_or(0, |(_, length)| length);
    let (mark, mut rest) = file.bytes.split_at(mark);
    let mut edited = mark.to_vec();
    for index in 0.. {
        let end = |at: usize| Some(at + ends.iter().find(|end| rest[at..].starts_with(end))?.len());
        let length = (0..rest.len()).step_by(unit).find_map(end).unwrap_or(rest.len());
        let mut line;
        (line, rest) = rest.split_at(length);
        if let Some(Edit { indent, old, new }) = edits.get(&index) {
            edited.extend(encode(&format!("{indent}{new}")));
            line = line.get(encode(&format!("{indent}{old}")).len()..).unwrap_or_default();
        }
        edited.extend(line);
        if rest.is_empty() {
            break;
        }
    }
    edited
}
