//! No attempt starts twice, early, or when it should not start at all.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use offpeak_core::model::duration::MINUTE;
use offpeak_core::model::job::CatchUp;
use offpeak_core::model::run::{Origin, Run};

use super::{Verdict, named, require};
use crate::file::{File, Spec};
use crate::record::{Moment, Record, Remains, Start, Waits};

fn is_scheduled(start: &Start) -> bool {
    matches!(start.run.origin, Origin::Schedule | Origin::CatchUp)
}

pub fn none_twice(record: &Record, _: &Remains) -> Verdict {
    let (mut starts, mut first_starts) = (BTreeMap::new(), BTreeMap::new());
    for start in &record.starts {
        let (run, spec) = (&start.run, &start.spec);
        let kind = if is_scheduled(start) { Origin::Schedule } else { run.origin }.as_str();
        // Once its row is pruned, a slot is remembered only until its schedule is edited.
        let first: &Start = first_starts.entry((&run.job, run.slot)).or_insert(start);
        let is_edit = |file: &Rc<File>| {
            let later = file.spec(run.job.as_str());
            later.times != first.spec.times || later.job.zone() != first.spec.job.zone()
        };
        let is_forgotten = run.slot <= start.pruned_through
            && record.files[first.files - 1..start.files].iter().any(is_edit);
        // Each host has a boot of its own.
        let life = (
            is_forgotten.then_some(start.began.leaps),
            (run.origin == Origin::Reboot).then_some(run.id),
        );
        let count =
            starts.entry((&run.job, kind, run.slot, run.attempt, start.card(), life)).or_insert(0);
        *count += 1;
        // A follower runs once for each success, and a slot with cards may have several.
        let earns_one =
            |other: &&Start| other.run.slot == run.slot && spec.job.after.contains(&other.run.job);
        let allowed = match run.origin {
            Origin::After | Origin::Manual | Origin::Retry => {
                record.starts.iter().filter(earns_one).count().max(1)
            }
            _ => 1,
        };
        require(*count <= allowed, || format!("{} started twice", named(start)))?;
        let is_uncounted = |other: &&Start| {
            (&other.run.job, other.run.slot) == (&run.job, run.slot)
                && record.may_have_met_a_hold(other)
        };
        let is_its_retry = |retry: &&Run| (&retry.job, retry.slot) == (&run.job, run.slot);
        let uncounted = record.starts.iter().filter(is_uncounted).count() as u32
            + record.retries.iter().filter(is_its_retry).count() as u32;
        require(run.attempt <= spec.job.retries + 1 + uncounted, || {
            format!("{} is one too many", named(start))
        })?;
    }
    Ok(())
}

/// A fixed time of day starts once on each date, whatever the zone and the edits.
pub fn none_again_in_another_zone(record: &Record, _: &Remains) -> Verdict {
    let mut first_slots = BTreeMap::new();
    for start in record.starts.iter().filter(|start| is_scheduled(start)) {
        let run = &start.run;
        let key = (&run.job, start.began.leaps, run.local_slot);
        let first = *first_slots.entry(key).or_insert(run.slot);
        // A catch-up may be for a slot of the schedule before.
        let may_be_hourly = |file: &Rc<File>| {
            let spec = file.spec(run.job.as_str());
            let zone = spec.job.zone().rules();
            spec.times.beats.iter().any(|beat| {
                !beat.is_fixed() && beat.slots_on(run.local_slot.date(), zone).contains(&run.slot)
            })
        };
        require(
            first == run.slot || record.files[..start.files].iter().any(may_be_hourly),
            || format!("{} repeats {} in another zone", named(start), run.local_slot),
        )?;
    }
    Ok(())
}

pub fn none_early(record: &Record, _: &Remains) -> Verdict {
    for (index, start) in record.starts.iter().enumerate() {
        let (run, job, admitted) = (&start.run, &start.spec.job, start.admitted());
        let early = |than: &str| format!("{} started at {admitted}, {than}", named(start));
        require(admitted <= start.began.wall, || early("which is after it began"))?;
        // A slot that has begun has come, wherever the clock is set afterwards.
        let is_same_slot = |other: &Start| (&other.run.job, other.run.slot) == (&run.job, run.slot);
        let is_due = admitted >= run.slot.max(run.due)
            || run.attempt > 1
            || record.starts[..index].iter().any(is_same_slot);
        require(!is_scheduled(start) || is_due, || early("before it was due"))?;
        let hour = job.zone().rules().to_datetime(admitted).hour();
        require(start.spec.quiet_hour != Some(hour), || early("in its quiet hours"))?;
        let is_previous = |other: &&Start| {
            (&other.run.job, other.run.slot, other.run.attempt + 1)
                == (&run.job, run.slot, run.attempt)
                // A boot may fall on a slot of the schedule.
                && (other.run.origin == Origin::Reboot) == (run.origin == Origin::Reboot)
        };
        // Of the first, because a follower, or a boot of two hosts, may have several runs at one slot.
        let previous = (run.attempt > 1 && !run.is_by_hand())
            .then(|| record.starts[..index].iter().find(is_previous));
        let mut all_previous = record.starts[..index].iter().filter(is_previous);
        let previous =
            previous.flatten().filter(|_| !all_previous.any(|it| record.may_have_met_a_hold(it)));
        if let Some((ended, _)) = previous.and_then(|previous| previous.ended.as_ref()) {
            let has_rested =
                ended.steps != start.began.steps || admitted >= ended.wall + job.retry_delay;
            require(has_rested || !job.after.is_empty() || run.origin == Origin::Reboot, || {
                early("before its retry_delay")
            })?;
        }
    }
    Ok(())
}

