//! One transaction, with what the rules may ask of the machine while they hold it.

use std::time::Duration;

use jiff::Timestamp;

use crate::model::agent_run::StreamReport;
use crate::model::cause::Reason;
use crate::model::clock::{Reading, before};
use crate::model::duration::{MINUTE, SECOND};
use crate::model::end::Report;
use crate::model::error::CoreResult;
use crate::model::error::StoreResult;
use crate::model::input::InputError;
use crate::model::job::Job;
use crate::model::live_ledger::{Scan, Scanned};
use crate::model::name::HostName;
use crate::model::notice::Notice;
use crate::model::policy::Policy;
use crate::model::process::{Liveness, ProcessId};
use crate::model::queue::RequestId;
use crate::model::record::Record;
use crate::model::run::{Outcome, Run};
use crate::ports::locks::Lock;
use crate::ports::power::{AlwaysOn, Power};
use crate::ports::records::{Event, EventKind, Tx};

/// Who is acting.
#[derive(Clone, Debug)]
pub struct Identity {
    pub host: HostName,
    pub process: ProcessId,
    /// Whether other hosts use the same store. If not, every run is this machine's whatever host
    /// it names, because a laptop's hostname changes with its network.
    pub shares_store: bool,
}

impl Identity {
    /// By the host's name and identity. [`Transaction::is_here`] also detects a cloned disk.
    pub fn is_here(&self, run: &Run) -> bool {
        let is_on_same_host = |owner| self.process.is_on_same_host(owner);
        !self.shares_store || run.host == self.host && run.owner().is_none_or(is_on_same_host)
    }

    pub fn supervises(&self, run: &Run) -> bool {
        self.is_here(run) && run.supervisor.as_ref() == Some(&self.process)
    }

    /// Whether the run is still open, and still this process's.
    pub fn holds(&self, run: &Run) -> bool {
        run.is_open() && self.supervises(run)
    }
}

/// How often to look again when nothing has been announced. These looks only cover what sends no
/// nudge, such as a killed process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PollIntervals {
    /// For a process that waits on another.
    pub waiter: Duration,
    /// For a daemon with nothing to wait on.
    pub idle: Duration,
}

impl PollIntervals {
    pub const USUAL: Self = Self { waiter: SECOND, idle: MINUTE };
}

/// The machine, real or simulated. Nothing here waits for anything but the store.
pub trait Machine {
    fn identity(&self) -> &Identity;
    fn reading(&self) -> Reading;
    fn power(&self) -> &dyn Power {
        &AlwaysOn
    }

    /// Runs `work` in one transaction, perhaps more than once.
    fn transact(&self, work: &mut dyn FnMut(&mut dyn Tx) -> CoreResult<()>) -> CoreResult<()>;
    /// Runs `work` on one snapshot, which takes no lock.
    fn read(&self, work: &mut dyn FnMut(&mut dyn Tx) -> CoreResult<()>) -> CoreResult<()>;
    fn liveness(&self, process: &ProcessId) -> Liveness;

    /// As [`Self::liveness`], for a job, which cannot be made to show that it is there.
    fn job_liveness(&self, job: &ProcessId) -> Liveness {
        self.liveness(job)
    }

    /// Whether it is certainly alive.
    fn is_alive(&self, process: &ProcessId) -> bool {
        self.liveness(process) == Liveness::Alive
    }

    /// Whether a living process has been stopped by a signal, as by Ctrl-Z.
    fn is_suspended(&self, _: &ProcessId) -> bool {
        false
    }

    /// Lets other containers see that this process lives. A supervisor does so before it takes a run.
    fn register(&self) -> StoreResult<()> {
        Ok(())
    }

    /// The result that a supervisor kept outside the store.
    fn kept_report(&self, run: &Run) -> StoreResult<Option<Report>>;

    /// What the log of an agent's run says, once its supervisor is lost.
    fn logged_stream(&self, _: &Run) -> Option<StreamReport> {
        None
    }

    /// Whether this machine has a log of the run with more than offpeak's own lines.
    fn has_output(&self, _: &Run) -> bool {
        false
    }

    /// The job of a run that this machine queued with `request`. `written` is the file's job of
    /// that name. `None` if the request needs that, and it is gone.
    fn queued_job(&self, request: &RequestId, _written: Option<&Job>) -> CoreResult<Option<Job>> {
        Err(InputError::new(format!("this machine has no request {request}")).into())
    }

    /// Gives `take` the new posts in the user's own ledger. An input error from it makes a bad row.
    fn scan_ledger(
        &self,
        _: &Scan<'_>,
        _take: &mut dyn FnMut(Record) -> CoreResult<()>,
    ) -> StoreResult<Scanned> {
        Ok(Scanned::default())
    }

    /// Tells a waiting supervisor or a daemon to look again.
    fn nudge(&self, supervisor: &ProcessId);
    fn nudge_daemon(&self);
    fn poll_intervals(&self) -> PollIntervals {
        PollIntervals::USUAL
    }
}

