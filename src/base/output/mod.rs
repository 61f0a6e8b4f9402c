//! Results go to stdout, and offpeak's own messages to stderr.

pub mod prose;
pub mod style;
pub mod table;

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write};

use crate::base::failure::{Failure, Kind, Result};

/// Prints a result through `write`. Colour is dropped unless stdout is a terminal that wants it,
/// and a reader that has gone away is no error.
pub fn stream(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    write_to(anstream::stdout().lock(), write)
}

/// As [`stream`], for bytes that must arrive exactly as they are.
pub fn raw(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    write_to(io::stdout().lock(), write)
}

fn write_to(out: impl Write, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::new(out);
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::new(Kind::Failed, format!("cannot write the result: {error}")))
        }
        _ => Ok(()),
    }
}

/// Prints a result and a newline.
pub fn line(text: impl Display) -> Result<()> {
    stream(|out| writeln!(out, "{text}"))
}

pub fn json(value: &impl serde::Serialize) -> Result<()> {
    raw(|out| {
        serde_json::to_writer_pretty(&mut *out, value)?;
        writeln!(out)
    })
}

/// Prints a message in one write, so that lines from several processes do not mix.
pub fn say(message: impl Display) {
    // A failure to write to stderr cannot be reported.
    let _ = anstream::stderr().write_all(format!("{message}\n").as_bytes());
}

pub fn warn(message: impl Display) {
    say(format_args!("{} {message}", style::caution("warning:")));
}

/// Whether a person is reading stderr. Under cron, anything printed becomes mail.
pub fn is_watched() -> bool {
    io::stderr().is_terminal()
}

/// Whether stdout is a file that holds other text or may be given more, as after a shell's `>>`.
pub fn is_appended() -> bool {
    use rustix::fs::{FileType, OFlags, fcntl_getfl, fstat};
    let appends = fcntl_getfl(io::stdout()).is_ok_and(|flags| flags.contains(OFlags::APPEND));
    fstat(io::stdout()).is_ok_and(|file| {
        FileType::from_raw_mode(file.st_mode).is_file() && (appends || file.st_size > 0)
    })
}

impl Failure {
    pub fn print(&self) {
        if let Some(report) = &self.report {
            return say(report);
        }
        say(format_args!("{} {}", style::bad("error:"), self.message));
        if let Some(hint) = &self.hint {
            say(format_args!("{} {hint}", style::accent("hint:")));
        }
    }
}
