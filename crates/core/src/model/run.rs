//! A run: one attempt at one slot of one job.

pub mod retrying;
mod transitions;

use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use serde::{Deserialize, Serialize};

use self::retrying::Retrying;
use super::cause::{Absence, Cause, Reason, RunId};
use super::progress::Progress;
use super::queue::{Queued, RequestId};
use crate::model::agent::Client;
use crate::model::agent_run::AgentRun;
use crate::model::chain::Follows;
use crate::model::clock::{Awake, is_from_a_wrong_clock};
use crate::model::job::EndRules;
use crate::model::name::{CardId, HostName, JobName, PoolName, QuotaRef};
use crate::model::period::Calendar;
use crate::model::process::ProcessId;
use crate::model::result::RunResult;
use crate::model::schedule::Slot;

crate::word_enum! {
    pub enum Outcome ("an outcome") {
        Pending = "pending",
        Running = "running",
        Succeeded = "succeeded",
        Failed = "failed",
        /// The job exited 75: nothing happened, try later.
        Deferred = "deferred",
        TimedOut = "timed_out",
        Interrupted = "interrupted",
        Skipped = "skipped",
        Missed = "missed",
    }
}

crate::word_enum! {
    /// What asked for the run.
    pub enum Origin ("an origin") {
        Schedule = "schedule",
        CatchUp = "catch_up",
        Reboot = "reboot",
        After = "after",
        Queue = "queue",
        Manual = "manual",
        /// `offpeak retry --queue`.
        Retry = "retry",
    }
}

impl Origin {
    /// Whether the run is a slot of a schedule, which a newer slot supersedes.
    pub fn is_scheduled(self) -> bool {
        matches!(self, Self::Schedule | Self::CatchUp)
    }

    /// Whether the run waits for days for a seat or a quota, and through a pause, because no later
    /// slot makes up for it.
    pub fn waits_for_room(self) -> bool {
        matches!(self, Self::After | Self::Queue | Self::Retry)
    }
}

/// One line of a run's history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub at: Timestamp,
    pub text: String,
    /// Why the daemon was late, in the note that says so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub absence: Option<Absence>,
}

impl Note {
    pub fn new(at: Timestamp, text: impl Into<String>) -> Self {
        Self { at, text: text.into(), absence: None }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub id: RunId,
    pub job: JobName,
    /// The name that its job had when the run was made, if the job has been renamed since.
    pub first_name: Option<JobName>,
    pub slot: Timestamp,
    /// The slot on the wall clock where it was, so that a move of zone cannot change its date.
    pub local_slot: DateTime,
    pub due: Timestamp,
    /// Counted from 1.
    pub attempt: u32,
    pub retrying: Retrying,
    /// Whether `--force` lets it pass a pause, `once_per`, `skip_dates` and `quiet_hours`.
    pub forced: bool,
    pub origin: Origin,
    /// Set on each attempt at a run that `offpeak queue add` made.
    pub queued: Option<Box<Queued>>,
    /// How many runs in a row were queued by runs, up to this one.
    pub generation: u32,
    /// More than 1 for a stretch of missed slots, which runs from `slot` to `last_slot`.
    pub slots: u64,
    pub last_slot: Timestamp,
    pub not_before: Timestamp,
    /// `None` unless a leader's success made it.
    pub follows: Option<Box<Follows>>,
    /// As its latest supervisor read them.
    pub end_rules: EndRules,
    /// Whether it starts `catch_up_gap` apart from other late runs.
    pub paced: bool,
    pub outcome: Outcome,
    pub reason: Option<Reason>,
    /// The reason with its figures. Release 0.1.0 stored only `detail`.
    pub cause: Option<Cause>,
    /// The cause in words.
    pub detail: String,
    pub notes: Vec<Note>,
    /// When `offpeak ack` cleared it from what needs attention.
    pub acked_at: Option<Timestamp>,
    pub host: HostName,
    pub supervisor: Option<ProcessId>,
    /// The daemon that holds a pending run while it has no supervisor. A run with neither is for any
    /// daemon to take.
    pub daemon: Option<ProcessId>,
    pub progress: Progress,
    /// The time of its supervisor's last heartbeat, or of its last change of owner.
    pub heard_at: Timestamp,
    /// The job's own process, which does not begin until this is recorded.
    pub process: Option<ProcessId>,
    pub timeout_at: Option<Awake>,
    /// The pool in whose line it waits, or whose seat it took.
    pub pool: Option<PoolName>,
    /// Its place in the pool's line, kept while it steps out.
    pub ticket: Option<i64>,
    pub card: Option<(QuotaRef, CardId)>,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    /// Awake time from spawn to exit.
    pub took: Option<Duration>,
    pub exit_code: Option<u8>,
    pub result: RunResult,
    /// Set when the run of an agent's job starts.
    pub agent: Option<Box<AgentRun>>,
}

impl Run {
    /// The id of a run that is not stored yet: later than every other.
    pub const UNSAVED: RunId = RunId::MAX;

    pub fn pending(
        job: JobName,
        origin: Origin,
        slot: Slot,
        local_slot: DateTime,
        host: HostName,
    ) -> Self {
        Self {
            id: Self::UNSAVED,
            job,
            first_name: None,
            slot: slot.at,
            local_slot,
            due: slot.due,
            attempt: 1,
            retrying: Retrying::default(),
            forced: false,
            origin,
            queued: None,
            generation: 0,
            slots: 1,
            last_slot: slot.at,
            not_before: slot.due,
            follows: None,
            end_rules: EndRules::default(),
            paced: origin == Origin::CatchUp,
            outcome: Outcome::Pending,
            reason: None,
            cause: None,
            detail: String::new(),
            notes: Vec::new(),
            acked_at: None,
            host,
            supervisor: None,
            daemon: None,
            progress: Progress::default(),
            heard_at: slot.due,
            process: None,
            timeout_at: None,
            pool: None,
            ticket: None,
            card: None,
            started_at: None,
            ended_at: None,
            took: None,
            exit_code: None,
            result: RunResult::default(),
            agent: None,
        }
    }

