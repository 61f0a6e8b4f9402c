//! Retries, and runs that follow another job's.

use offpeak_core::model::job::Job;

use crate::laptop::*;

fn chain(leader: Job) -> [Job; 2] {
    [follower("next", leader.name.as_str()), leader]
}

#[test]
fn the_delay_doubles_up_to_an_hour_and_the_retries_run_out() {
    let stubborn = Job { retries: 4, retry_delay: length("20m"), ..job("a", "08:00") };
    let laptop = Laptop::new("01 07:00", [stubborn]);
    [1, 75, 1, 1, 1, 1].into_iter().for_each(|code| laptop.cue("a", "0s", code));
    laptop.until("01 23:00");
    assert_eq!(laptop.starts("a"), ["01 08:00", "01 08:20", "01 09:00", "01 10:00", "01 11:00"]);
}

#[test]
fn a_wait_that_runs_out_is_tried_again_with_a_whole_new_limit() {
    let laptop = Laptop::new("01 07:00", [Job { retries: 1, ..online(job("a", "08:00")) }]);
    laptop.set_online(false);
    laptop.until("01 09:00");
    laptop.set_online(true);
    laptop.until("01 10:00");
    assert_eq!(laptop.rows("a"), ["01 08:00 failed network", "01 08:00 succeeded"]);
}

#[test]
fn a_retry_outlives_a_power_cut() {
    let laptop = Laptop::new("01 07:00", [Job { retries: 1, ..job("a", "08:00") }]);
    laptop.cue("a", "0s", 1);
    laptop.until("01 08:00:30");
    laptop.off_until("01 12:00");
    assert_eq!(laptop.starts("a"), ["01 08:00", "01 12:00"]);
}

#[test]
fn a_newer_slot_takes_the_place_of_a_retry() {
    let slow = Job { retries: 1, retry_delay: length("90m"), ..job("a", "0 * * * *") };
    let laptop = Laptop::new("01 07:30", [slow]);
    laptop.cue("a", "0s", 1);
    laptop.until("01 09:59");
    assert_eq!(laptop.starts("a"), ["01 08:00", "01 09:00"]);
}

#[test]
fn a_standalone_run_sees_its_own_retries_through() {
    let laptop = Laptop::new("01 08:00", [Job { retries: 2, ..job("a", "") }]);
    laptop.kill(&laptop.daemon().unwrap());
    laptop.cue("a", "0s", 1);
    laptop.run("a");
    laptop.until("01 09:00");
    assert_eq!(laptop.starts("a"), ["01 08:00", "01 08:01"]);
}

#[test]
fn a_follower_runs_at_once_after_each_success_and_after_no_failure() {
    let laptop = Laptop::new("01 07:00", chain(job("a", "08:00")));
    laptop.cue("a", "10m", 0);
    laptop.cue("a", "10m", 1);
    laptop.until("03 12:00");
    assert_eq!(laptop.starts("next"), ["01 08:10", "03 08:00"]);
}

#[test]
fn a_slow_follower_takes_every_success_in_order() {
    let laptop = Laptop::new("01 07:59", chain(job("a", "08:00 + 08:01 + 08:02 + 08:03")));
    (0..4).for_each(|_| laptop.cue("next", "10m", 0));
    laptop.until("01 12:00");
    let started: Vec<_> = laptop.runs("next").iter().map(|run| run.started_at.unwrap()).collect();
    assert_eq!(started, ["01 08:00", "01 08:10", "01 08:20", "01 08:30"].map(at));
}

#[test]
fn a_success_with_no_daemon_is_followed_when_one_starts() {
    let laptop = Laptop::new("01 08:00", chain(job("a", "")));
    laptop.kill(&laptop.daemon().unwrap());
    laptop.run("a");
    laptop.off_until("01 12:00");
    assert_eq!(laptop.starts("next"), ["01 12:00"]);
}

#[test]
fn an_interrupted_run_that_verify_finds_done_is_followed() {
    let laptop = Laptop::new("01 07:00", chain(Job { verify: check(), ..job("a", "08:00") }));
    laptop.cue("a", "10m", 0);
    laptop.until("01 08:05");
    laptop.off_until("01 09:00");
    laptop.until("02 12:00");
    assert_eq!(laptop.rows("next"), ["01 08:00 succeeded", "02 08:00 succeeded"]);
}

#[test]
fn with_no_daemon_a_call_takes_over_the_run_that_follows() {
    let laptop = Laptop::new("01 08:00", chain(job("a", "")));
    laptop.kill(&laptop.daemon().unwrap());
    laptop.run("a");
    laptop.until("01 08:10");
    laptop.run("next");
    laptop.off_until("01 12:00");
    assert_eq!(laptop.starts("next"), ["01 08:10"]);
    assert_eq!(laptop.rows("next"), ["01 08:00 succeeded"]);
}
