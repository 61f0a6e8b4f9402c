//! The trait that each database implements.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::model::error::StoreResult;
use offpeak_core::ports::locks::Lock;

use crate::value::{Row, Value};

/// The clock of an embedded store. A database server uses its own.
pub type Clock = Box<dyn Fn() -> Timestamp + Send>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

/// Parameters are written `?1`, `?2` and so on. Every column is a 64-bit integer or text.
pub trait Driver: Send {
    /// Whether it is a server, which other hosts may use.
    fn is_shared(&self) -> bool {
        false
    }

    fn begin(&mut self, access: Access) -> StoreResult<()>;

    /// Takes `locks` in their order, then reads the time.
    fn lock(&mut self, locks: &[Lock]) -> StoreResult<Timestamp>;

    /// Returns the number of rows changed.
    fn execute(&mut self, sql: &str, params: &[Value<'_>]) -> StoreResult<u64>;

    /// Like `execute`, but the driver may queue the statement and send it with the next one.
    fn send(&mut self, sql: &str, params: &[Value<'_>]) -> StoreResult<()> {
        self.execute(sql, params).map(drop)
    }

    fn query(
        &mut self,
        sql: &str,
        params: &[Value<'_>],
        each: &mut dyn FnMut(&mut Row<'_>) -> StoreResult<()>,
    ) -> StoreResult<()>;

    /// Unless `durable`, a power cut may undo the transaction, though a crash may not.
    fn commit(&mut self, durable: bool) -> StoreResult<()>;

    fn rollback(&mut self);

    /// Whether the last transaction was rolled back by a passing fault, such as a deadlock.
    fn may_retry(&self) -> bool {
        false
    }

    /// Shortens the wait for a new connection.
    fn connect_within(&mut self, _limit: Duration) {}

    /// Closes any connection to a server. The next transaction opens a new one.
    fn rest(&mut self) {}

    fn backup(&mut self, path: &Path) -> StoreResult<()>;
}
