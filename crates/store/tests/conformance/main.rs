//! One suite that every store must pass.

pub mod fixture;
mod sqlite_file;
