//! Runs of consecutive slots, which may be millions long.

use jiff::Timestamp;

use crate::model::clock::before;
use crate::model::cursor::{Entry, TICK};
use crate::model::schedule::{Slot, Timing};

/// The slots of one schedule that have fallen due and have no row yet.
#[derive(Clone, Copy)]
pub(super) struct Owed<'a> {
    pub timing: &'a Timing,
    pub first: Slot,
    pub last: Slot,
    pub count: u64,
}

impl<'a> Owed<'a> {
    pub fn of(entry: &'a Entry, now: Timestamp) -> Option<Self> {
        let timing = &entry.timing;
        let first = entry.next().filter(|slot| slot.due <= now)?;
        let last = timing.last_due_by(now)?;
        Some(Self { timing, first, last, count: 1 + timing.count_between(first.at, last.at) })
    }

    pub fn one(slot: Slot, entry: &'a Entry) -> Self {
        Self { timing: &entry.timing, first: slot, last: slot, count: 1 }
    }

    /// What is left once `newest` is taken out.
    pub fn without(&self, newest: Slot) -> Option<Self> {
        if self.last.at != newest.at {
            return Some(*self);
        }
        let last = self.timing.last_slot_by(before(newest.at, TICK))?;
        (last.at >= self.first.at).then_some(Self { last, count: self.count - 1, ..*self })
    }

    /// The part that is due from `from` up to, but not at, `until`.
    pub fn due_within(&self, from: Timestamp, until: Timestamp) -> Option<Self> {
        let timing = self.timing;
        if until <= self.first.due || self.last.due < from {
            return None;
        }
        let first = if from <= self.first.due {
            self.first
        } else {
            timing.first_due_after(before(from, TICK))?
        };
        let last = if self.last.due < until {
            self.last
        } else {
            timing.last_due_by(before(until, TICK))?
        };
        (first.at <= last.at).then(|| Self {
            timing,
            first,
            last,
            count: 1 + timing.count_between(first.at, last.at),
        })
    }

    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        let next = |slot: &Slot| self.timing.next_slot(slot.at);
        std::iter::successors(Some(self.first), next).take_while(|slot| slot.at <= self.last.at)
    }
}
