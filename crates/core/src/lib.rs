//! The rules of offpeak, with no clock, file or socket of their own.
//!
//! Instants and stored rows go in, decisions come out. The daemon, `offpeak plan` and the fault
//! simulator all drive this same code.

pub mod advice;
pub mod agent;
pub mod daemon;
pub mod fleet;
pub mod network;
pub mod notice;
pub mod placement;
pub mod quota;
pub mod report;
pub mod run;

pub mod model;
pub mod ports;
pub mod write_path;
