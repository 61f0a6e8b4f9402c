//! Opens the store that the settings name.

use offpeak_core::store::{Fault, StoreError, StoreResult};
use offpeak_store::Store;

use crate::config::Settings;
use crate::files;
use crate::os::clock;

/// Opens the store, creating it if there is none.
pub fn open(settings: &Settings) -> StoreResult<Store> {
    let dir = &settings.state_dir;
    if settings.database.is_some() {
        return Err(StoreError::new(Fault::Unusable, "this build has no PostgreSQL store"));
    }
    files::create_private_dir(dir).map_err(|error| {
        let message = format!("cannot create the state directory {}: {error}", dir.display());
        StoreError::new(Fault::Unusable, message).with_hint("choose another with --state-dir")
    })?;
    Store::sqlite(dir, Box::new(clock::now))
}

/// For a command that only looks: where there is no store yet, it sees an empty one and leaves none.
pub fn open_to_look(settings: &Settings) -> StoreResult<Store> {
    match settings.database.is_none() && matches!(settings.state_dir.try_exists(), Ok(false)) {
        true => Store::in_memory(Box::new(clock::now)),
        false => open(settings),
    }
}
