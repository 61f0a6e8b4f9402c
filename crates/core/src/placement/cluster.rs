//! Clusters: windows that are linked by overlapping, directly or through others.
//!
//! Jobs in different clusters never conflict. Each cluster is placed by itself, so
//! that a change in the morning moves nothing in the evening, short of using up the file's budget.

use std::collections::BTreeMap;

use super::grid::MovableJob;
use super::timeline::{DAY, signed_distance};

/// The smallest cluster comes first, and each keeps the order of its jobs.
pub(super) fn split(movables: Vec<MovableJob>) -> Vec<Vec<MovableJob>> {
    let chain_of = chains(movables.iter().map(span));
    let mut clusters: BTreeMap<usize, Vec<MovableJob>> = BTreeMap::new();
    for movable in movables {
        clusters.entry(chain_of[span(&movable).0]).or_default().push(movable);
    }
    let mut clusters: Vec<_> = clusters.into_values().collect();
    clusters.sort_by_key(Vec::len);
    clusters
}

/// The first minute of the day in which a job could be running, in any season, and how many follow.
fn span(movable: &MovableJob) -> (usize, usize) {
    let opens = movable.openings[0].minute;
    let shifts = movable.openings.iter().map(|opening| signed_distance(opens, opening.minute));
    let (earliest, latest) = shifts.fold((0, 0), |(low, high), it| (it.min(low), it.max(high)));
    let first = (opens + DAY - earliest.unsigned_abs()) % DAY;
    (first, latest.abs_diff(earliest) + movable.reach())
}

/// Given stretches as a minute of the day and a length: for each minute, a number that is the same
/// all along a chain of stretches that overlap.
pub(super) fn chains(stretches: impl Iterator<Item = (usize, usize)>) -> [usize; DAY] {
    let mut longest = [0; DAY];
    for (first, length) in stretches {
        longest[first] = longest[first].max(length);
    }
    // Twice round the day, so that what crosses midnight is known the second time.
    let (mut chain_of, mut chain, mut until) = ([0; DAY], 0, 0);
    for minute in 0..2 * DAY {
        if minute >= until {
            chain = minute % DAY;
        }
        until = until.max(minute + longest[minute % DAY]);
        chain_of[minute % DAY] = chain;
    }
    chain_of
}
