//! The daemon's resolved copy of the jobs file, in the state directory.
//!
//! Supervisors and nested calls read it, so a broken edit changes nothing. Its first line is a
//! header with the settings; then each job has a line of `NAME TAB JSON`, in name order.
//! A long list of holidays is written once, in the header; a job's line then ends with `TAB` and
//! the list's number.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use offpeak_core::model::job::Job;
use offpeak_core::model::name::JobName;
use offpeak_core::model::schedule::SkipDates;
use offpeak_store::without_password;

use super::{Config, Settings, paths, supervisor_database};
use crate::base::failure::{Failure, Kind, Result};
use crate::base::files::{self, Version};

/// The number changes whenever one release could misread another's copy.
const FORMAT: &str = "offpeak-jobs 1";

/// Lists of holidays longer than this go in the header, up to a number that keeps it quick to read.
const LONG_LIST_BYTES: usize = 200;
const SHARED_LISTS: usize = 16;

pub fn path(state_dir: &Path) -> PathBuf {
    state_dir.join("jobs.saved")
}

/// A copy that this process wrote. It is kept open, so it can be read after it has been deleted.
#[derive(Debug)]
pub struct Written {
    path: PathBuf,
    file: File,
    version: Version,
}

impl Written {
    fn open(path: PathBuf) -> io::Result<Self> {
        let file = File::open(&path)?;
        Ok(Self { path, version: Version::from(&file.metadata()?), file })
    }

    pub fn is_in_place(&self) -> bool {
        Version::of(&self.path) == Some(self.version)
    }

    /// `None` if it has been overwritten.
    pub fn jobs(&self) -> Option<Vec<Job>> {
        (&self.file).rewind().ok()?;
        let jobs = decode_all(&self.file).ok()?.jobs;
        (Version::from(&self.file.metadata().ok()?) == self.version).then_some(jobs)
    }
}

/// Deletes the `jobs.cache.*` files of release 0.1.0, which may hold the database's password.
pub(super) fn delete_old_caches(state_dir: &Path) {
    for entry in fs::read_dir(state_dir).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(b"jobs.cache.") {
            // In a read-only directory there is nothing to be done.
            let _ = fs::remove_file(entry.path());
        }
    }
}

pub fn write(config: &Config) -> Result<Written> {
    let state_dir = &config.settings.state_dir;
    delete_old_caches(state_dir);
    let mut bytes = Vec::new();
    encode(&config.settings, &config.jobs, &mut bytes)
        .and_then(|()| files::create_private_dir(state_dir))
        .and_then(|()| files::replace_private(&path(state_dir), &bytes))
        .and_then(|()| Written::open(path(state_dir)))
        .map_err(|error| {
            let message = format!("cannot write {}: {error}", path(state_dir).display());
            Failure::new(Kind::Store, message)
                .with_hint("check the disk's space and the directory's permissions")
        })
}

/// `None` if no daemon has saved one.
pub fn read(state_dir: &Path) -> Result<Option<Config>> {
    match File::open(path(state_dir)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        opened => opened
            .and_then(|file| decode_all(&file))
            .map(Some)
            .map_err(|error| unreadable(state_dir, &error)),
    }
}

/// The jobs that have `cards`. No other job is parsed.
pub(super) fn publishers(state_dir: &Path) -> Result<Vec<Job>> {
    // Within a string the quotes would be escaped, and a job with no `cards` leaves the key out.
    let read = File::open(path(state_dir))
        .and_then(|file| decode_some(&file, |line| line.contains("\"cards\":")));
    Ok(read.map_err(|error| unreadable(state_dir, &error))?.jobs)
}

fn decode_all(file: &File) -> io::Result<Config> {
    decode_some(file, |_| true)
}

fn decode_some(file: &File, is_wanted: impl Fn(&str) -> bool) -> io::Result<Config> {
    let mut file = BufReader::with_capacity(1 << 16, file);
    let (settings, lists) = header(&mut file)?;
    let lines = file.lines().filter(|line| line.as_deref().map_or(true, &is_wanted));
    let jobs = lines.map(|line| decode_job(&line?, &lists)).collect::<io::Result<_>>()?;
    Ok(Config { settings, jobs })
}

/// Parses only the header and that job's line.
pub fn job(state_dir: &Path, name: &JobName) -> Result<(Settings, Option<Job>)> {
    look_up(state_dir, Some(name))
}

pub fn settings(state_dir: &Path) -> Result<Settings> {
    Ok(look_up(state_dir, None)?.0)
}

