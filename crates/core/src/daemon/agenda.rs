//! What is due, worked out from how far each schedule has been accounted for. Sleep, power-off, a
//! clock step and a crash are then one case.

mod misses;
mod owed;
mod wrong_clock;

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::owed::Owed;
use crate::clock::{before, between, is_from_a_wrong_clock};
use crate::duration::DAY;
use crate::job::{CatchUp, Job};
use crate::name::JobName;
use crate::quota::QuotaResult;
use crate::run::end::Report;
use crate::run::{Absence, Cause, Origin, Outcome, Run, ending, limits};
use crate::schedule::{Slot, Timing};
use crate::store::StoreResult;
use crate::turn::{Identity, Turn};

/// More missed slots than this become one row.
const MOST_LISTED: u64 = 12;
const TICK: Duration = Duration::from_micros(1);

/// A job's schedule as the daemon last loaded it. Keeping it beside the position is what tells
/// the slots that were owed before an edit from those that the edit would invent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    entries: Vec<Entry>,
    catch_up: CatchUp,
    /// When the job was first seen, or its schedule last edited: it has no slots before that.
    since: Timestamp,
    /// The latest time at which it moved.
    seen: Timestamp,
    /// Where it stood before its latest long strides, any of which a wrong clock may have caused.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    strode_from: Vec<Timestamp>,
    /// `since` as it was before the clock went back past it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    since_before_step: Option<Timestamp>,
    /// The first and last due time of its latest unbroken series of claims. They outlast pruning.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    claimed: Vec<(Timestamp, Timestamp)>,
    /// The hosts whose daemons have the job, each with the boot in which it last loaded it.
    boots: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Entry {
    timing: Timing,
    /// Every slot due up to this instant has a row.
    through: Timestamp,
}

impl Entry {
    fn next(&self) -> Option<Slot> {
        self.timing.first_due_after(self.through)
    }

    /// The position in `moved`, the same schedule in another zone. A move is a clock change: no
    /// time of day runs twice, and none is lost.
    fn carry_over(&self, moved: &Timing, now: Timestamp) -> Timestamp {
        let there = |instant| moved.zone().first_instant(self.timing.zone().civil(instant));
        let through = self.through.max(now);
        // Slots are matched, not due times, because jitter is drawn afresh in each zone.
        let last = self.timing.last_due_by(through).and_then(|it| moved.last_slot_by(there(it.at)));
        let next = self.next().map_or(Timestamp::MAX, |slot| before(there(slot.at), TICK));
        there(through).min(next).max(last.map_or(Timestamp::MIN, |slot| slot.due))
    }
}

impl Cursor {
    /// For the cursor of a store that had one host, and is now shared.
    pub(crate) fn name_host(&mut self, host: &crate::name::HostName) {
        let boot = self.boots.remove("");
        self.boots.extend(boot.map(|boot| (host.to_string(), boot)));
    }

    pub fn next_due(&self) -> Option<Timestamp> {
        self.entries.iter().filter_map(Entry::next).map(|slot| slot.due).min()
    }

    /// The schedules that the daemon is following.
    pub fn timings(&self) -> impl Iterator<Item = &Timing> {
        self.entries.iter().map(|entry| &entry.timing)
    }

    pub fn since(&self) -> Timestamp {
        self.since
    }

    fn standing(&self) -> Standing {
        Standing { next_due: self.next_due(), seen: self.seen }
    }
}

/// What the daemon keeps in mind of a job between claims.
#[derive(Clone, Copy, Debug)]
pub struct Standing {
    pub next_due: Option<Timestamp>,
    seen: Timestamp,
}

impl Standing {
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
    pub turn: &'a mut Turn<'t>,
    pub job: &'a JobName,
    pub absence: Absence,
    /// Gains a sentence for each thing that a person should hear of.
    pub news: &'a mut Vec<String>,
}

