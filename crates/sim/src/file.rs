//! Random jobs files, and random edits to them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::num::NonZeroU32;
use std::rc::Rc;
use std::time::Duration;

use jiff::civil::Date;
use jiff::{Timestamp, ToSpan};
use offpeak_core::model::chain::Follower;
use offpeak_core::model::claims::Claims;
use offpeak_core::model::duration::{DAY, HOUR, MINUTE, SECOND};
use offpeak_core::model::job::{CatchUp, Command, Job, Overlap, Pool};
use offpeak_core::model::notice::Audience;
use offpeak_core::model::period::Unit;
use offpeak_core::model::policy::Policy;
use offpeak_core::model::quota::{Quotas, Rolling, Rules};
use offpeak_core::model::schedule::{QuietHours, SkipDates, Timing};
use offpeak_core::model::zone::Zone;
use offpeak_core::placement;

use crate::calendar::{self, Beat};
use crate::rng::Rng;

/// A job with no gates, which therefore has no excuse for not starting on time.
pub const CANARY: &str = "canary";
/// The quota that cards are booked against.
pub const SITE: &str = "site";
/// The quota that jobs are charged to.
pub const API: &str = "api";
const ZONES: [&str; 6] = [
    "Asia/Tokyo",
    "Europe/London",
    "America/New_York",
    "America/Santiago",
    "Australia/Lord_Howe",
    "Asia/Kolkata",
];

/// When a job is due.
#[derive(Clone, Debug, PartialEq)]
pub struct Times {
    pub beats: Vec<Beat>,
    pub jitter: Duration,
    pub skipped: Vec<Date>,
    /// Tells apart the edits that led to the same times.
    pub edition: u32,
}

#[derive(Clone, Debug)]
pub struct Spec {
    /// Its gates. The schedule is filled in from `times`.
    pub job: Job,
    pub times: Times,
    pub on_boot: bool,
    /// The hour in which nothing starts.
    pub quiet_hour: Option<i8>,
    pub is_listed: bool,
}

impl Spec {
    /// The slots after `from` that are certain to be due by `through`.
    pub fn slots(&self, from: Timestamp, through: Timestamp) -> Vec<Timestamp> {
        let (zone, times) = (self.job.zone().rules(), &self.times);
        let mut slots = Vec::new();
        for date in calendar::dates(from, through, zone).filter(|it| !times.skipped.contains(it)) {
            for beat in &times.beats {
                let is_within =
                    |at: &Timestamp| from < *at && *at + beat.lag() + times.jitter <= through;
                slots.extend(beat.slots_on(date, zone).into_iter().filter(is_within));
            }
        }
        slots
    }

    /// Whether the daemon would see no edit of the schedule between the two.
    pub fn has_schedule_of(&self, other: &Self) -> bool {
        self.resolved().timings == other.resolved().timings
    }

    /// The beat that has this slot, if one does.
    pub fn beat_of(&self, slot: Timestamp) -> Option<Beat> {
        let zone = self.job.zone().rules();
        let date =
            Some(zone.to_datetime(slot).date()).filter(|it| !self.times.skipped.contains(it))?;
        self.times.beats.iter().copied().find(|beat| beat.slots_on(date, zone).contains(&slot))
    }

    fn resolved(&self) -> Job {
        let (job, times) = (&self.job, &self.times);
        let schedules = times.beats.iter().map(ToString::to_string);
        let timings = schedules.chain(self.on_boot.then(|| "@reboot".into())).map(|schedule| {
            Timing::new(schedule.parse().unwrap(), &job.name, None, job.zone().clone())
                .with_jitter(times.jitter)
        });
        let window = |hour| format!("{hour:02}:00-{:02}:00", (hour + 1) % 24).parse().unwrap();
        let quiet_hours =
            QuietHours::new(self.quiet_hour.map(window).into_iter().collect()).unwrap();
        Job { timings: timings.collect(), quiet_hours, ..job.clone() }
            .with_skip_dates(SkipDates::new(times.skipped.iter().copied()))
    }
}

/// For the trace.
impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { job, times, on_boot, quiet_hour, is_listed } = self;
        let Job { name, after, catch_up, overlap, once_per, pool, quota, cards, .. } = job;
        if !is_listed {
            return write!(f, "{name}: removed");
        }
        write!(f, "{name}: {}, {times:?}, on_boot {on_boot}, after {after:?}, ", job.zone())?;
        write!(f, "quiet_hour {quiet_hour:?}, catch_up {catch_up:?}, overlap {overlap}, ")?;
        write!(f, "once_per {once_per:?}, {pool:?}, {quota:?}, cards {cards:?}, ")?;
        write!(f, "priority {}, takes {:?}, ", job.priority, job.takes)?;
        write!(f, "queue_limit {:?}, wait_limit {:?}, ", job.queue_limit, job.wait_limit)?;
        write!(f, "timeout {:?}, {} retries of {:?}", job.timeout, job.retries, job.retry_delay)
    }
}

