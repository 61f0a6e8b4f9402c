//! A job that exits 75 while one of its quotas is on hold.

use offpeak_core::model::job::Job;
use offpeak_core::model::period::Unit;
use offpeak_core::model::policy::Policy;
use offpeak_core::model::quota::Rules;
use offpeak_core::quota::{self, Request, Until};

use crate::laptop::*;

/// `job` meets its limit in the ten minutes from 08:00, and `q` is then held for `hold`.
fn limited(job: Job, hold: &str) -> Laptop {
    let mut policy = Policy::default();
    policy.quotas.zone = job.zone().clone();
    let rules = Rules { per: [(Unit::Day, 5)].into(), ..Rules::default() };
    policy.quotas.rules.insert("q".parse().unwrap(), rules);
    let cards = job.cards.clone();
    let laptop = Laptop::with_policy("01 07:00", policy, [job]);
    for (to, id) in cards.iter().flat_map(|to| [(to, "one"), (to, "two")]) {
        let request = Request::new(to.clone(), id.parse().unwrap());
        laptop
            .transact(|txn| quota::add_card(txn.tx, &txn.policy.quotas, &request))
            .unwrap()
            .unwrap();
    }
    laptop.cue("a", "10m", 75);
    laptop.until("01 08:05");
    set_hold(&laptop, Until::For(length(hold)));
    laptop
}

fn set_hold(laptop: &Laptop, until: Until) {
    let held = laptop.transact(|txn| {
        txn.wake_daemon();
        quota::hold(txn.tx, &txn.policy.quotas, &"q".parse().unwrap(), until.clone())
    });
    held.unwrap();
}

fn charged(schedule: &str) -> Job {
    Job { quota: vec!["q".parse().unwrap()], ..job("a", schedule) }
}

#[test]
fn with_no_retries_it_runs_again_when_the_hold_ends() {
    let laptop = limited(charged("08:00"), "5h");
    laptop.until("01 12:00");
    assert_eq!(laptop.rows("a"), ["01 08:00 deferred", "01 08:00 pending quota"]);
    laptop.off_until("01 12:30");
    laptop.until("01 20:00");
    assert_eq!(laptop.starts("a"), ["01 08:00", "01 13:05"]);
}

#[test]
fn its_retries_are_whole_after_the_hold() {
    let laptop = limited(Job { retries: 2, ..charged("08:00") }, "5h");
    (0..5).for_each(|_| laptop.cue("a", "1m", 1));
    laptop.until("01 20:00");
    assert_eq!(laptop.starts("a"), ["01 08:00", "01 13:05", "01 13:07", "01 13:10"]);
}

#[test]
fn lifting_a_hold_that_outlasts_the_next_slot_releases_it() {
    let laptop = limited(charged("08:00"), "3d");
    laptop.until("01 15:00");
    set_hold(&laptop, Until::Lifted);
    laptop.until("01 20:00");
    assert_eq!(laptop.starts("a"), ["01 08:00", "01 15:00"]);
}

#[test]
fn a_newer_slot_replaces_it() {
    let laptop = limited(charged("08:00"), "25h");
    laptop.until("02 20:00");
    assert_eq!(
        laptop.rows("a"),
        ["01 08:00 deferred", "01 08:00 missed quota", "02 08:00 succeeded"]
    );
}

#[test]
fn a_hold_that_is_over_before_the_exit_gives_no_attempt() {
    let laptop = limited(charged("08:00"), "1m");
    laptop.until("01 20:00");
    assert_eq!(laptop.rows("a"), ["01 08:00 deferred"]);
}

#[test]
fn every_card_goes_out_once_after_the_hold() {
    let laptop = limited(Job { cards: vec!["q".parse().unwrap()], ..job("a", "08:00") }, "2h");
    laptop.until("01 20:00");
    let tried =
        laptop.runs("a").into_iter().map(|run| format!("{} {}", run.card.unwrap().1, run.outcome));
    assert_eq!(Vec::from_iter(tried), ["one deferred", "one succeeded", "two succeeded"]);
}

#[test]
fn a_job_that_renews_the_hold_at_every_attempt_is_given_up_after_a_week() {
    let laptop = limited(charged("2027-03-01 08:00"), "1d");
    for _ in 0..12 {
        laptop.cue("a", "10m", 75);
        laptop.run_for(length("1d1m"));
        set_hold(&laptop, Until::For(length("1d")));
    }
    assert_eq!(laptop.rows("a"), ["01 08:00 deferred"; 8]);
}

#[test]
fn a_slot_waits_for_the_attempt_that_a_hold_put_off_until_just_before_it() {
    let laptop = limited(charged("08:00"), "23h45m");
    laptop.cue("a", "30m", 0);
    laptop.until("02 12:00");
    assert_eq!(laptop.starts("a"), ["01 08:00", "02 07:50", "02 08:20"]);
}
