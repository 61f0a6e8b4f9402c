//! The daemon's one decision, made again at every wake: which runs need a supervisor now, and when
//! to look next.

mod holding;
mod jobs;
mod judging;
mod renaming;
mod wakeups;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;

use self::wakeups::Wakeups;
use super::JobsFile;
use super::agenda::{Agenda, Standing};
use super::membership::Membership;
use super::probes::{Destination, Probes, StreamId};
use super::wait_list::{Line, WaitList};
use crate::model::cause::{Absence, RunId};
use crate::model::clock::{Awake, Reading, before, between, is_from_a_wrong_clock};
use crate::model::duration::{MINUTE, SECOND, rough};
use crate::model::error::CoreResult;
use crate::model::job::Job;
use crate::model::name::JobName;
use crate::model::process::ProcessId;
use crate::model::queue::RequestId;
use crate::model::run::{Origin, Outcome, Run};
use crate::network::Verdict;
use crate::ports::locks::Lock;
use crate::ports::records::{EventKind, Held};
use crate::ports::transaction::{Machine, look};
use crate::run::limits::ON_TIME;
use crate::run::{chains, recovery};
use crate::write_path::transact;

/// The most jobs whose slots one transaction claims.
const BATCH: usize = 500;

/// What the daemon does after one look.
#[derive(Debug, Default)]
pub struct Tick {
    /// Start a supervisor for each, in this order.
    pub dispatch: Vec<(RunId, JobName)>,
    /// The runs that have ended, or wait for something new.
    pub changed: Vec<Run>,
    /// End these jobs, each with its `grace`: they have no supervisor, and are past their timeout.
    pub overdue: Vec<(ProcessId, Duration)>,
    pub news: Vec<String>,
    /// When to look again, unless something happens sooner.
    pub wake_at: Awake,
    /// When to wake the machine, should it sleep.
    pub wakeup: Option<Timestamp>,
    pub keeps_awake: bool,
}

impl Tick {
    fn wake_by(&mut self, at: Awake) {
        self.wake_at = self.wake_at.min(at);
    }
}

pub struct Dispatcher {
    file: Rc<JobsFile>,
    /// The jobs of this host.
    jobs: BTreeMap<JobName, Standing>,
    waiting: WaitList,
    probes: Probes,
    wakeups: Wakeups,
    /// For each quota, and for the catch-ups, the run that has been let go to start, and when.
    starting: BTreeMap<Line, (RunId, Awake)>,
    membership: Membership,
    absence: Absence,
    last_seen: Reading,
    /// The store's latest time so far, by which a clock that went far back is noticed.
    latest: Timestamp,
    /// Since when it has been at work with no long sleep, and no jump of the clock.
    watching_since: Option<Timestamp>,
    settled_at: Awake,
    next_late_at: Awake,
    next_sweep_at: Awake,
    next_audit_at: Awake,
    news: Vec<String>,
}

impl Dispatcher {
    pub fn start(machine: &dyn Machine, file: Rc<JobsFile>) -> CoreResult<Self> {
        let now = machine.reading();
        let mut dispatcher = Self {
            file: Rc::default(),
            jobs: BTreeMap::new(),
            waiting: WaitList::default(),
            probes: Probes::default(),
            wakeups: Wakeups::default(),
            starting: BTreeMap::new(),
            membership: Membership::default(),
            absence: Absence::NotRunning,
            last_seen: now,
            latest: Timestamp::MIN,
            watching_since: None,
            settled_at: now.awake,
            next_late_at: now.awake,
            next_sweep_at: now.awake,
            next_audit_at: now.awake,
            news: Vec::new(),
        };
        dispatcher.load(machine, file, EventKind::Started)?;
        Ok(dispatcher)
    }

    /// From when the machine will have been awake for `settle`.
    pub fn settled_at(&self) -> Awake {
        self.settled_at
    }

    /// Takes in an edited file, or the same file in a new zone.
    pub fn reload(&mut self, machine: &dyn Machine, file: Rc<JobsFile>) -> CoreResult<()> {
        self.notice_time(machine)?;
        self.load(machine, file, EventKind::Reloaded)
    }

    /// Whether the store lacks the last cursor that was written to it, as after a restore. What
    /// this dispatcher remembers is then wrong, and a new one must take its place.
    pub fn is_ahead_of_store(&self, machine: &dyn Machine) -> CoreResult<bool> {
        let latest = self.jobs.iter().max_by_key(|(_, standing)| standing.seen());
        let Some((job, standing)) = latest else { return Ok(false) };
        look(machine, &self.file.policy, |txn| {
            Ok(standing.is_ahead_of(txn.tx.cursor(job)?.as_ref())
                && txn.tx.renamed_to(job)?.is_none())
        })
    }

