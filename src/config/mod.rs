//! The jobs file.
// PLACEHOLDER: the config helper rewrites this module, keeping these signatures.
#![allow(unused_variables)]

use std::path::PathBuf;

use offpeak_core::job::{Command, Job};
use offpeak_core::name::JobName;
use offpeak_core::policy::Policy;
use offpeak_core::schedule::Schedule;
use offpeak_core::zone::Zone;

use crate::context::Globals;
use crate::failure::Result;

/// Everything but the jobs, after flags, environment and file are merged. Paths are absolute.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Settings {
    /// The jobs file, if there is one.
    pub file: Option<PathBuf>,
    /// Every file that was read: an edit of any of them changes the result.
    pub sources: Vec<PathBuf>,
    pub state_dir: PathBuf,
    pub database: Option<String>,
    pub zone: Zone,
    /// Already resolved: never the word `host`.
    pub salt: Option<String>,
    pub avoid: Vec<Schedule>,
    pub policy: Policy,
}

pub struct Config {
    pub settings: Settings,
    /// In name order, with their windows placed.
    pub jobs: Vec<Job>,
}

/// The gates of `offpeak run`, one flag for each job key.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct JobFlags {}

/// The whole file, from its source.
pub fn load(globals: &Globals) -> Result<Config> {
    todo!()
}

/// What a command that runs no job needs. Inside a daemon's job it reads the saved copy.
pub fn settings(globals: &Globals) -> Result<Settings> {
    let zone = globals.timezone.clone().unwrap_or_else(crate::os::clock::host_zone);
    let state_dir = globals.state_dir.clone().expect("the placeholder needs a state directory");
    Ok(Settings {
        file: None,
        sources: Vec::new(),
        state_dir,
        database: globals.database.clone(),
        zone,
        salt: None,
        avoid: Vec::new(),
        policy: Policy::default(),
    })
}

/// The job of a standalone run: the file's, if it has one, under the flags. Never places windows.
/// Inside a daemon's job it reads the saved copy.
pub fn job(
    globals: &Globals,
    name: &JobName,
    flags: &JobFlags,
    command: Option<Command>,
) -> Result<(Settings, Job)> {
    todo!()
}

/// The variables that make a nested `offpeak` agree with this one. With `saved`, it will read the saved copy.
pub fn nested_env(
    globals: &Globals,
    settings: &Settings,
    saved: bool,
) -> Vec<(&'static str, std::ffi::OsString)> {
    Vec::new()
}

/// The daemon's resolved copy, in the state directory.
pub mod saved {
    use super::*;
    pub fn write(config: &Config) -> Result<()> {
        todo!()
    }
    pub fn read(state_dir: &std::path::Path) -> Result<Option<Config>> {
        todo!()
    }
    /// Parses only the header and that job's line.
    pub fn job(state_dir: &std::path::Path, name: &JobName) -> Result<(Settings, Option<Job>)> {
        todo!()
    }
}
