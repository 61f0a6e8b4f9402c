//! What offpeak needs to know of a client, and the events that it makes of every client's lines.

use jiff::Timestamp;
use serde_json::Value;

use crate::model::agent_run::{FailureKind, SessionId, Usage, Window};
use crate::model::amount::Usd;

pub struct Adapter {
    /// The provider's usual address.
    pub provider: &'static str,
    /// The variable that names another address.
    pub base_url_variable: &'static str,
    /// Variables that send the client to a cloud, whose address offpeak does not know.
    pub cloud_variables: &'static [&'static str],
    /// The arguments for a headless run that reads its prompt from stdin and prints events.
    pub args: fn(&Call<'_>) -> Vec<String>,
    /// The events of one line. Every field of it is optional. It never looks for a failure in what
    /// a tool or the model wrote.
    pub events: fn(&Value) -> Vec<Event>,
    /// Whether a session can be continued if its first request was refused.
    pub saves_refused_session: bool,
    /// The meaning of the client's stderr, if it ended before its first event.
    pub startup_cues: Cues,
    /// The meaning of the client's exit code, for a failure that its words do not explain.
    pub of_exit: fn(u8) -> Option<FailureKind>,
}

pub struct Call<'a> {
    /// The job's `agent_args`.
    pub args: &'a [String],
    pub resume: Option<&'a SessionId>,
    /// The most that this run may spend.
    pub cap: Option<Usd>,
}

impl Call<'_> {
    /// Whether the job gives this option itself. Clients refuse some options twice.
    pub fn has(&self, option: &str) -> bool {
        self.args.iter().any(|arg| arg.split('=').next() == Some(option))
    }

    /// Those of `options` that the job does not give, each as its words.
    pub fn missing(&self, options: &[&[&str]]) -> Vec<String> {
        let missing = options.iter().filter(|words| !self.has(words[0]));
        missing.flat_map(|words| words.iter().map(ToString::to_string)).collect()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Started(Option<SessionId>),
    /// A whole message of the model's.
    Message(String),
    /// The next part of a message.
    MessagePart(String),
    ToolCall {
        name: String,
        input: String,
    },
    ToolOutput {
        text: String,
        is_error: bool,
    },
    /// The client refused a tool call.
    Denied,
    /// The client will try a request again. This is no sign of work.
    Reconnecting(String),
    Warning(String),
    /// `refused_until` is the reset of the limit that has just refused a request.
    Allowance {
        windows: Vec<Window>,
        refused_until: Option<Timestamp>,
    },
    Ended(TurnEnd),
    /// It says nothing that offpeak uses.
    Other,
    /// It may be any kind of work.
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TurnEnd {
    pub session: Option<SessionId>,
    /// With the client's words, which may name a reset.
    pub failure: Option<(FailureKind, String)>,
    /// `None` if the answer is the last message.
    pub answer: Option<String>,
    /// The figures that count this turn alone.
    pub usage: Usage,
    /// The figures that count from the start of the session.
    pub totals: Usage,
    /// The count of the turn's refused tool calls, if the client gives one.
    pub denied: u32,
}

/// Phrases in lower case, each with its meaning. The first that is found decides.
pub type Cues = &'static [(FailureKind, &'static [&'static str])];

pub fn classify(message: &str, cues: Cues) -> Option<FailureKind> {
    let message = message.to_lowercase();
    let found = cues.iter().find(|(_, phrases)| phrases.iter().any(|it| message.contains(it)));
    found.map(|(kind, _)| *kind)
}

pub fn of_http_status(status: u64) -> Option<FailureKind> {
    match status {
        401..=403 => Some(FailureKind::Auth),
        408 | 429 | 500..=599 => Some(FailureKind::Provider),
        _ => None,
    }
}

/// Empty if it is not a string.
pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn session_id(value: &Value) -> Option<SessionId> {
    value.as_str()?.parse().ok()
}

pub fn epoch(value: &Value) -> Option<Timestamp> {
    Timestamp::from_second(value.as_f64()?.ceil() as i64).ok()
}

/// For the usual `input_tokens` and `output_tokens`.
pub fn tokens(figures: &Value) -> Usage {
    Usage {
        cost: None,
        input_tokens: figures["input_tokens"].as_u64(),
        output_tokens: figures["output_tokens"].as_u64(),
    }
}

/// A call with the one of its arguments that says most, or else with all of them.
pub fn tool_call(name: &Value, input: &Value) -> Event {
    let telling = ["command", "file_path", "pattern", "url", "query", "path", "description"];
    let input = match telling.into_iter().find_map(|key| input[key].as_str()) {
        Some(argument) => argument.into(),
        None if input.is_null() => String::new(),
        None => input.to_string(),
    };
    Event::ToolCall { name: text(name), input }
}
