//! The life of one supervisor: through the gates, the job, `verify`, and the record of its end.
//!
//! It is `async` only so that a simulator can run many of them on a virtual clock. The real
//! [`Host`] blocks, and never yields.

use std::cell::Cell;
use std::time::Duration;

use super::admission::{self, Doubt, Progress, Reach, Step};
use super::ending::{self, Finish, Report};
use super::variables::{self, Variables};
use super::{Origin, Outcome, Reason, Run, RunId, gates, recovery};
use crate::clock::{Awake, Reading, after};
use crate::duration::{SECOND, rough};
use crate::job::{Command, Job};
use crate::name::CardId;
use crate::policy::Policy;
use crate::process::{Exit, ProcessId};
use crate::quota::{QuotaError, QuotaResult, Work};
use crate::store::Fault;
use crate::target::Target;
use crate::turn::{Machine, Turn, take_turn};

/// How a wait for the network ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Network {
    Reachable,
    /// The limit ran out. The text names the target and the stage.
    Unreachable(String),
    /// Time to look at the store again, with some of the limit left.
    Interrupted,
}

/// The things that take time.
#[allow(async_fn_in_trait, reason = "no supervisor moves between threads")]
pub trait Host {
    fn machine(&self) -> &dyn Machine;
    /// Waits for awake time to pass. A nudge or a stop signal ends it early.
    async fn pause(&self, length: Duration);
    /// The signal that has told this supervisor to stop, if one has.
    fn stop_signal(&self) -> Option<u8>;
    /// Probes for up to `limit`, and at least once. It asks `go_on` at every nudge and every
    /// [`recovery::HEARTBEAT`]; a no, or a stop signal, interrupts it.
    async fn await_network(
        &self,
        targets: &[Target],
        limit: Duration,
        go_on: &dyn Fn() -> bool,
    ) -> Network;
    /// Runs `only_if` or `verify`.
    async fn check(&self, run: &Run, command: &Command, variables: Variables) -> Finish;
    /// Creates the job's process, lets it begin only if `may_begin` agrees, and waits for it to
    /// exit or time out. `None` if it was not allowed to begin.
    async fn run_job(
        &self,
        run: &Run,
        variables: Variables,
        may_begin: impl AsyncFnOnce(ProcessId) -> bool,
    ) -> Option<Finish>;
    /// Ends an orphaned job and its descendants.
    async fn end_tree(&self, job: &ProcessId);
    /// Keeps a result for [`Machine::kept_report`], or with `None` forgets it.
    fn keep_report(&self, run: &Run, report: Option<&Report>);
    /// Hears of the run whenever a step may have changed it.
    fn observe(&self, run: &Run);
}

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
        let has_aged = now.awake.since(self.reached_at) > admission::NETWORK_KEEPS;
        if self.progress.reach == Reach::Confirmed && (slept.is_some() || has_aged) {
            self.progress.reach = Reach::Stale;
        }
        self.progress.unsettled = self.settled_at.since(now.awake);
        self.last_seen = now;
    }

    /// Tries a store that is away again for up to `patience`, so `work` must be able to meet its
    /// own earlier commit.
    async fn patiently<T>(
        &self,
        patience: Duration,
        mut work: impl FnMut() -> QuotaResult<T>,
    ) -> QuotaResult<T> {
        let began = self.machine.reading().awake;
        let mut was_away = false;
        loop {
            let result = work();
            let spent = self.machine.reading().awake.since(began);
            let is_away =
                matches!(&result, Err(QuotaError::Store(error)) if error.fault != Fault::Unusable);
            if !is_away || spent >= patience || self.host.stop_signal().is_some() {
                self.waited.update(|waited| if was_away { waited + spent } else { waited });
                return result;
            }
            was_away = true;
            self.host.pause((patience - spent).min(SECOND)).await;
        }
    }

    /// Takes a turn with the run in hand, as it is stored now.
    async fn with_run<T>(
        &self,
        patience: Duration,
        mut work: impl FnMut(&mut Turn<'_>, &mut Run) -> QuotaResult<T>,
    ) -> QuotaResult<Option<(Run, T)>> {
        let locks = admission::locks(self.job);
        let turn = || {
            take_turn(self.machine, self.policy, &locks, |turn| {
                let Some(mut run) = self.find_run(turn)? else { return Ok(None) };
                let value = work(turn, &mut run)?;
                Ok(Some((run, value)))
            })
        };
        self.patiently(patience, turn).await
    }

    /// Shows that this supervisor is still there, and says whether its wait still has a point.
    fn check_in(&self) -> bool {
        let still_wanted =
            take_turn(self.machine, self.policy, &admission::locks(self.job), |turn| {
                let Some(mut run) = self.find_run(turn)?.filter(|run| turn.me().holds(run)) else {
                    return Ok(false);
                };
                run.heard_at = turn.now;
                turn.tx.skip_sync();
                turn.save(&mut run)?;
                Ok(gates::paused(turn, self.job, &run)? == gates::Answer::Open)
            });
        still_wanted.unwrap_or(true)
    }

    fn find_run(&self, turn: &mut Turn<'_>) -> QuotaResult<Option<Run>> {
        let mut run = match self.id {
            Some(id) => turn.tx.run(id)?.filter(|run| run.job == self.job.name),
            None => {
                let open = turn.tx.open_runs(Some(&self.job.name))?;
                let already_stored = open.into_iter().find(|run| turn.me().supervises(run));
                already_stored.or_else(|| Some(admission::called_now(turn, self.job)))
            }
        };
        if let Some(run) = run.as_mut().filter(|_| self.is_new) {
            admission::adopt(turn, self.job, run)?;
        }
        Ok(run)
    }

    /// A shared store is one more destination, and has the same limit as the others.
    fn patience(&self) -> Duration {
        match self.machine.identity().shares_store {
            true => self.job.wait_limit.saturating_sub(self.waited.get()),
            false => Duration::ZERO,
        }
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
                if matches!(run.reason, Some(Reason::Pool | Reason::Quota | Reason::Overlap)) {
                    self.progress.queued += self.machine.reading().awake.since(began);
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

    /// A standalone run ends with its caller. The daemon's stays owed: this may be a shutdown.
    async fn stand_down(&mut self, signal: u8) -> QuotaResult<Flow> {
        let stood_down = self.with_run(Duration::ZERO, |turn, run| {
            if !turn.me().holds(run) {
                return Ok(());
            }
            if run.outcome == Outcome::Running {
                recovery::undo_start(turn, run)?;
            }
            if run.origin != Origin::Manual {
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

    async fn probe(&mut self, limit: Duration) -> Network {
        let began = self.machine.reading().awake;
        let network = self.host.await_network(&self.job.needs, limit, &|| self.check_in()).await;
        self.reached_at = self.machine.reading().awake;
        self.waited.update(|waited| waited + self.reached_at.since(began));
        self.progress.reach =
            if network == Network::Reachable { Reach::Confirmed } else { Reach::Unknown };
        network
    }

    async fn await_network(&mut self, run: &Run) -> QuotaResult<Flow> {
        match self.probe(self.job.wait_limit.saturating_sub(self.waited.get())).await {
            Network::Reachable => {
                self.progress
                    .notes
                    .push(format!("the network was there after {}", rough(self.waited.get())));
            }
            Network::Unreachable(why) => {
                let detail = format!("gave up after {}: {why}", rough(self.waited.get()));
                return self
                    .end_unstarted(Report::gave_up(self.job, run, Reason::Network, detail))
                    .await;
            }
            Network::Interrupted => {}
        }
        Ok(Flow::Continue(()))
    }

    fn variables(&self, run: &Run, card: Option<&Work>) -> Variables {
        variables::of(self.job, run, card, self.waited.get())
    }

    async fn ask_only_if(&mut self, run: &Run) -> QuotaResult<Flow> {
        let Some(command) = &self.job.only_if else { return Ok(Flow::Continue(())) };
        let finish = self.host.check(run, command, self.variables(run, None)).await;
        let detail = format!("only_if {}", ending::describe(&finish.exit));
        let report = match finish.exit {
            _ if finish.stopped_by.is_some() => return Ok(Flow::Continue(())),
            Exit::SUCCESS => {
                self.progress.only_if_passed = true;
                self.progress.notes.push(detail);
                return Ok(Flow::Continue(()));
            }
            // A check that cannot even begin would otherwise skip every run in silence.
            Exit::NotFound(_) | Exit::CannotRun(_) => Report {
                exit_code: Some(finish.exit.code()),
                ..Report::unstarted(Outcome::Failed, Reason::OnlyIf, detail)
            },
            _ => Report::unstarted(Outcome::Skipped, Reason::OnlyIf, detail),
        };
        self.end_unstarted(report).await
    }

    async fn ask_verify(&mut self, run: &Run, doubt: Doubt) -> QuotaResult<()> {
        let Some(command) = &self.job.verify else { return Ok(()) };
        // It is asked about the earlier run, so it is told that run's slot and date.
        let earlier = self.with_run(self.patience(), |turn, _| Ok(turn.tx.run(doubt.run)?)).await?;
        let subject = earlier.and_then(|(_, earlier)| earlier);
        let variables = self.variables(subject.as_ref().unwrap_or(run), doubt.card.as_ref());
        let finish = self.host.check(run, command, variables).await;
        if finish.stopped_by.is_none() {
            let resolve = |turn: &mut Turn<'_>, _: &mut Run| {
                ending::resolve(turn, self.job, &doubt, &finish.exit)
            };
            let note = self.with_run(self.patience(), resolve).await?;
            self.progress.notes.extend(note.map(|(_, note)| note));
            self.progress.asked.push(doubt);
        }
        Ok(())
    }

    async fn run_job(&mut self, run: Run, card: Option<Work>) -> QuotaResult<Flow> {
        let started = self.machine.reading();
        let variables = self.variables(&run, card.as_ref());
        let (mut began, mut recorded) = (started.awake, Ok(true));
        let finish = self.host.run_job(&run, variables.clone(), async |process| {
            recorded = self.record_process(process).await;
            began = self.machine.reading().awake;
            matches!(recorded, Ok(true))
        });
        let Some(finish) = finish.await else { return recorded.map(|_| Flow::Continue(())) };
        let took = self.machine.reading().awake.since(began);
        let verify = match &self.job.verify {
            Some(command) if ending::wants_verify(&run, &finish) => {
                Some(self.host.check(&run, command, variables).await)
            }
            _ => None,
        };
        self.progress.asked.push(Doubt { run: run.id, card });
        let report = Report::of_finish(self.job, &run, &finish, verify.as_ref(), took);
        self.record_end(&run, report, started).await
    }

    /// Says whether the job may begin. It may not if the machine slept since the start, or if the
    /// run was taken away; the next step then goes through the gates again.
    async fn record_process(&self, process: ProcessId) -> QuotaResult<bool> {
        let recorded = self.with_run(self.patience(), |turn, run| {
            if !turn.me().holds(run) {
                return Ok(false);
            }
            run.process = Some(process.clone());
            run.timeout_at = self.job.timeout.map(|timeout| turn.machine.reading().awake + timeout);
            turn.tx.skip_sync();
            turn.save(run)?;
            Ok(true)
        });
        let is_recorded = match recorded.await {
            // The next step takes the start back, or it would pass for a job that was cut off.
            Err(QuotaError::Store(error)) if error.fault == Fault::InDoubt => false,
            recorded => recorded?.is_some_and(|(_, is_recorded)| is_recorded),
        };
        Ok(is_recorded && self.machine.reading().slept_since(&self.last_seen).is_none())
    }

    async fn record_end(
        &mut self,
        run: &Run,
        mut report: Report,
        started: Reading,
    ) -> QuotaResult<Flow> {
        const PATIENCE: Duration = Duration::from_secs(15);
        let passed = self.machine.reading().uptime.0.saturating_sub(started.uptime.0);
        let only_card = self.options.only_card.as_ref();
        let record = |turn: &mut Turn<'_>, run: &mut Run, report: &Report| match run.is_open() {
            true => ending::record_and_go_on(turn, self.job, run, report, only_card),
            false => Ok(turn
                .tx
                .open_runs(Some(&run.job))?
                .into_iter()
                .find(|next| turn.me().supervises(next))),
        };
        let mut recorded =
            self.with_run(Duration::ZERO, |turn, run| record(turn, run, &report)).await;
        if recorded.is_err() {
            // Whoever finds this run once the store is back records the result that is kept here.
            report.ended_at = run.started_at.map(|start| after(start, passed));
            self.host.keep_report(run, Some(&report));
            recorded = Ok(self.with_run(PATIENCE, |turn, run| record(turn, run, &report)).await?);
            self.host.keep_report(run, None);
        }
        Ok(recorded?.map_or(Flow::Break(()), |(run, next)| self.move_on(run, next)))
    }
}
