//! PostgreSQL, shared by many hosts.
//!
//! A statement whose answer nobody needs yet waits for the next that does, so `BEGIN` travels with
//! the locks, and the writes with `COMMIT`. Nothing outlives a transaction on the server's side
//! unless the session is known to be ours, which makes a transaction pooler safe.

mod address;
mod connect;
mod connection;
mod login;
mod password;
mod receipt;
mod schema;
mod socket;
mod tls;
mod trouble;

use std::collections::HashSet;
use std::mem::take;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::clock::Uptime;
use offpeak_core::store::{Fault, Lock, StoreError, StoreResult};

pub use self::address::{Address, without_password};
use self::connection::{Connection, Statement};
use self::receipt::Receipt;
pub use self::socket::Limit;
use self::trouble::Trouble;
use crate::driver::{Access, Driver};
use crate::value::{Row, Value};
use crate::{Store, copy, migrations, sqlite};

/// A connection that has lain idle for longer may have been forgotten by a router on the way.
const STAYS_FRESH: Duration = Duration::from_secs(45);
/// With no more than these in one round trip, their answers cannot fill the socket while we write.
const MOST_WAITING: usize = 200;
const UNDEFINED_TABLE: &str = "42P01";

type Visit<'a> = dyn FnMut(&mut Row<'_>) -> StoreResult<()> + 'a;
type Answer = Vec<Vec<Value<'static>>>;

pub struct Postgres {
    address: Address,
    limit: Limit,
    /// Made at first use, and again after any trouble.
    connection: Option<Connection>,
    idle_since: Uptime,
    /// What begins a read, and what begins a write.
    openings: [[Statement; 3]; 2],
    open: Open,
    may_run_again: bool,
}

/// The transaction in hand.
#[derive(Default)]
struct Open {
    writes: bool,
    /// Set once the server has begun it.
    begun_at: Option<Timestamp>,
    /// What ended it early. Nothing more of it may be sent.
    failure: Option<StoreError>,
    waiting: Vec<Statement>,
    /// Queries to send after `waiting`, and the answers to those that have been.
    foreseen: Vec<Statement>,
    answered: Vec<(Statement, Answer)>,
    locks: HashSet<i64>,
    /// The time since the last lock was won.
    now: Option<Timestamp>,
    has_changes: bool,
}

/// The settings of one transaction, as a list to select.
fn settings(schema: &str, access: Access, limit: Duration) -> String {
    let set = |name: &str, value: &str| format!("set_config('{name}', {value}, true)");
    let time = |name, length: Duration| {
        set(name, &format!("'{}'", length.as_millis().clamp(1, i32::MAX as u128)))
    };
    // A host that freezes loses its locks before those who wait for them give up, and they give
    // up before they would take the server for dead. A reader may be feeding a slow pipe.
    let idle = if access == Access::Write { limit / 2 } else { limit * 30 };
    let mut list = vec![
        set("search_path", &format!("'\"{schema}\"'")),
        time("idle_in_transaction_session_timeout", idle),
        time("lock_timeout", limit * 3 / 4),
    ];
    if access == Access::Write {
        list.push(time("statement_timeout", limit));
        let at_least_on = "replace(current_setting('synchronous_commit'), 'off', 'on')";
        list.push(set("synchronous_commit", at_least_on));
    }
    list.join(", ")
}

impl Postgres {
    pub fn new(address: Address, limit: Limit) -> Self {
        let opening = |begin: &str, access| {
            let settings = format!("SELECT {}", settings(&address.schema, access, limit.length));
            [begin, &settings, "SELECT version, store_time() FROM schema_version"]
                .map(|sql| Statement::new(sql, &[]))
        };
        let openings = [
            opening("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", Access::Read),
            opening("BEGIN ISOLATION LEVEL READ COMMITTED", Access::Write),
        ];
        let (idle_since, open) = (Uptime::default(), Open::default());
        Self { address, limit, connection: None, idle_since, openings, open, may_run_again: false }
    }

    /// The number of an advisory lock. Every release must work out the same one.
    fn key(&self, kind: &str, name: &str) -> i64 {
        static HASH: crc::Crc<u64> = crc::Crc::<u64>::new(&crc::CRC_64_XZ);
        HASH.checksum(format!("{}\n{kind}\n{name}", self.address.schema).as_bytes()).cast_signed()
    }

    fn connection(&mut self) -> Result<&mut Connection, Trouble> {
        let connection = self.connection.take();
        let connection =
            connection.map_or_else(|| connect::connect(&self.address, self.limit), Ok)?;
        Ok(self.connection.insert(connection))
    }

