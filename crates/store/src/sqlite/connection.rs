//! One SQLite connection: statements, the schema, and copies.

use std::path::{Path, PathBuf};

use offpeak_core::model::error::StoreResult;
use rusqlite::config::DbConfig;
use rusqlite::types::ValueRef;
use rusqlite::{CachedStatement, OpenFlags};

use super::commit_count::CommitCount;
use super::errors::{self, Explain};
use super::write_lock;
use crate::migrations;
use crate::value::{Row, Value};

pub struct Connection {
    pub raw: rusqlite::Connection,
    path: PathBuf,
}

impl Connection {
    /// Opens an existing file. It never creates one.
    pub fn open(path: &Path) -> StoreResult<Self> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let raw = rusqlite::Connection::open_with_flags(path, flags).explain(path)?;
        raw.set_prepared_statement_cache_capacity(128);
        // Otherwise a statement with `LIMIT ?` is compiled again each time that it is run.
        raw.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true).explain(path)?;
        Ok(Self { raw, path: path.into() })
    }

    /// Opens `path` as an empty file that no other process uses yet. The caller syncs it.
    fn open_new(path: &Path) -> StoreResult<Self> {
        write_lock::open(path).and_then(|file| file.set_len(0)).explain(path)?;
        let new_file = Self::open(path)?;
        // Every commit writes a dozen pages, so pages are small.
        new_file.batch(
            "PRAGMA page_size = 2048; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF",
        )?;
        Ok(new_file)
    }

    /// Makes an empty store in the new file `path`. The caller syncs it.
    pub fn create(path: &Path, count: CommitCount) -> StoreResult<Self> {
        let new = Self::open_new(path)?;
        // `commits` comes first, so that it is on the page where `format` looks for it.
        new.batch(&format!(
            "BEGIN; CREATE TABLE commits (count BIGINT NOT NULL); INSERT INTO commits VALUES ({});",
            count.0
        ))?;
        new.migrate(0)?;
        new.batch("COMMIT")?;
        Ok(new)
    }

    pub fn migrate(&self, version: i64) -> StoreResult<()> {
        for step in migrations::missing(version)? {
            self.batch(step.sqlite)?;
        }
        self.batch(&format!("PRAGMA user_version = {}", migrations::LATEST))
    }

    /// Marks the file as one that uses a write-ahead log. It writes the file itself, not a log.
    pub fn use_log(&self) -> StoreResult<()> {
        let mode = |row: &rusqlite::Row<'_>| row.get::<_, String>(0);
        let mut statement = self.raw.prepare("PRAGMA journal_mode = WAL").explain(&self.path)?;
        // The change is committed by the step after the row, which may fail.
        let rows = statement.query_map([], mode).explain(&self.path)?;
        rows.collect::<Result<Vec<_>, _>>().map(drop).explain(&self.path)
    }

    /// Copies the open transaction's snapshot to the new file `path`. The caller syncs it.
    pub fn copy_to(&self, path: &Path) -> StoreResult<Self> {
        let mut copy = Self::open_new(path)?;
        // One step reads one snapshot; smaller steps would start again at every write.
        let step = rusqlite::backup::Backup::new(&self.raw, &mut copy.raw)
            .and_then(|backup| backup.step(-1));
        match step.explain(path)? {
            rusqlite::backup::StepResult::Done => Ok(copy),
            _ => Err(errors::locked(&self.path)),
        }
    }

    /// Runs SQLite's integrity check, which reads the whole store.
    pub fn is_consistent(&self) -> StoreResult<bool> {
        let result = self.raw.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0));
        result.map(|result: String| result == "ok").explain(&self.path)
    }

    pub fn batch(&self, sql: &str) -> StoreResult<()> {
        self.raw.execute_batch(sql).explain(&self.path)
    }

    pub fn number(&self, sql: &str, column: usize) -> StoreResult<i64> {
        let read = || self.raw.prepare_cached(sql)?.query_row([], |row| row.get(column));
        read().explain(&self.path)
    }

    pub fn command(&self, sql: &str) -> StoreResult<()> {
        self.execute(sql, &[]).map(drop)
    }

    pub fn rollback(&self) {
        if !self.raw.is_autocommit() {
            // If this fails too, the next `BEGIN` reports it.
            let _ = self.command("ROLLBACK");
        }
    }

    pub fn execute(&self, sql: &str, params: &[Value<'_>]) -> StoreResult<u64> {
        let changed = self.bound(sql, params).and_then(|mut statement| statement.raw_execute());
        changed.map(|rows| rows as u64).explain(&self.path)
    }

    pub fn query(
        &self,
        sql: &str,
        params: &[Value<'_>],
        each: &mut dyn FnMut(&mut Row<'_>) -> StoreResult<()>,
    ) -> StoreResult<()> {
        let mut statement = self.bound(sql, params).explain(&self.path)?;
        let width = statement.column_count();
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next().explain(&self.path)? {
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

    fn bound(&self, sql: &str, params: &[Value<'_>]) -> rusqlite::Result<CachedStatement<'_>> {
        let mut statement = self.raw.prepare_cached(sql)?;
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
