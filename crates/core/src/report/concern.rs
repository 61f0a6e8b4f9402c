//! What needs a person.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    JobState, Keeper, Open, Overview, Scene, depends_on_this_host, next_step, story, word,
};
use crate::fleet::{agreement, hosts};
use crate::model::cause::{Reason, RunId};
use crate::model::clock::{before, between};
use crate::model::duration::rough;
use crate::model::error::StoreResult;
use crate::model::name::{CardId, JobName, QuotaName, QuotaRef};
use crate::model::run::{Origin, Outcome, Run};
use crate::model::text::{counted, listed, printable};
use crate::notice::delivery::Backlog;
use crate::notice::staleness::{self, Freshness};
use crate::notice::{is_third_overlap, starvation};
use crate::ports::transaction::Transaction;
use crate::quota::{Excess, LedgerState};
use crate::run::queue;

/// A live daemon claims a slot at once. After this long it is not merely busy.
const UNCLAIMED: Duration = Duration::from_secs(10);
/// A supervisor takes a run soon after it is ready, even in a burst on a slow machine.
const UNSUPERVISED: Duration = Duration::from_secs(60);

crate::word_enum! {
    pub enum Level ("a level") {
        Error = "error",
        Warning = "warning",
    }
}

crate::word_enum! {
    /// In the order in which they are shown: what stops every job comes first.
    pub enum Topic ("a kind of concern") {
        NoDaemon = "no_daemon",
        StalledDaemon = "stalled_daemon",
        BrokenEdit = "broken_edit",
        /// This host's quota or pool differs from the database's.
        Dispute = "dispute",
        /// Two machines use this host's name.
        HostClash = "host_clash",
        /// A run is open on a host that has gone silent.
        Stranded = "stranded",
        /// An agent has a bad login, or no credit.
        Auth = "auth",
        /// The user's own ledger cannot be read.
        Ledger = "ledger",
        UnknownCard = "unknown_card",
        Undelivered = "undelivered",
        Failed = "failed",
        /// No success for longer than `stale_after`.
        Stale = "stale",
        /// A quota keeps a job from starting, slot after slot.
        Starved = "starved",
        /// The ledger's rows have taken a period past its limit.
        OverLimit = "over_limit",
        ExpiredCard = "expired_card",
        Missed = "missed",
        Overlap = "overlap",
        /// A quota had no room for a slot. Only the digest lists it.
        Trimmed = "trimmed",
    }
}

#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Concern {
    pub level: Level,
    pub kind: Topic,
    pub job: Option<JobName>,
    pub message: String,
    pub next_step: String,
    /// The run that `offpeak ack` marks to clear it. `None` if that cannot clear it.
    #[serde(skip)]
    pub cleared_by: Option<RunId>,
    /// `None` if no one command can mend it.
    #[serde(skip)]
    pub fix: Option<Fix>,
}

/// A concern's next step as data, for a front end that can take it.
#[derive(Clone, Debug, PartialEq)]
pub enum Fix {
    Retry(RunId),
    RunNow,
    Stop(RunId),
    Release(RunId),
    /// Lifts the hold that this run's bad login set.
    LiftHold(RunId),
    /// Says what became of an unknown or expired card.
    Settle(QuotaRef, CardId),
}

impl Concern {
    fn error(kind: Topic, message: String, next_step: impl Into<String>) -> Self {
        Self {
            level: Level::Error,
            kind,
            job: None,
            message,
            next_step: next_step.into(),
            cleared_by: None,
            fix: None,
        }
    }

    fn fixed_by(self, fix: Fix) -> Self {
        Self { fix: Some(fix), ..self }
    }
}

