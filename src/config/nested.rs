//! Gives an `offpeak` that a job calls the same settings as the one that started the job.

use std::env;
use std::ffi::OsString;
use std::path::Path;

use offpeak_core::model::job::Job;
use offpeak_core::model::name::JobName;
use offpeak_store::Address;

use super::supervisor_database::SUPERVISOR_DATABASE;
use super::{Settings, paths, resolve, saved, value};
use crate::base::failure::Result;
use crate::config::globals::Globals;

/// Holds the state directory whose saved copy is in force.
const SAVED: &str = "OFFPEAK_SAVED";

/// The variables that make a nested `offpeak` agree with this one. With `saved`, it will read the
/// saved copy. A database that the jobs file names stays there, out of the job's environment.
pub fn nested_env(
    globals: &Globals,
    settings: &Settings,
    saved: bool,
) -> Vec<(&'static str, OsString)> {
    let state_dir = || OsString::from(&settings.state_dir);
    let quota_file = paths::option(&globals.quota_file).ok().flatten();
    let variables = [
        ("OFFPEAK_CONFIG", settings.file.as_ref().map(OsString::from)),
        ("OFFPEAK_STATE_DIR", Some(state_dir())),
        ("OFFPEAK_DATABASE", globals.database.as_ref().map(OsString::from)),
        ("OFFPEAK_QUOTA_FILE", quota_file.map(OsString::from)),
        ("OFFPEAK_TIMEZONE", globals.timezone.as_ref().map(|zone| zone.name().into())),
        (SAVED, saved.then(state_dir)),
        (Address::START_DIR, start_dir(settings)),
    ];
    variables.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

/// Where the first offpeak was started, if the database's address has a path that depends on that.
fn start_dir(settings: &Settings) -> Option<OsString> {
    value::database_address(settings.database.as_deref()?)
        .ok()
        .filter(Address::has_relative_path)?;
    env::var_os(Address::START_DIR).or_else(|| Some(env::current_dir().ok()?.into()))
}

/// The variables with which the daemon starts a supervisor.
pub fn supervisor_env(globals: &Globals, settings: &Settings) -> Vec<(&'static str, OsString)> {
    let mut variables = nested_env(globals, settings, true);
    variables.extend(settings.database.iter().map(|url| (SUPERVISOR_DATABASE, url.into())));
    variables
}

/// The saved copy, if this call comes from a daemon's job and names no other state directory.
pub fn look_up(
    globals: &Globals,
    name: Option<&JobName>,
) -> Result<Option<(Settings, Option<Job>)>> {
    let Some(marked) = env::var_os(SAVED) else { return Ok(None) };
    let Some(state_dir) = paths::option(&globals.state_dir)?.filter(|dir| *dir == marked) else {
        return Ok(None);
    };
    saved_under(globals, &state_dir, name)
}

/// The saved copy under this call's options. `None` if they name another jobs file or quota file.
pub fn saved_under(
    globals: &Globals,
    state_dir: &Path,
    name: Option<&JobName>,
) -> Result<Option<(Settings, Option<Job>)>> {
    let (mut settings, mut job) = saved::look_up(state_dir, name)?;
    let other_file =
        paths::option(&globals.config)?.is_some_and(|file| Some(file) != settings.file);
    let other_quotas =
        paths::option(&globals.quota_file)?.is_some_and(|file| !settings.sources.contains(&file));
    if other_file || other_quotas {
        return Ok(None);
    }
    settings.database = resolve::database_option(globals)?.or(settings.database);
    if let Some(zone) = &globals.timezone {
        if let Some(job) = job.as_mut().filter(|job| *job.zone() == settings.zone) {
            job.calendar.zone = zone.clone();
        }
        settings.zone = zone.clone();
        settings.policy.quotas.zone = zone.clone();
    }
    Ok(Some((settings, job)))
}
