//! The tools of `--allow run`. They act on jobs as the user wrote them.

use offpeak_core::model::duration;
use offpeak_core::run::redo;

use crate::app::queue::{self, NewRun};
use crate::app::selection::Selection;
use crate::app::{ack, control, job_list, retry};
use crate::base::failure::{Failure, Result};
use crate::config::globals::Globals;
use crate::mcp::arguments::Shape::{Integer, Integers, Switch, Text, Texts};
use crate::mcp::arguments::{Arguments, Parameter, optional, required};
use crate::mcp::reply::Reply;
use crate::mcp::tool::{Effect, Tool};

/// The parameters that choose jobs, and then `more`.
fn of_jobs(more: impl IntoIterator<Item = Parameter>) -> Vec<Parameter> {
    let jobs = [
        optional("job", Text, "The job's name"),
        optional("match", Texts, "Patterns of names, such as blog-*"),
    ];
    jobs.into_iter().chain(more).collect()
}

fn chosen(args: &Arguments) -> Result<Selection> {
    Ok(Selection { names: args.each("job")?, patterns: args.texts("match")? })
}

pub fn tools() -> Vec<Tool> {
    vec![
        Tool {
            name: "queue_add",
            about: "Queue one run of a job that `job_list` shows, now or later. The daemon starts \
                    it, within its quotas. It returns at once: check the result's `due`, and \
                    follow the run's `id` with `why`.",
            effect: Effect::Runs,
            is_idempotent: false,
            parameters: queue_parameters(),
            run: |args, globals| {
                let new = new_run(args)?;
                let job = new.job.clone();
                // The usual advice for an unknown job is to give a command, which this tool refuses.
                queue_add(globals, new)
                    .map_err(|failure| job_list::show(globals, &job).err().unwrap_or(failure))
            },
        },
        Tool {
            name: "queue_cancel",
            about: "Take queued runs that have not started out of the queue. Give one of `run`, \
                    `job` and `all`.",
            effect: Effect::Changes,
            is_idempotent: true,
            parameters: vec![
                optional("run", Integers, "The runs' ids"),
                optional("job", Text, "Every queued run of this job"),
                optional("all", Switch, "Every queued run"),
            ],
            run: queue_cancel,
        },
        Tool {
            name: "retry",
            about: "Have the daemon make another attempt at a slot that failed or was missed. It \
                    returns at once. Read `why` and `logs` first: an attempt with the same cause \
                    fails again.",
            effect: Effect::Runs,
            is_idempotent: false,
            parameters: vec![
                required("job", Text, "The job's name"),
                optional(
                    "run",
                    Integer,
                    "A run of the slot; the default is the latest that was lost",
                ),
            ],
            run: |args, globals| {
                let request = redo::Request { run: args.run_id("run")?, force: false };
                let queued = retry::queue(globals, &args.need("job")?, request)?;
                Ok(Reply::of(&queued)?.noting(queued.warning.clone()))
            },
        },
        Tool {
            name: "pause",
            about: "Skip the slots of some jobs until they are resumed; those slots are not caught \
                    up. With no `job` or `match` it pauses EVERY job. A run that has started goes on.",
            effect: Effect::Changes,
            is_idempotent: false,
            parameters: of_jobs([
                optional("for", Text, "Resume after this long, such as 2d"),
                optional("until", Text, "Resume at this time of day, date or instant"),
                optional("note", Text, "Why; it is shown beside each run that is skipped"),
            ]),
            run: pause,
        },
        Tool {
            name: "resume",
            about: "Lift the pauses of some jobs, so that they run again. With no `job` or `match` \
                    it lifts EVERY pause, the user's too.",
            effect: Effect::Runs,
            is_idempotent: true,
            parameters: of_jobs([]),
            run: |args, globals| {
                let resumed = control::resume(globals, &chosen(args)?)?;
                Ok(Reply::of(&resumed)?.noting(resumed.warning.clone()))
            },
        },
        Tool {
            name: "stop",
            about: "End the running and waiting runs of some jobs. Their work is cut off, and is \
                    not retried. Later slots run as usual. Give `job` or `match`.",
            effect: Effect::Changes,
            is_idempotent: false,
            parameters: of_jobs([]),
            run: stop,
        },
        Tool {
            name: "ack",
            about: "Clear failures, misses and starvation from `status`, once the user knows of \
                    them. It mends nothing. With no `job` or `match` it clears every job's.",
            effect: Effect::Changes,
            is_idempotent: true,
            parameters: of_jobs([]),
            run: |args, globals| Reply::of(&ack::ack(globals, &chosen(args)?)?),
        },
    ]
}

pub fn queue_parameters() -> Vec<Parameter> {
    vec![
        required("job", Text, "The job's name; its queued runs go in order"),
        optional("at", Text, "Start no sooner: 3am, tomorrow 09:00, in 2h, or an instant"),
        optional("input", Text, "The job's stdin, or for an agent job its prompt; up to 1 MiB"),
        optional("id", Text, "Your name for this run; a second call with it adds nothing"),
        optional("card", Text, "Take only the card with this id, of a job that takes cards"),
    ]
}

pub fn new_run(args: &Arguments) -> Result<NewRun> {
    Ok(NewRun {
        at: args.text("at")?,
        input: args.text("input")?.map(String::into_bytes),
        id: args.get("id")?,
        card: args.get("card")?,
        ..NewRun::of(args.need("job")?)
    })
}

pub fn queue_add(globals: &Globals, new: NewRun) -> Result<Reply> {
    let added = queue::add(globals, new)?;
    Ok(Reply::of(&added)?.noting(added.warnings.clone()))
}

fn queue_cancel(args: &Arguments, globals: &Globals) -> Result<Reply> {
    args.at_most_one(&["run", "job", "all"])?;
    let selection = match (args.run_ids("run")?, args.get("job")?) {
        (runs, _) if !runs.is_empty() => queue::Selection::Numbered(runs),
        (_, None) if !args.switch("all")? => {
            return Err(Failure::input("give `run`, `job` or `all`"));
        }
        (_, job) => queue::Selection::All(job),
    };
    let cancelled = queue::cancel(globals, &selection)?;
    cancelled.failure.clone().map_or_else(|| Reply::of(&cancelled), Err)
}

fn pause(args: &Arguments, globals: &Globals) -> Result<Reply> {
    args.at_most_one(&["until", "for"])?;
    let (until, length) = (args.moment("until")?, args.read("for", duration::parse)?);
    let paused =
        control::pause(globals, &chosen(args)?, until, length, args.text("note")?.as_deref())?;
    Ok(Reply::of(&paused)?.noting(paused.warnings.clone()))
}

fn stop(args: &Arguments, globals: &Globals) -> Result<Reply> {
    let chosen = chosen(args)?;
    if chosen.is_empty() {
        return Err(Failure::input("give `job` or `match`"));
    }
    let stopped = control::stop(globals, &chosen)?;
    stopped.failure.clone().map_or_else(|| Reply::of(&stopped), Err)
}
