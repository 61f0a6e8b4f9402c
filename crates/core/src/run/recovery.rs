//! Any process that finds a run without an owner records its end, or releases it. No run is ended
//! for its age, because a sleeping laptop is not a dead one.

use std::time::Duration;

use super::end::Report;
use super::{Cause, Effect, Loss, Origin, Outcome, Reason, Run, ending};
use crate::clock::between;
use crate::fleet::hosts;
use crate::policy::Policy;
use crate::process::{Liveness, ProcessId};
use crate::quota::QuotaResult;
use crate::records::Held;
use crate::store::{Lock, StoreResult};
use crate::turn::{Machine, Turn, take_turn};

/// How often a waiting supervisor shows that it is there.
pub const HEARTBEAT: Duration = Duration::from_secs(10);
/// Longer than `only_if` or `verify` may keep a supervisor busy.
const SILENCE: Duration = Duration::from_secs(80);

/// Whether a waiting supervisor has missed two heartbeats.
fn has_missed_heartbeats(turn: &Turn<'_>, run: &Run) -> bool {
    between(run.heard_at, turn.now) > turn.machine.rounds().waiter + 2 * HEARTBEAT
}

fn is_silent(turn: &Turn<'_>, run: &Run) -> bool {
    between(run.heard_at, turn.now) > silence(turn)
}

fn silence(turn: &Turn<'_>) -> Duration {
    SILENCE.max(2 * turn.machine.rounds().waiter + HEARTBEAT)
}

/// Whether a waiting run's supervisor has stopped, as after Ctrl-Z. It then blocks nobody, and goes
/// through every gate again if it continues.
pub fn is_stalled(turn: &Turn<'_>, run: &Run) -> bool {
    let is_suspended = |supervisor| turn.is_here(run) && turn.machine.is_suspended(supervisor);
    run.outcome == Outcome::Pending
        && run.supervisor.as_ref().is_some_and(|it| is_suspended(it) || is_silent(turn, run))
}

/// Whether this process can neither see a started run of its own host, nor tell that it has ended.
pub fn is_out_of_sight(turn: &Turn<'_>, run: &Run) -> bool {
    match run.supervisor.as_ref().map(|supervisor| turn.machine.liveness(supervisor)) {
        Some(Liveness::Dead) => job_liveness(turn, run) == Liveness::Unknown,
        liveness => liveness == Some(Liveness::Unknown),
    }
}

