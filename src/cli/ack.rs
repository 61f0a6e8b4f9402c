use super::selection::Jobs;
use crate::app::ack;
use crate::base::failure::{Result, Status};
use crate::config::globals::Globals;

/// Clear a job's failure, miss or starvation from `status`, until the next one
///
/// With no name it clears every job's. The history keeps it, and `offpeak retry` can still redo it.
/// An unknown card is not cleared: settle it with `offpeak card done`, `requeue` or `cancel`.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak ack backup publish
  offpeak ack --match 'blog-*'
  offpeak ack")]
pub struct Ack {
    #[command(flatten)]
    jobs: Jobs,
}

pub fn run(args: Ack, globals: &Globals) -> Result<Status> {
    super::show(&ack::ack(globals, &args.jobs.into())?, globals)
}
