//! The private variables, in the form of systemd's `EnvironmentFile`.

use std::convert::Infallible;
use std::env;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use super::Variables;
use crate::base::failure::{Failure, Result};
use crate::base::files;
use crate::os::binary;

/// Names the file to the daemon, under launchd.
pub const FLAG: &str = "--service-env=";

/// Starts this process again with the variables of `file`, and without [`FLAG`]. Options, jobs and
/// upgrades then find them in the environment, as they do under systemd.
pub fn restart_with(file: &Path) -> Result<Infallible> {
    let text = files::read_text(file)
        .map_err(|error| error.with_hint("`offpeak service install` writes it again"))?;
    let cannot = |error| Failure::cannot("start the daemon", error);
    let program = binary::invoked().map_or_else(env::current_exe, Ok).map_err(cannot)?;
    let words = env::args_os().skip(1).filter(|word| !word.to_string_lossy().starts_with(FLAG));
    Err(cannot(Command::new(program).args(words).envs(parse(&text)).exec()))
}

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
