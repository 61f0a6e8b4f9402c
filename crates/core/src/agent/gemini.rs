//! Gemini CLI.

use serde_json::Value;

use super::adapter::{
    Adapter, Call, Cues, Event, TurnEnd, classify, of_http_status, session_id, text, tokens,
    tool_call,
};
use crate::model::agent_run::FailureKind;

pub const ADAPTER: Adapter = Adapter {
    provider: "https://generativelanguage.googleapis.com/",
    base_url_variable: "GOOGLE_GEMINI_BASE_URL",
    cloud_variables: &["GOOGLE_GENAI_USE_VERTEXAI"],
    args,
    events,
    saves_refused_session: false,
    startup_cues: &[
        (FailureKind::SessionLost, &["error resuming session"]),
        (FailureKind::Auth, &["must specify the gemini_api_key", "set an auth method"]),
    ],
    of_exit,
};

/// Its errors have no code.
const CUES: Cues = &[
    (FailureKind::Limit, &["exhausted your", "daily quota", "quota will reset"]),
    (FailureKind::Auth, &["api key not valid", "api key expired", "authentication credentials"]),
    (FailureKind::Auth, &["billing to be enabled", "credits are depleted", "unauthenticated"]),
    (FailureKind::Provider, &["overloaded", "high demand", "unavailable", "no capacity"]),
    (FailureKind::Provider, &["suggested retry", "exceeded your current quota", "fetch failed"]),
];

/// With no terminal on stdin it is headless, and needs no `-p`.
fn args(call: &Call<'_>) -> Vec<String> {
    let mut args = call.missing(&[&["--output-format", "stream-json"], &["--skip-trust"]]);
    if let Some(session) = call.resume {
        args.extend(["--resume".into(), session.to_string()]);
    }
    [&args, call.args].concat()
}

/// After a failed request it exits with the HTTP status, modulo 256.
fn of_exit(code: u8) -> Option<FailureKind> {
    const FAILED_LOGIN: u8 = 41;
    match code {
        FAILED_LOGIN => Some(FailureKind::Auth),
        _ => of_http_status(256 + u64::from(code)),
    }
}

fn events(line: &Value) -> Vec<Event> {
    vec![match line["type"].as_str() {
        Some("init") => Event::Started(session_id(&line["session_id"])),
        Some("message") if line["role"] != "assistant" => Event::Other,
        Some("message") if line["delta"] == true => Event::MessagePart(text(&line["content"])),
        Some("message") => Event::Message(text(&line["content"])),
        Some("tool_use") => tool_call(&line["tool_name"], &line["parameters"]),
        Some("tool_result") => return tool_result(line),
        Some("error") => match text(&line["message"]) {
            message if message.to_lowercase().contains("retrying") => Event::Reconnecting(message),
            message => Event::Warning(message),
        },
        Some("result") if line["status"].is_string() => {
            let failure = (line["status"] != "success").then(|| {
                let message = text(&line["error"]["message"]);
                (classify(&message, CUES).unwrap_or(FailureKind::Error), message)
            });
            Event::Ended(TurnEnd { failure, usage: tokens(&line["stats"]), ..TurnEnd::default() })
        }
        _ => Event::Unknown,
    }]
}

/// A tool that would need approval is not offered in a headless run, so its call is "not registered".
fn tool_result(line: &Value) -> Vec<Event> {
    let refusals = ["tool_not_registered", "policy_violation", "permission_denied"];
    let is_denied = refusals.iter().any(|kind| line["error"]["type"] == *kind);
    let output =
        line["output"].as_str().map_or_else(|| text(&line["error"]["message"]), Into::into);
    let output = Event::ToolOutput { text: output, is_error: line["status"] == "error" };
    is_denied.then_some(Event::Denied).into_iter().chain([output]).collect()
}
