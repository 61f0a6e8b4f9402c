//! Renamed jobs: as a jobs file declares them with `was`, and as the store has recorded them.

use std::collections::BTreeMap;

use crate::model::job::Job;
use crate::model::name::{HostName, JobName};

/// The store's record that the rows of one name were moved to another. It lets a process with an
/// older jobs file find them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rename {
    pub old: JobName,
    pub new: JobName,
    /// The host whose jobs file asked for it.
    pub host: HostName,
}

/// A job with a `was`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Successor {
    pub name: JobName,
    /// The hosts that may run it; empty for any.
    pub hosts: Vec<HostName>,
}

/// The present and former names of the jobs in one file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Names {
    /// In order.
    present: Vec<JobName>,
    pub former: BTreeMap<JobName, Successor>,
}

impl Names {
    /// `jobs` is in name order.
    pub fn of(jobs: &[Job]) -> Self {
        let former = jobs.iter().flat_map(|job| {
            let successor = || Successor { name: job.name.clone(), hosts: job.hosts.clone() };
            job.former_names().map(move |old| (old.clone(), successor()))
        });
        Self {
            present: jobs.iter().map(|job| job.name.clone()).collect(),
            former: former.collect(),
        }
    }

    pub fn is_present(&self, name: &JobName) -> bool {
        self.present.binary_search(name).is_ok()
    }

    /// The present name of the job that was called `old`.
    pub fn successor(&self, old: &JobName) -> Option<&JobName> {
        self.former.get(old).map(|successor| &successor.name)
    }
}
