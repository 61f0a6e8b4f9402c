//! The file in which a living daemon says why it is not starting runs.

use std::fs;
use std::path::{Path, PathBuf};

use offpeak_core::model::error::CoreResult;
use offpeak_core::ports::transaction::Transaction;
use offpeak_core::report::{self, Overview, Scene};

pub fn file(state_dir: &Path) -> PathBuf {
    state_dir.join("daemon.problem")
}

/// What the daemon last said is keeping runs from starting. Ask only while one runs.
fn read(state_dir: &Path) -> Option<String> {
    let text = fs::read_to_string(file(state_dir)).ok()?;
    Some(if text.is_empty() { "it cannot write to its state directory".into() } else { text })
}

/// The store's overview, with the problem that the daemon reports, if any.
pub fn overview(
    state_dir: &Path,
    txn: &mut Transaction<'_>,
    scene: &Scene<'_>,
) -> CoreResult<Overview> {
    let mut overview = report::overview(txn, scene)?;
    if scene.has_daemon
        && let Some(problem) = read(state_dir)
    {
        overview.note_stall(&problem);
    }
    Ok(overview)
}
