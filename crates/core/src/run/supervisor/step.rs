//! One transaction that takes the supervisor's run as far as it can go now.

use std::time::Duration;

use super::{Host, Supervisor};
use crate::clock::between;
use crate::duration::SECOND;
use crate::quota::{QuotaResult, Work};
use crate::run::admission::{self, Next};
use crate::run::gates::{self, Check, Query};
use crate::run::limits::{self, ON_TIME, Waiting};
use crate::run::{Origin, Outcome, Progress, Reason, Run, Wait, ending, recovery};
use crate::turn::Turn;

/// What the supervisor does next.
pub(super) enum Step {
    /// The start is recorded: spawn the job.
    Start(Option<Work>),
    /// The run has ended without starting; another attempt may follow.
    Ended(Option<Box<Run>>),
    /// The run is no longer this supervisor's.
    Leave,
    /// Step again after this long, or when nudged.
    Pause(Duration),
    AwaitNetwork,
    Check(Check),
    Recover(Vec<Run>),
}

impl<H: Host> Supervisor<'_, H> {
    pub(super) async fn step(&mut self) -> QuotaResult<Option<(Run, Step)>> {
        let stepped = self.with_run(self.patience(), |turn, run| {
            if run.outcome == Outcome::Running && turn.me().supervises(run) {
                // The reply to the start was lost. Nothing was spawned, and time has passed.
                recovery::undo_start(turn, run)?;
            }
            // The run comes with the progress that it made under the daemon.
            let mut brought = self.is_new.then(|| run.progress.clone());
            let was_late = self.adopt(turn, run)?;
            brought.iter_mut().filter(|_| was_late || self.has_slept).for_each(Progress::expire);
            let step = match turn.me().holds(run) {
                true => {
                    self.advance(turn, run, brought.as_ref().unwrap_or(&self.progress), was_late)?
                }
                false => Step::Leave,
            };
            Ok((step, brought))
        });
        let Some((run, (step, brought))) = stepped.await? else { return Ok(None) };
        if let Some(mut progress) = brought {
            let waited = std::mem::take(&mut progress.waited);
            self.waited.update(|own| own + waited);
            self.progress = progress;
        }
        (self.id, self.is_new, self.has_slept) = (Some(run.id), false, false);
        self.notes.clear();
        Ok(Some((run, step)))
    }

    /// Makes a new pending run this supervisor's, unless it is another's. Says whether it had lain
    /// unwatched since the daemon let it go on.
    pub(super) fn adopt(&self, turn: &mut Turn<'_>, run: &mut Run) -> QuotaResult<bool> {
        if !self.is_new || run.outcome != Outcome::Pending || run.supervisor.is_some() {
            return Ok(false);
        }
        turn.machine.register()?;
        let was_late = run.origin != Origin::Manual && between(run.heard_at, turn.now) > ON_TIME;
        run.adopt(&turn.me().process, &turn.me().host, turn.now);
        turn.save(run)?;
        Ok(was_late)
    }

    fn advance(
        &self,
        turn: &mut Turn<'_>,
        run: &mut Run,
        progress: &Progress,
        was_late: bool,
    ) -> QuotaResult<Step> {
        let (job, now, stored) = (self.job, turn.now, run.clone());
        self.notes.iter().for_each(|note| run.note(now, note));
        if between(run.heard_at, now) >= recovery::HEARTBEAT || run.heard_at > now {
            run.hear_from_owner(now);
        }
        let missed =
            (was_late || self.has_slept).then(|| limits::resume(job, run, now, now)).flatten();
        let mut query = Query::new(turn, job, run, progress);
        query.only_card = self.options.only_card.as_ref();
        query.unsettled = self.settled_at.since(self.last_seen.awake);
        let mut next =
            missed.map_or_else(|| admission::decide(&mut query), |it| Ok(Next::End(it.into())))?;
        if query.is_at_pool {
            admission::join_line(turn, job, run)?;
        }
        let step = loop {
            break match next {
                Next::Start(card) => match admission::start(turn, job, run, card.as_ref())? {
                    Ok(()) => return Ok(Step::Start(card)),
                    Err(refusal) => {
                        let query = Query::new(turn, job, run, progress);
                        next = admission::within_limits(&query, gates::refused(refusal, None));
                        continue;
                    }
                },
                Next::End(report) => Step::Ended(ending::record(turn, run, &report)?.map(Box::new)),
                Next::Wait(waiting) => self.wait(turn, run, progress, waiting),
                Next::Check(check) => Step::Check(check),
                Next::Recover(runs) => Step::Recover(runs),
            };
        };
        if run.is_open() {
            admission::save_changes(turn, run, &stored)?;
        }
        turn.tx.skip_sync();
        Ok(step)
    }

    /// Only a standalone run waits in its own process.
    fn wait(&self, turn: &Turn<'_>, run: &mut Run, progress: &Progress, waiting: Waiting) -> Step {
        let Waiting { wait, until, allowed } = waiting;
        let (reason, is_for_network) = (wait.reason(), matches!(wait, Wait::Network { .. }));
        if run.origin != Origin::Manual {
            run.progress =
                Progress { waited: progress.waited + self.waited.get(), ..progress.clone() };
            run.release();
        }
        run.wait_for(turn.now, wait, until);
        // Nudges end a pause at once; looking again covers a killed process, which sends none.
        let round = turn.machine.rounds().waiter;
        let look_again =
            if Reason::AT_A_GATE.contains(&reason) { round } else { round.max(5 * SECOND) };
        let needed = until.map(|until| between(turn.now, until));
        match run.origin {
            Origin::Manual if is_for_network => Step::AwaitNetwork,
            Origin::Manual => {
                Step::Pause([needed, allowed].into_iter().flatten().fold(look_again, Duration::min))
            }
            _ => Step::Leave,
        }
    }
}
