//! A machine in Tokyo in March 2027, with short words for telling and reading its story.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroU32;
use std::ops::Deref;
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::model::clock::between;
use offpeak_core::model::error::Fault;
use offpeak_core::model::job::{Command, Job, Pool};
use offpeak_core::model::links;
use offpeak_core::model::policy::Policy;
use offpeak_core::model::process::{Exit, ProcessId};
use offpeak_core::model::run::Run;
use offpeak_core::model::schedule::{QuietHours, Timing};
use offpeak_core::model::zone::Zone;
use offpeak_core::ports::transaction::PollIntervals;
use offpeak_core::run::supervisor::Options;
use offpeak_playback::{Act, Call, Edge, Kind, Playback, Script, World};
use offpeak_store::Store;

fn tokyo() -> Zone {
    "Asia/Tokyo".parse().unwrap()
}

/// `01 08:00` is the first of March, a Monday. Any other date is written out.
pub fn at(time: &str) -> Timestamp {
    let month = if time.contains('-') { "" } else { "2027-03-" };
    tokyo().first_instant(format!("{month}{time}").parse().unwrap())
}

fn shown(instant: Timestamp) -> String {
    let text = tokyo().civil(instant).strftime("%Y-%m-%d %H:%M:%S%.f").to_string();
    let text = text.strip_prefix("2027-03-").unwrap_or(&text);
    text.strip_suffix(":00").unwrap_or(text).into()
}

pub fn length(text: &str) -> Duration {
    offpeak_core::model::duration::parse(text).unwrap()
}

/// Several schedules are separated by ` + `.
pub fn job(name: &str, schedules: &str) -> Job {
    job_in(tokyo().name(), name, schedules)
}

pub fn job_in(zone: &str, name: &str, schedules: &str) -> Job {
    let mut job =
        Job::new(name.parse().unwrap(), Command::Shell(name.into()), zone.parse().unwrap());
    let timing =
        |text: &str| Timing::new(text.parse().unwrap(), &job.name, None, job.zone().clone());
    job.timings = schedules.split_terminator(" + ").map(timing).collect();
    job
}

pub fn jittered(job: Job, jitter: &str) -> Job {
    let timings = job.timings.iter().map(|timing| timing.clone().with_jitter(length(jitter)));
    Job { timings: timings.collect(), ..job }
}

/// A job with `after`. Several leaders are separated by ` + `.
pub fn follower(name: &str, leaders: &str) -> Job {
    let after = leaders.split(" + ").map(|name| name.parse().unwrap()).collect();
    Job { after, overlap: offpeak_core::model::job::Overlap::Queue, ..job(name, "") }
}

pub fn online(job: Job) -> Job {
    Job { needs: vec!["https://example.com/".parse().unwrap()], ..job }
}

pub fn pooled(job: Job, size: u32) -> Job {
    let size = NonZeroU32::new(size).unwrap();
    Job { pool: Some(Pool { name: "ai".parse().unwrap(), size }), ..job }
}

pub fn quiet(job: Job, hours: &str) -> Job {
    Job { quiet_hours: QuietHours::new(vec![hours.parse().unwrap()]).unwrap(), ..job }
}

pub fn check() -> Option<Command> {
    Some(Command::Shell("check".into()))
}

/// A command that began.
struct Begun {
    name: String,
    at: Timestamp,
    process: ProcessId,
    supervisor: ProcessId,
}

type Meddler = Box<dyn FnMut(&World, &ProcessId, Edge) -> Option<Fault>>;

#[derive(Default)]
struct Cues {
    acts: RefCell<BTreeMap<String, VecDeque<Act>>>,
    begun: RefCell<Vec<Begun>>,
    journal: RefCell<String>,
    meddler: RefCell<Option<Meddler>>,
}

impl Script for Cues {
    fn act(&self, call: &Call<'_>) -> Act {
        let name = match call.kind {
            Kind::Job => call.job.name.to_string(),
            Kind::OnlyIf => format!("{} only_if", call.job.name),
            Kind::Verify => format!("{} verify", call.job.name),
        };
        let cued = self.acts.borrow_mut().get_mut(&name).and_then(VecDeque::pop_front);
        let (process, supervisor) = (call.process.clone(), call.supervisor.clone());
        self.begun.borrow_mut().push(Begun { name, at: call.world.now(), process, supervisor });
        cued.unwrap_or(Act::succeeds(Duration::ZERO))
    }

