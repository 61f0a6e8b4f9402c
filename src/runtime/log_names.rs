//! The names that a run's log may have.

use std::path::{Path, PathBuf};

use offpeak_core::model::run::Run;

use crate::os::capped_file::LogNames;

/// The log that is certainly the run's own, if there is one.
pub fn owned_file(state_dir: &Path, run: &Run) -> Option<PathBuf> {
    let names = names(state_dir, run);
    if names.tagged.exists() {
        return Some(names.tagged);
    }
    (names.owner()? == Path::new(&tag(run))).then_some(names.plain)
}

pub fn names(state_dir: &Path, run: &Run) -> LogNames {
    let day = run.slot.strftime("%Y-%m-%d");
    LogNames::of(state_dir.join(format!("logs/{day}/{}.{}.log", run.id, tag(run))))
}

/// Tells a run from others with its number: the FNV-1a hash of columns that never change. It is in
/// the names of stored files, so it must stay as it is.
pub fn tag(run: &Run) -> String {
    let job = run.first_name.as_ref().unwrap_or(&run.job);
    let key = format!("{} {} {} {job}", run.slot.as_microsecond(), run.origin, run.attempt);
    let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    format!("{:016x}", key.bytes().fold(0xcbf2_9ce4_8422_2325, step))
}
