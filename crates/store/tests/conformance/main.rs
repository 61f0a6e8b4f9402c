//! One suite that every store must pass.

pub mod fixture;
mod notices;
mod postgres;
mod quota;
mod sqlite_file;
