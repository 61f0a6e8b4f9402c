//! Ending the jobs when the machine shuts down.
//!
//! The service manager stops the daemon while the network is up, and waits for it. It leaves the
//! supervisors alone until its final kill, which would cut a job's `grace` short.

use std::collections::HashSet;
use std::time::Duration;

use super::JobsFile;
use crate::model::clock::Awake;
use crate::model::duration::SECOND;
use crate::model::job::EndRules;
use crate::model::process::ProcessId;
use crate::model::run::Origin;
use crate::ports::transaction::{Machine, look};

/// The time that a supervisor gets to record an end.
const RECORDING_TAKES: Duration = Duration::from_secs(30);

/// What the daemon does next.
pub struct Step {
    /// Send TERM to these.
    pub supervisors: Vec<ProcessId>,
    /// End these jobs, which have no supervisor, each with its `grace`.
    pub orphans: Vec<(ProcessId, Duration)>,
    /// `None` once there is nothing more to wait for.
    pub next_at: Option<Awake>,
}

pub struct Shutdown<'a> {
    file: &'a JobsFile,
    began: Awake,
    limit: Duration,
    /// Each process is told once.
    told: HashSet<ProcessId>,
}

/// A job that answers TERM by exiting 0 still has its work verified.
fn time_to_end(rules: &EndRules) -> Duration {
    rules.grace.saturating_add(rules.verify_timeout).saturating_add(RECORDING_TAKES)
}

impl<'a> Shutdown<'a> {
    pub fn begin(machine: &dyn Machine, file: &'a JobsFile) -> Self {
        let limits = file.jobs.iter().map(|job| time_to_end(&job.end_rules));
        let limit = limits.max().unwrap_or(RECORDING_TAKES);
        Self { file, began: machine.reading().awake, limit, told: HashSet::new() }
    }

    /// `children` are this daemon's supervisors. The store, if it can be read, adds those of
    /// earlier daemons. A standalone run gets its TERM from whatever started it.
    pub fn step(
        &mut self,
        machine: &dyn Machine,
        has_store: bool,
        children: Vec<ProcessId>,
    ) -> Step {
        let read = || {
            look(machine, &self.file.policy, |txn| {
                let mut runs = txn.tx.supervised_runs(None)?;
                runs.retain(|run| run.origin != Origin::Manual && txn.is_here(run));
                Ok(runs)
            })
        };
        let (mut supervisors, mut orphans) = (children, Vec::new());
        for run in has_store.then(read).and_then(Result::ok).unwrap_or_default() {
            self.limit = self.limit.max(time_to_end(&run.end_rules));
            let alive = |process: Option<ProcessId>| process.filter(|it| machine.is_alive(it));
            match (alive(run.supervisor), alive(run.process)) {
                (Some(supervisor), _) => supervisors.push(supervisor),
                (None, job) => orphans.extend(job.map(|job| (job, run.end_rules.grace))),
            }
        }
        supervisors.retain(|supervisor| self.told.insert(supervisor.clone()));
        orphans.retain(|(job, _)| self.told.insert(job.clone()));
        let now = machine.reading().awake;
        let is_waiting = now.since(self.began) < self.limit
            && self.told.iter().any(|process| machine.is_alive(process));
        Step { supervisors, orphans, next_at: is_waiting.then(|| now + SECOND / 4) }
    }
}
