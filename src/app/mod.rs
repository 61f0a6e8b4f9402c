//! One function for each operation. It takes plain arguments, returns a value and prints nothing.
//! Warnings are part of the value, and long or live results go to a callback.

pub mod ack;
pub mod card;
pub mod control;
pub mod cost;
pub mod dashboard;
pub mod day;
pub mod digest;
pub mod doctor;
pub mod dry_run;
pub mod history;
pub mod job_edit;
pub mod job_list;
pub mod jobs;
pub mod jobs_file;
pub mod log_reader;
pub mod logs;
pub mod migrate;
pub mod moment;
pub mod notify;
pub mod offers;
pub mod plan;
pub mod queue;
pub mod quota;
pub mod reporter;
pub mod result;
pub mod retry;
pub mod run_list;
pub mod selection;
pub mod self_test;
pub mod service;
pub mod sources;
pub mod store;
pub mod times;
pub mod wait;
