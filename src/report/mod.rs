//! The reports that the commands and the dashboard share. The rules are in the core's `report`.

pub mod json;
pub mod log;
pub mod screen;

use std::path::Path;

use offpeak_core::job::Job;
use offpeak_core::name::JobName;
use offpeak_core::quota::QuotaResult;
use offpeak_core::report::{self, Explanation, Overview, Scene, When};
use offpeak_core::run::RunId;
use offpeak_core::turn::Turn;
use offpeak_core::zone::Zone;

use crate::config::{self, InForce, Settings};
use crate::context::Globals;
use crate::daemon::health;
use crate::failure::{Failure, Result};
use crate::machine::{DAEMON_KEY, LocalMachine};
use crate::os::presence::Presence;
use crate::output;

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

/// For a report that needs no jobs. It warns if the jobs file is broken.
pub fn settings(globals: &Globals) -> Result<Settings> {
    config::settings_or_saved(globals).or_else(|failure| {
        let settings = config::in_force(globals, has_daemon)?.settings;
        output::warn(failure.message);
        Ok(settings)
    })
}

impl Reporter {
    pub fn open(globals: &Globals) -> Result<Self> {
        let InForce { settings, jobs, problem } = config::in_force(globals, has_daemon)?;
        Ok(Self { machine: LocalMachine::to_look(settings)?, jobs, problem })
    }

    pub fn zone(&self) -> &Zone {
        &self.machine.settings.zone
    }

    /// Reads one snapshot, holding up no writer.
    pub fn look<T>(
        &self,
        mut work: impl FnMut(&mut Turn<'_>, &Scene<'_>) -> QuotaResult<T>,
    ) -> Result<T> {
        let scene = Scene {
            jobs: &self.jobs,
            zone: self.zone(),
            has_daemon: self.machine.has_daemon(),
            broken_file: self.problem.as_ref().map(|problem| problem.message.as_str()),
        };
        Ok(self.machine.look(|turn| work(turn, &scene))?)
    }

    pub fn overview(&self) -> Result<Overview> {
        self.look(|turn, scene| self.overview_in(turn, scene))
    }

    /// The store's overview, with what the daemon says of itself.
    pub fn overview_in(&self, turn: &mut Turn<'_>, scene: &Scene<'_>) -> QuotaResult<Overview> {
        let mut overview = report::overview(turn, scene)?;
        if scene.has_daemon
            && let Some(problem) = health::problem(self.machine.state_dir())
        {
            overview.note_stall(&problem);
        }
        Ok(overview)
    }

    pub fn explain(&self, job: &JobName, when: &When) -> Result<Explanation> {
        self.look(|turn, scene| report::explain(turn, scene, job, when))
    }

    /// `None` if there is no such run.
    pub fn explain_run(&self, id: RunId) -> Result<Option<Explanation>> {
        self.look(|turn, scene| {
            turn.tx.run(id)?.map(|run| report::explain_run(turn, scene, &run)).transpose()
        })
    }
}

pub fn no_such_run(job: &JobName, id: RunId) -> Failure {
    let hint = format!("`offpeak history {}` lists its runs", report::word(job.as_str()));
    Failure::input(format!("{job} has no run {id}")).with_hint(hint)
}
