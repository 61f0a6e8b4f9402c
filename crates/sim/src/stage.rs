//! Plays the jobs and their checks, meddles between transactions, and writes down what it sees.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt::Arguments;
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::model::cause::{Reason, RunId};
use offpeak_core::model::duration::{DAY, HOUR, MINUTE, SECOND, exact};
use offpeak_core::model::error::Fault;
use offpeak_core::model::process::{Exit, ProcessId};
use offpeak_core::model::run::{Outcome, Run};
use offpeak_playback::{Act, Call, Edge, Kind, Process, Role, Script, World};

use crate::Trace;
use crate::disk::Power;
use crate::file::{API, File, SITE};
use crate::record::{Moment, Record, Start, Waits};
use crate::rng::Rng;
use crate::watch::Watch;

/// So many transactions with no time passing mean that something spins.
const MOST_AT_ONCE: u32 = 20_000;

struct Supervisor {
    file: Rc<File>,
    began: Moment,
    was_held_up: bool,
    met_a_store_error: bool,
    /// What it waits for, and since when.
    waiting: Option<(RunId, Reason, Duration)>,
    waits: BTreeMap<RunId, Waits>,
    last_start: Option<usize>,
}

impl Supervisor {
    fn stop_waiting(&mut self, now: Duration) {
        if let Some((run, reason, since)) = self.waiting.take() {
            let lengths = &mut self.waits.get_mut(&run).expect("it was observed").lengths;
            match lengths.iter_mut().find(|(known, _)| *known == reason) {
                Some((_, length)) => *length += now - since,
                None => lengths.push((reason, now - since)),
            }
        }
    }
}

struct Running {
    start: usize,
    supervisor: u32,
    /// Whether its work is its last act.
    works_at_exit: bool,
}

pub struct Stage {
    pub rng: Rng,
    pub power: Power,
    pub record: RefCell<Record>,
    pub watch: RefCell<Watch>,
    /// One side of a transaction in so many is meddled with. `None` once the faults have stopped.
    pub meddles_one_in: Cell<Option<u32>>,
    /// The awake time of the latest fault.
    pub disturbed_at: Cell<Duration>,
    trace: Option<Trace>,
    supervisors: RefCell<BTreeMap<u32, Supervisor>>,
    running: RefCell<BTreeMap<u32, Running>>,
    /// The runs that wait in a daemon, each since when.
    held: RefCell<BTreeMap<RunId, (Waits, Duration)>>,
    /// The runs whose supervisors were killed, each with when.
    unseen: RefCell<BTreeMap<RunId, Duration>>,
    at_once: Cell<(Duration, u32)>,
    /// Whether the simulator itself is ending processes.
    is_killing: Cell<bool>,
}

impl Stage {
    pub fn new(rng: Rng, now: Timestamp, trace: Option<Trace>) -> Self {
        Self {
            meddles_one_in: Cell::new(Some(rng.pick(&[60, 300, 3000]))),
            rng,
            power: Power::default(),
            record: RefCell::default(),
            watch: RefCell::new(Watch::new(now)),
            disturbed_at: Cell::default(),
            trace,
            supervisors: RefCell::default(),
            running: RefCell::default(),
            held: RefCell::default(),
            unseen: RefCell::default(),
            at_once: Cell::default(),
            is_killing: Cell::default(),
        }
    }

    pub fn say(&self, world: &World, what: Arguments<'_>) {
        if let Some(trace) = &self.trace {
            trace(&format!("{:.3} {what}", world.now()));
        }
    }

    /// Notes a fault that is about to happen.
    pub fn fault(&self, world: &World, kind: &'static str, detail: Arguments<'_>) {
        self.say(world, format_args!("FAULT {kind} {detail}"));
        self.disturbed_at.set(world.elapsed());
        self.held.borrow_mut().values_mut().for_each(|(waits, _)| waits.was_disturbed = true);
        let record = &mut *self.record.borrow_mut();
        *record.tally.faults.entry(kind).or_default() += 1;
        self.watch.borrow_mut().end_lull(record, world.now());
    }

