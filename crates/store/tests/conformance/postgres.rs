//! The whole suite again on a real server, and the faults that only a server has.

use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::mpsc;
use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::model::clock::{Awake, Reading, Uptime};
use offpeak_core::model::error::{Fault, StoreResult};
use offpeak_core::ports::locks::{Lock, Locks};
use offpeak_store::{Address, Limit, Store, Transaction};
use offpeak_test_server::{Cut, Proxy, Server};

use crate::fixture::SERVER;

fn clock() -> Reading {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    let passed = Duration::try_from(time).unwrap();
    Reading { wall: Timestamp::UNIX_EPOCH, awake: Awake(passed), uptime: Uptime(passed) }
}

fn open_within(url: &str, seconds: u64) -> Store {
    let address = Address::parse(url, &|_| None).unwrap();
    Store::postgres(address, Limit { length: Duration::from_secs(seconds), clock })
}

pub fn open(url: &str) -> Store {
    open_within(url, 120)
}

/// Runs this very program again, so that no test can be left out.
#[test]
#[ignore = "needs PostgreSQL"]
fn the_whole_suite_passes_on_a_server() {
    let server = Server::start();
    let mut suite = Command::new(std::env::current_exe().unwrap());
    let ran = suite.args(["--skip", "sqlite_file"]).env(SERVER, server.url()).output().unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stdout));
    let stores = server.sql("SELECT count(*) FROM pg_tables WHERE tablename = 'test_clock'");
    assert!(stores.parse::<u32>().unwrap() > 30, "only {stores} tests used the server");
}

fn add_event(tx: &mut Transaction<'_>) -> StoreResult<()> {
    let sql = "INSERT INTO events (host, kind, began_at, ended_at, detail)
               VALUES ('h', 'clock', 0, 0, ?1)";
    tx.send(sql, &[&"a ? and a \0"])
}

fn events(store: &mut Store) -> StoreResult<Option<i64>> {
    store.read(|tx| tx.query_one("SELECT COUNT(*) FROM events", &[], |row| row.take()))
}

