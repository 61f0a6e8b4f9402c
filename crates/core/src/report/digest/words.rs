//! The digest in words, for a screen and for a message alike.

use std::fmt::Display;
use std::time::Duration;

use jiff::Timestamp;

use super::{Digest, Problem, Work};
use crate::model::card::{CardView, State};
use crate::model::duration::{MINUTE, rough};
use crate::model::result::Summary;
use crate::model::run::Run;
use crate::model::text::{counted, links, printable};
use crate::ports::records::Pause;
use crate::quota::Outlook;
use crate::report::outline::{Entry, Mark, Outline, Section};
use crate::report::{AgentStatus, Level, SlotState, story};

fn entry(name: impl ToString, text: String) -> Entry {
    let text = printable(&text).into_owned();
    Entry { mark: Mark::Plain, name: name.to_string(), text, next_step: None }
}

/// `None` if it has no part.
fn of_parts(name: impl Display, parts: impl IntoIterator<Item = Option<String>>) -> Option<Entry> {
    let parts = Vec::from_iter(parts.into_iter().flatten());
    (!parts.is_empty()).then(|| entry(&name, format!("{name}: {}", parts.join("; "))))
}

/// A queued run has its number, which `queue add` printed.
fn name(run: &Run) -> String {
    match run.queued {
        Some(_) => format!("{} (run {})", run.job, run.id),
        None => run.job.to_string(),
    }
}

/// On one line of at most `most` bytes. A link is kept whole or left out.
fn shortened(summary: &Summary, most: usize) -> String {
    let line = summary.line(usize::MAX);
    if line.len() <= most {
        return line;
    }
    let kept = &line[..line.floor_char_boundary(most.saturating_sub('…'.len_utf8()))];
    let cut_link = links(&line).find(|link| link.start < kept.len() && kept.len() < link.end);
    format!("{}…", cut_link.map_or(kept, |link| &line[..link.start]))
}

impl Digest {
    /// Each summary is cut to `summary_bytes`.
    pub fn outline(&self, summary_bytes: usize) -> Outline {
        let problems = |needs_attention| {
            let problems = self.problems.iter().filter(|it| it.needs_attention == needs_attention);
            problems.map(problem).collect()
        };
        // What a job said or cost is worth a line sooner than a bare success.
        let mut work = Vec::from_iter(&self.work);
        work.sort_by_key(|work| (work.latest.result.summary.is_none(), work.cost.is_none()));
        let work = work.into_iter().map(|work| self.work(work, summary_bytes));
        let pauses = self.pauses.iter().map(|pause| self.pause(pause));
        let owed = self.waiting.iter().map(|run| {
            entry(&run.job, format!("{} {}", name(run), story::summary(run, self.until)))
        });
        let agents = self.agents.iter().filter_map(|agent| self.agent(agent));
        // A quota with no rule is an agent's.
        let quotas = self.quotas.iter().filter(|quota| !quota.rules.is_empty());
        let quotas = quotas.filter_map(|quota| self.allowance(quota));
        let sections: [(&str, Vec<Entry>, u64); 7] = [
            ("NEEDS ATTENTION", problems(true), 0),
            ("NOT DONE", problems(false), self.left_out.problems),
            ("DONE", work.collect(), self.left_out.work),
            ("POSTS", self.cards.iter().map(|it| self.post(it)).collect(), self.left_out.cards),
            ("STILL OWED", owed.collect(), self.left_out.waiting),
            ("PAUSED", pauses.collect(), 0),
            ("ALLOWANCE", agents.chain(quotas).collect(), 0),
        ];
        let sections = sections.into_iter().filter(|(_, entries, _)| !entries.is_empty());
        let section = |(title, entries, left_out): (&str, _, _)| Section {
            title: title.into(),
            entries,
            left_out,
        };
        Outline { headline: self.headline(), sections: sections.map(section).collect() }
    }

