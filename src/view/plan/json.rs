//! A plan in JSON. Scripts rely on these fields.

use std::time::Duration;

use offpeak_core::model::cause::{Reason, RunId};
use offpeak_core::model::name::JobName;
use offpeak_core::model::run::Outcome;
use offpeak_core::model::zone::Zone;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::PlanReport;
use crate::app::plan::usage::{LimitUse, Per, PoolUse, QuotaUse};
use crate::app::plan::{Plan, PlannedRun};

#[derive(Serialize)]
struct RunView<'a> {
    job: &'a JobName,
    slot: String,
    due: String,
    queued: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<RunId>,
    start: Option<String>,
    end: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    restarts: Vec<String>,
    outcome: Outcome,
    reason: Option<Reason>,
    detail: &'a str,
    waits_for: Vec<Reason>,
}

impl<'a> RunView<'a> {
    fn new(run: &'a PlannedRun, zone: &Zone) -> Self {
        let mut waits_for: Vec<Reason> = run.waits.iter().map(|(reason, _)| *reason).collect();
        waits_for.dedup();
        Self {
            job: &run.job,
            slot: zone.rfc3339(run.slot),
            due: zone.rfc3339(run.due),
            queued: run.is_queued,
            id: run.id,
            start: run.start().map(|start| zone.rfc3339(start)),
            end: run.end().map(|end| zone.rfc3339(end)),
            restarts: run.reruns.iter().map(|rerun| zone.rfc3339(rerun.start)).collect(),
            outcome: run.outcome,
            reason: run.reason,
            detail: &run.detail,
            waits_for,
        }
    }
}

#[derive(Serialize)]
struct PlanView<'a> {
    #[serde(flatten)]
    totals: Value,
    /// Written one at a time, since there may be millions.
    #[serde(serialize_with = "runs")]
    runs: &'a Plan,
}

fn runs<S: Serializer>(plan: &Plan, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(plan.runs.iter().map(|run| RunView::new(run, &plan.input.zone)))
}

fn seconds(length: Duration) -> f64 {
    length.as_millis() as f64 / 1000.0
}

fn pool(usage: &PoolUse) -> Value {
    let longest = usage.queued.iter().map(|(_, waited)| *waited).max();
    json!({
        "name": usage.pool.name,
        "size": usage.pool.size,
        "peak_seats": usage.seats.peak,
        "peak_queue": usage.queue.peak,
        "queued": usage.queued.len(),
        "longest_wait_seconds": seconds(longest.unwrap_or_default()),
        "lost": usage.lost,
    })
}

fn quota(usage: &QuotaUse) -> Value {
    let limit = |LimitUse { per, limit, usable, peak }: &LimitUse| {
        let rule = match per {
            Per::Calendar(unit) => format!("per_{unit}"),
            Per::Rolling(_) => "rolling".into(),
        };
        let [limit, usable, peak] = [limit, usable, peak].map(|it| usage.unit.show(*it));
        json!({ "rule": rule, "limit": limit, "usable": usable, "peak": peak })
    };
    json!({
        "quota": usage.quota.quota,
        "account": usage.quota.account,
        "unit": usage.unit,
        "used": usage.unit.show(usage.used),
        "lost": usage.lost,
        "limits": usage.limits.iter().map(limit).collect::<Vec<_>>(),
    })
}

impl PlanReport {
    pub fn json(&self) -> impl Serialize {
        let (plan, input) = (&self.plan, &self.plan.input);
        let costs = self.costs.by_job.iter().map(|(job, cost)| {
            json!({
                "job": job,
                "lost": cost.lost,
                "late": cost.late,
                "made_up": cost.made_up,
                "longest_delay_seconds": seconds(cost.longest_delay),
                "suspended": cost.suspended,
                "offline": cost.offline,
            })
        });
        let totals = json!({
            "from": input.zone.rfc3339(input.span.start),
            "until": input.zone.rfc3339(input.span.end),
            "timezone": input.zone,
            "peak_starts": plan.starts_per_minute().peak,
            "peak_running": plan.running().peak,
            "pools": plan.pools().iter().map(pool).collect::<Vec<_>>(),
            "quotas": plan.quotas().iter().map(quota).collect::<Vec<_>>(),
            "costs": costs.collect::<Vec<_>>(),
            "warnings": self.warnings,
        });
        PlanView { totals, runs: plan }
    }
}
