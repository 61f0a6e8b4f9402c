//! Queued runs, and the long wait that they share with `after` runs.

use offpeak_core::model::chain::Follower;
use offpeak_core::model::claims::Claims;
use offpeak_core::model::job::{CatchUp, Job, Overlap};
use offpeak_core::model::notice::Kind;
use offpeak_core::model::period::Unit;
use offpeak_core::model::policy::Policy;
use offpeak_core::model::quota::Rules;
use offpeak_core::model::run::Outcome;
use offpeak_core::model::schedule::SkipDates;
use offpeak_core::notice::delivery;
use offpeak_core::ports::transaction::PollIntervals;
use offpeak_core::quota::{self, Until};
use offpeak_core::run::control;
use offpeak_core::run::queue::Addition;
use offpeak_core::run::redo::{Refusal, Request};

use crate::laptop::*;

/// With a quota `ai`, and a channel for notices.
fn laptop(per_day: u64, jobs: impl Into<Vec<Job>>) -> Laptop {
    let (mut policy, jobs) = (Policy::default(), jobs.into());
    let timezone = "Asia/Tokyo".parse().ok();
    let rules = Rules { per: [(Unit::Day, per_day)].into(), timezone, ..Rules::default() };
    policy.quotas.rules.insert("ai".parse().unwrap(), rules);
    policy.audience.channels.push("command".into());
    policy.claims = Claims::new(&jobs, 0);
    let laptop = Laptop::with_policy("01 07:00", policy, jobs);
    // Nothing is killed here, and looking again each minute of a week is slow.
    laptop.set_poll_intervals(PollIntervals { waiter: length("1d"), idle: length("1d") });
    laptop
}

fn charged(job: Job) -> Job {
    Job { quota: vec!["ai".parse().unwrap()], ..job }
}

impl Laptop {
    /// `time` is empty for now.
    fn add(&self, job: &Job, time: &str) {
        let at = (!time.is_empty()).then(|| at(time));
        self.queue(job, Addition { at, ..Addition::default() }).unwrap();
        self.run_for(length("0s"));
    }

    fn hold_ai(&self, time: &str) {
        let on = "ai".parse().unwrap();
        self.transact(|txn| quota::hold(txn.tx, &txn.policy.quotas, &on, Until::For(length(time))))
            .unwrap();
    }

    /// The numbers of the runs that started, in that order.
    fn started(&self) -> Vec<i64> {
        let mut runs = self.history().unwrap();
        runs.sort_by_key(|run| run.started_at);
        runs.iter().filter(|run| run.started_at.is_some()).map(|run| run.id).collect()
    }

    fn notice_kinds(&self) -> Vec<Kind> {
        let backlogs = self.transact(|txn| Ok(delivery::backlogs(txn)?)).unwrap();
        backlogs.iter().flat_map(|backlog| &backlog.notices).map(|notice| notice.kind).collect()
    }
}

#[test]
fn runs_go_by_their_time_and_then_by_their_arrival() {
    let a = job("a", "");
    let laptop = laptop(9, []);
    (0..5).for_each(|_| laptop.cue("a", "10m", 0));
    ["01 09:00", "01 08:00", "01 08:00", "", ""].into_iter().for_each(|time| laptop.add(&a, time));
    laptop.until("01 12:00");
    assert_eq!(laptop.started(), [4, 5, 2, 3, 1]);
    assert_eq!(laptop.starts("a"), ["01 07:00", "01 07:10", "01 08:00", "01 08:10", "01 09:00"]);
}

#[test]
fn a_time_that_passed_with_the_power_off_still_runs_with_no_gap_between_runs() {
    let a = Job { catch_up: CatchUp::Never, ..job("a", "") };
    let laptop = laptop(9, [a.clone()]);
    (0..3).for_each(|_| laptop.add(&a, "02 03:00"));
    laptop.off_until("20 12:00");
    assert_eq!(laptop.starts("a"), ["20 12:00"; 3]);
}

