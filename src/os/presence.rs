//! Kernel locks that say whether the daemon, or another process of which there is one, is alive.
//!
//! Each key is one byte of one file, locked with `fcntl`. Such a lock ends with its process however
//! that dies, is not inherited by a child, and can be tested without being taken.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::os::private_file;

const FILE_NAME: &str = "presence.lock";

/// Closing any descriptor of a file drops all of a process's locks on it, so none is ever closed.
static OPENED: Mutex<Vec<Presence>> = Mutex::new(Vec::new());

#[derive(Clone)]
pub struct Presence(Arc<LockFile>);

struct LockFile {
    file: File,
    inode: (u64, u64),
    /// The kernel does not report a process's own locks to it.
    own: Mutex<BTreeSet<i64>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Presence {
    /// In a read-only directory, keys can be tested but not held.
    pub fn open(state_dir: &Path) -> io::Result<Self> {
        let path = state_dir.join(FILE_NAME);
        let inode = |metadata: std::fs::Metadata| (metadata.dev(), metadata.ino());
        let mut opened = lock(&OPENED);
        match path.metadata().map(inode) {
            Ok(inode) => {
                if let Some(known) = opened.iter().find(|known| known.0.inode == inode) {
                    return Ok(known.clone());
                }
            }
            Err(_) => private_file::create_private_dir(state_dir)?,
        }
        let writable = private_file::private().read(true).write(true).create(true).open(&path);
        let file = writable.or_else(|error| File::open(&path).map_err(|_| error))?;
        let inode = inode(file.metadata()?);
        let presence = Self(Arc::new(LockFile { file, inode, own: Mutex::default() }));
        opened.push(presence.clone());
        Ok(presence)
    }

    /// Whether any key has ever been held in `state_dir`.
    pub fn exists(state_dir: &Path) -> bool {
        state_dir.join(FILE_NAME).try_exists().unwrap_or(true)
    }

    /// Never waits: the error is `WouldBlock` if another process has the key.
    pub fn hold(&self, key: i64) -> io::Result<()> {
        if let Err(error) = self.control(libc::F_SETLK, libc::F_WRLCK as _, key..key + 1) {
            return Err(match error.raw_os_error() {
                Some(libc::EACCES) => io::ErrorKind::WouldBlock.into(),
                Some(libc::EBADF) => io::Error::new(
                    io::ErrorKind::PermissionDenied,
                    format!("{FILE_NAME} is read-only"),
                ),
                _ => error,
            });
        }
        lock(&self.0.own).insert(key);
        Ok(())
    }

    pub fn try_hold(&self, key: i64) -> bool {
        self.hold(key).is_ok()
    }

    pub fn release(&self, key: i64) {
        if self.control(libc::F_SETLK, libc::F_UNLCK as _, key..key + 1).is_ok() {
            lock(&self.0.own).remove(&key);
        }
    }

    /// Also true when the kernel gives no answer: taking a live run for dead would run it twice.
    pub fn is_held(&self, key: i64) -> bool {
        !matches!(self.test(key), Ok(None))
    }

    /// Whether a supervisor of release 0.1.0 may be alive. Each held its run's id as a key.
    pub fn has_early_supervisor(&self) -> bool {
        let unlocked: libc::c_short = libc::F_UNLCK as _;
        !self
            .control(libc::F_GETLK, libc::F_WRLCK as _, 1..1 << 48)
            .is_ok_and(|found| found.l_type == unlocked)
    }

    /// `None` also for a holder in another container, whose pid means nothing here.
    pub fn holder(&self, key: i64) -> Option<u32> {
        self.test(key).ok()?.filter(|pid| *pid != 0)
    }

    fn test(&self, key: i64) -> io::Result<Option<u32>> {
        if lock(&self.0.own).contains(&key) {
            return Ok(Some(std::process::id()));
        }
        let found = self.control(libc::F_GETLK, libc::F_WRLCK as _, key..key + 1)?;
        let unlocked: libc::c_short = libc::F_UNLCK as _;
        Ok((found.l_type != unlocked).then(|| found.l_pid.try_into().unwrap_or(0)))
    }

    fn control(
        &self,
        command: libc::c_int,
        kind: libc::c_short,
        keys: Range<i64>,
    ) -> io::Result<libc::flock> {
        let whence = libc::SEEK_SET as _;
        let mut range = libc::flock {
            l_type: kind,
            l_whence: whence,
            l_start: keys.start,
            l_len: keys.end - keys.start,
            l_pid: 0,
        };
        // SAFETY: the descriptor is open, and both commands take a pointer to one `flock`.
        match unsafe { libc::fcntl(self.0.file.as_raw_fd(), command, &mut range) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(range),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_handle_in_a_process_sees_its_keys() {
        let dir = tempfile::tempdir().unwrap();
        let presence = Presence::open(&dir.path().join("new")).unwrap();
        assert!(presence.try_hold(7));
        let again = Presence::open(&dir.path().join("new/.")).unwrap();
        assert_eq!(again.holder(7), Some(std::process::id()));
        assert!(again.is_held(7) && !again.is_held(8));
        presence.release(7);
        assert!(!again.is_held(7));
    }
}
