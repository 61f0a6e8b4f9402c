//! Starting one card of many without reading the rest, so that a long line costs no more for each
//! card than a short one.

use jiff::Timestamp;

use super::account_ledger::AccountLedger;
use super::locked::LockedQuota;
use crate::model::clock::after;
use crate::model::error::CoreResult;
use crate::model::name::{CardId, QuotaRef};
use crate::ports::ledger::{Attempt, CardQuery, Ledger};

impl<'a> AccountLedger<'a> {
    /// A ledger from which to start `only`, or else the first card that `untried_in` has not tried.
    /// If that card is due and no other can block it, only it is loaded, and the flag is true.
    /// Otherwise every card is loaded.
    pub(super) fn open_to_start(
        tx: &mut dyn Ledger,
        locked: &'a LockedQuota<'a>,
        to: &QuotaRef,
        only: Option<&CardId>,
        untried_in: Option<Attempt<'_>>,
    ) -> CoreResult<(Self, bool)> {
        let mut ledger = Self::without_cards(tx, locked, to)?;
        if ledger.has_room_for_all_due(tx)? {
            let first = tx.cards(to, CardQuery::FirstDue { now: locked.now, only, untried_in })?;
            if first.first().is_some_and(|card| card.date == locked.today) {
                ledger.add_cards(tx, first, |_| {})?;
                return Ok((ledger, true));
            }
        }
        ledger.add_open_cards(tx, |_| {})?;
        Ok((ledger, false))
    }

    /// Whether booking again would leave every due card where it is. The ledger has no cards.
    pub(super) fn has_room_for_all_due(&self, tx: &mut dyn Ledger) -> CoreResult<bool> {
        let locked = self.locked;
        let Some(rules) = locked.rules.filter(|rules| rules.min_gap.is_none()) else {
            return Ok(false);
        };
        // Only a pinned card can go ahead of one that is due, and only if one rule counts both.
        let ends = rules.per.keys().map(|unit| locked.calendar.period(*unit, locked.now).end);
        let near = ends.fold(after(locked.now, rules.reach()), Timestamp::max);
        let waiting = tx.waiting(&self.to, rules.unit, locked.now, near)?;
        Ok(self.timeline.obstacle(locked.now, waiting.cost).is_none()
            && waiting.first_date.is_none_or(|date| date >= locked.today)
            && waiting.last_booked_at.is_none_or(|at| at <= locked.now)
            && tx.cards(&self.to, CardQuery::ExpiredAfter(locked.now))?.is_empty())
    }
}
