//! Jobs of equal priority share the losses when a quota is short.

use offpeak_core::model::cause::Cause;
use offpeak_core::model::duration::DAY;
use offpeak_core::model::name::JobName;

use super::{Verdict, require};
use crate::file::API;
use crate::record::{Record, Remains};

/// In the calm, a run gives way only to jobs that had gone at least as many days without a start.
pub fn none_gives_way_out_of_turn(record: &Record, remains: &Remains) -> Verdict {
    if !record.wrong_times.is_empty() {
        return Ok(());
    }
    for row in remains.history.iter().filter(|row| row.slot > record.calm_from) {
        let (Some(Cause::OthersTurn { ahead, .. }), Some(at)) = (&row.cause, row.ended_at) else {
            continue;
        };
        let last_day = |job: &JobName| {
            let mut starts = record.starts.iter().rev();
            let last = starts.find(|it| it.run.job == *job && it.began.wall < at && !it.declined);
            last.map(|it| record.file().zone_of(API).to_datetime(it.admitted()).date())
        };
        let calm_day = record.file().zone_of(API).to_datetime(record.calm_from - DAY).date();
        for other in ahead.iter().map(|served| &served.job) {
            require(last_day(other) <= last_day(&row.job).max(Some(calm_day)), || {
                format!(
                    "run {} of {} gave way to {other}, which had started since it",
                    row.id, row.job
                )
            })?;
        }
    }
    Ok(())
}

/// Among jobs that are alike, none is left out on two calm days in which another starts on both.
pub fn none_loses_twice_while_another_wins(record: &Record, remains: &Remains) -> Verdict {
    let file = record.file();
    if !file.takes_turns || !record.wrong_times.is_empty() {
        return Ok(());
    }
    let date = |instant| file.zone_of(API).to_datetime(instant).date();
    // Work that was owed from before the calm takes room out of turn.
    let is_owed =
        |start: &&crate::record::Start| !start.run.origin.is_scheduled() || start.run.attempt > 1;
    let last_owed = record.starts.iter().filter(is_owed).map(|it| it.began.wall).max();
    let first = date(last_owed.unwrap_or(record.calm_from).max(record.calm_from) + DAY);
    let days = Vec::from_iter(
        first.series(jiff::Span::new().days(1)).take_while(|it| *it < date(remains.now)),
    );
    for pair in days.windows(2) {
        let count = |job: &JobName, has_started: bool| {
            let rows = remains.history.iter().filter(|row| row.job == *job);
            let rows = rows.filter(|row| row.started_at.is_some() == has_started);
            let dates = Vec::from_iter(rows.map(|row| date(row.slot)));
            pair.iter().filter(|day| dates.contains(day)).count()
        };
        let equals = || file.specs[1..].iter().map(|spec| &spec.job.name);
        let loser = equals().find(|job| count(job, true) == 0 && count(job, false) == 2);
        let winner = equals().find(|job| count(job, true) == 2);
        if let Some((loser, winner)) = loser.zip(winner) {
            return Err(format!("{loser} lost both of {pair:?}, and {winner} neither"));
        }
    }
    Ok(())
}
