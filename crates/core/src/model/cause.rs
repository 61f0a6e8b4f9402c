//! Why a run waits or has ended, as data.

mod sentence;

use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use serde::{Deserialize, Serialize};

use crate::model::agent::AgentName;
use crate::model::agent_run::{AgentFailure, FailureKind};
use crate::model::amount::Measure;
use crate::model::name::{HostName, JobName, PoolName, QuotaRef};
use crate::model::period::Unit;
use crate::model::process::Exit;
use crate::model::zone::LocalTime;

pub type RunId = i64;

crate::word_enum! {
    /// What a pending run waits for, or what decided an ended one.
    pub enum Reason ("a reason") {
        /// The time that a queued run was given.
        At = "at",
        Paused = "paused",
        Overlap = "overlap",
        Done = "done",
        QuietHours = "quiet_hours",
        Settle = "settle",
        Power = "power",
        Network = "network",
        OnlyIf = "only_if",
        Pool = "pool",
        Quota = "quota",
        NoCard = "no_card",
        Ledger = "ledger",
        Verify = "verify",
        Timeout = "timeout",
        Idle = "idle",
        /// An agent reported an error, or gave no answer.
        Agent = "agent",
        /// An agent's allowance is used up.
        Limit = "limit",
        /// An agent's provider is overloaded or out of reach.
        Provider = "provider",
        /// An agent has a bad login, or no credit.
        Auth = "auth",
        Retry = "retry",
        CatchUp = "catch_up",
        Superseded = "superseded",
        SkipDate = "skip_date",
        Host = "host",
        Stopped = "stopped",
        Cancelled = "cancelled",
        Shutdown = "shutdown",
        Crash = "crash",
        Clock = "clock",
        Removed = "removed",
        Config = "config",
    }
}

/// What is known about the work itself, whatever became of the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Done,
    NothingHappened,
    Unknown,
}

/// Why the daemon was not there when slots fell due.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Absence {
    NotRunning,
    Asleep,
    Unknown,
}

/// Another run of the same job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Blocker {
    /// `None` in a plan, whose runs nobody could look up.
    pub run: Option<RunId>,
    /// `None` for this host.
    pub host: Option<HostName>,
    pub running_since: Option<LocalTime>,
}

/// A quota's refusal. `message` is the quota's own account of its rules and figures.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shortage {
    /// The job's charge that has no room. `None` for a card.
    pub quota: Option<QuotaRef>,
    pub message: String,
}

/// A slot that is later than `catch_up` allows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TooLate {
    pub late: Duration,
    /// `None` if `catch_up` is off.
    pub allowed: Option<Duration>,
}

/// The coming runs of a job of higher priority.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reserved {
    pub job: JobName,
    pub runs: u64,
    pub first: Option<LocalTime>,
}

/// What a pending run waits for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Wait {
    ClockWentBack {
        until: LocalTime,
    },
    RetryDelay {
        delay: Duration,
        attempt: u32,
    },
    RetryTime {
        until: LocalTime,
        attempt: u32,
    },
    Overlap(Blocker),
    QuietHours {
        until: LocalTime,
    },
    /// The time that a queued run was given.
    Time(DateTime),
    /// The queued run of the same job that is next ahead of it. `None` in a plan.
    Turn(Option<RunId>),
    /// The end of a pause. No scheduled or standalone run waits for it.
    Resume {
        is_every_job: bool,
        until: Option<LocalTime>,
    },
    /// The next date that is not in `skip_dates`. No scheduled or standalone run waits for it.
    SkipDates(Date),
    /// What is left of a quota is kept for other jobs.
    Priority(Shortage),
    Settle,
    /// The end of a dark wake.
    FullWake,
    Mains,
    Network {
        targets: Vec<String>,
    },
    /// `holders` names only the first few.
    Seat {
        pool: PoolName,
        size: u32,
        taken: usize,
        holders: Vec<JobName>,
    },
    Quota(Shortage),
    CatchUpGap(Duration),
}

/// How a started run came to an end that its supervisor did not record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Loss {
    SupervisorKilled,
    InVerify,
    MachineDown,
    OrphanTimedOut,
    StoppedByHand,
    ReleasedFromContainer,
    Released { from: HostName, silent_for: Duration, on: HostName },
}

