//! The faults that only a store in a file has.

mod replacing;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use offpeak_core::model::error::{Fault, StoreResult};
use offpeak_core::ports::records::Records;
use offpeak_store::{FILE_NAME, Store, forwarding};

fn open(dir: &Path) -> StoreResult<Store> {
    Store::sqlite(dir, Box::new(|| Timestamp::UNIX_EPOCH))
}

/// One commit from a connection of its own, as a short-lived process makes it.
fn add_row(dir: &Path, name: &str) -> StoreResult<u64> {
    open(dir)?.write(|tx| tx.execute("INSERT INTO paces VALUES (?1, 0)", &[&name]))
}

fn rows(dir: &Path) -> StoreResult<Option<i64>> {
    open(dir)?.read(|tx| tx.query_one("SELECT COUNT(*) FROM paces", &[], |row| row.take()))
}

fn used_store() -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    for name in ["a", "b", "c"] {
        add_row(dir.path(), name).unwrap();
    }
    dir
}

fn file(dir: &Path, suffix: &str) -> PathBuf {
    dir.join(format!("{FILE_NAME}{suffix}"))
}

/// A copy of all the files, taken while a reader keeps the commits of `names` in the log. Processes
/// that are killed leave the same.
fn with_log(dir: &Path, names: &[&str]) -> tempfile::TempDir {
    let copy = tempfile::tempdir().unwrap();
    let held = open(dir).unwrap().read(|_| {
        names.iter().try_for_each(|name| add_row(dir, name).map(drop))?;
        for suffix in ["", "-wal", "-lock"] {
            fs::copy(file(dir, suffix), file(copy.path(), suffix)).unwrap();
        }
        StoreResult::Ok(())
    });
    held.unwrap();
    assert!(file(copy.path(), "-wal").metadata().unwrap().len() > 0);
    copy
}

fn contents(dir: &Path) -> BTreeMap<&'static str, Option<Vec<u8>>> {
    ["", "-wal"]
        .map(|suffix| (suffix, fs::read(dir.join(format!("{FILE_NAME}{suffix}"))).ok()))
        .into()
}

#[test]
fn a_damaged_store_is_refused_and_keeps_its_bytes() {
    type Harm = fn(Vec<u8>) -> Vec<u8>;
    let harms: [Harm; 4] = [
        |_| Vec::new(),
        |bytes| bytes[..100].to_vec(),
        |bytes| bytes[..bytes.len() / 2].to_vec(),
        |bytes| vec![b'x'; bytes.len()],
    ];
    for suffix in ["", "-wal"] {
        for (index, harm) in harms.iter().enumerate() {
            let dir = with_log(used_store().path(), &["x", "y"]);
            let path = dir.path().join(format!("{FILE_NAME}{suffix}"));
            fs::write(&path, harm(fs::read(&path).unwrap())).unwrap();
            let before = contents(dir.path());
            let error = add_row(dir.path(), "d").expect_err(&format!("harm {index} to {suffix:?}"));
            assert_eq!(error.fault, Fault::Unusable);
            assert!(contents(dir.path()) == before, "harm {index} to {suffix:?} was written over");
        }
    }
}

#[test]
fn a_store_whose_file_is_gone_is_not_taken_for_a_new_one() {
    let dir = used_store();
    fs::remove_file(dir.path().join(FILE_NAME)).unwrap();
    assert!(rows(dir.path()).unwrap_err().message.contains("gone"));
}

#[test]
fn a_newer_store_is_refused_untouched() {
    let dir = used_store();
    let mut older = open(dir.path()).unwrap();
    open(dir.path()).unwrap().write(|tx| tx.execute("PRAGMA user_version = 999", &[])).unwrap();
    let before = contents(dir.path());
    assert!(rows(dir.path()).unwrap_err().message.contains("newer offpeak"));
    assert!(older.write(|tx| tx.execute("DELETE FROM paces", &[])).is_err());
    assert!(contents(dir.path()) == before);
}

#[test]
fn a_writer_that_opened_the_store_before_it_moved_is_refused() {
    let dir = used_store();
    let mut late = open(dir.path()).unwrap();
    fs::write(forwarding::marker_path(dir.path()), "postgres://db:5432/x\n").unwrap();
    let error = late.write(|tx| tx.execute("DELETE FROM paces", &[])).unwrap_err();
    assert!(error.message.ends_with("has moved to postgres://db:5432/x"), "{error}");
    assert_eq!(rows(dir.path()), Ok(Some(3)));
}

/// The rows in a copy of the main file alone.
fn rows_in_plain_copy(dir: &Path) -> StoreResult<Option<i64>> {
    let copy = tempfile::tempdir().unwrap();
    fs::copy(file(dir, ""), file(copy.path(), "")).unwrap();
    rows(copy.path())
}

#[test]
fn the_main_file_of_an_idle_store_is_whole() {
    let dir = used_store();
    assert_eq!(rows_in_plain_copy(dir.path()), Ok(Some(3)));
    let mut daemon = open(dir.path()).unwrap();
    daemon.write(|tx| tx.execute("INSERT INTO paces VALUES ('own', 0)", &[])).unwrap();
    assert_eq!(rows_in_plain_copy(dir.path()), Ok(Some(4)));
    daemon.read(|_| add_row(dir.path(), "behind a reader")).unwrap();
    assert_eq!(rows_in_plain_copy(dir.path()), Ok(Some(5)));
    let unsynced = open(dir.path()).unwrap().write(|tx| {
        tx.skip_sync();
        tx.execute("INSERT INTO paces VALUES ('unsynced', 0)", &[])
    });
    unsynced.unwrap();
    assert_eq!(rows_in_plain_copy(dir.path()), Ok(Some(6)));
}

#[test]
fn the_last_of_a_burst_of_writers_leaves_the_main_file_whole() {
    let dir = tempfile::tempdir().unwrap();
    std::thread::scope(|scope| {
        for writer in 0..8 {
            let dir = dir.path();
            scope.spawn(move || {
                for n in 0..25 {
                    add_row(dir, &format!("{writer} {n}")).unwrap();
                    assert!(rows(dir).unwrap() > Some(n));
                }
            });
        }
    });
    assert_eq!(rows_in_plain_copy(dir.path()), Ok(Some(200)));
}

#[test]
fn a_log_that_was_left_behind_is_taken_in_by_the_next_reader() {
    let dir = with_log(used_store().path(), &["x", "y"]);
    assert_eq!(rows(dir.path()), Ok(Some(5)));
    assert_eq!(rows_in_plain_copy(dir.path()), Ok(Some(5)));
}

#[test]
fn a_backup_may_replace_a_later_store() {
    let dir = used_store();
    let copy = dir.path().join("copy");
    open(dir.path()).unwrap().backup(&copy).unwrap();
    add_row(dir.path(), "later").unwrap();
    fs::remove_file(dir.path().join(format!("{FILE_NAME}-wal"))).unwrap();
    fs::rename(copy, dir.path().join(FILE_NAME)).unwrap();
    add_row(dir.path(), "after").unwrap();
    assert_eq!(rows(dir.path()), Ok(Some(4)));
}
