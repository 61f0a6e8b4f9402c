//! The daemon's loop: sleep, wake, and start a supervisor for each run that the dispatcher names.

mod edits;
pub mod health;
mod journal;
mod membership;
mod pruner;
mod state_dir;
mod supervisors;
mod upgrade;
mod upkeep;

use std::time::Duration;

use offpeak_core::clock::{Awake, between};
use offpeak_core::daemon::dispatcher::Dispatcher;
use offpeak_core::duration::SECOND;
use offpeak_core::quota::{QuotaError, QuotaResult};
use offpeak_core::records::EventKind;
use offpeak_core::run::Outcome;
use offpeak_core::store::Fault;
use offpeak_core::text::counted;
use offpeak_core::zone::Zone;

use crate::config::{self, Config, saved};
use crate::context::Globals;
use crate::failure::{Failure, Kind, Result};
use crate::machine::LocalMachine;
use crate::notify::delivery;
use crate::os::alarm::{Alarm, Wake};
use crate::os::clock;
use crate::os::signals::{Event, Signals};
use edits::Edits;
use health::Health;
use journal::Journal;
use membership::Membership;
use pruner::Pruner;
use state_dir::{Lock, StoreFiles};
use supervisors::Supervisors;
use upgrade::Upgrade;

/// The rest between tries while the store cannot be used.
const RETRY: Duration = Duration::from_secs(2);
/// How long running jobs are given at shutdown. They go on afterwards, under their supervisors.
const FAREWELL: Duration = Duration::from_secs(3);

/// Runs until a stop signal, or until `length` has passed.
pub fn run(globals: &Globals, length: Option<Duration>) -> Result<()> {
    let globals = &config::with_absolute_paths(globals)?;
    let upgrade = Upgrade::new()?;
    let signals = Signals::install().map_err(|error| Failure::cannot("handle signals", error))?;
    let mut alarm = Alarm::new().map_err(|error| Failure::cannot("set a timer", error))?;
    alarm.watch(&Vec::from_iter(config::jobs_file(globals)?));
    let (edits, config) = Edits::at_start(globals)?;
    let machine = LocalMachine::new(config.settings.clone())?;
    let mut daemon = Daemon {
        globals,
        lock: Lock::take(&machine)?,
        health: Health::new(machine.state_dir()),
        supervisors: Supervisors::new()?,
        notices: delivery::Scheduler::default(),
        journal: Journal::new(config.settings.zone.clone()),
        loaded: Some(config),
        saved: None,
        dispatcher: None,
        has_started: false,
        store_files: StoreFiles::default(),
        store_gone_since: None,
        is_store_replaced: false,
        membership: Membership::default(),
        pruner: Pruner::default(),
        ends_at: length.map(|length| clock::awake() + length),
        host_zone: clock::host_zone(),
        edits,
        upgrade,
        machine,
        signals,
        alarm,
    };
    daemon.watch_files();
    let ending = daemon.serve()?;
    daemon.shut_down(if ending == Ending::Upgrade { Duration::ZERO } else { FAREWELL });
    if ending == Ending::Upgrade && !matches!(daemon.signals.poll(), Some(Event::Stop(_))) {
        let left = daemon.ends_at.map(|end| end.since(clock::awake()));
        return Err(daemon.upgrade.restart(globals, left));
    }
    if daemon.has_store() {
        delivery::start_if_due(&daemon.machine, globals);
    }
    Ok(())
}

#[derive(PartialEq)]
enum Ending {
    Stop,
    Upgrade,
}

struct Daemon<'a> {
    globals: &'a Globals,
    machine: LocalMachine,
    lock: Lock,
    edits: Edits,
    /// A file that has been read, and that the store has not taken in yet.
    loaded: Option<Config>,
    /// The copy of the file in force. `None` until one has been written.
    saved: Option<saved::Written>,
    /// `None` until the store has been reached, and again once it has been replaced.
    dispatcher: Option<Dispatcher>,
    /// Whether it has ever had a dispatcher.
    has_started: bool,
    store_files: StoreFiles,
    store_gone_since: Option<Awake>,
    /// Set until the new store has a notice of that.
    is_store_replaced: bool,
    membership: Membership,
    supervisors: Supervisors,
    health: Health,
    pruner: Pruner,
    upgrade: Upgrade,
    notices: delivery::Scheduler,
    journal: Journal,
    signals: Signals,
    alarm: Alarm,
    ends_at: Option<Awake>,
    /// As it was when the files were read.
    host_zone: Zone,
}

