//! TOML as people type it: through a Japanese input method, or an editor that curls quotes.

use std::ops::Range;

/// `text` in standard TOML, line for line, if that differs. Strings and comments are untouched.
/// Elsewhere, full-width signs and curled quotes become ASCII, and a bare word that TOML refuses
/// though its meaning is plain (`記事`, `３０`, `08`) gets quotes.
pub fn repair(text: &str) -> Option<String> {
    let (mut mended, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(first) = rest.chars().next() {
        let used = match (first, sign(first)) {
            ('"' | '\'', _) => {
                let length = string_length(rest, first);
                mended.push_str(&rest[..length]);
                length
            }
            (_, Some('#')) => {
                let length = rest.find('\n').unwrap_or(rest.len());
                mended.push('#');
                mended.push_str(&rest[first.len_utf8()..length]);
                length
            }
            (_, Some(quote @ ('"' | '\''))) => {
                let inside = &rest[first.len_utf8()..];
                let end = inside.find(|letter| letter == '\n' || sign(letter) == Some(quote));
                let (inside, after) = inside.split_at(end.unwrap_or(inside.len()));
                let close = after.chars().next().filter(|letter| *letter != '\n');
                mended.push(quote);
                mended.push_str(inside);
                mended.extend(close.map(|_| quote));
                first.len_utf8() + inside.len() + close.map_or(0, char::len_utf8)
            }
            (_, Some(plain)) => {
                mended.push(plain);
                first.len_utf8()
            }
            (_, None) => {
                let word = rest.split(|letter| sign(letter).is_some()).next().unwrap_or(rest);
                let padded = word.len() > 1
                    && word.starts_with('0')
                    && word.bytes().all(|byte| byte.is_ascii_digit());
                let fraction = mended.ends_with('.');
                match !word.is_ascii() || (padded && !fraction) {
                    true => mended.extend(["\"", word, "\""]),
                    false => mended.push_str(word),
                }
                word.len()
            }
        };
        rest = &rest[used..];
    }
    (mended != text).then_some(mended)
}

/// The piece of TOML's syntax that `letter` is, or is meant as.
fn sign(letter: char) -> Option<char> {
    Some(match letter {
        '\n' | '"' | '\'' | '#' | '=' | '[' | ']' | '{' | '}' | ',' | '.' | ' ' | '\t' => letter,
        '“' | '”' | '＂' => '"',
        '‘' | '’' | '＇' => '\'',
        '＃' => '#',
        '＝' => '=',
        '［' => '[',
        '］' => ']',
        '｛' => '{',
        '｝' => '}',
        '，' | '、' => ',',
        '．' => '.',
        '\u{3000}' | '\u{a0}' | '\u{200b}' | '\u{feff}' => ' ',
        _ => return None,
    })
}

/// The bytes of the string that `text` begins with, quotes included.
pub fn string_length(text: &str, quote: char) -> usize {
    let (bytes, quote) = (text.as_bytes(), quote as u8);
    let fence = &[quote; 3][..if bytes.starts_with(&[quote; 3]) { 3 } else { 1 }];
    let mut at = fence.len();
    while let Some(&byte) = bytes.get(at) {
        if byte == b'\n' && fence.len() == 1 {
            return at;
        }
        if bytes[at..].starts_with(fence) {
            // A long string may end with quotes of its own, just before its closing quotes.
            let quotes = bytes[at..].iter().take_while(|byte| **byte == quote).count();
            return at + if fence.len() == 1 { 1 } else { quotes };
        }
        at += if byte == b'\\' && quote == b'"' { 2 } else { 1 };
    }
    text.len()
}

/// A table's header or a key with its value: one line, or more if a value runs on.
pub struct Statement {
    pub span: Range<usize>,
    /// The first bracket, brace or long string in it that is never closed.
    pub unclosed: Option<usize>,
}

/// Splits a text that need not be valid. An unclosed statement runs to the end.
pub fn statements(text: &str) -> impl Iterator<Item = Statement> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let (start, mut depth, mut opened) = (at, 0_usize, at);
        if start > text.len() {
            return None;
        }
        while let Some(&byte) = text.as_bytes().get(at).filter(|it| **it != b'\n' || depth > 0) {
            opened = if depth == 0 { at } else { opened };
            let mut length = 1;
            match byte {
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth = depth.saturating_sub(1),
                b'#' => length = text[at..].find('\n').unwrap_or(text.len() - at),
                b'"' | b'\'' => {
                    length = string_length(&text[at..], byte.into());
                    let string = &text.as_bytes()[at..at + length];
                    if string.starts_with(&[byte; 3]) && !string[3..].ends_with(&[byte; 3]) {
                        depth += 1;
                    }
                }
                _ => {}
            }
            at += length;
        }
        let span = start..at;
        at += 1;
        Some(Statement { span, unclosed: (depth > 0).then_some(opened) })
    })
}

pub fn is_header(line: &str) -> bool {
    line.trim_start().starts_with('[')
}
