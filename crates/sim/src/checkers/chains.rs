//! Followers and joins run when their leaders have succeeded: never sooner, never twice, and always.

use std::collections::{BTreeMap, BTreeSet};

use offpeak_core::model::chain::{Follows, Success};
use offpeak_core::model::name::JobName;
use offpeak_core::model::run::{Origin, Outcome, Run};

use super::{Verdict, named, require};
use crate::record::{Record, Remains, Start};

fn successes(follows: &Follows) -> impl Iterator<Item = &Success> {
    follows.earlier.iter().chain([&follows.last])
}

/// The first row of each run that a success has made, with what it follows. A call that took one
/// over and gave it back has left it to a later row.
fn made_runs(remains: &Remains) -> impl Iterator<Item = (&Run, &Follows)> {
    let first_attempts = remains.history.iter().filter(|run| run.attempt == 1);
    first_attempts.filter_map(|run| Some((run, run.follows.as_deref()?)))
}

/// The rows of one piece of work differ in their attempt, or all but one never started.
fn is_same_work(one: &Run, other: &Run) -> bool {
    let last = |run: &Run| run.follows.as_ref().map(|follows| follows.last.clone());
    one.job == other.job && last(one) == last(other)
}

pub fn each_run_has_its_leaders(record: &Record, _: &Remains) -> Verdict {
    for (index, start) in record.starts.iter().enumerate() {
        let Some(follows) = &start.run.follows else {
            require(start.run.origin != Origin::After, || {
                format!("{} follows nothing", named(start))
            })?;
            continue;
        };
        let mut leaders: Vec<&JobName> = successes(follows).map(|success| &success.job).collect();
        let mut wanted = Vec::from_iter(start.spec.job.after.iter());
        leaders.sort();
        wanted.sort();
        require(leaders == wanted, || format!("{} follows only {leaders:?}", named(start)))?;
        for Success { job, run, .. } in successes(follows) {
            let is_it = |it: &Start| (&it.run.job, it.run.id) == (job, *run) && it.worked;
            require(record.starts[..index].iter().any(is_it), || {
                format!("{} follows run {run} of {job}, which had not done its work", named(start))
            })?;
        }
        let Success { job, run, date } = &follows.last;
        let has_its_date = |it: &Start| {
            let own = it.run.follows.as_ref().map_or(it.run.local_slot.date(), |it| it.last.date);
            (&it.run.job, it.run.id, it.run.slot, own) == (job, *run, start.run.slot, *date)
        };
        require(record.starts[..index].iter().any(has_its_date), || {
            format!("{} has not the slot and date of run {run} of {job}", named(start))
        })?;
    }
    Ok(())
}

pub fn no_success_counts_twice(record: &Record, remains: &Remains) -> Verdict {
    let mut started = BTreeSet::new();
    for start in &record.starts {
        for success in start.run.follows.iter().flat_map(|follows| successes(follows)) {
            let key = (&start.run.job, start.run.attempt, &success.job, success.run, success.date);
            require(started.insert(key), || {
                format!("{} is the second to follow run {}", named(start), success.run)
            })?;
        }
    }
    let mut made = BTreeMap::new();
    for (row, follows) in made_runs(remains) {
        for success in successes(follows) {
            let earlier = made.insert((&row.job, &success.job, success.run, success.date), row);
            require(earlier.is_none(), || {
                format!("run {} of {} is the second to follow run {}", row.id, row.job, success.run)
            })?;
        }
    }
    Ok(())
}

/// Each success in the history has a run of each job that follows it alone.
pub fn successes_are_followed(record: &Record, remains: &Remains) -> Verdict {
    let made: BTreeSet<_> = made_runs(remains).map(|(row, it)| (&row.job, it.last.run)).collect();
    let is_kept = |row: &&Run| row.slot > record.pruned_through;
    for row in remains.history.iter().filter(is_kept) {
        let is_its_follower = |after: &[JobName]| after == std::slice::from_ref(&row.job);
        for spec in record.file().specs.iter().filter(|spec| is_its_follower(&spec.job.after)) {
            let (follower, is_success) = (&spec.job.name, row.outcome == Outcome::Succeeded);
            require(made.contains(&(follower, row.id)) == is_success, || {
                format!("run {} of {} {}, and {follower} disagrees", row.id, row.job, row.outcome)
            })?;
        }
        // A call that took a run over must start it, or leave it owed, unless a gate meant to skip it.
        let is_dropped = row.is_taken_over()
            && row.outcome == Outcome::Interrupted
            && !remains.history.iter().any(|later| later.id > row.id && is_same_work(later, row));
        require(!is_dropped, || format!("run {} of {} was taken over and lost", row.id, row.job))?;
    }
    Ok(())
}

/// In any stretch in which every leader began and was seen to succeed, the join gets a run, unless
/// a person has run it in the meantime.
pub fn joins_are_not_lost(record: &Record, remains: &Remains) -> Verdict {
    let starts = &record.starts;
    for join in record.file().specs.iter().map(|spec| &spec.job).filter(|job| job.after.is_join()) {
        let is_leader = |start: &Start| join.after.contains(&start.run.job);
        for (from, first) in starts.iter().enumerate().filter(|(_, start)| is_leader(start)) {
            let next_success = |leader: &JobName| {
                starts[from..]
                    .iter()
                    .filter(|it| it.run.job == *leader)
                    .find_map(|it| it.praised_at)
            };
            let all: Option<Vec<usize>> = join.after.iter().map(next_success).collect();
            let Some(until) = all.and_then(|all| all.into_iter().max()) else { break };
            // These may have been recorded as successes within the stretch.
            let within =
                starts[..until].iter().filter(|it| it.praised_at.is_none_or(|at| at > from));
            let is_excuse = |start: &Start| {
                if start.run.job == join.name {
                    let row = remains.history.iter().find(|row| row.id == start.run.id);
                    let is_recent =
                        start.ended.as_ref().is_none_or(|(end, _)| end.awake >= first.began.awake);
                    return start.run.follows.is_none()
                        && is_recent
                        && row.is_none_or(|row| row.outcome == Outcome::Succeeded);
                }
                let completes_it = |(row, follows): (&Run, &Follows)| {
                    row.job == join.name
                        && row.id > first.run.id
                        && follows.last.run == start.run.id
                };
                is_leader(start)
                    && (start.run.slot <= record.pruned_through
                        || made_runs(remains).any(completes_it))
            };
            require({ within }.any(is_excuse), || {
                format!(
                    "every leader of {} succeeded from {} on, with no run",
                    join.name,
                    named(first)
                )
            })?;
        }
    }
    Ok(())
}
