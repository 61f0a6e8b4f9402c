//! Pausing, resuming, stopping and releasing jobs.

use std::time::Duration;

use offpeak_core::fleet::hosts;
use offpeak_core::model::cause::{Reason, RunId};
use offpeak_core::model::clock::after;
use offpeak_core::model::job::EndRules;
use offpeak_core::model::name::{HostName, JobName};
use offpeak_core::model::run::{Outcome, Run};
use offpeak_core::model::zone::Zone;
use offpeak_core::ports::locks::Lock;
use offpeak_core::ports::records::Pause;
use offpeak_core::run::control::{self, Stopping};
use offpeak_core::run::recovery;

use crate::app::jobs;
use crate::app::moment::Moment;
use crate::app::selection::Selection;
use crate::base::failure::{Failure, Kind, Result};
use crate::config;
use crate::config::globals::Globals;
use crate::os::clock;
use crate::os::identity::{self, Signal};
use crate::runtime::machine::LocalMachine;

pub struct Paused {
    /// Never empty.
    pub pauses: Vec<Pause>,
    /// Whether several jobs were asked for, which makes the JSON a list.
    pub is_plural: bool,
    pub zone: Zone,
    pub warnings: Vec<String>,
}

/// Pauses the `chosen` jobs, or every job, until a time, for a `length`, or until it is resumed.
pub fn pause(
    globals: &Globals,
    chosen: &Selection,
    until: Option<Moment>,
    length: Option<Duration>,
    note: Option<&str>,
) -> Result<Paused> {
    let machine = LocalMachine::new(config::settings_or_saved(globals)?)?;
    let zone = &machine.settings.zone;
    let until = until.map(|until| until.in_the_future(zone)).transpose()?;
    if let Some(past) = until.filter(|until| *until <= clock::now()) {
        return Err(Failure::input(format!("{} has passed", zone.rfc3339(past)))
            .with_hint("give a later --until"));
    }
    // A name that has never run may be paused ahead of its first `offpeak run`.
    let mut warnings = Vec::new();
    for name in &chosen.names {
        match jobs::require_known(&machine, globals, name) {
            Err(unknown) if machine.settings.file.is_some() => return Err(unknown),
            known => warnings.extend(known.err().map(|unknown| unknown.message)),
        }
    }
    let names = chosen.expand(&machine, globals)?;
    let pauses = machine.change(&locks_of(&names), |txn| {
        let until = until.or(length.map(|length| after(txn.now, length)));
        each_or_all(&names).map(|job| Ok(control::pause(txn, job, until, note)?)).collect()
    })?;
    Ok(Paused { pauses, is_plural: chosen.is_plural(), zone: zone.clone(), warnings })
}

fn locks_of(names: &[JobName]) -> Vec<Lock> {
    names.iter().cloned().map(Lock::Job).collect()
}

/// Each of `names`, or if there is none, the `None` that stands for every job.
fn each_or_all(names: &[JobName]) -> impl Iterator<Item = Option<&JobName>> {
    names.iter().map(Some).chain(names.is_empty().then_some(None))
}

pub struct Resumed {
    pub lifted: Vec<Pause>,
    pub zone: Zone,
    pub warning: Option<String>,
}

/// Lifts the pauses of the `chosen` jobs, or every pause.
pub fn resume(globals: &Globals, chosen: &Selection) -> Result<Resumed> {
    let machine = LocalMachine::new(config::settings_or_saved(globals)?)?;
    let pauses = machine.look(|txn| Ok(txn.tx.pauses()?))?;
    let is_paused = |name| pauses.iter().any(|pause| pause.job.as_ref() == Some(name));
    for name in chosen.names.iter().filter(|name| !is_paused(*name)) {
        jobs::require_known(&machine, globals, name)?;
    }
    let names = chosen.expand(&machine, globals)?;
    let (lifted, all_stay_paused) = machine.change(&[], |txn| {
        let mut lifted = Vec::new();
        for job in each_or_all(&names) {
            lifted.extend(control::resume(txn, job)?);
        }
        txn.wake_daemon();
        let covers_all = |pause: &Pause| pause.job.is_none() && pause.is_in_force(txn.now);
        Ok((lifted, txn.tx.pauses()?.iter().any(covers_all)))
    })?;
    let warning = "every job is still paused; `offpeak resume` with no name lifts that";
    Ok(Resumed {
        lifted,
        zone: machine.settings.zone,
        warning: all_stay_paused.then(|| warning.into()),
    })
}

pub struct Stopped {
    pub jobs: Vec<JobName>,
    pub runs: Vec<Run>,
    pub zone: Zone,
    /// Set if one of the runs could not be stopped.
    pub failure: Option<Failure>,
}

