use offpeak_core::model::cause::RunId;
use offpeak_core::run::redo::Request;

use super::run::{self, Slot};
use crate::app::retry;
use crate::base::failure::{Failure, Result, Status};
use crate::base::output;
use crate::config::globals::Globals;

/// Make another attempt at a slot that failed or was missed
///
/// The attempt has the slot's own OFFPEAK_DATE and counts for that slot's period, so the job's next
/// slot still runs. Its `after` jobs follow. It runs here, with the gates, options and exit codes
/// of `run`. With nothing to redo it exits 2, and for a card that is done or unknown, 3.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak retry write-article
  offpeak retry write-article --run 812 --queue
  offpeak retry backup -- ./backup.sh")]
pub struct Retry {
    /// The slot of this run; with --force, even if it succeeded [default: the latest that was lost]
    #[arg(long, value_name = "ID")]
    run: Option<RunId>,

    /// Leave the attempt to the daemon, and return at once
    #[arg(long)]
    queue: bool,

    #[command(flatten)]
    call: run::Args,
}

pub fn run(args: Retry, globals: &Globals) -> Result<Status> {
    if !args.queue {
        return run::run_slot(args.call, Slot::Earlier(args.run), globals);
    }
    if args.call.has_options() {
        return Err(Failure::input(
            "--queue takes no option but --run and --force, and no command",
        )
        .with_hint("the daemon runs the job as it is written; to change it, leave out --queue"));
    }
    let queued =
        retry::queue(globals, &args.call.job, Request { run: args.run, force: args.call.force })?;
    queued.warning.iter().for_each(output::warn);
    super::show(&queued, globals)
}
