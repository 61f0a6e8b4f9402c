//! The results of `retry`.

use std::io::{self, Write};

use offpeak_core::model::run::Run;
use serde::Serialize;

use super::View;
use super::run::RunView;
use crate::app::retry::QueuedRetry;

fn attempt(run: &Run) -> String {
    format!(
        "attempt {} at the slot of {}",
        run.attempt,
        run.local_slot.strftime("%a %Y-%m-%d %H:%M")
    )
}

/// Names the slot that was chosen, before it runs.
pub fn heading(run: &Run) -> String {
    format!("{}: {}", run.job, attempt(run))
}

impl View for QueuedRetry {
    fn json(&self) -> impl Serialize {
        RunView::new(&self.run, &self.zone)
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        let run = &self.run;
        writeln!(out, "run {} of {} is queued: {}", run.id, run.job, attempt(run))
    }
}
