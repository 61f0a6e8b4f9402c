//! One machine's story: weeks of faults and of things that people do, and then a calm.

mod people;
mod queueing;
mod retrying;

use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use offpeak_core::model::card::{CardView, State};
use offpeak_core::model::cause::{Cause, Reason};
use offpeak_core::model::duration::{DAY, HOUR, MINUTE, SECOND};
use offpeak_core::model::run::Outcome;
use offpeak_core::ports::transaction::PollIntervals;
use offpeak_playback::{Playback, Role, World};

use crate::Trace;
use crate::file::File;
use crate::record::{Record, Remains, Survey};
use crate::rng::Rng;
use crate::stage::Stage;

pub const SOUND_STORE: &str = "nothing meddles with what a person types";

/// Not quite six hours, so that a survey does not fall on the instant at which a rolling quota opens.
const BETWEEN_SURVEYS: Duration = Duration::from_millis(21_803_017);

const RARE_POLLS: PollIntervals =
    PollIntervals { waiter: Duration::from_mins(10), idle: Duration::from_hours(6) };

pub fn live(seed: u64, trace: Option<Trace>) -> (Record, Remains) {
    let rng = Rng::new(seed);
    let now = "2027-01-01T00:00Z".parse::<Timestamp>().unwrap() + rng.roll(0..730 * 24) * HOUR;
    // Not left to chance, so that any 20 seeds in a row have turns under a right clock.
    let (takes_turns, may_have_wild_clock) = (seed.is_multiple_of(10), !seed.is_multiple_of(20));
    let file = File::random(&rng, jiff::tz::TimeZone::UTC.to_datetime(now).date(), takes_turns);
    let stage = Rc::new(Stage::new(rng, now, trace));
    let world = Playback::with_store(now, stage.clone(), |clock| stage.power.open(clock)).unwrap();
    let rng = &stage.rng;
    let mut story = Story {
        world: &world,
        stage: &stage,
        rng,
        file,
        skew: SignedDuration::ZERO,
        has_wild_clock: may_have_wild_clock && rng.one_in(2),
    };
    // Looking as often as the real processes do is slow, so few stories do, and they are short.
    let is_close_up = rng.one_in(40);
    if is_close_up {
        world.set_poll_intervals(PollIntervals::USUAL);
    }
    let is_fleet = !is_close_up && rng.one_in(10);
    if is_fleet || !is_close_up && !rng.one_in(16) {
        world.set_poll_intervals(RARE_POLLS);
    }
    if is_fleet {
        stage.record.borrow_mut().has_two_hosts = true;
        world.add_host("other".parse().unwrap());
        stage.meet("stories with two hosts on one store");
    }
    story.save();
    let days = if is_close_up { 2 } else { rng.roll(if is_fleet { 5..15 } else { 10..40 }) };
    let length = days * DAY;
    while story.lived() < length {
        story.pass_time();
        story.happen();
    }
    story.calm_down();
    story.finish()
}

struct Story<'a> {
    world: &'a World,
    stage: &'a Stage,
    rng: &'a Rng,
    file: File,
    /// How far the clock is ahead of the truth.
    skew: SignedDuration,
    has_wild_clock: bool,
}

