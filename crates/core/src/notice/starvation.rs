//! A job that a quota has kept from starting for three slots and over a day.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use crate::model::cause::Reason;
use crate::model::clock::{before, between};
use crate::model::duration::{DAY, rough};
use crate::model::error::StoreResult;
use crate::model::name::JobName;
use crate::model::notice::{Kind, Notice};
use crate::model::run::Run;
use crate::ports::records::Filter;
use crate::ports::transaction::Transaction;

const FEWEST_SLOTS: usize = 3;
/// How many runs are read on each side of the day's edge.
const READ: u32 = 2000;

pub struct Starvation {
    /// From the first refused slot that was read to the latest refusal.
    lasted: Duration,
}

impl Starvation {
    pub fn sentence(&self, last: &Run) -> String {
        let (job, lasted) = (&last.job, rough(self.lasted));
        format!("{job} has found no room in its quota for {lasted}: {}", last.detail)
    }
}

/// A queued run is no slot, and has a report of its own.
fn was_refused(run: &Run) -> bool {
    !run.is_open()
        && run.queued.is_none()
        && run.started_at.is_none()
        && run.reason == Some(Reason::Quota)
}

/// Judges a job by `last`, its latest run that has ended. A start or an `ack` begins the count again.
pub fn of(txn: &mut Transaction<'_>, last: &Run) -> StoreResult<Option<Starvation>> {
    let Some(end) = last.ended_at.filter(|_| was_refused(last) && last.acked_at.is_none()) else {
        return Ok(None);
    };
    let edge = before(end, DAY);
    let last_day = Filter { from: Some(edge), ..Filter::job(&last.job) };
    if txn.tx.latest_run(Filter { only_started: true, ..last_day.clone() })?.is_some() {
        return Ok(None);
    }
    let earlier = Filter { through: Some(edge), ..Filter::job(&last.job) };
    let mut runs = txn.tx.runs(&Filter { latest: Some(READ), ..earlier })?;
    runs.extend(txn.tx.runs(&Filter { latest: Some(READ), ..last_day })?);
    let since_start = runs.iter().rev().take_while(|run| run.started_at.or(run.acked_at).is_none());
    let slots: BTreeSet<Timestamp> =
        since_start.filter(|run| was_refused(run)).map(|run| run.slot).collect();
    let first = slots.first().filter(|first| slots.len() >= FEWEST_SLOTS && **first < edge);
    Ok(first.map(|first| Starvation { lasted: between(*first, end) }))
}

pub(super) fn topic(job: &JobName) -> String {
    format!("starved {job}")
}

/// The notice for a run that has just ended, if its job is starved.
pub(super) fn notice(txn: &mut Transaction<'_>, run: &Run) -> StoreResult<Option<Notice>> {
    if !txn.policy.audience.wants(Kind::Starved) {
        return Ok(None);
    }
    Ok(of(txn, run)?.map(|starvation| Notice {
        job: Some(run.job.clone()),
        run: Some(run.id),
        ..Notice::new(Kind::Starved, topic(&run.job), starvation.sentence(run), txn.now)
    }))
}
