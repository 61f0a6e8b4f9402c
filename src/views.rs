//! How a run is shown, the same in every command.

use offpeak_core::name::{CardId, HostName, JobName, PoolName, QuotaRef};
use offpeak_core::run::{Origin, Outcome, Reason, Run, RunId};
use offpeak_core::text::printable;
use offpeak_core::zone::Zone;

use crate::output::style;

/// A run in JSON. Scripts rely on these fields.
#[derive(serde::Serialize)]
pub struct RunView<'a> {
    id: RunId,
    job: &'a JobName,
    slot: String,
    due: String,
    started_at: Option<String>,
    ended_at: Option<String>,
    exit_code: Option<u8>,
    outcome: Outcome,
    reason: Option<Reason>,
    detail: &'a str,
    attempt: u32,
    origin: Origin,
    host: &'a HostName,
    pool: Option<&'a PoolName>,
    quota: Option<&'a QuotaRef>,
    card: Option<&'a CardId>,
    /// Awake seconds from spawn to exit.
    seconds: Option<f64>,
    /// More than 1 for a stretch of missed slots.
    slots: u64,
    last_slot: String,
}

impl<'a> RunView<'a> {
    pub fn new(run: &'a Run, zone: &Zone) -> Self {
        let shown = |instant| zone.rfc3339(instant);
        Self {
            id: run.id,
            job: &run.job,
            slot: shown(run.slot),
            due: shown(run.due),
            started_at: run.started_at.map(shown),
            ended_at: run.ended_at.map(shown),
            exit_code: run.exit_code,
            outcome: run.outcome,
            reason: run.reason,
            detail: &run.detail,
            attempt: run.attempt,
            origin: run.origin,
            host: &run.host,
            pool: run.pool.as_ref(),
            quota: run.card.as_ref().map(|(quota, _)| quota),
            card: run.card.as_ref().map(|(_, id)| id),
            seconds: run.took.map(|took| took.as_millis() as f64 / 1000.0),
            slots: run.slots,
            last_slot: shown(run.last_slot),
        }
    }
}

/// `text` in the colour of `outcome`.
pub fn painted(outcome: Outcome, text: impl std::fmt::Display) -> String {
    match outcome {
        Outcome::Succeeded => style::good(text),
        Outcome::Pending | Outcome::Running => style::accent(text),
        Outcome::Skipped => style::faint(text),
        Outcome::Deferred | Outcome::Missed => style::caution(text),
        Outcome::Failed | Outcome::TimedOut | Outcome::Interrupted => style::bad(text),
    }
}

/// What a row of a table says of a run beside its outcome: its card, its attempt, and why.
pub fn detail(run: &Run) -> String {
    let card = run.card.as_ref().map(|(_, id)| format!("card {id}"));
    let attempt = (run.attempt > 1 && run.reason != Some(Reason::Retry))
        .then(|| format!("attempt {}", run.attempt));
    let detail = Some(printable(&run.detail).into_owned()).filter(|detail| !detail.is_empty());
    [card, attempt, detail].into_iter().flatten().collect::<Vec<_>>().join("; ")
}

pub fn pause(pause: &offpeak_core::records::Pause, zone: &Zone) -> serde_json::Value {
    serde_json::json!({
        "job": pause.job,
        "since": zone.rfc3339(pause.since),
        "until": pause.until.map(|until| zone.rfc3339(until)),
        "note": pause.note,
    })
}
