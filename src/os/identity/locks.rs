//! Kernel locks by which a process in another container can tell that one here still exists.
//!
//! Each process has one byte of one file. Its lock belongs to an open file, so it can be handed to
//! a child, and it ends when the last holder does, however that dies.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

use offpeak_core::model::process::ProcessId;

use crate::os::private_file;

const FILE_NAME: &str = "processes.lock";

/// The same in every release.
fn byte_of(process: &ProcessId) -> i64 {
    let namespace = process.namespace.iter().flat_map(|namespace| namespace.bytes());
    let parts = namespace.map(u64::from).chain([process.pid.into(), process.started]);
    // FNV-1a. Two processes with one byte only make a dead one seem unknown for a while.
    let hash =
        parts.fold(0xcbf2_9ce4_8422_2325, |hash, part| (hash ^ part).wrapping_mul(0x100_0000_01b3));
    (hash >> 2) as i64
}

fn control(
    file: &File,
    command: libc::c_int,
    kind: libc::c_short,
    process: &ProcessId,
) -> io::Result<libc::flock> {
    let (l_whence, l_start) = (libc::SEEK_SET as _, byte_of(process));
    let mut range = libc::flock { l_type: kind, l_whence, l_start, l_len: 1, l_pid: 0 };
    // SAFETY: the descriptor is open, and both commands take a pointer to one `flock`.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &mut range) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(range),
    }
}

/// The lock lasts for as long as the file is open. `None` where there are no such locks or containers.
pub fn hold(state_dir: &Path, process: &ProcessId) -> io::Result<Option<File>> {
    if !cfg!(target_os = "linux") {
        return Ok(None);
    }
    let file = private_file::private()
        .read(true)
        .write(true)
        .create(true)
        .open(state_dir.join(FILE_NAME))?;
    match control(&file, libc::F_OFD_SETLK, libc::F_RDLCK as _, process) {
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(None),
        locked => locked.map(|_| Some(file)),
    }
}

/// Also true when the kernel gives no answer.
pub fn may_be_held(state_dir: &Path, process: &ProcessId) -> bool {
    let tested = File::open(state_dir.join(FILE_NAME))
        .and_then(|file| control(&file, libc::F_OFD_GETLK, libc::F_WRLCK as _, process));
    let unlocked: libc::c_short = libc::F_UNLCK as _;
    match tested {
        Ok(found) => found.l_type != unlocked,
        Err(error) => {
            !matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::InvalidInput)
        }
    }
}
