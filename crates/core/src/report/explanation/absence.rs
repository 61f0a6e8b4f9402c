//! Why there is no run at a time.

use std::ops::Range;

use jiff::Timestamp;

use super::{TICK, with_standing};
use crate::model::cause::Reason;
use crate::model::clock::{before, between};
use crate::model::cursor::Cursor;
use crate::model::duration::{HOUR, exact, rough};
use crate::model::error::CoreResult;
use crate::model::error::StoreResult;
use crate::model::job::{CatchUp, Job};
use crate::model::name::JobName;
use crate::model::run::Run;
use crate::model::schedule::{SkipDates, Slot, Timing};
use crate::ports::records::{Filter, Pause};
use crate::ports::transaction::Transaction;
use crate::report::overview::schedule_of;
use crate::report::watch::Gap;
use crate::report::{Cause, DaemonHistory, Explanation, Scene, When, next_step, story, word};
use crate::run::gates::NextStarts;
use crate::run::limits;

/// A cause, the words for it, and what to do.
struct Finding(Cause, String, Option<String>);

struct Inquiry<'a, 't> {
    txn: &'a mut Transaction<'t>,
    scene: &'a Scene<'a>,
    name: &'a JobName,
    job: Option<&'a Job>,
    span: &'a Range<Timestamp>,
    cursor: Option<Cursor>,
    pauses: Vec<Pause>,
    watch: DaemonHistory,
    context: Vec<String>,
    related: Vec<Run>,
}

pub fn explain(
    txn: &mut Transaction<'_>,
    scene: &Scene<'_>,
    name: &JobName,
    span: &Range<Timestamp>,
    when: &When,
) -> CoreResult<Explanation> {
    let through = Some(span.start);
    let mut inquiry = Inquiry {
        job: scene.job(name),
        cursor: txn.tx.cursor(name)?,
        pauses: txn.tx.pauses()?,
        watch: DaemonHistory::read(txn, scene.has_daemon)?,
        context: Vec::new(),
        related: Vec::from_iter(txn.tx.latest_run(Filter { through, ..Filter::job(name) })?),
        txn,
        scene,
        name,
        span,
    };
    let timings: Vec<Timing> = match (inquiry.job, &inquiry.cursor) {
        (Some(job), _) => job.timings.clone(),
        (None, cursor) => cursor.iter().flat_map(Cursor::timings).cloned().collect(),
    };
    let slot = slot_during(&timings, span);
    let Finding(cause, words, next_step) = match slot {
        Some(slot) if slot.due > inquiry.txn.now => inquiry.coming(slot),
        Some(slot) => {
            let would_start = |job| NextStarts::would_start(inquiry.txn, job, slot);
            let would_start = inquiry.job.map_or(Ok(true), would_start)?;
            inquiry.unrecorded(slot, would_start)
        }
        None => inquiry.no_slot(&timings, when)?,
    };
    let Inquiry { txn, job, pauses, mut context, related, .. } = inquiry;
    if let Some(job) = job.filter(|_| cause == Cause::OtherHost) {
        let theirs = txn.tx.hosts()?.into_iter().filter(|host| job.runs_on(&host.name));
        context.extend(theirs.map(|host| {
            let time = scene.zone.brief(host.heard_at, txn.now);
            format!("{} was last heard from at {time}", host.name)
        }));
    }
    let explanation = Explanation {
        job: name.clone(),
        now: txn.now,
        subject: Err(cause),
        slot,
        summary: format!("{name} {words}"),
        story: Vec::new(),
        context,
        next_step,
        related,
        next_start: job.map_or(Ok(None), |job| NextStarts::new(&pauses).of(txn, job))?,
    };
    let reason = (cause == Cause::Paused).then_some(Reason::Paused);
    Ok(with_standing(txn, explanation, scene, &pauses, reason)?)
}

/// The last slot that opens or falls due in `span`, or that is open and not yet due at its start.
fn slot_during(timings: &[Timing], span: &Range<Timestamp>) -> Option<Slot> {
    let slots = timings.iter().filter_map(|timing| timing.last_slot_by(before(span.end, TICK)));
    slots.filter(|slot| slot.due >= span.start).max()
}

impl Inquiry<'_, '_> {
    fn time(&self, instant: Timestamp) -> String {
        self.scene.zone.brief(instant, self.txn.now)
    }

    /// `at 06:30`, or `on 2026-09-02`.
    fn asked(&self) -> String {
        match between(self.span.start, self.span.end) > HOUR {
            true => format!("on {}", self.scene.zone.date(self.span.start)),
            false => format!("at {}", self.time(self.span.start)),
        }
    }

