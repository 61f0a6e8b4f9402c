//! Everything that differs between Linux and macOS, every clock read, and all `unsafe` code.
#![allow(unsafe_code, clippy::disallowed_methods)]

pub mod alarm;
pub mod binary;
pub mod c_strings;
pub mod capped_file;
pub mod clock;
pub mod detach;
pub mod filesystem;
pub mod host;
pub mod identity;
pub mod network_changes;
#[cfg(target_os = "macos")]
mod notifications;
pub mod output_drainer;
mod poll;
pub mod power;
pub mod presence;
pub mod private_file;
mod process_table;
pub mod signals;
pub mod spawn;
#[cfg(target_os = "macos")]
mod sysctl;
pub mod terminal;
pub mod tree;
pub mod users;
pub mod writers;
