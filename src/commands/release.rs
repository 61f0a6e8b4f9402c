use offpeak_core::fleet::hosts;
use offpeak_core::name::{HostName, JobName};
use offpeak_core::run::{Outcome, Run, recovery};

use crate::context::Globals;
use crate::failure::{Result, SUCCESS, Status};
use crate::machine::LocalMachine;
use crate::views::RunView;
use crate::{config, jobs, output};

/// End the runs that a lost host still holds
///
/// A run that has started keeps its seat and blocks its job until its own host ends it, because a
/// sleeping laptop is not a dead one. This records it as interrupted instead. Its work may have
/// been done, so its quota stays spent and its card becomes unknown.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak release write-article
  offpeak release --host old-laptop")]
pub struct Args {
    #[arg(value_name = "JOB", required_unless_present = "host")]
    job: Option<JobName>,

    /// Only the runs of this host
    #[arg(long, value_name = "NAME")]
    host: Option<HostName>,

    /// Even if the host was heard from in the last five minutes
    #[arg(long)]
    force: bool,
}

pub fn run(args: Args, globals: &Globals) -> Result<Status> {
    let machine = LocalMachine::new(config::settings_or_saved(globals)?)?;
    if let Some(job) = &args.job {
        jobs::require_known(&machine, globals, job)?;
    }
    machine.recover_runs()?;
    let chosen = machine.look(|turn| {
        let mut runs = turn.tx.open_runs(args.job.as_ref())?;
        let is_named = |run: &Run| args.host.as_ref().is_none_or(|host| *host == run.host);
        runs.retain(|run| run.outcome == Outcome::Running && is_named(run));
        Ok(hosts::narrow_to_lost(turn, runs)?)
    })?;
    let locks: Vec<_> = chosen.iter().flat_map(recovery::locks).collect();
    let released: Vec<Run> = machine.change(&locks, |turn| {
        let release =
            |run: &Run| offpeak_core::run::control::release(turn, run.id, args.force).transpose();
        chosen.iter().filter_map(release).collect()
    })?;
    if globals.json {
        let view = |run| RunView::new(run, &machine.settings.zone);
        output::json(&released.iter().map(view).collect::<Vec<_>>())?;
        return Ok(SUCCESS);
    }
    if released.is_empty() {
        output::line("no such run is held; `offpeak status` shows what each host holds")?;
    }
    for run in &released {
        output::line(run.sentence())?;
        if let Some((quota, card)) = &run.card {
            output::say(format_args!(
                "card {card} may have gone out: settle it with \
                 `offpeak card done|requeue|cancel {quota} --id {card}`"
            ));
        }
    }
    Ok(SUCCESS)
}
