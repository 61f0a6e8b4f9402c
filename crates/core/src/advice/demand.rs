//! Whether the schedules ask more of a quota or a pool than it has.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::Date;

use super::{Kind, Warning};
use crate::model::amount::Measure;
use crate::model::clock::just_before;
use crate::model::duration::DAY;
use crate::model::job::{Job, Overlap};
use crate::model::links::Links;
use crate::model::name::{PoolName, QuotaRef};
use crate::model::period::Unit;
use crate::model::policy::Policy;
use crate::model::quota::Rules;
use crate::model::text::counted;
use crate::model::zone::Zone;

const FOUR_WEEKS: u32 = 28;
const FOUR_YEARS: u32 = 1461;
/// A clock change adds an hour to four weeks, which is no cause for a warning.
const SLACK: f64 = 1.002;

/// One job's claim on one quota.
struct Claim<'a> {
    job: &'a Job,
    daily_runs: f64,
    cost: f64,
}

pub fn review(jobs: &[Job], policy: &Policy, now: Timestamp) -> Vec<Warning> {
    let rates = daily_runs(jobs, now);
    let mut warnings = quota_demand(jobs, &rates, policy, now).into_values().collect();
    pool_demand(jobs, &rates, &mut warnings);
    warnings
}

/// The quotas that get a warning, because the schedules ask more of them than they allow.
pub fn short_quotas(jobs: &[Job], policy: &Policy, now: Timestamp) -> Vec<QuotaRef> {
    quota_demand(jobs, &daily_runs(jobs, now), policy, now).into_keys().cloned().collect()
}

fn quota_demand<'a>(
    jobs: &'a [Job],
    rates: &[f64],
    policy: &Policy,
    now: Timestamp,
) -> BTreeMap<&'a QuotaRef, Warning> {
    let mut claims: BTreeMap<&QuotaRef, Vec<Claim>> = BTreeMap::new();
    for (job, &daily_runs) in jobs.iter().zip(rates) {
        // A job with `cards` runs once for each card, however often its schedule looks for one.
        for charge in job.quota.iter().filter(|_| daily_runs > 0.0 && !job.takes_cards()) {
            let cost = policy.quotas.unit(&charge.to.quota).of(charge.cost) as f64;
            let claim = Claim { job, daily_runs, cost };
            claims.entry(&charge.to).or_default().push(claim);
        }
    }
    let mut warnings = BTreeMap::new();
    for (quota, claims) in claims {
        let Some(rules) = policy.quotas.rules.get(&quota.quota) else { continue };
        let excess = on_average(&claims, rules)
            .map(|(unit, room, demand)| (amount(unit, room), amount(unit, demand)));
        let excess = excess.or_else(|| {
            let (room, demand, date) = on_one_day(&claims, rules, &policy.quotas.zone, now)?;
            Some((amount(rules.unit, room), format!("{} on {date}", amount(rules.unit, demand))))
        });
        let Some((room, demand)) = excess else { continue };
        let who = match &claims[..] {
            [only] => format!("{} is", only.job.name),
            _ => format!("{} jobs are", claims.len()),
        };
        let message =
            format!("quota {quota} allows {room} a day, but {who} scheduled to use {demand}");
        let hint = "schedule fewer runs, raise the limit, or rank the jobs with `priority`";
        warnings.insert(quota, Warning::new(Kind::QuotaDemand, message, hint));
    }
    warnings
}

/// The most runs that `once_per` lets do any work in a day.
fn most_runs(job: &Job) -> f64 {
    match job.once_per {
        None => f64::INFINITY,
        Some(Unit::Minute) => 1440.0,
        Some(Unit::Hour) => 24.0,
        Some(Unit::Day) => 1.0,
        Some(Unit::Week) => 1.0 / 7.0,
        Some(Unit::Month) => 12.0 / 365.25,
    }
}

fn slots(job: &Job, after: Timestamp, through: Timestamp) -> f64 {
    job.timings.iter().map(|timing| timing.count_between(after, through) as f64).sum()
}

/// Four weeks count each weekday alike, but are too few to judge a job rarer than weekly by.
fn daily_slots(job: &Job, now: Timestamp) -> f64 {
    let within = |days| slots(job, now, now.checked_add(DAY * days).unwrap_or(Timestamp::MAX));
    match within(FOUR_WEEKS) {
        count if count >= 4.0 => count / f64::from(FOUR_WEEKS),
        _ => within(FOUR_YEARS) / f64::from(FOUR_YEARS),
    }
}

