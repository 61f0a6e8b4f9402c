//! A second kind of story: a Mac that spends most of its time with its lid closed.
//!
//! It wakes by itself for 45 s to 3 minutes, on mains power or on battery, and for the daemon's
//! alarm. Only on mains power can a process keep it awake for longer.

mod checkers;
mod record;

use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::model::clock::between;
use offpeak_core::model::duration::{DAY, HOUR, MINUTE, SECOND, exact};
use offpeak_core::model::job::{Command, Job, Overlap, Pool};
use offpeak_core::model::links;
use offpeak_core::model::policy::Policy;
use offpeak_core::model::power::{PowerNeed, PowerSource};
use offpeak_core::model::schedule::Timing;
use offpeak_core::model::zone::Zone;
use offpeak_core::run::supervisor::Options;
use offpeak_playback::{Playback, World};
use offpeak_store::Store;

use self::record::Recorder;
use crate::rng::Rng;
use crate::{Breach, Tally, Trace};

/// The job that has `wake` and no gate, and so must start on time.
const PUNCTUAL: &str = "punctual";

pub fn live(seed: u64, trace: Option<Trace>) -> (Vec<Breach>, Tally) {
    let began: Timestamp = "2027-01-01T12:00Z".parse().unwrap();
    let recorder = Rc::new(Recorder::new(Rng::new(seed), trace));
    let world = Playback::with_store(began, recorder.clone(), Store::in_memory).unwrap();
    let rng = &recorder.rng;
    let story = Story { world: &world, recorder: &recorder, rng, jobs: random_jobs(rng) };
    world.save(Policy::default(), story.jobs.clone());
    world.start_daemon();
    for _ in 0..3 {
        story.be_used(rng.length(MINUTE, 8 * HOUR));
        story.stay_closed(world.now() + rng.length(6 * HOUR, DAY));
    }
    story.open_lid();
    recorder.set_source(&world, PowerSource::Mains);
    let calm_from = world.now();
    world.run_for(DAY);

    let record = recorder.record.take();
    let breaches = checkers::judge(&record, &world.history().unwrap(), calm_from);
    let (lived, starts) = (between(began, world.now()), record.starts.len() as u64);
    (breaches, Tally { lived, awake: world.elapsed(), starts, ..record.tally })
}

fn random_jobs(rng: &Rng) -> Vec<Job> {
    let scheduled = |name: &str| {
        let mut job = Job::new(name.parse().unwrap(), Command::Shell(name.into()), Zone::utc());
        let schedule = format!("{} {}-23/6 * * *", rng.roll(0..60), rng.roll(0..6));
        job.timings = vec![Timing::new(schedule.parse().unwrap(), &job.name, None, Zone::utc())];
        job
    };
    let pool = Pool { name: "pool".parse().unwrap(), size: 1.try_into().unwrap() };
    let mut jobs: Vec<Job> = Vec::new();
    for number in 0..rng.roll(2..6) {
        let mut job = Job {
            wake: rng.one_in(3),
            power: if rng.one_in(3) { PowerNeed::Ac } else { PowerNeed::Any },
            pool: rng.one_in(2).then(|| pool.clone()),
            only_if: rng.one_in(4).then(|| Command::Shell("true".into())),
            retries: rng.roll(0..2),
            ..scheduled(&format!("job-{number}"))
        };
        if let Some(leader) = jobs.last().filter(|_| rng.one_in(4)) {
            job.after = [leader.name.clone()].into_iter().collect();
            (job.timings, job.overlap) = (Vec::new(), Overlap::Queue);
        }
        jobs.push(job);
    }
    jobs.push(Job { wake: true, overlap: Overlap::Allow, ..scheduled(PUNCTUAL) });
    links::link(&mut jobs);
    jobs
}

struct Story<'a> {
    world: &'a World,
    recorder: &'a Recorder,
    rng: &'a Rng,
    jobs: Vec<Job>,
}

impl Story<'_> {
    fn choose_source(&self) {
        let source = self.rng.pick(&[PowerSource::Mains, PowerSource::Battery]);
        self.recorder.set_source(self.world, source);
    }

    fn open_lid(&self) {
        self.recorder.record.borrow_mut().dark_since = None;
        self.world.wake_fully();
    }

    /// The lid is open. Some machines report a dark wake even so.
    fn be_used(&self, length: Duration) {
        if self.rng.one_in(4) {
            self.recorder.fault(self.world, "awake with no screen");
        } else {
            self.open_lid();
        }
        for _ in 0..2 {
            self.choose_source();
            self.world.run_for(length / 2);
        }
    }

    fn stay_closed(&self, until: Timestamp) {
        let (world, rng) = (self.world, self.rng);
        // Closing the lid freezes what runs, and that is the person's choice.
        self.recorder.record.borrow_mut().excuse_running();
        while world.now() < until {
            let by_itself = world.now() + rng.length(10 * MINUTE, 3 * HOUR);
            let wakes_at = world.wakeup().map_or(by_itself, |alarm| alarm.min(by_itself));
            if rng.one_in(8) {
                self.choose_source();
            }
            self.sleep(between(world.now(), wakes_at));
            self.be_in_a_dark_wake();
        }
    }

    fn sleep(&self, length: Duration) {
        self.recorder.say(self.world, format_args!("sleeps for {}", exact(length)));
        self.recorder.record.borrow_mut().fall_asleep(self.world, length);
        self.world.sleep_into_dark_wake(length);
    }

    fn be_in_a_dark_wake(&self) {
        let (world, rng) = (self.world, self.rng);
        let is_on_mains = || world.power_source() == PowerSource::Mains;
        let kind = if is_on_mains() { "dark wake on mains" } else { "dark wake on battery" };
        self.recorder.fault(world, kind);
        let length = rng.roll(45..181) * SECOND;
        let first_part = rng.length(SECOND, length);
        world.run_for(first_part);
        match rng.roll(0..20) {
            0 => self.choose_source(),
            1 => _ = world.call(&rng.pick(&self.jobs).name, Options::default()),
            _ => {}
        }
        world.run_for(length - first_part);
        if is_on_mains() {
            world.run_while_kept_awake(world.now() + DAY);
        }
    }
}