/// Ends the open runs of the `chosen` jobs, and waits until their ends are recorded.
pub fn stop(globals: &Globals, chosen: &Selection) -> Result<Stopped> {
    let machine = LocalMachine::new(config::settings_or_saved(globals)?)?;
    let jobs = chosen.resolve(&machine, globals)?;
    let stopped = machine.change(&locks_of(&jobs), |txn| {
        let each = jobs.iter().map(|job| control::stop(txn, job));
        Ok(each.collect::<Result<Vec<_>, _>>()?.concat())
    })?;
    finish_stopping(machine, jobs, &stopped)
}

/// As [`stop`], for one run. `None` if it has ended, or is already being stopped.
pub fn stop_run(globals: &Globals, run: &Run) -> Result<Option<Stopped>> {
    let machine = LocalMachine::new(config::settings_or_saved(globals)?)?;
    let jobs = vec![run.job.clone()];
    let stopped = machine.change(&locks_of(&jobs), |txn| {
        let goes_on = |run: &Run| run.is_open() && run.reason != Some(Reason::Stopped);
        txn.tx.run(run.id)?.filter(goes_on).map(|run| control::stop_run(txn, run)).transpose()
    })?;
    stopped.map(|stopped| finish_stopping(machine, jobs, &[stopped])).transpose()
}

fn finish_stopping(
    machine: LocalMachine,
    jobs: Vec<JobName>,
    stopped: &[(Run, Stopping)],
) -> Result<Stopped> {
    let mut awaited = Vec::new();
    for (run, stopping) in stopped {
        match stopping {
            Stopping::Signal(supervisor) => {
                if identity::signal(supervisor, Signal::TERM) {
                    identity::signal(supervisor, Signal::CONT);
                    awaited.push(run.id);
                }
            }
            Stopping::EndTree(job) => identity::end_tree(job, run.end_rules.grace),
            Stopping::Ended | Stopping::Elsewhere => {}
        }
    }
    let longest = |limit: fn(&EndRules) -> Duration| {
        stopped.iter().map(|(run, _)| limit(&run.end_rules)).max().unwrap_or_default()
    };
    // A standalone run only passes TERM on, and its job may ignore it.
    for run in await_ends(&machine, &awaited, longest(|rules| rules.grace))? {
        run.process.inspect(|job| identity::end_tree(job, Duration::ZERO));
    }
    // A job that answered TERM by exiting 0 still has its work verified.
    let verify_limit = longest(|rules| rules.verify_timeout);
    await_ends(&machine, &awaited, verify_limit + 2 * EndRules::DEFAULT_GRACE)?;
    machine.recover_runs()?;

    let runs = read(&machine, &stopped.iter().map(|(run, _)| run.id).collect::<Vec<_>>())?;
    let failure = runs.iter().find(|run| run.is_open()).map(|run| {
        Failure::new(Kind::Failed, format!("run {} is still running on {}", run.id, run.host))
            .with_hint("stop it on that host, as the user who started it")
    });
    Ok(Stopped { jobs, runs, zone: machine.settings.zone, failure })
}

fn read(machine: &LocalMachine, ids: &[RunId]) -> Result<Vec<Run>> {
    Ok(machine.look(|txn| {
        Ok(ids.iter().filter_map(|id| txn.tx.run(*id).transpose()).collect::<Result<_, _>>()?)
    })?)
}

/// Gives the runs that their supervisors have not ended after `limit`.
fn await_ends(machine: &LocalMachine, ids: &[RunId], limit: Duration) -> Result<Vec<Run>> {
    let deadline = clock::awake() + limit;
    loop {
        let mut runs = read(machine, ids)?;
        runs.retain(|run| run.is_open() && run.supervisor.as_ref().is_some_and(identity::is_alive));
        if runs.is_empty() || clock::awake() >= deadline {
            return Ok(runs);
        }
        std::thread::sleep(Duration::from_millis(25));
    }
}

pub struct Released {
    pub runs: Vec<Run>,
    pub zone: Zone,
}

/// Records as interrupted the runs that a lost host still holds.
pub fn release(
    globals: &Globals,
    job: Option<&JobName>,
    host: Option<&HostName>,
    force: bool,
) -> Result<Released> {
    let machine = LocalMachine::new(config::settings_or_saved(globals)?)?;
    if let Some(job) = job {
        jobs::require_known(&machine, globals, job)?;
    }
    machine.recover_runs()?;
    let chosen = machine.look(|txn| {
        let mut runs = txn.tx.open_runs(job)?;
        let is_named = |run: &Run| host.is_none_or(|host| *host == run.host);
        runs.retain(|run| run.outcome == Outcome::Running && is_named(run));
        Ok(hosts::narrow_to_lost(txn, runs)?)
    })?;
    let locks: Vec<_> = chosen.iter().flat_map(recovery::locks).collect();
    let runs = machine.change(&locks, |txn| {
        txn.wake_daemon();
        let release =
            |run: &Run| offpeak_core::run::control::release(txn, run.id, force).transpose();
        chosen.iter().filter_map(release).collect()
    })?;
    Ok(Released { runs, zone: machine.settings.zone })
}
