//! `audit`, `spread` and `import`.

use std::path::PathBuf;
use std::time::Duration;

use jiff::civil::Date;
use offpeak_core::model::agent::AgentName;
use offpeak_core::model::duration;
use offpeak_core::model::schedule::parse_date;
use offpeak_core::model::text::printable;
use offpeak_import::Format;

use crate::app::sources::{
    self, CrontabReport, Defaults, Found, SpreadRequest, Spreading, TableReport,
};
use crate::base::failure::{Failure, Kind, Result, SUCCESS, Status};
use crate::base::output;
use crate::config::globals::Globals;
use crate::view;

/// The files that a command reads.
#[derive(clap::Args)]
struct Files {
    /// Crontabs, plists, timers, apps' files, CSV files, or directories of them; `-` is stdin [default: your own]
    #[arg(value_name = "FILE")]
    paths: Vec<PathBuf>,

    /// crontab, system-crontab, anacrontab, launchd, systemd, antigravity, claude-code,
    /// claude-desktop, codex, openclaw, hermes, github-actions or csv [default: what each file shows]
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

/// Show the peaks and the mistakes in your cron, launchd, systemd and agent apps
///
/// It reads the schedules of Antigravity, Claude Code, Claude Desktop, Codex, OpenClaw, Hermes and
/// GitHub Actions too, and a CSV file with `name` and `schedule` columns. It needs no jobs file,
/// never runs or changes what it reads, and prints no prompt.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak audit
  offpeak audit /etc/crontab /etc/cron.d
  offpeak audit ~/Library/LaunchAgents --days 31
  offpeak audit ~/.codex ~/src/blog others.csv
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
    let found = sources::read(globals, &args.files.paths, args.files.format);
    let report = sources::audit(&found, args.from, args.days)?;
    if globals.json {
        output::json(&report.json())?;
    } else if !found.sources.is_empty() {
        let remedy = sources::remedy(&report);
        output::stream(|out| report.write(out, remedy.as_ref()))?;
    } else if found.refused.is_empty() {
        output::line(
            "No crontab, launch agent or timer of yours was found, and no app's schedule.",
        )?;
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

/// Move start minutes apart: print a new crontab, or the times to type into your apps
///
/// Only minutes change, for the lowest peak with the smallest moves. Each job keeps its hours, days,
/// spacing and number of runs, and fixed jobs that share an hour keep their order. A line under
/// `# offpeak: keep` stays. One crontab is printed whole; for apps or several files, the result is a
/// table of the jobs to change. No file is ever changed.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak spread --diff
  offpeak spread /etc/cron.d/reports --max-shift 5m
  offpeak spread > new.cron && crontab new.cron
  offpeak spread --all
  offpeak spread ~/.codex others.csv --json")]
pub struct Spread {
    /// Crontabs, apps' files, CSV files, or directories of them; `-` is stdin [default: your
    /// crontab, or your apps if you have none]
    #[arg(value_name = "FILE")]
    paths: Vec<PathBuf>,

    /// Print one table for all that `audit` reads, your crontab included
    #[arg(long, conflicts_with = "diff")]
    all: bool,

    /// How far a job may move, either way
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = duration::parse)]
    max_shift: Duration,

    /// Show the change to a crontab as a unified diff
    #[arg(long)]
    diff: bool,

    /// As for `audit` [default: what each file shows]
    #[arg(long)]
    format: Option<Format>,
}

pub fn spread(args: Spread, globals: &Globals) -> Result<Status> {
    let Spread { ref paths, all, max_shift, diff, format } = args;
    match sources::spread(globals, &SpreadRequest { paths, format, max_shift, all })? {
        Spreading::Crontab(report) => show_crontab(&report, diff, globals),
        Spreading::Table(_) if diff => Err(Failure::input("--diff is for one crontab")
            .with_hint("leave it out, and the table shows each old time beside the new one")),
        Spreading::Table(report) => show_table(&report, globals),
    }
}

fn show_crontab(report: &CrontabReport, diff: bool, globals: &Globals) -> Result<Status> {
    view::audit::warnings(report.warnings.iter()).for_each(output::warn);
    if globals.json {
        output::json(&view::sources::spread_json(report))?;
    } else if diff {
        output::raw(|out| out.write_all(view::sources::spread_diff(report).as_bytes()))?;
    } else {
        output::raw(|out| out.write_all(&report.spread.file.bytes))?;
    }
    output::say(view::sources::spread_summary(report));
    Ok(SUCCESS)
}

fn show_table(TableReport { found, table }: &TableReport, globals: &Globals) -> Result<Status> {
    let findings = found.sources.iter().flat_map(|source| &source.findings);
    view::audit::warnings(findings.filter(|it| it.kind.loses_something())).for_each(output::warn);
    if globals.json {
        output::json(&table.changes)?;
    } else if !table.changes.is_empty() {
        output::stream(|out| write!(out, "{}", view::sources::changes(table)))?;
    }
    output::say(view::sources::changes_summary(table));
    Ok(report_refused(found))
}

/// Print a jobs file that does what your crontab, plists, timers or agent apps do
///
/// The sources are never run or changed. What a jobs file cannot do is named in a comment and on
/// stderr, with the way to switch each source off. What the jobs share goes in `[defaults]`, unless
/// the text is appended to a file or you have other jobs, which `[defaults]` would change.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak import >> ~/.config/offpeak/offpeak.toml
  offpeak import /etc/systemd/system/backup.timer
  offpeak import ~/.hermes --agent claude
  ssh web1 crontab -l | offpeak import --timezone UTC -")]
pub struct Import {
    #[command(flatten)]
    files: Files,

    /// The agent for prompts from Antigravity, OpenClaw and Hermes: claude, codex or gemini
    /// [default: none, and those jobs are commented out]
    #[arg(long, value_name = "AGENT")]
    agent: Option<AgentName>,

    /// Always put what the jobs share in `[defaults]`
    #[arg(long, conflicts_with = "no_defaults")]
    defaults: bool,

    /// Give each job all its keys, so that the text can be added to any jobs file
    #[arg(long)]
    no_defaults: bool,
}

pub fn import(args: Import, globals: &Globals) -> Result<Status> {
    let found = sources::read(globals, &args.files.paths, args.files.format);
    let defaults = match (args.defaults, args.no_defaults || output::is_appended()) {
        (true, _) => Defaults::Always,
        (false, true) => Defaults::Never,
        (false, false) => Defaults::UnlessOtherJobs,
    };
    let agent = args.agent.map(|agent| agent.to_string());
    let imported = sources::import(globals, &found, defaults, agent.as_deref());
    if globals.json {
        output::json(&view::sources::import_json(&imported.file))?;
    } else {
        output::raw(|out| out.write_all(imported.file.text.as_bytes()))?;
    }
    view::sources::import_warnings(&imported, &found).iter().for_each(output::warn);
    if imported.file.shares_keys && !imported.has_defaults && !args.no_defaults {
        output::say(
            "each job has all its keys, so that it can join other jobs; for a file of their own, add --defaults",
        );
    }
    output::say(view::sources::import_summary(&imported.file));
    Ok(report_refused(&found))
}
