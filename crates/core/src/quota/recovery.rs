//! Undoes the work of a clock that was far ahead and has been corrected.
//!
//! From the inside, that looks the same as a clock that is behind now. So use, whose loss would
//! mean a second post, keeps its first date and gets it back if the clock ever reaches it.

use jiff::Timestamp;

use super::QuotaResult;
use super::book::Entry;
use super::card::Step;
use super::desk::Desk;
use super::ledger::{Hold, Ledger, Use, UseQuery};
use crate::clock::{after, between};
use crate::duration::DAY;
use crate::name::QuotaRef;

const CORRECTED: &str = "the clock was ahead, and has been corrected";

impl Desk<'_> {
    /// A row written after this instant was written by a wrong clock.
    pub(super) fn suspect_after(&self) -> Timestamp {
        after(self.now, DAY)
    }

    fn was_wrong(&self, written: Timestamp) -> bool {
        // A clock that was never set reads 1970 or 2001, and then it is the one that is wrong.
        written > self.suspect_after() && self.today.year() >= 2010
    }

    /// The hold with its length counted from now, if a wrong clock set it.
    pub(super) fn corrected_hold(&self, hold: &Hold) -> Option<Hold> {
        self.was_wrong(hold.since).then(|| Hold {
            on: hold.on.clone(),
            since: self.now,
            until: after(self.now, between(hold.since, hold.until)),
        })
    }

    /// Corrects `amounts`, which are in time order, and returns the rows to be rewritten.
    pub(super) fn recover_use(
        &self,
        tx: &mut dyn Ledger,
        to: &QuotaRef,
        amounts: &mut Vec<(Timestamp, u64)>,
    ) -> QuotaResult<Vec<Use>> {
        let suspect = self.suspect_after();
        let mut redated = Vec::new();
        for row in tx.uses(to, UseQuery::MisdatedUpTo(self.now))? {
            redated.push(Use { at: row.misdated.unwrap_or(row.at), misdated: None, ..row });
        }
        if amounts.last().is_some_and(|(at, _)| *at >= suspect) {
            amounts.retain(|(at, _)| *at < suspect);
            for row in tx.uses(to, UseQuery::After { at: suspect, id: "", limit: u32::MAX })? {
                // A post that a site will publish next week is rightly recorded for next week.
                if row.noted_at < suspect {
                    amounts.push((row.at, row.cost.get().into()));
                } else {
                    let misdated = row.misdated.or(Some(row.at));
                    redated.push(Use { at: self.now, misdated, ..row });
                }
            }
        }
        if !redated.is_empty() {
            amounts.extend(redated.iter().map(|row| (row.at, u64::from(row.cost.get()))));
            amounts.sort();
        }
        Ok(redated)
    }

    /// Brings back a card that a wrong clock booked, moved, started or let expire.
    pub(super) fn recover_card(&self, entry: &mut Entry) {
        let Some(rules) = self.rules.filter(|_| self.was_wrong(entry.card.changed_at)) else {
            return;
        };
        entry.step(Step::Revive { draft: !entry.card.ready }, self.now, CORRECTED);
        let card = &mut entry.card;
        (card.changed_at, entry.must_write) = (self.now, true);
        if card.started_at.is_some_and(|at| self.was_wrong(at)) {
            (card.started_at, card.date) = (Some(self.now), self.today);
        }
        if !self.was_wrong(card.booked_at) {
            return;
        }
        card.booked_at = self.now;
        // A date that no horizon reaches was read off the same wrong clock.
        let absurd = self.calendar.date_of(after(self.now, rules.horizon() + 365 * DAY));
        if card.wanted.is_some_and(|wanted| wanted > absurd) {
            (card.wanted, card.pinned) = (None, false);
        }
        if card.state.is_waiting() {
            entry.freed = Some(CORRECTED);
        } else {
            (card.at, card.date) = (self.now, card.date.min(self.today));
        }
    }
}
