//! One virtual machine, and what can be done to it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Deref;
use std::rc::{Rc, Weak};
use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::model::cause::RunId;
use offpeak_core::model::clock::between;
use offpeak_core::model::duration::{HOUR, MINUTE};
use offpeak_core::model::end::Report;
use offpeak_core::model::error::CoreResult;
use offpeak_core::model::error::StoreResult;
use offpeak_core::model::job::Job;
use offpeak_core::model::name::{HostName, JobName};
use offpeak_core::model::policy::Policy;
use offpeak_core::model::process::{Exit, ProcessId};
use offpeak_core::model::run::Run;
use offpeak_core::ports::records::Filter;
use offpeak_core::ports::transaction::{PollIntervals, Transaction};
use offpeak_core::run::supervisor::Options;
use offpeak_core::write_path::transact;
use offpeak_store::Store;

use crate::clock::Clock;
use crate::executor::Executor;
use crate::machine::VirtualMachine;
use crate::power::PowerState;
use crate::{Process, Role, Script, daemon, host};
use offpeak_core::daemon::JobsFile;

const KILLED: Exit = Exit::Signal(9);
const TERM: u8 = 15;

/// The host, the run and its start.
type KeptKey = (usize, RunId, Option<Timestamp>);

/// Owns a [`World`], and ends its processes when dropped.
pub struct Playback(Rc<World>);

impl Playback {
    /// A machine that has just booted, online, with an empty store in memory and no daemon.
    pub fn new(now: Timestamp, script: impl Script + 'static) -> StoreResult<Self> {
        Self::with_store(now, Rc::new(script), Store::in_memory)
    }

    pub fn with_store(
        now: Timestamp,
        script: Rc<dyn Script>,
        open: impl FnOnce(offpeak_store::Clock) -> StoreResult<Store>,
    ) -> StoreResult<Self> {
        let clock = Clock::new(now);
        let store = RefCell::new(open(clock.for_store())?);
        Ok(Self(Rc::new_cyclic(|this| World {
            this: this.clone(),
            clock,
            executor: Executor::default(),
            store,
            script,
            hosts: RefCell::new(vec![Computer {
                name: "localhost".parse().expect("it is a name"),
                boots: 1,
                daemon: None,
            }]),
            poll_intervals: Cell::new(PollIntervals { waiter: MINUTE, idle: 6 * HOUR }),
            is_online: Cell::new(true),
            is_disk_full: Cell::new(false),
            power: PowerState::default(),
            file: RefCell::default(),
            requests: RefCell::default(),

            outbox: RefCell::default(),
        })))
    }
}

impl Deref for Playback {
    type Target = World;

    fn deref(&self) -> &World {
        &self.0
    }
}

impl Drop for Playback {
    fn drop(&mut self) {
        // Each process holds the world.
        self.executor.living().iter().for_each(|process| self.executor.remove(process, KILLED));
    }
}

/// One of the machines that use the store. They share the clock, the network and the jobs file.
pub(crate) struct Computer {
    pub name: HostName,
    boots: u32,
    daemon: Option<Rc<Process>>,
}

/// Its processes make progress only while time is made to run.
pub struct World {
    this: Weak<World>,
    pub(crate) clock: Clock,
    pub(crate) executor: Executor,
    pub(crate) store: RefCell<Store>,
    pub(crate) script: Rc<dyn Script>,
    pub(crate) hosts: RefCell<Vec<Computer>>,
    pub(crate) poll_intervals: Cell<PollIntervals>,
    pub(crate) is_online: Cell<bool>,
    pub(crate) is_disk_full: Cell<bool>,
    pub(crate) power: PowerState,
    pub(crate) file: RefCell<Rc<JobsFile>>,
    /// The jobs of the runs that were queued with their own, each with its host.
    pub(crate) requests: RefCell<Vec<(usize, Job)>>,

    pub(crate) outbox: RefCell<BTreeMap<KeptKey, Report>>,
}

impl World {
    /// The wall clock.
    pub fn now(&self) -> Timestamp {
        self.clock.wall()
    }

