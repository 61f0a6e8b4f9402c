//! Plays the daemon and its supervisors through the days of a plan, on a virtual clock.

use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use jiff::{Timestamp, Unit};
use offpeak_core::model::cause::Reason;
use offpeak_core::model::clock::{after, before, between};
use offpeak_core::model::duration::{DAY, HOUR, SECOND};
use offpeak_core::model::error::Fault;
use offpeak_core::model::job::Job;
use offpeak_core::model::name::JobName;
use offpeak_core::model::period::Period;
use offpeak_core::model::process::{Exit, ProcessId};
use offpeak_core::model::run::{Origin, Outcome, Run};
use offpeak_core::model::schedule::Slot;
use offpeak_core::ports::records::Pause;
use offpeak_core::ports::transaction::PollIntervals;
use offpeak_playback::{Act, Call, Edge, Kind, Playback, Process, Script, World};
use offpeak_store::Store;

use super::input::TICK;
use super::slots::JobGroup;
use super::takeover::{self, Carried};
use super::{Outages, PlanInput, PlannedRun, cards};
use crate::base::failure::{Failure, Result};

/// Nothing is killed in a plan, so no process needs to poll.
const ROUNDS: PollIntervals = PollIntervals { waiter: DAY, idle: DAY };
/// In transactions. It is counted and not timed, so that every machine gives the same answer.
pub const MOST_WORK: u64 = 1_000_000;
/// A transaction costs as much again for each so many open runs, or jobs that quota is kept for.
const CROWD: u64 = 40;
/// How much is played between two counts of the open runs.
const STRETCH: Duration = DAY;
/// How long after the last day a run that still waits is followed. Quiet hours end within a week.
const LONGEST_TAIL: Duration = Duration::from_secs(8 * DAY.as_secs());

type Key = (JobName, Timestamp);
/// Each time that a slot began to wait for something else, or for nothing.
type Changes = Vec<(Timestamp, Option<Reason>)>;

/// Every command succeeds.
#[derive(Default)]
struct SucceedingJobs {
    work: Cell<u64>,
    open_runs: Cell<u64>,
    processes: Cell<u64>,
    most_work: u64,
    ranked_jobs: u64,
    waits: RefCell<BTreeMap<Key, Changes>>,
}

impl Script for SucceedingJobs {
    fn act(&self, call: &Call<'_>) -> Act {
        Act::succeeds(call.job.takes.filter(|_| call.kind == Kind::Job).unwrap_or_default())
    }

    fn began(&self, _: &World, _: &Process) {
        self.processes.update(|count| count + 1);
    }

    fn ended(&self, _: &World, _: &Process, _: &Exit) {
        self.processes.update(|count| count - 1);
    }

    /// A store that fails is the quickest way to stop everything.
    fn meddle(&self, _: &World, _: &ProcessId, edge: Edge) -> Option<Fault> {
        if edge == Edge::Committed {
            let crowd = self.open_runs.get().max(self.processes.get()) + self.ranked_jobs;
            self.work.update(|work| work + 1 + crowd / CROWD);
        }
        (self.work.get() > self.most_work).then_some(Fault::Unusable)
    }

    fn observe(&self, world: &World, _: &ProcessId, run: &Run) {
        let awaited = match run.outcome {
            Outcome::Pending => run.reason.filter(|reason| *reason != Reason::At),
            // If anything follows, it is another attempt.
            Outcome::Failed | Outcome::TimedOut => Some(Reason::Retry),
            _ => None,
        };
        let mut waits = self.waits.borrow_mut();
        let changes = waits.entry((run.job.clone(), run.slot)).or_default();
        if changes.last().is_none_or(|(_, last)| *last != awaited) {
            changes.push((world.now(), awaited));
        }
    }
}

struct Player<'a> {
    world: Playback,
    script: Rc<SucceedingJobs>,
    input: &'a PlanInput,
    outages: &'a Outages,
    is_online: bool,
    /// A wakeup has ended a sleep, and the daemon has not yet run.
    was_woken: bool,
    /// The real runs that it has taken over.
    carried: Vec<Carried<'a>>,
    /// What it has yet to do itself, the last first.
    events: Vec<(Timestamp, Event<'a>)>,
}

enum Event<'a> {
    Pause(&'a Pause),
    /// The end of the running run at this place in `carried`.
    End(usize),
    /// The end of a day of a quota whose cards a job takes.
    DayEnd,
}

