//! Any process that finds a run without an owner records its end, or releases it. No run is ended
//! for its age, because a sleeping laptop is not a dead one.

use std::time::Duration;

use super::ending;
use crate::fleet::hosts;
use crate::model::cause::{Cause, Effect, Loss, Reason};
use crate::model::clock::between;
use crate::model::end::Report;
use crate::model::error::CoreResult;
use crate::model::error::StoreResult;
use crate::model::job::EndRules;
use crate::model::policy::Policy;
use crate::model::process::{Liveness, ProcessId};
use crate::model::run::{Origin, Outcome, Run};
use crate::ports::locks::Lock;
use crate::ports::records::Held;
use crate::ports::transaction::{Machine, Transaction};
use crate::write_path::transact;

/// How often a waiting supervisor shows that it is there.
pub const HEARTBEAT: Duration = Duration::from_secs(10);
/// Longer than `only_if`, or `verify` with its default limit, may keep a supervisor busy.
const SILENCE: Duration = Duration::from_secs(80);

/// Whether a waiting supervisor has missed two heartbeats.
fn has_missed_heartbeats(txn: &Transaction<'_>, run: &Run) -> bool {
    between(run.heard_at, txn.now) > txn.machine.poll_intervals().waiter + 2 * HEARTBEAT
}

fn is_silent(txn: &Transaction<'_>, run: &Run) -> bool {
    let longer_verify = run.end_rules.verify_timeout.saturating_sub(EndRules::CHECK_LIMIT);
    between(run.heard_at, txn.now) > silence(txn) + longer_verify
}

fn silence(txn: &Transaction<'_>) -> Duration {
    SILENCE.max(2 * txn.machine.poll_intervals().waiter + HEARTBEAT)
}

/// Whether a waiting run's supervisor has stopped, as after Ctrl-Z. It then blocks nobody, and goes
/// through every gate again if it continues.
pub fn is_stalled(txn: &Transaction<'_>, run: &Run) -> bool {
    let is_suspended = |supervisor| txn.is_here(run) && txn.machine.is_suspended(supervisor);
    run.outcome == Outcome::Pending
        && run.supervisor.as_ref().is_some_and(|it| is_suspended(it) || is_silent(txn, run))
}

/// Whether this process can neither see a started run of its own host, nor tell that it has ended.
pub fn is_out_of_sight(txn: &Transaction<'_>, run: &Run) -> bool {
    match run.supervisor.as_ref().map(|supervisor| txn.machine.liveness(supervisor)) {
        Some(Liveness::Dead) => job_liveness(txn, run) == Liveness::Unknown,
        liveness => liveness == Some(Liveness::Unknown),
    }
}

fn job_liveness(txn: &Transaction<'_>, run: &Run) -> Liveness {
    let job = run.process.as_ref().filter(|_| run.exit_code.is_none());
    job.map_or(Liveness::Dead, |job| txn.machine.job_liveness(job))
}

enum Need {
    /// The daemon that holds it is gone, or has stopped.
    Release(ProcessId),
    /// It is pending, and its supervisor is gone.
    Abandoned,
    /// Its supervisor lives but has stopped, as after Ctrl-Z, and must not hold up the line.
    Stalled,
    /// Its supervisor and its job are both gone.
    Dead,
    /// Its job has no supervisor, and is past its timeout.
    Overdue(ProcessId),
}

fn need(txn: &mut Transaction<'_>, run: &Run) -> StoreResult<Option<Need>> {
    let Some(daemon) = &run.daemon else { return Ok(need_of_supervised(txn, run)) };
    let is_gone = match txn.is_here(run) {
        true if *daemon == txn.me().process => false,
        true => txn.machine.liveness(daemon) == Liveness::Dead || txn.machine.is_suspended(daemon),
        false => between(hosts::host_of(run, &txn.tx.hosts()?).heard_at, txn.now) > silence(txn),
    };
    Ok(is_gone.then(|| Need::Release(daemon.clone())))
}

fn need_of_supervised(txn: &Transaction<'_>, run: &Run) -> Option<Need> {
    let supervisor = run.supervisor.as_ref().filter(|_| run.is_open())?;
    let is_here = txn.is_here(run);
    let is_dead = is_here && txn.machine.liveness(supervisor) == Liveness::Dead;
    if run.outcome == Outcome::Pending {
        if is_dead || !is_here && is_silent(txn, run) {
            return Some(Need::Abandoned);
        }
        // It keeps its ticket, so a short silence is enough to let the next in line go first.
        let is_in_the_way =
            run.pool.is_some() && (has_missed_heartbeats(txn, run) || is_stalled(txn, run));
        return is_in_the_way.then_some(Need::Stalled);
    }
    match is_dead.then(|| job_liveness(txn, run))? {
        Liveness::Alive => {
            let is_late = run.timeout_at.is_some_and(|limit| limit <= txn.machine.reading().awake);
            run.process.clone().filter(|_| is_late).map(Need::Overdue)
        }
        Liveness::Dead => Some(Need::Dead),
        Liveness::Unknown => None,
    }
}

