//! The daemon's one decision, made again at every wake: which runs need a supervisor now, and when
//! to look next.

mod attendance;

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;

use super::agenda::{Absence, Agenda, Standing};
use crate::clock::{Awake, Reading, before, between};
use crate::duration::{MINUTE, SECOND, rough};
use crate::job::Job;
use crate::name::JobName;
use crate::policy::Policy;
use crate::process::ProcessId;
use crate::quota::QuotaResult;
use crate::records::EventKind;
use crate::run::gates::{self, is_from_a_wrong_clock};
use crate::run::{Origin, Outcome, Reason, Run, RunId, control, recovery};
use crate::store::Lock;
use crate::turn::{Machine, Turn, take_turn};

/// The most jobs that one transaction locks.
const BATCH: usize = 500;

/// What the daemon does after one look.
#[derive(Debug, Default)]
pub struct Tick {
    /// Start a supervisor for each, in this order.
    pub dispatch: Vec<(RunId, JobName)>,
    /// End these jobs: they have no supervisor, and are past their timeout.
    pub overdue: Vec<ProcessId>,
    pub news: Vec<String>,
    /// When to look again, unless something happens sooner.
    pub wake_at: Awake,
}

/// A run for which a supervisor has been started.
struct Dispatched {
    has_exited: bool,
    times: u32,
    at: Awake,
}

pub struct Dispatcher {
    policy: Policy,
    jobs: BTreeMap<JobName, Standing>,
    dispatched: HashMap<RunId, Dispatched>,
    absence: Absence,
    last_seen: Reading,
    /// The store's latest time so far, by which a clock that went far back is noticed.
    latest: Timestamp,
    /// Since when it has been at work with no long sleep, and no jump of the clock.
    watching_since: Option<Timestamp>,
    settled_at: Awake,
    next_paced_at: Awake,
    next_sweep_at: Awake,
    news: Vec<String>,
}

impl Dispatcher {
    pub fn start(machine: &dyn Machine, policy: Policy, jobs: &[Job]) -> QuotaResult<Self> {
        let now = machine.reading();
        let mut dispatcher = Self {
            policy: Policy::default(),
            jobs: BTreeMap::new(),
            dispatched: HashMap::new(),
            absence: Absence::NotRunning,
            last_seen: now,
            latest: Timestamp::MIN,
            watching_since: None,
            settled_at: now.awake,
            next_paced_at: now.awake,
            next_sweep_at: now.awake,
            news: Vec::new(),
        };
        dispatcher.load(machine, policy, jobs, EventKind::Started)?;
        Ok(dispatcher)
    }

