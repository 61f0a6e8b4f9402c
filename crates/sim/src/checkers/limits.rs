//! No job overlaps itself, and no pool or quota is exceeded.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::job::Overlap;
use offpeak_core::name::QuotaName;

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

/// What was really spent of a quota, in order of time. A clock that is days wrong dates nothing.
fn uses(record: &Record, quota: &QuotaName) -> Vec<(Timestamp, u64)> {
    let mut uses = Vec::new();
    for start in record.starts.iter().filter(|it| it.began.clock_is_sane() && !it.declined) {
        let job = &start.spec.job;
        let charges = job.quota.iter().map(|charge| (&charge.to, charge.cost.get().into()));
        let post = job.cards.iter().filter(|_| start.worked).map(|site| (site, 1));
        let spent = charges.chain(post).filter(|(to, _)| to.quota == *quota);
        uses.extend(spent.map(|(_, cost)| (start.admitted(), cost)));
    }
    uses.sort();
    uses
}

pub fn no_quota_exceeded(record: &Record, _: &Remains) -> Verdict {
    for (quota, rules) in &record.file().policy.quotas.rules {
        let uses = uses(record, quota);
        let zone = rules.timezone.as_ref().expect("each has its own").rules();
        let mut days = BTreeMap::new();
        for (index, (at, cost)) in uses.iter().enumerate() {
            let over = |rule: &str| format!("the use of {quota} at {at} breaks its {rule}");
            let within = |length: Duration| {
                uses[..=index].iter().rev().take_while(move |(earlier, _)| *earlier + length > *at)
            };
            let today = days.entry(zone.to_datetime(*at).date()).or_insert(0);
            *today += cost;
            require(rules.per.values().all(|limit| *today <= *limit), || over("per_day"))?;
            if let Some(rolling) = rules.rolling {
                let spent: u64 = within(rolling.within).map(|(_, cost)| cost).sum();
                require(spent <= rolling.limit, || over("rolling"))?;
            }
            require(rules.min_gap.is_none_or(|gap| within(gap).count() == 1), || over("min_gap"))?;
        }
    }
    Ok(())
}
