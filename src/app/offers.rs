//! What can be done to a run or a job now. Each offer comes with a mark of the state that it was
//! made in, so that a front end can refuse it once that state has passed.

use std::collections::{HashSet, VecDeque};

use jiff::Timestamp;
use offpeak_core::model::agent_run::FailureKind;
use offpeak_core::model::cause::RunId;
use offpeak_core::model::chain::Follower;
use offpeak_core::model::error::CoreResult;
use offpeak_core::model::job::{Command, Job};
use offpeak_core::model::name::JobName;
use offpeak_core::model::period::Unit;
use offpeak_core::model::run::{Outcome, Run};
use offpeak_core::ports::records::{Filter, Pause};
use offpeak_core::ports::transaction::Transaction;
use offpeak_core::report::Scene;
use offpeak_core::run::control;
use offpeak_core::run::redo::{self, Request};

/// The newest run at the slot that a retry of `run` would redo.
pub fn last_attempt(txn: &mut Transaction<'_>, run: &Run) -> CoreResult<RunId> {
    let attempts = txn.tx.runs(&Filter::slot(&run.job, run.last_slot))?;
    Ok(attempts.iter().map(|attempt| attempt.id).fold(run.id, RunId::max))
}

/// The job's latest run that is due.
pub fn last_run(txn: &mut Transaction<'_>, job: &JobName) -> CoreResult<Option<RunId>> {
    let so_far = Filter { through: Some(txn.now), ..Filter::job(job) };
    Ok(txn.tx.latest_run(so_far)?.map(|run| run.id))
}

/// When the job's own latest pause began, whether or not it has ended.
pub fn last_pause(txn: &mut Transaction<'_>, job: &JobName) -> CoreResult<Option<Timestamp>> {
    let own = control::pauses_of(txn, job)?.into_iter().filter(|pause| pause.job.is_some());
    Ok(own.map(|pause| pause.since).max())
}

/// The pause in force of exactly this job, or with `None`, that of every job.
pub fn pause(txn: &mut Transaction<'_>, job: Option<&JobName>) -> CoreResult<Option<Pause>> {
    let mut pauses = txn.tx.pauses()?.into_iter();
    Ok(pauses.find(|pause| pause.job.as_ref() == job && pause.is_in_force(txn.now)))
}

/// The pause that keeps the job from starting. That of every job has to be lifted first.
pub fn pause_over(txn: &mut Transaction<'_>, job: &JobName) -> CoreResult<Option<Pause>> {
    Ok(pause(txn, None)?.or(pause(txn, Some(job))?))
}

/// Whether the run met a bad login, and its agent has not been served since.
pub fn holds_agent(txn: &mut Transaction<'_>, id: RunId) -> CoreResult<bool> {
    let mut refusals = txn.tx.agent_states()?.into_values().filter_map(|state| state.refusal);
    Ok(refusals.any(|refusal| refusal.run == id && refusal.failure.kind == FailureKind::Auth))
}

/// Whether the job has a run that is running, or is due and waits.
pub fn is_busy(txn: &mut Transaction<'_>, job: &JobName) -> CoreResult<bool> {
    let outcomes = vec![Outcome::Pending, Outcome::Running];
    let open = Filter { outcomes, through: Some(txn.now), ..Filter::job(job) };
    Ok(txn.tx.latest_run(open)?.is_some())
}

/// The first job with a `once_per` among this one and all that run after it. A queued run and its
/// followers neither obey that rule nor count for it.
pub fn once_per(scene: &Scene<'_>, name: &JobName) -> Option<(JobName, Unit)> {
    let (mut ahead, mut seen) = (VecDeque::from([name]), HashSet::new());
    while let Some(name) = ahead.pop_front() {
        let Some(job) = scene.job(name).filter(|_| seen.insert(name)) else { continue };
        if let Some(unit) = job.once_per {
            return Some((name.clone(), unit));
        }
        ahead.extend(job.followers.iter().map(Follower::name));
    }
    None
}

/// The job as far as a retry reads it. `None` if only the run's caller had its command.
fn job_of(scene: &Scene<'_>, run: &Run) -> Option<Job> {
    let unwritten = || Job::new(run.job.clone(), Command::Argv(Vec::new()), scene.zone.clone());
    scene.job(&run.job).cloned().or_else(|| run.request().map(|_| unwritten()))
}

/// Whether `retry --queue` would make a new attempt at the run's slot.
pub fn can_retry(txn: &mut Transaction<'_>, scene: &Scene<'_>, run: &Run) -> CoreResult<bool> {
    let Some(job) = job_of(scene, run) else { return Ok(false) };
    let attempt = redo::preview(txn, &job, Request { run: Some(run.id), force: false })?;
    Ok(attempt.is_ok_and(|attempt| attempt.id == Run::UNSAVED))
}

/// Whether it can be retried, and its work is still to be done.
pub fn needs_retry(txn: &mut Transaction<'_>, scene: &Scene<'_>, run: &Run) -> CoreResult<bool> {
    job_of(scene, run).map_or(Ok(false), |job| redo::is_worth_redoing(txn, &job, run))
}
