//! The overview and the digest in Prometheus's text format. Alerts rely on these names.
//!
//! All are gauges: history is pruned, so a count of runs would be no counter. A job's label is
//! `job_name`, because Prometheus puts its own `job` on everything that it scrapes.

use std::fmt::Write;

use jiff::Timestamp;
use offpeak_core::model::agent_run::Window;
use offpeak_core::model::amount::Usd;
use offpeak_core::model::run::Outcome;
use offpeak_core::quota::Outlook;
use offpeak_core::report::{AgentStatus, Digest, JobState, Keeper, Level, Overview, PoolState};

use super::reply::Reply;
use crate::app::digest;
use crate::app::reporter::Reporter;
use crate::base::failure::Result;

type Labels<'a> = Vec<(&'static str, &'a str)>;

#[derive(Default)]
struct Gauges(String);

impl Gauges {
    /// A sample with no value is left out.
    fn add<'a>(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (Labels<'a>, Option<f64>)>,
    ) {
        let _ = writeln!(self.0, "# HELP offpeak_{name} {help}\n# TYPE offpeak_{name} gauge");
        for (labels, value) in samples {
            let Some(value) = value else { continue };
            let pairs = labels.iter().map(|(key, text)| {
                let text = text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
                format!("{key}=\"{text}\"")
            });
            let _ = match labels.is_empty() {
                true => writeln!(self.0, "offpeak_{name} {value}"),
                false => {
                    writeln!(
                        self.0,
                        "offpeak_{name}{{{}}} {value}",
                        Vec::from_iter(pairs).join(",")
                    )
                }
            };
        }
    }
}

fn flag(is_so: bool) -> Option<f64> {
    Some(u8::from(is_so).into())
}

fn seconds(instant: Timestamp) -> f64 {
    instant.as_millisecond() as f64 / 1000.0
}

pub fn reply(reporter: &Reporter) -> Result<Reply> {
    let (overview, digest) = digest::with_overview(reporter)?;
    let mut out = Gauges::default();
    let version = vec![("version", env!("CARGO_PKG_VERSION"))];
    out.add("build_info", "The version of offpeak.", [(version, flag(true))]);
    let is_up = flag(overview.daemon.is_alive);
    out.add("daemon_up", "Whether this machine's daemon is running.", [(vec![], is_up)]);
    let is_valid = flag(reporter.problem.is_none());
    out.add("jobs_file_ok", "Whether the jobs file can be used.", [(vec![], is_valid)]);
    let concerns = Level::ALL.iter().map(|level| {
        let count = overview.concerns.iter().filter(|concern| concern.level == *level).count();
        (vec![("level", level.as_str())], Some(count as f64))
    });
    out.add("attention", "Things that need a person.", concerns);
    jobs(&mut out, &overview);
    pools(&mut out, &overview.pools);
    quotas(&mut out, &overview.quotas);
    agents(&mut out, &overview.agents);
    last_day(&mut out, &digest);
    out.add(
        "host_last_heard_timestamp_seconds",
        "When a host that shares the store was last heard from.",
        overview
            .hosts
            .iter()
            .map(|host| (vec![("host", host.name.as_str())], Some(seconds(host.heard_at)))),
    );
    Ok(Reply::new("text/plain; version=0.0.4; charset=utf-8", out.0))
}

fn jobs(out: &mut Gauges, overview: &Overview) {
    let jobs = || overview.jobs.iter().filter(|job| job.source != Keeper::Retired);
    let open = overview.open_by_job();
    let open = |job: &JobState, outcome| {
        let runs = open.get(&job.name).into_iter().flatten();
        Some(runs.filter(|run| run.outcome == outcome).count() as f64)
    };
    let mut add = |name, help, value: &dyn Fn(&JobState) -> Option<f64>| {
        out.add(name, help, jobs().map(|job| (vec![("job_name", job.name.as_str())], value(job))));
    };
    add("job_running", "Runs in progress.", &|job| open(job, Outcome::Running));
    add("job_waiting", "Runs that wait at a gate.", &|job| open(job, Outcome::Pending));
    add("job_paused", "Whether the job is paused.", &|job| flag(job.is_paused));
    add("job_failing", "Whether it has failed since it last succeeded.", &|job| {
        flag(job.failure.is_some())
    });
    add("job_last_success_timestamp_seconds", "When it last succeeded; 0 if never.", &|job| {
        Some(job.last_success.as_ref().and_then(|run| run.ended_at).map_or(0.0, seconds))
    });
    add("job_last_success_duration_seconds", "How long its last success took.", &|job| {
        Some(job.last_success.as_ref()?.took?.as_secs_f64())
    });
    add("job_last_run_timestamp_seconds", "When its last run ended, in any way.", &|job| {
        job.last.as_ref()?.ended_at.map(seconds)
    });
    add("job_next_start_timestamp_seconds", "When it is next due to start.", &|job| {
        job.next_start.map(seconds)
    });
    let outcomes = jobs().filter_map(|job| {
        let outcome = job.last.as_ref()?.outcome.as_str();
        Some((vec![("job_name", job.name.as_str()), ("outcome", outcome)], flag(true)))
    });
    out.add("job_last_outcome", "1 for the outcome of its last run.", outcomes);
}

