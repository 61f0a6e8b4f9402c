//! Notices: what a person should hear of, how repeats are folded, and when each channel is tried.
//!
//! A notice is written in the transaction that records the thing it tells of, as one [`QueuedNotice`]
//! for each channel. Each is deleted when its channel has taken it.

pub mod delivery;
mod events;
mod folding;
mod mailbox;
pub mod ping;

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::events::{
    file_in_force, host_clash, is_tried_again, stalled_daemon, store_replaced, stranded,
    sweep_cards,
};
pub(crate) use self::events::{is_third_overlap, of_event, of_runs};
pub use self::folding::Streak;
pub use self::mailbox::{Channel, Mailbox, QueuedNotice, Route};
use crate::name::JobName;
use crate::run::RunId;
use crate::store::Lock;

/// Taken after every other lock, and only by a transaction that has something to tell.
const LOCK: [Lock; 1] = [Lock::Chore("notices")];

crate::word_enum! {
    pub enum Kind ("an event") {
        UnknownCard = "unknown_card",
        /// A run is open on a host that has gone silent.
        Stranded = "stranded",
        /// The daemon is alive, and cannot start the runs that are due.
        StalledDaemon = "stalled_daemon",
        StoreReplaced = "store_replaced",
/// Two machines use one host name in a shared store.
HostClash = "host_clash",
        BrokenEdit = "broken_edit",
        Failed = "failed",
        TimedOut = "timed_out",
        Interrupted = "interrupted",
        /// A wait ran out.
        GaveUp = "gave_up",
        ExpiredCard = "expired_card",
        Recovered = "recovered",
        Overlap = "overlap",
        Missed = "missed",
        Test = "test",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub kind: Kind,
    /// Notices with the same topic are repeats of one another.
    pub topic: String,
    pub job: Option<JobName>,
    pub run: Option<RunId>,
    /// A sentence about the latest of the events that it stands for.
    pub text: String,
    /// How many events it stands for.
    pub count: u64,
    pub first_at: Timestamp,
    pub last_at: Timestamp,
}

impl Notice {
    pub fn new(kind: Kind, topic: String, text: String, now: Timestamp) -> Self {
        Self { kind, topic, job: None, run: None, text, count: 1, first_at: now, last_at: now }
    }

    /// Makes it stand for `earlier` too.
    fn absorb(&mut self, earlier: &Self) {
        self.count += earlier.count;
        self.first_at = self.first_at.min(earlier.first_at);
    }
}

/// Who is told. It names channels, and holds no address or command.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Audience {
    /// The jobs file that says what the channels are.
    pub file: String,
    /// With none, no notice is raised and the store is not asked about any.
    pub channels: Vec<String>,
    pub muted: BTreeSet<Kind>,
}

impl Audience {
    pub fn is_empty(&self) -> bool {
        self.channels.is_empty()
    }

    pub fn wants(&self, kind: Kind) -> bool {
        !self.is_empty() && !self.muted.contains(&kind)
    }
}