#[test]
fn no_wrong_clock_starts_a_run_before_its_time_or_changes_the_order() {
    let a = job("a", "");
    let laptop = laptop(9, [a.clone()]);
    laptop.add(&a, "01 12:00");
    laptop.set_clock(at("1970-01-02 00:00"));
    laptop.run_for(length("1h"));
    laptop.set_clock(at("01 08:00"));
    (0..4).for_each(|_| laptop.cue("a", "1m", 0));
    (0..2).for_each(|_| laptop.add(&a, ""));
    laptop.set_clock(at("01 07:30"));
    laptop.add(&a, "01 13:00");
    laptop.add(&a, "");
    laptop.until("01 11:59");
    assert_eq!(laptop.starts("a").len(), 3);
    assert_eq!(laptop.started().last(), Some(&5));
}

#[test]
fn a_queued_run_neither_obeys_nor_satisfies_once_per_and_no_slot_replaces_it() {
    let a = Job { once_per: Some(Unit::Day), overlap: Overlap::Queue, ..job("a", "08:00") };
    let laptop = laptop(9, [a.clone()]);
    ["", "01 09:00", "03 09:00"].into_iter().for_each(|time| laptop.add(&a, time));
    laptop.until("03 12:00");
    let starts = ["01 07:00", "01 08:00", "01 09:00", "02 08:00", "03 08:00", "03 09:00"];
    assert_eq!(laptop.starts("a"), starts);
}

#[test]
fn a_queued_run_waits_for_a_scheduled_one_of_a_job_that_skips_overlaps() {
    let a = job("a", "08:00");
    let laptop = laptop(9, [a.clone()]);
    laptop.cue("a", "1h", 0);
    laptop.add(&a, "01 08:30");
    laptop.until("01 12:00");
    assert_eq!(laptop.starts("a"), ["01 08:00", "01 09:00"]);
}

#[test]
fn a_slot_waits_for_a_queued_run_that_is_running_and_goes_before_the_next() {
    let a = job("a", "08:00");
    let laptop = laptop(9, [a.clone()]);
    (0..3).for_each(|_| laptop.cue("a", "2h", 0));
    (0..2).for_each(|_| laptop.add(&a, ""));
    laptop.until("01 18:00");
    assert_eq!(laptop.started(), [1, 3, 2]);
}

#[test]
fn a_slot_does_not_wait_behind_a_retry_that_has_no_room() {
    for overlap in [Overlap::Skip, Overlap::Queue] {
        let vital = Job { priority: 1, ..charged(job("vital", "20:00")) };
        let a = Job { overlap, ..charged(job("a", "08:00")) };
        let laptop = laptop(1, [a.clone(), vital]);
        laptop.until("01 09:00");
        laptop.queue_retry_on(0, &a, Request::default()).unwrap().unwrap();
        laptop.until("03 12:00");
        let rows = laptop.rows("a");
        let slots = ["02 08:00 skipped quota", "03 08:00 skipped quota"];
        assert_eq!(
            (&*rows[1], &rows[2..]),
            ("01 08:00 pending quota", &slots.map(String::from)[..])
        );
    }
}

#[test]
fn a_call_has_its_answer_at_once_though_a_retry_waits_for_room() {
    let a = Job { overlap: Overlap::Queue, ..charged(job("a", "08:00")) };
    let laptop = laptop(1, [a.clone()]);
    laptop.cue("a", "1m", 1);
    laptop.until("01 09:00");
    laptop.queue_retry_on(0, &a, Request::default()).unwrap().unwrap();
    laptop.until("01 10:00");
    laptop.run("a");
    assert_eq!(laptop.rows("a")[1..], ["01 08:00 pending quota", "01 10:00 skipped quota"]);
}

#[test]
fn a_followers_failure_is_reported_though_another_run_of_its_slot_has_an_attempt_to_come() {
    let next = Job { retries: 1, retry_delay: length("1h"), ..follower("next", "a") };
    let laptop = laptop(9, [job("a", "08:00"), next.clone()]);
    laptop.cue("next", "1m", 1);
    laptop.until("01 08:10");
    let leader = Job { followers: vec![Follower::Sole(next.name.clone())], ..job("a", "08:00") };
    laptop.edit([job("a", "08:00"), Job { retries: 0, ..next }]);
    laptop.cue("next", "1m", 1);
    laptop.queue_retry_on(0, &leader, Request { run: Some(1), force: true }).unwrap().unwrap();
    laptop.until("01 08:20");
    assert_eq!(
        laptop.rows("next"),
        ["01 08:00 failed", "01 08:00 pending retry", "01 08:00 failed"]
    );
    assert_eq!(laptop.notice_kinds(), [Kind::Failed]);
}