impl Story<'_> {
    fn lived(&self) -> Duration {
        self.stage.record.borrow().tally.lived + self.world.elapsed()
    }

    fn fault(&self, kind: &'static str) {
        self.stage.fault(self.world, kind, format_args!(""));
    }

    fn save(&self) {
        let (record, file) = (&self.stage.record, Rc::new(self.file.clone()));
        if record.borrow().files.is_empty() {
            self.stage.say(self.world, format_args!("{:?}", file.policy));
        }
        for (index, spec) in file.specs.iter().enumerate() {
            let old = record.borrow().files.last().map(|old| old.specs[index].clone());
            if !old.is_some_and(|old| Rc::ptr_eq(&old, spec)) {
                self.stage.say(self.world, format_args!("saved {spec}"));
            }
        }
        self.stage.watch.borrow_mut().saved(&mut record.borrow_mut(), file, self.world.now());
        let (policy, jobs, has_moved) = self.file.resolved();
        if has_moved {
            self.stage.meet("files in which placement moved a job");
        }
        self.world.save(policy, jobs);
    }

    fn run_for(&self, length: Duration) {
        self.world.run_for(Duration::ZERO);
        if self.world.daemon().is_some() {
            self.stage.watch.borrow_mut().begin_lull(self.world.now());
        }
        let mut left = length;
        while !left.is_zero() {
            let (began, step) = (self.world.elapsed(), left.min(BETWEEN_SURVEYS));
            self.world.run_for(step);
            left -= step;
            self.survey(began);
        }
    }

    /// Notes the open runs, if the daemons have been left in peace for long enough `since` then.
    fn survey(&self, since: Duration) {
        let (world, at) = (self.world, self.stage.moment(self.world));
        let is_quiet = since.max(self.stage.disturbed_at.get()) + Survey::QUIET <= at.awake;
        let has_daemons = (0..world.hosts()).all(|host| world.daemon_on(host).is_some());
        if is_quiet && has_daemons && at.clock_is_sane() {
            let open = world.transact(|txn| Ok(txn.tx.open_runs(None)?)).expect(SOUND_STORE);
            let record = &mut *self.stage.record.borrow_mut();
            let (file, starts) = (record.file().clone(), record.starts.len());
            record.surveys.push(Survey { at, file, is_online: world.is_online(), starts, open });
        }
    }

    /// Goes on to a moment at which something is likely to be under way.
    fn pass_time(&self) {
        let rng = self.rng;
        if !rng.one_in(6) {
            self.world.start_daemon();
        }
        let is_busy = self.world.processes().iter().any(|process| process.role != Role::Daemon);
        let hour = self.file.zone().civil(self.world.now());
        let minutes = (i32::from(rng.pick(&self.file.busy_hours) - hour.hour()) * 60
            - i32::from(hour.minute())
            - 1)
        .rem_euclid(24 * 60);
        self.run_for(match rng.roll(0..4) {
            0 => rng.length(SECOND, 6 * HOUR),
            1 | 2 if is_busy => rng.length(SECOND / 10, HOUR),
            _ => minutes as u32 * MINUTE + rng.length(10 * SECOND, HOUR),
        });
    }

    fn happen(&mut self) {
        let (rng, world) = (self.rng, self.world);
        if !self.stage.watch.borrow().clock_is_sane() && rng.one_in(3) {
            self.leap(SignedDuration::ZERO);
        }
        if rng.one_in(2) {
            world.set_online(true);
        }
        if rng.one_in(2) {
            self.book_card();
        }
        if rng.one_in(4) {
            self.change_card();
        }
        if rng.one_in(5) {
            self.queue();
        }
        if rng.one_in(5) {
            self.retry();
        }
        match rng.roll(0..26) {
            0..3 => self.stage.sleep(world, rng.length(3 * SECOND, 3 * DAY)),
            3 => self.close_lid(),
            4 => self.stage.cut_power(world),
            5 => self.reboot(),
            // Hosts that share a store go by its clock.
            6 | 7 if world.hosts() > 1 => {
                self.fault("crash of one host");
                self.stage.kill_with(|| world.crash(rng.roll(0..2) as usize));
            }
            6 | 7 => self.set_clock(),
            8 => {
                self.fault("zone move");
                self.file.move_zone(rng);
                self.save();
            }
            9..12 => {
                self.fault("edit");
                self.file.edit(rng);
                self.save();
            }
            12..15 => {
                self.fault("outage");
                world.set_online(false);
            }
            15..19 => self.signal(),
            19..22 => self.call(),
            22 => self.pause(),
            23 => self.stop(),
            24 => self.hold(),
            _ => self.lift(),
        }
    }

    /// A closed Mac wakes for some seconds at a time.
    fn close_lid(&self) {
        for _ in 0..self.rng.roll(1..6) {
            self.stage.sleep(self.world, self.rng.length(5 * MINUTE, 3 * HOUR));
            self.fault("short wake");
            self.world.run_for(self.rng.length(SECOND, 45 * SECOND));
        }
        self.stage.sleep(self.world, self.rng.length(5 * MINUTE, 3 * HOUR));
    }

    fn reboot(&self) {
        self.fault("reboot");
        self.world.processes().iter().for_each(|process| self.world.terminate(&process.id));
        self.world.run_for(5 * SECOND);
        let off = self.rng.length(20 * SECOND, 12 * HOUR);
        self.stage.power.cut(0);
        self.stage.record.borrow_mut().tally.lived += off;
        self.stage.kill_with(|| self.world.reboot_after(off));
    }

    fn set_clock(&mut self) {
        let rng = self.rng;
        if !self.stage.watch.borrow().clock_is_sane() {
            return;
        }
        if self.has_wild_clock && rng.one_in(2) {
            let days = rng.pick(&[-57 * 365, -2 * 365, -20, -4, 3, 20, 200, 71 * 365]);
            return self.leap(SignedDuration::from_hours(days * 24 + i64::from(rng.roll(0..24))));
        }
        let size = SignedDuration::try_from(rng.length(SECOND, 10 * HOUR)).unwrap();
        self.step(rng.pick(&[size, -size, SignedDuration::ZERO]));
    }

    fn step(&mut self, skew: SignedDuration) {
        let (from, to) = (self.world.now(), self.world.now() - self.skew + skew);
        let kind = if to < from { "clock step back" } else { "clock step forward" };
        self.stage.fault(self.world, kind, format_args!("to {to}"));
        self.note_pruning();
        self.stage.watch.borrow_mut().stepped(&mut self.stage.record.borrow_mut(), from, to);
        self.show(to, skew);
    }

    fn leap(&mut self, skew: SignedDuration) {
        let (from, to) = (self.world.now(), self.world.now() - self.skew + skew);
        self.stage.fault(self.world, "clock leap", format_args!("to {to}"));
        self.note_pruning();
        self.stage.watch.borrow_mut().leapt(&mut self.stage.record.borrow_mut(), from, to, skew);
        self.show(to, skew);
        if skew.is_zero() {
            self.list_cards();
        }
    }

    fn show(&mut self, time: Timestamp, skew: SignedDuration) {
        self.skew = skew;
        let steps = self.stage.moment(self.world).steps;
        self.stage.record.borrow_mut().clock_settings.push((steps, time));
        self.world.set_clock(time);
    }

    fn note_pruning(&self) {
        let (record, now) = (&mut *self.stage.record.borrow_mut(), self.world.now());
        let (keep, watch) = (self.file.policy.keep, self.stage.watch.borrow());
        // A clock that is over a month ahead must prune nothing in its first week, unless a wrong
        // clock has left runs on the way there.
        let is_on_the_way =
            |wrong: &Range<Timestamp>| now - self.skew < wrong.end && wrong.start < now;
        let is_doubted = self.skew > SignedDuration::from_hours(24 * 32)
            && now < watch.wrong_since() + 6 * DAY
            && !record.wrong_times.iter().any(is_on_the_way);
        if !is_doubted {
            record.pruned_through = record.pruned_through.max(now - keep);
        }
    }

    fn signal(&self) {
        let processes = self.world.processes();
        if processes.is_empty() {
            return;
        }
        let process = self.rng.pick(&processes);
        let target = format_args!("[{}]", process.id.pid);
        if matches!(process.role, Role::Command(_)) || !self.rng.one_in(3) {
            self.stage.fault(self.world, "KILL", target);
            self.stage.kill_with(|| self.world.kill(&process.id));
        } else {
            self.stage.fault(self.world, "TERM", target);
            self.world.terminate(&process.id);
        }
    }

    fn calm_down(&mut self) {
        let world = self.world;
        if !self.stage.watch.borrow().clock_is_sane() {
            self.leap(SignedDuration::ZERO);
        }
        self.stage.watch.borrow_mut().end_lull(&mut self.stage.record.borrow_mut(), world.now());
        self.stage.say(world, format_args!("the faults stop"));
        self.stage.meddles_one_in.set(None);
        // Owed runs may wait through all of the calm, and to look at them each second would be slow.
        world.set_poll_intervals(RARE_POLLS);
        self.file.list_all();
        self.save();
        world.set_online(true);
        self.lift();
        self.list_cards();
        // One that has been told to stop does so first.
        world.run_for(SECOND);
        world.start_daemon();
        self.stage.record.borrow_mut().calm_from = world.now() + 2 * DAY;
        self.run_for(5 * DAY);
        if self.file.takes_turns && self.stage.record.borrow().wrong_times.is_empty() {
            self.stage.meet("stories with calm weeks of taking turns");
            self.run_for(12 * DAY);
        }
        let can_verify =
            self.file.specs.iter().any(|it| !it.job.cards.is_empty() && it.job.verify.is_some());
        let is_owed = |it: &CardView| {
            it.card.state == State::Queued || it.card.state == State::Unknown && can_verify
        };
        let mut owed = self.cards().iter().filter(|card| is_owed(card)).count();
        // For as long as the cards make headway, or have dates that are still to come.
        for _ in 0..20 {
            if owed == 0 {
                break;
            }
            let today = self.today();
            let is_ahead = self.cards().iter().any(|it| is_owed(it) && it.card.date > today);
            self.run_for(4 * DAY);
            let left = self.cards().iter().filter(|card| is_owed(card)).count();
            owed = if left < owed || is_ahead { left } else { 0 };
        }
        // So that the story does not end just as owed runs get their room.
        let starts = || self.stage.record.borrow().starts.len();
        for _ in 0..10 {
            let before = starts();
            world.run_for(MINUTE + SECOND / 7);
            if starts() == before && world.processes().iter().all(|it| it.role == Role::Daemon) {
                break;
            }
        }
    }

    fn finish(self) -> (Record, Remains) {
        let now = self.world.now();
        self.note_pruning();
        let history = self.world.history().expect(SOUND_STORE);
        for run in &history {
            let (id, slot, attempt, origin) = (run.id, run.slot, run.attempt, run.origin);
            let row = format_args!("row {id} ({slot} #{attempt}, {origin}) {}", run.sentence());
            self.stage.say(self.world, row);
            let is_leader = !self.file.spec(run.job.as_str()).job.followers.is_empty();
            if is_leader && (run.outcome, run.reason) == (Outcome::Succeeded, Some(Reason::Verify))
            {
                self.stage.meet("leaders whose success a later verify found");
            }
            if let Some(follows) = run.follows.as_ref().filter(|_| run.started_at.is_some()) {
                if !follows.earlier.is_empty() {
                    self.stage.meet("runs of joins");
                }
                if follows.is_taken_over {
                    self.stage.meet("followers that a call took over");
                }
            }
            if run.follows_a_hold() && run.outcome == Outcome::Succeeded {
                self.stage.meet("runs that succeeded after their own hold");
            }
            match run.cause {
                Some(Cause::Reserved { .. }) => {
                    self.stage.meet("runs that gave way to a higher priority");
                }
                Some(Cause::OthersTurn { .. }) => self.stage.meet("runs that gave way to an equal"),
                Some(Cause::GaveUp { after, .. }) if after >= 7 * DAY => {
                    self.stage.meet("runs that gave up after 7 days");
                }
                _ => {}
            }
        }
        let notices = self.stage.power.notices();
        notices.iter().for_each(|notice| self.stage.say(self.world, format_args!("{notice:?}")));
        let remains = Remains { now, history, notices, cards: self.cards() };
        let lived = self.lived();
        let mut record = self.stage.record.take();
        let mut watch = self.stage.watch.borrow_mut();
        watch.end_lull(&mut record, now);
        watch.close_all(&mut record, now);
        let tally = &mut record.tally;
        (tally.seeds, tally.lived, tally.awake) = (1, lived, self.world.elapsed());
        tally.starts = record.starts.len() as u64;
        tally.posts = record.cards.values().map(|card| u64::from(card.posts)).sum();
        (record, remains)
    }
}
