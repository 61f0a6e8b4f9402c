//! PLACEHOLDER
#![allow(unused, clippy::all)]
use std::{io, path::Path};
pub struct Presence;
impl Presence {
    pub fn open(state_dir: &Path) -> io::Result<Self> {
        todo!()
    }
    /// Fails if another process has it.
    pub fn hold(&self, key: i64) -> io::Result<()> {
        todo!()
    }
    pub fn try_hold(&self, key: i64) -> bool {
        todo!()
    }
    pub fn release(&self, key: i64) {
        todo!()
    }
    pub fn is_held(&self, key: i64) -> bool {
        todo!()
    }
    pub fn holder(&self, key: i64) -> Option<u32> {
        todo!()
    }
}
