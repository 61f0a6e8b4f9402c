//! Which of the things that happen are worth a notice, and in what words.

use std::collections::BTreeMap;

use super::folding::{end_quietly, is_troubled, queue, raise, recover};
use super::{LOCK, delivery, login, staleness, starvation};
use crate::model::card::State;
use crate::model::cause::{Cause, Reason};
use crate::model::error::CoreResult;
use crate::model::error::StoreResult;
use crate::model::name::{CardId, QuotaRef};
use crate::model::notice::{Kind, Notice, Route};
use crate::model::process::Exit;
use crate::model::run::{Origin, Outcome, Run};
use crate::ports::ledger::CardQuery;
use crate::ports::records::{EventKind, Filter};
use crate::ports::transaction::Transaction;
use crate::quota::{self, CardRef, Need};

/// So many overlap skips in a row mean that a run is stuck, or that its schedule is too tight.
const OVERLAPS: u32 = 3;
const CTRL_C: Exit = Exit::Signal(2);

fn about(txn: &Transaction<'_>, run: &Run, kind: Kind, text: String) -> Notice {
    let matter = match kind {
        Kind::Missed | Kind::Overlap | Kind::Stranded => kind.as_str(),
        _ => "result",
    };
    let notice = match run.queued {
        // Each queued run is other work, so none repeats or mends another.
        Some(_) => {
            let topic = format!("queued {matter} {} {}", run.slot.as_microsecond(), run.job);
            Notice::new(kind, topic, format!("{text} (queued run {})", run.id), txn.now)
        }
        None => Notice::new(kind, format!("{matter} {}", run.job), text, txn.now),
    };
    Notice { job: Some(run.job.clone()), run: Some(run.id), count: run.slots, ..notice }
}

fn about_card(txn: &Transaction<'_>, quota: &QuotaRef, id: &CardId, story: &str) -> Notice {
    let text = format!(
        "card {id} of {quota} is unknown and will not run again by itself: {story}. \
         Settle it with `offpeak card done`, `requeue` or `cancel`"
    );
    Notice::new(Kind::UnknownCard, format!("card {quota}"), text, txn.now)
}

/// Whether another attempt at the slot of an ended run is waiting or running.
pub fn is_tried_again(txn: &mut Transaction<'_>, run: &Run) -> StoreResult<bool> {
    // A card that went back in the queue has its retry decided after the slot's last card.
    let is_requeued = run.card.is_some() && run.outcome == Outcome::Deferred;
    let follows =
        |next: &Run| next.is_same_work(run) && (next.attempt > run.attempt || is_requeued);
    let outcomes = vec![Outcome::Pending, Outcome::Running];
    Ok(txn.tx.runs(&Filter { outcomes, ..Filter::slot(&run.job, run.slot) })?.iter().any(follows))
}

fn is_overlap_skip(run: &Run) -> bool {
    (run.outcome, run.reason) == (Outcome::Skipped, Some(Reason::Overlap))
}

fn trouble(txn: &mut Transaction<'_>, run: &Run) -> StoreResult<Option<Notice>> {
    if let Some((quota, id)) = &run.card {
        let card = txn.tx.cards(quota, CardQuery::Named(id))?.pop();
        if card.is_some_and(|card| card.state == State::Unknown && card.run == Some(run.id))
            && txn.policy.audience.wants(Kind::UnknownCard)
        {
            let notice = about_card(txn, quota, id, &format!("{} {}", run.job, run.verdict()));
            return Ok(Some(Notice { job: Some(run.job.clone()), run: Some(run.id), ..notice }));
        }
    }
    let kind = match (run.outcome, run.reason) {
        (Outcome::Skipped, Some(Reason::Cancelled)) => return Ok(None),
        // No later slot will do its work.
        (Outcome::Skipped, Some(Reason::Removed | Reason::Host)) if run.origin == Origin::Queue => {
            Kind::GaveUp
        }
        (Outcome::Skipped | Outcome::Failed, Some(Reason::Quota))
            if run.origin.waits_for_room()
                && !matches!(&run.cause, Some(Cause::NoRoom(it)) if it.quota.is_none()) =>
        {
            Kind::GaveUp
        }
        (Outcome::Pending | Outcome::Running | Outcome::Succeeded, _)
        | (Outcome::Skipped, Some(Reason::Done | Reason::Stopped | Reason::Removed)) => {
            return Ok(None);
        }
        // The failure before it has been reported, and the caller sees this answer.
        (Outcome::Skipped, _) if run.is_by_hand() && run.origin == Origin::Manual => {
            return Ok(None);
        }
        // The failure before it was not reported, because this attempt was to follow.
        (Outcome::Skipped | Outcome::Missed, _) if run.attempt > 1 => {
            let what = if run.follows_a_hold() { "was deferred" } else { "failed" };
            let text = format!("{} {what}, and its retry was {}", run.job, run.verdict());
            return Ok(Some(about(txn, run, Kind::Failed, text)));
        }
        (Outcome::Skipped, _) => return overlaps(txn, run),
        // It was waiting when the next slot came. A frequent job's waits all end in this way.
        (Outcome::Missed, Some(Reason::Network | Reason::Pool | Reason::Power)) => Kind::GaveUp,
        (Outcome::Missed, _) => Kind::Missed,
        (Outcome::Interrupted, _) if run.exit_code == Some(CTRL_C.code()) => return Ok(None),
        (Outcome::Interrupted, _) => Kind::Interrupted,
        (Outcome::TimedOut, _) => Kind::TimedOut,
        (
            Outcome::Failed,
            Some(Reason::Network | Reason::Pool | Reason::Power | Reason::Overlap),
        ) => Kind::GaveUp,
        (Outcome::Failed | Outcome::Deferred, _) => Kind::Failed,
    };
    if kind != Kind::Missed && is_tried_again(txn, run)? {
        return Ok(None);
    }
    let text = match run.attempt {
        1 => run.sentence(),
        attempt => format!("{} (attempt {attempt})", run.sentence()),
    };
    Ok(Some(about(txn, run, kind, text)))
}

