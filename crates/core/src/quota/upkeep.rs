//! Chores that cover every quota.

use jiff::Timestamp;

use super::QuotaResult;
use super::book::Book;
use super::card::State;
use super::desk::Desk;
use super::ledger::{Ledger, UseQuery};
use super::rules::Quotas;
use super::runs::Work;

/// The cards that time has just overtaken. Each is reported by one sweep only.
#[derive(Debug, Default)]
pub struct Swept {
    pub unknown: Vec<Work>,
    pub expired: Vec<Work>,
}

/// Time's own work on every quota: expiry, stale starts, sliding.
pub fn sweep(tx: &mut dyn Ledger, quotas: &Quotas) -> QuotaResult<Swept> {
    let names = tx.quota_names()?;
    let mut swept = Swept::default();
    for desk in Desk::open_all(tx, quotas, names)? {
        for to in desk.refs() {
            let mut book = Book::open(tx, &desk, &to)?;
            for index in 0..book.entries.len() {
                let entry = &mut book.entries[index];
                let list = match entry.card.state {
                    _ if entry.news.is_empty() => continue,
                    State::Unknown => &mut swept.unknown,
                    State::Expired => &mut swept.expired,
                    _ => continue,
                };
                entry.must_write = true;
                list.push(book.work(tx, index)?);
            }
            book.save(tx)?;
        }
    }
    Ok(swept)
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
            // This notes the use that a clock which was behind made look old.
            Book::without_cards(tx, &desk, &to)?.save(tx)?;
            // Sight is measured from the last old use and not from now, so that one boot with
            // the clock in the next century does not wipe out what was spent today.
            let Some(last) = tx.uses(&to, UseQuery::LastSoundBefore(before.min(desk.now)))?.pop()
            else {
                continue;
            };
            dropped += tx.drop_uses_before(&to, desk.sight(rules, last.at))?;
        }
    }
    Ok(dropped)
}
