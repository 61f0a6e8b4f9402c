//! The commands that work from the jobs file: `init`, `check`, `schema`, `plan`, `next` and `offset`.

use jiff::civil::Date;
use offpeak_core::model::input::InputError;
use offpeak_core::model::name::JobName;
use offpeak_core::model::schedule::{Window, parse_date, parse_time};
use offpeak_core::model::text;
use serde_json::json;

use super::show;
use crate::app::jobs_file::{self, NextTimes, SAMPLE_NAME};
use crate::app::plan::{self, Outages};
use crate::base::failure::{Result, SUCCESS, Status};
use crate::base::output;
use crate::config::globals::Globals;
use crate::{config, view};

/// Write a starter jobs file
///
/// It goes where --config says, else to ~/.config/offpeak/offpeak.toml. A file that is already
/// there is never touched.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak init
  offpeak init --config ./offpeak.toml
  offpeak init --print")]
pub struct Init {
    /// Print the starter file and write nothing
    #[arg(long)]
    print: bool,
}

pub fn init(args: Init, globals: &Globals) -> Result<Status> {
    if args.print {
        output::raw(|out| out.write_all(config::STARTER.as_bytes()))?;
        return Ok(SUCCESS);
    }
    let file = jobs_file::init(globals)?;
    match globals.json {
        true => output::json(&json!({ "file": file.to_string_lossy() }))?,
        false => output::line(format_args!(
            "wrote {}\nedit it, then run `offpeak check` and `offpeak daemon`",
            file.display()
        ))?,
    }
    Ok(SUCCESS)
}

/// Check the jobs file, and show when each job next starts
///
/// Every error is reported at once, with its line, and the exit code is 2. What is allowed but
/// cannot work, such as more scheduled runs than a quota has room for, is a warning and leaves the
/// exit code 0. Nothing is run or recorded.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak check
  offpeak check --config ./offpeak.toml
  offpeak check --json | jq -e '.warnings == []'")]
pub struct Check {}

pub fn check(_: Check, globals: &Globals) -> Result<Status> {
    let checked = jobs_file::check(globals);
    if let (Err(errors), true) = (&checked, globals.json) {
        output::json(&view::jobs_file::errors(errors))?;
    }
    show(&checked?, globals)
}

/// Print the JSON Schema of the jobs file
///
/// An editor that knows it completes keys, explains them and marks mistakes as you type.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak schema > ~/.config/offpeak/offpeak.schema.json

Then begin the jobs file with this line, for Taplo and Even Better TOML:
  #:schema ./offpeak.schema.json")]
pub struct Schema {}

pub fn schema(_: Schema, _: &Globals) -> Result<Status> {
    output::json(&config::schema()).map(|()| SUCCESS)
}

/// Show what the daemon would do, and what sleep or a lost network would cost
///
/// The jobs file is played on a virtual clock by the daemon's own rules, from what the store holds.
/// Every command is taken to succeed after its `takes`. Nothing is run or recorded.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak plan
  offpeak plan --from 2027-02-01 --days 7
  offpeak plan --sleep 23:00-07:00 --offline 07:00-07:10
  offpeak plan --json | jq '.runs[] | select(.start == null)'")]
pub struct Plan {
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

pub fn plan(args: Plan, globals: &Globals) -> Result<Status> {
    let outages = Outages::new(args.sleep, args.offline)?;
    let report = plan::plan(globals, args.from, args.days, outages, &args.without)?;
    report.store_warning.iter().for_each(output::warn);
    if globals.json {
        output::json(&report.json())?;
    } else if !report.has_jobs_file {
        output::line("there is no jobs file yet; `offpeak init` writes one")?;
    } else {
        output::stream(|out| report.write(out, args.all))?;
    }
    Ok(SUCCESS)
}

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
pub struct Next {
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

pub fn next(args: Next, globals: &Globals) -> Result<Status> {
    let (schedule, count) = (args.schedule.parse()?, args.count as usize);
    let times = jobs_file::next(globals, schedule, args.name, args.from.as_deref(), count)?;
    show(&times, globals)?;
    let NextTimes { schedule, name, zone, from, slots } = times;
    let quoted = text::quoted(&schedule.to_string());
    if name.is_none() && schedule.depends_on_name() {
        output::warn(format_args!(
            "{quoted} depends on the job's name; these times are for `--name {SAMPLE_NAME}`"
        ));
    }
    if slots.len() < count {
        let last = slots.last().map_or(from, |slot| slot.due);
        output::say(format_args!("{quoted} is never due after {}", zone.rfc3339(last)));
    }
    Ok(SUCCESS)
}

/// Print a name's own minute of the hour
///
/// The minute is the POSIX cksum of the name modulo 60, plus 7 if that gives 0, 15, 30 or 45. It
/// is the same on every machine, unless the jobs file has a `salt`.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak offset blog-verify        # prints 13
  offpeak offset blog-verify 20     # prints 20:13
  echo \"$(offpeak offset backup) 3 * * * backup.sh\"")]
pub struct Offset {
    /// A job's name; it need not be in the jobs file
    name: JobName,

    /// An hour from 0 to 23, to print a time of day
    #[arg(value_parser = hour, allow_negative_numbers = true)]
    hour: Option<i8>,
}

fn hour(typed: &str) -> Result<i8, InputError> {
    let time = parse_time(&format!("{}:00", typed.trim()));
    time.ok().filter(|_| !text::fold(typed).contains(':')).map(|time| time.hour()).ok_or_else(
        || {
            InputError::new(format!("{} is not an hour", text::quoted(typed)))
                .with_hint("use a number from 0 to 23")
        },
    )
}

pub fn offset(args: Offset, globals: &Globals) -> Result<Status> {
    show(&jobs_file::offset(globals, args.name, args.hour)?, globals)
}
