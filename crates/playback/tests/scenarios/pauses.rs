//! Pauses, skip dates and single dates, when the machine is away at the time that matters.

use offpeak_core::model::job::{CatchUp, Job};
use offpeak_core::model::schedule::SkipDates;
use offpeak_core::run::control;

use crate::laptop::*;

fn pause(laptop: &Laptop, until: Option<&str>) {
    let job = "a".parse().unwrap();
    laptop.transact(|txn| Ok(control::pause(txn, Some(&job), until.map(at), None)?)).unwrap();
}

fn stop_daemon(laptop: &Laptop) {
    laptop.terminate(&laptop.daemon().unwrap());
    laptop.run_for(length("10s"));
}

#[test]
fn a_slot_inside_a_pause_is_not_caught_up_after_it() {
    for catch_up in [CatchUp::Always, CatchUp::Never] {
        let laptop = Laptop::new("07 23:30", [Job { catch_up, ..job("a", "23:00") }]);
        pause(&laptop, Some("10 00:00"));
        laptop.sleep_until("10 09:00");
        laptop.until("10 23:30");
        let rows = ["08 23:00 skipped paused", "09 23:00 skipped paused", "10 23:00 succeeded"];
        assert_eq!(laptop.rows("a"), rows);
    }
}

#[test]
fn a_pause_that_was_lifted_or_replaced_still_covers_its_slots() {
    for is_lifted in [true, false] {
        let laptop = Laptop::new("01 07:00", [job("a", "08:00")]);
        stop_daemon(&laptop);
        pause(&laptop, None);
        laptop.until("01 12:00");
        match is_lifted {
            true => drop(laptop.transact(|txn| Ok(control::resume(txn, None)?)).unwrap()),
            false => pause(&laptop, Some("01 12:01")),
        }
        laptop.until("01 13:00");
        laptop.start_daemon();
        laptop.until("02 09:00");
        assert_eq!(laptop.rows("a"), ["01 08:00 skipped paused", "02 08:00 succeeded"]);
    }
}

#[test]
fn a_slot_from_before_a_pause_is_caught_up_once_that_has_ended() {
    let laptop = Laptop::new("01 07:00", [job("a", "08:00")]);
    stop_daemon(&laptop);
    laptop.until("01 09:00");
    pause(&laptop, Some("01 10:00"));
    laptop.off_until("01 12:00");
    assert_eq!(laptop.starts("a"), ["01 12:00"]);
}

#[test]
fn no_catch_up_or_retry_starts_on_a_skip_date() {
    let holiday = || SkipDates::new(["2027-03-02".parse().unwrap()]);
    let weekdays = job("a", "Mon..Fri 21:15").with_skip_dates(holiday());
    let retried = Job { retries: 1, retry_delay: length("6h"), ..job("b", "20:00") };
    let laptop = Laptop::new("01 07:00", [weekdays, retried.with_skip_dates(holiday())]);
    laptop.cue("b", "0s", 1);
    laptop.until("01 21:00");
    laptop.sleep_until("02 09:00");
    laptop.until("03 23:00");
    assert_eq!(laptop.rows("a"), ["01 21:15 skipped skip_date", "03 21:15 succeeded"]);
    assert_eq!(laptop.starts("b"), ["01 20:00", "03 20:00"]);
}

#[test]
fn a_single_date_added_while_the_daemon_is_stopped_is_caught_up_or_missed() {
    for (catch_up, row) in
        [(CatchUp::Always, "01 10:00 succeeded"), (CatchUp::Never, "01 10:00 missed catch_up")]
    {
        let laptop = Laptop::new("01 07:00", []);
        stop_daemon(&laptop);
        laptop.edit([Job { catch_up, ..job("a", "2027-03-01 10:00") }]);
        laptop.off_until("01 12:00");
        laptop.restart_daemon();
        laptop.until("02 12:00");
        assert_eq!(laptop.rows("a"), [row]);
    }
}

#[test]
fn a_single_date_that_had_passed_when_it_was_written_is_missed() {
    let laptop = Laptop::new("01 12:00", []);
    laptop.edit([job("a", "2027-03-01 10:00")]);
    laptop.until("02 12:00");
    assert_eq!(laptop.rows("a"), ["01 10:00 missed catch_up"]);
}

#[test]
fn only_if_is_asked_again_after_a_long_queue() {
    let asking = Job { only_if: check(), ..pooled(job("b", "08:01"), 1) };
    let laptop = Laptop::new("01 07:00", [pooled(job("a", "08:00"), 1), asking]);
    laptop.cue("a", "2h", 0);
    laptop.cue("b only_if", "0s", 0);
    laptop.cue("b only_if", "0s", 1);
    laptop.until("01 12:00");
    assert_eq!(laptop.starts("b only_if"), ["01 08:01", "01 10:00"]);
    assert_eq!(laptop.rows("b"), ["01 08:01 skipped only_if"]);
}
