//! The reads that the digest adds to those of runs.

use jiff::Timestamp;

use crate::model::amount::Usd;
use crate::model::cause::{Reason, RunId};
use crate::model::error::StoreResult;
use crate::model::name::{CardId, JobName};
use crate::model::period::Period;
use crate::model::run::{Outcome, Run};

/// What is needed to count a run.
#[derive(Clone, Debug)]
pub struct Ending {
    pub id: RunId,
    pub job: JobName,
    pub slot: Timestamp,
    pub slots: u64,
    pub attempt: u32,
    pub is_queued: bool,
    pub card: Option<CardId>,
    pub outcome: Outcome,
    pub reason: Option<Reason>,
    pub cost: Option<Usd>,
}

impl From<&Run> for Ending {
    fn from(run: &Run) -> Self {
        Self {
            id: run.id,
            job: run.job.clone(),
            slot: run.slot,
            slots: run.slots,
            attempt: run.attempt,
            is_queued: run.queued.is_some(),
            card: run.card.as_ref().map(|(_, id)| id.clone()),
            outcome: run.outcome,
            reason: run.reason,
            cost: run.result.cost,
        }
    }
}

pub trait Endings {
    /// Visits the runs that ended at or after `since`, the latest first. It reads no other.
    fn each_ending(&mut self, since: Timestamp, visit: &mut dyn FnMut(Ending)) -> StoreResult<()>;
    /// Visits the runs that have a cost and ended in `span`, with their ends, the latest first. It
    /// reads no other.
    fn each_cost(
        &mut self,
        span: Period,
        visit: &mut dyn FnMut(Timestamp, Ending),
    ) -> StoreResult<()>;
    /// In no order.
    fn runs_numbered(&mut self, ids: &[RunId]) -> StoreResult<Vec<Run>>;
}
