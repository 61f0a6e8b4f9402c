//! Source lines with their secrets starred out, byte for byte, so that markers still line up.

use std::ops::Range;

use offpeak_core::text;

/// Keys whose values may be secrets. A slip for one of them counts too.
const SECRET_KEYS: [&str; 6] = ["database", "env", "ping", "url", "url_env", "webhook"];
const SECRET_WORDS: [&str; 6] = ["hook", "password", "secret", "token", "_key", "_url"];

/// `line` without anything after a `://`, and without its values if it is known to be `secret`
/// or has the look of it.
pub fn line(line: &str, secret: bool) -> String {
    let mut hidden: Vec<Range<usize>> = Vec::new();
    let mut from = 0;
    while let Some(found) = line[from..].find("://") {
        let start = from + found + 3;
        // A password may hold spaces, so only a quote ends an address.
        from = line[start..].find(['"', '\'']).map_or(line.len(), |length| start + length);
        hidden.push(start..from);
    }
    if secret || looks_secret(line) {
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
