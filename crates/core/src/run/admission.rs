//! Acts on what the gates say of a pending run, and records its start.
//!
//! Every decision begins again at the first gate, so the transaction that starts a run has itself
//! checked them all.

use std::time::Duration;

use super::gates::{self, Answer, Check, Query};
use super::limits::{self, Waiting};
use super::{chains, ending};
use crate::model::cause::Reason;
use crate::model::clock::between;
use crate::model::end::Report;
use crate::model::error::CoreResult;
use crate::model::error::StoreResult;
use crate::model::job::{Job, Overlap};
use crate::model::name::CardId;
use crate::model::run::{Origin, Run};
use crate::model::schedule::Slot;
use crate::ports::locks::Lock;
use crate::ports::transaction::Transaction;
use crate::quota::{self, CardRef, NextCard, Refusal};

/// What is next for a pending run.
#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    /// Every gate is open, and the run would take this card.
    Start(Option<CardRef>),
    End(Box<Report>),
    Wait(Waiting),
    Check(Check),
    Recover(Vec<Run>),
}

pub fn locks(job: &Job) -> Vec<Lock> {
    let quotas = job.spends().chain(&job.drafts);
    let mut locks = vec![Lock::Job(job.name.clone())];
    locks.extend(job.pool.iter().map(|pool| Lock::Pool(pool.name.clone())));
    locks.extend(quotas.map(|used| Lock::Quota(used.quota.clone())));
    locks.extend(job.agent.iter().map(|agent| Lock::Quota(agent.name.client.quota())));
    locks
}

/// The run of a standalone call. Its slot is this moment, unless it takes over a run that follows
/// another job's success.
pub fn called_now(txn: &mut Transaction<'_>, job: &Job) -> StoreResult<Run> {
    let now = txn.now;
    let run = chains::take_over(txn, job)?.unwrap_or_else(|| {
        let slot = Slot { at: now, due: now };
        Run::pending(
            job.name.clone(),
            Origin::Manual,
            slot,
            job.zone().civil(now),
            txn.me().host.clone(),
        )
    });
    Ok(Run {
        origin: Origin::Manual,
        local_slot: job.zone().civil(run.slot),
        due: now,
        not_before: now,
        paced: false,
        ..run
    })
}

/// Asks the gates, and changes nothing.
pub fn decide(query: &mut Query<'_, '_>) -> CoreResult<Next> {
    let answer = query.ask_all()?;
    Ok(within_limits(query, answer))
}

/// What one answer means for the run.
pub fn within_limits(query: &Query<'_, '_>, answer: Answer) -> Next {
    match answer {
        Answer::Open => Next::Start(query.card.clone()),
        Answer::End(outcome, cause) => Next::End(Report::unstarted(outcome, cause).into()),
        Answer::Wait(wait, until) => {
            let subject = (query.job, query.run, query.progress);
            limits::limit(subject, query.txn.now, wait, until).map_or_else(Next::End, Next::Wait)
        }
        Answer::Check(check) => Next::Check(check),
        Answer::Recover(runs) => Next::Recover(runs),
    }
}

/// Puts a run that has come to its pool's gate in the line.
pub fn join_line(txn: &mut Transaction<'_>, job: &Job, run: &mut Run) -> StoreResult<()> {
    let Some(pool) = &job.pool else { return Ok(()) };
    if run.origin == Origin::Queue {
        // It arrived when it fell due, though only the first of a job's queue stands in the line.
        run.join_line(&pool.name, run.not_before.min(txn.now).as_microsecond());
        return Ok(());
    }
    let last = if run.ticket.is_none() { txn.tx.last_ticket(&pool.name)? } else { None };
    // The time of arrival, unless the clock has gone back.
    run.join_line(&pool.name, txn.now.as_microsecond().max(last.map_or(i64::MIN, |last| last + 1)));
    Ok(())
}

/// Stores a pending run if it differs from what was `stored`.
pub fn save_changes(txn: &mut Transaction<'_>, run: &mut Run, stored: &Run) -> StoreResult<()> {
    if run != stored {
        txn.save(run)?;
    }
    if stored.pool.is_some() && run.pool.is_none() {
        txn.wake_those_behind(stored)?;
    }
    Ok(())
}

/// Takes the seat, the quota and the card together, for a run at which every gate is open.
pub fn start(
    txn: &mut Transaction<'_>,
    job: &Job,
    run: &mut Run,
    card: Option<&CardRef>,
) -> CoreResult<Result<(), Refusal>> {
    let quotas = &txn.policy.quotas;
    if !job.quota.is_empty()
        && let Err(refusal) = quota::charge(txn.tx, quotas, &job.quota, run.id)?
    {
        return Ok(Err(refusal));
    }
    // The daemon lets such runs go one at a time.
    if run.origin != Origin::Manual && (run.paced || !job.quota.is_empty()) {
        txn.wake_daemon();
    }
    if run.origin == Origin::Queue && job.overlap == Overlap::Allow {
        // The next in the job's queue waits for this start.
        txn.wake_daemon();
    }
    let take = if job.writes_drafts() { quota::claim_draft } else { quota::start_card };
    if let Some(card) = card
        && let Err(refusal) = take(txn.tx, quotas, card, run.id)?
    {
        quota::refund(txn.tx, quotas, run.id)?;
        return Ok(Err(refusal));
    }
    if run.paced {
        txn.tx.set_last_paced_start(&txn.me().host, txn.now)?;
    }
    if let Some(follows) = &mut run.follows {
        // `OFFPEAK_AFTER_JOB` must be a name that `logs` and `why` know.
        follows.last.job = super::renames::current(txn, &follows.last.job)?;
    }
    let timeout_at = job.timeout.map(|timeout| txn.machine.reading().awake + timeout);
    run.start(txn.now, timeout_at, card.map(|card| (card.quota.clone(), card.id.clone())))?;
    super::agents::note_start(txn, job, run)?;
    txn.save(run)?;
    super::turns::note_start(txn, run)?;
    txn.wake_those_behind(run)?;
    Ok(Ok(()))
}

/// Records the end of a run whose supervisor saw it, and gives the next run of its slot: a job with
/// cards goes on to its next card before any attempt is repeated.
pub fn record_and_go_on(
    txn: &mut Transaction<'_>,
    job: &Job,
    run: &mut Run,
    report: &Report,
    only_card: Option<&CardId>,
) -> CoreResult<Option<Run>> {
    let was_stopped = [run.reason, report.reason].contains(&Some(Reason::Stopped))
        || report.reason == Some(Reason::Shutdown);
    ending::end(txn, run, report)?;
    if was_stopped {
        return Ok(None);
    }
    // That attempt takes the remaining cards too.
    if let Some(next) = ending::retry_after_hold(txn, run, report)? {
        return Ok(Some(next));
    }
    if run.card.is_some() && only_card.or(run.only_card()).is_none() {
        let mut next =
            Run { ticket: run.ticket, supervisor: run.supervisor.clone(), ..run.sibling(txn.now) };
        let has_more = match gates::next_card(txn, job, &next, None)? {
            NextCard::Due(_) => true,
            NextCard::Refused(Refusal { opens_at: Some(opens_at), .. }) => {
                between(txn.now, opens_at)
                    <= limits::queue_time_left(job, &next, Duration::ZERO, txn.now)
            }
            _ => false,
        };
        if has_more && !ending::is_superseded(txn, run)? {
            txn.save(&mut next)?;
            return Ok(Some(next));
        }
    }
    Ok(ending::retry(txn, run, report)?)
}
