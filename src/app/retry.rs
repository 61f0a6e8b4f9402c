//! `offpeak retry`: another attempt at a slot that did not succeed.

use offpeak_core::model::card::State;
use offpeak_core::model::job::{Command, Job};
use offpeak_core::model::name::JobName;
use offpeak_core::model::queue::MOST_INPUT_BYTES;
use offpeak_core::model::run::Run;
use offpeak_core::model::zone::Zone;
use offpeak_core::ports::records::Filter;
use offpeak_core::ports::transaction::Machine;
use offpeak_core::report::{self, word};
use offpeak_core::run::admission;
use offpeak_core::run::redo::{self, Refusal, Request};

use crate::app::reporter::no_such_run;
use crate::base::failure::{Failure, Kind, Result};
use crate::config::globals::Globals;
use crate::config::{self, JobFlags, Settings};
use crate::runtime::machine::LocalMachine;
use crate::runtime::requests;

pub struct QueuedRetry {
    pub run: Run,
    pub zone: Zone,
    pub warning: Option<String>,
}

/// What a retry runs.
pub struct Subject {
    pub settings: Settings,
    pub job: Job,
    pub input: Option<Vec<u8>>,
    /// It names the slot that `job` and `input` are for, so that no other can take its place.
    pub request: Request,
}

/// The job under the flags. A queued run is redone with its own command, flags and input.
pub fn subject(
    globals: &Globals,
    name: &JobName,
    (flags, command): (&JobFlags, Option<Command>),
    mut request: Request,
) -> Result<Subject> {
    let mut input = None;
    let (settings, job) = config::job_over(globals, name, flags, command, |settings, written| {
        let machine = LocalMachine::to_look(settings.clone())?;
        machine.recover_runs()?;
        let unwritten = || Job::new(name.clone(), Command::Argv(Vec::new()), settings.zone.clone());
        let job = written.clone().unwrap_or_else(unwritten);
        let attempt = match machine.look(|txn| redo::preview(txn, &job, request))? {
            Ok(attempt) => attempt,
            // A name that nothing knows has an error of its own.
            Err(Refusal::NothingLost) if written.is_none() => return Ok(None),
            Err(refusal @ Refusal::NothingLost) if !job.after.is_empty() => {
                let leader = word(job.after[0].as_str());
                return Err(refused(name, refusal).with_hint(format!(
                    "it runs after {}; if that failed, redo it, as with `offpeak retry {leader}`",
                    job.after
                )));
            }
            Err(refusal) => return Err(refused(name, refusal)),
        };
        if attempt.queued.is_some() && request.run.is_none() {
            let slot = Filter::slot(name, attempt.slot);
            request.run =
                machine.look(|txn| Ok(txn.tx.latest_run(slot.clone())?))?.map(|run| run.id);
        }
        let Some(own) = attempt.request() else { return Ok(written) };
        let mut own = requests::Request::open(machine.state_dir(), own, written.as_ref())?;
        input = own.input(MOST_INPUT_BYTES)?;
        Ok(own.job.map(|job| Job { name: name.clone(), ..job }))
    })?;
    Ok(Subject { settings, job, input, request })
}

/// Leaves the attempt to the daemon.
pub fn queue(globals: &Globals, name: &JobName, request: Request) -> Result<QueuedRetry> {
    let Subject { settings, job, request, .. } =
        subject(globals, name, (&JobFlags::default(), None), request)?;
    let machine = LocalMachine::new(settings)?;
    machine.recover_runs()?;
    let attempt = machine.change(&admission::locks(&job), |txn| redo::queue(txn, &job, request))?;
    let warning = "no daemon is running here, and only a daemon starts this run";
    Ok(QueuedRetry {
        run: attempt.map_err(|refusal| refused(name, refusal))?,
        zone: job.zone().clone(),
        warning: (!machine.has_daemon()).then(|| warning.into()),
    })
}

/// Stores the attempt as this process's own, for its supervisor to find.
pub fn begin_here(machine: &LocalMachine, job: &Job, request: Request) -> Result<Run> {
    // A run whose supervisor has died is a loss, and not still under way.
    machine.recover_runs()?;
    let me = &machine.identity().process;
    let attempt =
        machine.change(&admission::locks(job), |txn| redo::here(txn, job, request, me))?;
    attempt.map_err(|refusal| refused(&job.name, refusal))
}

/// The attempt that [`begin_here`] would store.
pub fn preview(machine: &LocalMachine, job: &Job, request: Request) -> Result<Run> {
    let attempt = machine.look(|txn| redo::preview(txn, job, request))?;
    attempt.map_err(|refusal| refused(&job.name, refusal))
}

fn refused(job: &JobName, refusal: Refusal) -> Failure {
    let name = word(job.as_str());
    match refusal {
        Refusal::NoSuchRun(id) => no_such_run(job, id),
        Refusal::NothingLost => Failure::input(format!(
            "{job} has no slot that failed or was missed"
        ))
        .with_hint(format!(
            "`offpeak run {name}` runs it now; --run takes a run from `offpeak history {name}`"
        )),
        Refusal::Succeeded(id) => {
            Failure::input(format!("that slot of {job} succeeded in run {id}"))
                .with_hint(format!("`offpeak retry {name} --run {id} --force` does its work again"))
        }
        Refusal::UnderWay(run) => Failure::input(format!(
            "that slot of {job} is already being tried: run {} is {}",
            run.id, run.outcome
        ))
        .with_hint(format!("`offpeak why {name} --run {}` says where it stands", run.id)),
        Refusal::CardSpent { quota, id, state } => {
            let message = format!("card {id} of {quota} is {state}, so it is not started again");
            let failure = Failure::new(Kind::NoRoom, message);
            match state {
                State::Done => failure,
                _ => failure.with_hint(report::settle_card(&quota.to_string(), &id)),
            }
        }
    }
}
