//! This machine and its store, as the core's rules see them.

use std::cell::{Cell, OnceCell, RefCell};
use std::fs::File;
use std::path::Path;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use offpeak_core::model::agent_run::StreamReport;
use offpeak_core::model::clock::Reading;
use offpeak_core::model::end::Report;
use offpeak_core::model::error::CoreResult;
use offpeak_core::model::error::{Fault, StoreError, StoreResult};
use offpeak_core::model::job::Job;
use offpeak_core::model::live_ledger::{Scan, Scanned};
use offpeak_core::model::process::{Liveness, ProcessId};
use offpeak_core::model::queue::RequestId;
use offpeak_core::model::record::Record;
use offpeak_core::model::run::Run;
use offpeak_core::ports::locks::Lock;
use offpeak_core::ports::power::Power;
use offpeak_core::ports::records::Tx;
use offpeak_core::ports::transaction::{Identity, Machine, Transaction, look};
use offpeak_core::run::{recovery, renames};
use offpeak_core::write_path::transact;
use offpeak_store::Store;

use crate::base::failure::{Failure, Result};
use crate::base::files::Version;
use crate::base::ledger_file;
use crate::config::{Settings, saved};
use crate::os::power::SystemPower;
use crate::os::presence::Presence;
use crate::os::{clock, host, identity};
use crate::runtime::requests::Request;
use crate::runtime::stores;
use crate::runtime::{agent, log_names, log_tail, outbox};

/// The key of the lock that a daemon holds.
pub const DAEMON_KEY: i64 = 0;

pub struct LocalMachine {
    pub settings: Settings,
    identity: Identity,
    power: SystemPower,
    open_store: fn(&Settings) -> StoreResult<Store>,
    /// Opened at first use, so that a server which is away can be waited for.
    store: RefCell<Option<Store>>,
    presence: OnceCell<Presence>,
    /// Shows other containers that this process lives.
    own_lock: OnceCell<Option<File>>,
    has_reconciled: Cell<bool>,
}

impl LocalMachine {
    pub fn new(settings: Settings) -> Result<Self> {
        Self::open(settings, true)
    }

    fn open(settings: Settings, may_create: bool) -> Result<Self> {
        let mut process =
            identity::current().map_err(|error| Failure::cannot("identify this process", error))?;
        if settings.database.is_some() {
            // Without one, the runs of this host's earlier boots are left alone, like another host's.
            process.installation = host::installation(&settings.state_dir, may_create).ok();
        }
        let identity =
            Identity { host: host::name()?, process, shares_store: settings.database.is_some() };
        Ok(Self {
            settings,
            identity,
            power: SystemPower::default(),
            open_store: if may_create { stores::open } else { stores::open_to_look },
            own_lock: OnceCell::new(),
            has_reconciled: Cell::new(false),
            store: RefCell::new(None),
            presence: OnceCell::new(),
        })
    }

    /// For a command that only looks, and so creates no store where there is none.
    pub fn to_look(settings: Settings) -> Result<Self> {
        Self::open(settings, false)
    }

    pub fn state_dir(&self) -> &Path {
        &self.settings.state_dir
    }

    pub fn with_store<T>(&self, work: impl FnOnce(&mut Store) -> CoreResult<T>) -> CoreResult<T> {
        let mut store = self.store.borrow_mut();
        let open = store.take().map_or_else(|| (self.open_store)(&self.settings), Ok)?;
        work(store.insert(open))
    }

    /// Gives up a server's connection until it is next needed.
    pub fn rest(&self) {
        self.store.borrow_mut().iter_mut().for_each(Store::rest);
    }