/// What decided a run. It is stored with the run, so a released variant keeps its name and fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cause {
    Waits(Wait),
    GaveUp {
        after: Duration,
        wait: Wait,
    },
    /// `findings` names each target and its stage.
    Unreachable {
        after: Duration,
        findings: String,
    },

    OtherHost(HostName),
    SkipDate(Date),
    Paused {
        is_every_job: bool,
        since: LocalTime,
        until: Option<(Timestamp, LocalTime)>,
        note: Option<String>,
    },
    WouldOverlap(Blocker),
    QueueTaken(Blocker),
    Done {
        unit: Unit,
        is_current: bool,
        at: LocalTime,
    },
    /// `verify` found that the attempt before this one had done the work.
    SlotDone,
    OnlyIf(Exit),
    NoRoom(Shortage),
    /// `reserved` names only the first few of `jobs`.
    Reserved {
        quota: QuotaRef,
        #[serde(default)]
        unit: Measure,
        left: u64,
        kept: u64,
        reserved: Vec<Reserved>,
        jobs: usize,
    },
    /// Jobs of the same priority come first in this `unit`. `ahead` names only the first few of `jobs`.
    OthersTurn {
        quota: QuotaRef,
        unit: Unit,
        measure: Measure,
        left: u64,
        ahead: Vec<Reserved>,
        jobs: usize,
    },
    /// With the quota's account of its cards.
    NoCard(String),
    /// With why the user's own ledger cannot be read.
    Ledger(String),
    /// With the error's message.
    Config(String),
    Removed,
    Cancelled,

    TooLate(TooLate, Option<Absence>),
    CaughtUp {
        late: Duration,
        absence: Absence,
    },
    /// Slots that had a newer one behind them when the daemon came back.
    Passed {
        slots: u64,
        span: Duration,
        absence: Absence,
    },
    /// With what the run waited for.
    Replaced(Option<Wait>),
    PassedWhenRead,
    SlotAhead,
    SlotPruned,
    ClockUnset,

    StoppedBeforeStart {
        signal: Option<u8>,
    },
    LostBeforeStart,
    Lost {
        loss: Loss,
        exit_code: Option<u8>,
    },
    Exited {
        exit: Exit,
        /// Whether `exit` is one of the job's `success_exits`.
        #[serde(default)]
        counts_as_success: bool,
        timeout: Duration,
        stopped_by: Option<u8>,
        verify: Option<Exit>,
        card: Option<Effect>,
    },
    /// The agent's stream says that it failed, whatever the job's exit.
    Agent {
        name: AgentName,
        failure: AgentFailure,
        verify: Option<Exit>,
        card: Option<Effect>,
    },
    /// With how the job ended.
    Shutdown(Box<Cause>),
    /// With what the run said when it was interrupted.
    VerifiedLater(String),
}

impl Wait {
    pub fn reason(&self) -> Reason {
        match self {
            Self::ClockWentBack { .. } => Reason::Clock,
            Self::RetryDelay { .. } | Self::RetryTime { .. } => Reason::Retry,
            Self::Overlap(_) | Self::Turn(_) => Reason::Overlap,
            Self::Time(_) => Reason::At,
            Self::Resume { .. } => Reason::Paused,
            Self::SkipDates(_) => Reason::SkipDate,
            Self::Priority(_) => Reason::Quota,
            Self::QuietHours { .. } => Reason::QuietHours,
            Self::Settle | Self::FullWake => Reason::Settle,
            Self::Mains => Reason::Power,
            Self::Network { .. } => Reason::Network,
            Self::Seat { .. } => Reason::Pool,
            Self::Quota(_) => Reason::Quota,
            Self::CatchUpGap(_) => Reason::CatchUp,
        }
    }
}

impl Reason {
    /// Whether a person ended the run.
    pub fn is_by_a_person(self) -> bool {
        matches!(self, Self::Cancelled | Self::Stopped)
    }

    /// The reasons of a run that is due and waits at a gate. Any other waits for a time.
    pub const AT_A_GATE: &[Self] = &[
        Self::Paused,
        Self::Overlap,
        Self::Settle,
        Self::Power,
        Self::Network,
        Self::Pool,
        Self::Quota,
        Self::CatchUp,
    ];
}

