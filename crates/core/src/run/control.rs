//! What a person can do to runs: pause, resume and stop.

use jiff::Timestamp;

use super::ending::{self, Report};
use super::{Outcome, Reason, Run, recovery};
use crate::name::JobName;
use crate::process::ProcessId;
use crate::quota::QuotaResult;
use crate::records::Pause;
use crate::store::StoreResult;
use crate::turn::Turn;

/// Pauses one job, or all. Runs that are waiting are skipped; running ones go on.
pub fn pause(
    turn: &mut Turn<'_>,
    job: Option<&JobName>,
    until: Option<Timestamp>,
    note: Option<&str>,
) -> StoreResult<Pause> {
    let pause = Pause { job: job.cloned(), since: turn.now, until, note: note.map(Into::into) };
    for replaced in turn.tx.pauses()?.into_iter().filter(|earlier| earlier.job.as_ref() == job) {
        remember(turn, &replaced)?;
    }
    turn.tx.set_pause(&pause)?;
    for run in turn.tx.open_runs(job)?.iter().filter(|run| run.outcome == Outcome::Pending) {
        turn.wake_supervisor(run);
    }
    Ok(pause)
}

/// Lifts one job's pause, or every pause. Gives those that were in force.
pub fn resume(turn: &mut Turn<'_>, job: Option<&JobName>) -> StoreResult<Vec<Pause>> {
    let mut lifted = turn.tx.pauses()?;
    lifted.retain(|pause| job.is_none() || pause.job.as_ref() == job);
    for pause in &lifted {
        remember(turn, pause)?;
        turn.tx.delete_pause(pause.job.as_ref())?;
    }
    lifted.retain(|pause| pause.is_in_force(turn.now));
    Ok(lifted)
}

/// Keeps a pause that ends now: the daemon may have yet to claim the slots that fell due in it.
fn remember(turn: &mut Turn<'_>, pause: &Pause) -> StoreResult<()> {
    let until = Some(pause.until.map_or(turn.now, |until| until.min(turn.now)));
    turn.tx.add_past_pause(&Pause { until, ..pause.clone() })
}

/// The pauses of a job that are in force or have been.
pub fn pauses_of(turn: &mut Turn<'_>, job: &JobName) -> StoreResult<Vec<Pause>> {
    let mut pauses = turn.tx.pauses()?;
    pauses.retain(|pause| pause.is_of(job));
    // One that a clock in the future ended has ended all the same.
    pauses
        .extend(turn.tx.past_pauses(job)?.into_iter().filter(|pause| !pause.is_in_force(turn.now)));
    Ok(pauses)
}

/// What is left to do to stop a run.
#[derive(Clone, Debug, PartialEq)]
pub enum Stopping {
    /// It had not started, or nothing of it was left.
    Ended,
    /// Tell this supervisor, which ends the job.
    Signal(ProcessId),
    /// End this job, which has no supervisor.
    EndTree(ProcessId),
    /// Only its own host or container can end it.
    Elsewhere,
}

/// Stops every open run of a job. The caller holds the job's lock.
pub fn stop(turn: &mut Turn<'_>, job: &JobName) -> QuotaResult<Vec<(Run, Stopping)>> {
    let mut stopped = Vec::new();
    for mut run in turn.tx.open_runs(Some(job))? {
        let stopping = match (run.supervisor.clone(), run.process.clone()) {
            _ if run.outcome == Outcome::Pending => Stopping::Ended,
            _ if !turn.me().is_here(&run) => Stopping::Elsewhere,
            (Some(supervisor), _) if turn.is_supervised(&run) => Stopping::Signal(supervisor),
            (_, Some(process)) if turn.machine.is_alive(&process) => Stopping::EndTree(process),
            _ if recovery::is_out_of_sight(turn, &run) => Stopping::Elsewhere,
            _ => {
                recovery::recover_in(turn, &run)?;
                run = turn.tx.run(run.id)?.unwrap_or(run);
                Stopping::Ended
            }
        };
        if matches!(stopping, Stopping::Signal(_) | Stopping::EndTree(_)) {
            // Whoever records its end must know, however the job takes the signal.
            run.reason = Some(Reason::Stopped);
            turn.save(&mut run)?;
        }
        if run.outcome == Outcome::Pending {
            let detail = "stopped by hand before the job began".into();
            ending::record(
                turn,
                &mut run,
                &Report::unstarted(Outcome::Skipped, Reason::Stopped, detail),
            )?;
        }
        stopped.push((run, stopping));
    }
    Ok(stopped)
}

/// Takes a waiting run from its supervisor, and leaves it owed for a daemon to dispatch again.
pub fn hand_back(turn: &mut Turn<'_>, run: &mut Run) -> StoreResult<()> {
    let before = run.clone();
    run.disown();
    turn.save(run)?;
    turn.wake_supervisor(&before);
    turn.wake_those_behind(&before)
}
