//! No job overlaps itself, and no pool is exceeded.

use offpeak_core::model::job::Overlap;

use super::{Verdict, named, require};
use crate::record::{Record, Remains, Start};

/// A start with those that were running as it began.
fn crowd<'a>(record: &'a Record, start: &'a Start) -> impl Iterator<Item = &'a Start> {
    start.alongside.iter().map(|other| &record.starts[*other]).chain([start])
}

pub fn no_overlap(record: &Record, _: &Remains) -> Verdict {
    record.starts.iter().try_for_each(|start| {
        let copies: Vec<_> =
            crowd(record, start).filter(|it| it.run.job == start.run.job).collect();
        // An edit may have changed the rule while they ran.
        let may_overlap = copies.iter().any(|copy| copy.spec.job.overlap == Overlap::Allow);
        require(copies.len() == 1 || may_overlap, || format!("{} overlapped itself", named(start)))
    })
}

pub fn no_pool_exceeded(record: &Record, _: &Remains) -> Verdict {
    record.starts.iter().filter(|start| start.spec.job.pool.is_some()).try_for_each(|start| {
        let pools = crowd(record, start).filter_map(|it| it.spec.job.pool.as_ref());
        let sizes: Vec<_> = pools.map(|pool| pool.size.get() as usize).collect();
        require(sizes.iter().any(|size| sizes.len() <= *size), || {
            format!("{} took seat {} of the pool", named(start), sizes.len())
        })
    })
}