fn job_liveness(turn: &Turn<'_>, run: &Run) -> Liveness {
    let job = run.process.as_ref().filter(|_| run.exit_code.is_none());
    job.map_or(Liveness::Dead, |job| turn.machine.job_liveness(job))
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

fn need(turn: &mut Turn<'_>, run: &Run) -> StoreResult<Option<Need>> {
    let Some(daemon) = &run.daemon else { return Ok(need_of_supervised(turn, run)) };
    let is_gone = match turn.is_here(run) {
        true if *daemon == turn.me().process => false,
        true => {
            turn.machine.liveness(daemon) == Liveness::Dead || turn.machine.is_suspended(daemon)
        }
        false => between(hosts::host_of(run, &turn.tx.hosts()?).heard_at, turn.now) > silence(turn),
    };
    Ok(is_gone.then(|| Need::Release(daemon.clone())))
}

fn need_of_supervised(turn: &Turn<'_>, run: &Run) -> Option<Need> {
    let supervisor = run.supervisor.as_ref().filter(|_| run.is_open())?;
    let is_here = turn.is_here(run);
    let is_dead = is_here && turn.machine.liveness(supervisor) == Liveness::Dead;
    if run.outcome == Outcome::Pending {
        if is_dead || !is_here && is_silent(turn, run) {
            return Some(Need::Abandoned);
        }
        // It keeps its ticket, so a short silence is enough to let the next in line go first.
        let is_in_the_way =
            run.pool.is_some() && (has_missed_heartbeats(turn, run) || is_stalled(turn, run));
        return is_in_the_way.then_some(Need::Stalled);
    }
    match is_dead.then(|| job_liveness(turn, run))? {
        Liveness::Alive => {
            let is_late = run.timeout_at.is_some_and(|limit| limit <= turn.machine.reading().awake);
            run.process.clone().filter(|_| is_late).map(Need::Overdue)
        }
        Liveness::Dead => Some(Need::Dead),
        Liveness::Unknown => None,
    }
}

/// Those of `runs` that need recovery.
pub fn in_need(turn: &mut Turn<'_>, runs: &[Run]) -> StoreResult<Vec<Run>> {
    let found = runs.iter().map(|run| Ok(need(turn, run)?.map(|_| run.clone())));
    found.filter_map(Result::transpose).collect()
}

/// The runs that need recovery. Of those that one daemon holds, the first stands for all.
pub fn unattended(turn: &mut Turn<'_>) -> StoreResult<Vec<Run>> {
    let owned = [turn.tx.supervised_runs(None)?, turn.tx.first_held_by_each_daemon()?].concat();
    in_need(turn, &owned)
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
) -> QuotaResult<Option<ProcessId>> {
    take_turn(machine, policy, &locks(seen), |turn| recover_in(turn, seen))
}

pub fn recover_in(turn: &mut Turn<'_>, seen: &Run) -> QuotaResult<Option<ProcessId>> {
    let Some(mut run) = turn.tx.run(seen.id)? else { return Ok(None) };
    match need(turn, &run)? {
        None => {}
        Some(Need::Release(daemon)) => {
            turn.tx.release_held(Held::By(&daemon))?;
            turn.wake_daemon();
        }
        Some(Need::Abandoned) => abandon(turn, &mut run)?,
        Some(Need::Stalled) => {
            run.leave_line();
            turn.save(&mut run)?;
        }
        Some(Need::Overdue(job)) => {
            run.mark_ending(Reason::Timeout);
            turn.save(&mut run)?;
            return Ok(Some(job));
        }
        Some(Need::Dead) => end_dead_run(turn, &mut run)?,
    }
    Ok(None)
}

fn abandon(turn: &mut Turn<'_>, run: &mut Run) -> QuotaResult<()> {
    if run.origin == Origin::Manual {
        let report = Report::unstarted(Outcome::Interrupted, Cause::LostBeforeStart);
        return ending::record(turn, run, &report).map(drop);
    }
    run.note(turn.now, Cause::LostBeforeStart.to_string());
    Ok(hand_back(turn, run)?)
}

/// Takes a pending run from its supervisor, and leaves it owed for a daemon to take.
pub fn hand_back(turn: &mut Turn<'_>, run: &mut Run) -> StoreResult<()> {
    let before = run.clone();
    run.release();
    turn.save(run)?;
    turn.wake_owner(&before);
    turn.wake_those_behind(&before)
}

/// Takes back a start whose job certainly never began.
pub(super) fn undo_start(turn: &mut Turn<'_>, run: &mut Run) -> QuotaResult<()> {
    ending::apply_effect(
        turn,
        run,
        Effect::NothingHappened,
        &format!("run {} never began", run.id),
    )?;
    run.undo_start()?;
    Ok(turn.save(run)?)
}

fn end_dead_run(turn: &mut Turn<'_>, run: &mut Run) -> QuotaResult<()> {
    if let Some(kept) = turn.machine.kept_report(run)? {
        return ending::record(turn, run, &kept).map(drop);
    }
    let same_boot = run.supervisor.as_ref().is_some_and(|it| turn.me().process.is_of_same_boot(it));
    // A job begins only once its process is recorded, and only a power cut loses that record.
    if same_boot && run.process.is_none() {
        undo_start(turn, run)?;
        return abandon(turn, run);
    }
    let loss = match run.reason {
        Some(Reason::Timeout) => Loss::OrphanTimedOut,
        Some(Reason::Stopped) => Loss::StoppedByHand,
        _ if run.exit_code.is_some() => Loss::InVerify,
        _ if same_boot => Loss::SupervisorKilled,
        _ => Loss::MachineDown,
    };
    let report = Report::lost(run, loss);
    ending::record(turn, run, &report).map(drop)
}
