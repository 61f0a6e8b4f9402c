//! Reading the user's files, and writing private ones.

use std::cell::{Cell, RefCell};
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::advice::Warning;
use offpeak_core::model::duration::{SECOND, rough};
use offpeak_core::model::input::InputError;
use offpeak_core::model::text::{self, MAX_FILE_BYTES};

use crate::base::output;
pub use crate::os::private_file::{
    create_private_dir, draft_of, private, replace_private, write_private,
};
use crate::os::{clock, writers};

/// How long a file's writer is waited for.
pub const WRITER_PATIENCE: Duration = Duration::from_secs(10);
/// Where the kernel cannot report writers, a file is finished once it has been unchanged so long.
pub(super) const QUIET: Duration = Duration::from_secs(2);

/// What one attempt to read a file found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    /// There is nothing to wait for, though it may be missing or too large.
    Finished,
    /// It is being written, so its end may be missing.
    Unfinished,
    /// It is there, but could not be opened.
    Unopened,
}

thread_local! {
    /// The attempts so far. `None` outside [`without_waiting`].
    static ATTEMPTS: RefCell<Option<Vec<(PathBuf, Found)>>> = const { RefCell::new(None) };
    /// True inside [`without_pipes`].
    static REFUSES_PIPES: Cell<bool> = const { Cell::new(false) };
}

static ONLY_REPORTS: AtomicBool = AtomicBool::new(false);

/// For a command that acts on nothing that it reads. Its caller may keep a finished file open until
/// it exits, as Python's `NamedTemporaryFile` does, so a file that has stopped changing is read.
pub fn accept_open_files() {
    ONLY_REPORTS.store(true, Ordering::Relaxed);
}

/// Runs `work`, in which a file that is being written is an error at once. Also gives every file
/// that it asked for.
pub fn without_waiting<T>(work: impl FnOnce() -> T) -> (T, Vec<(PathBuf, Found)>) {
    let outer = ATTEMPTS.replace(Some(Vec::new()));
    let value = work();
    (value, ATTEMPTS.replace(outer).unwrap_or_default())
}

/// Runs `work`, in which only regular files are read: opening a FIFO may block for ever.
pub fn without_pipes<T>(work: impl FnOnce() -> T) -> T {
    let outer = REFUSES_PIPES.replace(true);
    let value = work();
    REFUSES_PIPES.set(outer);
    value
}

/// Reads a whole file, refusing one past the stated limit. Half of a file may be valid and lack a
/// quota, so a process that is writing it is waited for.
pub fn read_bytes(path: &Path) -> Result<Vec<u8>, InputError> {
    until_finished(path, || attempt(path))
}

/// For a file that its writer may keep open and append to: waits until its last line is whole.
/// Gives its length at that time, or `None` if it has no writer.
pub fn await_line_end(file: &File, path: &Path) -> Result<Option<u64>, InputError> {
    until_finished(path, || {
        if !is_being_written(file, path) {
            return (Ok(None), Found::Finished);
        }
        let length = file.metadata().map_or(0, |file| file.len());
        (
            Ok(Some(length)),
            if ends_line(file, length) { Found::Finished } else { Found::Unfinished },
        )
    })
}

/// Whether the first `length` bytes of `file` are whole lines.
pub(super) fn ends_line(file: &File, length: u64) -> bool {
    let end = &mut [0; 2][..length.min(2) as usize];
    let read = file.read_at(end, length.saturating_sub(2)).unwrap_or(0);
    // In UTF-16LE, a zero byte follows the line end.
    matches!(end[..read], [] | [.., b'\n' | b'\r'] | [b'\n' | b'\r', 0])
}

fn until_finished<T>(
    path: &Path,
    attempt: impl Fn() -> (Result<T, InputError>, Found),
) -> Result<T, InputError> {
    let (began, mut has_said) = (clock::awake(), false);
    loop {
        let (read, found) = attempt();
        let may_wait = ATTEMPTS.with_borrow_mut(|attempts| {
            attempts.iter_mut().for_each(|attempts| attempts.push((path.into(), found)));
            attempts.is_none()
        });
        if found != Found::Unfinished {
            return read;
        }
        let (waited, shown) = (clock::awake().since(began), path.display());
        let is_quiet =
            || path.metadata().is_ok_and(|file| age(&file).is_none_or(|age| age >= QUIET));
        if may_wait && ONLY_REPORTS.load(Ordering::Relaxed) && is_quiet() {
            output::warn(format_args!("{shown} is open for writing, so it may be incomplete"));
            return read;
        }
        if !may_wait || waited >= WRITER_PATIENCE {
            return Err(InputError::new(format!("{shown} is still being written")).with_hint(
                "end the program that has it open, or have it write another file and rename that",
            ));
        }
        if waited > QUIET && !has_said {
            let limit = rough(WRITER_PATIENCE);
            output::say(format_args!("waiting up to {limit} for the writer of {shown} to finish"));
            has_said = true;
        }
        std::thread::sleep(SECOND / 20);
    }
}

