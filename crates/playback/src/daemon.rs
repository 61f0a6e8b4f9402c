//! A virtual daemon: the real one's loop, around the same dispatcher.

use std::rc::Rc;
use std::time::Duration;

use offpeak_core::daemon::dispatcher::Dispatcher;
use offpeak_core::daemon::pruning::{self, Scope};
use offpeak_core::duration::{HOUR, SECOND};
use offpeak_core::process::Exit;
use offpeak_core::quota::QuotaResult;
use offpeak_core::records::EventKind;
use offpeak_core::run::RunId;
use offpeak_core::run::supervisor::Options;
use offpeak_core::turn::Machine;

use crate::machine::VirtualMachine;
use crate::world::File;
use crate::{Process, Role, World, host};

/// The rest between tries while the store cannot be used.
const RETRY: Duration = Duration::from_secs(2);

pub fn spawn(world: &World) -> Rc<Process> {
    let me = world.create(Role::Daemon, None);
    let machine = VirtualMachine::new(world, Some(&me));
    let daemon = Daemon { machine, me: me.clone(), loaded: None, prunes_at: Duration::ZERO };
    world.executor.begin(&me, daemon.serve());
    me
}

struct Daemon {
    machine: VirtualMachine,
    me: Rc<Process>,
    loaded: Option<(Rc<File>, Dispatcher)>,
    prunes_at: Duration,
}

impl Daemon {
    async fn serve(mut self) -> Exit {
        let world = self.machine.world.clone();
        while self.me.stop_signal.get().is_none() {
            let wake_at = self.work(&world).unwrap_or_else(|error| {
                world.tell(&self.me, &error.to_string());
                world.timer(RETRY)
            });
            self.rest_until(&world, wake_at).await;
        }
        if let Some((_, dispatcher)) = &self.loaded {
            let handed_back = dispatcher.hand_back_waiting(&self.machine);
            let stopped = || dispatcher.record(&self.machine, EventKind::Stopped, "");
            if let Err(error) = handed_back.and_then(|()| stopped()) {
                world.tell(&self.me, &error.to_string());
            }
        }
        Exit::SUCCESS
    }

    /// Does what is due, and says when to look again.
    fn work(&mut self, world: &World) -> QuotaResult<Duration> {
        let (machine, file) = (&self.machine, world.file.borrow().clone());
        let policy = || (*file.policy).clone();
        let dispatcher = match &mut self.loaded {
            Some((loaded, dispatcher)) => {
                if !Rc::ptr_eq(loaded, &file) {
                    dispatcher.reload(machine, policy(), &file.jobs)?;
                    *loaded = file.clone();
                    world.script.loaded(world);
                }
                dispatcher
            }
            empty => {
                let dispatcher = Dispatcher::start(machine, policy(), &file.jobs)?;
                world.script.loaded(world);
                &mut empty.insert((file.clone(), dispatcher)).1
            }
        };
        let tick = dispatcher.tick(machine)?;
        let wake_at = world.timer(tick.wake_at.since(machine.reading().awake));
        tick.news.iter().for_each(|news| world.tell(&self.me, news));
        for (run, job) in tick.dispatch {
            let settle = file.policy.settle;
            let options = Options { dispatched: Some(run), settle, ..Options::default() };
            match file.job(&job) {
                Some(job) => drop(host::spawn(world, Some(&self.me), job, options)),
                None => dispatcher.supervisor_exited(run),
            }
        }
        tick.overdue.iter().for_each(|orphan| world.kill(orphan));
        dispatcher.sweep(machine)?.iter().for_each(|news| world.tell(&self.me, news));
        if self.prunes_at <= world.clock.elapsed() {
            let pruned = pruning::prune(machine, &file.policy, Scope::Routine)?;
            self.prunes_at =
                world.timer(if pruned < Scope::Routine.most() { HOUR } else { SECOND });
        }
        Ok(wake_at)
    }

    async fn rest_until(&mut self, world: &World, wake_at: Duration) {
        let me = &self.me;
        let is_roused = || me.is_nudged.get() || me.stop_signal.get().is_some();
        loop {
            world.wait(me, wake_at, || is_roused() || !me.exited.borrow().is_empty()).await;
            let exited = me.exited.take();
            if let Some((_, dispatcher)) = &mut self.loaded {
                exited.iter().for_each(|run| dispatcher.supervisor_exited(*run));
            }
            // A supervisor that leaves something for the daemon to do says so with a nudge.
            if exited.is_empty() || is_roused() || !have_ended(world, &exited) {
                return me.is_nudged.set(false);
            }
        }
    }
}

/// Whether these runs have ended, and the further cards that their supervisors took up.
fn have_ended(world: &World, runs: &[RunId]) -> bool {
    let have_ended = world.turn(|turn| {
        for id in runs {
            let Some(run) = turn.tx.run(*id)? else { continue };
            let open = turn.tx.open_runs(Some(&run.job))?;
            if open.iter().any(|other| other.supervisor == run.supervisor) {
                return Ok(false);
            }
        }
        Ok(true)
    });
    have_ended.unwrap_or(false)
}
