//! The store's files on disk: creating them, syncing them, and detecting damage.
//!
//! SQLite takes an emptied file for a new store, which would read as "nothing used". So a store is
//! created whole and renamed into place, and the lock file beside it keeps two fields: the latest
//! synced commit, and the size last seen.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use offpeak_core::model::error::StoreResult;

use super::LOCK_TIMEOUT;
use super::commit_count::{CommitCount, Log};
use super::connection::Connection;
use super::errors::{self, Explain};
use super::format::Header;
use super::write_lock::{self, WriteLock};

const SYNCED_AT: u64 = 0;
const SIZE_AT: u64 = 8;

type Inode = (u64, u64);

/// The main files that this process has open. Closing any descriptor of a file drops all of the
/// process's POSIX locks on it, so one is shared until SQLite's last connection to it has closed.
static OPEN: Mutex<Vec<(Inode, Arc<File>)>> = Mutex::new(Vec::new());

fn open_files() -> MutexGuard<'static, Vec<(Inode, Arc<File>)>> {
    OPEN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn inode(metadata: Metadata) -> Inode {
    (metadata.dev(), metadata.ino())
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

pub fn write_lock(path: &Path) -> WriteLock {
    WriteLock { lock: with_suffix(path, "-lock"), queue: with_suffix(path, "-queue") }
}

/// Returns 0 for a field that was never written.
fn read_field(lock: &File, offset: u64) -> i64 {
    let mut bytes = [0; 8];
    lock.read_exact_at(&mut bytes, offset).map_or(0, |()| i64::from_le_bytes(bytes))
}

/// A value that is lost or out of date is only a lower bound, so this needs no sync.
fn write_field(lock: &File, offset: u64, value: i64) {
    let _ = lock.write_all_at(&value.to_le_bytes(), offset);
}

/// Creates a store at `path`, unless there is one or has been one.
pub fn create_if_missing(path: &Path) -> StoreResult<()> {
    if path.try_exists().explain(path)? {
        return Ok(());
    }
    let write_lock = write_lock(path);
    let lock = write_lock::open(&write_lock.lock).explain(path)?;
    let _guard =
        write_lock.acquire(LOCK_TIMEOUT).explain(path)?.ok_or_else(|| errors::locked(path))?;
    if path.try_exists().explain(path)? {
        return Ok(());
    }
    if read_field(&lock, SYNCED_AT) != 0 || with_suffix(path, "-wal").exists() {
        return Err(errors::damaged(path, "the file is gone, though it was in use"));
    }
    let new_file = with_suffix(path, "-new");
    let size = write_empty_store(&new_file).inspect_err(|_| drop(fs::remove_file(&new_file)))?;
    // A backup may have been put there meanwhile.
    if path.exists() {
        return fs::remove_file(&new_file).explain(path);
    }
    fs::rename(&new_file, path).explain(path)?;
    write_field(&lock, SIZE_AT, size as i64);
    let path = std::path::absolute(path).explain(path)?;
    let mut synced = path.ancestors().skip(1).map(|dir| File::open(dir)?.sync_all());
    synced.next().transpose().explain(&path)?;
    // The directories above may be new too. Those that refuse a sync were not made by this user.
    synced.for_each(drop);
    Ok(())
}

/// Returns the new file's size.
fn write_empty_store(new_file: &Path) -> StoreResult<u64> {
    Connection::create(new_file, CommitCount::of_new_store())?.use_log()?;
    let synced = File::open(new_file).and_then(|file| file.sync_all().and(file.metadata()));
    Ok(synced.explain(new_file)?.len())
}

/// The files of one store, as they were when it was opened.
pub struct StoreFiles {
    path: PathBuf,
    /// `None` only while this is dropped.
    main: Option<Arc<File>>,
    lock: File,
    log: File,
    inodes: Vec<(PathBuf, Inode)>,
}

impl StoreFiles {
    /// `with_index` is false for a connection that keeps the log's index in its own memory.
    pub fn open(path: &Path, with_index: bool) -> StoreResult<Self> {
        let mut open = open_files();
        let main_inode = match fs::metadata(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(errors::replaced(path)),
            found => found.map(inode).explain(path),
        }?;
        let mut inodes = vec![(path.to_owned(), main_inode)];
        let mut open_with_suffix = |suffix| {
            let file = write_lock::open(&with_suffix(path, suffix))?;
            inodes.push((with_suffix(path, suffix), inode(file.metadata()?)));
            io::Result::Ok(file)
        };
        let (lock, log) =
            (open_with_suffix("-lock").explain(path)?, open_with_suffix("-wal").explain(path)?);
        if with_index {
            // SQLite locks this file, so one that exists is not opened here.
            let index = with_suffix(path, "-shm");
            match OpenOptions::new().write(true).create_new(true).mode(0o600).open(&index) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                made => drop(made.explain(path)?),
            }
            inodes.push((index.clone(), inode(fs::metadata(index).explain(path)?)));
        }
        let main = match open.iter().find(|(known, _)| *known == main_inode) {
            Some((_, file)) => file.clone(),
            None => {
                let file = Arc::new(File::open(path).explain(path)?);
                open.push((inode(file.metadata().explain(path)?), file.clone()));
                file
            }
        };
        Ok(Self { path: path.into(), main: Some(main), lock, log, inodes })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn main(&self) -> &File {
        self.main.as_ref().expect("it is there until the drop")
    }

    /// The main file's header, if every file is still at its path and the main one looks whole.
    pub fn inspect(&self) -> StoreResult<Header> {
        let path = &self.path;
        if self.inodes.iter().any(|(file, was)| fs::metadata(file).map(inode).ok() != Some(*was)) {
            return Err(errors::replaced(path));
        }
        let last_size = read_field(&self.lock, SIZE_AT) as u64;
        let header = Header::read(self.main())
            .ok_or_else(|| errors::damaged(path, "it does not begin as an SQLite file does"))?;
        // During a checkpoint, which needs a log, the header's size can exceed the file's. The last
        // size alone would refuse a store that was vacuumed or restored.
        let least = match self.log.metadata().explain(path)?.len() {
            0 => header.file_size(),
            _ => header.file_size().min(last_size),
        };
        match self.main().metadata().explain(path)?.len() < least {
            true => Err(errors::damaged(path, "it has been cut short")),
            false => Ok(header),
        }
    }

    pub fn count_in_file(&self, header: &Header) -> Option<CommitCount> {
        header.count_in_file(self.main())
    }

    /// When the main file last changed.
    pub fn changed_at(&self) -> StoreResult<(i64, i64)> {
        let main = self.main().metadata().explain(&self.path)?;
        Ok((main.ctime(), main.ctime_nsec()))
    }

    /// The log, in which SQLite's index says that there are `frames`.
    pub fn log(&self, header: &Header, frames: u64) -> StoreResult<Option<Log>> {
        if frames == 0 {
            return Ok(None);
        }
        let log = self.log.metadata().explain(&self.path)?;
        if log.len() < header.log_size(frames) {
            return Err(errors::mismatched(&self.path, "its -wal file has been cut short"));
        }
        Ok(Some(Log {
            first: header.first_count_in_log(&self.log, frames),
            is_newer_than_file: (log.mtime(), log.mtime_nsec()) > self.changed_at()?,
        }))
    }

    /// SQLite has synced the log's directory, with the log's header.
    pub fn sync_log(&self) -> StoreResult<()> {
        self.log.sync_data().explain(&self.path)
    }

    pub fn synced_count(&self) -> Option<CommitCount> {
        Some(read_field(&self.lock, SYNCED_AT)).filter(|count| *count != 0).map(CommitCount)
    }

    pub fn set_synced_count(&self, count: CommitCount) {
        write_field(&self.lock, SYNCED_AT, count.0);
    }

    /// Before the first commit to a backup, which ends the series that the lock file records.
    pub fn clear_lock_file(&self) -> StoreResult<()> {
        self.lock.set_len(0).and_then(|()| self.lock.sync_data()).explain(&self.path)
    }

    pub fn record_size(&self) {
        if let Ok(metadata) = self.main().metadata() {
            write_field(&self.lock, SIZE_AT, metadata.len() as i64);
        }
    }
}

impl Drop for StoreFiles {
    fn drop(&mut self) {
        let mut open = open_files();
        self.main = None;
        open.retain(|(_, file)| Arc::strong_count(file) > 1);
    }
}