#[derive(Clone, Debug)]
pub struct File {
    pub policy: Policy,
    pub specs: Vec<Rc<Spec>>,
    /// Most jobs are due in these hours, so that they get in each other's way.
    pub busy_hours: [i8; 2],
    /// Whether all but the canary are alike: daily, and with no gate but a quota that is too small.
    pub takes_turns: bool,
}

impl File {
    pub fn random(rng: &Rng, today: Date, takes_turns: bool) -> Self {
        let zone: Zone = rng.pick(&ZONES).parse().unwrap();
        // Clocks change in the small hours.
        let busy_hours = [rng.roll(0..3) as i8, rng.roll(3..24) as i8];
        let mut file =
            Self { policy: random_policy(rng), specs: Vec::new(), busy_hours, takes_turns };
        let blank = |name: &str, beats| Spec {
            job: Job::new(name.parse().unwrap(), Command::Shell(name.into()), zone.clone()),
            times: Times { beats, jitter: Duration::ZERO, skipped: Vec::new(), edition: 0 },
            on_boot: false,
            quiet_hour: None,
            is_listed: true,
        };
        let is_crowded = rng.one_in(4);
        let mut specs = vec![blank(CANARY, vec![file.daily(rng)])];
        specs[0].job.overlap = Overlap::Allow;
        for number in 1..rng.roll(3..8) as usize {
            let mut spec = blank(&format!("job{number}"), Vec::new());
            if takes_turns {
                (spec.times.beats, spec.job.quota) =
                    (vec![file.daily(rng)], vec![API.parse().unwrap()]);
                specs.push(spec);
                continue;
            }
            file.add_gates(rng, &mut spec);
            match rng.roll(0..8) {
                0 | 1 => {
                    let leader = |_| rng.roll(0..number as u32) as usize;
                    let leaders: BTreeSet<_> = (0..rng.pick(&[1, 2, 3])).map(leader).collect();
                    spec.job.after = leaders.iter().map(|it| specs[*it].job.name.clone()).collect();
                    spec.job.overlap = Overlap::Queue;
                    for leader in leaders {
                        let follower = Follower::new(spec.job.name.clone(), &spec.job.after);
                        specs[leader].job.followers.push(follower);
                    }
                }
                2 | 3 => {
                    (spec.job.cards, spec.job.quota) = (vec![SITE.parse().unwrap()], Vec::new());
                    spec.times.beats = vec![file.daily(rng)];
                }
                _ => {
                    spec.on_boot = rng.one_in(5);
                    file.reschedule(rng, &mut spec);
                    if is_crowded {
                        // One window for all, so that placement has to move them.
                        spec.times.beats = vec![Beat::Window { hour: busy_hours[1] }];
                    }
                    let date = |_| today + i64::from(rng.roll(0..30)).days();
                    spec.times.skipped = (0..rng.pick(&[0, 0, 4])).map(date).collect();
                }
            }
            specs.push(spec);
        }
        if takes_turns {
            let room = rng.roll(1..specs.len() as u32 - 1);
            let rules = file.policy.quotas.rules.get_mut(&API.parse().unwrap()).unwrap();
            (rules.per, rules.rolling, rules.min_gap) =
                ([(Unit::Day, room.into())].into(), Vec::new(), None);
        }
        file.specs = specs.into_iter().map(Rc::new).collect();
        file.resize_pool(rng);
        file
    }

    fn daily(&self, rng: &Rng) -> Beat {
        Beat::Daily { hour: rng.pick(&self.busy_hours), minute: rng.pick(&[0, 0, 1, 10, 30]) }
    }

    fn reschedule(&self, rng: &Rng, spec: &mut Spec) {
        let beat = |_| match rng.roll(0..10) {
            0 => Beat::Sundays { hour: rng.pick(&self.busy_hours) },
            1 | 2 => Beat::Window { hour: rng.pick(&self.busy_hours) },
            3 => Beat::Hours { every: rng.pick(&[2, 6, 8, 12]), minute: rng.pick(&[0, 30]) },
            _ => self.daily(rng),
        };
        let times = &mut spec.times;
        times.beats = (0..rng.pick(&[1, 1, 2])).map(beat).collect();
        times.beats.dedup();
        times.jitter = rng.pick(&[0, 0, 0, 2, 40]) * MINUTE;
        times.edition += 1;
    }

    fn add_gates(&self, rng: &Rng, spec: &mut Spec) {
        let (job, check) = (&mut spec.job, || Command::Shell("check".into()));
        job.once_per = rng.one_in(4).then_some(Unit::Day);
        change_manners(rng, job);
        job.needs.extend(rng.one_in(2).then(|| "https://example.com/".parse().unwrap()));
        job.wait_limit = rng.pick(&[0, 5, 30]) * MINUTE;
        job.only_if = rng.one_in(5).then(check);
        job.verify = rng.one_in(2).then(check);
        let pool = || Pool { name: "pool".parse().unwrap(), size: NonZeroU32::MIN };
        job.pool = (!rng.one_in(3)).then(pool);
        job.queue_limit = rng.one_in(3).then(|| rng.length(MINUTE, HOUR));
        job.quota.extend(rng.one_in(2).then(|| rng.pick(&[API, API, "api=2"]).parse().unwrap()));
        job.timeout = rng.one_in(2).then(|| rng.length(MINUTE, HOUR));
        job.retries = rng.pick(&[0, 0, 1, 3]);
        job.takes = rng.one_in(2).then(|| rng.pick(&[5, 20, 50]) * MINUTE);
        job.retry_delay = rng.length(10 * SECOND, 2 * HOUR);
        spec.quiet_hour = rng.one_in(6).then(|| rng.pick(&self.busy_hours));
    }

