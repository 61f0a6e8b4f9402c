//! Starting one card of many without reading the rest, so that a long line costs no more for each
//! card than a short one.

use jiff::Timestamp;

use super::QuotaResult;
use super::book::Book;
use super::desk::Desk;
use super::ledger::{Attempt, CardQuery, Ledger};
use crate::clock::after;
use crate::name::{CardId, QuotaRef};

impl<'a> Book<'a> {
    /// A book from which to start `only`, or else the first card that `untried_in` has not tried.
    /// If that card is due and no other can be in its way, the book has it alone, and the flag is
    /// true. Otherwise the book is whole.
    pub(super) fn open_to_start(
        tx: &mut dyn Ledger,
        desk: &'a Desk<'a>,
        to: &QuotaRef,
        only: Option<&CardId>,
        untried_in: Option<Attempt<'_>>,
    ) -> QuotaResult<(Self, bool)> {
        let mut book = Self::without_cards(tx, desk, to)?;
        if book.has_room_for_all_due(tx)? {
            let first = tx.cards(to, CardQuery::FirstDue { now: desk.now, only, untried_in })?;
            if first.first().is_some_and(|card| card.date == desk.today) {
                book.add_cards(tx, first, |_| {})?;
                return Ok((book, true));
            }
        }
        book.add_open_cards(tx, |_| {})?;
        Ok((book, false))
    }

    /// Whether booking again would leave every card that is due where it is. The book has no cards.
    pub(super) fn has_room_for_all_due(&self, tx: &mut dyn Ledger) -> QuotaResult<bool> {
        let desk = self.desk;
        let Some(rules) = desk.rules.filter(|rules| rules.min_gap.is_none()) else {
            return Ok(false);
        };
        // Only a pinned card can go ahead of one that is due, and only if one rule sees both.
        let ends = rules.per.keys().map(|unit| desk.calendar.period(*unit, desk.now).end);
        let near = ends.fold(after(desk.now, rules.reach()), Timestamp::max);
        let waiting = tx.waiting(&self.to, desk.now, near)?;
        Ok(self.timeline.obstacle(desk.now, waiting.cost).is_none()
            && waiting.first_date.is_none_or(|date| date >= desk.today)
            && waiting.last_booked_at.is_none_or(|at| at <= desk.now)
            && tx.cards(&self.to, CardQuery::ExpiredAfter(desk.now))?.is_empty())
    }
}
