//! One transaction that takes the supervisor's run as far as it can go now.

use std::time::Duration;

use super::{Host, Supervisor};
use crate::model::cause::{Reason, Wait};
use crate::model::clock::between;
use crate::model::duration::SECOND;
use crate::model::error::CoreResult;
use crate::model::live_ledger;
use crate::model::progress::Progress;
use crate::model::run::{Origin, Outcome, Run};
use crate::ports::transaction::Transaction;
use crate::quota::CardRef;
use crate::run::admission::{self, Next};
use crate::run::gates::{self, Check, LedgerAccess, Query};
use crate::run::limits::{self, ON_TIME, Waiting};
use crate::run::{ending, recovery};

/// What the supervisor does next.
pub(super) enum Step {
    /// The start is recorded: spawn the job.
    Start(Option<CardRef>),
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
    pub(super) async fn step(&mut self) -> CoreResult<Option<(Run, Step)>> {
        let stepped = self.with_run(self.patience(), |txn, run| {
            if run.outcome == Outcome::Running && txn.me().supervises(run) {
                // The reply to the start was lost. Nothing was spawned, and time has passed.
                recovery::undo_start(txn, run)?;
            }
            // The run comes with the progress that it made under the daemon.
            let mut brought = self.is_new.then(|| run.progress.clone());
            let was_late = self.adopt(txn, run)?;
            brought.iter_mut().filter(|_| was_late || self.has_slept).for_each(Progress::expire);
            let step = match txn.me().holds(run) {
                true => {
                    self.advance(txn, run, brought.as_ref().unwrap_or(&self.progress), was_late)?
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

    /// Makes a new pending run this supervisor's, unless it is another's. Returns whether more than
    /// `ON_TIME` has passed since the daemon dispatched it.
    pub(super) fn adopt(&self, txn: &mut Transaction<'_>, run: &mut Run) -> CoreResult<bool> {
        if !self.is_new || run.outcome != Outcome::Pending || run.supervisor.is_some() {
            return Ok(false);
        }
        txn.machine.register()?;
        let was_late = run.origin != Origin::Manual && between(run.heard_at, txn.now) > ON_TIME;
        run.adopt(&txn.me().process, &txn.me().host, txn.now);
        txn.save(run)?;
        Ok(was_late)
    }

    fn advance(
        &self,
        txn: &mut Transaction<'_>,
        run: &mut Run,
        progress: &Progress,
        was_late: bool,
    ) -> CoreResult<Step> {
        let (job, now, stored) = (&*self.job.named(&run.job), txn.now, run.clone());
        run.end_rules.clone_from(&job.end_rules);
        self.notes.iter().for_each(|note| run.note(now, note));
        if between(run.heard_at, now) >= recovery::HEARTBEAT || run.heard_at > now {
            run.hear_from_owner(now);
        }
        let missed =
            (was_late || self.has_slept).then(|| limits::resume(job, run, now, now)).flatten();
        let mut query = Query::new(txn, job, run, progress);
        query.only_card = self.options.only_card.as_ref().or(query.only_card);
        query.ledger = LedgerAccess::Read { can_wait: self.for_ledger < live_ledger::PATIENCE };
        // The machine may have slept before this process began. Only the daemon can know.
        query.unsettled = if was_late {
            self.options.settle
        } else {
            self.settled_at.since(self.last_seen.awake)
        };
        let mut next =
            missed.map_or_else(|| admission::decide(&mut query), |it| Ok(Next::End(it.into())))?;
        if query.is_at_pool {
            admission::join_line(txn, job, run)?;
        }
        let step = loop {
            break match next {
                Next::Start(card) => match admission::start(txn, job, run, card.as_ref())? {
                    Ok(()) => return Ok(Step::Start(card)),
                    Err(refusal) => {
                        let query = Query::new(txn, job, run, progress);
                        next = admission::within_limits(&query, gates::refused(refusal, None));
                        continue;
                    }
                },
                Next::End(report) => Step::Ended(ending::record(txn, run, &report)?.map(Box::new)),
                Next::Wait(waiting) => self.wait(txn, run, progress, waiting),
                Next::Check(check) => Step::Check(check),
                Next::Recover(runs) => Step::Recover(runs),
            };
        };
        if run.is_open() {
            admission::save_changes(txn, run, &stored)?;
        }
        txn.tx.skip_sync();
        Ok(step)
    }

    /// Only a standalone run waits in its own process.
    fn wait(
        &self,
        txn: &Transaction<'_>,
        run: &mut Run,
        progress: &Progress,
        waiting: Waiting,
    ) -> Step {
        let Waiting { wait, until, allowed } = waiting;
        let (reason, is_for_network) = (wait.reason(), matches!(wait, Wait::Network { .. }));
        if run.origin != Origin::Manual {
            run.progress =
                Progress { waited: progress.waited + self.waited.get(), ..progress.clone() };
            run.release();
        }
        run.wait_for(txn.now, wait, until);
        // Nudges end a pause at once; looking again covers a killed process, which sends none.
        let round = txn.machine.poll_intervals().waiter;
        let look_again =
            if Reason::AT_A_GATE.contains(&reason) { round } else { round.max(5 * SECOND) };
        let needed = until.map(|until| between(txn.now, until));
        match run.origin {
            Origin::Manual if is_for_network => Step::AwaitNetwork,
            Origin::Manual => {
                Step::Pause([needed, allowed].into_iter().flatten().fold(look_again, Duration::min))
            }
            _ => Step::Leave,
        }
    }
}
