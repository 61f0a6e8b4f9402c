use jiff::civil::Date;
use offpeak_core::advice::{self, Kind, Warning};
use offpeak_core::job::Job;
use offpeak_core::name::JobName;
use offpeak_core::records::Filter;
use offpeak_core::run::Outcome;
use offpeak_core::schedule::{Window, parse_date};
use offpeak_core::text;

use crate::config::{self, Config};
use crate::context::Globals;
use crate::failure::{Failure, Result, SUCCESS, Status};
use crate::machine::LocalMachine;
use crate::os;
use crate::output::{self, plan::Report};
use crate::plan::{self, Outages, Plan};

/// Show what the daemon would do, and what sleep or a lost network would cost
///
/// The jobs file is played on a virtual clock by the daemon's own rules, from an empty ledger.
/// Every command is taken to succeed after its `takes`. Nothing is run or recorded.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak plan
  offpeak plan --from 2027-02-01 --days 7
  offpeak plan --sleep 23:00-07:00 --offline 07:00-07:10
  offpeak plan --json | jq '.runs[] | select(.start == null)'")]
pub struct Args {
    /// The first day [default: today]
    #[arg(long, value_name = "DATE", value_parser = parse_date)]
    from: Option<Date>,

    /// How many days to play
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=3660))]
    days: u16,

    /// Hours in which the machine sleeps, such as 23:00-07:00; may be repeated
    #[arg(long, value_name = "WINDOW")]
    sleep: Vec<Window>,

    /// Hours in which there is no network, such as 07:00-07:10; may be repeated
    #[arg(long, value_name = "WINDOW")]
    offline: Vec<Window>,

    /// Leave this job out, with the others where they are placed; may be repeated
    #[arg(long, value_name = "JOB")]
    without: Vec<JobName>,

    /// Show every run and every pool, however many there are
    #[arg(long)]
    all: bool,
}

pub fn run(args: Args, globals: &Globals) -> Result<Status> {
    let now = os::clock::now();
    let outages = Outages::new(args.sleep, args.offline)?;
    let (mut config, reviewed) = config::review(globals, now)?;
    leave_out(&mut config.jobs, &args.without)?;
    let zone = &config.settings.zone;
    let span = plan::span(args.from.unwrap_or_else(|| zone.date(now)), args.days, zone)?;
    let plan = Plan::new(&config, &os::host::name()?, span, outages)?;
    let costs = plan.costs()?;

    // The other warnings are about the file itself, and are `check`'s to give.
    let mut warnings: Vec<Warning> =
        reviewed.into_iter().filter(|warning| warning.kind == Kind::Placement).collect();
    match wrong_takes(&config) {
        Ok(wrong) => warnings.extend(wrong),
        Err(failure) => output::warn(format_args!(
            "`takes` was not compared with the history: {}",
            failure.message
        )),
    }

    let is_partial = !args.without.is_empty();
    let report =
        Report { plan: &plan, days: args.days, costs: &costs, is_partial, warnings: &warnings };
    if globals.json {
        output::json(&report.json())?;
    } else if config.settings.file.is_none() {
        output::line("there is no jobs file yet; `offpeak init` writes one")?;
    } else {
        output::stream(|out| report.write(out, args.all))?;
    }
    Ok(SUCCESS)
}

fn leave_out(jobs: &mut Vec<Job>, names: &[JobName]) -> Result<()> {
    if let Some(unknown) = names.iter().find(|name| jobs.iter().all(|job| job.name != **name)) {
        let meant = text::closest(unknown.as_str(), jobs.iter().map(|job| job.name.as_str()));
        let message = format!("there is no job {} to leave out", text::quoted(unknown.as_str()));
        return Err(Failure::input(message).with_hint(match meant {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => "`offpeak check` lists the jobs".into(),
        }));
    }
    jobs.retain(|job| !names.contains(&job.name));
    Ok(())
}

fn wrong_takes(Config { settings, jobs }: &Config) -> Result<Vec<Warning>> {
    let jobs: Vec<&Job> = jobs.iter().filter(|job| advice::takes::matters(job)).collect();
    let has_store =
        settings.database.is_some() || settings.state_dir.join(offpeak_store::FILE_NAME).exists();
    if jobs.is_empty() || !has_store {
        return Ok(Vec::new());
    }
    Ok(LocalMachine::to_look(settings.clone())?.look(|turn| {
        let mut warnings = Vec::new();
        for job in &jobs {
            let successes = turn.tx.runs(&Filter {
                outcomes: vec![Outcome::Succeeded],
                latest: Some(advice::takes::SAMPLE),
                ..Filter::job(&job.name)
            })?;
            let took = successes.iter().filter_map(|run| run.took).collect();
            warnings.extend(advice::takes::review(job, took));
        }
        Ok(warnings)
    })?)
}
