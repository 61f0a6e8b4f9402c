//! The reports in JSON. Scripts rely on these fields.

use offpeak_core::model::fleet::Host;
use offpeak_core::model::name::JobName;
use offpeak_core::model::run::Run;
use offpeak_core::model::zone::Zone;
use offpeak_core::notice::delivery::Backlog;
use offpeak_core::ports::transaction::Machine;
use offpeak_core::quota::Outlook;
use offpeak_core::report::{Concern, Explanation, JobState, Keeper, Overview, PoolState};
use serde::Serialize;
use serde_json::{Value, json};

use crate::app::reporter::Reporter;
use crate::view::run::{self, RunView};

#[derive(Serialize)]
struct StatusView<'a> {
    now: String,
    host: &'a str,
    timezone: &'a Zone,
    jobs_file: Option<std::borrow::Cow<'a, str>>,
    state_dir: std::borrow::Cow<'a, str>,
    daemon: Value,
    attention: &'a [Concern],
    running: Vec<RunView<'a>>,
    waiting: Vec<RunView<'a>>,
    jobs: Vec<JobView<'a>>,
    pools: Vec<Value>,
    quotas: Vec<Value>,
    agents: Vec<Value>,
    pauses: Vec<Value>,
    hosts: Vec<Value>,
    undelivered: Vec<Value>,
}

#[derive(Serialize)]
struct JobView<'a> {
    job: &'a JobName,
    source: Keeper,
    schedule: &'a [String],
    /// For a join that has some of its leaders' successes, the others.
    waits_for: &'a [JobName],
    paused: bool,
    failing: bool,
    last: Option<RunView<'a>>,
    last_success_at: Option<String>,
    next_start: Option<String>,
}

pub fn status<'a>(reporter: &'a Reporter, overview: &'a Overview) -> impl Serialize + 'a {
    let (zone, settings) = (reporter.zone(), &reporter.machine.settings);
    let open = |has_started: bool| {
        let runs = overview.open.iter().map(|open| &open.run);
        let wanted = runs.filter(|run| run.started_at.is_some() == has_started);
        wanted.map(|run| RunView::new(run, zone)).collect()
    };
    StatusView {
        now: zone.rfc3339(overview.now),
        host: reporter.machine.identity().host.as_str(),
        timezone: zone,
        jobs_file: settings.file.as_ref().map(|file| file.to_string_lossy()),
        state_dir: settings.state_dir.to_string_lossy(),
        daemon: json!({
            "running": overview.daemon.is_alive,
            "pid": reporter.machine.daemon().map(|daemon| daemon.pid),
            "since": overview.daemon.since().map(|since| zone.rfc3339(since)),
        }),
        attention: &overview.concerns,
        running: open(true),
        waiting: open(false),
        jobs: overview.jobs.iter().map(|state| job(state, zone)).collect(),
        pools: overview.pools.iter().map(pool).collect(),
        quotas: overview.quotas.iter().map(quota).collect(),
        agents: overview.agents.iter().map(|it| super::agent::json(it, zone)).collect(),
        pauses: overview.pauses.iter().map(|pause| run::pause(pause, zone)).collect(),
        hosts: overview.hosts.iter().map(|it| host(it, overview, zone)).collect(),
        undelivered: overview.backlogs.iter().map(|it| backlog(it, zone)).collect(),
    }
}

fn host(host: &Host, overview: &Overview, zone: &Zone) -> Value {
    json!({
        "host": host.name,
        "heard_at": zone.rfc3339(host.heard_at),
        "lost": host.is_lost(overview.now),
        "running": Vec::from_iter(overview.running_on(&host.name).map(|run| run.id)),
    })
}

fn backlog(backlog: &Backlog, zone: &Zone) -> Value {
    json!({
        "channel": backlog.route.channel,
        "notices": backlog.notices.len(),
        "next_try": zone.rfc3339(backlog.next_try),
        "problem": backlog.problem,
    })
}

fn job<'a>(state: &'a JobState, zone: &Zone) -> JobView<'a> {
    let succeeded = state.last_success.as_ref().and_then(|run| run.ended_at);
    JobView {
        job: &state.name,
        source: state.source,
        schedule: &state.schedule,
        waits_for: &state.awaited,
        paused: state.is_paused,
        failing: state.failure.is_some(),
        last: state.last.as_ref().map(|run| RunView::new(run, zone)),
        last_success_at: succeeded.map(|at| zone.rfc3339(at)),
        next_start: state.next_start.map(|at| zone.rfc3339(at)),
    }
}

fn pool(pool: &PoolState) -> Value {
    let members = |runs: &[Run]| -> Vec<Value> {
        runs.iter().map(|run| json!({"id": run.id, "job": run.job, "host": run.host})).collect()
    };
    json!({
        "pool": pool.name,
        "size": pool.size,
        "running": members(&pool.holders),
        "waiting": members(&pool.waiters),
    })
}

fn quota(outlook: &Outlook) -> Value {
    let (today, unit) = (outlook.days.first(), outlook.rules.unit);
    json!({
        "quota": outlook.quota.quota,
        "account": outlook.quota.account,
        "rules": outlook.rules.to_string(),
        "unit": unit,
        "today": outlook.today,
        "used": today.map(|day| unit.show(day.used)),
        "queued": today.map(|day| unit.show(day.queued)),
        "free": today.map(|day| unit.show(day.free)),
        "held_until": outlook.held_until.map(|at| outlook.zone.rfc3339(at)),
        "next_free": outlook.next_free.map(|at| outlook.zone.rfc3339(at)),
        "waiting": outlook.waiting,
        "unknown": outlook.unknown,
    })
}

/// `outcome` is null when there is no run, and `reason` then says why there is none.
pub fn explanation(explanation: &Explanation, zone: &Zone) -> Value {
    let run = explanation.subject.as_ref().ok();
    let reason = match &explanation.subject {
        Ok(run) => run.reason.map(|reason| reason.as_str()),
        Err(cause) => Some(cause.as_str()),
    };
    let story = explanation.story.iter();
    let related = explanation.related.iter();
    json!({
        "job": explanation.job,
        "slot": explanation.slot.map(|slot| zone.rfc3339(slot.at)),
        "due": explanation.slot.map(|slot| zone.rfc3339(slot.due)),
        "outcome": run.map(|run| run.outcome),
        "reason": reason,
        "summary": explanation.summary,
        "story": Vec::from_iter(story.map(|note| json!({"at": zone.rfc3339(note.at), "text": note.text}))),
        "context": explanation.context,
        "next_step": explanation.next_step,
        "next_start": explanation.next_start.map(|at| zone.rfc3339(at)),
        "run": run.map(|run| RunView::new(run, zone)),
        "related": Vec::from_iter(related.map(|run| RunView::new(run, zone))),
    })
}
