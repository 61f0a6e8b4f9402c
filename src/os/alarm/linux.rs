//! Linux says when the time has come, the clock was set, or a file changed, so nothing is polled.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::Duration;

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::io::Errno;
use rustix::time::{
    ClockId, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, clock_gettime,
    timerfd_create, timerfd_settime,
};

use super::Wake;
use super::routes::{Interest, Routes};

/// Every change is announced.
pub const RECHECK: Option<Duration> = None;

pub struct Timer {
    fd: OwnedFd,
    clock_was_set: bool,
}

impl Timer {
    pub fn new() -> io::Result<Self> {
        let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        Ok(Self { fd: timerfd_create(TimerfdClockId::Realtime, flags)?, clock_was_set: false })
    }

    pub fn set(&mut self, delay: Duration) {
        const NEVER: Timespec = Timespec { tv_sec: i64::MAX, tv_nsec: 0 };
        let due = Timespec::try_from(delay).ok();
        let due = due.and_then(|delay| clock_gettime(ClockId::Realtime).checked_add(delay));
        let once = Itimerspec { it_interval: Timespec::default(), it_value: due.unwrap_or(NEVER) };
        // Only an absolute timer is cancelled by a step of the clock, and by a resume.
        let flags = TimerfdTimerFlags::ABSTIME | TimerfdTimerFlags::CANCEL_ON_SET;
        self.clock_was_set = timerfd_settime(&self.fd, flags, &once).is_err();
    }

    pub fn fired(&self) -> Option<Wake> {
        match rustix::io::read(&self.fd, &mut [0; 8]) {
            Ok(_) => Some(Wake::Due),
            Err(Errno::AGAIN) if !self.clock_was_set => None,
            Err(_) => Some(Wake::ClockChanged),
        }
    }

    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        Some(self.fd.as_fd())
    }

    pub fn longest_sleep(&self) -> Duration {
        Duration::MAX
    }
}

pub struct Watcher {
    /// `None` at the user's limit on inotify instances.
    inotify: Option<OwnedFd>,
    watches: BTreeSet<i32>,
}

impl Watcher {
    pub fn new() -> Self {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        Self { inotify, watches: BTreeSet::new() }
    }

    /// Watches these alone, and says whether every change to them will be announced.
    pub fn follow(&mut self, routes: &Routes, _lock_file: Option<&Path>) -> bool {
        let Some(inotify) = &self.inotify else { return false };
        let (mut watches, mut complete) = (BTreeSet::new(), true);
        for (path, interest) in routes {
            match inotify::add_watch(inotify, path, events(*interest)) {
                Ok(watch) => drop(watches.insert(watch)),
                Err(_) => complete = false,
            }
        }
        for stale in self.watches.difference(&watches) {
            let _ = inotify::remove_watch(inotify, *stale);
        }
        self.watches = watches;
        complete
    }

    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.inotify.as_ref().map(AsFd::as_fd)
    }

    /// Whether anything was announced since the last call.
    pub fn has_events(&self) -> bool {
        self.fd().is_some_and(|fd| rustix::io::read(fd, &mut [0; 4096]).is_ok())
    }
}

/// A file is watched itself, not through its folder, so that other files there cause no wake-up.
/// Renaming another over it changes its count of links, which is announced as a change of attributes.
fn events(interest: Interest) -> WatchFlags {
    let own = match interest {
        Interest::Presence => WatchFlags::empty(),
        Interest::Entries => WatchFlags::CREATE | WatchFlags::MOVED_TO,
        Interest::Content => WatchFlags::ATTRIB | WatchFlags::MODIFY,
    };
    own | WatchFlags::MOVE_SELF | WatchFlags::DELETE_SELF | WatchFlags::DONT_FOLLOW
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::alarm::routes;

    #[test]
    fn a_neighbour_wakes_nobody() {
        let dir = tempfile::tempdir().unwrap();
        let watched = dir.path().join("jobs");
        std::fs::write(&watched, "").unwrap();
        let mut watcher = Watcher::new();
        let announced = watcher.follow(&routes::to([watched.as_path()].into_iter()), None);
        std::fs::write(dir.path().join("other"), "text").unwrap();
        assert!(!watcher.has_events());
        std::fs::write(&watched, "text").unwrap();
        assert!(watcher.has_events() || !announced);
    }
}
