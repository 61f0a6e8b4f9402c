//! The checkers of a laptop's story. They call none of offpeak's rules.

use std::collections::BTreeSet;
use std::ops::Range;

use jiff::Timestamp;
use offpeak_core::model::duration::{HOUR, MINUTE};
use offpeak_core::model::power::{PowerNeed, PowerSource};
use offpeak_core::model::run::{Outcome, Run};

use super::PUNCTUAL;
use super::record::{Record, Start};
use crate::Breach;

type Fault = fn(&Start) -> bool;

/// What no start may be.
const FAULTS: [(&str, &str, Fault); 5] = [
    ("dark_wakes", "began in a dark wake on battery", |start| {
        start.dark_for.is_some_and(|it| it < 5 * MINUTE) && start.source == PowerSource::Battery
    }),
    ("dark_wakes", "began in a dark wake, and did not hold it", |start| {
        start.dark_for.is_some() && start.source == PowerSource::Mains && !start.is_held
    }),
    ("dark_wakes", "was frozen by a sleep that it could have prevented", |start| start.was_frozen),
    ("power", "needs mains power, and began on battery", |start| {
        start.needs == PowerNeed::Ac && start.source == PowerSource::Battery
    }),
    ("wakeups", "has `wake`, and did not keep the machine awake", |start| {
        start.wakes && !start.is_held
    }),
];

pub fn judge(record: &Record, history: &[Run], calm_from: Timestamp) -> Vec<Breach> {
    let of_starts = FAULTS.map(|(checker, fault, is_at_fault)| {
        let start = record.starts.iter().find(|start| is_at_fault(start));
        (checker, start.map(|it| format!("{} {fault} at {}", named(&it.run), it.at)))
    });
    let others = [
        ("attempts", twice(record)),
        ("wakeups", late(record, history)),
        ("wakeups", awake_for_nothing(record)),
        ("progress", left_waiting(history, calm_from)),
    ];
    let breach = |(checker, message): (_, Option<_>)| Some(Breach { checker, message: message? });
    of_starts.into_iter().chain(others).filter_map(breach).collect()
}

fn named(run: &Run) -> String {
    format!("{} (run {}, slot {})", run.job, run.id, run.slot)
}

fn twice(record: &Record) -> Option<String> {
    let mut seen = BTreeSet::new();
    let again = record.starts.iter().find(|start| !seen.insert(start.run.id))?;
    Some(format!("{} began twice", named(&again.run)))
}

/// On mains power the machine is woken, and the job with no gates starts within a minute.
fn late(record: &Record, history: &[Run]) -> Option<String> {
    let is_late = |run: &&Run| {
        let around = run.due - MINUTE..run.due + MINUTE;
        let meets = |span: &Range<Timestamp>| span.start < around.end && around.start < span.end;
        // A person may close the lid at any moment, and `settle` then begins again.
        let was_just_closed = record.sleeps.iter().any(|sleep| around.contains(&sleep.start));
        let is_excused = record.on_battery.iter().any(meets) || was_just_closed;
        !is_excused && !run.started_at.is_some_and(|at| (run.due..around.end).contains(&at))
    };
    let slots =
        history.iter().filter(|run| run.job.as_str() == PUNCTUAL && run.origin.is_scheduled());
    slots.filter(is_late).map(|run| format!("{} did not start on time", named(run))).next()
}

/// With nothing to run, a closed machine sleeps about as soon as it would without offpeak.
fn awake_for_nothing(record: &Record) -> Option<String> {
    let (at, idle) = record.idle_times.iter().find(|(_, idle)| *idle > 4 * MINUTE)?;
    Some(format!("the machine was kept awake for {idle:?} with nothing to run, until {at}"))
}

fn left_waiting(history: &[Run], calm_from: Timestamp) -> Option<String> {
    let is_stuck = |run: &&Run| run.outcome == Outcome::Pending && run.due < calm_from + 12 * HOUR;
    let run = history.iter().find(is_stuck)?;
    Some(format!("{} still {}", named(run), run.detail))
}
