//! The life of one supervisor: through the gates, the job, `verify`, and the record of its end.
//!
//! It is `async` only so that a simulator can run many of them on a virtual clock. The real
//! [`Host`] blocks, and never yields.

mod checks;
mod execution;
mod host;
mod turns;

use std::cell::Cell;
use std::time::Duration;

use super::admission::{self, Progress, Reach, Step};
use super::ending::{self, Report};
use super::variables::{self, Variables};
use super::{Origin, Outcome, Reason, Run, RunId, recovery};
use crate::clock::{Awake, Reading};
use crate::duration::{SECOND, rough};
use crate::job::Job;
use crate::name::CardId;
use crate::policy::Policy;
use crate::process::Exit;
use crate::quota::{QuotaError, QuotaResult, Work};
use crate::turn::{Machine, take_turn};
pub use host::{Host, Network};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The pending run that the daemon dispatched. `None` makes a run whose slot is now.
    pub dispatched: Option<RunId>,
    pub only_card: Option<CardId>,
    /// The unbroken awake time wanted after a sleep; for a standalone run, also at its start.
    pub settle: Duration,
    /// Time that the caller has already spent waiting for the network.
    pub waited: Duration,
}

/// Sees a run through, with its further cards and attempts, and gives those that ended.
pub async fn supervise<H: Host>(
    host: &H,
    policy: &Policy,
    job: &Job,
    options: Options,
) -> QuotaResult<Vec<Run>> {
    let last_seen = host.machine().reading();
    let settle = if options.dispatched.is_none() { options.settle } else { Duration::ZERO };
    let mut supervisor = Supervisor {
        host,
        machine: host.machine(),
        policy,
        job,
        id: options.dispatched,
        progress: Progress { only_card: options.only_card.clone(), ..Progress::default() },
        last_seen,
        settled_at: last_seen.awake + settle,
        reached_at: last_seen.awake,
        paused_since_only_if: Duration::ZERO,
        waited: Cell::new(options.waited),
        is_new: true,
        ended: Vec::new(),
        options,
    };
    supervisor.work().await.map(|()| supervisor.ended)
}

struct Supervisor<'a, H> {
    host: &'a H,
    machine: &'a dyn Machine,
    policy: &'a Policy,
    job: &'a Job,
    options: Options,
    /// The run in hand; `None` until a standalone run has been stored.
    id: Option<RunId>,
    /// Whether the run has yet to be adopted.
    is_new: bool,
    progress: Progress,
    last_seen: Reading,
    settled_at: Awake,
    reached_at: Awake,
    paused_since_only_if: Duration,
    /// Awake time spent waiting for the network in this attempt.
    waited: Cell<Duration>,
    ended: Vec<Run>,
}

/// Whether the supervisor has more to do.
type Flow = std::ops::ControlFlow<()>;

