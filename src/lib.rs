//! The inside of the `offpeak` binary. The command line is the interface; this is not an API.
#![doc(hidden)]

pub mod child;
pub mod commands;
pub mod completion;
pub mod config;
pub mod context;
pub mod failure;
pub mod files;
pub mod os;
pub mod output;
pub mod probe;
pub mod service;
pub mod sources;
pub mod stores;
