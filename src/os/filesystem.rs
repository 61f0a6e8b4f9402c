//! PLACEHOLDER
#![allow(unused, clippy::all)]
use std::path::Path;
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Local,
    Network(&'static str),
    Synced(&'static str),
}
pub fn kind(path: &Path) -> Kind {
    Kind::Local
}