    /// Another pending run at the same slot: the next attempt, or the next card.
    pub fn sibling(&self, now: Timestamp) -> Self {
        let slot = Slot { at: self.slot, due: self.due };
        Self {
            attempt: self.attempt,
            retrying: self.retrying.clone(),
            forced: self.forced,
            queued: self.queued.clone(),
            generation: self.generation,
            not_before: now,
            follows: self.follows.clone().map(|it| Follows { is_taken_over: false, ..*it }.into()),
            paced: false,
            heard_at: now,
            ..Self::pending(self.job.clone(), self.origin, slot, self.local_slot, self.host.clone())
        }
    }

    /// How many of the job's `retries` the slot has used, with this attempt.
    pub fn retries_used(&self) -> u32 {
        (self.attempt - 1).saturating_sub(self.retrying.uncounted)
    }

    /// Whether `offpeak retry` asked for this very attempt.
    pub fn is_by_hand(&self) -> bool {
        self.retrying.by_hand == Some(self.attempt)
    }

    /// Whether the attempt before this one exited 75 while one of its quotas was on hold.
    pub fn follows_a_hold(&self) -> bool {
        self.retrying.held_since.is_some()
    }

    /// Its `OFFPEAK_DATE`: its leader's, or else that of its slot in the job's `calendar`.
    pub fn date(&self, calendar: &Calendar) -> Date {
        let own = || calendar.date_of_civil(self.local_slot);
        self.follows.as_ref().map_or_else(own, |follows| follows.last.date)
    }

    /// Whether it is a follower's run that `offpeak run` has taken over, and has not started.
    pub fn is_taken_over(&self) -> bool {
        self.started_at.is_none() && self.follows.as_ref().is_some_and(|it| it.is_taken_over)
    }

    /// Whether it was queued, or follows a run that was. Such work is apart from its job's slots.
    pub fn is_queued_work(&self) -> bool {
        self.queued.is_some() || self.follows.as_ref().is_some_and(|it| it.is_queued_work)
    }

    /// Whether both are attempts at one piece of work. A follower may have several at one slot, each
    /// for another success of its leader.
    pub fn is_same_work(&self, other: &Self) -> bool {
        let leaders = self.follows.as_ref().zip(other.follows.as_ref());
        self.slot == other.slot && leaders.is_none_or(|(one, other)| one.last.run == other.last.run)
    }

    pub fn is_open(&self) -> bool {
        self.ended_at.is_none()
    }

    /// Names its own command, flags and input, if it was queued with any.
    pub fn request(&self) -> Option<&RequestId> {
        self.queued.as_ref()?.request.as_ref()
    }

    /// The client whose stream is in its log.
    pub fn client(&self) -> Option<Client> {
        self.agent.as_ref().map(|agent| agent.name.client)
    }

    /// The one card that it was queued for.
    pub fn only_card(&self) -> Option<&CardId> {
        self.queued.as_ref()?.only_card.as_ref()
    }

    /// Whether it was queued for a given time.
    pub fn is_timed(&self) -> bool {
        self.queued.as_ref().is_some_and(|queued| queued.is_timed)
    }

    /// The process that answers for it.
    pub fn owner(&self) -> Option<&ProcessId> {
        self.supervisor.as_ref().or(self.daemon.as_ref())
    }

    /// Whether the daemon holds it at a gate, as opposed to until a time.
    pub fn is_held_at_a_gate(&self) -> bool {
        self.daemon.is_some() && self.reason.is_some_and(|it| Reason::AT_A_GATE.contains(&it))
    }

    /// Only a schedule's slot has to come. Any other run was asked for, whatever the clock said then.
    pub fn has_slot_ahead(&self, now: Timestamp) -> bool {
        self.origin.is_scheduled() && is_from_a_wrong_clock(self.slot, now)
    }

    /// Whether a wrong clock made the run, or set the time that it waits for.
    pub fn is_misdated(&self, now: Timestamp) -> bool {
        is_from_a_wrong_clock(self.heard_at, now) || self.has_slot_ahead(now)
    }

    pub fn note(&mut self, at: Timestamp, text: impl Into<String>) {
        const MOST_NOTES: usize = 40;
        if self.notes.len() == MOST_NOTES {
            // The first and the latest notes matter more than the middle of a long wait.
            self.notes.remove(MOST_NOTES / 2);
        }
        self.notes.push(Note::new(at, text));
    }

    /// `skipped: already done today at 06:41`
    pub fn verdict(&self) -> String {
        let words = match (self.outcome, self.reason) {
            (
                Outcome::Failed,
                Some(Reason::Network | Reason::Pool | Reason::Power | Reason::Overlap),
            )
            | (Outcome::Failed, Some(Reason::Quota))
            | (Outcome::Pending, Some(_)) => return self.detail.clone(),
            (Outcome::TimedOut, _) => "timed out",
            (outcome, _) => outcome.as_str(),
        };
        match (self.detail.as_str(), self.took) {
            ("", Some(took)) => format!("{words} in {}", crate::model::duration::rough(took)),
            ("", None) => words.into(),
            (detail, _) => format!("{words}: {detail}"),
        }
    }

    /// `write-article skipped: already done today at 06:41`
    pub fn sentence(&self) -> String {
        match &self.card {
            Some((_, card)) => format!("{} (card {card}) {}", self.job, self.verdict()),
            None => format!("{} {}", self.job, self.verdict()),
        }
    }
}
