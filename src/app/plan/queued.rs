//! The queued runs that a plan plays beside the schedules.

use jiff::{Timestamp, Unit};
use offpeak_core::model::job::Job;
use offpeak_core::model::name::JobName;
use offpeak_core::model::period::Period;
use offpeak_core::model::run::Outcome;
use offpeak_core::ports::transaction::Machine;

use super::standing::Standing;
use crate::base::failure::Result;
use crate::config::Config;
use crate::runtime::machine::LocalMachine;

/// The work of playing them grows with the square of their number.
const MOST_PLAYED: usize = 500;

#[derive(Clone)]
pub struct QueuedRun {
    /// With the run's own flags.
    pub job: Job,
    pub at: Timestamp,
    pub forced: bool,
}

#[derive(Clone, Default)]
pub struct Queue {
    /// In their order.
    pub runs: Vec<QueuedRun>,
    /// How many more fall in the plan's days: too many to play, or with flags that another host has.
    pub left_out: usize,
}

impl Queue {
    pub fn of<'a>(&'a self, job: &'a JobName) -> impl Iterator<Item = &'a QueuedRun> {
        self.runs.iter().filter(move |run| run.job.name == *job)
    }
}

/// The runs that wait in the queue and can start in `span`, but for those of the jobs `without`.
/// With them comes the rest of what the store held at the same moment.
pub fn read(config: &Config, span: Period, without: &[JobName]) -> Result<(Queue, Standing)> {
    let Config { settings, jobs } = config;
    if settings.database.is_none() && !settings.state_dir.join(offpeak_store::FILE_NAME).exists() {
        return Ok(Default::default());
    }
    let machine = LocalMachine::to_look(settings.clone())?;
    let (now, open, standing) = machine.look(|txn| {
        let now = txn.now.round(Unit::Second).unwrap_or(txn.now);
        Ok((now, txn.tx.open_queued_runs(None)?, Standing::read(txn, jobs, span, now)?))
    })?;
    let mut queue = Queue::default();
    for run in open.iter().filter(|run| run.outcome == Outcome::Pending) {
        let at = run.not_before.max(now);
        if !span.contains(at) || without.contains(&run.job) {
            continue;
        }
        let written = jobs.binary_search_by(|job| job.name.cmp(&run.job)).ok().map(|it| &jobs[it]);
        let job = match run.request() {
            _ if queue.runs.len() == MOST_PLAYED => None,
            Some(request) => machine.queued_job(request, written).ok().flatten(),
            None => written.cloned(),
        };
        match job.map(|job| Job { name: run.job.clone(), ..job }) {
            Some(job) => queue.runs.push(QueuedRun { job, at, forced: run.forced }),
            None => queue.left_out += 1,
        }
    }
    Ok((queue, standing))
}
