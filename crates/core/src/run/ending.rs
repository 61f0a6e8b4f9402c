//! Records a run's end, and what follows from it: refunds, cards, retries and `after` runs.

use jiff::Timestamp;

use super::{agents, chains, limits};
use crate::model::end::{Report, verified_effect};

use crate::model::cause::{Effect, Reason, RunId};
use crate::model::clock::{after, between};
use crate::model::error::CoreResult;
use crate::model::error::StoreResult;
use crate::model::job::Job;
use crate::model::process::Exit;
use crate::model::run::{Origin, Outcome, Run};
use crate::ports::locks::Lock;
use crate::ports::records::Filter;
use crate::ports::transaction::Transaction;
use crate::quota::{self, CardRef, Settlement};

/// Records the end of a run and all that follows from it. Gives the next attempt, if there is one.
pub fn record(
    txn: &mut Transaction<'_>,
    run: &mut Run,
    report: &Report,
) -> CoreResult<Option<Run>> {
    end(txn, run, report)?;
    let next = match retry_after_hold(txn, run, report)? {
        None => retry(txn, run, report)?,
        next => next,
    };
    if next.is_none() {
        chains::give_back(txn, run)?;
        give_back_attempt(txn, run)?;
    }
    Ok(next)
}

/// Leaves an attempt owed to the daemon, if the `retry` that took it over has ended before it could
/// start. The failure before it was not reported, because this attempt was to follow.
fn give_back_attempt(txn: &mut Transaction<'_>, run: &mut Run) -> StoreResult<()> {
    use Reason::{Cancelled, Done, NoCard, OnlyIf, Stopped};
    let is_meant = run.outcome == Outcome::Skipped
        && matches!(run.reason, Some(Cancelled | Done | NoCard | OnlyIf | Stopped));
    let Some(was) = run.retrying.taken_over.clone().filter(|_| !is_meant) else { return Ok(()) };
    let now = txn.now;
    let not_before = if run.is_misdated(now) { now } else { was.not_before.max(now) };
    let mut owed = Run {
        origin: was.origin,
        host: was.host,
        forced: was.forced,
        ..run.next_attempt(now, not_before, between(now, not_before))
    };
    owed.retrying.uncounted += 1;
    owed.retrying.taken_over = None;
    if is_superseded(txn, &owed)? {
        return Ok(());
    }
    owed.note(now, format!("still owed, because run {} took it over and did not start", run.id));
    txn.save(&mut owed)?;
    run.note(now, format!("its work stays owed, as run {}", owed.id));
    txn.save(run)
}

pub(super) fn end(txn: &mut Transaction<'_>, run: &mut Run, report: &Report) -> CoreResult<()> {
    if run.started_at.is_some() {
        run.result = std::mem::take(&mut run.result).or(report.result.clone());
        let story = if report.detail.is_empty() { report.outcome.as_str() } else { &report.detail };
        apply_effect(txn, run, report.effect, &format!("run {}: {story}", run.id))?;
        agents::note_end(txn, run, report)?;
    }
    txn.close(run, report)?;
    super::turns::note_end(txn, run)?;
    if report.is_join && report.outcome == Outcome::Succeeded {
        chains::restart_join(txn, run)?;
    }
    let date = report.date.unwrap_or(run.local_slot.date());
    Ok(chains::follow(txn, run, date, &report.followers)?)
}

impl From<Effect> for Settlement {
    fn from(effect: Effect) -> Self {
        match effect {
            Effect::Done => Self::Done,
            Effect::NothingHappened => Self::Requeue,
            Effect::Unknown => Self::Unknown,
        }
    }
}

/// Settles the run's card and its cost, and gives its quota back if nothing happened. Money that
/// it reported is spent whatever the effect.
pub(super) fn apply_effect(
    txn: &mut Transaction<'_>,
    run: &Run,
    effect: Effect,
    why: &str,
) -> CoreResult<()> {
    let quotas = &txn.policy.quotas;
    let did_nothing = effect == Effect::NothingHappened;
    if let Some(spent) = run.result.cost {
        if quota::settle_cost(txn.tx, quotas, run.id, spent, did_nothing)? {
            txn.wake_daemon();
        }
    } else if did_nothing {
        quota::refund(txn.tx, quotas, run.id)?;
    }
    if let Some((quota, card)) = &run.card {
        let was_posting =
            quota::settle_card(txn.tx, quotas, quota, card, run.id, effect.into(), why)?;
        if !was_posting {
            quota::release_draft(txn.tx, quotas, (quota, card), effect == Effect::Done, why)?;
        }
    }
    Ok(())
}

pub(super) fn is_superseded(txn: &mut Transaction<'_>, run: &Run) -> StoreResult<bool> {
    let is_newer = |other: &Run| other.origin.is_scheduled() && other.due > run.due;
    Ok(run.origin.is_scheduled() && txn.tx.open_runs(Some(&run.job))?.iter().any(is_newer))
}

