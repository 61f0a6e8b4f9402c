//! The text of one message, which lists all the notices that are due on a channel.

use std::collections::BTreeMap;

use jiff::Timestamp;
use offpeak_core::model::name::{HostName, JobName};
use offpeak_core::model::notice::{Kind, Notice};
use offpeak_core::model::text::counted;
use offpeak_core::model::zone::Zone;
use offpeak_core::report::outline::{Line, Mark};
use offpeak_core::report::{Digest, word};
use serde_json::{Value, json};

use super::attachments::{Attachments, MOST_LINES};
use super::escape::{Escape, PLAIN, fit};
use crate::runtime::logs::Tail;

const TITLE_BYTES: usize = 250;
/// With its indent, a line stays within the 998 bytes that mail allows.
const LINE_BYTES: usize = 980;
/// Kept free for the line that counts what was left out.
const TAIL_BYTES: usize = 60;
/// The lengths to which a digest's summaries are cut, each tried in turn until all of them fit.
const SUMMARY_BYTES: [usize; 4] = [900, 480, 240, 120];

pub struct Message<'a> {
    /// Never empty.
    pub notices: &'a [Notice],
    pub attachments: &'a Attachments,
    pub host: &'a HostName,
    pub zone: &'a Zone,
    pub now: Timestamp,
}

fn words(kind: Kind) -> &'static str {
    match kind {
        Kind::UnknownCard => "unknown card",
        Kind::ExpiredCard => "expired card",
        Kind::BrokenEdit => "broken edit",
        Kind::TimedOut => "timed out",
        Kind::GaveUp => "gave up",
        Kind::Overlap => "overlapping",
        other => other.as_str(),
    }
}

/// `06:41 backup failed: it exited 1 (12 times since 06:30)`
pub fn line(notice: &Notice, zone: &Zone, now: Timestamp) -> String {
    let (count, since) = (notice.count, zone.brief(notice.first_at, now));
    let repeats = match notice.kind {
        Kind::Recovered => format!(" (after {} since {since})", counted(count, "failure")),
        _ if count == 1 => String::new(),
        Kind::Digest => String::new(),
        Kind::Missed if notice.text.contains(&format!(" {count} slots ")) => String::new(),
        Kind::Missed => format!(" ({count} slots in all)"),
        Kind::UnknownCard | Kind::ExpiredCard => format!(" ({count} cards since {since})"),
        _ => format!(" ({count} times since {since})"),
    };
    format!("{} {}{repeats}", zone.brief(notice.last_at, now), notice.text)
}

pub fn view(notice: &Notice, zone: &Zone) -> Value {
    json!({
        "event": notice.kind,
        "job": notice.job,
        "run_id": notice.run,
        "text": fit(&notice.text, PLAIN, LINE_BYTES),
        "count": notice.count,
        "first_at": zone.rfc3339(notice.first_at),
        "last_at": zone.rfc3339(notice.last_at),
    })
}

/// The last lines that fit in `most` bytes, each after a newline. A mark begins each, so that none
/// can pass for a notice, or for an escape of `mail`.
fn output_text(notice: &Notice, output: &Tail, escape: Escape, most: usize) -> String {
    let marked = |line: &str, most: usize| format!("\n{}", fit(&format!("| {line}"), escape, most));
    let job = word(notice.job.as_ref().map_or("", JobName::as_str));
    let command = format!("… see `offpeak logs {job} --run {}`", notice.run.unwrap_or_default());
    let cut = marked(&command, LINE_BYTES);
    let Some(mut room) = most.checked_sub(cut.len()) else { return String::new() };
    let longest = LINE_BYTES.min(room.saturating_sub(1));
    let fits = |line: &String| room.checked_sub(line.len()).map(|left| room = left).is_some();
    let lines = output.lines.iter().rev().map(|line| marked(line, longest));
    let mut lines = Vec::from_iter(lines.take_while(fits));
    lines.extend((output.is_cut || lines.len() < output.lines.len()).then_some(cut));
    lines.into_iter().rev().collect()
}

/// As much of the digest as fits in `most` bytes. It has no columns, so that it reads on a phone.
fn digest_text(digest: &Digest, escape: Escape, most: usize) -> String {
    let fitted = |text: &str, share: usize| fit(text, escape, LINE_BYTES.min(most / share));
    let render = |line: &Line<'_>| match line {
        Line::Title(title) => format!("\n\n{title}"),
        Line::Entry(mark, text) => format!("\n{} {}", mark.as_str(), fitted(text, 4)),
        Line::NextStep(step) => format!("\n  next: {}", fitted(step, 2)),
        Line::Rest(rest) => format!("\n  {}", fitted(rest, 4)),
        Line::Folded(title, names) => format!("\n\n{title} {}", fitted(names, 4)),
    };
    let summaries = digest.work.iter().filter(|work| work.latest.result.summary.is_some()).count();
    let mut text = String::new();
    for bytes in SUMMARY_BYTES {
        let outline = digest.outline(bytes);
        text = fitted(&outline.headline, 2);
        let lines = outline.lines_within(most - text.len(), |line| render(line).len());
        let mut room = most - text.len();
        let fits = |line: &String| room.checked_sub(line.len()).map(|left| room = left).is_some();
        text.extend(lines.iter().map(render).take_while(fits));
        // The successes with a summary come first. Every other kind of entry must have its line.
        let is_done = |line: &&Line<'_>| matches!(line, Line::Entry(Mark::Done, _));
        let is_other = |line: &&Line<'_>| matches!(line, Line::Entry(..)) && !is_done(line);
        let others = |lines: &[Line<'_>]| lines.iter().filter(is_other).count();
        if lines.iter().filter(is_done).count() >= summaries
            && others(&lines) == others(&outline.lines())
        {
            break;
        }
    }
    text
}

