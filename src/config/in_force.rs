//! The jobs that a report is about. It must be possible to look while the jobs file is broken.

use std::path::Path;

use offpeak_core::job::Job;
use offpeak_core::text;

use super::{Config, Settings, paths, resolve, saved};
use crate::context::Globals;
use crate::failure::{Failure, Result};
use crate::files;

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
    let bytes = named.as_deref().filter(|file| file.is_file()).map(files::read_bytes);
    let bytes = bytes.and_then(Result::ok).unwrap_or_default();
    let likely_dir = paths::likely_state_dir(globals, &named.clone().unwrap_or_default(), &bytes);
    // With a daemon only the settings are wanted of the file, and those are cached.
    let read = match likely_dir.as_deref().is_some_and(&has_daemon) {
        true => super::settings(globals).map(|settings| Config { settings, jobs: Vec::new() }),
        false => super::load(globals),
    };
    let (config, problem) = match read {
        Ok(config) if config.settings.file.is_some() && !has_daemon(&config.settings.state_dir) => {
            (config, None)
        }
        Ok(config) => {
            let database = config.settings.database.clone();
            let dir = &config.settings.state_dir;
            // Once its daemon and its file are both gone, a copy is of nobody's jobs.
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

fn saved_copy(globals: &Globals, state_dir: &Path) -> Result<Option<Config>> {
    let Some(mut copy) = saved::read(state_dir)? else { return Ok(None) };
    let settings = &mut copy.settings;
    settings.state_dir = state_dir.into();
    settings.database = resolve::database_option(globals)?.or(settings.database.take());
    settings.zone = globals.timezone.clone().unwrap_or(settings.zone.clone());
    Ok(Some(copy))
}

/// If so, the local store is the wrong one, and an empty history from it would be a lie.
fn may_name_a_database(globals: &Globals, bytes: &[u8]) -> bool {
    let has_key = |text: &str| text.lines().any(|line| line.trim_start().starts_with("database"));
    globals.database.is_none() && text::decode(bytes).map_or(true, |text| has_key(&text))
}
