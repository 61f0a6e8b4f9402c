//! Why an operation cannot go on.

use std::io::ErrorKind;

use crate::model::input::InputError;

pub type StoreResult<T> = Result<T, StoreError>;

/// The store cannot be used. Nothing may run: unreadable state is never "nothing used".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct StoreError {
    pub fault: Fault,
    pub message: String,
    pub hint: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It may pass by itself: a lock held too long, a server that is away. Nothing was written.
    Unavailable,
    /// The reply to a commit was lost, so the transaction may or may not have been written.
    InDoubt,
    /// There is no room on the disk. Nothing was written, and it may pass.
    Full,
    /// It needs a person: damage, a missing permission, a newer release's schema.
    Unusable,
}

impl From<ErrorKind> for Fault {
    /// For a failure of one of the store's own files.
    fn from(kind: ErrorKind) -> Self {
        match kind {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Self::Full,
            _ => Self::Unusable,
        }
    }
}

impl StoreError {
    pub fn new(fault: Fault, message: impl Into<String>) -> Self {
        Self { fault, message: message.into(), hint: None }
    }

    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }
}

#[derive(Debug, thiserror::Error)]
pub enum CoreError {
    #[error(transparent)]
    Store(#[from] StoreError),
    /// Exit 2.
    #[error(transparent)]
    Input(#[from] InputError),
}

pub type CoreResult<T> = Result<T, CoreError>;
