//! The runs of a plan in time order, a day at a time.

use std::collections::BTreeMap;
use std::io::{self, Write};

use jiff::Timestamp;
use offpeak_core::model::cause::Reason;
use offpeak_core::model::duration::rough;
use offpeak_core::model::name::JobName;
use offpeak_core::model::run::Outcome;
use offpeak_core::model::text::counted;

use super::{NAME_COLUMNS, PlanReport, wrapped};
use crate::app::plan::PlannedRun;
use crate::base::output::style;
use crate::base::output::table::{clip, pad, width};

/// A job with more slots than this in a day gets one line for them all.
const MOST_LISTED: usize = 8;
const MOST_ROWS: usize = 150;

struct Row<'a> {
    /// The day that it opens, if it does.
    heading: Option<String>,
    cells: [String; 4],
    note: String,
    paint: fn(String) -> String,
    /// The note at length, for the lines below.
    why: &'a str,
}

impl PlanReport {
    pub(super) fn write_runs(&self, out: &mut dyn Write, all: bool) -> io::Result<()> {
        let (zone, runs) = (&self.plan.input.zone, &self.plan.runs);
        let (mut rows, mut unlisted) = (Vec::new(), runs.len());
        'days: for day in runs.chunk_by(|one, next| zone.date(one.due) == zone.date(next.due)) {
            let mut heading = Some(zone.date(day[0].due).strftime("%a %Y-%m-%d").to_string());
            let mut by_job: BTreeMap<&JobName, Vec<&PlannedRun>> = BTreeMap::new();
            day.iter().for_each(|run| by_job.entry(&run.job).or_default().push(run));
            for run in day {
                let own = &by_job[&run.job];
                let (row, stands_for) = match all || own.len() <= MOST_LISTED {
                    true => (self.row(run), 1),
                    false if std::ptr::eq(own[0], run) => (self.folded(own), own.len()),
                    false => continue,
                };
                if !all && rows.len() == MOST_ROWS {
                    break 'days;
                }
                rows.push(Row { heading: heading.take(), ..row });
                unlisted -= stands_for;
            }
        }
        write_rows(out, &rows)?;
        if unlisted > 0 {
            writeln!(out, "  and {unlisted} more; --all lists them")?;
        }
        writeln!(out)
    }

    /// `07:00`, `07:00:30`, or `07:00+1` on the day after `due`.
    fn time(&self, at: Timestamp, due: Timestamp, to_the_second: bool) -> String {
        let zone = &self.plan.input.zone;
        let civil = zone.civil(at);
        match civil.date().duration_since(zone.date(due)).as_hours() / 24 {
            0 if to_the_second && civil.second() > 0 => civil.strftime("%H:%M:%S").to_string(),
            0 => civil.strftime("%H:%M").to_string(),
            days => format!("{}{days:+}", civil.strftime("%H:%M")),
        }
    }

    /// The first `due`, the first start and the last end. An end is only as exact as `takes`.
    fn cells(&self, runs: &[&PlannedRun]) -> [String; 4] {
        let (due, is_one) = (runs[0].due, runs.len() == 1);
        let started = || runs.iter().flat_map(|run| run.attempts());
        let (start, end) =
            match started().map(|it| it.start).min().zip(started().map(|it| it.end).max()) {
                Some((start, end)) if start < end => {
                    (self.time(start, due, is_one), self.time(end, due, false))
                }
                Some((start, _)) => (self.time(start, due, is_one), String::new()),
                None => ("-".into(), String::new()),
            };
        [self.time(due, due, is_one), start, end, clip(runs[0].job.as_str(), NAME_COLUMNS)]
    }

    fn row<'a>(&self, run: &'a PlannedRun) -> Row<'a> {
        let job = self.plan.input.job(&run.job);
        let row =
            |note, paint, why| Row { heading: None, cells: self.cells(&[run]), note, paint, why };
        if run.outcome != Outcome::Succeeded {
            let verdict = verdict(run.outcome, run.reason);
            let note = match (run.attempts().count(), run.outcome) {
                (0, _) | (1, Outcome::TimedOut) => verdict,
                (starts, _) => format!("{}, then {verdict}", counted(starts, "start")),
            };
            return match run.reason {
                Some(Reason::Done) => row(note, style::faint, ""),
                Some(Reason::Quota | Reason::Overlap | Reason::Paused) => {
                    row(note, style::caution, &run.detail)
                }
                _ => row(note, style::bad, &run.detail),
            };
        }
        if run.is_queued && !run.is_late() {
            return row("queued".into(), style::faint, "");
        }
        if !run.is_late() {
            let follower = job.filter(|job| !job.after.is_empty());
            let note = follower.map(|job| format!("after {}", job.after));
            return row(note.unwrap_or_default(), style::faint, "");
        }
        row(format!("{} late: {}", rough(run.delay()), self.plan.delays(run)), style::caution, "")
    }

    fn folded<'a>(&self, runs: &[&PlannedRun]) -> Row<'a> {
        let count = |is_one: fn(&PlannedRun) -> bool| runs.iter().filter(|run| is_one(run)).count();
        let mut parts = vec![counted(count(|run| run.running.is_some()), "run")];
        let late = count(PlannedRun::is_late);
        parts.extend((late > 0).then(|| format!("{late} late")));
        let mut lost: BTreeMap<(Outcome, Option<Reason>), usize> = BTreeMap::new();
        for run in runs.iter().filter(|run| run.outcome != Outcome::Succeeded) {
            *lost.entry((run.outcome, run.reason)).or_default() += 1;
        }
        let is_well = lost.keys().all(|(_, reason)| *reason == Some(Reason::Done));
        let paint = if is_well { style::accent } else { style::caution };
        let lost = lost.into_iter();
        parts.extend(
            lost.map(|((outcome, reason), count)| format!("{count} {}", verdict(outcome, reason))),
        );
        Row { heading: None, cells: self.cells(runs), note: parts.join(", "), paint, why: "" }
    }
}

