//! PLACEHOLDER
#![allow(unused, clippy::all)]
use offpeak_core::process::ProcessId;
pub use rustix::process::Signal;
use std::{io, time::Duration};
pub fn current() -> io::Result<ProcessId> {
    todo!()
}
pub fn of(pid: u32) -> Option<ProcessId> {
    todo!()
}
pub fn boot_id() -> String {
    todo!()
}
pub fn is_alive(process: &ProcessId) -> bool {
    todo!()
}
/// Whether it was sent.
pub fn signal(process: &ProcessId, signal: Signal) -> bool {
    todo!()
}
pub fn nudge(process: &ProcessId) {
    todo!()
}
pub fn end_tree(process: &ProcessId, grace: Duration) {
    todo!()
}
