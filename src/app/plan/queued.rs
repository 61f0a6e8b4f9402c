//! The queued runs that a plan plays beside the schedules.

use jiff::{RoundMode, TimestampRound, Unit};
use offpeak_core::model::error::CoreResult;
use offpeak_core::model::job::Job;
use offpeak_core::model::name::JobName;
use offpeak_core::model::period::Period;
use offpeak_core::model::run::Run;
use offpeak_core::ports::transaction::Transaction;
use offpeak_core::run::renames;

use super::standing::{Standing, takeover_time};
use crate::base::failure::Result;
use crate::config::{Config, Settings};
use crate::runtime::machine::LocalMachine;

/// The work of playing them grows with the square of their number.
const MOST_PLAYED: usize = 500;

#[derive(Clone)]
pub struct QueuedRun {
    /// With the run's own flags.
    pub job: Job,
    pub run: Run,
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

/// As [`read_in`], if there is a store.
pub fn read(config: &Config, span: Period, without: &[JobName]) -> Result<(Queue, Standing)> {
    let Config { settings, jobs } = config;
    if settings.database.is_none() && !settings.state_dir.join(offpeak_store::FILE_NAME).exists() {
        return Ok(Default::default());
    }
    // A plan records nothing, so a rename that the store lacks is made and then rolled back.
    let machine = LocalMachine::to_look(Settings { names: None, ..settings.clone() })?;
    let recorded = machine.look(|txn| Ok(txn.tx.renames()?))?;
    let is_recorded =
        |old: &JobName, new: &JobName| recorded.iter().any(|it| it.old == *old && it.new == *new);
    let names = settings.names.as_ref().map(|file| &file.names);
    let is_ahead =
        names.is_some_and(|it| it.former.iter().any(|(old, job)| !is_recorded(old, &job.name)));
    let read = |txn: &mut Transaction<'_>| read_in(txn, jobs, span, without);
    Ok(match names.filter(|_| is_ahead) {
        None => machine.look(read)?,
        Some(names) => machine.with_store(|store| {
            store.dry_run(|tx| {
                let mut txn = Transaction::new(tx, &machine, &machine.settings.policy, &[])?;
                renames::reconcile_in(&mut txn, names, false)?;
                read(&mut txn)
            })
        })?,
    })
}

/// The open queued runs that bear on `span`, but for those of the jobs `without`. With them comes
/// the rest of what the store holds.
pub fn read_in(
    txn: &mut Transaction<'_>,
    jobs: &[Job],
    span: Period,
    without: &[JobName],
) -> CoreResult<(Queue, Standing)> {
    // Every slot that the real daemon has claimed is before this, and the plan's own claims the rest.
    let next_second = TimestampRound::new().smallest(Unit::Second).mode(RoundMode::Ceil);
    let now = txn.now.round(next_second).unwrap_or(txn.now);
    let (open, standing) = (txn.tx.open_queued_runs(None)?, Standing::read(txn, jobs, span, now)?);
    let played = Period { start: takeover_time(span, now), end: span.end };
    let mut queue = Queue::default();
    for run in open {
        if !played.contains(run.not_before.max(now)) || without.contains(&run.job) {
            continue;
        }
        let written = jobs.binary_search_by(|job| job.name.cmp(&run.job)).ok().map(|it| &jobs[it]);
        let job = match run.request() {
            _ if queue.runs.len() == MOST_PLAYED => None,
            Some(request) => txn.machine.queued_job(request, written).ok().flatten(),
            None => written.cloned(),
        };
        match job.map(|job| Job { name: run.job.clone(), ..job }) {
            Some(job) => queue.runs.push(QueuedRun { job, run }),
            None => queue.left_out += 1,
        }
    }
    Ok((queue, standing))
}
