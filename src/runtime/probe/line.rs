//! The one line that a person at a terminal sees during a wait.

use std::io::{self, Write};
use std::time::Duration;

use offpeak_core::model::duration;

use super::Progress;
use crate::base::output::{self, table};

/// Waits shorter than this draw nothing.
const QUIET: Duration = Duration::from_millis(400);
const ERASE: &str = "\r\x1b[K";

/// A line on stderr that is redrawn in place and erased when dropped. Off a terminal it is silent.
pub struct Line {
    is_live: bool,
    shown: String,
}

impl Line {
    pub fn on_terminal() -> Self {
        let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        Self { is_live: output::is_watched() && !is_dumb, shown: String::new() }
    }

    /// `waiting 12s, 29m48s left: git.example.com did not resolve`.
    pub fn update(&mut self, progress: &Progress) {
        let missing = progress.findings.iter().filter(|found| !found.is_reachable());
        let missing: Vec<_> = missing.map(ToString::to_string).collect();
        if progress.spent >= QUIET && !missing.is_empty() {
            let whole = |length: Duration| duration::exact(Duration::from_secs(length.as_secs()));
            let (spent, left) = (whole(progress.spent), whole(progress.left));
            self.show(&format!("waiting {spent}, {left} left: {}", missing.join("; ")));
        }
    }

    /// Any other uncoloured text, such as a place in a queue.
    pub fn show(&mut self, text: &str) {
        if !self.is_live || text == self.shown {
            return;
        }
        // A line that wraps cannot be erased.
        let columns = rustix::termios::tcgetwinsize(io::stderr()).map_or(0, |size| size.ws_col);
        let columns = if columns == 0 { 80 } else { usize::from(columns) };
        let line = format!("{ERASE}{}", table::clip(text, columns - 1));
        // Progress that cannot be drawn is no reason to stop.
        let _ = io::stderr().write_all(line.as_bytes());
        text.clone_into(&mut self.shown);
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.show("");
    }
}
