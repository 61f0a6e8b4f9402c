//! On macOS, notify(3) reports a wake or a step of the clock, and kqueue reports a changed file.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::model::clock::{after, between};
use rustix::buffer::spare_capacity;
use rustix::event::kqueue::{Event, EventFilter, EventFlags, VnodeEvents, kevent, kqueue};
use rustix::io::{FdFlags, fcntl_setfd};

use super::routes::{Interest, Routes};
use super::{POLL_INTERVAL, Wake};
use crate::os::clock;
use crate::os::notifications::Notifications;

/// A sync client's file system may change a file and announce nothing.
pub const RECHECK: Option<Duration> = Some(Duration::from_secs(60));

pub struct Timer {
    due: Timestamp,
    /// Without them it sleeps in short steps, after each of which the clocks are compared.
    notifications: Option<Notifications>,
}

impl Timer {
    pub fn new() -> io::Result<Self> {
        let notifications = Notifications::of(&[
            c"com.apple.powermanagement.systempowerstate",
            c"com.apple.system.clock_set",
            c"com.apple.system.timezone",
        ]);
        Ok(Self { due: Timestamp::MAX, notifications })
    }

    pub fn set(&mut self, delay: Duration) {
        self.due = after(clock::now(), delay);
    }

    pub fn fired(&self) -> Option<Wake> {
        match self.notifications.as_ref().is_some_and(Notifications::take) {
            true => Some(Wake::ClockChanged),
            false => (clock::now() >= self.due).then_some(Wake::Due),
        }
    }

    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.notifications.as_ref().map(Notifications::fd)
    }

    pub fn longest_sleep(&self) -> Duration {
        let left = between(clock::now(), self.due);
        if self.notifications.is_some() { left } else { left.min(POLL_INTERVAL) }
    }
}

pub struct Watcher {
    queue: Option<OwnedFd>,
    /// A watch lasts while its file is open.
    watched: Vec<File>,
}

impl Watcher {
    pub fn new() -> Self {
        let queue = kqueue().ok().filter(|queue| fcntl_setfd(queue, FdFlags::CLOEXEC).is_ok());
        Self { queue, watched: Vec::new() }
    }

    /// Watches these alone, and says whether every change to them will be announced. Closing
    /// `lock_file` would release this process's locks on it, so its folder is watched instead.
    pub fn follow(&mut self, routes: &Routes, lock_file: Option<&Path>) -> bool {
        let Some(queue) = &self.queue else { return false };
        let inode = |path: &Path| path.symlink_metadata().ok().map(|it| (it.dev(), it.ino()));
        let locked = lock_file.and_then(inode);
        let watch = |(path, interest): (&Path, Interest)| match path.parent() {
            Some(folder) if locked.is_some() && inode(path) == locked => {
                watch(queue, folder, Interest::Entries)
            }
            _ => watch(queue, path, interest),
        };
        let each = routes.iter().map(|(path, interest)| watch((path.as_path(), *interest)));
        self.watched = each.flatten().collect();
        self.watched.len() == routes.len()
    }

    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.queue.as_ref().map(AsFd::as_fd)
    }

    /// Whether anything was announced since the last call.
    pub fn has_events(&self) -> bool {
        self.queue.as_ref().is_some_and(|queue| {
            let mut events = Vec::<Event>::with_capacity(64);
            // SAFETY: no watch is added.
            unsafe { kevent(queue, &[], spare_capacity(&mut events), Some(Duration::ZERO)) }
                .is_ok_and(|count| count > 0)
        })
    }
}

fn watch(queue: &OwnedFd, path: &Path, interest: Interest) -> io::Result<File> {
    let open = libc::O_EVTONLY | libc::O_SYMLINK | libc::O_NONBLOCK;
    let file = OpenOptions::new().read(true).custom_flags(open).open(path)?;
    let own = match interest {
        Interest::Presence => VnodeEvents::empty(),
        Interest::Entries => VnodeEvents::WRITE,
        Interest::Content => VnodeEvents::WRITE | VnodeEvents::EXTEND | VnodeEvents::ATTRIBUTES,
    };
    let flags = own | VnodeEvents::DELETE | VnodeEvents::RENAME | VnodeEvents::REVOKE;
    let filter = EventFilter::Vnode { vnode: file.as_raw_fd(), flags };
    let change = Event::new(filter, EventFlags::ADD | EventFlags::CLEAR, std::ptr::null_mut());
    let no_events: &mut [Event] = &mut [];
    // SAFETY: the kernel removes the watch when the file is closed.
    unsafe { kevent(queue, &[change], no_events, Some(Duration::ZERO)) }?;
    Ok(file)
}