/// How often each job that counts towards a limit runs in an average day, if all goes well. A follower
/// runs as often as the rarest of its leaders.
fn daily_runs(jobs: &[Job], now: Timestamp) -> Vec<f64> {
    let matters = |job: &Job| {
        !job.quota.is_empty()
            || !job.followers.is_empty()
            || (job.pool.is_some() && job.takes.is_some())
    };
    Links::of(jobs).hand_down(|index, leaders: &[f64]| {
        let job = &jobs[index];
        let own = || if matters(job) { daily_slots(job, now) } else { 0.0 };
        leaders.iter().copied().reduce(f64::min).unwrap_or_else(own).min(most_runs(job))
    })
}

/// `48`, `2.5`, `0.14`.
fn figure(number: f64) -> f64 {
    let scale = if number < 2.0 { 100.0 } else { 10.0 };
    (number * scale).round() / scale
}

/// An estimate of money is given to the cent, unless it is less than a dollar.
fn amount(unit: Measure, number: f64) -> String {
    let step = if number < 1e6 { 1.0 } else { 1e4 };
    match unit {
        Measure::Count => figure(number).to_string(),
        Measure::Usd => unit.show(((number / step).round() * step) as u64).to_string(),
    }
}

/// The room and the demand in an average day, if the demand is more.
fn on_average(claims: &[Claim], rules: &Rules) -> Option<(Measure, f64, f64)> {
    // A limit counts cost, but `min_gap` counts starts.
    let limits = Rules { min_gap: None, ..rules.clone() };
    let gap = Rules { min_gap: rules.min_gap, ..Rules::default() };
    let cost = claims.iter().map(|claim| claim.daily_runs * claim.cost).sum();
    let starts = claims.iter().map(|claim| claim.daily_runs).sum();
    [(limits, cost), (gap, starts)]
        .into_iter()
        .filter_map(|(rules, demand): (Rules, f64)| {
            Some((rules.unit, rules.daily_capacity()?, demand))
        })
        .find(|(_, room, demand)| *demand > room * SLACK)
}

/// The first day of the coming week that is over its limit: a quiet weekend lowers the average,
/// but gives Monday no more room.
fn on_one_day(
    claims: &[Claim],
    rules: &Rules,
    zone: &Zone,
    now: Timestamp,
) -> Option<(f64, f64, Date)> {
    let room = rules.usable(*rules.per.get(&Unit::Day)?) as f64;
    let calendar = rules.calendar(zone);
    let mut day = calendar.period(Unit::Day, now);
    (0..7).find_map(|_| {
        day = calendar.period(Unit::Day, day.end);
        let [after, through] = [day.start, day.end].map(just_before);
        let runs = |job| slots(job, after, through).min(most_runs(job).floor());
        let demand: f64 = claims.iter().map(|claim| runs(claim.job) * claim.cost).sum();
        (demand > room).then(|| (room, demand, calendar.date_of(day.start)))
    })
}

fn pool_demand(jobs: &[Job], rates: &[f64], warnings: &mut Vec<Warning>) {
    let mut hours: BTreeMap<(&PoolName, u32), f64> = BTreeMap::new();
    for (job, rate) in jobs.iter().zip(rates) {
        if let (Some(pool), Some(takes)) = (&job.pool, job.takes) {
            // Unless it may overlap itself, a job holds one seat at most.
            let most = if job.overlap == Overlap::Allow { f64::INFINITY } else { 24.0 };
            let wanted = rate * takes.as_secs_f64() / 3600.0;
            *hours.entry((&pool.name, pool.size.get())).or_default() += wanted.min(most);
        }
    }
    for ((pool, size), hours) in hours {
        if figure(hours) > f64::from(size) * 24.0 {
            let (seats, hours) = (counted(size, "seat"), figure(hours));
            let message = format!("pool {pool} has {seats}, but its jobs take {hours} hours a day");
            warnings.push(Warning::new(
                Kind::PoolDemand,
                message,
                "add seats, or schedule fewer runs",
            ));
        }
    }
}