/// Those of `runs` that need recovery.
pub fn in_need(txn: &mut Transaction<'_>, runs: &[Run]) -> StoreResult<Vec<Run>> {
    let found = runs.iter().map(|run| Ok(need(txn, run)?.map(|_| run.clone())));
    found.filter_map(Result::transpose).collect()
}

/// The runs that need recovery. Of those that one daemon holds, the first stands for all.
pub fn unattended(txn: &mut Transaction<'_>) -> StoreResult<Vec<Run>> {
    let owned = [txn.tx.supervised_runs(None)?, txn.tx.first_held_by_each_daemon()?].concat();
    in_need(txn, &owned)
}

/// The locks under which a stored run may be changed.
pub fn locks(run: &Run) -> Vec<Lock> {
    [Some(Lock::Job(run.job.clone())), run.pool.clone().map(Lock::Pool)]
        .into_iter()
        .flatten()
        .collect()
}

/// Recovers a run, if it still needs that. Gives the job's process if the caller must end it.
pub fn recover(
    machine: &dyn Machine,
    policy: &Policy,
    seen: &Run,
) -> CoreResult<Option<ProcessId>> {
    transact(machine, policy, &locks(seen), |txn| recover_in(txn, seen))
}

pub fn recover_in(txn: &mut Transaction<'_>, seen: &Run) -> CoreResult<Option<ProcessId>> {
    let Some(mut run) = txn.tx.run(seen.id)? else { return Ok(None) };
    match need(txn, &run)? {
        None => {}
        Some(Need::Release(daemon)) => {
            txn.tx.release_held(Held::By(&daemon))?;
            txn.wake_daemon();
        }
        Some(Need::Abandoned) => abandon(txn, &mut run)?,
        Some(Need::Stalled) => {
            run.leave_line();
            txn.save(&mut run)?;
        }
        Some(Need::Overdue(job)) => {
            run.mark_ending(Reason::Timeout);
            txn.save(&mut run)?;
            return Ok(Some(job));
        }
        Some(Need::Dead) => end_dead_run(txn, &mut run)?,
    }
    Ok(None)
}

fn abandon(txn: &mut Transaction<'_>, run: &mut Run) -> CoreResult<()> {
    if run.origin == Origin::Manual {
        let report = Report::unstarted(Outcome::Interrupted, Cause::LostBeforeStart);
        return ending::record(txn, run, &report).map(drop);
    }
    run.note(txn.now, Cause::LostBeforeStart.to_string());
    Ok(hand_back(txn, run)?)
}

/// Takes a pending run from its supervisor, and leaves it owed for a daemon to take.
pub fn hand_back(txn: &mut Transaction<'_>, run: &mut Run) -> StoreResult<()> {
    let before = run.clone();
    run.release();
    txn.save(run)?;
    txn.wake_owner(&before);
    txn.wake_those_behind(&before)
}

/// Takes back a start whose job certainly never began.
pub(super) fn undo_start(txn: &mut Transaction<'_>, run: &mut Run) -> CoreResult<()> {
    ending::apply_effect(
        txn,
        run,
        Effect::NothingHappened,
        &format!("run {} never began", run.id),
    )?;
    run.undo_start()?;
    Ok(txn.save(run)?)
}

fn end_dead_run(txn: &mut Transaction<'_>, run: &mut Run) -> CoreResult<()> {
    if let Some(kept) = txn.machine.kept_report(run)? {
        return ending::record(txn, run, &kept).map(drop);
    }
    let same_boot = run.supervisor.as_ref().is_some_and(|it| txn.me().process.is_of_same_boot(it));
    // A job begins only once its process is recorded, and only a power cut loses that record.
    if same_boot && run.process.is_none() {
        undo_start(txn, run)?;
        return abandon(txn, run);
    }
    let loss = match run.reason {
        Some(Reason::Timeout) => Loss::OrphanTimedOut,
        Some(Reason::Stopped) => Loss::StoppedByHand,
        _ if run.exit_code.is_some() => Loss::InVerify,
        _ if same_boot => Loss::SupervisorKilled,
        _ => Loss::MachineDown,
    };
    let report = Report::lost(run, loss).with_stream(txn.machine.logged_stream(run).map(Box::new));
    ending::record(txn, run, &report).map(drop)
}