    /// Changes the store, under `locks`.
    pub fn change<T>(
        &self,
        locks: &[Lock],
        work: impl FnMut(&mut Transaction<'_>) -> CoreResult<T>,
    ) -> CoreResult<T> {
        transact(self, &self.settings.policy, locks, work)
    }

    /// Reads one snapshot of the store, holding up no writer.
    pub fn look<T>(
        &self,
        work: impl FnMut(&mut Transaction<'_>) -> CoreResult<T>,
    ) -> CoreResult<T> {
        look(self, &self.settings.policy, work)
    }

    /// Carries over the renames of the jobs file. The first use of the store does this, so that `was`
    /// needs no daemon. A daemon alone takes a rename back, and no other file renames its jobs.
    pub fn reconcile_names(&self) -> CoreResult<()> {
        let Some(file) = &self.settings.names else { return Ok(()) };
        if self.has_reconciled.replace(true) {
            return Ok(());
        }
        let has_daemon = self.has_daemon();
        let is_daemons =
            || saved::settings(self.state_dir()).is_ok_and(|it| it.is_of_same_file(&self.settings));
        if has_daemon && (file.names.former.is_empty() || !is_daemons()) {
            return Ok(());
        }
        let is_unchanged = || self.settings.file.as_deref().and_then(Version::of) == file.version;
        let may_withdraw = || !has_daemon && is_unchanged();
        renames::reconcile(self, &self.settings.policy, &file.names, &may_withdraw)
            .inspect_err(|_| self.has_reconciled.set(false))
    }

    /// Recovers every run whose owner is gone, so that a report does not show it as running.
    pub fn recover_runs(&self) -> CoreResult<()> {
        for run in self.look(|txn| Ok(recovery::unattended(txn)?))? {
            if let Some(orphan) = recovery::recover(self, &self.settings.policy, &run)? {
                identity::end_tree(&orphan, run.end_rules.grace);
                recovery::recover(self, &self.settings.policy, &run)?;
            }
        }
        Ok(())
    }

    /// `None` while there is no state directory.
    pub fn presence(&self) -> Option<&Presence> {
        self.presence.get().or_else(|| {
            let presence = Presence::open(self.state_dir()).ok()?;
            Some(self.presence.get_or_init(|| presence))
        })
    }

    /// For testing a key, which must not create the state directory.
    fn presence_so_far(&self) -> Option<&Presence> {
        self.presence
            .get()
            .or_else(|| Presence::exists(self.state_dir()).then(|| self.presence())?)
    }

    pub fn is_held(&self, key: i64) -> bool {
        self.presence_so_far().is_some_and(|presence| presence.is_held(key))
    }

    /// Release 0.1.0 did not record its container, so the process table may be the wrong one.
    fn allow_for_early_release(&self, process: &ProcessId, liveness: Liveness) -> Liveness {
        let is_in_doubt = liveness == Liveness::Dead
            && process.namespace.is_none()
            && self.identity.process.is_of_same_boot(process)
            && self.presence_so_far().is_some_and(Presence::has_early_supervisor);
        if is_in_doubt { Liveness::Unknown } else { liveness }
    }

    pub fn has_daemon(&self) -> bool {
        self.is_held(DAEMON_KEY)
    }

    /// The daemon of this state directory, unless it is in another container.
    pub fn daemon(&self) -> Option<ProcessId> {
        identity::of(self.presence_so_far()?.holder(DAEMON_KEY)?)
    }
}

impl Machine for LocalMachine {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn reading(&self) -> Reading {
        clock::reading()
    }

    fn power(&self) -> &dyn Power {
        &self.power
    }

    fn transact(&self, work: &mut dyn FnMut(&mut dyn Tx) -> CoreResult<()>) -> CoreResult<()> {
        self.reconcile_names()?;
        self.with_store(|store| store.write(|tx| work(tx)))
    }

    fn read(&self, work: &mut dyn FnMut(&mut dyn Tx) -> CoreResult<()>) -> CoreResult<()> {
        self.reconcile_names()?;
        self.with_store(|store| store.read(|tx| work(tx)))
    }

    fn liveness(&self, process: &ProcessId) -> Liveness {
        self.allow_for_early_release(process, identity::liveness(process, self.state_dir()))
    }

    fn job_liveness(&self, job: &ProcessId) -> Liveness {
        identity::job_liveness(job, self.state_dir())
    }

    fn is_suspended(&self, process: &ProcessId) -> bool {
        identity::is_suspended(process)
    }

    fn register(&self) -> StoreResult<()> {
        let me = &self.identity;
        // With no state directory, no other container takes this one's runs for its own.
        if self.own_lock.get().is_none() && (!me.shares_store || me.process.installation.is_some())
        {
            let lock = identity::locks::hold(self.state_dir(), &me.process).map_err(|error| {
                StoreError::new(
                    Fault::Unavailable,
                    format!("cannot take a lock in {}: {error}", self.state_dir().display()),
                )
            })?;
            self.own_lock.get_or_init(|| lock);
        }
        Ok(())
    }

    fn kept_report(&self, run: &Run) -> StoreResult<Option<Report>> {
        outbox::read(self.state_dir(), run).map_err(|error| {
            StoreError::new(
                Fault::Unavailable,
                format!("cannot read the kept result of run {}: {error}", run.id),
            )
        })
    }

    fn logged_stream(&self, run: &Run) -> Option<StreamReport> {
        agent::stream_in_log(run.agent.as_ref()?, &log_names::owned_file(self.state_dir(), run)?)
    }

    fn has_output(&self, run: &Run) -> bool {
        log_tail::read(log_names::owned_file(self.state_dir(), run).as_deref(), run, 1).is_some()
    }

    fn queued_job(&self, request: &RequestId, written: Option<&Job>) -> CoreResult<Option<Job>> {
        Ok(Request::open(self.state_dir(), request, written)?.job)
    }

    fn scan_ledger(
        &self,
        request: &Scan<'_>,
        take: &mut dyn FnMut(Record) -> CoreResult<()>,
    ) -> StoreResult<Scanned> {
        ledger_file::live::scan(request, take)
    }

    fn nudge(&self, supervisor: &ProcessId) {
        identity::nudge(supervisor);
    }

    fn nudge_daemon(&self) {
        if let Some(daemon) = self.daemon().filter(|daemon| daemon.pid != self.identity.process.pid)
        {
            identity::nudge(&daemon);
        }
    }
}

/// Runs one of the core's loops on this machine, whose hosts block and never yield.
pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    match pin!(work).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => value,
        Poll::Pending => unreachable!("a local host blocks"),
    }
}
