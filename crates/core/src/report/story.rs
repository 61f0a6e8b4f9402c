//! What happened to one run, in order, from what was recorded at the time.

use jiff::Timestamp;

use super::Scene;
use crate::model::clock::between;
use crate::model::duration::{SECOND, rough};
use crate::model::error::StoreResult;
use crate::model::result::{RunResult, Summary};
use crate::model::run::{Note, Origin, Outcome, Run};
use crate::model::text::printable;
use crate::model::zone::Zone;
use crate::ports::transaction::Transaction;

pub fn of(txn: &mut Transaction<'_>, scene: &Scene<'_>, run: &Run) -> StoreResult<Vec<Note>> {
    // A run that was queued for later has its first note from then.
    let queued_at = run.notes.first().filter(|_| run.is_timed()).map(|note| note.at.min(run.due));
    let mut story = vec![Note::new(queued_at.unwrap_or(run.due), beginning(scene, run, txn.now))];
    let notes = run.notes.iter();
    story.extend(notes.map(|note| Note::new(note.at, printable(&note.text))));
    if let Some(at) = run.started_at {
        let place = story.iter().rposition(|note| note.at <= at).map_or(1, |index| index + 1);
        story.insert(place, Note::new(at, start(txn, run, at)?));
    }
    story.extend(run.ended_at.map(|at| Note::new(at, printable(&run.verdict()))));
    let last = story.last().map_or(run.due, |note| note.at);
    story.extend(result(run).map(|text| Note::new(last, text)));
    story.extend(run.acked_at.map(|at| Note::new(at, "acknowledged with `offpeak ack`")));
    Ok(story)
}

fn result(run: &Run) -> impl Iterator<Item = String> {
    let RunResult { summary, cost, source } = &run.result;
    let so_far = if run.is_open() { " so far" } else { "" };
    let agent = run.agent.as_deref();
    let tokens = agent.and_then(|agent| agent.input_tokens.zip(agent.output_tokens));
    let lines = [
        agent.and_then(|it| Some(format!("session of {}: {}", it.name, it.session.as_ref()?.id))),
        tokens.map(|(input, output)| format!("tokens: {input} in, {output} out")),
        summary.as_ref().map(|it| format!("summary: {}", it.line(Summary::MOST_CHARACTERS))),
        cost.map(|cost| format!("cost{so_far}: {cost}")),
        source.as_ref().map(|source| format!("source: {source}")),
    ];
    lines.into_iter().flatten()
}

fn beginning(scene: &Scene<'_>, run: &Run, now: Timestamp) -> String {
    let time = |instant| scene.zone.brief(instant, now);
    let attempt = match run.attempt {
        1 => String::new(),
        attempt => format!("; this is attempt {attempt}"),
    };
    let how = match run.origin {
        _ if run.slots > 1 => {
            format!("the first of {} slots, up to {}, fell due", run.slots, time(run.last_slot))
        }
        _ if run.retrying.by_hand.is_some() => {
            "first due; `offpeak retry` asked for it again".into()
        }
        Origin::Manual => "called with `offpeak run`".into(),
        Origin::Queue if run.is_timed() => format!("queued for {}", time(run.due)),
        Origin::Queue => "queued".into(),
        Origin::Reboot => "due because the machine had started".into(),
        Origin::After => "due because the job before it succeeded".into(),
        _ if time(run.slot) == time(run.due) => "due by its schedule".into(),
        _ => format!("due, at the time chosen for its {} slot", time(run.slot)),
    };
    how + if run.forced { ", with --force" } else { "" } + &attempt
}

fn start(txn: &mut Transaction<'_>, run: &Run, at: Timestamp) -> StoreResult<String> {
    let mut text = String::from("passed every gate and started");
    if txn.me().shares_store {
        text += &format!(" on {}", run.host);
    }
    let late = between(run.due, at);
    if late >= SECOND && run.attempt == 1 {
        text += &format!(", {} after it was due", rough(late));
    }
    let charged = txn.tx.charges_of(run.id)?.into_iter().map(|(quota, _)| quota);
    let charged = charged.filter(|quota| run.card.as_ref().is_none_or(|(of, _)| of != quota));
    let mut taken = Vec::new();
    taken.extend(run.pool.iter().map(|pool| format!("a seat in pool {pool}")));
    taken.extend(charged.map(|quota| format!("room in quota {quota}")));
    taken.extend(run.card.iter().map(|(quota, card)| format!("card {card} of {quota}")));
    if !taken.is_empty() {
        text += &format!(", with {}", taken.join(" and "));
    }
    Ok(text)
}

/// Its state, as words to follow the job's name.
pub fn summary(run: &Run, now: Timestamp) -> String {
    let verdict = match (run.outcome, run.started_at) {
        (Outcome::Running, Some(start)) => {
            format!("has been running for {}", rough(between(start, now)))
        }
        (Outcome::Pending, _) if run.reason.is_none() => "is due, and has not started yet".into(),
        (Outcome::Skipped | Outcome::Missed | Outcome::Deferred | Outcome::Interrupted, _) => {
            format!("was {}", run.verdict())
        }
        _ => run.verdict(),
    };
    let card = run.card.as_ref().map(|(_, card)| format!("(card {card}) "));
    format!("{}{}", card.unwrap_or_default(), printable(&verdict))
}

/// `failed at 02:14: it exited 1`, for a run that did not do its work.
pub fn loss(run: &Run, zone: &Zone, now: Timestamp) -> String {
    let ended = run.ended_at.unwrap_or(run.due);
    let (verb, at) = match run.outcome {
        Outcome::Missed => ("missed", run.due),
        Outcome::Skipped => ("was skipped at", ended),
        Outcome::Deferred => ("was deferred at", ended),
        Outcome::TimedOut => ("timed out at", ended),
        Outcome::Interrupted => ("was interrupted at", ended),
        _ => ("failed at", ended),
    };
    format!("{verb} {}: {}", zone.brief(at, now), printable(&run.detail))
}
