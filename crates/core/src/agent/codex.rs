//! Codex.

use serde_json::Value;

use super::adapter::{
    Adapter, Call, Cues, Event, TurnEnd, classify, epoch, items, session_id, text, tokens,
    tool_call,
};
use crate::model::agent::Share;
use crate::model::agent_run::{FailureKind, Window};

pub(super) const ADAPTER: Adapter = Adapter {
    provider: "https://api.openai.com/",
    base_url_variable: "OPENAI_BASE_URL",
    cloud_variables: &[],
    args,
    events,
    saves_refused_session: true,
    startup_cues: &[
        (FailureKind::SessionLost, &["no rollout found"]),
        (FailureKind::Auth, &["not logged in", "codex login"]),
    ],
    of_exit: |_| None,
};

/// Its errors have no code.
const CUES: Cues = &[
    (FailureKind::Limit, &["usage limit"]),
    (FailureKind::Auth, &["status 401", "status: 401", "status 402", "status 403"]),
    (FailureKind::Auth, &["quota exceeded", "out of credits", "sign in again", "log in again"]),
    (FailureKind::Provider, &["at capacity", "high demand", "retry limit", "rate limit"]),
    (FailureKind::Provider, &["status 5", "status 429", "stream disconnected", "timed out"]),
    (FailureKind::Provider, &["connection failed", "error sending request"]),
];

/// The options of `exec` come before `resume`, which does not take them all. `-` is stdin.
fn args(call: &Call<'_>) -> Vec<String> {
    let mut args = [&["exec".into()], call.args].concat();
    args.extend(call.missing(&[&["--json"], &["--skip-git-repo-check"]]));
    if let Some(session) = call.resume {
        args.extend(["resume".into(), session.to_string()]);
    }
    args.push("-".into());
    args
}

fn events(line: &Value) -> Vec<Event> {
    vec![match line["type"].as_str() {
        Some("thread.started") => Event::Started(session_id(&line["thread_id"])),
        Some("turn.started") => Event::Other,
        Some("item.started") => started(&line["item"]),
        Some("item.completed") => completed(&line["item"]),
        // Only `turn.failed` is final.
        Some("error") => match text(&line["message"]) {
            message if message.starts_with("Reconnecting") => Event::Reconnecting(message),
            _ => Event::Other,
        },
        Some("turn.completed") => {
            Event::Ended(TurnEnd { totals: tokens(&line["usage"]), ..TurnEnd::default() })
        }
        Some("turn.failed") => {
            let message = text(&line["error"]["message"]);
            let kind = classify(&message, CUES).unwrap_or(FailureKind::Error);
            Event::Ended(TurnEnd { failure: Some((kind, message)), ..TurnEnd::default() })
        }
        _ => Event::Unknown,
    }]
}

fn started(item: &Value) -> Event {
    match item["type"].as_str() {
        Some("command_execution") => tool_call(&"shell".into(), item),
        Some("mcp_tool_call") => tool_call(&item["tool"], &item["arguments"]),
        _ => Event::Unknown,
    }
}

fn completed(item: &Value) -> Event {
    let is_error = item["status"] == "failed";
    match item["type"].as_str() {
        _ if item["status"] == "declined" => Event::Denied,
        Some("agent_message") => Event::Message(text(&item["text"])),
        Some("command_execution") => {
            Event::ToolOutput { text: text(&item["aggregated_output"]), is_error }
        }
        Some("mcp_tool_call") => {
            let output = text(&item["result"]["content"][0]["text"]);
            Event::ToolOutput { text: output + &text(&item["error"]["message"]), is_error }
        }
        Some("file_change") => {
            let paths = items(&item["changes"]).iter().map(|change| text(&change["path"]));
            Event::ToolCall { name: "edit".into(), input: Vec::from_iter(paths).join(", ") }
        }
        Some("web_search") => tool_call(&item["type"], item),
        Some("error") => match text(&item["message"]) {
            message if message.starts_with("Falling back") => Event::Reconnecting(message),
            message => Event::Warning(message),
        },
        _ => Event::Unknown,
    }
}

/// The allowance that the end of a session's rollout file last gives. The stream has none.
pub fn windows_in_rollout(tail: &[u8]) -> Vec<Window> {
    let window = |figures: &Value| {
        let name = match figures["window_minutes"].as_u64()? {
            minutes if minutes % 1440 == 0 => format!("{}-day", minutes / 1440),
            minutes if minutes % 60 == 0 => format!("{}-hour", minutes / 60),
            minutes => format!("{minutes}-minute"),
        };
        let used = Share::from_percent(figures["used_percent"].as_f64()?)?;
        Some(Window { name, used, resets_at: epoch(&figures["resets_at"])? })
    };
    let of_line = |line: &[u8]| {
        let line: Value = serde_json::from_slice(line).ok()?;
        let limits =
            &Some(&line["payload"]).filter(|it| it["type"] == "token_count")?["rate_limits"];
        let windows = ["primary", "secondary"].iter().filter_map(|key| window(&limits[key]));
        Some(Vec::from_iter(windows)).filter(|windows| !windows.is_empty())
    };
    tail.rsplit(|byte| *byte == b'\n').find_map(of_line).unwrap_or_default()
}
