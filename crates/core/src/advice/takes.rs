//! Compares a job's `takes` with its recorded durations.

use std::time::Duration;

use super::{Kind, Warning};
use crate::model::duration::{MINUTE, exact, rough};
use crate::model::job::Job;

/// How many of a job's latest successes are looked at.
pub const SAMPLE: u32 = 10;
/// One or two runs are too few to judge by.
const FEWEST: usize = 3;

/// Whether a plan would change if the job's length did.
pub fn matters(job: &Job) -> bool {
    job.takes.is_some() || job.pool.is_some()
}

/// Too short a `takes` makes queues, and too long a one only gaps, so the first has the smaller tolerance.
pub fn review(job: &Job, mut took: Vec<Duration>) -> Option<Warning> {
    took.sort_unstable();
    let median = *took.get(took.len() / 2).filter(|_| took.len() >= FEWEST)?;
    let takes = job.takes.unwrap_or_default();
    let is_too_short = median > takes + takes / 4;
    let is_too_long = took.iter().all(|took| *took < takes / 2);
    // Placement goes by whole minutes, so a job that is given in them may be one out.
    let least = job.takes.map_or(MINUTE, |takes| takes.max(Duration::from_secs(1)).min(MINUTE));
    if !(is_too_short || is_too_long) || median.abs_diff(takes) < least {
        return None;
    }
    let written =
        job.takes.map_or("no `takes`".into(), |takes| format!("takes = \"{}\"", exact(takes)));
    let text =
        format!("has {written}, but its last {} runs took about {}", took.len(), rough(median));
    let step = if median < MINUTE { 1 } else { 60 };
    let better =
        Duration::from_secs((median.as_millis() as u64).div_ceil(step * 1000).max(1) * step);
    Some(Warning::about(job, Kind::Takes, &text, &format!("write takes = \"{}\"", exact(better))))
}
