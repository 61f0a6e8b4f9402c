//! What a person can do about a run.

use super::word;
use crate::model::agent::Client;
use crate::model::cause::{Blocker, Cause, Reason, RunId, Wait};
use crate::model::duration::exact;
use crate::model::job::Job;
use crate::model::name::CardId;
use crate::model::process::Exit;
use crate::model::run::{Origin, Outcome, Run};

pub const START_DAEMON: &str =
    "`offpeak service install` starts it now and at every login, or run `offpeak daemon`";
pub const RESTART_DAEMON: &str =
    "its own log may say why (`offpeak service status` names it); then restart it";

pub fn settle(quota: &str, card: &CardId) -> String {
    format!(
        "look at the site, then `offpeak card done {} --id {}`; if it is not there, `card requeue`",
        word(quota),
        word(card.as_str())
    )
}

pub fn rebook(quota: &str, card: &CardId) -> String {
    format!(
        "`offpeak card requeue {} --id {}` books it again; `card cancel` drops it",
        word(quota),
        word(card.as_str())
    )
}

/// For a run that met a bad login.
pub fn log_in(run: &Run) -> Option<String> {
    let name = &run.agent.as_ref()?.name;
    Some(format!(
        "log in to {} as the job's user, or add credit; `offpeak quota hold {} --lift` then tries at once",
        name.client,
        word(&name.to_string())
    ))
}

pub fn release(run: &Run) -> String {
    let name = word(run.job.as_str());
    format!("it may only be asleep; if it is gone for good, `offpeak release {name}`")
}

pub fn retry(run: &Run) -> String {
    format!("`offpeak retry {} --run {}`", word(run.job.as_str()), run.id)
}

/// The run of its job that `run` waits for, if that has not started either.
fn waiting_ahead(run: &Run) -> Option<RunId> {
    match &run.cause {
        Some(Cause::Waits(Wait::Overlap(Blocker { run, running_since: None, .. }))) => *run,
        _ => None,
    }
}

