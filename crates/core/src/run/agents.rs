//! What the start and the end of an agent's run change: its session, the agent's allowance, and
//! holds on the agent's quota.

use std::time::Duration;

use jiff::Timestamp;

use crate::model::agent::{Agent, Prompt, checksum};
use crate::model::agent_run::{AgentFailure, AgentRun, Ending, FailureKind, Session, StreamReport};
use crate::model::agent_state::{AgentState, ProviderRefusal};
use crate::model::cause::{Effect, Reason};
use crate::model::clock::{after, between};
use crate::model::duration::{DAY, HOUR, SECOND};
use crate::model::end::Report;
use crate::model::error::{CoreResult, StoreResult};
use crate::model::job::Job;
use crate::model::period::Unit;
use crate::model::run::{Origin, Outcome, Run};
use crate::model::text::counted;
use crate::ports::locks::Lock;
use crate::ports::records::Filter;
use crate::ports::transaction::Transaction;
use crate::quota;

/// No provider's allowance takes longer to reset. A later time was misread.
const LONGEST_LIMIT: Duration = DAY.saturating_mul(35);

/// A prompt file whose text is not known may hold other work at each run.
fn task_of(job: &Job, agent: &Agent, run: &Run) -> u32 {
    let text =
        matches!(agent.prompt, Some(Prompt::File(_))).then(|| agent.file_checksum.ok_or(run.id));
    let task = serde_json::to_vec(&(&agent.prompt, text, &job.command, &job.launch.dir));
    checksum(&task.unwrap_or_default())
}

/// Gives a run that is starting the session that it continues. The caller saves the run.
pub(super) fn note_start(txn: &mut Transaction<'_>, job: &Job, run: &mut Run) -> StoreResult<()> {
    let Some(agent) = &job.agent else { return Ok(()) };
    let task = task_of(job, agent, run);
    let continued = session_to_continue(txn, (job, agent, task), run)?;
    if let Some((earlier, session)) = &continued {
        run.note(txn.now, format!("continues session {} of run {}", session.id, earlier.id));
    }
    run.agent = Some(Box::new(AgentRun {
        name: agent.name.clone(),
        task,
        most_resumes: agent.most_resumes(),
        backoff: job.retry_delay,
        is_continuation: continued.is_some(),
        session: continued.map(|(_, session)| session),
        input_tokens: None,
        output_tokens: None,
        denied: 0,
    }));
    let mut state = txn.tx.agent_state(&agent.name)?;
    let Some(refusal) = state.refusal.as_mut().filter(|it| it.backoffs > 0) else { return Ok(()) };
    let trial = refusal.trial.map(|id| txn.tx.run(id)).transpose()?.flatten();
    if trial.is_none_or(|trial| trial.outcome != Outcome::Running) {
        refusal.trial = Some(run.id);
        txn.tx.set_agent_state(&agent.name, &state)?;
    }
    Ok(())
}

/// A later attempt continues a session that the provider cut off; a script is told of any session
/// of its slot. A new slot continues one only in the same period, and only if it does the same work:
/// after a standalone run, or under `once_per`.
fn session_to_continue(
    txn: &mut Transaction<'_>,
    (job, agent, task): (&Job, &Agent, u32),
    run: &Run,
) -> StoreResult<Option<(Run, Session)>> {
    let slots = match run.attempt {
        1 if run.is_queued_work() => return Ok(None),
        1 => {
            let period = job.calendar.period(job.once_per.unwrap_or(Unit::Day), run.slot);
            let (from, through) = (Some(period.start), Some(run.slot));
            Filter { from, through, except_queued: true, ..Filter::job(&run.job) }
        }
        _ => Filter::slot(&run.job, run.slot),
    };
    let card = run.card.as_ref().map(|(_, id)| id.clone());
    let Some(earlier) = txn.tx.latest_run(Filter { only_started: true, card, ..slots })? else {
        return Ok(None);
    };
    let is_continued = |its: &AgentRun, session: &Session| match run.attempt {
        1 => {
            let is_same_work = earlier.origin == Origin::Manual || job.once_per.is_some();
            session.is_cut_off && is_same_work && its.task == task && !earlier.is_queued_work()
        }
        _ => session.is_cut_off || agent.is_script,
    };
    let is_unfinished = !earlier.is_open() && earlier.outcome != Outcome::Succeeded;
    let session = (earlier.agent.as_deref())
        .filter(|its| is_unfinished && its.name == agent.name && earlier.card == run.card)
        .and_then(|its| its.session.clone().filter(|session| is_continued(its, session)));
    Ok(session.map(|session| (earlier, session)))
}

