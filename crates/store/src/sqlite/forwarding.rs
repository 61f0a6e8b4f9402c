//! The marker file that `offpeak migrate` leaves beside a store that it has copied to a server.

use std::path::{Path, PathBuf};

use offpeak_core::model::error::{Fault, StoreError, StoreResult};
use offpeak_core::model::text;

/// The marker's path. `migrate` writes the file while it holds the write lock.
pub fn marker_path(dir: &Path) -> PathBuf {
    dir.join("migrated-to")
}

/// The server to which the store in `dir` was migrated, if it was.
pub fn destination(dir: &Path) -> Option<String> {
    let place = std::fs::read_to_string(marker_path(dir)).ok()?;
    Some(text::printable(place.trim()).into_owned())
}

/// Refuses a migrated store. A forgotten cron line would otherwise keep a second ledger, and post
/// a second time.
pub fn refuse_moved(dir: &Path) -> StoreResult<()> {
    let Some(place) = destination(dir) else { return Ok(()) };
    let message = format!("the store in {} has moved to {place}", dir.display());
    Err(StoreError::new(Fault::Unusable, message).with_hint(format!(
        "set `database` in the jobs file, or OFFPEAK_DATABASE; to go back to SQLite, delete {}",
        marker_path(dir).display()
    )))
}
