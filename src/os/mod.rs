//! Everything that differs between Linux and macOS, every clock read, and all `unsafe` code.
#![allow(unsafe_code, clippy::disallowed_methods)]

pub mod clock;
pub mod host;
