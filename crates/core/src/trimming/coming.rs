//! How many runs a job has yet to start today, if all goes well.

use std::time::Duration;

use jiff::Timestamp;

use super::{Claimant, Claims, cost_to, starts_that_fit};
use crate::clock::{before, between};
use crate::daemon::agenda::Cursor;
use crate::name::{JobName, QuotaRef};
use crate::period::{Period, Unit};
use crate::quota::{CardQuery, State};
use crate::records::{Filter, Pause};
use crate::run::{Outcome, Run, gates};
use crate::schedule::Slot;
use crate::store::StoreResult;
use crate::turn::Turn;

fn just_before(instant: Timestamp) -> Timestamp {
    before(instant, Duration::from_nanos(1))
}

#[derive(Clone, Copy, Default)]
pub struct Coming {
    pub runs: u64,
    /// When the first is to start, if that is known and still ahead.
    pub first: Option<Timestamp>,
}

/// It reads other jobs' rows without their locks: a forecast need not be exact, and the limit
/// itself is held under the quota's lock.
pub struct Forecast<'a, 't> {
    turn: &'a mut Turn<'t>,
    claims: &'a Claims,
    day: Period,
    pauses: Vec<Pause>,
}

impl<'a, 't> Forecast<'a, 't> {
    pub fn new(turn: &'a mut Turn<'t>, claims: &'a Claims, day: Period) -> StoreResult<Self> {
        Ok(Self { pauses: turn.tx.pauses()?, turn, claims, day })
    }

    /// Counts no further than `most`.
    pub fn of(&mut self, name: &JobName, most: u64) -> StoreResult<Coming> {
        if most == 0 {
            return Ok(Coming::default());
        }
        let (mut coming, mut handed_down) = (Coming::default(), 0);
        for (name, job) in self.claims.chain(name).collect::<Vec<_>>().into_iter().rev() {
            let (running, pending): (Vec<Run>, Vec<Run>) =
                (self.turn.tx.open_runs(Some(name))?.into_iter())
                    .partition(|run| run.outcome == Outcome::Running);
            coming = match (self.unpaused_from(name), &job.after) {
                (from, _) if from >= self.day.end => Coming::default(),
                (from, None) => self.scheduled(name, job, &pending, from, most)?,
                (_, Some(_)) => self.following(name, job, handed_down + pending.len() as u64)?,
            };
            if let Some(source) =
                job.cards.as_ref().filter(|_| coming.runs + running.len() as u64 > 0)
            {
                coming.runs = self.cards_due(source)?;
            }
            coming.runs = coming.runs.min(most).min(self.allowed_by_quotas(name, job)?);
            handed_down = coming.runs + running.len() as u64;
        }
        Ok(coming)
    }

    fn unpaused_from(&self, name: &JobName) -> Timestamp {
        let now = self.turn.now;
        let pauses = self.pauses.iter().filter(|pause| pause.covers(name, now));
        pauses.map(|pause| pause.until.unwrap_or(Timestamp::MAX)).max().unwrap_or(now)
    }

    /// A job that no daemon has loaded has no cursor, and no slot of it will run.
    fn scheduled(
        &mut self,
        name: &JobName,
        job: &Claimant,
        pending: &[Run],
        from: Timestamp,
        most: u64,
    ) -> StoreResult<Coming> {
        let (now, end, cursor) = (self.turn.now, self.day.end, self.turn.tx.cursor(name)?);
        let waiting = pending.iter().map(|run| Slot { at: run.slot, due: run.not_before });
        let owed = cursor.as_ref().and_then(|cursor| owed(cursor, job, now));
        let mut claimed: Vec<Slot> = waiting.chain(owed).collect();
        claimed.retain(|slot| slot.due.max(now) >= from);
        let mut passed = just_before(from).max(now);
        let (mut coming, mut last) = (Coming::default(), None);
        while coming.runs < most {
            let slot = claimed.pop();
            let is_claimed = slot.is_some();
            let next = || {
                cursor
                    .as_ref()?
                    .timings()
                    .filter_map(|it| it.first_due_after(passed))
                    .min_by_key(|slot| slot.due)
            };
            let Some(slot) = slot.or_else(next) else { break };
            let due = slot.due.max(now);
            let start = job.quiet_hours.ends(due, &job.calendar.zone).unwrap_or(due);
            let period = job.once_per.map(|unit| job.calendar.period(unit, slot.at));
            if !is_claimed {
                if start >= end {
                    break;
                }
                passed = period.map_or(start, |period| start.max(just_before(period.end)));
            }
            // The slots of one period, or of one quiet spell, come to one run.
            let key = period.map_or(start, |period| period.start);
            if start >= end || last.replace(key) == Some(key) || self.is_done(name, period)? {
                continue;
            }
            if coming.runs == 0 {
                coming.first = Some(start).filter(|start| *start > now);
            }
            coming.runs += 1;
        }
        coming.runs = coming.runs.min(starts_that_fit(now, end, job.busy_for));
        Ok(coming)
    }

