use offpeak_core::model::name::JobName;

use crate::app::ack;
use crate::base::failure::{Result, Status};
use crate::config::globals::Globals;

/// Clear a job's failure, miss or starvation from `status`, until the next one
///
/// The history keeps it, and `offpeak retry` can still redo it. An unknown card is not cleared:
/// settle it with `offpeak card done`, `requeue` or `cancel`.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak ack backup publish
  offpeak ack")]
pub struct Ack {
    /// The jobs [default: every job]
    #[arg(value_name = "JOB")]
    jobs: Vec<JobName>,
}

pub fn run(args: Ack, globals: &Globals) -> Result<Status> {
    super::show(&ack::ack(globals, &args.jobs)?, globals)
}
