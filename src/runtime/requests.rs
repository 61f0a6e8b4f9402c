//! The commands, flags and input of queued runs, which the store never holds.
//!
//! Each is one private file, `queue/DATE/NAME`: a line of JSON, and then the input. It is on disk
//! before its run is stored, and is deleted once no run names it.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::civil::Date;
use offpeak_core::model::error::{CoreError, CoreResult, Fault, StoreError};
use offpeak_core::model::input::InputError;
use offpeak_core::model::job::Job;
use offpeak_core::model::queue::RequestId;
use offpeak_core::model::zone::Zone;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::base::files;
use crate::os::clock;

/// What a queued run runs.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Definition {
    /// A job that is not in the jobs file.
    Whole(Box<Job>),
    /// The keys in which it differs from the file's job, with `null` for one at its default. The
    /// others follow the file.
    Changes(Map<String, Value>),
}

/// The tables of a job whose entries are changed one by one.
const MERGED: [&str; 3] = ["launch", "env", "agent"];

fn keys_of(job: &Job) -> serde_json::Result<Map<String, Value>> {
    serde_json::from_value(serde_json::to_value(job)?)
}

fn difference(old: &Map<String, Value>, new: &Map<String, Value>) -> Map<String, Value> {
    let empty = Map::new();
    let changed = old.keys().chain(new.keys()).filter(|key| old.get(*key) != new.get(*key));
    let change = |key: &String| match new.get(key) {
        Some(Value::Object(new)) if MERGED.contains(&key.as_str()) => {
            difference(old.get(key).and_then(Value::as_object).unwrap_or(&empty), new).into()
        }
        new => new.cloned().unwrap_or(Value::Null),
    };
    changed.map(|key| (key.clone(), change(key))).collect()
}

fn merge(mut keys: Map<String, Value>, changes: Map<String, Value>) -> Map<String, Value> {
    for (key, change) in changes {
        let new = match (keys.remove(&key), change) {
            (_, Value::Null) => continue,
            (Some(Value::Object(old)), Value::Object(changes)) if MERGED.contains(&&*key) => {
                merge(old, changes).into()
            }
            (_, new) => new,
        };
        keys.insert(key, new);
    }
    keys
}

impl Definition {
    /// `job` is the file's `written` one under the caller's flags, or the caller's own.
    pub fn of(job: &Job, written: Option<&Job>) -> serde_json::Result<Self> {
        Ok(match written {
            Some(written) => Self::Changes(difference(&keys_of(written)?, &keys_of(job)?)),
            None => Self::Whole(job.clone().into()),
        })
    }

