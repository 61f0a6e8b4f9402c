//! Lets writers in one at a time. SQLite's own busy handler sleeps and tries again, which starves
//! some writers for seconds; the kernel wakes a waiter as soon as the lock is free.

use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

/// One writer's turn, which lasts until this is dropped.
pub struct Turn(File);

impl Drop for Turn {
    fn drop(&mut self) {
        // Closing is not enough: a child forked meanwhile shares the lock.
        let _ = self.0.unlock();
    }
}

pub fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
}

pub struct Turnstile {
    pub lock: PathBuf,
    /// Each process that waits holds a shared lock on this file.
    pub queue: PathBuf,
}

impl Turnstile {
    /// Waits for a turn; `None` if none came within `patience`.
    pub fn enter(&self, patience: Duration) -> io::Result<Option<Turn>> {
        let file = OpenOptions::new().read(true).write(true).open(&self.lock)?;
        match file.try_lock() {
            Ok(()) => return Ok(Some(Turn(file))),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if patience.is_zero() => return Ok(None),
            Err(TryLockError::WouldBlock) => {}
        }
        // A waiter that cannot show itself only causes a checkpoint that could have been saved.
        let _place = open(&self.queue).ok().filter(|it| it.try_lock_shared().is_ok()).map(Turn);
        wait(file, patience)
    }

    pub fn has_waiter(&self) -> bool {
        File::open(&self.queue)
            .is_ok_and(|queue| matches!(Turn(queue).0.try_lock(), Err(TryLockError::WouldBlock)))
    }
}

fn wait(file: File, patience: Duration) -> io::Result<Option<Turn>> {
    // `flock` has no time limit, so a thread does the waiting. A turn that it wins too late is
    // dropped with the channel.
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().stack_size(64 * 1024).spawn(move || {
        let locked = loop {
            match file.lock() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => break result,
            }
        };
        let _ = sender.send(locked.map(|()| Turn(file)));
    })?;
    receiver.recv_timeout(patience).ok().transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_holder_that_never_leaves_does_not_hang_the_next() {
        let dir = tempfile::tempdir().unwrap();
        let gate = Turnstile { lock: dir.path().join("lock"), queue: dir.path().join("queue") };
        open(&gate.lock).unwrap();
        let first = gate.enter(Duration::ZERO).unwrap().unwrap();
        assert!(gate.enter(Duration::from_millis(10)).unwrap().is_none());
        assert!(!gate.has_waiter(), "one that gave up is not waited for");
        drop(first);
        assert!(gate.enter(Duration::from_secs(60)).unwrap().is_some());
    }
}
