use offpeak_core::model::job::Job;
use offpeak_core::run::supervisor::Options;

use crate::laptop::*;

#[test]
fn a_timer_set_before_ten_hours_of_sleep_still_rings_on_time() {
    let laptop = Laptop::new("01 09:00", [job("a", "08:00")]).watchful();
    laptop.until("01 20:00");
    laptop.sleep_unannounced(length("10h"));
    laptop.until("02 09:00");
    assert_eq!(laptop.starts("a"), ["02 08:00"]);
}

#[test]
fn a_slot_slept_through_runs_soon_after_a_wake_that_nothing_announces() {
    let laptop = Laptop::new("01 22:00", [job("a", "08:00")]).watchful();
    laptop.until("01 23:00");
    laptop.sleep_unannounced(length("10h"));
    laptop.until("02 10:00");
    assert_eq!(laptop.starts("a"), ["02 09:01:30"]);
}

#[test]
fn a_short_wake_with_the_lid_shut_starts_nothing() {
    let laptop = Laptop::new("01 07:00", [job("a", "08:00")]);
    laptop.sleep_until("01 08:15");
    laptop.run_for(length("22s"));
    laptop.sleep_until("01 09:25");
    laptop.until("01 12:00");
    assert_eq!(laptop.starts("a"), ["01 09:25:30"]);
}

#[test]
fn short_wakes_do_not_add_up_to_a_settled_one() {
    let laptop = Laptop::new("01 07:00", [job("a", "08:00")]);
    for _ in 0..10 {
        laptop.sleep_for(length("1h"));
        laptop.run_for(length("29s"));
    }
    assert!(laptop.starts("a").is_empty());
    laptop.run_for(length("1s"));
    assert_eq!(laptop.starts("a").len(), 1);
}

#[test]
fn sleep_does_not_count_towards_a_timeout() {
    let laptop =
        Laptop::new("01 07:00", [Job { timeout: Some(length("8m")), ..job("a", "08:00") }]);
    laptop.cue("a", "7m", 0);
    laptop.cue("a", "9m", 0);
    for day in ["01", "02"] {
        laptop.until(&format!("{day} 08:00:05"));
        laptop.sleep_for(length("1h"));
    }
    laptop.until("02 12:00");
    assert_eq!(laptop.rows("a"), ["01 08:00 succeeded", "02 08:00 timed_out timeout"]);
    assert_eq!(laptop.runs("a")[1].ended_at, Some(at("02 09:08")));
}

#[test]
fn sleep_does_not_count_towards_the_wait_for_the_network() {
    let laptop = Laptop::new("01 07:00", [online(job("a", "08:00"))]);
    laptop.set_online(false);
    laptop.until("01 08:20");
    laptop.sleep_until("01 12:00");
    laptop.until("01 13:00");
    assert_eq!(laptop.rows("a"), ["01 08:00 failed network"]);
    assert_eq!(laptop.runs("a")[0].ended_at, Some(at("01 12:10")));
}

#[test]
fn a_waiting_run_does_not_start_because_the_network_is_up_in_a_short_wake() {
    let laptop = Laptop::new("01 07:00", [online(job("a", "08:00"))]);
    laptop.set_online(false);
    laptop.until("01 08:05");
    laptop.sleep_until("01 08:30");
    laptop.set_online(true);
    laptop.run_for(length("22s"));
    laptop.sleep_until("01 09:00");
    laptop.set_online(false);
    laptop.until("01 09:02");
    laptop.set_online(true);
    laptop.until("01 10:00");
    assert_eq!(laptop.starts("a"), ["01 09:02"]);
}

#[test]
fn a_standalone_run_settles_when_asked_to() {
    let laptop = Laptop::new("01 08:15", [job("a", "")]);
    laptop.call(&"a".parse().unwrap(), Options { settle: length("30s"), ..Options::default() });
    laptop.run_for(length("22s"));
    laptop.sleep_until("01 09:25");
    laptop.until("01 10:00");
    assert_eq!(laptop.starts("a"), ["01 09:25:38"]);
}

#[test]
fn wherever_a_sleep_cuts_into_a_start_the_job_does_not_begin_in_a_short_wake() {
    for step in 1..30 {
        let laptop = Laptop::new("01 07:59", [job("a", "08:00")]);
        laptop.run_for(length("1s"));
        let mut seen = 0;
        laptop.meddle(move |world, _, _| {
            seen += 1;
            if seen == step {
                world.sleep_for(length("1h"));
            }
            None
        });
        laptop.until("01 09:05");
        let starts = laptop.starts("a");
        let is_settled = starts == ["01 08:00"] || starts == ["01 09:00:30"];
        assert!(is_settled, "step {step}: {starts:?}");
    }
}
