use std::io::{self, IsTerminal};
use std::time::Duration;

use anstream::adapter::StripBytes;
use offpeak_core::name::JobName;
use offpeak_core::records::Filter;
use offpeak_core::report::{When, word};
use offpeak_core::run::{Outcome, Run, RunId};
use offpeak_core::text;
use offpeak_core::turn::Machine;
use rustix::event::{PollFd, PollFlags, poll};

use crate::context::Globals;
use crate::failure::{Failure, Kind, Result, SUCCESS, Status};
use crate::jobs;
use crate::machine::LocalMachine;
use crate::moment::Moment;
use crate::output::{self, style};
use crate::report::log::{Reader, decode, last_lines};
use crate::report::{self, Reporter};
use crate::run::logs;
use crate::views::RunView;

/// How often a followed log is read.
const TICK: Duration = Duration::from_millis(200);
/// Enough runs to hold all that can start between two looks.
const RECENT: u32 = 50;

/// Print what a job's latest run wrote
///
/// A pipe or a file gets the very bytes. On a terminal, escape sequences are left out.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak logs write-article
  offpeak logs write-article -f
  offpeak logs publish --at yesterday -n 20
  offpeak logs publish --run 1204 --json")]
pub struct Args {
    #[arg(value_name = "JOB")]
    job: JobName,

    /// Go on printing, into the job's later runs; with --run or --at, until that run ends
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
}

pub fn run(args: Args, globals: &Globals) -> Result<Status> {
    let machine = LocalMachine::to_look(report::settings(globals)?)?;
    let job = &args.job;
    jobs::require_known(&machine, globals, job)?;
    let _ = machine.recover_runs();
    let chosen = match (args.run, &args.at) {
        (Some(id), _) => {
            let run = machine.look(|turn| Ok(turn.tx.run(id)?))?.filter(|run| run.job == *job);
            Some(run.ok_or_else(|| report::no_such_run(job, id))?)
        }
        (_, Some(at)) => {
            let when = When::During(at.span_in_the_past(&machine.settings.zone)?);
            let explanation = Reporter::open(globals)?.explain(job, &when)?;
            let absent = |_| Failure::new(Kind::Failed, &explanation.summary);
            Some(explanation.subject.clone().map_err(absent)?)
        }
        (None, None) => None,
    };
    let goes_on = args.follow && chosen.is_none();
    let first = chosen.map_or_else(|| latest_with_output(&machine, job), |run| Ok(Some(run)))?;
    let mut printer = Printer { machine, json: globals.json, strip: StripBytes::new() };
    match &first {
        Some(run) if args.follow => printer.follow(run, args.lines)?,
        Some(run) => printer.print(run, args.lines)?,
        None if goes_on => {}
        None if globals.json => output::json(&())?,
        None => {
            let name = word(job.as_str());
            output::say(format_args!("{job} has never started; `offpeak why {name}` says why"));
        }
    }
    let mut last = first;
    while goes_on && rest() {
        // Until a run has made the store, this machine has an empty stand-in for it.
        if last.is_none() && printer.machine.settings.database.is_none() {
            printer.machine = LocalMachine::to_look(printer.machine.settings.clone())?;
        }
        let started = Filter { only_started: true, latest: Some(RECENT), ..Filter::job(job) };
        let mut newer = printer.machine.look(|turn| Ok(turn.tx.runs(&started)?))?;
        let order = |run: &Run| (run.started_at.or(run.ended_at), run.id);
        newer.retain(|run| last.as_ref().is_none_or(|last| order(run) > order(last)));
        newer.sort_by_key(order);
        for run in newer {
            printer.follow(&run, None)?;
            last = Some(run);
        }
    }
    Ok(SUCCESS)
}

/// The latest run that started, unless a later one failed and left words, as `only_if` may.
fn latest_with_output(machine: &LocalMachine, job: &JobName) -> Result<Option<Run>> {
    Ok(machine.look(|turn| {
        let started = turn.tx.latest_run(Filter { only_started: true, ..Filter::job(job) })?;
        let last = turn.tx.latest_run(Filter::job(job))?.filter(|last| {
            let matters = last.outcome == Outcome::Failed || started.is_none() && !last.is_open();
            matters && logs::find(machine, last).is_some()
        });
        Ok(last.or(started))
    })?)
}