    fn load(
        &mut self,
        machine: &dyn Machine,
        file: Rc<JobsFile>,
        kind: EventKind,
    ) -> CoreResult<()> {
        let here: Vec<&Job> =
            file.jobs.iter().filter(|job| job.runs_on(&machine.identity().host)).collect();
        self.file = file.clone();
        self.probes.reset();
        self.wakeups.set_jobs(&here);
        self.membership.send_heartbeat_soon();
        self.look_at_all_again();
        self.reconcile_names(machine)?;
        let adopt =
            |agenda: &mut Agenda<'_, '_>, job: &&Job| agenda.adopt(job, kind == EventKind::Started);
        let adopted = self.each_agenda(machine, &here, |job| &job.name, adopt)?;
        self.report_renamed(&adopted);
        self.jobs = adopted.into_iter().collect();
        let mut gone = transact(machine, &file.policy, &[], |txn| {
            txn.add_event(kind, txn.now, crate::model::text::counted(here.len(), "job"))?;
            Ok(renaming::jobs_to_keep_or_forget(txn, &file)?)
        })?;
        self.review_joins(machine)?;
        gone.retain(|job| !self.jobs.contains_key(job));
        self.each_agenda(machine, &gone, |job| job, |agenda, _| Ok(agenda.forget()?)).map(drop)
    }

    fn review_joins(&self, machine: &dyn Machine) -> CoreResult<()> {
        let file = &self.file;
        let joins = look(machine, &file.policy, |txn| Ok(txn.tx.joins_with_marks()?))?;
        joins.chunks(BATCH).try_for_each(|batch| {
            transact(machine, &file.policy, &[Lock::Chains], |txn| {
                Ok(batch.iter().try_for_each(|it| chains::review_marks(txn, it, file.job(it)))?)
            })
        })
    }

    fn look_at_all_again(&mut self) {
        self.waiting.ids().into_iter().for_each(|id| self.waiting.make_due(id));
    }

    /// Visits the agendas of `items` in batches, and gives what `visit` said of each.
    fn each_agenda<I, T>(
        &mut self,
        machine: &dyn Machine,
        items: &[I],
        name: impl Fn(&I) -> &JobName,
        visit: impl Fn(&mut Agenda<'_, '_>, &I) -> CoreResult<T>,
    ) -> CoreResult<Vec<(JobName, T)>> {
        let mut answers = Vec::with_capacity(items.len());
        for batch in items.chunks(BATCH) {
            let locks: Vec<Lock> = batch.iter().map(|item| Lock::Job(name(item).clone())).collect();
            let (said, news) = transact(machine, &self.file.policy, &locks, |txn| {
                let (mut said, mut news) = (Vec::new(), Vec::new());
                for item in batch {
                    let mut agenda =
                        Agenda { txn, job: name(item), absence: self.absence, news: &mut news };
                    said.push((name(item).clone(), visit(&mut agenda, item)?));
                }
                // A claim that a power cut undoes is made again. A miss is reported, so it must last.
                if news.is_empty() {
                    txn.tx.skip_sync();
                }
                Ok((said, news))
            })?;
            answers.extend(said);
            self.news.extend(news);
        }
        Ok(answers)
    }

    /// Hears that a supervisor started for `run` has exited, or could not be started.
    pub fn supervisor_exited(&mut self, run: RunId) {
        if let Some(entry) = self.waiting.get_mut(run) {
            entry.supervisors = entry.supervisors.saturating_sub(1);
            self.waiting.make_due(run);
        }
    }

    /// What a run that has been dispatched was queued with.
    pub fn request_of(&self, run: RunId) -> Option<RequestId> {
        self.waiting.get(run)?.request
    }

    /// The streams of probes that should be running.
    pub fn streams(&self) -> &BTreeMap<StreamId, Destination> {
        self.probes.streams()
    }

    pub fn hear_probe(&mut self, stream: StreamId, verdict: Verdict, now: Awake) {
        let mut waiters = self.probes.hear(stream, verdict, now);
        waiters.sort_by_key(|id| self.waiting.get(*id).map(|entry| entry.rank));
        waiters.into_iter().for_each(|id| self.waiting.make_due(id));
    }

