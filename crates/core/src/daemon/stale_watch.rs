//! Reports the jobs that pass their `stale_after`. Each is looked at when it would, so a job that
//! keeps succeeding costs one read an hour.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use super::JobsFile;
use crate::model::clock::{Awake, after, between};
use crate::model::duration::{HOUR, SECOND};
use crate::model::error::CoreResult;
use crate::model::job::Job;
use crate::model::name::JobName;
use crate::model::notice::Kind;
use crate::notice::staleness::{self, Freshness};
use crate::ports::transaction::{Machine, look};
use crate::write_path::transact;

const LONGEST_REST: Duration = HOUR;
/// The most jobs that one round looks at.
const BATCH: usize = 200;

#[derive(Default)]
pub struct StaleWatch {
    /// When to look at each job, by this machine's clock.
    looks: BTreeSet<(Timestamp, JobName)>,
}

impl StaleWatch {
    pub fn new(machine: &dyn Machine, file: &JobsFile) -> Self {
        let is_watched = |job: &&Job| {
            job.stale_after.is_some()
                && job.runs_on(&machine.identity().host)
                && file.policy.audience.wants(Kind::Stale)
        };
        let watched = file.jobs.iter().filter(is_watched);
        Self { looks: watched.map(|job| (Timestamp::MIN, job.name.clone())).collect() }
    }

    /// Looks at the jobs whose time has come, and says when the next one's does.
    pub fn check(&mut self, machine: &dyn Machine, file: &JobsFile) -> CoreResult<Option<Awake>> {
        let now = machine.reading();
        if self.looks.last().is_some_and(|(at, _)| between(now.wall, *at) > LONGEST_REST) {
            // The clock has gone back.
            *self = Self::new(machine, file);
        }
        let due = self.looks.iter().take_while(|(at, _)| *at <= now.wall).take(BATCH);
        for entry in Vec::from_iter(due.cloned()) {
            let rest = file.job(&entry.1).map(|job| check_job(machine, file, job)).transpose()?;
            self.looks.remove(&entry);
            self.looks.extend(rest.map(|rest| (after(now.wall, rest.min(LONGEST_REST)), entry.1)));
        }
        Ok(self.looks.first().map(|(at, _)| now.awake + between(now.wall, *at)))
    }
}

/// Gives the soonest that the job could next turn stale.
fn check_job(machine: &dyn Machine, file: &JobsFile, job: &Job) -> CoreResult<Duration> {
    match look(machine, &file.policy, |txn| Ok(staleness::of(txn, job)?))? {
        Freshness::Lasts(length) => Ok(length),
        Freshness::Stale(_) => {
            transact(machine, &file.policy, &[], |txn| Ok(staleness::report(txn, job)?))?;
            Ok(job.stale_after.unwrap_or_default().max(SECOND))
        }
    }
}
