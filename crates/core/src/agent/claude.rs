//! Claude Code.

use serde_json::Value;

use super::adapter::{
    Adapter, Call, Cues, Event, TurnEnd, classify, epoch, items, of_http_status, session_id, text,
    tool_call,
};
use crate::model::agent::Share;
use crate::model::agent_run::{FailureKind, Usage, Window};
use crate::model::amount::Usd;

pub const ADAPTER: Adapter = Adapter {
    provider: "https://api.anthropic.com/",
    base_url_variable: "ANTHROPIC_BASE_URL",
    cloud_variables: &[
        "CLAUDE_CODE_USE_BEDROCK",
        "CLAUDE_CODE_USE_VERTEX",
        "CLAUDE_CODE_USE_FOUNDRY",
    ],
    args,
    events,
    saves_refused_session: true,
    startup_cues: &[(FailureKind::SessionLost, &["no conversation found with session id"])],
    of_exit: |_| None,
};

/// For a release that gives no `api_error`.
const CUES: Cues = &[
    (FailureKind::Limit, &["usage limit reached", "hit your", "limit reached ", "out of extra"]),
    (FailureKind::Auth, &["credit balance", "/login", "invalid api key", "failed to authenticate"]),
    (FailureKind::Provider, &["overloaded", "connection", "timed out", "unable to connect"]),
];

fn args(call: &Call<'_>) -> Vec<String> {
    let mut args = call.missing(&[&["-p"], &["--output-format", "stream-json"], &["--verbose"]]);
    if let Some(session) = call.resume {
        args.extend(["--resume".into(), session.to_string()]);
    }
    if let Some(cap) = call.cap {
        args.extend(call.missing(&[&["--max-budget-usd", &cap.decimal()]]));
    }
    [&args, call.args].concat()
}

fn events(line: &Value) -> Vec<Event> {
    let blocks = || items(&line["message"]["content"]).iter().map(block).collect();
    vec![match (line["type"].as_str(), line["subtype"].as_str()) {
        (Some("system"), Some("init")) => Event::Started(session_id(&line["session_id"])),
        (Some("system"), Some("api_retry")) => Event::Reconnecting(text(&line["error"])),
        (Some("system"), Some("permission_denied")) => Event::Denied,
        (Some("system"), _) => Event::Other,
        // The client's own words, which the result repeats.
        (Some("assistant"), _) if line["message"]["model"] == "<synthetic>" => Event::Other,
        (Some("assistant"), _) if !line["error"].is_null() => Event::Other,
        (Some("assistant"), _) => return blocks(),
        (Some("user"), _) => {
            let mut results: Vec<_> = blocks();
            results.retain(|event| matches!(event, Event::ToolOutput { .. }));
            return results;
        }
        (Some("rate_limit_event"), _) => allowance(&line["rate_limit_info"]),
        (Some("result"), subtype) if subtype.is_some() || line["is_error"].is_boolean() => {
            end(line)
        }
        _ => Event::Unknown,
    }]
}

fn block(block: &Value) -> Event {
    match block["type"].as_str() {
        Some("text") => Event::Message(text(&block["text"])),
        Some("tool_use") => tool_call(&block["name"], &block["input"]),
        Some("tool_result") => {
            let parts = items(&block["content"]).iter().map(|part| text(&part["text"]));
            let text = text(&block["content"]) + &Vec::from_iter(parts).join("\n");
            Event::ToolOutput { text, is_error: block["is_error"] == true }
        }
        _ => Event::Unknown,
    }
}

fn allowance(info: &Value) -> Event {
    let window = |name: &str, figures: &Value| {
        Some(Window {
            name: name.replace("five_hour", "5-hour").replace("seven_day", "7-day"),
            used: Share::from_percent(figures["utilization"].as_f64()? * 100.0)?,
            resets_at: epoch(&figures["resetsAt"])?,
        })
    };
    let windows = match info["unifiedWindows"].as_object() {
        Some(all) => all.iter().filter_map(|(name, figures)| window(name, figures)).collect(),
        None => Vec::from_iter(info["rateLimitType"].as_str().and_then(|name| window(name, info))),
    };
    // Plain throttling is `rejected` too, and has no reset.
    let is_refused = info["status"] == "rejected" && info["isUsingOverage"] != true;
    Event::Allowance { windows, refused_until: epoch(&info["resetsAt"]).filter(|_| is_refused) }
}

fn end(line: &Value) -> Event {
    let structured = Some(&line["structured_output"]).filter(|it| !it.is_null());
    let answer = line["result"].as_str().map(|answer| match (answer.trim(), structured) {
        ("", Some(structured)) => structured.to_string(),
        _ => answer.into(),
    });
    let cost = line["total_cost_usd"].as_f64().and_then(Usd::from_dollars);
    Event::Ended(TurnEnd {
        session: session_id(&line["session_id"]),
        failure: failure(line),
        answer,
        usage: usage(line),
        totals: Usage { cost, ..Usage::default() },
        denied: items(&line["permission_denials"]).len() as u32,
    })
}

/// `subtype` is `success` after a failed request too. `result` then has the client's own words.
fn failure(line: &Value) -> Option<(FailureKind, String)> {
    if let Some(subtype) = line["subtype"].as_str().filter(|it| it.starts_with("error")) {
        let is_lost = line["startup_failure_reason"] == "resume_target_not_found";
        let kind = if is_lost { FailureKind::SessionLost } else { FailureKind::Error };
        return Some((kind, line["errors"][0].as_str().unwrap_or(subtype).into()));
    }
    let message = text(&line["result"]);
    let kind = match line["api_error"].as_str() {
        _ if line["is_error"] != true => return None,
        Some("usage_limit_reached") => Some(FailureKind::Limit),
        Some("no_credential") => Some(FailureKind::Auth),
        Some("connection_failed") => Some(FailureKind::Provider),
        _ => {
            classify(&message, CUES).or(line["api_error_status"].as_u64().and_then(of_http_status))
        }
    };
    Some((kind.unwrap_or(FailureKind::Error), message))
}

/// `usage` leaves out subagents, so the figures of each model come first.
fn usage(line: &Value) -> Usage {
    let of = |figures: &Value, inputs: [&str; 3], output: &str| Usage {
        cost: figures["costUSD"].as_f64().and_then(Usd::from_dollars),
        input_tokens: inputs
            .iter()
            .filter_map(|it| figures[it].as_u64())
            .reduce(u64::saturating_add),
        output_tokens: figures[output].as_u64(),
    };
    let by_model = line["model_usage_since_last_result"].as_object();
    let models = by_model.into_iter().flatten();
    let inputs = ["inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens"];
    let of_models = models.map(|(_, figures)| of(figures, inputs, "outputTokens"));
    let inputs = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
    of_models.reduce(|sum, one| sum + one).unwrap_or_else(|| {
        let usage = of(&line["usage"], inputs, "output_tokens");
        let was_never_answered = by_model.is_some() && usage.output_tokens == Some(0);
        Usage { cost: was_never_answered.then_some(Usd::ZERO), ..usage }
    })
}