    /// Leaves every run that has not started owed, for the next daemon.
    pub fn release_all(&self, machine: &dyn Machine) -> CoreResult<()> {
        let policy = &self.file.policy;
        let is_waiting =
            |run: &Run| run.outcome == Outcome::Pending && run.origin != Origin::Manual;
        let supervised = transact(machine, policy, &[], |txn| {
            txn.tx.release_held(Held::By(&txn.me().process))?;
            let mut runs = txn.tx.supervised_runs(None)?;
            runs.retain(|run| is_waiting(run) && txn.is_here(run));
            Ok(runs)
        })?;
        supervised.iter().try_for_each(|seen| {
            transact(machine, policy, &recovery::locks(seen), |txn| {
                let run = txn.tx.run(seen.id)?.filter(is_waiting);
                Ok(run.map_or(Ok(()), |mut run| recovery::hand_back(txn, &mut run))?)
            })
        })
    }

    pub(super) fn record(
        &self,
        machine: &dyn Machine,
        kind: EventKind,
        detail: &str,
    ) -> CoreResult<()> {
        transact(machine, &self.file.policy, &[], |txn| {
            Ok(txn.add_event(kind, txn.now, detail.into())?)
        })
    }

    /// Notices a sleep, or a step of the clock.
    fn notice_time(&mut self, machine: &dyn Machine) -> CoreResult<()> {
        let (now, before_now) = (machine.reading(), self.last_seen);
        let awake = now.awake.since(before_now.awake);
        let passed = between(before_now.wall, now.wall);
        if passed > awake + ON_TIME {
            self.watching_since = None;
        }
        // The timers of the waiting runs count awake time.
        if passed.abs_diff(awake) > SECOND || now.wall < before_now.wall {
            self.look_at_all_again();
        }
        if let Some(slept) = now.slept_since(&before_now) {
            self.settled_at = now.awake + self.file.policy.settle;
            self.absence = Absence::Asleep;
            let detail = format!("the machine slept for {}", rough(slept));
            transact(machine, &self.file.policy, &[], |txn| {
                txn.tx.skip_sync();
                Ok(txn.add_event(EventKind::Sleep, before(txn.now, slept), detail.clone())?)
            })?;
            self.news.push(detail);
            self.note_sleep(slept, now.awake);
        }
        self.last_seen = now;
        Ok(())
    }

    pub fn tick(&mut self, machine: &dyn Machine) -> CoreResult<Tick> {
        self.notice_time(machine)?;
        let (awake, poll_intervals) = (self.last_seen.awake, machine.poll_intervals());
        // Other hosts cannot nudge this one.
        let longest_rest = if machine.identity().shares_store {
            2 * poll_intervals.waiter
        } else {
            poll_intervals.idle
        };
        let mut tick = Tick { wake_at: awake + longest_rest, ..Tick::default() };
        if awake < self.settled_at {
            tick.wake_by(self.settled_at);
        } else {
            self.claim_due(machine)?;
            // A reply that was lost may have left this dispatcher and the store apart.
            self.attend(machine, &mut tick).inspect_err(|_| self.next_audit_at = awake)?;
        }
        // An error here must not lose the runs that are to be dispatched. The next look tries again.
        let pauses = self.pauses_for_wakeups(machine).unwrap_or_default();
        self.plan_wakeups(&pauses, &mut tick);
        tick.news = std::mem::take(&mut self.news);
        Ok(tick)
    }

    fn claim_due(&mut self, machine: &dyn Machine) -> CoreResult<()> {
        let now = look(machine, &self.file.policy, |txn| Ok(txn.now))?;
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
        if due.iter().any(|job| self.jobs[job].is_renamed) {
            // The edit has not come, so the file in force decides.
            self.reconcile_names(machine)?;
        }
        let claimed = self.each_agenda(machine, &due, |job| job, |agenda, _| agenda.claim())?;
        self.report_renamed(&claimed);
        self.jobs.extend(claimed);
        self.absence = Absence::Unknown;
        Ok(())
    }

    /// Expires overdue cards, about once a minute. Call it when the runs that were
    /// due have been dispatched.
    pub fn sweep(&mut self, machine: &dyn Machine) -> CoreResult<Vec<String>> {
        let awake = machine.reading().awake;
        if awake < self.next_sweep_at.max(self.settled_at)
            || self.file.policy.quotas.rules.is_empty()
        {
            return Ok(Vec::new());
        }
        self.next_sweep_at = awake + (MINUTE - SECOND);
        transact(machine, &self.file.policy, &[], crate::notice::sweep_cards)
    }
}
