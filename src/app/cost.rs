//! What runs reported as their cost, by day and by job. As in the digest, every attempt counts, at
//! the time of its end.

use std::collections::{BTreeMap, HashMap};

use jiff::civil::Date;
use jiff::{Timestamp, ToSpan};
use offpeak_core::model::amount::Usd;
use offpeak_core::model::error::StoreResult;
use offpeak_core::model::name::JobName;
use offpeak_core::model::period::Period;
use offpeak_core::model::zone::Zone;
use offpeak_core::ports::endings::Ending;
use offpeak_core::ports::transaction::Transaction;
use offpeak_core::report;

use super::reporter::Reporter;
use crate::base::failure::Result;

pub struct Costs {
    pub first: Date,
    pub last: Date,
    pub today: Date,
    /// Every date from `first` to `last`.
    pub by_day: BTreeMap<Date, Usd>,
    /// The highest first.
    pub by_job: Vec<(JobName, Usd)>,
}

/// From the start of `first` to the end of `last`.
pub fn dates(zone: &Zone, first: Date, last: Date) -> Period {
    let start = |date: Date| zone.first_instant(date.into());
    Period { start: start(first), end: start(last.saturating_add(1.day())) }
}

/// The `days` days that end with `last`, or with today.
pub fn costs(reporter: &Reporter, last: Option<Date>, days: u16) -> Result<Costs> {
    let zone = reporter.zone();
    reporter.look(|txn, _| {
        let today = zone.date(txn.now);
        let last = last.unwrap_or(today);
        let first = last.saturating_sub((i64::from(days) - 1).days());
        let every_day = first.series(1.day()).take(days.into()).map(|date| (date, Usd::ZERO));
        let (mut by_day, mut by_job) = (BTreeMap::from_iter(every_day), HashMap::new());
        each(txn, dates(zone, first, last), &mut |at, run| {
            for sum in
                [by_day.entry(zone.date(at)).or_default(), by_job.entry(run.job).or_default()]
            {
                *sum = *sum + run.cost.unwrap_or_default();
            }
        })?;
        Ok(Costs { first, last, today, by_day, by_job: report::by_cost(by_job) })
    })
}

/// Visits the runs with a cost in `span`, the latest first. What a running job has cost counts now.
pub(super) fn each(
    txn: &mut Transaction<'_>,
    span: Period,
    visit: &mut dyn FnMut(Timestamp, Ending),
) -> StoreResult<()> {
    if span.contains(txn.now) {
        let running = txn.tx.supervised_runs(None)?;
        let with_cost = running.iter().filter(|run| run.result.cost.is_some());
        with_cost.for_each(|run| visit(txn.now, run.into()));
    }
    txn.tx.each_cost(span, visit)
}
