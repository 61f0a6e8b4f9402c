//! The daemon's rules, and its loop.

pub mod agenda;
pub mod changes;
mod digest_watch;
pub mod dispatcher;
mod membership;
pub mod probes;
pub mod pruning;
pub mod serve;
mod shutdown;
mod stale_watch;
mod wait_list;

use crate::model::job::Job;
use crate::model::name::JobName;
use crate::model::policy::Policy;

/// A resolved jobs file.
#[derive(Debug, Default)]
pub struct JobsFile {
    pub policy: Policy,
    /// In name order.
    pub jobs: Vec<Job>,
}

impl JobsFile {
    pub fn job(&self, name: &JobName) -> Option<&Job> {
        Some(&self.jobs[self.jobs.binary_search_by(|job| job.name.cmp(name)).ok()?])
    }
}
