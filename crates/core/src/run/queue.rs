//! Adds, finds and cancels queued runs.
//!
//! A queued run is a pending run like any other. Its slot is unique, is shared by
//! its later attempts, and gives its place in the job's queue.

use jiff::Timestamp;

use super::admission::{self, Next};
use super::ending;
use super::gates::Query;
use crate::model::cause::{Cause, RunId, Wait};
use crate::model::clock::after;
use crate::model::duration::{DAY, SECOND};
use crate::model::end::{self, Report};
use crate::model::error::{CoreResult, StoreResult};
use crate::model::input::InputError;
use crate::model::job::Job;
use crate::model::name::{CardId, JobName, QueueId};
use crate::model::queue::{MOST_GENERATIONS, MOST_OPEN_RUNS, Queued, RequestId};
use crate::model::run::{Origin, Outcome, Run};
use crate::model::schedule::Slot;
use crate::ports::records::Filter;
use crate::ports::transaction::Transaction;

/// The smallest step of the store's clock.
const TICK: std::time::Duration = std::time::Duration::from_micros(1);

#[derive(Clone, Debug, Default)]
pub struct Addition {
    /// `None` for now.
    pub at: Option<Timestamp>,
    pub id: Option<QueueId>,
    pub only_card: Option<CardId>,
    pub request: Option<RequestId>,
    /// 0 unless a run queues it.
    pub generation: u32,
    pub forced: bool,
}

#[derive(Clone, Debug)]
pub enum Added {
    New(Run),
    /// The job has a run with that id, so nothing was added.
    Existing(Run),
}

/// The caller holds the job's lock.
pub fn add(txn: &mut Transaction<'_>, job: &Job, addition: &Addition) -> CoreResult<Added> {
    if let Some(id) = &addition.id
        && let Some(run) = txn.tx.run_with_queue_id(&job.name, id)?
    {
        return Ok(Added::Existing(run));
    }
    let mut run = new_run(txn, job, addition)?;
    txn.save(&mut run)?;
    Ok(Added::New(run))
}

/// The run that [`add`] would store. It only reads.
pub fn new_run(txn: &mut Transaction<'_>, job: &Job, addition: &Addition) -> CoreResult<Run> {
    require_room(txn, job, addition)?;
    let (now, Addition { at, id, only_card, request, generation, forced }) =
        (txn.now, addition.clone());
    let slot = Slot { at: free_slot(txn, at)?, due: at.unwrap_or(now) };
    let (local_slot, host) = (job.zone().civil(slot.due), txn.me().host.clone());
    let mut run = Run {
        queued: Some(Queued { is_timed: at.is_some(), id, only_card, request }.into()),
        generation,
        forced,
        heard_at: now,
        ..Run::pending(job.name.clone(), Origin::Queue, slot, local_slot, host)
    };
    if slot.due > now {
        run.wait_for(now, Wait::Time(job.zone().civil(slot.due)), None);
    }
    Ok(run)
}

fn require_room(txn: &mut Transaction<'_>, job: &Job, addition: &Addition) -> CoreResult<()> {
    let refuse = |message: String, hint| Err(InputError::new(message).with_hint(hint).into());
    let host = &txn.me().host;
    if !job.runs_on(host) {
        return refuse(
            format!(
                "a run stays on the host that queues it, and {} may not run on {host}",
                job.name
            ),
            "queue it on one of the job's `hosts`",
        );
    }
    if addition.generation > MOST_GENERATIONS {
        return refuse(
            format!("runs have queued runs for {MOST_GENERATIONS} generations, which is the limit"),
            "for work that repeats, give the job a `schedule` or `retries`",
        );
    }
    if txn.tx.has_open_queued_runs(MOST_OPEN_RUNS)? {
        return refuse(
            "the queue holds 100,000 open runs, which is the limit".into(),
            "let some end, or take some out with `offpeak queue cancel`",
        );
    }
    Ok(())
}