    /// Takes in an edited file, or the same file in a new zone.
    pub fn reload(
        &mut self,
        machine: &dyn Machine,
        policy: Policy,
        jobs: &[Job],
    ) -> QuotaResult<()> {
        self.notice_sleep(machine)?;
        self.load(machine, policy, jobs, EventKind::Reloaded)
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// When the next slot falls due, and how many jobs have one then.
    pub fn next_burst(&self) -> Option<(Timestamp, usize)> {
        let dues = || self.jobs.values().filter_map(|standing| standing.next_due);
        dues().min().map(|first| (first, dues().filter(|due| *due == first).count()))
    }

    /// Whether the store lacks the last cursor that was written to it, as after a restore. What
    /// this dispatcher remembers is then wrong, and a new one must take its place.
    pub fn is_ahead_of_store(&self, machine: &dyn Machine) -> QuotaResult<bool> {
        let latest = self.jobs.iter().max_by_key(|(_, standing)| standing.seen());
        let Some((job, standing)) = latest else { return Ok(false) };
        take_turn(machine, &self.policy, &[], |turn| {
            Ok(standing.is_ahead_of(turn.tx.cursor(job)?.as_ref()))
        })
    }

    fn load(
        &mut self,
        machine: &dyn Machine,
        policy: Policy,
        jobs: &[Job],
        kind: EventKind,
    ) -> QuotaResult<()> {
        let here: Vec<&Job> =
            jobs.iter().filter(|job| job.runs_on(&machine.identity().host)).collect();
        self.policy = policy;
        let adopt =
            |agenda: &mut Agenda<'_, '_>, job: &&Job| agenda.adopt(job, kind == EventKind::Started);
        self.jobs = self.each_agenda(machine, &here, |job| &job.name, adopt)?.into_iter().collect();
        let mut gone = take_turn(machine, &self.policy, &[], |turn| {
            turn.add_event(kind, turn.now, crate::text::counted(here.len(), "job"))?;
            Ok(turn.tx.jobs_with_cursors()?)
        })?;
        gone.retain(|job| !self.jobs.contains_key(job));
        self.each_agenda(machine, &gone, |job| job, |agenda, _| Ok(agenda.forget()?))?;
        // An edit may have shortened the quiet hours that these are waiting out.
        self.change_open_runs(
            machine,
            |run| run.reason == Some(Reason::QuietHours) && run.supervisor.is_none(),
            |turn, run| {
                let job = here.iter().find(|job| job.name == run.job);
                let end = job.and_then(|job| job.quiet_hours.ends(turn.now, job.zone()));
                run.reschedule(end.unwrap_or(run.not_before.min(turn.now)));
                Ok(turn.save(run)?)
            },
        )
    }

    /// Visits the agendas of `items` in batches, and gives what `visit` said of each.
    fn each_agenda<I, T>(
        &mut self,
        machine: &dyn Machine,
        items: &[I],
        name: impl Fn(&I) -> &JobName,
        visit: impl Fn(&mut Agenda<'_, '_>, &I) -> QuotaResult<T>,
    ) -> QuotaResult<Vec<(JobName, T)>> {
        let mut answers = Vec::with_capacity(items.len());
        for batch in items.chunks(BATCH) {
            let locks: Vec<Lock> = batch.iter().map(|item| Lock::Job(name(item).clone())).collect();
            let (said, news) = take_turn(machine, &self.policy, &locks, |turn| {
                let (mut said, mut news) = (Vec::new(), Vec::new());
                for item in batch {
                    let mut agenda =
                        Agenda { turn, job: name(item), absence: self.absence, news: &mut news };
                    said.push((name(item).clone(), visit(&mut agenda, item)?));
                }
                // A claim that a power cut undoes is made again. A miss is reported, so it must last.
                if news.is_empty() {
                    turn.tx.skip_sync();
                }
                Ok((said, news))
            })?;
            answers.extend(said);
            self.news.extend(news);
        }
        Ok(answers)
    }

    /// Changes each open run that `is_wanted`, as it stands under its own locks.
    fn change_open_runs(
        &self,
        machine: &dyn Machine,
        is_wanted: impl Fn(&Run) -> bool,
        change: impl Fn(&mut Turn<'_>, &mut Run) -> QuotaResult<()>,
    ) -> QuotaResult<()> {
        let open = take_turn(machine, &self.policy, &[], |turn| Ok(turn.tx.open_runs(None)?))?;
        for seen in open.iter().filter(|run| is_wanted(run)) {
            take_turn(machine, &self.policy, &recovery::locks(seen), |turn| {
                turn.tx.skip_sync();
                let run = turn.tx.run(seen.id)?.filter(|run| run.is_open() && is_wanted(run));
                run.map_or(Ok(()), |mut run| change(turn, &mut run))
            })?;
        }
        Ok(())
    }

    /// Hears that the supervisor started for `run` has exited, or could not be started.
    pub fn supervisor_exited(&mut self, run: RunId) {
        if let Some(dispatched) = self.dispatched.get_mut(&run) {
            dispatched.has_exited = true;
        }
    }

    /// Leaves the runs that are still waiting owed, for the next daemon.
    pub fn hand_back_waiting(&self, machine: &dyn Machine) -> QuotaResult<()> {
        let me = machine.identity();
        let is_waiting = |run: &Run| {
            run.outcome == Outcome::Pending
                && run.origin != Origin::Manual
                && run.supervisor.is_some()
                && me.is_here(run)
        };
        self.change_open_runs(machine, is_waiting, |turn, run| Ok(control::hand_back(turn, run)?))
    }

    pub fn record(&self, machine: &dyn Machine, kind: EventKind, detail: &str) -> QuotaResult<()> {
        take_turn(machine, &self.policy, &[], |turn| {
            Ok(turn.add_event(kind, turn.now, detail.into())?)
        })
    }

    fn notice_sleep(&mut self, machine: &dyn Machine) -> QuotaResult<()> {
        let now = machine.reading();
        let awake = now.awake.since(self.last_seen.awake);
        if between(self.last_seen.wall, now.wall) > awake + gates::ON_TIME {
            self.watching_since = None;
        }
        if let Some(slept) = now.slept_since(&self.last_seen) {
            self.settled_at = now.awake + self.policy.settle;
            self.absence = Absence::Asleep;
            let detail = format!("the machine slept for {}", rough(slept));
            take_turn(machine, &self.policy, &[], |turn| {
                turn.tx.skip_sync();
                Ok(turn.add_event(EventKind::Sleep, before(turn.now, slept), detail.clone())?)
            })?;
            self.news.push(detail);
        }
        self.last_seen = now;
        Ok(())
    }

    pub fn tick(&mut self, machine: &dyn Machine) -> QuotaResult<Tick> {
        self.notice_sleep(machine)?;
        let awake = self.last_seen.awake;
        // Other hosts cannot nudge this one.
        let longest_rest =
            if machine.identity().shares_store { 2 * SECOND } else { machine.rounds().idle };
        let mut tick = Tick { wake_at: awake + longest_rest, ..Tick::default() };
        if awake < self.settled_at {
            tick.wake_at = tick.wake_at.min(self.settled_at);
        } else {
            self.claim_due(machine)?;
            self.attend(machine, &mut tick)?;
        }
        tick.news = std::mem::take(&mut self.news);
        Ok(tick)
    }

    fn claim_due(&mut self, machine: &dyn Machine) -> QuotaResult<()> {
        let now = take_turn(machine, &self.policy, &[], |turn| Ok(turn.now))?;
        let went_back = is_from_a_wrong_clock(self.latest, now);
        if went_back {
            let detail = format!("the clock went back by {}", rough(between(now, self.latest)));
            self.record(machine, EventKind::Clock, &detail)?;
            self.news.push(detail);
        }
        self.latest = if went_back { now } else { self.latest.max(now) };
        let watching_since = self.watching_since.map_or(now, |since| since.min(now));
        self.watching_since = Some(watching_since);
        let due = self.jobs.iter().filter(|(_, standing)| standing.needs_claim(now));
        let due: Vec<JobName> = due.map(|(job, _)| job.clone()).collect();
        let claimed = self.each_agenda(machine, &due, |job| job, |agenda, _| agenda.claim())?;
        self.jobs.extend(claimed);
        self.absence = Absence::Unknown;
        Ok(())
    }

    /// Lets time do its work on the cards, about once a minute. Call it when the runs that were
    /// due have been dispatched.
    pub fn sweep(&mut self, machine: &dyn Machine) -> QuotaResult<Vec<String>> {
        let awake = machine.reading().awake;
        if awake < self.next_sweep_at.max(self.settled_at) || self.policy.quotas.rules.is_empty() {
            return Ok(Vec::new());
        }
        self.next_sweep_at = awake + (MINUTE - SECOND);
        take_turn(machine, &self.policy, &[], crate::notice::sweep_cards)
    }
}
