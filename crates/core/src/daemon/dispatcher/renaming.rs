//! The daemon's part in a rename: carrying over those of its file, and waiting out one that its
//! file does not have yet.

use super::Dispatcher;
use crate::daemon::JobsFile;
use crate::daemon::agenda::Standing;
use crate::model::error::{CoreResult, StoreResult};
use crate::model::name::JobName;
use crate::model::rename::Names;
use crate::ports::transaction::{Machine, Transaction};
use crate::run::renames;

impl Dispatcher {
    pub(super) fn reconcile_names(&self, machine: &dyn Machine) -> CoreResult<()> {
        renames::reconcile(machine, &self.file.policy, &Names::of(&self.file.jobs), &|| true)
    }

    /// Says once of each job that it has been renamed by a file that this daemon has not read.
    pub(super) fn report_renamed(&mut self, standings: &[(JobName, Standing)]) {
        for (job, standing) in standings {
            if standing.is_renamed && !self.jobs.get(job).is_some_and(|known| known.is_renamed) {
                self.news.push(format!(
                    "{job} has been renamed in a newer jobs file, and does not run here until this \
                     daemon's file has the new name"
                ));
            }
        }
    }
}

/// The jobs that have cursors, except those that `file` has under an older name.
pub(super) fn jobs_to_keep_or_forget(
    txn: &mut Transaction<'_>,
    file: &JobsFile,
) -> StoreResult<Vec<JobName>> {
    let (mut jobs, mut unread) = (txn.tx.jobs_with_cursors()?, txn.tx.renames()?);
    unread.retain(|rename| file.job(&rename.old).is_some());
    jobs.retain(|job| unread.iter().all(|rename| rename.new != *job));
    Ok(jobs)
}
