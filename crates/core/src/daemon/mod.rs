//! The daemon's rules, and its loop.

pub mod agenda;
pub mod dispatcher;
mod membership;
pub mod probes;
pub mod pruning;
pub mod serve;
mod wait_list;

use crate::job::Job;
use crate::name::JobName;
use crate::policy::Policy;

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
