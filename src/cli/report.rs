//! `status`, `why` and `history`.

use std::io::{self, Write};

use offpeak_core::model::cause::{Reason, RunId};
use offpeak_core::model::name::{CardId, HostName, JobName};
use offpeak_core::model::run::Outcome;
use offpeak_core::ports::records::Filter;

use crate::app::history::{self, HistoryQuery};
use crate::app::jobs;
use crate::app::moment::Moment;
use crate::app::reporter::{self, Reporter};
use crate::base::failure::{Failure, Result, SUCCESS, Status};
use crate::base::output::{self, prose, style};
use crate::config::globals::Globals;
use crate::view::run::RunView;
use crate::view::screen::Screen;
use crate::view::{self, json};

/// The size of the screen when there is no terminal to ask.
const ROWS: usize = 50;
/// How many runs the table shows, unless told otherwise. JSON is the whole list.
const SHOWN: u32 = 50;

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
pub struct StatusArgs {
    /// Leave nothing out, not even jobs that are no longer run
    #[arg(short, long)]
    all: bool,

    /// Exit 1 if anything needs attention
    #[arg(long)]
    check: bool,
}

pub fn status(args: StatusArgs, globals: &Globals) -> Result<Status> {
    let reporter = Reporter::open(globals)?;
    let overview = reporter.status()?;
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

/// Say why a job ran, is waiting, or did not run, and what to do about it
///
/// With no time, it explains what the job is doing now, or else its latest slot.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak why write-article
  offpeak why write-article --at 06:30
  offpeak why publish --at yesterday
  offpeak why publish --run 1204 --json")]
pub struct Why {
    #[arg(value_name = "JOB")]
    job: JobName,

    /// The slot or run at this time: a time of day, a date, an instant, or a duration ago
    #[arg(long, value_name = "TIME")]
    at: Option<Moment>,

    /// The run with this number, as `offpeak history` lists it
    #[arg(long, value_name = "ID", conflicts_with = "at")]
    run: Option<RunId>,
}

pub fn why(args: Why, globals: &Globals) -> Result<Status> {
    let reporter = Reporter::open(globals)?;
    let zone = reporter.zone();
    let explanation = reporter.why(globals, &args.job, args.run, args.at.as_ref())?;
    match globals.json {
        true => output::json(&json::explanation(&explanation, zone))?,
        false => output::line(view::why::text(&explanation, zone))?,
    }
    Ok(SUCCESS)
}

/// List past and present runs, oldest first
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak history
  offpeak history write-article --since 7d
  offpeak history --outcome failed,timed_out,missed
  offpeak history --reason network --json")]
pub struct History {
    /// Only this job's runs
    #[arg(value_name = "JOB")]
    job: Option<JobName>,

    /// Only slots from this time on: a date, an instant, or a duration ago
    #[arg(long, value_name = "TIME")]
    since: Option<Moment>,

    /// Only slots before this time
    #[arg(long, value_name = "TIME")]
    until: Option<Moment>,

    /// Only these outcomes, such as failed,missed
    #[arg(long, value_name = "OUTCOME", value_delimiter = ',')]
    outcome: Vec<Outcome>,

    /// Only this reason, such as overlap, network or quota
    #[arg(long, value_name = "REASON")]
    reason: Option<Reason>,

    /// Only this host's runs
    #[arg(long, value_name = "HOST")]
    host: Option<HostName>,

    /// Only the runs that took this card
    #[arg(long, value_name = "ID")]
    card: Option<CardId>,

    /// Only the latest N [default: 50 in the table, and all in JSON]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<u32>,
}

pub fn history(args: History, globals: &Globals) -> Result<Status> {
    let (machine, warning) = reporter::open_store(globals)?;
    warning.iter().for_each(output::warn);
    let zone = &machine.settings.zone;
    let filter = Filter {
        job: args.job.clone(),
        outcomes: args.outcome,
        reason: args.reason,
        host: args.host,
        card: args.card,
        latest: args.limit.or((!globals.json).then_some(SHOWN)),
        ..Filter::default()
    };
    let query = HistoryQuery { filter, since: args.since, until: args.until };
    if globals.json {
        let mut read = Ok(());
        output::raw(|out| {
            let mut list = JsonList { out, written: Ok(0) };
            read =
                history::history(&machine, query, &mut |run| list.add(&RunView::new(&run, zone)));
            if read.is_ok() { list.end() } else { Ok(()) }
        })?;
        return read.map(|()| SUCCESS);
    }
    let mut runs = Vec::new();
    history::history(&machine, query, &mut |run| runs.push(run))?;
    if runs.is_empty() {
        match args.job.map(|job| jobs::require_known(&machine, globals, &job)) {
            Some(Err(Failure { message, hint: Some(hint), .. })) => {
                output::say(format_args!("no runs: {message}; {hint}"));
            }
            _ => output::say("no runs"),
        }
        return Ok(SUCCESS);
    }
    let mut table = view::run::history(&runs, zone, machine.settings.database.is_some());
    // Lines are cut only on a terminal, so that grep sees all of them.
    if let Some((columns, _)) = prose::terminal_size() {
        table = table.fit(columns);
    }
    output::stream(|out| write!(out, "{table}"))?;
    if args.limit.is_none() && runs.len() == SHOWN as usize && output::is_watched() {
        output::say(style::faint(format_args!("the latest {SHOWN}; -n shows more")));
    }
    Ok(SUCCESS)
}

/// A JSON array written an item at a time, so that a long history needs no memory.
struct JsonList<'a> {
    out: &'a mut dyn Write,
    written: io::Result<u64>,
}

impl JsonList<'_> {
    fn add(&mut self, item: &impl serde::Serialize) {
        let Ok(count) = self.written else { return };
        let opened = self.out.write_all(if count == 0 { b"[\n  " } else { b",\n  " });
        self.written = opened
            .and_then(|()| Ok(serde_json::to_writer(&mut self.out, item)?))
            .map(|()| count + 1);
    }

    fn end(self) -> io::Result<()> {
        writeln!(self.out, "{}", if self.written? == 0 { "[]" } else { "\n]" })
    }
}