pub fn none_too_late(record: &Record, _: &Remains) -> Verdict {
    for start in record.starts.iter().filter(|start| is_scheduled(start) && start.run.attempt == 1)
    {
        let (spec, job) = (&start.spec, &start.spec.job);
        let is_same_run =
            |waits: &&Waits| (waits.run.id, waits.run.slot) == (start.run.id, start.run.slot);
        let limit = |spec: &Rc<Spec>| match spec.job.catch_up {
            CatchUp::Always => Duration::MAX,
            CatchUp::Within(limit) => limit,
            CatchUp::Never => MINUTE,
        };
        // An edit does not turn away a run that has been let in, and is waiting.
        let so_far = record.loaded.partition_point(|(at, _)| at.awake <= start.began.awake);
        let is_before = |(at, _): &(Moment, _)| at.wall < start.run.due;
        let first = record.loaded[..so_far].iter().rposition(is_before).unwrap_or(0);
        let files = record.loaded[first..so_far].iter();
        let earlier = files.map(|(_, file)| limit(file.spec(job.name.as_str())));
        let allowed = earlier.fold(limit(spec), Duration::max);
        if allowed == Duration::MAX
            || !job.cards.is_empty()
            || start.began.steps != start.supervised_from.steps
        {
            continue;
        }
        // Time for which a supervisor sat with the run, awake, is waiting and not lateness.
        let lengths = record.waits.iter().filter(is_same_run).flat_map(|waits| &waits.lengths);
        // A step of the clock while it waits in the daemon is no lateness either.
        let was_set = record
            .clock_settings
            .iter()
            .any(|(_, to)| (start.run.due..=start.admitted()).contains(to));
        if was_set && record.waits.iter().filter(is_same_run).any(|waits| waits.was_disturbed) {
            continue;
        }
        let unseen = record.unseen_waits.get(&start.run.id);
        let in_all: Duration = lengths.map(|(_, length)| length).chain(unseen).sum();
        let waited = in_all.max(start.began.awake - start.supervised_from.awake);
        let due = if spec.quiet_hour.is_some() { start.run.not_before } else { start.run.due };
        // With rare polls, a host takes this long to notice that the other's daemon has gone.
        let slack = if record.has_two_hosts { 55 * MINUTE } else { 10 * MINUTE };
        let latest = due + allowed + waited + slack;
        require(start.was_held_up || start.admitted() <= latest, || {
            format!("{} started at {}, later than catch_up allows", named(start), start.admitted())
        })?;
    }
    Ok(())
}

pub fn none_after_success(record: &Record, _: &Remains) -> Verdict {
    let mut done = BTreeMap::new();
    for (index, start) in
        record.starts.iter().enumerate().filter(|(_, it)| !it.run.is_queued_work())
    {
        let run = &start.run;
        let key = (&run.job, run.local_slot.date());
        // Only the latest done marks outlast their rows.
        if run.slot <= start.pruned_through && !start.began.clock_is_sane() {
            continue;
        }
        let repeats = |first: &&Start| {
            let is_next_card = first.card().is_some() && first.run.slot == run.slot;
            first.praised_at.is_some_and(|praised| praised <= index) && !is_next_card
        };
        require(!done.get(&key).is_some_and(repeats), || {
            format!("{} started although that day was done", named(start))
        })?;
        if start.spec.job.once_per.is_some() && start.praised_at.is_some() {
            done.entry(key).or_insert(start);
        }
    }
    Ok(())
}

pub fn none_in_a_pause(record: &Record, _: &Remains) -> Verdict {
    for pause in &record.pauses {
        let end = pause.lifted.map_or(pause.until, |lifted| lifted.wall.min(pause.until));
        let is_inside = |start: &&Start| {
            start.run.job.as_str() == pause.on
                && is_scheduled(start)
                && start.began.steps == pause.set.steps
                && pause.set.wall < start.run.due
                && start.run.due < end
        };
        if let Some(start) = record.starts.iter().find(is_inside) {
            return Err(format!("{} fell due in a pause, and started", named(start)));
        }
    }
    Ok(())
}

pub fn none_on_a_skip_date(record: &Record, _: &Remains) -> Verdict {
    record.starts.iter().try_for_each(|start| {
        let date = start.spec.job.zone().rules().to_datetime(start.admitted()).date();
        require(!start.spec.times.skipped.contains(&date), || {
            format!("{} started on the skip date {date}", named(start))
        })
    })
}
