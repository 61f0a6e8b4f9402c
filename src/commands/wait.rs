use std::ffi::OsString;
use std::io::ErrorKind;
use std::ops::ControlFlow;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use offpeak_core::deadline::{Budget, Stage, Verdict, WAITED_VARIABLE};
use offpeak_core::input::InputError;
use offpeak_core::target::Target;
use offpeak_core::{duration, text};
use serde_json::{Value, json};

use crate::context::Globals;
use crate::failure::{Failure, Kind, Result, SUCCESS, Status};
use crate::output::{self, style};
use crate::probe::{self, End, Limits, Line, ProbeResult, Waited};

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
    let earlier = std::env::var_os(WAITED_VARIABLE).map(|text| text.to_string_lossy().into_owned());
    let mut budget = Budget::new(args.wait_limit, earlier.as_deref())?;
    let left = if args.dry_run { Duration::ZERO } else { budget.left() };
    let limits = Limits { left, probe_timeout: args.probe_timeout, interval: args.interval };

    let mut line = Line::on_terminal();
    let waited = probe::wait(&targets, limits, &mut |progress| {
        line.update(progress);
        ControlFlow::Continue(())
    });
    drop(line);
    budget.spend(waited.spent);

    if globals.json {
        output::json(&report(&waited, budget))?;
    } else if args.print_waited {
        output::line(budget.waited_seconds())?;
    }
    if args.dry_run {
        let lines = waited.findings.iter().map(describe).collect::<Vec<_>>().join("\n");
        match (globals.json, args.print_waited) {
            (true, _) => {}
            (false, true) => output::say(lines),
            (false, false) => output::line(lines)?,
        }
        return Ok(SUCCESS);
    }
    if waited.end != End::Reachable {
        return Err(gave_up(&waited, budget));
    }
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

fn describe(found: &ProbeResult) -> String {
    let target = &found.target;
    match &found.verdict {
        Verdict::Reachable(None) => format!("{}    {target}", style::good("reachable")),
        Verdict::Reachable(Some(status)) => {
            format!("{}    {target} (HTTP {status})", style::good("reachable"))
        }
        Verdict::Unreachable(miss) => format!("{}  {target} {miss}", style::bad("unreachable")),
    }
}

fn gave_up(waited: &Waited, budget: Budget) -> Failure {
    let message = format!("gave up after {}: {}", duration::rough(budget.spent), waited.sentence());
    let stage = waited.findings.iter().filter_map(ProbeResult::miss).map(|miss| miss.stage).min();
    Failure::new(Kind::Failed, message).with_hint(match stage {
        Some(Stage::Dns) => "check the name, and that DNS works on this network",
        Some(Stage::Tls) => "check the port and the certificate; SSL_CERT_FILE adds an authority",
        Some(Stage::Reply) => "check for a login page; a port that is not HTTP needs tcp://",
        Some(Stage::Connect) | None => "check the address and the network, or raise --wait-limit",
    })
}

fn report(waited: &Waited, budget: Budget) -> Value {
    let target = |found: &ProbeResult| {
        json!({
            "target": found.target.to_string(),
            "reachable": found.is_reachable(),
            "status": match found.verdict {
                Verdict::Reachable(status) => status,
                Verdict::Unreachable(_) => None,
            },
            "stage": found.miss().map(|miss| miss.stage),
            "message": found.to_string(),
        })
    };
    json!({
        "reachable": waited.end == End::Reachable,
        "waited": budget.waited_seconds(),
        "spent_ms": waited.spent.as_millis() as u64,
        "targets": waited.findings.iter().map(target).collect::<Vec<_>>(),
    })
}
