//! One connection to one set of files: its checks, its commits and its checkpoints.
//!
//! It keeps two invariants. No transaction sees a durable commit before that is on the disk. Once
//! the store is idle its log is empty, so the main file alone is the whole store.

use std::path::Path;
use std::time::Duration;

use offpeak_core::model::error::StoreResult;
use rusqlite::config::DbConfig;
use rusqlite::ffi;

use super::commit_count::{CommitCount, Counts, FOREIGN_LOG};
use super::connection::Connection;
use super::errors::{self, Explain};
use super::file::{self, StoreFiles};
use super::format::Header;
use super::write_lock::{WriteGuard, WriteLock};
use super::{LOCK_TIMEOUT, forwarding};
use crate::driver::Access;
use crate::migrations;
use crate::value::Value;

/// A log of this many pages is checkpointed even while writers wait.
const LONG_LOG: u64 = 500;
/// How long a reader waits to make the checkpoint that its own snapshot has prevented.
const READER_LOCK_TIMEOUT: Duration = Duration::from_millis(100);

/// Where SQLite keeps the index of the log.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Index {
    /// In the `-shm` file.
    Shared,
    /// In memory, which needs no room on the disk but locks every other process out.
    Private,
}

pub struct Session {
    // Declared first, so that it closes before `files` does.
    pub connection: Connection,
    files: StoreFiles,
    pub index: Index,
    write_lock: WriteLock,
    guard: Option<WriteGuard>,
    /// The state when the latest transaction began. `None` unless the files passed its checks.
    checked: Option<CheckedState>,
}

#[derive(Clone, Copy)]
struct CheckedState {
    in_file: Option<CommitCount>,
    changed_at: (i64, i64),
    visible: CommitCount,
    version: i64,
    changes: u64,
}

impl Session {
    pub fn open(path: &Path, index: Index) -> StoreResult<Self> {
        let files = StoreFiles::open(path, index == Index::Shared)?;
        // This comes first, because SQLite deletes the log of an empty file.
        let header = files.inspect()?;
        let connection = Connection::open(path)?;
        connection.raw.busy_timeout(LOCK_TIMEOUT).explain(path)?;
        // SQLite's own last checkpoint deletes the log by name, and makes none of our checks.
        let no_checkpoint = DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
        connection.raw.set_db_config(no_checkpoint, true).explain(path)?;
        if index == Index::Private {
            connection.batch("PRAGMA locking_mode = EXCLUSIVE")?;
        }
        // `commit` syncs the log itself: SQLite must be told before `BEGIN` whether to.
        connection.batch(
            "PRAGMA fullfsync = ON; PRAGMA checkpoint_fullfsync = ON; PRAGMA synchronous = NORMAL;
             PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = 4194304;",
        )?;
        let write_lock = file::write_lock(path);
        let mut session = Self { connection, files, index, write_lock, guard: None, checked: None };
        // `VACUUM INTO` and `.dump` produce a file that uses no log.
        if !header.uses_log {
            migrations::missing(session.connection.number("PRAGMA user_version", 0)?)?;
            session.lock_for_write()?;
            session.connection.use_log()?;
            session.guard = None;
        }
        Ok(session)
    }

    /// Waits for the write lock, and holds it until the next transaction ends.
    pub fn lock_for_write(&mut self) -> StoreResult<()> {
        if self.guard.is_none() {
            let path = self.files.path();
            let guard = self.write_lock.acquire(LOCK_TIMEOUT).explain(path)?;
            self.guard = Some(guard.ok_or_else(|| errors::locked(path))?);
        }
        Ok(())
    }

    /// Without the write lock, a reader's checks race with a checkpoint and can fail falsely.
    pub fn begin(&mut self, access: Access) -> StoreResult<()> {
        if access == Access::Write {
            self.lock_for_write()?;
        }
        self.checked = Some(self.check().inspect_err(|_| self.checked = None)?);
        match access {
            Access::Read => self.guard = None,
            Access::Write => {
                // Only a transaction that begins as a writer waits for another program's lock.
                self.connection.command("COMMIT")?;
                self.connection.command("BEGIN IMMEDIATE")?;
            }
        }
        Ok(())
    }

    /// Begins a read, and checks that it shows one whole store that this release may use.
    fn check(&self) -> StoreResult<CheckedState> {
        let synced = self.files.synced_count();
        let (header, _) = self.inspect()?;
        let changed_at = self.files.changed_at()?;
        if self.checked.is_some_and(|checked| checked.changed_at != changed_at) {
            // SQLite trusts its cache for as long as the log is unchanged.
            self.connection.raw.release_memory().explain(self.files.path())?;
        }
        // This query waits while another process rebuilds the index, which `frames` does not.
        migrations::missing(self.connection.number("PRAGMA user_version", 0)?)?;
        let log = self.files.log(&header, self.frames()?)?;
        let in_file = self.files.count_in_file(&header);
        self.connection.command("BEGIN")?;
        let version = self.connection.number("PRAGMA user_version", 0)?;
        let visible = CommitCount(self.connection.number("SELECT count FROM commits", 0)?);
        let counts = Counts { synced, in_file, log, visible };
        if let Some(how) = counts.mismatch() {
            return Err(errors::mismatched(self.files.path(), how));
        }
        if counts.are_inconclusive()
            && self.checked.is_none()
            && !self.connection.is_consistent()?
        {
            return Err(errors::mismatched(self.files.path(), FOREIGN_LOG));
        }
        if counts.shows_unsynced_commit() {
            self.files.sync_log()?;
            if self.guard.is_some() && !visible.is_backup() {
                self.files.set_synced_count(visible);
            }
        }
        Ok(CheckedState {
            in_file,
            changed_at,
            visible,
            version,
            changes: self.connection.raw.total_changes(),
        })
    }

