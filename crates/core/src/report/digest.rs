//! Everything since a given time, problems first. A slot counts once, by its last attempt.

mod tally;
mod words;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use jiff::Timestamp;

use self::tally::{Group, Slots, Tally};
use super::{
    AgentStatus, Concern, Fix, JobState, Level, Overview, Scene, SlotState, Topic, next_step,
    story, word,
};
use crate::model::amount::Usd;
use crate::model::card::{CardView, State};
use crate::model::cause::RunId;
use crate::model::clock::between;
use crate::model::error::StoreResult;
use crate::model::fleet::Host;
use crate::model::job::Job;
use crate::model::name::JobName;
use crate::model::run::{Outcome, Run};
use crate::model::text::printable;
use crate::model::zone::Zone;
use crate::ports::ledger::CardQuery;
use crate::ports::records::{EventKind, Pause};
use crate::ports::transaction::Transaction;
use crate::quota::Outlook;
use crate::run::attempts::{attempt_before, attempts_at};

/// The longest that a list may be. The counts cover everything.
pub const MOST_LISTED: usize = 1000;

#[derive(Clone, Debug)]
pub struct Digest {
    pub since: Timestamp,
    pub until: Timestamp,
    pub zone: Zone,
    /// The slots that ended in the span, and the runs that are open. It has every state.
    pub counts: BTreeMap<SlotState, u64>,
    /// What needs a person, and then the other work that was not done, the latest first.
    pub problems: Vec<Problem>,
    /// The latest successes, in the order of their ends.
    pub done: Vec<Run>,
    /// The successes of each job, and of each queued run, in the order of their ends.
    pub work: Vec<Work>,
    /// The running runs, and then the waiting ones.
    pub waiting: Vec<Run>,
    /// The cards that were posted in the span, and those that may have been.
    pub cards: Vec<CardView>,
    /// What every attempt reported, also those that failed or are still running.
    pub cost: Option<Usd>,
    /// That cost by job, the highest first.
    pub costs: Vec<(JobName, Usd)>,
    pub quotas: Vec<Outlook>,
    pub agents: Vec<AgentStatus>,
    pub pauses: Vec<Pause>,
    /// Empty unless hosts share the store.
    pub hosts: Vec<Host>,
    /// How long this machine slept, as far as its daemon saw.
    pub slept: Duration,
    pub left_out: LeftOut,
}

/// How many entries each list lacks, because it would be longer than [`MOST_LISTED`].
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct LeftOut {
    pub problems: u64,
    pub done: u64,
    #[serde(skip)]
    pub work: u64,
    pub waiting: u64,
    pub cards: u64,
}

#[derive(Clone, Debug)]
pub struct Problem {
    pub concern: Concern,
    /// Whether `status` shows it too.
    pub needs_attention: bool,
    /// The latest run that it is about.
    pub run: Option<Run>,
    /// How many slots ended in this way in the span.
    pub count: u64,
    /// How many of its job's queued runs it is about, in the span or before.
    pub lost_from_queue: usize,
}

#[derive(Clone, Debug)]
pub struct Work {
    pub latest: Run,
    pub count: u64,
    /// With the attempts that did not succeed.
    pub cost: Option<Usd>,
}

/// Keeps the first [`MOST_LISTED`], and says how many that left out.
fn cut<T>(list: &mut Vec<T>) -> u64 {
    let left_out = list.len().saturating_sub(MOST_LISTED);
    list.truncate(MOST_LISTED);
    left_out as u64
}

/// Adds up the costs of each job, and puts the highest first.
pub fn by_cost(costs: impl IntoIterator<Item = (JobName, Usd)>) -> Vec<(JobName, Usd)> {
    let mut sums = BTreeMap::<_, Usd>::new();
    for (job, cost) in costs {
        let sum = sums.entry(job).or_default();
        *sum = *sum + cost;
    }
    let mut sums = Vec::from_iter(sums);
    sums.sort_by_key(|(_, cost)| Reverse(*cost));
    sums
}

