//! The checkers. They call none of offpeak's rules, and believe the world's record over the store.

mod attempts;
mod cards;
mod chains;
mod limits;
mod orphans;
mod owed;
mod progress;
mod queue;
mod quotas;
mod slots;
mod turns;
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

const CHECKS: &[(&str, Check)] = &[
    ("attempts", attempts::none_twice),
    ("attempts", attempts::none_again_in_another_zone),
    ("attempts", attempts::none_early),
    ("attempts", attempts::none_too_late),
    ("attempts", attempts::none_after_success),
    ("attempts", attempts::none_in_a_pause),
    ("attempts", attempts::none_on_a_skip_date),
    ("slots", slots::all_accounted_for),
    ("slots", slots::none_invented),
    ("slots", slots::history_agrees),
    ("queue", queue::each_starts_as_asked),
    ("queue", queue::in_order),
    ("queue", queue::none_lost_or_added_twice),
    ("limits", limits::no_overlap),
    ("limits", limits::no_pool_exceeded),
    ("quotas", quotas::none_exceeded),
    ("quotas", quotas::holds_are_obeyed),
    ("quotas", quotas::priority_is_served),
    ("orphans", orphans::none_ended_early),
    ("orphans", orphans::none_recorded_as_ended_alive),
    ("cards", cards::none_early),
    ("cards", cards::dates_and_pins_stand),
    ("cards", cards::none_twice_or_lost),
    ("chains", chains::each_run_has_its_leaders),
    ("chains", chains::no_success_counts_twice),
    ("chains", chains::successes_are_followed),
    ("chains", chains::joins_are_not_lost),
    ("owed", owed::none_ends_in_silence),
    ("owed", owed::each_wait_is_true),
    ("owed", owed::a_hold_costs_no_run),
    ("owed", owed::retries_keep_their_slots),
    ("turns", turns::none_gives_way_out_of_turn),
    ("turns", turns::none_loses_twice_while_another_wins),
    ("turns", turns::no_room_is_wasted),
    ("waits", waits::none_past_its_limit),
    ("progress", progress::on_time_in_lulls),
    ("progress", progress::nothing_left_owed),
    ("progress", progress::calm_slots_start),
    ("progress", progress::cards_go_out),
];

pub fn judge(record: &Record, remains: &Remains) -> Vec<Breach> {
    let breach = |(checker, check): (_, Check)| {
        check(record, remains).err().map(|message| Breach { checker, message })
    };
    CHECKS.iter().copied().filter_map(breach).collect()
}

fn require(holds: bool, message: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(message()) }
}

fn named(start: &Start) -> String {
    let run = &start.run;
    format!("{} (run {}, slot {}, attempt {})", run.job, run.id, run.slot, run.attempt)
}
