use offpeak_core::name::JobName;
use offpeak_core::run::control;

use crate::context::Globals;
use crate::failure::{Result, SUCCESS, Status};
use crate::machine::LocalMachine;
use crate::{config, jobs, output, views};

/// Lift a job's pause, or every pause
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offpeak resume publish
  offpeak resume")]
pub struct Args {
    /// The job [default: every pause is lifted]
    #[arg(value_name = "JOB")]
    job: Option<JobName>,

    /// Every pause, which is also what no name means
    #[arg(long, conflicts_with = "job")]
    all: bool,
}

pub fn run(args: Args, globals: &Globals) -> Result<Status> {
    let machine = LocalMachine::new(config::settings_or_saved(globals)?)?;
    let (lifted, all_stay_paused) = machine.change(&[], |turn| {
        let lifted = control::resume(turn, args.job.as_ref())?;
        Ok((
            lifted,
            turn.tx
                .pauses()?
                .iter()
                .any(|pause| pause.job.is_none() && pause.is_in_force(turn.now)),
        ))
    })?;
    if let Some(job) = args.job.as_ref().filter(|_| lifted.is_empty()) {
        jobs::require_known(&machine, globals, job)?;
    }
    if all_stay_paused {
        output::warn("every job is still paused; `offpeak resume` with no name lifts that");
    }
    if globals.json {
        output::json(
            &lifted
                .iter()
                .map(|pause| views::pause(pause, &machine.settings.zone))
                .collect::<Vec<_>>(),
        )?;
    } else if lifted.is_empty() {
        output::line("there was no pause to lift")?;
    } else {
        let names: Vec<&str> = lifted
            .iter()
            .map(|pause| pause.job.as_ref().map_or("every job", JobName::as_str))
            .collect();
        output::line(format_args!("resumed {}", names.join(", ")))?;
    }
    Ok(SUCCESS)
}