    /// Awake time so far, over all boots.
    pub fn elapsed(&self) -> Duration {
        self.clock.elapsed()
    }

    /// Names the machine, for the processes that begin from now on.
    pub fn set_host(&self, host: HostName) {
        self.hosts.borrow_mut()[0].name = host;
    }

    /// Adds a machine, and gives its place. Call it before any process begins: the store is then shared.
    pub fn add_host(&self, name: HostName) -> usize {
        let mut hosts = self.hosts.borrow_mut();
        hosts.push(Computer { name, boots: 1, daemon: None });
        hosts.len() - 1
    }

    pub fn hosts(&self) -> usize {
        self.hosts.borrow().len()
    }

    /// By default processes look again far less often than real ones, which is quicker and changes
    /// nothing until one is killed.
    pub fn set_poll_intervals(&self, poll_intervals: PollIntervals) {
        self.poll_intervals.set(poll_intervals);
    }

    /// Saves the jobs file. A running daemon takes it in when time next runs.
    pub fn save(&self, policy: Policy, mut jobs: Vec<Job>) {
        jobs.sort_by(|one, other| one.name.cmp(&other.name));
        self.file.replace(Rc::new(JobsFile { policy, jobs }));
        self.nudge_daemon();
    }

    /// Starts a daemon on each machine that has none, and lets it take its first look.
    pub fn start_daemon(&self) {
        (0..self.hosts()).for_each(|host| self.start_daemon_on(host));
    }

    pub fn start_daemon_on(&self, host: usize) {
        if self.daemon_on(host).is_none() {
            let daemon = daemon::spawn(self, host);
            self.hosts.borrow_mut()[host].daemon = Some(daemon);
            self.run_for(Duration::ZERO);
        }
    }

    /// That of the first machine.
    pub fn daemon(&self) -> Option<ProcessId> {
        self.daemon_on(0)
    }

    pub fn daemon_on(&self, host: usize) -> Option<ProcessId> {
        self.hosts.borrow()[host].daemon.as_ref().filter(|it| it.is_alive()).map(|it| it.id.clone())
    }

    /// `offpeak run JOB`. Gives its supervisor, or `None` if the file has no such job.
    pub fn call(&self, job: &JobName, options: Options) -> Option<ProcessId> {
        self.call_on(0, job, options)
    }

    pub fn call_on(&self, host: usize, job: &JobName, options: Options) -> Option<ProcessId> {
        host::spawn(self, None, host, (job, None), options)
    }