pub(super) fn words(word: &str) -> String {
    word.replace('_', " ")
}

fn verdict(outcome: Outcome, reason: Option<Reason>) -> String {
    let why = match reason {
        Some(Reason::Done) => "already done".into(),
        Some(Reason::Superseded | Reason::CatchUp | Reason::Timeout) | None => {
            return words(outcome.as_str());
        }
        Some(reason) => words(reason.as_str()),
    };
    match outcome {
        Outcome::Pending => format!("still waits: {why}"),
        outcome => format!("{outcome}: {why}"),
    }
}

fn write_rows(out: &mut dyn Write, rows: &[Row]) -> io::Result<()> {
    let titles = ["DUE", "START", "END", "JOB"].map(String::from);
    let widths: [usize; 4] = std::array::from_fn(|column| {
        rows.iter().map(|row| width(&row.cells[column])).fold(titles[column].len(), usize::max) + 2
    });
    let line = |cells: &[String; 4]| {
        cells.iter().zip(widths).fold("  ".to_owned(), |line, (cell, wide)| line + &pad(cell, wide))
    };
    let below = " ".repeat(2 + widths[0]);
    let mut last_why = "";
    for (index, Row { heading, cells, note, paint, why }) in rows.iter().enumerate() {
        if let Some(heading) = heading {
            writeln!(out, "{}{}", if index > 0 { "\n" } else { "" }, style::heading(heading))?;
        }
        if index == 0 {
            writeln!(out, "{}", style::heading(line(&titles).trim_end()))?;
        }
        let cells = line(cells);
        let margin = " ".repeat(width(&cells));
        let note = wrapped(note, &margin, &margin);
        for (index, part) in note.lines().map(str::trim).enumerate() {
            let left = pad(if index == 0 { &cells } else { "" }, margin.len());
            match part {
                "" => writeln!(out, "{}", left.trim_end())?,
                part => writeln!(out, "{left}{}", paint(part.into()))?,
            }
        }
        // A reason that has just been given is not given again.
        if !why.is_empty() && std::mem::replace(&mut last_why, why) != *why {
            writeln!(out, "{}", style::faint(wrapped(why, &below, &below).trim_end()))?;
        }
    }
    Ok(())
}
