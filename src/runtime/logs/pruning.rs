//! Deletes old logs. It only reads the store, so it works on a full disk.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::civil::Date;
use offpeak_core::daemon::pruning::{self, Expired, Scope};
use offpeak_core::model::cause::RunId;
use offpeak_core::model::error::CoreResult;
use offpeak_core::model::name::JobName;
use offpeak_core::model::zone::Zone;

use super::{file_of, modified, named};
use crate::os::capped_file::{LogNames, OWNERS};
use crate::runtime::machine::LocalMachine;

/// Deletes logs, oldest day first, and says how many: those of expired runs, and old
/// ones that belong to no run in this store.
pub fn prune(machine: &LocalMachine, scope: Scope) -> CoreResult<u64> {
    let Some(cutoff) = machine.look(|txn| Ok(pruning::cutoff(txn, scope)?))? else {
        return Ok(0);
    };
    let old_days = |folder| {
        let mut days = named::<Date>(&machine.state_dir().join(folder));
        days.retain(|(date, _)| *date <= Zone::utc().date(cutoff));
        days.sort();
        days
    };
    let (mut deleted, mut expired) = (0, HashMap::new());
    for (date, day) in old_days("logs") {
        for file in old_logs(machine, (date, &day), cutoff, &mut expired)? {
            if deleted == scope.most() {
                return Ok(deleted);
            }
            let is_log = file.metadata().is_ok_and(|it| it.len() > 0);
            deleted += u64::from(fs::remove_file(file).is_ok() && is_log);
        }
        // It stays if it still holds a log.
        let _ = fs::remove_dir(day);
    }
    for (date, day) in old_days(OWNERS) {
        for (id, link) in named::<RunId>(&day) {
            if !machine.state_dir().join(format!("logs/{date}/{id}.log")).exists() {
                let _ = fs::remove_file(link);
            }
        }
        let _ = fs::remove_dir(day);
    }
    Ok(deleted)
}

fn old_logs(
    machine: &LocalMachine,
    (date, day): (Date, &Path),
    cutoff: Timestamp,
    expired: &mut HashMap<JobName, Expired>,
) -> CoreResult<Vec<PathBuf>> {
    let files = fs::read_dir(day).into_iter().flatten().flatten().map(|entry| entry.path());
    let logs: Vec<(RunId, PathBuf)> =
        files.filter_map(|file| Some((LogNames::number(&file)?.parse().ok()?, file))).collect();
    let is_past = date < Zone::utc().date(cutoff);
    machine.look(|txn| {
        let mut old = Vec::new();
        for (id, file) in &logs {
            let owner = txn.tx.run(*id)?.filter(|run| file_of(machine, run).as_ref() == Some(file));
            let is_old = match owner {
                Some(run) => match expired.entry(run.job.clone()) {
                    Entry::Occupied(known) => known.get().contains(&run),
                    Entry::Vacant(new) => {
                        new.insert(Expired::of_job(txn, &run.job, cutoff)?).contains(&run)
                    }
                },
                None => is_past || modified(file).is_some_and(|at| at < cutoff),
            };
            old.extend(is_old.then(|| file.clone()));
        }
        Ok(old)
    })
}
