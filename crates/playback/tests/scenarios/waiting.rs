//! Under the daemon a run that waits is a row, and has no process.

use offpeak_core::model::job::Job;
use offpeak_core::model::policy::Policy;
use offpeak_core::model::quota::Rules;
use offpeak_core::run::control;

use crate::laptop::*;

fn crowd(count: u32, change: impl Fn(Job) -> Job) -> Vec<Job> {
    (0..count).map(|number| change(job(&format!("j{number:03}"), "08:00"))).collect()
}

fn in_order(count: usize, starts: &[String]) -> bool {
    starts.len() == count && starts.is_sorted()
}

#[test]
fn runs_that_wait_for_a_seat_have_no_process_and_start_in_order() {
    let laptop = Laptop::new("01 07:00", crowd(250, |job| pooled(job, 2)));
    (0..250).for_each(|number| laptop.cue(&format!("j{number:03}"), "1m", 0));
    laptop.until("01 08:30:30");
    // The daemon, and two jobs with their supervisors.
    assert_eq!(laptop.processes().len(), 5);
    laptop.restart_daemon();
    laptop.until("01 12:00");
    assert!(in_order(250, &laptop.all_starts()), "{:?}", laptop.all_starts());
}

#[test]
fn runs_that_wait_for_the_network_have_no_process_and_start_when_it_returns() {
    let laptop = Laptop::new("01 07:00", crowd(250, online));
    laptop.set_online(false);
    laptop.until("01 08:10");
    assert_eq!(laptop.processes().len(), 1);
    laptop.set_online(true);
    laptop.until("01 08:10");
    assert_eq!(laptop.all_starts().len(), 250);
}

#[test]
fn runs_that_wait_for_a_quota_have_no_process_and_start_in_order() {
    let mut policy = Policy::default();
    let rules = Rules { min_gap: Some(length("1m")), ..Rules::default() };
    policy.quotas.rules.insert("api".parse().unwrap(), rules);
    let charged = |job| Job { quota: vec!["api".parse().unwrap()], ..job };
    let laptop = Laptop::with_policy("01 07:00", policy, crowd(120, charged));
    laptop.until("01 08:30:30");
    assert_eq!((laptop.processes().len(), laptop.all_starts().len()), (1, 31));
    laptop.until("01 12:00");
    assert!(in_order(120, &laptop.all_starts()), "{:?}", laptop.all_starts());
}

#[test]
fn followers_of_a_job_that_hangs_have_no_process() {
    let (leader, next) = (job("a", "* * * * *"), follower("next", "a"));
    let laptop = Laptop::new("01 07:59:30", [leader, next]);
    laptop.cue("next", "2h", 0);
    laptop.until("01 09:59:30");
    assert_eq!(laptop.processes().len(), 3);
    laptop.until("01 10:00:30");
    assert_eq!(laptop.starts("next").len(), 121);
}

#[test]
fn only_if_is_not_asked_again_after_a_short_wait_under_the_daemon() {
    let asking = Job { only_if: check(), ..pooled(job("b", "08:00"), 1) };
    let laptop = Laptop::new("01 07:00", [pooled(job("a", "08:00"), 1), asking]);
    laptop.cue("a", "20s", 0);
    laptop.until("01 09:00");
    assert_eq!(laptop.all_starts(), ["a 01 08:00", "b only_if 01 08:00", "b 01 08:00:20"]);
}

#[test]
fn the_waiting_runs_of_a_killed_daemon_block_no_standalone_run() {
    let jobs = ["a", "b"].map(|name| pooled(job(name, "08:00"), 1));
    let laptop = Laptop::new("01 07:00", [jobs.to_vec(), vec![pooled(job("c", ""), 1)]].concat());
    laptop.cue("a", "10m", 0);
    laptop.until("01 08:05");
    laptop.kill(&laptop.daemon().unwrap());
    laptop.until("01 08:20");
    laptop.run("c");
    laptop.start_daemon();
    laptop.until("01 09:00");
    assert_eq!(laptop.all_starts(), ["a 01 08:00", "c 01 08:20", "b 01 08:20"]);
}

#[test]
fn a_pause_skips_a_run_that_the_daemon_holds_at_once() {
    let laptop = Laptop::new("01 07:00", [online(job("a", "08:00"))]);
    laptop.set_online(false);
    laptop.until("01 08:05");
    laptop.transact(|txn| Ok(control::pause(txn, None, None, None)?)).unwrap();
    laptop.until("01 08:05");
    assert_eq!(laptop.rows("a"), ["01 08:00 skipped paused"]);
}

#[test]
fn a_run_that_may_not_wait_gives_up_on_a_target_that_is_known_to_be_down() {
    let hasty = Job { wait_limit: length("0s"), ..online(job("b", "08:01")) };
    let laptop = Laptop::new("01 07:00", [online(job("a", "08:00")), hasty]);
    laptop.set_online(false);
    laptop.until("01 08:01");
    assert_eq!(laptop.rows("b"), ["01 08:01 failed network"]);
}

#[test]
fn a_run_that_is_third_at_a_quota_keeps_its_own_queue_limit() {
    let mut policy = Policy::default();
    let rules = Rules { min_gap: Some(length("20m")), ..Rules::default() };
    policy.quotas.rules.insert("api".parse().unwrap(), rules);
    let mut jobs = crowd(3, |job| Job { quota: vec!["api".parse().unwrap()], ..job });
    jobs[2].queue_limit = Some(length("1m"));
    let laptop = Laptop::with_policy("01 07:00", policy, jobs);
    laptop.until("01 08:01");
    assert_eq!(laptop.rows("j002"), ["01 08:00 skipped quota"]);
}
