//! The rules of offpeak, with no clock, file or socket of their own.
//!
//! Instants and stored rows go in, decisions come out. The daemon, `offpeak plan` and the fault
//! simulator all drive this same code.

pub mod advice;
pub mod claims;
pub mod clock;
pub mod daemon;
pub mod deadline;
pub mod duration;
pub mod fleet;
pub mod input;
pub mod job;
pub mod name;
pub mod notice;
pub mod period;
pub mod placement;
pub mod policy;
pub mod process;
pub mod quota;
pub mod records;
pub mod report;
pub mod run;
pub mod schedule;
pub mod secret;
pub mod shell;
pub mod store;
pub mod target;
pub mod text;

pub mod turn;
pub mod zone;
