//! Whose turn it is when jobs of equal priority are short of a quota.
//!
//! A run leaves room for one coming run of each equal that is ahead of it, in each period that the
//! quota counts. While there is room for all of them, nobody is held back.

use std::cmp::Reverse;

use jiff::Timestamp;

use super::forecast::Forecast;
use crate::model::cause::{Cause, Reserved};
use crate::model::claims::Claimant;
use crate::model::error::CoreResult;
use crate::model::job::Job;
use crate::model::name::{JobName, QuotaRef};
use crate::model::quota::Charge;
use crate::model::run::{Origin, Run};
use crate::model::turn::Turn;
use crate::ports::transaction::Transaction;
use crate::quota::{self, Allowance};

const NAMED: usize = 3;

/// The lowest goes first: the job that has gone the most periods without a start, and among those
/// the one that lost a run last. By the time of the start alone, the last few jobs of a night would
/// share all the losses.
fn place(turn: &Turn, allowance: &Allowance, now: Timestamp) -> impl Ord + use<> {
    // A wrong clock must not send a job to the back for years.
    let [started, refused] =
        [turn.started_at, turn.refused_at].map(|at| at.filter(|at| *at <= now));
    let period = started.map(|at| allowance.calendar.period(allowance.unit, at).start);
    (period, Reverse(refused), started)
}

/// The jobs that come before `job` in `to`, in the order in which room is kept for them. Where equals
/// differ in cost, their turns decide which of them fit.
pub fn above<'t>(
    txn: &mut Transaction<'t>,
    job: &Job,
    to: &QuotaRef,
) -> CoreResult<Vec<(&'t JobName, &'t Claimant)>> {
    let (quotas, mut above) = (&txn.policy.quotas, txn.policy.claims.above(job, to));
    let each = |claimant: &Claimant| quotas.cost_to(&claimant.charges, to);
    let differ = |one: &Claimant, next: &Claimant| one.rank == next.rank && each(one) != each(next);
    if above.windows(2).any(|pair| differ(pair[0].1, pair[1].1))
        && let Some(allowance) = quota::allowances(txn.tx, quotas, to)?.first()
    {
        let (turns, new) = (txn.tx.turns(None)?, Turn::default());
        above.sort_by_cached_key(|(name, other)| {
            let turn = turns.get(*name).unwrap_or(&new);
            (Reverse(other.rank), !turn.would_use(to), place(turn, allowance, txn.now))
        });
    }
    Ok(above)
}

/// Why `run` must leave a quota that has room to its equals, if it must.
pub fn objection(txn: &mut Transaction<'_>, job: &Job, run: &Run) -> CoreResult<Option<Cause>> {
    // A person has asked for it, or it goes on with a turn that a hold cut short.
    let is_exempt = run.origin == Origin::Manual || run.is_by_hand() || run.follows_a_hold();
    if is_exempt || !txn.policy.claims.takes_turns(&job.name) {
        return Ok(None);
    }
    for Charge { to, .. } in &job.quota {
        for allowance in quota::allowances(txn.tx, &txn.policy.quotas, to)? {
            if let Some(cause) = objection_in(txn, job, to, &allowance)? {
                return Ok(Some(cause));
            }
        }
    }
    Ok(None)
}

fn objection_in(
    txn: &mut Transaction<'_>,
    job: &Job,
    to: &QuotaRef,
    allowance: &Allowance,
) -> CoreResult<Option<Cause>> {
    let quotas = &txn.policy.quotas;
    let (claims, now, cost) = (&txn.policy.claims, txn.now, quotas.cost_to(&job.quota, to));
    let each = |claimant: &Claimant| quotas.cost_to(&claimant.charges, to);
    let have_room = |others: &[(&JobName, &Claimant)], left: u64| {
        others.iter().map(|(_, other)| each(other)).sum::<u64>() + cost <= left
    };
    let (mut ahead, mut left) = (claims.equals(job, to), allowance.left);
    if ahead.is_empty() {
        return Ok(None);
    }
    let above = above(txn, job, to)?;
    let mut forecast = Forecast { txn, claims, day: allowance.period };
    for (name, higher) in above {
        left -= forecast.of(name, left / each(higher))?.runs * each(higher);
    }
    if have_room(&ahead, left) {
        return Ok(None);
    }
    let (turns, new) = (forecast.txn.tx.turns(None)?, Turn::default());
    let turn_of = |name: &JobName| turns.get(name).unwrap_or(&new);
    let own = place(turn_of(&job.name), allowance, now);
    ahead.retain(|(name, _)| {
        turn_of(name).would_use(to) && place(turn_of(name), allowance, now) < own
    });
    if have_room(&ahead, left) {
        return Ok(None);
    }
    ahead.sort_by_cached_key(|(name, _)| place(turn_of(name), allowance, now));
    let mut served = Vec::new();
    for (name, other) in ahead {
        // Nothing is kept for a run that could not be paid for anyway.
        let coming = forecast.of(name, (left / each(other)).min(1))?;
        if coming.runs > 0 {
            left -= each(other);
            let first = coming.first.map(|first| job.zone().local(first, now));
            served.push(Reserved { job: name.clone(), runs: 1, first });
        }
    }
    if served.is_empty() || cost <= left {
        return Ok(None);
    }
    let jobs = served.len();
    served.truncate(NAMED);
    let (quota, unit, left) = (to.clone(), allowance.unit, allowance.left);
    let measure = quotas.unit(&to.quota);
    Ok(Some(Cause::OthersTurn { quota, unit, measure, left, ahead: served, jobs }))
}
