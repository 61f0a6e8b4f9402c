//! Notices, and the queues in which they wait.

use std::collections::BTreeSet;

use jiff::Timestamp;
use jiff::civil::Time;
use serde::Deserialize;
use serde::Serialize;

use crate::model::cause::RunId;
use crate::model::name::JobName;
use crate::model::process::ProcessId;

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
        /// The user's own ledger cannot be read.
        Ledger = "ledger",
        /// The ledger's rows have taken a period past its limit.
        OverLimit = "over_limit",
        Failed = "failed",
        TimedOut = "timed_out",
        Interrupted = "interrupted",
        /// A wait ran out.
        GaveUp = "gave_up",
        /// No success for longer than `stale_after`.
        Stale = "stale",
        /// A quota keeps a job from starting, slot after slot.
        Starved = "starved",
        ExpiredCard = "expired_card",
        Recovered = "recovered",
        Overlap = "overlap",
        Missed = "missed",
        /// What a run of a job with `notify_output` printed.
        Output = "output",
        Digest = "digest",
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
    /// A sentence about the latest of the events that it covers.
    pub text: String,
    /// How many events it covers.
    pub count: u64,
    pub first_at: Timestamp,
    pub last_at: Timestamp,
}

impl Notice {
    pub fn new(kind: Kind, topic: String, text: String, now: Timestamp) -> Self {
        Self { kind, topic, job: None, run: None, text, count: 1, first_at: now, last_at: now }
    }

    /// Merges `earlier` into it.
    pub(crate) fn absorb(&mut self, earlier: &Self) {
        self.count += earlier.count;
        self.first_at = self.first_at.min(earlier.first_at);
    }
}

/// Where notices go. It names channels, and holds no address or command.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Audience {
    /// The jobs file that says what the channels are.
    pub file: String,
    /// With none, no notice is raised and the store is not asked about any.
    pub channels: Vec<String>,
    pub muted: BTreeSet<Kind>,
    /// When the daily digest is sent.
    #[serde(default)]
    pub digest: Option<Time>,
}

impl Audience {
    pub fn is_empty(&self) -> bool {
        self.channels.is_empty()
    }

    pub fn wants(&self, kind: Kind) -> bool {
        !self.is_empty() && !self.muted.contains(&kind)
    }
}

/// One channel of one jobs file on one host. No other host or file delivers its notices.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Route {
    /// The jobs file; with a shared store, `HOST:FILE`.
    pub sender: String,
    pub channel: String,
}

/// A notice that one channel has not accepted yet.
#[derive(Clone, Debug, PartialEq)]
pub struct QueuedNotice {
    /// Never used twice.
    pub id: i64,
    pub route: Route,
    pub notice: Notice,
    /// A repeat is delayed until then, and further repeats are merged into it.
    pub due: Timestamp,
}

/// The state of delivery on one route.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Channel {
    /// The process that is sending on it at this moment. The name is that of its column.
    pub courier: Option<ProcessId>,
    /// Tries that have failed in a row.
    pub failures: u32,
    pub retry_at: Option<Timestamp>,
    /// Why the last try failed.
    pub problem: Option<String>,
    /// When it will again be allowed a whole burst of messages.
    pub rested_at: Option<Timestamp>,
}

/// The notices that one topic has had.
#[derive(Clone, Debug, PartialEq)]
pub struct Streak {
    /// The events since the last recovery. Zero means that there is no problem.
    pub troubles: u64,
    /// When the first of them happened.
    pub since: Timestamp,
    /// The notices since the last recovery.
    pub notices: u32,
    pub relapses: u32,
    /// When the latest notice was due, or will be.
    pub due: Timestamp,
    /// Whether the notice before the latest reported a problem.
    pub was_troubled: bool,
}
