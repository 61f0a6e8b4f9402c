//! Quota rules and pool sizes, as every host must have them.
//!
//! Two hosts with two limits would each be right by its own file, and together overbook. So the
//! first to use a quota or pool leaves its terms in the store, and only `offpeak apply` changes them.

use std::collections::BTreeMap;

use crate::model::error::CoreResult;
use crate::model::error::StoreResult;
use crate::model::fleet::{Agreement, Subject, Terms};
use crate::model::input::InputError;
use crate::model::job::Job;
use crate::model::policy::Policy;
use crate::notice;
use crate::ports::fleet::Fleet;
use crate::ports::fleet::Standing;
use crate::ports::locks::Lock;
use crate::ports::transaction::Transaction;

fn terms_of_policy(policy: &Policy) -> impl Iterator<Item = (Subject, Terms)> {
    let pools = policy.pools.iter();
    let quotas = policy.quotas.rules.iter().filter(|(_, rules)| !rules.is_empty());
    pools.map(|(name, size)| (Subject::Pool(name.clone()), Terms::Seats(*size))).chain(
        quotas.map(|(name, rules)| (Subject::Quota(name.clone()), Terms::Rules(rules.clone()))),
    )
}

/// The pool and the quotas that `job` uses, as this host has them.
pub fn terms_of_job(policy: &Policy, job: &Job) -> Vec<(Subject, Terms)> {
    let pool =
        job.pool.iter().map(|pool| (Subject::Pool(pool.name.clone()), Terms::Seats(pool.size)));
    let quotas = job.spends().filter_map(|used| {
        let rules = policy.quotas.get(&used.quota).ok()?;
        Some((Subject::Quota(used.quota.clone()), Terms::Rules(rules.clone())))
    });
    pool.chain(quotas).collect()
}

/// Refuses a job whose pool or quotas this host has wrong. The caller holds their locks.
pub fn require_for_job(txn: &mut Transaction<'_>, job: &Job) -> CoreResult<()> {
    if !txn.tx.is_shared() {
        return Ok(());
    }
    terms_of_job(txn.policy, job).into_iter().try_for_each(|(subject, own)| {
        Standing::read(txn.tx, &subject, &own)?.require(txn.tx, &subject, own)
    })
}

/// Everything in which `policy` differs from the store.
pub fn disputes(tx: &mut dyn Fleet, policy: &Policy) -> StoreResult<Vec<(Subject, InputError)>> {
    let agreed: BTreeMap<_, _> = tx.agreements()?.into_iter().collect();
    let dispute = |(subject, own)| match Standing::of(&subject, &own, agreed.get(&subject)) {
        Standing::Disputed(error) => Some((subject, error)),
        Standing::Agreed | Standing::First => None,
    };
    Ok(terms_of_policy(policy).filter_map(dispute).collect())
}

/// Refuses a policy with any quota that differs from the store's.
pub fn require_for_quotas(tx: &mut dyn Fleet, policy: &Policy) -> CoreResult<()> {
    let mut disputes = disputes(tx, policy)?.into_iter();
    let of_a_quota = disputes.find(|(subject, _)| matches!(subject, Subject::Quota(_)));
    of_a_quota.map_or(Ok(()), |(_, error)| Err(error.into()))
}

#[derive(Clone, Debug, PartialEq)]
pub struct Applied {
    pub subject: Subject,
    pub before: Option<Terms>,
    pub after: Terms,
}

/// Makes this host's terms everyone's, and gives those that changed. A quota or pool that this
/// host lacks is left as it is: it may be another host's.
pub fn apply(txn: &mut Transaction<'_>) -> CoreResult<Vec<Applied>> {
    let agreed: BTreeMap<_, _> = txn.tx.agreements()?.into_iter().collect();
    let differs = |(subject, own): &(Subject, Terms)| {
        Standing::of(subject, own, agreed.get(subject)) != Standing::Agreed
    };
    let changed: Vec<_> = terms_of_policy(txn.policy).filter(differs).collect();
    let mut locks: Vec<_> = changed.iter().map(|(subject, _)| subject.lock()).collect();
    locks.extend(txn.tx.quota_names()?.into_iter().map(Lock::Quota));
    let since = txn.tx.lock(&locks)?;
    let mut applied = Vec::new();
    for (subject, after) in changed {
        let before = txn.tx.agreement(&subject)?.map(|agreed| agreed.terms);
        let applied_by = Some(txn.me().host.clone());
        txn.tx.put_agreement(&subject, &Agreement { terms: after.clone(), since, applied_by })?;
        applied.push(Applied { subject, before, after });
    }
    // Waiting cards move to where the new rules put them.
    notice::sweep_cards(txn)?;
    Ok(applied)
}