impl Message<'_> {
    /// The most urgent kind of event in it.
    pub fn event(&self) -> Kind {
        let is_trouble = |kind: &Kind| *kind != Kind::Recovered;
        let kinds = self.notices.iter().map(|notice| notice.kind);
        kinds.filter(is_trouble).min().unwrap_or(Kind::Recovered)
    }

    pub fn is_good_news(&self) -> bool {
        match &self.attachments.digest {
            Some(digest) => digest.problems.is_empty(),
            None => matches!(self.event(), Kind::Recovered | Kind::Output | Kind::Test),
        }
    }

    /// The job, if it is about only one.
    pub fn job(&self) -> Option<&JobName> {
        let job = self.notices.first()?.job.as_ref();
        job.filter(|_| self.notices.iter().all(|notice| notice.job.as_ref() == job))
    }

    /// `offpeak on mini: backup failed`, or `offpeak on mini: 2 failed, 200 missed`.
    pub fn title(&self, escape: Escape) -> String {
        let summary = match (self.notices, self.job()) {
            ([only], Some(job)) if only.kind != Kind::UnknownCard => {
                format!("{job} {}", words(only.kind))
            }
            ([only], _) => words(only.kind).into(),
            (several, _) => {
                let mut counts = BTreeMap::new();
                several.iter().for_each(|notice| *counts.entry(notice.kind).or_insert(0) += 1);
                let tally = counts.iter().map(|(kind, count)| format!("{count} {}", words(*kind)));
                tally.collect::<Vec<_>>().join(", ")
            }
        };
        let totals = |digest: &Digest| format!("digest: {}", digest.totals());
        let summary = self.attachments.digest.as_ref().map_or(summary, totals);
        fit(&format!("offpeak on {}: {summary}", self.host), escape, TITLE_BYTES)
    }

    /// A line for each notice, for as many as fit in `most` bytes. Output gets the room that is left.
    pub fn body(&self, escape: Escape, most: usize) -> String {
        if let Some(digest) = &self.attachments.digest {
            return digest_text(digest, escape, most);
        }
        let room = most - TAIL_BYTES;
        let (mut lines, mut used) = (Vec::new(), 0);
        for notice in self.notices.iter().take(MOST_LINES) {
            let line = fit(&line(notice, self.zone, self.now), escape, LINE_BYTES.min(room - 1));
            if used + line.len() + 1 > room {
                break;
            }
            used += line.len() + 1;
            lines.push(line);
        }
        let output = |notice: &Notice| self.attachments.outputs.get(&(notice.run?, notice.kind));
        let mut sharing = self.notices[..lines.len()].iter().filter_map(output).count();
        for (line, notice) in lines.iter_mut().zip(self.notices) {
            let Some(output) = output(notice) else { continue };
            let text = output_text(notice, output, escape, (room - used) / sharing);
            (used, sharing) = (used + text.len(), sharing - 1);
            *line += &text;
        }
        if let left_out @ 1.. = self.notices.len() - lines.len() {
            lines.push(format!("and {left_out} more; see offpeak status"));
        }
        lines.join("\n")
    }

    /// The title and the body, in `most` bytes.
    pub fn text(&self, escape: Escape, most: usize) -> String {
        // A digest's first line has the totals of its title.
        let title = match self.attachments.digest {
            Some(_) => fit(&format!("offpeak on {}: digest", self.host), escape, TITLE_BYTES),
            None => self.title(escape),
        };
        format!("{title}\n{}", self.body(escape, most - title.len() - 1))
    }

    /// For a program, with the first `listed` notices in full.
    pub fn json(&self, listed: usize) -> Value {
        let notices = self.notices.iter().take(listed).map(|notice| view(notice, self.zone));
        json!({
            "event": self.event(),
            "job": self.job(),
            "host": self.host,
            "title": self.title(PLAIN),
            "text": self.body(PLAIN, 4000),
            "total": self.notices.len(),
            "notices": notices.collect::<Vec<_>>(),
        })
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// Calls `check` with a message about the failures of `jobs`.
    pub fn about_failures<T>(jobs: &[&str], check: impl FnOnce(&Message<'_>) -> T) -> T {
        let now = "2026-09-02T06:41:00Z".parse().unwrap();
        let failure = |job: &&str| Notice {
            job: Some(job.parse().unwrap()),
            ..Notice::new(Kind::Failed, String::new(), format!("{job} failed"), now)
        };
        let notices: Vec<_> = jobs.iter().map(failure).collect();
        check(&Message {
            notices: &notices,
            attachments: &Attachments::default(),
            host: &"mini".parse().unwrap(),
            zone: &Zone::utc(),
            now,
        })
    }

    #[test]
    fn what_does_not_fit_is_counted() {
        let name = "記".repeat(80);
        for most in [700, 2000, 4000] {
            let text = about_failures(&[name.as_str(); 200], |message| message.text(PLAIN, most));
            let lines: Vec<_> = text.lines().collect();
            assert!(text.len() <= most && lines.len() > 2, "{text}");
            assert_eq!(lines[0], "offpeak on mini: 200 failed");
            let tail = format!("and {} more; see offpeak status", 200 - (lines.len() - 2));
            assert_eq!(lines.last(), Some(&tail.as_str()));
        }
    }
}
