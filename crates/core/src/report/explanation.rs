//! Why a job ran, waits, or did not run.

mod absence;

use std::cmp::Reverse;
use std::ops::Range;

use jiff::Timestamp;

use super::watch::Gap;
use super::{DaemonHistory, Scene, concern, depends_on_this_host, next_step, story, waiting};
use crate::fleet::hosts;
use crate::model::card::State;
use crate::model::cause::Absence;
use crate::model::cause::Reason;
use crate::model::chain::Leaders;
use crate::model::clock::{after, before, between};
use crate::model::duration::{DAY, HOUR};
use crate::model::error::CoreResult;
use crate::model::error::StoreResult;
use crate::model::name::JobName;
use crate::model::run::{Note, Origin, Outcome, Run};
use crate::model::schedule::Slot;
use crate::notice::delivery;
use crate::ports::records::{Filter, Pause};
use crate::ports::transaction::Transaction;
use crate::quota;
use crate::run::gates::NextStarts;
use crate::run::redo;
use crate::run::{chains, limits};

/// How many runs are read around a time, and so how many others are named.
const NEARBY: u32 = 20;
pub(super) const TICK: std::time::Duration = std::time::Duration::from_micros(1);

/// The time that is asked about.
#[derive(Clone, Debug, PartialEq)]
pub enum When {
    /// What is under way, or else the last thing that happened or should have.
    Latest,
    /// A time as exact as it was typed: a second, a minute or a day.
    During(Range<Timestamp>),
}

crate::word_enum! {
    /// Why there is no run.
    pub enum Cause ("a cause") {
        NotDueYet = "not_due_yet",
        NoSlot = "no_slot",
        SkipDate = "skip_date",
        Paused = "paused",
        NoDaemon = "no_daemon",
        Asleep = "asleep",
        /// The daemon is alive, and has not got to it.
        Unclaimed = "unclaimed",
        NewJob = "new_job",
        OtherHost = "other_host",
        /// The job that it follows did not succeed.
        After = "after",
        NotCalled = "not_called",
        Pruned = "pruned",
    }
}

/// Its sentences hold no control characters.
#[derive(Clone, Debug)]
pub struct Explanation {
    pub job: JobName,
    pub now: Timestamp,
    /// The run in question, or why there is none.
    pub subject: Result<Run, Cause>,
    /// The slot in question, if there is one.
    pub slot: Option<Slot>,
    /// One sentence that begins with the job's name.
    pub summary: String,
    /// What happened to the run, in order.
    pub story: Vec<Note>,
    /// What else bears on it.
    pub context: Vec<String>,
    pub next_step: Option<String>,
    /// Other runs that the reader may have meant, oldest first.
    pub related: Vec<Run>,
    pub next_start: Option<Timestamp>,
}

pub fn explain(
    txn: &mut Transaction<'_>,
    scene: &Scene<'_>,
    job: &JobName,
    when: &When,
) -> CoreResult<Explanation> {
    let (span, mut runs) = match when {
        When::Latest => latest(txn, scene, job)?,
        When::During(span) => (span.clone(), runs_during(txn, job, span)?),
    };
    let Some(run) = runs.pop() else { return absence::explain(txn, scene, job, &span, when) };
    let mut explanation = explain_run(txn, scene, &run)?;
    if *when == When::Latest && !run.is_open() && run.started_at.is_none() {
        // A skip alone would not say whether the work itself is done.
        let through = Some(run.slot);
        runs.extend(txn.tx.latest_run(Filter {
            only_started: true,
            through,
            ..Filter::job(job)
        })?);
    }
    explanation.related.extend(runs);
    explanation.related.sort_by_key(|run| (run.slot, run.id));
    explanation.related.dedup_by_key(|run| run.id);
    Ok(explanation)
}