/// As [`read_bytes`], but takes the file as it is, even half written.
pub fn peek(path: &Path) -> Result<Vec<u8>, InputError> {
    attempt(path).0
}

/// Whether a regular file can be opened, and is not being written. Never ask this of the store:
/// closing a file drops the process's locks on it.
pub fn is_ready(path: &Path) -> bool {
    path.is_file() && File::open(path).is_ok_and(|file| !is_being_written(&file, path))
}

fn attempt(path: &Path) -> (Result<Vec<u8>, InputError>, Found) {
    let cannot_read = |error: io::Error| {
        InputError::new(format!("cannot read {}: {error}", path.display()))
            .with_hint("check the path and its permissions")
    };
    if REFUSES_PIPES.get() && path.metadata().is_ok_and(|file| !file.is_file()) {
        let error = InputError::new(format!("{} is not a regular file", path.display()));
        return (Err(error.with_hint("put a file there, or restart the daemon")), Found::Finished);
    }
    let file = match File::open(path) {
        Ok(file) => file,
        Err(error) => {
            let found = if path.exists() { Found::Unopened } else { Found::Finished };
            return (Err(cannot_read(error)), found);
        }
    };
    let mut bytes = Vec::new();
    let mut read = || {
        let before = file.metadata()?;
        bytes.reserve(before.len().min(MAX_FILE_BYTES) as usize + 1);
        (&file).take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
        // In this order, so that a writer which closes the file during the read is noticed.
        Ok(before.is_file()
            && (is_being_written(&file, path)
                || Version::from(&file.metadata()?) != Version::from(&before)))
    };
    match read() {
        Err(error) => (Err(cannot_read(error)), Found::Finished),
        Ok(_) if bytes.len() as u64 > MAX_FILE_BYTES => {
            let error = InputError::new(format!("{} is larger than 16 MiB", path.display()));
            (Err(error.with_hint("check that it is the right file, or split it")), Found::Finished)
        }
        Ok(true) => (Ok(bytes), Found::Unfinished),
        Ok(false) => (Ok(bytes), Found::Finished),
    }
}

pub(super) fn is_being_written(file: &File, path: &Path) -> bool {
    let is_fresh = || file.metadata().is_ok_and(|file| age(&file).is_some_and(|age| age < QUIET));
    // A caller that passes a file as `/dev/stdin` or `/dev/fd/N` may keep it open until this exits.
    let is_handed_over = path == Path::new("/dev/stdin") || path.starts_with("/dev/fd");
    !is_handed_over && writers::exist(file, path).unwrap_or_else(is_fresh)
}

/// Where the kernel cannot report writers, dates a finished file back, so that no reader waits.
pub fn mark_finished(file: &File, path: &Path) -> io::Result<()> {
    match writers::exist(&File::open(path)?, path) {
        Some(_) => Ok(()),
        None => file.set_modified(file.metadata()?.modified()? - QUIET),
    }
}

/// The time since a file was last written. `None` if that is in the future.
pub fn age(file: &Metadata) -> Option<Duration> {
    let written = Timestamp::new(file.mtime(), file.mtime_nsec() as i32).ok()?;
    clock::now().duration_since(written).try_into().ok()
}

/// A device, and a file's number on it.
pub type Inode = (u64, u64);

pub fn inode(path: &Path) -> Option<Inode> {
    Some(Version::of(path)?.inode)
}

/// Enough of a file to tell that it was written or replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    inode: Inode,
    size: u64,
    written: (i64, i64),
}

impl Version {
    pub fn of(path: &Path) -> Option<Self> {
        path.metadata().ok().as_ref().map(Self::from)
    }
}

impl From<&Metadata> for Version {
    fn from(file: &Metadata) -> Self {
        let written = (file.mtime(), file.mtime_nsec());
        Self { inode: (file.dev(), file.ino()), size: file.size(), written }
    }
}

/// Reads a text file in any of the ways that people save one.
pub fn read_text(path: &Path) -> Result<String, InputError> {
    decoded(path, &read_bytes(path)?)
}

/// As [`read_text`], but takes the file as it is, even half written.
pub fn peek_text(path: &Path) -> Result<String, InputError> {
    decoded(path, &peek(path)?)
}

fn decoded(path: &Path, bytes: &[u8]) -> Result<String, InputError> {
    let (text, warning) = decode(path, bytes)?;
    if let Some(Warning { message, hint, .. }) = warning {
        output::warn(format_args!("{message}; {hint}"));
    }
    Ok(text)
}

/// The text of the file at `path`, with a warning if its encoding is only a guess.
pub fn decode(path: &Path, bytes: &[u8]) -> Result<(String, Option<Warning>), InputError> {
    let name = path.to_string_lossy();
    let text = text::decode(bytes)
        .map_err(|error| InputError { message: format!("{name}: {}", error.message), ..error })?;
    Ok((text.into_owned(), Warning::assumed_encoding(&name, text::detect_encoding(bytes))))
}
