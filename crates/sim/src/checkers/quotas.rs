//! No quota is exceeded, no use is forgotten, and holds and priorities are obeyed.

use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::model::cause::Reason;
use offpeak_core::model::duration::DAY;
use offpeak_core::model::quota::Rules;
use offpeak_core::model::run::Outcome;

use super::{Verdict, named, require};
use crate::file::{API, SITE};
use crate::record::{Ban, Record, Remains, Start};

pub fn rules<'a>(record: &'a Record, quota: &str) -> &'a Rules {
    &record.file().policy.quotas.rules[&quota.parse().unwrap()]
}

/// What a start asked of a quota, whether or not the job then used it.
pub fn charge(start: &Start, quota: &str) -> u64 {
    match quota {
        SITE => start.card().is_some().into(),
        _ => start.spec.job.quota.iter().map(|charge| charge.cost.whole()).sum(),
    }
}

fn spent(start: &Start, quota: &str) -> u64 {
    if start.declined || quota == SITE && !start.worked { 0 } else { charge(start, quota) }
}

/// The rule that a use of `cost` at `at` breaks, after the `earlier` uses.
pub fn broken_rule(
    record: &Record,
    quota: &str,
    earlier: &[(Timestamp, u64)],
    (at, cost): (Timestamp, u64),
) -> Option<&'static str> {
    let (rules, zone) = (rules(record, quota), record.file().zone_of(quota));
    let total = |counts: &dyn Fn(Timestamp) -> bool| -> u64 {
        earlier.iter().filter(|(other, _)| counts(*other)).map(|(_, cost)| cost).sum()
    };
    let within = |length: Duration| total(&|other| other <= at && at < other + length);
    let today = total(&|other| zone.to_datetime(other).date() == zone.to_datetime(at).date());
    if rules.per.values().any(|limit| today + cost > *limit) {
        Some("per_day")
    } else if rules.rolling.iter().any(|rule| within(rule.within) + cost > rule.limit) {
        Some("rolling")
    } else {
        rules.min_gap.filter(|gap| within(*gap) > 0).map(|_| "min_gap")
    }
}

/// When `earlier` must count as used, for the start `later`. `None` if offpeak cannot know.
fn counts_at(record: &Record, earlier: &Start, later: &Start) -> Option<Timestamp> {
    if earlier.began.clock_is_sane() || earlier.began.leaps == later.began.leaps {
        return Some(earlier.admitted());
    }
    // A clock that is behind is known to be wrong only while the store has a later run.
    let wrong = &record.wrong_times[earlier.began.leaps as usize / 2];
    let is_later_run = |start: &Start| {
        start.began.leaps + 1 == earlier.began.leaps
            && start.run.slot.min(start.began.wall) > wrong.end + 2 * DAY
    };
    let is_known =
        earlier.began.real < earlier.began.wall || record.starts.iter().any(is_later_run);
    let is_first_after = later.began.steps == earlier.began.steps + 1;
    Some(earlier.began.real).filter(|_| is_known && is_first_after)
}

/// Under a right clock every use counts, also one that was made under a wrong clock.
pub fn none_exceeded(record: &Record, _: &Remains) -> Verdict {
    for quota in [API, SITE] {
        let uses: Vec<_> = record.starts.iter().filter(|start| spent(start, quota) > 0).collect();
        for (index, start) in uses.iter().enumerate() {
            let is_comparable = |earlier: &&&Start| {
                start.began.clock_is_sane() || earlier.began.leaps == start.began.leaps
            };
            let dated = |earlier: &&Start| {
                Some((counts_at(record, earlier, start)?, spent(earlier, quota)))
            };
            let earlier: Vec<_> =
                uses[..index].iter().filter(is_comparable).filter_map(dated).collect();
            let at = start.admitted();
            if let Some(rule) = broken_rule(record, quota, &earlier, (at, spent(start, quota))) {
                return Err(format!(
                    "the use of {quota} at {at} by {} breaks its {rule}",
                    named(start)
                ));
            }
        }
    }
    Ok(())
}

pub fn holds_are_obeyed(record: &Record, _: &Remains) -> Verdict {
    for hold in record.holds.iter().filter(|hold| hold.set.clock_is_sane()) {
        // Under a clock that is ahead it seems to be over, and a new hold takes its place.
        let replaces_it = |new: &&Ban| {
            new.on == hold.on && new.set.steps > hold.set.steps && new.set.wall >= hold.until
        };
        let replaced = record.holds.iter().find(replaces_it).filter(|it| !it.set.clock_is_sane());
        let is_held = |start: &&Start| {
            charge(start, &hold.on) > 0
                && replaced.is_none_or(|new| start.began.awake < new.set.awake)
                && start.began.clock_is_sane()
                && start.began.awake > hold.set.awake
                && (hold.set.wall..hold.until).contains(&start.admitted())
                && hold.lifted.is_none_or(|lifted| start.began.awake < lifted.awake)
        };
        if let Some(start) = record.starts.iter().find(is_held) {
            return Err(format!("{} started while {} was on hold", named(start), hold.on));
        }
    }
    Ok(())
}

/// On a calm day, no scheduled job is short of a daily quota that a lower priority spent.
pub fn priority_is_served(record: &Record, remains: &Remains) -> Verdict {
    let rules = rules(record, API);
    let (Some(limit), [], None) = (rules.per.values().next(), &rules.rolling[..], rules.min_gap)
    else {
        return Ok(());
    };
    let date = |instant| record.file().zone_of(API).to_datetime(instant).date();
    for row in remains.history.iter().filter(|row| row.slot > record.calm_from + DAY) {
        let job = &record.file().spec(row.job.as_str()).job;
        let is_short = (row.outcome, row.reason) == (Outcome::Skipped, Some(Reason::Quota));
        let is_calm = |at: &Timestamp| *at > record.calm_from + DAY && !record.was_spent_early(*at);
        let Some(at) = row.ended_at.filter(|at| is_short && is_calm(at)) else {
            continue;
        };
        let Some(cost) =
            job.quota.first().filter(|_| job.after.is_empty() && job.once_per.is_none())
        else {
            continue;
        };
        let that_day = record.starts.iter().filter(|start| date(start.began.wall) == date(at));
        let is_lower = |start: &&Start| {
            start.spec.job.priority < job.priority && start.spec.job.followers.is_empty()
        };
        let (lower, others): (Vec<_>, Vec<_>) = that_day.partition(is_lower);
        let sum = |starts: &[&Start]| starts.iter().map(|start| spent(start, API)).sum::<u64>();
        let would_have_fitted = sum(&others) + cost.cost.whole() <= *limit;
        let is_highest = record.file().specs.iter().all(|it| it.job.priority <= job.priority);
        require(sum(&lower) == 0 || !would_have_fitted || !is_highest, || {
            format!("run {} of {} was short of what a lower priority spent", row.id, row.job)
        })?;
    }
    Ok(())
}
