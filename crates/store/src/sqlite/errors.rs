//! Turns SQLite's and the system's errors into messages with hints.

use std::io;
use std::path::Path;

use offpeak_core::model::error::{Fault, StoreError, StoreResult};
use rusqlite::{ErrorCode, ffi};

pub trait Explain<T> {
    /// `path` names the store. Call this straight after the call that failed.
    fn explain(self, path: &Path) -> StoreResult<T>;
}

impl<T> Explain<T> for io::Result<T> {
    fn explain(self, path: &Path) -> StoreResult<T> {
        self.map_err(|error| of_system(path, &error))
    }
}

impl<T> Explain<T> for rusqlite::Result<T> {
    fn explain(self, path: &Path) -> StoreResult<T> {
        self.map_err(|error| of_sqlite(path, &error, io::Error::last_os_error()))
    }
}

/// SQLite has a code of its own only for ENOSPC in a plain write. For EDQUOT, or ENOSPC while it
/// grows its index, the cause is in `errno`, which is also where `sqlite3_system_errno` gets it.
fn of_sqlite(path: &Path, error: &rusqlite::Error, errno: io::Error) -> StoreError {
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => locked(path),
        None | Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown) => {
            damaged(path, &error.to_string())
        }
        _ if error.sqlite_extended_error_code() == Some(ffi::SQLITE_IOERR_SHORT_READ) => {
            damaged(path, "it has been cut short")
        }
        Some(ErrorCode::DiskFull) => {
            of_system(path, &io::Error::new(io::ErrorKind::StorageFull, "the disk is full"))
        }
        Some(ErrorCode::SystemIoFailure | ErrorCode::CannotOpen)
            if Fault::from(errno.kind()) == Fault::Full =>
        {
            of_system(path, &errno)
        }
        _ => of_system(path, &io::Error::other(error.to_string())),
    }
}

fn of_system(path: &Path, error: &io::Error) -> StoreError {
    let fault = Fault::from(error.kind());
    let message = format!("cannot use the store {}: {error}", path.display());
    StoreError::new(fault, message).with_hint(match fault {
        Fault::Full => "make room on its disk; a shorter `keep` and `offpeak prune` drop old logs",
        _ => "check that its disk has room and that its directory can be written to",
    })
}

/// For a commit that is in the log, but may not be on the disk.
pub fn in_doubt(error: StoreError) -> StoreError {
    let message = format!("{}; the change may or may not have been stored", error.message);
    StoreError { fault: Fault::InDoubt, message, ..error }
}

pub fn locked(path: &Path) -> StoreError {
    StoreError::new(Fault::Unavailable, format!("the store {} stays locked", path.display()))
        .with_hint("look for a stopped offpeak or sqlite3 process, and continue or end it")
}

pub fn replaced(path: &Path) -> StoreError {
    let message = format!("the store {} was moved or replaced while in use", path.display());
    StoreError::new(Fault::Unavailable, message)
        .with_hint("nothing was changed; put the store or a backup in its place, then try again")
}

pub fn damaged(path: &Path, how: &str) -> StoreError {
    let path = path.display();
    StoreError::new(Fault::Unusable, format!("the store {path} is damaged: {how}")).with_hint(
        format!(
            "nothing was run or changed; move {path}* aside, then put a backup in its place, \
             or start with an empty store, which forgets what was used"
        ),
    )
}

/// For a file that may be valid in itself, but does not agree with the files beside it.
pub fn mismatched(path: &Path, how: &str) -> StoreError {
    let shown = path.display();
    damaged(path, how).with_hint(format!(
        "nothing was run or changed; stop the daemon, then put back the files that belong \
         together, or move {shown}* aside and put a backup in its place; to go on with this file \
         alone, which forgets what was used after it was copied, move {shown}-* aside"
    ))
}

#[cfg(test)]
mod tests {
    use rustix::io::Errno;

    use super::*;

    #[test]
    fn a_full_disk_is_distinguished_from_other_faults() {
        for (code, errno, fault) in [
            (ffi::SQLITE_FULL, Errno::NOENT, Fault::Full),
            (ffi::SQLITE_IOERR_WRITE, Errno::DQUOT, Fault::Full),
            (ffi::SQLITE_IOERR_SHMSIZE, Errno::NOSPC, Fault::Full),
            (ffi::SQLITE_IOERR_WRITE, Errno::IO, Fault::Unusable),
            (ffi::SQLITE_IOERR_SHORT_READ, Errno::NOSPC, Fault::Unusable),
            (ffi::SQLITE_CORRUPT, Errno::NOSPC, Fault::Unusable),
        ] {
            let error = rusqlite::Error::SqliteFailure(ffi::Error::new(code), None);
            assert_eq!(of_sqlite(Path::new("x"), &error, errno.into()).fault, fault, "{error}");
        }
    }
}
