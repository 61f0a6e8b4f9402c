//! The true reasons for which a slot in the calm may go by with no start.

use jiff::Timestamp;
use offpeak_core::model::cause::Cause;
use offpeak_core::model::duration::{DAY, HOUR};
use offpeak_core::model::run::{Origin, Outcome, Run};

use crate::checkers::cards::site_date;
use crate::checkers::quotas;
use crate::file::{API, File, SITE, Spec};
use crate::record::{Record, Remains, Start};

pub fn any(record: &Record, remains: &Remains, spec: &Spec, slot: Timestamp) -> bool {
    let is_its_row = |row: &&Run| row.job == spec.job.name && row.slot == slot;
    let Some(row) = remains.history.iter().rfind(is_its_row) else {
        return slot <= record.pruned_through;
    };
    // One that still waits needs a reason that is true now.
    let ended = row.ended_at.unwrap_or(remains.now);
    let has_limits = !spec.job.cards.is_empty() || !spec.job.quota.is_empty();
    has_limits && record.was_spent_early(ended)
        || is_on_a_skip_date(spec, ended)
        || met_another_slot(remains, spec, slot, ended)
        || spec.job.once_per.is_some() && is_done(record, remains, spec, slot)
        || !spec.job.quota.is_empty() && is_short_of_quota(record, remains, spec, row)
        || !spec.job.cards.is_empty() && !has_a_card_due(record, ended)
}

fn is_on_a_skip_date(spec: &Spec, at: Timestamp) -> bool {
    spec.times.skipped.contains(&spec.job.zone().rules().to_datetime(at).date())
}

/// Another slot of the job was under way at that moment, or took its place. A queued run or a
/// `retry` that only waited is no excuse.
fn met_another_slot(remains: &Remains, spec: &Spec, slot: Timestamp, at: Timestamp) -> bool {
    let mut others =
        remains.history.iter().filter(|row| row.job == spec.job.name && row.slot != slot);
    let since = |row: &Run| match row.origin {
        Origin::Queue | Origin::Retry => row.started_at.unwrap_or(Timestamp::MAX),
        _ => row.due,
    };
    others.any(|row| since(row) <= at && row.ended_at.is_none_or(|end| at <= end))
}

/// `slots::history_agrees` holds that no success in the history is false.
fn is_done(record: &Record, remains: &Remains, spec: &Spec, slot: Timestamp) -> bool {
    let date = spec.job.zone().rules().to_datetime(slot).date();
    let stored = remains.history.iter().filter(|row| row.outcome == Outcome::Succeeded);
    let seen = record.starts.iter().filter(|it| it.praised_at.is_some()).map(|it| &it.run);
    stored
        .chain(seen)
        .filter(|run| !run.is_queued_work())
        .any(|run| run.job == spec.job.name && run.local_slot.date() == date)
}

fn charges(record: &Record, quota: &str, through: Timestamp) -> Vec<(Timestamp, u64)> {
    let so_far = record.starts.iter().filter(|start| start.began.wall <= through);
    let charged = so_far.map(|start| (start.admitted(), quotas::charge(start, quota)));
    charged.filter(|(_, cost)| *cost > 0).collect()
}

/// A job, its leaders, their leaders and so on.
fn chain<'a>(file: &'a File, spec: &'a Spec) -> std::vec::IntoIter<&'a Spec> {
    let leaders = spec.job.after.iter().flat_map(|name| chain(file, file.spec(name.as_str())));
    std::iter::once(spec).chain(leaders).collect::<Vec<_>>().into_iter()
}

/// With what has been spent, and all that jobs of a higher priority may still ask for that day.
fn is_short_of_quota(record: &Record, remains: &Remains, spec: &Spec, row: &Run) -> bool {
    let (file, at) = (record.file(), row.ended_at.unwrap_or(remains.now));
    let gave_way_to_an_equal = matches!(row.cause, Some(Cause::OthersTurn { .. }));
    let cost = |spec: &Spec| spec.job.quota.iter().map(|it| it.cost.whole()).sum::<u64>();

    let zone = file.zone_of(API);
    let midnight =
        zone.to_timestamp(zone.to_datetime(at).date().tomorrow().unwrap().into()).unwrap();
    let mut kept = 0;
    for other in file.specs.iter().filter(|other| other.job.name != spec.job.name) {
        // `turns` checks whose turn it is. A job has the priority of its highest follower.
        let least = spec.job.priority + if gave_way_to_an_equal { 0 } else { 1 };
        let is_lifted_by = |follower: &Spec| {
            follower.job.priority >= least
                && chain(file, follower).any(|it| it.job.name == other.job.name)
        };
        if !file.specs.iter().any(|follower| is_lifted_by(follower)) {
            continue;
        }
        // A join runs no more often than all of its leaders together.
        for first in chain(file, other).filter(|it| it.job.after.is_empty()) {
            // A window, jitter and quiet hours put a start up to five hours after its slot.
            let slots = first.slots(at - 5 * HOUR, midnight + 5 * HOUR);
            let each = if !first.job.cards.is_empty() { 3 } else { 1 };
            let is_older = |row: &&Run| {
                chain(file, other).any(|it| it.job.name == row.job)
                    && row.slot <= at - 5 * HOUR
                    && row.ended_at.is_none_or(|end| at <= end)
            };
            let runs = slots.iter().filter(|slot| **slot < midnight).count()
                + remains.history.iter().filter(is_older).count();
            kept += cost(other) * each * runs as u64;
        }
    }
    quotas::broken_rule(record, API, &charges(record, API, at), (at, cost(spec) + kept)).is_some()
}

/// Whether a plain card had been due for two days in which the site was idle. Nearer than that,
/// the order of the bookings decides, and the checkers have no reading of their own.
fn has_a_card_due(record: &Record, at: Timestamp) -> bool {
    let is_idle = charges(record, SITE, at).iter().all(|(used, _)| *used + 2 * DAY < at);
    let Some(listing) = record.listings.last().filter(|_| is_idle) else { return false };
    let waiting =
        || listing.cards.iter().map(|view| &view.card).filter(|card| card.state.is_waiting());
    let near = site_date(record, at - 3 * DAY)..=site_date(record, at + DAY);
    let is_reserved =
        waiting().any(|card| (card.pinned || !card.ready) && near.contains(&card.date));
    let has_started = |id: &str| {
        record.starts.iter().any(|start: &Start| {
            start.card() == Some(id) && (listing.at..=at).contains(&start.began.wall)
        })
    };
    !is_reserved
        && waiting().any(|card| {
            card.ready
                && !card.pinned
                && card.date < site_date(record, at - DAY)
                && !has_started(card.id.as_str())
        })
}
