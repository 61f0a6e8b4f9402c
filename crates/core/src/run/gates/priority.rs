//! Who keeps their runs when a quota is short.
//!
//! A run may spend only what the rest of the quota's day leaves once the coming runs of higher
//! priority have theirs. That is worked out afresh at each start, so what was kept for a run that
//! is then missed, paused or done early is free again at once. Equals take turns.

use jiff::ToSpan;

use super::forecast::Forecast;
use super::turns;
use crate::model::cause::{Cause, Reserved};
use crate::model::error::CoreResult;
use crate::model::job::Job;
use crate::model::name::QuotaRef;
use crate::model::period::Period;
use crate::model::quota::{Charge, Quotas, Rules};
use crate::ports::transaction::Transaction;
use crate::quota;

/// What a quota can still give today.
struct Remainder {
    left: u64,
    day: Period,
}

/// `None` for a quota that only spaces its uses out.
fn remainder(txn: &mut Transaction<'_>, to: &QuotaRef) -> CoreResult<Option<Remainder>> {
    // `min_gap` counts starts and not cost, so it is applied to each job's runs instead.
    let rules = Rules { min_gap: None, ..txn.policy.quotas.get(&to.quota)?.clone() };
    if rules.is_empty() {
        return Ok(None);
    }
    let zone = txn.policy.quotas.zone.clone();
    let limits = Quotas { rules: [(to.quota.clone(), rules)].into(), zone };
    let outlooks = quota::outlook(txn.tx, &limits, Some(to), None, 1)?;
    Ok(outlooks.into_iter().find(|outlook| outlook.quota == *to).and_then(|outlook| {
        let today = outlook.days.first().filter(|today| !today.free_or_more)?;
        let calendar = outlook.rules.calendar(&outlook.zone);
        let start = calendar.start_of(today.date);
        let end = calendar.start_of(today.date.saturating_add(1.day()));
        Some(Remainder { left: today.free, day: Period { start, end } })
    }))
}

pub fn day_end(txn: &mut Transaction<'_>, to: &QuotaRef) -> CoreResult<Option<jiff::Timestamp>> {
    Ok(remainder(txn, to)?.map(|remainder| remainder.day.end))
}

/// Why `job` must leave a quota to others now, if it must.
pub fn objection(txn: &mut Transaction<'_>, job: &Job) -> CoreResult<Option<Cause>> {
    const NAMED: usize = 3;
    let (claims, quotas) = (&txn.policy.claims, &txn.policy.quotas);
    for Charge { to, .. } in &job.quota {
        let above = turns::above(txn, job, to)?;
        if above.is_empty() {
            continue;
        }
        let Some(Remainder { left, day }) = remainder(txn, to)? else { continue };
        let (cost, mut kept, mut kept_for) = (quotas.cost_to(&job.quota, to), 0, Vec::new());
        let mut forecast = Forecast { txn, claims, day };
        for (name, claimant) in above {
            // Nothing is kept for a run that could not be paid for anyway.
            let each = quotas.cost_to(&claimant.charges, to);
            let coming = forecast.of(name, (left - kept) / each)?;
            if coming.runs > 0 {
                kept += coming.runs * each;
                kept_for.push((name, coming));
            }
        }
        if kept == 0 || kept.saturating_add(cost) <= left {
            continue;
        }
        let named = kept_for.iter().take(NAMED).map(|(name, coming)| Reserved {
            job: (*name).clone(),
            runs: coming.runs,
            first: coming.first.map(|first| job.zone().local(first, txn.now)),
        });
        let (reserved, jobs) = (named.collect(), kept_for.len());
        let unit = quotas.unit(&to.quota);
        return Ok(Some(Cause::Reserved { quota: to.clone(), unit, left, kept, reserved, jobs }));
    }
    Ok(None)
}
