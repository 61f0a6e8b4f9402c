//! `status`, `why`, and the reader that they share with the dashboard. The rules are in the core's
//! `report`.

use std::path::Path;

use offpeak_core::model::cause::RunId;
use offpeak_core::model::error::CoreResult;
use offpeak_core::model::job::Job;
use offpeak_core::model::name::JobName;
use offpeak_core::model::zone::Zone;
use offpeak_core::ports::transaction::Transaction;
use offpeak_core::report::{self, Explanation, Overview, Scene, When};

use crate::app::jobs;
use crate::app::moment::Moment;
use crate::app::quota::ledger::catch_up_with_ledger;
use crate::base::failure::{Failure, Result};
use crate::config::globals::Globals;
use crate::config::{self, InForce};
use crate::os::presence::Presence;
use crate::runtime::daemon_problem;
use crate::runtime::machine::{DAEMON_KEY, LocalMachine};

/// The jobs in force and their store. It works while the jobs file is broken or missing, and
/// creates no state. It does not follow edits, so open one for each report.
pub struct Reporter {
    pub machine: LocalMachine,
    /// In name order, with their windows placed.
    pub jobs: Vec<Job>,
    /// Why the jobs file on disk cannot be used.
    pub problem: Option<Failure>,
}

fn has_daemon(state_dir: &Path) -> bool {
    Presence::exists(state_dir) && Presence::open(state_dir).is_ok_and(|it| it.is_held(DAEMON_KEY))
}

/// Opens the store for a report that needs no jobs. The warning says that the jobs file is broken.
pub fn open_store(globals: &Globals) -> Result<(LocalMachine, Option<String>)> {
    let (settings, warning) = match config::settings_or_saved(globals) {
        Ok(settings) => (settings, None),
        Err(failure) => (config::in_force(globals, has_daemon)?.settings, Some(failure.message)),
    };
    Ok((LocalMachine::to_look(settings)?, warning))
}

impl Reporter {
    pub fn open(globals: &Globals) -> Result<Self> {
        let InForce { settings, jobs, problem } = config::in_force(globals, has_daemon)?;
        Ok(Self { machine: LocalMachine::to_look(settings)?, jobs, problem })
    }

    pub fn zone(&self) -> &Zone {
        &self.machine.settings.zone
    }

    /// Reads one snapshot, without blocking a writer.
    pub fn look<T>(
        &self,
        mut work: impl FnMut(&mut Transaction<'_>, &Scene<'_>) -> CoreResult<T>,
    ) -> Result<T> {
        let scene = Scene {
            jobs: &self.jobs,
            zone: self.zone(),
            has_daemon: self.machine.has_daemon(),
            broken_file: self.problem.as_ref().map(|problem| problem.message.as_str()),
        };
        Ok(self.machine.look(|txn| work(txn, &scene))?)
    }

    pub fn overview(&self) -> Result<Overview> {
        self.look(|txn, scene| self.overview_in(txn, scene))
    }

    /// The store's overview, with the problem that the daemon reports, if any.
    pub fn overview_in(
        &self,
        txn: &mut Transaction<'_>,
        scene: &Scene<'_>,
    ) -> CoreResult<Overview> {
        daemon_problem::overview(self.machine.state_dir(), txn, scene)
    }

    pub fn explain(&self, job: &JobName, when: &When) -> Result<Explanation> {
        self.look(|txn, scene| report::explain(txn, scene, job, when))
    }

    /// `None` if there is no such run.
    pub fn explain_run(&self, id: RunId) -> Result<Option<Explanation>> {
        self.look(|txn, scene| {
            txn.tx.run(id)?.map(|run| report::explain_run(txn, scene, &run)).transpose()
        })
    }

    pub fn status(&self) -> Result<Overview> {
        catch_up_with_ledger(&self.machine);
        let overview = self.overview()?;
        // The overview is still shown when the disk is too full to record a dead run's end.
        let has_dead_run = overview.open.iter().any(|open| open.is_unattended);
        if has_dead_run && self.machine.recover_runs().is_ok() {
            self.overview()
        } else {
            Ok(overview)
        }
    }

    /// Explains the run with this `id`, or the slot `at` that time, or else the job's latest.
    pub fn why(
        &self,
        globals: &Globals,
        job: &JobName,
        id: Option<RunId>,
        at: Option<&Moment>,
    ) -> Result<Explanation> {
        let span = at.map(|at| at.span_in_the_past(self.zone())).transpose()?;
        if !self.jobs.iter().any(|written| written.name == *job) {
            jobs::require_known(&self.machine, globals, job)
                .map_err(|unknown| self.problem.clone().unwrap_or(unknown))?;
        }
        let _ = self.machine.recover_runs();
        let Some(id) = id else {
            return self.explain(job, &span.map_or(When::Latest, When::During));
        };
        self.explain_run(id)?.filter(|it| it.job == *job).ok_or_else(|| no_such_run(job, id))
    }
}

pub fn no_such_run(job: &JobName, id: RunId) -> Failure {
    let hint = format!("`offpeak history {}` lists its runs", report::word(job.as_str()));
    Failure::input(format!("{job} has no run {id}")).with_hint(hint)
}