    fn following(&mut self, name: &JobName, job: &Claimant, asked: u64) -> StoreResult<Coming> {
        let Some(unit) = job.once_per else { return Ok(Coming { runs: asked, first: None }) };
        let current = job.calendar.period(unit, self.turn.now);
        let periods = std::iter::successors(Some(current), |period| {
            (period.end < self.day.end).then(|| job.calendar.period(unit, period.end))
        });
        let open = periods.count() as u64 - u64::from(self.is_done(name, Some(current))?);
        Ok(Coming { runs: asked.min(open), first: None })
    }

    /// A run that has started is expected to succeed.
    fn is_done(&mut self, name: &JobName, period: Option<Period>) -> StoreResult<bool> {
        let Some(period) = period.filter(|period| period.start <= self.turn.now) else {
            return Ok(false);
        };
        let filter = Filter {
            from: Some(period.start),
            through: Some(before(period.end, Duration::from_micros(1))),
            outcomes: vec![Outcome::Succeeded, Outcome::Running],
            ..Filter::job(name)
        };
        Ok(self.turn.tx.latest_run(filter)?.is_some())
    }

    /// A job with `cards` runs once for each, however often its schedule looks for one.
    fn cards_due(&mut self, source: &QuotaRef) -> StoreResult<u64> {
        let known = self.turn.tx.known(&source.quota)?;
        let mut due = 0;
        for account in known.into_iter().flat_map(|known| known.accounts) {
            if source.account.is_none() || source.account == account {
                let to = QuotaRef { quota: source.quota.clone(), account };
                let cards = self.turn.tx.cards(&to, CardQuery::Open)?;
                let queued = cards.iter().filter(|card| card.state == State::Queued);
                due += queued.filter(|card| card.at < self.day.end).count() as u64;
            }
        }
        Ok(due)
    }

    /// An hourly job that also spends a quota of one a day will run once.
    fn allowed_by_quotas(&mut self, name: &JobName, job: &Claimant) -> StoreResult<u64> {
        let (mut spaced, mut daily) = (u64::MAX, None::<u64>);
        for charge in &job.charges {
            let Some(rules) = self.turn.policy.quotas.rules.get(&charge.to.quota) else { continue };
            spaced = spaced.min(starts_that_fit(self.turn.now, self.day.end, rules.min_gap));
            if let Some(limit) = rules.per.get(&Unit::Day).filter(|_| job.charges.len() > 1) {
                let runs = rules.usable(*limit) / cost_to(&job.charges, &charge.to);
                daily = Some(daily.map_or(runs, |daily| daily.min(runs)));
            }
        }
        let Some(daily) = daily else { return Ok(spaced) };
        let today = Filter { from: Some(self.day.start), only_started: true, ..Filter::job(name) };
        let mut charged = 0;
        self.turn
            .tx
            .each_run(&today, &mut |run| charged += u64::from(run.outcome != Outcome::Deferred))?;
        Ok(spaced.min(daily.saturating_sub(charged)))
    }
}

/// The slot that is due but has no row yet, because the daemon is a moment behind or just awake.
fn owed(cursor: &Cursor, job: &Claimant, now: Timestamp) -> Option<Slot> {
    cursor.next_due().filter(|due| *due <= now)?;
    let latest = cursor.timings().filter_map(|timing| timing.last_due_by(now));
    let slot = latest.max_by_key(|slot| slot.due)?;
    gates::too_late(job.catch_up, between(slot.due, now)).is_none().then_some(slot)
}
