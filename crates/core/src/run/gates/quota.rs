//! The gates of quotas.

use super::{Answer, Query, priority, skip, turns};
use crate::fleet::agreement;
use crate::model::cause::{Cause, Shortage, Wait};
use crate::model::error::CoreResult;
use crate::model::name::QuotaRef;
use crate::model::run::Outcome;
use crate::ports::transaction::Transaction;
use crate::quota::{self, Refusal};

/// It is an error if this host's quotas or pool differ from the database's.
pub fn agreement(query: &mut Query<'_, '_>) -> CoreResult<Answer> {
    agreement::require_for_job(query.txn, query.job).map(|()| Answer::Open)
}

pub fn refused(Refusal { message, opens_at }: Refusal, quota: Option<QuotaRef>) -> Answer {
    let shortage = Shortage { quota, message };
    match opens_at {
        Some(_) => Answer::Wait(Wait::Quota(shortage), opens_at),
        None => Answer::End(Outcome::Skipped, Cause::NoRoom(shortage)),
    }
}

pub fn charges(Query { txn, job, run, .. }: &mut Query<'_, '_>) -> CoreResult<Answer> {
    if job.quota.is_empty() {
        return Ok(Answer::Open);
    }
    let (quotas, mut answer) = (&txn.policy.quotas, Answer::Open);
    if let Some(mut refusal) = quota::room(txn.tx, quotas, &job.quota)? {
        let mut short = &job.quota[0];
        for charge in &job.quota[1..] {
            if quota::room(txn.tx, quotas, std::slice::from_ref(charge))?.as_ref() == Some(&refusal)
            {
                short = charge;
            }
        }
        if run.origin.waits_for_room() && refusal.opens_at.is_none() {
            refusal.opens_at = quota::next_room(txn.tx, quotas, &job.quota)?;
        }
        answer = refused(refusal, Some(short.to.clone()));
    }
    match answer {
        Answer::End(..) => Ok(answer),
        _ => match priority::objection(txn, job)? {
            None if answer == Answer::Open => turns::objection(txn, job, run)?,
            objection => objection,
        }
        .map_or(Ok(answer), |cause| match run.origin.waits_for_room() {
            true => wait_for_priority(txn, &cause),
            false => skip(cause),
        }),
    }
}

/// The room may be free before the quota's day ends, if a run that it is kept for does not come.
fn wait_for_priority(txn: &mut Transaction<'_>, cause: &Cause) -> CoreResult<Answer> {
    let quota = cause.short_quota().cloned();
    let until = quota.as_ref().map(|to| priority::day_end(txn, to)).transpose()?.flatten();
    Ok(Answer::Wait(Wait::Priority(Shortage { quota, message: cause.to_string() }), until))
}
