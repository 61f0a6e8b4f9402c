//! Why a command stops, and the exit code that says so.

use offpeak_core::model::error::CoreError;
use offpeak_core::model::error::StoreError;
use offpeak_core::model::input::InputError;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// A command's exit code when it has nothing more to say.
pub type Status = u8;
pub const SUCCESS: Status = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A wait ran out, or the system would not do what was asked.
    Failed,
    /// Bad usage, jobs file or input.
    Input,
    /// A card cannot be booked, or may not start now.
    NoRoom,
    /// The store cannot be used.
    Store,
}

impl Kind {
    pub fn status(self) -> Status {
        match self {
            Self::Failed => 1,
            Self::Input => 2,
            Self::NoRoom => 3,
            Self::Store => 125,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub kind: Kind,
    pub message: String,
    pub hint: Option<String>,
    /// A longer account, such as source lines with markers, shown in place of the message.
    pub report: Option<String>,
}

impl Failure {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: None, report: None }
    }

    pub fn input(message: impl Into<String>) -> Self {
        Self::new(Kind::Input, message)
    }

    /// The system would not let offpeak `act`.
    pub fn cannot(act: impl std::fmt::Display, error: impl std::fmt::Display) -> Self {
        Self::new(Kind::Failed, format!("cannot {act}: {error}"))
    }

    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }
}

impl From<InputError> for Failure {
    fn from(error: InputError) -> Self {
        Self { hint: error.hint, ..Self::input(error.message) }
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self { hint: error.hint, ..Self::new(Kind::Store, error.message) }
    }
}

impl From<CoreError> for Failure {
    fn from(error: CoreError) -> Self {
        match error {
            CoreError::Store(error) => error.into(),
            CoreError::Input(error) => error.into(),
        }
    }
}
