//! The rows of notices.

use jiff::Timestamp;

use crate::model::error::StoreResult;
use crate::model::notice::Channel;
use crate::model::notice::Notice;
use crate::model::notice::QueuedNotice;
use crate::model::notice::Route;
use crate::model::notice::Streak;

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
