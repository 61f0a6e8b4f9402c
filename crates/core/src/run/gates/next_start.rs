//! When a job's schedule next starts it, by the gates whose later answers are known now.
//!
//! It allows for pauses, `once_per`, quiet hours, skip dates, holds, allowances, the quota that has
//! been used and the cards that are booked. What other jobs do until then, in a pool or a quota, takes
//! a plan to tell.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::agent::agent_wait;
use super::forecast::{Prediction, predict, run_for};
use super::times;
use crate::model::agent::AgentName;
use crate::model::cause::{Shortage, Wait};
use crate::model::clock::{between, just_before};
use crate::model::error::{CoreError, CoreResult};
use crate::model::job::Job;
use crate::model::progress::Progress;
use crate::model::schedule::Slot;
use crate::ports::records::Pause;
use crate::ports::transaction::Transaction;
use crate::quota::{Lack, LaterRoom};
use crate::run::{control, limits};

/// Each try passes a whole pause, period or hold, so only a quota that is booked for years needs more.
const MOST_TRIES: usize = 1000;

/// Answers for any number of jobs in one transaction.
pub struct NextStarts<'a> {
    pauses: &'a [Pause],
    room: LaterRoom,
    agents_open_at: BTreeMap<AgentName, Option<Timestamp>>,
}

impl<'a> NextStarts<'a> {
    pub fn new(pauses: &'a [Pause]) -> Self {
        Self { pauses, room: LaterRoom::default(), agents_open_at: BTreeMap::new() }
    }

    /// `None` if no slot of `job` will start.
    pub fn of(&mut self, txn: &mut Transaction<'_>, job: &Job) -> CoreResult<Option<Timestamp>> {
        let mut passed = txn.now;
        for _ in 0..MOST_TRIES {
            let slots = job.timings.iter().filter_map(|timing| timing.first_due_after(passed));
            let Some(slot) = slots.min_by_key(|slot| slot.due) else { break };
            match self.predict(txn, job, slot)? {
                Prediction::Starts(start) => return Ok(Some(start)),
                Prediction::SkippedUntil(until) if until == Timestamp::MAX => break,
                Prediction::SkippedUntil(until) => passed = just_before(until).max(slot.due),
            }
        }
        Ok(None)
    }

    /// Whether a slot that has passed would start, if a daemon caught it up now.
    pub fn would_start(txn: &mut Transaction<'_>, job: &Job, slot: Slot) -> CoreResult<bool> {
        let pauses = control::pauses_of(txn, &job.name)?;
        Ok(matches!(NextStarts::new(&pauses).predict(txn, job, slot)?, Prediction::Starts(_)))
    }

    fn predict(
        &mut self,
        txn: &mut Transaction<'_>,
        job: &Job,
        slot: Slot,
    ) -> CoreResult<Prediction> {
        let own = self.pauses.iter().filter(|pause| pause.is_of(&job.name));
        let mut start = match predict(txn, job, &mut Some(own.cloned().collect()), slot)? {
            Prediction::Starts(start) => start,
            skipped => return Ok(skipped),
        };
        let (mut run, mut progress) = (run_for(txn, job, slot), Progress::default());
        run.not_before = start;
        while let Some(lack) = self.lack(txn, job, start)? {
            let wait = Wait::Quota(Shortage { quota: None, message: String::new() });
            let may_wait =
                |until| limits::limit((job, &run, &progress), start, wait, Some(until)).is_ok();
            let opens_at = match lack {
                Lack::WaitsUntil(until) if may_wait(until) => until,
                Lack::WaitsUntil(until) | Lack::SkippedUntil(until) => {
                    return Ok(Prediction::SkippedUntil(last_due_by(job, until)));
                }
            };
            progress.queued += between(start, opens_at);
            start = job.quiet_hours.ends(opens_at, job.zone()).unwrap_or(opens_at);
        }
        Ok(match times::skip_date(job, start) {
            Some(_) => Prediction::SkippedUntil(slot.due),
            None => Prediction::Starts(start),
        })
    }

    /// What the gates of the agent, the quotas and the cards will say `at` that time.
    fn lack(
        &mut self,
        txn: &mut Transaction<'_>,
        job: &Job,
        at: Timestamp,
    ) -> CoreResult<Option<Lack>> {
        if let Some(name) = job.agent.as_ref().map(|agent| &agent.name) {
            if !self.agents_open_at.contains_key(name) {
                let opens_at = agent_wait(txn, name, false)?.map(|wait| wait.until);
                self.agents_open_at.insert(name.clone(), opens_at);
            }
            if let Some(opens_at) = self.agents_open_at[name].filter(|opens_at| *opens_at > at) {
                return Ok(Some(Lack::WaitsUntil(opens_at)));
            }
        }
        let quotas = &txn.policy.quotas;
        let lack = match self.room.lack(txn.tx, quotas, &job.quota, at) {
            Ok(None) => self.room.lack_of_cards(txn.tx, quotas, &job.cards, at),
            lack => lack,
        };
        match lack {
            // The run itself reports a charge that is wrongly written.
            Err(CoreError::Input(_)) => Ok(None),
            lack => lack,
        }
    }
}

/// Of the slots before room comes, the last has the shortest wait, and quiet hours may put it off
/// until there is room. So it is the next one worth asking about.
fn last_due_by(job: &Job, opens_at: Timestamp) -> Timestamp {
    if opens_at == Timestamp::MAX {
        return opens_at;
    }
    let slots = job.timings.iter().filter_map(|timing| timing.last_due_by(opens_at));
    slots.map(|slot| slot.due).max().unwrap_or(opens_at)
}
