//! What is due, worked out from how far each schedule has been accounted for. Sleep, power-off, a
//! clock step and a crash are then one case.

mod misses;
mod moves;
mod owed;
mod wrong_clock;

use std::collections::BTreeMap;

use jiff::Timestamp;

use self::owed::Owed;
use crate::model::cause::{Absence, Cause};
use crate::model::clock::{after, between, is_from_a_wrong_clock};
use crate::model::cursor::{Cursor, Entry};
use crate::model::duration::{DAY, MINUTE};
use crate::model::end::Report;
use crate::model::error::CoreResult;
use crate::model::error::StoreResult;
use crate::model::job::{CatchUp, Job};
use crate::model::name::JobName;
use crate::model::run::{Origin, Outcome, Run};
use crate::model::schedule::{Slot, Timing};
use crate::ports::transaction::{Identity, Transaction};
use crate::run::{ending, limits};

/// More missed slots than this become one row.
const MOST_LISTED: u64 = 12;

/// What the daemon keeps in mind of a job between claims.
#[derive(Clone, Copy, Debug)]
pub struct Standing {
    pub next_due: Option<Timestamp>,
    seen: Timestamp,
    /// Whether a newer jobs file has renamed the job. It then has no slots under this name.
    pub is_renamed: bool,
}

impl Standing {
    /// It is looked at again, because the rename may be undone.
    fn renamed(now: Timestamp) -> Self {
        Self { next_due: Some(after(now, MINUTE)), seen: Timestamp::MIN, is_renamed: true }
    }

    /// When the job's cursor last moved.
    pub fn seen(&self) -> Timestamp {
        self.seen
    }

    pub fn is_ahead_of(&self, stored: Option<&Cursor>) -> bool {
        stored.is_none_or(|cursor| cursor.seen < self.seen)
    }

    pub fn needs_claim(&self, now: Timestamp) -> bool {
        self.next_due.is_some_and(|due| due <= now) || is_from_a_wrong_clock(self.seen, now)
    }
}

fn boot_key(me: &Identity) -> String {
    if me.shares_store { me.host.to_string() } else { String::new() }
}

/// One job's agenda, in a turn that holds the job's lock.
pub struct Agenda<'a, 't> {
    pub txn: &'a mut Transaction<'t>,
    pub job: &'a JobName,
    pub absence: Absence,
    /// Gains a sentence for each thing that a person should hear of.
    pub news: &'a mut Vec<String>,
}

impl Agenda<'_, '_> {
    /// Takes in the job as it has just been loaded.
    pub fn adopt(&mut self, job: &Job, daemon_is_starting: bool) -> CoreResult<Standing> {
        let (now, me) = (self.txn.now, self.txn.me());
        let stored = self.txn.tx.cursor(self.job)?;
        if stored.is_none() && self.txn.tx.renamed_to(self.job)?.is_some() {
            return Ok(Standing::renamed(now));
        }
        let mut cursor = stored.clone().unwrap_or(Cursor {
            entries: Vec::new(),
            catch_up: job.catch_up,
            since: now,
            seen: now,
            strode_from: Vec::new(),
            since_before_step: None,
            claimed: Vec::new(),
            boots: BTreeMap::new(),
        });
        cursor.catch_up = job.catch_up;
        self.mend_clock(&mut cursor)?;
        if !cursor.timings().eq(&job.timings) {
            self.claim_owed(&mut cursor)?;
            self.edit(&mut cursor, job, daemon_is_starting)?;
        }
        let last_boot = cursor.boots.insert(boot_key(me), me.process.boot.clone());
        let has_booted = daemon_is_starting && last_boot.as_ref() != Some(&me.process.boot);
        if has_booted && job.timings.iter().any(|timing| timing.schedule().is_reboot()) {
            let slot = Slot { at: now, due: now };
            let local_slot = job.zone().civil(now);
            self.txn.save(&mut Run::pending(
                job.name.clone(),
                Origin::Reboot,
                slot,
                local_slot,
                me.host.clone(),
            ))?;
        }
        if stored.as_ref() != Some(&cursor) {
            self.txn.tx.set_cursor(self.job, Some(&cursor))?;
        }
        Ok(cursor.standing())
    }

    /// Notes that this host's file no longer has the job. Should it come back, it has no past.
    pub fn forget(&mut self) -> StoreResult<()> {
        let Some(mut cursor) = self.txn.tx.cursor(self.job)? else { return Ok(()) };
        let was_here = cursor.boots.remove(&boot_key(self.txn.me())).is_some();
        match cursor.boots.is_empty() || !self.txn.me().shares_store {
            true => self.txn.tx.set_cursor(self.job, None),
            false if was_here => self.txn.tx.set_cursor(self.job, Some(&cursor)),
            false => Ok(()),
        }
    }

    /// Gives every slot that has fallen due its row.
    pub fn claim(&mut self) -> CoreResult<Standing> {
        let Some(mut cursor) = self.txn.tx.cursor(self.job)? else {
            return Ok(match self.txn.tx.renamed_to(self.job)? {
                Some(_) => Standing::renamed(self.txn.now),
                None => Standing { next_due: None, seen: self.txn.now, is_renamed: false },
            });
        };
        if self.mend_clock(&mut cursor)? | self.claim_owed(&mut cursor)? {
            self.txn.tx.set_cursor(self.job, Some(&cursor))?;
        }
        Ok(cursor.standing())
    }

