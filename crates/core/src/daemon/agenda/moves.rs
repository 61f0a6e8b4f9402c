//! After a move west the same times of day come again, and an edit must not bring back their slots.

use std::time::Duration;

use jiff::Timestamp;

use super::Agenda;
use crate::model::clock::before;
use crate::model::cursor::Entry;
use crate::model::error::StoreResult;
use crate::model::run::Run;
use crate::model::schedule::Timing;
use crate::ports::records::Filter;

/// From UTC+14 to UTC-12.
const LONGEST_MOVE: Duration = Duration::from_hours(26);

impl Agenda<'_, '_> {
    /// Moves an edited entry past each of its times of day that the job had in another zone by
    /// `seen`. `known` are the job's schedules, before and after the edit.
    pub(super) fn pass_repeats<'a>(
        &mut self,
        entry: &mut Entry,
        known: impl Iterator<Item = &'a Timing> + Clone,
        seen: Timestamp,
    ) -> StoreResult<()> {
        let (timing, zone) = (&entry.timing, entry.timing.zone());
        let moves = timing.schedule().is_fixed() && zone == timing.job_zone();
        let Some(next) = entry.next().filter(|_| moves) else { return Ok(()) };
        let rows = self.txn.tx.runs(&Filter {
            only_scheduled: true,
            from: Some(before(next.at, LONGEST_MOVE)),
            through: Some(seen),
            ..Filter::job(self.job)
        })?;
        let is_from_before_a_move = |run: &&Run| {
            // A schedule that names a zone of its own has not moved.
            let mut staying = known.clone().filter(|it| it.zone() != it.job_zone());
            zone.civil(run.slot) != run.local_slot
                && !staying.any(|it| it.last_slot_by(run.slot).is_some_and(|it| it.at == run.slot))
        };
        let repeats = rows.iter().filter(is_from_before_a_move).filter_map(|run| {
            let here = zone.first_instant(run.local_slot);
            timing.last_slot_by(here).filter(|slot| slot.at == here)
        });
        entry.through = repeats.map(|slot| slot.due).fold(entry.through, Timestamp::max);
        Ok(())
    }
}
