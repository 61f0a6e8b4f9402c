//! SQLite's and the system's errors, as a cause and a fix.

use std::io;
use std::path::Path;

use offpeak_core::store::{Fault, StoreError, StoreResult};
use rusqlite::ErrorCode;

use super::file::StoreFile;

const CHECK_THE_DISK: &str =
    "check that its disk has room and that its directory can be written to";

pub trait Explain<T> {
    fn explain(self, file: Option<&StoreFile>) -> StoreResult<T>;
}

impl<T> Explain<T> for rusqlite::Result<T> {
    fn explain(self, file: Option<&StoreFile>) -> StoreResult<T> {
        self.map_err(|error| match (error.sqlite_error_code(), file) {
            (Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked), Some(file)) => {
                locked(file.path())
            }
            (
                None
                | Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown),
                Some(file),
            ) => file.damaged(&error.to_string()),
            (_, Some(file)) => unusable(file.path(), &io::Error::other(error)),
            (_, None) => {
                StoreError::new(Fault::Unusable, format!("cannot write the store: {error}"))
                    .with_hint(CHECK_THE_DISK)
            }
        })
    }
}

pub fn unusable(path: &Path, error: &io::Error) -> StoreError {
    StoreError::new(Fault::Unusable, format!("cannot use the store {}: {error}", path.display()))
        .with_hint(CHECK_THE_DISK)
}

pub fn locked(path: &Path) -> StoreError {
    StoreError::new(Fault::Unavailable, format!("the store {} stays locked", path.display()))
        .with_hint("look for a stopped offpeak or sqlite3 process, and continue or end it")
}
