//! Makes a playback go on from what the real store holds.

use std::collections::BTreeSet;

use jiff::Timestamp;
use offpeak_core::model::error::{CoreResult, StoreResult};
use offpeak_core::model::job::Job;
use offpeak_core::model::name::{QuotaName, QuotaRef};
use offpeak_core::model::run::Run;
use offpeak_core::model::turn::Turn;
use offpeak_core::ports::ledger::{Hold, Use};
use offpeak_core::ports::records::Filter;
use offpeak_core::ports::transaction::Transaction;
use offpeak_core::quota;

use super::input::PlanInput;
use super::standing::uses_from;

/// Writes the standing into the store of a plan of `jobs`. Gives the owed runs as they are stored there,
/// and the played runs that they replace.
pub(super) fn apply(
    txn: &mut Transaction<'_>,
    input: &PlanInput,
    jobs: &[&Job],
) -> CoreResult<(Vec<Run>, Vec<Run>)> {
    let standing = &input.standing;
    let (now, mut added, mut replaced) = (txn.now, Vec::new(), Vec::new());
    for job in jobs {
        let owed = Vec::from_iter(standing.owed.iter().filter(|run| run.job == job.name));
        let open = if owed.is_empty() { Vec::new() } else { txn.tx.open_runs(Some(&job.name))? };
        for real in owed.into_iter().filter(|real| open.iter().all(|it| it.slot != real.slot)) {
            replaced.extend(undo_chain(txn, input, job, real.slot)?);
            let mut run = Run {
                due: real.due.clamp(input.span.start.min(now), now),
                not_before: real.not_before.max(now),
                host: txn.me().host.clone(),
                ..real.sibling(now)
            };
            txn.save(&mut run)?;
            added.push(Run { reason: real.reason, ..run });
        }
        if let Some(turn) = standing.turns.get(&job.name) {
            let [started_at, refused_at] =
                [turn.started_at, turn.refused_at].map(|at| at.map(|at| at.min(now)));
            txn.tx.set_turn(&job.name, &Turn { started_at, refused_at, ..turn.clone() })?;
        }
    }
    let queued = jobs.iter().flat_map(|job| input.queue.of(&job.name)).map(|run| &run.job);
    let charges = jobs.iter().copied().chain(queued).flat_map(|job| &job.quota);
    let charged: BTreeSet<&QuotaName> = charges.map(|charge| &charge.to.quota).collect();
    for (to, uses) in standing.uses.iter().filter(|(to, _)| charged.contains(&to.quota)) {
        top_up(txn, to, uses, input.span.start)?;
    }
    for hold in &standing.holds {
        txn.tx.put_hold(&Hold { since: now, also_since: None, ..hold.clone() })?;
    }
    txn.wake_daemon();
    Ok((added, replaced))
}

/// The plan has played the earlier hours as if all went well. This deletes what it played of a slot
/// that is really still owed, for the job and all that follow it.
fn undo_chain(
    txn: &mut Transaction<'_>,
    input: &PlanInput,
    job: &Job,
    slot: Timestamp,
) -> CoreResult<Vec<Run>> {
    let (mut undone, mut seen, mut to_visit) = (Vec::new(), BTreeSet::new(), vec![job]);
    while let Some(job) = to_visit.pop() {
        if !seen.insert(&job.name) {
            continue;
        }
        to_visit.extend(job.followers.iter().filter_map(|follower| input.job(follower.name())));
        for run in
            txn.tx.runs(&Filter::slot(&job.name, slot))?.into_iter().filter(|it| !it.is_open())
        {
            quota::refund(txn.tx, &txn.policy.quotas, run.id)?;
            txn.tx.delete_run(run.id)?;
            undone.push(run);
        }
    }
    Ok(undone)
}

/// Adds the real use that the runs played since `start` do not already stand for.
fn top_up(
    txn: &mut Transaction<'_>,
    to: &QuotaRef,
    real: &[Use],
    start: Timestamp,
) -> StoreResult<()> {
    let (now, quotas) = (txn.now, &txn.policy.quotas);
    let unit = quotas.unit(&to.quota);
    let mut played: u64 = uses_from(txn, to, start)?.iter().map(|it| unit.of(it.cost)).sum();
    let is_extra = |real: &&Use| {
        let left = played.checked_sub(unit.of(real.cost)).filter(|_| real.at >= start);
        left.map(|left| played = left).is_none()
    };
    let copy = |real: &Use| {
        let (id, at) = (format!("real {}", real.id), real.at.min(now));
        Use { id, at, cost: real.cost, run: None, source: None, noted_at: at, misdated: None }
    };
    let extra = Vec::from_iter(real.iter().filter(is_extra).map(copy));
    let zone = quotas.rules.get(&to.quota).and_then(|rules| rules.timezone.as_ref());
    txn.tx.remember(to, zone.unwrap_or(&quotas.zone))?;
    txn.tx.add_uses(to, &extra).map(drop)
}
