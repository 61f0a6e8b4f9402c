//! Handles a store that holds times which the clock has not reached.
//!
//! Either the clock was ahead then, or it is behind now, and nothing tells which. So no stored
//! date, pin or use is changed. A use or a hold gains a second instant at which it counts, and a
//! card is shown where it would be under this clock, while its stored booking stays as it is.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::Date;

use super::account_ledger::{AccountLedger, Entry};
use super::locked::LockedQuota;
use crate::model::card::{Card, State, Step};
use crate::model::clock::{after, before, between};
use crate::model::duration::DAY;
use crate::model::error::CoreResult;
use crate::model::name::{CardId, QuotaRef};
use crate::model::quota::Rules;
use crate::ports::ledger::{Hold, Ledger, Misdating, Use, UseQuery};

const CORRECTED: &str = "the clock was ahead, and has been corrected";

/// A clock that jumps to within this of a stored time has come back to it.
const NEAR: Duration = Duration::from_hours(12);

/// A clock that goes back by no more than this is only being adjusted.
const SMALL_STEP: Duration = Duration::from_hours(3);

impl LockedQuota<'_> {
    /// A row written after this instant disagrees with the clock.
    fn suspect_after(&self) -> Timestamp {
        after(self.now, DAY)
    }

    /// How far apart two uses may be and still meet in one rule. A wrong clock's periods begin at
    /// other instants than the real ones, so only their lengths tell.
    fn longest_span(&self, rules: &Rules) -> Duration {
        let periods = rules.per.keys().map(|unit| self.calendar.period(*unit, self.now));
        periods.map(|it| between(it.start, it.end)).fold(rules.reach(), Duration::max)
    }

    fn may_be_right(&self) -> bool {
        !crate::model::clock::is_unset(self.now)
    }

    /// The instant from which a hold that was set in the future is counted instead.
    fn counted_from(&self, hold: &Hold) -> Option<Timestamp> {
        let first_seen = (hold.since > self.suspect_after()).then_some(self.now);
        hold.also_since.or(first_seen).filter(|_| self.may_be_right() && self.now < hold.since)
    }

    pub(super) fn end_of(&self, hold: &Hold) -> Timestamp {
        let length = between(hold.since, hold.until);
        self.counted_from(hold).map_or(hold.until, |from| after(from, length))
    }

    /// If the hold on `on` was set in the future, that hold made to last until `end` by this clock.
    /// It keeps its own start, in case that is the true one.
    pub(super) fn lengthened(&self, on: &QuotaRef, end: Timestamp) -> Option<Hold> {
        let hold = self.holds.iter().find(|hold| hold.on == *on)?;
        let from = self.counted_from(hold)?;
        let until = hold.until.max(after(hold.since, between(from, end)));
        Some(Hold { until, also_since: Some(from), ..hold.clone() })
    }

    /// The holds that have just been seen to lie in the future, as they are to be stored.
    pub(super) fn newly_misdated_holds(&self) -> impl Iterator<Item = Hold> {
        let unmarked = self.holds.iter().filter(|hold| hold.also_since.is_none());
        unmarked.filter_map(|hold| {
            Some(Hold { also_since: Some(self.counted_from(hold)?), ..hold.clone() })
        })
    }

    /// What to note on a use that is made now, in case the clock is behind.
    pub(super) fn misdating(
        &self,
        tx: &mut dyn Ledger,
        to: &QuotaRef,
    ) -> CoreResult<Option<Misdating>> {
        // If the store is less than a day ahead, it is right about the date or the clock is.
        Ok(tx.last_written_after(to, after(self.now, SMALL_STEP))?.map(|written| {
            match written > self.suspect_after() {
                true => Misdating::ContradictedBy(written),
                false => Misdating::AlsoAt(written),
            }
        }))
    }

    /// The second instant at which a use counts. One from the future needs none once its own has come.
    pub(super) fn also_at(&self, row: &Use) -> Option<Timestamp> {
        match row.misdated {
            Some(Misdating::AlsoAt(at)) if at > row.noted_at || self.now < row.noted_at => Some(at),
            _ => None,
        }
    }

    /// Whether the end of a hold may move the card to this clock's today.
    pub(super) fn may_bring_forward(&self, card: &Card) -> bool {
        self.may_be_right() || !self.is_booked_in_the_future(card)
    }

    /// Whether a use that lies in the future has yet to be given a second instant under this clock.
    fn needs_second_instant(&self, row: &Use) -> bool {
        match row.misdated {
            // The clock has twice been ahead by about as much, and the second time seemed a step back.
            Some(Misdating::AlsoAt(at)) => {
                self.may_be_right() && row.noted_at < at && at <= after(row.noted_at, DAY)
            }
            _ => true,
        }
    }

    /// Whether the stored booking of a card may have been made under a clock that was ahead.
    fn is_booked_in_the_future(&self, card: &Card) -> bool {
        let was_seen_early =
            after(card.changed_at, DAY) < card.booked_at && self.now < card.booked_at;
        card.state.is_waiting()
            && !card.pinned
            && (card.booked_at > self.suspect_after() || was_seen_early)
    }
}

