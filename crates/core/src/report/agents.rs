//! Each agent's allowance, and what keeps its runs waiting.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::model::agent::{AgentName, Share};
use crate::model::agent_run::{FailureKind, Window};
use crate::model::agent_state::AgentState;
use crate::model::error::CoreResult;
use crate::model::job::Job;
use crate::model::run::Run;
use crate::ports::transaction::Transaction;
use crate::run::gates::{AgentWait, agent_wait};

#[derive(Clone, Debug)]
pub struct AgentStatus {
    pub name: AgentName,
    /// As the client last reported them, less those that have reset since.
    pub windows: Vec<Window>,
    pub max_share: Option<Share>,
    /// `None` if a run may start now.
    pub wait: Option<AgentWait>,
    /// The run that met a bad login, if none has been served since.
    pub bad_login: Option<Run>,
}

impl AgentStatus {
    /// `5-hour 92%, resets 05:00; 7-day 40%, resets Tue 09:00`
    pub fn allowance(&self, time: impl Fn(Timestamp) -> String) -> String {
        let window =
            |it: &Window| format!("{} {}, resets {}", it.name, it.used, time(it.resets_at));
        match self.windows.is_empty() {
            true => "not reported".into(),
            false => Vec::from_iter(self.windows.iter().map(window)).join("; "),
        }
    }
}

/// The agents of `jobs`, and any other of which something is known.
pub(super) fn statuses(txn: &mut Transaction<'_>, jobs: &[Job]) -> CoreResult<Vec<AgentStatus>> {
    let in_file = jobs.iter().filter_map(|job| job.agent.as_ref().map(|agent| &agent.name));
    let in_file: BTreeMap<_, _> = in_file.map(|it| (it.clone(), AgentState::default())).collect();
    let mut states = in_file.clone();
    states.extend(txn.tx.agent_states()?);
    let mut statuses = Vec::new();
    for (name, mut state) in states {
        state.update_windows(&[], txn.now);
        let rules = txn.policy.quotas.rules.get(&name.client.quota());
        let bad_login = state.refusal.filter(|it| it.failure.kind == FailureKind::Auth);
        let status = AgentStatus {
            windows: state.windows,
            max_share: rules.and_then(|rules| rules.max_share),
            wait: agent_wait(txn, &name, false)?,
            bad_login: bad_login.map(|refusal| txn.tx.run(refusal.run)).transpose()?.flatten(),
            name,
        };
        let is_known =
            !status.windows.is_empty() || status.wait.is_some() || status.bad_login.is_some();
        if is_known || in_file.contains_key(&status.name) {
            statuses.push(status);
        }
    }
    Ok(statuses)
}
