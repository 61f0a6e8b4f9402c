//! Where the output of runs is kept: `logs/DATE/ID.log`, by the slot's date in UTC.

use std::fs;
use std::path::{Path, PathBuf};

use jiff::civil::Date;
use offpeak_core::clock::before;
use offpeak_core::quota::QuotaResult;
use offpeak_core::run::{Run, RunId};
use offpeak_core::zone::Zone;

use crate::machine::LocalMachine;

/// A run that printed nothing has no file.
pub fn path(state_dir: &Path, run: &Run) -> PathBuf {
    state_dir.join(format!("logs/{}/{}.log", run.slot.strftime("%Y-%m-%d"), run.id))
}

/// The entries of `dir` whose names, less any extension, read as a `T`.
pub(super) fn named<T: std::str::FromStr>(dir: &Path) -> Vec<(T, PathBuf)> {
    let read = |path: PathBuf| Some((path.file_stem()?.to_str()?.parse().ok()?, path));
    fs::read_dir(dir)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| read(entry.path()))
        .collect()
}

/// Deletes the old logs whose runs are no longer in the history, and says how many.
pub fn prune(machine: &LocalMachine) -> QuotaResult<u64> {
    let last_old = machine.look(|turn| Ok(Zone::utc().date(before(turn.now, turn.policy.keep))))?;
    let mut deleted = 0;
    for (_, day) in named::<Date>(&machine.state_dir().join("logs"))
        .iter()
        .filter(|(date, _)| *date <= last_old)
    {
        let logs = named::<RunId>(day);
        machine.look(|turn| {
            for (id, file) in &logs {
                deleted += u64::from(turn.tx.run(*id)?.is_none() && fs::remove_file(file).is_ok());
            }
            Ok(())
        })?;
        // It stays if it still holds a log.
        let _ = fs::remove_dir(day);
    }
    Ok(deleted)
}
