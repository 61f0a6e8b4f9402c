//! Files that are moved, replaced or mixed, while the store is closed and while it is open.

use std::fs;
use std::path::Path;

use offpeak_core::model::error::{Fault, StoreResult};
use offpeak_store::Store;

use super::{add_row, contents, file, open, rows, used_store, with_log};

fn count(store: &mut Store) -> StoreResult<Option<i64>> {
    store.read(|tx| tx.query_one("SELECT COUNT(*) FROM paces", &[], |row| row.take()))
}

fn insert(store: &mut Store, name: &str) -> StoreResult<u64> {
    store.write(|tx| tx.execute("INSERT INTO paces VALUES (?1, 0)", &[&name]))
}

fn move_all(from: &Path, to: &Path) {
    for entry in fs::read_dir(from).unwrap().flatten() {
        fs::rename(entry.path(), to.join(entry.file_name())).unwrap();
    }
}

#[track_caller]
fn is_refused_untouched(dir: &Path, why: &str) {
    let before = contents(dir);
    for error in [rows(dir).unwrap_err(), add_row(dir, "more").unwrap_err()] {
        assert!(error.fault == Fault::Unusable && error.message.contains(why), "{error}");
        assert!(error.hint.unwrap().contains("aside"));
    }
    assert!(contents(dir) == before);
}

#[test]
fn a_log_is_never_applied_to_another_file() {
    let (dir, spare) = (used_store(), tempfile::tempdir().unwrap());
    let [backup, older, other] = ["backup", "older", "other"].map(|name| spare.path().join(name));
    open(dir.path()).unwrap().backup(&backup).unwrap();
    fs::copy(file(dir.path(), ""), &older).unwrap();
    fs::copy(file(used_store().path(), ""), &other).unwrap();
    add_row(dir.path(), "in the file").unwrap();
    for (n, wrong) in [backup, older, other].iter().enumerate() {
        let mixed = with_log(dir.path(), &[&n.to_string()]);
        fs::copy(wrong, file(mixed.path(), "")).unwrap();
        is_refused_untouched(mixed.path(), "another copy");
        fs::remove_file(file(mixed.path(), "-lock")).unwrap();
        is_refused_untouched(mixed.path(), "another copy");
        fs::remove_file(file(mixed.path(), "-wal")).unwrap();
        assert_eq!(rows(mixed.path()), Ok(Some(3)), "the hint's way on");
    }
}

#[test]
fn an_old_log_is_not_applied_again() {
    let dir = used_store();
    let earlier = with_log(dir.path(), &["x"]);
    add_row(dir.path(), "y").unwrap();
    fs::copy(file(earlier.path(), "-wal"), file(dir.path(), "-wal")).unwrap();
    fs::remove_file(file(dir.path(), "-lock")).unwrap();
    is_refused_untouched(dir.path(), "another copy");
}

#[test]
fn a_plain_copy_does_not_replace_a_later_store_in_silence() {
    let dir = used_store();
    let older = fs::read(file(dir.path(), "")).unwrap();
    let mut held = open(dir.path()).unwrap();
    insert(&mut held, "later").unwrap();
    fs::write(file(dir.path(), ""), older).unwrap();
    assert!(insert(&mut held, "more").unwrap_err().message.contains("latest changes"));
    is_refused_untouched(dir.path(), "latest changes");
    fs::copy(file(used_store().path(), ""), file(dir.path(), "")).unwrap();
    is_refused_untouched(dir.path(), "not the store that was last used");
}

#[test]
fn an_open_store_follows_a_restore_and_creates_nothing_meanwhile() {
    let (dir, old, spare) = (used_store(), tempfile::tempdir().unwrap(), used_store());
    let backup = spare.path().join("backup");
    let [mut held, mut unused] = [(); 2].map(|()| open(dir.path()).unwrap());
    held.backup(&backup).unwrap();
    insert(&mut held, "later").unwrap();
    assert_eq!(count(&mut unused), Ok(Some(4)));

    move_all(dir.path(), old.path());
    assert_eq!(insert(&mut held, "lost").unwrap_err().fault, Fault::Unavailable);
    assert_eq!(count(&mut held).unwrap_err().fault, Fault::Unavailable);
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);

    let bytes = fs::read(backup).unwrap();
    fs::write(file(dir.path(), ""), &bytes[..bytes.len() - 2048]).unwrap();
    assert!(insert(&mut held, "early").unwrap_err().message.contains("cut short"));
    fs::write(file(dir.path(), ""), bytes).unwrap();
    assert_eq!(count(&mut held), Ok(Some(3)));
    insert(&mut held, "a2").and_then(|_| insert(&mut held, "b2")).unwrap();
    drop(unused);
    assert_eq!([rows(dir.path()), rows(old.path())], [Ok(Some(5)), Ok(Some(4))]);
}

#[test]
fn an_open_store_notices_a_backup_written_over_it() {
    let (dir, spare) = (used_store(), tempfile::tempdir().unwrap());
    let (backup, mut held) = (spare.path().join("backup"), open(dir.path()).unwrap());
    held.backup(&backup).unwrap();
    insert(&mut held, "later").unwrap();
    assert_eq!(count(&mut held), Ok(Some(4)));
    let interrupted = held.write(|tx| {
        fs::copy(&backup, file(dir.path(), "")).unwrap();
        tx.execute("DELETE FROM paces", &[])
    });
    assert!(interrupted.unwrap_err().message.contains("replaced"));
    assert_eq!(count(&mut held), Ok(Some(3)));
    insert(&mut held, "later").unwrap();
    assert_eq!(rows(dir.path()), Ok(Some(4)));
}

#[test]
fn an_open_store_loses_nothing_when_a_file_beside_it_is_deleted() {
    for suffix in ["-wal", "-shm", "-lock"] {
        let dir = used_store();
        let mut held = open(dir.path()).unwrap();
        fs::remove_file(file(dir.path(), suffix)).unwrap();
        insert(&mut held, "later").unwrap();
        assert!(file(dir.path(), suffix).exists());
        assert_eq!(rows(dir.path()), Ok(Some(4)), "{suffix}");
    }
}
