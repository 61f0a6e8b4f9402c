//! Chores that cover every quota.

use jiff::Timestamp;

use super::QuotaResult;
use super::book::Book;
use super::card::State;
use super::desk::Desk;
use super::ledger::{Ledger, UseQuery};
use super::rules::Quotas;
use super::runs::Work;

/// Time's own work on every quota: expiry, stale starts, sliding. Returns the cards that became
/// `unknown`.
pub fn sweep(tx: &mut dyn Ledger, quotas: &Quotas) -> QuotaResult<Vec<Work>> {
    let names = tx.quota_names()?;
    let mut doubted = Vec::new();
    for desk in Desk::open_all(tx, quotas, names)? {
        for to in desk.refs() {
            let mut book = Book::open(tx, &desk, &to)?;
            for index in 0..book.entries.len() {
                let entry = &mut book.entries[index];
                if entry.card.state == State::Unknown && !entry.news.is_empty() {
                    entry.must_write = true;
                    doubted.push(book.work(tx, index)?);
                }
            }
            book.save(tx)?;
        }
    }
    Ok(doubted)
}

/// Drops use and stories older than `before` that no rule can still see. Card ids stay for good.
pub fn prune(tx: &mut dyn Ledger, quotas: &Quotas, before: Timestamp) -> QuotaResult<u64> {
    let names = tx.quota_names()?;
    let mut dropped = 0;
    for desk in Desk::open_all(tx, quotas, names)? {
        for to in desk.refs() {
            dropped += tx.drop_stories(&to, before)?;
            // The rules of a quota that this file lacks may stand in another.
            let Some(rules) = desk.rules else { continue };
            // Sight is measured from the last old use and not from now, so that one boot with
            // the clock in the next century does not wipe out what was spent today.
            let Some(last) = tx.uses(&to, UseQuery::LastBefore(before.min(desk.now)))?.pop() else {
                continue;
            };
            dropped += tx.drop_uses_before(&to, desk.sight(rules, last.at))?;
        }
    }
    Ok(dropped)
}
