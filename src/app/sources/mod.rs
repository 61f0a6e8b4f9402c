//! Finding and reading the schedules that a user already has. Nothing here changes or runs one.

mod machine;
mod operations;
mod own;

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use offpeak_core::model::input::InputError;
use offpeak_core::model::text::MAX_FILE_BYTES;
use offpeak_import::{File, Finding, Format, Kind, Place, Source};

pub use self::machine::Machine;
pub use self::operations::{AuditReport, Remedy, SpreadReport, audit, import, remedy, spread};
use self::own::CRONTAB as OWN_CRONTAB;
pub use self::own::crontab as own_crontab;
use crate::base::failure::{Failure, Result};
use crate::base::files;

/// What names the input in a report when it comes from `-`.
const STDIN: &str = "stdin";

pub struct Found {
    pub sources: Vec<Source>,
    /// The files of which nothing could be read.
    pub refused: Vec<Finding>,
    /// The files that were read, one for each source.
    pub files: Vec<File>,
    pub machine: Machine,
    /// Whether the user named the files. If not, a refused file is a warning and not an error.
    pub was_named: bool,
}

pub fn refusal(finding: &Finding) -> Failure {
    let message = offpeak_core::model::text::printable(&finding.message);
    Failure::input(format!("{}: {message}", finding.place)).with_hint(&finding.fix)
}

/// Reads the files and directories in `paths`, or else the user's own schedules.
pub fn read(paths: &[PathBuf], format: Option<Format>) -> Found {
    let was_named = !paths.is_empty();
    let (paths, crontab) = match was_named {
        true => (paths.iter().flat_map(|path| within(path)).collect(), None),
        false => (own::paths(format), own::crontab(format)),
    };
    let (services, mut paths): (Vec<PathBuf>, Vec<PathBuf>) =
        paths.into_iter().partition(|path| has_ending(path, "service"));
    // A service stands for the timer beside it, unless timers are named too.
    if !paths.iter().any(|path| has_ending(path, "timer")) {
        let timer = |service: &PathBuf| {
            Some(service.with_extension("timer")).filter(|timer| timer.exists())
        };
        paths.extend(services.iter().map(|service| timer(service).unwrap_or(service.clone())));
    }
    let mut seen = std::collections::HashSet::new();
    paths.retain(|path| seen.insert(std::path::absolute(path).unwrap_or(path.clone())));

    let machine = Machine::new(services);
    let mut found =
        Found { sources: Vec::new(), refused: Vec::new(), files: Vec::new(), machine, was_named };
    let named = paths.iter().map(|path| (file(path), format));
    for (file, format) in crontab.map(|file| (file, Some(Format::Crontab))).into_iter().chain(named)
    {
        match file.and_then(|file| Ok((offpeak_import::read(&file, format, &found.machine)?, file)))
        {
            // Most of a user's agents are not scheduled at all.
            Ok((source, _)) if !was_named && source.is_unscheduled() => {}
            Ok((source, file)) => {
                found.sources.push(source);
                found.files.push(file);
            }
            Err(finding) => found.refused.push(finding),
        }
    }
    offpeak_import::rename_clashes(&mut found.sources);
    found
}

fn has_ending(path: &Path, ending: &str) -> bool {
    path.extension().is_some_and(|found| found == ending)
}

/// The files of a directory in name order, or none if it cannot be listed.
fn listed(dir: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(dir).into_iter().flatten().flatten();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// A file, or those of a directory without the hidden files and backups that schedulers skip.
fn within(path: &Path) -> Vec<PathBuf> {
    if std::fs::read_dir(path).is_err() {
        return vec![path.into()];
    }
    let is_live = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_skipped = ["~", ".bak", ".socket", ".target", ".path", ".service"]
            .iter()
            .any(|end| name.ends_with(end));
        path.is_file() && !name.starts_with('.') && !name.contains(".dpkg-") && !is_skipped
    };
    listed(path).into_iter().filter(is_live).collect()
}

/// Reads a file, or stdin for `-`. An instance of a timer is read from its template.
fn file(path: &Path) -> Result<File, Finding> {
    let is_stdin = path == Path::new("-");
    let name = if is_stdin { STDIN.into() } else { path.to_string_lossy().into_owned() };
    let template = template(path).filter(|template| !path.exists() && template.exists());
    let bytes =
        if is_stdin { stdin() } else { files::read_bytes(template.as_deref().unwrap_or(path)) };
    match bytes {
        Ok(bytes) => Ok(File { name, bytes }),
        Err(error) => Err(Place::new(&name, None).error(Kind::Unreadable, error, "check the file")),
    }
}

fn stdin() -> Result<Vec<u8>, InputError> {
    let mut bytes = Vec::new();
    match io::stdin().take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes) {
        Ok(length) if length as u64 <= MAX_FILE_BYTES => Ok(bytes),
        Ok(_) => Err(InputError::new("the input is larger than 16 MiB")),
        Err(error) => Err(InputError::new(format!("cannot read the input: {error}"))),
    }
}

/// `dir/name@.timer` for `dir/name@instance.timer`.
fn template(path: &Path) -> Option<PathBuf> {
    let (prefix, instance) = path.file_name()?.to_str()?.strip_suffix(".timer")?.split_once('@')?;
    (!instance.is_empty()).then(|| path.with_file_name(format!("{prefix}@.timer")))
}