    /// Whether it is the file's job as it stands.
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Changes(changes) if changes.is_empty())
    }

    /// `None` if it needs the file's job, and that is gone.
    fn into_job(self, written: Option<&Job>) -> serde_json::Result<Option<Job>> {
        match (self, written) {
            (Self::Whole(job), _) => Ok(Some(*job)),
            (Self::Changes(_), None) => Ok(None),
            (Self::Changes(changes), Some(written)) => {
                serde_json::from_value(merge(keys_of(written)?, changes).into()).map(Some)
            }
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Header<D> {
    definition: D,
    /// `None` if the run has no input.
    input_bytes: Option<u64>,
}

fn folder(state_dir: &Path) -> PathBuf {
    state_dir.join("queue")
}

fn path(state_dir: &Path, request: &RequestId) -> PathBuf {
    folder(state_dir).join(request.to_string())
}

/// Returns once the file would outlast a power cut.
pub fn write(
    state_dir: &Path,
    definition: &Definition,
    input: Option<&[u8]>,
) -> io::Result<RequestId> {
    let random = getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?;
    let request = RequestId { day: Zone::utc().date(clock::now()), random };
    let input_bytes = input.map(|input| input.len() as u64);
    let header = serde_json::to_vec(&Header { definition, input_bytes })?;
    let (path, day) = (path(state_dir, &request), folder(state_dir).join(request.day.to_string()));
    if !day.exists() {
        files::create_private_dir(&day)?;
        [&folder(state_dir), state_dir]
            .into_iter()
            .try_for_each(|it| File::open(it)?.sync_all())?;
    }
    let mut file = files::private().write(true).create_new(true).open(&path)?;
    file.write_all(&[&header, &b"\n"[..], input.unwrap_or_default()].concat())
        .and_then(|()| file.sync_data())
        .and_then(|()| File::open(day)?.sync_all())
        .inspect_err(|_| remove(state_dir, &request))?;
    Ok(request)
}

pub fn remove(state_dir: &Path, request: &RequestId) {
    let _ = fs::remove_file(path(state_dir, request));
}

/// A request that has been read as far as its input.
pub struct Request {
    /// `None` if it needs the file's job, and that is gone.
    pub job: Option<Job>,
    input: Option<BufReader<File>>,
    path: PathBuf,
}

impl Request {
    /// `written` is the job of the file in force with the run's name.
    pub fn open(state_dir: &Path, request: &RequestId, written: Option<&Job>) -> CoreResult<Self> {
        let path = path(state_dir, request);
        // serde's own message is dropped: it may quote a secret.
        let damaged = || io::Error::other("it is damaged");
        let open = || {
            let (mut file, mut line) = (BufReader::new(File::open(&path)?), Vec::new());
            file.read_until(b'\n', &mut line)?;
            let Header::<Definition> { definition, input_bytes } =
                serde_json::from_slice(&line).map_err(|_| damaged())?;
            let length = input_bytes.unwrap_or(0).saturating_add(line.len() as u64);
            if file.get_ref().metadata()?.len() != length {
                return Err(damaged());
            }
            let mut job = definition.into_job(written).map_err(|_| damaged())?;
            job.iter_mut().for_each(super::agent::set_default_needs);
            Ok(Self { job, input: input_bytes.map(|_| file), path: path.clone() })
        };
        open().map_err(|error| unreadable(&path, &error))
    }

    /// Up to `most` bytes of the input, if the run has one.
    pub fn input(&mut self, most: usize) -> CoreResult<Option<Vec<u8>>> {
        let Some(file) = self.input.take() else { return Ok(None) };
        let mut bytes = Vec::new();
        let read = file.take(most as u64).read_to_end(&mut bytes);
        read.map(|_| Some(bytes)).map_err(|error| unreadable(&self.path, &error))
    }
}

/// Being short of descriptors or memory may pass, so it does not fail the run.
fn unreadable(path: &Path, error: &io::Error) -> CoreError {
    let message = format!("cannot read the queued command or input in {}: {error}", path.display());
    match error.raw_os_error() {
        Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM) => {
            StoreError::new(Fault::Unavailable, message).into()
        }
        _ => InputError::new(message).with_hint("queue it again").into(),
    }
}

/// Deletes the requests written before `instant` that no run names.
pub fn prune(
    state_dir: &Path,
    instant: Timestamp,
    mut unused: impl FnMut(&[RequestId]) -> CoreResult<Vec<RequestId>>,
) -> CoreResult<()> {
    let names = |dir: &Path| {
        let entries = fs::read_dir(dir).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().into_string().ok())
    };
    let days = names(&folder(state_dir)).filter_map(|name| name.parse::<Date>().ok());
    for old in days.filter(|old| *old <= Zone::utc().date(instant)) {
        let dir = folder(state_dir).join(old.to_string());
        let is_old = |name: &String| {
            dir.join(name).metadata().is_ok_and(|it| it.mtime() < instant.as_second())
        };
        let requests =
            names(&dir).filter(is_old).filter_map(|name| format!("{old}/{name}").parse().ok());
        unused(&Vec::from_iter(requests))?.iter().for_each(|request| remove(state_dir, request));
        if old < Zone::utc().date(instant) {
            // It stays if it still holds a request.
            let _ = fs::remove_dir(dir);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use offpeak_core::model::duration::HOUR;
    use offpeak_core::model::job::Command;

    use super::*;

    #[test]
    fn flags_stay_and_the_other_keys_follow_the_file() {
        let mut written = Job::new("a".parse().unwrap(), Command::Shell("old".into()), Zone::utc());
        written.retries = 3;
        written.launch.env.insert("KEPT".into(), "old".into());
        let mut flagged = Job { retries: 0, timeout: Some(HOUR), ..written.clone() };
        flagged.launch.env.insert("OWN".into(), "1".into());
        let definition = Definition::of(&flagged, Some(&written)).unwrap();

        for job in [&mut written, &mut flagged] {
            job.command = Command::Shell("new".into());
            job.launch.env.insert("KEPT".into(), "new".into());
        }
        written.retries = 5;
        assert_eq!(definition.into_job(Some(&written)).unwrap(), Some(flagged));
        assert!(Definition::of(&written, Some(&written)).unwrap().is_empty());
    }
}
