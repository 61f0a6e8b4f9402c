//! Results that the store would not take, kept until whoever next finds their runs records them.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{fs, io};

use jiff::Timestamp;
use offpeak_core::model::end::Report;
use offpeak_core::model::run::Run;

use crate::base::files;

/// The start tells this run from one with the same id in another store.
#[derive(serde::Serialize, serde::Deserialize)]
struct Kept {
    started_at: Option<Timestamp>,
    report: Report,
}

pub fn folder(state_dir: &Path) -> PathBuf {
    state_dir.join("outbox")
}

fn path(state_dir: &Path, run: &Run) -> PathBuf {
    folder(state_dir).join(format!("{}.json", run.id))
}

/// Room that is set aside for results, since a job or its log may fill the disk.
const RESERVE: &str = "reserve";
const ROOM_FOR_ONE: u64 = 8 * 1024;
const ROOM_FOR_ALL: u64 = 8 * ROOM_FOR_ONE;

/// Fills the reserve, if the disk has room. Without one, a result waits until it has.
pub fn reserve(state_dir: &Path) {
    let path = folder(state_dir).join(RESERVE);
    if path.metadata().is_ok_and(|file| file.len() >= ROOM_FOR_ALL) {
        return;
    }
    // A file system that compresses would set nothing aside for zeros.
    let bytes: Vec<_> = (0..ROOM_FOR_ALL).map(|_| fastrand::u8(..)).collect();
    let _ = files::create_private_dir(&folder(state_dir))
        .and_then(|()| files::private().write(true).create(true).open(path)?.write_all(&bytes));
}

pub fn write(state_dir: &Path, run: &Run, report: &Report) -> io::Result<()> {
    let folder = folder(state_dir);
    files::create_private_dir(&folder)?;
    let kept = serde_json::to_vec(&Kept { started_at: run.started_at, report: report.clone() })?;
    let write = || files::replace_private(&path(state_dir, run), &kept);
    write().or_else(|_| {
        let reserve = files::private().write(true).open(folder.join(RESERVE))?;
        reserve.set_len(reserve.metadata()?.len().saturating_sub(ROOM_FOR_ONE))?;
        write()
    })?;
    // The new names must outlast a power cut too.
    [&folder, state_dir].into_iter().try_for_each(|dir| fs::File::open(dir)?.sync_all())
}

/// Being short of descriptors or memory is an error, and not the same as having no result.
pub fn read(state_dir: &Path, run: &Run) -> io::Result<Option<Report>> {
    let bytes = match fs::read(path(state_dir, run)) {
        Err(error)
            if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM)) =>
        {
            return Err(error);
        }
        read => read.unwrap_or_default(),
    };
    let kept = serde_json::from_slice::<Kept>(&bytes).ok();
    Ok(kept.filter(|kept| kept.started_at == run.started_at).map(|kept| kept.report))
}

pub fn remove(state_dir: &Path, run: &Run) {
    let _ = fs::remove_file(path(state_dir, run));
}
