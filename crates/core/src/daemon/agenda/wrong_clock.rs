//! Going on after a clock that was days or years wrong.
//!
//! From the inside, a clock that was ahead looks the same as one that is behind now. So a slot that
//! started stays spent whenever that was, and only the word that a slot did not run is taken back.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{Agenda, MOST_LISTED, Owed};
use crate::model::cause::Cause;
use crate::model::clock::is_from_a_wrong_clock;
use crate::model::clock::{before, between};
use crate::model::cursor::{Cursor, TICK};
use crate::model::duration::DAY;
use crate::model::error::StoreResult;
use crate::model::run::{Origin, Run};
use crate::model::schedule::Slot;
use crate::ports::records::Filter;

/// Whether a row gave up its slot at a time that has not come yet, or before the slot had.
fn is_void(run: &Run, now: Timestamp) -> bool {
    run.started_at.is_none() && run.ended_at.is_some_and(|end| end > now || end < run.slot)
}

impl Cursor {
    pub(super) fn note_claim(&mut self, due: Timestamp) {
        const MOST_SERIES: usize = 16;
        let follows = |last: Timestamp| {
            let next = self
                .timings()
                .filter_map(|timing| timing.first_due_after(last))
                .map(|slot| slot.due)
                .min();
            last <= due && (!is_from_a_wrong_clock(due, last) || next == Some(due))
        };
        match self.claimed.first().copied() {
            Some((first, last)) if follows(last) => self.claimed[0] = (first, due),
            _ if self.has_claimed(due) => {}
            _ => self.claimed.insert(0, (due, due)),
        }
        self.claimed.truncate(MOST_SERIES);
    }

    fn has_claimed(&self, due: Timestamp) -> bool {
        self.claimed.iter().any(|(first, last)| (*first..=*last).contains(&due))
    }
}

impl Agenda<'_, '_> {
    /// Whether a slot has been claimed before, and no row is left to say if it started.
    pub(super) fn was_pruned(&mut self, cursor: &Cursor, slot: Slot) -> StoreResult<bool> {
        if !cursor.has_claimed(slot.due) {
            return Ok(false);
        }
        let owed = cursor.entries.first().map(|entry| Owed::one(slot, entry));
        owed.map_or(Ok(false), |owed| Ok(!self.without_rows(&owed, Timestamp::MAX)?.is_empty()))
    }

