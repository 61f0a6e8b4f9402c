//! `digest`.

use crate::app::digest;
use crate::app::moment::Moment;
use crate::app::reporter::Reporter;
use crate::base::failure::{Result, Status};
use crate::config::globals::Globals;
use crate::view::digest::DigestScreen;

/// Show the whole night on one screen: problems first, then what was done and is still owed
///
/// Each slot counts once, by its last attempt.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak digest
  offpeak digest --since 18:00
  offpeak digest --since 7d --all | less
  offpeak digest --json | jq '.problems[].next_step'")]
pub struct Args {
    /// From this time on: a time of day, a date, an instant, or a duration ago [default: 24h]
    #[arg(long, value_name = "TIME")]
    since: Option<Moment>,

    /// Do not keep to one screen, and show summaries in full
    #[arg(short, long)]
    all: bool,
}

pub fn run(args: Args, globals: &Globals) -> Result<Status> {
    let digest = digest::digest(&Reporter::open(globals)?, args.since.as_ref())?;
    let screen = DigestScreen::new(&digest);
    super::show(&DigestScreen { size: screen.size.filter(|_| !args.all), ..screen }, globals)
}
