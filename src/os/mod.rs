//! Everything that differs between Linux and macOS, every clock read, and all `unsafe` code.
#![allow(unsafe_code, clippy::disallowed_methods)]

pub mod alarm;
pub mod clock;
pub mod detach;
pub mod filesystem;
pub mod host;
pub mod identity;
pub mod memory;
pub mod presence;
pub mod signals;
