//! When the daemon wakes a sleeping machine, and when it keeps the machine awake.
//!
//! The machine is woken `settle` before a start, so that the job is on time. The daemon keeps it
//! awake until the job's supervisor has exited.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::{Dispatcher, Tick};
use crate::model::cause::RunId;
use crate::model::clock::{Awake, after, before, between};
use crate::model::cursor::TICK;
use crate::model::error::CoreResult;
use crate::model::job::Job;
use crate::model::name::JobName;
use crate::ports::records::Pause;
use crate::ports::transaction::{Machine, look};
use crate::run::limits::ON_TIME;

/// The machine stays awake this long after the last need, for a follower or a notice.
const LINGER: Duration = Duration::from_secs(10);

/// When a waiting run needs the machine to be awake.
#[derive(Clone, Copy, Debug)]
pub(super) enum AwakeNeed {
    Now,
    At(Timestamp),
}

#[derive(Default)]
pub(super) struct Wakeups {
    /// This host's jobs that have `wake`.
    jobs: Vec<JobName>,
    runs: BTreeMap<RunId, AwakeNeed>,
    /// Whether anything needed the machine at the last look.
    was_needed: bool,
    lingers_until: Awake,
}

impl Wakeups {
    pub(super) fn set_jobs(&mut self, jobs: &[&Job]) {
        self.jobs = jobs.iter().filter(|job| job.wake).map(|job| job.name.clone()).collect();
    }

    pub(super) fn note(&mut self, needs: BTreeMap<RunId, Option<AwakeNeed>>) {
        for (run, need) in needs {
            match need {
                Some(need) => self.runs.insert(run, need),
                None => self.runs.remove(&run),
            };
        }
    }
}

/// The job's first start after `instant` that no pause skips.
fn next_start(job: &Job, mut instant: Timestamp, pauses: &[Pause]) -> Option<Timestamp> {
    loop {
        let slots = job.timings.iter().filter_map(|timing| timing.first_due_after(instant));
        let due = slots.map(|slot| slot.due).min()?;
        match pauses.iter().find(|pause| pause.covers(&job.name, due)) {
            Some(pause) => instant = before(pause.until?, TICK).max(due),
            None => return Some(due),
        }
    }
}

impl Dispatcher {
    pub(super) fn pauses_for_wakeups(&self, machine: &dyn Machine) -> CoreResult<Vec<Pause>> {
        if self.wakeups.jobs.is_empty() {
            return Ok(Vec::new());
        }
        look(machine, &self.file.policy, |txn| Ok(txn.tx.pauses()?))
    }

    /// Sets the tick's `wakeup` and `keeps_awake`.
    pub(super) fn plan_wakeups(&mut self, pauses: &[Pause], tick: &mut Tick) {
        let (now, awake, settle) =
            (self.last_seen.wall, self.last_seen.awake, self.file.policy.settle);
        self.wakeups.runs.retain(|run, _| self.waiting.get(*run).is_some());
        let (mut starts, mut is_needed) = (Vec::new(), false);
        for need in self.wakeups.runs.values() {
            match *need {
                AwakeNeed::Now => is_needed = true,
                // Its gate has opened, and it waits behind another run.
                AwakeNeed::At(start) if after(start, settle + ON_TIME) <= now => {}
                AwakeNeed::At(start) => starts.push(start),
            }
        }
        for job in self.wakeups.jobs.iter().filter_map(|name| self.file.job(name)) {
            // It is in the past while the machine settles.
            let unclaimed = self.jobs.get(&job.name).and_then(|standing| standing.next_due);
            let first = unclaimed.and_then(|due| next_start(job, before(due, TICK), pauses));
            starts.extend(first);
            if first.is_some_and(|first| first <= now) {
                starts.extend(next_start(job, now, pauses));
            }
        }
        is_needed |= starts.iter().any(|start| before(*start, settle) <= now);
        // The start itself counts too, because a person may close the lid in between.
        let wakeups = starts.iter().flat_map(|start| [before(*start, settle), *start]);
        tick.wakeup = wakeups.filter(|at| *at > now).min();
        if let Some(at) = tick.wakeup {
            tick.wake_by(awake + between(now, at));
        }

        if std::mem::replace(&mut self.wakeups.was_needed, is_needed) {
            self.wakeups.lingers_until = awake + LINGER;
        }
        tick.keeps_awake = is_needed || awake < self.wakeups.lingers_until;
        if let Some(start) = starts.iter().filter(|start| **start <= now).min() {
            tick.wake_by(awake + between(now, after(*start, settle + ON_TIME)).max(LINGER));
        }
        if tick.keeps_awake && !is_needed {
            tick.wake_by(self.wakeups.lingers_until);
        }
    }
}