    pub fn sleep(&self, world: &World, length: Duration) {
        self.fault(world, "sleep", format_args!("for {}", exact(length)));
        self.record.borrow_mut().tally.lived += length;
        // A supervisor cannot know of a sleep between its dispatch and its first look at the clock.
        for supervisor in self.supervisors.borrow_mut().values_mut() {
            supervisor.was_held_up |= supervisor.began.awake == world.elapsed();
        }
        world.sleep_for(length);
    }

    pub fn cut_power(&self, world: &World) {
        let off = self.rng.length(20 * SECOND, 4 * DAY);
        let lost = self.power.cut(self.rng.pick(&[1, 2, 4, u32::MAX]));
        self.fault(world, "power cut", format_args!("for {}, losing {lost} commits", exact(off)));
        let mut record = self.record.borrow_mut();
        record.tally.lived += off;
        record.tally.lost_commits += u64::from(lost);
        drop(record);
        self.kill_with(|| world.reboot_after(off));
    }

    /// Does something that ends processes, so that their ends are not taken for offpeak's doing.
    pub fn kill_with(&self, kill: impl FnOnce()) {
        self.is_killing.set(true);
        kill();
        self.is_killing.set(false);
    }

    pub fn meet(&self, case: &'static str) {
        self.record.borrow_mut().tally.meet(case);
    }

    pub fn moment(&self, world: &World) -> Moment {
        self.watch.borrow().moment(world)
    }

    fn is_calm(&self) -> bool {
        self.meddles_one_in.get().is_none()
    }

    fn with_supervisor<T>(&self, pid: u32, work: impl FnOnce(&mut Supervisor) -> T) -> Option<T> {
        self.supervisors.borrow_mut().get_mut(&pid).map(work)
    }

    /// What a job will do, and whether that includes its work.
    fn plan_job(&self, call: &Call<'_>) -> (Act, bool) {
        let takes = self.rng.length(SECOND, HOUR);
        match self.rng.roll(0..20) {
            _ if self.is_calm() => (Act::succeeds(SECOND), true),
            0..3 => (Act::exits(1, takes), self.rng.one_in(2)),
            3..5 => (Act::exits(75, takes), false),
            5 if call.job.timeout.is_some() => (Act::succeeds(9999 * DAY), self.rng.one_in(2)),
            // An agent that explains why it stopped, and exits 0.
            6 if call.job.verify.is_some() => (Act::succeeds(takes), false),
            _ => (Act::succeeds(takes), true),
        }
    }

    fn play_job(&self, call: &Call<'_>) -> Act {
        let (act, works) = self.plan_job(call);
        let works_at_exit = works && self.rng.one_in(2);
        let start = self.record.borrow().starts.len();
        let (spec, supervised_from, was_held_up, met_a_store_error) = self
            .with_supervisor(call.supervisor.pid, |supervisor| {
                supervisor.last_start = Some(start);
                (
                    supervisor.file.spec(call.job.name.as_str()).clone(),
                    supervisor.began,
                    supervisor.was_held_up,
                    supervisor.met_a_store_error,
                )
            })
            .expect("only a living supervisor starts a job");
        let mut running = self.running.borrow_mut();
        let pruned_through = self.record.borrow().pruned_through;
        let files = self.record.borrow().files.len();
        self.record.borrow_mut().starts.push(Start {
            spec,
            run: call.run.clone(),
            supervised_from,
            began: self.moment(call.world),
            pruned_through,
            files,
            ended: None,
            alongside: running.values().map(|other| other.start).collect(),
            praised_at: None,
            worked: false,
            declined: act.exit == Exit::TRY_LATER,
            set_a_hold: false,
            was_held_up,
            met_a_store_error,
            was_orphaned: false,
            was_ended_as_orphan: false,
            hidden_until: Duration::ZERO,
        });
        running.insert(
            call.process.pid,
            Running { start, supervisor: call.supervisor.pid, works_at_exit },
        );
        if works && !works_at_exit {
            self.work(start);
        }
        act
    }

