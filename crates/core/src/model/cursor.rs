//! How far the slots of a job have been accounted for.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde::Serialize;

use crate::model::clock::before;
use crate::model::job::CatchUp;
use crate::model::schedule::Slot;
use crate::model::schedule::Timing;

pub(crate) const TICK: Duration = Duration::from_micros(1);

/// A job's schedule as the daemon last loaded it. It is stored with the position, to separate
/// the slots that were owed before an edit from those that the edit would add.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    pub(crate) entries: Vec<Entry>,
    pub(crate) catch_up: CatchUp,
    /// When the job was first seen, or its schedule last edited: it has no slots before that.
    pub(crate) since: Timestamp,
    /// The latest time at which it moved.
    pub(crate) seen: Timestamp,
    /// Where it stood before its latest long strides, any of which a wrong clock may have caused.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) strode_from: Vec<Timestamp>,
    /// `since` as it was before the clock went back past it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) since_before_step: Option<Timestamp>,
    /// The first and last due time of its latest unbroken series of claims. They outlast pruning.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) claimed: Vec<(Timestamp, Timestamp)>,
    /// The hosts whose daemons have the job, each with the boot in which it last loaded it.
    pub(crate) boots: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) timing: Timing,
    /// Every slot due up to this instant has a row.
    pub(crate) through: Timestamp,
}

impl Entry {
    pub(crate) fn next(&self) -> Option<Slot> {
        self.timing.first_due_after(self.through)
    }

    /// The position in `moved`, the same schedule in another zone. A move is a clock change: no
    /// time of day runs twice, and none is lost.
    pub(crate) fn carry_over(&self, moved: &Timing, now: Timestamp) -> Timestamp {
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
    pub(crate) fn name_host(&mut self, host: &crate::model::name::HostName) {
        let boot = self.boots.remove("");
        self.boots.extend(boot.map(|boot| (host.to_string(), boot)));
    }

    pub fn next_due(&self) -> Option<Timestamp> {
        self.entries.iter().filter_map(Entry::next).map(|slot| slot.due).min()
    }

    /// The latest slot that has fallen due, if no daemon has given it a row.
    pub fn latest_unclaimed(&self, now: Timestamp) -> Option<Slot> {
        self.next_due().filter(|due| *due <= now)?;
        self.timings().filter_map(|timing| timing.last_due_by(now)).max_by_key(|slot| slot.due)
    }

    /// The schedules that the daemon is following.
    pub fn timings(&self) -> impl Iterator<Item = &Timing> {
        self.entries.iter().map(|entry| &entry.timing)
    }

    pub fn since(&self) -> Timestamp {
        self.since
    }
}
