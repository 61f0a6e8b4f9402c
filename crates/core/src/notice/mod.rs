//! Notices: what a person should hear of, how repeats are folded, and when each channel is tried.
//!
//! A notice is written in the transaction that records the thing it tells of, as one [`QueuedNotice`]
//! for each channel. Each is deleted when its channel has taken it.

pub mod delivery;
mod events;
mod folding;
pub mod ping;
mod routes;

pub use self::events::{
    file_in_force, host_clash, is_tried_again, stalled_daemon, store_replaced, stranded,
    sweep_cards,
};
pub(crate) use self::events::{is_third_overlap, of_event, of_runs};
use crate::ports::locks::Lock;

/// Taken after every other lock, and only by a transaction that has something to tell.
const LOCK: [Lock; 1] = [Lock::Chore("notices")];
