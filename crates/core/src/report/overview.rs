//! The state of everything at one moment.

use std::collections::{BTreeMap, HashMap};
use std::num::NonZeroU32;
use std::time::Duration;

use jiff::Timestamp;

use super::agents::{self, AgentStatus};
use super::{Concern, DaemonHistory, FAILURES, Scene, Topic, concern, waiting};
use crate::model::cause::{Reason, RunId};
use crate::model::chain::Leaders;
use crate::model::clock::between;
use crate::model::error::CoreResult;
use crate::model::error::StoreResult;
use crate::model::fleet::Host;
use crate::model::job::Job;
use crate::model::name::{HostName, JobName, PoolName};
use crate::model::notice::Route;
use crate::model::run::{Origin, Outcome, Run};
use crate::notice::delivery::{self, Backlog};
use crate::ports::records::{Filter, Pause};
use crate::ports::transaction::Transaction;
use crate::quota::{self, LedgerState, Outlook};
use crate::run::gates::NextStarts;
use crate::run::{control, recovery};

/// Long enough for a monthly line in a crontab.
const STANDALONE_REMEMBERED: Duration = Duration::from_secs(35 * 86_400);

#[derive(Clone, Debug)]
pub struct Overview {
    pub now: Timestamp,
    pub daemon: DaemonHistory,
    /// What needs a person, the gravest first.
    pub concerns: Vec<Concern>,
    /// The running runs by their start, then the waiting ones by their `due`.
    pub open: Vec<Open>,
    /// Every job in the file or the history, in name order.
    pub jobs: Vec<JobState>,
    pub pools: Vec<PoolState>,
    /// Each has one day: today.
    pub quotas: Vec<Outlook>,
    pub agents: Vec<AgentStatus>,
    pub ledger: LedgerState,
    /// Those in force.
    pub pauses: Vec<Pause>,
    /// Empty unless hosts share the store.
    pub hosts: Vec<Host>,
    /// The notices that have not been delivered.
    pub backlogs: Vec<Backlog>,
}

impl Overview {
    /// Adds the running daemon's own report of why runs are not starting.
    pub fn note_stall(&mut self, problem: &str) {
        self.concerns.retain(|concern| concern.kind != Topic::StalledDaemon);
        self.concerns.insert(0, concern::stall(problem));
    }

    /// For a reader on `route`, who knows by reading it that the route works again.
    pub fn note_delivery(&mut self, scene: &Scene<'_>, route: &Route) {
        let backlog = self.backlogs.iter().find(|backlog| backlog.route == *route);
        let outdated = backlog.and_then(|backlog| concern::undelivered(scene, backlog, self.now));
        self.concerns.retain(|concern| Some(concern) != outdated.as_ref());
    }

    /// Each job's part of `open`.
    pub fn open_by_job(&self) -> HashMap<&JobName, Vec<&Run>> {
        let mut by_job = HashMap::<_, Vec<_>>::new();
        for Open { run, .. } in &self.open {
            by_job.entry(&run.job).or_default().push(run);
        }
        by_job
    }

    pub fn running_on<'a>(&'a self, host: &'a HostName) -> impl Iterator<Item = &'a Run> {
        let runs = self.open.iter().map(|open| &open.run);
        runs.filter(move |run| run.outcome == Outcome::Running && run.host == *host)
    }
}

#[derive(Clone, Debug)]
pub struct Open {
    pub run: Run,
    /// Whether it is this machine's.
    pub is_here: bool,
    /// Whether its supervisor has gone, and no process has recovered it yet.
    pub is_unattended: bool,
}

crate::word_enum! {
    /// Where a job's runs come from.
    pub enum Keeper ("a source") {
        File = "file",
        /// Only another host's daemon has it.
        OtherHost = "other_host",
        /// `offpeak run` or `queue add`, with a name that is not in the jobs file.
        Standalone = "standalone",
        /// It has left the file, or has not been called for weeks.
        Retired = "retired",
    }
}

