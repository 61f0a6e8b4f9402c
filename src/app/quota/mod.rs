//! Reading a quota, recording use, and holds.

pub mod import;
pub(super) mod ledger;

use std::io;

use jiff::civil::Date;
use offpeak_core::fleet::agreement;
use offpeak_core::model::error::Fault;
use offpeak_core::model::error::{CoreError, CoreResult};
use offpeak_core::model::name::{QuotaName, QuotaRef};
use offpeak_core::ports::locks::Lock;
use offpeak_core::ports::transaction::Transaction;
use offpeak_core::quota::{self, Exported, Held, Importer, Need, Outlook, Record, Recorded, Until};

use super::store::change_or_try;
use crate::base::failure::Result;
use crate::config;
use crate::config::globals::Globals;
use crate::runtime::machine::LocalMachine;

const FEWEST_DAYS: usize = 7;
const MOST_DAYS: u16 = 31;

/// Changes the store under the lock of one quota.
pub(super) fn change_quota<T>(
    machine: &LocalMachine,
    name: &QuotaName,
    work: impl FnMut(&mut Transaction<'_>) -> CoreResult<T>,
) -> Result<T> {
    Ok(machine.change(&[Lock::Quota(name.clone())], work)?)
}

/// For a caller that may not add an account to a quota of the jobs file.
pub fn require_known_account(globals: &Globals, to: &QuotaRef) -> Result<()> {
    let config::Config { settings, jobs } = config::with_publishers(globals)?;
    if settings.policy.quotas.get(&to.quota).is_err() || to.account.is_none() {
        return Ok(());
    }
    let machine = LocalMachine::new(settings)?;
    ledger::catch_up_with_ledger(&machine);
    Ok(machine.look(|txn| quota::require_known_account(txn.tx, &jobs, to))?)
}

/// The card of a run that was killed is unknown, and must not be shown or treated as started.
pub(super) fn recover_runs(machine: &LocalMachine) -> Result<()> {
    match machine.recover_runs() {
        // Do not wait twice for a store that is unavailable.
        Err(CoreError::Store(error)) if error.fault == Fault::Unavailable => Err(error.into()),
        // Cards can still be read when the disk is too full to record a dead run's end.
        _ => Ok(()),
    }
}

/// Opens the store to read quotas or cards, even while the jobs file is broken.
pub fn open_to_read(globals: &Globals) -> Result<LocalMachine> {
    let machine = LocalMachine::to_look(config::settings_or_saved(globals)?)?;
    catch_up(&machine)?;
    Ok(machine)
}

/// Records what has happened with no process there to see it: the ends of dead runs, and the new
/// rows of the user's ledger.
pub fn catch_up(machine: &LocalMachine) -> Result<()> {
    machine.with_store(|_| Ok(()))?;
    recover_runs(machine)?;
    ledger::catch_up_with_ledger(machine);
    Ok(())
}

/// With no `days`, each calendar reaches its last card.
pub fn show(
    globals: &Globals,
    only: Option<&QuotaRef>,
    from: Option<Date>,
    days: Option<u16>,
) -> Result<Vec<Outlook>> {
    let machine = open_to_read(globals)?;
    let read = |txn: &mut Transaction<'_>| {
        if only.is_none() {
            // A disputed quota would be left out, as if it did not exist.
            agreement::require_for_quotas(txn.tx, txn.policy)?;
        }
        quota::outlook(txn.tx, &txn.policy.quotas, only, from, days.unwrap_or(MOST_DAYS))
    };
    // The ledger's rows of a quota that has never been used are not stored yet.
    let previewed = machine.settings.policy.ledger.as_ref().and_then(|_| {
        let preview = change_or_try(&machine, true, |txn| {
            quota::follow_ledger_for_all(txn, |name| Need::Preview(name))?;
            read(txn)
        });
        preview.ok()
    });
    let mut outlooks = previewed.map_or_else(|| machine.look(read), Ok)?;
    for outlook in outlooks.iter_mut().filter(|_| days.is_none()) {
        let last_busy = outlook.days.iter().rposition(|day| day.used + day.queued > 0);
        outlook.days.truncate(last_busy.map_or(0, |last| last + 2).max(FEWEST_DAYS));
    }
    Ok(outlooks)
}

pub struct RecordedUse {
    pub record: Record,
    pub recorded: Recorded,
}

pub fn record(globals: &Globals, record: Record) -> Result<RecordedUse> {
    let machine = LocalMachine::new(config::settings(globals)?)?;
    let (quotas, name) = (&machine.settings.policy.quotas, &record.to.quota);
    quotas.get(name)?;
    let recorded = change_quota(&machine, name, |txn| {
        let mut importer = Importer::begin(txn.tx, quotas, std::slice::from_ref(name))?;
        importer.add(txn.tx, record.clone())?;
        importer.finish(txn.tx)
    })?;
    Ok(RecordedUse { record, recorded })
}

pub struct HoldReport {
    pub on: QuotaRef,
    pub held: Held,
    pub was_lift: bool,
}

/// With `extend`, a hold that already ends later stays as it is.
pub fn hold(globals: &Globals, on: QuotaRef, until: &Until, extend: bool) -> Result<HoldReport> {
    let machine = LocalMachine::new(config::settings(globals)?)?;
    machine.settings.policy.quotas.get_or_agents(&on.quota)?;
    let held = change_quota(&machine, &on.quota, |txn| {
        txn.wake_daemon();
        let hold = if extend { quota::extend_hold } else { quota::hold };
        hold(txn.tx, &txn.policy.quotas, &on, until.clone())
    })?;
    Ok(HoldReport { on, held, was_lift: matches!(until, Until::Lifted) })
}

#[derive(Debug, thiserror::Error)]
enum ExportError {
    #[error(transparent)]
    Ledger(#[from] CoreError),
    #[error(transparent)]
    Output(#[from] io::Error),
}

/// Passes each recorded use to `write`. The inner error is the one that `write` returned.
pub fn export(
    machine: &LocalMachine,
    only: Option<&QuotaRef>,
    write: &mut dyn FnMut(Exported<'_>) -> io::Result<()>,
) -> Result<io::Result<()>> {
    Ok(machine.look(|txn| {
        match quota::export(txn.tx, &txn.policy.quotas, only, &mut |row| Ok(write(row)?)) {
            Ok(()) => Ok(Ok(())),
            Err(ExportError::Output(error)) => Ok(Err(error)),
            Err(ExportError::Ledger(error)) => Err(error),
        }
    })?)
}
