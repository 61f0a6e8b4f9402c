//! Periods that hold more use than their limit, which only use made elsewhere can bring about.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;

use super::locked::LockedQuota;
use super::obstacle::period_name;
use crate::model::amount::Measure;
use crate::model::card::State;
use crate::model::clock::{after, before};
use crate::model::error::CoreResult;
use crate::model::name::{QuotaName, QuotaRef};
use crate::model::notice::{Kind, Notice};
use crate::model::period::{Period, Unit};
use crate::model::quota::{Quotas, span};
use crate::ports::ledger::{CardQuery, Ledger};

const INSTANT: Duration = Duration::from_micros(1);

#[derive(Clone, Debug, PartialEq)]
pub struct Excess {
    pub to: QuotaRef,
    /// `for 2026-09-02`, or `in the last 24h`.
    when: String,
    /// The start of the period, or for a rolling limit of the day.
    since: Timestamp,
    used: u64,
    limit: u64,
    measure: Measure,
    /// `None` for a rolling limit.
    unit: Option<Unit>,
}

impl Excess {
    pub const NEXT_STEP: &str = "look at the site; if one post is counted twice, have its publisher \
                                 call `offpeak result --source` with the id or URL in its row";
}

impl fmt::Display for Excess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { to, when, measure, .. } = self;
        let (used, limit) = (measure.show(self.used), measure.show(self.limit));
        write!(f, "{to} is over its limit {when}: {used} of {limit}")?;
        self.unit.iter().try_for_each(|unit| write!(f, " per {unit}"))
    }
}

/// In the calendar periods that hold one of `instants`, and in the rolling spans that end now.
fn find(
    tx: &mut dyn Ledger,
    locked: &LockedQuota,
    instants: &[Timestamp],
) -> CoreResult<Vec<Excess>> {
    let Some(rules) = locked.rules else { return Ok(Vec::new()) };
    let (calendar, now) = (&locked.calendar, locked.now);
    let mut limits = Vec::new();
    for (unit, limit) in &rules.per {
        let mut periods = Vec::from_iter(instants.iter().map(|at| calendar.period(*unit, *at)));
        periods.dedup();
        limits.extend(periods.into_iter().map(|period| {
            let when = format!("for {}", period_name(*unit, period, calendar, now));
            (period, when, period.start, *limit, Some(*unit))
        }));
    }
    for rule in &rules.rolling {
        let end = after(now, INSTANT);
        let when = format!("in the last {}", span(rule.within));
        let period = Period { start: before(end, rule.within), end };
        limits.push((period, when, calendar.start_of(locked.today), rule.limit, None));
    }
    let mut found = Vec::new();
    for to in locked.refs() {
        // A post that is under way may have its row already, and not yet its source.
        let unsettled = tx.cards(&to, CardQuery::Unsettled)?;
        if unsettled.iter().any(|card| card.state == State::Started && card.source.is_none()) {
            continue;
        }
        for (period, when, since, limit, unit) in limits.iter().cloned() {
            let (measure, used) = (rules.unit, tx.used(&to, rules.unit, period)?);
            if used > limit {
                found.push(Excess { to: to.clone(), when, since, used, limit, measure, unit });
            }
        }
    }
    Ok(found)
}

pub(super) fn at_present(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    name: &QuotaName,
) -> CoreResult<Vec<Excess>> {
    let locked = LockedQuota::open(tx, quotas, name)?;
    find(tx, &locked, &[locked.now])
}

/// One for each period. They include yesterday's, since its last rows may have come overnight.
pub(super) fn notices(
    tx: &mut dyn Ledger,
    quotas: &Quotas,
    name: &QuotaName,
) -> CoreResult<Vec<Notice>> {
    let locked = LockedQuota::open(tx, quotas, name)?;
    let yesterday = before(locked.calendar.start_of(locked.today), INSTANT);
    let notice = |excess: Excess| {
        let rule = excess.unit.map_or("span".into(), |unit| unit.to_string());
        let topic = format!("limit {} {rule} {}", excess.to, excess.since.as_second());
        Notice::new(Kind::OverLimit, topic, excess.to_string(), locked.now)
    };
    Ok(find(tx, &locked, &[yesterday, locked.now])?.into_iter().map(notice).collect())
}