    fn work(&self, start: usize) {
        let Record { starts, cards, .. } = &mut *self.record.borrow_mut();
        starts[start].worked = true;
        if let Some(card) = starts[start].card() {
            cards.get_mut(card).expect("it was booked").posts += 1;
        }
    }

    /// A job that has met its provider's limit sets a hold. Most then exit 75, but some have finished.
    fn meet_limit(&self, world: &World, start: usize, exit: &Exit) {
        let quota = match &self.record.borrow().starts[start] {
            start if start.card().is_some() => SITE,
            start if !start.spec.job.quota.is_empty() => API,
            _ => return,
        };
        let one_in = match *exit {
            Exit::TRY_LATER => 2,
            Exit::SUCCESS => 20,
            _ => return,
        };
        if !self.is_calm() && self.rng.one_in(one_in) {
            // Now and then it is longer than any run waits.
            let longest = if quota == API && self.rng.one_in(8) { 12 * DAY } else { DAY };
            self.extend_hold(world, quota, self.rng.length(longest / 100, longest));
            self.record.borrow_mut().starts[start].set_a_hold = true;
            self.meet("holds set by jobs");
        }
    }

    /// It never claims work that was not done, but it cannot always tell.
    fn play_verify(&self, call: &Call<'_>) -> u8 {
        let (Record { starts, tally, .. }, now) =
            (&mut *self.record.borrow_mut(), call.world.elapsed());
        let told =
            |name| &call.variables.iter().find(|(key, _)| *key == name).expect("it is set").1;
        let card = told("OFFPEAK_CARD_ID");
        let run: RunId = told("OFFPEAK_RUN_ID").parse().expect("it is a number");

        // A slow site. offpeak believes `verify` about a job that it did not see exit 0.
        let own = self.with_supervisor(call.supervisor.pid, |it| it.last_start).flatten();
        if let Some(own) = own.map(|own| &mut starts[own])
            && own.run.id == call.run.id
            && matches!(own.ended, Some((_, Exit::SUCCESS)))
            && self.rng.one_in(3)
        {
            own.hidden_until = now + self.rng.length(10 * MINUTE, 3 * DAY);
        }
        let work = match card.is_empty() {
            false => starts.iter().rfind(|start| start.worked && start.card() == Some(card)),
            true => starts.iter().rfind(|start| start.run.id == run).filter(|it| it.worked),
        };
        match work {
            _ if !self.is_calm() && self.rng.one_in(8) => 1,
            Some(work) if now < work.hidden_until && !self.is_calm() => {
                tally.meet("answers of a slow site that came too early");
                75
            }
            Some(_) => 0,
            None => 75,
        }
    }

    fn count_transaction(&self, world: &World) {
        self.record.borrow_mut().tally.transactions += 1;
        let (then, count) = self.at_once.get();
        let count = if then == world.elapsed() { count + 1 } else { 0 };
        assert!(count < MOST_AT_ONCE, "something spins at {}", world.now());
        self.at_once.set((world.elapsed(), count));
    }

    fn end_held_wait(&self, world: &World, run: RunId) {
        if let Some(since) = self.unseen.borrow_mut().remove(&run) {
            *self.record.borrow_mut().unseen_waits.entry(run).or_default() +=
                world.elapsed() - since;
        }
        let Some((mut waits, since)) = self.held.borrow_mut().remove(&run) else { return };
        waits.lengths.extend(waits.run.reason.map(|reason| (reason, world.elapsed() - since)));
        self.record.borrow_mut().waits.push(waits);
    }