/// The open runs, the one to explain last. With none, the time at which there should be one.
fn latest(
    txn: &mut Transaction<'_>,
    scene: &Scene<'_>,
    job: &JobName,
) -> CoreResult<(Range<Timestamp>, Vec<Run>)> {
    let just = |instant| instant..after(instant, TICK);
    let mut open = txn.tx.open_runs(Some(job))?;
    waiting::refresh(txn, scene, &mut open)?;
    // Of a queue, or of a follower's runs, the first is explained, because the others wait for it.
    // One that is for later comes after whatever is under way.
    open.sort_by_key(|run| match run.origin {
        Origin::Queue => (run.due <= txn.now, false, Reverse((Some(run.slot), None))),
        origin => {
            let place = (origin == Origin::After).then_some(run.id);
            (true, run.outcome == Outcome::Pending, Reverse((None, place)))
        }
    });
    open.drain(..open.len().saturating_sub(NEARBY as usize));
    // A run that is queued for later must not hide what became of the job's last slot.
    let now = txn.now;
    let is_for_later = |run: &Run| run.is_timed() && run.due > now;
    let has_slots =
        scene.job(job).is_some_and(|job| !job.timings.is_empty() || !job.after.is_empty());
    let so_far = Filter { through: Some(txn.now), ..Filter::job(job) };
    let has_a_past = has_slots && !open.is_empty() && txn.tx.latest_run(so_far)?.is_some();
    if !open.iter().all(|run| has_a_past && is_for_later(run)) {
        return Ok((just(txn.now), open));
    }
    let through = Some(if open.is_empty() { after(txn.now, DAY) } else { txn.now });
    let last = txn.tx.latest_run(Filter { through, ..Filter::job(job) })?;
    let timings = || scene.job(job).into_iter().flat_map(|job| &job.timings);
    let fell_due = timings().filter_map(|timing| timing.last_due_by(txn.now));
    let owed = txn.tx.cursor(job)?.and_then(|cursor| cursor.next_due());
    let unclaimed = fell_due.map(|slot| slot.due).max().filter(|due| {
        owed.is_some_and(|owed| owed <= *due) && last.as_ref().is_none_or(|run| run.slot < *due)
    });
    Ok(match (unclaimed, last) {
        (Some(due), _) => (just(due), Vec::new()),
        (None, Some(last)) => (just(txn.now), vec![last]),
        (None, None) => {
            let coming = timings().filter_map(|timing| timing.first_due_after(txn.now));
            (just(coming.map(|slot| slot.due).min().unwrap_or(txn.now)), Vec::new())
        }
    })
}

/// The runs that `span` may mean, the likeliest last.
fn runs_during(
    txn: &mut Transaction<'_>,
    job: &JobName,
    span: &Range<Timestamp>,
) -> StoreResult<Vec<Run>> {
    let through = Some(before(span.end, TICK));
    let mut runs = txn.tx.runs(&Filter { through, latest: Some(NEARBY), ..Filter::job(job) })?;
    let is_named = |run: &Run| span.contains(&run.slot) || span.contains(&run.due);
    let reaches = |run: &Run| match run.outcome {
        // It ended when it was recorded, which says nothing of the time in between.
        Outcome::Missed => run.last_slot.max(run.due) >= span.start,
        _ => run.ended_at.unwrap_or(txn.now) >= span.start,
    };
    runs.retain(|run| is_named(run) || reaches(run));
    // A slot copied from the history is exact to the millisecond, and a second may hold several.
    let is_exact = |run: &Run| run.slot.as_millisecond() == span.start.as_millisecond();
    let is_a_day = between(span.start, span.end) > HOUR;
    runs.sort_by_key(|run| (is_named(run), is_exact(run) && !is_a_day));
    Ok(runs)
}

