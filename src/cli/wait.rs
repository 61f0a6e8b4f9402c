use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use offpeak_core::model::input::InputError;
use offpeak_core::model::target::Target;
use offpeak_core::model::{duration, text};
use offpeak_core::network::WAITED_VARIABLE;

use crate::app::wait;
use crate::base::failure::{Failure, Kind, Result, SUCCESS, Status};
use crate::base::output;
use crate::config::globals::Globals;
use crate::runtime::probe::{Limits, Line};
use crate::view;

const CANNOT_RUN: Status = 126;
const NOT_FOUND: Status = 127;

/// Wait until destinations are reachable, then run a command
///
/// All targets must be reachable together, within one limit. Any HTTP status counts, except a
/// captive portal's 511. When the limit runs out, the command is not run and the exit code is 1.
///
/// The command gets OFFPEAK_WAITED, the seconds spent so far. A wait that finds it set uses only
/// what is left of its limit.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak wait https://api.example.com/ db:5432 -- ./publish.sh
  offpeak wait https://git.example.com/ --wait-limit 5m && git pull
  offpeak wait https://api.example.com/ --dry-run
  OFFPEAK_WAITED=$(offpeak wait db:5432 --print-waited) || exit")]
pub struct Args {
    /// https://HOST/, http://HOST/, tcp://HOST:PORT or HOST:PORT
    // Read in `run`: clap would quote a bad one whole, password and all.
    #[arg(required = true, value_name = "TARGET")]
    targets: Vec<String>,

    /// The longest wait, for all targets together; 0 tries each once
    #[arg(long, env = "OFFPEAK_WAIT_LIMIT", default_value = "30m", value_name = "DURATION")]
    #[arg(value_parser = duration::parse, hide_env_values = true)]
    wait_limit: Duration,

    /// The longest that one probe may take
    #[arg(long, default_value = "10s", value_name = "DURATION", value_parser = above_zero)]
    probe_timeout: Duration,

    /// The pause between probes, once the quick ones of the first minute are over
    #[arg(long, default_value = "5s", value_name = "DURATION", value_parser = above_zero)]
    interval: Duration,

    /// Try each target once, report, exit 0 and run nothing
    #[arg(long)]
    dry_run: bool,

    /// Print the seconds spent so far, for a script that starts itself again
    #[arg(long)]
    print_waited: bool,

    /// What to run once every target is reachable; it replaces this process
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

fn above_zero(typed: &str) -> Result<Duration, InputError> {
    Some(duration::parse(typed)?)
        .filter(|length| !length.is_zero())
        .ok_or_else(|| InputError::new("it cannot be zero").with_hint("write it like 250ms or 5s"))
}

pub fn run(args: Args, globals: &Globals) -> Result<Status> {
    let targets: Vec<Target> =
        args.targets.iter().map(|typed| typed.parse()).collect::<Result<_, _>>()?;
    let limits = Limits {
        left: args.wait_limit,
        probe_timeout: args.probe_timeout,
        interval: args.interval,
    };
    let mut line = Line::on_terminal();
    let report = wait::wait(&targets, limits, args.dry_run, &mut |progress| line.update(progress))?;
    drop(line);
    let (waited, budget) = (&report.waited, report.budget);

    if globals.json {
        output::json(&view::wait::json(&report))?;
    } else if args.print_waited {
        output::line(budget.waited_seconds())?;
    }
    if args.dry_run {
        let lines = view::wait::lines(&report);
        match (globals.json, args.print_waited) {
            (true, _) => {}
            (false, true) => output::say(lines),
            (false, false) => output::line(lines)?,
        }
        return Ok(SUCCESS);
    }
    report.require_reachable()?;
    let Some((program, arguments)) = args.command.split_first() else {
        if output::is_watched() && !globals.json {
            let spent = duration::rough(waited.spent);
            output::say(format_args!("{} after {spent}", waited.sentence()));
        }
        return Ok(SUCCESS);
    };
    let seconds = budget.waited_seconds().to_string();
    let error = Command::new(program).args(arguments).env(WAITED_VARIABLE, seconds).exec();
    let (status, hint) = match error.kind() {
        ErrorKind::NotFound => (NOT_FOUND, "check its name, its #! line and PATH"),
        _ => (CANNOT_RUN, "check that it is a program and that you may execute it"),
    };
    let name = text::quoted(&program.to_string_lossy());
    Failure::new(Kind::Failed, format!("cannot run {name}: {error}")).with_hint(hint).print();
    Ok(status)
}
