//! The daemon's rules. It is only a clock: it works out what is due, and has a supervisor started
//! for each run.

pub mod agenda;
pub mod dispatcher;
pub mod pruning;
