//! macOS has no timer that reports a step or a resume, so it sleeps a little at a time and looks.

use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::clock::{after, between};

use super::{LOOK_EVERY, Wake};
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

    pub fn rang(&self) -> Option<Wake> {
        (clock::now() >= self.due).then_some(Wake::Due)
    }

    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    pub fn longest_sleep(&self) -> Duration {
        between(clock::now(), self.due).min(LOOK_EVERY)
    }
}

/// Announces nothing: the daemon is awake often enough to look at its files.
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

    pub fn stirred(&self) -> bool {
        false
    }
}