/// Whether `run` was skipped for an overlap, as the two before it were.
pub(crate) fn is_third_overlap(txn: &mut Transaction<'_>, run: &Run) -> StoreResult<bool> {
    if !is_overlap_skip(run) {
        return Ok(false);
    }
    let so_far = Filter { through: Some(run.slot), ..Filter::job(&run.job) };
    let latest = txn.tx.runs(&Filter { latest: Some(OVERLAPS), ..so_far })?;
    Ok(latest.iter().filter(|run| is_overlap_skip(run)).count() == OVERLAPS as usize)
}

fn overlaps(txn: &mut Transaction<'_>, run: &Run) -> StoreResult<Option<Notice>> {
    Ok(is_third_overlap(txn, run)?.then(|| {
        let text = format!("{} was skipped {OVERLAPS} times in a row: {}", run.job, run.detail);
        about(txn, run, Kind::Overlap, text)
    }))
}

/// Raises the notices of one transaction, one for each topic.
fn raise_together(txn: &mut Transaction<'_>, notices: Vec<Notice>) -> StoreResult<()> {
    let mut topics: BTreeMap<String, Notice> = BTreeMap::new();
    for mut notice in notices {
        if let Some(earlier) = topics.get(&notice.topic) {
            notice.absorb(earlier);
        }
        topics.insert(notice.topic.clone(), notice);
    }
    topics.into_values().try_for_each(|notice| raise(txn, notice))
}

/// A success ends all of its job's problems, with one notice.
fn recovered(txn: &mut Transaction<'_>, run: &Run) -> StoreResult<()> {
    let notice = about(txn, run, Kind::Recovered, format!("{} recovered", run.job));
    let mut is_told = false;
    for topic in [notice.topic.clone(), starvation::topic(&run.job), staleness::topic(&run.job)] {
        if is_troubled(txn, &topic)? {
            match std::mem::replace(&mut is_told, true) {
                true => end_quietly(txn, &topic)?,
                false => recover(txn, Notice { topic, ..notice.clone() })?,
            }
        }
    }
    Ok(())
}

/// Reports the runs that a transaction ended, once it has queued their retries.
pub(crate) fn of_runs(txn: &mut Transaction<'_>, ended: &[Run]) -> StoreResult<()> {
    let mut troubles = Vec::new();
    for run in ended {
        let is_reported = login::of_run(txn, run)?;
        match run.outcome {
            Outcome::Succeeded => recovered(txn, run)?,
            _ => {
                let starved = starvation::notice(txn, run)?;
                let is_news = |notice: &Notice| match notice.kind {
                    Kind::Missed => starved.is_none(),
                    Kind::Failed => !is_reported,
                    _ => true,
                };
                troubles.extend(trouble(txn, run)?.filter(is_news));
                troubles.extend(starved);
            }
        }
    }
    raise_together(txn, troubles)?;
    ended.iter().try_for_each(|run| output(txn, run))
}

/// Sends what a run printed. Each run's output is news, so none waits as a repeat.
fn output(txn: &mut Transaction<'_>, run: &Run) -> StoreResult<()> {
    // The output of a run that `verify` confirms later went when the run was interrupted.
    let is_first_end = !matches!(run.cause, Some(Cause::VerifiedLater(_)));
    let is_wanted = run.end_rules.notify_output && txn.policy.audience.wants(Kind::Output);
    if !(is_wanted && is_first_end && run.started_at.is_some() && txn.machine.has_output(run)) {
        return Ok(());
    }
    let notice = about(txn, run, Kind::Output, run.sentence());
    txn.tx.lock(&LOCK)?;
    queue(txn, &Notice { topic: format!("output {}", run.id), ..notice }, txn.now)
}

