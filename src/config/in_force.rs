//! The jobs that a report describes. Reports must work while the jobs file is invalid.

use std::path::{Path, PathBuf};

use offpeak_core::model::job::Job;
use offpeak_core::model::text;

use super::{Config, Settings, paths, resolve, saved};
use crate::base::failure::{Failure, Result};
use crate::base::files::{self, Found};
use crate::config::globals::Globals;

pub struct InForce {
    pub settings: Settings,
    /// In name order, with their windows placed.
    pub jobs: Vec<Job>,
    /// Why the jobs file on disk cannot be used.
    pub problem: Option<Failure>,
}

/// The daemon's saved copy while `has_daemon` says that one follows it, or when there is no usable
/// jobs file. Otherwise the file itself.
pub fn in_force(globals: &Globals, has_daemon: impl Fn(&Path) -> bool) -> Result<InForce> {
    let named = paths::jobs_file(globals)?;
    let (bytes, likely_dir) = head_of(globals, named.as_deref());
    let read = match likely_dir.as_deref().is_some_and(&has_daemon) {
        // With a daemon only the settings are wanted of the file, and no writer is waited for.
        true => match files::without_waiting(|| super::settings(globals)) {
            (Ok(settings), _) => Ok(Config { settings, jobs: Vec::new() }),
            (Err(failure), files) => {
                // The daemon reports a writer that takes too long.
                let is_unfinished = files.iter().any(|(_, found)| *found == Found::Unfinished);
                match is_unfinished.then(|| last_good_copy(globals)).flatten() {
                    Some(Config { settings, jobs }) => {
                        return Ok(InForce { settings, jobs, problem: None });
                    }
                    None => Err(failure),
                }
            }
        },
        false => super::load(globals),
    };
    let (config, problem) = match read {
        Ok(config) if config.settings.file.is_some() && !has_daemon(&config.settings.state_dir) => {
            (config, None)
        }
        Ok(config) => {
            let database = config.settings.database.clone();
            let dir = &config.settings.state_dir;
            // A saved copy is stale once its daemon and its file are both gone.
            let is_current = |copy: &Config| {
                has_daemon(dir) || copy.settings.file.as_deref().is_some_and(Path::exists)
            };
            let mut config = saved_copy(globals, dir)?.filter(is_current).unwrap_or(config);
            config.settings.database = database.or(config.settings.database);
            (config, None)
        }
        Err(failure) => {
            let Some(dir) = likely_dir else { return Err(failure) };
            let config = match saved_copy(globals, &dir)?.filter(|copy| copy.settings.file == named)
            {
                Some(copy) => copy,
                None if bytes.is_empty() || may_name_a_database(globals, &bytes) => {
                    return Err(failure);
                }
                None => {
                    let empty = Some("/dev/null".into());
                    let bare = Globals { config: empty, state_dir: Some(dir), ..globals.clone() };
                    let mut config = super::load(&Globals { quota_file: None, ..bare })?;
                    config.settings.file = named;
                    config.settings.sources.clear();
                    config
                }
            };
            (config, Some(failure))
        }
    };
    Ok(InForce { settings: config.settings, jobs: config.jobs, problem })
}

/// The copy that a daemon saved of the files that `globals` name, for when they cannot be used.
pub fn last_good_copy(globals: &Globals) -> Option<Config> {
    let file = paths::jobs_file(globals).ok()??;
    let copy = saved_copy(globals, &head_of(globals, Some(&file)).1?).ok()??;
    let quota_file = paths::option(&globals.quota_file).ok()?;
    let has_the_quotas = quota_file.is_none_or(|file| copy.settings.sources.contains(&file));
    (copy.settings.file == Some(file) && has_the_quotas).then_some(copy)
}

/// The jobs file's bytes as they are, and the state directory that goes with them.
fn head_of(globals: &Globals, file: Option<&Path>) -> (Vec<u8>, Option<PathBuf>) {
    let bytes = file.filter(|file| file.is_file()).and_then(|file| files::peek(file).ok());
    let bytes = bytes.unwrap_or_default();
    let state_dir = paths::likely_state_dir(globals, file.unwrap_or(Path::new("")), &bytes);
    (bytes, state_dir)
}

fn saved_copy(globals: &Globals, state_dir: &Path) -> Result<Option<Config>> {
    let Some(mut copy) = saved::read(state_dir)? else { return Ok(None) };
    let settings = &mut copy.settings;
    settings.state_dir = state_dir.into();
    settings.database = resolve::database_option(globals)?.or(settings.database.take());
    settings.zone = globals.timezone.clone().unwrap_or(settings.zone.clone());
    Ok(Some(copy))
}

/// If so, the local store is the wrong one, and an empty history from it would mislead.
fn may_name_a_database(globals: &Globals, bytes: &[u8]) -> bool {
    let has_key = |text: &str| text.lines().any(|line| line.trim_start().starts_with("database"));
    globals.database.is_none() && text::decode(bytes).map_or(true, |text| has_key(&text))
}
