//! Waiting on several descriptors at once.

use std::time::Duration;

use rustix::event::{PollFd, Timespec, poll};

/// Waits until one of `fds` is ready. It may return sooner, so callers loop on their own clock.
pub fn until_ready(fds: &mut [PollFd<'_>], limit: Duration) {
    // Linux lets a timeout run late by up to 0.5%, so a long one is shortened.
    let limit = if limit > Duration::from_millis(200) { limit - limit / 128 } else { limit };
    // macOS takes at most 24 days.
    let limit = Timespec::try_from(limit.min(Duration::from_secs(20 * 24 * 3600))).ok();
    // A signal is one more early return, and its handler has recorded it.
    let _ = poll(fds, limit.as_ref());
}
