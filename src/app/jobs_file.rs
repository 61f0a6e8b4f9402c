//! Operations that read or write the jobs file and no store: `init`, `check`, `next` and `offset`.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use offpeak_core::advice::Warning;
use offpeak_core::model::job::Job;
use offpeak_core::model::name::JobName;
use offpeak_core::model::schedule::{Schedule, Slot, Timing, offset_minute, parse_instant};
use offpeak_core::model::zone::Zone;

use super::plan::losses;
use crate::base::failure::{Failure, Kind, Result};
use crate::base::files;
use crate::config::globals::Globals;
use crate::config::{self, Config, Errors};
use crate::os::{clock, host};
use crate::runtime::child::Prepared;

/// The job name that `next` uses when none is given.
pub const SAMPLE_NAME: &str = "job";

/// Writes the starter file, and returns its path.
pub fn init(globals: &Globals) -> Result<PathBuf> {
    let file = super::job_edit::file(globals)?;
    create(&file).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists if file.symlink_metadata().is_ok() => {
            Failure::input(format!("{} already exists, and is left as it is", file.display()))
                .with_hint("edit it, or see the starter file with `offpeak init --print`")
        }
        _ => Failure::new(Kind::Failed, format!("cannot write {}: {error}", file.display()))
            .with_hint("choose another place with --config"),
    })?;
    Ok(file)
}

/// The file is private because it may come to hold secrets.
fn create(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut file = files::private().write(true).create_new(true).open(path)?;
    file.write_all(config::STARTER.as_bytes()).inspect_err(|_| drop(fs::remove_file(path)))
}

pub struct Checked {
    pub config: Config,
    pub warnings: Vec<Warning>,
    /// The jobs that have too many runs to be played.
    pub unplayed: Vec<JobName>,
    pub now: Timestamp,
}

pub fn check(globals: &Globals) -> Result<Checked, Errors> {
    let now = clock::now();
    let (config, mut warnings) = config::review(globals, now)?;
    warnings.extend(env_file_warnings(&config.jobs));
    let losses = losses::find(&config, &host::name()?, now);
    warnings.extend(losses.warnings);
    Ok(Checked { config, warnings, unplayed: losses.unplayed, now })
}

/// Each file is read once, however many jobs name it. A pipe is left for the run to read.
fn env_file_warnings(jobs: &[Job]) -> Vec<Warning> {
    let paths: BTreeSet<_> = jobs.iter().flat_map(|job| &job.launch.env_files).collect();
    let files = paths.into_iter().filter(|path| path.is_file());
    files.flat_map(|path| Prepared::review_env_file(path)).collect()
}

pub struct NextTimes {
    pub schedule: Schedule,
    pub name: Option<JobName>,
    pub zone: Zone,
    pub from: Timestamp,
    /// Fewer than were asked for, if the schedule ends.
    pub slots: Vec<Slot>,
}

pub fn next(
    globals: &Globals,
    schedule: Schedule,
    name: Option<JobName>,
    from: Option<&str>,
    count: usize,
) -> Result<NextTimes> {
    if schedule.is_reboot() {
        return Err(Failure::input("`@reboot` has no times: it runs once after each boot")
            .with_hint("give a schedule such as `@daily` or `06:30`"));
    }
    let timing = timing(&schedule, name.as_ref(), globals)?;
    let zone = timing.job_zone();
    let from = from.map_or_else(|| Ok(clock::now()), |typed| parse_instant(typed, zone))?;
    let slots =
        std::iter::successors(timing.first_due_after(from), |slot| timing.next_slot(slot.at));
    Ok(NextTimes { schedule, name, zone: zone.clone(), from, slots: slots.take(count).collect() })
}

fn timing(schedule: &Schedule, name: Option<&JobName>, globals: &Globals) -> Result<Timing> {
    let (settings, name) = match name {
        None => (config::settings(globals)?, SAMPLE_NAME.parse()?),
        Some(name) => {
            let Config { settings, jobs } = config::load(globals)?;
            let mut own =
                jobs.into_iter().filter(|job| job.name == *name).flat_map(|job| job.timings);
            if let Some(timing) = own.find(|timing| timing.schedule() == schedule) {
                return Ok(timing);
            }
            (settings, name.clone())
        }
    };
    Ok(Timing::new(schedule.clone(), &name, settings.salt.as_deref(), settings.zone))
}

pub struct Offset {
    pub name: JobName,
    pub hour: Option<i8>,
    pub minute: u32,
}

pub fn offset(globals: &Globals, name: JobName, hour: Option<i8>) -> Result<Offset> {
    let minute = offset_minute(&name, config::settings(globals)?.salt.as_deref());
    Ok(Offset { name, hour, minute })
}
