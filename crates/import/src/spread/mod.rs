//! Moving the start minutes of a crontab, for the lowest peak with the smallest moves.

mod days;
mod edit;
mod exact;
mod grid;
mod minutes;
mod problem;
mod reach;
mod repair;
mod shorten;
mod solve;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use offpeak_core::model::schedule::Cron;
use offpeak_core::model::text::fold;
use serde::Serialize;

use self::days::Row;
use self::edit::Edit;
use self::minutes::{Minutes, shifted};
use self::problem::Problem;
use self::reach::Reach;
use crate::crontab::dialect;
use crate::crontab::line::{self, JobLine, Line};
use crate::file::File;

pub struct Spread {
    /// The crontab, in its own encoding and with its own line endings.
    pub file: File,
    /// The most starts in one minute of any day.
    pub peak_before: u32,
    pub peak_after: u32,
    pub moves: Vec<Move>,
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

impl Timed<'_> {
    fn minutes(&self) -> Minutes {
        self.cron.minutes().iter().map(|minute| 1 << minute).sum()
    }

    fn should_leave_its_minute(&self) -> bool {
        !self.is_kept && minutes::is_one_round_minute(self.minutes())
    }
}

/// Spreads a crontab. Lines that cannot be read stay as they are.
pub fn spread(crontab: &File, max_shift: Duration) -> Spread {
    let text = crontab.text();
    let lines = timed_lines(&text);
    let rows = days::rows(&lines.iter().map(|line| &line.cron).collect::<Vec<_>>()).into();
    let limit = (max_shift.as_secs() / 60).min(59) as i32;
    let spreader = Spreader { crontab, lines, rows, limit };
    let shifts = spreader.shifts();

    let Spreader { lines, rows, .. } = &spreader;
    let minutes: Vec<Minutes> = lines.iter().map(Timed::minutes).collect();
    let report = |(line, minutes): (&Timed, &i32)| {
        let Edit { old, new, .. } = edit_of(line, *minutes)?;
        Some(Move { line: line.index + 1, from: old.into(), to: new, minutes: *minutes })
    };
    let stayed = lines.iter().zip(&shifts).filter(|(_, shift)| **shift == 0).map(|(line, _)| line);
    Spread {
        file: spreader.written(&shifts),
        peak_before: days::peak(rows.iter(), |line| minutes[line]),
        peak_after: days::peak(rows.iter(), |line| shifted(minutes[line], shifts[line])),
        moves: lines.iter().zip(&shifts).filter_map(report).collect(),
        still_round: (stayed.filter(|line| line.should_leave_its_minute()))
            .map(|line| line.index + 1)
            .collect(),
    }
}

struct Spreader<'a> {
    crontab: &'a File,
    lines: Vec<Timed<'a>>,
    rows: Rc<[Row]>,
    /// In minutes.
    limit: i32,
}

impl Spreader<'_> {
    /// How far each line moves. See [`reach`] for why a second pass will move none.
    fn shifts(&self) -> Vec<i32> {
        let none = vec![0; self.lines.len()];
        if self.improvement(&none).is_none() {
            return none;
        }
        let mut reaches = vec![Reach::Limit; self.lines.len()];
        for attempt in 0..3 {
            let problem = self.problem(&self.lines, |line| reaches[line]);
            let mut shifts = problem.shifts(&solve::solve(&problem));
            while let Some(further) = self.improvement(&shifts) {
                shifts.iter_mut().zip(further).for_each(|(shift, further)| *shift += further);
            }
            // Seldom, that takes a line too far. First such lines get less room, and then all do.
            let is_too_far = |shift: &i32| shift.abs() > self.limit;
            if !shifts.iter().any(is_too_far) {
                return shifts;
            }
            for (reach, shift) in reaches.iter_mut().zip(&shifts) {
                if attempt > 0 || is_too_far(shift) {
                    *reach = Reach::WholeParts;
                }
            }
        }
        // This happens only if freeing a round minute needs a move beyond the limit.
        none
    }

    /// Further shifts that would help, unless the crontab counts as spread after these. It reads
    /// the text, as a second pass will.
    fn improvement(&self, shifts: &[i32]) -> Option<Vec<i32>> {
        let file = self.written(shifts);
        let text = file.text();
        let lines = timed_lines(&text);
        if lines.iter().any(Timed::should_leave_its_minute) {
            let problem = self.problem(&lines, |_| Reach::Limit);
            if let Some(chosen) = solve::leave_round_minutes(&problem) {
                return Some(problem.shifts(&chosen));
            }
        }
        let problem = self.problem(&lines, |_| Reach::OwnPart);
        Some(problem.shifts(&solve::lower_the_peak(&problem)?))
    }

    fn problem(&self, lines: &[Timed], reach: impl Fn(usize) -> Reach) -> Problem {
        let rules = lines.iter().enumerate().map(|(index, line)| {
            let reach = if line.is_kept { Reach::Nowhere } else { reach(index) };
            let minutes = line.minutes();
            let shifts = reach.shifts(minutes.trailing_zeros() as i32, self.limit);
            problem::Line { cron: &line.cron, minutes, shifts }
        });
        Problem::new(&rules.collect::<Vec<_>>(), self.rows.clone())
    }

    fn written(&self, shifts: &[i32]) -> File {
        let edits: BTreeMap<usize, Edit> = (self.lines.iter().zip(shifts))
            .filter_map(|(line, shift)| Some((line.index, edit_of(line, *shift)?)))
            .collect();
        File { name: self.crontab.name.clone(), bytes: edit::apply(self.crontab, &edits) }
    }
}

fn edit_of<'a>(line: &Timed<'a>, shift: i32) -> Option<Edit<'a>> {
    let new = (shift != 0).then(|| edit::first_field(&line.job, shifted(line.minutes(), shift)))?;
    Some(Edit { indent: line.job.indent, old: line.job.fields[0], new })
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
                // In another scheduler's line, the first field may be no minute. Nor may
                // `@daily mon` be spelt out, since it would then look like such a line.
                let is_cron = !job.rest.is_empty()
                    && !dialect::is_field(line::split_word(job.rest).0)
                    && dialect::of(&job, false).is_none();
                if let Some(cron) = cron.filter(|cron| is_cron && !cron.is_hashed()) {
                    lines.push(Timed { index, job, cron, is_kept });
                }
            }
            Line::Blank | Line::Variable { .. } | Line::Unknown => {}
        }
    }
    lines
}
