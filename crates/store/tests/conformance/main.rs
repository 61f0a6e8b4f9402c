//! One suite that every store must pass.

pub mod fixture;
mod quota;
mod sqlite_file;
