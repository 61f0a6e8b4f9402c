//! The schema, as numbered steps. Each step has the same number in both dialects, and a released
//! step is never edited.

use offpeak_core::model::error::{Fault, StoreError, StoreResult};

pub struct Migration {
    pub sqlite: &'static str,
    pub postgres: &'static str,
}

macro_rules! migration {
    ($name:literal) => {
        Migration {
            sqlite: include_str!(concat!("../migrations/sqlite/", $name, ".sql")),
            postgres: include_str!(concat!("../migrations/postgres/", $name, ".sql")),
        }
    };
}

const ALL: &[Migration] = &[
    migration!("0001_runs"),
    migration!("0002_quotas"),
    migration!("0003_fleet"),
    migration!("0004_notices"),
    migration!("0005_safeguards"),
    migration!("0006_waiting"),
    migration!("0007_owed"),
    migration!("0008_queue"),
    migration!("0009_chains"),
    migration!("0010_results"),
    migration!("0011_publishing"),
    migration!("0012_renames"),
    migration!("0013_digest"),
    migration!("0014_agents"),
    migration!("0015_costs"),
];

/// The version of a store to which every step has been applied.
pub const LATEST: i64 = ALL.len() as i64;

/// The steps that a store at `version` still lacks. A store from a newer release is refused.
pub fn missing(version: i64) -> StoreResult<&'static [Migration]> {
    usize::try_from(version).ok().and_then(|done| ALL.get(done..)).ok_or_else(|| {
        let message = format!(
            "the store was written by a newer offpeak (its schema is {version}; this one knows {LATEST})"
        );
        StoreError::new(Fault::Unusable, message).with_hint("upgrade offpeak; the store is untouched")
    })
}