/// The next attempt of a run that was deferred under a hold, or whose agent was cut off. A gate makes
/// it wait, so lifting the hold releases it.
pub(super) fn retry_after_hold(
    txn: &mut Transaction<'_>,
    run: &Run,
    report: &Report,
) -> CoreResult<Option<Run>> {
    let since = run.retrying.held_since.unwrap_or(txn.now);
    // A job that sets a new hold at every attempt must still be reported in the end.
    let is_in_time = |since| between(since, txn.now) <= limits::LONGEST_HOLD;
    let continuation = agents::next_attempt(run, report, txn.now);
    if let Some(next) = continuation.filter(|next| next.retrying.held_since.is_some_and(is_in_time))
    {
        return Ok(store_attempt(txn, run, next)?);
    }
    if run.origin == Origin::Manual || !is_in_time(since) {
        return Ok(None);
    }
    for to in &report.retry_if_held {
        if quota::held_until(txn.tx, &txn.policy.quotas, to)?.is_none() {
            continue;
        }
        if is_superseded(txn, run)? {
            break;
        }
        let mut next = run.uncounted_attempt(txn.now);
        next.retrying.held_since = Some(since);
        let note = format!(
            "run {} was deferred while {to} was on hold, so this uses none of `retries`",
            run.id
        );
        next.note(txn.now, note);
        txn.save(&mut next)?;
        return Ok(Some(next));
    }
    Ok(None)
}

/// Only a card that went back in the queue, or a draft that is still one, may be tried again.
fn has_a_card_left(txn: &mut Transaction<'_>, run: &Run) -> StoreResult<bool> {
    let tried = txn.tx.runs(&Filter::slot(&run.job, run.slot))?;
    for other in tried.iter().filter(|other| other.attempt == run.attempt) {
        let is_draft = other.card.as_ref().map(|(to, id)| quota::is_draft(txn.tx, to, id));
        if other.outcome == Outcome::Deferred || is_draft.transpose()? == Some(true) {
            return Ok(true);
        }
    }
    Ok(false)
}

pub(super) fn retry(
    txn: &mut Transaction<'_>,
    run: &Run,
    report: &Report,
) -> StoreResult<Option<Run>> {
    let Some(delay) = report.retry_after else { return Ok(None) };
    if run.card.is_some() && report.effect != Effect::NothingHappened && !has_a_card_left(txn, run)?
    {
        return Ok(None);
    }
    store_attempt(txn, run, run.next_attempt(txn.now, after(txn.now, delay), delay))
}

/// Stores the attempt that follows `run`, unless a newer slot has taken its place.
fn store_attempt(txn: &mut Transaction<'_>, run: &Run, mut next: Run) -> StoreResult<Option<Run>> {
    if is_superseded(txn, run)? {
        return Ok(None);
    }
    // No other process would run a standalone run's next attempt.
    if run.origin == Origin::Manual {
        if !txn.me().supervises(run) {
            return Ok(None);
        }
        next.adopt(&txn.me().process, &txn.me().host, txn.now);
        next.follows.iter_mut().for_each(|follows| follows.is_taken_over = run.is_taken_over());
    }
    txn.save(&mut next)?;

    Ok(Some(next))
}

/// Earlier work that may or may not have been done.
#[derive(Clone, Debug, PartialEq)]
pub struct UnverifiedRun {
    /// 0 for a card that an outside worker started.
    pub run: RunId,
    pub card: Option<CardRef>,
}

/// Acts on what `verify`, begun at `asked_at`, says about earlier work. Gives a note for the asking run's history.
pub fn resolve(
    txn: &mut Transaction<'_>,
    job: &Job,
    doubt: &UnverifiedRun,
    (verify, asked_at): (&Exit, Timestamp),
) -> CoreResult<String> {
    let mut earlier = txn.tx.run(doubt.run)?;
    if let Some(other) = earlier.as_ref().filter(|earlier| earlier.job != job.name) {
        txn.tx.lock(&[Lock::Job(other.job.clone())])?;
    }
    // A run that has been pruned may have exited 0.
    let claimed_success = earlier.as_ref().map_or(doubt.run != 0, |earlier| {
        earlier.exit_code.is_some_and(|code| earlier.end_rules.is_success(&Exit::Code(code)))
    });
    let started_at = doubt.card.as_ref().and_then(|card| card.started_at);
    let is_early = started_at.is_some_and(|start| between(start, asked_at) < job.visible_after);
    let effect = verified_effect(verify, claimed_success || is_early);
    let early = if is_early && *verify == Exit::TRY_LATER { " within `visible_after`" } else { "" };
    let answer = format!("verify {verify}{early}");
    if let Some(card) = doubt.card.as_ref().filter(|_| effect != Effect::Unknown) {
        let quotas = &txn.policy.quotas;
        quota::settle_card(
            txn.tx,
            quotas,
            &card.quota,
            &card.id,
            doubt.run,
            effect.into(),
            &answer,
        )?;
    }
    let is_cleared = |earlier: &&mut Run| {
        effect == Effect::Done && earlier.outcome == Outcome::Interrupted && earlier.job == job.name
    };
    if let Some(earlier) = earlier.as_mut().filter(is_cleared) {
        earlier.confirm_success()?;
        txn.save_end(earlier)?;
        if job.after.is_join() {
            chains::restart_join(txn, earlier)?;
        }
        chains::follow(txn, earlier, earlier.date(&job.calendar), &job.followers)?;
    }
    Ok(match &doubt.card {
        Some(card) => format!("{answer} for the unknown card {}", card.id),
        None => format!("{answer} for the interrupted run {}", doubt.run),
    })
}
