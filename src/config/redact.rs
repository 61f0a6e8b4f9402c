//! Source lines with their secrets replaced by `*`, byte for byte, so that markers still line up.
//!
//! A broken file cannot be trusted to say which values are secret, so a value is shown only where
//! it is known to be harmless.

use std::iter::Peekable;
use std::ops::Range;

use offpeak_core::model::text::{self, label};

use super::syntax::{self, Statement, is_header, string_length};
use super::{job_keys, notify, quota_keys, top_keys};

/// Keys whose values are never secret. A typo for one of them counts too.
const PLAIN_KEYS: &str = "after agent avoid cards catch_up catch_up_gap day_starts desktop dir env_file \
    headroom horizon hosts jitter keep limit max_share min_gap month_starts mute once_per overlap per_day per_hour \
    per_minute per_month per_week pool priority queue_limit quiet_hours quota quota_file resumes retries \
    retry_delay rolling schedule settle shell size skip_dates state_dir takes timeout timezone \
    unit user wait_limit was week_starts within";

/// A line's position in the TOML syntax.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Context {
    /// It begins a statement, in a table whose keys are offpeak's.
    Plain,
    /// It begins a statement whose value may be secret whatever its key.
    Secret,
    /// It continues a list or an inline table.
    InBrackets,
    /// It may continue a string.
    InString,
}

/// Finds the context of lines that are asked for in order, in one pass.
pub struct Contexts<'t> {
    text: &'t str,
    statements: Peekable<Box<dyn Iterator<Item = Statement> + 't>>,
    in_plain_table: bool,
}

impl<'t> Contexts<'t> {
    pub fn new(text: &'t str) -> Self {
        let statements: Box<dyn Iterator<Item = Statement>> = Box::new(syntax::statements(text));
        Self { text, statements: statements.peekable(), in_plain_table: true }
    }

    pub fn of_line(&mut self, start: usize) -> Context {
        while let Some(passed) = self.statements.next_if(|it| it.span.end < start) {
            let passed = &self.text[passed.span];
            if is_header(passed) {
                self.in_plain_table = is_plain_table(passed);
            }
        }
        let above = &self.text[self.statements.peek().map_or(0, |it| it.span.start)..start];
        match above {
            "" if self.in_plain_table => Context::Plain,
            "" => Context::Secret,
            _ if above.contains("\"\"\"") || above.contains("'''") => Context::InString,
            _ => Context::InBrackets,
        }
    }
}

fn names_variables(path: &str) -> bool {
    let is_env = |word: &String| {
        word.starts_with("env") || label::is_in(word, "evn vars variables secret secrets")
    };
    label::words(path).iter().any(is_env)
}

fn is_plain_table(header: &str) -> bool {
    let path = header.trim_start().trim_start_matches('[').trim_start();
    ["jobs", "defaults", "pools", "quotas"].iter().any(|table| path.starts_with(table))
        && !names_variables(path)
}

fn known_keys() -> impl Iterator<Item = &'static str> {
    (top_keys::KEYS.iter().map(|key| key.name))
        .chain(job_keys::KEYS.iter().map(|key| key.name))
        .chain(quota_keys::KEYS.iter().map(|key| key.name))
        .chain(notify::KEYS.iter().map(|key| key.name))
        .chain(["size", "limit", "within", "url", "url_env", "format", "platforms"])
}

/// Whether a statement sets a key whose value is never secret.
pub fn has_plain_key(statement: &str) -> bool {
    let Some((path, _)) = statement.split_once('=') else { return false };
    let (tables, key) = path.rsplit_once('.').unwrap_or(("", path));
    text::closest(key.trim(), known_keys()).is_some_and(|key| label::is_in(key, PLAIN_KEYS))
        && !names_variables(tables)
}

/// `line` without its addresses, its comment, and any value that may be secret.
pub fn line(line: &str, context: Context) -> String {
    let mut hidden = addresses(line);
    let is_name = |letter: char| letter.is_alphanumeric() || " \t._-\"'".contains(letter);
    let code = line.split('#').next().unwrap_or_default();
    let is_table = is_header(code) && code.chars().all(|it| is_name(it) || "[]".contains(it));
    // The last line of a pasted key ends with `=`, and is no assignment.
    let key = line.split_once('=').filter(|(key, value)| {
        key.chars().all(is_name)
            && (key.ends_with(' ') || !value.trim_matches(['=', '"']).is_empty())
    });
    let is_harmless = context == Context::Plain && has_plain_key(line);
    match (context, key) {
        (Context::InString, _) => hidden.push(0..line.len()),
        (Context::InBrackets, _) => hidden.extend(values(line, 0)),
        _ if is_table => hidden.push(code.len()..line.len()),
        (_, Some((_, value))) if is_harmless && !value.contains('=') => {
            hidden.push(code.len()..line.len());
        }
        (_, Some((key, _))) => hidden.extend(values(line, key.len())),
        (_, None) => hidden.extend(values(line, 0)),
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

/// Everything after `at` but punctuation and offpeak's own keys, in TOML or JSON.
fn values(line: &str, mut at: usize) -> Vec<Range<usize>> {
    let is_sign = |letter: char| " \t=:,[]{}".contains(letter);
    let mut found = Vec::new();
    while let Some(start) = line[at..].find(|letter| !is_sign(letter)).map(|offset| at + offset) {
        let rest = &line[start..];
        let quote = rest.chars().next().filter(|first| "\"'".contains(*first));
        let length = quote.map(|quote| string_length(rest, quote));
        at = start + length.or_else(|| rest.find(is_sign)).unwrap_or(rest.len());
        let word = line[start..at].trim_matches(['"', '\'']);
        if line[at..].trim_start().starts_with(['=', ':']) && known_keys().any(|key| key == word) {
            continue;
        }
        match quote {
            Some(quote) => {
                let is_closed = line[start + 1..at].ends_with(quote);
                found.push(start + 1..at - usize::from(is_closed));
            }
            None if word.bytes().all(|byte| byte.is_ascii_digit()) => found.push(start..at),
            None => {
                // Without quotes, nothing says where it ends.
                found.push(start..line.len());
                break;
            }
        }
    }
    found
}
