//! The gates that the store cannot answer. Each goes by the run's progress.

use super::{Answer, Check, Query};
use crate::model::cause::Wait;
use crate::model::clock::after;
use crate::model::duration::DAY;
use crate::model::error::CoreResult;
use crate::model::name::{CardId, QuotaRef};
use crate::model::progress::Checked;
use crate::model::run::{Outcome, Run};
use crate::ports::records::Filter;
use crate::quota;
use crate::run::ending::UnverifiedRun;

pub fn settle(query: &mut Query<'_, '_>) -> CoreResult<Answer> {
    let until = after(query.txn.now, query.unsettled);
    Ok(if query.unsettled.is_zero() {
        Answer::Open
    } else {
        Answer::Wait(Wait::Settle, Some(until))
    })
}

pub fn network(Query { job, progress, .. }: &mut Query<'_, '_>) -> CoreResult<Answer> {
    if job.needs.is_empty() || progress.network != Checked::No {
        return Ok(Answer::Open);
    }
    let targets = job.needs.iter().map(ToString::to_string).collect();
    Ok(Answer::Wait(Wait::Network { targets }, None))
}

/// Asks about earlier work that may or may not have been done.
pub fn verify(query: &mut Query<'_, '_>) -> CoreResult<Answer> {
    let Query { txn, job, run, progress, only_card, .. } = query;
    let doubt = match job.takes_cards() {
        // A draft whose writer was cut off may be half written, so it is written again.
        _ if job.verify.is_none() || job.writes_drafts() => None,
        true => {
            let is_wanted = |to: &QuotaRef, id: &CardId, run| {
                only_card.is_none_or(|only| only == id)
                    && !progress.verified.contains(&(run, Some((to.clone(), id.clone()))))
            };
            let of = |source| quota::unknown_card(txn.tx, &txn.policy.quotas, source, is_wanted);
            let unknown = job.cards.iter().map(of).find_map(Result::transpose).transpose()?;
            unknown.map(|(card, run)| UnverifiedRun { run, card: Some(card) })
        }
        false => {
            let earlier = match run.retrying.by_hand {
                Some(_) => Filter::slot(&job.name, run.slot),
                // The slots after a queued run's are those of the runs that wait behind it.
                None if run.queued.is_some() => {
                    Filter { through: Some(run.slot), ..Filter::job(&job.name) }
                }
                None => Filter { through: Some(after(txn.now, DAY)), ..Filter::job(&job.name) },
            };
            let last = txn.tx.latest_run(Filter { only_started: true, ..earlier })?;
            let is_in_doubt = |last: &Run| {
                last.outcome == Outcome::Interrupted
                    && !progress.verified.contains(&(last.id, None))
            };
            last.filter(is_in_doubt).map(|last| UnverifiedRun { run: last.id, card: None })
        }
    };
    Ok(after_network(query, doubt.map(Check::Verify)))
}

pub fn only_if(query: &mut Query<'_, '_>) -> CoreResult<Answer> {
    let is_unasked = query.job.only_if.is_some() && query.progress.only_if == Checked::No;
    Ok(after_network(query, is_unasked.then_some(Check::OnlyIf)))
}

/// Asks again what passed before a sleep or a long wait.
pub fn recheck(query: &mut Query<'_, '_>) -> CoreResult<Answer> {
    let is_stale = query.job.only_if.is_some() && query.progress.only_if == Checked::Stale;
    let network = has_stale_network(query).then_some(Check::Network);
    Ok(network.or(is_stale.then_some(Check::OnlyIf)).map_or(Answer::Open, Answer::Check))
}

fn has_stale_network(query: &Query<'_, '_>) -> bool {
    query.progress.network == Checked::Stale && !query.job.needs.is_empty()
}

/// A command may use the network, as the job may.
fn after_network(query: &Query<'_, '_>, check: Option<Check>) -> Answer {
    check.map_or(Answer::Open, |check| {
        Answer::Check(if has_stale_network(query) { Check::Network } else { check })
    })
}
