use offpeak_core::model::job::Job;

use crate::laptop::*;

fn seats<const N: usize>(size: u32, jobs: [(&str, &str); N]) -> [Job; N] {
    jobs.map(|(name, schedule)| pooled(job(name, schedule), size))
}

#[test]
fn seats_go_in_order_of_arrival_to_standalone_and_scheduled_runs_alike() {
    let jobs = seats(1, [("z", "08:00"), ("y", ""), ("x", "08:02"), ("late", "")]);
    let laptop = Laptop::new("01 07:00", jobs);
    ["z", "y", "x"].into_iter().for_each(|job| laptop.cue(job, "5m", 0));
    laptop.until("01 08:01");
    laptop.run("y");
    laptop.until("01 08:04:59.999");
    laptop.run("late");
    laptop.until("01 09:00");
    assert_eq!(laptop.all_starts(), ["z 01 08:00", "y 01 08:05", "x 01 08:10", "late 01 08:15"]);
}

#[test]
fn seats_that_are_freed_together_are_all_taken_at_once() {
    let jobs = seats(2, [("a", "08:00"), ("b", "08:00"), ("c", "08:01"), ("d", "08:02")]);
    let laptop = Laptop::new("01 07:00", jobs);
    ["a", "b", "c", "d"].into_iter().for_each(|job| laptop.cue(job, "5m30s", 0));
    laptop.until("01 09:00");
    assert_eq!(laptop.all_starts()[2..], ["c 01 08:05:30", "d 01 08:05:30"]);
}

#[test]
fn a_timeout_begins_when_the_job_does_and_not_in_the_queue() {
    let [first, second] = seats(1, [("a", "08:00"), ("b", "08:01")]);
    let laptop = Laptop::new("01 07:00", [first, Job { timeout: Some(length("5m")), ..second }]);
    laptop.cue("a", "10m", 0);
    laptop.cue("b", "4m", 0);
    laptop.until("01 09:00");
    assert_eq!(laptop.rows("b"), ["01 08:01 succeeded"]);
}

#[test]
fn a_dead_waiter_blocks_nobody() {
    let laptop = Laptop::new("01 08:00", seats(1, [("a", ""), ("dead", ""), ("b", "")]));
    laptop.cue("a", "5m30s", 0);
    laptop.run("a");
    let dead = laptop.run("dead");
    laptop.run("b");
    laptop.until("01 08:05:29");
    laptop.kill(&dead);
    laptop.until("01 09:00");
    assert_eq!(laptop.starts("b"), ["01 08:05:30"]);
    assert_eq!(laptop.rows("dead"), ["01 08:00 interrupted crash"]);
}

#[test]
fn a_newer_slot_takes_over_the_place_of_the_one_it_supersedes() {
    let laptop =
        Laptop::new("01 07:59", seats(1, [("a", "08:00"), ("b", "08:01 + 08:10"), ("c", "08:05")]));
    laptop.cue("a", "20m", 0);
    laptop.cue("b", "1m", 0);
    laptop.until("01 09:00");
    assert_eq!(laptop.all_starts(), ["a 01 08:00", "b 01 08:20", "c 01 08:21"]);
    assert_eq!(laptop.rows("b"), ["01 08:01 missed pool", "01 08:10 succeeded"]);
}

#[test]
fn a_wait_for_a_seat_ends_at_its_limit_or_after_half_an_hour_with_no_schedule() {
    let [long, limited, called] = seats(1, [("a", "08:00"), ("b", "08:01"), ("c", "")]);
    let limited = Job { queue_limit: Some(length("90s")), ..limited };
    let laptop = Laptop::new("01 07:00", [long, limited, called]);
    laptop.cue("a", "2h", 0);
    laptop.until("01 08:10");
    laptop.run("c");
    laptop.until("01 12:00");
    assert_eq!(
        [laptop.rows("b"), laptop.rows("c")],
        [["01 08:01 failed pool"], ["01 08:10 failed pool"]]
    );
    let ends = ["b", "c"].map(|job| laptop.runs(job)[0].ended_at.unwrap());
    assert_eq!(ends, ["01 08:02:30", "01 08:40"].map(at));
}

#[test]
fn the_network_is_confirmed_after_a_long_queue_and_an_outage_holds_no_seat() {
    let [first, needy, last] = seats(1, [("a", "08:00"), ("b", "08:01"), ("c", "08:02")]);
    let laptop = Laptop::new("01 07:00", [first, online(needy), last]);
    laptop.cue("a", "10m", 0);
    laptop.until("01 08:05");
    laptop.set_online(false);
    laptop.until("01 08:20");
    laptop.set_online(true);
    laptop.until("01 09:00");
    assert_eq!(laptop.all_starts(), ["a 01 08:00", "c 01 08:10", "b 01 08:20"]);
}

#[test]
fn the_line_keeps_its_order_through_a_sleep_and_a_restart_of_the_daemon() {
    let jobs = seats(1, [("z", "08:00"), ("y", "08:01"), ("x", "08:02")]);
    let laptop = Laptop::new("01 07:00", jobs).watchful();
    ["z", "y"].into_iter().for_each(|job| laptop.cue(job, "5m", 0));
    laptop.until("01 08:03");
    laptop.sleep_until("01 09:03");
    laptop.until("01 09:04");
    laptop.restart_daemon();
    laptop.until("01 10:00");
    assert_eq!(laptop.all_starts(), ["z 01 08:00", "y 01 09:05", "x 01 09:10"]);
}
