//! Values and keys as TOML, each on one line.

use offpeak_core::model::job::Command;
use toml_writer::{ToTomlKey, ToTomlValue, TomlKeyBuilder, TomlStringBuilder};

pub fn command(command: &Command) -> String {
    match command {
        Command::Shell(text) => string(text),
        Command::Argv(words) => list(words),
    }
}

pub fn one_or_list(items: &[String]) -> Option<String> {
    match items {
        [] => None,
        [one] => Some(string(one)),
        _ => Some(list(items)),
    }
}

pub fn list(items: &[String]) -> String {
    format!("[{}]", items.iter().map(|item| string(item)).collect::<Vec<_>>().join(", "))
}

/// Always on one line, and without escapes where TOML allows.
pub fn string(text: &str) -> String {
    let forms = TomlStringBuilder::new(text);
    let plain = forms.as_basic_pretty().or_else(|| forms.as_literal());
    let plain = plain.filter(|_| !text.contains(char::is_control));
    without_controls(&plain.unwrap_or_else(|| forms.as_basic()).to_toml_value())
}

pub fn key(text: &str) -> String {
    let forms = TomlKeyBuilder::new(text);
    without_controls(&forms.as_unquoted().unwrap_or_else(|| forms.as_basic()).to_toml_key())
}

/// TOML allows the control characters above ASCII, but a terminal would interpret them.
fn without_controls(basic: &str) -> String {
    let escaped = |letter: char| match letter.is_control() {
        true => format!("\\u{:04X}", u32::from(letter)),
        false => letter.into(),
    };
    if basic.contains(char::is_control) {
        basic.chars().map(escaped).collect()
    } else {
        basic.into()
    }
}