pub(super) fn gather(
    txn: &mut Transaction<'_>,
    scene: &Scene<'_>,
    overview: &Overview,
) -> StoreResult<Vec<Concern>> {
    let mut concerns = Vec::new();
    concerns.extend(match scene.has_daemon {
        true => stalled_daemon(txn, scene, overview)?,
        false => no_daemon(txn, scene, overview),
    });
    concerns.extend(broken_edit(scene, overview));
    if txn.tx.is_shared() {
        concerns.extend(of_fleet(txn)?);
    }
    concerns.extend(overview.backlogs.iter().filter_map(|it| undelivered(scene, it, txn.now)));
    concerns.extend(overview.agents.iter().filter_map(|it| bad_login(it.bad_login.as_ref()?)));
    concerns.extend(of_ledger(&overview.ledger));
    for outlook in &overview.quotas {
        let quota = outlook.quota.to_string();
        let settle = |card: &CardId| Fix::Settle(outlook.quota.clone(), card.clone());
        concerns.extend(outlook.unknown.iter().map(|card| {
            let message = format!("card {card} of {quota} may or may not have been posted");
            Concern::error(Topic::UnknownCard, message, next_step::settle(&quota, card))
                .fixed_by(settle(card))
        }));
        concerns.extend(outlook.expired.iter().map(|card| {
            let message = format!("card {card} of {quota} did not go out before its date passed");
            let concern =
                Concern::error(Topic::ExpiredCard, message, next_step::rebook(&quota, card));
            Concern { level: Level::Warning, ..concern.fixed_by(settle(card)) }
        }));
    }
    let (mut of_jobs, open) = (Vec::new(), overview.open_by_job());
    for job in overview.jobs.iter().filter(|job| job.source != Keeper::Retired) {
        let starved = starved(txn, job)?;
        // Slots that a quota held until the next came are the starvation itself.
        let is_news = |(_, it): &(_, Concern)| starved.is_none() || it.kind != Topic::Missed;
        let open = open.get(&job.name).map_or(&[][..], Vec::as_slice);
        of_jobs.extend(of_job(txn, scene, overview, job, open)?.filter(is_news));
        of_jobs.extend(starved);
        of_jobs.extend(lost_from_queue(scene, job, txn.now));
        of_jobs.extend(stale(txn, scene, job)?);
    }
    of_jobs.sort_by_key(|(at, _)| std::cmp::Reverse(*at));
    concerns.extend(of_jobs.into_iter().map(|(_, concern)| concern));
    concerns.sort_by_key(|concern| (concern.level, concern.kind));
    Ok(concerns)
}

fn no_daemon(txn: &Transaction<'_>, scene: &Scene<'_>, overview: &Overview) -> Option<Concern> {
    let here = scene.jobs.iter().filter(|job| depends_on_this_host(txn, job, &overview.hosts));
    let count = here.filter(|job| !job.timings.is_empty() || !job.after.is_empty()).count();
    let since = match overview.daemon.since() {
        Some(stop) => format!("has not run since {}", scene.zone.brief(stop, txn.now)),
        None => "is not running".into(),
    };
    let is_queued = |open: &&Open| {
        open.is_here && queue::includes(&open.run) && open.run.outcome == Outcome::Pending
    };
    let counts = [(count, "job"), (overview.open.iter().filter(is_queued).count(), "queued run")];
    let stuck = Vec::from_iter(
        counts.iter().filter(|it| it.0 > 0).map(|(count, noun)| counted(*count, noun)),
    );
    let message = format!("the daemon {since}, so {} will not start", stuck.join(" and "));
    (!stuck.is_empty()).then(|| Concern::error(Topic::NoDaemon, message, next_step::START_DAEMON))
}

pub(super) fn stall(problem: &str) -> Concern {
    let message = format!("the daemon is alive, but is not starting runs: {}", printable(problem));
    Concern::error(Topic::StalledDaemon, message, next_step::RESTART_DAEMON)
}

