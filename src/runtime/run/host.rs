//! The supervisor's real host: waits, probes and processes.

use std::cell::{Cell, OnceCell, RefCell};
use std::ffi::OsString;
use std::ops::ControlFlow;
use std::time::Duration;

use offpeak_core::agent::card;
use offpeak_core::model::cause::RunId;
use offpeak_core::model::end::{Finish, Report};
use offpeak_core::model::input::InputError;
use offpeak_core::model::job::{Command, Job, Launch};
use offpeak_core::model::process::{Exit, ProcessId};
use offpeak_core::model::run::{Outcome, Run};
use offpeak_core::model::target::Target;
use offpeak_core::ports::transaction::Machine;
use offpeak_core::run::recovery;
use offpeak_core::run::supervisor::{Host, Network};
use offpeak_core::run::variables::Variables;

use crate::base::failure::{Failure, Result};
use crate::base::output;
use crate::os::signals::{Event, Signal, Signals};
use crate::os::{clock, identity};
use crate::runtime::child::{self, Ended, Io, Log, Output, Prepared, RunLimits};
use crate::runtime::logs;
use crate::runtime::machine::LocalMachine;
use crate::runtime::notify::ping::Pinger;
use crate::runtime::probe::{self, End, Limits, Line};
use crate::runtime::{agent, outbox};

/// The environment of a job's commands.
pub struct JobEnv {
    /// A fault in it, such as a missing `env_file`, is reported by each command that cannot begin.
    pub prepared: Result<Prepared, InputError>,
    nested: Vec<(&'static str, OsString)>,
    network: OnceCell<probe::Network>,
    /// The stdin of the job, but not of its `only_if` or `verify`.
    pub input: Option<Vec<u8>>,
}

impl JobEnv {
    /// `nested` makes an offpeak that the job calls agree with this one.
    pub fn new(launch: &Launch, nested: Vec<(&'static str, OsString)>) -> Self {
        Self { prepared: Prepared::new(launch), nested, network: OnceCell::new(), input: None }
    }

    pub fn with_input(self, input: Option<Vec<u8>>) -> Self {
        Self { input, ..self }
    }

    /// The network as the job will see it, with its own proxy and certificate variables.
    pub fn network(&self) -> &probe::Network {
        self.network.get_or_init(|| {
            probe::Network::with_env(self.prepared.iter().flat_map(Prepared::variables))
        })
    }

    fn prepared(&self) -> Result<&Prepared, Exit> {
        self.prepared.as_ref().map_err(|error| Exit::CannotRun(error.to_string()))
    }

    fn env(&self, variables: Variables) -> Vec<(&'static str, OsString)> {
        self.nested
            .iter()
            .cloned()
            .chain(variables.into_iter().map(|(name, value)| (name, value.into())))
            .collect()
    }

    /// Runs an `only_if` or a `verify`.
    pub fn check(
        &self,
        command: &Command,
        variables: Variables,
        limit: Duration,
        log: Option<&mut Log>,
        signals: &Signals,
    ) -> Ended {
        match self.prepared() {
            Ok(prepared) => {
                child::check(prepared, command, &self.env(variables), limit, log, signals)
            }
            Err(exit) => Ended { exit, stopped_by: None },
        }
    }
}

pub struct LocalHost<'a> {
    machine: &'a LocalMachine,
    job: &'a Job,
    job_env: JobEnv,
    io: Io,
    signals: Signals,
    stopped_by: Cell<Option<Signal>>,
    /// The log of the current run.
    log: RefCell<Option<(RunId, Log)>>,
    /// Shows a wait on the terminal.
    line: RefCell<Option<Line>>,
    pinger: Option<RefCell<Pinger>>,
    /// A run that has ended, and whose result waits in the outbox.
    pub unrecorded: RefCell<Option<Run>>,
}

impl<'a> LocalHost<'a> {
    pub fn new(machine: &'a LocalMachine, job: &'a Job, job_env: JobEnv, io: Io) -> Result<Self> {
        let signals =
            Signals::install().map_err(|error| Failure::cannot("handle signals", error))?;
        Ok(Self {
            machine,
            job,
            job_env,
            io,
            signals,
            stopped_by: Cell::new(None),
            log: RefCell::new(None),
            line: RefCell::new(None),
            pinger: job.ping.as_ref().map(|url| RefCell::new(Pinger::new(url))),
            unrecorded: RefCell::new(None),
        })
    }

    pub fn note_in_log(&self, text: &str) {
        if let Some((_, log)) = &mut *self.log.borrow_mut() {
            log.note(text);
        }
    }

    fn take_log(&self, run: &Run) -> Log {
        match self.log.take() {
            Some((id, log)) if id == run.id => log,
            _ => Log::new(logs::path(self.machine.state_dir(), run)),
        }
    }

    fn hear(&self, event: Option<Event>) {
        self.stopped_by.update(|earlier| earlier.or(event.and_then(Event::ends_run)));
    }

    fn finish(&self, ended: Ended) -> Finish {
        self.stopped_by.update(|earlier| earlier.or(ended.stopped_by));
        Finish::new(ended.exit, ended.stopped_by.map(number))
    }
}

fn number(signal: Signal) -> u8 {
    signal.as_raw() as u8
}

impl Host for LocalHost<'_> {
    fn machine(&self) -> &dyn Machine {
        self.machine
    }