pub struct Transaction<'a> {
    pub tx: &'a mut dyn Tx,
    pub machine: &'a dyn Machine,
    pub policy: &'a Policy,
    /// The store's time, read once the locks were won.
    pub now: Timestamp,
    pub(crate) owners_to_wake: Vec<ProcessId>,
    pub(crate) wakes_daemon: bool,
    /// The runs that it has ended, if they may raise notices.
    pub(crate) ended: Vec<Run>,
    pub(crate) events: Vec<(EventKind, String)>,
    /// About the user's own ledger. They are raised last, when no other lock is still to be taken.
    pub(crate) notices: Vec<Notice>,
}

/// Runs `work`, which only reads, and holds up no writer.
pub fn look<T>(
    machine: &dyn Machine,
    policy: &Policy,
    mut work: impl FnMut(&mut Transaction<'_>) -> CoreResult<T>,
) -> CoreResult<T> {
    let mut done = None;
    machine.read(&mut |tx| {
        work(&mut Transaction::new(tx, machine, policy, &[])?).map(|it| done = Some(it))
    })?;
    Ok(done.expect("a finished read ran its work"))
}

impl<'a> Transaction<'a> {
    pub fn new(
        tx: &'a mut dyn Tx,
        machine: &'a dyn Machine,
        policy: &'a Policy,
        locks: &[Lock],
    ) -> StoreResult<Self> {
        let now = tx.lock(locks)?;
        Ok(Self {
            tx,
            machine,
            policy,
            now,
            owners_to_wake: Vec::new(),
            wakes_daemon: false,
            ended: Vec::new(),
            events: Vec::new(),
            notices: Vec::new(),
        })
    }

    pub fn me(&self) -> &'a Identity {
        self.machine.identity()
    }

    /// Whether a run is this machine's.
    pub fn is_here(&self, run: &Run) -> bool {
        let me = self.me();
        // A copy of this machine's disk has its identity. No earlier boot of this machine can have
        // been at work since this one began.
        let is_a_clones = |owner: &ProcessId| {
            let uptime = self.machine.reading().uptime.0.saturating_sub(10 * SECOND);
            owner.namespace.is_some()
                && owner.boot != me.process.boot
                && run.heard_at > before(self.now, uptime)
        };
        me.is_here(run) && !(me.shares_store && run.owner().is_some_and(is_a_clones))
    }

    /// Ends a run. Every run ends here.
    pub fn close(&mut self, run: &mut Run, report: &Report) -> StoreResult<()> {
        let pool = run.pool.clone();
        self.wake_owner(run);
        report.apply(run, self.now)?;
        self.save_end(run)?;
        self.wake_those_behind(&Run { pool, ..run.clone() })
    }

    /// Stores a run that has ended, and has its notices raised.
    pub fn save_end(&mut self, run: &mut Run) -> StoreResult<()> {
        self.save(run)?;
        if !self.policy.audience.is_empty() {
            self.ended.push(run.clone());
        }
        Ok(())
    }

    pub fn save(&mut self, run: &mut Run) -> StoreResult<()> {
        self.wakes_daemon |= run.is_open() && run.owner().is_none();
        match run.id {
            Run::UNSAVED => self.tx.insert_run(run),
            _ => self.tx.update_run(run),
        }
    }

    pub fn wake_daemon(&mut self) {
        self.wakes_daemon = true;
    }

    pub fn wake_owner(&mut self, run: &Run) {
        let owner = run.owner().filter(|owner| self.is_here(run) && **owner != self.me().process);
        if let Some(owner) = owner.filter(|owner| self.owners_to_wake.last() != Some(owner)) {
            self.owners_to_wake.push(owner.clone());
        }
    }

    /// Wakes the runs that may have been waiting for `run`. In a pool that is the first in line,
    /// which then wakes the next.
    pub fn wake_those_behind(&mut self, run: &Run) -> StoreResult<()> {
        if run.outcome != Outcome::Running {
            let held = self.tx.waiting_ahead(&run.job, Run::UNSAVED, None, 1)?;
            let supervised = self.tx.supervised_runs(Some(&run.job))?.into_iter();
            let waiters = supervised.filter(|other| other.reason == Some(Reason::Overlap));
            waiters.chain(held).for_each(|other| self.wake_owner(&other));
        }
        let Some(pool) = &run.pool else { return Ok(()) };
        let is_alive = |owner: &ProcessId| self.machine.liveness(owner) != Liveness::Dead;
        let line = self.tx.seat_waiters(pool, 4)?;
        if let Some(first) =
            line.iter().find(|it| self.is_here(it) && it.owner().is_some_and(is_alive))
        {
            self.wake_owner(first);
        }
        Ok(())
    }

    /// Whether a run of this machine has a supervisor that is not known to be dead.
    pub fn is_supervised(&self, run: &Run) -> bool {
        run.supervisor.as_ref().is_some_and(|it| self.machine.liveness(it) != Liveness::Dead)
    }

    pub fn add_event(
        &mut self,
        kind: EventKind,
        began_at: Timestamp,
        detail: String,
    ) -> StoreResult<()> {
        self.events.push((kind, detail.clone()));
        let host = self.me().host.clone();
        self.tx.add_event(&Event { host, kind, began_at, ended_at: self.now, detail })
    }
}
