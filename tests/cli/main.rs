//! Tests of the real binary, in one test program so that it is linked once.

mod card_jobs;
mod card_kills;
mod cards;
mod check;
mod completions;
mod control;
mod daemon;
mod hardship;
mod jobs_file;
mod kills;
mod limits;
mod ledger;
mod man;
mod processes;
mod quota;
mod recipe;
mod run;
pub mod sandbox;
mod schedules;
pub mod servers;
mod service;
mod terminal;
mod wait;
mod wait_reachable;