    fn change_all(&mut self, change: impl Fn(&mut Spec)) {
        self.specs.iter_mut().for_each(|spec| change(Rc::make_mut(spec)));
    }

    fn resize_pool(&mut self, rng: &Rng) {
        let size = NonZeroU32::new(rng.pick(&[1, 1, 2, 3])).unwrap();
        self.change_all(|spec| spec.job.pool.iter_mut().for_each(|pool| pool.size = size));
    }

    pub fn edit(&mut self, rng: &Rng) {
        let index = rng.roll(1..self.specs.len() as u32) as usize;
        let mut spec = (*self.specs[index]).clone();
        match rng.roll(0..5) {
            0 => return self.resize_pool(rng),
            _ if !spec.job.after.is_empty() => {}
            _ if !spec.is_listed => spec.is_listed = true,
            1 => (spec.is_listed, spec.times.edition) = (false, spec.times.edition + 1),
            _ if self.takes_turns => {}
            2 => change_manners(rng, &mut spec.job),
            _ if spec.job.cards.is_empty() => self.reschedule(rng, &mut spec),
            _ => {}
        }
        self.specs[index] = Rc::new(spec);
    }

    pub fn move_zone(&mut self, rng: &Rng) {
        let zone: Zone = rng.pick(&ZONES).parse().unwrap();
        self.change_all(|spec| spec.job.calendar.zone = zone.clone());
    }

    pub fn list_all(&mut self) {
        self.change_all(|spec| spec.is_listed = true);
    }

    pub fn zone(&self) -> &Zone {
        self.specs[0].job.zone()
    }

    pub fn spec(&self, name: &str) -> &Rc<Spec> {
        self.specs.iter().find(|spec| spec.job.name.as_str() == name).expect("no job is renamed")
    }

    /// The file as the daemon loads it: with windows placed, and quota kept for higher priority.
    /// Also says whether placement moved any job from its first choice.
    pub fn resolved(&self) -> (Policy, Vec<Job>, bool) {
        let listed = self.specs.iter().filter(|spec| spec.is_listed);
        let first_choices: Vec<Job> = listed.map(|spec| spec.resolved()).collect();
        let mut jobs = first_choices.clone();
        placement::place(&mut jobs, &[], self.zone());
        let has_moved = jobs != first_choices;
        (Policy { claims: Claims::new(&jobs, 0), ..self.policy.clone() }, jobs, has_moved)
    }

    /// The zone in which a quota's days turn.
    pub fn zone_of(&self, quota: &str) -> &jiff::tz::TimeZone {
        let rules = &self.policy.quotas.rules[&quota.parse().unwrap()];
        rules.timezone.as_ref().expect("each has its own").rules()
    }
}

fn change_manners(rng: &Rng, job: &mut Job) {
    job.priority = rng.pick(&[-1, 0, 0, 1, 2]);
    let within = CatchUp::Within(rng.length(10 * MINUTE, 12 * HOUR));
    job.catch_up = rng.pick(&[CatchUp::Always, CatchUp::Always, within, CatchUp::Never]);
    job.overlap = match job.once_per {
        Some(_) => Overlap::Queue,
        None => rng.pick(&[Overlap::Skip, Overlap::Queue, Overlap::Allow]),
    };
}

fn random_policy(rng: &Rng) -> Policy {
    let rules = |most: u32| {
        let limit = || u64::from(rng.roll(1..most + 1));
        let per_day = (!rng.one_in(3)).then(|| (Unit::Day, limit()));
        let rolling = || Rolling { limit: limit(), within: rng.pick(&[6 * HOUR, DAY]) };
        Rules {
            rolling: Vec::from_iter((per_day.is_none() || rng.one_in(4)).then(rolling)),
            per: per_day.into_iter().collect(),
            min_gap: rng.one_in(4).then(|| rng.length(MINUTE, HOUR)),
            timezone: rng.pick(&ZONES).parse().ok(),
            ..Rules::default()
        }
    };
    let rules = BTreeMap::from(
        [(API, 5), (SITE, 3)].map(|(name, most)| (name.parse().unwrap(), rules(most))),
    );
    Policy {
        quotas: Quotas { rules, ..Quotas::default() },
        audience: Audience { channels: vec!["command".into()], ..Audience::default() },
        keep: rng.pick(&[8, 3650, 3650]) * DAY,
        ..Policy::default()
    }
}
