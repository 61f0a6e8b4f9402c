//! SQLite, shared by many short-lived processes.

mod errors;
mod file;
pub mod forwarding;
mod turnstile;

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::store::{Lock, StoreResult};
use rusqlite::config::DbConfig;
use rusqlite::types::ValueRef;
use rusqlite::{CachedStatement, Connection, OpenFlags};

use crate::driver::{Access, Clock, Driver};
use crate::migrations;
use crate::value::{Row, Value};
use errors::Explain;
use file::StoreFile;

pub const FILE_NAME: &str = "offpeak.db";

/// How long a writer waits for its turn. Only a stopped process holds it this long.
const PATIENCE: Duration = Duration::from_secs(30);

/// Each process that opens an idle store reads its whole log, so the log is kept short.
const CHECKPOINT_PAGES: i64 = 96;
/// A transaction that changes more rows, such as an import, empties the log at once.
const MANY_ROWS: u64 = 10_000;

pub struct Sqlite {
    // Declared first, so that it closes before `file` is given up.
    connection: Connection,
    /// `None` for a store in memory.
    file: Option<StoreFile>,
    clock: Clock,
    changes_at_begin: u64,
}

impl Sqlite {
    pub fn open(dir: &Path, clock: Clock) -> StoreResult<Self> {
        let file = StoreFile::open(dir.join(FILE_NAME), create)?;
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(file.path(), flags).explain(Some(&file))?;
        let mut store = Self { connection, file: Some(file), clock, changes_at_begin: 0 };
        store.configure().explain(store.file.as_ref())?;
        if store.checked_version()? < migrations::LATEST {
            store.upgrade()?;
        }
        Ok(store)
    }

    pub fn in_memory(clock: Clock) -> StoreResult<Self> {
        let connection = Connection::open_in_memory().explain(None)?;
        connection.set_prepared_statement_cache_capacity(128);
        migrate(&connection, 0)?;
        Ok(Self { connection, file: None, clock, changes_at_begin: 0 })
    }

    /// An empty store in the new file `path`, to be filled as a backup.
    pub fn for_backup(path: &Path) -> StoreResult<Self> {
        create(path)?;
        let connection = Connection::open(path).explain(None)?;
        connection.execute("UPDATE commits SET count = ?1", [FROM_A_BACKUP]).explain(None)?;
        let clock = Box::new(|| Timestamp::UNIX_EPOCH);
        Ok(Self { connection, file: None, clock, changes_at_begin: 0 })
    }

    fn configure(&self) -> rusqlite::Result<()> {
        self.connection.busy_timeout(PATIENCE)?;
        self.connection.set_prepared_statement_cache_capacity(128);
        self.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        // As durable as FULL: `commit` syncs the log itself, after it has let the next writer in,
        // so that a burst of writers shares its syncs.
        self.connection.execute_batch(
            "PRAGMA synchronous = NORMAL; PRAGMA fullfsync = ON; PRAGMA checkpoint_fullfsync = ON;
             PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = 4194304;",
        )
    }

    fn number(&self, sql: &str, column: usize) -> StoreResult<i64> {
        let read = || self.connection.prepare_cached(sql)?.query_row([], |row| row.get(column));
        read().explain(self.file.as_ref())
    }

    fn command(&self, sql: &str) -> StoreResult<()> {
        let run = || self.connection.prepare_cached(sql)?.raw_execute();
        run().map(drop).explain(self.file.as_ref())
    }

    /// The schema's version, once it is clear that this release may use the store and that no
    /// commit has gone missing from it.
    fn checked_version(&self) -> StoreResult<i64> {
        let Some(file) = &self.file else { return Ok(migrations::LATEST) };
        let witnessed = file.witnessed_commits();
        let version = self.number("PRAGMA user_version", 0)?;
        migrations::missing(version)?;
        match self.number("SELECT count FROM commits", 0)? {
            FROM_A_BACKUP => Ok(version),
            found if found < witnessed => Err(file.damaged("its latest changes are missing")),
            _ => Ok(version),
        }
    }

    fn upgrade(&mut self) -> StoreResult<()> {
        self.begin(Access::Write)?;
        let version = self.checked_version();
        let upgraded = version.and_then(|version| migrate(&self.connection, version));
        upgraded.and_then(|()| self.keep(true)).inspect_err(|_| self.rollback())
    }

    fn begin_writing(&mut self) -> StoreResult<()> {
        if let Some(file) = &mut self.file {
            file.enter()?;
        }
        if let Some(file) = &self.file {
            self.checked_version()?;
            // Before the write, not after: the log starts afresh only if the process that
            // checkpointed it also writes to it.
            if self.number("PRAGMA wal_checkpoint(NOOP)", 1)? >= CHECKPOINT_PAGES {
                self.number("PRAGMA wal_checkpoint(PASSIVE)", 0)?;
                file.witness_size();
            }
        }
        self.changes_at_begin = self.connection.total_changes();
        self.command("BEGIN IMMEDIATE")
    }

    fn has_changes(&self) -> bool {
        self.connection.total_changes() != self.changes_at_begin
    }

