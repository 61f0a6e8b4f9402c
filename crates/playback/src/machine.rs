//! The virtual machine, as one of its processes sees it.
//!
//! A process that is killed between two transactions cannot be stopped in mid-poll. It runs on to
//! its next wait instead, and nothing that it does has any effect.

use std::rc::Rc;

use offpeak_core::model::clock::Reading;
use offpeak_core::model::end::Report;
use offpeak_core::model::error::CoreResult;
use offpeak_core::model::error::{Fault, StoreError, StoreResult};
use offpeak_core::model::job::Job;
use offpeak_core::model::process::{Liveness, ProcessId};
use offpeak_core::model::queue::RequestId;
use offpeak_core::model::run::Run;
use offpeak_core::ports::power::Power;
use offpeak_core::ports::records::Tx;
use offpeak_core::ports::transaction::{Identity, Machine, PollIntervals};

use crate::{Edge, Process, World};

pub struct VirtualMachine {
    pub world: Rc<World>,
    host: usize,
    identity: Identity,
    /// `None` for a command that a person types, with which nothing meddles.
    process: Option<Rc<Process>>,
}

impl VirtualMachine {
    pub fn new(world: &World, process: Option<&Rc<Process>>) -> Self {
        Self::on(world, process.map_or(0, |process| process.host), process)
    }

    pub fn on(world: &World, host: usize, process: Option<&Rc<Process>>) -> Self {
        let id = process.map_or_else(|| ProcessId::new(world.boot(host), 0, 0), |it| it.id.clone());
        let name = world.hosts.borrow()[host].name.clone();
        let identity = Identity { host: name, process: id, shares_store: world.hosts() > 1 };
        Self { world: world.shared(), host, identity, process: process.cloned() }
    }

    fn lives(&self) -> bool {
        self.process.as_ref().is_none_or(|process| process.is_alive())
    }

    fn cross(&self, edge: Edge) -> Result<(), StoreError> {
        let fault = match &self.process {
            Some(_) if edge == Edge::Before && self.world.is_disk_full.get() => Some(Fault::Full),
            Some(process) if process.is_alive() => {
                self.world.script.meddle(&self.world, &process.id, edge)
            }
            _ => None,
        };
        match if self.lives() { fault } else { Some(Fault::Unusable) } {
            Some(fault) => Err(StoreError::new(fault, "the store failed")),
            None => Ok(()),
        }
    }
}

impl Machine for VirtualMachine {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn reading(&self) -> Reading {
        self.world.clock.reading()
    }

    fn power(&self) -> &dyn Power {
        self
    }

    fn transact(&self, work: &mut dyn FnMut(&mut dyn Tx) -> CoreResult<()>) -> CoreResult<()> {
        self.cross(Edge::Before)?;
        self.world.store.borrow_mut().write(|tx| work(tx))?;
        Ok(self.cross(Edge::Committed)?)
    }

    fn read(&self, work: &mut dyn FnMut(&mut dyn Tx) -> CoreResult<()>) -> CoreResult<()> {
        self.cross(Edge::Before)?;
        self.world.store.borrow_mut().read(|tx| work(tx))?;
        Ok(self.cross(Edge::Committed)?)
    }

    fn liveness(&self, process: &ProcessId) -> Liveness {
        self.world.executor.find(process).map_or(Liveness::Dead, |_| Liveness::Alive)
    }

    fn kept_report(&self, run: &Run) -> StoreResult<Option<Report>> {
        Ok(self.world.outbox.borrow().get(&(self.host, run.id, run.started_at)).cloned())
    }

    fn queued_job(&self, request: &RequestId, _: Option<&Job>) -> CoreResult<Option<Job>> {
        self.world.queued_job(self.host, request).map(Some)
    }

    fn nudge(&self, supervisor: &ProcessId) {
        if let Some(process) = self.world.executor.find(supervisor) {
            self.world.nudge(&process);
        }
    }

    fn nudge_daemon(&self) {
        let daemon = self.world.daemon_on(self.host);
        daemon
            .filter(|daemon| *daemon != self.identity.process)
            .inspect(|daemon| self.nudge(daemon));
    }

    fn poll_intervals(&self) -> PollIntervals {
        self.world.poll_intervals.get()
    }
}
