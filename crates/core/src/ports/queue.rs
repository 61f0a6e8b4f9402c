//! The reads that the queue adds to those of runs. None but the lists grow with the queue.

use jiff::Timestamp;

use crate::model::cause::{Reason, RunId};
use crate::model::error::StoreResult;
use crate::model::name::{HostName, JobName, QueueId};
use crate::model::queue::RequestId;
use crate::model::run::Run;

/// Which of a job's earlier queued runs count as ahead of another.
#[derive(Clone, Copy, Debug)]
pub struct Ahead<'a> {
    pub job: &'a JobName,
    /// Those with an earlier slot, whose time has come by `now`.
    pub of_slot: Timestamp,
    pub now: Timestamp,
    /// Leaves out those that are running, or wait for a later attempt.
    pub only_ready: bool,
    /// In a shared store, leaves out the runs of other hosts that no process there has.
    pub host: Option<&'a HostName>,
}

pub trait QueueRecords {
    /// The open queued runs of one job or of all, by slot.
    fn open_queued_runs(&mut self, job: Option<&JobName>) -> StoreResult<Vec<Run>>;
    /// The queued runs with a number above `id`, whether open or not, by number.
    fn queued_runs_since(&mut self, id: RunId) -> StoreResult<Vec<Run>>;
    /// The queued runs whose last attempt ended with no success and has no `ack`, by number. Those
    /// with one of the reasons `except` are left out, unless it is a retry that never started.
    fn unsuccessful_queued_runs(&mut self, except: &[Reason]) -> StoreResult<Vec<Run>>;
    /// The latest slot up to `through` among the open queued runs that were given no time.
    fn last_untimed_slot(&mut self, through: Timestamp) -> StoreResult<Option<Timestamp>>;
    fn nearest_queued_run(&mut self, ahead: Ahead<'_>) -> StoreResult<Option<Run>>;
    /// The first attempt at the run that was queued with this `--id`.
    fn run_with_queue_id(&mut self, job: &JobName, id: &QueueId) -> StoreResult<Option<Run>>;
    /// Whether at least `count` queued runs are open.
    fn has_open_queued_runs(&mut self, count: u64) -> StoreResult<bool>;
    /// Whether any run, open or not, names this request.
    fn is_request_used(&mut self, request: &RequestId) -> StoreResult<bool>;
}
