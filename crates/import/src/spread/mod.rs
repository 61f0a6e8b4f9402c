//! Moving the start minutes of a crontab or of apps' jobs, for the lowest peak with the smallest moves.

mod days;
mod edit;
mod exact;
mod grid;
mod hours;
mod minutes;
mod problem;
mod reach;
mod repair;
mod rewrite;
mod search;
mod shorten;
mod solve;
mod table;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use offpeak_core::model::schedule::Cron;
use offpeak_core::model::text::fold;
use serde::Serialize;

use self::days::Row;
use self::edit::Edit;
use self::minutes::{Minutes, room_in_hour, shifted};
use self::problem::Order;
use self::search::Search;
pub use self::table::{Change, Table, table};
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

    fn rules(&self) -> problem::Line {
        let (cron, minutes) = (&self.cron, self.minutes());
        let hours = cron.hours().iter().map(|hour| 1 << hour).sum();
        let has_order = !cron.is_wildcard() && cron.minutes().len() == 1;
        let room = if self.is_kept { 0..=0 } else { room_in_hour(minutes) };
        problem::Line { minutes, room, order: has_order.then_some(Order { group: 0, hours }) }
    }
}

/// Spreads a crontab. Lines that cannot be read stay as they are.
pub fn spread(crontab: &File, max_shift: Duration) -> Spread {
    let text = crontab.text();
    let lines = timed_lines(&text);
    let rules: Vec<problem::Line> = lines.iter().map(Timed::rules).collect();
    let rows: Rc<[Row]> =
        days::rows(&lines.iter().map(|line| &line.cron).collect::<Vec<_>>()).into();
    let written = |shifts: &[i32]| {
        let edits: BTreeMap<usize, Edit> = (lines.iter().zip(shifts))
            .filter_map(|(line, shift)| Some((line.index, edit_of(line, *shift)?)))
            .collect();
        File { name: crontab.name.clone(), bytes: edit::apply(crontab, &edits) }
    };
    let after =
        |shifts: &[i32]| timed_lines(&written(shifts).text()).iter().map(Timed::rules).collect();
    let shifts = Search { lines: &rules, rows: rows.clone(), max_shift, after: &after }.shifts();

    let report = |(line, minutes): (&Timed, &i32)| {
        let Edit { old, new, .. } = edit_of(line, *minutes)?;
        Some(Move { line: line.index + 1, from: old.into(), to: new, minutes: *minutes })
    };
    let is_still_round =
        |line: &usize| shifts[*line] == 0 && rules[*line].should_leave_its_minute();
    Spread {
        file: written(&shifts),
        peak_before: days::peak(rows.iter(), |line| rules[line].minutes),
        peak_after: days::peak(rows.iter(), |line| shifted(rules[line].minutes, shifts[line])),
        moves: lines.iter().zip(&shifts).filter_map(report).collect(),
        still_round: (0..lines.len())
            .filter(is_still_round)
            .map(|line| lines[line].index + 1)
            .collect(),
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
