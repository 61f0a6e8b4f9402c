//! The successes that each join has collected towards its next run.

use jiff::Timestamp;

use crate::model::chain::JoinMark;
use crate::model::error::StoreResult;
use crate::model::name::JobName;

pub trait Joins {
    /// Oldest first.
    fn join_marks(&mut self, join: &JobName) -> StoreResult<Vec<JoinMark>>;
    /// Replaces any earlier mark of the same leader.
    fn set_join_mark(&mut self, join: &JobName, mark: &JoinMark) -> StoreResult<()>;
    /// Deletes all of a join's marks, or those that were made up to an instant.
    fn delete_join_marks(&mut self, join: &JobName, through: Option<Timestamp>) -> StoreResult<()>;
    fn joins_with_marks(&mut self) -> StoreResult<Vec<JobName>>;
}