impl AccountLedger<'_> {
    /// Counts the use that a jump of the clock would hide. `last_use` is the latest on record.
    pub(super) fn count_misdated_use(
        &mut self,
        tx: &mut dyn Ledger,
        rules: &Rules,
        last_use: Option<Timestamp>,
    ) -> CoreResult<()> {
        let (locked, to) = (self.locked, &self.to);
        let (suspect, also_now) = (locked.suspect_after(), Some(Misdating::AlsoAt(locked.now)));

        // The clock has gone back past these.
        if last_use.is_some_and(|at| at > suspect) {
            let ahead = tx.uses(to, UseQuery::After { at: suspect, id: "", limit: u32::MAX })?;
            // A post that a site will publish next week is rightly recorded for next week.
            let is_new = |row: &Use| row.noted_at > suspect && locked.needs_second_instant(row);
            self.changed_use.extend(
                ahead.into_iter().filter(is_new).map(|row| Use { misdated: also_now, ..row }),
            );
        }

        // The clock has gone back by hours. Until it has passed these again, they also count now.
        let soon = after(locked.now, SMALL_STEP);
        if last_use.is_some_and(|at| at > soon) && locked.may_be_right() {
            let ahead = tx.uses(to, UseQuery::After { at: soon, id: "", limit: u32::MAX })?;
            let recent = ahead.iter().filter(|row| {
                soon < row.noted_at && row.noted_at <= suspect && row.misdated.is_none()
            });
            self.second_counts.extend(recent.map(|row| (locked.now, rules.unit.of(row.cost))));
        }

        // The clock was behind the store when these were made. If it has jumped forward since, they
        // were made lately. If it is catching up by itself, it was right.
        let mut contradicted = tx.uses(to, UseQuery::ContradictedUpTo(suspect))?;
        contradicted.retain(|row| row.noted_at <= suspect);
        let has_jumped = |row: &Use| matches!(row.misdated, Some(Misdating::ContradictedBy(by)) if by <= after(locked.now, NEAR));
        let last = contradicted.iter().filter(|row| has_jumped(row)).map(|row| row.at).max();
        let still_seen =
            last.map_or(Timestamp::MAX, |last| before(last, locked.longest_span(rules)));
        for row in contradicted {
            let misdated = also_now.filter(|_| has_jumped(&row) && row.at >= still_seen);
            self.changed_use.push(Use { misdated, ..row });
        }

        let stored = tx.uses(to, UseQuery::AlsoFrom(locked.sight(rules, locked.now)))?;
        for row in stored.iter().chain(&self.changed_use) {
            self.second_counts.extend(locked.also_at(row).map(|at| (at, rules.unit.of(row.cost))));
        }
        Ok(())
    }

    /// Whether room is taken that would be free if the clock were behind. No card's move is then stored.
    pub(super) fn is_provisional(&self) -> bool {
        let locked = self.locked;
        let is_in_force =
            |hold: &Hold| locked.counted_from(hold).is_some() && locked.end_of(hold) > locked.now;
        !self.second_counts.is_empty() || locked.holds.iter().any(is_in_force)
    }

    /// Shows the cards as they stood before a clock that may have been ahead moved or expired them.
    pub(super) fn undo_future_changes(&mut self, tx: &mut dyn Ledger) -> CoreResult<()> {
        let locked = self.locked;
        if locked.rules.is_none() || !locked.may_be_right() {
            return Ok(());
        }
        for entry in &mut self.entries {
            if entry.card.state == State::Expired && entry.card.date >= locked.today {
                entry.step(Step::Revive { draft: !entry.card.ready }, locked.now, CORRECTED);
                entry.must_write = false;
            } else if entry.card.changed_at > locked.suspect_after()
                && entry.card.state != State::Expired
            {
                // From this, a later reader knows that the clock has come the whole way by itself.
                (entry.card.changed_at, entry.must_write) = (locked.now, true);
            }
        }
        if self.entries.iter().any(|entry| locked.is_booked_in_the_future(&entry.card)) {
            let dates = self.dates_so_far(tx)?;
            for entry in
                self.entries.iter_mut().filter(|entry| locked.is_booked_in_the_future(&entry.card))
            {
                bring_back(entry, dates.get(&entry.card.id).copied(), locked);
            }
        }
        Ok(())
    }

    /// For cards that were booked again in the future, the date that each had before that.
    fn dates_so_far(&self, tx: &mut dyn Ledger) -> CoreResult<HashMap<CardId, Date>> {
        let moves = tx.stories_booked_after(&self.to, self.locked.now)?;
        let date = |story: &[super::Move]| {
            // A clock that was only hours ahead is trusted, unless it made the suspect booking.
            let sound =
                before(story.last()?.at, DAY).clamp(self.locked.now, self.locked.suspect_after());
            let so_far = story.iter().take_while(|line| line.at <= sound);
            Some((story.first()?.card.clone(), so_far.map(|line| line.date).max()?))
        };
        Ok(moves.chunk_by(|one, other| one.card == other.card).filter_map(date).collect())
    }
}

fn bring_back(entry: &mut Entry, date_so_far: Option<Date>, locked: &LockedQuota) {
    let is_suspect = entry.card.booked_at > locked.suspect_after();
    if is_suspect {
        entry.keep_stored_booking();
    } else if date_so_far.is_none() || entry.card.state == State::Draft {
        return;
    }
    if entry.card.state == State::Draft && date_so_far.is_none_or(|date| date < locked.today) {
        // It could not start, and never expires under this clock, so it would take every day's room.
        return;
    }
    let card = &mut entry.card;
    let date = date_so_far.or(card.wanted).unwrap_or(locked.today);
    if date < card.date {
        // Those with no earlier date keep their order, behind the cards that are due already.
        let from = if date_so_far.is_some() { Timestamp::MIN } else { locked.now };
        card.at = locked.calendar.start_of(date).max(from);
        card.date = locked.calendar.date_of(card.at);
        // The clock has come the whole way by itself, so it is the right one.
        if !is_suspect {
            card.booked_at = locked.now;
            entry.tell(locked.now, CORRECTED);
        }
    }
}