impl<H: Host> Supervisor<'_, H> {
    async fn work(&mut self) -> QuotaResult<()> {
        let uses_quota = self.job.cards.is_some() || !self.job.quota.is_empty();
        if uses_quota && self.options.dispatched.is_none() {
            // There may be no daemon to do it.
            let sweep = crate::notice::sweep_cards;
            self.patiently(self.patience(), || take_turn(self.machine, self.policy, &[], sweep))
                .await?;
        }
        loop {
            self.watch_clock();
            let flow = match (self.host.stop_signal(), self.id) {
                (Some(signal), Some(_)) => self.stand_down(signal).await?,
                _ => match self.step().await {
                    Ok(Some((run, step))) => self.act(run, step).await?,
                    Ok(None) => Flow::Break(()),
                    Err(error @ QuotaError::Store(_)) => return Err(error),
                    Err(error) => {
                        let report =
                            Report::unstarted(Outcome::Failed, Reason::Config, error.to_string());
                        self.end_unstarted(report).await?
                    }
                },
            };
            if flow.is_break() {
                return Ok(());
            }
        }
    }

    fn watch_clock(&mut self) {
        let now = self.machine.reading();
        let slept = now.slept_since(&self.last_seen);
        if let Some(slept) = slept {
            self.progress.slept = true;
            self.progress.notes.push(format!("the machine slept for {}", rough(slept)));
            self.settled_at = now.awake + self.options.settle;
        }
        let has_aged = now.awake.since(self.reached_at) > admission::ANSWER_KEEPS;
        if self.progress.reach == Reach::Confirmed && (slept.is_some() || has_aged) {
            self.progress.reach = Reach::Stale;
        }
        let has_aged = self.paused_since_only_if > admission::ANSWER_KEEPS;
        self.progress.only_if_is_stale |=
            self.progress.only_if_passed && (slept.is_some() || has_aged);
        self.progress.unsettled = self.settled_at.since(now.awake);
        self.last_seen = now;
    }

    async fn step(&mut self) -> QuotaResult<Option<(Run, Step)>> {
        let stepped = self.with_run(self.patience(), |turn, run| {
            if run.outcome == Outcome::Running && turn.me().supervises(run) {
                // The reply to the start was lost. Nothing was spawned, and time has passed.
                recovery::undo_start(turn, run)?;
            }
            admission::step(turn, self.job, run, &self.progress, self.is_new)
        });
        let stepped = stepped.await?;
        self.id = stepped.as_ref().map(|(run, _)| run.id);
        self.is_new = false;
        self.progress.slept = false;
        self.progress.notes.clear();
        Ok(stepped)
    }

    async fn act(&mut self, run: Run, step: Step) -> QuotaResult<Flow> {
        if run.is_open() {
            self.host.observe(&run);
        }
        match step {
            Step::Start(card) => return self.run_job(run, card).await,
            Step::Ended(next) => return Ok(self.move_on(run, next.map(|next| *next))),
            Step::Leave => return Ok(self.move_on(run, None)),
            Step::AwaitNetwork => return self.await_network(&run).await,
            Step::AskOnlyIf => return self.ask_only_if(&run).await,
            Step::AskVerify(doubt) => self.ask_verify(&run, doubt).await?,
            Step::ConfirmNetwork => {
                self.probe(Duration::ZERO).await;
            }
            Step::Pause(length) => {
                let began = self.machine.reading().awake;
                self.host.pause(length).await;
                let paused = self.machine.reading().awake.since(began);
                self.paused_since_only_if += paused;
                if matches!(run.reason, Some(Reason::Pool | Reason::Quota | Reason::Overlap)) {
                    self.progress.queued += paused;
                }
            }
            Step::Recover(others) => {
                for other in others {
                    if let Some(orphan) = recovery::recover(self.machine, self.policy, &other)? {
                        self.host.end_tree(&orphan).await;
                        // It may be beyond this user's reach, and then must not be tried without rest.
                        if self.machine.is_alive(&orphan) {
                            self.host.pause(SECOND).await;
                        }
                    }
                }
            }
        }
        Ok(Flow::Continue(()))
    }

    /// Lets go of `run`, and takes up `next` if it is this supervisor's.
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
        self.progress.queued = Duration::ZERO;
        if next.attempt != attempt {
            self.progress =
                Progress { only_card: self.options.only_card.clone(), ..Progress::default() };
            self.waited.set(Duration::ZERO);
        }
        Flow::Continue(())
    }

    async fn end_unstarted(&mut self, report: Report) -> QuotaResult<Flow> {
        let ended = self.with_run(self.patience(), |turn, run| {
            if !turn.me().holds(run) {
                return Ok(None);
            }
            self.progress.notes.iter().for_each(|note| run.note(turn.now, note));
            ending::record(turn, run, &report)
        });
        let ended = ended.await?;
        self.is_new = false;
        Ok(ended.map_or(Flow::Break(()), |(run, next)| self.move_on(run, next)))
    }

    /// A standalone run ends with its caller. The daemon's stays owed, unless it was stopped by
    /// hand: this may be a shutdown.
    async fn stand_down(&mut self, signal: u8) -> QuotaResult<Flow> {
        let stood_down = self.with_run(Duration::ZERO, |turn, run| {
            if !turn.me().holds(run) {
                return Ok(());
            }
            if run.outcome == Outcome::Running {
                recovery::undo_start(turn, run)?;
            }
            if run.origin != Origin::Manual && run.reason != Some(Reason::Stopped) {
                return Ok(super::control::hand_back(turn, run)?);
            }
            let detail = format!("stopped by signal {signal} before the job began");
            let report = Report::unstarted(Outcome::Interrupted, Reason::Stopped, detail);
            ending::record(
                turn,
                run,
                &Report { exit_code: Some(Exit::Signal(signal).code()), ..report },
            )
            .map(drop)
        });
        Ok(stood_down.await?.map_or(Flow::Break(()), |(run, ())| self.move_on(run, None)))
    }

    fn variables(&self, run: &Run, card: Option<&Work>) -> Variables {
        variables::of(self.job, run, card, self.waited.get())
    }
}
