//! Finding and reading the schedules that a user already has. Nothing here changes or runs one.

mod apps;
mod auditing;
mod importing;
mod machine;
mod openclaw;
mod own;
mod spreading;

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use offpeak_core::model::input::InputError;
use offpeak_core::model::text::MAX_FILE_BYTES;
use offpeak_import::{File, Finding, Format, Kind, Place, Source};

pub use self::auditing::{AuditReport, audit};
pub use self::importing::{Defaults, Imported, import};
pub use self::machine::Machine;
use self::own::CRONTAB as OWN_CRONTAB;
pub use self::own::crontab as own_crontab;
pub use self::spreading::{
    CrontabReport, Remedy, SpreadRequest, Spreading, TableReport, remedy, spread,
};
use crate::base::failure::{Failure, Result};
use crate::base::files;
use crate::config::globals::Globals;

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
    /// The arguments that make another command read the same.
    pub arguments: Vec<String>,
}

/// A file to read.
struct Candidate {
    path: PathBuf,
    format: Option<Format>,
    wanted: Wanted,
}

/// When a file is among the sources.
#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    Always,
    /// Most of a user's launch agents, sidecars and workflows are not scheduled at all.
    IfScheduled,
    /// It lies at the top of a project or a home, where most files are not schedules.
    IfSound,
}

pub fn refusal(finding: &Finding) -> Failure {
    let message = offpeak_core::model::text::printable(&finding.message);
    Failure::input(format!("{}: {message}", finding.place)).with_hint(&finding.fix)
}

/// Reads the files and directories in `paths`, or else the user's own schedules.
pub fn read(globals: &Globals, paths: &[PathBuf], format: Option<Format>) -> Found {
    let was_named = !paths.is_empty();
    let (candidates, crontab) = match was_named {
        true => (paths.iter().flat_map(|path| named(path, format)).collect(), None),
        false => (own_files(format), own::crontab(format)),
    };
    let (services, mut candidates): (Vec<Candidate>, Vec<Candidate>) =
        candidates.into_iter().partition(|it| has_ending(&it.path, "service"));
    let services: Vec<PathBuf> = services.into_iter().map(|service| service.path).collect();
    // A service stands for the timer beside it, unless timers are named too.
    if !candidates.iter().any(|it| has_ending(&it.path, "timer")) {
        candidates.extend(services.iter().map(|service| {
            let timer = Some(service.with_extension("timer")).filter(|timer| timer.exists());
            Candidate { path: timer.unwrap_or(service.clone()), format, wanted: Wanted::Always }
        }));
    }
    let mut seen = std::collections::HashSet::new();
    candidates.retain(|Candidate { path, .. }| seen.insert(identity(path)));

    let options = [
        ("--format", format.map(Format::as_str)),
        ("--timezone", globals.timezone.as_ref().map(|it| it.name())),
    ];
    let options =
        options.into_iter().filter_map(|(name, value)| Some([name.into(), value?.into()]));
    let arguments =
        options.flatten().chain(paths.iter().map(|it| it.to_string_lossy().into())).collect();
    let machine = Machine::new(services, globals.timezone.clone());
    let (sources, refused, files) = Default::default();
    let mut found = Found { sources, refused, files, machine, was_named, arguments };
    if let Some(crontab) = crontab {
        found.add(crontab, Some(Format::Crontab), Wanted::IfScheduled);
    }
    for Candidate { path, format, wanted } in candidates {
        match openclaw::is_database(&path) {
            true => {
                found.add(as_file(&path, openclaw::jobs(&path)), Some(Format::OpenClaw), wanted)
            }
            false => found.add(file(&path), format, wanted),
        }
    }
    offpeak_import::rename_clashes(&mut found.sources);
    found
}

impl Found {
    fn add(&mut self, file: Result<File, Finding>, format: Option<Format>, wanted: Wanted) {
        let read = |file| Ok((offpeak_import::read(&file, format, &self.machine)?, file));
        let is_sound = |source: &Source| {
            let is_other_text = source.findings.iter().any(|it| it.kind == Kind::InvalidLine);
            !source.entries.is_empty() && (source.format.is_app() || !is_other_text)
        };
        match (file.and_then(read), wanted) {
            (Ok((source, _)), Wanted::IfScheduled) if source.is_unscheduled() => {}
            (Ok((source, _)), Wanted::IfSound) if !is_sound(&source) => {}
            (Ok((source, file)), _) => {
                self.sources.push(source);
                self.files.push(file);
            }
            (Err(_), Wanted::IfSound) => {}
            (Err(finding), _) => self.refused.push(finding),
        }
    }
}

fn own_files(format: Option<Format>) -> Vec<Candidate> {
    let of_system = own::paths(format).into_iter().map(|path| (path, format));
    let of_apps = apps::own(format).into_iter().map(|(path, format)| (path, Some(format)));
    let candidate = |(path, format)| Candidate { path, format, wanted: Wanted::IfScheduled };
    of_system.chain(of_apps).map(candidate).collect()
}

/// A file, or the files in a directory and those of apps below it.
fn named(path: &Path, format: Option<Format>) -> Vec<Candidate> {
    let below = apps::below(path, format);
    let is_workflow = |inner: &Path| has_ending(inner, "yml") || has_ending(inner, "yaml");
    let is_named_as_schedule = |inner: &Path| {
        ["cron", "crontab", "timer"].iter().any(|ending| has_ending(inner, ending))
            || inner.ends_with("crontab")
            || inner.ends_with("anacrontab")
    };
    let wanted = |inner: &Path| match below.is_empty() {
        false if is_named_as_schedule(inner) => Wanted::Always,
        false => Wanted::IfSound,
        true if inner != path && is_workflow(inner) => Wanted::IfScheduled,
        true => Wanted::Always,
    };
    let own =
        within(path).into_iter().map(|path| Candidate { wanted: wanted(&path), path, format });
    let own: Vec<Candidate> = own.collect();
    let below =
        below.into_iter().map(|path| Candidate { path, format, wanted: Wanted::IfScheduled });
    own.into_iter().chain(below).collect()
}

/// The same for one file by any way to its directory. The file's own name is kept, since two links
/// to one template are two timers.
fn identity(path: &Path) -> PathBuf {
    let whole = std::path::absolute(path).unwrap_or(path.into());
    let dir = whole.parent().and_then(|dir| dir.canonicalize().ok());
    dir.zip(whole.file_name()).map_or(whole.clone(), |(dir, name)| dir.join(name))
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
    if path == Path::new("-") {
        return as_file(STDIN.as_ref(), stdin());
    }
    let template = template(path).filter(|template| !path.exists() && template.exists());
    as_file(path, files::read_bytes(template.as_deref().unwrap_or(path)))
}

fn as_file(path: &Path, bytes: Result<Vec<u8>, InputError>) -> Result<File, Finding> {
    let name = path.to_string_lossy().into_owned();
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
