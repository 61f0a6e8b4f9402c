//! The digest, on one screen and in JSON.

use std::collections::BTreeMap;
use std::io::{self, Write};

use offpeak_core::model::amount::Usd;
use offpeak_core::model::name::JobName;
use offpeak_core::report::outline::{Line, Mark};
use offpeak_core::report::{Digest, LeftOut, Level, Problem, SlotState, Topic};
use serde::Serialize;

use crate::base::output::prose::{self, wrapped};
use crate::base::output::style;
use crate::base::output::table::{clip, width};
use crate::view::View;
use crate::view::card::CardJson;
use crate::view::run::{self, RunView};

/// The height of the screen when there is no terminal to ask.
const ROWS: usize = 40;
/// A screen with fewer rows has no blank lines between the sections.
const SPACIOUS_ROWS: usize = 32;

pub struct DigestScreen<'a> {
    pub digest: &'a Digest,
    /// The columns and rows to keep to. `None` leaves nothing out.
    pub size: Option<(usize, usize)>,
}

impl<'a> DigestScreen<'a> {
    /// For the terminal, or for a screen of the usual size.
    pub fn new(digest: &'a Digest) -> Self {
        Self { digest, size: prose::terminal_size().or(Some((prose::COLUMNS, ROWS))) }
    }

    fn render(&self, line: &Line<'_>) -> String {
        let gap = if self.size.is_some_and(|(_, rows)| rows < SPACIOUS_ROWS) { "" } else { "\n" };
        match (line, self.size) {
            (Line::Title(title), _) => format!("{gap}{}\n", style::heading(title)),
            (Line::Folded(title, names), _) => {
                format!("{gap}{}", wrapped(names, &format!("{} ", style::heading(title)), "  "))
            }
            (Line::Entry(Mark::Done, text), Some((columns, _))) => {
                format!("- {}\n", clip(text, columns.saturating_sub(2)))
            }
            (Line::Entry(mark, text), _) => {
                let mark = match mark {
                    Mark::Error => style::bad(mark.as_str()),
                    Mark::Warning => style::caution(mark.as_str()),
                    Mark::Plain | Mark::Done => mark.as_str().into(),
                };
                wrapped(text, &format!("{mark} "), "  ")
            }
            (Line::NextStep(step), _) => wrapped(step, "  next: ", "        "),
            (Line::Rest(rest), _) => wrapped(rest, "  ", "  "),
        }
    }
}

/// The rows that `text` takes on a screen that wraps what is wider than `columns`.
fn height(text: &str, columns: usize) -> usize {
    text.lines().map(|line| width(line).div_ceil(columns).max(1)).sum()
}

#[derive(Serialize)]
struct DigestJson<'a> {
    since: String,
    until: String,
    counts: &'a BTreeMap<SlotState, u64>,
    problems: Vec<ProblemJson<'a>>,
    done: Vec<RunView<'a>>,
    waiting: Vec<RunView<'a>>,
    cards: Vec<CardJson<'a>>,
    cost_usd: f64,
    left_out: LeftOut,
}

#[derive(Serialize)]
struct ProblemJson<'a> {
    level: Level,
    kind: Topic,
    message: &'a str,
    next_step: &'a str,
    attention: bool,
    count: u64,
    #[serde(flatten)]
    subject: Subject<'a>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Subject<'a> {
    Run(Box<RunView<'a>>),
    NoRun { job: Option<&'a JobName> },
}

impl View for DigestScreen<'_> {
    fn json(&self) -> impl Serialize {
        let Digest { since, until, zone, .. } = self.digest;
        let problems = self.digest.problems.iter().map(|problem| {
            let Problem { concern, needs_attention, run, count, .. } = problem;
            ProblemJson {
                level: concern.level,
                kind: concern.kind,
                message: &concern.message,
                next_step: &concern.next_step,
                attention: *needs_attention,
                count: *count,
                subject: match run {
                    Some(run) => Subject::Run(RunView::new(run, zone).into()),
                    None => Subject::NoRun { job: concern.job.as_ref() },
                },
            }
        });
        DigestJson {
            since: zone.rfc3339(*since),
            until: zone.rfc3339(*until),
            counts: &self.digest.counts,
            problems: problems.collect(),
            done: run::list(&self.digest.done, zone),
            waiting: run::list(&self.digest.waiting, zone),
            cards: self.digest.cards.iter().map(CardJson::from).collect(),
            cost_usd: self.digest.cost.map_or(0.0, Usd::dollars),
            left_out: self.digest.left_out,
        }
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        // A column takes at most four bytes.
        let outline = self.digest.outline(self.size.map_or(usize::MAX, |(columns, _)| 4 * columns));
        let headline = wrapped(&outline.headline, "", "  ");
        let lines = match self.size {
            // One row is for the note on what was left out, and one for the shell's prompt.
            Some((columns, rows)) => {
                let room = rows.saturating_sub(height(&headline, columns) + 2);
                outline.lines_within(room, |line| height(&self.render(line), columns))
            }
            None => outline.lines(),
        };
        out.write_all(headline.as_bytes())?;
        lines.iter().try_for_each(|line| out.write_all(self.render(line).as_bytes()))?;
        let leaves_out = |line: &Line<'_>| matches!(line, Line::Rest(_) | Line::Folded(..));
        if self.size.is_some() && lines.iter().any(leaves_out) {
            writeln!(out, "{}", style::faint("`offpeak digest --all` shows the rest"))?;
        }
        Ok(())
    }
}
