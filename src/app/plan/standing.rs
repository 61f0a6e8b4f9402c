//! What the store holds now, and a plan takes over: holds, use, turns and the runs that are owed.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use offpeak_core::model::clock::before;
use offpeak_core::model::duration::{DAY, HOUR};
use offpeak_core::model::error::{CoreResult, StoreResult};
use offpeak_core::model::job::Job;
use offpeak_core::model::name::{JobName, QuotaName, QuotaRef};
use offpeak_core::model::period::{Period, Unit};
use offpeak_core::model::quota::Rules;
use offpeak_core::model::run::{Origin, Outcome, Run};
use offpeak_core::model::turn::Turn;
use offpeak_core::ports::ledger::{Hold, Use, UseQuery};
use offpeak_core::ports::records::Filter;
use offpeak_core::ports::transaction::Transaction;
use offpeak_core::quota;

use super::PlanInput;
use super::input::TICK;

const MOST_USES: u32 = 100_000;
/// The work of playing them grows with the square of their number.
const MOST_OWED: usize = 500;

#[derive(Clone, Default)]
pub struct Standing {
    /// When it takes effect. `None` if the plan's days are over.
    pub(super) at: Option<Timestamp>,
    pub holds: Vec<Hold>,
    /// These three are empty unless the plan's days include the present.
    pub uses: BTreeMap<QuotaRef, Vec<Use>>,
    turns: BTreeMap<JobName, Turn>,
    /// The followers, slots and attempts that wait. Queued runs are read apart.
    pub owed: Vec<Run>,
}

/// How far back a quota's rules can count.
fn sight(rules: &Rules, now: Timestamp) -> Timestamp {
    let days = match rules.per.keys().max() {
        Some(Unit::Month) => 31,
        Some(Unit::Week) => 7,
        _ => 1,
    };
    before(now, rules.reach().max(days * DAY + HOUR))
}

fn uses_from(txn: &mut Transaction<'_>, to: &QuotaRef, at: Timestamp) -> StoreResult<Vec<Use>> {
    txn.tx.uses(to, UseQuery::After { at, id: "", limit: MOST_USES })
}

impl Standing {
    /// `now` is when the queued runs that are due will start. `jobs` is in name order.
    pub(super) fn read(
        txn: &mut Transaction<'_>,
        jobs: &[Job],
        span: Period,
        now: Timestamp,
    ) -> StoreResult<Self> {
        let at = before(now.max(span.start), TICK);
        let mut standing = Self { at: (now < span.end).then_some(at), ..Self::default() };
        let mut names = BTreeSet::from_iter(txn.tx.quota_names()?);
        names.extend(txn.policy.quotas.rules.keys().cloned());
        for name in names.iter().filter(|_| now < span.end) {
            standing.holds.extend(txn.tx.holds(name)?.into_iter().filter(|hold| hold.until > at));
        }
        if !span.contains(now) {
            return Ok(standing);
        }
        for (name, rules) in &txn.policy.quotas.rules {
            for account in txn.tx.known(name)?.into_iter().flat_map(|known| known.accounts) {
                let to = QuotaRef { quota: name.clone(), account };
                let uses = uses_from(txn, &to, sight(rules, now))?;
                standing.uses.extend((!uses.is_empty()).then_some((to, uses)));
            }
        }
        standing.turns = txn.tx.turns(None)?;
        let is_owed = |run: &Run| {
            // The plan's own daemon claims a slot that falls due after `at`.
            let is_own = run.origin.is_scheduled() && run.due > at;
            (run.outcome == Outcome::Pending && !is_own)
                && !matches!(run.origin, Origin::Manual | Origin::Queue)
                && jobs.binary_search_by(|job| job.name.cmp(&run.job)).is_ok()
        };
        standing.owed =
            txn.tx.open_runs(None)?.into_iter().filter(is_owed).take(MOST_OWED).collect();
        Ok(standing)
    }

    /// An agent's job obeys its holds even if it is charged to no quota.
    pub(super) fn may_delay(&self, job: &Job) -> bool {
        job.agent.is_some() && !self.holds.is_empty()
            || self.owed.iter().any(|run| run.job == job.name)
    }

    /// A follower has the slot of its leader, so this also finds the rest of an owed run's chain.
    pub(super) fn owes_slot(&self, slot: Timestamp) -> bool {
        self.owed.iter().any(|run| run.slot == slot)
    }

    /// Writes it into the store of a plan of `jobs`. Gives the owed runs as they are stored there,
    /// and the played runs that they replace.
    pub(super) fn apply(
        &self,
        txn: &mut Transaction<'_>,
        input: &PlanInput,
        jobs: &[&Job],
    ) -> CoreResult<(Vec<Run>, Vec<Run>)> {
        let (now, mut added, mut replaced) = (txn.now, Vec::new(), Vec::new());
        for job in jobs {
            let owed = Vec::from_iter(self.owed.iter().filter(|run| run.job == job.name));
            let open =
                if owed.is_empty() { Vec::new() } else { txn.tx.open_runs(Some(&job.name))? };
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
            if let Some(turn) = self.turns.get(&job.name) {
                let [started_at, refused_at] =
                    [turn.started_at, turn.refused_at].map(|at| at.map(|at| at.min(now)));
                txn.tx.set_turn(&job.name, &Turn { started_at, refused_at, ..turn.clone() })?;
            }
        }
        let queued = jobs.iter().flat_map(|job| input.queue.of(&job.name)).map(|run| &run.job);
        let charges = jobs.iter().copied().chain(queued).flat_map(|job| &job.quota);
        let charged: BTreeSet<&QuotaName> = charges.map(|charge| &charge.to.quota).collect();
        for (to, uses) in self.uses.iter().filter(|(to, _)| charged.contains(&to.quota)) {
            top_up(txn, to, uses, input.span.start)?;
        }
        for hold in &self.holds {
            txn.tx.put_hold(&Hold { since: now, also_since: None, ..hold.clone() })?;
        }
        txn.wake_daemon();
        Ok((added, replaced))
    }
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