impl Daemon<'_> {
    fn serve(&mut self) -> Result<Ending> {
        loop {
            self.follow_edits();
            if self.is_upgraded() {
                return Ok(Ending::Upgrade);
            }
            let worked = self.work();
            if self.has_store() {
                self.pruner.prune_if_due(&self.machine, worked.is_err(), &self.journal);
            }
            let wake_at = match worked {
                Ok(wake_at) => {
                    self.journal.all_is_well();
                    wake_at
                }
                Err(Trouble::Fatal(failure)) => return Err(failure),
                // A server may be away at boot; anything else that is wrong at the start needs a person.
                Err(Trouble::Lasting(failure)) if !self.has_started => {
                    if failure.kind == Kind::Store {
                        health::cannot_start(&self.machine, self.globals, &failure);
                    }
                    return Err(failure);
                }
                Err(Trouble::Lasting(failure) | Trouble::Passing(failure)) => {
                    self.journal.trouble(&failure);
                    self.health.store_failed(&self.machine, self.globals, &failure);
                    clock::awake() + RETRY
                }
            };
            let looks = [self.edits.next_look_at(), self.upgrade.next_trial_at(), self.ends_at];
            if !self.rest_until(looks.into_iter().flatten().fold(wake_at, Awake::min)) {
                return Ok(Ending::Stop);
            }
        }
    }

    /// Does what is due, and says when to look again.
    fn work(&mut self) -> Result<Awake, Trouble> {
        self.check_state_dir()?;
        self.take_in_loaded()?;
        self.record_news()?;
        let wake_at = self.dispatch()?;
        self.health.check_living(&self.machine, &mut self.supervisors)?;
        self.health.report(&self.machine, self.globals)?;
        let say = |news: &str| self.journal.write(news);
        let notices_at = self.notices.attend(&self.machine, self.globals, say)?;
        Ok([notices_at, self.health.next_look_at()].into_iter().flatten().fold(wake_at, Awake::min))
    }

    fn dispatch(&mut self) -> QuotaResult<Awake> {
        let Some(dispatcher) = &mut self.dispatcher else { return Ok(clock::awake() + RETRY) };
        let tick = dispatcher.tick(&self.machine)?;
        tick.news.iter().for_each(|news| self.journal.write(news));
        let env = config::supervisor_env(self.globals, &self.machine.settings);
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
                    self.health.supervisor_failed(&job, format!("cannot be started: {error}"));
                    dispatcher.supervisor_exited(run);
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
        Ok(wake_at)
    }

    /// Sleeps until there is something to do. Says whether to go on.
    fn rest_until(&mut self, wake_at: Awake) -> bool {
        loop {
            let wake = self.alarm.wait(&self.signals, wake_at.since(clock::awake()));
            let all_ended_well = self.collect_supervisors();
            match wake {
                _ if self.ends_at.is_some_and(|end| end <= clock::awake()) => return false,
                Wake::Signal(Event::Stop(_)) => return false,
                // A supervisor that leaves something for the daemon to do says so with a nudge.
                Wake::ChildEnded if all_ended_well => continue,
                Wake::FileChanged if self.is_source_changed() => self.read_files(),
                Wake::Signal(Event::Hangup) => self.read_files(),
                Wake::ClockChanged if clock::host_zone() != self.host_zone => self.read_files(),
                _ => {}
            }
            return true;
        }
    }

    /// Says whether every supervisor that has exited left its run ended.
    fn collect_supervisors(&mut self) -> bool {
        let exited = self.supervisors.collect(&self.journal);
        let has_store = !exited.is_empty() && self.has_store();
        for exit in &exited {
            if let Some(dispatcher) = &mut self.dispatcher {
                dispatcher.supervisor_exited(exit.run);
            }
            let Some(cause) = &exit.failure else {
                self.health.supervisor_started(&exit.job);
                continue;
            };
            self.journal.write(format_args!("the supervisor of {} {cause}", exit.job));
            // A run that had started is recorded as interrupted, which has a notice of its own.
            let run = || self.machine.look(|turn| Ok(turn.tx.run(exit.run)?)).ok().flatten();
            if has_store && run().is_none_or(|run| run.outcome == Outcome::Pending) {
                self.health.supervisor_failed(&exit.job, cause.clone());
            }
        }
        let runs: Vec<_> = exited.iter().map(|exit| exit.run).collect();
        runs.is_empty() || has_store && self.journal.results(&self.machine, &runs).unwrap_or(false)
    }

    /// Starts nothing more, and gives the jobs that are running up to `farewell` to end.
    fn shut_down(&mut self, farewell: Duration) {
        let began = clock::awake();
        let mut is_hurried = false;
        self.supervisors.dismiss_spares();
        while self.has_store() {
            self.collect_supervisors();
            let spent = clock::awake().since(began);
            let is_over = is_hurried || spent >= farewell || self.supervisors.count() == 0;
            let Some(dispatcher) = &self.dispatcher else { break };
            let leave = || {
                // A run that fell due a moment ago may be about to pass its gates.
                if is_over || spent >= SECOND / 2 {
                    dispatcher.hand_back_waiting(&self.machine)?;
                }
                match is_over {
                    true => dispatcher.record(&self.machine, EventKind::Stopped, ""),
                    false => Ok(()),
                }
            };
            if leave().map_err(|error| self.journal.trouble(&error.into())).is_err() || is_over {
                break;
            }
            is_hurried =
                matches!(self.alarm.wait(&self.signals, SECOND / 4), Wake::Signal(Event::Stop(_)));
        }
        match self.supervisors.count() as u64 {
            0 => self.journal.write("stopped"),
            left => self
                .journal
                .write(format_args!("stopped, leaving {} to finish", counted(left, "run"))),
        }
    }
}

enum Trouble {
    /// It may pass by itself.
    Passing(Failure),
    Lasting(Failure),
    /// The daemon must exit.
    Fatal(Failure),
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
