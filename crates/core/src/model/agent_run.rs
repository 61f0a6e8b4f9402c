//! What an agent's stream said, and what a run keeps of it.

use std::fmt;
use std::ops::Add;
use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::agent::{AgentName, Share};
use crate::model::amount::Usd;
use crate::model::input::InputError;
use crate::model::result::Summary;

/// It goes on the client's command line, so it cannot look like an option.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SessionId(String);

impl SessionId {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for SessionId {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        let is_plain = text.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_.".contains(&it));
        match is_plain && text.len() <= 128 && text.starts_with(char::is_alphanumeric) {
            true => Ok(Self(text.into())),
            false => Err(InputError::new("this is not the id of a session")),
        }
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

crate::serde_as_text!(SessionId);

/// Each figure is `None` if the client did not report it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub cost: Option<Usd>,
    /// With those that were read from a cache, or written to one.
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
}

impl Usage {
    /// What these totals add to `earlier` ones. A total that has fallen was counted from zero.
    pub fn since(self, earlier: Self) -> Self {
        let gain = |total: u64, earlier: u64| total.checked_sub(earlier).unwrap_or(total);
        let tokens = |total: Option<u64>, earlier: Option<u64>| {
            total.map(|total| gain(total, earlier.unwrap_or(0)))
        };
        let cost = tokens(self.cost.map(Usd::millionths), earlier.cost.map(Usd::millionths));
        Self {
            cost: cost.map(Usd::from_millionths),
            input_tokens: tokens(self.input_tokens, earlier.input_tokens),
            output_tokens: tokens(self.output_tokens, earlier.output_tokens),
        }
    }

    /// These totals in place of `earlier` ones. A client that never reached its provider says zero.
    pub fn replacing(self, earlier: Self) -> Self {
        Self {
            cost: self.cost.filter(|cost| *cost > Usd::ZERO).or(earlier.cost),
            input_tokens: self.input_tokens.filter(|count| *count > 0).or(earlier.input_tokens),
            output_tokens: self.output_tokens.filter(|count| *count > 0).or(earlier.output_tokens),
        }
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let tokens =
            |one: Option<u64>, other| one.into_iter().chain(other).reduce(u64::saturating_add);
        Self {
            cost: self.cost.into_iter().chain(other.cost).reduce(Add::add),
            input_tokens: tokens(self.input_tokens, other.input_tokens),
            output_tokens: tokens(self.output_tokens, other.output_tokens),
        }
    }
}

/// A conversation that the client has saved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Session {
    pub id: SessionId,
    /// The last of the figures that the client counts from the session's start.
    pub totals: Usage,
    /// Whether the model has answered in it, or may have.
    pub has_work: bool,
    /// Whether the provider ended its last turn, so that there is something to continue.
    pub is_cut_off: bool,
}

/// One period of a subscription's allowance, as the client last reported it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    /// `5-hour` or `7-day`.
    pub name: String,
    pub used: Share,
    pub resets_at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FailureKind {
    /// An error in the work itself.
    Error,
    EmptyAnswer,
    /// The session to continue does not exist.
    SessionLost,
    /// The allowance is used up.
    Limit,
    /// Overload, throttling or a lost network.
    Provider,
    /// A bad login, or no credit.
    Auth,
}

impl FailureKind {
    /// Whether the provider refused, so that every job of the agent would meet the same.
    pub fn is_refusal(self) -> bool {
        matches!(self, Self::Limit | Self::Provider | Self::Auth)
    }
}

/// What follows the agent's name in a sentence.
impl fmt::Display for FailureKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Error => "reported an error",
            Self::EmptyAnswer => "gave an empty answer",
            Self::SessionLost => "could not find the session to continue",
            Self::Limit => "reached its usage limit",
            Self::Provider => "got no service from its provider",
            Self::Auth => "has a bad login, or no credit",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AgentFailure {
    pub kind: FailureKind,
    /// The client's own words, on one line. It may be empty.
    pub message: String,
}

impl AgentFailure {
    pub fn new(kind: FailureKind, message: &str) -> Self {
        const MOST_CHARACTERS: usize = 300;
        let message = Summary::new(message).map(|text| text.line(MOST_CHARACTERS));
        Self { kind, message: message.unwrap_or_default() }
    }
}

/// What follows the agent's name in a sentence.
impl fmt::Display for AgentFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.message.as_str() {
            "" => self.kind.fmt(f),
            message => write!(f, "{} ({message})", self.kind),
        }
    }
}

/// How the client's last turn ended.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// The stream has no end that offpeak can read.
    #[default]
    Unread,
    Done(Option<Summary>),
    Failed(AgentFailure),
}

/// All that one run's stream said.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StreamReport {
    pub ending: Ending,
    /// The last one, or else the one that the run was to continue.
    pub session: Option<Session>,
    /// Of this run alone.
    pub usage: Usage,
    /// The tool calls that the client refused.
    pub denied: u32,
    /// Whether the model answered in this run, or may have.
    pub has_work: bool,
    pub windows: Vec<Window>,
    /// When the limit that ended it resets.
    pub resets_at: Option<Timestamp>,
    /// Whether a timeout ended the client when its result was the last thing that it had printed.
    #[serde(default)]
    pub hung_after_result: bool,
}

impl StreamReport {
    pub fn failure(&self) -> Option<&AgentFailure> {
        match &self.ending {
            Ending::Failed(failure) => Some(failure),
            Ending::Unread | Ending::Done(_) => None,
        }
    }

    pub fn result_summary(&self) -> Option<Summary> {
        match &self.ending {
            Ending::Done(answer) => answer.clone(),
            Ending::Unread | Ending::Failed(_) => None,
        }
    }
}

/// The agent's side of a run that has started. It has the job's rules too, because another process
/// may record the end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AgentRun {
    pub name: AgentName,
    /// A checksum of the job's prompt, command and directory. Other work never continues its session.
    pub task: u32,
    pub most_resumes: u32,
    /// The job's `retry_delay`, from which a backoff grows.
    pub backoff: Duration,
    /// Whether it was given an earlier run's session.
    pub is_continuation: bool,
    /// At its start, the session that it continues. At its end, the one that it used.
    pub session: Option<Session>,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub denied: u32,
}
