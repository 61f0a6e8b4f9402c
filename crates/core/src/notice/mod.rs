//! Notices: which events raise one, how repeats are merged, and when each channel is tried.
//!
//! A notice is written in the transaction that records its event, as one [`QueuedNotice`]
//! for each channel. Each is deleted when its channel has taken it.

pub mod daily_digest;
pub mod delivery;
mod events;
mod folding;
mod login;
pub mod ping;
mod routes;
pub mod staleness;
pub mod starvation;

pub use self::events::{
    file_in_force, host_clash, is_tried_again, stalled_daemon, store_replaced, stranded,
    sweep_cards,
};
pub(crate) use self::events::{is_third_overlap, of_event, of_ledger, of_runs};
pub(crate) use self::folding::rename_topics;
use crate::ports::locks::Lock;

/// Taken after every other lock, and only by a transaction that raises a notice.
const LOCK: [Lock; 1] = [Lock::Chore("notices")];
