//! A job that has had no success for its `stale_after`, whatever the reason.

use std::time::Duration;

use jiff::Timestamp;

use super::LOCK;
use super::folding::raise;
use crate::model::clock::{after, before, between};
use crate::model::duration::{DAY, exact, rough};
use crate::model::error::StoreResult;
use crate::model::job::Job;
use crate::model::name::JobName;
use crate::model::notice::{Kind, Notice};
use crate::model::run::Outcome;
use crate::ports::records::Filter;
use crate::ports::transaction::Transaction;

/// The latest success to end may be the retry of an earlier slot.
const SUCCESSES_READ: u32 = 20;

pub enum Freshness {
    /// With no further success, it is stale after this long.
    Lasts(Duration),
    Stale(Stale),
}

pub struct Stale {
    limit: Duration,
    last_success: Option<Timestamp>,
}

impl Stale {
    pub fn sentence(&self, job: &Job, now: Timestamp) -> String {
        let (name, limit) = (&job.name, exact(self.limit));
        match self.last_success {
            Some(at) => format!(
                "{name} has had no success for {}, since {} (stale_after is {limit})",
                rough(between(at, now)),
                job.zone().brief(at, now)
            ),
            None => format!("{name} has never succeeded (stale_after is {limit})"),
        }
    }
}

/// A job that has never succeeded counts from its first run, or from when a daemon loaded it.
pub fn of(txn: &mut Transaction<'_>, job: &Job) -> StoreResult<Freshness> {
    let Some(limit) = job.stale_after else { return Ok(Freshness::Lasts(Duration::MAX)) };
    let (now, edge) = (txn.now, before(txn.now, limit));
    let successes = txn.tx.runs(&Filter {
        outcomes: vec![Outcome::Succeeded],
        through: Some(after(now, DAY)),
        latest: Some(SUCCESSES_READ),
        ..Filter::job(&job.name)
    })?;
    let last_success = successes.iter().filter_map(|run| run.ended_at).max();
    let since = match last_success {
        Some(at) => at,
        None => {
            match txn.tx.latest_run(Filter { through: Some(edge), ..Filter::job(&job.name) })? {
                Some(run) => run.slot,
                None => txn.tx.cursor(&job.name)?.map_or(now, |cursor| cursor.since()),
            }
        }
    };
    Ok(match since > edge {
        true => Freshness::Lasts(between(edge, since)),
        false => Freshness::Stale(Stale { limit, last_success }),
    })
}

pub(super) fn topic(job: &JobName) -> String {
    format!("stale {job}")
}

/// Raises a notice if the job is stale: at once, and then once a day.
pub fn report(txn: &mut Transaction<'_>, job: &Job) -> StoreResult<()> {
    let Freshness::Stale(stale) = of(txn, job)? else { return Ok(()) };
    let (now, topic) = (txn.now, topic(&job.name));
    txn.tx.lock(&LOCK)?;
    let streak = txn.tx.streak(&topic)?.filter(|streak| streak.troubles > 0);
    if streak.is_some_and(|it| (before(now, DAY)..after(now, DAY)).contains(&it.due)) {
        return Ok(());
    }
    let notice = Notice::new(Kind::Stale, topic, stale.sentence(job, now), now);
    raise(txn, Notice { job: Some(job.name.clone()), ..notice })
}
