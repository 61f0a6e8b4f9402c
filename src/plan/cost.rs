//! What sleep and a lost network cost, against the same days without them.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use offpeak_core::clock::between;
use offpeak_core::name::JobName;

use super::{Outages, Plan};
use crate::failure::Result;

/// What one job loses.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cost {
    /// How many fewer times it starts. A later slot that makes up for a lost one is counted in.
    pub lost: usize,
    /// The runs that start later than they would have.
    pub late: usize,
    pub longest_delay: Duration,
    /// The runs in the middle of which the machine goes to sleep.
    pub suspended: usize,
    /// The runs that are under way at some time when there is no network.
    pub offline: usize,
}

impl Plan {
    /// The jobs that the outages touch.
    pub fn costs(&self) -> Result<BTreeMap<JobName, Cost>> {
        if self.outages.is_empty() {
            return Ok(BTreeMap::new());
        }
        let (undisturbed, zone) = (self.stage.runs(&Outages::default())?, &self.stage.zone);
        let mut costs: BTreeMap<&JobName, Cost> = BTreeMap::new();
        let mut starts = HashMap::new();
        for run in &undisturbed {
            if let Some(start) = run.start() {
                starts.insert((&run.job, run.slot), start);
                costs.entry(&run.job).or_default().lost += 1;
            }
        }
        for run in &self.runs {
            let Some(running) = run.running else { continue };
            let cost = costs.entry(&run.job).or_default();
            let usual = starts.get(&(&run.job, run.slot)).copied().unwrap_or(running.start);
            cost.lost = cost.lost.saturating_sub(1);
            cost.late += usize::from(running.start > usual);
            cost.longest_delay = cost.longest_delay.max(between(usual, running.start));
            cost.suspended += usize::from(self.outages.sleep.touch(running, zone));
            cost.offline += usize::from(self.outages.offline.touch(running, zone));
        }
        costs.retain(|_, cost| *cost != Cost::default());
        Ok(costs.into_iter().map(|(job, cost)| (job.clone(), cost)).collect())
    }
}