fn pools(out: &mut Gauges, pools: &[PoolState]) {
    let mut add = |name, help, value: fn(&PoolState) -> Option<f64>| {
        let samples = pools.iter().map(|pool| (vec![("pool", pool.name.as_str())], value(pool)));
        out.add(name, help, samples);
    };
    add("pool_size", "Seats in the pool.", |pool| Some(pool.size?.get().into()));
    add("pool_running", "Seats that are taken.", |pool| Some(pool.holders.len() as f64));
    add("pool_waiting", "Runs in line for a seat.", |pool| Some(pool.waiters.len() as f64));
}

fn quotas(out: &mut Gauges, quotas: &[Outlook]) {
    let mut add = |name, help, value: fn(&Outlook) -> Option<f64>| {
        let samples = quotas.iter().map(|outlook| {
            let account = outlook.quota.account.as_ref().map_or("", |account| account.as_str());
            (vec![("quota", outlook.quota.quota.as_str()), ("account", account)], value(outlook))
        });
        out.add(name, help, samples);
    };
    add("quota_used", "Use on the quota's present date.", |it| {
        Some(it.rules.unit.show(it.days.first()?.used).to_f64())
    });
    add("quota_queued", "Cards booked for that date.", |it| {
        Some(it.rules.unit.show(it.days.first()?.queued).to_f64())
    });
    add("quota_free", "Room left on that date.", |it| {
        Some(it.rules.unit.show(it.days.first()?.free).to_f64())
    });
    add("quota_held", "Whether the quota is on hold.", |it| flag(it.held_until.is_some()));
    add("cards_waiting", "Draft and queued cards.", |it| Some(it.waiting as f64));
    add("cards_unknown", "Cards that may have been posted.", |it| Some(it.unknown.len() as f64));
    add("cards_expired", "Cards that expired within a week.", |it| Some(it.expired.len() as f64));
}

fn agents(out: &mut Gauges, agents: &[AgentStatus]) {
    let names = Vec::from_iter(agents.iter().map(|agent| agent.name.to_string()));
    let agents = || names.iter().map(String::as_str).zip(agents);
    let held = agents().map(|(name, agent)| (vec![("agent", name)], flag(agent.wait.is_some())));
    out.add("agent_held", "Whether the agent's runs wait for its allowance.", held);
    let mut add = |name, help, value: fn(&Window) -> f64| {
        let samples = agents().flat_map(|(name, agent)| {
            let windows = agent.windows.iter();
            windows.map(move |it| {
                (vec![("agent", name), ("window", it.name.as_str())], Some(value(it)))
            })
        });
        out.add(name, help, samples);
    };
    add("agent_used_ratio", "The share of an allowance that is used.", |it| {
        it.used.percent() / 100.0
    });
    add("agent_reset_timestamp_seconds", "When that allowance resets.", |it| seconds(it.resets_at));
}

fn last_day(out: &mut Gauges, digest: &Digest) {
    let slots = digest.counts.iter();
    let slots = slots.map(|(state, count)| (vec![("state", state.as_str())], Some(*count as f64)));
    out.add("digest_slots", "Slots of the last 24 hours, by their last attempt.", slots);
    let cost = Some(digest.cost.map_or(0.0, Usd::dollars));
    out.add("digest_cost_usd", "What the runs of the last 24 hours cost.", [(vec![], cost)]);
}