    fn pause_at(&self, instant: Timestamp) -> Option<Finding> {
        let pause = self.pauses.iter().find(|pause| {
            pause.since <= instant && pause.covers(self.name, instant.max(self.txn.now))
        })?;
        let until = pause.until.map(|until| format!(", until {}", self.time(until)));
        let words = format!(
            "is paused since {}{}, so its {} slot is skipped",
            self.time(pause.since),
            until.unwrap_or_default(),
            self.time(instant)
        );
        let whom = pause.job.as_ref().map(|job| format!(" {}", word(job.as_str())));
        let step = format!("`offpeak resume{}` lifts the pause", whom.unwrap_or_default());
        Some(Finding(Cause::Paused, words, Some(step)))
    }

    fn elsewhere(&self) -> Option<Finding> {
        let me = self.txn.me();
        let job = self.job.filter(|job| !job.runs_on(&me.host))?;
        let hosts: Vec<&str> = job.hosts.iter().map(|host| host.as_str()).collect();
        let words = format!("runs only on {}, and this host is {}", hosts.join(" or "), me.host);
        let step = match me.shares_store {
            true => "no such host has taken up the slot: run `offpeak doctor` there",
            false => "ask there, or check `hosts` and OFFPEAK_HOST",
        };
        Some(Finding(Cause::OtherHost, words, Some(step.into())))
    }

    fn coming(&mut self, slot: Slot) -> Finding {
        let elsewhere = self.elsewhere().filter(|_| !self.txn.me().shares_store);
        if let Some(finding) = elsewhere.or_else(|| self.pause_at(slot.due)) {
            return finding;
        }
        if let Some(end) = self.job.and_then(|job| job.quiet_hours.ends(slot.due, job.zone())) {
            self.context.push(format!("it will wait for quiet hours to end at {}", self.time(end)));
        }
        let (time, wait) = (self.time(slot.due), rough(between(self.txn.now, slot.due)));
        let step =
            format!("`offpeak run {} --dry-run` tries its gates now", word(self.name.as_str()));
        let words = format!("is not due yet: its time is {time}, in {wait}");
        Finding(Cause::NotDueYet, words, self.scene.has_daemon.then_some(step))
    }

    /// The slot has passed, and has no row.
    fn unrecorded(&mut self, slot: Slot, would_start: bool) -> Finding {
        let (now, time) = (self.txn.now, self.time(slot.due));
        if let Some(finding) = self.elsewhere() {
            return finding;
        }
        let not_run = |cause, why: String, step: Option<&str>| {
            Finding(cause, format!("did not run at {time}: {why}"), step.map(Into::into))
        };
        let Some(cursor) = &self.cursor else {
            let why = match self.watch.has_ever_run() {
                true => "no daemon has run since the job was added",
                false => "no daemon has ever run with this store",
            };
            return not_run(Cause::NoDaemon, why.into(), Some(next_step::START_DAEMON));
        };
        let has_it =
            |timing: &Timing| timing.last_slot_by(slot.at).is_some_and(|it| it.at == slot.at);
        if cursor.since() < slot.due && !self.watch.is_alive && !cursor.timings().any(has_it) {
            let owed = cursor.latest_unclaimed(now).map(|old| self.time(old.due));
            self.context
                .extend(owed.map(|old| format!("the old schedule's {old} slot has no row yet")));
            let why = "no daemon has read this schedule, and a new one has no past".into();
            return not_run(Cause::NoDaemon, why, Some(next_step::START_DAEMON));
        }
        if cursor.next_due().is_none_or(|owed| slot.due < owed) {
            return self.forgotten().filter(|_| cursor.since() < slot.due).unwrap_or_else(|| {
                let why = format!(
                    "the daemon has had this schedule only since {}, and a new one has no past",
                    self.time(cursor.since())
                );
                let step = format!("`offpeak run {}` runs it now", word(self.name.as_str()));
                not_run(Cause::NewJob, why, Some(&step))
            });
        }
        if let Some(finding) = self.pause_at(slot.due) {
            return finding;
        }
        let catch_up = self.job.map_or(CatchUp::Always, |job| job.catch_up);
        let is_latest = cursor
            .timings()
            .filter_map(|timing| timing.last_due_by(now))
            .all(|last| last.due <= slot.due);
        self.context.push(match limits::too_late(catch_up, between(slot.due, now)) {
            _ if !is_latest => "it will be recorded as missed, since a newer slot is due".into(),
            Some(why) => format!("it will be recorded as missed: {why}"),
            None if would_start => "it is still owed, and will be caught up".into(),
            None => "it will be recorded as skipped; `offpeak plan` says why".into(),
        });
        match (self.watch.gap(slot.due, self.scene.zone, now), self.watch.is_alive) {
            (Some(Gap::Asleep(why)), true) => {
                let settle = exact(self.txn.policy.settle);
                self.context.push(format!("nothing starts until it has been awake for {settle}"));
                not_run(Cause::Asleep, why, None)
            }
            (gap, false) => {
                let why = gap.map_or("the daemon is not running".into(), Gap::into_words);
                not_run(Cause::NoDaemon, why, Some(next_step::START_DAEMON))
            }
            (_, true) => {
                let is_stuck = between(slot.due, now) > limits::ON_TIME;
                let why = "the daemon is alive, but has not taken the slot up".into();
                not_run(Cause::Unclaimed, why, is_stuck.then_some(next_step::RESTART_DAEMON))
            }
        }
    }

