//! Text and JSON for the results of `app`, shared by the front ends. Scripts rely on the JSON fields.

mod ack;
pub mod agent;
pub mod audit;
pub mod card;
mod chart;
mod control;
pub mod digest;
mod doctor;
mod job;
pub mod jobs_file;
pub mod json;
mod notify;
pub mod plan;
pub mod queue;
pub mod quota;
pub mod retry;
pub mod run;
pub mod screen;
mod self_test;
pub mod service;
pub mod sources;
mod store;
pub mod wait;
pub mod why;

use std::io::{self, Write};

use serde::Serialize;

/// A result that has a JSON form and a text form.
pub trait View {
    fn json(&self) -> impl Serialize;
    fn text(&self, out: &mut dyn Write) -> io::Result<()>;

    /// Messages that follow the text, apart from it: the command line prints them on stderr.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }
}
