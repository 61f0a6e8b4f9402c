//! The supervisor's loop: the gates, the job, `verify`, and the record of the end.
//!
//! It is `async` only so that a simulator can run many of them on a virtual clock. The real
//! [`Host`] blocks, and never yields.

mod checks;
mod execution;
mod host;
mod step;
mod transactions;

use std::cell::Cell;
use std::time::Duration;

use self::step::Step;
use super::gates::Check;
use super::variables::{self, Variables};
use super::{dark_wake, ending, recovery};
use crate::model::cause::{Cause, Reason, RunId};
use crate::model::clock::{Awake, Reading};
use crate::model::duration::{SECOND, rough};
use crate::model::end::Report;
use crate::model::error::{CoreError, CoreResult};
use crate::model::job::Job;
use crate::model::live_ledger;
use crate::model::name::CardId;
use crate::model::notice::Kind;
use crate::model::policy::Policy;
use crate::model::process::Exit;
use crate::model::progress::{Checked, Progress};
use crate::model::run::{Origin, Outcome, Run};
use crate::notice::staleness;
use crate::ports::transaction::Machine;
use crate::quota::CardRef;
use crate::write_path::transact;
pub use host::{Host, Network};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The pending run that the daemon dispatched. `None` makes a run whose slot is now.
    pub dispatched: Option<RunId>,
    pub only_card: Option<CardId>,
    /// Passes a pause, `once_per`, `skip_dates` and `quiet_hours`.
    pub force: bool,
    /// The unbroken awake time wanted after a sleep; for a standalone run, also at its start.
    pub settle: Duration,
    /// Time that the caller has already spent waiting for the network.
    pub waited: Duration,
}

/// Supervises a run, with its further cards and attempts, and returns those that ended.
pub async fn supervise<H: Host>(
    host: &H,
    policy: &Policy,
    job: &Job,
    options: Options,
) -> CoreResult<Vec<Run>> {
    let last_seen = host.machine().reading();
    let settle = if options.dispatched.is_none() { options.settle } else { Duration::ZERO };
    let mut supervisor = Supervisor {
        host,
        machine: host.machine(),
        policy,
        job,
        id: options.dispatched,
        progress: Progress::default(),
        notes: Vec::new(),
        has_slept: false,
        last_seen,
        settled_at: last_seen.awake + settle,
        reached_at: last_seen.awake,

        waited: Cell::new(options.waited),
        for_ledger: Duration::ZERO,
        is_new: true,
        ended: Vec::new(),
        options,
    };
    supervisor.work().await?;
    let is_standalone = supervisor.options.dispatched.is_none();
    if is_standalone && job.stale_after.is_some() && policy.audience.wants(Kind::Stale) {
        // There may be no daemon to do it. The run's own result stands whatever becomes of this.
        let _ = transact(host.machine(), policy, &[], |txn| Ok(staleness::report(txn, job)?));
    }
    Ok(supervisor.ended)
}

struct Supervisor<'a, H> {
    host: &'a H,
    machine: &'a dyn Machine,
    policy: &'a Policy,
    job: &'a Job,
    options: Options,
    /// The current run; `None` until a standalone run has been stored.
    id: Option<RunId>,
    /// Whether the run has yet to be adopted.
    is_new: bool,
    progress: Progress,
    /// Notes for the run's history. The next step stores them.
    notes: Vec<String>,
    /// Since the last step.
    has_slept: bool,
    last_seen: Reading,
    settled_at: Awake,
    reached_at: Awake,

    /// Awake time spent waiting for the network in this attempt.
    waited: Cell<Duration>,
    /// Awake time spent waiting for the writer of the user's ledger, for the current run.
    for_ledger: Duration,
    ended: Vec<Run>,
}

/// Whether the supervisor has more to do.
type Flow = std::ops::ControlFlow<()>;

