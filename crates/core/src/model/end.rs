//! How a run ended, and what a job's exit means.

use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::cause::{Cause, Effect, Loss, Reason};
use super::run::{Outcome, Run};
use crate::model::agent_run::{AgentFailure, FailureKind, StreamReport};
use crate::model::chain::Follower;
use crate::model::duration::HOUR;
use crate::model::error::StoreResult;
use crate::model::job::Job;
use crate::model::name::QuotaRef;
use crate::model::process::Exit;
use crate::model::result::RunResult;

/// How a command ended, and the signal that told its supervisor to stop, if one did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finish {
    pub exit: Exit,
    pub stopped_by: Option<u8>,
    /// What an agent's job printed.
    pub stream: Option<Box<StreamReport>>,
}

impl Finish {
    pub fn new(exit: Exit, stopped_by: Option<u8>) -> Self {
        Self { exit, stopped_by, stream: None }
    }

    /// With what an agent's job printed. A client that hung after its result gets the exit that it
    /// would have given, so that finished work is not done again.
    pub fn with_stream(self, stream: Option<Box<StreamReport>>) -> Self {
        let exit = match stream.as_ref().filter(|stream| stream.hung_after_result) {
            Some(stream) => Exit::Code(stream.failure().is_some().into()),
            None => self.exit,
        };
        Self { exit, stream, ..self }
    }

    /// The failure in an agent's stream, unless offpeak ended the job, or a script answered an error
    /// with "try later".
    fn agent_failure(&self) -> Option<&AgentFailure> {
        let has_ended_itself =
            matches!(self.exit, Exit::Code(_) | Exit::Signal(_)) && self.stopped_by.is_none();
        let failure = self.stream.as_ref()?.failure().filter(|_| has_ended_itself)?;
        (failure.kind.is_refusal() || self.exit != Exit::TRY_LATER).then_some(failure)
    }

    /// The exit as the rules see it. A client that was refused before any answer has done nothing,
    /// which is not known of a script.
    fn judged<'a>(&'a self, job: &Job, run: &Run) -> &'a Exit {
        let Some(failure) = self.agent_failure() else { return run.end_rules.judged(&self.exit) };
        let was_refused = failure.kind.is_refusal() || failure.kind == FailureKind::SessionLost;
        let is_unused = job.agent.as_ref().is_some_and(|agent| !agent.is_script)
            && self.stream.as_ref().is_some_and(|stream| !stream.has_work);
        match was_refused && (is_unused || self.exit == Exit::TRY_LATER) {
            true => &Exit::TRY_LATER,
            false => &Exit::Code(1),
        }
    }
}

/// All that is needed to record a run's end, so that it can be kept and recorded later.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub outcome: Outcome,
    pub reason: Option<Reason>,
    pub detail: String,
    /// `None` for a success, and in what release 0.1.0 kept.
    #[serde(default)]
    pub cause: Option<Cause>,
    pub effect: Effect,
    pub exit_code: Option<u8>,
    pub took: Option<Duration>,
    /// `None`: when it is recorded.
    pub ended_at: Option<Timestamp>,
    pub followers: Vec<Follower>,
    /// The run's `OFFPEAK_DATE`, for its followers. `None` in what release 0.1.0 kept.
    #[serde(default)]
    pub date: Option<Date>,
    /// Whether the job has several leaders.
    #[serde(default)]
    pub is_join: bool,
    /// The delay before another attempt, if one may follow.
    pub retry_after: Option<Duration>,
    /// If one of these is on hold, another attempt waits for the hold and uses none of `retries`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retry_if_held: Vec<QuotaRef>,
    /// What the supervisor learned of the work. What the job itself reported takes precedence.
    #[serde(default)]
    pub result: RunResult,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stream: Option<Box<StreamReport>>,
}

/// The delay doubles with each attempt, up to an hour or the first delay, whichever is longer.
fn retry_delay(job: &Job, run: &Run) -> Option<Duration> {
    let doubled = job.retry_delay.saturating_mul(2_u32.saturating_pow(run.retries_used()));
    (run.retries_used() < job.retries).then(|| doubled.min(job.retry_delay.max(HOUR)))
}

/// A writer's run has a card too, but posts nothing.
fn is_a_post(job: &Job, run: &Run) -> bool {
    run.card.is_some() && !job.writes_drafts()
}

