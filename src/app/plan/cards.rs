//! A plan plays a job's cards as charges. A run may wait into the next day for a charge, but only for
//! a card of its own date, so the plan ends such a wait when the quota's day does.

use std::collections::BTreeSet;

use jiff::Timestamp;
use offpeak_core::model::cause::{Cause, Wait};
use offpeak_core::model::clock::before;
use offpeak_core::model::end::Report;
use offpeak_core::model::error::CoreResult;
use offpeak_core::model::name::QuotaName;
use offpeak_core::model::period::{Period, Unit};
use offpeak_core::model::run::Outcome;
use offpeak_core::ports::transaction::Transaction;
use offpeak_core::run::ending;

use super::input::{PlanInput, TICK};
use super::slots::JobGroup;

/// The last instant of each day in `span`, for each quota whose cards the group takes.
pub(super) fn day_ends<'a>(
    input: &'a PlanInput,
    group: &JobGroup<'_>,
    span: Period,
) -> Vec<(Timestamp, &'a QuotaName)> {
    let quotas = &input.policy.quotas;
    let sources = group.iter().filter_map(|(job, _)| input.card_quotas.get(&job.name));
    let mut ends = Vec::new();
    for name in BTreeSet::from_iter(sources.flatten()) {
        let Some(rules) = quotas.rules.get(name) else { continue };
        let (calendar, mut at) = (rules.calendar(&quotas.zone), span.start);
        while at < span.end {
            at = calendar.period(Unit::Day, at).end;
            ends.push((before(at, TICK), name));
        }
    }
    ends
}

/// Skips the runs that still wait for a card of `quota`.
pub(super) fn end_waits(
    txn: &mut Transaction<'_>,
    input: &PlanInput,
    quota: &QuotaName,
) -> CoreResult<()> {
    for mut run in txn.tx.open_runs(None)? {
        if let Some(Cause::Waits(Wait::Quota(shortage))) = run.cause.clone()
            && shortage.quota.as_ref().is_some_and(|to| to.quota == *quota)
            && input.card_quotas.get(&run.job).is_some_and(|own| own.contains(quota))
        {
            txn.wake_daemon();
            let report = Report::unstarted(Outcome::Skipped, Cause::NoRoom(shortage));
            ending::record(txn, &mut run, &report)?;
        }
    }
    Ok(())
}
