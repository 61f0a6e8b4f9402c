//! PLACEHOLDER
#![allow(unused, clippy::all)]
use super::signals::{Event, Signals};
use std::{io, path::PathBuf, time::Duration};
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wake {
    Due,
    Signal(Event),
    ChildEnded,
    ClockChanged,
    FileChanged,
}
pub struct Alarm;
impl Alarm {
    pub fn new() -> io::Result<Self> {
        todo!()
    }
    /// Replaces the list of watched files.
    pub fn watch(&mut self, paths: &[PathBuf]) {
        todo!()
    }
    pub fn wait(&mut self, signals: &Signals, delay: Duration) -> Wake {
        todo!()
    }
}
