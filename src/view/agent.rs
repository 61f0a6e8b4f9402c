//! Agents in `status`, and in a run's JSON.

use jiff::Timestamp;
use offpeak_core::model::agent::{AgentName, Share};
use offpeak_core::model::agent_run::{AgentRun, SessionId, Window};
use offpeak_core::model::zone::Zone;
use offpeak_core::report::AgentStatus;
use serde::Serialize;
use serde_json::{Value, json};

use crate::base::output::style;
use crate::base::output::table::Table;

/// The `agent` of a run in JSON. Scripts rely on these fields.
#[derive(Serialize)]
pub struct AgentView<'a> {
    name: &'a AgentName,
    session: Option<&'a SessionId>,
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    denied: u32,
}

impl<'a> AgentView<'a> {
    pub fn new(agent: &'a AgentRun) -> Self {
        Self {
            name: &agent.name,
            session: agent.session.as_ref().map(|session| &session.id),
            input_tokens: agent.input_tokens,
            output_tokens: agent.output_tokens,
            denied: agent.denied,
        }
    }
}

pub fn json(agent: &AgentStatus, zone: &Zone) -> Value {
    let window = |Window { name, used, resets_at }: &Window| json!({ "window": name, "used_percent": used.percent(), "resets_at": zone.rfc3339(*resets_at) });
    json!({
        "agent": agent.name,
        "windows": Vec::from_iter(agent.windows.iter().map(window)),
        "max_share_percent": agent.max_share.map(Share::percent),
        "held_until": agent.wait.as_ref().map(|wait| zone.rfc3339(wait.until)),
        "held_because": agent.wait.as_ref().map(|wait| &wait.message),
    })
}

pub fn table(agents: &[AgentStatus], time: impl Fn(Timestamp) -> String) -> Table {
    let mut table = Table::new(&["AGENT", "ROOM", "ALLOWANCE USED"]);
    for agent in agents {
        let held = |until| style::caution(format_args!("held to {}", time(until)));
        let room = agent.wait.as_ref().map_or("now".into(), |wait| held(wait.until));
        table.row([agent.name.to_string(), room, agent.allowance(&time)]);
    }
    table
}
