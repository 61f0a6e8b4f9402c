use std::io::{self, Write};
use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::clock::before;
use offpeak_core::duration::rough;
use offpeak_core::name::{CardId, HostName, JobName};
use offpeak_core::records::Filter;
use offpeak_core::run::{Outcome, Reason, Run};
use offpeak_core::zone::Zone;

use crate::context::Globals;
use crate::failure::{Failure, Result, SUCCESS, Status};
use crate::machine::LocalMachine;
use crate::moment::Moment;
use crate::output::table::Table;
use crate::output::{self, prose, style};
use crate::views::{self, RunView};
use crate::{jobs, report};

/// How many runs the table shows, unless told otherwise. JSON is the whole list.
const SHOWN: u32 = 50;

/// List past and present runs, oldest first
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak history
  offpeak history write-article --since 7d
  offpeak history --outcome failed,timed_out,missed
  offpeak history --reason network --json")]
pub struct Args {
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

pub fn run(args: Args, globals: &Globals) -> Result<Status> {
    let machine = LocalMachine::to_look(report::settings(globals)?)?;
    let zone = &machine.settings.zone;
    let since = args.since.map(|since| since.in_the_past(zone)).transpose()?;
    let until = args.until.map(|until| until.in_the_past(zone)).transpose()?;
    if let Some((since, until)) = since.zip(until).filter(|(since, until)| since >= until) {
        let (since, until) = (zone.rfc3339(since), zone.rfc3339(until));
        return Err(Failure::input(format!("--since {since} is not before --until {until}"))
            .with_hint("--until is the first time left out: for one day, give the next date"));
    }
    let filter = Filter {
        job: args.job,
        from: since,
        through: until.map(just_before),
        outcomes: args.outcome,
        reason: args.reason,
        host: args.host,
        card: args.card,
        latest: args.limit.or((!globals.json).then_some(SHOWN)),
        ..Filter::default()
    };
    // The history can still be read when the disk is too full to mend it.
    let _ = machine.recover_runs();
    if globals.json {
        let mut read = Ok(());
        output::raw(|out| {
            let mut list = JsonList { out, written: Ok(0) };
            read = each_run(&machine, &filter, &mut |run| list.add(&RunView::new(&run, zone)));
            if read.is_ok() { list.end() } else { Ok(()) }
        })?;
        return read.map(|()| SUCCESS);
    }
    let mut runs = Vec::new();
    each_run(&machine, &filter, &mut |run| runs.push(run))?;
    if runs.is_empty() {
        match filter.job.map(|job| jobs::require_known(&machine, globals, &job)) {
            Some(Err(Failure { message, hint: Some(hint), .. })) => {
                output::say(format_args!("no runs: {message}; {hint}"));
            }
            _ => output::say("no runs"),
        }
        return Ok(SUCCESS);
    }
    let mut table = table(&runs, zone, machine.settings.database.is_some());
    // A pipe gets every word, for grep.
    if let Some((columns, _)) = prose::terminal_size() {
        table = table.fit(columns);
    }
    output::stream(|out| write!(out, "{table}"))?;
    if args.limit.is_none() && runs.len() == SHOWN as usize && output::is_watched() {
        output::say(style::faint(format_args!("the latest {SHOWN}; -n shows more")));
    }
    Ok(SUCCESS)
}

fn just_before(instant: Timestamp) -> Timestamp {
    before(instant, Duration::from_micros(1))
}

/// Visits the runs of `filter`, after the stretches of misses that began earlier and reach into it.
fn each_run(machine: &LocalMachine, filter: &Filter, visit: &mut dyn FnMut(Run)) -> Result<()> {
    Ok(machine.look(|turn| {
        let mut runs = Vec::new();
        if let Some(from) = filter.from {
            let through = Some(just_before(from));
            let earlier = Filter {
                from: None,
                through,
                only_stretches: true,
                latest: None,
                ..filter.clone()
            };
            runs = turn.tx.runs(&earlier)?;
            runs.retain(|stretch| stretch.last_slot >= from);
        }
        let Some(most) = filter.latest else {
            runs.into_iter().for_each(&mut *visit);
            return Ok(turn.tx.each_run(filter, visit)?);
        };
        runs.extend(turn.tx.runs(filter)?);
        runs.drain(runs.len().saturating_sub(most as usize)..).for_each(&mut *visit);
        Ok(())
    })?)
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

fn table(runs: &[Run], zone: &Zone, shows_host: bool) -> Table {
    let headings = ["RUN", "DUE", "JOB", "HOST", "OUTCOME", "TOOK", "DETAIL"];
    let mut table = Table::new(
        &headings
            .into_iter()
            .filter(|heading| shows_host || *heading != "HOST")
            .collect::<Vec<_>>(),
    );
    for run in runs {
        let cells = [
            Some(run.id.to_string()),
            Some(zone.civil(run.due).strftime("%Y-%m-%d %H:%M:%S").to_string()),
            Some(run.job.to_string()),
            shows_host.then(|| run.host.to_string()),
            Some(views::painted(run.outcome, run.outcome)),
            Some(run.took.map(rough).unwrap_or_default()),
            Some(views::detail(run)),
        ];
        table.row(cells.into_iter().flatten());
    }
    table
}
