//! PLACEHOLDER
#![allow(unused, clippy::all)]
pub use rustix::process::Signal;
use std::{io, time::Duration};
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Nudge,
    Stop(Signal),
    Hangup,
}
pub struct Signals;
impl Signals {
    pub fn install() -> io::Result<Self> {
        todo!()
    }
    pub fn wait(&self, timeout: Duration) -> Option<Event> {
        todo!()
    }
    pub fn poll(&self) -> Option<Event> {
        todo!()
    }
}