/// Up to the present a group is played as planned. From there it is played afresh, from the store.
pub fn play<'a>(
    input: &'a PlanInput,
    outages: &'a Outages,
    groups: &[JobGroup<'a>],
    most_work: u64,
) -> Result<Vec<PlannedRun>> {
    let (mut runs, mut work) = (Vec::new(), 0);
    let Period { start, end } = input.span;
    let present = input.standing.at.unwrap_or(end);
    for group in groups {
        let mut coming = BTreeMap::new();
        if present < end {
            let mut player = Player::start(input, outages, group, present, (work, most_work))?;
            player.take_over(group)?;
            coming = player.play_until(end, group)?;
            work = player.script.work.get();
        }
        let is_past = |due: Timestamp| due < present || present == end;
        let past_slots =
            |slots: &[Slot]| slots.iter().filter(|it| is_past(it.due)).copied().collect();
        let past: JobGroup<'_> = group.iter().map(|(job, all)| (*job, past_slots(all))).collect();
        if start < present && past.iter().any(|(_, slots)| !slots.is_empty()) {
            let mut player = Player::start(input, outages, group, start, (work, most_work))?;
            let pauses = input.standing.pauses.iter();
            player.add_events(pauses.map(|pause| (pause.since, Event::Pause(pause))));
            // Only the store can say that a run is still to start, unless an outage is supposed.
            let is_over = |run: &PlannedRun| {
                is_past(run.due) && (run.start().is_none_or(is_past) || !outages.is_empty())
            };
            let mut planned = player.play_until(present, &past)?;
            drop_unwatched(input, &mut planned);
            for (key, run) in planned {
                runs.extend((is_over(&run) && !coming.contains_key(&key)).then_some(run));
            }
            work = player.script.work.get();
        }
        runs.extend(coming.into_values());
    }
    Ok(runs)
}

/// Takes out the runs, and their followers, that are known not to have gone as planned.
fn drop_unwatched(input: &PlanInput, runs: &mut BTreeMap<Key, PlannedRun>) {
    let was_unwatched = |run: &&PlannedRun| input.standing.was_unwatched(&run.job, run.due);
    let mut dropped: Vec<Key> =
        runs.values().filter(was_unwatched).map(|run| (run.job.clone(), run.slot)).collect();
    while let Some(key) = dropped.pop() {
        let followers = runs.remove(&key).and(input.job(&key.0)).map(|job| &job.followers);
        dropped.extend(followers.into_iter().flatten().map(|it| (it.name().clone(), key.1)));
    }
}

impl<'a> Player<'a> {
    /// The daemon starts just before `from`. `work` is what has been done, and the most that may be.
    fn start(
        input: &'a PlanInput,
        outages: &'a Outages,
        group: &JobGroup<'_>,
        from: Timestamp,
        (work, most_work): (u64, u64),
    ) -> Result<Self> {
        let ranked_jobs = group.iter().filter(|(job, _)| job.priority != 0).count() as u64;
        let script = Rc::new(SucceedingJobs {
            work: work.into(),
            most_work,
            ranked_jobs,
            ..SucceedingJobs::default()
        });
        let world = Playback::with_store(before(from, TICK), script.clone(), Store::in_memory)?;
        world.set_poll_intervals(ROUNDS);
        world.save(input.policy.clone(), group.iter().map(|(job, _)| (*job).clone()).collect());
        world.start_daemon();
        let (carried, events) = (Vec::new(), Vec::new());
        let mut player = Self {
            world,
            script,
            input,
            outages,
            is_online: true,
            was_woken: false,
            carried,
            events,
        };
        let span = Period { start: from, end: after(input.span.end, LONGEST_TAIL) };
        let day_ends = cards::day_ends(input, group, span).into_iter();
        player.add_events(day_ends.map(|at| (at, Event::DayEnd)));
        Ok(player)
    }

    fn take_over(&mut self, group: &JobGroup<'a>) -> Result<()> {
        let jobs = Vec::from_iter(group.iter().map(|(job, _)| *job));
        let carried = takeover::apply(&self.world, self.input, &jobs)?;
        for Carried { real, copy, .. } in &carried {
            let awaited = real.reason.filter(|reason| *reason != Reason::At);
            let first = vec![(copy.due, awaited.or(Some(Reason::CatchUp)))];
            self.script.waits.borrow_mut().insert((copy.job.clone(), copy.slot), first);
        }
        let ends = carried.iter().enumerate();
        self.add_events(ends.filter_map(|(place, run)| Some((run.end()?, Event::End(place)))));
        self.carried = carried;
        Ok(())
    }

