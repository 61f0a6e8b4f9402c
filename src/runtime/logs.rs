//! Where the output of runs is kept: `logs/DATE/ID.log`, by the slot's date in UTC.
//!
//! A restored, new or second store uses run numbers again, so a number alone does not say whose a
//! log is. The link `log-owners/DATE/ID` holds the tag of the run that wrote `ID.log`, and another
//! run with that number writes `ID.TAG.log`. Release 0.1.0 recorded no owners.

mod pruning;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use offpeak_core::model::cause::Reason;
use offpeak_core::model::run::Run;
use offpeak_core::ports::transaction::Machine;

pub use self::pruning::prune;
use crate::base::files;
pub use crate::runtime::log_names::tag;
use crate::runtime::log_names::{names, owned_file};
use crate::runtime::log_tail;
pub use crate::runtime::log_tail::Tail;
use crate::runtime::machine::LocalMachine;

/// The name to give to `Log::new`, which writes to `ID.log` instead whenever that is free.
pub fn path(state_dir: &Path, run: &Run) -> PathBuf {
    let names = names(state_dir, run);
    // Without a file of its own, a run that prints nothing would be shown the one with no owner.
    if names.plain.exists() && names.owner().is_none() {
        let _ = files::private().append(true).create(true).open(&names.tagged);
    }
    names.tagged
}

/// The run's log, if it has printed anything on this machine.
pub fn find(machine: &LocalMachine, run: &Run) -> Option<PathBuf> {
    file_of(machine, run).filter(|file| file.metadata().is_ok_and(|it| it.len() > 0))
}

/// The last `most` lines that the run printed on this machine.
pub fn tail(machine: &LocalMachine, run: &Run, most: usize) -> Option<Tail> {
    log_tail::read(find(machine, run).as_deref(), run, most)
}

fn file_of(machine: &LocalMachine, run: &Run) -> Option<PathBuf> {
    if run.supervisor.is_none() && run.started_at.is_none() && run.notes.is_empty() {
        return None;
    }
    let names = names(machine.state_dir(), run);
    owned_file(machine.state_dir(), run).or_else(|| {
        let is_own = names.owner().is_none() && may_have_written(machine, run, &names.plain);
        is_own.then_some(names.plain)
    })
}

/// Judges a log that has no recorded owner.
fn may_have_written(machine: &LocalMachine, run: &Run, file: &Path) -> bool {
    use Reason::{Done, Overlap, Paused, QuietHours, SkipDate};
    /// The clock that stamps files lags by up to one tick of the kernel.
    const TICK: SignedDuration = SignedDuration::from_millis(10);

    let ran_no_command = run.started_at.is_none()
        && run.notes.is_empty()
        && matches!(run.reason, Some(Done | Overlap | Paused | QuietHours | SkipDate));
    // A time is no evidence if it is in whole seconds, or if the slot came from another clock.
    let predates_run = modified(file).is_some_and(|at| {
        !machine.identity().shares_store
            && at.subsec_nanosecond() != 0
            && at.as_second().div_euclid(86_400) == run.slot.as_second().div_euclid(86_400)
            && at.duration_until(run.slot.min(run.due)) > TICK
    });
    machine.identity().is_here(run) && !ran_no_command && !predates_run
}

fn modified(file: &Path) -> Option<Timestamp> {
    let metadata = file.metadata().ok()?;
    Timestamp::new(metadata.mtime(), metadata.mtime_nsec() as i32).ok()
}

/// The entries of `dir` whose names, less any extension, read as a `T`.
pub fn named<T: std::str::FromStr>(dir: &Path) -> Vec<(T, PathBuf)> {
    let read = |path: PathBuf| Some((path.file_stem()?.to_str()?.parse().ok()?, path));
    fs::read_dir(dir)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| read(entry.path()))
        .collect()
}
