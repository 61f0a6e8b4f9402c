//! Reading and following a job's logs.

use std::path::PathBuf;
use std::time::Duration;

use offpeak_core::model::cause::RunId;
use offpeak_core::model::name::{CardId, JobName};
use offpeak_core::model::run::{Outcome, Run};
use offpeak_core::model::text::quoted;
use offpeak_core::ports::records::Filter;
use offpeak_core::ports::transaction::Machine;
use offpeak_core::report::When;

use super::log_reader::{Reader, last_lines};
use super::reporter::{self, Reporter};
use crate::app::jobs;
use crate::app::moment::Moment;
use crate::base::failure::{Failure, Kind, Result};
use crate::config::globals::Globals;
use crate::runtime::machine::LocalMachine;
use crate::runtime::{log_names, logs};

/// How often a followed log is read.
const TICK: Duration = Duration::from_millis(200);
/// More runs than can start between two reads.
const RECENT: u32 = 50;

/// The run with this `id`, or the one `at` that time, or else the latest that has a log.
pub fn choose_run(
    machine: &LocalMachine,
    globals: &Globals,
    job: &JobName,
    id: Option<RunId>,
    at: Option<&Moment>,
) -> Result<Option<Run>> {
    jobs::require_known(machine, globals, job)?;
    let _ = machine.recover_runs();
    Ok(match (id, at) {
        (Some(id), _) => {
            let run = machine.look(|txn| Ok(txn.tx.run(id)?))?.filter(|run| run.job == *job);
            Some(run.ok_or_else(|| reporter::no_such_run(job, id))?)
        }
        (_, Some(at)) => {
            let when = When::During(at.span_in_the_past(&machine.settings.zone)?);
            let explanation = Reporter::open(globals)?.explain(job, &when)?;
            let absent = |_| Failure::new(Kind::Failed, &explanation.summary);
            Some(explanation.subject.clone().map_err(absent)?)
        }
        (None, None) => latest_with_output(machine, job)?,
    })
}

/// The latest run that had the card, of `job` or of any job.
pub fn run_of_card(
    machine: &LocalMachine,
    globals: &Globals,
    job: Option<&JobName>,
    card: &CardId,
) -> Result<Run> {
    job.map(|job| jobs::require_known(machine, globals, job)).transpose()?;
    let filter = Filter { job: job.cloned(), card: Some(card.clone()), ..Filter::default() };
    let runs = machine.look(|txn| Ok(txn.tx.runs(&filter)?))?;
    runs.into_iter().max_by_key(|run| (run.started_at, run.id)).ok_or_else(|| {
        let of_job = job.map(|job| format!(" of {job}")).unwrap_or_default();
        Failure::input(format!("no run{of_job} has had the card {}", quoted(card.as_str())))
            .with_hint("`offpeak card list` shows the cards, and `card show` the story of one")
    })
}

/// The latest run that started, unless a later one failed and left output, as `only_if` may.
fn latest_with_output(machine: &LocalMachine, job: &JobName) -> Result<Option<Run>> {
    Ok(machine.look(|txn| {
        let started = txn.tx.latest_run(Filter { only_started: true, ..Filter::job(job) })?;
        let last = txn.tx.latest_run(Filter::job(job))?.filter(|last| {
            let matters = last.outcome == Outcome::Failed || started.is_none() && !last.is_open();
            matters && logs::find(machine, last).is_some()
        });
        Ok(last.or(started))
    })?)
}

/// A run's log, or a part of it.
pub struct LogPart<'a> {
    pub run: &'a Run,
    /// `None` if the run has printed nothing.
    pub path: Option<PathBuf>,
    pub bytes: Vec<u8>,
}

/// The whole log, as it is now.
pub fn read<'a>(machine: &LocalMachine, run: &'a Run) -> Result<LogPart<'a>> {
    let mut reader = Reader::new(machine, run);
    if reader.path().is_none() && !machine.identity().is_here(run) {
        let message = format!("run {} ran on {}, which keeps its log", run.id, run.host);
        return Err(Failure::new(Kind::Failed, message).with_hint("ask for it there"));
    }
    let bytes = loop {
        match reader.read_on()? {
            Some(bytes) => break bytes,
            None => std::thread::sleep(TICK),
        }
    };
    Ok(LogPart { run, path: reader.path().map(Into::into), bytes })
}

/// Whether the run printed something here, and its file is gone.
pub fn was_deleted(machine: &LocalMachine, run: &Run) -> bool {
    log_names::owned_file(machine.state_dir(), run).is_some_and(|file| !file.exists())
}

/// Receives a log that is being followed.
pub trait Follower {
    fn begin(&mut self, run: &Run, is_here: bool);
    fn write(&mut self, part: LogPart<'_>) -> Result<()>;
    /// Called only for a run that was open at [`Self::begin`].
    fn end(&mut self, run: &Run);
    /// Following stops once this is false.
    fn is_reading(&self) -> bool;
}

/// Waits for one tick, and says whether to go on.
fn wait(follower: &dyn Follower) -> bool {
    std::thread::sleep(TICK);
    follower.is_reading()
}

/// Follows the log of `run` until the run ends, beginning with its last `lines`.
pub fn follow_run(
    machine: &LocalMachine,
    run: &Run,
    mut lines: Option<usize>,
    follower: &mut dyn Follower,
) -> Result<()> {
    let (mut run, mut reader) = (run.clone(), Reader::default());
    follower.begin(&run, machine.identity().is_here(&run));
    let was_open = run.is_open();
    loop {
        if reader.path().is_none() {
            reader = Reader::new(machine, &run);
        }
        // The run was read first, so if it had ended, this is the whole of the rest.
        if let Some(bytes) = reader.read_on()? {
            let bytes = last_lines(&bytes, lines.take().unwrap_or(usize::MAX)).into();
            follower.write(LogPart { run: &run, path: reader.path().map(Into::into), bytes })?;
            if !run.is_open() {
                break;
            }
        }
        if !wait(follower) {
            return Ok(());
        }
        let _ = machine.recover_runs();
        // After a restore, its number may be another run's.
        let stored = machine.look(|txn| Ok(txn.tx.run(run.id)?))?;
        let Some(stored) = stored.filter(|it| logs::tag(it) == logs::tag(&run)) else { break };
        run = stored;
        if !run.is_open() {
            // The supervisor adds its last line to the log just after it records the end.
            std::thread::sleep(TICK);
        }
    }
    if was_open {
        follower.end(&run);
    }
    Ok(())
}

/// Follows each run of `job` that starts after `last`.
pub fn follow_later_runs(
    mut machine: LocalMachine,
    job: &JobName,
    mut last: Option<Run>,
    follower: &mut dyn Follower,
) -> Result<()> {
    while wait(follower) {
        // Until a run creates the store, `machine` reads an empty one in memory.
        if last.is_none() && machine.settings.database.is_none() {
            machine = LocalMachine::to_look(machine.settings.clone())?;
        }
        let started = Filter { only_started: true, latest: Some(RECENT), ..Filter::job(job) };
        let mut newer = machine.look(|txn| Ok(txn.tx.runs(&started)?))?;
        let order = |run: &Run| (run.started_at.or(run.ended_at), run.id);
        newer.retain(|run| last.as_ref().is_none_or(|last| order(run) > order(last)));
        newer.sort_by_key(order);
        for run in newer {
            follow_run(&machine, &run, None, follower)?;
            last = Some(run);
        }
    }
    Ok(())
}
