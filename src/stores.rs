//! Opens the store that the settings name.

use std::path::Path;

use offpeak_core::store::{Fault, StoreError, StoreResult};
use offpeak_store::Store;

use crate::config::Settings;
use crate::files;
use crate::os::clock;
use crate::os::filesystem::{self, Kind};

/// Opens the store, creating it if there is none.
pub fn open(settings: &Settings) -> StoreResult<Store> {
    let dir = &settings.state_dir;
    if settings.database.is_some() {
        return Err(StoreError::new(Fault::Unusable, "this build has no PostgreSQL store"));
    }
    refuse_network_folder(dir)?;
    create_state_dir(dir)?;
    Store::sqlite(dir, Box::new(clock::now))
}

/// SQLite's locks do not hold across machines, so two of them could each take the last place.
fn refuse_network_folder(dir: &Path) -> StoreResult<()> {
    const OVERRIDE: &str = "OFFPEAK_ALLOW_NETWORK_STORE";
    match filesystem::kind(dir) {
        Kind::Network(protocol) if std::env::var_os(OVERRIDE).is_none_or(|value| value != "1") => {
            let message = format!(
                "the state directory {} is on {protocol}, where locks cannot be trusted",
                dir.display()
            );
            Err(StoreError::new(Fault::Unusable, message).with_hint(format!(
                "use a local --state-dir, or --database; if only this machine uses it, set {OVERRIDE}=1"
            )))
        }
        _ => Ok(()),
    }
}

pub fn create_state_dir(dir: &Path) -> StoreResult<()> {
    files::create_private_dir(dir).map_err(|error| {
        let message = format!("cannot create the state directory {}: {error}", dir.display());
        StoreError::new(Fault::Unusable, message).with_hint("choose another with --state-dir")
    })
}

/// For a command that only looks: where there is no store yet, it sees an empty one and leaves none.
pub fn open_to_look(settings: &Settings) -> StoreResult<Store> {
    // The lock file outlives a store that was deleted, which must not read as an empty one.
    let is_absent = |suffix| {
        let file = settings.state_dir.join(format!("{}{suffix}", offpeak_store::FILE_NAME));
        matches!(file.try_exists(), Ok(false))
    };
    match settings.database.is_none() && ["", "-lock", "-wal"].into_iter().all(is_absent) {
        true => Store::in_memory(Box::new(clock::now)),
        false => open(settings),
    }
}
