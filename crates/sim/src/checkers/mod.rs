//! The checkers. They call none of offpeak's rules, and believe the world's record over the store.

mod attempts;
mod cards;
mod limits;
mod progress;
mod slots;
mod waits;

use crate::record::{Record, Remains, Start};

#[derive(Debug)]
pub struct Breach {
    pub checker: &'static str,
    pub message: String,
}

/// The first breach that a check finds.
type Verdict = Result<(), String>;
type Check = fn(&Record, &Remains) -> Verdict;

const CHECKS: [(&str, Check); 16] = [
    ("attempts", attempts::none_twice),
    ("attempts", attempts::none_early),
    ("attempts", attempts::none_too_late),
    ("attempts", attempts::none_after_success),
    ("slots", slots::all_accounted_for),
    ("slots", slots::none_invented),
    ("slots", slots::history_agrees),
    ("limits", limits::no_overlap),
    ("limits", limits::no_pool_exceeded),
    ("limits", limits::no_quota_exceeded),
    ("cards", cards::none_twice_or_lost),
    ("waits", waits::none_past_its_limit),
    ("progress", progress::on_time_in_lulls),
    ("progress", progress::nothing_left_owed),
    ("progress", progress::successes_are_followed),
    ("progress", progress::cards_go_out),
];

pub fn judge(record: &Record, remains: &Remains) -> Vec<Breach> {
    let breach = |(checker, check): (_, Check)| {
        check(record, remains).err().map(|message| Breach { checker, message })
    };
    CHECKS.into_iter().filter_map(breach).collect()
}

fn require(holds: bool, message: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(message()) }
}

fn named(start: &Start) -> String {
    let run = &start.run;
    format!("{} (run {}, slot {}, attempt {})", run.job, run.id, run.slot, run.attempt)
}