impl<H: Host> Supervisor<'_, H> {
    async fn work(&mut self) -> CoreResult<()> {
        let uses_quota = self.job.takes_cards() || !self.job.quota.is_empty();
        if uses_quota && self.options.dispatched.is_none() {
            // There may be no daemon to do it.
            let sweep = crate::notice::sweep_cards;
            self.retry_until(self.patience(), || transact(self.machine, self.policy, &[], sweep))
                .await?;
        }
        loop {
            self.watch_clock();
            // It never waits, so this does not last.
            if self.options.dispatched.is_some() {
                self.keep_awake_if_needed();
            }
            let flow = match (self.host.stop_signal(), self.id) {
                (Some(signal), Some(_)) => self.stop_waiting(signal).await?,
                _ => match self.step().await {
                    Ok(Some((run, step))) => self.act(run, step).await?,
                    Ok(None) => Flow::Break(()),
                    Err(error @ CoreError::Store(_)) => return Err(error),
                    Err(error) => {
                        let report =
                            Report::unstarted(Outcome::Failed, Cause::Config(error.to_string()));
                        self.end_unstarted(report).await?
                    }
                },
            };
            if flow.is_break() {
                return Ok(());
            }
        }
    }

    fn keep_awake_if_needed(&self) {
        let power = self.machine.power();
        if self.job.wake || dark_wake::should_keep_awake(power) {
            power.keep_awake(true);
        }
    }

    /// For the report of a run that a signal has stopped.
    fn with_cause_of_signal(&self, report: Report) -> Report {
        let is_shutdown =
            report.reason == Some(Reason::Stopped) && self.machine.power().is_shutting_down();
        if is_shutdown { report.at_shutdown() } else { report }
    }

    fn watch_clock(&mut self) {
        let now = self.machine.reading();
        if let Some(slept) = now.slept_since(&self.last_seen) {
            self.has_slept = true;
            self.notes.push(format!("the machine slept for {}", rough(slept)));
            self.settled_at = now.awake + self.options.settle;
            self.progress.expire();
        }
        // Unlike the answer of `only_if`, this also ages while earlier cards are posted.
        if now.awake.since(self.reached_at) > Checked::LASTS {
            self.progress.network.age(Duration::MAX);
        }
        self.last_seen = now;
    }

    async fn act(&mut self, run: Run, step: Step) -> CoreResult<Flow> {
        if run.is_open() {
            self.host.observe(&run);
        }
        match step {
            Step::Start(card) => return self.run_job(run, card).await,
            Step::Ended(next) => return Ok(self.move_on(run, next.map(|next| *next))),
            Step::Leave => return Ok(self.move_on(run, None)),
            Step::AwaitNetwork => return self.await_network(&run).await,
            Step::Check(Check::OnlyIf) => return self.ask_only_if(&run).await,
            Step::Check(Check::Verify(doubt)) => self.ask_verify(&run, doubt).await?,
            Step::Check(Check::Network) => {
                self.probe(Duration::ZERO).await;
            }
            Step::Check(Check::Ledger) => {
                let began = self.machine.reading().awake;
                self.host.pause(live_ledger::RESCAN).await;
                self.for_ledger += self.machine.reading().awake.since(began);
            }
            Step::Pause(length) => {
                self.machine.power().keep_awake(false);
                let began = self.machine.reading().awake;
                self.host.pause(length).await;
                self.progress.spend(run.reason, self.machine.reading().awake.since(began));
            }
            Step::Recover(others) => {
                for other in others {
                    if let Some(orphan) = recovery::recover(self.machine, self.policy, &other)? {
                        self.host.end_tree(&orphan, other.end_rules.grace).await;
                        // This user may not be allowed to kill it, so pause before trying again.
                        if self.machine.is_alive(&orphan) {
                            self.host.pause(SECOND).await;
                        }
                    }
                }
            }
        }
        Ok(Flow::Continue(()))
    }

    /// Finishes with `run`, and continues with `next` if it is this supervisor's.
    fn move_on(&mut self, run: Run, next: Option<Run>) -> Flow {
        let attempt = run.attempt;
        if !run.is_open() {
            self.host.observe(&run);
            self.ended.push(run);
        }
        let Some(next) = next.filter(|next| self.machine.identity().supervises(next)) else {
            return Flow::Break(());
        };
        self.id = Some(next.id);
        self.for_ledger = Duration::ZERO;
        self.progress.queued = Duration::ZERO;
        if next.attempt != attempt {
            self.progress = Progress::default();
            self.waited.set(Duration::ZERO);
        }
        Flow::Continue(())
    }

    async fn end_unstarted(&mut self, report: Report) -> CoreResult<Flow> {
        let ended = self.with_run(self.patience(), |txn, run| {
            self.adopt(txn, run)?;
            if !txn.me().holds(run) {
                return Ok(None);
            }
            self.notes.iter().for_each(|note| run.note(txn.now, note));
            ending::record(txn, run, &report)
        });
        let ended = ended.await?;
        self.is_new = false;
        Ok(ended.map_or(Flow::Break(()), |(run, next)| self.move_on(run, next)))
    }

    /// A standalone run ends with its caller. The daemon's stays owed, unless it was stopped by
    /// hand: this may be a shutdown.
    async fn stop_waiting(&mut self, signal: u8) -> CoreResult<Flow> {
        let stopped = self.with_run(Duration::ZERO, |txn, run| {
            self.adopt(txn, run)?;
            if !txn.me().holds(run) {
                return Ok(());
            }
            if run.outcome == Outcome::Running {
                recovery::undo_start(txn, run)?;
            }
            if run.origin != Origin::Manual && run.reason != Some(Reason::Stopped) {
                return Ok(recovery::hand_back(txn, run)?);
            }
            let cause = Cause::StoppedBeforeStart { signal: Some(signal) };
            let report = Report::unstarted(Outcome::Interrupted, cause);
            ending::record(
                txn,
                run,
                &Report { exit_code: Some(Exit::Signal(signal).code()), ..report },
            )
            .map(drop)
        });
        Ok(stopped.await?.map_or(Flow::Break(()), |(run, ())| self.move_on(run, None)))
    }

    fn variables(&self, run: &Run, card: Option<&CardRef>) -> Variables {
        variables::of(self.job, run, card, self.waited.get())
    }
}