impl Cause {
    /// The word that scripts see. A job's own failure has none.
    pub fn reason(&self) -> Option<Reason> {
        Some(match self {
            Self::Waits(wait) | Self::GaveUp { wait, .. } | Self::Replaced(Some(wait)) => {
                wait.reason()
            }
            Self::Unreachable { .. } => Reason::Network,
            Self::OtherHost(_) => Reason::Host,
            Self::SkipDate(_) => Reason::SkipDate,
            Self::Paused { .. } => Reason::Paused,
            Self::WouldOverlap(_) | Self::QueueTaken(_) => Reason::Overlap,
            Self::Done { .. } | Self::SlotDone => Reason::Done,
            Self::OnlyIf(_) => Reason::OnlyIf,
            Self::NoRoom(_) | Self::Reserved { .. } => Reason::Quota,
            Self::OthersTurn { .. } => Reason::Quota,
            Self::NoCard(_) => Reason::NoCard,
            Self::Ledger(_) => Reason::Ledger,
            Self::Config(_) => Reason::Config,
            Self::Removed => Reason::Removed,
            Self::Cancelled => Reason::Cancelled,
            Self::TooLate(..) | Self::CaughtUp { .. } | Self::PassedWhenRead => Reason::CatchUp,
            Self::Passed { .. } | Self::Replaced(None) => Reason::Superseded,

            Self::SlotAhead | Self::SlotPruned | Self::ClockUnset => Reason::Clock,
            Self::StoppedBeforeStart { .. } => Reason::Stopped,
            Self::Agent { failure, .. } => match failure.kind {
                FailureKind::Limit => Reason::Limit,
                FailureKind::Provider => Reason::Provider,
                FailureKind::Auth => Reason::Auth,
                FailureKind::Error | FailureKind::EmptyAnswer | FailureKind::SessionLost => {
                    Reason::Agent
                }
            },
            Self::Shutdown(_) => Reason::Shutdown,
            Self::LostBeforeStart => Reason::Crash,
            Self::Lost { loss, .. } => match loss {
                Loss::SupervisorKilled | Loss::InVerify | Loss::MachineDown => Reason::Crash,
                Loss::OrphanTimedOut => Reason::Timeout,
                Loss::StoppedByHand => Reason::Stopped,
                Loss::ReleasedFromContainer | Loss::Released { .. } => Reason::Host,
            },
            Self::Exited { exit: Exit::TimedOut, .. } => Reason::Timeout,
            Self::Exited { exit: Exit::Idle(_), .. } => Reason::Idle,
            Self::Exited { counts_as_success: true, stopped_by: None, .. } => Reason::Verify,
            Self::Exited { exit: Exit::TRY_LATER, counts_as_success: false, .. } => return None,
            Self::Exited { stopped_by: Some(_), .. } => Reason::Stopped,
            Self::Exited { exit: Exit::SUCCESS, .. } | Self::VerifiedLater(_) => Reason::Verify,
            Self::Exited { .. } => return None,
        })
    }

    pub fn agent_failure(&self) -> Option<&AgentFailure> {
        match self {
            Self::Agent { failure, .. } => Some(failure),
            _ => None,
        }
    }

    pub fn absence(&self) -> Option<Absence> {
        match self {
            Self::CaughtUp { absence, .. } | Self::Passed { absence, .. } => Some(*absence),
            Self::TooLate(_, absence) => *absence,
            _ => None,
        }
    }

    /// For a plan, whose runs nobody could look up.
    pub fn without_run_ids(mut self) -> Self {
        if let Self::WouldOverlap(blocker)
        | Self::QueueTaken(blocker)
        | Self::Waits(Wait::Overlap(blocker))
        | Self::GaveUp { wait: Wait::Overlap(blocker), .. }
        | Self::Replaced(Some(Wait::Overlap(blocker))) = &mut self
        {
            blocker.run = None;
        }
        if let Self::Waits(Wait::Turn(ahead)) | Self::GaveUp { wait: Wait::Turn(ahead), .. } =
            &mut self
        {
            *ahead = None;
        }
        self
    }

    /// The run of its own job that a pending run waits behind.
    pub fn run_ahead(&self) -> Option<RunId> {
        match self {
            Self::Waits(Wait::Turn(run) | Wait::Overlap(Blocker { run, .. })) => *run,
            _ => None,
        }
    }

    /// The charge that kept the run from starting.
    pub fn short_quota(&self) -> Option<&QuotaRef> {
        match self {
            Self::NoRoom(shortage)
            | Self::Waits(Wait::Quota(shortage) | Wait::Priority(shortage))
            | Self::GaveUp { wait: Wait::Quota(shortage) | Wait::Priority(shortage), .. }
            | Self::Replaced(Some(Wait::Quota(shortage))) => shortage.quota.as_ref(),
            Self::Reserved { quota, .. } | Self::OthersTurn { quota, .. } => Some(quota),
            _ => None,
        }
    }
}
