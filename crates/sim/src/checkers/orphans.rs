//! A job that has lost its supervisor is left to run, and counts as running while it does.

use offpeak_core::model::cause::Reason;
use offpeak_core::model::run::Outcome;

use super::{Verdict, named, require};
use crate::record::{Record, Remains};

pub fn none_ended_early(record: &Record, _: &Remains) -> Verdict {
    for start in record.starts.iter().filter(|start| start.was_ended_as_orphan) {
        let Some((ended, _)) = &start.ended else { continue };
        let took = ended.awake - start.began.awake;
        let is_overdue =
            start.spec.job.timeout.is_some_and(|timeout| took >= timeout || start.was_held_up);
        require(is_overdue, || format!("{} was ended after {took:?}, as an orphan", named(start)))?;
    }
    Ok(())
}

pub fn none_recorded_as_ended_alive(record: &Record, remains: &Remains) -> Verdict {
    let is_lost =
        |outcome, reason| (outcome, reason) == (Outcome::Interrupted, Some(Reason::Crash));
    for row in remains.history.iter().filter(|row| is_lost(row.outcome, row.reason)) {
        let start = record
            .starts
            .iter()
            .find(|start| (start.run.id, start.run.started_at) == (row.id, row.started_at));
        let (Some(start), Some(recorded)) = (start, row.ended_at) else { continue };
        let Some((ended, _)) = start.ended.as_ref().filter(|(it, _)| it.steps == start.began.steps)
        else {
            continue;
        };
        // Under a clock that was set afterwards, the two times cannot be compared.
        let was_set =
            record.clock_settings.iter().any(|(steps, to)| *steps > ended.steps && *to <= recorded);
        require(recorded >= ended.wall || was_set || row.took.is_some(), || {
            format!(
                "{} ran until {}, but was recorded as ended at {recorded}",
                named(start),
                ended.wall
            )
        })?;
    }
    Ok(())
}
