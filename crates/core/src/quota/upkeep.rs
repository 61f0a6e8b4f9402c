//! Maintenance that covers every quota.

use jiff::Timestamp;

use super::account_ledger::AccountLedger;
use super::locked::LockedQuota;
use super::runs::CardRef;
use crate::model::card::State;
use crate::model::error::CoreResult;
use crate::model::quota::Quotas;
use crate::ports::ledger::{Ledger, UseQuery};

/// The cards that have just become overdue. Each is reported by one sweep only.
#[derive(Debug, Default)]
pub struct Swept {
    pub unknown: Vec<CardRef>,
    pub expired: Vec<CardRef>,
}

/// In every quota, expires overdue cards, marks stale starts and moves late cards.
pub fn sweep(tx: &mut dyn Ledger, quotas: &Quotas) -> CoreResult<Swept> {
    let names = tx.quota_names()?;
    let mut swept = Swept::default();
    for locked in LockedQuota::open_all(tx, quotas, names)? {
        for to in locked.refs() {
            let mut ledger = AccountLedger::open(tx, &locked, &to)?;
            for index in 0..ledger.entries.len() {
                let entry = &mut ledger.entries[index];
                let list = match entry.card.state {
                    _ if entry.news.is_empty() => continue,
                    State::Unknown => &mut swept.unknown,
                    State::Expired => &mut swept.expired,
                    _ => continue,
                };
                entry.must_write = true;
                list.push(ledger.work(tx, index)?);
            }
            ledger.save(tx)?;
        }
    }
    Ok(swept)
}

/// Deletes use and card history older than `before` that no rule still counts. Card ids are kept.
pub fn prune(tx: &mut dyn Ledger, quotas: &Quotas, before: Timestamp) -> CoreResult<u64> {
    let names = tx.quota_names()?;
    let mut dropped = 0;
    for locked in LockedQuota::open_all(tx, quotas, names)? {
        for to in locked.refs() {
            dropped += tx.drop_stories(&to, before)?;
            // The rules of a quota that this file lacks may be in another file.
            let Some(rules) = locked.rules else { continue };
            // This notes the use that a clock which was behind made look old.
            AccountLedger::without_cards(tx, &locked, &to)?.save(tx)?;
            // The rules' range is measured from the last old use, not from now, so that one boot
            // with the clock in the next century does not delete today's use.
            let Some(last) = tx.uses(&to, UseQuery::LastSoundBefore(before.min(locked.now)))?.pop()
            else {
                continue;
            };
            dropped += tx.drop_uses_before(&to, locked.sight(rules, last.at))?;
        }
    }
    Ok(dropped)
}
