//! Every change of a run's state.
//!
//! ```text
//! pending ⇄ running → succeeded | failed | deferred | timed_out | interrupted
//!    └────→ skipped | missed | failed | interrupted            interrupted → succeeded
//! ```

use std::time::Duration;

use jiff::Timestamp;

use super::{Note, Origin, Outcome, Run};
use crate::model::cause::{Cause, Reason, Wait};
use crate::model::clock::Awake;
use crate::model::error::{Fault, StoreError, StoreResult};
use crate::model::name::{CardId, HostName, PoolName, QuotaRef};
use crate::model::process::ProcessId;
use crate::model::progress::Progress;

impl Outcome {
    fn may_become(self, next: Self) -> bool {
        use Outcome::*;
        matches!(
            (self, next),
            (Pending, Running | Skipped | Missed | Failed | Interrupted)
                | (Running, Pending | Succeeded | Failed | Deferred | TimedOut | Interrupted)
                | (Interrupted, Succeeded)
        )
    }
}

impl Run {
    /// An error undoes the transaction, so no illegal change is stored.
    fn change_to(&mut self, next: Outcome) -> StoreResult<()> {
        if !self.outcome.may_become(next) {
            let message = format!("run {} is {}, and cannot become {next}", self.id, self.outcome);
            return Err(
                StoreError::new(Fault::Unusable, message).with_hint("this is a bug in offpeak")
            );
        }
        self.outcome = next;
        Ok(())
    }

    fn set_cause(&mut self, cause: Option<Cause>) {
        self.reason = cause.as_ref().and_then(Cause::reason);
        self.detail = cause.as_ref().map(Cause::to_string).unwrap_or_default();
        self.cause = cause;
    }

    /// The pending run of the next attempt, which is due after `delay`, at `not_before`.
    pub fn next_attempt(&self, now: Timestamp, not_before: Timestamp, delay: Duration) -> Self {
        let mut next = Self { attempt: self.attempt + 1, not_before, ..self.sibling(now) };
        next.retrying.held_since = None;
        next.wait_for(now, Wait::RetryDelay { delay, attempt: next.attempt }, None);
        next
    }

    /// The pending run of a next attempt that uses none of `retries`. It is due at once.
    pub fn uncounted_attempt(&self, now: Timestamp) -> Self {
        let mut next = Self { attempt: self.attempt + 1, ..self.sibling(now) };
        next.retrying.uncounted += 1;
        next.retrying.held_since = None;
        next
    }

    pub fn note_cause(&mut self, at: Timestamp, cause: &Cause) {
        self.notes.push(Note { absence: cause.absence(), ..Note::new(at, cause.to_string()) });
    }

    /// Shows that its owner is there. A time that a wrong clock set is not waited for.
    pub fn hear_from_owner(&mut self, now: Timestamp) {
        if self.is_misdated(now) {
            self.reschedule(self.not_before.min(now));
            if let Some(owed) = &mut self.retrying.taken_over {
                owed.not_before = owed.not_before.min(now);
            }
        }
        self.heard_at = now;
    }

    /// Gives a pending run to a daemon.
    pub fn hold(&mut self, daemon: &ProcessId, host: &HostName, now: Timestamp) {
        (self.daemon, self.supervisor, self.host) = (Some(daemon.clone()), None, host.clone());
        self.hear_from_owner(now);
    }

    /// Gives a pending run to a supervisor.
    pub fn adopt(&mut self, supervisor: &ProcessId, host: &HostName, now: Timestamp) {
        (self.daemon, self.supervisor, self.host) = (None, Some(supervisor.clone()), host.clone());
        self.hear_from_owner(now);
    }

    /// Leaves a pending run for any daemon to take. It keeps its ticket.
    pub fn release(&mut self) {
        (self.daemon, self.supervisor, self.pool) = (None, None, None);
    }

    /// Changes the time that it waits for, but never to before its slot is due.
    pub fn reschedule(&mut self, instant: Timestamp) {
        let has_a_time = self.origin.is_scheduled() || self.is_timed();
        self.not_before = if has_a_time { instant.max(self.due) } else { instant };
    }

