//! The driver for PostgreSQL, which many hosts share.
//!
//! A statement whose result is not needed is queued, and sent with the next one whose result is.
//! So the writes of a transaction share a round trip with its `COMMIT`. No setting, lock or
//! prepared statement outlives a transaction, which makes a transaction pooler safe.

mod address;
mod channel;
mod connect;
mod connection;
mod error;
mod password;
mod receipt;
mod schema;
mod socket;
mod tls;

use std::collections::HashSet;
use std::mem::take;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::model::clock::Uptime;
use offpeak_core::model::error::{Fault, StoreError, StoreResult};
use offpeak_core::ports::locks::Lock;

pub use self::address::{Address, without_password};
use self::connection::{Connection, Statement, VisitRow};
use self::error::PgError;
use self::receipt::Receipt;
pub use self::socket::Limit;
use crate::driver::{Access, Driver};
use crate::value::Value;
use crate::{migrations, sqlite};

/// A router may have dropped a connection that was idle for longer. Time asleep counts.
const MAX_IDLE: Duration = Duration::from_secs(45);
/// Bounds the memory that queued statements take.
const MAX_QUEUED: usize = 200;
const UNDEFINED_TABLE: &str = "42P01";

pub struct Postgres {
    address: Address,
    limit: Limit,
    /// Opened at first use, and again after any error.
    connection: Option<Connection>,
    idle_since: Uptime,
    tx: TransactionState,
    may_retry: bool,
}

#[derive(Default)]
struct TransactionState {
    writes: bool,
    /// Set once the server has begun the transaction.
    begun_at: Option<Timestamp>,
    /// The error that ended the transaction early. After it, nothing more is sent.
    failure: Option<StoreError>,
    queued: Vec<Statement>,
    locks: HashSet<i64>,
    /// The server's time, read after the latest lock was taken.
    now: Option<Timestamp>,
    has_changes: bool,
}

/// The statement that applies the settings of one transaction.
fn settings(schema: &str, writes: bool, limit: Duration) -> String {
    let set = |name: &str, value: &str| format!("set_config('{name}', {value}, true)");
    let time = |name, length: Duration| {
        set(name, &format!("'{}'", length.as_millis().clamp(1, i32::MAX as u128)))
    };
    // A frozen writer loses its locks before a wait for them times out, and that wait times out
    // before the client's own limit. A reader gets longer: it may be writing to a slow pipe.
    let idle = if writes { limit / 2 } else { limit * 30 };
    let mut list = vec![
        set("search_path", &format!("'\"{schema}\"'")),
        set("jit", "'off'"),
        time("idle_in_transaction_session_timeout", idle),
        time("lock_timeout", limit * 3 / 4),
        // These free the locks of a host that is lost in the middle of a message, which no
        // timeout covers.
        set("tcp_keepalives_idle", "'30'"),
        set("tcp_keepalives_interval", "'10'"),
        set("tcp_keepalives_count", "'3'"),
    ];
    if writes {
        list.push(time("statement_timeout", limit));
        let at_least_on = "replace(current_setting('synchronous_commit'), 'off', 'on')";
        list.push(set("synchronous_commit", at_least_on));
    }
    format!("SELECT {}", list.join(", "))
}

impl Postgres {
    pub fn new(address: Address, limit: Limit) -> Self {
        let (idle_since, tx) = Default::default();
        Self { address, limit, connection: None, idle_since, tx, may_retry: false }
    }

    /// The key of an advisory lock. Every release must compute the same one.
    fn lock_key(&self, kind: &str, name: &str) -> i64 {
        static HASH: crc::Crc<u64> = crc::Crc::<u64>::new(&crc::CRC_64_XZ);
        HASH.checksum(format!("{}\n{kind}\n{name}", self.address.schema).as_bytes()).cast_signed()
    }

    fn connection(&mut self) -> Result<&mut Connection, PgError> {
        let connection = self.connection.take();
        let connection =
            connection.map_or_else(|| connect::connect(&self.address, self.limit), Ok)?;
        Ok(self.connection.insert(connection))
    }

