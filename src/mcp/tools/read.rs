//! The tools that every client has.

use anstream::adapter::strip_str;
use offpeak_core::agent::Transcript;
use offpeak_core::model::schedule::parse_date;
use offpeak_core::ports::records::Filter;

use crate::app::history::{self, HistoryQuery};
use crate::app::log_reader::{decode, last_lines};
use crate::app::logs::{self, LogPart};
use crate::app::plan::{self, Outages};
use crate::app::reporter::{self, Reporter};
use crate::app::{card, digest, job_list, jobs, quota};
use crate::base::failure::{Failure, Result};
use crate::config::globals::Globals;
use crate::mcp::arguments::Shape::{Integer, Text, Texts};
use crate::mcp::arguments::{Arguments, Parameter, optional, required};
use crate::mcp::reply::Reply;
use crate::mcp::tool::{Effect, Tool};
use crate::view::digest::DigestScreen;
use crate::view::json;
use crate::view::run::{self, LogView};

const LOG_LINES: u16 = 100;
const LOG_BYTES: usize = 15_000;
const RUNS: u16 = 50;
const PAST: &str = "a time of day, a date, an instant, or a duration ago such as 2h";
const ONLY_QUOTA: &str = "Only this QUOTA or QUOTA/ACCOUNT";

fn tool(
    name: &'static str,
    about: &'static str,
    parameters: impl Into<Vec<Parameter>>,
    run: fn(&Arguments, &Globals) -> Result<Reply>,
) -> Tool {
    let parameters = parameters.into();
    Tool { name, about, effect: Effect::Reads, is_idempotent: true, parameters, run }
}

pub fn tools() -> Vec<Tool> {
    let run = || optional("run", Integer, "The run with this id, as `history` lists it");
    let at = || optional("at", Text, &format!("The slot or run at this time: {PAST}"));
    vec![
        tool(
            "status",
            "Show what needs attention and the next step for each, whether the daemon is running, \
             the runs that are running or waiting, and each job's last and next run. `now` is the time.",
            [],
            status,
        ),
        tool(
            "why",
            "Say why a job ran, is waiting or did not run, and what to do about it. With no `at` or \
             `run`, it explains what the job is doing now, or else its latest slot.",
            [required("job", Text, "The job's name"), at(), run()],
            why,
        ),
        tool(
            "logs",
            "Read the end of what a run printed, in `text`. Give `job` for its latest run, or `card`.",
            [
                optional("job", Text, "The job's name"),
                run(),
                at(),
                optional("card", Text, "The latest run that wrote or posted the card with this id"),
                optional("lines", Integer, "How many of the last lines; the default is 100"),
            ],
            logs,
        ),
        tool(
            "history",
            "List the latest runs, oldest first, with the outcome and reason of each.",
            [
                optional("job", Text, "Only this job's runs"),
                optional("since", Text, &format!("Only slots from this time on: {PAST}")),
                optional("until", Text, "Only slots before this time"),
                optional(
                    "outcome",
                    Texts,
                    "Only these, such as failed, timed_out, missed, pending",
                ),
                optional("reason", Text, "Only this reason, such as overlap, network or quota"),
                optional("host", Text, "Only this host's runs"),
                optional("card", Text, "Only the runs that took the card with this id"),
                optional("limit", Integer, "Only the latest so many; the default is 50"),
            ],
            history,
        ),
        tool(
            "digest",
            "Sum up a night: what needs a person and the step that fixes it, what failed or was \
             missed, what was done and what it cost, and what is still owed.",
            [optional("since", Text, &format!("From this time on: {PAST}; the default is 24h"))],
            |args, globals| {
                let (reporter, since) = (Reporter::open(globals)?, args.moment("since")?);
                Reply::of(&DigestScreen::new(&digest::digest(&reporter, since.as_ref())?))
            },
        ),
        tool(
            "plan",
            "Show when each job would start on the coming days, and which runs a pool, a quota or \
             sleep would cost. It is a simulation, in which no quota has been used yet.",
            [
                optional("from", Text, "The first day, as YYYY-MM-DD; the default is today"),
                optional("days", Integer, "How many days, up to 31; the default is 1"),
                optional("sleep", Texts, "Hours in which the machine sleeps, such as 23:00-07:00"),
                optional("offline", Texts, "Hours in which there is no network"),
                optional("without", Texts, "Jobs to leave out"),
            ],
            plan,
        ),
        tool(
            "job_list",
            "List the jobs of the jobs file, with the description, schedule and next start of each.",
            [],
            |_, globals| Reply::of(&job_list::list(globals)?),
        ),
        tool(
            "quota_show",
            "Show each quota's rules and hold, and what is used, queued and free on each date. It \
             reserves nothing: only booking a card does.",
            [
                optional("quota", Text, ONLY_QUOTA),
                optional("from", Text, "The first date, as YYYY-MM-DD; the default is today"),
                optional("days", Integer, "How many dates, up to 366; the default is 7 or more"),
            ],
            |args, globals| {
                let (from, days) = (args.read("from", parse_date)?, args.count("days", 366)?);
                Reply::of(&quota::show(globals, args.get("quota")?.as_ref(), from, days)?)
            },
        ),
        tool(
            "card_list",
            "List cards in the order of their dates. A card is one piece of work, such as a post, \
             that is booked against a quota. An `unknown` card may have gone out: never post it again.",
            [
                optional("quota", Text, ONLY_QUOTA),
                optional(
                    "state",
                    Texts,
                    "Only these: draft, queued, started, unknown, done, cancelled, expired",
                ),
            ],
            |args, globals| {
                Reply::of(&card::list(globals, args.get("quota")?.as_ref(), &args.each("state")?)?)
            },
        ),
    ]
}