    /// Makes a pending run that waits for a time due now.
    pub fn bring_forward(&mut self, now: Timestamp) {
        self.set_cause(None);
        (self.not_before, self.heard_at) = (now, now);
    }

    /// Takes its place in a pool's line. `ticket` counts only if it has none from before.
    pub fn join_line(&mut self, pool: &PoolName, ticket: i64) {
        self.ticket.get_or_insert(ticket);
        self.pool = Some(pool.clone());
    }

    /// Lets the next in a pool's line go first. It keeps its ticket.
    pub fn leave_line(&mut self) {
        self.pool = None;
    }

    /// Records what it waits for, with a note when that is something new.
    pub fn wait_for(&mut self, now: Timestamp, wait: Wait, until: Option<Timestamp>) {
        let (reason, earlier) = (wait.reason(), self.reason);
        self.set_cause(Some(Cause::Waits(wait)));
        if earlier != Some(reason) {
            self.note(now, self.detail.clone());
        }
        if !matches!(reason, Reason::Pool | Reason::CatchUp | Reason::Settle) {
            self.leave_line();
        }
        // The runs that have waited for the charger start one at a time.
        self.paced |=
            reason == Reason::Power && !matches!(self.origin, Origin::Manual | Origin::Queue);
        let is_for_a_time = !Reason::AT_A_GATE.contains(&reason) && self.origin != Origin::Manual;
        if let Some(until) = until.filter(|_| is_for_a_time) {
            // It begins again at that time, with its limits whole but for the one that spans days.
            let progress =
                Progress { without_room: self.progress.without_room, ..Progress::default() };
            if until != self.not_before {
                // From this it is known later whether a wrong clock set the time.
                self.heard_at = now;
            }
            (self.not_before, self.progress) = (until, progress);
            self.paced |= reason == Reason::QuietHours && self.origin != Origin::Queue;
        }
    }

    /// Puts a copy's wait right for a report. Nothing else of it changes.
    pub fn show_wait(&mut self, wait: Option<Wait>) {
        let cause = wait.map(Cause::Waits);
        if cause != self.cause {
            self.set_cause(cause);
        }
    }

    pub fn start(
        &mut self,
        now: Timestamp,
        timeout_at: Option<Awake>,
        card: Option<(QuotaRef, CardId)>,
    ) -> StoreResult<()> {
        self.change_to(Outcome::Running)?;
        self.set_cause(None);
        (self.started_at, self.heard_at, self.timeout_at, self.card) =
            (Some(now), now, timeout_at, card);
        self.retrying.taken_over = None;
        self.progress = Progress::default();
        Ok(())
    }

    /// Takes back a start whose job certainly never began.
    pub fn undo_start(&mut self) -> StoreResult<()> {
        self.change_to(Outcome::Pending)?;
        (self.started_at, self.process, self.timeout_at, self.card) = (None, None, None, None);
        Ok(())
    }

    /// Notes that its job is being ended, for the process that records the end.
    pub fn mark_ending(&mut self, reason: Reason) {
        self.reason = Some(reason);
    }

    /// Ends it. `detail` is given too, because a result that release 0.1.0 kept has no cause.
    pub fn end(
        &mut self,
        outcome: Outcome,
        (cause, reason, detail): (Option<Cause>, Option<Reason>, String),
        at: Timestamp,
    ) -> StoreResult<()> {
        self.change_to(outcome)?;
        (self.cause, self.reason, self.detail, self.ended_at) = (cause, reason, detail, Some(at));
        (self.daemon, self.progress) = (None, Progress::default());
        if self.started_at.is_none() {
            // It never had a seat, so history should not show it in the pool.
            self.leave_line();
        }
        Ok(())
    }

    /// Turns an interrupted run into a success, because `verify` confirmed it.
    pub fn confirm_success(&mut self) -> StoreResult<()> {
        self.change_to(Outcome::Succeeded)?;
        let said = std::mem::take(&mut self.detail);
        self.set_cause(Some(Cause::VerifiedLater(said)));
        Ok(())
    }
}