    /// `31 done, 2 failed, 1 waiting`
    pub fn totals(&self) -> String {
        let counts = self.counts.iter().filter(|(_, count)| **count > 0);
        let counts = counts.map(|(state, count)| match state {
            SlotState::Succeeded => format!("{count} done"),
            other => format!("{count} {}", other.words()),
        });
        Some(Vec::from_iter(counts).join(", "))
            .filter(|it| !it.is_empty())
            .unwrap_or("no runs".into())
    }

    fn headline(&self) -> String {
        let cost = self.cost.map(|cost| format!("; cost {cost}")).unwrap_or_default();
        let slept = match self.slept {
            slept if slept < MINUTE => String::new(),
            slept => format!("; asleep for {}", rough(Duration::from_mins(slept.as_secs() / 60))),
        };
        format!("since {}: {}{cost}{slept}", self.time(self.since), self.totals())
    }

    fn time(&self, instant: Timestamp) -> String {
        self.zone.brief(instant, self.until)
    }

    fn work(&self, Work { latest, count, cost }: &Work, summary_bytes: usize) -> Entry {
        let times = if *count > 1 { format!(" {count} times, last") } else { String::new() };
        let at = self.time(latest.ended_at.unwrap_or(latest.due));
        let cost = cost.map(|cost| format!(", {cost}")).unwrap_or_default();
        let line = |summary: &Summary| format!(": {}", shortened(summary, summary_bytes));
        let summary = latest.result.summary.as_ref().map(line).unwrap_or_default();
        let text = format!("{}{times} at {at}{cost}{summary}", name(latest));
        Entry { mark: Mark::Done, ..entry(&latest.job, text) }
    }

    fn post(&self, CardView { quota, card, .. }: &CardView) -> Entry {
        let at = self.time(card.started_at.unwrap_or(card.changed_at));
        let state = match card.state {
            State::Started => "is being posted since",
            State::Unknown => "may have been posted at",
            _ => "was posted at",
        };
        let source = card.source.as_ref().map(|source| format!(": {source}")).unwrap_or_default();
        entry(&card.id, format!("{} of {quota} {state} {at}{source}", card.id))
    }

    fn pause(&self, pause: &Pause) -> Entry {
        let job = pause.job.as_ref().map_or("every job", |job| job.as_str());
        let until = pause.until.map_or("`offpeak resume`".into(), |until| self.time(until));
        let note = pause.note.as_ref().map(|note| format!(" ({note})")).unwrap_or_default();
        entry(job, format!("{job} until {until}{note}"))
    }

    fn agent(&self, agent: &AgentStatus) -> Option<Entry> {
        let held = agent.wait.as_ref().map(|wait| format!("held until {}", self.time(wait.until)));
        let used = (!agent.windows.is_empty()).then(|| agent.allowance(|at| self.time(at)));
        of_parts(&agent.name, [held, used])
    }

    /// `None` for a quota that has room, no use today and no card booked.
    fn allowance(&self, quota: &Outlook) -> Option<Entry> {
        let room = match (quota.held_until, quota.next_free) {
            (Some(until), _) => Some(format!("held until {}", self.time(until))),
            (_, Some(at)) if at > quota.now => Some(format!("full until {}", self.time(at))),
            _ => None,
        };
        let used = quota.days.first().map(|today| today.used).filter(|used| *used > 0);
        let used =
            used.map(|it| format!("{} used today of {}", quota.rules.unit.show(it), quota.rules));
        let booked =
            (quota.waiting > 0).then(|| format!("{} booked", counted(quota.waiting, "card")));
        of_parts(&quota.quota, [room, used, booked])
    }
}

fn problem(Problem { concern, run, count, .. }: &Problem) -> Entry {
    let is_counted = run.as_ref().is_some_and(|run| run.slots >= *count);
    let repeats =
        if *count > 1 && !is_counted { format!(" ({count} slots)") } else { String::new() };
    let name = concern.job.as_ref().map_or(concern.kind.as_str(), |job| job.as_str());
    Entry {
        mark: if concern.level == Level::Error { Mark::Error } else { Mark::Warning },
        next_step: Some(concern.next_step.clone()),
        ..entry(name, format!("{}{repeats}", concern.message))
    }
}
