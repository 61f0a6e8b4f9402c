//! The file lock that admits one writer at a time. SQLite's own busy handler sleeps and retries,
//! which starves some writers for seconds. The kernel wakes a waiter as soon as the lock is free.

use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

/// Holds a file lock until it is dropped.
pub struct WriteGuard(File);

impl Drop for WriteGuard {
    fn drop(&mut self) {
        // Closing is not enough: a child forked meanwhile shares the lock.
        let _ = self.0.unlock();
    }
}

pub fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
}

pub struct WriteLock {
    pub lock: PathBuf,
    /// Each process that waits holds a shared lock on this file.
    pub queue: PathBuf,
}

impl WriteLock {
    /// Waits for the lock. Returns `None` if it is not free within `timeout`.
    pub fn acquire(&self, timeout: Duration) -> io::Result<Option<WriteGuard>> {
        let file = OpenOptions::new().read(true).write(true).open(&self.lock)?;
        match file.try_lock() {
            Ok(()) => return Ok(Some(WriteGuard(file))),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if timeout.is_zero() => return Ok(None),
            Err(TryLockError::WouldBlock) => {}
        }
        // If the waiter cannot register, the only cost is one needless checkpoint.
        let _waiting =
            open(&self.queue).ok().filter(|it| it.try_lock_shared().is_ok()).map(WriteGuard);
        wait(file, timeout)
    }

    pub fn has_waiter(&self) -> bool {
        File::open(&self.queue).is_ok_and(|queue| {
            matches!(WriteGuard(queue).0.try_lock(), Err(TryLockError::WouldBlock))
        })
    }
}

fn wait(file: File, timeout: Duration) -> io::Result<Option<WriteGuard>> {
    // `flock` has no time limit, so a thread does the waiting. A lock that it gets too late is
    // dropped with the channel.
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().stack_size(64 * 1024).spawn(move || {
        let locked = loop {
            match file.lock() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => break result,
            }
        };
        let _ = sender.send(locked.map(|()| WriteGuard(file)));
    })?;
    receiver.recv_timeout(timeout).ok().transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_for_a_held_lock_times_out() {
        let dir = tempfile::tempdir().unwrap();
        let lock = WriteLock { lock: dir.path().join("lock"), queue: dir.path().join("queue") };
        open(&lock.lock).unwrap();
        let first = lock.acquire(Duration::ZERO).unwrap().unwrap();
        assert!(lock.acquire(Duration::from_millis(10)).unwrap().is_none());
        assert!(!lock.has_waiter(), "a waiter that timed out does not count");
        drop(first);
        assert!(lock.acquire(Duration::from_secs(60)).unwrap().is_some());
    }
}
