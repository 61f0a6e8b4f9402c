use std::time::Duration;

use offpeak_core::name::JobName;
use offpeak_core::run::control::{self, Stopping};
use offpeak_core::run::{Run, RunId};
use offpeak_core::store::Lock;

use crate::child::{CHECK_LIMIT, GRACE};
use crate::context::Globals;
use crate::failure::{Failure, Kind, Result, SUCCESS, Status};
use crate::machine::LocalMachine;
use crate::os::clock;
use crate::os::identity::{self, Signal};
use crate::views::RunView;
use crate::{config, jobs, output};

/// End a job's present runs, whether they are running or waiting
///
/// A running job gets TERM, five seconds, and then KILL. It is not retried. Later slots run as
/// usual; `offpeak pause` prevents that.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak stop write-article")]
pub struct Args {
    #[arg(value_name = "JOB")]
    job: JobName,
}

pub fn run(args: Args, globals: &Globals) -> Result<Status> {
    let machine = LocalMachine::new(config::settings_or_saved(globals)?)?;
    jobs::require_known(&machine, globals, &args.job)?;
    let stopped =
        machine.change(&[Lock::Job(args.job.clone())], |turn| control::stop(turn, &args.job))?;
    let mut awaited = Vec::new();
    for (run, stopping) in &stopped {
        match stopping {
            Stopping::Signal(supervisor) => {
                if identity::signal(supervisor, Signal::TERM) {
                    identity::signal(supervisor, Signal::CONT);
                    awaited.push(run.id);
                }
            }
            Stopping::EndTree(job) => identity::end_tree(job, GRACE),
            Stopping::Ended | Stopping::Elsewhere => {}
        }
    }
    // A standalone run only passes TERM on, and its job may ignore it.
    for run in await_ends(&machine, &awaited, GRACE)? {
        run.process.inspect(|job| identity::end_tree(job, Duration::ZERO));
    }
    // A job that answered TERM by exiting 0 still has its work verified.
    await_ends(&machine, &awaited, CHECK_LIMIT + 2 * GRACE)?;
    machine.recover_runs()?;

    let runs = read(&machine, &stopped.iter().map(|(run, _)| run.id).collect::<Vec<_>>())?;
    if globals.json {
        output::json(
            &runs.iter().map(|run| RunView::new(run, &machine.settings.zone)).collect::<Vec<_>>(),
        )?;
    } else if runs.is_empty() {
        output::line(format_args!("{} is not running", args.job))?;
    } else {
        output::stream(|out| runs.iter().try_for_each(|run| writeln!(out, "{}", run.sentence())))?;
    }
    match runs.iter().find(|run| run.is_open()) {
        None => Ok(SUCCESS),
        Some(run) => Err(Failure::new(
            Kind::Failed,
            format!("run {} is still running on {}", run.id, run.host),
        )
        .with_hint("stop it on that host, as the user who started it")),
    }
}

fn read(machine: &LocalMachine, ids: &[RunId]) -> Result<Vec<Run>> {
    Ok(machine.look(|turn| {
        Ok(ids.iter().filter_map(|id| turn.tx.run(*id).transpose()).collect::<Result<_, _>>()?)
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