    /// Swaps in edited schedules, once the old ones are accounted for up to now.
    fn edit(&mut self, cursor: &mut Cursor, job: &Job, daemon_is_starting: bool) -> CoreResult<()> {
        let now = self.txn.now;
        let old = std::mem::take(&mut cursor.entries);
        for timing in &job.timings {
            let same = old.iter().find(|entry| entry.timing.schedule() == timing.schedule());
            let through = match same {
                Some(old) if old.timing.zone() != timing.zone() && timing.schedule().is_fixed() => {
                    // Another schedule with the same slot, or an earlier place, may have run it.
                    let mut old = old.clone();
                    if let Some(next) = old.next()
                        && self.rows_of(next)?.iter().any(|run| run.due <= old.through.max(now))
                    {
                        old.through = next.due;
                    }
                    old.carry_over(timing, now)
                }
                // After a move west, a slot that has run in the old zone has no row here. It stays
                // accounted for when its minute changes.
                Some(old) if old.through > now => {
                    let last = old.timing.last_due_by(old.through);
                    let moved = last.and_then(|last| timing.last_slot_by(last.at));
                    moved.map_or(old.through, |slot| slot.due.max(old.through))
                }
                Some(_) => now,
                None => {
                    self.claim_bygone(cursor.catch_up, timing, daemon_is_starting)?;
                    cursor.seen.max(now)
                }
            };
            // A window that is open keeps its run, even if its new minute has just gone by.
            let open = same.and_then(Entry::next).filter(|slot| slot.at <= now);
            if let Some(slot) = open
                .filter(|slot| timing.last_due_by(through).is_some_and(|moved| moved.at == slot.at))
            {
                self.offer(cursor.catch_up, Slot { due: now, ..slot }, timing)?;
            }
            let mut entry = Entry { timing: timing.clone(), through };
            let known = old.iter().map(|old| &old.timing).chain(&job.timings);
            self.pass_repeats(&mut entry, known, cursor.seen.max(now))?;
            cursor.entries.push(entry);
        }
        if !cursor.timings().all(|new| old.iter().any(|old| old.timing.has_the_slots_of(new))) {
            // The new schedule has slots in those times that were never claimed.
            cursor.claimed.clear();
        }
        cursor.since = now;
        cursor.seen = cursor.seen.max(now);
        Ok(())
    }

    /// Says whether the cursor moved.
    fn claim_owed(&mut self, cursor: &mut Cursor) -> CoreResult<bool> {
        let now = self.txn.now;
        let is_a_stride = between(cursor.seen, now) > 2 * DAY;
        let passed = if is_a_stride { self.pass_recorded(cursor)? } else { None };
        let owed: Vec<Owed<'_>> =
            cursor.entries.iter().filter_map(|entry| Owed::of(entry, now)).collect();
        let newest = owed.iter().max_by_key(|owed| (owed.last.due, owed.last.at));
        if newest.is_none() && passed.is_none() {
            return Ok(false);
        }
        let mut missed: Vec<_> = passed
            .iter()
            .flatten()
            .map(|(slot, entry)| Owed::one(*slot, &cursor.entries[*entry]))
            .collect();
        missed.extend(owed.iter().filter_map(|owed| owed.without(newest?.last)));
        self.record_pruned(cursor, &missed)?;
        self.record_replaced(missed)?;
        if let Some(&Owed { last: slot, timing, .. }) = newest {
            if self.was_pruned(cursor, slot)? {
                self.miss(self.pending(Origin::Schedule, slot, timing), Cause::SlotPruned)?;
            } else {
                self.offer(cursor.catch_up, slot, timing)?;
            }
            cursor.note_claim(slot.due);
        }
        cursor.entries.iter_mut().for_each(|entry| entry.through = entry.through.max(now));
        if is_a_stride {
            cursor.strode_from.insert(0, cursor.seen);
            cursor.strode_from.truncate(4);
        }
        cursor.seen = cursor.seen.max(now);
        Ok(true)
    }

    fn pending(&self, origin: Origin, slot: Slot, timing: &Timing) -> Run {
        let local_slot = timing.zone().civil(slot.at);
        Run::pending(self.job.clone(), origin, slot, local_slot, self.txn.me().host.clone())
    }

    /// Claims the newest slot, which takes the place of any older one that has not started.
    fn offer(&mut self, catch_up: CatchUp, slot: Slot, timing: &Timing) -> CoreResult<()> {
        if !self.vacate(slot)? {
            return Ok(());
        }
        let (now, absence) = (self.txn.now, self.absence);
        let late = between(slot.due, now);
        let is_late = late > limits::ON_TIME;
        let mut run =
            self.pending(if is_late { Origin::CatchUp } else { Origin::Schedule }, slot, timing);
        for mut older in self.txn.tx.open_runs(Some(self.job))? {
            if older.outcome == Outcome::Pending && older.origin.is_scheduled() {
                run.ticket = run.ticket.or(older.ticket);
                let cause = Cause::Replaced(match &older.cause {
                    Some(Cause::Waits(wait)) => Some(wait.clone()),
                    _ => None,
                });
                ending::record(self.txn, &mut older, &Report::unstarted(Outcome::Missed, cause))?;
                self.news.push(older.sentence());
            }
        }
        if let Some(late) = limits::too_late(catch_up, late) {
            return Ok(self.miss_or_skip(run, timing, Cause::TooLate(late, Some(absence)))?);
        }
        if is_late {
            run.note_cause(now, &Cause::CaughtUp { late, absence });
        }
        Ok(self.txn.save(&mut run)?)
    }
}

impl Cursor {
    fn standing(&self) -> Standing {
        Standing { next_due: self.next_due(), seen: self.seen, is_renamed: false }
    }
}
