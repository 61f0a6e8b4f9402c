//! `offpeak ack`: clears failures, misses and starvation from `status`.

use offpeak_core::model::cause::RunId;
use offpeak_core::ports::locks::Lock;
use offpeak_core::report::{Concern, Topic};
use offpeak_core::run::control;

use crate::app::jobs;
use crate::app::reporter::Reporter;
use crate::app::selection::Selection;
use crate::base::failure::Result;
use crate::config::globals::Globals;

pub struct Acked {
    pub cleared: Vec<Concern>,
    /// What still needs a person, of these jobs and of any card.
    pub left: Vec<Concern>,
}

/// With none `chosen`, every job's. An unknown name clears nothing.
pub fn ack(globals: &Globals, chosen: &Selection) -> Result<Acked> {
    let reporter = Reporter::open(globals)?;
    let names = chosen.expand(&reporter.machine, globals)?;
    for name in
        chosen.names.iter().filter(|name| reporter.jobs.iter().all(|job| job.name != **name))
    {
        jobs::require_known(&reporter.machine, globals, name)?;
    }
    clear(&reporter, |concern| match &concern.job {
        Some(job) => names.is_empty() || names.contains(job),
        None => concern.kind == Topic::UnknownCard,
    })
}

/// Clears only what this run gave rise to.
pub fn ack_run(globals: &Globals, id: RunId) -> Result<Acked> {
    clear(&Reporter::open(globals)?, |concern| concern.cleared_by == Some(id))
}

fn clear(reporter: &Reporter, is_meant: impl Fn(&Concern) -> bool) -> Result<Acked> {
    let mut cleared = Vec::new();
    // A job's failure hides its miss, which shows once the failure is cleared.
    for _ in 0..2 {
        let mut found = reporter.status()?.concerns;
        found.retain(|concern| is_meant(concern) && concern.cleared_by.is_some());
        if found.is_empty() {
            break;
        }
        let locks = Vec::from_iter(found.iter().filter_map(|it| it.job.clone()).map(Lock::Job));
        reporter.machine.change(&locks, |txn| {
            let mut runs = found.iter().filter_map(|concern| concern.cleared_by);
            Ok(runs.try_for_each(|run| control::ack(txn, run))?)
        })?;
        cleared.extend(found);
    }
    Ok(Acked {
        cleared,
        left: reporter.overview()?.concerns.into_iter().filter(is_meant).collect(),
    })
}