/// `verify` judges a job that exited 0. For a card it is also asked after a failure, because the
/// post may have gone out.
pub fn wants_verify(job: &Job, run: &Run, finish: &Finish) -> bool {
    let never_began = matches!(finish.exit, Exit::NotFound(_) | Exit::CannotRun(_));
    let exit = finish.judged(job, run);
    let may_have_posted =
        is_a_post(job, run) && !never_began && ![exit, &finish.exit].contains(&&Exit::TRY_LATER);
    *exit == Exit::SUCCESS || may_have_posted && finish.stopped_by.is_none()
}

/// What an answer of `verify` says about the work. "It is not there" is not believed while the site
/// may only be slow to show the post: after the job exited 0, and within `visible_after`.
pub fn verified_effect(verify: &Exit, may_be_hidden: bool) -> Effect {
    match *verify {
        Exit::SUCCESS => Effect::Done,
        Exit::TRY_LATER if !may_be_hidden => Effect::NothingHappened,
        _ => Effect::Unknown,
    }
}

impl Report {
    fn new(outcome: Outcome, cause: Option<Cause>) -> Self {
        Self {
            outcome,
            reason: cause.as_ref().and_then(Cause::reason),
            detail: cause.as_ref().map(Cause::to_string).unwrap_or_default(),
            cause,
            effect: Effect::NothingHappened,
            exit_code: None,
            took: None,
            ended_at: None,
            followers: Vec::new(),
            date: None,
            is_join: false,
            retry_after: None,
            retry_if_held: Vec::new(),
            result: RunResult::default(),
            stream: None,
        }
    }

    /// Ends `run` so. Unless it says when, that is `now`.
    pub fn apply(&self, run: &mut Run, now: Timestamp) -> StoreResult<()> {
        let words = (self.cause.clone(), self.reason, self.detail.clone());
        run.end(self.outcome, words, self.ended_at.unwrap_or(now))?;
        (run.exit_code, run.took) = (self.exit_code, self.took);
        Ok(())
    }

    /// With what an agent's stream said.
    pub fn with_stream(self, stream: Option<Box<StreamReport>>) -> Self {
        let Some(said) = &stream else { return self };
        let result =
            RunResult { summary: said.result_summary(), cost: said.usage.cost, source: None };
        Self { result, stream, ..self }
    }

    /// Whether an agent was cut off at a card that may have been posted.
    pub fn is_unsettled_post(&self) -> bool {
        matches!(self.cause, Some(Cause::Agent { card: Some(Effect::Done | Effect::Unknown), .. }))
    }

    pub fn unstarted(outcome: Outcome, cause: Cause) -> Self {
        Self::new(outcome, Some(cause))
    }

    /// A wait ran out.
    pub fn gave_up(job: &Job, run: &Run, cause: Cause) -> Self {
        Self { retry_after: retry_delay(job, run), ..Self::unstarted(Outcome::Failed, cause) }
    }

    /// The end of a run whose `only_if` exited so, unless it may go on.
    pub fn of_only_if(exit: &Exit) -> Option<Self> {
        let cause = Cause::OnlyIf(exit.clone());
        match exit {
            &Exit::SUCCESS => None,
            Exit::Code(_) => Some(Self::unstarted(Outcome::Skipped, cause)),
            // A check that gives no answer would otherwise skip every run in silence.
            _ => Some(Self {
                exit_code: Some(exit.code()),
                ..Self::unstarted(Outcome::Failed, cause)
            }),
        }
    }

    /// The job began, and its supervisor did not report. What `run` holds of its exit is kept.
    pub fn lost(run: &Run, loss: Loss) -> Self {
        let (exit_code, took) = (run.exit_code, run.took);
        let outcome =
            if loss == Loss::OrphanTimedOut { Outcome::TimedOut } else { Outcome::Interrupted };
        let cause = Cause::Lost { loss, exit_code };
        Self { effect: Effect::Unknown, exit_code, took, ..Self::new(outcome, Some(cause)) }
    }

    /// Names a shutdown as the cause of a stop signal.
    pub fn at_shutdown(self) -> Self {
        let Some(end) = self.cause.clone() else { return self };
        let cause = Cause::Shutdown(end.into());
        Self { reason: cause.reason(), detail: cause.to_string(), cause: Some(cause), ..self }
    }

