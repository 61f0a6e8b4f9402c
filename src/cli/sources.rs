//! `audit`, `spread` and `import`.

use std::path::PathBuf;
use std::time::Duration;

use jiff::civil::Date;
use offpeak_core::model::duration;
use offpeak_core::model::schedule::parse_date;
use offpeak_core::model::text::printable;
use offpeak_import::Format;

use crate::app::sources::{self, Found};
use crate::base::failure::{Kind, Result, SUCCESS, Status};
use crate::base::output;
use crate::config::globals::Globals;
use crate::view;

/// The files of `audit` and `import`.
#[derive(clap::Args)]
struct Files {
    /// Crontabs, plists, timers, or directories of them; `-` is stdin [default: your own]
    #[arg(value_name = "FILE")]
    paths: Vec<PathBuf>,

    /// crontab, system-crontab, anacrontab, launchd or systemd [default: what each file shows]
    #[arg(long)]
    format: Option<Format>,
}

/// Names each refused file and each guessed encoding on stderr, and returns the exit code.
fn report_refused(found: &Found) -> Status {
    for warning in found.files.iter().filter_map(offpeak_import::File::assumed_encoding) {
        output::warn(format_args!("{}; {}", warning.message, warning.hint));
    }
    if !found.was_named || found.refused.is_empty() {
        found.refused.iter().for_each(output::warn);
        return SUCCESS;
    }
    found.refused.iter().for_each(|finding| sources::refusal(finding).print());
    Kind::Input.status()
}

/// Show the peaks and the mistakes in your crontab, plists and timers
///
/// It needs no jobs file, and never runs or changes what it reads.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak audit
  offpeak audit /etc/crontab /etc/cron.d
  offpeak audit ~/Library/LaunchAgents --days 31
  ssh web1 crontab -l | offpeak audit --timezone UTC -")]
pub struct Audit {
    #[command(flatten)]
    files: Files,

    /// The first day [default: today]
    #[arg(long, value_name = "DATE", value_parser = parse_date)]
    from: Option<Date>,

    /// How many days to count
    #[arg(long, value_name = "N", default_value_t = 7, value_parser = clap::value_parser!(u16).range(1..=3660))]
    days: u16,
}

pub fn audit(args: Audit, globals: &Globals) -> Result<Status> {
    let found = sources::read(&args.files.paths, args.files.format);
    let report = sources::audit(globals, &found, args.from, args.days)?;
    if globals.json {
        output::json(&report.json())?;
    } else if !found.sources.is_empty() {
        let remedy = sources::remedy(&report);
        output::stream(|out| report.write(out, remedy.as_ref()))?;
    } else if found.refused.is_empty() {
        output::line("No crontab, launch agent or timer of yours was found.")?;
        output::line("For the system's, try: offpeak audit /etc/crontab /etc/cron.d")?;
    }
    for (file, trouble) in found.files.iter().filter_map(|f| Some((f, f.trouble_for_cron()?))) {
        output::warn(format_args!(
            "{} has {trouble}; offpeak reads that as meant, but cron does not",
            printable(&file.name)
        ));
    }
    Ok(report_refused(&found))
}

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
pub struct Spread {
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

pub fn spread(args: Spread, globals: &Globals) -> Result<Status> {
    let report = sources::spread(args.file.as_deref(), args.format, args.max_shift)?;
    view::audit::warnings(report.warnings.iter()).for_each(output::warn);
    if globals.json {
        output::json(&view::sources::spread_json(&report))?;
    } else if args.diff {
        output::raw(|out| out.write_all(view::sources::spread_diff(&report).as_bytes()))?;
    } else {
        output::raw(|out| out.write_all(&report.spread.file.bytes))?;
    }
    output::say(view::sources::spread_summary(&report.spread));
    Ok(SUCCESS)
}

/// Print a jobs file that does what your crontab, plists or timers do
///
/// The sources are never run or changed. What a jobs file cannot do is named in a comment and on
/// stderr, with the way to switch each source off.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak import >> ~/.config/offpeak/offpeak.toml
  offpeak import /etc/systemd/system/backup.timer
  ssh web1 crontab -l | offpeak import --timezone UTC -")]
pub struct Import {
    #[command(flatten)]
    files: Files,
}

pub fn import(args: Import, globals: &Globals) -> Result<Status> {
    let found = sources::read(&args.files.paths, args.files.format);
    let file = sources::import(globals, &found);
    if globals.json {
        output::json(&view::sources::import_json(&file))?;
    } else {
        output::raw(|out| out.write_all(file.text.as_bytes()))?;
    }
    view::sources::import_warnings(&file, &found).iter().for_each(output::warn);
    output::say(view::sources::import_summary(&file));
    Ok(report_refused(&found))
}
