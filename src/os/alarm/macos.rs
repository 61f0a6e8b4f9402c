//! macOS has no timer that reports a step or a resume, so it sleeps in short steps and compares the clocks.

use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::model::clock::{after, between};

use super::{POLL_INTERVAL, Wake};
use crate::os::clock;

pub struct Timer {
    due: Timestamp,
}

impl Timer {
    pub fn new() -> io::Result<Self> {
        Ok(Self { due: Timestamp::MAX })
    }

    pub fn set(&mut self, delay: Duration) {
        self.due = after(clock::now(), delay);
    }

    pub fn fired(&self) -> Option<Wake> {
        (clock::now() >= self.due).then_some(Wake::Due)
    }

    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    pub fn longest_sleep(&self) -> Duration {
        between(clock::now(), self.due).min(POLL_INTERVAL)
    }
}

/// Reports no events: the daemon wakes often enough to poll its files.
pub struct Watcher;

impl Watcher {
    pub fn new() -> Self {
        Self
    }

    pub fn follow<'a>(&mut self, _paths: impl Iterator<Item = &'a Path>) -> bool {
        false
    }

    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    pub fn has_events(&self) -> bool {
        false
    }
}