    /// Sends what is waiting, then `last`, whose rows go to `visit`.
    fn round_trip(&mut self, last: &[Statement], visit: &mut Visit<'_>) -> StoreResult<u64> {
        if let Some(failure) = &self.open.failure {
            return Err(failure.clone());
        }
        let (mut is_old, mut may_upgrade) = (self.connection.is_some(), true);
        loop {
            let trouble = match self.try_round_trip(last, visit) {
                Ok(Some(touched)) => return Ok(touched),
                Ok(None) if take(&mut may_upgrade) => match self.upgrade() {
                    Ok(()) => continue,
                    Err(trouble) => trouble,
                },
                Ok(None) => Trouble::refused("its tables are not offpeak's", "name another schema"),
                Err(trouble) => trouble,
            };
            self.connection = None;
            // Nothing has been heard of this transaction, so it can begin on a new connection.
            if take(&mut is_old) && self.open.begun_at.is_none() && trouble.is_hang_up() {
                continue;
            }
            let was_cut_off =
                self.open.writes && self.open.begun_at.is_some() && trouble.is_hang_up();
            self.may_run_again = was_cut_off || trouble.is_conflict();
            return Err(self.open.failure.insert(trouble.explain(&self.address)).clone());
        }
    }

    /// `None` if the schema is missing or old. Then no row has been visited.
    fn try_round_trip(
        &mut self,
        last: &[Statement],
        visit: &mut Visit<'_>,
    ) -> Result<Option<u64>, Trouble> {
        self.connection()?;
        let Self { connection: Some(connection), open, openings, .. } = self else {
            return Err(connection::hung_up());
        };
        let opening: &[_] =
            if open.begun_at.is_none() { &openings[usize::from(open.writes)] } else { &[] };
        let first_foreseen = opening.len() + open.waiting.len();
        let mut answers = vec![Answer::new(); open.foreseen.len()];
        let mut is_outdated = false;
        let batch = opening.iter().chain(&open.waiting).chain(&open.foreseen).chain(last);
        let exchanged = connection.exchange(batch, &mut |position, columns| {
            let mut row = Row::new(columns);
            if position + 1 == opening.len() {
                is_outdated = !migrations::missing(row.take()?)?.is_empty();
                open.begun_at = Some(row.take()?).filter(|_| !is_outdated);
            } else if position >= first_foreseen && open.begun_at.is_some() {
                match answers.get_mut(position - first_foreseen) {
                    Some(answer) => answer.push(columns.iter().map(Value::portable).collect()),
                    None => visit(&mut row)?,
                }
            }
            Ok(())
        });
        match (exchanged, open.begun_at) {
            (Ok(touched), Some(_)) => {
                open.waiting.clear();
                open.answered.extend(take(&mut open.foreseen).into_iter().zip(answers));
                Ok(Some(touched))
            }
            (Err(Trouble::Server { code, .. }), None) if is_outdated || code == UNDEFINED_TABLE => {
                Ok(None)
            }
            (Ok(_), None) => Ok(None),
            (Err(trouble), _) => Err(trouble),
        }
    }

    fn upgrade(&mut self) -> Result<(), Trouble> {
        self.connection = None;
        let (schema, lock) = (self.address.schema.clone(), self.key("schema", ""));
        let limits = settings(&schema, Access::Write, self.limit.length);
        schema::upgrade(self.connection()?, &schema, lock, &limits)
    }

    fn enqueue(&mut self, statement: Statement) -> StoreResult<()> {
        self.open.waiting.push(statement);
        if self.open.waiting.len() < MOST_WAITING {
            return Ok(());
        }
        self.open.foreseen.clear();
        self.round_trip(&[], &mut |_| Ok(())).map(drop)
    }

    /// What was read ahead may no longer be true.
    fn forget_answers(&mut self) {
        self.open.foreseen.clear();
        self.open.answered.clear();
    }

    fn note_change(&mut self) {
        self.open.has_changes = true;
        self.forget_answers();
    }

    /// Asks, on a new connection, what became of a commit that `error` cut short.
    fn settle(&mut self, receipt: &Receipt, error: StoreError) -> StoreResult<()> {
        let (mut verdict, may_run_again) = (None, self.may_run_again);
        let asked = self.begin(Access::Write).and_then(|()| {
            self.round_trip(&[receipt.settle()], &mut |row| {
                verdict = Some((row.take::<bool>()?, row.take::<Timestamp>()?));
                Ok(())
            })?;
            self.end("COMMIT")
        });
        self.may_run_again = false;
        match verdict {
            Some((true, _)) => Ok(()),
            Some((false, now)) if asked.is_ok() && !receipt.may_have_been_cleared(now) => {
                self.may_run_again = may_run_again;
                Err(error)
            }
            _ => Err(StoreError::new(
                Fault::InDoubt,
                format!("{error}; the last change may or may not have been written"),
            )
            .with_hint("once it is back, look before you repeat anything that has no id")),
        }
    }

