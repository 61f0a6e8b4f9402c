//! Random jobs files, and random edits to them.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU32;
use std::rc::Rc;
use std::time::Duration;

use jiff::civil::Date;
use jiff::{Timestamp, ToSpan};
use offpeak_core::claims::Claims;
use offpeak_core::duration::{DAY, HOUR, MINUTE, SECOND};
use offpeak_core::job::{CatchUp, Command, Job, Overlap, Pool};
use offpeak_core::period::Unit;
use offpeak_core::placement;
use offpeak_core::policy::Policy;
use offpeak_core::quota::{Quotas, Rolling, Rules};
use offpeak_core::schedule::{QuietHours, SkipDates, Timing};
use offpeak_core::zone::Zone;

use crate::calendar::{self, Beat};
use crate::dice::Dice;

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
}

impl File {
    pub fn random(dice: &Dice, today: Date) -> Self {
        let zone: Zone = dice.pick(&ZONES).parse().unwrap();
        // Clocks change in the small hours.
        let busy_hours = [dice.roll(0..3) as i8, dice.roll(3..24) as i8];
        let mut file = Self { policy: random_policy(dice), specs: Vec::new(), busy_hours };
        let blank = |name: &str, beats| Spec {
            job: Job::new(name.parse().unwrap(), Command::Shell(name.into()), zone.clone()),
            times: Times { beats, jitter: Duration::ZERO, skipped: Vec::new(), edition: 0 },
            on_boot: false,
            quiet_hour: None,
            is_listed: true,
        };
        let is_crowded = dice.one_in(4);
        let mut specs = vec![blank(CANARY, vec![file.daily(dice)])];
        specs[0].job.overlap = Overlap::Allow;
        for number in 1..dice.roll(3..8) as usize {
            let mut spec = blank(&format!("job{number}"), Vec::new());
            file.add_gates(dice, &mut spec);
            match dice.roll(0..8) {
                0 | 1 => {
                    let leader = &mut specs[dice.roll(0..number as u32) as usize].job;
                    leader.followers.push(spec.job.name.clone());
                    (spec.job.after, spec.job.overlap) =
                        (Some(leader.name.clone()), Overlap::Queue);
                }
                2 | 3 => {
                    (spec.job.cards, spec.job.quota) = (SITE.parse().ok(), Vec::new());
                    spec.times.beats = vec![file.daily(dice)];
                }
                _ => {
                    spec.on_boot = dice.one_in(5);
                    file.reschedule(dice, &mut spec);
                    if is_crowded {
                        // One window for all, so that placement has to move them.
                        spec.times.beats = vec![Beat::Window { hour: busy_hours[1] }];
                    }
                    let date = |_| today + i64::from(dice.roll(0..30)).days();
                    spec.times.skipped = (0..dice.pick(&[0, 0, 4])).map(date).collect();
                }
            }
            specs.push(spec);
        }
        file.specs = specs.into_iter().map(Rc::new).collect();
        file.resize_pool(dice);
        file
    }

    fn daily(&self, dice: &Dice) -> Beat {
        Beat::Daily { hour: dice.pick(&self.busy_hours), minute: dice.pick(&[0, 0, 1, 10, 30]) }
    }

    fn reschedule(&self, dice: &Dice, spec: &mut Spec) {
        let beat = |_| match dice.roll(0..10) {
            0 => Beat::Sundays { hour: dice.pick(&self.busy_hours) },
            1 | 2 => Beat::Window { hour: dice.pick(&self.busy_hours) },
            3 => Beat::Hours { every: dice.pick(&[2, 6, 8, 12]), minute: dice.pick(&[0, 30]) },
            _ => self.daily(dice),
        };
        let times = &mut spec.times;
        times.beats = (0..dice.pick(&[1, 1, 2])).map(beat).collect();
        times.beats.dedup();
        times.jitter = dice.pick(&[0, 0, 0, 2, 40]) * MINUTE;
        times.edition += 1;
    }