fn stalled_daemon(
    txn: &mut Transaction<'_>,
    scene: &Scene<'_>,
    overview: &Overview,
) -> StoreResult<Option<Concern>> {
    let steady = overview.daemon.steady_since(txn.policy.settle, txn.now);
    let Some(steady) = steady.filter(|at| between(*at, txn.now) > UNCLAIMED) else {
        return Ok(None);
    };
    let left =
        unclaimed_slot(txn, scene)?.or_else(|| unsupervised_run(txn, scene, overview, steady));
    Ok(left.map(|(job, due)| {
        let due = scene.zone.brief(due, txn.now);
        let message = format!("the daemon is alive, but has not taken up {job}, due at {due}");
        Concern::error(Topic::StalledDaemon, message, next_step::RESTART_DAEMON)
    }))
}

fn unclaimed_slot(
    txn: &mut Transaction<'_>,
    scene: &Scene<'_>,
) -> StoreResult<Option<(JobName, Timestamp)>> {
    let edge = before(txn.now, UNCLAIMED);
    let here = scene.jobs.iter().filter(|job| job.runs_on(&txn.me().host));
    let slots = here.flat_map(|job| {
        job.timings.iter().filter_map(move |timing| Some((timing.last_due_by(edge)?.due, job)))
    });
    let Some((due, job)) = slots.max_by_key(|(due, _)| *due) else { return Ok(None) };
    let owed = txn.tx.cursor(&job.name)?.and_then(|cursor| cursor.next_due());
    Ok(owed.filter(|owed| *owed <= due).map(|owed| (job.name.clone(), owed)))
}

/// A retry, a follower or a catch-up that is ready and has no supervisor. Catch-ups go one in each
/// `catch_up_gap`, so the wait counts from the last of the daemon's runs that started or ended.
fn unsupervised_run(
    txn: &Transaction<'_>,
    scene: &Scene<'_>,
    overview: &Overview,
    steady: Timestamp,
) -> Option<(JobName, Timestamp)> {
    let me = txn.me();
    let is_the_daemons = |run: &&Run| match run.origin {
        Origin::Manual => false,
        Origin::Queue => txn.is_here(run),
        _ => scene.job(&run.job).is_some_and(|job| job.runs_on(&me.host)),
    };
    let open = || overview.open.iter().map(|open| &open.run).filter(is_the_daemons);
    let pending = || open().filter(|run| run.outcome == Outcome::Pending);
    let is_at_a_gate = |run: &Run| run.supervisor.is_some() || run.is_held_at_a_gate();
    let ready_at = |run: &Run| run.not_before.max(run.heard_at);
    let first = pending().filter(|run| !is_at_a_gate(run)).min_by_key(|run| ready_at(run))?;
    let ended = overview.jobs.iter().filter_map(|job| job.last.as_ref()).filter(is_the_daemons);
    let progress = open().chain(ended).filter_map(|run| run.ended_at.or(run.started_at));
    let since = progress.fold(steady.max(ready_at(first)), Timestamp::max);
    // Each run that waits at a gate may have used one `catch_up_gap` since then.
    let turns = 1 + pending().filter(|run| is_at_a_gate(run)).count() as u32;
    let limit = txn.policy.catch_up_gap.saturating_mul(turns).saturating_add(UNSUPERVISED);
    (between(since, txn.now) > limit).then(|| (first.job.clone(), first.not_before))
}

fn broken_edit(scene: &Scene<'_>, overview: &Overview) -> Option<Concern> {
    let refused = overview.daemon.broken_edit().map(|event| event.detail.as_str());
    let problem = printable(scene.broken_file.or(refused)?);
    let message = match scene.has_daemon {
        true => format!("an edit is not in use, and the last good file stays in force: {problem}"),
        false => format!("the jobs file cannot be used: {problem}"),
    };
    Some(Concern::error(Topic::BrokenEdit, message, "`offpeak check` shows each error"))
}

fn of_ledger(LedgerState { problems, excesses }: &LedgerState) -> impl Iterator<Item = Concern> {
    let problems = problems.iter().map(|(problem, quotas)| {
        let quotas = listed(quotas.iter().map(QuotaName::as_str));
        let message =
            format!("nothing of {quotas} is booked or started: {}", printable(&problem.message));
        Concern::error(Topic::Ledger, message, problem.hint.as_deref().unwrap_or("mend the ledger"))
    });
    problems.chain(excesses.iter().map(|excess| Concern {
        level: Level::Warning,
        ..Concern::error(Topic::OverLimit, excess.to_string(), Excess::NEXT_STEP)
    }))
}

