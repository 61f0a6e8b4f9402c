//! Warnings about a jobs file that is valid but unlikely to work as intended.

mod demand;
pub mod publishing;
pub mod takes;

use std::collections::BTreeSet;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use jiff::Timestamp;
use serde::Serialize;

pub use self::demand::short_quotas;
use crate::model::clock::just_before;
use crate::model::duration;
use crate::model::job::{Job, Overlap};
use crate::model::name::JobName;
use crate::model::policy::Policy;
use crate::model::quota::Rules;
use crate::model::schedule::Timing;
use crate::model::text::printable;
use crate::placement::Shortfall;

/// More quiet periods than a week has, with a daily window.
const QUIET_PERIODS: usize = 32;

crate::word_enum! {
    pub enum Kind ("a kind of warning") {
        QuotaDemand = "quota_demand",
        QuotaCost = "quota_cost",
        QuotaAccounts = "quota_accounts",
        QuotaTwice = "quota_twice",
        QuotaNoRule = "quota_no_rule",
        VisibleAfter = "visible_after",
        Ledger = "ledger",
        PoolDemand = "pool_demand",
        PoolNoTimeout = "pool_no_timeout",
        Placement = "placement",
        LostRuns = "lost_runs",
        NeverFires = "never_fires",
        AlwaysQuiet = "always_quiet",
        DayFields = "day_fields",
        ShortTimeout = "short_timeout",
        Takes = "takes",
        Overlap = "overlap",
        OtherHost = "other_host",
        MissingPath = "missing_path",
        Holidays = "holidays",
        Spelling = "spelling",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Warning {
    pub kind: Kind,
    /// The job, if it concerns just one.
    pub job: Option<JobName>,
    pub message: String,
    pub hint: String,
}

impl Warning {
    pub fn new(kind: Kind, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { kind, job: None, message: message.into(), hint: hint.into() }
    }

    /// `predicate` continues a sentence that begins with the job's name.
    pub fn about(job: &Job, kind: Kind, predicate: &str, hint: &str) -> Self {
        let message = format!("{} {predicate}", job.name);
        Self { job: Some(job.name.clone()), ..Self::new(kind, message, hint) }
    }

    /// Says that `file` was read in an encoding that is only a guess. `None` for Unicode.
    pub fn assumed_encoding(file: &str, encoding: &'static Encoding) -> Option<Self> {
        (![UTF_8, UTF_16LE, UTF_16BE].contains(&encoding)).then(|| {
            let (file, encoding) = (printable(file), encoding.name());
            let message = format!("{file} is not Unicode, so it was read as {encoding}");
            Self::new(Kind::Spelling, message, "to be sure of its letters, save it as UTF-8")
        })
    }
}

impl From<Shortfall> for Warning {
    fn from(shortfall: Shortfall) -> Self {
        Self::new(Kind::Placement, shortfall.to_string(), shortfall.hint())
    }
}

/// When the job's schedule next starts it, quiet hours allowed for.
pub fn next_start(job: &Job, now: Timestamp) -> Option<Timestamp> {
    let due = job
        .timings
        .iter()
        .filter_map(|timing| timing.first_due_after(now))
        .map(|slot| slot.due)
        .min()?;
    Some(job.quiet_hours.ends(due, job.zone()).unwrap_or(due))
}

/// Every warning that depends only on the jobs. `jobs` is in name order.
pub fn review(jobs: &[Job], policy: &Policy, now: Timestamp) -> Vec<Warning> {
    let mut warnings = demand::review(jobs, policy, now);
    quotas_as_written(jobs, policy, &mut warnings);
    warnings.extend(jobs.iter().flat_map(|job| of_job(job, policy, now)));
    warnings
}

/// The warnings that depend on one job alone.
pub fn of_job(job: &Job, policy: &Policy, now: Timestamp) -> Vec<Warning> {
    let mut warnings: Vec<_> = job.timings.iter().filter_map(|it| schedule(job, it, now)).collect();
    lengths(job, now, &mut warnings);
    charges(job, policy, &mut warnings);
    warnings.extend(publishing::unused_visible_after(job));
    warnings
}

fn quotas_as_written(jobs: &[Job], policy: &Policy, warnings: &mut Vec<Warning>) {
    for name in policy.quotas.rules.keys().filter(|name| policy.quotas.get_or_agents(name).is_err())
    {
        let message = format!("quota {name} has no rule, so using it is an error");
        warnings.push(Warning::new(
            Kind::QuotaNoRule,
            message,
            "give it a limit such as `per_day`",
        ));
    }
    let charged = || jobs.iter().flat_map(|job| &job.quota).map(|charge| &charge.to);
    let used = charged().chain(jobs.iter().flat_map(|job| job.cards.iter().chain(&job.drafts)));
    let with_account: BTreeSet<_> =
        used.filter(|to| to.account.is_some()).map(|to| &to.quota).collect();
    let without: BTreeSet<_> =
        charged().filter(|to| to.account.is_none()).map(|to| &to.quota).collect();
    for name in with_account.intersection(&without) {
        let message =
            format!("quota {name} is used with an account and without; only one can work");
        warnings.push(Warning::new(
            Kind::QuotaAccounts,
            message,
            "name an account in every use, or in none",
        ));
    }
}

/// The most that one run may cost: its tightest limit, after headroom.
fn largest_cost(rules: &Rules) -> Option<u64> {
    let limits = rules.per.values().copied().chain(rules.rolling.iter().map(|rule| rule.limit));
    limits.map(|limit| rules.usable(limit)).min()
}

fn charges(job: &Job, policy: &Policy, warnings: &mut Vec<Warning>) {
    for charge in &job.quota {
        let most = policy.quotas.rules.get(&charge.to.quota).and_then(largest_cost);
        let unit = policy.quotas.unit(&charge.to.quota);
        if let Some(most) = most.filter(|most| unit.of(charge.cost) > *most) {
            let (cost, most, to) = (charge.cost, unit.show(most), &charge.to);
            let text = format!("can never start: it costs {cost}, and quota {to} allows {most}");
            warnings.push(Warning::about(
                job,
                Kind::QuotaCost,
                &text,
                "lower the cost or the headroom, or raise the limit",
            ));
        }
        if job.cards.iter().chain(&job.drafts).any(|cards| cards.covers(&charge.to)) {
            let text = format!("uses quota {} twice for each card", charge.to);
            warnings.push(Warning::about(
                job,
                Kind::QuotaTwice,
                &text,
                "a card is counted already: take it out of `quota`",
            ));
        }
    }
}

fn schedule(job: &Job, timing: &Timing, now: Timestamp) -> Option<Warning> {
    let written = timing.schedule();
    if written.is_reboot() {
        return None;
    }
    let Some(first) = timing.first_due_after(now) else {
        let text = format!("has a schedule that never comes again: `{written}`");
        return Some(Warning::about(
            job,
            Kind::NeverFires,
            &text,
            "check its dates and `skip_dates`",
        ));
    };
    if is_always_quiet(job, timing, first.due) {
        let text = format!("is always due in its quiet hours, and so late: `{written}`");
        return Some(Warning::about(
            job,
            Kind::AlwaysQuiet,
            &text,
            "move the schedule or the quiet hours",
        ));
    }
    let cron = written.as_cron().filter(|cron| cron.days_combine_with_or())?;
    let first_day = cron.days().iter().next()?;
    let is_one_week = cron.days().iter().eq(first_day..first_day + 7);
    (is_one_week && cron.weekdays().len() == 1).then(|| {
        let text =
            format!("runs on all seven of those dates and on every such weekday: `{written}`");
        let hint = "cron joins its day fields with OR; for both at once write `Sun *-*-1..7 06:00`";
        Warning::about(job, Kind::DayFields, &text, hint)
    })
}

/// Steps from each quiet period to the first slot after it, so a busy schedule costs no more.
fn is_always_quiet(job: &Job, timing: &Timing, mut due: Timestamp) -> bool {
    for _ in 0..QUIET_PERIODS {
        let Some(end) = job.quiet_hours.ends(due, job.zone()) else { return false };
        match timing.first_due_after(just_before(end)) {
            Some(slot) => due = slot.due,
            None => break,
        }
    }
    true
}

fn lengths(job: &Job, now: Timestamp, warnings: &mut Vec<Warning>) {
    if let (Some(pool), None) = (&job.pool, job.timeout) {
        let text = format!("has no timeout: if it hangs, it keeps its seat in pool {}", pool.name);
        warnings.push(Warning::about(
            job,
            Kind::PoolNoTimeout,
            &text,
            "set `timeout`, here or in [defaults]",
        ));
    }
    let Some(takes) = job.takes else { return };
    let shown = duration::exact(takes);
    if let Some(timeout) = job.timeout.filter(|timeout| *timeout < takes) {
        let text = format!("takes {shown}, but times out after {}", duration::exact(timeout));
        warnings.push(Warning::about(
            job,
            Kind::ShortTimeout,
            &text,
            "raise `timeout`, or correct `takes`",
        ));
    }
    let gap = |timing: &Timing| {
        let first = timing.next_slot(now)?.at;
        Some(timing.next_slot(first)?.at.duration_since(first).unsigned_abs())
    };
    if job.overlap == Overlap::Skip
        && let Some(gap) = job.timings.iter().filter_map(gap).min().filter(|gap| *gap < takes)
    {
        let gap = duration::exact(gap);
        let text = format!("takes {shown}, but is due again after {gap}, so runs will be skipped");
        warnings.push(Warning::about(
            job,
            Kind::Overlap,
            &text,
            "schedule it less often, or set `overlap`",
        ));
    }
}

#[cfg(test)]
mod tests;
