//! What a job's exit means, and what follows from it: refunds, cards, retries and `after` runs.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::admission::{self, Doubt};
use super::gates::{self, Answer};
use super::{Origin, Outcome, Reason, Run};
use crate::clock::{after, between};
use crate::duration::{HOUR, rough};
use crate::job::Job;
use crate::name::{CardId, JobName};
use crate::process::Exit;
use crate::quota::{self, QuotaResult, Settlement};
use crate::records::Filter;
use crate::schedule::Slot;
use crate::store::{Lock, StoreResult};
use crate::turn::Turn;

/// What is known about the work itself, whatever became of the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Done,
    NothingHappened,
    Unknown,
}

/// How a command ended, and the signal that told its supervisor to stop, if one did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finish {
    pub exit: Exit,
    pub stopped_by: Option<u8>,
}

/// All that is needed to record a run's end, so that it can be kept and recorded later.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub outcome: Outcome,
    pub reason: Option<Reason>,
    pub detail: String,
    pub effect: Effect,
    pub exit_code: Option<u8>,
    pub took: Option<Duration>,
    /// `None`: when it is recorded.
    pub ended_at: Option<Timestamp>,
    pub followers: Vec<JobName>,
    /// The delay before another attempt, if one may follow.
    pub retry_after: Option<Duration>,
}

pub(super) const UNVERIFIED: &str = "its supervisor was lost before verify answered";

/// The delay doubles with each attempt, up to an hour or the first delay, whichever is longer.
fn retry_delay(job: &Job, attempt: u32) -> Option<Duration> {
    let doubled = job.retry_delay.saturating_mul(2_u32.saturating_pow(attempt - 1));
    (attempt <= job.retries).then(|| doubled.min(job.retry_delay.max(HOUR)))
}

pub fn describe(exit: &Exit) -> String {
    match exit {
        Exit::Code(code) => format!("exited {code}"),
        Exit::Signal(signal) => format!("was killed by signal {signal}"),
        Exit::TimedOut => "ran out of time".into(),
        Exit::NotFound(why) | Exit::CannotRun(why) => format!("could not begin: {why}"),
    }
}

/// `verify` judges a job that exited 0. For a card it is also asked after a failure, because the
/// post may have gone out.
pub fn wants_verify(run: &Run, finish: &Finish) -> bool {
    let never_began = matches!(finish.exit, Exit::NotFound(_) | Exit::CannotRun(_));
    let may_have_posted = run.card.is_some() && !never_began && finish.exit != Exit::TRY_LATER;
    finish.exit == Exit::SUCCESS || may_have_posted && finish.stopped_by.is_none()
}

/// What an answer of `verify` says about work whose job did or did not claim success. A job that
/// exited 0 is never run again on the word of `verify`: the site may only be slow to show the post.
fn verified_effect(verify: &Exit, job_succeeded: bool) -> Effect {
    match *verify {
        Exit::SUCCESS => Effect::Done,
        Exit::TRY_LATER if !job_succeeded => Effect::NothingHappened,
        _ => Effect::Unknown,
    }
}

impl Report {
    pub fn unstarted(outcome: Outcome, reason: Reason, detail: String) -> Self {
        Self {
            outcome,
            reason: Some(reason),
            detail,
            effect: Effect::NothingHappened,
            exit_code: None,
            took: None,
            ended_at: None,
            followers: Vec::new(),
            retry_after: None,
        }
    }

    /// A wait ran out.
    pub fn gave_up(job: &Job, run: &Run, reason: Reason, detail: String) -> Self {
        Self {
            retry_after: retry_delay(job, run.attempt),
            ..Self::unstarted(Outcome::Failed, reason, detail)
        }
    }

    /// The job began, and its supervisor did not report. What `run` holds of its exit is kept.
    pub fn unseen(run: &Run, outcome: Outcome, reason: Reason, detail: String) -> Self {
        let (exit_code, took) = (run.exit_code, run.took);
        let exited = exit_code.map(|code| format!("it exited {code}, and ")).unwrap_or_default();
        Self {
            effect: Effect::Unknown,
            exit_code,
            took,
            ..Self::unstarted(outcome, reason, exited + &detail)
        }
    }

