use std::borrow::Cow;
use std::path::PathBuf;
use std::time::Duration;

use offpeak_core::duration;
use offpeak_core::text::{counted, printable};
use offpeak_import::spread::{Spread, spread};
use offpeak_import::{File, Format};
use serde_json::json;
use similar::TextDiff;

use crate::context::Globals;
use crate::failure::{Failure, Result, SUCCESS, Status};
use crate::{output, sources};

/// Print a crontab with its start minutes moved apart
///
/// Only minutes change, for the lowest peak with the smallest moves. Each job keeps its hours, days,
/// spacing and number of runs, and fixed jobs that share an hour keep their order. A line under
/// `# offpeak: keep` stays. The file itself is never changed.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak spread --diff
  offpeak spread /etc/cron.d/reports --max-shift 5m
  offpeak spread > new.cron && crontab new.cron")]
pub struct Args {
    /// A crontab; `-` is stdin [default: your own]
    file: Option<PathBuf>,

    /// How far a job may move, either way
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = duration::parse)]
    max_shift: Duration,

    /// Show the change as a unified diff
    #[arg(long)]
    diff: bool,

    /// crontab or system-crontab [default: what the file shows]
    #[arg(long)]
    format: Option<Format>,
}

pub fn run(args: Args, globals: &Globals) -> Result<Status> {
    if !args.max_shift.is_zero() && args.max_shift < duration::MINUTE {
        let shift = duration::exact(args.max_shift);
        return Err(Failure::input(format!("--max-shift is {shift}, and cron counts in minutes"))
            .with_hint("a bare number is seconds; write minutes like 15m"));
    }
    let before = crontab(&args)?;
    let spread = spread(&before, args.max_shift);
    let after = &spread.file;
    if globals.json {
        output::json(&json!({
            "source": before.name,
            "peak_before": spread.peak_before,
            "peak_after": spread.peak_after,
            "moves": spread.moves,
            "still_round": spread.still_round,
            "crontab": after.text(),
        }))?;
    } else if args.diff {
        let (name, old, new) = (printable(&before.name), as_saved(&before), as_saved(after));
        let diff =
            TextDiff::from_lines(&*old, &*new).unified_diff().header(&name, &name).to_string();
        output::raw(|out| out.write_all(diff.as_bytes()))?;
    } else {
        output::raw(|out| out.write_all(&after.bytes))?;
    }
    explain(&spread);
    Ok(SUCCESS)
}

/// With its own line endings where it can be, so that `patch` takes the diff.
fn as_saved(file: &File) -> Cow<'_, str> {
    str::from_utf8(&file.bytes).map_or_else(|_| file.text(), Cow::Borrowed)
}

fn crontab(args: &Args) -> Result<File> {
    let none = || Failure::input("you have no crontab").with_hint("name a file to spread");
    let file = match &args.file {
        Some(path) => sources::file(path),
        None => sources::own_crontab(None).ok_or_else(none)?,
    };
    let file = file.map_err(|finding| sources::refusal(&finding))?;
    let source = offpeak_import::read(&file, args.format, &sources::Machine::default());
    let source = source.map_err(|finding| sources::refusal(&finding))?;
    let other = match source.format {
        Format::Crontab | Format::SystemCrontab => None,
        Format::Anacrontab => Some("an anacrontab"),
        Format::Launchd => Some("a launchd file"),
        Format::Systemd => Some("a systemd file"),
    };
    if let Some(other) = other {
        let message = format!("{} is {other}, not a crontab", printable(&file.name));
        return Err(
            Failure::input(message).with_hint("use `offpeak import`, and give the job a window")
        );
    }
    output::audit::warn_once(
        source.findings.iter().filter(|finding| finding.kind.loses_something()),
    );
    Ok(file)
}

fn explain(spread: &Spread) {
    let Spread { peak_before, peak_after, moves, .. } = spread;
    match moves.iter().map(|moved| moved.minutes.unsigned_abs()).max() {
        None => output::say(format_args!(
            "nothing to move: the peak is {} a minute",
            counted(*peak_after, "start")
        )),
        Some(longest) => output::say(format_args!(
            "peak {peak_before} -> {} a minute; moved {} by at most {longest}m",
            counted(*peak_after, "start"),
            counted(moves.len(), "line"),
        )),
    }
    if !spread.still_round.is_empty() {
        output::say(format_args!(
            "{} could not leave a round minute within --max-shift and in order, first line {}",
            counted(spread.still_round.len(), "line"),
            spread.still_round[0],
        ));
    }
}
