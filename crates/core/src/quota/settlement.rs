//! Replaces what a run reserved at its start with what it really used.

use super::account_ledger::AccountLedger;
use super::locked::LockedQuota;
use crate::model::amount::{Cost, Usd};
use crate::model::error::CoreResult;
use crate::model::quota::Quotas;
use crate::ports::ledger::{Ledger, Use, UseQuery};

/// Gives each use of `run` the cost that `real` says, or deletes it. Says whether that freed room.
/// Whether a use is money is stored with it, so a process with no jobs file can do this too.
fn revise(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    run: i64,
    real: impl Fn(Cost) -> Option<Cost>,
) -> CoreResult<bool> {
    let (charged, mut has_freed) = (tx.charges_of(run)?, false);
    let names = charged.iter().map(|(to, _)| to.quota.clone());
    for locked in LockedQuota::open_all(tx, quotas, names)? {
        for (to, id) in charged.iter().filter(|(to, _)| to.quota == locked.name) {
            let Some(row) = tx.uses(to, UseQuery::Named(id))?.pop() else { continue };
            let cost = real(row.cost);
            if cost == Some(row.cost) {
                continue;
            }
            has_freed |= cost.is_none_or(|cost| cost.usd() < row.cost.usd());
            tx.drop_use(to, id)?;
            if let Some(cost) = cost {
                tx.add_uses(to, &[Use { cost, ..row }])?;
            }
            AccountLedger::open(tx, &locked, to)?.save(tx)?;
        }
    }
    Ok(has_freed)
}

/// Takes back what `run` was charged. Works for a quota that is no longer in `quotas`.
pub fn refund(tx: &mut dyn Ledger, quotas: &Quotas, run: i64) -> CoreResult<()> {
    revise(tx, quotas, run, |_| None).map(drop)
}

/// At the end of `run`, its reservations of money become `spent`. If it `did_nothing`, its other
/// charges are taken back. Says whether that freed room.
pub fn settle_cost(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    run: i64,
    spent: Usd,
    did_nothing: bool,
) -> CoreResult<bool> {
    revise(tx, quotas, run, |cost| match cost {
        Cost::Usd(_) if spent > Usd::ZERO || !did_nothing => Some(Cost::Usd(spent)),
        _ => (!did_nothing).then_some(cost),
    })
}

/// While `run` goes on it may spend more, so a reservation only grows.
pub fn raise_reservations(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    run: i64,
    spent: Usd,
) -> CoreResult<()> {
    let raised = |cost| match cost {
        Cost::Usd(reserved) => Some(Cost::Usd(spent.max(reserved))),
        count => Some(count),
    };
    revise(tx, quotas, run, raised).map(drop)
}
