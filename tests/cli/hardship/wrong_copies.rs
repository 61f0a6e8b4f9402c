//! Copies of the store, as people make them and put them back.

use rusqlite::config::DbConfig;

use crate::processes::{history, shell};
use crate::sandbox::{Sandbox, eventually};

const QUOTA: &str = "quotas.q.per_day = 1000\n";

fn cards(sandbox: &Sandbox, state: &str) -> usize {
    sandbox.json(&format!("card list --state-dir {state}")).as_array().unwrap().len()
}

fn add(sandbox: &Sandbox, ids: std::ops::Range<u32>) {
    for id in ids {
        sandbox.run(&format!("card add q --id c{id}")).expect(0);
    }
}

/// Writes as release 0.1.0 did: counting from `from`, and leaving every commit in the log.
fn write_as_the_first_release(sandbox: &Sandbox, from: i64, commits: i64) {
    let store = rusqlite::Connection::open(sandbox.path("state/offpeak.db")).unwrap();
    store.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).unwrap();
    store.execute_batch("PRAGMA wal_autocheckpoint = 0; PRAGMA synchronous = OFF").unwrap();
    for count in from + 1..=from + commits {
        let pause = format!("INSERT INTO pauses VALUES ('job{count}', 0, NULL, NULL)");
        let sql = format!("BEGIN; {pause}; UPDATE commits SET count = {count}; COMMIT");
        store.execute_batch(&sql).unwrap();
    }
    sandbox.write("state/offpeak.db-lock", (from + commits).to_le_bytes());
}

fn number(sandbox: &Sandbox, file: &str, sql: &str) -> i64 {
    let store = rusqlite::Connection::open(sandbox.path(file)).unwrap();
    store.query_row(sql, [], |row| row.get(0)).unwrap()
}

fn restore_the_first_release(sandbox: &Sandbox) {
    let backup = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released/0.1.0/offpeak.db");
    sandbox.write("state/offpeak.db", std::fs::read(backup).unwrap());
}

#[test]
fn a_plain_copy_of_an_idle_store_is_whole_with_or_without_a_daemon() {
    let sandbox = Sandbox::with_jobs(&format!(
        "{QUOTA}jobs.j = {{ schedule = '@reboot', command = 'true' }}"
    ));
    add(&sandbox, 0..2);
    shell(&sandbox, "mkdir one && cp state/offpeak.db one").expect(0);
    assert_eq!(cards(&sandbox, "one"), 2);

    let _daemon = sandbox.spawn("daemon");
    eventually("j has run", || history(&sandbox).iter().any(|run| run["outcome"] == "succeeded"));
    add(&sandbox, 2..4);
    eventually("the daemon is idle", || {
        shell(&sandbox, "rm -rf two && mkdir two && cp state/offpeak.db two").expect(0);
        sandbox.run("card show q --id c3 --state-dir two").code == Some(0)
    });
}

#[test]
fn a_backup_copied_over_an_idle_store_is_whole() {
    let sandbox = Sandbox::with_jobs(QUOTA);
    add(&sandbox, 0..3);
    sandbox.run("backup copy.db").expect(0);
    add(&sandbox, 3..30);
    shell(&sandbox, "cp copy.db state/offpeak.db").expect(0);
    add(&sandbox, 30..31);
    assert_eq!(cards(&sandbox, "state"), 4);
    let faults = "SELECT COUNT(*) FROM pragma_integrity_check WHERE integrity_check <> 'ok'";
    assert_eq!(number(&sandbox, "state/offpeak.db", faults), 0);
}

#[test]
fn a_copy_made_by_vacuum_can_be_used() {
    let sandbox = Sandbox::with_jobs(QUOTA);
    add(&sandbox, 0..2);
    std::fs::create_dir(sandbox.path("new")).unwrap();
    let store = rusqlite::Connection::open(sandbox.path("state/offpeak.db")).unwrap();
    store.execute("VACUUM INTO ?1", [sandbox.path("new/offpeak.db").to_str()]).unwrap();
    sandbox.run("card add q --id more --state-dir new").expect(0);
    assert_eq!(cards(&sandbox, "new"), 3);
}

#[test]
fn a_long_log_of_the_first_release_opens_whole() {
    let sandbox = Sandbox::new();
    restore_the_first_release(&sandbox);
    write_as_the_first_release(&sandbox, 0, 3000);
    assert!(sandbox.path("state/offpeak.db-wal").metadata().unwrap().len() > 10_000_000);
    shell(&sandbox, "offpeak history && cp state/offpeak.db copy.db").expect(0);
    assert_eq!(number(&sandbox, "copy.db", "SELECT COUNT(*) FROM pauses WHERE since = 0"), 3000);
}

#[test]
fn a_backup_copied_over_a_log_of_the_first_release_is_refused() {
    let sandbox = Sandbox::new();
    restore_the_first_release(&sandbox);
    write_as_the_first_release(&sandbox, 0, 40);
    number(&sandbox, "state/offpeak.db", "PRAGMA wal_checkpoint(TRUNCATE)");
    write_as_the_first_release(&sandbox, 40, 2);
    restore_the_first_release(&sandbox);
    let refused = sandbox.run("run j -- echo ran").expect(125).says("another copy");
    assert_eq!(refused.says("offpeak.db-* aside").stdout, "");
    shell(&sandbox, "mkdir aside && mv state/offpeak.db-* aside").expect(0);
    sandbox.run("run j -- echo ran").expect(0).prints("ran");
}

#[test]
fn a_log_that_followed_one_backup_of_the_first_release_is_not_applied_to_another() {
    let sandbox = Sandbox::new();
    restore_the_first_release(&sandbox);
    let store = rusqlite::Connection::open(sandbox.path("state/offpeak.db")).unwrap();
    store.execute_batch("CREATE TABLE more AS SELECT zeroblob(50000)").unwrap();
    drop(store);
    write_as_the_first_release(&sandbox, 0, 300);
    restore_the_first_release(&sandbox);
    assert_eq!(sandbox.run("run j -- echo ran").expect(125).says("damaged").stdout, "");
}
