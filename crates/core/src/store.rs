//! What every rule asks of a store: locks, the time, and a way to fail.

use std::io::ErrorKind;

use jiff::Timestamp;

use crate::name::{JobName, PoolName, QuotaName};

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

/// Something that only one transaction at a time may change. Locks are taken in this order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lock {
    Job(JobName),
    /// A chore that no two hosts may do at once.
    Chore(&'static str),
    Pool(PoolName),
    /// Covers all of the quota's accounts.
    Quota(QuotaName),
}

/// The part of a transaction that every rule needs.
pub trait Locks {
    /// Holds `locks` until the transaction ends, and gives the store's time, in whole
    /// microseconds, once they are won. Taking a lock again is harmless.
    fn lock(&mut self, locks: &[Lock]) -> StoreResult<Timestamp>;
}