pub(super) fn look_up(state_dir: &Path, name: Option<&JobName>) -> Result<(Settings, Option<Job>)> {
    File::open(path(state_dir))
        .and_then(|file| search(&mut BufReader::new(file), name))
        .map_err(|error| unreadable(state_dir, &error))
}

fn unreadable(state_dir: &Path, error: &io::Error) -> Failure {
    Failure::new(Kind::Store, format!("cannot read {}: {error}", path(state_dir).display()))
        .with_hint("restart the daemon, which writes it afresh from the jobs file")
}

fn encode(settings: &Settings, jobs: &[Job], bytes: &mut Vec<u8>) -> io::Result<()> {
    let mut lists: Vec<&SkipDates> = Vec::new();
    for list in jobs.iter().map(|job| &job.skip_dates) {
        if lists.len() < SHARED_LISTS
            && !lists.contains(&list)
            && list.to_string().len() > LONG_LIST_BYTES
        {
            lists.push(list);
        }
    }
    write!(bytes, "{FORMAT}\t")?;
    let database = settings.database.as_deref().map(without_password);
    serde_json::to_writer(&mut *bytes, &(Settings { database, ..settings.clone() }, &lists))?;
    for job in jobs {
        write!(bytes, "\n{}\t", job.name)?;
        match lists.iter().position(|list| **list == job.skip_dates) {
            Some(list) => {
                serde_json::to_writer(
                    &mut *bytes,
                    &job.clone().with_skip_dates(SkipDates::default()),
                )?;
                write!(bytes, "\t{list}")?;
            }
            None => serde_json::to_writer(&mut *bytes, job)?,
        }
    }
    writeln!(bytes)
}

fn split(line: &str) -> io::Result<(&str, &str)> {
    line.trim_end_matches('\n').split_once('\t').ok_or_else(damaged)
}

/// serde's own message is dropped: it may quote a secret.
fn decode<T: serde::de::DeserializeOwned>(json: &str) -> io::Result<T> {
    serde_json::from_str(json).map_err(|_| damaged())
}

fn decode_job(line: &str, lists: &[SkipDates]) -> io::Result<Job> {
    let (_, rest) = split(line)?;
    let Some((json, list)) = rest.split_once('\t') else { return decode(rest) };
    let list = lists.get(decode::<usize>(list)?).ok_or_else(damaged)?;
    Ok(decode::<Job>(json)?.with_skip_dates(list.clone()))
}

fn damaged() -> io::Error {
    io::Error::other("it is damaged")
}

fn header(file: &mut impl BufRead) -> io::Result<(Settings, Vec<SkipDates>)> {
    let mut line = String::new();
    file.read_line(&mut line)?;
    match split(&line)? {
        (FORMAT, json) => decode(json).map(|(settings, lists)| (with_password(settings), lists)),
        _ => Err(io::Error::other("another release of offpeak wrote it")),
    }
}

/// No copy holds the database's password, so it is read again from where it came.
fn with_password(settings: Settings) -> Settings {
    let Some(bare) = &settings.database else { return settings };
    let file = || settings.file.as_ref().filter(|file| file.is_file());
    let written = || paths::written_database(&files::peek(file()?).ok()?);
    let is_the_one = |url: &String| without_password(url.trim()) == *bare;
    let given = std::env::var("OFFPEAK_DATABASE").ok().filter(is_the_one);
    let given = given.or_else(|| supervisor_database::inherited().filter(is_the_one));
    let whole = given.or_else(|| written().filter(is_the_one)).map(|url| url.trim().into());
    Settings { database: whole.or(settings.database.clone()), ..settings }
}

/// Reads the header at the file's position, then bisects the lines after it for `name`.
fn search(
    file: &mut BufReader<File>,
    name: Option<&JobName>,
) -> io::Result<(Settings, Option<Job>)> {
    let (settings, lists) = header(file)?;
    let Some(name) = name else { return Ok((settings, None)) };
    // If the job has a line, it starts in `low..high`.
    let (mut low, mut high) = (file.stream_position()?, file.get_ref().metadata()?.len());
    let mut line = String::new();
    while low < high {
        let middle = low + (high - low) / 2;
        file.seek(SeekFrom::Start(middle - 1))?;
        let start = middle - 1 + file.skip_until(b'\n')? as u64;
        if start >= high {
            high = middle;
            continue;
        }
        line.clear();
        file.read_line(&mut line)?;
        match split(&line)?.0.cmp(name.as_str()) {
            std::cmp::Ordering::Less => low = start + line.len() as u64,
            std::cmp::Ordering::Greater => high = middle,
            std::cmp::Ordering::Equal => return Ok((settings, Some(decode_job(&line, &lists)?))),
        }
    }
    Ok((settings, None))
}