/// `job` is as the file has it, if it does. `None` when nothing is called for.
pub fn after_run(run: &Run, job: Option<&Job>) -> Option<String> {
    let name = word(run.job.as_str());
    let logs = format!("`offpeak logs {name} --run {}`", run.id);
    let key = |key: &str, length: Option<std::time::Duration>| match length {
        // A standalone run may have had its limit from a flag, which the file knows nothing of.
        _ if run.origin == Origin::Manual || run.request().is_some() => {
            format!("`--{}` or `{key}`", key.replace('_', "-"))
        }
        Some(length) => format!("`{key}` (now {})", exact(length)),
        None => format!("`{key}`"),
    };
    let Some(reason) = run.reason else {
        return match run.outcome {
            Outcome::Running => {
                Some(format!("`offpeak logs {name} -f` follows it; `offpeak stop {name}` ends it"))
            }
            Outcome::Failed if matches!(run.exit_code, Some(126 | 127)) => Some(
                "`offpeak doctor` looks for the command in the daemon's own environment".into(),
            ),
            Outcome::Failed | Outcome::Deferred => Some(format!("{logs} shows what it printed")),
            _ => None,
        };
    };
    Some(match reason {
        _ if run.outcome == Outcome::Succeeded => return None,
        Reason::Cancelled => return None,
        Reason::At => format!("`offpeak queue cancel {}` takes it out of the queue", run.id),
        Reason::Overlap | Reason::Retry if run.origin == Origin::Queue && run.is_open() => format!(
            "`offpeak queue list {name}` shows the order; `offpeak queue cancel {}` takes it out",
            run.id
        ),
        Reason::Paused
            if matches!(
                run.cause,
                Some(Cause::Waits(Wait::Resume { is_every_job: false, .. }))
            ) =>
        {
            format!("`offpeak resume {name}` lifts the pause")
        }
        Reason::Config if run.request().is_some() => {
            "mend that, and queue it again with `offpeak queue add`".into()
        }
        Reason::Done | Reason::Settle | Reason::Stopped | Reason::Removed => return None,
        Reason::CatchUp if run.is_open() => return None,
        Reason::Retry => format!("`offpeak stop {name}` gives up on it"),
        Reason::Paused if !matches!(run.cause, Some(Cause::Paused { is_every_job: false, .. })) => {
            "`offpeak resume` lifts the pause".into()
        }
        Reason::Paused => format!("`offpeak resume {name}` lifts the pause"),
        Reason::Overlap => match waiting_ahead(run) {
            Some(ahead) => {
                format!("`offpeak why {name} --run {ahead}` says what that run waits for")
            }
            None => format!(
                "`offpeak stop {name}` ends the job's present runs; a {} keeps one from lasting",
                key("timeout", job.and_then(|job| job.timeout))
            ),
        },
        Reason::QuietHours => "to start sooner, shorten `quiet_hours`".into(),
        Reason::Network => format!(
            "`offpeak doctor` tries each destination now; to wait longer, raise {} or set `retries`",
            key("wait_limit", job.map(|job| job.wait_limit))
        ),
        Reason::Power => "plug the machine in, or take `power` out of the job".into(),
        Reason::OnlyIf => format!("{logs} shows what `only_if` printed"),
        Reason::Pool => format!(
            "`offpeak status` shows who has the seats; raise the pool's `size`, or {}",
            key("queue_limit", job.and_then(|job| job.queue_limit))
        ),
        Reason::Quota
            if (run.cause.as_ref().and_then(Cause::short_quota))
                .is_some_and(|short| Client::of_quota(&short.quota).is_some()) =>
        {
            "`offpeak status` shows the agent's allowance, and when it has room".into()
        }
        Reason::Quota => {
            let charged = job.map(Job::spends);
            let only = charged.map(Vec::from_iter).filter(|quotas| quotas.len() == 1);
            let quota = only.map(|only| format!(" {}", word(&only[0].to_string())));
            format!("`offpeak quota show{}` says when there is room", quota.unwrap_or_default())
        }
        Reason::Agent => format!("{logs} shows what the agent did"),
        Reason::Limit | Reason::Provider => format!(
            "if no attempt follows, `offpeak retry {name} --run {}` continues the session; \
             {} allows more continuations",
            run.id,
            key("resumes", None)
        ),
        Reason::Auth => return log_in(run),
        Reason::Ledger => {
            format!("mend the ledger, which `offpeak check` reads too; then `offpeak retry {name}`")
        }
        Reason::NoCard => "`offpeak card list` shows what is booked; `card add` books more".into(),
        Reason::Verify
            if matches!(run.cause, Some(Cause::Exited { verify: Some(Exit::TimedOut), .. })) =>
        {
            format!(
                "check its work; if `verify` needs longer, raise {}",
                key("verify_timeout", job.map(|job| job.end_rules.verify_timeout))
            )
        }
        Reason::Idle => format!(
            "{logs} shows where it went quiet; if that is usual, raise {}",
            key("idle_timeout", job.and_then(|job| job.idle_timeout))
        ),
        Reason::Verify => format!("{logs} shows what the job and `verify` printed"),
        Reason::Timeout => format!(
            "{logs} shows how far it got; if it needs longer, raise {}",
            key("timeout", job.and_then(|job| job.timeout))
        ),
        Reason::CatchUp => "`catch_up = true` runs a late slot by itself".into(),
        Reason::Superseded => "only the latest missed slot is caught up; for every slot, keep \
                               the daemon running and the machine awake"
            .into(),
        Reason::SkipDate => "to run on that date, take it out of `skip_dates`".into(),
        Reason::Host if run.started_at.is_some() => {
            format!("check its work on {} before you run it again", run.host)
        }
        Reason::Host => "run it on one of its `hosts`, or add this one".into(),
        Reason::Crash | Reason::Shutdown if run.started_at.is_some() => {
            format!("{logs} shows how far it got; check its work before you run it again")
        }
        Reason::Crash | Reason::Shutdown => {
            "nothing was done, so it is safe to run it again".into()
        }
        Reason::Clock => "check the machine's clock".into(),
        Reason::Config => "`offpeak check` shows what is wrong".into(),
    })
}
