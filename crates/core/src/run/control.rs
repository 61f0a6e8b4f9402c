//! What a person can do to runs: pause, resume, stop and release.

use jiff::Timestamp;

use super::attempts::{attempt_before, attempts_at};
use super::{ending, recovery};
use crate::fleet::hosts;
use crate::model::cause::{Cause, Loss, Reason, RunId};
use crate::model::clock::between;
use crate::model::duration::rough;
use crate::model::end::Report;
use crate::model::error::CoreResult;
use crate::model::error::StoreResult;
use crate::model::input::InputError;
use crate::model::name::JobName;
use crate::model::process::ProcessId;
use crate::model::run::{Outcome, Run};
use crate::ports::records::{Held, Pause};
use crate::ports::transaction::Transaction;

/// Pauses one job, or all. Runs that are waiting meet the gates again; running ones go on.
pub fn pause(
    txn: &mut Transaction<'_>,
    job: Option<&JobName>,
    until: Option<Timestamp>,
    note: Option<&str>,
) -> StoreResult<Pause> {
    let pause = Pause { job: job.cloned(), since: txn.now, until, note: note.map(Into::into) };
    for replaced in txn.tx.pauses()?.into_iter().filter(|earlier| earlier.job.as_ref() == job) {
        remember(txn, &replaced)?;
    }
    txn.tx.set_pause(&pause)?;
    for run in txn.tx.supervised_runs(job)?.iter().filter(|run| run.outcome == Outcome::Pending) {
        txn.wake_owner(run);
    }
    // The daemon asks the gates about a run as it takes it.
    txn.tx.release_held(Held::Due { job, by: txn.now })?;
    txn.wake_daemon();
    Ok(pause)
}

/// Lifts one job's pause, or every pause. Gives those that were in force.
pub fn resume(txn: &mut Transaction<'_>, job: Option<&JobName>) -> StoreResult<Vec<Pause>> {
    let mut lifted = txn.tx.pauses()?;
    lifted.retain(|pause| job.is_none() || pause.job.as_ref() == job);
    for pause in &lifted {
        remember(txn, pause)?;
        txn.tx.delete_pause(pause.job.as_ref())?;
    }
    lifted.retain(|pause| pause.is_in_force(txn.now));
    Ok(lifted)
}

/// Keeps a pause that ends now: the daemon may have yet to claim the slots that fell due in it.
fn remember(txn: &mut Transaction<'_>, pause: &Pause) -> StoreResult<()> {
    let until = Some(pause.until.map_or(txn.now, |until| until.min(txn.now)));
    txn.tx.add_past_pause(&Pause { until, ..pause.clone() })
}

/// The pauses of a job that are in force or have been.
pub fn pauses_of(txn: &mut Transaction<'_>, job: &JobName) -> StoreResult<Vec<Pause>> {
    let mut pauses = txn.tx.pauses()?;
    pauses.retain(|pause| pause.is_of(job));
    // One that a clock in the future ended has ended all the same.
    pauses.extend(txn.tx.past_pauses(job)?.into_iter().filter(|pause| !pause.is_in_force(txn.now)));
    Ok(pauses)
}

/// The queued runs whose work was not done, though nobody and no rule of their job turned it down,
/// by number. Each is other work, so only its own retry or an `ack` takes it off this list.
pub fn lost_from_queue(txn: &mut Transaction<'_>) -> StoreResult<Vec<Run>> {
    use Reason::{Cancelled, Done, NoCard, OnlyIf, Stopped};
    const TURNED_DOWN: [Reason; 4] = [Cancelled, Stopped, NoCard, Done];
    let is_lost = |run: &Run| match (run.outcome, run.reason) {
        (Outcome::Succeeded, _) | (Outcome::Skipped, Some(OnlyIf)) => false,
        (_, reason) => run.acked_at.is_none() && reason.is_none_or(|it| !TURNED_DOWN.contains(&it)),
    };
    let mut runs = txn.tx.unsuccessful_queued_runs(&TURNED_DOWN)?;
    for run in &mut runs {
        // Taking back a `retry` leaves the run as it was.
        if run.is_by_hand() && run.reason.is_some_and(Reason::is_by_a_person) {
            let attempts = attempts_at(txn, run)?;
            attempt_before(&attempts, run).inspect(|before| run.clone_from(before));
        }
    }
    runs.retain(is_lost);
    runs.sort_by_key(|run| run.id);
    Ok(runs)
}

