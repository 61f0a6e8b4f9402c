//! The daemon's loop: sleep, wake, and start a supervisor for each run that the dispatcher names.

mod journal;
mod membership;
mod supervisors;

use std::panic::resume_unwind;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use offpeak_core::clock::{Awake, between};
use offpeak_core::daemon::dispatcher::Dispatcher;
use offpeak_core::duration::{HOUR, SECOND};
use offpeak_core::quota::{QuotaError, QuotaResult};
use offpeak_core::records::EventKind;
use offpeak_core::store::Fault;
use offpeak_core::text::counted;
use offpeak_core::zone::Zone;

use crate::config::{self, Config, saved};
use crate::context::Globals;
use crate::failure::{Failure, Kind, Result};
use crate::machine::{DAEMON_KEY, LocalMachine};
use crate::notify::courier;
use crate::os::alarm::{Alarm, Wake};
use crate::os::signals::{Event, Signals};
use crate::os::{clock, memory};
use crate::{housekeeping, stores};
use journal::Journal;
use membership::Membership;
use supervisors::Supervisors;

/// The rest between tries while the store cannot be used.
const RETRY: Duration = Duration::from_secs(2);
/// How long running jobs are given at shutdown. They go on afterwards, under their supervisors.
const FAREWELL: Duration = Duration::from_secs(3);

/// Runs until a stop signal, or until `length` has passed.
pub fn run(globals: &Globals, length: Option<Duration>) -> Result<()> {
    let signals = Signals::install().map_err(|error| Failure::cannot("handle signals", error))?;
    let mut alarm = Alarm::new().map_err(|error| Failure::cannot("set a timer", error))?;
    alarm.watch(&watched(globals, &[]));
    let config = config::load(globals)?;
    if config.settings.file.is_none() {
        return Err(Failure::input("the daemon needs a jobs file, and there is none")
            .with_hint("write one with `offpeak init`, or name one with --config"));
    }
    alarm.watch(&watched(globals, &config.settings.sources));
    let machine = LocalMachine::new(config.settings.clone())?;
    claim_state_dir(&machine)?;
    let mut daemon = Daemon {
        globals,
        supervisors: Supervisors::new()?,
        notices: courier::Watch::new()?,
        journal: Journal::new(config.settings.zone.clone()),
        loaded: Some(config),
        dispatcher: None,
        broken_edit: None,
        membership: Membership::default(),
        ends_at: length.map(|length| clock::awake() + length),
        prunes_at: clock::awake(),
        host_zone: clock::host_zone(),
        machine,
        signals,
        alarm,
    };
    daemon.serve()?;
    daemon.shut_down();
    courier::send_off(&daemon.machine, globals);
    Ok(())
}

/// A change to any of these may change what is due.
fn watched(globals: &Globals, sources: &[PathBuf]) -> Vec<PathBuf> {
    let mut paths = sources.to_vec();
    paths.extend(config::jobs_file(globals).ok().flatten().filter(|file| !sources.contains(file)));
    paths.push("/etc/localtime".into());
    paths
}

fn claim_state_dir(machine: &LocalMachine) -> Result<()> {
    let dir = machine.state_dir();
    stores::create_state_dir(dir)?;
    if machine.presence().is_some_and(|presence| presence.try_hold(DAEMON_KEY)) {
        return Ok(());
    }
    if !machine.has_daemon() {
        return Err(Failure::new(
            Kind::Store,
            format!("cannot lock the state directory {}", dir.display()),
        )
        .with_hint("check that it can be written to"));
    }
    let pid = machine.daemon().map(|daemon| format!(" (pid {})", daemon.pid)).unwrap_or_default();
    Err(Failure::new(
        Kind::Failed,
        format!("a daemon is already running{pid} on {}", dir.display()),
    )
    .with_hint("stop it first, or give this one its own --state-dir"))
}

struct Daemon<'a> {
    globals: &'a Globals,
    machine: LocalMachine,
    /// A file that has been read, and that the store has not taken in yet.
    loaded: Option<Config>,
    /// `None` until the store has been reached.
    dispatcher: Option<Dispatcher>,
    /// What is wrong with the file on disk, while the last good one stays in force.
    broken_edit: Option<String>,
    membership: Membership,
    supervisors: Supervisors,
    notices: courier::Watch,
    journal: Journal,
    signals: Signals,
    alarm: Alarm,
    ends_at: Option<Awake>,
    prunes_at: Awake,
    /// As it was when the files were read.
    host_zone: Zone,
}

