//! New times for the jobs of several sources together, for a person to type into each app.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use offpeak_core::model::schedule::{Schedule, Timing};
use offpeak_core::model::zone::Zone;
use serde::Serialize;

use super::days::{self, Row};
use super::hours::{Hours, StartMinutes};
use super::minutes::{Minutes, room_in_hour, shifted};
use super::problem::{Line, Order};
use super::rewrite::with_minutes;
use super::search::Search;
use super::timed_lines;
use crate::file::{File, Format};
use crate::finding::Place;
use crate::source::{Entry, Source, State};
use crate::written::{Notation, Written};

pub struct Table {
    /// In the order of the sources.
    pub changes: Vec<Change>,
    /// The most starts in one minute of the coming year.
    pub peak_before: u32,
    pub peak_after: u32,
    /// The jobs that should have left a round minute and could not.
    pub still_round: Vec<String>,
    /// The sources as they are once every change is made.
    pub after: Vec<Source>,
}

#[derive(Debug, Serialize)]
pub struct Change {
    pub name: String,
    /// The whole schedule, in the app's own notation and zone.
    pub from: String,
    pub to: String,
    /// Later if positive.
    pub minutes: i32,
    pub format: Format,
    pub id: Option<String>,
    #[serde(flatten)]
    pub place: Place,
}

/// One schedule of a job, whose minutes are known.
struct Timed {
    /// The indexes of its source and its entry.
    job: (usize, usize),
    written: Written,
    timings: Vec<Timing>,
    minutes: StartMinutes,
    can_move: bool,
    order: Option<Order>,
}

impl Timed {
    fn line(&self, shift: i32) -> Line {
        let room =
            if self.can_move { room_in_hour(shifted(self.minutes.own, shift)) } else { 0..=0 };
        Line { minutes: shifted(self.minutes.on_host, shift), room, order: self.order }
    }
}

/// `files` has the file of each source, and `zone` is the host's. The jobs of apps and crontabs
/// move. Launch agents, timers and single times stay, and the others keep clear of them.
pub fn table(
    sources: &[Source],
    files: &[File],
    max_shift: Duration,
    (now, zone): (Timestamp, &Zone),
) -> Table {
    let hours = Hours::from(now, zone);
    let all = timed(sources, files, &hours, zone);
    let jobs: Vec<(&[Timing], Minutes)> =
        all.iter().map(|timed| (&timed.timings[..], timed.minutes.on_host)).collect();
    let rows: Rc<[Row]> = hours.rows(&jobs).into();
    let after = |shifts: &[i32]| -> Vec<Line> {
        all.iter().zip(shifts).map(|(timed, shift)| timed.line(*shift)).collect()
    };
    let before = after(&vec![0; all.len()]);
    let shifts = Search { lines: &before, rows: rows.clone(), max_shift, after: &after }.shifts();

    let peak = |lines: &[Line]| days::peak(rows.iter(), |job| lines[job].minutes);
    let mut table = Table {
        changes: Vec::new(),
        peak_before: peak(&before),
        peak_after: peak(&after(&shifts)),
        still_round: Vec::new(),
        after: sources.into(),
    };
    for ((timed, line), shift) in all.iter().zip(&before).zip(shifts) {
        let source = &mut table.after[timed.job.0];
        let entry = &mut source.entries[timed.job.1];
        let moved = with_minutes(&timed.written, shifted(timed.minutes.own, shift));
        let Some(moved) = moved.filter(|_| shift != 0) else {
            table
                .still_round
                .extend(line.should_leave_its_minute().then(|| entry.name.to_string()));
            continue;
        };
        for (old, new) in timed.written.schedules.iter().zip(moved.schedules) {
            let own = entry.schedules.iter_mut().find(|schedule| *schedule == old);
            own.into_iter().for_each(|own| *own = new.clone());
        }
        table.changes.push(Change {
            name: entry.name.to_string(),
            from: timed.written.text.clone(),
            to: moved.text,
            minutes: shift,
            format: source.format,
            id: entry.id.clone(),
            place: entry.place.clone(),
        });
    }
    table
}

fn timed(sources: &[Source], files: &[File], hours: &Hours, host_zone: &Zone) -> Vec<Timed> {
    let mut all = Vec::new();
    // Jobs keep their order only among those of one scheduler and zone.
    let mut groups: HashMap<(Format, String), usize> = HashMap::new();
    for (index, (source, file)) in sources.iter().zip(files).enumerate() {
        let lines = if source.format.is_crontab() { crontab_lines(file) } else { HashMap::new() };
        let entries = source.entries.iter().enumerate();
        for (number, entry) in entries.filter(|(_, entry)| entry.state != State::Disabled) {
            let line = entry.place.line.and_then(|line| lines.get(&line));
            for written in written(entry, line) {
                let zone = entry.zone.as_ref().unwrap_or(host_zone);
                let bind = |it: &Schedule| Timing::new(it.clone(), &entry.name, None, zone.clone());
                let timings: Vec<Timing> = written.schedules.iter().map(bind).collect();
                let found =
                    timings.iter().find_map(|timing| Some((timing, hours.minutes(timing)?)));
                let Some((timing, minutes)) = found else { continue };
                let is_set = source.format.tells_minutes(entry, timing.schedule());
                if !is_set && !hours.starts_every_minute(timing) {
                    continue;
                }
                let can_be_written = is_set && with_minutes(&written, minutes.own).is_some();
                let has_order =
                    can_be_written && timing.schedule().is_fixed() && minutes.own.is_power_of_two();
                let order = has_order.then(|| {
                    let next = groups.len();
                    let group =
                        *groups.entry((source.format, timing.zone().name().into())).or_insert(next);
                    // One hour of a zone may lie in two of the host's.
                    let group = 2 * group + usize::from(minutes.on_host < minutes.own);
                    Order { group, hours: hours.of_the_day(timing) }
                });
                let can_move = can_be_written && !line.is_some_and(|line| line.is_kept);
                all.push(Timed {
                    job: (index, number),
                    written,
                    timings,
                    minutes,
                    can_move,
                    order,
                });
            }
        }
    }
    all
}

struct CrontabLine {
    fields: String,
    is_kept: bool,
}

/// The lines that `spread` can read, by their numbers.
fn crontab_lines(file: &File) -> HashMap<usize, CrontabLine> {
    let text = file.text();
    let lines = timed_lines(&text).into_iter().map(|line| {
        (line.index + 1, CrontabLine { fields: line.job.fields.join(" "), is_kept: line.is_kept })
    });
    lines.collect()
}

fn written(entry: &Entry, line: Option<&CrontabLine>) -> Vec<Written> {
    let unmoved = |schedule: &Schedule| Written {
        text: String::new(),
        notation: Notation::Other,
        schedules: vec![schedule.clone()],
    };
    match line {
        Some(CrontabLine { fields, .. }) => {
            let schedules = entry.schedules.clone();
            vec![Written { text: fields.clone(), notation: Notation::Cron, schedules }]
        }
        // The schedules of one rule that does not move may each have a minute of their own.
        None if entry.written.iter().any(|it| it.notation != Notation::Other) => {
            entry.written.clone()
        }
        None => entry.schedules.iter().map(unmoved).collect(),
    }
}