impl Agenda<'_, '_> {
    /// Takes in the job as it has just been loaded.
    pub fn adopt(&mut self, job: &Job, daemon_is_starting: bool) -> QuotaResult<Standing> {
        let (now, me) = (self.turn.now, self.turn.me());
        let stored = self.turn.tx.cursor(self.job)?;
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
            self.turn.save(&mut Run::pending(
                job.name.clone(),
                Origin::Reboot,
                slot,
                local_slot,
                me.host.clone(),
            ))?;
        }
        if stored.as_ref() != Some(&cursor) {
            self.turn.tx.set_cursor(self.job, Some(&cursor))?;
        }
        Ok(cursor.standing())
    }

    /// Notes that this host's file no longer has the job. Should it come back, it has no past.
    pub fn forget(&mut self) -> StoreResult<()> {
        let Some(mut cursor) = self.turn.tx.cursor(self.job)? else { return Ok(()) };
        let was_here = cursor.boots.remove(&boot_key(self.turn.me())).is_some();
        match cursor.boots.is_empty() || !self.turn.me().shares_store {
            true => self.turn.tx.set_cursor(self.job, None),
            false if was_here => self.turn.tx.set_cursor(self.job, Some(&cursor)),
            false => Ok(()),
        }
    }

    /// Gives every slot that has fallen due its row.
    pub fn claim(&mut self) -> QuotaResult<Standing> {
        let Some(mut cursor) = self.turn.tx.cursor(self.job)? else {
            return Ok(Standing { next_due: None, seen: self.turn.now });
        };
        if self.mend_clock(&mut cursor)? | self.claim_owed(&mut cursor)? {
            self.turn.tx.set_cursor(self.job, Some(&cursor))?;
        }
        Ok(cursor.standing())
    }

    /// Swaps in edited schedules, once the old ones are accounted for up to now.
    fn edit(
        &mut self,
        cursor: &mut Cursor,
        job: &Job,
        daemon_is_starting: bool,
    ) -> QuotaResult<()> {
        let now = self.turn.now;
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
                Some(old) => old.through.max(now),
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
            cursor.entries.push(Entry { timing: timing.clone(), through });
        }
        // The new schedule has slots in those times that were never claimed.
        cursor.claimed.clear();
        cursor.since = now;
        cursor.seen = cursor.seen.max(now);
        Ok(())
    }

    /// Says whether the cursor moved.
    fn claim_owed(&mut self, cursor: &mut Cursor) -> QuotaResult<bool> {
        let now = self.turn.now;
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
        Run::pending(self.job.clone(), origin, slot, local_slot, self.turn.me().host.clone())
    }

    /// Claims the newest slot, which takes the place of any older one that has not started.
    fn offer(&mut self, catch_up: CatchUp, slot: Slot, timing: &Timing) -> QuotaResult<()> {
        if !self.vacate(slot)? {
            return Ok(());
        }
        let (now, absence) = (self.turn.now, self.absence);
        let late = between(slot.due, now);
        let is_late = late > limits::ON_TIME;
        let mut run =
            self.pending(if is_late { Origin::CatchUp } else { Origin::Schedule }, slot, timing);
        for mut older in self.turn.tx.open_runs(Some(self.job))? {
            if older.outcome == Outcome::Pending && older.origin.is_scheduled() {
                run.ticket = run.ticket.or(older.ticket);
                let cause = Cause::Replaced(match &older.cause {
                    Some(Cause::Waits(wait)) => Some(wait.clone()),
                    _ => None,
                });
                ending::record(self.turn, &mut older, &Report::unstarted(Outcome::Missed, cause))?;
                self.news.push(older.sentence());
            }
        }
        if let Some(late) = limits::too_late(catch_up, late) {
            return Ok(self.miss_or_skip(run, timing, Cause::TooLate(late, Some(absence)))?);
        }
        if is_late {
            run.note_cause(now, &Cause::CaughtUp { late, absence });
        }
        Ok(self.turn.save(&mut run)?)
    }
}
