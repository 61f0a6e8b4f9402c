//! `offpeak retry`: another attempt at a slot that did not succeed.

use super::attempts::{attempt_before, attempts_at, success_among};
use super::gates::Query;
use crate::model::card::State;
use crate::model::cause::{Cause, Reason, RunId};
use crate::model::error::{CoreResult, StoreResult};
use crate::model::job::Job;
use crate::model::name::{CardId, QuotaRef};
use crate::model::process::ProcessId;
use crate::model::progress::Progress;
use crate::model::run::retrying::TakenOver;
use crate::model::run::{Origin, Outcome, Run};
use crate::ports::ledger::CardQuery;
use crate::ports::records::Filter;
use crate::ports::transaction::Transaction;

/// How many of a job's failures, and of its skips for each reason, are searched for one to redo.
const SEARCHED: u32 = 1000;
const LOSSES: [Outcome; 5] =
    [Outcome::Failed, Outcome::Deferred, Outcome::TimedOut, Outcome::Interrupted, Outcome::Missed];

#[derive(Clone, Copy, Debug, Default)]
pub struct Request {
    /// A run of the slot. `None` for the latest slot that should have succeeded and did not.
    pub run: Option<RunId>,
    /// As for `run --force`. The slot of `run` is then redone even if it has succeeded.
    pub force: bool,
}

/// Why there is no further attempt.
#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    NothingLost,
    NoSuchRun(RunId),
    /// With the run that did the slot's work.
    Succeeded(RunId),
    /// With the slot's run that is running, or waiting at a gate.
    UnderWay(Box<Run>),
    /// The run's card has been posted, or may have been.
    CardSpent {
        quota: QuotaRef,
        id: CardId,
        state: State,
    },
}

pub type Attempt = Result<Run, Refusal>;

/// Stores the attempt as a standalone run of `supervisor`. The caller holds the job's lock.
pub fn here(
    txn: &mut Transaction<'_>,
    job: &Job,
    request: Request,
    supervisor: &ProcessId,
) -> CoreResult<Attempt> {
    let mut attempt = preview(txn, job, request)?;
    if let Ok(run) = &mut attempt {
        let owed = txn.tx.run(run.id)?.filter(|owed| owed.origin != Origin::Manual);
        run.retrying.taken_over = owed.map(|mut owed| {
            owed.hear_from_owner(txn.now);
            let Run { origin, host, not_before, forced, .. } = owed;
            TakenOver { origin, host, not_before, forced }.into()
        });
        txn.wake_owner(run);
        txn.machine.register()?;
        run.adopt(supervisor, &txn.me().host, txn.now);
        txn.save(run)?;
    }
    Ok(attempt)
}

/// The run that [`here`] would store. It only reads.
pub fn preview(txn: &mut Transaction<'_>, job: &Job, request: Request) -> CoreResult<Attempt> {
    Ok(next_attempt(txn, job, request)?.map(|run| Run { origin: Origin::Manual, ..run }))
}

/// Stores the attempt for a daemon to take. The caller holds the job's lock.
pub fn queue(txn: &mut Transaction<'_>, job: &Job, request: Request) -> CoreResult<Attempt> {
    let mut attempt = next_attempt(txn, job, request)?;
    if let Ok(run) = &mut attempt {
        // A queued run goes back to its place in the queue.
        run.origin = if run.queued.is_some() { Origin::Queue } else { Origin::Retry };
        run.release();
        txn.save(run)?;
    }
    Ok(attempt)
}

fn next_attempt(txn: &mut Transaction<'_>, job: &Job, request: Request) -> CoreResult<Attempt> {
    let chosen = match request.run {
        Some(id) => {
            let run = txn.tx.run(id)?.filter(|run| run.job == job.name);
            run.map(|run| of_last_slot(job, run)).ok_or(Refusal::NoSuchRun(id))
        }
        None => latest_loss(txn, job)?.ok_or(Refusal::NothingLost),
    };
    let chosen = match chosen {
        Ok(chosen) => chosen,
        Err(refusal) => return Ok(Err(refusal)),
    };
    let attempts = attempts_at(txn, &chosen)?;
    // Otherwise naming a forced retry that was taken back would redo a success without `--force`.
    let chosen = match attempt_before(&attempts, &chosen) {
        Some(before) if chosen.outcome == Outcome::Skipped && !is_loss(&chosen) => before.clone(),
        _ => chosen,
    };
    if let Some(open) = attempts.iter().find(|run| run.is_open()) {
        return Ok(bring_forward(txn, open).map(|run| Run { forced: request.force, ..run }));
    }
    if let Some(((quota, id), state)) = chosen.card.clone().zip(card_state(txn, &chosen)?)
        && (state == State::Done || state.is_unsettled())
    {
        return Ok(Err(Refusal::CardSpent { quota, id, state }));
    }
    if let Some(success) = success_among(&attempts, &chosen).filter(|_| !request.force) {
        return Ok(Err(Refusal::Succeeded(success.id)));
    }
    let last =
        attempts.iter().filter(|run| run.attempt > chosen.attempt).max_by_key(|run| run.attempt);
    let mut next = last.unwrap_or(&chosen).uncounted_attempt(txn.now);
    (next.host, next.forced) = (txn.me().host.clone(), request.force);
    next.retrying.by_hand = Some(next.attempt);
    next.retrying.resumes = 0;
    next.note(txn.now, format!("redoes run {} ({})", chosen.id, chosen.verdict()));
    Ok(Ok(next))
}

