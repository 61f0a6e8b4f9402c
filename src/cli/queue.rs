//! `offpeak queue`.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use offpeak_core::model::cause::RunId;
use offpeak_core::model::duration;
use offpeak_core::model::job::Command;
use offpeak_core::model::name::{CardId, JobName, QueueId};
use offpeak_core::model::queue::MOST_INPUT_BYTES;
use offpeak_core::model::text::{self, quoted};

use super::show;
use crate::app::queue::{self, NewRun, Selection};
use crate::base::failure::{Failure, Kind, Result, SUCCESS, Status};
use crate::base::output;
use crate::config::JobFlags;
use crate::config::globals::Globals;

/// Leave one-off runs to the daemon, for now or for later
///
/// A queued run is never replaced by a newer one. It waits out a reboot, a pause, a hold and a full
/// quota, and the runs of one job go in order.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak queue add backup --at 3am -- ./backup.sh
  offpeak queue add coder --input 'Fix the flaky test'
  offpeak queue list
  offpeak queue wait")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    Add(Box<Add>),
    List(List),
    Cancel(Cancel),
    Wait(Wait),
}

pub fn run(args: Args, globals: &Globals) -> Result<Status> {
    match args.action {
        Action::Add(args) => add(*args, globals),
        Action::List(List { job }) => {
            let listed = queue::list(globals, job.as_ref())?;
            listed.warnings.iter().for_each(output::warn);
            show(&listed, globals)
        }
        Action::Cancel(Cancel { runs, job, .. }) => {
            let cancelled = queue::cancel(globals, &selection(&runs, job)?)?;
            show(&cancelled, globals)?;
            cancelled.failure.map_or(Ok(SUCCESS), Err)
        }
        Action::Wait(Wait { runs, job, limit, .. }) => {
            let selection = selection(&runs, job)?;
            let waited = queue::wait(globals, &selection, limit, &mut |it| output::warn(it))?;
            show(&waited, globals)?;
            Ok(if waited.has_succeeded() { SUCCESS } else { Kind::Failed.status() })
        }
    }
}

/// Queue a run: `offpeak run`, but later and by the daemon
///
/// If the jobs file has a job of this name, the flags override it and the command is optional. A
/// command given here runs in this directory, with this PATH. `once_per` does not apply, and the
/// wait for a seat or a quota may last 7 days unless there is a `queue_limit`.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak queue add backup --at 3am -- ./backup.sh
  offpeak queue add coder --input 'Fix the flaky test'
  offpeak queue add coder --input @task.md --id task-17 --at 'in 2h'
  offpeak queue add encode --overlap allow --pool cpu=4 -- ./encode.sh a.mov")]
struct Add {
    /// The job's name: its queued runs go in order, one at a time
    #[arg(value_name = "JOB")]
    job: JobName,

    /// Start no sooner: 3am, "tomorrow 09:00", "in 2h" or an instant [default: now]
    #[arg(long, value_name = "TIME")]
    at: Option<String>,

    /// The job's stdin, up to 1 MiB: this text, a file's bytes, or those of this command's stdin
    #[arg(long, value_name = "TEXT|@FILE|@-", allow_hyphen_values = true)]
    input: Option<OsString>,

    /// Add nothing if the job already has a run with this id
    #[arg(long, value_name = "ID")]
    id: Option<QueueId>,

    /// Try each gate once and report; queue nothing
    #[arg(long)]
    dry_run: bool,

    /// Pass a pause, skip_dates and quiet_hours, but never the queue's order, a pool or a quota
    #[arg(long)]
    force: bool,

    /// Take only this one of the job's cards
    #[arg(long, value_name = "ID")]
    card: Option<CardId>,

    /// Accepted as for `run`, with no effect: `queue wait` exits 1 for a skip
    #[arg(long, value_name = "N")]
    skip_exit: Option<u8>,

    /// Accepted as for `run`, with no effect: the daemon's own `settle` applies
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, num_args = 0..=1)]
    settle: Option<Option<Duration>>,

    #[command(flatten)]
    flags: JobFlags,

    /// The program and its arguments
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