    /// The report to record if the supervisor is lost now, after the job has exited.
    pub fn of_exit(job: &Job, run: &Run, finish: &Finish, took: Duration) -> Self {
        if job.verify.is_none() || !wants_verify(job, run, finish) {
            return Self::of_finish(job, run, finish, None, took);
        }
        let exited = Run { exit_code: Some(finish.exit.code()), took: Some(took), ..run.clone() };
        Self::lost(&exited, Loss::InVerify).with_stream(finish.stream.clone())
    }

    pub fn of_finish(
        job: &Job,
        run: &Run,
        finish: &Finish,
        verify: Option<&Finish>,
        took: Duration,
    ) -> Self {
        let (exit, failure) = (finish.judged(job, run), finish.agent_failure());
        let effect = match (exit, verify) {
            (_, Some(verify)) => {
                verified_effect(&verify.exit, *exit == Exit::SUCCESS || took < job.visible_after)
            }
            (&Exit::SUCCESS, None) => Effect::Done,
            (&Exit::TRY_LATER | Exit::NotFound(_) | Exit::CannotRun(_), None) => {
                Effect::NothingHappened
            }
            _ => Effect::Unknown,
        };
        let stopped_by = finish.stopped_by.or(verify.and_then(|verify| verify.stopped_by));
        let is_passing =
            |it: &AgentFailure| matches!(it.kind, FailureKind::Limit | FailureKind::Provider);
        let outcome = match *exit {
            Exit::SUCCESS if effect == Effect::Done => Outcome::Succeeded,
            Exit::TimedOut | Exit::Idle(_) => Outcome::TimedOut,
            _ if failure.is_some_and(is_passing) => Outcome::Deferred,
            _ if failure.is_some() => Outcome::Failed,
            Exit::TRY_LATER => Outcome::Deferred,
            _ if stopped_by.is_some() => Outcome::Interrupted,
            _ => Outcome::Failed,
        };
        let has_succeeded = outcome == Outcome::Succeeded;
        let (verify, card) =
            (verify.map(|it| it.exit.clone()), is_a_post(job, run).then_some(effect));
        let cause = (!has_succeeded).then(|| match job.agent.as_ref().zip(failure) {
            Some((agent, failure)) => {
                Cause::Agent { name: agent.name.clone(), failure: failure.clone(), verify, card }
            }
            None => Cause::Exited {
                exit: finish.exit.clone(),
                counts_as_success: *exit == Exit::SUCCESS,
                timeout: job.timeout.unwrap_or(took),
                stopped_by,
                verify,
                card,
            },
        });
        // Whether a card job has anything to try again is known only once its last card has run.
        let may_retry = stopped_by.is_none() && (!has_succeeded || run.card.is_some());
        let charged = job.quota.iter().map(|charge| &charge.to);
        let quotas = charged.chain(run.card.iter().map(|(quota, _)| quota)).cloned();
        let quotas = quotas.chain(job.agent.iter().map(|agent| agent.name.quota()));
        // An agent that was cut off goes by its `resumes`.
        let waits_for_holds =
            may_retry && outcome == Outcome::Deferred && finish.exit == Exit::TRY_LATER;
        Self {
            effect,
            exit_code: Some(finish.exit.code()),
            took: Some(took),
            date: Some(run.date(&job.calendar)),
            is_join: job.after.is_join(),
            followers: if has_succeeded { job.followers.clone() } else { Vec::new() },
            retry_after: retry_delay(job, run).filter(|_| may_retry),
            retry_if_held: quotas.filter(|_| waits_for_holds).collect(),
            ..Self::new(outcome, cause).with_stream(finish.stream.clone())
        }
    }
}

/// The exit code of `offpeak run`, given the runs that it saw to their end.
pub fn exit_status(runs: &[Run], skip_exit: u8, names_a_card: bool) -> u8 {
    let status = |run: &Run| match (run.outcome, run.reason) {
        (Outcome::Succeeded, _) => 0,
        (Outcome::Skipped, Some(Reason::Quota | Reason::NoCard)) if names_a_card => 3,
        (Outcome::Skipped | Outcome::Missed, _) => skip_exit,
        (_, Some(Reason::Config | Reason::Ledger)) => 2,
        (Outcome::Deferred, _) => Exit::TRY_LATER.code(),
        (_, Some(Reason::Verify | Reason::Agent | Reason::Auth)) => 1,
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
