//! The rows that the rules for agents read and write.

use std::collections::BTreeMap;

use crate::model::agent::AgentName;
use crate::model::agent_state::AgentState;
use crate::model::error::StoreResult;

/// An agent's row is changed under the lock of its quota.
pub trait AgentRecords {
    /// The default for an agent that has no row.
    fn agent_state(&mut self, agent: &AgentName) -> StoreResult<AgentState>;
    fn agent_states(&mut self) -> StoreResult<BTreeMap<AgentName, AgentState>>;
    fn set_agent_state(&mut self, agent: &AgentName, state: &AgentState) -> StoreResult<()>;
}