fn add(args: Add, globals: &Globals) -> Result<Status> {
    let Add { job, at, id, card, force, flags, .. } = args;
    let command = Some(args.command).filter(|words| !words.is_empty()).map(Command::Argv);
    let input = args.input.as_deref().map(read_input).transpose()?;
    let new = NewRun { job, flags, command, at, input, id, card, force };
    if args.dry_run {
        let (report, warnings) = queue::dry_run(globals, new)?;
        warnings.iter().for_each(output::warn);
        return show(&report, globals);
    }
    let added = queue::add(globals, new)?;
    added.warnings.iter().for_each(output::warn);
    show(&added, globals)
}

/// It reads one byte more than the limit, which is enough to refuse it.
fn read_input(given: &OsStr) -> Result<Vec<u8>> {
    let Some(path) = given.as_bytes().strip_prefix(b"@").map(OsStr::from_bytes) else {
        return Ok(given.as_bytes().into());
    };
    let (most, mut bytes) = (MOST_INPUT_BYTES as u64 + 1, Vec::new());
    let read = match path.as_bytes() {
        b"-" => io::stdin().take(most).read_to_end(&mut bytes),
        _ => File::open(path).and_then(|file| file.take(most).read_to_end(&mut bytes)),
    };
    read.map(|_| bytes).map_err(|error| {
        Failure::input(format!("--input: cannot read {}: {error}", quoted(&path.to_string_lossy())))
            .with_hint("check the path; for text that begins with @, pipe it to `--input @-`")
    })
}

/// List the queued runs that are waiting or running, in their order
///
/// `offpeak history` has those that have ended.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak queue list
  offpeak queue list coder --json")]
struct List {
    /// Only this job's runs
    #[arg(value_name = "JOB")]
    job: Option<JobName>,
}

/// Take runs out of the queue before they start
///
/// Each is recorded as skipped, with the reason `cancelled`. The exit code is 1 if a run that is
/// named has already started or ended.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak queue cancel 41 42
  offpeak queue cancel --job coder
  offpeak queue cancel --all")]
struct Cancel {
    /// The runs' numbers, or `all`
    #[arg(value_name = "RUN", required_unless_present_any = ["all", "job"])]
    runs: Vec<String>,

    /// Every queued run that has not started
    #[arg(long, conflicts_with = "runs")]
    all: bool,

    /// Every such run of this job
    #[arg(long, value_name = "JOB", conflicts_with = "runs")]
    job: Option<JobName>,
}

/// Wait until queued runs have ended, with their retries
///
/// The exit code is 0 only if each succeeded. With no number it waits for the runs that are open
/// now, and for those that are queued meanwhile.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak queue wait 41 42
  offpeak queue wait --job coder --for 8h")]
struct Wait {
    /// The runs' numbers [default: all]
    #[arg(value_name = "RUN")]
    runs: Vec<String>,

    /// Every queued run, which is also what no number means
    #[arg(long, conflicts_with = "runs")]
    all: bool,

    /// Every queued run of this job
    #[arg(long, value_name = "JOB", conflicts_with = "runs")]
    job: Option<JobName>,

    /// Stop waiting after this long, with exit 1; the runs stay queued
    #[arg(long = "for", value_name = "DURATION", value_parser = duration::parse)]
    limit: Option<Duration>,
}

fn selection(typed: &[String], job: Option<JobName>) -> Result<Selection> {
    if typed.is_empty() || typed == ["all"] {
        return Ok(Selection::All(job));
    }
    let number = |typed: &String| {
        text::fold(typed).parse::<RunId>().map_err(|_| {
            Failure::input(format!("{} is not the number of a run", quoted(typed)))
                .with_hint("`offpeak queue list` shows the numbers; for a job's runs, use --job")
        })
    };
    typed.iter().map(number).collect::<Result<_>>().map(Selection::Numbered)
}
