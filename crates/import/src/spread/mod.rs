//! Moving the start minutes of a crontab, for the lowest peak with the smallest moves.

mod board;
mod days;
mod edit;
mod exact;
mod problem;
mod repair;
mod shorten;
mod solve;

use std::collections::BTreeMap;
use std::time::Duration;

use offpeak_core::schedule::{Cron, is_round};
use offpeak_core::text::fold;
use serde::Serialize;

use self::edit::Edit;
use self::problem::{Choice, Problem};
use crate::crontab::line::{self, JobLine, Line};
use crate::read::File;

pub struct Spread {
    /// The crontab, in its own encoding and with its own line endings.
    pub file: File,
    /// The most starts in one minute of any day.
    pub peak_before: u32,
    pub peak_after: u32,
    pub moves: Vec<Move>,
    /// The lines whose minute has three digits, which holds them where they are.
    pub pinned: Vec<usize>,
    /// The lines that should have left a round minute and could not.
    pub still_round: Vec<usize>,
}

#[derive(Debug, Serialize)]
pub struct Move {
    pub line: usize,
    pub from: String,
    pub to: String,
    /// Later if positive.
    pub minutes: i32,
}

/// A line whose minutes are known.
struct Timed<'a> {
    index: usize,
    job: JobLine<'a>,
    cron: Cron,
    is_kept: bool,
}

/// Spreads a crontab. Lines that cannot be read stay as they are.
///
/// A second pass would measure `max_shift` from the new minutes, and where that limit was what held
/// the peak up it would move them again. So the result is tried, and if it would not stay, each
/// moved line is pinned by the way its minute is written.
pub fn spread(crontab: &File, max_shift: Duration) -> Spread {
    let max_shift = (max_shift.as_secs() / 60).min(59) as i32;
    let text = crontab.text();
    let lines = timed_lines(&text);
    let Pass { mut moved, peak_before, mut peak_after } = Pass::over(&lines, max_shift);
    let mut pins = false;
    let mut file = crontab.clone();
    while !moved.is_empty() {
        file.bytes = edit::apply(crontab, &edits(&lines, &moved, pins));
        let next = Pass::over(&timed_lines(&file.text()), max_shift);
        // Once there are pins, only lines that have not moved yet can, so this ends.
        if next.moved.keys().all(|index| pins && moved.contains_key(index)) {
            break;
        }
        if pins {
            moved.extend(next.moved);
            peak_after = next.peak_after;
        }
        pins = true;
    }

    let report = |(index, edit): (usize, Edit)| Move {
        line: index + 1,
        from: edit.old.into(),
        to: edit.new,
        minutes: moved[&index].shift,
    };
    let moves = edits(&lines, &moved, pins).into_iter().map(report).collect();
    let text = file.text();
    let after = timed_lines(&text);
    let numbers = |wanted: fn(&&Timed) -> bool| {
        after.iter().filter(wanted).map(|line| line.index + 1).collect()
    };
    let pinned = numbers(|line| edit::is_pinned(&line.job));
    let still_round = numbers(|Timed { cron, is_kept, .. }| {
        !is_kept && cron.minutes().len() == 1 && cron.minutes().iter().all(is_round)
    });
    Spread { file, peak_before, peak_after, moves, pinned, still_round }
}

fn says_keep(comment: &str) -> bool {
    let comment = fold(comment).to_lowercase();
    let rest = comment.trim_start_matches(['#', ' ']).strip_prefix("offpeak:");
    rest.is_some_and(|rest| rest.trim_start().starts_with("keep"))
}

fn timed_lines(text: &str) -> Vec<Timed<'_>> {
    let mut lines = Vec::new();
    let mut is_under_keep = false;
    for (index, text) in text.split('\n').enumerate() {
        match line::parse(text) {
            Line::Comment(comment) => is_under_keep |= says_keep(comment),
            Line::Job(job) => {
                let is_kept = std::mem::take(&mut is_under_keep)
                    || job.rest.rsplit_once('#').is_some_and(|(_, comment)| says_keep(comment));
                let cron = job.schedule().ok().and_then(|schedule| schedule.as_cron().cloned());
                if let Some(cron) = cron.filter(|cron| !cron.is_hashed() && !job.rest.is_empty()) {
                    lines.push(Timed { index, job, cron, is_kept });
                }
            }
            Line::Blank | Line::Variable { .. } | Line::Unknown => {}
        }
    }
    lines
}

/// Where each line that moves goes, under the index of the line.
type Moved = BTreeMap<usize, Choice>;

struct Pass {
    moved: Moved,
    peak_before: u32,
    peak_after: u32,
}

impl Pass {
    fn over(lines: &[Timed], max_shift: i32) -> Self {
        let rules = lines.iter().map(|line| {
            let stays = line.is_kept || edit::is_pinned(&line.job);
            problem::Line { cron: &line.cron, max_shift: if stays { 0 } else { max_shift } }
        });
        let problem = Problem::new(&rules.collect::<Vec<_>>());
        let chosen = solve::solve(&problem);
        let choice = |job: usize| problem.jobs[job].choices[chosen[job]];
        let moved = (0..lines.len()).filter(|job| choice(*job).shift != 0);
        Self {
            moved: moved.map(|job| (lines[job].index, choice(job))).collect(),
            peak_before: problem.peak(|job| problem.jobs[job].original),
            peak_after: problem.peak(|job| choice(job).minutes),
        }
    }
}

fn edits<'a>(lines: &[Timed<'a>], moved: &Moved, pins: bool) -> BTreeMap<usize, Edit<'a>> {
    let edit = |Timed { index, job, .. }: &Timed<'a>| {
        let new = edit::first_field(job, moved.get(index)?.minutes, pins);
        Some((*index, Edit { indent: job.indent, old: job.fields[0], new }))
    };
    lines.iter().filter_map(edit).collect()
}
