use offpeak_core::daemon::pruning::Scope;
use offpeak_core::duration;
use offpeak_core::text::counted;

use crate::context::Globals;
use crate::failure::{Result, SUCCESS, Status};
use crate::machine::LocalMachine;
use crate::{config, housekeeping, output};

/// Delete history and logs that are older than `keep`, now
///
/// The daemon does this by itself, and so does `offpeak run` from time to time. Each job's ten
/// latest runs and latest success stay, and so do card ids and any use that a quota can still see.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak prune")]
pub struct Args {}

pub fn run(_: Args, globals: &Globals) -> Result<Status> {
    let machine = LocalMachine::new(config::settings(globals)?)?;
    let pruned = housekeeping::prune(&machine, Scope::ByHand)?;
    if globals.json {
        output::json(&pruned)?;
    } else {
        let (runs, logs) = (counted(pruned.runs, "run"), counted(pruned.logs, "log"));
        output::line(format_args!(
            "deleted {runs} and {logs} older than {}",
            duration::exact(machine.settings.policy.keep)
        ))?;
    }
    Ok(SUCCESS)
}