/// A notice about this host's daemon. `None` if it has no channel.
fn about_daemon(txn: &Transaction<'_>, matter: &str, kind: Kind, text: String) -> Option<Notice> {
    let route = Route::all(txn).pop()?;
    Some(Notice::new(kind, format!("{matter} {}", route.sender), text, txn.now))
}

/// Reports a broken edit.
pub(crate) fn of_event(
    txn: &mut Transaction<'_>,
    event: EventKind,
    detail: &str,
) -> StoreResult<()> {
    match event {
        EventKind::BrokenEdit => {
            let text =
                format!("an edit is not used, and the last good file stays in force: {detail}");
            about_daemon(txn, "file", Kind::BrokenEdit, text).map_or(Ok(()), |it| raise(txn, it))
        }
        // The edit may have mended an address.
        EventKind::Started | EventKind::Reloaded if !txn.policy.audience.is_empty() => {
            delivery::end_backoff(txn)
        }
        _ => Ok(()),
    }
}

/// Raises what reading the user's own ledger has found. Each period is reported over its limit once.
pub(crate) fn of_ledger(txn: &mut Transaction<'_>) -> StoreResult<()> {
    for notice in std::mem::take(&mut txn.notices) {
        match notice.kind {
            Kind::Recovered => recover(txn, notice)?,
            Kind::OverLimit if txn.tx.streak(&notice.topic)?.is_some() => {}
            _ => raise(txn, notice)?,
        }
    }
    Ok(())
}

/// Reports that a broken edit has been fixed, if there was one. A daemon may also load its last
/// good copy, so a load alone does not show that.
pub fn file_in_force(txn: &mut Transaction<'_>) -> StoreResult<()> {
    let text = "the jobs file is in force again".into();
    about_daemon(txn, "file", Kind::Recovered, text).map_or(Ok(()), |it| recover(txn, it))
}

/// Reports why the daemon cannot start runs; with `None`, that it can again.
pub fn stalled_daemon(txn: &mut Transaction<'_>, problem: Option<&str>) -> StoreResult<()> {
    let Some(problem) = problem else {
        let text = "the daemon is starting runs again".into();
        let notice = about_daemon(txn, "daemon", Kind::Recovered, text);
        return notice.map_or(Ok(()), |it| recover(txn, it));
    };
    let text = format!("the daemon is not starting runs: {problem}");
    about_daemon(txn, "daemon", Kind::StalledDaemon, text).map_or(Ok(()), |it| raise(txn, it))
}

pub fn store_replaced(txn: &mut Transaction<'_>) -> StoreResult<()> {
    let text = "the store was replaced, or went back, under the daemon, which goes on with it. \
                What it does not show as run or posted may run again"
        .into();
    about_daemon(txn, "store", Kind::StoreReplaced, text).map_or(Ok(()), |it| raise(txn, it))
}

/// Reports that two machines share this host's name. A second call does nothing.
pub fn host_clash(txn: &mut Transaction<'_>, text: String) -> StoreResult<()> {
    match about_daemon(txn, "name", Kind::HostClash, text) {
        Some(notice) if txn.tx.streak(&notice.topic)?.is_none() => raise(txn, notice),
        _ => Ok(()),
    }
}

/// Reports a run that is open on a silent host. A second call does nothing.
pub fn stranded(txn: &mut Transaction<'_>, run: &Run, text: String) -> StoreResult<()> {
    if !txn.policy.audience.wants(Kind::Stranded) {
        return Ok(());
    }
    txn.tx.lock(&LOCK)?;
    let mut notice = about(txn, run, Kind::Stranded, text);
    // A job that allows overlap may have several such runs.
    notice.topic += &format!(" {}", run.id);
    match txn.tx.streak(&notice.topic)? {
        Some(_) => Ok(()),
        None => raise(txn, notice),
    }
}

/// Counts the ledger's new rows, and then does [`quota::sweep`], with a notice for each card that it
/// overtakes. Gives the news as sentences.
pub fn sweep_cards(txn: &mut Transaction<'_>) -> CoreResult<Vec<String>> {
    quota::follow_ledger_for_all(txn, |name| Need::Upkeep(name))?;
    let swept = quota::sweep(txn.tx, &txn.policy.quotas)?;
    let unknown =
        |card: &CardRef| about_card(txn, &card.quota, &card.id, "it was started and never settled");
    let expired = |CardRef { id, quota, .. }: &CardRef| {
        let text = format!(
            "card {id} of {quota} did not go out before its date passed. \
             `offpeak card requeue` books it again"
        );
        Notice::new(Kind::ExpiredCard, format!("expiry {quota}"), text, txn.now)
    };
    let notices: Vec<_> =
        swept.unknown.iter().map(unknown).chain(swept.expired.iter().map(expired)).collect();
    let of_ledger = txn.notices.iter().filter(|notice| notice.kind != Kind::OverLimit);
    let sentences = of_ledger.chain(&notices).map(|notice| notice.text.clone()).collect();
    raise_together(txn, notices)?;
    Ok(sentences)
}