    /// Sends the queued statements and then `last`, whose rows it visits.
    fn run(&mut self, last: Statement, visit: &mut VisitRow<'_>) -> StoreResult<u64> {
        self.tx.queued.push(last);
        let statements = take(&mut self.tx.queued);
        self.ensure_begun()?;
        let sent = self.connection().and_then(|it| it.pipeline(&statements, visit));
        sent.map_err(|error| self.fail(error))
    }

    fn enqueue(&mut self, statement: Statement) -> StoreResult<()> {
        if self.tx.queued.len() < MAX_QUEUED {
            self.tx.queued.push(statement);
            return Ok(());
        }
        self.run(statement, &mut |_| Ok(())).map(drop)
    }

    /// Ends the transaction and its connection because of `error`.
    fn fail(&mut self, error: PgError) -> StoreError {
        self.connection = None;
        let was_cut_off = self.tx.writes && self.tx.begun_at.is_some() && error.is_disconnect();
        self.may_retry = was_cut_off || error.is_conflict();
        self.tx.failure.insert(error.explain(&self.address)).clone()
    }

    /// Begins the transaction on the server unless that is done, and returns when it began.
    ///
    /// `BEGIN` has a round trip of its own: if it failed, the server would commit each statement
    /// behind it in the pipeline separately.
    fn ensure_begun(&mut self) -> StoreResult<Timestamp> {
        match (&self.tx.failure, self.tx.begun_at) {
            (Some(failure), _) => return Err(failure.clone()),
            (None, Some(begun_at)) => return Ok(begun_at),
            (None, None) => {}
        }
        let is_reused = self.connection.is_some();
        let mut begun = self.try_begin();
        // The server may have restarted since the last transaction.
        if is_reused && begun.as_ref().is_err_and(PgError::is_disconnect) {
            self.connection = None;
            begun = self.try_begin();
        }
        if let Ok(None) = begun {
            begun = self.upgrade().and_then(|()| self.try_begin());
        }
        let foreign = || PgError::refused("its tables are not offpeak's", "name another schema");
        match begun.and_then(|begun_at| begun_at.ok_or_else(foreign)) {
            Ok(begun_at) => Ok(*self.tx.begun_at.insert(begun_at)),
            Err(error) => Err(self.fail(error)),
        }
    }

    /// Returns the server's time, or `None` if the schema is missing or old.
    fn try_begin(&mut self) -> Result<Option<Timestamp>, PgError> {
        let begin = match self.tx.writes {
            true => "BEGIN ISOLATION LEVEL READ COMMITTED",
            false => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
        };
        let settings = settings(&self.address.schema, self.tx.writes, self.limit.length);
        let statements = [begin, &settings, "SELECT version, store_time() FROM schema_version"]
            .map(|sql| Statement::new(sql, &[]));
        let mut begun_at = None;
        let sent = self.connection()?.pipeline(&statements, &mut |row| {
            let is_current = migrations::missing(row.take()?)?.is_empty();
            begun_at = Some(row.take()?).filter(|_| is_current);
            Ok(())
        });
        match sent {
            Err(PgError::Server { code, .. }) if code == UNDEFINED_TABLE => Ok(None),
            sent => sent.map(|_| begun_at),
        }
    }

    fn upgrade(&mut self) -> Result<(), PgError> {
        self.connection = None;
        let (schema, lock) = (self.address.schema.clone(), self.lock_key("schema", ""));
        let settings = settings(&schema, true, self.limit.length);
        schema::upgrade(self.connection()?, &schema, lock, &settings)
    }

    /// Finds out, on a new connection, whether the commit that `error` interrupted took effect.
    fn resolve_commit(&mut self, receipt: &Receipt, error: StoreError) -> StoreResult<()> {
        let (mut found, may_retry) = (None, self.may_retry);
        let asked = self.begin(Access::Write).and_then(|()| {
            self.run(receipt.read_or_void(), &mut |row| {
                found = Some((row.take::<bool>()?, row.take::<Timestamp>()?));
                Ok(())
            })?;
            self.end("COMMIT")
        });
        self.may_retry = false;
        match found {
            Some((true, _)) => Ok(()),
            Some((false, now)) if asked.is_ok() && !receipt.may_have_been_deleted(now) => {
                self.may_retry = may_retry;
                Err(error)
            }
            _ => Err(StoreError::new(
                Fault::InDoubt,
                format!("{error}; the last change may or may not have been written"),
            )
            .with_hint("once it is back, look before you repeat anything that has no id")),
        }
    }