#[test]
fn retry_does_not_redo_a_follower_that_a_killed_call_gave_back_and_the_daemon_ran() {
    let next = quiet(follower("next", "a"), "08:00-09:00");
    let laptop = laptop(9, [job("a", "08:00"), next.clone()]);
    laptop.until("01 08:10");
    laptop.kill(&laptop.run("next"));
    laptop.restart_daemon();
    laptop.until("01 10:00");
    assert_eq!(laptop.starts("next"), ["01 09:00"]);
    assert_eq!(laptop.runs("next")[0].outcome, Outcome::Interrupted);
    let answer = laptop.queue_retry_on(0, &next, Request::default()).unwrap();
    assert_eq!(answer, Err(Refusal::NothingLost));
}

#[test]
fn a_slot_goes_on_when_the_running_run_ends_though_earlier_retries_still_wait() {
    let a = charged(job("a", "08:00"));
    let laptop = laptop(1, [a.clone()]);
    (0..3).for_each(|_| laptop.cue("a", "2h", 1));
    laptop.until("03 07:00");
    laptop.add(&a, "");
    for run in [1, 2] {
        laptop.queue_retry_on(0, &a, Request { run: Some(run), force: false }).unwrap().unwrap();
    }
    laptop.until("03 08:59");
    assert_eq!(laptop.rows("a")[5], "03 08:00 pending overlap");
    laptop.until("03 09:00");
    let rows = laptop.rows("a");
    assert_eq!([&rows[1], &rows[3]], ["01 08:00 pending quota", "02 08:00 pending overlap"]);
    assert_eq!(rows[5], "03 08:00 skipped quota");
}

#[test]
fn a_queued_run_waits_out_a_pause_quiet_hours_and_skip_dates() {
    let dates = SkipDates::new(["2027-03-02", "2027-03-03"].map(|date| date.parse().unwrap()));
    let a = quiet(job("a", ""), "00:00-06:00").with_skip_dates(dates);
    let laptop = laptop(9, [a.clone()]);
    laptop.transact(|txn| Ok(control::pause(txn, None, Some(at("01 10:00")), None)?)).unwrap();
    ["", "02 12:00", "02 12:00"].into_iter().for_each(|time| laptop.add(&a, time));
    laptop.until("05 00:00");
    assert_eq!(laptop.starts("a"), ["01 10:00", "04 06:00", "04 06:00"]);
}

#[test]
fn when_a_hold_ends_the_runs_of_several_jobs_start_in_order_within_their_pool() {
    let [a, b] = ["a", "b"].map(|name| charged(pooled(job(name, ""), 1)));
    let laptop = laptop(9, [a.clone(), b.clone()]);
    laptop.hold_ai("5h");
    for job in [&a, &a, &b, &a, &b] {
        laptop.cue(job.name.as_str(), "10m", 0);
        laptop.add(job, "");
        laptop.run_for(length("1s"));
    }
    assert_eq!(laptop.processes().len(), 1);
    laptop.until("01 12:45");
    assert_eq!((laptop.started(), &*laptop.starts("a")[0]), (vec![1, 2, 3, 4, 5], "01 12:00"));
}

#[test]
fn runs_that_may_overlap_start_in_order_as_seats_come_free() {
    let a = Job { overlap: Overlap::Allow, ..pooled(job("a", ""), 2) };
    let laptop = laptop(9, [a.clone()]);
    ["30m", "10m", "10m", "10m"].into_iter().for_each(|takes| laptop.cue("a", takes, 0));
    (0..4).for_each(|_| laptop.add(&a, "01 08:00"));
    laptop.until("01 12:00");
    assert_eq!(laptop.starts("a"), ["01 08:00", "01 08:00", "01 08:10", "01 08:20"]);
    assert_eq!(laptop.started(), [1, 2, 3, 4]);
}

#[test]
fn a_queue_that_moves_once_a_day_outlasts_seven_days() {
    let a = charged(job("a", ""));
    let laptop = laptop(1, [a.clone()]);
    (0..9).for_each(|_| laptop.add(&a, ""));
    laptop.until("09 00:00");
    assert_eq!(laptop.starts("a")[7..], ["08 00:00", "09 00:00"]);
    assert_eq!(laptop.notice_kinds(), []);
}

