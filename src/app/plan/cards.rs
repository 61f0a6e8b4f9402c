//! A plan plays a job's cards as charges. A run may wait into the next day for a charge, but only for
//! a card of its own date, so the plan ends such a wait before the quota's day ends,
//! or the machine sleeps.

use std::collections::BTreeSet;

use jiff::Timestamp;
use offpeak_core::model::amount::Cost;
use offpeak_core::model::cause::{Cause, Wait};
use offpeak_core::model::clock::before;
use offpeak_core::model::end::Report;
use offpeak_core::model::error::CoreResult;
use offpeak_core::model::name::QuotaRef;
use offpeak_core::model::period::{Period, Unit};
use offpeak_core::model::quota::Charge;
use offpeak_core::model::run::Outcome;
use offpeak_core::ports::transaction::Transaction;
use offpeak_core::quota;
use offpeak_core::run::ending;

use super::input::{PlanInput, TICK};
use super::slots::JobGroup;

/// The last instant of each day in `span`, for each quota whose cards the group takes.
pub(super) fn day_ends(input: &PlanInput, group: &JobGroup<'_>, span: Period) -> Vec<Timestamp> {
    let quotas = &input.policy.quotas;
    let sources = group.iter().filter_map(|(job, _)| input.card_quotas.get(&job.name));
    let mut ends = Vec::new();
    for name in BTreeSet::from_iter(sources.flatten()) {
        let Some(rules) = quotas.rules.get(name) else { continue };
        let (calendar, mut at) = (rules.calendar(&quotas.zone), span.start);
        while at < span.end {
            at = calendar.period(Unit::Day, at).end;
            ends.push(before(at, TICK));
        }
    }
    ends
}

/// Skips the runs that wait for a card which has no room on its quota's present day.
pub(super) fn end_waits(txn: &mut Transaction<'_>, input: &PlanInput) -> CoreResult<()> {
    let quotas = &input.policy.quotas;
    for mut run in txn.tx.open_runs(None)? {
        let Some(Cause::Waits(Wait::Quota(shortage))) = run.cause.clone() else { continue };
        let is_its_source = |to: &QuotaRef| {
            input.card_quotas.get(&run.job).is_some_and(|it| it.contains(&to.quota))
        };
        let Some(to) = shortage.quota.clone().filter(is_its_source) else { continue };
        let day = quotas.get(&to.quota)?.calendar(&quotas.zone).period(Unit::Day, txn.now);
        let refusal = quota::room(txn.tx, quotas, &[Charge { to, cost: Cost::ONE }])?;
        if refusal.is_some_and(|it| it.opens_at.is_none_or(|at| !day.contains(at))) {
            txn.wake_daemon();
            let report = Report::unstarted(Outcome::Skipped, Cause::NoRoom(shortage));
            ending::record(txn, &mut run, &report)?;
        }
    }
    Ok(())
}
