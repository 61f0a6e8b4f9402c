//! PLACEHOLDER
#![allow(unused, clippy::all)]
use crate::os::signals::{Signal, Signals};
use offpeak_core::{
    input::InputError,
    job::{Command, Launch},
    process::{Exit, ProcessId},
};
use std::{ffi::OsString, path::PathBuf, time::Duration};
pub struct Prepared;
impl Prepared {
    pub fn new(launch: &Launch) -> Result<Self, InputError> {
        todo!()
    }
}
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Io {
    Attached,
    Detached,
}
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ended {
    pub exit: Exit,
    pub stopped_by: Option<Signal>,
}
pub struct Log;
impl Log {
    pub fn new(path: PathBuf) -> Self {
        todo!()
    }
    pub fn note(&mut self, text: &str) {
        todo!()
    }
}
pub struct Held<'a>(Option<&'a mut Log>);
pub struct Running<'a>(Option<&'a mut Log>);
pub fn spawn_held<'a>(
    prepared: &Prepared,
    command: &Command,
    env: &[(&str, OsString)],
    io: Io,
    log: Option<&'a mut Log>,
) -> Result<Held<'a>, Exit> {
    todo!()
}
impl<'a> Held<'a> {
    pub fn id(&self) -> &ProcessId {
        todo!()
    }
    pub fn release(self) -> Result<Running<'a>, Exit> {
        todo!()
    }
}
impl Running<'_> {
    /// Also holds off idle sleep.
    pub fn wait(self, timeout: Option<Duration>, signals: &Signals) -> Ended {
        todo!()
    }
}
pub fn check(
    prepared: &Prepared,
    command: &Command,
    env: &[(&str, OsString)],
    log: Option<&mut Log>,
    signals: &Signals,
) -> Ended {
    todo!()
}
