//! What the runs of a plan add up to: load across the day, queues in pools, and use of quotas.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::model::amount::Measure;
use offpeak_core::model::cause::Reason;
use offpeak_core::model::clock::{after, before, between};
use offpeak_core::model::duration::{DAY, MINUTE};
use offpeak_core::model::job::Pool;
use offpeak_core::model::name::{PoolName, QuotaRef};
use offpeak_core::model::period::{Period, Unit};
use offpeak_core::model::quota::{Charge, Rules};
use offpeak_core::model::run::Outcome;
use offpeak_core::model::zone::Zone;

use super::input::TICK;
use super::{Plan, PlanInput, PlannedRun};

pub const MINUTES_IN_DAY: usize = 24 * 60;

/// A figure for each minute of the day: the highest on any of the days.
pub struct Load {
    pub by_minute: [u32; MINUTES_IN_DAY],
    pub peak: u32,
    /// When the peak is first reached.
    pub peak_at: Option<Timestamp>,
}

impl Load {
    fn new() -> Self {
        Self { by_minute: [0; MINUTES_IN_DAY], peak: 0, peak_at: None }
    }

    /// The most of `periods` at once. One of no length counts at its instant.
    pub fn at_once(periods: impl Iterator<Item = Period>, zone: &Zone) -> Self {
        let edges = |it: Period| [(it.start, 1), (it.end.max(after(it.start, TICK)), -1)];
        let mut changes: Vec<(Timestamp, i32)> = periods.flat_map(edges).collect();
        changes.sort_unstable();
        let (mut load, mut level) = (Self::new(), 0_u32);
        for pair in changes.windows(2) {
            level = level.saturating_add_signed(pair[0].1);
            if level > 0 && pair[0].0 < pair[1].0 {
                load.raise(Period { start: pair[0].0, end: pair[1].0 }, level, zone);
            }
        }
        load
    }

    fn raise(&mut self, period: Period, level: u32, zone: &Zone) {
        if level > self.peak {
            (self.peak, self.peak_at) = (level, Some(period.start));
        }
        let last = before(period.end, TICK).clamp(period.start, after(period.start, DAY));
        let minutes = std::iter::successors(Some(period.start), |at| Some(after(*at, MINUTE)));
        for at in minutes.take_while(|at| *at < last).chain([last]) {
            let time = zone.civil(at).time();
            let figure = &mut self.by_minute[time.hour() as usize * 60 + time.minute() as usize];
            *figure = level.max(*figure);
        }
    }
}

pub struct PoolUse<'a> {
    pub pool: &'a Pool,
    pub seats: Load,
    pub queue: Load,
    /// The runs that queue, with how long each does.
    pub queued: Vec<(&'a PlannedRun, Duration)>,
    /// The runs that never get a seat.
    pub lost: usize,
}

pub struct QuotaUse<'a> {
    pub quota: &'a QuotaRef,
    pub unit: Measure,
    /// Over the whole plan.
    pub used: u64,
    pub limits: Vec<LimitUse>,
    /// The runs that do not start because this quota has no room.
    pub lost: usize,
    /// Those of them that are not skipped, but wait until a newer slot is due.
    pub missed: usize,
}

/// One limit, in the period that comes closest to it.
pub struct LimitUse {
    pub per: Per,
    pub limit: u64,
    /// The limit less its headroom.
    pub usable: u64,
    pub peak: u64,
}

#[derive(Clone, Copy)]
pub enum Per {
    Calendar(Unit),
    Rolling(Duration),
}

fn queueing(run: &PlannedRun) -> impl Iterator<Item = Period> {
    run.waits.iter().filter(|(reason, _)| *reason == Reason::Pool).map(|(_, wait)| *wait)
}

/// When its last wait ends.
fn decided_at(run: &PlannedRun) -> Timestamp {
    run.waits.last().map_or(run.due, |(_, wait)| wait.end)
}

impl Plan {
    fn attempts(&self) -> impl Iterator<Item = Period> {
        self.runs.iter().flat_map(PlannedRun::attempts)
    }

    pub fn pool_of(&self, run: &PlannedRun) -> Option<&Pool> {
        self.input.job(&run.job)?.pool.as_ref()
    }

    fn charges_of(&self, run: &PlannedRun) -> &[Charge] {
        self.input.job(&run.job).map_or(&[], |job| &job.quota)
    }

    pub fn starts_per_minute(&self) -> Load {
        let mut starts: Vec<Timestamp> = self.attempts().map(|attempt| attempt.start).collect();
        starts.sort_unstable();
        let mut load = Load::new();
        let minute = |at: &Timestamp| at.as_second().div_euclid(60);
        for together in starts.chunk_by(|one, other| minute(one) == minute(other)) {
            let start = together[0];
            load.raise(Period { start, end: start }, together.len() as u32, &self.input.zone);
        }
        load
    }

    /// Of the jobs that declare `takes`.
    pub fn running(&self) -> Load {
        Load::at_once(self.attempts().filter(|period| period.start < period.end), &self.input.zone)
    }

