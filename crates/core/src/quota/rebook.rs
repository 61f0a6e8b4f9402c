//! Books the waiting cards again: after real use, pinned cards keep their dates, and the rest
//! follow in order. No card moves earlier, so a cancelled card leaves a hole for the next new one.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::account_ledger::{AccountLedger, Entry};
use super::obstacle::Obstacle;
use super::timeline::Timeline;
use crate::model::card::State;

/// What one waiting card asks for.
struct Wish {
    entry: usize,
    cost: u64,
    from: Timestamp,
    /// The last instant of a pinned card's date.
    last: Option<Timestamp>,
    goes_first: bool,
    placed: Option<Timestamp>,
    obstacle: Option<Obstacle>,
}

/// Places every request on `timeline`, in time that is close to linear.
fn place(wishes: &mut [Wish], mut timeline: Timeline) -> Timeline {
    // For each cost, a stretch that was searched in vain. Room only shrinks, so it stays full.
    let mut searched: BTreeMap<u64, (Timestamp, Timestamp)> = BTreeMap::new();
    for first in [true, false] {
        for wish in wishes.iter_mut().filter(|wish| wish.goes_first == first) {
            wish.obstacle = timeline.obstacle(wish.from, wish.cost);
            wish.placed = Some(wish.from);
            if wish.obstacle.is_some() {
                let (start, resume) = match searched.get(&wish.cost) {
                    Some(&(start, end)) if (start..=end).contains(&wish.from) => (start, end),
                    _ => (wish.from, wish.from),
                };
                let last = wish.last.unwrap_or(Timestamp::MAX);
                wish.placed = timeline.earliest(resume, last, wish.cost);
                searched.extend(wish.placed.map(|placed| (wish.cost, (start, placed))));
            }
            match wish.placed {
                Some(placed) => timeline.add_booking(placed, wish.cost),
                None if wish.last.is_some() => timeline.keep_date(wish.from, wish.cost),
                None => {}
            }
        }
    }
    timeline
}

impl AccountLedger<'_> {
    pub(super) fn rebook(&mut self) {
        let Some(rules) = self.locked.rules else { return };
        let spaced = rules.spaces_use();
        let waiting = self.entries.iter().enumerate();
        let waiting = waiting.filter(|(_, entry)| entry.card.state.is_waiting());
        let mut wishes: Vec<_> =
            waiting.map(|(index, entry)| self.wish(index, entry, spaced)).collect();
        if spaced {
            // A draft that is late cannot start, and must not block the ready cards all day.
            wishes.sort_by_key(|wish| {
                let card = &self.entries[wish.entry].card;
                (
                    card.at > self.locked.now,
                    card.at <= self.locked.now && card.state == State::Draft,
                )
            });
        }
        // A pin is for a date, not an instant: where the time of day matters, a pinned card keeps
        // its place in the line, and goes first only if that would cost it the date.
        for round in 1.. {
            let timeline = place(&mut wishes, self.timeline.clone());
            let lost = |wish: &Wish| wish.placed.is_none() && !wish.goes_first;
            if !wishes.iter().any(|wish| wish.last.is_some() && lost(wish)) {
                self.timeline = timeline;
                break;
            }
            for wish in wishes.iter_mut().filter(|wish| wish.last.is_some()) {
                wish.goes_first |= lost(wish) || round >= 3;
            }
        }
        wishes.sort_by_key(|wish| (wish.placed, wish.entry));
        self.note_moves(&wishes);
    }

    fn wish(&self, index: usize, entry: &Entry, spaced: bool) -> Wish {
        let (locked, card) = (self.locked, &entry.card);
        let from = match entry.freed {
            Some(_) => card.wanted.map_or(locked.now, |date| locked.calendar.start_of(date)),
            None if locked.calendar.date_of(card.at) == card.date => card.at,
            // The quota's zone or the start of its day was edited. The card keeps its date.
            None => locked.calendar.start_of(card.date),
        };
        Wish {
            entry: index,
            cost: self.locked.unit().of(entry.card.cost),
            from: from.max(locked.now).max(card.not_before.unwrap_or(from)),
            last: card.pinned.then(|| locked.last_instant_of(card.date)),
            goes_first: card.pinned && !spaced,
            placed: None,
            obstacle: None,
        }
    }

    /// A late card at the head pushes all the others a little with every tick of the clock. So a
    /// move is written only if it changes a date, or if the stored order would be wrong without it.
    fn note_moves(&mut self, in_order: &[Wish]) {
        let locked = self.locked;
        let mut ahead: Option<(Timestamp, i64)> = None;
        for wish in in_order {
            let entry = &mut self.entries[wish.entry];
            (entry.placed, entry.obstacle) = (wish.placed, wish.obstacle);
            let Some(placed) = wish.placed else { continue };
            let is_stored = entry.stored_booking.is_none();
            let card = &mut entry.card;
            let (was, date) = (card.date, locked.calendar.date_of(placed));
            if date != was || entry.freed.is_some() || Some((card.at, card.turn)) <= ahead {
                if let Some((_, turn)) = ahead.filter(|ahead| (placed, card.turn) <= *ahead) {
                    card.turn = turn + 1;
                }
                (card.at, card.date, card.booked_at) = (placed, date, locked.now);
                if is_stored {
                    (card.changed_at, entry.must_write) = (locked.now, true);
                }
            }
            ahead = Some((card.at, card.turn));
            if date != was && is_stored {
                let missed = (was < locked.today).then(|| "its date had passed".to_string());
                let obstacle = wish.obstacle.map(|full| full.clause(self.locked));
                let why = match entry.freed {
                    Some(why) => why.into(),
                    None => missed.into_iter().chain(obstacle).collect::<Vec<_>>().join("; "),
                };
                entry.tell(locked.now, format!("moved from {was}: {why}"));
            }
        }
        self.entries.sort_by_key(|entry| (entry.card.at, entry.card.turn));
    }
}
