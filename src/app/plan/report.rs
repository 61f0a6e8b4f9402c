//! The `plan` operation.

use jiff::civil::Date;
use offpeak_core::advice::{self, Kind, Warning};
use offpeak_core::model::job::Job;
use offpeak_core::model::name::JobName;
use offpeak_core::model::run::Outcome;
use offpeak_core::model::text;
use offpeak_core::ports::records::Filter;

use super::cost::Costs;
use super::{Outages, Plan, PlanInput, span};
use crate::base::failure::{Failure, Result};
use crate::config::globals::Globals;
use crate::config::{self, Config};
use crate::os::{clock, host};
use crate::runtime::machine::LocalMachine;

pub struct PlanReport {
    pub plan: Plan,
    pub days: u16,
    pub costs: Costs,
    /// Whether some jobs were left out.
    pub is_partial: bool,
    pub has_jobs_file: bool,
    pub warnings: Vec<Warning>,
    /// Set if the history could not be read.
    pub store_warning: Option<String>,
}

pub fn plan(
    globals: &Globals,
    from: Option<Date>,
    days: u16,
    outages: Outages,
    without: &[JobName],
) -> Result<PlanReport> {
    let now = clock::now();
    let (mut config, reviewed) = config::review(globals, now)?;
    leave_out(&mut config.jobs, without)?;
    let zone = &config.settings.zone;
    let span = span(from.unwrap_or_else(|| zone.date(now)), days, zone)?;
    let queue = super::queued::read(&config, span, without);
    let (file, store) = ((&config.settings, &*config.jobs), queue.clone().unwrap_or_default());
    let plan = Plan::new(PlanInput::with_store(file, &host::name()?, span, store), outages)?;
    let costs = plan.costs()?;

    // The other warnings are about the file itself, and are `check`'s to give.
    let mut warnings: Vec<Warning> =
        reviewed.into_iter().filter(|warning| warning.kind == Kind::Placement).collect();
    let store_warning =
        queue.and_then(|_| wrong_takes(&config)).map(|wrong| warnings.extend(wrong));
    let store_warning = store_warning.err().map(|failure| {
        format!(
            "the queue and the holds are left out, and `takes` was not compared with the history: {}",
            failure.message
        )
    });
    let (is_partial, has_jobs_file) = (!without.is_empty(), config.settings.file.is_some());
    Ok(PlanReport { plan, days, costs, is_partial, has_jobs_file, warnings, store_warning })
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
    // A plan records nothing, not even a rename.
    Ok(LocalMachine::to_look(crate::config::Settings { names: None, ..settings.clone() })?.look(
        |txn| {
            let mut warnings = Vec::new();
            for job in &jobs {
                let successes = txn.tx.runs(&Filter {
                    outcomes: vec![Outcome::Succeeded],
                    latest: Some(advice::takes::SAMPLE),
                    ..Filter::job(&job.name)
                })?;
                let took = successes.iter().filter_map(|run| run.took).collect();
                warnings.extend(advice::takes::review(job, took));
            }
            Ok(warnings)
        },
    )?)
}
