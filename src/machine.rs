//! This machine and its store, as the core's rules see them.

use std::cell::{OnceCell, RefCell};
use std::path::Path;

use offpeak_core::clock::Reading;
use offpeak_core::process::ProcessId;
use offpeak_core::quota::QuotaResult;
use offpeak_core::records::Tx;
use offpeak_core::run::ending::Report;
use offpeak_core::run::{Run, RunId, recovery};
use offpeak_core::store::{Lock, StoreResult};
use offpeak_core::turn::{Identity, Machine, Turn, take_turn};
use offpeak_store::Store;

use crate::config::Settings;
use crate::failure::{Failure, Result};
use crate::os::presence::Presence;
use crate::os::{clock, host, identity};
use crate::run::outbox;
use crate::{child, stores};

/// The key of the lock that a daemon holds. A supervisor's is its run's id.
pub const DAEMON_KEY: i64 = 0;

pub struct LocalMachine {
    pub settings: Settings,
    identity: Identity,
    open_store: fn(&Settings) -> StoreResult<Store>,
    /// Opened at first use, so that a server which is away can be waited for.
    store: RefCell<Option<Store>>,
    presence: OnceCell<Presence>,
}

impl LocalMachine {
    pub fn new(settings: Settings) -> Result<Self> {
        let process =
            identity::current().map_err(|error| Failure::cannot("identify this process", error))?;
        let identity =
            Identity { host: host::name()?, process, shares_store: settings.database.is_some() };
        Ok(Self {
            settings,
            identity,
            open_store: stores::open,
            store: RefCell::new(None),
            presence: OnceCell::new(),
        })
    }

    /// For a command that only looks, and so creates no store where there is none.
    pub fn to_look(settings: Settings) -> Result<Self> {
        Ok(Self { open_store: stores::open_to_look, ..Self::new(settings)? })
    }

    pub fn state_dir(&self) -> &Path {
        &self.settings.state_dir
    }

    pub fn with_store<T>(&self, work: impl FnOnce(&mut Store) -> QuotaResult<T>) -> QuotaResult<T> {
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
        work: impl FnMut(&mut Turn<'_>) -> QuotaResult<T>,
    ) -> QuotaResult<T> {
        take_turn(self, &self.settings.policy, locks, work)
    }

    /// Reads one snapshot of the store, holding up no writer.
    pub fn look<T>(&self, mut work: impl FnMut(&mut Turn<'_>) -> QuotaResult<T>) -> QuotaResult<T> {
        self.with_store(|store| {
            store.read(|tx| work(&mut Turn::new(tx, self, &self.settings.policy, &[])?))
        })
    }

    /// Sees to every run whose supervisor is gone, so that a report does not show it as running.
    pub fn recover_runs(&self) -> QuotaResult<()> {
        let unattended = self.look(|turn| {
            let mut open = turn.tx.open_runs(None)?;
            open.retain(|run| recovery::is_needed(turn, run));
            Ok(open)
        })?;
        for run in unattended {
            if let Some(orphan) = recovery::recover(self, &self.settings.policy, &run)? {
                identity::end_tree(&orphan, child::GRACE);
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

    fn transact(&self, work: &mut dyn FnMut(&mut dyn Tx) -> QuotaResult<()>) -> QuotaResult<()> {
        self.with_store(|store| store.write(|tx| work(tx)))
    }

    fn is_alive(&self, process: &ProcessId) -> bool {
        identity::is_alive(process)
    }

    fn hold(&self, run: RunId) {
        // Without the lock the process id still shows that this supervisor lives.
        self.presence().map(|presence| presence.try_hold(run));
    }

    fn is_held(&self, run: RunId) -> bool {
        self.presence_so_far().is_some_and(|presence| presence.is_held(run))
    }

    fn kept_report(&self, run: &Run) -> Option<Report> {
        outbox::read(self.state_dir(), run)
    }

    fn nudge(&self, supervisor: &ProcessId) {
        identity::nudge(supervisor);
    }

    fn nudge_daemon(&self) {
        if let Some(daemon) = self.daemon().filter(|daemon| *daemon != self.identity.process) {
            identity::nudge(&daemon);
        }
    }
}