pub fn explain_run(
    txn: &mut Transaction<'_>,
    scene: &Scene<'_>,
    run: &Run,
) -> CoreResult<Explanation> {
    let mut run = run.clone();
    let starts = waiting::refresh(txn, scene, std::slice::from_mut(&mut run))?;
    let (run, job, now) = (&run, scene.job(&run.job), txn.now);
    let mut related =
        txn.tx.runs(&Filter { latest: Some(NEARBY), ..Filter::slot(&run.job, run.slot) })?;
    related.retain(|other| other.id != run.id);
    let mut context = Vec::new();
    let mut next_step = next_step::after_run(run, job);

    let is_late = run.started_at.is_none_or(|start| start > after(run.due, limits::ON_TIME));
    let was_unwatched = run.outcome == Outcome::Missed || run.paced && is_late;
    if was_unwatched && txn.is_here(run) {
        let gap = DaemonHistory::read(txn, scene.has_daemon)?.gap(run.due, scene.zone, now);
        let is_told = |gap: &Gap| {
            !matches!(gap, Gap::Unclear(_))
                || (run.notes.iter().map(|note| note.absence))
                    .chain(run.cause.iter().map(|cause| cause.absence()))
                    .any(|absence| absence == Some(Absence::NotRunning))
        };
        context.extend(gap.filter(is_told).map(Gap::into_words));
    }
    if run.reason == Some(Reason::Superseded) {
        // The slot that took its place is the last of those that were owed when it was recorded.
        let (from, through) = (Some(after(run.last_slot, TICK)), run.ended_at);
        let newer = Filter { from, through, only_scheduled: true, ..Filter::job(&run.job) };
        related.extend(txn.tx.latest_run(newer)?);
    }
    let is_unowned = run.outcome == Outcome::Pending && run.supervisor.is_none();
    if is_unowned && txn.is_here(run) && !scene.has_daemon {
        context.push("the daemon is not running, and only a daemon starts this run".into());
        next_step = Some(next_step::START_DAEMON.into());
    }
    if run.reason == Some(Reason::Paused)
        && !txn.tx.pauses()?.iter().any(|pause| pause.covers(&run.job, now))
    {
        context.push("the pause has ended since".into());
        next_step = None;
    }
    if let Some((quota, card)) = run.card.as_ref().filter(|_| !run.is_open()) {
        let state = quota::show_card(txn.tx, &txn.policy.quotas, quota, card)?.view.card.state;
        if state == State::Unknown {
            context.push(format!("card {card} still counts, and is not run again by itself"));
            next_step = Some(next_step::settle(&quota.to_string(), card));
        } else if state == State::Draft {
            context.push(format!("card {card} is still a draft, for a later run to write"));
        } else if run.outcome != Outcome::Succeeded {
            context.push(format!("card {card} is {state} now"));
        }
    }
    let names_retry = matches!(run.reason, Some(Reason::Limit | Reason::Provider | Reason::Ledger));
    if let Some(job) = job.filter(|_| !names_retry)
        && redo::is_worth_redoing(txn, job, run)?
    {
        let retry = format!("{} redoes this slot", next_step::retry(run));
        next_step = Some(Vec::from_iter(next_step.into_iter().chain([retry])).join("; "));
    }
    // Another host's run of the job is this one, or is what this one met.
    for (held, host) in hosts::stranded(txn)?.iter().filter(|(held, _)| held.job == run.job) {
        let time = scene.zone.brief(host.heard_at, now);
        context.push(format!(
            "{}, which has run {}, was last heard from at {time}",
            host.name, held.id
        ));
        next_step = Some(next_step::release(held));
    }
    for backlog in delivery::backlogs(txn)? {
        if backlog.notices.iter().any(|notice| notice.job.as_ref() == Some(&run.job)) {
            context.extend(concern::undelivered(scene, &backlog, now).map(|it| it.message));
        }
    }
    let pauses = txn.tx.pauses()?;
    let scheduled = job.map_or(Ok(None), |job| NextStarts::new(&pauses).of(txn, job))?;
    let explanation = Explanation {
        job: run.job.clone(),
        now,
        slot: Some(Slot { at: run.slot, due: run.due }),
        summary: format!("{} {}", run.job, story::summary(run, now)),
        story: story::of(txn, scene, run)?,
        context,
        next_step,
        related,
        next_start: starts.into_values().chain(scheduled).min(),
        subject: Ok(run.clone()),
    };
    Ok(with_standing(txn, explanation, scene, &pauses, run.reason)?)
}

/// Adds what blocks the job's coming runs, unless that has been said.
pub(super) fn with_standing(
    txn: &mut Transaction<'_>,
    mut explanation: Explanation,
    scene: &Scene<'_>,
    pauses: &[Pause],
    reason: Option<Reason>,
) -> StoreResult<Explanation> {
    let (name, now) = (&explanation.job, explanation.now);
    let pause = pauses.iter().find(|pause| pause.covers(name, now));
    if let Some(pause) = pause.filter(|_| reason != Some(Reason::Paused)) {
        let until = pause.until.map(|until| format!(" until {}", scene.zone.brief(until, now)));
        explanation.context.push(format!("it is paused now{}", until.unwrap_or_default()));
    }
    if let Some(join) = scene.job(name).filter(|job| job.after.is_join()) {
        let marks = chains::marks_of(txn, name, &join.after)?;
        let awaited = join.after.without(&marks);
        let have = join.after.iter().filter(|leader| !awaited.contains(leader));
        explanation.context.push(match have.cloned().collect::<Leaders>() {
            have if have.is_empty() => format!("its next run waits for a success of {awaited}"),
            have => format!("its next run has a success of {have}, and waits for {awaited}"),
        });
    }
    let is_said = explanation.next_step.as_deref() == Some(next_step::START_DAEMON);
    let hosts = txn.tx.hosts()?;
    let needs_daemon = scene.job(name).is_some_and(|job| depends_on_this_host(txn, job, &hosts));
    if explanation.next_start.is_some() && !scene.has_daemon && !is_said && needs_daemon {
        explanation
            .context
            .push("no daemon is running here, so its next slot will not start".into());
        explanation.next_step.get_or_insert(next_step::START_DAEMON.into());
    }
    if scene.broken_file.is_some() {
        let broken = "the jobs file has an error, so its latest edit is not in use";
        explanation.context.push(broken.into());
    }
    Ok(explanation)
}
