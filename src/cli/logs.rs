use std::io::{self, IsTerminal};

use anstream::adapter::StripBytes;
use offpeak_core::agent::Transcript;
use offpeak_core::model::agent::Client;
use offpeak_core::model::cause::RunId;
use offpeak_core::model::name::{CardId, JobName};
use offpeak_core::model::run::Run;
use offpeak_core::model::text;
use offpeak_core::model::zone::Zone;
use offpeak_core::report::word;
use rustix::event::{PollFd, PollFlags, poll};

use crate::app::log_reader::last_lines;
use crate::app::logs::{self, Follower, LogPart};
use crate::app::moment::Moment;
use crate::app::reporter;
use crate::base::failure::{Result, SUCCESS, Status};
use crate::base::output::{self, style};
use crate::config::globals::Globals;
use crate::view::run::LogView;

/// Print what a job's latest run wrote
///
/// A pipe or a file gets the very bytes. On a terminal, escape sequences are left out, and an
/// agent's stream is shown as a transcript.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak logs write-article
  offpeak logs write-article -f
  offpeak logs publish --at yesterday -n 20
  offpeak logs --card post-42
  offpeak logs publish --run 1204 --json")]
pub struct Args {
    #[arg(value_name = "JOB", required_unless_present = "card")]
    job: Option<JobName>,

    /// Go on printing, into the job's later runs; with --run, --at or --card, until that run ends
    #[arg(short, long)]
    follow: bool,

    /// Only the last N lines
    #[arg(short = 'n', long, visible_alias = "tail", value_name = "N")]
    lines: Option<usize>,

    /// The run with this number, as `offpeak history` lists it
    #[arg(long, value_name = "ID")]
    run: Option<RunId>,

    /// The run at this time: a time of day, a date, an instant, or a duration ago
    #[arg(long, value_name = "TIME", conflicts_with = "run")]
    at: Option<Moment>,

    /// The latest run that wrote or posted this card; JOB is then optional
    #[arg(long, value_name = "ID", conflicts_with_all = ["run", "at"])]
    card: Option<CardId>,
}

pub fn run(args: Args, globals: &Globals) -> Result<Status> {
    let (machine, warning) = reporter::open_store(globals)?;
    warning.iter().for_each(output::warn);
    let (job, id) = match (&args.card, args.job) {
        (Some(card), job) => {
            let run = logs::run_of_card(&machine, globals, job.as_ref(), card)?;
            (run.job, Some(run.id))
        }
        (None, job) => (job.expect("clap requires a job or a card"), args.run),
    };
    let (job, zone) = (&job, machine.settings.zone.clone());
    let first = logs::choose_run(&machine, globals, job, id, args.at.as_ref())?;
    let goes_on = args.follow && id.is_none() && args.at.is_none();
    let mut printer = Printer {
        zone,
        json: globals.json,
        strip: StripBytes::new(),
        unsent: Vec::new(),
        transcript: None,
    };
    if let Some(run) = first.as_ref().filter(|run| logs::was_deleted(&machine, run)) {
        output::warn(format_args!("the log of run {} has been deleted", run.id));
    }
    match &first {
        Some(run) if args.follow => logs::follow_run(&machine, run, args.lines, &mut printer)?,
        Some(run) => printer.print(logs::read(&machine, run)?, args.lines)?,
        None if goes_on => {}
        None if globals.json => output::json(&())?,
        None => {
            let name = word(job.as_str());
            output::say(format_args!("{job} has never started; `offpeak why {name}` says why"));
        }
    }
    if goes_on {
        logs::follow_later_runs(machine, job, first, &mut printer)?;
    }
    Ok(SUCCESS)
}

struct Printer {
    zone: Zone,
    json: bool,
    /// An escape sequence may be split between two reads.
    strip: StripBytes,
    /// In JSON, the start of a line whose end has not been written yet.
    unsent: Vec<u8>,
    /// For the agent's run that is being followed.
    transcript: Option<Transcript>,
}

impl Printer {
    fn print(&mut self, log: LogPart<'_>, lines: Option<usize>) -> Result<()> {
        let transcript = self.transcribed(log.run).map(|it| Transcript::of(it, &log.bytes));
        let bytes = transcript.as_ref().map_or(&log.bytes[..], String::as_bytes);
        let shown = last_lines(bytes, lines.unwrap_or(usize::MAX));
        if self.json {
            return output::json(&LogView::new(
                &LogPart { bytes: shown.into(), ..log },
                &self.zone,
            ));
        }
        self.announce(log.run, if log.bytes.is_empty() { "; no output" } else { "" });
        self.write_text(shown)
    }

    /// The client whose stream a person is to read.
    fn transcribed(&self, run: &Run) -> Option<Client> {
        run.client().filter(|_| !self.json && io::stdout().is_terminal())
    }

    fn write_text(&mut self, bytes: &[u8]) -> Result<()> {
        output::raw(|out| match io::stdout().is_terminal() {
            true => self.strip.strip_next(bytes).try_for_each(|plain| out.write_all(plain)),
            false => out.write_all(bytes),
        })
    }

    fn announce(&self, run: &Run, more: &str) {
        if output::is_watched() && !self.json {
            let due = self.zone.civil(run.due).strftime("%Y-%m-%d %H:%M");
            let verdict = run.verdict();
            let line = format!("-- run {}, due {due}: {}{more}", run.id, text::printable(&verdict));
            output::say(style::faint(line));
        }
    }
}

impl Follower for Printer {
    fn begin(&mut self, run: &Run, is_here: bool) {
        self.unsent.clear();
        self.transcript = None;
        self.announce(run, &if is_here { String::new() } else { format!("; see {}", run.host) });
    }

    /// In JSON, one object a line: for each batch of whole lines, and for the run's end.
    fn write(&mut self, part: LogPart<'_>) -> Result<()> {
        if let Some(client) = self.transcribed(part.run) {
            let transcript = self.transcript.get_or_insert_with(|| Transcript::new(client));
            let mut text = transcript.feed(&part.bytes);
            text.extend((!part.run.is_open()).then(|| transcript.finish()));
            return self.write_text(text.as_bytes());
        }
        if !self.json {
            return self.write_text(&part.bytes);
        }
        self.unsent.extend(part.bytes);
        let whole = match part.run.is_open() {
            true => self.unsent.iter().rposition(|byte| *byte == b'\n').map(|end| end + 1),
            false => Some(self.unsent.len()),
        };
        let Some(whole) = whole else { return Ok(()) };
        let part = LogPart { bytes: self.unsent.drain(..whole).collect(), ..part };
        output::raw(|out| {
            serde_json::to_writer(&mut *out, &LogView::new(&part, &self.zone))?;
            writeln!(out)
        })
    }

    fn end(&mut self, run: &Run) {
        self.announce(run, "");
    }

    fn is_reading(&self) -> bool {
        let stdout = io::stdout();
        let mut watched = [PollFd::new(&stdout, PollFlags::OUT)];
        let _ = poll(&mut watched, Some(&Default::default()));
        !watched[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
    }
}
