//! What the kernel knows about each process.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod system;

use rustix::process::Pid;
pub use system::{all, boot_id, environment, find, is_seen_from_outside, namespace};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    pub pid: u32,
    pub parent: u32,
    pub group: u32,
    /// In the system's own unit. A change of the clock does not move it.
    pub started: u64,
    /// It has exited, and waits only to be reaped.
    pub zombie: bool,
    /// A signal has stopped it.
    pub suspended: bool,
}

/// The pid, or `None` for the numbers that `kill` would read as more than one process.
pub fn pid(number: u32) -> Option<Pid> {
    Pid::from_raw(number.try_into().ok()?)
}