impl Daemon<'_> {
    fn serve(&mut self) -> Result<()> {
        loop {
            let wake_at = match self.work() {
                Ok(wake_at) => {
                    self.journal.all_is_well();
                    wake_at
                }
                // A server may be away at boot; anything else that is wrong at the start needs a person.
                Err(Trouble::Lasting(failure)) if self.dispatcher.is_none() => return Err(failure),
                Err(Trouble::Lasting(failure) | Trouble::Passing(failure)) => {
                    self.journal.trouble(&failure);
                    clock::awake() + RETRY
                }
            };
            if !self.rest_until(wake_at) {
                return Ok(());
            }
        }
    }

    /// Does what is due, and says when to look again.
    fn work(&mut self) -> Result<Awake, Trouble> {
        self.take_in_loaded()?;
        let Some(dispatcher) = &mut self.dispatcher else { return Ok(clock::awake() + RETRY) };
        let tick = dispatcher.tick(&self.machine)?;
        tick.news.iter().for_each(|news| self.journal.write(news));
        let env = config::nested_env(self.globals, &self.machine.settings, true);
        let mut wake_at = tick.wake_at;
        let news = self.membership.keep_up(&self.machine, !tick.dispatch.is_empty());
        news.iter().for_each(|news| self.journal.write(news));
        for (run, job) in tick.dispatch {
            if self.membership.leaves_to_others(run, &job) {
                dispatcher.supervisor_exited(run);
                continue;
            }
            match self.supervisors.start(run, &job, &env) {
                Ok(()) => self.journal.write(format_args!("{job} is due (run {run})")),
                Err(error) => {
                    self.journal
                        .write(format_args!("cannot start a supervisor for {job}: {error}"));
                    dispatcher.supervisor_exited(run);
                    wake_at = wake_at.min(clock::awake() + SECOND);
                }
            }
        }
        // In a fleet another host may take the slot, and a spare would hold a connection.
        match dispatcher.next_burst().filter(|_| self.machine.settings.database.is_none()) {
            Some((due, count)) if due > clock::now() => {
                let due = clock::awake() + between(clock::now(), due);
                let again_at = self.supervisors.prepare(due, count, &env);
                wake_at = again_at.map_or(wake_at, |at| at.min(wake_at));
            }
            _ => self.supervisors.dismiss_spares(),
        }
        for orphan in tick.overdue {
            self.supervisors.end_orphan(orphan);
        }
        dispatcher.sweep(&self.machine)?.iter().for_each(|news| self.journal.write(news));
        if self.prunes_at <= clock::awake() {
            let pruned =
                housekeeping::prune(&self.machine, offpeak_core::daemon::pruning::Scope::Routine)?;
            self.prunes_at = clock::awake()
                + if pruned.runs < offpeak_core::daemon::pruning::Scope::Routine.most() {
                    HOUR
                } else {
                    SECOND
                };
        }
        let say = |news: &str| self.journal.write(news);
        let notices_at = self.notices.attend(&self.machine, self.globals, say)?;
        Ok(notices_at.map_or(wake_at, |at| at.min(wake_at)))
    }

    fn take_in_loaded(&mut self) -> Result<(), Trouble> {
        let Some(config) = &self.loaded else { return Ok(()) };
        // They were given the old file's variables.
        self.supervisors.dismiss_spares();
        self.machine.settings = config.settings.clone();
        self.journal.zone = config.settings.zone.clone();
        let (machine, policy) = (&self.machine, config.settings.policy.clone());
        // Both must be done before anything is dispatched: supervisors read the saved copy.
        let started = thread::scope(|scope| {
            let saving = scope.spawn(|| saved::write(config));
            self.membership.load(machine, &config.jobs, self.dispatcher.is_none())?;
            let started = match &mut self.dispatcher {
                Some(dispatcher) => dispatcher.reload(machine, policy, &config.jobs).map(|()| None),
                None => Dispatcher::start(machine, policy, &config.jobs).map(Some),
            };
            saving.join().unwrap_or_else(|panic| resume_unwind(panic)).map_err(Trouble::Lasting)?;
            Ok::<_, Trouble>(started?)
        })?;
        let jobs = counted(config.jobs.len() as u64, "job");
        match started {
            Some(dispatcher) => {
                self.dispatcher = Some(dispatcher);
                let file = config.settings.file.as_deref().unwrap_or(machine.state_dir());
                self.journal.write(format_args!("started: {jobs} from {}", file.display()));
            }
            None => self.journal.write(format_args!("reloaded: {jobs}")),
        }
        self.loaded = None;
        memory::trim();
        Ok(())
    }

    /// Sleeps until there is something to do. Says whether to go on.
    fn rest_until(&mut self, wake_at: Awake) -> bool {
        loop {
            let now = clock::awake();
            let wake = self.alarm.wait(
                &self.signals,
                self.ends_at.map_or(wake_at, |end| end.min(wake_at)).since(now),
            );
            let all_ended_well = self.collect_supervisors();
            match wake {
                _ if self.ends_at.is_some_and(|end| end <= clock::awake()) => return false,
                Wake::Signal(Event::Stop(_)) => return false,
                // A supervisor that leaves something for the daemon to do says so with a nudge.
                Wake::ChildEnded if all_ended_well => continue,
                Wake::FileChanged | Wake::Signal(Event::Hangup) => self.read_files(),
                Wake::ClockChanged if clock::host_zone() != self.host_zone => self.read_files(),
                _ => {}
            }
            return true;
        }
    }

    /// Says whether every supervisor that has exited left its run ended.
    fn collect_supervisors(&mut self) -> bool {
        let exited = self.supervisors.collect();
        if let Some(dispatcher) = &mut self.dispatcher {
            exited.iter().for_each(|run| dispatcher.supervisor_exited(*run));
        }
        exited.is_empty() || self.journal.results(&self.machine, &exited).unwrap_or(false)
    }

    fn read_files(&mut self) {
        self.host_zone = clock::host_zone();
        let problem = match self.read_edit() {
            Ok(config) => {
                self.alarm.watch(&watched(self.globals, &config.settings.sources));
                self.loaded = Some(config);
                self.broken_edit = None;
                return;
            }
            Err(problem) => problem,
        };
        if self.broken_edit.as_ref() != Some(&problem.message) {
            self.journal.write("the edit is not used, and the last good file stays in force:");
            problem.print();
            self.record(EventKind::BrokenEdit, &problem.message);
            self.broken_edit = Some(problem.message);
        }
    }

    fn read_edit(&self) -> Result<Config> {
        let old = &self.machine.settings;
        let is_empty = || old.file.iter().flat_map(|file| file.metadata()).any(|it| it.len() == 0);
        let was_empty = is_empty();
        let config = config::load(self.globals)?;
        let new = &config.settings;
        // `generate > offpeak.toml` empties the file first, and leaves it so if it fails.
        let loses_all =
            config.jobs.is_empty() && self.dispatcher.as_ref().is_some_and(Dispatcher::has_jobs);
        if loses_all && (was_empty || is_empty()) {
            return Err(Failure::input("the jobs file is empty")
                .with_hint("to have no jobs, leave a comment in it"));
        }
        if new.file.is_none() {
            return Err(Failure::input("the jobs file is gone")
                .with_hint("put it back, or stop the daemon"));
        }
        if (&new.state_dir, &new.database) != (&old.state_dir, &old.database) {
            return Err(Failure::input(
                "`state_dir` and `database` cannot change while the daemon runs",
            )
            .with_hint("restart the daemon"));
        }
        Ok(config)
    }

    fn record(&mut self, kind: EventKind, detail: &str) {
        let recorded = self
            .dispatcher
            .as_ref()
            .map(|dispatcher| dispatcher.record(&self.machine, kind, detail));
        if let Some(Err(error)) = recorded {
            self.journal.trouble(&error.into());
        }
    }

    /// Starts nothing more, and gives the jobs that are running a moment to end.
    fn shut_down(&mut self) {
        let began = clock::awake();
        let mut is_hurried = false;
        self.supervisors.dismiss_spares();
        loop {
            self.collect_supervisors();
            let spent = clock::awake().since(began);
            let is_over =
                is_hurried || spent >= FAREWELL || self.supervisors.runs().next().is_none();
            // A run that fell due a moment ago may be about to pass its gates.
            if let Err(error) = self.hand_back_waiting(is_over || spent >= SECOND / 2) {
                self.journal.trouble(&error.into());
                break;
            }
            if is_over {
                self.record(EventKind::Stopped, "");
                break;
            }
            is_hurried =
                matches!(self.alarm.wait(&self.signals, SECOND / 4), Wake::Signal(Event::Stop(_)));
        }
        match self.supervisors.runs().count() as u64 {
            0 => self.journal.write("stopped"),
            left => self
                .journal
                .write(format_args!("stopped, leaving {} to finish", counted(left, "run"))),
        }
    }

    fn hand_back_waiting(&self, is_time: bool) -> QuotaResult<()> {
        let dispatcher = self.dispatcher.as_ref().filter(|_| is_time);
        dispatcher.map_or(Ok(()), |dispatcher| dispatcher.hand_back_waiting(&self.machine))
    }
}

enum Trouble {
    /// It may pass by itself.
    Passing(Failure),
    Lasting(Failure),
}

impl From<QuotaError> for Trouble {
    fn from(error: QuotaError) -> Self {
        match &error {
            QuotaError::Store(store) if store.fault != Fault::Unusable => {
                Self::Passing(error.into())
            }
            _ => Self::Lasting(error.into()),
        }
    }
}
