//! A run's log: what its commands printed, and what offpeak has to add.

use std::path::PathBuf;

use offpeak_core::model::text::printable;

use crate::base::output;
use crate::os::capped_file::{CappedFile, LogNames};

/// A private file, made at the first byte. Failing to write it never holds up a job.
pub struct Log {
    path: PathBuf,
    file: CappedFile,
    mid_line: bool,
    warned: bool,
}

impl Log {
    pub fn new(path: PathBuf) -> Self {
        Self { file: CappedFile::new(&path), path, mid_line: false, warned: false }
    }

    /// Adds a line of offpeak's own.
    pub fn note(&mut self, text: &str) {
        let fresh_line = if self.mid_line { "\n" } else { "" };
        self.write(format!("{fresh_line}[offpeak: {}]\n", printable(text)).as_bytes());
    }

    pub(super) fn write(&mut self, bytes: &[u8]) {
        self.mid_line = bytes.last().map_or(self.mid_line, |byte| *byte != b'\n');
        // Each write is tried, since room may have been made.
        if let Err(error) = self.file.append(bytes)
            && !std::mem::replace(&mut self.warned, true)
        {
            let LogNames { tagged, plain, .. } = LogNames::of(self.path.clone());
            let path = if tagged.exists() { tagged } else { plain };
            let path = path.display();
            output::warn(format_args!("the log {path} is incomplete: {error}; the job goes on"));
        }
    }

    pub(super) fn file(&mut self) -> &mut CappedFile {
        &mut self.file
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_has_a_line_to_itself() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("1.log");
        let mut log = Log::new(path.clone());
        log.write(b"50%");
        log.note("timed\nout");
        log.note("again");
        let text = std::fs::read_to_string(path).unwrap();
        assert_eq!(text, "50%\n[offpeak: timed\\nout]\n[offpeak: again]\n");
    }
}