pub fn digest(
    txn: &mut Transaction<'_>,
    scene: &Scene<'_>,
    overview: Overview,
    since: Timestamp,
) -> StoreResult<Digest> {
    let mut tally = Tally::default();
    overview.open.iter().for_each(|open| tally.add((&open.run).into()));
    txn.tx.each_ending(since, &mut |ending| tally.add(ending))?;

    let groups = || tally.groups.values();
    let mut work = Vec::from_iter(groups().filter_map(|group| Some((group.done?, group))));
    work.sort_by_key(|(slots, _)| slots.rank);
    let mut losses = Vec::from_iter(groups().flat_map(|group| group.lost.iter().copied()));
    losses.sort_by_key(|(_, slots)| slots.rank);
    let mut left_out =
        LeftOut { work: cut(&mut work), problems: cut(&mut losses), ..LeftOut::default() };

    let latest = work.iter().map(|it| it.0.latest).chain(losses.iter().map(|it| it.1.latest));
    let concerned = overview.concerns.iter().take(MOST_LISTED).filter_map(|it| it.cleared_by);
    let ids = Vec::from_iter(latest.chain(concerned).chain(tally.successes.iter().copied()));
    let runs = HashMap::from_iter(txn.tx.runs_numbered(&ids)?.into_iter().map(|it| (it.id, it)));
    let run = |id: &RunId| runs.get(id).cloned();
    let as_work = |(slots, group): &(Slots, &Group)| {
        Some(Work { latest: run(&slots.latest)?, count: slots.count, cost: group.cost })
    };

    let mut problems = problems(txn, scene, &overview, losses, &runs)?;
    let mut cards = posted(txn, &overview.quotas, since)?;
    let mut waiting = Vec::from_iter(overview.open.into_iter().map(|open| open.run));
    left_out.problems += cut(&mut problems);
    left_out.done =
        tally.counts[&SlotState::Succeeded].saturating_sub(tally.successes.len() as u64);
    left_out.waiting = cut(&mut waiting);
    left_out.cards = cut(&mut cards);
    for view in &mut cards {
        let data = txn.tx.card_data(&view.quota, Some(&view.card.id))?.pop();
        view.data = data.map(|(_, data)| data.current);
    }
    let sleeps = overview.daemon.events.iter().filter(|event| event.kind == EventKind::Sleep);
    let costs = tally.groups.iter().filter_map(|((job, _), it)| Some((job.clone(), it.cost?)));
    Ok(Digest {
        since,
        until: txn.now,
        zone: scene.zone.clone(),
        problems,
        done: tally.successes.iter().rev().filter_map(run).collect(),
        work: work.iter().rev().filter_map(as_work).collect(),
        waiting,
        cards,
        slept: sleeps.map(|it| between(it.began_at.max(since), it.ended_at.min(txn.now))).sum(),
        quotas: overview.quotas,
        agents: overview.agents,
        pauses: overview.pauses,
        hosts: overview.hosts,
        cost: tally.cost,
        costs: by_cost(costs),
        counts: tally.counts,
        left_out,
    })
}

fn problems(
    txn: &mut Transaction<'_>,
    scene: &Scene<'_>,
    overview: &Overview,
    mut losses: Vec<(Topic, Slots)>,
    runs: &HashMap<RunId, Run>,
) -> StoreResult<Vec<Problem>> {
    let mut problems = Vec::new();
    for concern in &overview.concerns {
        let run = concern.cleared_by.and_then(|id| runs.get(&id));
        // The concern names the attempt that failed, and its retry may never have started.
        let is_its_retry = |slots: &Slots| {
            let both = runs.get(&slots.latest).zip(run).filter(|_| slots.count == 1);
            both.is_some_and(|(last, run)| {
                last.job == run.job
                    && last.is_same_work(run)
                    && last.attempt > run.attempt
                    && last.started_at.is_none()
            })
        };
        let same = (losses.iter())
            .position(|(_, slots)| Some(slots.latest) == concern.cleared_by || is_its_retry(slots));
        let count = same.map_or(0, |index| losses.remove(index).1.count);
        let (mut concern, mut lost_from_queue) = (concern.clone(), 0);
        if let Some(run) = run.filter(|_| matches!(concern.kind, Topic::Failed | Topic::Missed)) {
            (concern.next_step, concern.fix) = fix(txn, scene, overview, run)?;
            let job = job_of(overview, run).filter(|_| run.queued.is_some());
            lost_from_queue = job.map_or(0, |job| job.lost_from_queue.len());
        }
        let run = run.cloned();
        problems.push(Problem { concern, needs_attention: true, run, count, lost_from_queue });
    }
    for (kind, Slots { latest, count, .. }) in losses {
        let Some(run) = runs.get(&latest) else { continue };
        let (next_step, fix) = fix(txn, scene, overview, run)?;
        let concern = Concern {
            level: Level::Warning,
            kind,
            job: Some(run.job.clone()),
            message: format!("{} {}", run.job, how_it_was_lost(txn, scene, run)?),
            next_step,
            cleared_by: None,
            fix,
        };
        let run = Some(run.clone());
        problems.push(Problem { concern, needs_attention: false, run, count, lost_from_queue: 0 });
    }
    Ok(problems)
}

