//! Where in its window each job starts.
// PLACEHOLDER: windows keep their first choice until the planner lands.

use std::fmt;

use crate::job::Job;
use crate::name::JobName;
use crate::schedule::Schedule;

/// Something that no placement could achieve.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shortfall {
    /// The jobs concerned, in name order.
    pub jobs: Vec<JobName>,
}

impl Shortfall {
    /// What to change.
    pub fn hint(&self) -> &'static str {
        "widen the windows"
    }
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} do not fit", self.jobs)
    }
}

/// Sets the place of each window in `jobs`.
pub fn place(_jobs: &mut [Job], _avoid: &[Schedule]) -> Vec<Shortfall> {
    Vec::new()
}