    fn end(&mut self, sql: &str) -> StoreResult<()> {
        let ended = self.run(Statement::new(sql, &[]), &mut |_| Ok(()));
        self.tx = TransactionState::default();
        self.idle_since = (self.limit.clock)().uptime;
        ended.map(drop)
    }
}

impl Driver for Postgres {
    fn is_shared(&self) -> bool {
        true
    }

    fn begin(&mut self, access: Access) -> StoreResult<()> {
        if (self.limit.clock)().uptime.0.saturating_sub(self.idle_since.0) > MAX_IDLE {
            self.rest();
        }
        self.tx = TransactionState { writes: access == Access::Write, ..Default::default() };
        self.may_retry = false;
        Ok(())
    }

    fn lock(&mut self, locks: &[Lock]) -> StoreResult<Timestamp> {
        for lock in if self.tx.writes { locks } else { &[] } {
            let key = match lock {
                Lock::Job(name) => self.lock_key("job", name.as_str()),
                Lock::Chains => self.lock_key("chains", ""),
                Lock::Chore(name) => self.lock_key("chore", name),
                Lock::Pool(name) => self.lock_key("pool", name.as_str()),
                Lock::Quota(name) => self.lock_key("quota", name.as_str()),
            };
            if self.tx.locks.insert(key) {
                self.tx.now = None;
                let sql = "SELECT pg_advisory_xact_lock(?1)";
                self.enqueue(Statement::new(sql, &[Value::Int(key)]))?;
            }
        }
        if let Some(now) = self.tx.now {
            return Ok(now);
        }
        let mut now = Timestamp::UNIX_EPOCH;
        self.query("SELECT store_time()", &[], &mut |row| row.take().map(|time| now = time))?;
        Ok(*self.tx.now.insert(now))
    }

    fn execute(&mut self, sql: &str, params: &[Value<'_>]) -> StoreResult<u64> {
        self.tx.has_changes = true;
        self.run(Statement::new(sql, params), &mut |_| Ok(()))
    }

    fn send(&mut self, sql: &str, params: &[Value<'_>]) -> StoreResult<()> {
        self.tx.has_changes = true;
        self.enqueue(Statement::new(sql, params))
    }

    fn query(
        &mut self,
        sql: &str,
        params: &[Value<'_>],
        each: &mut VisitRow<'_>,
    ) -> StoreResult<()> {
        self.tx.has_changes |= self.tx.writes && !sql.starts_with("SELECT");
        self.run(Statement::new(sql, params), each).map(drop)
    }

    /// Always durable. A server can crash while its hosts keep running, and they would not know
    /// that it had lost a commit.
    fn commit(&mut self, _: bool) -> StoreResult<()> {
        if !self.tx.has_changes {
            let failure = self.tx.failure.clone();
            self.rollback();
            return failure.map_or(Ok(()), Err);
        }
        let receipt = Receipt::new(self.ensure_begun()?);
        self.tx.queued.extend(receipt.insert());
        match self.end("COMMIT") {
            Err(error) if error.fault != Fault::Unusable => self.resolve_commit(&receipt, error),
            ended => ended,
        }
    }

    fn rollback(&mut self) {
        self.tx.queued.clear();
        if self.tx.begun_at.is_some() && self.tx.failure.is_none() {
            // If this fails the connection is dropped, which has the same effect.
            let _ = self.end("ROLLBACK");
        }
        self.tx = TransactionState::default();
    }

    fn may_retry(&self) -> bool {
        self.may_retry
    }

    fn connect_within(&mut self, limit: Duration) {
        self.address.connect_limit = self.address.connect_limit.min(limit);
    }

    fn rest(&mut self) {
        if let Some(connection) = self.connection.take() {
            connection.close();
        }
    }

    fn backup(&mut self, path: &Path) -> StoreResult<()> {
        crate::copy::snapshot(self, &mut sqlite::Sqlite::for_backup(path)?)
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.rest();
    }
}
