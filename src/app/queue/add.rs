//! `queue add`.

use std::env;

use jiff::Timestamp;
use offpeak_core::model::error::{CoreError, Fault};
use offpeak_core::model::job::{Command, Job};
use offpeak_core::model::name::{CardId, JobName, QueueId};
use offpeak_core::model::queue::{GENERATION_VARIABLE, MOST_INPUT_BYTES, RequestId};
use offpeak_core::model::run::Run;
use offpeak_core::model::zone::Zone;
use offpeak_core::run::admission::{self, Next};
use offpeak_core::run::dry_run::Call;
use offpeak_core::run::queue::{self, Addition};

use super::at;
use crate::app::dry_run::{self, DryRun};
use crate::base::failure::{Failure, Kind, Result};
use crate::config::globals::Globals;
use crate::config::{self, JobFlags, QueuedJob};
use crate::os::clock;
use crate::runtime::child::{self, Prepared};
use crate::runtime::machine::LocalMachine;
use crate::runtime::requests::{self, Definition};
use crate::runtime::run::JobEnv;
use crate::runtime::stores;

/// It may hold secrets, so it has no `Debug`.
pub struct NewRun {
    pub job: JobName,
    pub flags: JobFlags,
    /// `None` for that of the file's job.
    pub command: Option<Command>,
    /// As typed. `None` for now.
    pub at: Option<String>,
    pub input: Option<Vec<u8>>,
    pub id: Option<QueueId>,
    pub card: Option<CardId>,
    /// Passes a pause, `skip_dates` and `quiet_hours`.
    pub force: bool,
}

impl NewRun {
    /// A job of the file, now and as it is.
    pub fn of(job: JobName) -> Self {
        let flags = JobFlags::default();
        Self {
            job,
            flags,
            command: None,
            at: None,
            input: None,
            id: None,
            card: None,
            force: false,
        }
    }
}

pub struct Added {
    pub run: Run,
    /// What the gates say of a new run. `None` if the job had a run with that id, which is `run`.
    pub next: Option<Next>,
    pub now: Timestamp,
    pub zone: Zone,
    pub warnings: Vec<String>,
}

/// Stores a run for the daemon. On an error nothing is queued.
pub fn add(globals: &Globals, new: NewRun) -> Result<Added> {
    let QueuedJob { settings, job, written, is_callers } =
        config::queued_job(globals, &new.job, &new.flags, new.command.clone())?;
    let (machine, now) = (LocalMachine::new(settings)?, clock::now());
    let zone = machine.settings.zone.clone();
    // Before the time is read: a call that is repeated later names a time that has passed.
    if let Some(id) = &new.id
        && let Some(run) = machine.look(|txn| Ok(txn.tx.run_with_queue_id(&job.name, id)?))?
    {
        return Ok(Added { run, next: None, now, zone, warnings: Vec::new() });
    }
    let (mut addition, mut warnings) = checked(&new, &job, &zone, now)?;
    let (prepared, _) = Prepared::with_warnings(&job.launch)?;
    if !is_callers {
        // It will have the daemon's PATH, so only its own paths can be checked here.
        warnings.extend(config::missing_paths([&job]));
    } else if let Err(exit) = child::foresee(&prepared, &job.command) {
        warnings.push(format!("if it started now, it {exit}"));
    }

    addition.request = write_request(&machine, &job, written.as_ref(), new.input.as_deref())?;
    let stored = machine.change(&admission::locks(&job), |txn| {
        Ok(match queue::add(txn, &job, &addition)? {
            queue::Added::New(run) => (Some(queue::outlook(txn, &job, &run)?), run),
            queue::Added::Existing(run) => (None, run),
        })
    });
    let may_be_stored = match &stored {
        Ok((next, _)) => next.is_some(),
        Err(error) => matches!(error, CoreError::Store(error) if error.fault != Fault::Full),
    };
    if let Some(request) = addition.request.filter(|_| !may_be_stored) {
        requests::remove(machine.state_dir(), &request);
    }
    let (next, run) = stored?;
    if let Some(Next::End(report)) = &next {
        warnings.push(format!("as things stand it will not start: {}", report.detail));
    }
    warnings.extend(super::no_daemon(&machine));
    Ok(Added { run, next, now, zone, warnings })
}

/// Tries each gate once for the run that [`add`] would queue, and queues nothing.
pub fn dry_run(globals: &Globals, new: NewRun) -> Result<(DryRun, Vec<String>)> {
    let QueuedJob { settings, job, .. } =
        config::queued_job(globals, &new.job, &new.flags, new.command.clone())?;
    let (addition, warnings) = checked(&new, &job, &settings.zone, clock::now())?;
    let job_env = JobEnv::new(&job.launch, config::nested_env(globals, &settings, false));
    job_env.prepared.as_ref().map_err(Clone::clone)?;
    let machine = LocalMachine::to_look(settings)?;
    let run = machine.look(|txn| queue::new_run(txn, &job, &addition))?;
    let call = Call { attempt: Some(&run), only_card: None, force: new.force };
    let report = dry_run::try_gates(&machine, &job, &job_env, call)?;
    Ok((report, warnings))
}

fn checked(
    new: &NewRun,
    job: &Job,
    zone: &Zone,
    now: Timestamp,
) -> Result<(Addition, Vec<String>)> {
    if new.input.as_ref().is_some_and(|input| input.len() > MOST_INPUT_BYTES) {
        return Err(Failure::input("the input is larger than 1 MiB, which is the limit")
            .with_hint("put it in a file, and give the job that file's name"));
    }
    let has_input = new.input.as_ref().is_some_and(|input| !input.trim_ascii().is_empty());
    if job.agent.as_ref().is_some_and(|agent| agent.lacks_prompt()) && !has_input {
        return Err(Failure::input(format!("{} has no prompt", job.name))
            .with_hint("give one with --input or --prompt"));
    }
    if new.card.is_some() && !job.takes_cards() {
        return Err(Failure::input("--card names one of a job's cards, but this job takes none")
            .with_hint("add --cards QUOTA"));
    }
    let at::Start { at, warning } = at::parse(new.at.as_deref().unwrap_or("now"), zone, now)?;
    let (id, only_card) = (new.id.clone(), new.card.clone());
    let addition =
        Addition { at, id, only_card, request: None, generation: generation(), forced: new.force };
    Ok((addition, Vec::from_iter(warning)))
}

/// One more than that of the run whose job is calling, if one is.
fn generation() -> u32 {
    let parents = env::var(GENERATION_VARIABLE).ok().and_then(|text| text.parse::<u32>().ok());
    env::var_os("OFFPEAK_RUN_ID").map_or(0, |_| parents.unwrap_or(0).saturating_add(1))
}

fn write_request(
    machine: &LocalMachine,
    job: &Job,
    written: Option<&Job>,
    input: Option<&[u8]>,
) -> Result<Option<RequestId>> {
    let definition = Definition::of(job, written).map_err(|_| {
        Failure::input("the working directory, or another of the run's paths, is not UTF-8")
            .with_hint("rename it, or name another with --dir")
    })?;
    if definition.is_empty() && input.is_none() {
        return Ok(None);
    }
    let state_dir = machine.state_dir();
    stores::create_state_dir(state_dir)?;
    requests::write(state_dir, &definition, input).map(Some).map_err(|error| {
        Failure::new(Kind::Store, format!("cannot write to {}: {error}", state_dir.display()))
            .with_hint("check the disk's space and the directory's permissions")
    })
}