fn of_fleet(txn: &mut Transaction<'_>) -> StoreResult<Vec<Concern>> {
    let disputes = agreement::disputes(txn.tx, txn.policy)?.into_iter().map(|(_, error)| {
        Concern::error(Topic::Dispute, error.message, error.hint.unwrap_or_default())
    });
    let clash = hosts::clash(txn)?.map(|it| Concern::error(Topic::HostClash, it, hosts::RENAME));
    let stranded = hosts::stranded(txn)?.into_iter().map(|(run, host)| {
        let silence = rough(between(host.heard_at, txn.now));
        let message =
            format!("{} is held by {}, which has been silent for {silence}", run.job, host.name);
        let concern = Concern::error(Topic::Stranded, message, next_step::release(&run));
        Concern { job: Some(run.job), ..concern.fixed_by(Fix::Release(run.id)) }
    });

    Ok(disputes.chain(clash).chain(stranded).collect())
}

pub(super) fn undelivered(scene: &Scene<'_>, backlog: &Backlog, now: Timestamp) -> Option<Concern> {
    let message = format!(
        "{} could not be sent by {}: {}",
        counted(backlog.notices.len(), "notice"),
        backlog.route.channel,
        printable(backlog.problem.as_ref().filter(|_| !backlog.is_stray)?)
    );
    let when = match scene.has_daemon {
        true => format!("at {}", scene.zone.brief(backlog.next_try, now)),
        false => "after the next run".into(),
    };
    let next_step = format!("it is tried again {when}; see `offpeak notify list`");
    Some(Concern {
        level: Level::Warning,
        ..Concern::error(Topic::Undelivered, message, next_step)
    })
}

fn bad_login(run: &Run) -> Option<Concern> {
    let step = next_step::log_in(run).filter(|_| run.acked_at.is_none())?;
    let concern = Concern::error(Topic::Auth, printable(&run.detail).into(), step)
        .fixed_by(Fix::LiftHold(run.id));
    Some(Concern { job: Some(run.job.clone()), cleared_by: Some(run.id), ..concern })
}

fn starved(txn: &mut Transaction<'_>, job: &JobState) -> StoreResult<Option<(Timestamp, Concern)>> {
    let Some(last) = &job.last else { return Ok(None) };
    Ok(starvation::of(txn, last)?.map(|starvation| {
        let step = format!(
            "raise the quota or the job's `priority`; `offpeak plan --days 7` shows who spends it, \
             and `offpeak ack {}` clears this",
            word(job.name.as_str())
        );
        let concern = Concern {
            level: Level::Warning,
            job: Some(job.name.clone()),
            cleared_by: Some(last.id),
            ..Concern::error(Topic::Starved, printable(&starvation.sentence(last)).into(), step)
        };
        (last.due, concern)
    }))
}

fn lost_from_queue(
    scene: &Scene<'_>,
    job: &JobState,
    now: Timestamp,
) -> Option<(Timestamp, Concern)> {
    const NAMED: usize = 5;
    let (run, earlier) = job.lost_from_queue.split_last()?;
    let (id, name, ended) = (run.id, word(job.name.as_str()), run.ended_at.unwrap_or(run.due));
    let (time, verdict) = (scene.zone.brief(ended, now), run.verdict());
    let mut message =
        format!("queued run {id} of {}, at {time}, {}", job.name, printable(&verdict));
    if !earlier.is_empty() {
        let named = Vec::from_iter(earlier.iter().take(NAMED).map(|run| format!("run {}", run.id)))
            .join(", ");
        let more = if earlier.len() > NAMED { ", …" } else { "" };
        message += &format!(
            "; {} did not succeed either ({named}{more})",
            counted(earlier.len(), "earlier run")
        );
    }
    let step = format!(
        "`offpeak why {name} --run {id}`; `offpeak retry {name} --run {id} --queue` queues it again"
    );
    let concern = Concern::error(Topic::Failed, message, step).fixed_by(Fix::Retry(id));
    Some((ended, Concern { job: Some(job.name.clone()), cleared_by: Some(id), ..concern }))
}

