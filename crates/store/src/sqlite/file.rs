//! The store's files on disk: creating them, syncing them, and noticing that they were harmed.
//!
//! SQLite takes an emptied file for a new store, and a cut log for a shorter history. Either would
//! read as "nothing used". So a store is created whole and renamed into place, and the lock file
//! beside it keeps two figures as a witness: the commits made, and the size last seen.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use offpeak_core::store::{Fault, StoreError, StoreResult};

use super::turnstile::{self, Turn};
use super::{PATIENCE, errors};

const COMMITS_AT: u64 = 0;
const SIZE_AT: u64 = 8;

/// The stores that this process has open. Closing any descriptor of a file drops all of the
/// process's POSIX locks on it, so a store's header is read only while SQLite does not have it.
static OPEN: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

pub struct StoreFile {
    path: PathBuf,
    witness: File,
    turn: Option<Turn>,
}

fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

impl StoreFile {
    /// `fill` makes a store out of an empty file, if there is none yet.
    pub fn open(path: PathBuf, fill: fn(&Path) -> StoreResult<()>) -> StoreResult<Self> {
        let witness = turnstile::open(&beside(&path, "-lock"))
            .map_err(|error| errors::unusable(&path, &error))?;
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        let is_first = !open.contains(&path);
        open.push(path.clone());
        let mut file = Self { path, witness, turn: None };
        let checked = if is_first { file.create_or_inspect(fill) } else { Ok(()) };
        drop(open);
        checked.map(|()| file)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn io<T>(&self, result: io::Result<T>) -> StoreResult<T> {
        result.map_err(|error| errors::unusable(&self.path, &error))
    }

    fn create_or_inspect(&mut self, fill: fn(&Path) -> StoreResult<()>) -> StoreResult<()> {
        if !self.io(self.path.try_exists())? {
            self.enter()?;
            let created = if self.path.exists() { Ok(()) } else { self.create(fill) };
            self.leave();
            created?;
        }
        self.inspect()
    }

    fn create(&self, fill: fn(&Path) -> StoreResult<()>) -> StoreResult<()> {
        if self.witnessed_commits() > 0 || beside(&self.path, "-wal").exists() {
            return Err(self.damaged("the file is gone, though it was in use"));
        }
        let draft = beside(&self.path, "-new");
        self.io(turnstile::open(&draft).and_then(|file| file.set_len(0)))?;
        fill(&draft)?;
        self.io(File::open(&draft).and_then(|file| file.sync_all()))?;
        self.io(fs::rename(&draft, &self.path))?;
        self.witness_size();
        self.io(
            File::open(self.path.parent().unwrap_or(Path::new("."))).and_then(|dir| dir.sync_all())
        )
    }

    fn inspect(&self) -> StoreResult<()> {
        let witnessed_size = self.witnessed(SIZE_AT);
        let mut file = self.io(File::open(&self.path))?;
        let mut header = [0; 32];
        if file.read_exact(&mut header).is_err() || !header.starts_with(b"SQLite format 3\0") {
            return Err(self.damaged("it does not begin as an SQLite file does"));
        }
        let page_size = i64::from(u16::from_be_bytes([header[16], header[17]]));
        let pages = i64::from(u32::from_be_bytes([header[28], header[29], header[30], header[31]]));
        // The header alone runs ahead of the file during a checkpoint; the witness alone would
        // refuse a store that was vacuumed or restored.
        match (self.io(file.metadata())?.len() as i64) < witnessed_size.min(pages * page_size) {
            true => Err(self.damaged("it has been cut short")),
            false => Ok(()),
        }
    }

    pub fn damaged(&self, how: &str) -> StoreError {
        let path = self.path.display();
        StoreError::new(Fault::Unusable, format!("the store {path} is damaged: {how}")).with_hint(
            format!(
                "nothing was run or changed; move {path}* aside, then put a backup in its place, \
             or start with an empty store, which forgets what was used"
            ),
        )
    }

    pub fn enter(&mut self) -> StoreResult<()> {
        let turn = self.io(turnstile::enter(&beside(&self.path, "-lock"), PATIENCE))?;
        self.turn = Some(turn.ok_or_else(|| errors::locked(&self.path))?);
        Ok(())
    }

    pub fn is_entered(&self) -> bool {
        self.turn.is_some()
    }

    pub fn leave(&mut self) {
        self.turn = None;
    }

    /// Puts the log on disk, up to and including commit number `count`.
    pub fn sync(&self, count: i64) -> StoreResult<()> {
        let synced = File::open(beside(&self.path, "-wal")).and_then(|log| log.sync_data());
        self.io(synced).map_err(|error| StoreError { fault: Fault::InDoubt, ..error })?;
        self.witness(COMMITS_AT, count);
        Ok(())
    }

    pub fn witnessed_commits(&self) -> i64 {
        self.witnessed(COMMITS_AT)
    }

    pub fn witness_size(&self) {
        if let Ok(metadata) = fs::metadata(&self.path) {
            self.witness(SIZE_AT, metadata.len() as i64);
        }
    }

    fn witnessed(&self, offset: u64) -> i64 {
        let mut bytes = [0; 8];
        self.witness.read_exact_at(&mut bytes, offset).map_or(0, |()| i64::from_le_bytes(bytes))
    }

    /// A figure that is lost or out of date is only a lower bound, so this needs no lock or sync.
    fn witness(&self, offset: u64, figure: i64) {
        let _ = self.witness.write_all_at(&figure.to_le_bytes(), offset);
    }
}

impl Drop for StoreFile {
    fn drop(&mut self) {
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(index) = open.iter().position(|path| *path == self.path) {
            open.swap_remove(index);
        }
    }
}
