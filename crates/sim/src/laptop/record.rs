//! Plays a laptop's jobs, and writes down the machine's state at each start.

use std::cell::RefCell;
use std::fmt::Arguments;
use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::model::duration::{HOUR, SECOND};
use offpeak_core::model::power::{PowerNeed, PowerSource};
use offpeak_core::model::process::{Exit, ProcessId};
use offpeak_core::model::run::Run;
use offpeak_playback::{Act, Call, Kind, Process, Script, World};

use crate::rng::Rng;
use crate::{Tally, Trace};

pub struct Start {
    pub run: Run,
    pub at: Timestamp,
    pub needs: PowerNeed,
    pub wakes: bool,
    pub source: PowerSource,
    /// How long the dark wake had lasted, if it began in one.
    pub dark_for: Option<Duration>,
    /// Whether its own supervisor kept the machine awake.
    pub is_held: bool,
    /// Whether the machine slept under it, with no act of a person's to explain that.
    pub was_frozen: bool,
    is_excused: bool,
    /// `None` once it has ended.
    process: Option<ProcessId>,
}

#[derive(Default)]
pub struct Record {
    pub starts: Vec<Start>,
    /// The awake time at which the present dark wake began.
    pub dark_since: Option<Duration>,
    /// Each stretch on battery. The last may have no end yet.
    pub on_battery: Vec<Range<Timestamp>>,
    pub sleeps: Vec<Range<Timestamp>>,
    /// For each sleep, how long before it the machine had woken, or a command had last ended.
    pub idle_times: Vec<(Timestamp, Duration)>,
    /// `None` while the lid is open.
    busy_at: Option<Duration>,
    pub tally: Tally,
}

impl Record {
    fn running(&mut self) -> impl Iterator<Item = &mut Start> {
        self.starts.iter_mut().filter(|start| start.process.is_some())
    }

    /// A person has done something after which no process can keep the machine awake.
    pub fn excuse_running(&mut self) {
        self.running().for_each(|start| start.is_excused = true);
        self.busy_at = None;
    }

    pub fn fall_asleep(&mut self, world: &World, length: Duration) {
        let (now, awake) = (world.now(), world.elapsed());
        self.running().for_each(|start| start.was_frozen |= !start.is_excused);
        // A job from before the lid closed goes on in each wake, and may fill a pool.
        if self.running().next().is_none() {
            self.idle_times.extend(self.busy_at.map(|busy_at| (now, awake - busy_at)));
        }
        self.sleeps.push(now..now + length);
        (self.dark_since, self.busy_at) = (Some(awake), Some(awake));
    }
}

pub struct Recorder {
    pub rng: Rng,
    pub record: RefCell<Record>,
    trace: Option<Trace>,
}

impl Recorder {
    pub fn new(rng: Rng, trace: Option<Trace>) -> Self {
        Self { rng, record: RefCell::default(), trace }
    }

    pub fn say(&self, world: &World, what: Arguments<'_>) {
        if let Some(trace) = &self.trace {
            trace(&format!("{:.3} {what}", world.now()));
        }
    }

    pub fn fault(&self, world: &World, kind: &'static str) {
        self.say(world, format_args!("FAULT {kind}"));
        *self.record.borrow_mut().tally.faults.entry(kind).or_default() += 1;
    }

    pub fn set_source(&self, world: &World, source: PowerSource) {
        if source == world.power_source() {
            return;
        }
        self.say(world, format_args!("now on {source:?}"));
        let mut record = self.record.borrow_mut();
        match source {
            PowerSource::Battery => {
                record.on_battery.push(world.now()..Timestamp::MAX);
                record.excuse_running();
            }
            PowerSource::Mains => record.on_battery.last_mut().unwrap().end = world.now(),
        }
        world.set_power_source(source);
    }
}

impl Script for Recorder {
    fn act(&self, call: &Call<'_>) -> Act {
        let (world, mut record) = (call.world, self.record.borrow_mut());
        if call.kind != Kind::Job {
            return Act::succeeds(self.rng.length(SECOND, 20 * SECOND));
        }
        let dark_for = record.dark_since.map(|since| world.elapsed() - since);
        if dark_for.is_some() && world.keeps_awake(call.supervisor) {
            record.tally.meet("jobs that kept a dark wake going");
        }
        record.starts.push(Start {
            run: call.run.clone(),
            at: world.now(),
            needs: call.job.power,
            wakes: call.job.wake,
            source: world.power_source(),
            dark_for,
            is_held: world.keeps_awake(call.supervisor),
            was_frozen: false,
            is_excused: false,
            process: Some(call.process.clone()),
        });
        let act = Act::exits(self.rng.one_in(6).into(), self.rng.length(SECOND, HOUR / 2));
        self.say(world, format_args!("{} (run {}): {act:?}", call.job.name, call.run.id));
        act
    }

    fn ended(&self, world: &World, process: &Process, _: &Exit) {
        let mut record = self.record.borrow_mut();
        record.busy_at = record.busy_at.map(|_| world.elapsed());
        record.running().for_each(|start| drop(start.process.take_if(|id| *id == process.id)));
    }

    fn observe(&self, world: &World, _: &ProcessId, run: &Run) {
        self.say(world, format_args!("run {} ({}) {}", run.id, run.slot, run.sentence()));
    }
}