    fn hear(&self, _: &World, news: &str) {
        *self.journal.borrow_mut() += &format!("{news}\n");
    }

    fn meddle(&self, world: &World, process: &ProcessId, edge: Edge) -> Option<Fault> {
        self.meddler.try_borrow_mut().ok()?.as_mut()?(world, process, edge)
    }
}

pub struct Laptop {
    world: Playback,
    cues: Rc<Cues>,
    pub policy: Policy,
}

impl Deref for Laptop {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Laptop {
    /// Its daemon is running.
    pub fn new(now: &str, jobs: impl Into<Vec<Job>>) -> Self {
        Self::with_policy(now, Policy::default(), jobs)
    }

    pub fn with_policy(now: &str, policy: Policy, jobs: impl Into<Vec<Job>>) -> Self {
        let cues = Rc::new(Cues::default());
        let world = Playback::with_store(at(now), cues.clone(), Store::in_memory).unwrap();
        let laptop = Self { world, cues, policy };
        laptop.edit(jobs);
        laptop.start_daemon();
        laptop
    }

    /// Makes its processes look again as often as real ones do, which matters once one is killed.
    pub fn watchful(self) -> Self {
        self.set_poll_intervals(PollIntervals::USUAL);
        self.set_clock(self.now());
        self
    }

    pub fn edit(&self, jobs: impl Into<Vec<Job>>) {
        let mut jobs = jobs.into();
        links::link(&mut jobs);
        self.save(self.policy.clone(), jobs);
        self.run_for(Duration::ZERO);
    }

    /// The next call of `a`, `a only_if` or `a verify`. Any other succeeds at once.
    pub fn cue(&self, command: &str, takes: &str, code: u8) {
        let act = Act { takes: length(takes), exit: Exit::Code(code) };
        self.cues.acts.borrow_mut().entry(command.into()).or_default().push_back(act);
    }

    pub fn meddle(&self, meddler: impl FnMut(&World, &ProcessId, Edge) -> Option<Fault> + 'static) {
        self.cues.meddler.replace(Some(Box::new(meddler)));
    }

    pub fn until(&self, time: &str) {
        self.run_until(at(time));
    }

    pub fn sleep_until(&self, time: &str) {
        self.sleep_for(between(self.now(), at(time)));
    }

    pub fn off_until(&self, time: &str) {
        self.reboot_after(between(self.now(), at(time)));
        self.start_daemon();
    }

    pub fn restart_daemon(&self) {
        self.terminate(&self.daemon().unwrap());
        self.run_for(Duration::ZERO);
        self.start_daemon();
    }

    /// `offpeak run JOB`
    pub fn run(&self, job: &str) -> ProcessId {
        let supervisor = self.call(&job.parse().unwrap(), Options::default()).unwrap();
        self.run_for(Duration::ZERO);
        supervisor
    }

    /// When the command really began.
    pub fn starts(&self, command: &str) -> Vec<String> {
        let begun = self.cues.begun.borrow();
        begun.iter().filter(|it| it.name == command).map(|it| shown(it.at)).collect()
    }

    /// Every command that began: `a 01 08:00`.
    pub fn all_starts(&self) -> Vec<String> {
        self.cues.begun.borrow().iter().map(|it| format!("{} {}", it.name, shown(it.at))).collect()
    }

    /// The command's latest process, and its supervisor.
    pub fn processes_of(&self, command: &str) -> (ProcessId, ProcessId) {
        let begun = self.cues.begun.borrow();
        let latest = begun.iter().rfind(|it| it.name == command).unwrap();
        (latest.process.clone(), latest.supervisor.clone())
    }

    pub fn runs(&self, job: &str) -> Vec<Run> {
        self.history().unwrap().into_iter().filter(|run| run.job.as_str() == job).collect()
    }

    /// A job's history: `01 08:00 missed catch_up`, with the slot first.
    pub fn rows(&self, job: &str) -> Vec<String> {
        let row = |run: &Run| {
            let reason = run.reason.map(|reason| format!(" {reason}")).unwrap_or_default();
            format!("{} {}{reason}", shown(run.slot), run.outcome)
        };
        self.runs(job).iter().map(row).collect()
    }

    pub fn journal(&self) -> String {
        self.cues.journal.borrow().clone()
    }
}
