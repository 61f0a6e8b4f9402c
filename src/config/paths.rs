//! Where the jobs file and the state are, and what a typed path means.

use std::path::{Path, PathBuf};

use offpeak_core::model::input::InputError;
use offpeak_core::model::text;
use toml::de::DeTable;

use crate::config::globals::Globals;

/// `HOME`, or the user database's answer where that is unset, as it is under some supervisors.
fn home() -> Option<PathBuf> {
    std::env::home_dir().filter(|home| home.is_absolute())
}

/// `typed` as an absolute path: `~/` is the home directory, and a relative path starts at `base`.
/// An empty `base` is the working directory.
pub(super) fn absolute(base: &Path, typed: &Path) -> Result<PathBuf, InputError> {
    let path = match typed.strip_prefix("~") {
        Ok(rest) => home().map(|home| home.join(rest)).ok_or_else(|| {
            InputError::new(format!("there is no home directory for {}", typed.display()))
                .with_hint("set HOME, or write the whole path")
        })?,
        Err(_) => base.join(typed),
    };
    match std::path::absolute(&path) {
        Ok(path) => Ok(path.components().collect()),
        Err(error) => Err(InputError::new(format!("cannot find {}: {error}", path.display()))
            .with_hint("write the whole path")),
    }
}

/// The path that an option names, if it was given.
pub(super) fn option(typed: &Option<PathBuf>) -> Result<Option<PathBuf>, InputError> {
    typed.as_deref().map(|typed| absolute(Path::new(""), typed)).transpose()
}

/// The same options, for a process that may outlive its working directory.
pub fn with_absolute_paths(globals: &Globals) -> Result<Globals, InputError> {
    Ok(Globals {
        config: option(&globals.config)?,
        state_dir: option(&globals.state_dir)?,
        quota_file: option(&globals.quota_file)?,
        ..globals.clone()
    })
}

/// Where the jobs file is, or would be. `None` if none is named and there is no home directory.
pub fn jobs_file(globals: &Globals) -> Result<Option<PathBuf>, InputError> {
    Ok(option(&globals.config)?.or_else(|| Some(home()?.join(".config/offpeak/offpeak.toml"))))
}

/// `XDG_STATE_HOME` is left out on purpose: set in a terminal but not under cron, it would give
/// one user two ledgers.
pub(super) fn default_state_dir() -> Result<PathBuf, InputError> {
    home().map(|home| home.join(".local/state/offpeak")).ok_or_else(|| {
        InputError::new("there is no home directory to keep the state in")
            .with_hint("set HOME, or give --state-dir")
    })
}

/// The `database` of a jobs file, which may be broken further down.
pub(super) fn written_database(bytes: &[u8]) -> Option<String> {
    top_key(&text::decode(bytes).ok()?, "database")
}

fn top_key(text: &str, key: &str) -> Option<String> {
    let lines = text.split_inclusive('\n').take_while(|line| !line.trim_start().starts_with('['));
    let (head, _) = DeTable::parse_recoverable(&text[..lines.take(1000).map(str::len).sum()]);
    Some(head.get_ref().get(key)?.get_ref().as_str()?.into())
}

/// The state directory without reading the whole jobs file, which may be large or broken: only
/// the lines above its first table are parsed. The caller checks what it finds there.
pub(super) fn likely_state_dir(globals: &Globals, file: &Path, bytes: &[u8]) -> Option<PathBuf> {
    if let Some(dir) = option(&globals.state_dir).ok()? {
        return Some(dir);
    }
    match top_key(&text::decode(bytes).ok()?, "state_dir") {
        Some(dir) => absolute(file.parent()?, dir.as_ref()).ok(),
        None => default_state_dir().ok(),
    }
}
