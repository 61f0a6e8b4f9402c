//! The gate at which a run gets its card or its draft.

use super::quota::refused;
use super::{Answer, Query, skip};
use crate::model::cause::Cause;
use crate::model::error::{CoreResult, StoreResult};
use crate::model::job::Job;
use crate::model::name::CardId;
use crate::model::run::Run;
use crate::ports::ledger::Attempt;
use crate::ports::transaction::Transaction;
use crate::quota::{self, Claim, NextCard};
use crate::run::recovery;

pub fn card(query: &mut Query<'_, '_>) -> CoreResult<Answer> {
    if !query.job.takes_cards() {
        return Ok(Answer::Open);
    }
    // A writer that was killed has its draft until its end is recorded.
    let writers = writers(query.txn, query.job)?;
    let lost = recovery::in_need(query.txn, &writers)?;
    if !lost.is_empty() {
        return Ok(Answer::Recover(lost));
    }
    match next_card(query.txn, query.job, query.run, query.only_card)? {
        NextCard::Due(card) => query.card = Some(card),
        NextCard::Refused(refusal) => return Ok(refused(refusal, None)),
        NextCard::None(message) => return skip(Cause::NoCard(message)),
    }
    Ok(Answer::Open)
}

pub fn when_open(query: &Query<'_, '_>) -> Option<String> {
    let id = &query.card.as_ref()?.id;
    Some(match query.job.writes_drafts() {
        true => format!("draft {id} is to be written"),
        false => format!("card {id} is due"),
    })
}

/// The runs, of any job, that have a card of the job's `drafts`. Such a run is the draft's claim: it
/// is written under the quota's lock, and ends with the run.
fn writers(txn: &mut Transaction<'_>, job: &Job) -> StoreResult<Vec<Run>> {
    let mut runs = if job.writes_drafts() { txn.tx.supervised_runs(None)? } else { Vec::new() };
    runs.retain(|run| {
        run.card.as_ref().is_some_and(|(to, _)| job.drafts.iter().any(|it| it.covers(to)))
    });
    Ok(runs)
}

/// The job's first due card, or its first free draft, that has not been tried in this attempt.
pub fn next_card(
    txn: &mut Transaction<'_>,
    job: &Job,
    run: &Run,
    only: Option<&CardId>,
) -> CoreResult<NextCard> {
    let attempt = Attempt { job: &run.job, slot: run.slot, number: run.attempt };
    let quotas = &txn.policy.quotas;
    if job.writes_drafts() {
        let claim = |run: Run| run.card.map(|(to, id)| Claim { to, id, run: run.id });
        let claims: Vec<_> = writers(txn, job)?.into_iter().filter_map(claim).collect();
        return quota::next_draft(txn.tx, quotas, &job.drafts, only, attempt, &claims);
    }
    let mut first = None::<NextCard>;
    for source in &job.cards {
        let next = quota::next_card(txn.tx, quotas, source, only, Some(attempt))?;
        first = Some(first.into_iter().fold(next, |next, first| first.or(next)));
    }
    Ok(first.unwrap_or_else(|| NextCard::None(format!("{} takes no cards", job.name))))
}