    /// Gives such slots a row that says so, because a plain miss would invite a `retry`.
    pub(super) fn record_pruned(
        &mut self,
        cursor: &Cursor,
        missed: &[Owed<'_>],
    ) -> StoreResult<()> {
        if missed.iter().map(|owed| owed.count).sum::<u64>() > MOST_LISTED {
            return Ok(());
        }
        for owed in missed {
            for slot in owed.slots() {
                if self.was_pruned(cursor, slot)? {
                    self.miss(
                        self.pending(Origin::Schedule, slot, owed.timing),
                        Cause::SlotPruned,
                    )?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn rows_of(&mut self, slot: Slot) -> StoreResult<Vec<Run>> {
        self.txn.tx.runs(&Filter { only_scheduled: true, ..Filter::slot(self.job, slot.at) })
    }

    /// Says whether a slot is free to be claimed, and if so clears away its void rows.
    pub(super) fn vacate(&mut self, slot: Slot) -> StoreResult<bool> {
        let mut rows = self.txn.tx.runs(&Filter::slot(self.job, slot.at))?;
        // `offpeak retry` may have taken up a slot whose miss is void.
        rows.retain(|run| run.origin.is_scheduled() || run.retrying.by_hand.is_some());
        if !rows.iter().all(|run| is_void(run, self.txn.now)) {
            return Ok(false);
        }
        // A stretch speaks for other slots too.
        for run in rows.iter().filter(|run| run.slots == 1) {
            self.txn.tx.delete_run(run.id)?;
        }
        Ok(true)
    }

    /// The row of the latest slot so far that has truly been seen to.
    fn last_recorded(&mut self) -> StoreResult<Option<Run>> {
        let now = self.txn.now;
        let so_far = Filter { only_scheduled: true, through: Some(now), ..Filter::job(self.job) };
        // One jump of the clock voids no more rows than a claim lists.
        let latest = Filter { latest: Some(MOST_LISTED as u32 + 2), ..so_far.clone() };
        match self.txn.tx.runs(&latest)?.into_iter().rfind(|run| !is_void(run, now)) {
            None => self.txn.tx.latest_run(Filter { only_started: true, ..so_far }),
            found => Ok(found),
        }
    }

    /// Moves the cursor past history that lies ahead of it, which a clock that was far behind has
    /// dragged it back over, or one that was ahead has left there. If there is any, gives the slots
    /// on the way that have no row, each with the place of its entry.
    pub(super) fn pass_recorded(
        &mut self,
        cursor: &mut Cursor,
    ) -> StoreResult<Option<Vec<(Slot, usize)>>> {
        let now = self.txn.now;
        // The clock has come back from before the job had this schedule.
        let since = cursor.since_before_step.take_if(|since| *since <= now);
        // If it has come most of the way by itself, it was right, and the slots on the way are owed.
        let since =
            since.filter(|since| between(cursor.seen, *since) > between(cursor.since, cursor.seen));
        if let Some(since) = since {
            cursor.since = cursor.since.max(since);
            cursor.entries.iter_mut().for_each(|entry| entry.through = entry.through.max(since));
        }
        let Some(last) = self.last_recorded()? else { return Ok(since.map(|_| Vec::new())) };
        let recorded = last.due.max(last.last_slot).min(now);
        if cursor.entries.iter().all(|entry| entry.through >= recorded) {
            return Ok(since.map(|_| Vec::new()));
        }
        let mut holes = Vec::new();
        // A schedule that was first seen in 1970 has no slots on the way back from there.
        if since.is_some() || cursor.since > before(now, 20 * 366 * DAY) {
            let kept_from = before(now, self.txn.policy.keep);
            for (place, entry) in cursor.entries.iter_mut().enumerate() {
                entry.through = entry.through.max(kept_from.min(recorded));
                let Some(owed) = Owed::of(entry, recorded) else { continue };
                // A stretch that claims slots still to come may yet be deleted.
                holes.extend(self.without_rows(&owed, now)?.into_iter().map(|slot| (slot, place)));
            }
        }
        cursor.entries.iter_mut().for_each(|entry| entry.through = entry.through.max(recorded));
        Ok(Some(holes))
    }

    /// A stretch of misses counts as a row if its last slot is no later than `by`.
    fn without_rows(&mut self, owed: &Owed<'_>, by: Timestamp) -> StoreResult<Vec<Slot>> {
        let so_far =
            Filter { only_scheduled: true, through: Some(owed.last.at), ..Filter::job(self.job) };
        let rows = self.txn.tx.runs(&Filter { from: Some(owed.first.at), ..so_far.clone() })?;
        let listed: BTreeSet<_> = rows.iter().map(|run| run.slot).collect();
        let mut stretches = self.txn.tx.runs(&Filter { only_stretches: true, ..so_far })?;
        stretches.retain(|run| run.last_slot <= by);
        let has_row = |slot: &Slot| {
            listed.contains(&slot.at)
                || stretches.iter().any(|run| (run.slot..=run.last_slot).contains(&slot.at))
        };
        Ok(owed.slots().filter(|slot| !has_row(slot)).collect())
    }

    /// Sets aside what a wrong clock wrote, and goes back to the last slot that can be true.
    pub(super) fn mend_clock(&mut self, cursor: &mut Cursor) -> StoreResult<bool> {
        let now = self.txn.now;
        if !is_from_a_wrong_clock(cursor.seen, now) {
            return Ok(false);
        }
        let (ahead, job) = (cursor.seen.strftime("%Y-%m-%d"), self.job);
        self.news.push(format!(
            "{job} was last scheduled on {ahead}, which is in the future: the clock is or was \
             wrong, so that record is set aside"
        ));
        if cursor.since > now {
            cursor.since_before_step = Some(std::mem::replace(&mut cursor.since, now));
        }
        // The wrong clock may have pruned the history that would say how far things had come.
        let strides = cursor.strode_from.iter().filter(|from| !is_from_a_wrong_clock(**from, now));
        let mut through = strides.copied().fold(cursor.since, Timestamp::max);
        // The stretch of misses that led to the wrong date claims slots that are still to come.
        let coming =
            cursor.timings().filter_map(|timing| timing.next_slot(now)).map(|slot| slot.at).min();
        let stretches =
            Filter { only_stretches: true, through: coming.or(Some(now)), ..Filter::job(job) };
        // One from before an edit stays: should this clock be the wrong one, nothing could write it again.
        let edited_at = cursor.since_before_step.unwrap_or(now).max(now);
        for stretch in self.txn.tx.runs(&stretches)?.iter().filter(|run| run.last_slot > edited_at)
        {
            through = through.max(before(stretch.due, TICK));
            self.txn.tx.delete_run(stretch.id)?;
        }
        if let Some(last) = self.last_recorded()? {
            through = through.max(last.due).max(last.last_slot);
        }
        cursor.entries.iter_mut().for_each(|entry| entry.through = through.min(now));
        cursor.seen = now;
        Ok(true)
    }
}