#[derive(Clone, Debug)]
pub struct JobState {
    pub name: JobName,
    pub source: Keeper,
    /// As written, or `after JOB`.
    pub schedule: Vec<String>,
    /// For a join that has some of its leaders' successes, the leaders that it still waits for.
    pub awaited: Leaders,
    /// The latest run that has ended.
    pub last: Option<Run>,
    pub last_success: Option<Run>,
    /// The latest failure, unless a success has come since or it has been acknowledged. With none,
    /// the last of `lost_from_queue`.
    pub failure: Option<Run>,
    /// See [`control::lost_from_queue`].
    pub lost_from_queue: Vec<Run>,
    /// Of its next slot that is not known to be skipped, or of a run that waits for a time.
    pub next_start: Option<Timestamp>,
    pub is_paused: bool,
}

#[derive(Clone, Debug)]
pub struct PoolState {
    pub name: PoolName,
    /// `None` for a pool that only `--pool NAME=SIZE` names.
    pub size: Option<NonZeroU32>,
    pub holders: Vec<Run>,
    /// In their order in the line.
    pub waiters: Vec<Run>,
}

pub fn overview(txn: &mut Transaction<'_>, scene: &Scene<'_>) -> CoreResult<Overview> {
    let mut pauses = txn.tx.pauses()?;
    pauses.retain(|pause| pause.is_in_force(txn.now));
    let (open, starts) = open_runs_and_starts(txn, scene)?;
    let unattended: Vec<_> = recovery::unattended(txn)?.iter().map(|run| run.id).collect();
    let attended = |txn: &Transaction<'_>, run: Run| Open {
        is_here: txn.is_here(&run),
        is_unattended: unattended.contains(&run.id),
        run,
    };
    let mut overview = Overview {
        now: txn.now,
        daemon: DaemonHistory::read(txn, scene.has_daemon)?,
        concerns: Vec::new(),
        jobs: jobs(txn, scene, (&open, &starts), &pauses)?,
        pools: pools(txn, &open),
        quotas: quota::outlook(txn.tx, &txn.policy.quotas, None, None, 1)?,
        agents: agents::statuses(txn, scene.jobs)?,
        ledger: quota::ledger_state(txn)?,
        open: open.into_iter().map(|run| attended(txn, run)).collect(),
        pauses,
        hosts: txn.tx.hosts()?,
        backlogs: delivery::backlogs(txn)?,
    };
    overview.concerns = concern::gather(txn, scene, &overview)?;
    Ok(overview)
}

/// The running runs by their start, then the waiting ones by their `due`, with what they wait for now.
pub fn open_runs(txn: &mut Transaction<'_>, scene: &Scene<'_>) -> CoreResult<Vec<Run>> {
    Ok(open_runs_and_starts(txn, scene)?.0)
}

fn open_runs_and_starts(
    txn: &mut Transaction<'_>,
    scene: &Scene<'_>,
) -> CoreResult<(Vec<Run>, BTreeMap<RunId, Timestamp>)> {
    let mut open = txn.tx.open_runs(None)?;
    // A run is large, and this sort moves each one once.
    open.sort_by_cached_key(|run| (run.started_at.is_none(), run.started_at, run.due));
    let starts = waiting::refresh(txn, scene, &mut open)?;
    Ok((open, starts))
}

