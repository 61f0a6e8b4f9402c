//! No wait passes its limit, and no job its timeout. All of them count awake time.

use std::time::Duration;

use offpeak_core::model::cause::Reason;
use offpeak_core::model::duration::{MINUTE, SECOND};
use offpeak_core::model::process::Exit;
use offpeak_core::model::run::Origin;

use super::{Verdict, named, require};
use crate::record::{Record, Remains, Waits};

const QUEUE_LIMIT_WITH_NO_SCHEDULE: Duration = Duration::from_mins(30);
const QUEUE_LIMIT_OF_OWED_WORK: Duration = Duration::from_hours(7 * 24);

pub fn none_past_its_limit(record: &Record, _: &Remains) -> Verdict {
    for Waits { spec, run, lengths, .. } in record.waits.iter().filter(|it| !it.was_disturbed) {
        let job = &spec.job;
        let within = |limit: Option<Duration>, reasons: &[Reason]| {
            let counted = lengths.iter().filter(|(reason, _)| reasons.contains(reason));
            let waited: Duration = counted.map(|(_, length)| *length).sum();
            // A daemon that has just slept ends no wait until the machine has settled.
            let slack = if run.daemon.is_some() { 31 * SECOND } else { SECOND };
            require(limit.is_none_or(|limit| waited <= limit + slack), || {
                format!("run {} of {} waited {waited:?} for {reasons:?}", run.id, run.job)
            })
        };
        within(Some(job.wait_limit), &[Reason::Network])?;
        within(job.queue_limit, &[Reason::Pool, Reason::Quota, Reason::Overlap])?;
        let has_only_the_default =
            job.queue_limit.is_none() && spec.times.beats.is_empty() && !run.follows_a_hold();
        let default = match run.origin {
            Origin::After | Origin::Queue | Origin::Retry => {
                job.queue_limit.is_none().then_some(QUEUE_LIMIT_OF_OWED_WORK)
            }
            _ => has_only_the_default.then_some(QUEUE_LIMIT_WITH_NO_SCHEDULE),
        };
        within(default, &[Reason::Pool, Reason::Quota])?;
    }
    for start in &record.starts {
        let (Some(timeout), Some((ended, exit))) = (start.spec.job.timeout, &start.ended) else {
            continue;
        };
        let took = ended.awake - start.began.awake;
        // An orphan is ended by whoever next finds it, and there may be nobody for a while.
        let is_in_time = start.was_orphaned || took <= timeout + MINUTE;
        require(is_in_time && (*exit != Exit::TimedOut || took >= timeout), || {
            format!("{} ended as {exit:?} after {took:?} of {timeout:?}", named(start))
        })?;
    }
    Ok(())
}
