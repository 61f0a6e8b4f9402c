//! The rows that the rules for notices read and write.

use jiff::Timestamp;

use super::{Notice, Streak};
use crate::process::ProcessId;
use crate::store::StoreResult;
use crate::turn::Turn;

/// One channel of one jobs file on one host. No other host or file delivers its notices.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Route {
    /// The jobs file; with a shared store, `HOST:FILE`.
    pub sender: String,
    pub channel: String,
}

impl Route {
    /// The routes of the jobs file in force.
    pub fn all(turn: &Turn<'_>) -> Vec<Self> {
        let (me, audience) = (turn.me(), &turn.policy.audience);
        let route = |channel: &String| Self {
            sender: match me.shares_store {
                true => format!("{}:{}", me.host, audience.file),
                false => audience.file.clone(),
            },
            channel: channel.clone(),
        };
        audience.channels.iter().map(route).collect()
    }

    pub(super) fn is_of_this_host(&self, turn: &Turn<'_>) -> bool {
        !turn.me().shares_store || self.sender.starts_with(&format!("{}:", turn.me().host))
    }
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

/// The store implements this on its transaction.
pub trait Mailbox {
    fn queue_notice(&mut self, route: &Route, notice: &Notice, due: Timestamp) -> StoreResult<()>;
    /// The queued notices of one route or of all, oldest first.
    fn queued_notices(&mut self, route: Option<&Route>) -> StoreResult<Vec<QueuedNotice>>;
    /// The queued notices on `topic` that are due after `instant`.
    fn delayed_notices(
        &mut self,
        topic: &str,
        instant: Timestamp,
    ) -> StoreResult<Vec<QueuedNotice>>;
    fn first_due(&mut self, route: &Route) -> StoreResult<Option<Timestamp>>;
    fn delete_notice(&mut self, id: i64) -> StoreResult<()>;

    fn channel(&mut self, route: &Route) -> StoreResult<Channel>;
    fn set_channel(&mut self, route: &Route, channel: &Channel) -> StoreResult<()>;

    fn streak(&mut self, topic: &str) -> StoreResult<Option<Streak>>;
    fn set_streak(&mut self, topic: &str, streak: &Streak) -> StoreResult<()>;

    /// Deletes the queued notices and streaks whose latest notice was due before `instant`.
    fn delete_notices_before(&mut self, instant: Timestamp) -> StoreResult<()>;
}
