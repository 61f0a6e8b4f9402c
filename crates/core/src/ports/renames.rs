//! Moving a job's rows to another name, and the record of that.

use crate::model::error::StoreResult;
use crate::model::name::JobName;
use crate::model::rename::Rename;

pub trait Renames {
    fn renames(&mut self) -> StoreResult<Vec<Rename>>;

    /// The name to which the rows of `old` were moved, if they were.
    fn renamed_to(&mut self, old: &JobName) -> StoreResult<Option<JobName>>;

    /// Records a rename. Earlier renames to its old name now lead to its new one, and any from its
    /// new name is deleted.
    fn add_rename(&mut self, rename: &Rename) -> StoreResult<()>;

    fn delete_rename(&mut self, old: &JobName) -> StoreResult<()>;

    /// Gives every row of `old` the name `new`. Where only one of two rows can stay, it is that of `old`.
    fn move_rows(&mut self, old: &JobName, new: &JobName) -> StoreResult<()>;

    /// The same for the streak and the queued notices of a topic.
    fn move_topic(&mut self, old: &str, new: &str) -> StoreResult<()>;
}