    /// The pools in which some run is planned, in name order.
    pub fn pools(&self) -> Vec<PoolUse<'_>> {
        let mut users: BTreeMap<&PoolName, (&Pool, Vec<&PlannedRun>)> = BTreeMap::new();
        for run in &self.runs {
            if let Some(pool) = self.pool_of(run) {
                users.entry(&pool.name).or_insert((pool, Vec::new())).1.push(run);
            }
        }
        let zone = &self.input.zone;
        let usage = users.into_values().map(|(pool, runs)| {
            // A slot after the last day counts while it holds a seat that one of ours waits for.
            let queue_ends = runs.iter().flat_map(|run| queueing(run)).map(|wait| wait.end).max();
            let later = self.later.iter().filter(|run| self.pool_of(run) == Some(pool));
            let later = later.flat_map(PlannedRun::attempts).filter_map(|Period { start, end }| {
                let until = queue_ends.filter(|until| start < *until)?;
                Some(Period { start, end: end.min(until) })
            });
            let own = runs.iter().flat_map(|run| run.attempts());
            let mut seats = Load::at_once(own.chain(later), zone);
            // Runs of no length pass through a seat one after another, at the same instant.
            seats.peak = seats.peak.min(pool.size.get());
            seats.by_minute = seats.by_minute.map(|taken| taken.min(pool.size.get()));
            let queued = runs.iter().map(|run| {
                (*run, queueing(run).map(|wait| between(wait.start, wait.end)).sum::<Duration>())
            });
            PoolUse {
                pool,
                seats,
                queue: Load::at_once(runs.iter().flat_map(|run| queueing(run)), zone),
                queued: queued.filter(|(_, waited)| !waited.is_zero()).collect(),
                lost: runs.iter().filter(|run| run.reason == Some(Reason::Pool)).count(),
            }
        });
        usage.collect()
    }

    /// Each quota and account that some planned run is charged to, in name order.
    pub fn quotas(&self) -> Vec<QuotaUse<'_>> {
        let (mut accounts, quotas) = (BTreeMap::<_, Account>::new(), &self.input.policy.quotas);
        for run in &self.runs {
            let charges = self.charges_of(run);
            for charge in charges {
                accounts.entry(&charge.to).or_default().uses.extend(uses(
                    run,
                    charge,
                    quotas.unit(&charge.to.quota),
                ));
            }
            if let Some(quota) = &run.short_quota {
                let account = accounts.entry(quota).or_default();
                account.refusals.push(decided_at(run));
                account.missed += usize::from(run.outcome == Outcome::Missed);
            }
        }
        let usage =
            accounts.into_iter().map(|(quota, Account { uses: mut all, refusals, missed })| {
                let (used, last_refusal) = (cost_of(&all), refusals.iter().max());
                // A slot after the last day counts if it may have taken what one of ours is refused.
                for run in &self.later {
                    let charges = self.charges_of(run).iter().filter(|charge| charge.to == *quota);
                    let later =
                        charges.flat_map(|charge| uses(run, charge, quotas.unit(&charge.to.quota)));
                    all.extend(later.filter(|(at, _)| Some(at) <= last_refusal));
                }
                all.sort_unstable();
                let rules = quotas.rules.get(&quota.quota);
                let limits = rules.map(|it| self.limits(quota, it, &all)).unwrap_or_default();
                QuotaUse {
                    quota,
                    unit: quotas.unit(&quota.quota),
                    used,
                    limits,
                    lost: refusals.len(),
                    missed,
                }
            });
        usage.collect()
    }

    /// What is still to come adds to the real use, and not to the earlier hours as planned.
    fn limits(&self, quota: &QuotaRef, rules: &Rules, all: &[(Timestamp, u64)]) -> Vec<LimitUse> {
        let PlanInput { standing, span, policy, .. } = &self.input;
        let present = standing.at.unwrap_or(Timestamp::MAX);
        let (past, coming) = all.split_at(all.partition_point(|(at, _)| *at < present));
        let real = standing.uses.get(quota).into_iter().flatten();
        let real = real.map(|it| (it.at.min(present), rules.unit.of(it.cost)));
        let mut uses = Vec::from_iter(real.filter(|(at, _)| span.contains(*at)));
        uses.extend(coming);
        let zone = &policy.quotas.zone;
        let both = limits(rules, zone, past).into_iter().zip(limits(rules, zone, &uses));
        both.map(|(past, from_now)| LimitUse { peak: past.peak.max(from_now.peak), ..past })
            .collect()
    }
}

#[derive(Default)]
struct Account {
    uses: Vec<(Timestamp, u64)>,
    refusals: Vec<Timestamp>,
    missed: usize,
}

/// Every attempt that starts is charged, and is taken to spend all that it reserves.
fn uses(
    run: &PlannedRun,
    charge: &Charge,
    unit: Measure,
) -> impl Iterator<Item = (Timestamp, u64)> {
    run.attempts().map(move |attempt| (attempt.start, unit.of(charge.cost)))
}

fn cost_of(uses: &[(Timestamp, u64)]) -> u64 {
    uses.iter().map(|(_, cost)| cost).sum()
}

/// `uses` is in time order.
fn limits(rules: &Rules, zone: &Zone, uses: &[(Timestamp, u64)]) -> Vec<LimitUse> {
    let calendar = rules.calendar(zone);
    let by_calendar = rules.per.iter().map(|(unit, limit)| {
        let periods = uses.chunk_by(|one, next| calendar.period(*unit, one.0).contains(next.0));
        (Per::Calendar(*unit), *limit, periods.map(cost_of).max())
    });
    let rolling = rules.rolling.iter().map(|rule| {
        let spans = uses.iter().enumerate().map(|(index, (start, _))| {
            let end = uses.partition_point(|(at, _)| *at < after(*start, rule.within));
            cost_of(&uses[index..end.max(index)])
        });
        (Per::Rolling(rule.within), rule.limit, spans.max())
    });
    let usage = |(per, limit, peak): (Per, u64, Option<u64>)| LimitUse {
        per,
        limit,
        usable: rules.usable(limit),
        peak: peak.unwrap_or(0),
    };
    by_calendar.chain(rolling).map(usage).collect()
}
