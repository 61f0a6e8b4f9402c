//! The inside of the `offpeak` binary. The command line is the interface; this is not an API.
#![doc(hidden)]

pub mod child;
pub mod commands;
pub mod completion;
pub mod config;
pub mod context;
pub mod daemon;
pub mod doctor;
pub mod failure;
pub mod files;
pub mod fleet;
pub mod housekeeping;
pub mod jobs;
pub mod ledger_file;
pub mod machine;
pub mod moment;
pub mod notify;
pub mod os;
pub mod output;
pub mod plan;
pub mod probe;
pub mod report;
pub mod run;
pub mod service;
pub mod sources;
pub mod stores;
pub mod views;
pub mod web;
