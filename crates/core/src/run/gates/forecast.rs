//! How many runs a job has yet to start today, if all goes well.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::{Answer, GATES, Query};
use crate::model::card::{Card, State};
use crate::model::cause::Cause;
use crate::model::claims::{Claimant, Claims};
use crate::model::clock::{after, between, just_before};
use crate::model::cursor::Cursor;
use crate::model::duration::SECOND;
use crate::model::error::CoreResult;
use crate::model::job::Job;
use crate::model::name::{JobName, QuotaRef};
use crate::model::period::{Period, Unit};
use crate::model::progress::Progress;
use crate::model::run::{Origin, Outcome, Run};
use crate::model::schedule::Slot;
use crate::ports::ledger::CardQuery;
use crate::ports::records::{Filter, Pause};
use crate::run::limits;

use crate::ports::transaction::Transaction;

#[derive(Clone, Copy, Default)]
pub struct Coming {
    pub runs: u64,
    /// When the first is to start, if that is known and still ahead.
    pub first: Option<Timestamp>,
}

/// It reads other jobs' rows without their locks: a forecast need not be exact, and the limit
/// itself is held under the quota's lock.
pub struct Forecast<'a, 't> {
    pub txn: &'a mut Transaction<'t>,
    pub claims: &'a Claims,
    pub day: Period,
}

/// A job whose slots are put to the gates.
struct Subject {
    job: Job,
    pauses: Option<Vec<Pause>>,
}

pub(super) enum Prediction {
    Starts(Timestamp),
    /// This slot is skipped, and so is any other that is due before the instant.
    SkippedUntil(Timestamp),
}

/// The run that the daemon would make for `slot`.
pub(super) fn run_for(txn: &Transaction<'_>, job: &Job, slot: Slot) -> Run {
    let (local_slot, host) = (job.zone().civil(slot.at), txn.me().host.clone());
    Run::pending(job.name.clone(), Origin::Schedule, slot, local_slot, host)
}

/// What the gates whose answers are known will say to a slot. It reads the job's `pauses` if it has
/// none.
pub(super) fn predict(
    txn: &mut Transaction<'_>,
    job: &Job,
    pauses: &mut Option<Vec<Pause>>,
    slot: Slot,
) -> CoreResult<Prediction> {
    let (run, progress, due) =
        (run_for(txn, job, slot), Progress::default(), slot.due.max(txn.now));
    let mut query = Query::new(txn, job, &run, &progress);
    (query.forecast_at, query.pauses) = (Some(due), pauses.take());
    let answer = query.ask(GATES.iter().filter(|gate| gate.is_predictable))?;
    *pauses = query.pauses;
    Ok(match answer {
        Answer::End(_, Cause::Paused { until, .. }) => {
            Prediction::SkippedUntil(until.map_or(Timestamp::MAX, |(until, _)| until))
        }
        Answer::End(..) => Prediction::SkippedUntil(
            job.once_per.map_or(due, |unit| job.calendar.period(unit, slot.at).end),
        ),
        Answer::Wait(_, until) => Prediction::Starts(until.unwrap_or(due)),
        _ => Prediction::Starts(due),
    })
}

impl Forecast<'_, '_> {
    fn predict(&mut self, subject: &mut Subject, slot: Slot) -> CoreResult<Prediction> {
        predict(self.txn, &subject.job, &mut subject.pauses, slot)
    }

    /// Counts no further than `most`.
    pub fn of(&mut self, name: &JobName, most: u64) -> CoreResult<Coming> {
        if most == 0 {
            return Ok(Coming::default());
        }
        let (mut coming, mut successes) = (Coming::default(), BTreeMap::<&JobName, u64>::new());
        for (name, job) in self.claims.chain(name) {
            let (running, pending): (Vec<Run>, Vec<Run>) =
                (self.txn.tx.open_runs(Some(name))?.into_iter())
                    .partition(|run| run.outcome == Outcome::Running);
            let subject = &mut Subject { job: job.to_job(name), pauses: None };
            let marks =
                if job.after.is_join() { self.txn.tx.join_marks(name)? } else { Vec::new() };
            let of_leader = |leader: &JobName| {
                let is_marked = marks.iter().any(|mark| mark.success.job == *leader);
                successes.get(leader).copied().unwrap_or(0) + u64::from(is_marked)
            };
            coming = match job.after.iter().map(of_leader).min() {
                None => self.scheduled(subject, job, &pending, most)?,
                Some(handed_down) => {
                    self.following(subject, (handed_down + pending.len() as u64).min(most))?
                }
            };
            let takes_cards = !job.cards.is_empty() || !job.drafts.is_empty();
            if takes_cards && coming.runs + running.len() as u64 > 0 {
                let end = self.day.end;
                let is_due = |card: &Card| card.state == State::Queued && card.at < end;
                let drafts = self.count_cards(&job.drafts, |card| card.state == State::Draft)?;
                // A draft that is being written has been paid for.
                coming.runs = self.count_cards(&job.cards, is_due)?
                    + drafts.saturating_sub(running.len() as u64);
            }
            coming.runs = coming.runs.min(most).min(self.allowed_by_quotas(name, job)?);
            successes.insert(name, coming.runs + running.len() as u64);
        }
        Ok(coming)
    }

