//! What a quota can still give in each of its present periods.

use super::account_ledger::AccountLedger;
use super::locked::LockedQuota;
use crate::model::error::CoreResult;
use crate::model::name::QuotaRef;
use crate::model::period::{Calendar, Period, Unit};
use crate::model::quota::Quotas;
use crate::ports::ledger::Ledger;

pub struct Allowance {
    pub unit: Unit,
    pub period: Period,
    pub left: u64,
    pub calendar: Calendar,
}

/// One for each calendar limit. A rolling limit counts by what it leaves for today. Writes nothing.
pub fn allowances(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    to: &QuotaRef,
) -> CoreResult<Vec<Allowance>> {
    let locked = LockedQuota::open(tx, quotas, &to.quota)?;
    let left = AccountLedger::open(tx, &locked, to)?.timeline.left(locked.now);
    let allowance =
        |(unit, period, left)| Allowance { unit, period, left, calendar: locked.calendar.clone() };
    Ok(left.into_iter().map(allowance).collect())
}