    fn end(&mut self, how: &str) -> StoreResult<()> {
        self.forget_answers();
        let ended = self.round_trip(&[Statement::new(how, &[])], &mut |_| Ok(()));
        self.open = Open::default();
        self.idle_since = (self.limit.clock)().uptime;
        ended.map(drop)
    }
}

impl Driver for Postgres {
    fn is_shared(&self) -> bool {
        true
    }

    fn begin(&mut self, access: Access) -> StoreResult<()> {
        if (self.limit.clock)().uptime.0.saturating_sub(self.idle_since.0) > STAYS_FRESH {
            self.rest();
        }
        self.open = Open { writes: access == Access::Write, ..Open::default() };
        self.may_run_again = false;
        Ok(())
    }

    fn lock(&mut self, locks: &[Lock]) -> StoreResult<Timestamp> {
        for lock in locks.iter().filter(|_| self.open.writes).collect::<Vec<_>>() {
            let key = match lock {
                Lock::Job(name) => self.key("job", name.as_str()),
                Lock::Chore(name) => self.key("chore", name),
                Lock::Pool(name) => self.key("pool", name.as_str()),
                Lock::Quota(name) => self.key("quota", name.as_str()),
            };
            if self.open.locks.insert(key) {
                self.open.now = None;
                // What is only foreseen will be read after the lock is won.
                self.open.answered.clear();
                self.enqueue(Statement::new(
                    "SELECT pg_advisory_xact_lock(?1)",
                    &[Value::Int(key)],
                ))?;
            }
        }
        if let Some(now) = self.open.now {
            return Ok(now);
        }
        let mut now = Timestamp::UNIX_EPOCH;
        let ask = Statement::new("SELECT store_time()", &[]);
        self.round_trip(&[ask], &mut |row| row.take().map(|time| now = time))?;
        Ok(*self.open.now.insert(now))
    }

    fn execute(&mut self, sql: &str, params: &[Value<'_>]) -> StoreResult<u64> {
        self.note_change();
        self.round_trip(&[Statement::new(sql, params)], &mut |_| Ok(()))
    }

    fn send(&mut self, sql: &str, params: &[Value<'_>]) -> StoreResult<()> {
        self.note_change();
        self.enqueue(Statement::new(sql, params))
    }

    fn foresee(&mut self, sql: &str, params: &[Value<'_>]) {
        let query = Statement::new(sql, params);
        let mut known =
            self.open.answered.iter().map(|(asked, _)| asked).chain(&self.open.foreseen);
        if !known.any(|asked| *asked == query) {
            self.open.foreseen.push(query);
        }
    }

    fn query(&mut self, sql: &str, params: &[Value<'_>], each: &mut Visit<'_>) -> StoreResult<()> {
        if self.open.writes && !sql.starts_with("SELECT") {
            self.note_change();
        }
        let query = Statement::new(sql, params);
        if self.open.foreseen.contains(&query) {
            self.round_trip(&[], &mut |_| Ok(()))?;
        }
        match self.open.answered.iter().find(|(asked, _)| *asked == query) {
            Some((_, answer)) => answer.iter().try_for_each(|row| each(&mut Row::new(row))),
            None => self.round_trip(&[query], each).map(drop),
        }
    }

    /// Always durable. A server can crash while its hosts run on, and they would not know that it
    /// had forgotten something.
    fn commit(&mut self, _: bool) -> StoreResult<()> {
        if !self.open.has_changes {
            let failure = self.open.failure.clone();
            self.rollback();
            return failure.map_or(Ok(()), Err);
        }
        if self.open.begun_at.is_none() || self.open.failure.is_some() {
            self.round_trip(&[], &mut |_| Ok(()))?;
        }
        let receipt = Receipt::new(self.open.begun_at.unwrap_or_default());
        self.open.waiting.extend(receipt.issue());
        match self.end("COMMIT") {
            Err(error) if error.fault != Fault::Unusable => self.settle(&receipt, error),
            ended => ended,
        }
    }

    fn rollback(&mut self) {
        self.open.waiting.clear();
        if self.open.begun_at.is_some() && self.open.failure.is_none() {
            // If this fails the connection goes, which has the same effect.
            let _ = self.end("ROLLBACK");
        }
        self.open = Open::default();
    }

    fn may_run_again(&self) -> bool {
        self.may_run_again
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
        let mut file = Store::new(sqlite::Sqlite::for_backup(path)?);
        let mut source = crate::Transaction::begin(self, Access::Read)?;
        file.write(|file| copy::snapshot(&mut source, file))
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.rest();
    }
}
