use std::io::{self, Write};

use offpeak_core::duration::rough;
use offpeak_core::name::{HostName, JobName};
use offpeak_core::records::Filter;
use offpeak_core::run::{Outcome, Reason, Run};
use offpeak_core::text::printable;
use offpeak_core::zone::Zone;

use crate::config;
use crate::context::Globals;
use crate::failure::{Result, SUCCESS, Status};
use crate::machine::LocalMachine;
use crate::moment::Moment;
use crate::output::table::Table;
use crate::output::{self, style};
use crate::views::{self, RunView};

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

    /// Only the latest N [default: 50 in the table, and all in JSON]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<u32>,
}

pub fn run(args: Args, globals: &Globals) -> Result<Status> {
    let machine = LocalMachine::to_look(config::settings_or_saved(globals)?)?;
    let zone = &machine.settings.zone;
    let instant =
        |moment: Option<Moment>| moment.map(|moment| moment.in_the_past(zone)).transpose();
    let filter = Filter {
        job: args.job,
        from: instant(args.since)?,
        through: instant(args.until)?
            .map(|until| offpeak_core::clock::before(until, std::time::Duration::from_micros(1))),
        outcomes: args.outcome,
        reason: args.reason,
        host: args.host,
        latest: args.limit.or((!globals.json).then_some(SHOWN)),
        ..Filter::default()
    };
    // The history can still be read when the disk is too full to mend it.
    let _ = machine.recover_runs();
    if globals.json {
        let mut read = Ok(());
        output::raw(|out| {
            let mut list = JsonList { out, written: Ok(0) };
            read = machine.look(|turn| {
                Ok(turn.tx.each_run(&filter, &mut |run| list.add(&RunView::new(&run, zone)))?)
            });
            if read.is_ok() { list.end() } else { Ok(()) }
        })?;
        return Ok(read.map(|()| SUCCESS)?);
    }
    let runs = machine.look(|turn| Ok(turn.tx.runs(&filter)?))?;
    if runs.is_empty() {
        output::say("no runs");
        return Ok(SUCCESS);
    }
    output::stream(|out| {
        write!(out, "{}", table(&runs, zone, machine.settings.database.is_some()))
    })?;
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

fn table(runs: &[Run], zone: &Zone, shows_host: bool) -> Table {
    let headings = ["RUN", "DUE", "JOB", "HOST", "OUTCOME", "TOOK", "DETAIL"];
    let mut table = Table::new(
        &headings
            .into_iter()
            .filter(|heading| shows_host || *heading != "HOST")
            .collect::<Vec<_>>(),
    );
    for run in runs {
        let card = run.card.as_ref().map(|(_, id)| format!("card {id}"));
        let attempt = (run.attempt > 1).then(|| format!("attempt {}", run.attempt));
        let detail = Some(printable(&run.detail).into_owned()).filter(|detail| !detail.is_empty());
        let cells = [
            Some(run.id.to_string()),
            Some(zone.civil(run.due).strftime("%Y-%m-%d %H:%M:%S").to_string()),
            Some(run.job.to_string()),
            shows_host.then(|| run.host.to_string()),
            Some(views::painted(run.outcome, run.outcome)),
            Some(run.took.map(rough).unwrap_or_default()),
            Some([card, attempt, detail].into_iter().flatten().collect::<Vec<_>>().join("; ")),
        ];
        table.row(cells.into_iter().flatten());
    }
    table
}
