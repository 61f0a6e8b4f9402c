//! What the rules need to know about processes.

use std::fmt;
use std::str::FromStr;

use crate::input::InputError;

/// Names one process for good. A bare pid is never trusted, because pids are used again.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ProcessId {
    pub boot: String,
    pub pid: u32,
    /// When it began, in the system's own unit.
    pub started: u64,
}

impl fmt::Display for ProcessId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.pid, self.started, self.boot)
    }
}

impl FromStr for ProcessId {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        let read = || {
            let (pid, rest) = text.split_once(':')?;
            let (started, boot) = rest.split_once(':')?;
            Some(Self { boot: boot.into(), pid: pid.parse().ok()?, started: started.parse().ok()? })
        };
        read().ok_or_else(|| InputError::new(format!("{text:?} does not name a process")))
    }
}

crate::serde_as_text!(ProcessId);

/// How a command ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(u8),
    Signal(u8),
    TimedOut,
    /// It never began, so it did nothing. The text says why.
    NotFound(String),
    /// It never began, so it did nothing. The text says why.
    CannotRun(String),
}

impl Exit {
    pub const SUCCESS: Self = Self::Code(0);
    /// "Nothing happened, try later" (`EX_TEMPFAIL`).
    pub const TRY_LATER: Self = Self::Code(75);

    /// The status that a shell would report.
    pub fn code(&self) -> u8 {
        match self {
            Self::Code(code) => *code,
            Self::Signal(signal) => signal.saturating_add(128),
            Self::TimedOut => 124,
            Self::CannotRun(_) => 126,
            Self::NotFound(_) => 127,
        }
    }
}