    fn add_events(&mut self, events: impl Iterator<Item = (Timestamp, Event<'a>)>) {
        self.events.extend(events);
        self.events.sort_by_key(|(at, _)| Reverse(*at));
    }

    /// Plays on past `end`, until each slot before it has had its result.
    fn play_until(
        &mut self,
        end: Timestamp,
        group: &JobGroup<'_>,
    ) -> Result<BTreeMap<Key, PlannedRun>> {
        self.advance_to(before(end, TICK))?;
        let mut tail = SECOND;
        while tail < LONGEST_TAIL && !self.has_seen_all(group, end)? {
            self.advance_to(after(end, tail))?;
            tail += tail.min(6 * HOUR);
        }
        self.runs(group)
    }

    fn advance_to(&mut self, end: Timestamp) -> Result<()> {
        let (world, zone) = (&self.world, &self.input.zone);
        while world.now() < end {
            while let Some((_, event)) = self.events.pop_if(|(at, _)| *at <= world.now()) {
                world.transact(|txn| match event {
                    Event::Pause(pause) => Ok(txn.tx.set_pause(pause)?),
                    Event::End(place) => self.carried[place].succeed(txn),
                    Event::DayEnd => cards::end_waits(txn, self.input),
                })?;
            }
            // An outage is entered a tick early, so that a slot at its very start falls within it.
            let next = after(world.now(), TICK);
            let sleep = self.outages.sleep.around_or_after(next, zone);
            let sleeps_until = sleep.filter(|sleep| sleep.contains(next)).map(|sleep| sleep.end);
            if let Some(morning) = sleeps_until
                && !std::mem::take(&mut self.was_woken)
                && !world.is_kept_awake()
            {
                if !self.input.card_quotas.is_empty() {
                    world.transact(|txn| cards::end_waits(txn, self.input))?;
                }
                let wakeup = world.wakeup().filter(|at| *at < morning);
                world.sleep_for(between(world.now(), wakeup.unwrap_or(morning)));
                self.was_woken = wakeup.is_some();
                continue;
            }
            let offline = self.outages.offline.around_or_after(world.now(), zone);
            let offline_until =
                offline.filter(|outage| outage.start <= next).map(|outage| outage.end);
            if std::mem::replace(&mut self.is_online, offline_until.is_none()) != self.is_online {
                world.set_online(self.is_online);
            }
            let daemon_start = |outage: Period| before(outage.start, TICK);
            let sleep_edge = sleeps_until.or(sleep.map(daemon_start));
            let event = self.events.last().map(|(at, _)| *at);
            let edges = [sleep_edge, offline_until.or(offline.map(daemon_start)), event];
            let edges = edges.into_iter().flatten();
            let until = edges.fold(end.min(after(world.now(), STRETCH)), Timestamp::min);
            let run_until = |until| match sleeps_until {
                Some(_) => world.run_while_kept_awake(until),
                None => world.run_until(until),
            };
            // After a sleep, all that is owed becomes open at once.
            run_until(until.min(after(world.now(), self.input.policy.settle)));
            let open = world.transact(|txn| Ok(txn.tx.open_runs(None)?.len()))?;
            self.script.open_runs.set(open as u64);
            run_until(until);
            if self.script.work.get() > self.script.most_work {
                let when = zone.civil(world.now()).strftime("%Y-%m-%d %H:%M");
                let message =
                    format!("too many runs compete at once to be played as far as {when}");
                return Err(Failure::input(message).with_hint(
                    "give fewer --days; `offpeak check` names a pool or quota that is too small",
                ));
            }
        }
        Ok(())
    }

    /// Whether every slot before `end` has started or ended, and has led to all that it will.
    fn has_seen_all(&self, jobs: &JobGroup<'_>, end: Timestamp) -> Result<bool> {
        let is_paused_for_good = |run: &Run| {
            let mut pauses = self.input.standing.pauses.iter();
            matches!(run.reason, Some(Reason::Paused | Reason::Overlap))
                && !run.forced
                && pauses.any(|pause| pause.until.is_none() && pause.is_of(&run.job))
        };
        let may_lead_on = |run: &Run| {
            let job = self.input.job(&run.job);
            match run.outcome {
                Outcome::Pending => !is_paused_for_good(run),
                _ => job.is_some_and(|job| !job.followers.is_empty() || is_cut_short(job)),
            }
        };
        Ok(self.world.transact(|txn| {
            let open = txn.tx.open_runs(None)?;
            if open.iter().any(|run| run.slot < end && may_lead_on(run)) {
                return Ok(false);
            }
            for (job, slots) in jobs {
                let unclaimed = txn.tx.cursor(&job.name)?.and_then(|cursor| cursor.next_due());
                if unclaimed.zip(slots.last()).is_some_and(|(next, last)| next <= last.due) {
                    return Ok(false);
                }
            }
            Ok(true)
        })?)
    }

    /// One for each slot: its attempts, or its share of a stretch of misses.
    fn runs(&self, jobs: &JobGroup<'_>) -> Result<BTreeMap<Key, PlannedRun>> {
        let mut runs: BTreeMap<Key, PlannedRun> = BTreeMap::new();
        let (stretches, mut rows): (Vec<Run>, Vec<Run>) =
            self.world.history()?.into_iter().partition(|run| run.slots > 1);
        // A one-date schedule that has passed is missed at the start, which is not in the plan.
        rows.retain(|run| run.due >= self.input.daemon_start() || run.outcome != Outcome::Missed);
        rows.sort_by(|one, other| {
            (&one.job, one.slot, one.id).cmp(&(&other.job, other.slot, other.id))
        });
        for attempts in rows.chunk_by(|one, next| (&one.job, one.slot) == (&next.job, next.slot)) {
            let run = self.planned(attempts);
            runs.insert((run.job.clone(), run.slot), run);
        }
        for stretch in &stretches {
            let Ok(index) = jobs.binary_search_by(|(job, _)| job.name.cmp(&stretch.job)) else {
                continue;
            };
            let is_covered = |slot: &&Slot| (stretch.slot..=stretch.last_slot).contains(&slot.at);
            for slot in jobs[index].1.iter().filter(is_covered) {
                let missed = || PlannedRun {
                    slot: slot.at,
                    due: slot.due,
                    ..self.planned(std::slice::from_ref(stretch))
                };
                runs.entry((stretch.job.clone(), slot.at)).or_insert_with(missed);
            }
        }
        Ok(runs)
    }

    /// `attempts` are those of one slot, in order. There is at least one.
    fn planned(&self, attempts: &[Run]) -> PlannedRun {
        let (first, run) = (&attempts[0], &attempts[attempts.len() - 1]);
        let job = self.input.job(&run.job);
        let takes = job.and_then(|job| job.takes).unwrap_or_default();
        let mut started = attempts.iter().filter_map(|attempt| {
            let start = attempt.started_at?;
            let end = attempt.ended_at.unwrap_or_else(|| match job.is_some_and(|job| job.wake) {
                true => after(start, takes),
                false => self.awake_for(start, takes),
            });
            Some(without_ticks(start, end))
        });
        let running = started.next();
        let over = run.started_at.or(run.ended_at).unwrap_or(self.world.now());
        let waits = self.script.waits.borrow();
        let changes = waits.get(&(run.job.clone(), run.slot)).map_or(&[][..], Vec::as_slice);
        // Until a supervisor first sees it, a late run waits for the daemon to catch up.
        let unseen = (first.origin == Origin::CatchUp || running.is_some())
            .then_some((first.due, Some(Reason::CatchUp)));
        let changes: Changes = unseen.into_iter().chain(changes.iter().copied()).collect();
        let ends = changes.iter().skip(1).map(|(at, _)| *at).chain([over]);
        let waits = changes.iter().zip(ends).filter_map(|((start, reason), end)| {
            Some(((*reason)?, without_ticks(*start, end.min(over))))
        });
        PlannedRun {
            job: run.job.clone(),
            slot: run.slot,
            due: first.due,
            is_queued: first.origin == Origin::Queue,
            id: self.carried.iter().find(|it| it.copy.id == first.id).map(|it| it.real.id),
            running,
            reruns: started.collect(),
            outcome: if run.outcome == Outcome::Running { Outcome::Succeeded } else { run.outcome },
            reason: run.reason,
            detail: run
                .cause
                .clone()
                .map(|it| it.without_run_ids().to_string())
                .unwrap_or_default()
                .into(),
            short_quota: run.cause.as_ref().and_then(|it| it.short_quota().cloned()),
            waits: waits.filter(|(_, wait)| wait.start < wait.end).collect(),
        }
    }

    /// When the machine will have been awake for `length` since `start`. As in the playback, a
    /// sleep that begins at that very instant comes first.
    fn awake_for(&self, mut start: Timestamp, mut length: Duration) -> Timestamp {
        while let Some(sleep) = self.outages.sleep.around_or_after(start, &self.input.zone)
            && !length.is_zero()
            && sleep.start <= after(start, length)
        {
            length -= between(start, sleep.start);
            start = sleep.end;
        }
        after(start, length)
    }
}

/// An outage is entered a tick early, which would leave a run that waits for another "0s late".
fn without_ticks(start: Timestamp, end: Timestamp) -> Period {
    let [start, end] = [start, end].map(|at| at.round(Unit::Millisecond).unwrap_or(at));
    Period { start, end }
}

fn is_cut_short(job: &Job) -> bool {
    job.takes.zip(job.timeout).is_some_and(|(takes, timeout)| takes > timeout)
}
