use std::ffi::OsString;

use super::show;
use crate::app::doctor::{self, Caller, Origin};
use crate::app::self_test;
use crate::base::failure::{Result, SUCCESS, Status};
use crate::base::output;
use crate::config::globals::Globals;

/// Find what would break tonight, in the environment that the daemon really has
///
/// It runs no job and changes nothing. It tries each `needs` target once, and no other address.
/// It exits 1 if it finds an error.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak doctor
  offpeak doctor --offline
  offpeak doctor --self-test
  offpeak doctor --json | jq -r '.findings[].fix'")]
pub struct Args {
    /// Do not try the jobs' destinations
    #[arg(long)]
    offline: bool,

    /// Test offpeak itself on this system, in a scratch directory; the output suits a bug report
    #[arg(long, conflicts_with = "offline")]
    self_test: bool,

    /// This process has been given that environment, and reports to the one that started it
    #[arg(long, hide = true)]
    inside: Option<Origin>,

    #[arg(long, hide = true, allow_hyphen_values = true)]
    caller_path: Option<OsString>,
}

pub fn run(args: Args, globals: &Globals) -> Result<Status> {
    if let Some(origin) = args.inside {
        let caller = Caller { origin, path: args.caller_path.unwrap_or_default() };
        output::json(&doctor::examine_here(globals, &caller, args.offline))?;
        return Ok(SUCCESS);
    }
    if args.self_test {
        let report = self_test::run()?;
        show(&report, globals)?;
        return Ok(if report.is_ok() { SUCCESS } else { 1 });
    }
    let report = doctor::examine(globals, args.offline)?;
    show(&report, globals)?;
    Ok(if report.is_ok() { SUCCESS } else { 1 })
}