/// An attempt that only waits out its `retry_delay` is the one that was asked for.
fn bring_forward(txn: &Transaction<'_>, open: &Run) -> Attempt {
    if open.reason != Some(Reason::Retry) || open.supervisor.is_some() {
        return Err(Refusal::UnderWay(open.clone().into()));
    }
    let mut run = open.clone();
    run.bring_forward(txn.now);
    run.retrying.by_hand = Some(run.attempt);
    Ok(run)
}

/// A stretch of misses stands for its last slot.
fn of_last_slot(job: &Job, run: Run) -> Run {
    match run.slots {
        1 => run,
        _ => Run {
            slot: run.last_slot,
            due: run.last_slot,
            local_slot: job.zone().civil(run.last_slot),
            ..run
        },
    }
}

fn card_state(txn: &mut Transaction<'_>, run: &Run) -> StoreResult<Option<State>> {
    let Some((quota, id)) = &run.card else { return Ok(None) };
    Ok(txn.tx.cards(quota, CardQuery::Named(id))?.pop().map(|card| card.state))
}

/// Whoever made a standalone call that was skipped has had its answer.
fn is_loss(run: &Run) -> bool {
    match (run.outcome, run.reason) {
        (Outcome::Skipped, Some(Reason::Quota)) => run.origin != Origin::Manual,
        (Outcome::Skipped, Some(Reason::Removed | Reason::Host)) => run.origin == Origin::Queue,
        // It may well have succeeded.
        _ if run.cause == Some(Cause::SlotPruned) => false,
        (outcome, _) => LOSSES.contains(&outcome),
    }
}

fn is_made_up(txn: &mut Transaction<'_>, job: &Job, loss: &Run) -> CoreResult<bool> {
    Ok(success_among(&attempts_at(txn, loss)?, loss).is_some()
        || card_state(txn, loss)?.is_some_and(|it| !it.is_waiting() && !it.is_unsettled())
        || Query::new(txn, job, loss, &Progress::default()).is_done()?)
}

/// Whether the work of `run` is not done, no attempt at it is to come, and `retry` would make one.
pub fn is_worth_redoing(txn: &mut Transaction<'_>, job: &Job, run: &Run) -> CoreResult<bool> {
    let (loss, request) =
        (of_last_slot(job, run.clone()), Request { run: Some(run.id), force: false });
    Ok(is_loss(run)
        && !is_made_up(txn, job, &loss)?
        && next_attempt(txn, job, request)?.is_ok_and(|next| next.id == Run::UNSAVED))
}

/// The latest run that was lost, and whose work is still not done.
fn latest_loss(txn: &mut Transaction<'_>, job: &Job) -> CoreResult<Option<Run>> {
    let so_far =
        Filter { through: Some(txn.now), latest: Some(SEARCHED), ..Filter::job(&job.name) };
    let mut losses = txn.tx.runs(&Filter { outcomes: LOSSES.into(), ..so_far.clone() })?;
    for reason in [Reason::Quota, Reason::Removed, Reason::Host].map(Some) {
        let skipped = Filter { outcomes: vec![Outcome::Skipped], reason, ..so_far.clone() };
        losses.extend(txn.tx.runs(&skipped)?);
    }
    losses.retain(is_loss);
    losses.sort_by_key(|run| (run.last_slot, run.id));
    for loss in losses.into_iter().rev().map(|run| of_last_slot(job, run)) {
        if !is_made_up(txn, job, &loss)? {
            return Ok(Some(loss));
        }
    }
    Ok(None)
}