    /// The time that follows is the simulator's doing, and no wait of the supervisor's.
    fn hold_up(&self, world: &World, process: &ProcessId) {
        self.with_supervisor(process.pid, |supervisor| {
            supervisor.was_held_up = true;
            supervisor.stop_waiting(world.elapsed());
        });
    }
}

impl Script for Stage {
    fn act(&self, call: &Call<'_>) -> Act {
        let (world, rng, Call { kind, run, .. }) = (call.world, &self.rng, call);
        self.with_supervisor(call.supervisor.pid, |it| it.stop_waiting(world.elapsed()));
        let takes = if self.is_calm() { SECOND } else { rng.length(SECOND / 10, 70 * SECOND) };
        let act = match kind {
            Kind::Job => self.play_job(call),
            Kind::OnlyIf => Act::exits((!self.is_calm() && rng.one_in(4)).into(), takes),
            Kind::Verify => Act::exits(self.play_verify(call), takes),
        };
        if *kind == Kind::OnlyIf && act.exit != Exit::SUCCESS {
            self.record.borrow_mut().turned_down.insert(run.id);
        }
        let pid = call.process.pid;
        self.say(world, format_args!("[{pid}] {kind:?} of {} (run {}): {act:?}", run.job, run.id));
        // Chance alone seldom leaves a command running with no supervisor.
        let is_leader_in_doubt = call.job.verify.is_some() && !call.job.followers.is_empty();
        let one_in = |count: u32| match kind {
            Kind::Verify if run.card.is_some() => 4,
            Kind::Job if is_leader_in_doubt => 4,
            _ => count.min(400) / 10,
        };
        if self.meddles_one_in.get().is_some_and(|count| rng.one_in(one_in(count))) {
            let fault = if *kind == Kind::Verify { "KILL in verify" } else { "KILL" };
            self.fault(world, fault, format_args!("[{}]", call.supervisor.pid));
            world.kill(call.supervisor);
        }
        act
    }

    fn began(&self, world: &World, process: &Process) {
        if !matches!(process.role, Role::Command(_)) {
            self.say(world, format_args!("[{}] {:?} begins", process.id.pid, process.role));
        }
        if let Role::Supervisor(dispatched) = process.role {
            dispatched.inspect(|run| self.end_held_wait(world, *run));
            let supervisor = Supervisor {
                file: self.record.borrow().file().clone(),
                began: self.moment(world),
                was_held_up: false,
                met_a_store_error: false,
                waiting: None,
                waits: BTreeMap::new(),
                last_start: None,
            };
            self.supervisors.borrow_mut().insert(process.id.pid, supervisor);
        }
    }

    fn ended(&self, world: &World, process: &Process, exit: &Exit) {
        let pid = process.id.pid;
        self.say(world, format_args!("[{pid}] {:?} ends: {exit:?}", process.role));
        if let Some(job) = self.running.borrow_mut().remove(&pid) {
            if job.works_at_exit && matches!(exit, Exit::Code(_)) {
                self.work(job.start);
            }
            self.meet_limit(world, job.start, exit);
            let start = &mut self.record.borrow_mut().starts[job.start];
            start.ended = Some((self.moment(world), exit.clone()));
            start.was_ended_as_orphan =
                start.was_orphaned && matches!(exit, Exit::Signal(_)) && !self.is_killing.get();
        }
        if process.role == Role::Daemon {
            self.held.borrow_mut().values_mut().for_each(|(waits, _)| waits.was_disturbed = true);
        }
        // One that exits 125 has met a store error, and leaves its run as a killed one does.
        if let (Role::Supervisor(Some(run)), Exit::Signal(_) | Exit::Code(125)) =
            (process.role, exit)
        {
            self.unseen.borrow_mut().insert(run, world.elapsed());
        }
        if let Some(mut supervisor) = self.supervisors.borrow_mut().remove(&pid) {
            supervisor.stop_waiting(world.elapsed());
            let mut record = self.record.borrow_mut();
            record.waits.extend(supervisor.waits.into_values());
            for job in self.running.borrow().values().filter(|job| job.supervisor == pid) {
                record.starts[job.start].was_orphaned = true;
                record.tally.meet("jobs that outlived their supervisors");
            }
        }
    }

