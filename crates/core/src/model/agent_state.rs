//! What the runs of one agent have learned about its provider.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::agent::Share;
use crate::model::agent_run::{AgentFailure, Window};
use crate::model::cause::RunId;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentState {
    pub windows: Vec<Window>,
    /// `None` once a later run has been served.
    pub refusal: Option<ProviderRefusal>,
}

/// The provider's latest refusal, for which the agent's quota was put on hold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProviderRefusal {
    pub failure: AgentFailure,
    pub run: RunId,
    pub at: Timestamp,
    /// The end of that hold.
    pub until: Timestamp,
    /// How many refusals in a row have named no reset. With 0, `until` is the provider's own time.
    pub backoffs: u32,
    /// The run that was let go alone after the backoff, to find out.
    pub trial: Option<RunId>,
}

impl AgentState {
    /// Of the windows that have used `share` or more, the one that resets last.
    pub fn window_over(&self, share: Share, now: Timestamp) -> Option<&Window> {
        let over = self.windows.iter().filter(|it| it.used >= share && it.resets_at > now);
        over.max_by_key(|window| window.resets_at)
    }

    /// Takes each of `reported` in place of the window of its name, and drops those that have reset.
    pub fn update_windows(&mut self, reported: &[Window], now: Timestamp) {
        self.windows.retain(|old| reported.iter().all(|new| new.name != old.name));
        self.windows.extend_from_slice(reported);
        self.windows.retain(|window| window.resets_at > now);
        self.windows.sort_by_key(|window| window.resets_at);
    }
}