    fn forgotten(&self) -> Option<Finding> {
        let keep = self.txn.policy.keep;
        let words = format!("has no record {}: history is kept for {}", self.asked(), exact(keep));
        let step = "raise `keep` to remember more".into();
        (between(self.span.start, self.txn.now) > keep).then_some(Finding(
            Cause::Pruned,
            words,
            Some(step),
        ))
    }

    /// A follower has no run, so its leaders are in question: first those that it still waits for.
    fn not_led(&mut self, job: &Job, not_run: &str) -> StoreResult<Finding> {
        const MOST_LEADERS: usize = 6;
        let awaited = job.after.without(&self.txn.tx.join_marks(&job.name)?);
        let mut leaders = Vec::from_iter(job.after.iter());
        leaders.sort_by_key(|leader| !awaited.contains(leader));
        for &leader in leaders.iter().take(MOST_LEADERS) {
            let through = Some(self.span.end);
            let last = self.txn.tx.latest_run(Filter { through, ..Filter::job(leader) })?;
            self.context.push(match last {
                Some(run) => {
                    let summary = story::summary(&run, self.txn.now);
                    format!("{leader}, due at {}, {summary}", self.time(run.due))
                }
                None => format!("{leader} had not run"),
            });
        }
        let words = match job.after.is_join() {
            true => format!("{not_run}: it runs once each of {} has succeeded", job.after),
            false => format!("{not_run}: it runs once for each success of {}", job.after),
        };
        let step = leaders.first().map(|it| format!("`offpeak why {}`", word(it.as_str())));
        Ok(Finding(Cause::After, words, step))
    }

    fn no_slot(&mut self, timings: &[Timing], when: &When) -> StoreResult<Finding> {
        let asked = self.asked();
        let unskipped: Vec<Timing> = timings
            .iter()
            .map(|timing| timing.clone().with_skip_dates(SkipDates::default()))
            .collect();
        if let Some(slot) = slot_during(&unskipped, self.span) {
            let date = unskipped[0].job_zone().date(slot.at);
            let step = "to run on that date, take it out of `skip_dates`".into();
            let words = format!("has no slot {asked}: {date} is in skip_dates");
            return Ok(Finding(Cause::SkipDate, words, Some(step)));
        }
        if let Some(finding) = self.forgotten() {
            return Ok(finding);
        }
        let not_run = match when {
            When::Latest => "has never run".into(),
            When::During(_) => format!("did not run {asked}"),
        };
        if let Some(job) = self.job.filter(|job| !job.after.is_empty()) {
            return self.not_led(job, &not_run);
        }
        if timings.is_empty() {
            let gap = self.watch.gap(self.span.start, self.scene.zone, self.txn.now);
            self.context
                .extend(gap.filter(|gap| matches!(gap, Gap::Asleep(_))).map(Gap::into_words));
            let words = format!("{not_run}: it has no schedule, and nothing called `offpeak run`");
            let step = "look at whatever calls it, such as cron or launchd, which start nothing \
                        while the machine is off; or give it a `schedule`";
            return Ok(Finding(Cause::NotCalled, words, Some(step.into())));
        }
        let written = self.job.map_or_else(
            || timings.iter().map(|timing| timing.schedule().to_string()).collect(),
            schedule_of,
        );
        let (start, end) = (self.span.start, before(self.span.end, TICK));
        let earlier = timings.iter().filter_map(|timing| timing.last_due_by(start));
        let later = timings.iter().filter_map(|timing| timing.first_due_after(end));
        let nearest = [earlier.map(|slot| slot.due).max(), later.map(|slot| slot.due).min()];
        let nearest: Vec<String> =
            nearest.into_iter().flatten().map(|due| self.time(due)).collect();
        if !nearest.is_empty() {
            self.context.push(format!("its nearest times are {}", nearest.join(" and ")));
        }
        if let Some(since) = self.cursor.as_ref().map(Cursor::since).filter(|since| *since > end) {
            self.context.push(format!("it has had this schedule only since {}", self.time(since)));
        }
        let words = format!("has no slot {asked}: its schedule is `{}`", written.join("`, `"));
        Ok(Finding(Cause::NoSlot, words, None))
    }
}
