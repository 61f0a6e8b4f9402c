use offpeak_core::name::JobName;
use offpeak_core::schedule::{Schedule, Slot, Timing, parse_instant};
use offpeak_core::text;
use serde_json::json;

use crate::context::Globals;
use crate::failure::{Failure, Result, SUCCESS, Status};
use crate::os::clock;
use crate::{config, output};

/// Stands in for a job's name when none is given.
const SAMPLE_NAME: &str = "job";

/// Print the next times that a schedule is due
///
/// A schedule is cron, a systemd calendar expression, a window or an interval. The times of a
/// window, an interval or an H depend on the job's name. If the jobs file has a job of that name
/// with this schedule, the times are that job's own: placed, with its jitter and skipped dates.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak next '0 9 * * mon-fri'
  offpeak next 'Sun *-*-1..7 01:00' -n 12
  offpeak next 20:00-23:00 --name blog-verify
  offpeak next '30 2 * * *' --timezone America/New_York --from 2027-03-13")]
pub struct Args {
    /// One schedule, in quotes
    schedule: String,

    /// The job's name
    #[arg(long)]
    name: Option<JobName>,

    /// Print times after this date or instant [default: now]
    #[arg(long, value_name = "TIME")]
    from: Option<String>,

    /// How many times to print
    #[arg(short = 'n', long, default_value_t = 5, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    count: u32,
}

pub fn run(args: Args, globals: &Globals) -> Result<Status> {
    let schedule: Schedule = args.schedule.parse()?;
    if schedule.is_reboot() {
        return Err(Failure::input("`@reboot` has no times: it runs once after each boot")
            .with_hint("give a schedule such as `@daily` or `06:30`"));
    }
    let timing = timing(&schedule, args.name.as_ref(), globals)?;
    let zone = timing.job_zone();
    let from = match &args.from {
        Some(typed) => parse_instant(typed, zone)?,
        None => clock::now(),
    };
    let slots: Vec<Slot> =
        std::iter::successors(timing.first_due_after(from), |slot| timing.next_slot(slot.at))
            .take(args.count as usize)
            .collect();

    let show = |instant| zone.rfc3339(instant);
    if globals.json {
        let runs = slots.iter().map(|slot| json!({"slot": show(slot.at), "due": show(slot.due)}));
        output::json(&json!({
            "schedule": schedule,
            "name": args.name,
            "timezone": zone,
            "runs": runs.collect::<Vec<_>>(),
        }))?;
    } else {
        output::stream(|out| {
            slots.iter().try_for_each(|slot| writeln!(out, "{}", show(slot.due)))
        })?;
    }

    let quoted = text::quoted(&schedule.to_string());
    if args.name.is_none() && schedule.depends_on_name() {
        output::warn(format_args!(
            "{quoted} depends on the job's name; these times are for `--name {SAMPLE_NAME}`"
        ));
    }
    if slots.len() < args.count as usize {
        let last = slots.last().map_or(from, |slot| slot.due);
        output::say(format_args!("{quoted} is never due after {}", show(last)));
    }
    Ok(SUCCESS)
}

fn timing(schedule: &Schedule, name: Option<&JobName>, globals: &Globals) -> Result<Timing> {
    let (settings, name) = match name {
        None => (config::settings(globals)?, SAMPLE_NAME.parse()?),
        Some(name) => {
            let config::Config { settings, jobs } = config::load(globals)?;
            let mut own =
                jobs.into_iter().filter(|job| job.name == *name).flat_map(|job| job.timings);
            if let Some(timing) = own.find(|timing| timing.schedule() == schedule) {
                return Ok(timing);
            }
            (settings, name.clone())
        }
    };
    Ok(Timing::new(schedule.clone(), &name, settings.salt.as_deref(), settings.zone))
}
