//! PLACEHOLDER
#![allow(unused, clippy::all)]
use std::{
    io,
    process::{Command, ExitStatus},
};
/// Returns the pid.
pub fn spawn(command: &mut Command) -> io::Result<u32> {
    todo!()
}
/// The children that have ended.
pub fn reap() -> Vec<(u32, ExitStatus)> {
    todo!()
}
