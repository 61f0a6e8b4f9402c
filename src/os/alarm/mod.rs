//! The daemon's sleep.

mod routes;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod system;

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use offpeak_core::model::clock::{Awake, Reading, between};
use rustix::event::{PollFd, PollFlags};

use super::clock;
use super::filesystem::{self, Kind};
use super::signals::{Event, Signal, Signals};

/// How often to poll where the kernel cannot say that a file or the clock has changed.
const POLL_INTERVAL: Duration = Duration::from_secs(2);
/// A save takes several steps. This long after the first, they are taken to be over.
const SAVE_DEBOUNCE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wake {
    Due,
    Signal(Event),
    ChildEnded,
    /// The clock was set, or the machine woke from sleep.
    ClockChanged,
    FileChanged,
}

/// Enough of a file to tell that it was changed or replaced. `None` if it does not exist.
type Version = Option<(u64, u64, u64, i64, i64)>;

fn version(path: &Path) -> Version {
    let file = path.metadata().ok()?;
    Some((file.dev(), file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
}

pub struct Alarm {
    timer: system::Timer,
    watcher: system::Watcher,
    files: Vec<(PathBuf, Version)>,
    lock_file: Option<PathBuf>,
    changed: Vec<PathBuf>,
    next_poll: Option<Awake>,
}

impl Alarm {
    pub fn new() -> io::Result<Self> {
        let (timer, watcher) = (system::Timer::new()?, system::Watcher::new());
        Ok(Self {
            timer,
            watcher,
            files: Vec::new(),
            lock_file: None,
            changed: Vec::new(),
            next_poll: None,
        })
    }

    /// Replaces the list of watched files, which need not exist. Watch a file before reading it,
    /// or an edit between the two is missed.
    pub fn watch(&mut self, paths: &[PathBuf]) {
        let known = |path: &PathBuf| self.files.iter().find(|file| file.0 == *path).cloned();
        let entry = |path| known(path).unwrap_or_else(|| (path.clone(), version(path)));
        self.files = paths.iter().map(entry).collect();
        self.next_poll = Some(clock::awake());
    }

    /// Names the watched file on which this process holds locks, so that it is never opened.
    pub fn set_lock_file(&mut self, path: PathBuf) {
        self.lock_file = Some(path);
    }

    /// The files that the last [`Wake::FileChanged`] was about.
    pub fn changed(&self) -> &[PathBuf] {
        &self.changed
    }

    /// Sleeps for `delay` of wall time, unless something happens first.
    pub fn wait(&mut self, signals: &Signals, delay: Duration) -> Wake {
        let began = clock::reading();
        self.timer.set(delay);
        loop {
            if let Some(event) = signals.poll() {
                return Wake::Signal(event);
            }
            let now = clock::reading();
            if self.next_poll.is_some_and(|look| look <= now.awake) && self.poll_files(now.awake) {
                return Wake::FileChanged;
            }
            if signals.take(Signal::CHILD) {
                return Wake::ChildEnded;
            }
            if clock_jumped(&began, &now) {
                return Wake::ClockChanged;
            }
            if let Some(wake) = self.timer.fired() {
                return wake;
            }
            let until_look = self.next_poll.map_or(Duration::MAX, |look| look.since(now.awake));
            let fds = [self.timer.fd(), self.watcher.fd()].into_iter().flatten();
            let fds = fds.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
            signals.sleep(fds, until_look.min(self.timer.longest_sleep()));
            if self.watcher.has_events() {
                let soon = clock::awake() + SAVE_DEBOUNCE;
                self.next_poll = Some(self.next_poll.map_or(soon, |look| look.min(soon)));
            }
        }
    }

    /// Whether any file has changed since the last poll.
    fn poll_files(&mut self, now: Awake) -> bool {
        // Watches first, so that no change falls between the poll and the watch.
        let paths = || self.files.iter().map(|file| file.0.as_path());
        let routes = routes::to(paths());
        let announced = self.watcher.follow(&routes, self.lock_file.as_deref())
            && !paths().any(|path| matches!(filesystem::kind(path), Kind::Network(_)))
            // The way to a file may have changed while the watches were being set.
            && routes == routes::to(paths());
        let interval = if announced { system::RECHECK } else { Some(POLL_INTERVAL) };
        self.next_poll = interval.map(|interval| now + interval);
        self.changed.clear();
        for (path, known) in &mut self.files {
            let current = version(path);
            if std::mem::replace(known, current) != current {
                self.changed.push(path.clone());
            }
        }
        !self.changed.is_empty()
    }
}

/// Whether wall time has moved otherwise than awake time, as it does in a step and in a sleep.
fn clock_jumped(began: &Reading, now: &Reading) -> bool {
    let expected = offpeak_core::model::clock::after(began.wall, now.awake.since(began.awake));
    between(expected, now.wall).max(between(now.wall, expected)) > Duration::from_secs(1)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    /// The machine's clock may be set at any time.
    fn wake(alarm: &mut Alarm, signals: &Signals, delay: Duration) -> Wake {
        std::iter::repeat_with(|| alarm.wait(signals, delay))
            .find(|wake| *wake != Wake::ClockChanged)
            .unwrap()
    }

    #[test]
    fn every_way_of_changing_a_file_ends_the_sleep() {
        let dir = tempfile::tempdir().unwrap();
        let at = |name: &str| dir.path().join(name);
        let save = |name: &str, text: &str| fs::write(at(name), text).unwrap();
        let rename = |from: &str, to: &str| fs::rename(at(from), at(to)).unwrap();
        let link = |target: &str, name: &str| {
            symlink(target, at("link")).unwrap();
            rename("link", name);
        };
        let folder = |name: &str, text: &str| {
            fs::create_dir(at(name)).unwrap();
            save(&format!("{name}/jobs"), text);
        };
        let changes: [&dyn Fn(); 9] = [
            &|| folder("etc", "made"),
            &|| save("etc/jobs", "written in place"),
            &|| (save("draft", "renamed over"), rename("draft", "etc/jobs")).1,
            &|| fs::remove_file(at("etc/jobs")).unwrap(),
            &|| (save("real", "behind a link"), link("../real", "etc/jobs")).1,
            &|| (save("draft", "the target, replaced"), rename("draft", "real")).1,
            &|| rename("etc", "old"),
            &|| (folder("v1", "in a linked folder"), link("v1", "etc")).1,
            &|| (folder("v2", "the link, turned"), link("v2", "etc")).1,
        ];
        let (signals, mut alarm) = (Signals::without_handlers().unwrap(), Alarm::new().unwrap());
        alarm.watch(&[at("etc/jobs")]);
        for (step, change) in changes.iter().enumerate() {
            let began = clock::awake();
            assert_eq!(wake(&mut alarm, &signals, Duration::from_millis(5)), Wake::Due);
            assert!(clock::awake().since(began) >= Duration::from_millis(4));
            alarm.poll_files(clock::awake());
            change();
            let woken = wake(&mut alarm, &signals, Duration::from_secs(90));
            assert_eq!(woken, Wake::FileChanged, "step {step}");
        }
    }

    #[test]
    fn a_step_either_way_is_a_jump() {
        let began = clock::reading();
        let after = |wall: i64| Reading {
            wall: began.wall + jiff::SignedDuration::from_secs(wall),
            awake: began.awake + Duration::from_secs(10),
            ..began
        };
        assert_eq!(
            [10, 3600, 5].map(|wall| clock_jumped(&began, &after(wall))),
            [false, true, true]
        );
    }
}