    fn loaded(&self, world: &World) {
        self.say(world, format_args!("the daemon has the file"));
        let record = &mut *self.record.borrow_mut();
        record.loaded.push((self.moment(world), record.file().clone()));
        self.watch.borrow_mut().loaded(record, world.now());
    }

    fn observe(&self, world: &World, supervisor: &ProcessId, run: &Run) {
        let pid = supervisor.pid;
        self.end_held_wait(world, run.id);
        if !self.supervisors.borrow().contains_key(&pid) {
            self.say(
                world,
                format_args!(
                    "[{pid}] run {} ({} #{}) {}",
                    run.id,
                    run.slot,
                    run.attempt,
                    run.sentence()
                ),
            );
        }
        if run.outcome == Outcome::Pending && run.supervisor.is_none() {
            let spec = self.record.borrow().file().spec(run.job.as_str()).clone();
            let waits = Waits {
                spec,
                run: run.clone(),
                lengths: Vec::new(),
                was_disturbed: !self.is_calm() && world.hosts() > 1 || run.daemon.is_none(),
            };
            self.held.borrow_mut().insert(run.id, (waits, world.elapsed()));
        }
        self.with_supervisor(pid, |supervisor| {
            let was = supervisor.waiting.map(|(run, reason, _)| (run, Some(reason)));
            if was != Some((run.id, run.reason)) {
                let (id, slot, attempt) = (run.id, run.slot, run.attempt);
                let sentence = run.sentence();
                self.say(world, format_args!("[{pid}] run {id} ({slot} #{attempt}) {sentence}"));
            }
            supervisor.stop_waiting(world.elapsed());
            if let (Outcome::Pending, Some(reason)) = (run.outcome, run.reason) {
                let spec = supervisor.file.spec(run.job.as_str());
                let new = || Waits {
                    spec: spec.clone(),
                    run: run.clone(),
                    lengths: Vec::new(),
                    was_disturbed: false,
                };
                supervisor.waits.entry(run.id).or_insert_with(new);
                supervisor.waiting = Some((run.id, reason, world.elapsed()));
            }
            if let (Outcome::Succeeded, Some(start)) = (run.outcome, supervisor.last_start) {
                let starts = &mut self.record.borrow_mut().starts;
                starts[start].praised_at = Some(starts.len());
            }
        });
    }

    fn hear(&self, world: &World, news: &str) {
        self.say(world, format_args!("journal: {news}"));
    }

    fn meddle(&self, world: &World, process: &ProcessId, edge: Edge) -> Option<Fault> {
        if edge == Edge::Before {
            self.count_transaction(world);
        }
        let rng = &self.rng;
        self.meddles_one_in.get().filter(|count| rng.one_in(*count))?;
        let place = format_args!("[{}] {edge:?}", process.pid);
        match rng.roll(0..12) {
            0..4 => {
                self.fault(world, "crash between writes", place);
                world.kill(process);
            }
            4 => self.cut_power(world),
            5 | 6 => {
                self.hold_up(world, process);
                self.sleep(world, rng.length(3 * SECOND, 12 * HOUR));
            }
            7..10 => {
                self.fault(world, "frozen process", place);
                self.hold_up(world, process);
                world.run_for(rng.length(SECOND / 1000, 3 * MINUTE));
            }
            _ => {
                self.fault(world, "store error", place);
                self.with_supervisor(process.pid, |it| it.met_a_store_error = true);
                return Some(match edge {
                    Edge::Before => rng.pick(&[Fault::Unavailable, Fault::Unusable]),
                    Edge::Committed => Fault::InDoubt,
                });
            }
        }
        // A service manager mostly does this at once.
        if !rng.one_in(4) {
            world.start_daemon();
        }
        None
    }
}
