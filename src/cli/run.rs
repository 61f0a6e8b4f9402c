use std::time::Duration;

use offpeak_core::daemon::pruning::Scope;
use offpeak_core::model::cause::RunId;
use offpeak_core::model::duration;
use offpeak_core::model::end;
use offpeak_core::model::job::{Command, Job, Overlap};
use offpeak_core::model::name::{CardId, JobName};
use offpeak_core::model::run::Outcome;
use offpeak_core::network::{Budget, WAITED_VARIABLE};
use offpeak_core::run::dry_run::Call;
use offpeak_core::run::redo::Request;
use offpeak_core::run::supervisor::Options;

use crate::app::{dry_run, retry};
use crate::base::failure::{Failure, Result, SUCCESS, Status};
use crate::base::output;
use crate::config::globals::Globals;
use crate::config::{self, JobFlags};
use crate::runtime::child::Io;
use crate::runtime::housekeeping;
use crate::runtime::machine::LocalMachine;
use crate::runtime::notify::delivery;
use crate::runtime::run::{self, JobEnv};
use crate::view;
use crate::view::run::RunView;

/// With no daemon to prune, one run in so many does it.
const PRUNES_EVERY: i64 = 200;

/// Run a job now, through its gates
///
/// It needs no daemon and no jobs file, so it works under cron, launchd, systemd or CI. If the file
/// has a job of this name, the flags override it and the command is optional.
///
/// The exit code is the job's own; 0 for a run that was skipped on purpose; 1 when a wait ran out
/// or verify failed; 124 after a timeout; 125 when the store cannot be used.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak run backup -- ./backup.sh
  offpeak run write --once-per day --needs https://api.example.com/ -- ./write.sh
  offpeak run agent --pool ai=2 --timeout 1h -- ./agent.sh
  offpeak run publish --cards qiita -- ./publish.sh
  offpeak run write-article --dry-run")]
pub struct Args {
    /// The job's name: runs of one name share their history and do not overlap
    #[arg(value_name = "JOB")]
    pub(super) job: JobName,

    /// Try each gate once and report; wait for nothing, run nothing and record nothing
    #[arg(long)]
    dry_run: bool,

    /// Pass a pause, once_per, skip_dates and quiet_hours; never overlap, a pool or a quota
    #[arg(long)]
    pub(super) force: bool,

    /// The exit code of a run that is skipped
    #[arg(long, value_name = "N", default_value_t = 0)]
    skip_exit: u8,

    /// First stay awake this long without a break, and again after any sleep
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, num_args = 0..=1)]
    settle: Option<Option<Duration>>,

    /// Take only this one of the job's cards or drafts; exit 3 if it may not start now
    #[arg(long, value_name = "ID")]
    card: Option<CardId>,

    #[command(flatten)]
    flags: JobFlags,

    /// The program and its arguments
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

impl Args {
    /// Whether anything but the job's name and `--force` was given.
    pub(super) fn has_options(&self) -> bool {
        let Self { job: _, force: _, dry_run, skip_exit, settle, card, flags, command } = self;
        *dry_run
            || *skip_exit != 0
            || settle.is_some()
            || card.is_some()
            || flags.any_given()
            || !command.is_empty()
    }
}

/// The slot that a call is for.
#[derive(Clone, Copy)]
pub(super) enum Slot {
    Now,
    /// That of this run, or else the latest that was lost.
    Earlier(Option<RunId>),
}

pub fn run(args: Args, globals: &Globals) -> Result<Status> {
    run_slot(args, Slot::Now, globals)
}

