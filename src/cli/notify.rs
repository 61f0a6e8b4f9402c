use offpeak_core::model::name::JobName;

use super::show;
use crate::app::notify::{self};
use crate::base::failure::{Kind, Result, SUCCESS, Status};
use crate::config::globals::Globals;
use crate::runtime::notify::{delivery, ping};

/// Test the channels of [notify], and see or send what they have not delivered
///
/// Notices are delivered without this command, by the daemon or after an `offpeak run`.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak notify test
  offpeak notify list
  offpeak notify deliver")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Send a test notice to every channel; exit 1 if one does not take it
    #[command(after_help = "\
Examples:
  offpeak notify test
  offpeak notify test --ping backup")]
    Test {
        /// Test this job's `ping` address instead, with a ping that only adds to the monitor's log
        #[arg(long, value_name = "JOB")]
        ping: Option<JobName>,
    },
    /// List the notices that have not been delivered, and why
    #[command(after_help = "\
Examples:
  offpeak notify list
  offpeak notify list --json")]
    List,
    /// Deliver every stored notice now; exit 1 if a channel does not take them
    #[command(after_help = "\
Examples:
  offpeak notify deliver")]
    Deliver,
    /// Deliver the notices that are due; only offpeak calls this
    #[command(hide = true)]
    Courier,
    /// Send a supervisor's pings; only offpeak calls this
    #[command(hide = true)]
    Pinger,
}

pub fn run(args: Args, globals: &Globals) -> Result<Status> {
    let results = match args.action {
        Action::Test { ping: None } => notify::test(globals)?,
        Action::Test { ping: Some(job) } => vec![notify::test_ping(&job, globals)?],
        Action::Deliver => notify::deliver(globals)?,
        Action::List => return show(&notify::list(globals)?, globals),
        Action::Courier => return delivery::serve(globals).map(|()| SUCCESS),
        Action::Pinger => {
            ping::serve();
            return Ok(SUCCESS);
        }
    };
    show(&results, globals)?;
    Ok(if results.iter().all(|it| it.sent.is_ok()) { SUCCESS } else { Kind::Failed.status() })
}