fn stale(
    txn: &mut Transaction<'_>,
    scene: &Scene<'_>,
    state: &JobState,
) -> StoreResult<Option<(Timestamp, Concern)>> {
    let me = txn.me();
    let job = scene.job(&state.name).filter(|job| me.shares_store || job.runs_on(&me.host));
    let Some(job) = job else { return Ok(None) };
    let Freshness::Stale(stale) = staleness::of(txn, job)? else { return Ok(None) };
    let step = format!("`offpeak why {}`", word(job.name.as_str()));
    let concern =
        Concern::error(Topic::Stale, stale.sentence(job, txn.now), step).fixed_by(Fix::RunNow);
    Ok(Some((txn.now, Concern { job: Some(job.name.clone()), ..concern })))
}

/// With the time at which it arose.
fn of_job(
    txn: &mut Transaction<'_>,
    scene: &Scene<'_>,
    overview: &Overview,
    job: &JobState,
    open: &[&Run],
) -> StoreResult<Option<(Timestamp, Concern)>> {
    let now = txn.now;
    let open = || open.iter();
    let about = |run: &Run, level, kind, what: String| {
        // Without a run's number, `why` explains what has come since.
        let is_latest = open().next().is_none() && job.last.as_ref() == Some(run);
        let which = if is_latest { String::new() } else { format!(" --run {}", run.id) };
        let concern = Concern {
            level,
            kind,
            job: Some(job.name.clone()),
            message: format!("{} {what}", job.name),
            next_step: format!("`offpeak why {}{which}`", word(job.name.as_str())),
            cleared_by: (kind != Topic::Overlap).then_some(run.id),
            fix: match kind {
                Topic::Overlap => open().next().map(|blocker| Fix::Stop(blocker.id)),
                _ => Some(Fix::Retry(run.id)),
            },
        };
        Some((run.ended_at.unwrap_or(run.due), concern))
    };
    let is_left_unfinished = |run: &&Run| {
        let is_cut_off = matches!(run.reason, Some(Reason::Limit | Reason::Provider));
        is_cut_off && run.origin != Origin::Manual && run.acked_at.is_none()
    };
    let failure = job.failure.iter().chain(job.last.iter().filter(is_left_unfinished));
    if let Some(run) = { failure }.find(|run| run.queued.is_none()) {
        if overview.agents.iter().any(|agent| agent.bad_login.as_ref() == Some(run)) {
            return Ok(None);
        }
        // Until its last retry, a failure is the job's own business.
        if open().any(|next| next.slot == run.slot && next.attempt > run.attempt) {
            return Ok(None);
        }
        let what = story::loss(run, scene.zone, now);
        return Ok(about(run, Level::Error, Topic::Failed, what));
    }
    let Some(run) = &job.last else { return Ok(None) };
    if run.outcome == Outcome::Missed && run.acked_at.is_none() {
        // The catch-up that took its place may be under way.
        let is_made_up = run.reason == Some(Reason::Superseded) && open().next().is_some()
            || open().any(|next| next.started_at.is_some() || next.slot == run.last_slot);
        let what = story::loss(run, scene.zone, now);
        return Ok(about(run, Level::Warning, Topic::Missed, what).filter(|_| !is_made_up));
    }
    if is_third_overlap(txn, run)? {
        let Some(blocker) = open().next() else { return Ok(None) };
        let what = format!(
            "keeps being skipped: run {} has been in the way for {}",
            blocker.id,
            rough(between(blocker.started_at.unwrap_or(blocker.due), now))
        );
        return Ok(about(run, Level::Warning, Topic::Overlap, what));
    }
    Ok(None)
}