fn status(_: &Arguments, globals: &Globals) -> Result<Reply> {
    let reporter = Reporter::open(globals)?;
    Reply::json(json::status(&reporter, &reporter.status()?))
}

fn why(args: &Arguments, globals: &Globals) -> Result<Reply> {
    args.at_most_one(&["run", "at"])?;
    let (job, run, at) = (args.need("job")?, args.run_id("run")?, args.moment("at")?);
    let reporter = Reporter::open(globals)?;
    Reply::json(json::explanation(&reporter.why(globals, &job, run, at.as_ref())?, reporter.zone()))
}

fn logs(args: &Arguments, globals: &Globals) -> Result<Reply> {
    args.at_most_one(&["run", "at", "card"])?;
    let lines = args.count("lines", u16::MAX)?.unwrap_or(LOG_LINES);
    let (machine, warning) = reporter::open_store(globals)?;
    let run = match (args.get("job")?, args.get("card")?) {
        (job, Some(card)) => Some(logs::run_of_card(&machine, globals, job.as_ref(), &card)?),
        (Some(job), None) => logs::choose_run(
            &machine,
            globals,
            &job,
            args.run_id("run")?,
            args.moment("at")?.as_ref(),
        )?,
        (None, None) => return Err(Failure::input("give `job` or `card`")),
    };
    let Some(run) = run else {
        return Ok(Reply::json(())?.noting(["the job has never started; `why` says why".into()]));
    };
    let log = logs::read(&machine, &run)?;
    let transcript = run.client().map(|client| Transcript::of(client, &log.bytes));
    let whole = transcript.as_ref().map_or(&log.bytes[..], String::as_bytes);
    let shown = last_lines(whole, lines.into());
    let text = strip_str(&decode(shown)).to_string();
    let tail = &text[text.ceil_char_boundary(text.len().saturating_sub(LOG_BYTES))..];
    let is_cut = shown.len() < whole.len() || tail.len() < text.len();
    let note = is_cut.then(|| format!("this is the end of a log of {} bytes", whole.len()));
    let part = LogPart { bytes: tail.into(), ..log };
    Ok(Reply::json(LogView::new(&part, &machine.settings.zone))?.noting(warning).noting(note))
}

fn history(args: &Arguments, globals: &Globals) -> Result<Reply> {
    let (machine, warning) = reporter::open_store(globals)?;
    let limit = args.count("limit", 1000)?;
    let filter = Filter {
        job: args.get("job")?,
        outcomes: args.each("outcome")?,
        reason: args.get("reason")?,
        host: args.get("host")?,
        card: args.get("card")?,
        latest: Some(limit.unwrap_or(RUNS).into()),
        ..Filter::default()
    };
    filter.job.iter().try_for_each(|job| jobs::require_known(&machine, globals, job))?;
    let query = HistoryQuery { filter, since: args.moment("since")?, until: args.moment("until")? };
    let mut runs = Vec::new();
    history::history(&machine, query, &mut |run| runs.push(run))?;
    let more = (limit.is_none() && runs.len() == usize::from(RUNS))
        .then(|| format!("these are the latest {RUNS}; `until` reaches earlier ones"));
    let reply = Reply::json(run::list(&runs, &machine.settings.zone))?;
    Ok(reply.keeping_latest().noting(warning).noting(more))
}

fn plan(args: &Arguments, globals: &Globals) -> Result<Reply> {
    let outages = Outages::new(args.each("sleep")?, args.each("offline")?)?;
    let (from, days) = (args.read("from", parse_date)?, args.count("days", 31)?.unwrap_or(1));
    let report = plan::plan(globals, from, days, outages, &args.each("without")?)?;
    Ok(Reply::json(report.json())?.noting(report.store_warning.clone()))
}
