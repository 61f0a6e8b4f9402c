use std::path::PathBuf;
use std::time::Duration;

use offpeak_core::model::duration;

use crate::base::failure::{Result, SUCCESS, Status};
use crate::config::globals::Globals;

/// Run the jobs file's jobs at their times
///
/// It stays in the foreground and tells what it does on stderr; `offpeak service install` keeps it
/// running. An edit of the file takes effect by itself. On TERM or Ctrl-C it starts nothing more
/// and exits, and running jobs finish under their own supervisors.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak daemon
  offpeak daemon --config ./offpeak.toml --state-dir ./state --for 30s")]
pub struct Args {
    /// Stop after this long
    #[arg(long = "for", value_name = "DURATION", value_parser = duration::parse)]
    length: Option<Duration>,

    /// The service's private variables; only the property list gives this
    #[arg(long, hide = true, require_equals = true)]
    service_env: Option<PathBuf>,
}

pub fn run(args: Args, globals: &Globals) -> Result<Status> {
    if let Some(file) = &args.service_env {
        crate::app::service::restart_with(file)?;
    }
    crate::runtime::daemon::run(globals, args.length).map(|()| SUCCESS)
}
