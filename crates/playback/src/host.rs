//! The virtual machine's side of a supervisor: waits, probes and commands.

use std::rc::Rc;
use std::time::Duration;

use offpeak_core::model::end::{self, Finish, Report};
use offpeak_core::model::job::{Command, Job};
use offpeak_core::model::name::JobName;
use offpeak_core::model::process::{Exit, ProcessId};
use offpeak_core::model::queue::RequestId;
use offpeak_core::model::run::Run;
use offpeak_core::model::target::Target;
use offpeak_core::ports::transaction::Machine;
use offpeak_core::run::recovery;
use offpeak_core::run::supervisor::{self, Host, Network, Options};
use offpeak_core::run::variables::Variables;

use crate::machine::VirtualMachine;
use crate::{Call, Kind, Process, Role, World};

/// Starts a supervisor of `job`, if the file or the request has it.
pub fn spawn(
    world: &World,
    parent: Option<&Rc<Process>>,
    host: usize,
    (job, request): (&JobName, Option<RequestId>),
    options: Options,
) -> Option<ProcessId> {
    let file = world.file.borrow().clone();
    let job = match request {
        Some(request) => world.queued_job(host, &request).ok()?,
        None => file.job(job)?.clone(),
    };
    let me = world.create(Role::Supervisor(options.dispatched), parent, host);
    let host = VirtualHost { machine: VirtualMachine::new(world, Some(&me)), me: me.clone(), job };
    world.executor.begin(&me, async move {
        let names_a_card = options.only_card.is_some();
        match supervisor::supervise(&host, &file.policy, &host.job, options).await {
            Ok(ended) => Exit::Code(end::exit_status(&ended, 0, names_a_card)),
            Err(error) => {
                host.world().tell(&host.me, &format!("{}: {error}", host.job.name));
                Exit::Code(125)
            }
        }
    });
    Some(me.id.clone())
}

struct VirtualHost {
    machine: VirtualMachine,
    me: Rc<Process>,
    job: Job,
}

impl VirtualHost {
    fn world(&self) -> &World {
        &self.machine.world
    }

    fn is_roused(&self) -> bool {
        self.me.is_nudged.take() || self.stop_signal().is_some()
    }

    /// Lets a command's process begin, and waits for it to exit or reach its limit.
    async fn release(
        &self,
        child: &Rc<Process>,
        (kind, run, variables): (Kind, &Run, &Variables),
        mut limit: Option<Duration>,
    ) -> Finish {
        let (world, job, supervisor) = (self.world(), &self.job, &self.me.id);
        if child.is_alive() {
            let call = Call { world, kind, job, run, variables, process: &child.id, supervisor };
            let act = world.script.act(&call);
            // A command that takes exactly its limit is in time.
            limit = limit.filter(|limit| act.takes > *limit);
            let (shared, process, end) = (world.shared(), child.clone(), world.timer(act.takes));
            world.executor.begin(child, async move {
                shared.wait(&process, end, || false).await;
                act.exit
            });
        }
        let is_over = || !child.is_alive() || self.stop_signal().is_some();
        let limit = limit.map_or(Duration::MAX, |limit| world.timer(limit));
        world.wait(&self.me, limit, is_over).await;
        self.me.is_nudged.take();
        let stopped_by = self.stop_signal().filter(|_| child.is_alive());
        world.end(child, stopped_by.map_or(Exit::TimedOut, Exit::Signal));
        Finish::new(child.exit.borrow().clone().expect("it has just been ended"), stopped_by)
    }
}

impl Host for VirtualHost {
    fn machine(&self) -> &dyn Machine {
        &self.machine
    }

    async fn pause(&self, length: Duration) {
        self.world().wait(&self.me, self.world().timer(length), || self.is_roused()).await;
    }

    fn stop_signal(&self) -> Option<u8> {
        self.me.stop_signal.get()
    }

    async fn await_network(
        &self,
        targets: &[Target],
        limit: Duration,
        go_on: &dyn Fn() -> bool,
    ) -> Network {
        let (world, end) = (self.world(), self.world().timer(limit));
        let heartbeat = recovery::HEARTBEAT.max(self.machine.poll_intervals().waiter);
        loop {
            let is_over = || world.is_online.get() || self.is_roused();
            world.wait(&self.me, end.min(world.timer(heartbeat)), is_over).await;
            if world.is_online.get() {
                return Network::Reachable;
            }
            if world.clock.elapsed() >= end {
                let names: Vec<_> = targets.iter().map(Target::authority).collect();
                return Network::Unreachable(format!("{} did not resolve", names.join(", ")));
            }
            if self.stop_signal().is_some() || !go_on() {
                return Network::Interrupted;
            }
        }
    }

    async fn check(
        &self,
        run: &Run,
        command: &Command,
        variables: Variables,
        limit: Duration,
    ) -> Finish {
        self.world().halt_if_dead(&self.me).await;
        // By address, because both may have the same text.
        let is_verify = self.job.verify.as_ref().is_some_and(|it| std::ptr::eq(it, command));
        let kind = if is_verify { Kind::Verify } else { Kind::OnlyIf };
        let child = self.world().create(Role::Command(kind), Some(&self.me), self.me.host);
        self.release(&child, (kind, run, &variables), Some(limit)).await
    }

    async fn run_job(
        &self,
        run: &Run,
        variables: Variables,
        may_begin: impl AsyncFnOnce(ProcessId) -> bool,
        _: &dyn Fn(&Finish),
    ) -> Option<Finish> {
        self.world().halt_if_dead(&self.me).await;
        let child = self.world().create(Role::Command(Kind::Job), Some(&self.me), self.me.host);
        // Until it is released, the process goes when its supervisor does.
        let held = Held { world: self.world(), child: Some(&child) };
        if !may_begin(child.id.clone()).await || self.stop_signal().is_some() {
            return None;
        }
        held.let_go();
        Some(self.release(&child, (Kind::Job, run, &variables), self.job.timeout).await)
    }

    async fn end_tree(&self, job: &ProcessId, _grace: Duration) {
        self.world().halt_if_dead(&self.me).await;
        self.world().kill(job);
    }

    fn keep_report(&self, run: &Run, report: &Report) -> bool {
        let is_kept = self.me.is_alive() && !self.world().is_disk_full.get();
        if is_kept {
            self.world()
                .outbox
                .borrow_mut()
                .insert((self.me.host, run.id, run.started_at), report.clone());
        }
        is_kept
    }

    fn forget_report(&self, run: &Run) {
        if self.me.is_alive() {
            self.world().outbox.borrow_mut().remove(&(self.me.host, run.id, run.started_at));
        }
    }

    fn observe(&self, run: &Run) {
        if self.me.is_alive() {
            self.world().script.observe(self.world(), &self.me.id, run);
        }
    }
}

/// A job's process that has not been allowed to begin.
struct Held<'a> {
    world: &'a World,
    child: Option<&'a Rc<Process>>,
}

impl Held<'_> {
    fn let_go(mut self) {
        self.child = None;
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        if let Some(child) = self.child {
            self.world.end(child, Exit::CannotRun("it was never released".into()));
        }
    }
}
