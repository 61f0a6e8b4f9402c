//! The gate of an agent's allowance. It comes before the network's, so that a run which waits for a
//! reset sends nothing to the provider.

use std::time::Duration;

use jiff::Timestamp;

use super::{Answer, Query};
use crate::model::agent::AgentName;
use crate::model::agent_run::FailureKind;
use crate::model::agent_state::ProviderRefusal;
use crate::model::cause::{Shortage, Wait};
use crate::model::clock::after;
use crate::model::error::CoreResult;
use crate::model::run::Outcome;
use crate::ports::transaction::Transaction;
use crate::quota;

/// A client gives up on a provider that refuses it within this time. So a trial that lasts longer
/// is being served.
const TRIAL_TAKES: Duration = Duration::from_mins(5);

/// Why no run of an agent may start now.
#[derive(Clone, Debug, PartialEq)]
pub struct AgentWait {
    pub until: Timestamp,
    pub message: String,
}

pub fn allowance(Query { txn, job, run, .. }: &mut Query<'_, '_>) -> CoreResult<Answer> {
    let Some(agent) = &job.agent else { return Ok(Answer::Open) };
    let wait = |AgentWait { until, message }| {
        Answer::Wait(
            Wait::Quota(Shortage { quota: Some(agent.name.quota()), message }),
            Some(until),
        )
    };
    Ok(agent_wait(txn, &agent.name, run.is_by_hand())?.map_or(Answer::Open, wait))
}

/// An attempt that a person asked for `passes_backoff`: they may have mended the login.
pub fn agent_wait(
    txn: &mut Transaction<'_>,
    name: &AgentName,
    passes_backoff: bool,
) -> CoreResult<Option<AgentWait>> {
    let (quotas, now) = (&txn.policy.quotas, txn.now);
    let time = |instant| quotas.zone.brief(instant, now);
    let state = txn.tx.agent_state(name)?;
    let mut waits = Vec::new();

    let most = quotas.rules.get(&name.client.quota()).and_then(|rules| rules.max_share);
    if let Some((most, window)) = most.and_then(|it| Some((it, state.window_over(it, now)?))) {
        let message = format!(
            "{name} has used {} of its {} allowance, and `max_share` is {most}; it resets at {}",
            window.used,
            window.name,
            time(window.resets_at)
        );
        waits.push(AgentWait { until: window.resets_at, message });
    }

    let whole = AgentName { account: None, ..name.clone() };
    for on in [name].into_iter().chain(name.account.is_some().then_some(&whole)) {
        let Some(until) = quota::own_hold(txn.tx, quotas, &on.quota())? else { continue };
        let held = format!("{on} is on hold until {}", time(until));
        let message = match txn.tx.agent_state(on)?.refusal.filter(|it| it.until == until) {
            None => held,
            // The agent with no account has an allowance of its own.
            Some(refusal) if on != name || passes_backoff && refusal.backoffs > 0 => continue,
            Some(ProviderRefusal { failure, .. }) if failure.kind == FailureKind::Auth => {
                format!("{held}: it {}; `offpeak quota hold {on} --lift` tries now", failure.kind)
            }
            Some(refusal) => format!("{held}: it {}", refusal.failure.kind),
        };
        waits.push(AgentWait { until, message });
    }

    if let Some(ProviderRefusal { trial: Some(id), failure, .. }) = &state.refusal
        && !passes_backoff
        && let Some(trial) = txn.tx.run(*id)?.filter(|run| run.outcome == Outcome::Running)
        && let Some(until) = trial.started_at.map(|start| after(start, TRIAL_TAKES))
        && now < until
    {
        let message = format!("{name} {}, and run {id} is trying it again", failure.kind);
        waits.push(AgentWait { until, message });
    }
    Ok(waits.into_iter().max_by_key(|wait| wait.until))
}