    fn add_gates(&self, dice: &Dice, spec: &mut Spec) {
        let (job, check) = (&mut spec.job, || Command::Shell("check".into()));
        job.once_per = dice.one_in(4).then_some(Unit::Day);
        change_manners(dice, job);
        job.needs.extend(dice.one_in(2).then(|| "https://example.com/".parse().unwrap()));
        job.wait_limit = dice.pick(&[0, 5, 30]) * MINUTE;
        job.only_if = dice.one_in(5).then(check);
        job.verify = dice.one_in(2).then(check);
        let pool = || Pool { name: "pool".parse().unwrap(), size: NonZeroU32::MIN };
        job.pool = (!dice.one_in(3)).then(pool);
        job.queue_limit = dice.one_in(3).then(|| dice.length(MINUTE, HOUR));
        job.quota.extend(dice.one_in(2).then(|| dice.pick(&[API, API, "api=2"]).parse().unwrap()));
        job.timeout = dice.one_in(2).then(|| dice.length(MINUTE, HOUR));
        job.retries = dice.pick(&[0, 0, 1, 3]);
        job.takes = dice.one_in(2).then(|| dice.pick(&[5, 20, 50]) * MINUTE);
        job.retry_delay = dice.length(10 * SECOND, 2 * HOUR);
        spec.quiet_hour = dice.one_in(6).then(|| dice.pick(&self.busy_hours));
    }

    fn change_all(&mut self, change: impl Fn(&mut Spec)) {
        self.specs.iter_mut().for_each(|spec| change(Rc::make_mut(spec)));
    }

    fn resize_pool(&mut self, dice: &Dice) {
        let size = NonZeroU32::new(dice.pick(&[1, 1, 2, 3])).unwrap();
        self.change_all(|spec| spec.job.pool.iter_mut().for_each(|pool| pool.size = size));
    }

    pub fn edit(&mut self, dice: &Dice) {
        let index = dice.roll(1..self.specs.len() as u32) as usize;
        let mut spec = (*self.specs[index]).clone();
        match dice.roll(0..5) {
            0 => return self.resize_pool(dice),
            _ if spec.job.after.is_some() => {}
            _ if !spec.is_listed => spec.is_listed = true,
            1 => (spec.is_listed, spec.times.edition) = (false, spec.times.edition + 1),
            2 => change_manners(dice, &mut spec.job),
            _ if spec.job.cards.is_none() => self.reschedule(dice, &mut spec),
            _ => {}
        }
        self.specs[index] = Rc::new(spec);
    }

    pub fn move_zone(&mut self, dice: &Dice) {
        let zone: Zone = dice.pick(&ZONES).parse().unwrap();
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

fn change_manners(dice: &Dice, job: &mut Job) {
    job.priority = dice.pick(&[-1, 0, 0, 1, 2]);
    let within = CatchUp::Within(dice.length(10 * MINUTE, 12 * HOUR));
    job.catch_up = dice.pick(&[CatchUp::Always, CatchUp::Always, within, CatchUp::Never]);
    job.overlap = match job.once_per {
        Some(_) => Overlap::Queue,
        None => dice.pick(&[Overlap::Skip, Overlap::Queue, Overlap::Allow]),
    };
}

fn random_policy(dice: &Dice) -> Policy {
    let rules = |most: u32| {
        let limit = || u64::from(dice.roll(1..most + 1));
        let per_day = (!dice.one_in(3)).then(|| (Unit::Day, limit()));
        let rolling = || Rolling { limit: limit(), within: dice.pick(&[6 * HOUR, DAY]) };
        Rules {
            rolling: (per_day.is_none() || dice.one_in(4)).then(rolling),
            per: per_day.into_iter().collect(),
            min_gap: dice.one_in(4).then(|| dice.length(MINUTE, HOUR)),
            timezone: dice.pick(&ZONES).parse().ok(),
            ..Rules::default()
        }
    };
    let rules = BTreeMap::from(
        [(API, 5), (SITE, 3)].map(|(name, most)| (name.parse().unwrap(), rules(most))),
    );
    Policy {
        quotas: Quotas { rules, ..Quotas::default() },
        keep: dice.pick(&[8, 3650, 3650]) * DAY,
        ..Policy::default()
    }
}