    fn keep(&mut self, durable: bool) -> StoreResult<()> {
        let count = match &self.file {
            Some(file) if file.is_entered() && durable && self.has_changes() => {
                let count = match self.number("SELECT count FROM commits", 0)? {
                    FROM_A_BACKUP => file.witnessed_commits() + 1,
                    count => count + 1,
                };
                self.execute("UPDATE commits SET count = ?1", &[Value::Int(count)])?;
                Some(count)
            }
            _ => None,
        };
        self.command("COMMIT")?;
        if count.is_some() && self.connection.total_changes() > self.changes_at_begin + MANY_ROWS {
            self.empty_log();
        }
        let Some(file) = &mut self.file else { return Ok(()) };
        file.leave();
        count.map_or(Ok(()), |count| file.sync(count))
    }

    /// Spares every later process the reading of a long log. A reader or a fault only puts it off.
    fn empty_log(&self) {
        let _ = self.connection.busy_timeout(Duration::ZERO);
        let _ = self.number("PRAGMA wal_checkpoint(TRUNCATE)", 0);
        let _ = self.connection.busy_timeout(PATIENCE);
        self.file.iter().for_each(StoreFile::witness_size);
    }

    fn bound(&self, sql: &str, params: &[Value<'_>]) -> rusqlite::Result<CachedStatement<'_>> {
        let mut statement = self.connection.prepare_cached(sql)?;
        for (index, param) in params.iter().enumerate() {
            let value = match param {
                Value::Null => ValueRef::Null,
                Value::Int(number) => ValueRef::Integer(*number),
                Value::Text(text) => ValueRef::Text(text.as_bytes()),
            };
            statement.raw_bind_parameter(index + 1, value)?;
        }
        Ok(statement)
    }
}

/// The commit count of a backup, which is allowed to be older than the store that it replaces.
const FROM_A_BACKUP: i64 = -1;

fn migrate(connection: &Connection, version: i64) -> StoreResult<()> {
    for step in migrations::missing(version)? {
        connection.execute_batch(step.sqlite).explain(None)?;
    }
    connection.pragma_update(None, "user_version", migrations::LATEST).explain(None)
}

/// Fills the empty file at `path`, which nobody else can see yet.
fn create(path: &Path) -> StoreResult<()> {
    let connection = Connection::open(path).explain(None)?;
    let run = |sql| connection.execute_batch(sql).explain(None);
    // Every short process reads the log and writes a dozen pages to it, so pages are small.
    run("PRAGMA page_size = 2048; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN;
         CREATE TABLE commits (count BIGINT NOT NULL); INSERT INTO commits VALUES (0);")?;
    migrate(&connection, 0)?;
    run("COMMIT; PRAGMA journal_mode = WAL;")
}

impl Driver for Sqlite {
    fn begin(&mut self, access: Access) -> StoreResult<()> {
        match access {
            Access::Read => self.command("BEGIN"),
            Access::Write => self.begin_writing().inspect_err(|_| self.rollback()),
        }
    }

    /// A writer already has the whole store to itself.
    fn lock(&mut self, _: &[Lock]) -> StoreResult<Timestamp> {
        Ok((self.clock)())
    }

    fn execute(&mut self, sql: &str, params: &[Value<'_>]) -> StoreResult<u64> {
        let changed = self.bound(sql, params).and_then(|mut statement| statement.raw_execute());
        changed.map(|rows| rows as u64).explain(self.file.as_ref())
    }

    fn query(
        &mut self,
        sql: &str,
        params: &[Value<'_>],
        each: &mut dyn FnMut(&mut Row<'_>) -> StoreResult<()>,
    ) -> StoreResult<()> {
        let mut statement = self.bound(sql, params).explain(self.file.as_ref())?;
        let width = statement.column_count();
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next().explain(self.file.as_ref())? {
            let column = |index| match row.get_ref(index) {
                Ok(ValueRef::Integer(number)) => Value::Int(number),
                // The strict check is several times quicker than the lossy one.
                Ok(ValueRef::Text(bytes)) => Value::Text(
                    str::from_utf8(bytes)
                        .map_or_else(|_| String::from_utf8_lossy(bytes), Into::into),
                ),
                _ => Value::Null,
            };
            each(&mut Row::new(&(0..width).map(column).collect::<Vec<_>>()))?;
        }
        Ok(())
    }

    fn commit(&mut self, durable: bool) -> StoreResult<()> {
        // A writer that was waiting for its turn while the store moved has yet to hear of it.
        let written = self.file.as_ref().filter(|file| file.is_entered() && self.has_changes());
        written.and_then(|file| file.path().parent()).map_or(Ok(()), forwarding::refuse_moved)?;
        self.keep(durable)
    }

    fn rollback(&mut self) {
        if !self.connection.is_autocommit() {
            // If this fails too, the next `begin` reports it.
            let _ = self.command("ROLLBACK");
        }
        if let Some(file) = &mut self.file {
            file.leave();
        }
    }

    fn backup(&mut self, path: &Path) -> StoreResult<()> {
        let write = || {
            let mut copy = Connection::open(path)?;
            // One step reads one snapshot; smaller steps would start again at every write.
            let step = rusqlite::backup::Backup::new(&self.connection, &mut copy)?.step(-1)?;
            if step != rusqlite::backup::StepResult::Done {
                let busy = rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_BUSY);
                return Err(rusqlite::Error::SqliteFailure(busy, None));
            }
            copy.execute("UPDATE commits SET count = ?1", [FROM_A_BACKUP])?;
            copy.close().map_err(|(_, error)| error)
        };
        write().explain(None)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn sqlite_is_past_the_wal_reset_race() {
        assert!(rusqlite::version_number() >= 3_051_003, "{}", rusqlite::version());
    }
}