#[test]
fn a_queue_that_cannot_move_gives_up_together_after_seven_days_and_each_run_is_reported() {
    let a = Job { retries: 2, ..charged(job("a", "")) };
    let laptop = laptop(9, [a.clone()]);
    laptop.hold_ai("30d");
    (0..3).for_each(|_| laptop.add(&a, ""));
    laptop.until("08 06:59");
    assert!(laptop.runs("a").iter().all(|run| run.outcome == Outcome::Pending));
    laptop.until("08 07:00");
    assert_eq!(laptop.notice_kinds(), [Kind::GaveUp; 3]);
    assert!(laptop.rows("a").iter().all(|row| row.ends_with("failed quota")));
}

#[test]
fn the_seven_days_count_awake_time_and_outlast_restarts_of_the_daemon() {
    let next =
        Job { after: Some("a".parse().unwrap()).into_iter().collect(), ..charged(job("next", "")) };
    let leader = Job { followers: vec![Follower::Sole(next.name.clone())], ..job("a", "") };
    let laptop = laptop(9, [leader, Job { overlap: Overlap::Queue, ..next }]);
    laptop.hold_ai("60d");
    laptop.run("a");
    laptop.sleep_until("11 07:00");
    for day in 12..=17 {
        laptop.until(&format!("{day} 07:30"));
        laptop.restart_daemon();
    }
    assert_eq!(laptop.rows("next"), ["01 07:00 pending quota"]);
    laptop.until("18 12:00");
    assert_eq!(laptop.rows("next"), ["01 07:00 failed quota"]);
    assert_eq!(laptop.notice_kinds(), [Kind::GaveUp]);
}

#[test]
fn a_queued_run_leaves_the_quota_to_a_higher_priority_and_takes_what_is_left() {
    let vital = Job { priority: 1, ..charged(job("vital", "2027-03-01 20:00")) };
    let a = charged(job("a", ""));
    let laptop = laptop(2, [a.clone(), vital]);
    (0..2).for_each(|_| laptop.add(&a, ""));
    laptop.until("02 12:00");
    assert_eq!(laptop.all_starts(), ["a 01 07:00", "vital 01 20:00", "a 02 00:00"]);
}

#[test]
fn a_run_whose_job_is_removed_is_reported_but_a_slow_edit_is_waited_for() {
    let [a, b] = ["a", "b"].map(|name| job(name, ""));
    let laptop = laptop(9, [a.clone(), b.clone()]);
    for job in [&a, &b] {
        laptop.queue(job, Addition::default()).unwrap();
    }
    laptop.edit([]);
    laptop.until("01 07:00:05");
    laptop.edit([b]);
    laptop.until("01 07:01");
    assert_eq!(laptop.all_starts(), ["b 01 07:00:05"]);
    assert_eq!(laptop.notice_kinds(), [Kind::GaveUp]);
}

/// Transactions are counted, not timed, so the answer is the same on every machine.
#[test]
fn a_run_of_a_long_queue_takes_no_more_transactions_than_one_of_a_short_queue() {
    let transactions = |runs: u32| {
        let a = job("a", "");
        let (laptop, count) = (laptop(9, [a.clone()]), std::rc::Rc::new(std::cell::Cell::new(0)));
        (0..runs).for_each(|_| _ = laptop.queue(&a, Addition::default()).unwrap());
        let counter = count.clone();
        laptop.meddle(move |_, _, _| {
            counter.update(|count| count + 1);
            None
        });
        laptop.until("01 07:00");
        assert_eq!(laptop.starts("a").len(), runs as usize);
        count.get()
    };
    assert!(transactions(300) <= 11 * transactions(30));
}

#[test]
fn a_follower_with_less_room_than_its_leader_falls_no_more_than_seven_days_behind() {
    let laptop = laptop(1, [job("a", "08:00 + 20:00"), charged(follower("next", "a"))]);
    laptop.until("25 12:00");
    let runs = laptop.runs("next");
    let oldest = runs.iter().find(|run| run.is_open()).unwrap();
    assert!(oldest.due >= at("18 12:00"), "{}", oldest.due);
    assert_eq!(laptop.starts("next").len(), 25);
    assert!(laptop.notice_kinds().contains(&Kind::GaveUp));
}

