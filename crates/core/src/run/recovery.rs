//! Runs whose supervisor is gone. Whoever finds one sees to it; no run is ever rescued by its age,
//! because a sleeping laptop is not a dead one.

use std::time::Duration;

use super::ending::{self, Effect, Report};
use super::{Origin, Outcome, Reason, Run};
use crate::clock::between;
use crate::policy::Policy;
use crate::process::{Liveness, ProcessId};
use crate::quota::QuotaResult;
use crate::store::Lock;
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
    between(run.heard_at, turn.now) > SILENCE.max(turn.machine.rounds().waiter + HEARTBEAT)
}

/// Whether a waiting run's supervisor has stopped, as after Ctrl-Z. It then blocks nobody, and goes
/// through every gate again if it continues.
pub fn is_stalled(turn: &Turn<'_>, run: &Run) -> bool {
    let is_suspended = |supervisor| turn.me().is_here(run) && turn.machine.is_suspended(supervisor);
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

#[derive(Debug, PartialEq)]
enum Need {
    /// Nobody is waiting with it any more.
    Abandoned,
    /// Its supervisor lives but has stopped, as after Ctrl-Z, and must not hold up the line.
    Stalled,
    /// Its job has gone too.
    Dead,
    /// Its job lives on alone, past its timeout.
    Overdue(ProcessId),
}

fn need(turn: &Turn<'_>, run: &Run) -> Option<Need> {
    let supervisor = run.supervisor.as_ref().filter(|_| run.is_open())?;
    let is_here = turn.me().is_here(run);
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

pub fn is_needed(turn: &Turn<'_>, run: &Run) -> bool {
    need(turn, run).is_some()
}

/// The locks under which a stored run may be changed.
pub fn locks(run: &Run) -> Vec<Lock> {
    [Some(Lock::Job(run.job.clone())), run.pool.clone().map(Lock::Pool)]
        .into_iter()
        .flatten()
        .collect()
}

/// Sees to a run, if it still needs it. Gives the job's process if the caller must end it.
pub fn recover(
    machine: &dyn Machine,
    policy: &Policy,
    seen: &Run,
) -> QuotaResult<Option<ProcessId>> {
    take_turn(machine, policy, &locks(seen), |turn| recover_in(turn, seen))
}

pub fn recover_in(turn: &mut Turn<'_>, seen: &Run) -> QuotaResult<Option<ProcessId>> {
    let Some(mut run) = turn.tx.run(seen.id)? else { return Ok(None) };
    match need(turn, &run) {
        None => {}
        Some(Need::Abandoned) => abandon(turn, &mut run)?,
        Some(Need::Stalled) => {
            run.pool = None;
            turn.save(&mut run)?;
        }
        Some(Need::Overdue(job)) => {
            run.reason = Some(Reason::Timeout);
            turn.save(&mut run)?;
            return Ok(Some(job));
        }
        Some(Need::Dead) => bury(turn, &mut run)?,
    }
    Ok(None)
}

fn abandon(turn: &mut Turn<'_>, run: &mut Run) -> QuotaResult<()> {
    let detail = "its supervisor was lost before the job began";
    if run.origin == Origin::Manual {
        let report = Report::unstarted(Outcome::Interrupted, Reason::Crash, detail.into());
        return ending::record(turn, run, &report).map(drop);
    }
    run.note(turn.now, detail);
    Ok(super::control::hand_back(turn, run)?)
}

/// Takes back a start whose job certainly never began.
pub(super) fn undo_start(turn: &mut Turn<'_>, run: &mut Run) -> QuotaResult<()> {
    ending::apply_effect(
        turn,
        run,
        Effect::NothingHappened,
        &format!("run {} never began", run.id),
    )?;
    run.outcome = Outcome::Pending;
    run.started_at = None;
    run.process = None;
    run.timeout_at = None;
    run.card = None;
    Ok(turn.save(run)?)
}

fn bury(turn: &mut Turn<'_>, run: &mut Run) -> QuotaResult<()> {
    let same_boot = run.supervisor.as_ref().is_some_and(|it| turn.me().process.is_of_same_boot(it));
    let seen = run.clone();
    let unseen =
        |outcome, reason, detail: &str| Report::unseen(&seen, outcome, reason, detail.into());
    let report = match (turn.machine.kept_report(run)?, run.reason) {
        (Some(kept), _) => kept,
        // A job begins only once its process is recorded, and only a power cut loses that record.
        _ if same_boot && run.process.is_none() => {
            undo_start(turn, run)?;
            return abandon(turn, run);
        }
        (_, Some(Reason::Timeout)) => unseen(
            Outcome::TimedOut,
            Reason::Timeout,
            "it outlived its supervisor, and was ended past its timeout",
        ),
        (_, Some(Reason::Stopped)) => {
            unseen(Outcome::Interrupted, Reason::Stopped, "it was stopped by hand")
        }
        _ if seen.exit_code.is_some() => {
            unseen(Outcome::Interrupted, Reason::Crash, ending::UNVERIFIED)
        }
        _ if same_boot => unseen(
            Outcome::Interrupted,
            Reason::Crash,
            "its supervisor was killed, so its result is not known",
        ),
        _ => unseen(Outcome::Interrupted, Reason::Crash, "the machine went down while it ran"),
    };
    ending::record(turn, run, &report).map(drop)
}
