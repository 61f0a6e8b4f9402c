//! The state of agents, in SQL that both databases accept.

use std::collections::BTreeMap;

use offpeak_core::model::agent::AgentName;
use offpeak_core::model::agent_state::AgentState;
use offpeak_core::model::error::StoreResult;
use offpeak_core::ports::agents::AgentRecords;

use crate::transaction::Transaction;
use crate::value::{Json, text_columns};

text_columns!(AgentName);

impl AgentRecords for Transaction<'_> {
    fn agent_state(&mut self, agent: &AgentName) -> StoreResult<AgentState> {
        let sql = "SELECT state FROM agents WHERE agent = ?1";
        Ok(self.query_one(sql, &[agent], |row| Ok(row.take::<Json<_>>()?.0))?.unwrap_or_default())
    }

    fn agent_states(&mut self) -> StoreResult<BTreeMap<AgentName, AgentState>> {
        let states = self.query("SELECT agent, state FROM agents", &[], |row| {
            Ok((row.take()?, row.take::<Json<_>>()?.0))
        });
        Ok(states?.into_iter().collect())
    }

    fn set_agent_state(&mut self, agent: &AgentName, state: &AgentState) -> StoreResult<()> {
        self.send(
            "INSERT INTO agents VALUES (?1, ?2) ON CONFLICT (agent) DO UPDATE SET state = excluded.state",
            &[agent, &Json(state)],
        )
    }
}
