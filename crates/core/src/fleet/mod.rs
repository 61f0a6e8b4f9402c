//! The rules for hosts that share a store: agreement on limits, and heartbeats.

pub mod agreement;
pub mod hosts;

use crate::model::error::StoreResult;
use crate::model::name::HostName;
use crate::model::notice::Route;
use crate::ports::records::Tx;

/// A store with one host does not name it. Once it is shared it must, or that host would run its
/// `@reboot` jobs again and never send its queued notices.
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
