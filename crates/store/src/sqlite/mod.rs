//! SQLite: a file that many short-lived processes share, or a database that only one can see.

mod commit_count;
mod connection;
mod errors;
mod file;
mod format;
pub mod forwarding;
mod session;
mod shared;
mod write_lock;

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::model::error::StoreResult;
use offpeak_core::ports::locks::Lock;

use crate::driver::{Access, Clock, Driver};
use crate::value::{Row, Value};
use commit_count::CommitCount;
use connection::Connection;
pub use shared::SharedFile;

pub const FILE_NAME: &str = "offpeak.db";

/// How long a writer waits for the write lock. Only a stopped process holds it this long.
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);

/// A store that no other process can see: one in memory, or a backup that is being filled.
pub struct Sqlite {
    connection: Connection,
    clock: Clock,
    is_backup: bool,
}

impl Sqlite {
    pub fn in_memory(clock: Clock) -> StoreResult<Self> {
        let connection = Connection::open(Path::new(":memory:"))?;
        connection.migrate(0)?;
        Ok(Self { connection, clock, is_backup: false })
    }

    /// An empty store in the new file `path`, to be filled in one transaction.
    pub fn for_backup(path: &Path) -> StoreResult<Self> {
        let connection = Connection::create(path, CommitCount::of_new_backup())?;
        Ok(Self { connection, clock: Box::new(|| Timestamp::UNIX_EPOCH), is_backup: true })
    }
}

impl Driver for Sqlite {
    fn begin(&mut self, _: Access) -> StoreResult<()> {
        self.connection.command("BEGIN")
    }

    fn lock(&mut self, _: &[Lock]) -> StoreResult<Timestamp> {
        Ok((self.clock)())
    }

    fn execute(&mut self, sql: &str, params: &[Value<'_>]) -> StoreResult<u64> {
        self.connection.execute(sql, params)
    }

    fn query(
        &mut self,
        sql: &str,
        params: &[Value<'_>],
        each: &mut dyn FnMut(&mut Row<'_>) -> StoreResult<()>,
    ) -> StoreResult<()> {
        self.connection.query(sql, params, each)
    }

    fn commit(&mut self, _: bool) -> StoreResult<()> {
        self.connection.command("COMMIT")?;
        if self.is_backup { self.connection.use_log() } else { Ok(()) }
    }

    fn rollback(&mut self) {
        self.connection.rollback();
    }

    fn backup(&mut self, path: &Path) -> StoreResult<()> {
        self.connection.copy_to(path).map(drop)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn sqlite_is_past_the_wal_reset_race() {
        assert!(rusqlite::version_number() >= 3_051_003, "{}", rusqlite::version());
    }
}
