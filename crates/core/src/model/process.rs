//! What the rules need to know about processes.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::model::duration::rough;
use crate::model::input::InputError;

/// Names one process for good. A bare pid is never trusted, because pids are used again.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ProcessId {
    pub boot: String,
    pub pid: u32,
    /// When it began, in the system's own unit.
    pub started: u64,
    /// The container in which `pid` and `started` mean something. Release 0.1.0 recorded none.
    pub namespace: Option<String>,
    /// For a supervisor with a shared store, its state directory: two hosts may have one name.
    pub installation: Option<String>,
}

impl ProcessId {
    /// The `boot` of a system that gives no boot id.
    pub const UNKNOWN_BOOT: &str = "unknown";

    pub fn new(boot: String, pid: u32, started: u64) -> Self {
        Self { boot, pid, started, namespace: None, installation: None }
    }

    /// Whether the machine has certainly not gone down between the two.
    pub fn is_of_same_boot(&self, other: &Self) -> bool {
        self.boot == other.boot && self.boot != Self::UNKNOWN_BOOT
    }

    /// Whether `other`, whose host has the same name, is on this process's machine.
    pub fn is_on_same_host(&self, other: &Self) -> bool {
        other.namespace.is_none()
            || self.installation.is_some() && self.installation == other.installation
            || self.is_of_same_boot(other) && self.namespace == other.namespace
    }
}

/// `PID:STARTED:BOOT[/NAMESPACE[/INSTALLATION]]`
impl fmt::Display for ProcessId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.pid, self.started, self.boot)?;
        let mut rest = [&self.namespace, &self.installation].into_iter().map_while(Option::as_ref);
        rest.try_for_each(|part| write!(f, "/{part}"))
    }
}

impl FromStr for ProcessId {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        let read = || {
            let (pid, rest) = text.split_once(':')?;
            let (started, rest) = rest.split_once(':')?;
            let mut parts = rest.split('/').map(String::from);
            let process = Self::new(parts.next()?, pid.parse().ok()?, started.parse().ok()?);
            Some(Self { namespace: parts.next(), installation: parts.next(), ..process })
        };
        read().ok_or_else(|| InputError::new(format!("{text:?} does not name a process")))
    }
}

crate::serde_as_text!(ProcessId);

/// Whether a process still exists. Only `Dead` lets anything take its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Liveness {
    Alive,
    Dead,
    /// This process cannot check it: it is in another container, or the system gave no answer.
    Unknown,
}

/// How a command ended.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Code(u8),
    Signal(u8),
    TimedOut,
    /// It was ended, because its output showed no activity for this long.
    Idle(Duration),
    /// It never began, so it did nothing. The text says why.
    NotFound(String),
    /// It never began, so it did nothing. The text says why.
    CannotRun(String),
}

/// What follows the command's name in a sentence.
impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exited {code}"),
            Self::Signal(signal) => write!(f, "was killed by signal {signal}"),
            Self::TimedOut => f.write_str("ran out of time"),
            Self::Idle(length) => write!(f, "was ended after being idle for {}", rough(*length)),
            Self::NotFound(why) | Self::CannotRun(why) => write!(f, "could not begin: {why}"),
        }
    }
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
            Self::TimedOut | Self::Idle(_) => 124,
            Self::CannotRun(_) => 126,
            Self::NotFound(_) => 127,
        }
    }
}