/// Stores what the stream said in the run, which the caller saves, and in the agent's state.
pub(super) fn note_end(
    txn: &mut Transaction<'_>,
    run: &mut Run,
    report: &Report,
) -> CoreResult<()> {
    let (Some(stream), Some(agent)) = (&report.stream, &mut run.agent) else { return Ok(()) };
    (agent.session, agent.denied) = (stream.session.clone(), stream.denied);
    (agent.input_tokens, agent.output_tokens) =
        (stream.usage.input_tokens, stream.usage.output_tokens);
    let (name, backoff) = (agent.name.clone(), agent.backoff);
    let (quotas, on) = (&txn.policy.quotas, name.quota());
    if stream.ending == Ending::Unread && is_decided_by_exit(report) {
        let note = format!("the stream of {name} was not understood, so the exit code decided");
        run.note(txn.now, note);
    }
    if stream.hung_after_result {
        run.note(txn.now, format!("{name} did not exit after its result, so a timeout ended it"));
    }
    if stream.denied > 0 {
        let calls = counted(stream.denied, "tool call");
        run.note(txn.now, format!("{name} refused {calls}; `agent_args` can allow its tools"));
    }

    txn.tx.lock(&[Lock::Quota(on.quota.clone())])?;
    let stored = txn.tx.agent_state(&name)?;
    let mut state = stored.clone();
    state.update_windows(&stream.windows, txn.now);
    if let Some(failure) = stream.failure().filter(|failure| failure.kind.is_refusal()) {
        let refusal = refusal_of(run, (stream, failure), (&state, backoff), txn.now);
        let until = quota::hold_for_agent(txn.tx, quotas, &on, refusal.until)?;
        run.note(txn.now, format!("{on} is on hold until {}", quotas.zone.brief(until, txn.now)));
        // The state describes the hold that is in force.
        let outlasts_it = |earlier: &ProviderRefusal| {
            earlier.backoffs == 0 && earlier.until == until && until > refusal.until
        };
        if !state.refusal.as_ref().is_some_and(outlasts_it) {
            state.refusal = Some(refusal);
        }
    } else if (stream.has_work || report.outcome == Outcome::Succeeded)
        // A run that began before the refusal says nothing of the time since.
        && let Some(refusal) = state.refusal.take_if(|it| run.started_at >= Some(it.at))
    {
        quota::end_agent_hold(txn.tx, &on, refusal.until, txn.now)?;
    }
    if state != stored {
        txn.tx.set_agent_state(&name, &state)?;
        txn.wake_daemon();
    }
    Ok(())
}

fn is_decided_by_exit(report: &Report) -> bool {
    let never_began = report.outcome == Outcome::Failed && report.effect == Effect::NothingHappened;
    matches!(report.reason, None | Some(Reason::Verify)) && !never_began
}

/// The reset that the stream names, if that is believable.
fn named_reset(stream: &StreamReport, now: Timestamp) -> Option<Timestamp> {
    stream.resets_at.filter(|at| *at > now && between(now, *at) <= LONGEST_LIMIT)
}

