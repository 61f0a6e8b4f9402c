//! Going on after a clock that was days or years wrong.
//!
//! From the inside, a clock that was ahead looks the same as one that is behind now. So a slot that
//! started stays spent whenever that was, and only the word that a slot did not run is taken back.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{Agenda, Cursor, MOST_LISTED, Owed, TICK};
use crate::clock::{before, between};
use crate::duration::DAY;
use crate::records::Filter;
use crate::run::gates::is_from_a_wrong_clock;
use crate::run::{Outcome, Run};
use crate::schedule::Slot;
use crate::store::StoreResult;

/// Whether a row gave up its slot at a time that has not come yet, or before the slot had.
fn is_void(run: &Run, now: Timestamp) -> bool {
    run.started_at.is_none() && run.ended_at.is_some_and(|end| end > now || end < run.slot)
}

impl Agenda<'_, '_> {
    pub(super) fn rows_of(&mut self, slot: Slot) -> StoreResult<Vec<Run>> {
        self.turn.tx.runs(&Filter { only_scheduled: true, ..Filter::slot(self.job, slot.at) })
    }

    /// Says whether a slot is free to be claimed, and if so clears away its void rows.
    pub(super) fn vacate(&mut self, slot: Slot) -> StoreResult<bool> {
        let rows = self.rows_of(slot)?;
        if !rows.iter().all(|run| is_void(run, self.turn.now)) {
            return Ok(false);
        }
        // A stretch speaks for other slots too.
        for run in rows.iter().filter(|run| run.slots == 1) {
            self.turn.tx.delete_run(run.id)?;
        }
        Ok(true)
    }

    /// The row of the latest slot so far that has truly been seen to.
    fn last_recorded(&mut self) -> StoreResult<Option<Run>> {
        let now = self.turn.now;
        let so_far = Filter { only_scheduled: true, through: Some(now), ..Filter::job(self.job) };
        // One jump of the clock voids no more rows than a claim lists.
        let latest = Filter { latest: Some(MOST_LISTED as u32 + 2), ..so_far.clone() };
        match self.turn.tx.runs(&latest)?.into_iter().rfind(|run| !is_void(run, now)) {
            None => self.turn.tx.latest_run(Filter { only_started: true, ..so_far }),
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
        let now = self.turn.now;
        let Some(last) = self.last_recorded()? else { return Ok(None) };
        let recorded = last.due.max(last.last_slot).min(now);
        if cursor.entries.iter().all(|entry| entry.through >= recorded) {
            return Ok(None);
        }
        let mut holes = Vec::new();
        // On the way back from 1970 lie only slots from before the job had this schedule.
        if between(cursor.seen, now) <= 366 * DAY {
            let kept_from = before(now, self.turn.policy.keep);
            for (place, entry) in cursor.entries.iter_mut().enumerate() {
                entry.through = entry.through.max(kept_from.min(recorded));
                let Some(owed) = Owed::of(entry, recorded) else { continue };
                holes.extend(self.without_rows(&owed)?.into_iter().map(|slot| (slot, place)));
            }
        }
        cursor.entries.iter_mut().for_each(|entry| entry.through = entry.through.max(recorded));
        Ok(Some(holes))
    }

    fn without_rows(&mut self, owed: &Owed<'_>) -> StoreResult<Vec<Slot>> {
        let so_far =
            Filter { only_scheduled: true, through: Some(owed.last.at), ..Filter::job(self.job) };
        let rows = self.turn.tx.runs(&Filter { from: Some(owed.first.at), ..so_far.clone() })?;
        let listed: BTreeSet<_> = rows.iter().map(|run| run.slot).collect();
        let stretches = self.turn.tx.runs(&Filter { only_stretches: true, ..so_far })?;
        let has_row = |slot: &Slot| {
            listed.contains(&slot.at)
                || stretches.iter().any(|run| (run.slot..=run.last_slot).contains(&slot.at))
        };
        Ok(owed.slots().filter(|slot| !has_row(slot)).collect())
    }

    /// Sets aside what a wrong clock wrote, and goes back to the last slot that can be true.
    pub(super) fn mend_clock(&mut self, cursor: &mut Cursor) -> StoreResult<bool> {
        let now = self.turn.now;
        if !is_from_a_wrong_clock(cursor.seen, now) {
            return Ok(false);
        }
        let (ahead, job) = (cursor.seen.strftime("%Y-%m-%d"), self.job);
        self.news.push(format!(
            "{job} was last scheduled on {ahead}, which is in the future: the clock is or was \
             wrong, so that record is set aside"
        ));
        cursor.since = cursor.since.min(now);
        // The wrong clock may have pruned the history that would say how far things had come.
        let strides = cursor.strode_from.iter().filter(|from| !is_from_a_wrong_clock(**from, now));
        let mut through = strides.copied().fold(cursor.since, Timestamp::max);
        // The stretch of misses that led to the wrong date claims slots that are still to come.
        let coming =
            cursor.timings().filter_map(|timing| timing.next_slot(now)).map(|slot| slot.at).min();
        let missed = Filter {
            outcomes: vec![Outcome::Missed],
            through: coming.or(Some(now)),
            ..Filter::job(job)
        };
        if let Some(stretch) =
            self.turn.tx.latest_run(missed)?.filter(|run| run.slots > 1 && run.last_slot > now)
        {
            through = through.max(before(stretch.due, TICK));
            self.turn.tx.delete_run(stretch.id)?;
        }
        if let Some(last) = self.last_recorded()? {
            through = through.max(last.due).max(last.last_slot);
        }
        cursor.entries.iter_mut().for_each(|entry| entry.through = through.min(now));
        cursor.seen = now;
        Ok(true)
    }
}
