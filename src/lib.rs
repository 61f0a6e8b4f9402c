//! The inside of the `offpeak` binary. The command line is the interface; this is not an API.
#![doc(hidden)]

pub mod app;
pub mod base;
pub mod cli;
pub mod config;
pub mod mcp;
pub mod os;
pub mod runtime;
pub mod view;
pub mod web;