    async fn pause(&self, length: Duration) {
        self.hear(self.signals.wait(length));
    }

    fn stop_signal(&self) -> Option<u8> {
        self.hear(self.signals.take_stop().map(Event::Stop));
        self.stopped_by.get().map(number)
    }

    async fn await_network(
        &self,
        targets: &[Target],
        limit: Duration,
        go_on: &dyn Fn() -> bool,
    ) -> Network {
        let mut line = self.line.take().unwrap_or_else(Line::on_terminal);
        let mut asked_at = clock::awake();
        let waited = self.job_env.network().wait(targets, Limits::new(limit), &mut |progress| {
            line.update(progress);
            let event = self.signals.poll();
            self.hear(event);
            if event.is_some() || clock::awake().since(asked_at) >= recovery::HEARTBEAT {
                asked_at = clock::awake();
                if self.stop_signal().is_some() || !go_on() {
                    return ControlFlow::Break(());
                }
            }
            ControlFlow::Continue(())
        });
        match waited.end {
            End::Reachable => Network::Reachable,
            End::GaveUp => Network::Unreachable(waited.sentence()),
            End::Cancelled => Network::Interrupted,
        }
    }

    async fn check(
        &self,
        run: &Run,
        command: &Command,
        variables: Variables,
        limit: Duration,
    ) -> Finish {
        let mut log = self.take_log(run);
        let ended = self.job_env.check(command, variables, limit, Some(&mut log), &self.signals);
        self.log.replace(Some((run.id, log)));
        self.finish(ended)
    }

    async fn run_job(
        &self,
        run: &Run,
        variables: Variables,
        may_begin: impl AsyncFnOnce(ProcessId) -> bool,
        exited: &dyn Fn(&Finish),
    ) -> Option<Finish> {
        outbox::reserve(self.machine.state_dir());
        let mut log = self.take_log(run);
        let input = self.job_env.input.as_deref();
        let with_card =
            self.job.agent.as_ref().and_then(|it| card::after_prompt(it, input, &variables));
        let env = self.job_env.env(variables);
        let stream = self.job.agent.as_ref().map(|agent| agent::Stream::new(agent, run));
        let finish = |ended: Ended| {
            let read = stream.as_ref().zip(self.job_env.prepared().ok());
            let stream = read.map(|(stream, prepared)| stream.report(&ended.exit, prepared).into());
            self.finish(ended).with_stream(stream)
        };
        let ended = async {
            let prepared = self.job_env.prepared()?;
            let (input, quotas) =
                (with_card.as_deref().or(input), &self.machine.settings.policy.quotas);
            let call =
                self.job.agent.as_ref().map(|it| agent::call((self.job, it), run, quotas, input));
            let call = call.transpose()?;
            let (command, input) = match &call {
                Some((command, stdin)) => (command, Some(stdin.as_slice())),
                None => (&self.job.command, input),
            };
            let (mut reader, locks_in) = (stream.as_ref(), Some(self.machine.state_dir()));
            let stdin =
                input.map(|it| child::stdin_of(it, self.machine.state_dir())).transpose()?;
            let held = child::spawn_held(
                prepared,
                command,
                &env,
                (self.io, stdin),
                Output { log: Some(&mut log), reader: reader.as_mut().map(|it| it as _) },
                locks_in,
            )?;
            if !may_begin(held.id().clone()).await || self.stop_signal().is_some() {
                return Ok(None);
            }
            self.machine.rest();
            let exited = |ended: &Ended| exited(&finish(ended.clone()));
            Ok(Some(held.release()?.wait(&RunLimits::of(self.job), &self.signals, &exited)))
        };
        let ended = ended.await.unwrap_or_else(|exit| Some(Ended { exit, stopped_by: None }));
        self.log.replace(Some((run.id, log)));
        ended.map(finish)
    }

    async fn end_tree(&self, job: &ProcessId, grace: Duration) {
        identity::end_tree(job, grace);
    }

    fn keep_report(&self, run: &Run, report: &Report) -> bool {
        outbox::write(self.machine.state_dir(), run, report).is_ok()
    }

    fn forget_report(&self, run: &Run) {
        outbox::remove(self.machine.state_dir(), run);
    }

    fn observe_unrecorded(&self, run: &Run, report: &Report, is_kept: bool) {
        let ended = crate::runtime::fleet::as_ended(run, report);
        if !is_kept {
            output::warn(format_args!(
                "{}, but that cannot be written to the store or to {}; is the disk full?",
                ended.sentence(),
                self.machine.state_dir().display()
            ));
        }
        self.unrecorded.replace(is_kept.then_some(ended));
    }

    fn observe(&self, run: &Run) {
        if let Some(pinger) = &self.pinger {
            pinger.borrow_mut().observe(self.machine, run);
        }
        if run.outcome == Outcome::Pending && run.reason.is_some() && self.io == Io::Attached {
            return self
                .line
                .borrow_mut()
                .get_or_insert_with(Line::on_terminal)
                .show(&run.sentence());
        }
        self.line.take();
        if run.is_open() {
            return;
        }
        self.unrecorded.take();
        let went_well = matches!(run.outcome, Outcome::Succeeded | Outcome::Skipped);
        if run.started_at.is_some() && !went_well {
            self.note_in_log(&run.sentence());
        }
        if self.io == Io::Attached && (!went_well || output::is_watched()) {
            output::say(run.sentence());
        }
    }
}