fn jobs(
    txn: &mut Transaction<'_>,
    scene: &Scene<'_>,
    (open, starts): (&[Run], &BTreeMap<RunId, Timestamp>),
    pauses: &[Pause],
) -> CoreResult<Vec<JobState>> {
    let mut latest = |outcomes: &[Outcome]| -> StoreResult<BTreeMap<JobName, Run>> {
        let runs = txn.tx.latest_of_each_job(outcomes)?;
        Ok(runs.into_iter().map(|run| (run.job.clone(), run)).collect())
    };
    let is_an_end = |outcome: &Outcome| !matches!(outcome, Outcome::Pending | Outcome::Running);
    let ends = Vec::from_iter(Outcome::ALL.iter().copied().filter(is_an_end));
    let mut ended = latest(&ends)?;
    let (mut successes, mut failures) = (latest(&[Outcome::Succeeded])?, latest(FAILURES)?);

    let now = txn.now;
    // A queued run that was cancelled before its time has the latest slot, and is not the last.
    for last in ended.values_mut().filter(|last| last.is_timed() && last.slot > now) {
        let so_far =
            Filter { through: Some(now), outcomes: ends.clone(), ..Filter::job(&last.job) };
        txn.tx.latest_run(so_far)?.into_iter().for_each(|earlier| *last = earlier);
    }
    let is_called = |run: &Run| matches!(run.origin, Origin::Manual | Origin::Queue);
    let mut sources = BTreeMap::new();
    for (name, last) in &ended {
        let is_called = is_called(last) && between(last.slot, now) < STANDALONE_REMEMBERED;
        sources.insert(name.clone(), if is_called { Keeper::Standalone } else { Keeper::Retired });
    }
    let called = open.iter().filter(|run| is_called(run));
    sources.extend(called.map(|run| (run.job.clone(), Keeper::Standalone)));
    if txn.me().shares_store {
        sources.extend(txn.tx.jobs_with_cursors()?.into_iter().map(|job| (job, Keeper::OtherHost)));
    }
    sources.extend(scene.jobs.iter().map(|job| (job.name.clone(), Keeper::File)));

    let mut held_back = BTreeMap::<&JobName, Timestamp>::new();
    for (run, from) in open.iter().filter_map(|run| Some((run, *starts.get(&run.id)?))) {
        let start = held_back.entry(&run.job).or_insert(from);
        *start = from.min(*start);
    }
    let mut lost = BTreeMap::<JobName, Vec<Run>>::new();
    for run in control::lost_from_queue(txn)? {
        lost.entry(run.job.clone()).or_default().push(run);
    }
    let mut next_starts = NextStarts::new(pauses);
    let mut states = Vec::with_capacity(sources.len());
    for (name, source) in sources {
        let (schedule, scheduled) = match scene.job(&name) {
            Some(job) => (schedule_of(job), next_starts.of(txn, job)?),
            None if source == Keeper::OtherHost => {
                txn.tx.cursor(&name)?.map_or_else(Default::default, |cursor| {
                    let written = cursor.timings().map(|timing| timing.schedule().to_string());
                    (written.collect(), cursor.next_due())
                })
            }
            None => Default::default(),
        };
        let awaited = match scene.job(&name).filter(|job| job.after.is_join()) {
            Some(job) => Some(job.after.without(&txn.tx.join_marks(&name)?))
                .filter(|awaited| *awaited != job.after),
            None => None,
        };
        let last_success = successes.remove(&name);
        let failure = match failures.remove(&name) {
            Some(latest) if latest.queued.is_some() => txn.tx.latest_run(Filter {
                outcomes: FAILURES.into(),
                except_queued: true,
                ..Filter::job(&name)
            })?,
            latest => latest,
        };
        let failure = failure.filter(|failure| {
            let is_mended = |success: &Run| (success.slot, success.id) > (failure.slot, failure.id);
            failure.acked_at.is_none()
                && failure.reason != Some(Reason::Stopped)
                && !last_success.as_ref().is_some_and(is_mended)
        });
        let lost_from_queue = lost.remove(&name).unwrap_or_default();
        states.push(JobState {
            source,
            schedule,
            awaited: awaited.unwrap_or_default(),
            last: ended.remove(&name),
            last_success,
            failure: failure.or(lost_from_queue.last().cloned()),
            lost_from_queue,
            next_start: scheduled.into_iter().chain(held_back.get(&name).copied()).min(),
            is_paused: pauses.iter().any(|pause| pause.covers(&name, now)),
            name,
        });
    }
    Ok(states)
}

pub(super) fn schedule_of(job: &Job) -> Vec<String> {
    let written = job.timings.iter().map(|timing| timing.schedule().to_string());
    written.chain((!job.after.is_empty()).then(|| format!("after {}", job.after))).collect()
}

fn pools(txn: &Transaction<'_>, open: &[Run]) -> Vec<PoolState> {
    let mut sizes: BTreeMap<&PoolName, _> =
        open.iter().filter_map(|run| Some((run.pool.as_ref()?, None))).collect();
    sizes.extend(txn.policy.pools.iter().map(|(name, size)| (name, Some(*size))));
    let state = |(name, size): (&PoolName, _)| {
        let members = open.iter().filter(|run| run.pool.as_ref() == Some(name)).cloned();
        let (holders, mut waiters): (Vec<_>, Vec<_>) =
            members.partition(|run| run.outcome == Outcome::Running);
        waiters.sort_by_key(|run| (run.ticket, run.id));
        PoolState { name: name.clone(), size, holders, waiters }
    };
    sizes.into_iter().map(state).collect()
}
