//! The daemon, the supervisor, child processes, probes, notice delivery and opening the store.

pub mod agent;
pub mod child;
pub mod daemon;
pub mod daemon_problem;
pub mod fleet;
pub mod housekeeping;
pub mod log_names;
mod log_tail;
pub mod logs;
pub mod machine;
pub mod notify;
pub mod outbox;
pub mod probe;
pub mod requests;
pub mod run;
pub mod stores;