/// An instant just after `at`, or after now, that no other run has as its slot. That includes other
/// jobs' runs, because a follower's run takes the slot of its leader's.
fn free_slot(txn: &mut Transaction<'_>, at: Option<Timestamp>) -> StoreResult<Timestamp> {
    let from = match at {
        Some(at) => at,
        // The clock may have been set back since the last was added.
        None => txn.tx.last_untimed_slot(after(txn.now, DAY))?.unwrap_or(txn.now).max(txn.now),
    };
    let nearby =
        Filter { from: Some(from), through: Some(after(from, SECOND)), ..Filter::default() };
    Ok(after(txn.tx.latest_run(nearby)?.map_or(from, |taken| taken.slot), TICK))
}

/// What the daemon would do with a queued run now. It only reads.
pub fn outlook(txn: &mut Transaction<'_>, job: &Job, run: &Run) -> CoreResult<Next> {
    admission::decide(&mut Query::new(txn, job, run, &run.progress))
}

/// Whether the queue's commands act on `run`: `queue add` or `retry --queue` made it.
pub fn includes(run: &Run) -> bool {
    matches!(run.origin, Origin::Queue | Origin::Retry)
}

/// The open runs in the queue, of one job or of all, in their order.
pub fn open_runs(txn: &mut Transaction<'_>, job: Option<&JobName>) -> StoreResult<Vec<Run>> {
    let mut runs = txn.tx.open_runs(job)?;
    runs.retain(includes);
    runs.sort_by_cached_key(|run| (run.slot, run.id));
    Ok(runs)
}

/// The queued run with this number. Any other number is an error.
pub fn find(txn: &mut Transaction<'_>, id: RunId) -> CoreResult<Run> {
    let message = match txn.tx.run(id)? {
        Some(run) if includes(&run) => return Ok(run),
        Some(run) => format!("run {id} of {} was not queued", run.job),
        None => format!("there is no run {id}"),
    };
    Err(InputError::new(message).with_hint("`offpeak queue list` shows the numbers").into())
}

/// Every run at the slot of a queued one, oldest first: its attempts, and one for each card.
#[derive(Clone, Debug)]
pub struct Attempts(Vec<Run>);

impl Attempts {
    pub fn of(txn: &mut Transaction<'_>, run: &Run) -> StoreResult<Self> {
        // Its job may have been renamed since it was read.
        let run = txn.tx.run(run.id)?.unwrap_or_else(|| run.clone());
        let mut runs = txn.tx.runs(&Filter::slot(&run.job, run.slot))?;
        runs.retain(|other| other.is_same_work(&run));
        Ok(Self(if runs.is_empty() { vec![run] } else { runs }))
    }

    pub fn latest(&self) -> &Run {
        self.0.last().expect("it holds at least the run that was asked about")
    }

    pub fn have_succeeded(&self) -> bool {
        let latest = self.latest();
        // A success from before `retry --force` is not that of the retry.
        let asked_from = latest.retrying.by_hand.filter(|_| latest.cause != Some(Cause::SlotDone));
        let is_a_success =
            |run: &Run| run.outcome == Outcome::Succeeded && Some(run.attempt) >= asked_from;
        !latest.is_open()
            && latest.cause != Some(Cause::Cancelled)
            && self.0.iter().any(is_a_success)
            && end::exit_status(&self.0, 1, false) == 0
    }
}

/// Ends the attempt at a queued run that has not started, if there is one, and gives the latest
/// attempt. The caller holds the job's lock.
pub fn cancel(txn: &mut Transaction<'_>, run: &Run) -> CoreResult<Run> {
    let mut latest = Attempts::of(txn, run)?.latest().clone();
    if latest.outcome == Outcome::Pending {
        ending::record(txn, &mut latest, &Report::unstarted(Outcome::Skipped, Cause::Cancelled))?;
    }
    Ok(latest)
}