fn refusal_of(
    run: &Run,
    (stream, failure): (&StreamReport, &AgentFailure),
    (state, backoff): (&AgentState, Duration),
    now: Timestamp,
) -> ProviderRefusal {
    let earlier = state.refusal.as_ref().filter(|earlier| earlier.failure.kind == failure.kind);
    let (until, backoffs) = match (named_reset(stream, now), earlier) {
        (Some(reset), _) => (reset, 0),
        // Runs that were under way together met the same refusal.
        (None, Some(earlier)) if run.started_at < Some(earlier.at) && earlier.until > now => {
            (earlier.until, earlier.backoffs)
        }
        (None, _) => {
            let so_far = earlier.map_or(0, |earlier| earlier.backoffs);
            let (first, growth) = match failure.kind {
                // The reset has just passed by our clock, and not yet by the provider's.
                _ if stream.resets_at.is_some_and(|at| at <= now) => (2 * SECOND, 4_u32),
                FailureKind::Provider => (backoff, 4),
                _ => (backoff.saturating_mul(5), 2),
            };
            let length = first.max(SECOND).saturating_mul(growth.saturating_pow(so_far));
            (after(now, length.min(HOUR.max(backoff))), so_far.saturating_add(1))
        }
    };
    ProviderRefusal { failure: failure.clone(), run: run.id, at: now, until, backoffs, trial: None }
}

/// The attempt that takes up an ended run's work, and uses none of `retries`. It is not stored.
pub(super) fn next_attempt(run: &Run, report: &Report, now: Timestamp) -> Option<Run> {
    let (agent, stream) = (run.agent.as_ref()?, report.stream.as_ref()?);
    let kind = report.cause.as_ref()?.agent_failure()?.kind;
    let (used, most) = (run.retrying.resumes, agent.most_resumes);
    let mut next = run.uncounted_attempt(now);
    let is_only_a_trial = !stream.has_work && most > 0;
    let note = match kind {
        _ if report.is_unsettled_post() => return None,
        FailureKind::SessionLost if agent.is_continuation && most > 0 => {
            "begins a new session, because that one is gone".into()
        }
        _ if run.origin == Origin::Manual => return None,
        FailureKind::Auth if is_only_a_trial || report.effect == Effect::NothingHappened => {
            "tries the login again".into()
        }
        FailureKind::Limit if is_only_a_trial && named_reset(stream, now).is_none() => {
            "finds out whether the limit has reset".into()
        }
        _ if kind.is_refusal() && used < most => {
            next.retrying.resumes += 1;
            format!("is continuation {} of at most {most} (`resumes`)", used + 1)
        }
        _ => return None,
    };
    next.note(now, format!("follows run {}, and {note}", run.id));
    let is_counted = next.retrying.resumes > used;
    next.retrying.held_since = run.retrying.held_since.filter(|_| !is_counted).or(Some(now));
    // Work that was begun goes before the runs that waited behind it.
    next.ticket = run.ticket;
    Some(next)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::clock::before;
    use crate::model::duration::MINUTE;
    use crate::model::schedule::Slot;

    /// The seconds of each hold, for runs that begin as the hold before them ends.
    fn backoffs(kind: FailureKind, resets_at: Option<Timestamp>) -> [u64; 6] {
        let (mut now, mut state) = (Timestamp::constant(1_800_000_000, 0), AgentState::default());
        let (name, host) = ("j".parse().unwrap(), "h".parse().unwrap());
        let slot = Slot { at: now, due: now };
        let mut run = Run::pending(name, Origin::Queue, slot, Default::default(), host);
        let said = (StreamReport { resets_at, ..Default::default() }, AgentFailure::new(kind, ""));
        [(); 6].map(|()| {
            run.started_at = Some(before(now, SECOND / 2));
            state.refusal = Some(refusal_of(&run, (&said.0, &said.1), (&state, MINUTE), now));
            let beside = refusal_of(&run, (&said.0, &said.1), (&state, MINUTE), now);
            assert_eq!(state.refusal.as_ref(), Some(&beside), "a run beside it adds no backoff");
            between(std::mem::replace(&mut now, beside.until), beside.until).as_secs()
        })
    }

    #[test]
    fn a_backoff_grows_to_an_hour() {
        assert_eq!(backoffs(FailureKind::Provider, None), [60, 240, 960, 3600, 3600, 3600]);
        let slow = [300, 600, 1200, 2400, 3600, 3600];
        assert_eq!(backoffs(FailureKind::Auth, None), slow);
        assert_eq!(backoffs(FailureKind::Limit, None), slow);
        assert_eq!(backoffs(FailureKind::Limit, Some(Timestamp::MAX)), slow);
        assert_eq!(backoffs(FailureKind::Limit, Some(Timestamp::MIN)), [2, 8, 32, 128, 512, 2048]);
    }
}