    /// What stands if the supervisor is lost now, when the job has exited.
    pub fn of_exit(job: &Job, run: &Run, finish: &Finish, took: Duration) -> Self {
        if job.verify.is_none() || !wants_verify(run, finish) {
            return Self::of_finish(job, run, finish, None, took);
        }
        let exited = Run { exit_code: Some(finish.exit.code()), took: Some(took), ..run.clone() };
        Self::unseen(&exited, Outcome::Interrupted, Reason::Crash, UNVERIFIED.into())
    }

    pub fn of_finish(
        job: &Job,
        run: &Run,
        finish: &Finish,
        verify: Option<&Finish>,
        took: Duration,
    ) -> Self {
        let succeeded = finish.exit == Exit::SUCCESS;
        let effect = match (&finish.exit, verify) {
            (_, Some(verify)) => verified_effect(&verify.exit, succeeded),
            (&Exit::SUCCESS, None) => Effect::Done,
            (&Exit::TRY_LATER | Exit::NotFound(_) | Exit::CannotRun(_), None) => {
                Effect::NothingHappened
            }
            _ => Effect::Unknown,
        };
        let stopped = finish.stopped_by.or(verify.and_then(|verify| verify.stopped_by));
        let ended = format!("it {}", describe(&finish.exit));
        let (outcome, reason, mut detail) = match (&finish.exit, stopped) {
            _ if succeeded && effect == Effect::Done => (Outcome::Succeeded, None, String::new()),
            (Exit::TimedOut, _) => {
                let limit = rough(job.timeout.unwrap_or(took));
                (Outcome::TimedOut, Some(Reason::Timeout), format!("it was ended after {limit}"))
            }
            (&Exit::TRY_LATER, _) => {
                (Outcome::Deferred, None, format!("{ended}, which means try later"))
            }
            (_, Some(signal)) => (
                Outcome::Interrupted,
                Some(Reason::Stopped),
                format!("stopped by signal {signal}; {ended}"),
            ),
            _ if succeeded => (Outcome::Failed, Some(Reason::Verify), ended),
            (Exit::NotFound(why) | Exit::CannotRun(why), _) => (Outcome::Failed, None, why.clone()),
            _ => (Outcome::Failed, None, ended),
        };
        if let Some(verify) = verify.filter(|_| outcome != Outcome::Succeeded) {
            detail = format!("{detail}, and verify {}", describe(&verify.exit));
        }
        if run.card.is_some() && outcome != Outcome::Succeeded {
            detail += match effect {
                Effect::Done => "; the card is done",
                Effect::NothingHappened => "; the card is back in the queue",
                Effect::Unknown => "; the card may have been posted",
            };
        }
        // Whether a card job has anything to try again is known only once its last card has run.
        let may_retry = stopped.is_none() && (outcome != Outcome::Succeeded || run.card.is_some());
        Self {
            outcome,
            reason,
            detail,
            effect,
            exit_code: Some(finish.exit.code()),
            took: Some(took),
            ended_at: None,
            followers: if outcome == Outcome::Succeeded {
                job.followers.clone()
            } else {
                Vec::new()
            },
            retry_after: retry_delay(job, run.attempt).filter(|_| may_retry),
        }
    }
}

/// Records the end of a run and all that follows from it. Gives the next attempt, if there is one.
pub fn record(turn: &mut Turn<'_>, run: &mut Run, report: &Report) -> QuotaResult<Option<Run>> {
    settle(turn, run, report)?;
    Ok(retry(turn, run, report)?)
}

/// As [`record`], for the supervisor that saw the job end: a job with cards goes on to its next
/// card before any attempt is repeated.
pub fn record_and_go_on(
    turn: &mut Turn<'_>,
    job: &Job,
    run: &mut Run,
    report: &Report,
    only_card: Option<&CardId>,
) -> QuotaResult<Option<Run>> {
    let was_stopped = [run.reason, report.reason].contains(&Some(Reason::Stopped));
    settle(turn, run, report)?;
    if was_stopped {
        return Ok(None);
    }
    if run.card.is_some() && only_card.is_none() {
        let mut next =
            Run { ticket: run.ticket, supervisor: run.supervisor.clone(), ..run.sibling(turn.now) };
        let has_more = match gates::card(turn, job, &next, None)? {
            Ok(_) => true,
            Err(Answer::Wait(_, _, Some(opens_at))) => {
                between(turn.now, opens_at)
                    <= admission::queue_time_left(job, &next, Duration::ZERO, turn.now)
            }
            Err(_) => false,
        };
        if has_more && !is_superseded(turn, run)? {
            turn.save(&mut next)?;
            return Ok(Some(next));
        }
    }
    Ok(retry(turn, run, report)?)
}

