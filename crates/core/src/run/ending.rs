//! Records a run's end, and what follows from it: refunds, cards, retries and `after` runs.

use super::end::{Report, verified_effect};

use super::{Effect, Origin, Outcome, Run, RunId};
use crate::clock::after;
use crate::job::Job;
use crate::name::JobName;
use crate::process::Exit;
use crate::quota::{self, QuotaResult, Settlement, Work};
use crate::records::Filter;
use crate::schedule::Slot;
use crate::store::{Lock, StoreResult};
use crate::turn::Turn;

/// Records the end of a run and all that follows from it. Gives the next attempt, if there is one.
pub fn record(turn: &mut Turn<'_>, run: &mut Run, report: &Report) -> QuotaResult<Option<Run>> {
    end(turn, run, report)?;
    Ok(retry(turn, run, report)?)
}

pub(super) fn end(turn: &mut Turn<'_>, run: &mut Run, report: &Report) -> QuotaResult<()> {
    if run.started_at.is_some() {
        let story = if report.detail.is_empty() { report.outcome.as_str() } else { &report.detail };
        apply_effect(turn, run, report.effect, &format!("run {}: {story}", run.id))?;
    }
    turn.close(run, report)?;
    Ok(queue_followers(turn, run, &report.followers)?)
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

/// Settles the run's card, and gives its quota back if nothing happened.
pub(super) fn apply_effect(
    turn: &mut Turn<'_>,
    run: &Run,
    effect: Effect,
    why: &str,
) -> QuotaResult<()> {
    let quotas = &turn.policy.quotas;
    if effect == Effect::NothingHappened {
        quota::refund(turn.tx, quotas, run.id)?;
    }
    if let Some((quota, card)) = &run.card {
        quota::settle_card(turn.tx, quotas, quota, card, run.id, effect.into(), why)?;
    }
    Ok(())
}

fn queue_followers(turn: &mut Turn<'_>, run: &Run, followers: &[JobName]) -> StoreResult<()> {
    for follower in followers {
        let slot = Slot { at: run.slot, due: turn.now };
        let mut next =
            Run::pending(follower.clone(), Origin::After, slot, run.local_slot, run.host.clone());
        next.note(turn.now, format!("follows run {} of {}", run.id, run.job));
        turn.save(&mut next)?;
    }
    Ok(())
}

pub(super) fn is_superseded(turn: &mut Turn<'_>, run: &Run) -> StoreResult<bool> {
    let is_newer = |other: &Run| other.origin.is_scheduled() && other.due > run.due;
    Ok(run.origin.is_scheduled() && turn.tx.open_runs(Some(&run.job))?.iter().any(is_newer))
}

pub(super) fn retry(turn: &mut Turn<'_>, run: &Run, report: &Report) -> StoreResult<Option<Run>> {
    let Some(delay) = report.retry_after else { return Ok(None) };
    if run.card.is_some() && report.effect != Effect::NothingHappened {
        // Only a card that went back in the queue may be tried again.
        let tried = turn.tx.runs(&Filter::slot(&run.job, run.slot))?;
        if !tried
            .iter()
            .any(|other| other.attempt == run.attempt && other.outcome == Outcome::Deferred)
        {
            return Ok(None);
        }
    }
    if is_superseded(turn, run)? {
        return Ok(None);
    }
    let mut next = run.next_attempt(turn.now, after(turn.now, delay), delay);
    // Nobody else would run a standalone run's next attempt.
    if run.origin == Origin::Manual {
        if !turn.me().supervises(run) {
            return Ok(None);
        }
        next.adopt(&turn.me().process, &turn.me().host, turn.now);
    }
    turn.save(&mut next)?;

    Ok(Some(next))
}

/// Earlier work that may or may not have been done.
#[derive(Clone, Debug, PartialEq)]
pub struct Doubt {
    /// 0 for a card that an outside worker started.
    pub run: RunId,
    pub card: Option<Work>,
}

/// Acts on what `verify` now says about earlier work. Gives a note for the asking run's story.
pub fn resolve(
    turn: &mut Turn<'_>,
    job: &Job,
    doubt: &Doubt,
    verify: &Exit,
) -> QuotaResult<String> {
    let mut earlier = turn.tx.run(doubt.run)?;
    if let Some(other) = earlier.as_ref().filter(|earlier| earlier.job != job.name) {
        turn.tx.lock(&[Lock::Job(other.job.clone())])?;
    }
    // A run that has been pruned may have exited 0.
    let claimed_success =
        earlier.as_ref().map_or(doubt.run != 0, |earlier| earlier.exit_code == Some(0));
    let effect = verified_effect(verify, claimed_success);
    let answer = format!("verify {verify}");
    if let Some(card) = doubt.card.as_ref().filter(|_| effect != Effect::Unknown) {
        let quotas = &turn.policy.quotas;
        quota::settle_card(
            turn.tx,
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
        turn.save_end(earlier)?;
        queue_followers(turn, earlier, &job.followers)?;
    }
    Ok(match &doubt.card {
        Some(card) => format!("{answer} for the unknown card {}", card.id),
        None => format!("{answer} for the interrupted run {}", doubt.run),
    })
}