    /// Reads or changes the store, as a command that a person types does.
    pub fn transact<T>(
        &self,
        work: impl FnMut(&mut Transaction<'_>) -> CoreResult<T>,
    ) -> CoreResult<T> {
        let file = self.file.borrow().clone();
        transact(&VirtualMachine::new(self, None), &file.policy, &[], work)
    }

    /// Every run, in order of slot.
    pub fn history(&self) -> CoreResult<Vec<Run>> {
        self.transact(|txn| Ok(txn.tx.runs(&Filter::default())?))
    }

    /// Stays awake for `length`, and does all that falls within it, both ends included.
    pub fn run_for(&self, length: Duration) {
        let end = self.timer(length);
        self.run_to(|| end);
    }

    /// Stays awake until the wall clock shows `instant`.
    pub fn run_until(&self, instant: Timestamp) {
        self.run_to(|| self.timer(between(self.now(), instant)));
    }

    pub(crate) fn run_to(&self, end: impl Fn() -> Duration) {
        while let Some((process, timer)) = self.executor.next_by(end()) {
            timer.into_iter().for_each(|at| self.clock.advance_to(at));
            if let Some(exit) = Executor::poll(&process) {
                self.end(&process, exit);
            }
        }
        self.clock.advance_to(end());
    }

    /// Sleeps, and wakes after `length`. The system tells the daemon.
    pub fn sleep_for(&self, length: Duration) {
        self.sleep_unannounced(length);
        self.nudge_daemon();
    }

    /// A sleep that the daemon has to notice by itself, on its next round.
    pub fn sleep_unannounced(&self, length: Duration) {
        self.power.dark_since.take();
        self.clock.sleep(length);
    }

    /// Steps the wall clock. The system tells the daemon.
    pub fn set_clock(&self, instant: Timestamp) {
        self.clock.set(instant);
        self.nudge_daemon();
    }

    /// Ends every process at once, and boots after `off`, with no daemon.
    pub fn reboot_after(&self, off: Duration) {
        (0..self.hosts()).for_each(|host| self.crash(host));
        self.power.dark_since.take();
        self.power.is_shutting_down.take();
        self.clock.boot_after(off);
    }

    /// Ends every process of one machine, which comes back at once in a new boot, with no daemon.
    pub fn crash(&self, host: usize) {
        let living = self.executor.living();
        living.iter().filter(|it| it.host == host).for_each(|process| self.end(process, KILLED));
        self.hosts.borrow_mut()[host].boots += 1;
    }

    pub fn is_online(&self) -> bool {
        self.is_online.get()
    }

    /// Makes every destination reachable, or none.
    pub fn set_online(&self, is_online: bool) {
        self.is_online.set(is_online);
        self.executor.living().iter().for_each(|process| self.executor.wake(process));
    }

    /// While the disk is full, daemons and supervisors can neither use the store nor keep a result.
    pub fn set_disk_full(&self, is_full: bool) {
        self.is_disk_full.set(is_full);
    }

    /// The living processes, oldest first.
    pub fn processes(&self) -> Vec<Rc<Process>> {
        self.executor.living()
    }

    /// Sends KILL to one process. Its children live on.
    pub fn kill(&self, process: &ProcessId) {
        if let Some(process) = self.executor.find(process) {
            self.end(&process, KILLED);
        }
    }

    /// Sends TERM to a daemon or a supervisor.
    pub fn terminate(&self, process: &ProcessId) {
        if let Some(process) = self.executor.find(process) {
            process.stop_signal.set(Some(TERM));
            self.executor.wake(&process);
        }
    }

    pub(crate) fn shared(&self) -> Rc<Self> {
        self.this.upgrade().expect("a world is borrowed from its owner")
    }

    pub(crate) fn boot(&self, host: usize) -> String {
        format!("{host}-{}", self.hosts.borrow()[host].boots)
    }

    /// The timer that runs out after `length`.
    pub(crate) fn timer(&self, length: Duration) -> Duration {
        self.elapsed().saturating_add(length)
    }

    pub(crate) fn create(
        &self,
        role: Role,
        parent: Option<&Rc<Process>>,
        host: usize,
    ) -> Rc<Process> {
        let process = self.executor.create(self.boot(host), role, parent, host);
        self.script.began(self, &process);
        process
    }

    pub(crate) fn end(&self, process: &Process, exit: Exit) {
        if !process.is_alive() {
            return;
        }
        self.executor.remove(process, exit.clone());
        self.power.keepers.borrow_mut().remove(&process.id);

        if let Some(parent) = process.parent.as_ref().filter(|parent| parent.is_alive()) {
            if let Role::Supervisor(Some(run)) = process.role {
                parent.exited.borrow_mut().push(run);
            }
            self.executor.wake(parent);
        }
        self.script.ended(self, process, &exit);
    }

    /// Waits for the timer `until`, or for `is_over`.
    pub(crate) async fn wait(&self, me: &Process, until: Duration, is_over: impl Fn() -> bool) {
        self.halt_if_dead(me).await;
        while !is_over() && self.elapsed() < until {
            self.executor.park(me, until).await;
        }
    }

    pub(crate) async fn halt_if_dead(&self, me: &Process) {
        if !me.is_alive() {
            std::future::pending().await
        }
    }

    pub(crate) fn nudge(&self, process: &Rc<Process>) {
        process.is_nudged.set(true);
        self.executor.wake(process);
    }

    fn nudge_daemon(&self) {
        self.hosts
            .borrow()
            .iter()
            .flat_map(|host| &host.daemon)
            .for_each(|daemon| self.nudge(daemon));
    }

    pub(crate) fn tell(&self, teller: &Process, news: &str) {
        if teller.is_alive() {
            self.script.hear(self, news);
        }
    }
}
