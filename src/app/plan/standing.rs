//! What the store holds now, and a plan takes over: holds, use, turns and the runs that are owed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::model::agent::Client;
use offpeak_core::model::clock::before;
use offpeak_core::model::duration::{DAY, HOUR};
use offpeak_core::model::error::StoreResult;
use offpeak_core::model::job::Job;
use offpeak_core::model::name::{JobName, QuotaRef};
use offpeak_core::model::period::{Period, Unit};
use offpeak_core::model::quota::Rules;
use offpeak_core::model::run::{Origin, Outcome, Run};
use offpeak_core::model::turn::Turn;
use offpeak_core::ports::ledger::{Hold, Use, UseQuery};
use offpeak_core::ports::transaction::Transaction;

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
    pub(super) turns: BTreeMap<JobName, Turn>,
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

pub(super) fn uses_from(
    txn: &mut Transaction<'_>,
    to: &QuotaRef,
    at: Timestamp,
) -> StoreResult<Vec<Use>> {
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
        let at = before(now.max(span.start), Duration::from_micros(1));
        let mut standing = Self { at: (now < span.end).then_some(at), ..Self::default() };
        let mut names = BTreeSet::from_iter(txn.tx.quota_names()?);
        names.extend(txn.policy.quotas.rules.keys().cloned());
        names.extend(Client::ALL.iter().map(|client| client.quota()));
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
}
