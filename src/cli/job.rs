//! `offpeak job`: editing and reading the jobs in the jobs file.

use std::path::Path;

use offpeak_core::model::name::JobName;

use super::show;
use crate::app::job_edit::{self, Edited};
use crate::app::job_list;
use crate::base::failure::{Result, SUCCESS, Status};
use crate::base::output;
use crate::config::JobFlags;
use crate::config::edit::Setting;
use crate::config::globals::Globals;
use crate::view::View;

/// Add, change, rename, remove and list the jobs in the jobs file
///
/// An edit keeps the file's comments and layout, and is safe beside other edits and a running
/// daemon. One that would leave an error in the file is exit 2, and changes nothing.
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Add(Box<Add>),
    Set(Set),
    Rename(Rename),
    Remove(Remove),
    List(List),
    Show(Show),
}

#[derive(clap::Args)]
struct Edit {
    /// Print the change as a diff, and write nothing
    #[arg(long)]
    dry_run: bool,
}

/// Add a job, and show when it next starts
///
/// It takes the flags of `offpeak run`. The job runs in this directory, unless --dir or [defaults]
/// names another. If there is no jobs file, one is made.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak job add backup --schedule 02:00-04:00 --timeout 1h -- ./backup.sh
  offpeak job add upload --after backup --needs https://s3.example.com/ -- ./upload.sh
  offpeak job add report --schedule 09:00 --set catch_up=false --set command='./report | tee out'")]
struct Add {
    /// The new job's name
    #[arg(value_name = "NAME")]
    name: JobName,

    /// When it runs: cron, a calendar time, a window or an interval; may be repeated
    #[arg(long, value_name = "SCHEDULE")]
    schedule: Vec<String>,

    /// Run after each success of this job, in place of a schedule; may be repeated
    #[arg(long, value_name = "JOB")]
    after: Vec<String>,

    /// How long a run is expected to take, for placing windows
    #[arg(long, value_name = "DURATION")]
    takes: Option<String>,

    /// What the job is for
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,

    /// Any other key, as for `offpeak job set`; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,

    #[command(flatten)]
    edit: Edit,

    /// The program and its arguments
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,

    #[command(flatten)]
    flags: JobFlags,
}

/// Change keys of a job, and show when it next starts
///
/// A value is written as in the jobs file, but text needs no TOML quotes. `KEY=` removes a key, a
/// key that is given again makes a list, and `env.NAME=VALUE` sets one variable.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak job set backup schedule='0 3 * * *' retries=2
  offpeak job set backup schedule=06:30 schedule=13:30 once_per=day
  offpeak job set backup env.LANG=C timeout= --dry-run
  offpeak job set backup -- ./backup.sh --all")]
struct Set {
    #[arg(value_name = "JOB")]
    job: JobName,

    /// A key of the job, and its new value
    // They stay text here: clap would quote a bad one in full, and some are secrets.
    #[arg(value_name = "KEY=VALUE", required_unless_present = "command")]
    settings: Vec<String>,

    #[command(flatten)]
    edit: Edit,

    /// A new program and its arguments
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

/// Rename a job, and keep its history, done marks, pause, times and runs
///
/// It adds the old name to the job's `was`, and changes each `after` that names the job.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak job rename invoice send-invoice")]
struct Rename {
    #[arg(value_name = "JOB")]
    old: JobName,

    /// Its new name
    #[arg(value_name = "NEW")]
    new: JobName,

    #[command(flatten)]
    edit: Edit,
}

/// Remove a job from the jobs file
///
/// Its history stays. A run that has started goes on, and those that wait are skipped.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak job remove backup --dry-run
  offpeak job remove backup")]
struct Remove {
    #[arg(value_name = "JOB")]
    job: JobName,

    #[command(flatten)]
    edit: Edit,
}

/// List the jobs, with the next start of each
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak job list
  offpeak job list --json | jq -r '.[].name'")]
struct List {}

/// Show a job's keys, the defaults that apply to it, and its next starts
///
/// The values of `env` and `ping` are hidden.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak job show backup
  offpeak job show backup --json | jq .keys")]
struct Show {
    #[arg(value_name = "JOB")]
    job: JobName,
}

pub fn run(args: Args, globals: &Globals) -> Result<Status> {
    let edited = match args.command {
        Command::Add(args) => add(*args, globals),
        Command::Set(Set { job, settings, edit, command }) => {
            let settings: Vec<_> = argv(&command).into_iter().chain(parse(&settings)?).collect();
            job_edit::set(globals, &job, &settings, edit.dry_run)
        }
        Command::Rename(Rename { old, new, edit }) => {
            job_edit::rename(globals, &old, &new, edit.dry_run)
        }
        Command::Remove(Remove { job, edit }) => job_edit::remove(globals, &job, edit.dry_run),
        Command::List(_) => return show(&job_list::list(globals)?, globals),
        Command::Show(Show { job }) => return show(&job_list::show(globals, &job)?, globals),
    }?;
    if globals.json || !edited.is_dry_run {
        return show(&edited, globals);
    }
    // `patch` needs the diff's bytes as they are.
    output::raw(|out| edited.text(out))?;
    edited.notes().iter().for_each(output::say);
    Ok(SUCCESS)
}

fn add(args: Add, globals: &Globals) -> Result<Edited> {
    let own = [
        Setting::texts("description", args.description.as_slice()),
        argv(&args.command),
        Setting::texts("schedule", &args.schedule),
        Setting::texts("after", &args.after),
        Setting::texts("takes", args.takes.as_slice()),
    ];
    let mut settings: Vec<_> = own.into_iter().flatten().collect();
    settings.extend(parse(&args.set)?);
    job_edit::add(globals, &args.name, settings, &args.flags, args.edit.dry_run)
}

fn argv(words: &[String]) -> Option<Setting> {
    if let [only] = words
        && only.contains(char::is_whitespace)
        && !Path::new(only).exists()
    {
        output::warn(
            "the command is one word with spaces in it, and no shell will split it; \
             for a line of shell, write `-- sh -c LINE`",
        );
    }
    (!words.is_empty()).then(|| Setting::argv(words))
}

fn parse(typed: &[String]) -> Result<Vec<Setting>> {
    Ok(typed.iter().map(|typed| typed.parse()).collect::<Result<_, _>>()?)
}
