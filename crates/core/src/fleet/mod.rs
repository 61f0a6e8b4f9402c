//! What only hosts that share a store need: one set of rules, and word of each other.

pub mod agreement;
pub mod hosts;

use jiff::Timestamp;

use self::agreement::{Agreement, Subject};
use self::hosts::Host;
use crate::name::HostName;
use crate::store::{Locks, StoreResult};

/// The rows that these rules read and write.
pub trait Fleet: Locks {
    /// Whether other hosts may use this store. If not, it keeps no rules and hears from no host.
    fn is_shared(&self) -> bool;
    fn is_read_only(&self) -> bool;

    fn agreement(&mut self, subject: &Subject) -> StoreResult<Option<Agreement>>;
    fn agreements(&mut self) -> StoreResult<Vec<(Subject, Agreement)>>;
    fn put_agreement(&mut self, subject: &Subject, agreement: &Agreement) -> StoreResult<()>;

    /// The hosts that have been heard from, by name.
    fn hosts(&mut self) -> StoreResult<Vec<Host>>;
    fn put_host(&mut self, name: &HostName, heard_at: Timestamp) -> StoreResult<()>;
    fn delete_hosts_silent_since(&mut self, instant: Timestamp) -> StoreResult<()>;
}