#[test]
fn a_queued_run_of_a_follower_is_not_taken_for_the_run_that_its_leader_makes() {
    let [a, next] = [job("a", ""), follower("next", "a")];
    let laptop = laptop(9, [a.clone(), next.clone()]);
    laptop.add(&Job { followers: vec![Follower::Sole(next.name.clone())], ..a }, "01 08:00");
    laptop.add(&next, "01 08:00");
    laptop.until("01 09:00");
    let runs = laptop.runs("next");
    assert!(runs.len() == 2 && runs[0].slot != runs[1].slot);
}

#[test]
fn a_run_for_later_is_no_sign_of_a_wrong_clock_so_each_use_counts_once() {
    let a = charged(job("a", "08:00"));
    let laptop = laptop(1, [a.clone()]);
    laptop.add(&job("later", ""), "04 12:00");
    laptop.until("06 12:00");
    assert_eq!(laptop.starts("a"), [1, 2, 3, 4, 5, 6].map(|day| format!("0{day} 08:00")));
}

#[test]
fn a_pause_and_quiet_hours_use_up_no_queue_limit() {
    let a = Job { queue_limit: Some(length("1h")), ..quiet(job("a", ""), "10:00-15:00") };
    let laptop = laptop(9, [a.clone()]);
    laptop.transact(|txn| Ok(control::pause(txn, None, Some(at("01 11:00")), None)?)).unwrap();
    (0..3).for_each(|_| laptop.add(&a, ""));
    laptop.until("01 18:00");
    assert_eq!(laptop.started(), [1, 2, 3]);
    assert_eq!(laptop.starts("a"), ["01 15:00"; 3]);
}

#[test]
fn a_run_that_asks_for_the_network_just_as_a_probe_has_answered_is_not_left_waiting() {
    let a = Job { overlap: Overlap::Queue, wait_limit: length("0s"), ..online(job("a", "08:00")) };
    let laptop = laptop(9, [a.clone()]);
    laptop.cue("a", "2h", 0);
    laptop.add(&a, "");
    laptop.add(&a, "");
    laptop.until("01 12:00");
    assert_eq!(laptop.starts("a"), ["01 07:00", "01 09:00", "01 09:00"]);
}

#[test]
fn a_run_does_not_wait_for_the_end_of_quiet_hours_that_a_wrong_clock_met_days_later() {
    let a = quiet(charged(job("a", "")), "01:00-02:00");
    let laptop = laptop(9, [a.clone()]);
    laptop.hold_ai("5d");
    laptop.add(&a, "");
    laptop.until("05 03:00");
    laptop.set_clock(at("01 12:00"));
    laptop.run_for(length("1m"));
    let on = "ai".parse().unwrap();
    laptop.transact(|txn| quota::hold(txn.tx, &txn.policy.quotas, &on, Until::Lifted)).unwrap();
    laptop.set_clock(at("01 12:01"));
    laptop.until("01 13:00");
    assert_eq!(laptop.starts("a"), ["01 12:01"]);
}

#[test]
fn a_retry_of_an_old_slot_does_not_hide_how_far_the_clock_is_behind() {
    let [a, b] = [charged(job("a", "")), job("b", "08:00")];
    let laptop = laptop(1, [a, b.clone()]);
    laptop.until("09 12:00");
    laptop.set_clock(at("02 23:00"));
    laptop.queue_retry_on(0, &b, Request { run: Some(3), force: true }).unwrap().unwrap();
    laptop.run("a");
    laptop.set_clock(at("09 12:01"));
    laptop.run("a");
    assert_eq!(laptop.starts("a"), ["02 23:00"]);
}

#[test]
fn a_slot_goes_on_when_the_queued_run_that_was_starting_has_to_wait_for_room() {
    let a = Job { only_if: check(), ..charged(job("a", "08:00")) };
    let laptop = laptop(9, [a.clone()]);
    laptop.hold_ai("5d");
    laptop.cue("a only_if", "30s", 0);
    laptop.add(&a, "01 07:59:50");
    laptop.until("01 08:00:10");
    assert_eq!(laptop.rows("a")[1], "01 08:00 pending overlap");
    laptop.until("01 08:01");
    assert_eq!(laptop.rows("a")[1], "01 08:00 skipped quota");
}
