//! Tests of the real binary, in one test program so that it is linked once.

mod check;
mod jobs_file;
mod man;
pub mod sandbox;
mod schedules;
pub mod servers;
mod service;
mod wait;
mod wait_reachable;
mod hardship;
mod processes;
mod terminal;
