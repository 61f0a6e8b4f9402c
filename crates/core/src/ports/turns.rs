//! The rows by which jobs of equal priority take turns.

use std::collections::BTreeMap;

use crate::model::error::StoreResult;
use crate::model::name::JobName;
use crate::model::turn::Turn;

/// The store implements this on its transaction.
pub trait Turns {
    /// That of one job, or those of all.
    fn turns(&mut self, job: Option<&JobName>) -> StoreResult<BTreeMap<JobName, Turn>>;
    fn set_turn(&mut self, job: &JobName, turn: &Turn) -> StoreResult<()>;
}
