//! From the options and the files that they name to settings and jobs.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use jiff::civil::Date;
use offpeak_core::advice::{Kind, Warning};
use offpeak_core::model::claims::Claims;
use offpeak_core::model::input::InputError;
use offpeak_core::model::job::Job;
use offpeak_core::model::policy::Policy;
use offpeak_core::model::rename::Names;
use toml::de::DeTable;

use super::diagnostic::{self, Diagnostic, Errors};
use super::former_names::FileNames;
use super::problem::Problem;
use super::reader::{Reader, Source};
use super::top_keys::{self, Top};
use super::{Settings, job_keys, jobs, key, ledger, paths, quota_file, recovery, syntax, value};
use crate::base::files::Version;
use crate::config::globals::Globals;
use crate::os;

/// A jobs file with no error in it.
pub struct Resolved {
    pub settings: Settings,
    /// In name order, with their windows not yet placed.
    pub jobs: Vec<Job>,
    /// Problems that do not stop the files from being used.
    pub warnings: Vec<Warning>,
    pub sources: Vec<Source>,
    /// Each list of holidays, with its last date.
    pub holiday_lists: Vec<(PathBuf, Date)>,
}

pub fn resolve(globals: &Globals) -> Result<Resolved, Errors> {
    resolve_bytes(globals, None)
}

/// As [`resolve`], with `bytes` in place of what the jobs file holds.
pub fn resolve_bytes(globals: &Globals, bytes: Option<&[u8]>) -> Result<Resolved, Errors> {
    let file =
        if bytes.is_some() { paths::jobs_file(globals) } else { existing_jobs_file(globals) }?;
    let version = file.as_deref().and_then(Version::of);
    let base = file.as_deref().and_then(Path::parent).unwrap_or(Path::new("/"));
    let mut reader = Reader::new(base.into(), Policy::default());
    reader.top_keys = top_keys::KEYS.iter().map(|key| key.name).collect();
    reader.job_keys = job_keys::KEYS.iter().map(|key| key.name).collect();
    let typed = match (&file, bytes) {
        (Some(file), Some(bytes)) => reader.decode_file(file, bytes.into())?,
        (Some(file), None) => reader.read_file(file)?,
        (None, _) => String::new(),
    };

    let (repaired, valid);
    let (text, document) = match DeTable::parse(&typed) {
        Ok(document) => (&typed, document.into_inner()),
        Err(_) => {
            repaired = syntax::repair(&typed);
            let text = repaired.as_ref().unwrap_or(&typed);
            (reader.problems, valid) = recovery::recover(text);
            if let Some(index) = typed.lines().zip(text.lines()).position(|(was, is)| was != is) {
                let message =
                    format!("line {} is read as meant, but is not standard TOML", index + 1);
                let hint =
                    "use ASCII signs, and quote non-ASCII names and numbers that begin with 0";
                reader.warnings.push(Warning::new(Kind::Spelling, message, hint));
            }
            (text, DeTable::parse_recoverable(&valid).0.into_inner())
        }
    };

    let mut top = Top::default();
    key::read_table(top_keys::KEYS, &document, &mut top, &mut reader);
    let zone = globals.timezone.clone().or(top.zone.take()).unwrap_or_else(os::clock::host_zone);
    reader.policy.quotas.zone = zone.clone();
    let in_quota_file = read_quota_file(globals, &top, &mut reader)?;
    let jobs = jobs::read(&document, &zone, top.salt.as_deref(), &mut reader);
    reader.policy.ledger = ledger::read(&document, &jobs, &mut reader);
    if !reader.problems.is_empty() || !in_quota_file.is_empty() {
        let mut errors = diagnostic::locate(reader.problems, text, &file.unwrap_or_default());
        errors.extend(in_quota_file);
        return Err(Errors(errors));
    }

    reader.policy.claims = Claims::new(&jobs, 0);
    let state_dir = paths::option(&globals.state_dir)?.or(top.state_dir);
    reader.policy.audience = top.notify.audience(file.as_deref());
    let settings = Settings {
        names: file.is_some().then(|| FileNames { names: Names::of(&jobs), version }.into()),
        file,
        sources: reader.sources.iter().map(|source| source.path.clone()).collect(),
        state_dir: state_dir.map_or_else(paths::default_state_dir, Ok)?,
        database: database_option(globals)?.or(top.database),
        zone,
        salt: top.salt,
        avoid: top.avoid,
        policy: reader.policy,
        notify: top.notify,
    };
    let lists = reader.holiday_lists.into_iter();
    let mut holiday_lists: Vec<_> =
        lists.filter_map(|(path, dates)| Some((path, dates.ok()?.into_iter().max()?))).collect();
    holiday_lists.sort();
    Ok(Resolved {
        settings,
        jobs,
        warnings: reader.warnings,
        sources: reader.sources,
        holiday_lists,
    })
}

pub fn database_option(globals: &Globals) -> Result<Option<String>, InputError> {
    globals.database.as_deref().map(value::database_url).transpose()
}

/// `None` only if no file is named and nothing is at the default place. A broken link there, or a
/// directory that may not be searched, is an error: it could hide a quota.
fn existing_jobs_file(globals: &Globals) -> Result<Option<PathBuf>, InputError> {
    let Some(file) = paths::jobs_file(globals)? else { return Ok(None) };
    let absent = file
        .symlink_metadata()
        .is_err_and(|error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory));
    match (absent, &globals.config) {
        (false, _) => Ok(Some(file)),
        (true, None) => Ok(None),
        (true, Some(_)) => {
            Err(InputError::new(format!("the jobs file {} does not exist", file.display()))
                .with_hint("check --config and OFFPEAK_CONFIG, or make it with `offpeak init`"))
        }
    }
}

fn read_quota_file(
    globals: &Globals,
    top: &Top,
    reader: &mut Reader,
) -> Result<Vec<Diagnostic>, InputError> {
    let (path, json) = match (paths::option(&globals.quota_file)?, &top.quota_file) {
        (Some(path), _) => {
            let json = reader.read_file(&path)?;
            (path, json)
        }
        (None, Some(key)) => match reader.read_file(key.get_ref()) {
            Ok(json) => (key.get_ref().clone(), json),
            Err(error) => {
                reader.problems.push(Problem::at(key, error));
                reader.quotas_missing = true;
                return Ok(Vec::new());
            }
        },
        (None, None) => return Ok(Vec::new()),
    };
    Ok(quota_file::read(&json, &path, reader))
}