    /// Fails if a file has been moved or overwritten since the last transaction began.
    fn inspect(&self) -> StoreResult<(Header, Option<CommitCount>)> {
        let header = self.files.inspect()?;
        let in_file = self.files.count_in_file(&header);
        let before = self.checked.and_then(|checked| checked.in_file);
        match before.is_none_or(|before| in_file.is_some_and(|now| now.includes(before))) {
            true => Ok((header, in_file)),
            false => Err(errors::replaced(self.files.path())),
        }
    }

    /// How many pages the log holds. It cannot be asked during a transaction.
    fn frames(&self) -> StoreResult<u64> {
        Ok(self.connection.number("PRAGMA wal_checkpoint(NOOP)", 1)?.try_into().unwrap_or(0))
    }

    /// The version of the schema in the open transaction.
    pub fn version(&self) -> i64 {
        self.checked.map_or(0, |checked| checked.version)
    }

    pub fn commit(&mut self, durable: bool) -> StoreResult<()> {
        let changes = self.connection.raw.total_changes();
        match self.checked.filter(|checked| self.guard.is_some() && checked.changes != changes) {
            Some(checked) => self.commit_changes(checked.visible, durable)?,
            None => self.connection.command("COMMIT")?,
        }
        self.end();
        Ok(())
    }

    fn commit_changes(&self, before: CommitCount, durable: bool) -> StoreResult<()> {
        let path = self.files.path();
        // The store may have been migrated while this writer waited for the lock.
        path.parent().map_or(Ok(()), forwarding::refuse_moved)?;
        self.inspect()?;
        if before.is_backup() {
            self.files.clear_lock_file()?;
        }
        let count = if durable || before.is_backup() { before.next() } else { before };
        // Every commit puts the count in the log. An UPDATE to the same value would write nothing.
        self.connection.command("DELETE FROM commits")?;
        self.connection.execute("INSERT INTO commits VALUES (?1)", &[Value::Int(count.0)])?;
        let committed = self.connection.raw.execute_batch("COMMIT");
        // The index grows after the log is written, and is rebuilt from it by a later process.
        let is_in_log = committed.as_ref().is_err_and(|error| {
            error.sqlite_extended_error_code() == Some(ffi::SQLITE_IOERR_SHMSIZE)
        });
        committed.explain(path).map_err(|it| if is_in_log { errors::in_doubt(it) } else { it })?;
        if count != before {
            self.files.sync_log().map_err(errors::in_doubt)?;
            self.files.set_synced_count(count);
        }
        Ok(())
    }

    /// Rolls back what is not committed, and releases the write lock.
    pub fn end(&mut self) {
        self.connection.rollback();
        // The log keeps whatever a checkpoint fails to copy, and the next transaction tries again.
        let _ = self.checkpoint(false);
        self.guard = None;
    }

    /// Moves the log into the main file, unless a waiting writer will do it. Until the
    /// session closes, a short log of commits that need no sync is left alone.
    fn checkpoint(&mut self, is_closing: bool) -> StoreResult<()> {
        let Some(checked) = self.checked.filter(|_| self.index == Index::Shared) else {
            return Ok(());
        };
        let (_, in_file) = self.inspect()?;
        let (frames, synced) = (self.frames()?, self.files.synced_count());
        let is_wanted = frames > 0 && (is_closing || synced.is_some() && synced != in_file);
        // A restored backup may cost each new session a full check until its first checkpoint.
        let is_urgent =
            frames >= LONG_LOG || is_wanted && in_file.is_some_and(CommitCount::is_backup);
        if !is_urgent && (!is_wanted || self.write_lock.has_waiter()) {
            return Ok(());
        }
        let path = self.files.path();
        if self.guard.is_none() {
            let blocked_checkpoint = !is_closing && synced != Some(checked.visible);
            let timeout = if blocked_checkpoint { READER_LOCK_TIMEOUT } else { Duration::ZERO };
            let Some(guard) = self.write_lock.acquire(timeout).explain(path)? else {
                return Ok(());
            };
            self.guard = Some(guard);
            // The files may have changed in any way since the last transaction.
            self.check().inspect_err(|_| self.connection.rollback())?;
            self.connection.command("COMMIT")?;
        }
        // The checkpoint waits for no reader. A reader that blocks it runs it when it ends.
        self.connection.raw.busy_timeout(Duration::ZERO).explain(path)?;
        let done = self.connection.number("PRAGMA wal_checkpoint(TRUNCATE)", 0);
        self.connection.raw.busy_timeout(LOCK_TIMEOUT).explain(path)?;
        self.files.record_size();
        done.map(drop)
    }

    /// Copies the open transaction's snapshot to the new file `path`.
    pub fn backup(&self, path: &Path) -> StoreResult<()> {
        let copy = self.connection.copy_to(path)?;
        let count = Value::Int(CommitCount::of_new_backup().0);
        copy.execute("UPDATE commits SET count = ?1", &[count])?;
        // Closing would do this too, but would not report a failure.
        copy.number("PRAGMA wal_checkpoint(TRUNCATE)", 0).map(drop)
    }

    /// Closes a session whose latest transaction went well. Dropping one touches no file.
    pub fn close(mut self) {
        let _ = self.checkpoint(true);
    }
}