    /// A job that no daemon has loaded has no cursor, and no slot of it will run.
    fn scheduled(
        &mut self,
        subject: &mut Subject,
        job: &Claimant,
        pending: &[Run],
        most: u64,
    ) -> CoreResult<Coming> {
        let (now, end) = (self.txn.now, self.day.end);
        let cursor = self.txn.tx.cursor(&subject.job.name)?;
        let waiting = pending.iter().map(|run| Slot { at: run.slot, due: run.not_before });
        let owed = cursor.as_ref().and_then(|cursor| owed(cursor, job, now));
        let mut claimed: Vec<Slot> = waiting.chain(owed).collect();
        let (mut coming, mut last, mut passed) = (Coming::default(), None, now);
        while coming.runs < most && passed < end {
            let slot = claimed.pop();
            let is_claimed = slot.is_some();
            let timings = cursor.iter().flat_map(Cursor::timings);
            let next =
                || timings.filter_map(|it| it.first_due_after(passed)).min_by_key(|slot| slot.due);
            let Some(slot) = slot.or_else(next) else { break };
            let period = job.once_per.map(|unit| job.calendar.period(unit, slot.at));
            let (start, through) = match self.predict(subject, slot)? {
                Prediction::Starts(start) => {
                    (Some(start), period.map_or(start, |it| start.max(just_before(it.end))))
                }
                Prediction::SkippedUntil(until) => (None, just_before(until).max(slot.due)),
            };
            if !is_claimed {
                passed = through;
            }
            let Some(start) = start.filter(|start| *start < end) else { continue };
            // The slots of one period, or of one stretch of quiet hours, come to one run.
            let key = period.map_or(start, |period| period.start);
            if last.replace(key) != Some(key) {
                if coming.runs == 0 {
                    coming.first = Some(start).filter(|start| *start > now);
                }
                coming.runs += 1;
            }
        }
        coming.runs = coming.runs.min(starts_that_fit(now, end, job.busy_for));
        Ok(coming)
    }

    /// How many of the `asked` runs of a job with `after` can start. Their times are not known.
    fn following(&mut self, subject: &mut Subject, asked: u64) -> CoreResult<Coming> {
        let (mut runs, mut at) = (0, self.txn.now);
        while runs < asked && at < self.day.end {
            match (self.predict(subject, Slot { at, due: at })?, subject.job.once_per) {
                (Prediction::SkippedUntil(until), _) => at = until.max(after(at, SECOND)),
                (Prediction::Starts(_), None) => runs = asked,
                (Prediction::Starts(_), Some(unit)) => {
                    (runs, at) = (runs + 1, subject.job.calendar.period(unit, at).end)
                }
            }
        }
        Ok(Coming { runs, first: None })
    }

    /// A job with `cards` or `drafts` runs once for each, however often its schedule looks for one.
    fn count_cards(
        &mut self,
        sources: &[QuotaRef],
        counts: impl Fn(&Card) -> bool,
    ) -> CoreResult<u64> {
        let mut count = 0;
        for source in sources {
            let known = self.txn.tx.known(&source.quota)?;
            for account in known.into_iter().flat_map(|known| known.accounts) {
                let to = QuotaRef { quota: source.quota.clone(), account };
                if source.covers(&to) {
                    let cards = self.txn.tx.cards(&to, CardQuery::Open)?;
                    count += cards.into_iter().filter(&counts).count() as u64;
                }
            }
        }
        Ok(count)
    }

    /// An hourly job that also spends a quota of one a day will run once.
    fn allowed_by_quotas(&mut self, name: &JobName, job: &Claimant) -> CoreResult<u64> {
        let (mut spaced, mut daily) = (u64::MAX, None::<u64>);
        for charge in &job.charges {
            let Some(rules) = self.txn.policy.quotas.rules.get(&charge.to.quota) else { continue };
            spaced = spaced.min(starts_that_fit(self.txn.now, self.day.end, rules.min_gap));
            if let Some(limit) = rules.per.get(&Unit::Day).filter(|_| job.charges.len() > 1) {
                let runs = rules.usable(*limit) / rules.unit.of(charge.cost);
                daily = Some(daily.map_or(runs, |daily| daily.min(runs)));
            }
        }
        let Some(daily) = daily else { return Ok(spaced) };
        let today = Filter { from: Some(self.day.start), only_started: true, ..Filter::job(name) };
        let mut charged = 0;
        self.txn
            .tx
            .each_run(&today, &mut |run| charged += u64::from(run.outcome != Outcome::Deferred))?;
        Ok(spaced.min(daily.saturating_sub(charged)))
    }
}

/// The slot that is due but has no row yet, because the daemon is a moment behind or just awake.
fn owed(cursor: &Cursor, job: &Claimant, now: Timestamp) -> Option<Slot> {
    let slot = cursor.latest_unclaimed(now)?;
    limits::too_late(job.catch_up, between(slot.due, now)).is_none().then_some(slot)
}

/// How many starts at least `apart` fit between two instants.
fn starts_that_fit(from: Timestamp, until: Timestamp, apart: Option<Duration>) -> u64 {
    let spans =
        apart.and_then(|apart| between(from, until).as_nanos().checked_div(apart.as_nanos()));
    spans.map_or(u64::MAX, |spans| spans as u64 + 1)
}
