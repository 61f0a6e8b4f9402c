use offpeak_core::model::job::{CatchUp, Job, Overlap};
use offpeak_core::model::period::Unit;
use offpeak_core::model::run::Outcome;

use crate::laptop::*;

fn within(job: Job, limit: &str) -> Job {
    Job { catch_up: CatchUp::Within(length(limit)), ..job }
}

fn never(job: Job) -> Job {
    Job { catch_up: CatchUp::Never, ..job }
}

#[test]
fn catching_up_yesterday_does_not_cancel_today() {
    let daily = Job { once_per: Some(Unit::Day), overlap: Overlap::Queue, ..job("a", "18:00") };
    let laptop = Laptop::new("01 17:00", [daily]);
    laptop.off_until("02 15:22");
    laptop.until("02 23:00");
    assert_eq!(laptop.starts("a"), ["02 15:22", "02 18:00"]);
}

#[test]
fn a_slot_too_old_to_catch_up_is_missed_and_the_next_runs() {
    let laptop = Laptop::new("01 19:00", [within(job("a", "19:30"), "6h")]);
    laptop.sleep_until("02 10:57");
    laptop.until("02 23:00");
    assert_eq!(laptop.rows("a"), ["01 19:30 missed catch_up", "02 19:30 succeeded"]);
}

#[test]
fn a_year_of_missed_minutes_is_one_row_and_one_catch_up() {
    let laptop = Laptop::new("2026-03-01 00:00:30", [job("a", "* * * * *")]);
    laptop.off_until("01 00:00:30");
    assert_eq!(laptop.starts("a"), ["01 00:00:30"]);
    assert_eq!(laptop.rows("a"), ["2026-03-01 00:01 missed superseded", "01 00:00 succeeded"]);
    assert_eq!(laptop.runs("a")[0].slots, 365 * 24 * 60 - 1);
}

#[test]
fn a_few_missed_slots_have_a_row_each() {
    let laptop = Laptop::new("01 07:00", [job("a", "08:00 + 20:00")]);
    laptop.off_until("02 09:00");
    let missed = ["01 08:00 missed superseded", "01 20:00 missed superseded"];
    assert_eq!(laptop.rows("a"), [missed[0], missed[1], "02 08:00 succeeded"]);
}

#[test]
fn with_catch_up_off_a_slot_has_one_minute() {
    let laptop = Laptop::new("01 07:00", [never(job("a", "08:00"))]);
    laptop.off_until("01 08:01");
    laptop.off_until("02 08:01:01");
    assert_eq!(laptop.rows("a"), ["01 08:00 succeeded", "02 08:00 missed catch_up"]);
}

#[test]
fn catch_ups_start_in_slot_order_and_apart() {
    let laptop = Laptop::new("01 00:00", [job("a", "03:00"), job("b", "01:00"), job("c", "02:00")]);
    laptop.sleep_until("01 07:00");
    laptop.until("01 08:00");
    assert_eq!(laptop.all_starts(), ["b 01 07:00:30", "c 01 07:00:35", "a 01 07:00:40"]);
}

#[test]
fn catch_ups_that_gathered_behind_the_network_still_start_in_order_and_apart() {
    let jobs = [job("a", "03:00"), job("b", "01:00"), job("c", "02:00")].map(online);
    let laptop = Laptop::new("01 00:00", jobs);
    laptop.sleep_until("01 07:00");
    laptop.set_online(false);
    laptop.until("01 07:10");
    laptop.set_online(true);
    laptop.until("01 08:00");
    assert_eq!(laptop.all_starts(), ["b 01 07:10", "c 01 07:10:05", "a 01 07:10:10"]);
}

#[test]
fn a_slot_that_is_on_time_does_not_queue_behind_catch_ups() {
    let jobs = [job("a", "01:00"), job("b", "02:00"), job("c", "07:00:02")];
    let laptop = Laptop::new("01 00:00", jobs);
    laptop.off_until("01 07:00");
    laptop.until("01 08:00");
    assert_eq!(laptop.all_starts(), ["a 01 07:00", "c 01 07:00:02", "b 01 07:00:05"]);
}

#[test]
fn a_slot_that_only_a_catch_up_blocks_waits_for_it() {
    let laptop = Laptop::new("01 07:00", [job("a", "08:00")]);
    laptop.cue("a", "20m", 0);
    laptop.off_until("02 07:50");
    laptop.until("02 12:00");
    assert_eq!(laptop.starts("a"), ["02 07:50", "02 08:10"]);
}

#[test]
fn a_run_that_was_waiting_is_held_to_catch_up_after_each_absence() {
    let laptop = Laptop::new("01 07:00", [online(within(job("a", "08:00"), "6h"))]);
    laptop.set_online(false);
    laptop.until("01 08:05");
    laptop.sleep_until("01 09:00");
    laptop.until("01 09:05");
    laptop.off_until("01 20:00");
    laptop.set_online(true);
    laptop.until("01 21:00");
    assert_eq!(laptop.rows("a"), ["01 08:00 missed catch_up"]);
}

#[test]
fn a_run_that_quiet_hours_held_back_is_held_to_catch_up_from_their_end() {
    let laptop = Laptop::new("01 00:00", [quiet(within(job("a", "02:00"), "1h"), "01:00-07:00")]);
    laptop.until("01 03:00");
    laptop.sleep_until("01 07:30");
    laptop.until("02 03:00");
    laptop.sleep_until("02 20:00");
    laptop.until("02 21:00");
    assert_eq!(laptop.rows("a"), ["01 02:00 succeeded", "02 02:00 missed catch_up"]);
}

#[test]
fn waiting_for_a_turn_after_quiet_hours_is_not_lateness() {
    let job = |number| quiet(never(job(&format!("j{number}"), "02:00")), "01:00-07:00");
    let laptop = Laptop::new("01 00:00", (0..20).map(job).collect::<Vec<_>>());
    laptop.until("01 08:00");
    let history = laptop.history().unwrap();
    assert_eq!(history.iter().filter(|run| run.outcome == Outcome::Succeeded).count(), 20);
    assert_eq!(history.iter().filter_map(|run| run.started_at).max(), Some(at("01 07:01:35")));
}

#[test]
fn a_catch_up_that_was_in_time_is_not_lost_by_waiting_its_turn() {
    let job = |number| within(job(&format!("j{number}"), "08:00"), "10m");
    let laptop = Laptop::new("01 07:00", (0..20).map(job).collect::<Vec<_>>());
    laptop.off_until("01 08:09:30");
    laptop.until("01 09:00");
    assert_eq!(laptop.all_starts().len(), 20);
}
