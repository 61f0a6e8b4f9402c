//! Jobs with several leaders, and calls that take over a follower's run.

use std::cell::Cell;
use std::rc::Rc;

use offpeak_core::model::claims::Claims;
use offpeak_core::model::job::Job;
use offpeak_core::model::period::Unit;
use offpeak_core::model::policy::Policy;
use offpeak_core::model::quota::Rules;
use offpeak_core::model::run::Outcome;

use crate::laptop::*;

fn join() -> [Job; 3] {
    [job("a", "08:00"), job("b", "09:00"), follower("both", "a + b")]
}

#[test]
fn a_join_runs_after_its_last_leader_and_not_on_a_day_when_one_fails() {
    let laptop = Laptop::new("01 07:00", join());
    laptop.cue("a", "2h", 0);
    [0, 1].into_iter().for_each(|code| laptop.cue("b", "0s", code));
    laptop.until("03 12:00");
    assert_eq!(laptop.starts("both"), ["01 10:00", "03 09:00"]);
    assert_eq!(laptop.rows("both"), ["01 08:00 succeeded", "03 09:00 succeeded"]);
}

#[test]
fn a_success_counts_across_a_power_cut_and_outlasts_its_row() {
    let policy = Policy { keep: length("1d"), ..Policy::default() };
    let jobs = [job("a", "2027-03-01 08:00"), job("b", "*-*-20 09:00"), follower("both", "a + b")];
    let laptop = Laptop::with_policy("01 07:00", policy, jobs);
    laptop.until("01 08:30");
    laptop.off_until("01 12:00");
    laptop.until("21 00:00");
    assert_eq!(laptop.starts("both"), ["20 09:00"]);
}

#[test]
fn a_diamond_runs_its_join_once() {
    let jobs =
        [job("a", "08:00"), follower("x", "a"), follower("y", "a"), follower("z", "a + x + y")];
    let laptop = Laptop::new("01 07:00", jobs);
    laptop.cue("y", "10m", 0);
    laptop.until("02 12:00");
    assert_eq!(laptop.starts("z"), ["01 08:10", "02 08:00"]);
}

#[test]
fn a_run_by_hand_makes_a_join_wait_for_every_leader_again_unless_it_fails() {
    for (code, expected) in [(0, &["01 08:30"][..]), (1, &["01 08:30", "01 09:00"])] {
        let laptop = Laptop::new("01 07:00", join());
        laptop.until("01 08:30");
        laptop.cue("both", "1m", code);
        laptop.run("both");
        laptop.until("01 12:00");
        assert_eq!(laptop.starts("both"), expected);
    }
}

#[test]
fn an_edit_keeps_the_successes_of_the_leaders_that_stay() {
    for (leaders, start) in [("a + b + c", "01 10:00"), ("a", "01 08:30"), ("b + c", "01 10:00")] {
        let laptop = Laptop::new("01 07:00", join());
        laptop.until("01 08:30");
        let [a, b, _] = join();
        laptop.edit([a, b, job("c", "10:00"), follower("both", leaders)]);
        laptop.until("01 12:00");
        assert_eq!(laptop.starts("both"), [start], "{leaders}");
    }
}

#[test]
fn a_kill_at_any_side_of_any_transaction_neither_loses_nor_doubles_a_join() {
    let mut joined = 0;
    for victim in 0.. {
        let jobs = [job("a", "08:00"), job("b", "08:00"), follower("both", "a + b")];
        let laptop = Laptop::new("01 07:59", jobs).watchful();
        let edges = Rc::new(Cell::new(0));
        let seen = edges.clone();
        laptop.meddle(move |world, process, _| {
            if seen.replace(seen.get() + 1) == victim {
                world.kill(process);
                world.start_daemon();
            }
            None
        });
        laptop.until("01 08:03");
        let succeeded = |job| laptop.runs(job).iter().any(|run| run.outcome == Outcome::Succeeded);
        let is_owed = succeeded("a") && succeeded("b");
        assert_eq!(laptop.runs("both").len(), usize::from(is_owed), "edge {victim}");
        assert!(laptop.starts("both").len() <= 1, "edge {victim}");
        assert!(laptop.runs("both").iter().all(|run| !run.is_open()), "edge {victim}");
        joined += laptop.starts("both").len();
        if edges.get() <= victim {
            break;
        }
    }
    assert!(joined > 20, "{joined}");
}

#[test]
fn quota_is_kept_for_a_join_only_if_all_of_its_leaders_can_still_succeed() {
    for (code, expected) in [(0, "01 08:30 skipped quota"), (1, "01 08:30 succeeded")] {
        let charged = |job| Job { quota: vec!["q".parse().unwrap()], ..job };
        let [a, b, both] = join();
        let jobs = [a, b, Job { priority: 1, ..charged(both) }, charged(job("low", "08:30"))];
        let mut policy = Policy { claims: Claims::new(&jobs, 0), ..Policy::default() };
        let timezone = "Asia/Tokyo".parse().ok();
        let rules = Rules { per: [(Unit::Day, 1)].into(), timezone, ..Rules::default() };
        policy.quotas.rules.insert("q".parse().unwrap(), rules);
        let laptop = Laptop::with_policy("01 07:00", policy, jobs);
        laptop.cue("a", "0s", code);
        laptop.until("01 12:00");
        assert_eq!(laptop.rows("low"), [expected]);
    }
}

/// `next` waits from 08:00 for a seat that is taken until 08:20.
fn behind_a_seat() -> Laptop {
    let jobs =
        [job("a", "08:00"), pooled(follower("next", "a"), 1), pooled(job("hog", "07:50"), 1)];
    let laptop = Laptop::new("01 07:00", jobs).watchful();
    laptop.cue("hog", "30m", 0);
    laptop.until("01 08:05");
    laptop
}

#[test]
fn a_call_takes_over_a_run_that_waits_under_the_daemon() {
    let laptop = behind_a_seat();
    laptop.run("next");
    laptop.until("01 09:00");
    assert_eq!(laptop.starts("next"), ["01 08:20"]);
    assert_eq!(laptop.rows("next"), ["01 08:00 succeeded"]);
}

#[test]
fn a_call_that_is_ended_while_it_waits_leaves_the_run_owed() {
    for is_killed in [false, true] {
        let laptop = behind_a_seat();
        let call = laptop.run("next");
        if is_killed {
            laptop.kill(&call)
        } else {
            laptop.terminate(&call)
        }
        laptop.until("01 09:00");
        assert_eq!(laptop.starts("next"), ["01 08:20"]);
        let outcomes: Vec<_> = laptop.runs("next").iter().map(|run| run.outcome).collect();
        assert_eq!(outcomes, [Outcome::Interrupted, Outcome::Succeeded]);
    }
}

#[test]
fn a_call_takes_over_a_retry_so_that_the_work_is_not_done_twice() {
    let next = Job { retries: 1, retry_delay: length("1h"), ..follower("next", "a") };
    let laptop = Laptop::new("01 07:00", [job("a", "08:00"), next]);
    laptop.cue("next", "0s", 1);
    laptop.until("01 08:10");
    laptop.run("next");
    laptop.until("01 12:00");
    assert_eq!(laptop.starts("next"), ["01 08:00", "01 08:10"]);
}
