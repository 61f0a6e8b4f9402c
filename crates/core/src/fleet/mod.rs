//! What only hosts that share a store need: one set of rules, and word of each other.

pub mod agreement;
pub mod hosts;

use jiff::Timestamp;

use self::agreement::{Agreement, Subject};
use self::hosts::Host;
use crate::name::HostName;
use crate::notice::Route;
use crate::process::ProcessId;
use crate::records::Tx;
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
    /// Notes that `process` has been heard from, under the host's name and as its installation.
    fn put_host(
        &mut self,
        name: &HostName,
        process: &ProcessId,
        heard_at: Timestamp,
    ) -> StoreResult<()>;

    fn delete_installations_silent_since(&mut self, instant: Timestamp) -> StoreResult<()>;
    fn delete_hosts_silent_since(&mut self, instant: Timestamp) -> StoreResult<()>;
}

/// A store with one host does not name it. Once it is shared it must, or that host would run its
/// `@reboot` jobs again and never send the notices that it owes.
pub fn name_the_first_host(tx: &mut dyn Tx, host: &HostName) -> StoreResult<()> {
    for job in tx.jobs_with_cursors()? {
        if let Some(mut cursor) = tx.cursor(&job)? {
            cursor.name_host(host);
            tx.set_cursor(&job, Some(&cursor))?;
        }
    }
    for letter in tx.queued_notices(None)? {
        let sender = format!("{host}:{}", letter.route.sender);
        tx.delete_notice(letter.id)?;
        tx.queue_notice(&Route { sender, ..letter.route }, &letter.notice, letter.due)?;
    }
    Ok(())
}
