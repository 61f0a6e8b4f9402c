//! Maintenance of the store: pruning, applying shared rules, and backups.

use std::fs::{self, File};
use std::io;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use offpeak_core::daemon::pruning::Scope;
use offpeak_core::fleet::agreement::{self, Applied};
use offpeak_core::model::error::CoreResult;
use offpeak_core::model::name::PoolName;
use offpeak_core::ports::transaction::Transaction;

use crate::base::failure::{Failure, Result};
use crate::base::files;
use crate::config;
use crate::config::globals::Globals;
use crate::runtime::housekeeping::{self, Pruned};
use crate::runtime::machine::LocalMachine;
use crate::runtime::stores;

/// Runs `work` as a change of the store. A dry run rolls the transaction back.
pub(super) fn change_or_try<T>(
    machine: &LocalMachine,
    dry_run: bool,
    mut work: impl FnMut(&mut Transaction<'_>) -> CoreResult<T>,
) -> CoreResult<T> {
    if !dry_run {
        return machine.change(&[], work);
    }
    machine.with_store(|store| {
        store.dry_run(|tx| work(&mut Transaction::new(tx, machine, &machine.settings.policy, &[])?))
    })
}

pub struct PruneReport {
    pub deleted: Pruned,
    pub keep: Duration,
}

pub fn prune(globals: &Globals) -> Result<PruneReport> {
    let machine = LocalMachine::new(config::settings(globals)?)?;
    let deleted = housekeeping::prune(&machine, Scope::ByHand)?;
    Ok(PruneReport { deleted, keep: machine.settings.policy.keep })
}

pub struct ApplyReport {
    /// `None` if the store is not shared.
    pub changes: Option<Vec<Applied>>,
    pub dry_run: bool,
}

/// Stores this host's quota rules and pool sizes, with the extra `pools`, for every host.
pub fn apply(
    globals: &Globals,
    pools: Vec<(PoolName, NonZeroU32)>,
    dry_run: bool,
) -> Result<ApplyReport> {
    let mut settings = config::settings(globals)?;
    settings.policy.pools.extend(pools);
    let machine = LocalMachine::new(settings)?;
    let apply = |txn: &mut Transaction<'_>| {
        txn.wake_daemon();
        agreement::apply(txn)
    };
    let changes =
        machine.settings.database.as_ref().map(|_| change_or_try(&machine, dry_run, apply));
    Ok(ApplyReport { changes: changes.transpose()?, dry_run })
}

/// Copies the store to `file`, and returns the size of the copy in bytes.
pub fn backup(globals: &Globals, file: &Path, force: bool) -> Result<u64> {
    let settings = config::settings_or_saved(globals)?;
    let shown = file.display();
    let cannot = |error| {
        Failure::input(format!("cannot write {shown}: {error}")).with_hint("check its directory")
    };
    // Opening would make an empty store, and its copy could replace a good one.
    if settings.database.is_none() && !stores::has_file(&settings.state_dir) {
        let message = format!("there is no store in {}", settings.state_dir.display());
        return Err(Failure::input(message).with_hint("check --state-dir and --config"));
    }
    let mut store = stores::open(&settings)?;
    if is_in(file, &settings.state_dir) {
        return Err(Failure::input(format!("{shown} is in the state directory"))
            .with_hint("choose a file elsewhere"));
    }
    if file.is_dir() {
        return Err(
            Failure::input(format!("{shown} is a directory")).with_hint("name a file in it")
        );
    }
    if file.exists() && !(force && file.is_file()) {
        return Err(Failure::input(format!("{shown} exists"))
            .with_hint("choose another file, or replace it with --force"));
    }
    // The copy gets its final name only when it is complete.
    let draft = files::draft_of(file);
    files::private().write(true).create_new(true).open(&draft).map_err(cannot)?;
    let copied = store
        .backup(&draft)
        .map_err(Failure::from)
        .and_then(|()| publish(&draft, file).map_err(cannot));
    if copied.is_err() {
        for suffix in ["", "-wal", "-shm"] {
            let _ = fs::remove_file(beside(&draft, suffix));
        }
    }
    copied?;
    Ok(fs::metadata(file).map_err(cannot)?.len())
}

fn beside(file: &Path, suffix: &str) -> PathBuf {
    let mut name = file.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Renames `draft` to `file`, so that a power cut leaves the old copy or the whole new one.
fn publish(draft: &Path, file: &Path) -> io::Result<()> {
    File::open(draft)?.sync_all()?;
    fs::rename(draft, file)?;
    File::open(std::path::absolute(file)?.with_file_name("."))?.sync_all()
}

/// Whether `file`, which need not exist, is directly in `dir`.
fn is_in(file: &Path, dir: &Path) -> bool {
    let file = file.canonicalize().or_else(|_| std::path::absolute(file)).ok();
    let parent = file.and_then(|file| file.parent()?.canonicalize().ok());
    parent.is_some() && parent == dir.canonicalize().ok()
}
