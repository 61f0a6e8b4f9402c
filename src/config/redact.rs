//! Source lines with their secrets starred out, byte for byte, so that markers still line up.

use std::ops::Range;

use offpeak_core::text;

/// Keys whose values may be secrets. A slip for one of them counts too.
const SECRET_KEYS: [&str; 6] = ["database", "env", "ping", "url", "url_env", "webhook"];
const SECRET_WORDS: [&str; 6] = ["hook", "password", "secret", "token", "_key", "_url"];

/// `line` without its addresses, and without its values if it is known to be `secret`
/// or has the look of it.
pub fn line(line: &str, secret: bool) -> String {
    let mut hidden = addresses(line);
    if secret || looks_secret(line) || is_bare_address(line) {
        hidden.extend(values(line));
    }
    let mut bytes = line.as_bytes().to_vec();
    hidden.into_iter().for_each(|range| bytes[range].fill(b'*'));
    // A control character must neither reach the terminal nor move a marker.
    let starred = String::from_utf8_lossy(&bytes);
    let mut shown = String::with_capacity(line.len());
    for letter in starred.chars() {
        match letter.is_control() && letter != '\t' {
            true => shown.extend(std::iter::repeat_n('?', letter.len_utf8())),
            false => shown.push(letter),
        }
    }
    shown
}

/// A message that may quote an address which was written under the wrong key.
pub fn message(message: &str) -> String {
    let mut shown = message.to_owned();
    for range in addresses(message).into_iter().rev() {
        shown.replace_range(range, "…");
    }
    shown
}

/// What follows each `://`, unless it is no more than a host.
fn addresses(text: &str) -> Vec<Range<usize>> {
    let (mut found, mut from) = (Vec::new(), 0);
    while let Some(start) = text[from..].find("://").map(|offset| from + offset + 3) {
        // A password may hold anything, so only the quote that opened an address ends it.
        let quote = text[from..start].chars().rfind(|letter| "\"'`".contains(*letter));
        let length = quote.and_then(|quote| text[start..].find(quote));
        from = length.map_or(text.len(), |length| start + length);
        if text[start..from].trim_end_matches('/').contains(['/', '@', '?']) {
            found.push(start..from);
        }
    }
    found
}

/// An entry of a list, on a line of its own, such as `"chat.example.com/abc",`.
fn is_bare_address(line: &str) -> bool {
    let entry = line.trim_start().strip_prefix(['"', '\'']).and_then(|entry| entry.split_once('/'));
    entry.is_some_and(|(host, _)| host.trim_matches('.').contains('.') && !host.contains(' '))
}

fn looks_secret(line: &str) -> bool {
    let line = line.to_lowercase();
    let mut words = line
        .split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_')
        .filter(|word| !word.is_empty());
    let is_secret = |word| SECRET_KEYS.contains(&word);
    SECRET_WORDS.iter().any(|word| line.contains(word))
        || words.next().is_some_and(|key| text::closest(key, SECRET_KEYS).is_some())
        || words.any(is_secret)
}

/// The insides of each string that is not a key, and a bare value after the first `=`.
fn values(line: &str) -> Vec<Range<usize>> {
    let bytes = line.as_bytes();
    let first_sign = line.find(['=', ':', '"', '\'', '[', '{']);
    if let Some(equals) = first_sign.filter(|at| b"=:".contains(&bytes[*at])) {
        let value = line[equals + 1..].trim_start();
        if !value.starts_with(['"', '\'', '[', '{']) {
            return std::iter::once(line.len() - value.len()..line.len()).collect();
        }
    }
    if line.trim_start().starts_with('[') && !line.contains(['=', '/', ',']) {
        return Vec::new();
    }
    let (mut found, mut at) = (Vec::new(), 0);
    while let Some(open) = line[at..].find(['"', '\'']).map(|offset| at + offset) {
        let mut close = open + 1;
        while close < bytes.len() && bytes[close] != bytes[open] {
            close += if bytes[close] == b'\\' { 2 } else { 1 };
        }
        close = close.min(bytes.len());
        at = (close + 1).min(bytes.len());
        if !line[at..].trim_start().starts_with(['=', ':']) {
            found.push(open + 1..close);
        }
    }
    found
}
