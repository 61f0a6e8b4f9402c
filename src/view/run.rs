//! Runs, their logs, and dry runs.

use std::borrow::Cow;
use std::io::{self, Write};

use offpeak_core::model::amount::Usd;
use offpeak_core::model::card::Source;
use offpeak_core::model::cause::{Reason, RunId};
use offpeak_core::model::duration::rough;
use offpeak_core::model::name::{CardId, HostName, JobName, PoolName, QuotaRef};
use offpeak_core::model::result::Summary;
use offpeak_core::model::run::{Origin, Outcome, Run};
use offpeak_core::model::text::{counted, printable};
use offpeak_core::model::zone::Zone;
use offpeak_core::run::dry_run::{GateResult, Would};
use serde::Serialize;
use serde_json::json;

use crate::app::dry_run::DryRun;
use crate::app::log_reader::decode;
use crate::app::logs::LogPart;
use crate::app::result::Reported;
use crate::base::output::style;
use crate::base::output::table::Table;
use crate::view::View;
use crate::view::agent::AgentView;

/// A run in JSON. Scripts rely on these fields.
#[derive(Serialize)]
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
    summary: Option<&'a Summary>,
    cost_usd: Option<f64>,
    source: Option<&'a Source>,
    agent: Option<AgentView<'a>>,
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
            summary: run.result.summary.as_ref(),
            cost_usd: run.result.cost.map(Usd::dollars),
            source: run.result.source.as_ref(),
            agent: run.agent.as_deref().map(AgentView::new),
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

/// What a row of a table says of a run beside its outcome: its card, its attempt, why, and its result.
pub fn detail(run: &Run) -> String {
    let card = run.card.as_ref().map(|(_, id)| format!("card {id}"));
    let attempt = (run.attempt > 1 && run.reason != Some(Reason::Retry))
        .then(|| format!("attempt {}", run.attempt));
    let detail = Some(printable(&run.detail).into_owned()).filter(|detail| !detail.is_empty());
    let cost = run.result.cost.map(|cost| cost.to_string());
    let summary = run.result.summary.as_ref().map(|summary| summary.line(100));
    let denied = run.agent.as_ref().map(|agent| agent.denied).filter(|count| *count > 0);
    let denied = denied.map(|count| format!("{} refused", counted(count, "tool call")));
    [card, attempt, detail, denied, cost, summary]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join("; ")
}

impl View for Reported {
    fn json(&self) -> impl Serialize {
        RunView::new(&self.run, &self.zone)
    }

    /// Nothing, because it would become part of the job's own output.
    fn text(&self, _: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }
}

pub fn pause(pause: &offpeak_core::ports::records::Pause, zone: &Zone) -> serde_json::Value {
    serde_json::json!({
        "job": pause.job,
        "since": zone.rfc3339(pause.since),
        "until": pause.until.map(|until| zone.rfc3339(until)),
        "note": pause.note,
    })
}

pub fn list<'a>(runs: &'a [Run], zone: &Zone) -> Vec<RunView<'a>> {
    runs.iter().map(|run| RunView::new(run, zone)).collect()
}

pub fn history(runs: &[Run], zone: &Zone, shows_host: bool) -> Table {
    let mut headings = vec!["RUN", "DUE", "JOB", "HOST", "OUTCOME", "TOOK", "DETAIL"];
    headings.retain(|heading| shows_host || *heading != "HOST");
    let mut table = Table::new(&headings);
    for run in runs {
        let cells = [
            Some(run.id.to_string()),
            Some(zone.civil(run.due).strftime("%Y-%m-%d %H:%M:%S").to_string()),
            Some(run.job.to_string()),
            shows_host.then(|| run.host.to_string()),
            Some(style::outcome(run.outcome, run.outcome)),
            Some(run.took.map(rough).unwrap_or_default()),
            Some(detail(run)),
        ];
        table.row(cells.into_iter().flatten());
    }
    table
}

#[derive(Serialize)]
pub struct LogView<'a> {
    #[serde(flatten)]
    run: RunView<'a>,
    path: Option<Cow<'a, str>>,
    text: Cow<'a, str>,
}

impl<'a> LogView<'a> {
    pub fn new(LogPart { run, path, bytes }: &'a LogPart<'_>, zone: &Zone) -> Self {
        let path = path.as_ref().map(|path| path.to_string_lossy());
        Self { run: RunView::new(run, zone), path, text: decode(bytes) }
    }
}

impl View for DryRun {
    fn json(&self) -> impl Serialize {
        let reason = self.obstacle().map(|finding| finding.gate);
        json!({ "job": self.job, "would_run": reason.is_none(), "reason": reason, "gates": self.gates })
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut table = Table::default();
        for finding in &self.gates {
            let result = if finding.result == Would::Pass {
                style::good("pass")
            } else {
                style::caution(finding.result)
            };
            table.row([result, finding.gate.into(), finding.detail.clone()]);
        }
        let verdict = match self.obstacle() {
            None => "would run now".into(),
            Some(GateResult { result: Would::Skip, gate, .. }) => {
                format!("would be skipped ({gate})")
            }
            Some(GateResult { result: Would::Fail, gate, .. }) => format!("would fail ({gate})"),
            Some(GateResult { gate, .. }) => format!("would wait ({gate})"),
        };
        writeln!(out, "{table}{} {verdict}", self.job)
    }
}
