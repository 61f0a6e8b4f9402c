//! A pattern on a real wall clock: the rule for clock changes.
//!
//! A wildcard pattern fires whenever the clock shows a match. A fixed one fires when the clock
//! first reaches or passes a match: so once, at the end of a gap, and not again in a repeated hour.

use jiff::Timestamp;

use super::pattern::{self, DAY, Pattern, Wall};
use crate::model::zone::Zone;

/// The last whole second at or before `instant`.
fn floor(instant: Timestamp) -> i64 {
    instant.as_second() - i64::from(instant.subsec_nanosecond() < 0)
}

fn instant(second: i64) -> Timestamp {
    let edge = if second < 0 { Timestamp::MIN } else { Timestamp::MAX };
    Timestamp::from_second(second).unwrap_or(edge)
}

fn offset(zone: &Zone, second: i64) -> i64 {
    zone.rules().to_offset(instant(second)).seconds().into()
}

fn change_after(zone: &Zone, second: i64) -> Option<i64> {
    let change = zone.rules().following(instant(second)).next()?;
    Some(change.timestamp().as_second()).filter(|change| *change > second)
}

fn change_by(zone: &Zone, second: i64) -> Option<i64> {
    let change = zone.rules().preceding(instant(second + 1)).next()?;
    Some(change.timestamp().as_second()).filter(|change| *change <= second)
}

/// The latest reading that the clock has shown by `instant`. It is constant in a repeated hour.
pub(super) fn latest_wall_time(zone: &Zone, instant: Timestamp) -> Wall {
    let second = floor(instant);
    let shown = |second| second + offset(zone, second);
    change_by(zone, second).map_or(shown(second), |change| shown(change - 1).max(shown(second)))
}

pub(super) fn first_instant(zone: &Zone, wall: Wall) -> Timestamp {
    zone.first_instant(pattern::civil(wall))
}

pub(super) fn next_after(pattern: &Pattern, zone: &Zone, after: Timestamp) -> Option<Timestamp> {
    if !pattern.wildcard {
        return Some(first_instant(zone, pattern.first_from(latest_wall_time(zone, after) + 1)?));
    }
    let mut from = floor(after) + 1;
    loop {
        let offset = offset(zone, from);
        let found = pattern.first_from(from + offset).map(|wall| wall - offset);
        // With no match ahead, only a clock about to go back can repeat one.
        match change_after(zone, from) {
            Some(change) if change <= found.unwrap_or(from + DAY) => from = change,
            _ => return found.map(instant),
        }
    }
}

pub(super) fn last_by(pattern: &Pattern, zone: &Zone, by: Timestamp) -> Option<Timestamp> {
    if !pattern.wildcard {
        return Some(first_instant(zone, pattern.last_by(latest_wall_time(zone, by))?));
    }
    let mut by = floor(by);
    loop {
        let offset = offset(zone, by);
        let found = pattern.last_by(by + offset).map(|wall| wall - offset);
        match change_by(zone, by) {
            Some(change) if change > found.unwrap_or(by - DAY) => by = change - 1,
            _ => return found.map(instant),
        }
    }
}

/// How many times it fires in (`after`, `through`].
pub(super) fn count(pattern: &Pattern, zone: &Zone, after: Timestamp, through: Timestamp) -> u64 {
    let (first, last) = (floor(after) + 1, floor(through));
    let changes =
        std::iter::successors(change_after(zone, first - 1), |at| change_after(zone, *at))
            .take_while(|change| *change <= last);
    if pattern.wildcard {
        let (mut from, mut count) = (first, 0);
        for end in changes.chain([last + 1]) {
            let offset = offset(zone, from);
            count += pattern.count(from + offset, end + offset);
            from = end;
        }
        return count;
    }
    // All the matches in a gap, and one at its very end, fire as one.
    let merged = changes.map(|change| {
        let gap = (change + offset(zone, change - 1), change + offset(zone, change));
        pattern.count(gap.0, gap.1 + 1).saturating_sub(1)
    });
    let passed =
        pattern.count(latest_wall_time(zone, after) + 1, latest_wall_time(zone, through) + 1);
    passed.saturating_sub(merged.sum())
}
