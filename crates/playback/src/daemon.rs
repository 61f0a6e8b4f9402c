//! The virtual machine's side of the daemon's loop.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::daemon::JobsFile;
use offpeak_core::daemon::probes::{Destination, StreamId};
use offpeak_core::daemon::pruning::{self, Scope};
use offpeak_core::daemon::serve::{self, Host, Inputs};
use offpeak_core::model::cause::RunId;
use offpeak_core::model::clock::Awake;
use offpeak_core::model::error::{CoreError, CoreResult};
use offpeak_core::model::job::Job;
use offpeak_core::model::name::JobName;
use offpeak_core::model::process::{Exit, ProcessId};
use offpeak_core::model::queue::RequestId;
use offpeak_core::model::run::Run;
use offpeak_core::network::{Miss, Stage, Verdict};
use offpeak_core::ports::transaction::Machine;
use offpeak_core::run::supervisor::Options;

use crate::machine::VirtualMachine;
use crate::{Process, Role, World, host};

pub fn spawn(world: &World, host: usize) -> Rc<Process> {
    let me = world.create(Role::Daemon, None, host);
    let machine = VirtualMachine::new(world, Some(&me));
    let mut daemon =
        VirtualDaemon { machine, me: me.clone(), streams: BTreeMap::new(), supervisors: 0 };
    world.executor.begin(&me, async move {
        serve::serve(&mut daemon).await.map_or(Exit::Code(125), |()| Exit::SUCCESS)
    });
    me
}

struct VirtualDaemon {
    machine: VirtualMachine,
    me: Rc<Process>,
    /// Each with whether it has said that its target is down.
    streams: BTreeMap<StreamId, bool>,
    supervisors: usize,
}

impl VirtualDaemon {
    fn world(&self) -> &World {
        &self.machine.world
    }
}

impl Host for VirtualDaemon {
    type Error = CoreError;

    fn machine(&self) -> &dyn Machine {
        &self.machine
    }

    fn inputs(&mut self) -> CoreResult<Inputs> {
        Ok(Inputs { file: self.world().file.borrow().clone(), store_generation: 0 })
    }

    fn loaded(&mut self, _: &JobsFile, _: bool) -> CoreResult<()> {
        self.world().script.loaded(self.world());
        Ok(())
    }

    fn round_failed(&mut self, error: CoreError) -> CoreResult<()> {
        self.say(&error.to_string());
        Ok(())
    }

    fn start_supervisor(&mut self, run: RunId, job: &JobName, request: Option<RequestId>) -> bool {
        let file = self.world().file.borrow().clone();
        let options =
            Options { dispatched: Some(run), settle: file.policy.settle, ..Options::default() };
        let is_started = self.me.is_alive()
            && host::spawn(self.world(), Some(&self.me), self.me.host, (job, request), options)
                .is_some();
        self.supervisors += usize::from(is_started);
        is_started
    }

    fn collect_supervisors(&mut self) -> Vec<RunId> {
        let exited = self.me.exited.take();
        self.supervisors -= exited.len();
        exited
    }

    fn has_supervisors(&self) -> bool {
        self.supervisors > 0
    }

    fn supervisors(&self) -> Vec<ProcessId> {
        let is_child = |it: &&Rc<Process>| it.parent.as_ref().is_some_and(|it| it.id == self.me.id);
        self.world().processes().iter().filter(is_child).map(|it| it.id.clone()).collect()
    }

    fn stop_supervisor(&mut self, supervisor: &ProcessId) {
        self.world().terminate(supervisor);
    }

    fn set_wakeup(&mut self, at: Option<Timestamp>) {
        self.world().power.wakeup.replace(at.map(|at| (at, self.me.id.clone())));
    }

    fn end_orphan(&mut self, job: ProcessId, _grace: Duration) {
        self.world().kill(&job);
    }

    fn set_probes(&mut self, streams: &BTreeMap<StreamId, Destination>) {
        let has_said = |id| self.streams.get(id).copied().unwrap_or(false);
        self.streams = streams.keys().map(|id| (*id, has_said(id))).collect();
    }

    fn probe_results(&mut self) -> Vec<(StreamId, Verdict)> {
        if self.world().is_online.get() {
            return std::mem::take(&mut self.streams)
                .into_keys()
                .map(|id| (id, Verdict::Reachable(None)))
                .collect();
        }
        let new = self
            .streams
            .iter_mut()
            .filter_map(|(id, has_said)| (!std::mem::replace(has_said, true)).then_some(*id));
        new.map(|id| (id, Verdict::Unreachable(Miss { stage: Stage::Dns, detail: None }))).collect()
    }

    fn prune(&mut self) -> CoreResult<u64> {
        let file = self.world().file.borrow().clone();
        pruning::prune(&self.machine, &file.policy, Scope::Routine)
    }

    fn observe(&mut self, _: Option<&Job>, run: &Run) {
        if self.me.is_alive() {
            self.world().script.observe(self.world(), &self.me.id, run);
        }
    }

    fn say(&mut self, news: &str) {
        self.world().tell(&self.me, news);
    }

    async fn rest_until(&mut self, wake_at: Awake) -> Option<Duration> {
        let (world, me) = (self.world(), &self.me);
        let has_probe_news =
            || self.streams.values().any(|has_said| !has_said || world.is_online.get());
        let has_news = || {
            me.is_nudged.get()
                || me.stop_signal.get().is_some()
                || !me.exited.borrow().is_empty()
                || has_probe_news()
        };
        let timer = world.timer(wake_at.since(self.machine.reading().awake));
        world.wait(me, timer, has_news).await;
        me.is_nudged.set(false);
        me.stop_signal.take().map(|_| Duration::ZERO)
    }
}
