//! The private variables, in a form that systemd's `EnvironmentFile` and `sh` read alike.

use super::Variables;

pub fn render(variables: &Variables) -> String {
    let mut text = String::new();
    for (name, value) in variables {
        text.push_str(&format!("{name}=\"{}\"\n", backslashed(value, "\\\"$`")));
    }
    text
}

pub fn parse(text: &str) -> Variables {
    let words = text.lines().filter_map(shlex::split).flatten();
    words
        .filter_map(|word| word.split_once('=').map(|(name, value)| (name.into(), value.into())))
        .collect()
}

/// `text` with a backslash before each of the `special` letters.
pub fn backslashed(text: &str, special: &str) -> String {
    let escape = |letter| special.contains(letter).then_some('\\').into_iter().chain([letter]);
    text.chars().flat_map(escape).collect()
}
