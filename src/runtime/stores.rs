//! Opens the store that the settings name.

use std::path::Path;
use std::time::Duration;

use offpeak_core::model::duration::{self, DAY, SECOND};
use offpeak_core::model::error::{Fault, StoreError, StoreResult};
use offpeak_core::model::input::InputError;
use offpeak_store::forwarding::refuse_moved;
use offpeak_store::{Limit, Store};

use crate::base::files;
use crate::config::{Settings, database_address as address};
use crate::os::clock;
use crate::os::filesystem::{self, Kind};

/// Opens the store, creating it if there is none.
pub fn open(settings: &Settings) -> StoreResult<Store> {
    match &settings.database {
        Some(url) => open_server(url, settings),
        None => refuse_moved(&settings.state_dir).and_then(|()| open_file(&settings.state_dir)),
    }
}

/// Names the store without any secret: `postgres://db.example.com:5432/offpeak`, or a path.
pub fn describe(settings: &Settings) -> String {
    match settings.database.as_deref().map(address) {
        Some(Ok(address)) => format!("postgres://{address}"),
        Some(Err(_)) => "PostgreSQL".into(),
        None => settings.state_dir.join(offpeak_store::FILE_NAME).display().to_string(),
    }
}

pub fn open_server(url: &str, settings: &Settings) -> StoreResult<Store> {
    let unusable =
        |InputError { message, hint }| StoreError { fault: Fault::Unusable, message, hint };
    let limit = Limit { length: server_limit().map_err(unusable)?, clock: clock::reading };
    Ok(Store::postgres(address(url).map_err(unusable)?.beside(settings.file.as_deref()), limit))
}

/// The longest that a server may stay silent.
fn server_limit() -> Result<Duration, InputError> {
    const NAME: &str = "OFFPEAK_DATABASE_TIMEOUT";
    let Some(typed) = std::env::var(NAME).ok().filter(|typed| !typed.is_empty()) else {
        return Ok(20 * SECOND);
    };
    let named = |error: InputError| InputError { message: format!("{NAME}: {error}"), ..error };
    Ok(duration::parse(&typed).map_err(named)?.clamp(SECOND, DAY))
}

/// The SQLite store in `dir`, even one that has moved.
pub fn open_file(dir: &Path) -> StoreResult<Store> {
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
        StoreError::new(error.kind().into(), message).with_hint("choose another with --state-dir")
    })
}

/// For a command that only looks: where there is no store yet, it sees an empty one and leaves none.
pub fn open_to_look(settings: &Settings) -> StoreResult<Store> {
    match &settings.database {
        None if !has_file(&settings.state_dir) => Store::in_memory(Box::new(clock::now)),
        _ => open(settings),
    }
}

pub fn has_file(state_dir: &Path) -> bool {
    // The lock file outlives a store that was deleted, which must not read as an empty one.
    let is_absent = |suffix| {
        let file = state_dir.join(format!("{}{suffix}", offpeak_store::FILE_NAME));
        matches!(file.try_exists(), Ok(false))
    };
    !["", "-lock", "-wal"].into_iter().all(is_absent)
}
