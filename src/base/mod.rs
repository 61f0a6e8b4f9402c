//! The error type, reading files, and writing to a terminal.

pub mod failure;
pub mod files;
pub mod ledger_file;
pub mod output;
