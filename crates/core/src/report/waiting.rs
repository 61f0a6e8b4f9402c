//! What each waiting run waits for now.
//!
//! A row holds what the gates said when the daemon last looked at it, and the daemon looks only at
//! the first run of each line. So a report asks the gates again, once for each line.

use std::borrow::Cow;
use std::collections::BTreeMap;

use jiff::Timestamp;

use super::Scene;
use crate::model::cause::{Cause, Reason, RunId, Wait};
use crate::model::error::{CoreError, CoreResult};
use crate::model::job::Job;
use crate::model::name::{JobName, PoolName, QuotaRef};
use crate::model::progress::{Checked, Progress};
use crate::model::run::{Origin, Outcome, Run};
use crate::ports::transaction::Transaction;
use crate::run::admission::{self, Next};
use crate::run::gates::{self, Query};

/// How many runs one report puts to the gates. Of a run beyond these it says only what it can tell
/// from the others, which may be nothing.
const MOST_ASKED: usize = 300;
/// A run with a quota counts as so many, because its gate forecasts the other jobs.
const WITH_QUOTA: usize = 5;

/// A run that is waiting or running.
#[derive(Clone, Debug)]
pub struct Waiter {
    pub run: Run,
    /// The later time before which it cannot start, if one is known.
    pub starts_from: Option<Timestamp>,
}

/// The open runs of one job or of all: the running ones, and then the others as they fall due.
pub fn waiters(
    txn: &mut Transaction<'_>,
    scene: &Scene<'_>,
    job: Option<&JobName>,
) -> CoreResult<Vec<Waiter>> {
    let mut runs = txn.tx.open_runs(job)?;
    let times = refresh(txn, scene, &mut runs)?;
    runs.sort_by_cached_key(|run| (run.outcome != Outcome::Running, place(run)));
    let waiter = |run: Run| Waiter { starts_from: times.get(&run.id).copied(), run };
    Ok(runs.into_iter().map(waiter).collect())
}

/// A queued run's slot is its place in the queue.
fn place(run: &Run) -> (Timestamp, RunId) {
    (if run.origin == Origin::Queue { run.slot } else { run.due }, run.id)
}

/// Gives each of `runs` its present wait, and returns the times that they wait for.
pub(super) fn refresh(
    txn: &mut Transaction<'_>,
    scene: &Scene<'_>,
    runs: &mut [Run],
) -> CoreResult<BTreeMap<RunId, Timestamp>> {
    let mut pending = Vec::from_iter(runs.iter_mut().filter(|run| run.outcome == Outcome::Pending));
    pending.sort_by_key(|run| place(run));
    let mut survey = Survey { txn, scene, asked: 0, lines: BTreeMap::new() };
    let (mut times, mut last_queued) = (BTreeMap::new(), BTreeMap::new());
    for run in pending {
        if run.not_before > survey.txn.now {
            times.insert(run.id, after_quiet_hours(scene, run, run.not_before));
            continue;
        }
        // Its supervisor keeps its row up to date.
        if run.supervisor.is_some() {
            continue;
        }
        let is_queued = run.origin == Origin::Queue;
        let key = || (run.job.clone(), survey.txn.me().shares_store.then(|| run.host.clone()));
        let found = match is_queued.then(|| last_queued.insert(key(), run.id)).flatten() {
            Some(ahead) => Some((Wait::Turn(Some(ahead)), times.get(&ahead).copied())),
            None => survey.wait_of(run)?,
        };
        let (wait, until) = found.unzip();
        times.extend(until.flatten().map(|until| (run.id, after_quiet_hours(scene, run, until))));
        run.show_wait(wait);
    }
    Ok(times)
}

/// A wait that ends in quiet hours goes on until they end. A run's own flags may give it others.
fn after_quiet_hours(scene: &Scene<'_>, run: &Run, until: Timestamp) -> Timestamp {
    let job = scene.job(&run.job).filter(|_| !run.forced && run.request().is_none());
    job.and_then(|job| job.quiet_hours.ends(until, job.zone())).unwrap_or(until)
}

/// A wait, and when it ends.
type Found = Option<(Wait, Option<Timestamp>)>;

