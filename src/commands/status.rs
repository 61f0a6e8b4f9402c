use crate::context::Globals;
use crate::failure::{Result, SUCCESS, Status};
use crate::output::{self, prose};
use crate::report::screen::Screen;
use crate::report::{Reporter, json};

/// The size of the screen when there is no terminal to ask.
const ROWS: usize = 50;

/// Show what needs attention, what is running or waiting, and each job's last and next run
///
/// It keeps to one screen: with many jobs, those in trouble and those due soonest are shown.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak status
  offpeak status --all | less
  offpeak status --json | jq '.attention[].message'
  offpeak status --check >/dev/null || echo 'offpeak needs you'")]
pub struct Args {
    /// Leave nothing out, not even jobs that are no longer run
    #[arg(short, long)]
    all: bool,

    /// Exit 1 if anything needs attention
    #[arg(long)]
    check: bool,
}

pub fn run(args: Args, globals: &Globals) -> Result<Status> {
    let reporter = Reporter::open(globals)?;
    let mut overview = reporter.overview()?;
    // A store that is too full to be mended can still be shown.
    if overview.open.iter().any(|open| open.is_unattended)
        && reporter.machine.recover_runs().is_ok()
    {
        overview = reporter.overview()?;
    }
    if globals.json {
        output::json(&json::status(&reporter, &overview))?;
    } else {
        let (columns, rows) = prose::terminal_size().unwrap_or((prose::COLUMNS, ROWS));
        let rows = (!args.all).then_some(rows);
        let screen = Screen { reporter: &reporter, overview: &overview, columns, rows };
        output::stream(|out| out.write_all(screen.render().as_bytes()))?;
    }
    Ok(if args.check && !overview.concerns.is_empty() { 1 } else { SUCCESS })
}
