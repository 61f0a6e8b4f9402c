//! The runs that a daemon holds, in memory, and what makes it look at each again. A look at one
//! costs the same however many wait.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use crate::model::cause::{Reason, RunId};
use crate::model::clock::Awake;
use crate::model::name::{JobName, PoolName, QuotaRef};
use crate::model::queue::RequestId;

/// Runs that wait for the same thing. Until the first can go on, the others cannot.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Line {
    /// Late runs, which have yet to meet their first gate, one in each `catch_up_gap`.
    Late,
    CatchUpGap,
    FullWake,
    Mains,
    /// The runs of a job's schedules, which may go before those in its other lines.
    Slots(JobName),
    Job(JobName),
    /// A job's queued runs. It comes before the pools, so that the next keeps its place in one.
    Queue(JobName),
    Pause(JobName),
    Pool(PoolName),
    /// With the cost of each.
    Quota(QuotaRef, u64),
    Cards(JobName),
    /// Runs that leave a quota to jobs of higher priority.
    Priority(JobName),
}

impl Line {
    /// The same for all the lines whose runs a start can turn away.
    pub fn resource(&self) -> Self {
        match self {
            Self::Quota(quota, _) => Self::Quota(quota.clone(), 0),
            line => line.clone(),
        }
    }
}

/// Where a run waits.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Place {
    /// With its rank there. Equal ranks go by id.
    pub line: Option<(Line, i64)>,
    /// When to look at it, whatever happens in its line.
    pub timer: Option<Awake>,
    /// The run of its own job that it waits behind.
    pub blocker: Option<RunId>,
    /// For a job with `wake`, when its quota or pause lets it start.
    pub opens_at: Option<Timestamp>,
}

#[derive(Debug)]
pub struct Entry {
    pub job: JobName,
    pub request: Option<RequestId>,
    /// Its `due`, in microseconds.
    pub rank: i64,
    /// What it has waited for since `since`. That time is not in its row yet.
    pub reason: Option<Reason>,
    pub since: Awake,
    /// Since when it has waited for the network, if it does.
    pub probing_since: Option<Awake>,
    /// Whether it has met the gates since it fell due.
    pub is_at_the_gates: bool,
    /// How long the machine has slept since it was last looked at.
    pub slept: Option<Duration>,
    /// When a supervisor was last started for it, and how many have been.
    pub dispatched: Option<(Awake, u32)>,
    /// How many of those are still there.
    pub supervisors: u32,
    place: Place,
    /// Its rank among those that are to be looked at.
    due: Option<u64>,
}

impl Entry {
    pub fn place(&self) -> &Place {
        &self.place
    }
}

#[derive(Default)]
pub struct WaitList {
    entries: BTreeMap<RunId, Entry>,
    lines: BTreeMap<Line, BTreeSet<(i64, RunId)>>,
    timers: BTreeSet<(Awake, RunId)>,
    /// Those that are to be looked at, in the order in which they came to be.
    due: BTreeMap<u64, RunId>,
    last_due: u64,
}

impl WaitList {
    pub fn get(&self, id: RunId) -> Option<&Entry> {
        self.entries.get(&id)
    }

    pub fn get_mut(&mut self, id: RunId) -> Option<&mut Entry> {
        self.entries.get_mut(&id)
    }

    pub fn ids(&self) -> Vec<RunId> {
        self.entries.keys().copied().collect()
    }

    /// Has a run looked at soon, and adds it if it is new.
    pub fn add(&mut self, id: RunId, job: &JobName, request: Option<RequestId>, now: Awake) {
        self.entries.entry(id).or_insert_with(|| Entry {
            job: job.clone(),
            request,
            rank: 0,
            reason: None,
            since: now,
            probing_since: None,
            is_at_the_gates: false,
            slept: None,
            dispatched: None,
            supervisors: 0,
            place: Place::default(),
            due: None,
        });
        self.make_due(id);
    }

    pub fn make_due(&mut self, id: RunId) {
        if let Some(entry) = self.entries.get_mut(&id).filter(|entry| entry.due.is_none()) {
            self.last_due += 1;
            self.due.insert(*entry.due.insert(self.last_due), id);
        }
    }

    /// Makes due the runs whose timers have run out, and says when the next does.
    pub fn ring_timers(&mut self, now: Awake) -> Option<Awake> {
        while let Some((_, id)) = self.timers.first().copied().filter(|(at, _)| *at <= now) {
            self.timers.pop_first();
            self.make_due(id);
        }
        self.timers.first().map(|(at, _)| *at)
    }

    pub fn due(&self) -> impl Iterator<Item = RunId> {
        self.due.values().copied()
    }

    /// The first run of each line.
    pub fn heads(&self) -> impl Iterator<Item = (&Line, RunId)> {
        self.lines.iter().filter_map(|(line, members)| Some((line, members.first()?.1)))
    }

    pub fn first_in(&self, line: &Line) -> Option<(i64, RunId)> {
        self.lines.get(line)?.first().copied()
    }

    /// Puts a run that has just been looked at in its place.
    pub fn put(&mut self, id: RunId, place: Place) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        entry.due.take().inspect(|rank| _ = self.due.remove(rank));
        let old = std::mem::replace(&mut entry.place, place.clone());
        old.timer.inspect(|at| _ = self.timers.remove(&(*at, id)));
        if let Some((line, rank)) = old.line
            && let Some(members) = self.lines.get_mut(&line)
            && members.remove(&(rank, id))
            && members.is_empty()
        {
            self.lines.remove(&line);
        }
        self.timers.extend(place.timer.map(|at| (at, id)));
        if let Some((line, rank)) = place.line {
            self.lines.entry(line).or_default().insert((rank, id));
        }
    }

    pub fn remove(&mut self, id: RunId) {
        self.put(id, Place::default());
        self.entries.remove(&id);
    }
}