/// What keeps one run of a line waiting keeps those behind it too.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Line {
    Pool(PoolName),
    /// With the cost in millionths, or `None` for an agent's allowance.
    Quota(QuotaRef, Option<u64>),
    PauseOfAll,
    Job(JobName, &'static str),
}

impl Line {
    fn of(run: &Run, job: Option<&Job>, wait: &Wait) -> Option<Self> {
        let own = || Self::Job(run.job.clone(), wait.reason().as_str());
        match wait {
            Wait::Seat { pool, .. } => Some(Self::Pool(pool.clone())),
            Wait::Resume { is_every_job: true, .. } => Some(Self::PauseOfAll),
            Wait::Resume { .. } | Wait::Overlap(_) => Some(own()),
            // Its flags may give it other quotas than its job has.
            _ if run.request().is_some() => None,
            Wait::Quota(shortage) => {
                Some(shortage.quota.clone().zip(job).map_or_else(own, |(to, job)| {
                    let charge = job.quota.iter().find(|charge| charge.to == to);
                    Self::Quota(to, charge.map(|charge| charge.cost.usd().millionths()))
                }))
            }
            Wait::Priority(_) => Some(own()),
            _ => None,
        }
    }
}

struct Survey<'a, 't> {
    txn: &'a mut Transaction<'t>,
    scene: &'a Scene<'a>,
    asked: usize,
    lines: BTreeMap<Line, (Wait, Option<Timestamp>)>,
}

impl Survey<'_, '_> {
    fn wait_of(&mut self, run: &Run) -> CoreResult<Found> {
        let stored = match &run.cause {
            Some(Cause::Waits(wait)) => Some(wait),
            _ => None,
        };
        let as_stored = || stored.map(|wait| (wait.clone(), None));
        // Only a daemon knows of these.
        if matches!(run.reason, Some(Reason::Network | Reason::Settle)) && run.daemon.is_some() {
            return Ok(as_stored());
        }
        let written = self.scene.job(&run.job);
        let line = stored.and_then(|wait| Line::of(run, written, wait));
        if let Some(known) = line.and_then(|line| self.lines.get(&line)) {
            return Ok(Some(known.clone()));
        }
        let job = match run.request() {
            _ if self.asked >= MOST_ASKED || !self.txn.is_here(run) => None,
            Some(request) => {
                self.txn.machine.queued_job(request, written).ok().flatten().map(Cow::Owned)
            }
            None => written.map(Cow::Borrowed),
        };
        let found = match job {
            Some(job) => self.ask(&job.named(&run.job), run)?,
            None => self.without_gates(run, stored)?,
        };
        if let Some(found) = &found
            && let Some(line) = Line::of(run, written, &found.0)
        {
            self.lines.insert(line, found.clone());
        }
        Ok(found)
    }

    /// The network and `only_if` are taken to agree, because a report asks neither.
    fn ask(&mut self, job: &Job, run: &Run) -> CoreResult<Found> {
        self.asked += if job.quota.is_empty() { 1 } else { WITH_QUOTA };
        let progress =
            Progress { network: Checked::NOW, only_if: Checked::NOW, ..Progress::default() };
        match admission::decide(&mut Query::new(self.txn, job, run, &progress)) {
            Ok(Next::Wait(waiting)) => Ok(Some((waiting.wait, waiting.until))),
            Err(error @ CoreError::Store(_)) => Err(error),
            _ => Ok(None),
        }
    }

    /// What the store alone shows of a stored wait. Another host's daemon answers for the rest of its own.
    fn without_gates(&mut self, run: &Run, stored: Option<&Wait>) -> CoreResult<Found> {
        let ahead = run.cause.as_ref().and_then(Cause::run_ahead);
        let wait = match (stored, ahead) {
            (Some(Wait::Seat { pool, size, .. }), _) => {
                let holders = self.txn.tx.seat_holders(pool)?;
                (holders.len() >= *size as usize).then(|| gates::seat_wait(pool, *size, &holders))
            }
            (Some(_), Some(ahead)) => {
                self.txn.tx.run(ahead)?.filter(Run::is_open).and(stored.cloned())
            }
            _ => stored.filter(|_| run.daemon.is_some() && !self.txn.is_here(run)).cloned(),
        };
        Ok(wait.map(|wait| (wait, None)))
    }
}
