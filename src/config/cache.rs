//! A large jobs file, resolved once, so that each `run` and `card add` need not parse it again.
//!
//! An entry holds the very bytes of every source, and is used only while they are all unchanged.
//! Only a file with no error is ever stored. Whatever goes wrong here, the file is simply parsed.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use offpeak_core::job::Job;
use offpeak_core::name::JobName;

use super::resolve::Resolved;
use super::{Settings, paths, saved};
use crate::context::Globals;
use crate::{files, os};

/// Below this, parsing is as quick as looking.
const SMALLEST_BYTES: u64 = 16 * 1024;
/// Calls with other options get entries of their own, but never more than this many.
const ENTRIES: u64 = 8;

pub struct Entry {
    path: PathBuf,
    /// One line that holds everything but the sources which the result depends on.
    key: String,
    file: PathBuf,
    bytes: Vec<u8>,
}

impl Entry {
    /// `None` if the jobs file is small, or is not a plain file.
    pub fn of(globals: &Globals) -> Option<Self> {
        let file = paths::jobs_file(globals).ok()??;
        file.metadata().ok().filter(|found| found.is_file() && found.len() >= SMALLEST_BYTES)?;
        let bytes = files::read_bytes(&file).ok()?;
        let state_dir = paths::likely_state_dir(globals, &file, &bytes)?;
        let quota_file = paths::option(&globals.quota_file).ok()?;
        let options =
            (&file, &state_dir, quota_file, globals.timezone.as_ref().map(|zone| zone.name()));
        let mut hasher = DefaultHasher::new();
        options.hash(&mut hasher);
        // Two builds of one version may read a file differently.
        let build =
            std::env::current_exe().and_then(|binary| binary.metadata()?.modified()).ok()?;
        let host = (
            os::host::name().ok()?,
            os::clock::host_zone().name().to_owned(),
            std::env::home_dir(),
        );
        Some(Self {
            path: state_dir.join(format!("jobs.cache.{}", hasher.finish() % ENTRIES)),
            key: format!("{} {build:?} {options:?} {host:?}\n", env!("CARGO_PKG_VERSION")),
            file,
            bytes,
        })
    }

    pub fn look_up(&self, name: Option<&JobName>) -> Option<(Settings, Option<Job>)> {
        let file = File::open(&self.path).ok()?;
        // It holds commands, so it is believed only if nobody else could have written it.
        let owner = rustix::process::geteuid().as_raw();
        file.metadata().ok().filter(|found| found.uid() == owner && found.mode() & 0o022 == 0)?;
        let mut file = BufReader::new(file);
        if !continues_with(&mut file, self.key.as_bytes()) {
            return None;
        }
        let mut line = String::new();
        file.read_line(&mut line).ok()?;
        for (path, length) in serde_json::from_str::<Vec<(PathBuf, usize)>>(&line).ok()? {
            let other;
            let bytes = match path == self.file {
                true => &self.bytes,
                false => {
                    other = path.is_file().then(|| files::read_bytes(&path))?.ok()?;
                    &other
                }
            };
            if bytes.len() != length || !continues_with(&mut file, bytes) {
                return None;
            }
        }
        saved::search(&mut file, name).ok()
    }

    /// Never makes the state directory: a command that records nothing leaves nothing.
    pub fn store(&self, resolved: &Resolved) -> io::Result<()> {
        let state_dir = resolved.settings.state_dir.as_path();
        let all_plain = resolved.sources.iter().all(|source| source.path.is_file());
        if self.path.parent() != Some(state_dir) || !state_dir.is_dir() || !all_plain {
            return Ok(());
        }
        let lengths: Vec<_> =
            resolved.sources.iter().map(|source| (&source.path, source.bytes.len())).collect();
        let mut bytes = self.key.clone().into_bytes();
        serde_json::to_writer(&mut bytes, &lengths)?;
        bytes.push(b'\n');
        resolved.sources.iter().for_each(|source| bytes.extend(&source.bytes));
        saved::encode(&resolved.settings, &resolved.jobs, &mut bytes)?;
        files::replace_private(&self.path, &bytes)
    }
}

fn continues_with(file: &mut impl Read, expected: &[u8]) -> bool {
    let mut buffer = [0; 16 * 1024];
    expected.chunks(buffer.len()).all(|chunk| {
        let found = &mut buffer[..chunk.len()];
        file.read_exact(found).is_ok() && found == chunk
    })
}
