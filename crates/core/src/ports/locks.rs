//! What every rule asks of a store: locks, the time, and a way to fail.

use jiff::Timestamp;

use crate::model::error::StoreResult;
use crate::model::name::{JobName, PoolName, QuotaName};

/// Something that only one transaction at a time may change. Locks are taken in this order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lock {
    Job(JobName),
    /// A chore that no two hosts may do at once.
    Chore(&'static str),
    Pool(PoolName),
    /// Covers all of the quota's accounts.
    Quota(QuotaName),
    /// The marks of joins, and the names under which followers' runs are made. A leader takes this
    /// at its end, when it holds its other locks, and a rename takes it too.
    Chains,
}

/// The part of a transaction that every rule needs.
pub trait Locks {
    /// Holds `locks` until the transaction ends, and gives the store's time, in whole
    /// microseconds, once they are won. Taking a lock again is harmless.
    fn lock(&mut self, locks: &[Lock]) -> StoreResult<Timestamp>;
}
