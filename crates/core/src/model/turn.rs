//! What decides whose turn it is, among jobs of equal priority that share a quota.

use jiff::Timestamp;

use crate::model::name::QuotaRef;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Turn {
    pub started_at: Option<Timestamp>,
    /// When it last lost a run to a quota.
    pub refused_at: Option<Timestamp>,
    /// That quota, if the job has not started since.
    pub refused_by: Option<QuotaRef>,
    /// Whether its latest run ended before it came to its quota, as when `only_if` said no.
    pub stopped_short: bool,
}

impl Turn {
    /// Whether the job's next run can be expected to spend what is kept for it in `quota`.
    pub fn would_use(&self, quota: &QuotaRef) -> bool {
        !self.stopped_short && self.refused_by.as_ref().is_none_or(|other| other == quota)
    }
}
