//! A run: one attempt at one slot of one job, from its claim to its end.
//!
//! ```text
//! pending → running → succeeded | failed | deferred | timed_out | interrupted
//!    └────→ skipped | missed | failed (a wait ran out)
//! ```

pub mod admission;
pub mod control;
pub mod ending;
pub mod gates;
pub mod recovery;
pub mod rehearsal;
pub mod supervisor;
pub mod variables;

use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::DateTime;
use serde::{Deserialize, Serialize};

use crate::clock::Awake;
use crate::name::{CardId, HostName, JobName, PoolName, QuotaRef};
use crate::process::ProcessId;
use crate::schedule::Slot;

pub type RunId = i64;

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
    /// What a pending run waits for, or what decided an ended one.
    pub enum Reason ("a reason") {
        Paused = "paused",
        Overlap = "overlap",
        Done = "done",
        QuietHours = "quiet_hours",
        Settle = "settle",
        Network = "network",
        OnlyIf = "only_if",
        Pool = "pool",
        Quota = "quota",
        NoCard = "no_card",
        Verify = "verify",
        Timeout = "timeout",
        Retry = "retry",
        CatchUp = "catch_up",
        Superseded = "superseded",
        SkipDate = "skip_date",
        Host = "host",
        Stopped = "stopped",
        Crash = "crash",
        Clock = "clock",
        Removed = "removed",
        Config = "config",
    }
}

crate::word_enum! {
    /// What asked for the run.
    pub enum Origin ("an origin") {
        Schedule = "schedule",
        CatchUp = "catch_up",
        Reboot = "reboot",
        After = "after",
        Manual = "manual",
    }
}

impl Origin {
    /// Whether the run is a slot of a schedule, which a newer slot supersedes.
    pub fn is_scheduled(self) -> bool {
        matches!(self, Self::Schedule | Self::CatchUp)
    }
}

/// One line of a run's story.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    pub at: Timestamp,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub id: RunId,
    pub job: JobName,
    pub slot: Timestamp,
    /// The slot on the wall clock where it was, so that a move of zone cannot change its date.
    pub local_slot: DateTime,
    pub due: Timestamp,
    /// Counted from 1.
    pub attempt: u32,
    pub origin: Origin,
    /// More than 1 for a stretch of missed slots, which runs from `slot` to `last_slot`.
    pub slots: u64,
    pub last_slot: Timestamp,
    pub not_before: Timestamp,
    /// Whether it starts `catch_up_gap` apart from other late runs.
    pub paced: bool,
    pub outcome: Outcome,
    pub reason: Option<Reason>,
    /// The reason in words, with its figures.
    pub detail: String,
    pub notes: Vec<Note>,
    pub host: HostName,
    /// A pending run with none is the daemon's to dispatch.
    pub supervisor: Option<ProcessId>,
    /// When its supervisor last showed that it was there; before that, when it came to be owed.
    pub heard_at: Timestamp,
    /// The job's own process, which does not begin until this is recorded.
    pub process: Option<ProcessId>,
    pub timeout_at: Option<Awake>,
    /// The pool in whose line it stands, or whose seat it took.
    pub pool: Option<PoolName>,
    /// Its place in the pool's line, kept while it steps out.
    pub ticket: Option<i64>,
    pub card: Option<(QuotaRef, CardId)>,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    /// Awake time from spawn to exit.
    pub took: Option<Duration>,
    pub exit_code: Option<u8>,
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
            slot: slot.at,
            local_slot,
            due: slot.due,
            attempt: 1,
            origin,
            slots: 1,
            last_slot: slot.at,
            not_before: slot.due,
            paced: origin == Origin::CatchUp,
            outcome: Outcome::Pending,
            reason: None,
            detail: String::new(),
            notes: Vec::new(),
            host,
            supervisor: None,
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
        }
    }

    /// Another pending run at the same slot: the next attempt, or the next card.
    pub fn sibling(&self, now: Timestamp) -> Self {
        let slot = Slot { at: self.slot, due: self.due };
        Self {
            attempt: self.attempt,
            not_before: now,
            paced: false,
            heard_at: now,
            ..Self::pending(self.job.clone(), self.origin, slot, self.local_slot, self.host.clone())
        }
    }

    pub fn is_open(&self) -> bool {
        self.ended_at.is_none()
    }

    pub fn note(&mut self, at: Timestamp, text: impl Into<String>) {
        const MOST_NOTES: usize = 40;
        if self.notes.len() == MOST_NOTES {
            // How it began and how it stands say more than the middle of a long wait.
            self.notes.remove(MOST_NOTES / 2);
        }
        self.notes.push(Note { at, text: text.into() });
    }

    /// Records what it waits for, with a note when that is something new.
    pub fn wait_for(&mut self, now: Timestamp, reason: Reason, detail: String) {
        if self.reason != Some(reason) {
            self.note(now, detail.clone());
        }
        self.reason = Some(reason);
        self.detail = detail;
    }

    /// Changes the time that it waits for, but never to before its slot is due.
    pub fn reschedule(&mut self, instant: Timestamp) {
        self.not_before = if self.origin.is_scheduled() { instant.max(self.due) } else { instant };
    }

    /// Leaves a pending run for the daemon to dispatch again. It keeps its ticket.
    pub fn disown(&mut self) {
        self.supervisor = None;
        self.pool = None;
    }

    /// `skipped: already done today at 06:41`
    pub fn verdict(&self) -> String {
        let words = match (self.outcome, self.reason) {
            (Outcome::Failed, Some(Reason::Network | Reason::Pool | Reason::Overlap))
            | (Outcome::Pending, Some(_)) => return self.detail.clone(),
            (Outcome::TimedOut, _) => "timed out",
            (outcome, _) => outcome.as_str(),
        };
        match (self.detail.as_str(), self.took) {
            ("", Some(took)) => format!("{words} in {}", crate::duration::rough(took)),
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
