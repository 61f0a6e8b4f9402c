//! The gates of quotas and cards.

use super::{Answer, Query, priority, skip};
use crate::fleet::agreement;
use crate::name::{CardId, QuotaRef};
use crate::quota::{self, Attempt, NextCard, QuotaResult, Refusal};
use crate::run::{Cause, Outcome, Run, Shortage, Wait};
use crate::turn::Turn;

/// It is an error if this host's quotas or pool differ from the database's.
pub fn agreement(query: &mut Query<'_, '_>) -> QuotaResult<Answer> {
    agreement::require_for_job(query.turn, query.job).map(|()| Answer::Open)
}

pub fn refused(Refusal { message, opens_at }: Refusal, quota: Option<QuotaRef>) -> Answer {
    let shortage = Shortage { quota, message };
    match opens_at {
        Some(_) => Answer::Wait(Wait::Quota(shortage), opens_at),
        None => Answer::End(Outcome::Skipped, Cause::NoRoom(shortage)),
    }
}

pub fn charges(Query { turn, job, .. }: &mut Query<'_, '_>) -> QuotaResult<Answer> {
    if job.quota.is_empty() {
        return Ok(Answer::Open);
    }
    let (quotas, mut answer) = (&turn.policy.quotas, Answer::Open);
    if let Some(refusal) = quota::room(turn.tx, quotas, &job.quota)? {
        let mut short = &job.quota[0];
        for charge in &job.quota[1..] {
            if quota::room(turn.tx, quotas, std::slice::from_ref(charge))?.as_ref()
                == Some(&refusal)
            {
                short = charge;
            }
        }
        answer = refused(refusal, Some(short.to.clone()));
    }
    match answer {
        Answer::End(..) => Ok(answer),
        _ => priority::objection(turn, job)?.map_or(Ok(answer), skip),
    }
}

pub fn card(query: &mut Query<'_, '_>) -> QuotaResult<Answer> {
    let Some(source) = &query.job.cards else { return Ok(Answer::Open) };
    match next_card(query.turn, source, query.run, query.only_card)? {
        NextCard::Due(card) => query.card = Some(card),
        NextCard::Refused(refusal) => return Ok(refused(refusal, None)),
        NextCard::None(message) => return skip(Cause::NoCard(message)),
    }
    Ok(Answer::Open)
}

/// The first card that is due and has not been tried in this attempt.
pub fn next_card(
    turn: &mut Turn<'_>,
    source: &QuotaRef,
    run: &Run,
    only: Option<&CardId>,
) -> QuotaResult<NextCard> {
    let attempt = Attempt { job: &run.job, slot: run.slot, number: run.attempt };
    quota::next_card(turn.tx, &turn.policy.quotas, source, only, Some(attempt))
}