/// A retry that never started does not say what went wrong. The attempt before it does.
fn how_it_was_lost(txn: &mut Transaction<'_>, scene: &Scene<'_>, run: &Run) -> StoreResult<String> {
    let attempts = attempts_at(txn, run)?;
    let is_unstarted_retry =
        |it: &&Run| it.attempt > 1 && matches!(it.outcome, Outcome::Skipped | Outcome::Missed);
    let retry = attempts.iter().max_by_key(|it| it.attempt).filter(is_unstarted_retry);
    let first = match retry {
        Some(retry) if retry.id == run.id => attempt_before(&attempts, run),
        _ => Some(run),
    };
    Ok(match first.zip(retry) {
        Some((first, retry)) => format!(
            "{}; its retry was {}",
            story::loss(first, scene.zone, txn.now),
            printable(&retry.verdict())
        ),
        None => story::loss(run, scene.zone, txn.now),
    })
}

fn job_of<'a>(overview: &'a Overview, run: &Run) -> Option<&'a JobState> {
    let index = overview.jobs.binary_search_by(|job| job.name.cmp(&run.job)).ok()?;
    Some(&overview.jobs[index])
}

/// The commands that show what went wrong in a run, and that do its work again. It names no retry
/// that would be refused.
fn fix(
    txn: &mut Transaction<'_>,
    scene: &Scene<'_>,
    overview: &Overview,
    run: &Run,
) -> StoreResult<(String, Option<Fix>)> {
    let command =
        |verb, flag| format!("`offpeak {verb} {} --run {}{flag}`", word(run.job.as_str()), run.id);
    let look = command(if run.started_at.is_some() { "logs" } else { "why" }, "");
    let none = |why: String| Ok((format!("none, {why}; see {look}"), None));
    if let Some((quota, id)) = &run.card {
        let account = overview.quotas.iter().find(|account| account.quota == *quota);
        let settle = Some(Fix::Settle(quota.clone(), id.clone()));
        if account.is_some_and(|account| account.unknown.contains(id)) {
            return Ok((next_step::settle(&quota.to_string(), id), settle));
        }
        if account.is_some_and(|account| account.expired.contains(id)) {
            return Ok((next_step::rebook(&quota.to_string(), id), settle));
        }
        match txn.tx.cards(quota, CardQuery::Named(id))?.pop() {
            Some(card) if !matches!(card.state, State::Draft | State::Queued) => {
                return none(format!("card {id} is {} now", card.state));
            }
            Some(card) if card.state == State::Queued && card.at > txn.now => {
                return none(format!("card {id} is booked for {} now", card.date));
            }
            _ => {}
        }
    }
    let state = job_of(overview, run);
    // With `once_per`, each period has work of its own.
    let makes_up = |success: &Run| {
        let period = |job: &Job| Some(job.calendar.period(job.once_per?, run.slot));
        let period = scene.job(&run.job).and_then(period);
        success.slot > run.slot && period.is_none_or(|period| period.contains(success.slot))
    };
    if !run.is_queued_work() && state.and_then(|it| it.last_success.as_ref()).is_some_and(makes_up)
    {
        return none("it has succeeded since".into());
    }
    // A stretch of misses stays on the list while its last slot is tried again.
    let mut open = overview.open.iter().map(|open| &open.run);
    if run.slots > 1
        && let Some(retry) = open.find(|it| it.slot == run.last_slot && it.job == run.job)
    {
        return none(format!("run {} tries its last slot again", retry.id));
    }
    let retry = Some(Fix::Retry(run.id));
    // In a pause, only a retry that is left to the daemon waits. Any other is skipped.
    let flag = if state.is_some_and(|it| it.is_paused) { " --queue" } else { "" };
    let again = command("retry", flag);
    Ok(match run.started_at {
        // The store holds no command, so only its caller can run a standalone job again.
        _ if scene.job(&run.job).is_none() && run.request().is_none() => (look, None),
        Some(_) => (format!("{look}, then {again}"), retry),
        None => (again, retry),
    })
}

fn posted(
    txn: &mut Transaction<'_>,
    accounts: &[Outlook],
    since: Timestamp,
) -> StoreResult<Vec<CardView>> {
    let mut views = Vec::new();
    for Outlook { quota, zone, .. } in accounts {
        for query in [CardQuery::Unsettled, CardQuery::DoneSince(since)] {
            views.extend(txn.tx.cards(quota, query)?.into_iter().map(|card| CardView {
                quota: quota.clone(),
                due: Some(card.at),
                card,
                data: None,
                zone: zone.clone(),
            }));
        }
    }
    views.sort_by_key(|view| (!view.card.state.is_unsettled(), view.card.changed_at));
    Ok(views)
}