fn settle(turn: &mut Turn<'_>, run: &mut Run, report: &Report) -> QuotaResult<()> {
    if run.started_at.is_some() {
        apply_effect(turn, run, report.effect, &format!("run {}: {}", run.id, report.story()))?;
    } else if let Some(previous) = run.pool.take() {
        // It never had a seat, so history should not show it in the pool; the next in line must hear.
        turn.save(run)?;
        turn.wake_those_behind(&Run { pool: Some(previous), ..run.clone() })?;
    }
    run.exit_code = report.exit_code;
    run.took = report.took;
    run.ended_at = report.ended_at;
    turn.close(run, report.outcome, report.reason, report.detail.clone())?;
    Ok(queue_followers(turn, run, &report.followers)?)
}

impl Report {
    fn story(&self) -> &str {
        if self.detail.is_empty() { self.outcome.as_str() } else { &self.detail }
    }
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

fn is_superseded(turn: &mut Turn<'_>, run: &Run) -> StoreResult<bool> {
    let is_newer = |other: &Run| other.origin.is_scheduled() && other.due > run.due;
    Ok(run.origin.is_scheduled() && turn.tx.open_runs(Some(&run.job))?.iter().any(is_newer))
}

fn retry(turn: &mut Turn<'_>, run: &Run, report: &Report) -> StoreResult<Option<Run>> {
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
    let not_before = after(turn.now, delay);
    let mut next = Run { attempt: run.attempt + 1, not_before, ..run.sibling(turn.now) };
    next.wait_for(
        turn.now,
        Reason::Retry,
        format!("waits {} for attempt {}", rough(delay), next.attempt),
    );
    // Nobody else would run a standalone run's next attempt.
    if run.origin == Origin::Manual {
        if !turn.me().supervises(run) {
            return Ok(None);
        }
        next.supervisor = run.supervisor.clone();
    }
    turn.save(&mut next)?;

    Ok(Some(next))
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
    let answer = format!("verify {}", describe(verify));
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
        let detail = format!(
            "it was interrupted ({}), but verify later found the work done",
            earlier.detail
        );
        turn.close(earlier, Outcome::Succeeded, Some(Reason::Verify), detail)?;
        queue_followers(turn, earlier, &job.followers)?;
    }
    Ok(match &doubt.card {
        Some(card) => format!("{answer} for the unknown card {}", card.id),
        None => format!("{answer} for the interrupted run {}", doubt.run),
    })
}

/// The exit code of `offpeak run`, given the runs that it saw to their end.
pub fn exit_status(runs: &[Run], skip_exit: u8, names_a_card: bool) -> u8 {
    let status = |run: &Run| match (run.outcome, run.reason) {
        (Outcome::Succeeded, _) => 0,
        (Outcome::Skipped, Some(Reason::Quota | Reason::NoCard)) if names_a_card => 3,
        (Outcome::Skipped | Outcome::Missed, _) => skip_exit,
        (_, Some(Reason::Config)) => 2,
        _ => run.exit_code.filter(|code| *code != 0).unwrap_or(1),
    };
    let is_skip = |run: &Run| matches!(run.outcome, Outcome::Skipped | Outcome::Missed);
    let last_attempt = runs.last().map_or(0, |run| run.attempt);
    let counts = |run: &&Run| {
        let was_tried_again = run.attempt < last_attempt
            && runs.iter().any(|later| {
                let same_work = || run.card.is_none() || later.card == run.card;
                later.attempt > run.attempt
                    && same_work()
                    && (!is_skip(later) || later.reason == Some(Reason::Done))
            });
        !was_tried_again && (!is_skip(run) || runs.len() == 1)
    };
    runs.iter().filter(counts).map(status).find(|status| *status != 0).unwrap_or(0)
}
