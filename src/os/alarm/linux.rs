//! Linux says when the time has come, the clock was set, or a file changed, so nothing is polled.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::io::Errno;
use rustix::time::{
    ClockId, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, clock_gettime,
    timerfd_create, timerfd_settime,
};

use super::Wake;
use crate::os::filesystem::{self, Kind};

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

    /// Watches these files alone, and says whether every change to them will be announced.
    pub fn follow<'a>(&mut self, paths: impl Iterator<Item = &'a Path> + Clone) -> bool {
        let Some(inotify) = &self.inotify else { return false };
        let wanted = routes(paths.clone());
        let mut complete =
            !paths.clone().any(|path| matches!(filesystem::kind(path), Kind::Network(_)));
        let mut watches = BTreeSet::new();
        for (path, events) in &wanted {
            match inotify::add_watch(inotify, path, *events | WatchFlags::DONT_FOLLOW) {
                Ok(watch) => drop(watches.insert(watch)),
                Err(_) => complete = false,
            }
        }
        for stale in self.watches.difference(&watches) {
            let _ = inotify::remove_watch(inotify, *stale);
        }
        self.watches = watches;
        // The way to a file may have changed while the watches were being set.
        complete && wanted == routes(paths)
    }

    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.inotify.as_ref().map(AsFd::as_fd)
    }

    /// Whether anything was announced since the last call.
    pub fn has_events(&self) -> bool {
        self.fd().is_some_and(|fd| rustix::io::read(fd, &mut [0; 4096]).is_ok())
    }
}

/// Every folder, link and file on the way to `paths`, with the events that could change the way.
///
/// A file is watched itself, not through its folder, so that other files there cause no wake-up. Renaming
/// another over it changes its count of links, which is announced as a change of attributes.
fn routes<'a>(paths: impl Iterator<Item = &'a Path>) -> BTreeMap<PathBuf, WatchFlags> {
    let mut wanted = BTreeMap::new();
    for path in paths.filter_map(|path| std::path::absolute(path).ok()) {
        trace(&mut PathBuf::new(), &path, &mut 40, &mut wanted);
    }
    wanted
}

/// Walks `path` from `here` as the kernel would. `None` when it leads nowhere.
fn trace(
    here: &mut PathBuf,
    path: &Path,
    links_left: &mut u8,
    wanted: &mut BTreeMap<PathBuf, WatchFlags>,
) -> Option<()> {
    let gone = WatchFlags::MOVE_SELF | WatchFlags::DELETE_SELF;
    for part in path.components() {
        if part == Component::ParentDir {
            here.pop();
            continue;
        }
        let next = here.join(part);
        let mut want =
            |path: &Path, events| *wanted.entry(path.to_owned()).or_insert(gone) |= events;
        let Ok(file) = next.symlink_metadata() else {
            want(here, WatchFlags::CREATE | WatchFlags::MOVED_TO);
            return None;
        };
        want(&next, if file.is_dir() { gone } else { WatchFlags::ATTRIB | WatchFlags::MODIFY });
        if file.is_symlink() {
            *links_left = links_left.checked_sub(1)?;
            trace(here, &next.read_link().ok()?, links_left, wanted)?;
        } else {
            *here = next;
        }
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_neighbour_wakes_nobody() {
        let dir = tempfile::tempdir().unwrap();
        let watched = dir.path().join("jobs");
        std::fs::write(&watched, "").unwrap();
        let mut watcher = Watcher::new();
        let announced = watcher.follow([watched.as_path()].into_iter());
        std::fs::write(dir.path().join("other"), "text").unwrap();
        assert!(!watcher.has_events());
        std::fs::write(&watched, "text").unwrap();
        assert!(watcher.has_events() || !announced);
    }
}
