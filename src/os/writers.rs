//! Whether a process has a file open for writing.

use std::fs::File;
use std::path::Path;

/// `None` where the kernel gives no answer: for another user's file, or one on a network folder.
/// `file` is a regular file, opened only for reading from `path`.
#[cfg(target_os = "linux")]
pub fn exist(file: &File, path: &Path) -> Option<bool> {
    use std::io;
    use std::os::fd::AsRawFd;

    use super::filesystem::{self, Kind};

    /// Of `<fcntl.h>`; the libc crate lacks it.
    const F_SETSIG: libc::c_int = 10;
    let control = |command, value: libc::c_int| {
        // SAFETY: the descriptor is open, and both commands take an integer.
        match unsafe { libc::fcntl(file.as_raw_fd(), command, value) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    };
    // A writer that arrives during the lease raises a signal. The default, IO, would be fatal.
    control(F_SETSIG, libc::SIGURG).ok()?;
    // The kernel refuses a read lease while the file has a writer.
    match control(libc::F_SETLEASE, libc::F_RDLCK) {
        Ok(()) => control(libc::F_SETLEASE, libc::F_UNLCK).ok().map(|()| false),
        // NFS and SMB give the same answer whenever the server has not delegated the file.
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
            (!matches!(filesystem::kind(path), Kind::Network(_))).then_some(true)
        }
        Err(_) => None,
    }
}

/// macOS has no call that says.
#[cfg(target_os = "macos")]
pub fn exist(_file: &File, _path: &Path) -> Option<bool> {
    None
}