/// Notes that a person has seen how a run ended, and with a queued run, the job's earlier ones that
/// were lost. The caller holds the job's lock.
pub fn ack(txn: &mut Transaction<'_>, id: RunId) -> StoreResult<()> {
    let Some(run) = txn.tx.run(id)?.filter(|run| !run.is_open()) else { return Ok(()) };
    let mut seen = if run.queued.is_some() { lost_from_queue(txn)? } else { Vec::new() };
    seen.retain(|earlier| earlier.job == run.job && earlier.id < id);
    seen.push(run);
    seen.iter_mut().try_for_each(|run| {
        run.acked_at = Some(txn.now);
        txn.save(run)
    })
}

/// What is left to do to stop a run.
#[derive(Clone, Debug, PartialEq)]
pub enum Stopping {
    /// It had not started, or nothing of it was left.
    Ended,
    /// Signal this supervisor, which ends the job.
    Signal(ProcessId),
    /// End this job, which has no supervisor.
    EndTree(ProcessId),
    /// Only its own host or container can end it.
    Elsewhere,
}

/// Stops every open run of a job. The caller holds the job's lock.
pub fn stop(txn: &mut Transaction<'_>, job: &JobName) -> CoreResult<Vec<(Run, Stopping)>> {
    txn.tx.open_runs(Some(job))?.into_iter().map(|run| stop_run(txn, run)).collect()
}

/// Stops an open run. The caller holds its job's lock.
pub fn stop_run(txn: &mut Transaction<'_>, mut run: Run) -> CoreResult<(Run, Stopping)> {
    let stopping = match (run.supervisor.clone(), run.process.clone()) {
        _ if run.outcome == Outcome::Pending => Stopping::Ended,
        _ if !txn.is_here(&run) => Stopping::Elsewhere,
        (Some(supervisor), _) if txn.is_supervised(&run) => Stopping::Signal(supervisor),
        (_, Some(process)) if txn.machine.is_alive(&process) => Stopping::EndTree(process),
        _ if recovery::is_out_of_sight(txn, &run) => Stopping::Elsewhere,
        _ => {
            recovery::recover_in(txn, &run)?;
            run = txn.tx.run(run.id)?.unwrap_or(run);
            Stopping::Ended
        }
    };
    if matches!(stopping, Stopping::Signal(_) | Stopping::EndTree(_)) {
        // The process that records its end must know, however the job handles the signal.
        run.mark_ending(Reason::Stopped);
        txn.save(&mut run)?;
    }
    if run.outcome == Outcome::Pending {
        let report =
            Report::unstarted(Outcome::Skipped, Cause::StoppedBeforeStart { signal: None });
        ending::record(txn, &mut run, &report)?;
    }
    Ok((run, stopping))
}

/// Ends a started run whose host cannot. Its work may have been done, so what it spent stays spent
/// and its card becomes `unknown`. `None` if it has ended. The caller holds the run's locks.
pub fn release(
    txn: &mut Transaction<'_>,
    id: RunId,
    even_if_heard: bool,
) -> CoreResult<Option<Run>> {
    let Some(mut run) = txn.tx.run(id)?.filter(|run| run.outcome == Outcome::Running) else {
        return Ok(None);
    };
    if txn.is_here(&run) && recovery::is_out_of_sight(txn, &run) {
        if !even_if_heard {
            let error = InputError::new(format!(
                "run {id} of {} may still be running, in another container",
                run.job
            ));
            return Err(error
                .with_hint("run `offpeak stop` there; if it is gone, add --force")
                .into());
        }
        let report = Report::lost(&run, Loss::ReleasedFromContainer);
        return ending::record(txn, &mut run, &report).map(|_| Some(run));
    }
    if txn.is_here(&run) {
        let error = InputError::new(format!("run {id} of {} is on this host", run.job));
        return Err(error.with_hint(format!("end it with `offpeak stop {}`", run.job)).into());
    }
    let host = hosts::host_of(&run, &txn.tx.hosts()?);
    let silent_for = between(host.heard_at, txn.now);
    if !even_if_heard && !host.is_lost(txn.now) {
        let (job, host, silence) = (&run.job, &run.host, rough(silent_for));
        let error = InputError::new(format!(
            "{job} may still be running: {host} was heard from {silence} ago"
        ));
        let hint = format!("run `offpeak stop {job}` there; if that host is gone, add --force");
        return Err(error.with_hint(hint).into());
    }
    let (from, on) = (run.host.clone(), txn.me().host.clone());
    let report = Report::lost(&run, Loss::Released { from, silent_for, on });
    ending::record(txn, &mut run, &report)?;
    Ok(Some(run))
}
