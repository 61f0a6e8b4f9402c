//! What a job, its `only_if` and its `verify` are told about their run.

use std::time::Duration;

use crate::model::job::Job;
use crate::model::queue::GENERATION_VARIABLE;
use crate::model::run::{Origin, Run};
use crate::network::{WAITED_VARIABLE, waited_seconds};
use crate::quota::CardRef;

pub type Variables = Vec<(&'static str, String)>;

/// `waited` is the time spent waiting for the network. With no card or no leader, their variables
/// are empty, so that a nested run does not see its parent's.
pub fn of(job: &Job, run: &Run, card: Option<&CardRef>, waited: Duration) -> Variables {
    let of_card = |read: fn(&CardRef) -> Option<String>| card.and_then(read).unwrap_or_default();
    let leader = run.follows.as_ref().map(|follows| &follows.last);
    let mut variables = vec![
        ("OFFPEAK_JOB", run.job.to_string()),
        ("OFFPEAK_RUN_ID", run.id.to_string()),
        ("OFFPEAK_SLOT", job.zone().rfc3339(run.slot)),
        ("OFFPEAK_DATE", run.date(&job.calendar).to_string()),
        ("OFFPEAK_AFTER_JOB", leader.map(|it| it.job.to_string()).unwrap_or_default()),
        ("OFFPEAK_AFTER_RUN_ID", leader.map(|it| it.run.to_string()).unwrap_or_default()),
        ("OFFPEAK_ATTEMPT", run.attempt.to_string()),
        (WAITED_VARIABLE, waited_seconds(waited).to_string()),
        ("OFFPEAK_CARD_ID", of_card(|card| Some(card.id.to_string()))),
        ("OFFPEAK_CARD_QUOTA", of_card(|card| Some(card.quota.quota.to_string()))),
        ("OFFPEAK_CARD_DATE", of_card(|card| Some(card.date.to_string()))),
        (
            "OFFPEAK_CARD_ACCOUNT",
            of_card(|card| card.quota.account.as_ref().map(ToString::to_string)),
        ),
        ("OFFPEAK_CARD_DATA", of_card(|card| card.data.clone())),
    ];
    if job.agent.is_some() {
        let session = run.agent.as_ref().and_then(|agent| agent.session.as_ref());
        let id = session.map(|session| session.id.to_string());
        variables.push(("OFFPEAK_AGENT_SESSION", id.unwrap_or_default()));
    }
    // A standalone run passes on that of the job which called it.
    if run.origin != Origin::Manual || run.generation > 0 {
        variables.push((GENERATION_VARIABLE, run.generation.to_string()));
    }
    variables
}
