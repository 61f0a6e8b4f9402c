//! Quota rules and pool sizes, as every host must have them.
//!
//! Two hosts with two limits would each be right by its own file, and together overbook. So the
//! first to use a quota or pool leaves its terms in the store, and only `offpeak apply` changes them.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU32;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Fleet;
use crate::duration;
use crate::input::InputError;
use crate::job::Job;
use crate::name::{HostName, PoolName, QuotaName};
use crate::notice;
use crate::policy::Policy;
use crate::quota::{QuotaResult, Rules};
use crate::store::{Lock, StoreResult};
use crate::text::counted;
use crate::turn::Turn;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Pool(PoolName),
    Quota(QuotaName),
}

impl Subject {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Pool(_) => "pool",
            Self::Quota(_) => "quota",
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Pool(name) => name.as_str(),
            Self::Quota(name) => name.as_str(),
        }
    }

    fn lock(&self) -> Lock {
        match self {
            Self::Pool(name) => Lock::Pool(name.clone()),
            Self::Quota(name) => Lock::Quota(name.clone()),
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind(), self.name())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Terms {
    Seats(NonZeroU32),
    Rules(Rules),
}

impl fmt::Display for Terms {
    /// Names everything in which two of them can differ.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rules = match self {
            Self::Seats(size) => return f.write_str(&counted(size.get(), "seat")),
            Self::Rules(rules) => rules,
        };
        write!(f, "{rules}")?;
        if let Some(zone) = &rules.timezone {
            write!(f, ", in {zone}")?;
        }
        if let Some(time) = rules.day_starts {
            write!(f, ", from {}", time.strftime("%H:%M"))?;
        }
        rules.horizon.map_or(Ok(()), |ahead| write!(f, ", {} ahead", duration::exact(ahead)))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Agreement {
    pub terms: Terms,
    pub since: Timestamp,
    /// `None` if the terms came with their first use.
    pub applied_by: Option<HostName>,
}

/// How a host's terms stand to the store's.
#[derive(Clone, Debug, PartialEq)]
pub enum Standing {
    Agreed,
    /// The store has none yet.
    First,
    Disputed(InputError),
}

impl Standing {
    fn of(subject: &Subject, own: &Terms, agreed: Option<&Agreement>) -> Self {
        let Some(agreed) = agreed else { return Self::First };
        if agreed.terms == *own {
            return Self::Agreed;
        }
        let by = agreed.applied_by.as_ref().map(|host| format!(", as {host} applied it"));
        let (kept, by) = (&agreed.terms, by.unwrap_or_default());
        let message = format!("{subject} is {own} here, but {kept} in the database{by}");
        let flag = match own {
            Terms::Seats(size) => format!(" --pool {}={size}", subject.name()),
            Terms::Rules(_) => String::new(),
        };
        Self::Disputed(InputError::new(message).with_hint(format!(
            "make this host agree, or run `offpeak apply{flag}` here to change it for every host"
        )))
    }

    /// The caller holds the subject's lock.
    pub fn read(tx: &mut dyn Fleet, subject: &Subject, own: &Terms) -> StoreResult<Self> {
        Ok(match tx.is_shared() {
            true => Self::of(subject, own, tx.agreement(subject)?.as_ref()),
            false => Self::Agreed,
        })
    }

    /// Refuses terms that are disputed, and keeps those that are the first.
    pub fn require(&self, tx: &mut dyn Fleet, subject: &Subject, own: Terms) -> QuotaResult<()> {
        match self {
            Self::Disputed(error) => return Err(error.clone().into()),
            Self::First if !tx.is_read_only() => {
                let since = tx.lock(&[subject.lock()])?;
                tx.put_agreement(subject, &Agreement { terms: own, since, applied_by: None })?;
            }
            Self::First | Self::Agreed => {}
        }
        Ok(())
    }
}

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
    let quotas = job.quota.iter().map(|charge| &charge.to).chain(&job.cards).filter_map(|used| {
        let rules = policy.quotas.get(&used.quota).ok()?;
        Some((Subject::Quota(used.quota.clone()), Terms::Rules(rules.clone())))
    });
    pool.chain(quotas).collect()
}

/// Refuses a job whose pool or quotas this host has wrong. The caller holds their locks.
pub fn require_for_job(turn: &mut Turn<'_>, job: &Job) -> QuotaResult<()> {
    if !turn.tx.is_shared() {
        return Ok(());
    }
    terms_of_job(turn.policy, job).into_iter().try_for_each(|(subject, own)| {
        Standing::read(turn.tx, &subject, &own)?.require(turn.tx, &subject, own)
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
pub fn require_for_quotas(tx: &mut dyn Fleet, policy: &Policy) -> QuotaResult<()> {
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
pub fn apply(turn: &mut Turn<'_>) -> QuotaResult<Vec<Applied>> {
    let agreed: BTreeMap<_, _> = turn.tx.agreements()?.into_iter().collect();
    let differs = |(subject, own): &(Subject, Terms)| {
        Standing::of(subject, own, agreed.get(subject)) != Standing::Agreed
    };
    let changed: Vec<_> = terms_of_policy(turn.policy).filter(differs).collect();
    let mut locks: Vec<_> = changed.iter().map(|(subject, _)| subject.lock()).collect();
    locks.extend(turn.tx.quota_names()?.into_iter().map(Lock::Quota));
    let since = turn.tx.lock(&locks)?;
    let mut applied = Vec::new();
    for (subject, after) in changed {
        let before = turn.tx.agreement(&subject)?.map(|agreed| agreed.terms);
        let applied_by = Some(turn.me().host.clone());
        turn.tx.put_agreement(&subject, &Agreement { terms: after.clone(), since, applied_by })?;
        applied.push(Applied { subject, before, after });
    }
    // Waiting cards move to where the new rules put them.
    notice::sweep_cards(turn)?;
    Ok(applied)
}
