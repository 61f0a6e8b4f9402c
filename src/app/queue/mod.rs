//! The queue: one-off runs that the daemon starts.

mod add;
mod at;
mod wait;

use offpeak_core::model::agent::Prompt;
use offpeak_core::model::cause::{Reason, RunId};
use offpeak_core::model::job::{Command, Job};
use offpeak_core::model::name::JobName;
use offpeak_core::model::run::{Outcome, Run};
use offpeak_core::model::zone::Zone;
use offpeak_core::ports::transaction::Machine;
use offpeak_core::report::{self, Waiter, word};
use offpeak_core::run::{queue, recovery};

pub use self::add::{Added, NewRun, add, dry_run};
pub use self::at::in_full;
pub use self::wait::{Waited, wait};
use crate::app::jobs;
use crate::app::reporter::Reporter;
use crate::base::failure::{Failure, Kind, Result};
use crate::config;
use crate::config::globals::Globals;
use crate::runtime::machine::LocalMachine;
use crate::runtime::requests::Request;

/// The most runs that one transaction cancels, so that other writers soon get in.
const BATCH: usize = 500;

fn no_daemon(machine: &LocalMachine) -> Option<String> {
    let first = if machine.settings.file.is_some() { "" } else { "`offpeak init`, then " };
    (!machine.has_daemon()).then(|| {
        format!(
            "no daemon is running, and queued runs wait for one; start it with {first}\
             `offpeak service install` or `offpeak daemon`"
        )
    })
}

pub struct Listed {
    /// The open queued runs, in their order.
    pub runs: Vec<Run>,
    pub warnings: Vec<String>,
    pub machine: LocalMachine,
}

/// Every run that is running or waiting, queued or not, with what it waits for now.
pub fn waiters(reporter: &Reporter, job: Option<&JobName>) -> Result<Vec<Waiter>> {
    reporter.look(|txn, scene| report::waiters(txn, scene, job))
}

pub fn list(globals: &Globals, job: Option<&JobName>) -> Result<Listed> {
    let reporter = Reporter::open(globals)?;
    // The queue can still be read when the disk is too full to record a dead run's end.
    let _ = reporter.machine.recover_runs();
    let mut runs = Vec::from_iter(waiters(&reporter, job)?.into_iter().map(|waiter| waiter.run));
    runs.retain(queue::includes);
    runs.sort_by_key(|run| (run.slot, run.id));
    let Reporter { machine, problem, .. } = reporter;
    let mut warnings = Vec::from_iter(problem.map(|problem| problem.message));
    if runs.iter().any(|run| run.outcome == Outcome::Pending && machine.identity().is_here(run)) {
        warnings.extend(no_daemon(&machine));
    }
    if let Some(job) = job.filter(|_| runs.is_empty()) {
        jobs::require_known(&machine, globals, job)?;
    }
    Ok(Listed { runs, warnings, machine })
}

/// The start of a run's input, or else a command that is not in the jobs file. Only its own
/// host has them.
pub fn excerpt(machine: &LocalMachine, run: &Run) -> Option<String> {
    const BYTES: usize = 200;
    let mut request = Request::open(machine.state_dir(), run.request()?, None).ok()?;
    let input = request.input(BYTES).ok()?;
    let work = |job: Job| match job.agent.and_then(|agent| agent.prompt) {
        Some(Prompt::Text(text)) => Command::Shell(text),
        _ => job.command,
    };
    Some(match (input, request.job.map(work)) {
        (Some(input), _) => String::from_utf8_lossy(&input).into_owned(),
        (None, Some(Command::Shell(text))) => text,
        (None, Some(Command::Argv(words))) => {
            Vec::from_iter(words.iter().map(|it| word(it))).join(" ")
        }
        (None, None) => return None,
    })
}

/// Some of the queued runs.
#[derive(Clone, Debug)]
pub enum Selection {
    Numbered(Vec<RunId>),
    /// The open ones of one job, or of all.
    All(Option<JobName>),
}

impl Selection {
    fn runs(&self, machine: &LocalMachine, globals: &Globals) -> Result<Vec<Run>> {
        if let Self::All(Some(job)) = self {
            jobs::require_known(machine, globals, job)?;
        }
        Ok(machine.look(|txn| match self {
            Self::Numbered(ids) => ids.iter().map(|id| queue::find(txn, *id)).collect(),
            Self::All(job) => Ok(queue::open_runs(txn, job.as_ref())?),
        })?)
    }
}

pub struct Cancelled {
    /// The latest attempt at each run that was selected.
    pub runs: Vec<Run>,
    pub zone: Zone,
    /// Set if a run that was named had already started or ended.
    pub failure: Option<Failure>,
}

/// Ends the selected runs that have not started. An unknown number is an error, and cancels nothing.
pub fn cancel(globals: &Globals, selection: &Selection) -> Result<Cancelled> {
    let machine = LocalMachine::new(config::settings_or_saved(globals)?)?;
    let mut runs = Vec::new();
    // From the back, or the daemon would start a later run when the earlier ones were gone.
    for batch in selection.runs(&machine, globals)?.rchunks(BATCH) {
        let locks: Vec<_> = batch.iter().flat_map(recovery::locks).collect();
        let cancelled: Vec<Run> = machine.change(&locks, |txn| {
            batch.iter().rev().map(|run| queue::cancel(txn, run)).collect()
        })?;
        runs.extend(cancelled);
    }
    runs.reverse();
    let is_named = matches!(selection, Selection::Numbered(_));
    let too_late = runs.iter().find(|run| is_named && run.reason != Some(Reason::Cancelled));
    let failure = too_late.map(|run| {
        let (id, name) = (run.id, word(run.job.as_str()));
        let (state, hint) = match run.is_open() {
            true => {
                ("started", format!("`offpeak stop {name}` ends it, and the job's waiting runs"))
            }
            false => ("ended", format!("`offpeak why {name} --run {id}` says how")),
        };
        Failure::new(Kind::Failed, format!("run {id} has already {state}")).with_hint(hint)
    });
    Ok(Cancelled { runs, zone: machine.settings.zone, failure })
}