#[test]
#[ignore = "needs PostgreSQL"]
fn both_stores_have_the_same_columns_in_the_same_order_of_text() {
    let server = Server::start();
    events(&mut open(&server.url())).unwrap();
    let own = "'schema_version', 'receipts', 'imports'";
    let on_server = server.sql(&format!(
        "SELECT concat_ws(' ', table_name, column_name, data_type, collation_name)
         FROM information_schema.columns WHERE table_schema = 'offpeak' AND table_name NOT IN ({own})
         ORDER BY table_name, ordinal_position"
    ));
    let sql = "SELECT t.name || ' ' || c.name || iif(c.type = 'TEXT', ' text C', ' bigint')
               FROM sqlite_schema t, pragma_table_info(t.name) c
               WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite_%' ORDER BY t.name, c.cid";
    let mut sqlite = Store::in_memory(Box::new(|| Timestamp::UNIX_EPOCH)).unwrap();
    let in_sqlite = sqlite.read(|tx| tx.query(sql, &[], |row| row.take::<String>())).unwrap();
    assert_eq!(on_server.lines().collect::<Vec<_>>(), in_sqlite);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_commit_that_is_cut_off_happens_exactly_once() {
    let server = Server::start();
    let (proxy, mut direct) = (Proxy::to(server.port), open(&server.url()));
    for (cut, count) in [(Cut::Request, 1), (Cut::Reply, 2)] {
        proxy.cut_at("INSERT INTO receipts", cut);
        open(&proxy.url()).write(add_event).unwrap();
        assert!(proxy.has_cut());
        assert_eq!(events(&mut direct), Ok(Some(count)), "{cut:?}");
    }
    proxy.cut_at("INSERT INTO receipts", Cut::ReplyAndStayDown);
    assert_eq!(open(&proxy.url()).write(add_event).unwrap_err().fault, Fault::InDoubt);
    assert_eq!(events(&mut direct), Ok(Some(3)));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_connection_is_made_again_after_a_restart() {
    let mut server = Server::start();
    let mut store = open(&server.url());
    store.write(add_event).unwrap();
    server.stop();
    server.start_again();
    assert_eq!(events(&mut store), Ok(Some(1)));
    server.stop();
    assert_eq!(store.write(add_event).unwrap_err().fault, Fault::Unavailable);
    server.start_again();
    assert_eq!(events(&mut store), Ok(Some(1)));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_silent_server_is_given_up() {
    let server = Server::start();
    let proxy = Proxy::to(server.port);
    proxy.cut_at("BEGIN", Cut::Silence);
    let error = events(&mut open_within(&proxy.url(), 1)).unwrap_err();
    assert!(error.fault == Fault::Unavailable && error.message.contains("no answer within 1s"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_deadlock_is_run_again_and_loses_nothing() {
    let server = Server::start();
    events(&mut open(&server.url())).unwrap();
    let ((tell_a, hear_a), (tell_b, hear_b)) = (mpsc::channel(), mpsc::channel());
    let cross = |first, second, tell: mpsc::Sender<()>, hear: mpsc::Receiver<()>| {
        let (mut tell, mut tries) = (Some(tell), 0);
        let written = open(&server.url()).write(|tx| {
            tries += 1;
            tx.lock(&[Lock::Chore(first)])?;
            if let Some(tell) = tell.take() {
                tell.send(()).unwrap();
                hear.recv().unwrap();
            }
            add_event(tx)?;
            tx.lock(&[Lock::Chore(second)])
        });
        written.map(|_| tries).unwrap()
    };
    let tries = std::thread::scope(|scope| {
        let other = scope.spawn(|| cross("a", "b", tell_a, hear_b));
        cross("b", "a", tell_b, hear_a) + other.join().unwrap()
    });
    assert!(tries > 2);
    assert_eq!(events(&mut open(&server.url())), Ok(Some(2)));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_queued_statement_that_fails_undoes_the_whole_transaction() {
    let server = Server::start();
    let mut store = open(&server.url());
    // The server refuses the first. The second cannot be encoded, so the server never sees it.
    for (sql, problem) in [("SELECT 1 / 0", "division by zero"), ("SELECT '\0'", "null")] {
        let written = store.write(|tx| {
            add_event(tx)?;
            tx.send(sql, &[])?;
            add_event(tx)
        });
        let error = written.unwrap_err();
        assert!(error.message.contains(problem), "{error}");
        assert_eq!(events(&mut store), Ok(Some(0)));
    }
}

fn backend_pid(store: &mut Store) -> i64 {
    let found = store.read(|tx| tx.query_one("SELECT pg_backend_pid()", &[], |row| row.take()));
    found.unwrap().unwrap()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_connection_is_closed_at_rest_and_replaced_after_a_sleep() {
    static SECONDS_ASLEEP: AtomicU64 = AtomicU64::new(0);
    let clock = || {
        let (reading, asleep) = (clock(), Duration::from_secs(SECONDS_ASLEEP.load(SeqCst)));
        Reading { uptime: Uptime(reading.awake.0 + asleep), ..reading }
    };
    let server = Server::start();
    let address = Address::parse(&server.url(), &|_| None).unwrap();
    let mut store = Store::postgres(address, Limit { length: Duration::from_secs(120), clock });
    let before = backend_pid(&mut store);
    SECONDS_ASLEEP.store(3600, SeqCst);
    assert_ne!(backend_pid(&mut store), before);
    store.rest();
    let sessions = "SELECT count(*) FROM pg_stat_activity WHERE usename = 'app'";
    assert!((0..1000).any(|_| server.sql(sessions) == "0"), "a session is still open");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_write_that_the_server_ended_for_idleness_is_run_again() {
    let server = Server::start();
    let mut tries = 0;
    let written = open(&server.url()).write(|tx| {
        tries += 1;
        tx.lock(&[])?;
        if tries == 1 {
            tx.execute("SET LOCAL idle_in_transaction_session_timeout = 1", &[])?;
            let sessions = "SELECT count(*) FROM pg_stat_activity WHERE usename = 'app'";
            assert!((0..1000).any(|_| server.sql(sessions) == "0"));
        }
        add_event(tx)
    });
    assert_eq!((written, tries), (Ok(()), 2));
    assert_eq!(events(&mut open(&server.url())), Ok(Some(1)));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_older_schema_is_upgraded_and_a_newer_one_refused_untouched() {
    let server = Server::start();
    let mut store = open(&server.url());
    store.write(add_event).unwrap();
    let latest = server.sql("SELECT version FROM offpeak.schema_version");
    // Back to the first step, with the event that is stored.
    server.sql(concat!(
        "SET ROLE app;
         CREATE TEMPORARY TABLE kept AS TABLE offpeak.events;
         DO $$ DECLARE later TEXT; BEGIN FOR later IN SELECT tablename FROM pg_tables
         WHERE schemaname = 'offpeak' AND tablename NOT IN ('schema_version', 'receipts', 'imports')
         LOOP EXECUTE 'DROP TABLE offpeak.' || later || ' CASCADE'; END LOOP; END $$;
         SET search_path = offpeak;",
        include_str!("../../migrations/postgres/0001_runs.sql"),
        "INSERT INTO events OVERRIDING USER VALUE TABLE kept;
         UPDATE schema_version SET version = 1",
    ));
    store.write(add_event).unwrap();
    assert_eq!(server.sql("SELECT version FROM offpeak.schema_version"), latest);

    server.sql("UPDATE offpeak.schema_version SET version = 999");
    for mut store in [store, open(&server.url())] {
        let error = store.write(add_event).unwrap_err();
        assert!(error.fault == Fault::Unusable && error.message.contains("newer offpeak"));
    }
    assert_eq!(server.sql("SELECT count(*) FROM offpeak.events"), "2");
}
