use offpeak_core::name::JobName;
use offpeak_core::report::{Explanation, When};
use offpeak_core::run::RunId;
use offpeak_core::zone::Zone;

use crate::context::Globals;
use crate::failure::{Result, SUCCESS, Status};
use crate::moment::Moment;
use crate::output::prose::wrapped;
use crate::output::{self, style};
use crate::report::{self, Reporter, json};
use crate::{jobs, views};

/// How many other runs are listed.
const RELATED: usize = 6;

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
pub struct Args {
    #[arg(value_name = "JOB")]
    job: JobName,

    /// The slot or run at this time: a time of day, a date, an instant, or a duration ago
    #[arg(long, value_name = "TIME")]
    at: Option<Moment>,

    /// The run with this number, as `offpeak history` lists it
    #[arg(long, value_name = "ID", conflicts_with = "at")]
    run: Option<RunId>,
}

pub fn run(args: Args, globals: &Globals) -> Result<Status> {
    let reporter = Reporter::open(globals)?;
    let zone = reporter.zone();
    let span = args.at.map(|at| at.span_in_the_past(zone)).transpose()?;
    if !reporter.jobs.iter().any(|job| job.name == args.job) {
        jobs::require_known(&reporter.machine, globals, &args.job)
            .map_err(|unknown| reporter.problem.clone().unwrap_or(unknown))?;
    }
    // A store that is too full to be mended can still be explained.
    let _ = reporter.machine.recover_runs();
    let explanation = match args.run {
        Some(id) => reporter
            .explain_run(id)?
            .filter(|explanation| explanation.job == args.job)
            .ok_or_else(|| report::no_such_run(&args.job, id))?,
        None => reporter.explain(&args.job, &span.map_or(When::Latest, When::During))?,
    };
    match globals.json {
        true => output::json(&json::explanation(&explanation, zone))?,
        false => output::line(paragraphs(&explanation, zone).join("\n").trim_end())?,
    }
    Ok(SUCCESS)
}

fn paragraphs(explanation: &Explanation, zone: &Zone) -> Vec<String> {
    let Explanation { now, subject, related, .. } = explanation;
    let summary = wrapped(&explanation.summary, "", "  ");
    let mut paragraphs = vec![style::heading(summary.trim_end()) + "\n"];

    if let Ok(run) = subject {
        let mut date = zone.date(run.due);
        let mut story = format!("Run {}, {}:\n", run.id, date.strftime("%a %Y-%m-%d"));
        for note in &explanation.story {
            let civil = zone.civil(note.at);
            if std::mem::replace(&mut date, civil.date()) != date {
                story += &format!("  {}\n", date.strftime("%a %Y-%m-%d"));
            }
            let time = format!("  {}  ", style::faint(civil.strftime("%H:%M:%S")));
            story += &wrapped(&note.text, &time, &" ".repeat(12));
        }
        paragraphs.push(story);
    }
    paragraphs.push(explanation.context.iter().map(|fact| wrapped(fact, "- ", "  ")).collect());

    let left_out = related.len().saturating_sub(RELATED);
    let others = related[left_out..].iter().map(|run| {
        let label = views::painted(run.outcome, format_args!("run {}", run.id));
        let first = format!("  {label}, due {}: ", zone.brief(run.due, *now));
        wrapped(&run.verdict(), &first, "    ")
    });
    let others: String = others.collect();
    if !others.is_empty() {
        let heading = if subject.is_ok() { "Other runs:" } else { "The run before that:" };
        paragraphs.push(format!("{heading}\n{others}"));
    }

    let start = explanation.next_start.map(|at| format!("Next start: {}\n", zone.brief(at, *now)));
    let step = explanation
        .next_step
        .as_ref()
        .map(|step| wrapped(step, &format!("{} ", style::accent("What to do:")), "  "));
    paragraphs.push(start.into_iter().chain(step).collect());
    paragraphs.retain(|paragraph| !paragraph.is_empty());
    paragraphs
}
