//! The stores of offpeak. A store locks, reads and writes; it holds no rule and no command.
//!
//! Each query is written once, in SQL that both databases accept, on top of a small [`Driver`].

mod agents;
mod copy;
mod driver;
mod endings;
mod fleet;
mod joins;
mod ledger;
mod mailbox;
mod migrations;
mod postgres;
mod queue;
mod records;
mod renames;
mod sqlite;
mod transaction;
mod turns;
mod value;

use std::path::Path;
use std::time::Duration;

use offpeak_core::model::error::{StoreError, StoreResult};

pub use copy::{CopyOutcome, Summary, migrate};
pub use driver::{Access, Clock, Driver};
pub use postgres::{Address, Limit, without_password};
pub use sqlite::{FILE_NAME, forwarding};
pub use transaction::Transaction;
pub use value::{FromValue, Row, ToValue, Value};

pub struct Store {
    driver: Box<dyn Driver>,
}

impl Store {
    pub fn new(driver: impl Driver + 'static) -> Self {
        Self { driver: Box::new(driver) }
    }

    /// Opens the SQLite store in the directory `dir`, creating or upgrading it as needed. If its
    /// files are replaced later, the next transaction opens the new ones, but never creates any.
    pub fn sqlite(dir: &Path, clock: Clock) -> StoreResult<Self> {
        sqlite::SharedFile::open(dir, clock).map(Self::new)
    }

    /// The store on a PostgreSQL server. It connects, and creates or upgrades the schema, at its
    /// first transaction. Its calls block on a runtime of their own, so an async task must not make
    /// them.
    pub fn postgres(address: Address, limit: Limit) -> Self {
        Self::new(postgres::Postgres::new(address, limit))
    }

    /// For a caller that has less time to wait for a server than a connection may take.
    pub fn connect_within(&mut self, limit: Duration) {
        self.driver.connect_within(limit);
    }

    /// Closes any connection to a server, without waiting. The next transaction opens a new one.
    pub fn rest(&mut self) {
        self.driver.rest();
    }

    /// An empty SQLite store that lasts as long as this value.
    pub fn in_memory(clock: Clock) -> StoreResult<Self> {
        sqlite::Sqlite::in_memory(clock).map(Self::new)
    }

    /// Returns the driver, so that another can be wrapped around it.
    pub fn into_driver(self) -> Box<dyn Driver> {
        self.driver
    }

    /// Runs `work` in one transaction, which is on disk when this returns `Ok` and rolled back when
    /// it returns `Err`. `work` may be run again after a deadlock or a lost connection.
    pub fn write<T, E: From<StoreError>>(
        &mut self,
        work: impl FnMut(&mut Transaction<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        self.transact(Access::Write, work)
    }

    /// Runs `work` on one snapshot. It blocks no writer, and `lock` only reads the time.
    pub fn read<T, E: From<StoreError>>(
        &mut self,
        work: impl FnMut(&mut Transaction<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        self.transact(Access::Read, work)
    }

    /// Runs `work` as [`Self::write`] does, then rolls it back.
    pub fn dry_run<T, E: From<StoreError>>(
        &mut self,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        work(&mut Transaction::begin(&mut *self.driver, Access::Write)?)
    }

    /// Writes a whole, consistent copy to the new file `path`, while others go on writing. The
    /// caller syncs it.
    pub fn backup(&mut self, path: &Path) -> StoreResult<()> {
        self.driver.backup(path)
    }

    fn transact<T, E: From<StoreError>>(
        &mut self,
        access: Access,
        mut work: impl FnMut(&mut Transaction<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut tries_left = 8;
        loop {
            let mut transaction = Transaction::begin(&mut *self.driver, access)?;
            let result = work(&mut transaction).and_then(|value| {
                transaction.commit()?;
                Ok(value)
            });
            drop(transaction);
            tries_left -= 1;
            if result.is_ok() || tries_left == 0 || !self.driver.may_retry() {
                return result;
            }
        }
    }
}
