//! The rows of slots that went by while the daemon was away.

use jiff::Timestamp;

use super::{Agenda, MOST_LISTED, Owed};
use crate::model::clock::between;

use crate::model::cause::Cause;
use crate::model::end::Report;
use crate::model::error::CoreResult;
use crate::model::error::StoreResult;
use crate::model::job::CatchUp;
use crate::model::run::{Origin, Outcome, Run};
use crate::model::schedule::{Slot, Timing};
use crate::ports::records::Pause;
use crate::run::{control, gates};

impl Agenda<'_, '_> {
    pub(super) fn miss(&mut self, mut run: Run, cause: Cause) -> StoreResult<()> {
        self.txn.close(&mut run, &Report::unstarted(Outcome::Missed, cause))?;
        self.news.push(run.sentence());
        Ok(())
    }

    fn skip(&mut self, mut run: Run, pause: &Pause, timing: &Timing) -> StoreResult<()> {
        let cause = gates::pause_cause(pause, timing.job_zone(), self.txn.now);
        self.txn.close(&mut run, &Report::unstarted(Outcome::Skipped, cause))
    }

    /// Ends a slot that is too late to start. In a pause it would not have started anyway.
    pub(super) fn miss_or_skip(
        &mut self,
        run: Run,
        timing: &Timing,
        cause: Cause,
    ) -> StoreResult<()> {
        match control::pauses_of(self.txn, self.job)?.iter().find(|pause| pause.contains(run.due)) {
            Some(pause) => self.skip(run, pause, timing),
            None => self.miss(run, cause),
        }
    }

    /// Gives rows to slots that a newer one has replaced: skipped in a pause, and missed otherwise.
    pub(super) fn record_replaced(&mut self, mut left: Vec<Owed<'_>>) -> StoreResult<()> {
        if left.is_empty() {
            return Ok(());
        }
        for pause in control::pauses_of(self.txn, self.job)? {
            let (since, until) = (pause.since, pause.until.unwrap_or(Timestamp::MAX));
            let part =
                |from, until| left.iter().filter_map(move |owed| owed.due_within(from, until));
            let paused: Vec<_> = part(since, until).collect();
            if paused.is_empty() {
                continue;
            }
            for (run, timing) in self.rows_for(&paused)? {
                self.skip(run, &pause, timing)?;
            }
            left = part(Timestamp::MIN, since).chain(part(until, Timestamp::MAX)).collect();
        }
        for (run, _) in self.rows_for(&left)? {
            let (slots, span) = (run.slots, between(run.slot, run.last_slot));
            self.miss(run, Cause::Passed { slots, span, absence: self.absence })?;
        }
        Ok(())
    }

    /// A new row for each slot that has none, or one row for all if there are many.
    fn rows_for<'a>(&mut self, owed: &[Owed<'a>]) -> StoreResult<Vec<(Run, &'a Timing)>> {
        let count = owed.iter().map(|owed| owed.count).sum::<u64>();
        let (first, last) =
            (owed.iter().min_by_key(|owed| owed.first), owed.iter().map(|owed| owed.last).max());
        if let (true, Some(first), Some(last)) = (count > MOST_LISTED, first, last) {
            let run = self.pending(Origin::Schedule, first.first, first.timing);
            return Ok(vec![(Run { slots: count, last_slot: last.at, ..run }, first.timing)]);
        }
        let mut slots: Vec<(Slot, _)> =
            owed.iter().flat_map(|owed| owed.slots().map(|slot| (slot, owed.timing))).collect();
        slots.sort_by_key(|(slot, _)| *slot);
        slots.dedup_by_key(|(slot, _)| slot.at);
        let mut rows = Vec::new();
        for (slot, timing) in slots {
            if self.vacate(slot)? {
                rows.push((self.pending(Origin::Schedule, slot, timing), timing));
            }
        }
        Ok(rows)
    }

    /// Accounts for a new schedule that has no slot left, such as one date that has passed. It is
    /// caught up only if it can have been written in time, while no daemon was there to read it.
    pub(super) fn claim_bygone(
        &mut self,
        catch_up: CatchUp,
        timing: &Timing,
        daemon_is_starting: bool,
    ) -> CoreResult<()> {
        let now = self.txn.now;
        let Some(slot) = timing.last_due_by(now).filter(|_| timing.first_due_after(now).is_none())
        else {
            return Ok(());
        };
        if !self.rows_of(slot)?.is_empty() {
            return Ok(());
        }
        let me = self.txn.me();
        let events = self.txn.tx.events(Timestamp::MIN)?;
        let last_event = events.iter().rfind(|event| !me.shares_store || event.host == me.host);
        if daemon_is_starting && last_event.is_some_and(|event| event.ended_at < slot.due) {
            return self.offer(catch_up, slot, timing);
        }
        Ok(self.miss(self.pending(Origin::Schedule, slot, timing), Cause::PassedWhenRead)?)
    }
}