pub(super) fn run_slot(args: Args, slot: Slot, globals: &Globals) -> Result<Status> {
    let redo = match slot {
        Slot::Now => None,
        Slot::Earlier(run) => Some(Request { run, force: args.force }),
    };
    let command = Some(args.command).filter(|words| !words.is_empty()).map(Command::Argv);
    let (settings, job, input, redo) = match redo {
        Some(request) => {
            let it = retry::subject(globals, &args.job, (&args.flags, command), request)?;
            (it.settings, it.job, it.input, Some(it.request))
        }
        None => {
            let (settings, job) = config::job(globals, &args.job, &args.flags, command)?;
            (settings, job, None, None)
        }
    };
    if job.name != args.job && output::is_watched() {
        output::warn(format_args!("{} has been renamed to {}", args.job, job.name));
    }
    if args.card.is_some() && !job.takes_cards() {
        return Err(Failure::input("--card names one of a job's cards, but this job takes none")
            .with_hint("add --cards QUOTA, or --drafts QUOTA"));
    }
    if job.agent.as_ref().is_some_and(|agent| agent.lacks_prompt()) && input.is_none() {
        return Err(Failure::input(format!("{} has no prompt", job.name))
            .with_hint("give one with --prompt or --prompt-file"));
    }
    let earlier = std::env::var_os(WAITED_VARIABLE).map(|text| text.to_string_lossy().into_owned());
    let waited = Budget::new(job.wait_limit, earlier.as_deref())?.spent;
    let job_env =
        JobEnv::new(&job.launch, config::nested_env(globals, &settings, false)).with_input(input);
    if let Err(error) = &job_env.prepared {
        return Err(error.clone().into());
    }
    if args.dry_run {
        let machine = LocalMachine::to_look(settings)?;
        let attempt = redo.map(|request| retry::preview(&machine, &job, request)).transpose()?;
        attempt.iter().for_each(|run| output::say(view::retry::heading(run)));
        let call =
            Call { attempt: attempt.as_ref(), only_card: args.card.as_ref(), force: args.force };
        let report = dry_run::try_gates(&machine, &job, &job_env, call)?;
        return super::show(&report, globals);
    }

    let settle =
        args.settle.map_or(Duration::ZERO, |given| given.unwrap_or(settings.policy.settle));
    let options = Options {
        dispatched: None,
        only_card: args.card.clone(),
        force: args.force,
        settle,
        waited,
    };
    let machine = LocalMachine::new(settings)?;
    refuse_own_parent(&machine, &job)?;
    if let Some(request) = redo {
        output::say(view::retry::heading(&retry::begin_here(&machine, &job, request)?));
    }
    let ended = run::supervise(&machine, &job, job_env, Io::Attached, options)?;
    delivery::start_if_due(&machine, globals);
    if globals.json {
        let view = |run| serde_json::json!(RunView::new(run, job.zone()));
        output::raw(|out| ended.iter().try_for_each(|run| writeln!(out, "{}", view(run))))?;
    }
    if ended.iter().any(|run| run.id % PRUNES_EVERY == 0) && !machine.has_daemon() {
        // The run's own result stands whatever becomes of this.
        let _ = housekeeping::prune(&machine, Scope::Routine);
    }
    let status = end::exit_status(&ended, args.skip_exit, args.card.is_some());
    if (args.card.is_some() && status != SUCCESS || redo.is_some()) && !output::is_watched() {
        // A skip is quiet unless a person is watching, but this one is a refusal.
        let skipped = ended.iter().filter(|run| run.outcome == Outcome::Skipped);
        skipped.for_each(|run| output::say(run.sentence()));
    }
    Ok(status)
}

/// Called by a run of the same job, it would wait for that run for ever, or be skipped while that
/// run claimed success.
fn refuse_own_parent(machine: &LocalMachine, job: &Job) -> Result<()> {
    let variable = |name| std::env::var(name).ok();
    let is_nested = variable("OFFPEAK_JOB").is_some_and(|name| name == job.name.as_str());
    let parent = variable("OFFPEAK_RUN_ID").and_then(|id| id.parse().ok());
    let Some(id) = parent.filter(|_| is_nested && job.overlap != Overlap::Allow) else {
        return Ok(());
    };
    match machine.look(|txn| Ok(txn.tx.run(id)?))? {
        Some(run) if run.is_open() && run.job == job.name => Err(Failure::input(format!(
            "{} is called from its own run {id}, which it may not overlap",
            job.name
        ))
        .with_hint("give the inner run another name, or call its command directly")),
        _ => Ok(()),
    }
}