/// Waits a moment, and says whether anyone still reads stdout.
fn rest() -> bool {
    std::thread::sleep(TICK);
    let stdout = io::stdout();
    let mut watched = [PollFd::new(&stdout, PollFlags::OUT)];
    let _ = poll(&mut watched, Some(&Default::default()));
    !watched[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
}

struct Printer {
    machine: LocalMachine,
    json: bool,
    /// An escape sequence may be split between two reads.
    strip: StripBytes,
}

#[derive(serde::Serialize)]
struct LogView<'a> {
    #[serde(flatten)]
    run: RunView<'a>,
    path: Option<std::borrow::Cow<'a, str>>,
    text: &'a str,
}

impl Printer {
    fn print(&mut self, run: &Run, lines: Option<usize>) -> Result<()> {
        let mut reader = Reader::new(&self.machine, run);
        if reader.path().is_none() && !self.machine.identity().is_here(run) {
            let message = format!("run {} ran on {}, which keeps its log", run.id, run.host);
            return Err(Failure::new(Kind::Failed, message).with_hint("ask for it there"));
        }
        let bytes = loop {
            match reader.read_on()? {
                Some(bytes) => break bytes,
                None => std::thread::sleep(TICK),
            }
        };
        let shown = last_lines(&bytes, lines.unwrap_or(usize::MAX));
        if self.json {
            return output::json(&self.view(run, &reader, &decode(shown)));
        }
        self.announce(run, if bytes.is_empty() { "; no output" } else { "" });
        self.write(shown)
    }

    /// Prints the run's log until the run ends, or nobody reads it.
    fn follow(&mut self, run: &Run, mut lines: Option<usize>) -> Result<()> {
        let (mut run, mut reader) = (run.clone(), Reader::default());
        let is_here = self.machine.identity().is_here(&run);
        self.announce(&run, &if is_here { String::new() } else { format!("; see {}", run.host) });
        let (was_open, mut unsent) = (run.is_open(), Vec::new());
        loop {
            if reader.path().is_none() {
                reader = Reader::new(&self.machine, &run);
            }
            // The run was read first, so if it had ended, this is the whole of the rest.
            if let Some(bytes) = reader.read_on()? {
                unsent.extend(last_lines(&bytes, lines.take().unwrap_or(usize::MAX)));
                self.send(&run, &reader, &mut unsent)?;
                if !run.is_open() {
                    break;
                }
            }
            if !rest() {
                return Ok(());
            }
            let _ = self.machine.recover_runs();
            // After a restore, its number may be another run's.
            let stored = self.machine.look(|turn| Ok(turn.tx.run(run.id)?))?;
            let Some(stored) = stored.filter(|it| logs::tag(it) == logs::tag(&run)) else { break };
            run = stored;
            if !run.is_open() {
                // The supervisor adds its last word to the log just after it records the end.
                std::thread::sleep(TICK);
            }
        }
        if was_open {
            self.announce(&run, "");
        }
        Ok(())
    }

    /// In JSON, one object a line: for each batch of whole lines, and for the run's end.
    fn send(&mut self, run: &Run, reader: &Reader, unsent: &mut Vec<u8>) -> Result<()> {
        if !self.json {
            return self.write(&std::mem::take(unsent));
        }
        let whole = match run.is_open() {
            true => unsent.iter().rposition(|byte| *byte == b'\n').map(|end| end + 1),
            false => Some(unsent.len()),
        };
        let Some(whole) = whole else { return Ok(()) };
        let text = decode(unsent.drain(..whole).as_slice()).into_owned();
        output::raw(|out| {
            serde_json::to_writer(&mut *out, &self.view(run, reader, &text))?;
            writeln!(out)
        })
    }

    fn view<'a>(&self, run: &'a Run, reader: &'a Reader, text: &'a str) -> LogView<'a> {
        let path = reader.path().map(|path| path.to_string_lossy());
        LogView { run: RunView::new(run, &self.machine.settings.zone), path, text }
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        output::raw(|out| match io::stdout().is_terminal() {
            true => self.strip.strip_next(bytes).try_for_each(|plain| out.write_all(plain)),
            false => out.write_all(bytes),
        })
    }

    fn announce(&self, run: &Run, more: &str) {
        if output::is_watched() && !self.json {
            let due = self.machine.settings.zone.civil(run.due).strftime("%Y-%m-%d %H:%M");
            let verdict = run.verdict();
            let line = format!("-- run {}, due {due}: {}{more}", run.id, text::printable(&verdict));
            output::say(style::faint(line));
        }
    }
}
