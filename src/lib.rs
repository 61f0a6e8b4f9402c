//! The inside of the `offpeak` binary. The command line is the interface; this is not an API.
#![doc(hidden)]

pub mod app;
pub mod child;
pub mod cli;
pub mod config;
pub mod context;
pub mod daemon;
pub mod failure;
pub mod files;
pub mod fleet;
pub mod housekeeping;
pub mod ledger_file;
pub mod machine;
pub mod notify;
pub mod os;
pub mod output;
pub mod probe;
pub mod run;
pub mod stores;
pub mod view;
pub mod web;
