use offpeak_core::model::job::{Job, Overlap};
use offpeak_core::model::period::Unit;
use offpeak_core::model::policy::Policy;
use offpeak_core::model::quota::{Rolling, Rules};
use offpeak_core::model::schedule::SkipDates;
use offpeak_core::run::control;

use crate::laptop::*;

#[test]
fn an_hourly_job_with_once_per_hour_runs_24_times_a_day() {
    let hourly =
        Job { once_per: Some(Unit::Hour), overlap: Overlap::Queue, ..job("a", "59 * * * *") };
    let laptop = Laptop::new("01 00:00", [hourly]);
    // Each ends in the next hour, which it must not mark as done.
    (0..24).for_each(|_| laptop.cue("a", "5m", 0));
    laptop.until("02 00:00");
    assert_eq!(laptop.starts("a").len(), 24);
}

#[test]
fn the_second_slot_of_a_day_runs_only_if_verify_failed_the_first() {
    let twice = Job { once_per: Some(Unit::Day), verify: check(), ..job("a", "06:30 + 13:30") };
    let laptop = Laptop::new("01 00:00", [twice]);
    laptop.cue("a verify", "1s", 1);
    laptop.until("03 00:00");
    let first = ["01 06:30 failed verify", "01 13:30 succeeded"];
    assert_eq!(laptop.rows("a"), [first, ["02 06:30 succeeded", "02 13:30 skipped done"]].concat());
}

#[test]
fn quiet_hours_hold_back_the_latest_slot_until_they_end() {
    let laptop = Laptop::new("01 21:30", [quiet(job("a", "0 */3 * * *"), "22:00-05:00")]);
    laptop.until("02 07:00");
    assert_eq!(laptop.starts("a"), ["02 05:00", "02 06:00"]);
    assert_eq!(laptop.rows("a")[0], "02 00:00 missed quiet_hours");
}

#[test]
fn a_wait_that_runs_into_quiet_hours_starts_nothing_in_them() {
    let laptop = Laptop::new("01 21:00", [quiet(online(job("a", "21:50")), "22:00-05:00")]);
    laptop.set_online(false);
    laptop.until("01 22:05");
    laptop.set_online(true);
    laptop.until("02 07:00");
    assert_eq!(laptop.starts("a"), ["02 05:00"]);
}

#[test]
fn a_skipped_date_has_no_run_no_catch_up_and_no_miss() {
    let holiday = SkipDates::new(["2027-03-02".parse().unwrap()]);
    let laptop = Laptop::new("01 07:00", [job("a", "08:00").with_skip_dates(holiday)]);
    laptop.until("02 12:00");
    laptop.run("a");
    laptop.off_until("03 07:00");
    laptop.until("03 09:00");
    let called = "02 12:00 skipped skip_date";
    assert_eq!(laptop.rows("a"), ["01 08:00 succeeded", called, "03 08:00 succeeded"]);
}

#[test]
fn jitter_varies_by_day_within_its_limit_and_a_restart_does_not_change_it() {
    let delays = |restarts: bool| {
        let laptop = Laptop::new("01 00:00", [jittered(job("a", "08:00"), "20m")]);
        for day in 1..=7 {
            laptop.until(&format!("0{day} 08:05"));
            if restarts {
                laptop.restart_daemon();
            }
        }
        laptop.until("08 00:00");
        let delay =
            |run: &offpeak_core::model::run::Run| run.started_at.unwrap().duration_since(run.slot);
        laptop.runs("a").iter().map(delay).map(|delay| delay.as_secs()).collect::<Vec<_>>()
    };
    let steady = delays(false);
    assert_eq!((steady.len(), &steady), (7, &delays(true)));
    assert!(steady.iter().all(|delay| (0..1200).contains(delay)), "{steady:?}");
    assert!(steady.iter().any(|delay| *delay != steady[0]), "{steady:?}");
}

#[test]
fn only_if_is_asked_after_the_network_and_a_no_spends_nothing() {
    let mut policy = Policy::default();
    let rules = Rules { per: [(Unit::Month, 1)].into(), ..Rules::default() };
    policy.quotas.rules.insert("q".parse().unwrap(), rules);
    let quota = vec!["q".parse().unwrap()];
    let picky = Job { only_if: check(), quota, retries: 2, ..online(job("a", "10:00")) };
    let laptop = Laptop::with_policy("01 09:30", policy, [picky]);
    laptop.cue("a only_if", "1s", 1);
    laptop.set_online(false);
    laptop.until("01 10:10");
    laptop.set_online(true);
    laptop.until("03 12:00");
    assert_eq!(laptop.starts("a only_if")[0], "01 10:10");
    let later = ["02 10:00 succeeded", "03 10:00 skipped quota"];
    assert_eq!(laptop.rows("a"), ["01 10:00 skipped only_if", later[0], later[1]]);
}

#[test]
fn a_rolling_quota_delays_a_run_by_a_moment_and_does_not_lose_the_day() {
    let mut policy = Policy::default();
    let rolling = vec![Rolling { limit: 1, within: length("24h") }];
    policy.quotas.rules.insert("q".parse().unwrap(), Rules { rolling, ..Rules::default() });
    let daily = Job { quota: vec!["q".parse().unwrap()], only_if: check(), ..job("a", "08:00") };
    let laptop = Laptop::with_policy("01 07:00", policy, [daily]);
    laptop.cue("a only_if", "200ms", 0);
    laptop.until("02 12:00");
    assert_eq!(laptop.starts("a"), ["01 08:00:00.2", "02 08:00:00.2"]);
}

#[test]
fn each_overlap_rule_has_its_own_answer_to_a_long_run() {
    let starts = |overlap| {
        let laptop = Laptop::new("01 07:30", [Job { overlap, ..job("a", "0 * * * *") }]);
        laptop.cue("a", "2h30m", 0);
        laptop.until("01 11:00");
        laptop.starts("a")
    };
    assert_eq!(starts(Overlap::Skip), ["01 08:00", "01 11:00"]);
    assert_eq!(starts(Overlap::Queue), ["01 08:00", "01 10:30", "01 11:00"]);
    assert_eq!(starts(Overlap::Allow), ["01 08:00", "01 09:00", "01 10:00", "01 11:00"]);
}

#[test]
fn at_most_one_run_queues_behind_a_running_one() {
    let laptop = Laptop::new("01 08:00", [Job { overlap: Overlap::Queue, ..job("a", "") }]);
    laptop.cue("a", "10m", 0);
    for _ in 0..3 {
        laptop.run("a");
        laptop.run_for(length("1m"));
    }
    laptop.until("01 09:00");
    assert_eq!(laptop.starts("a"), ["01 08:00", "01 08:10"]);
    assert_eq!(laptop.rows("a")[2], "01 08:02 skipped overlap");
}

#[test]
fn a_pause_skips_slots_and_waiting_runs_and_leaves_nothing_to_catch_up() {
    let laptop = Laptop::new("01 07:00", [online(job("a", "08:00")), job("b", "09:00")]);
    laptop.set_online(false);
    laptop.until("01 08:05");
    let name = "a".parse().unwrap();
    laptop.transact(|txn| Ok(control::pause(txn, Some(&name), None, None)?)).unwrap();
    laptop.until("02 12:00");
    laptop.set_online(true);
    laptop.transact(|txn| Ok(control::resume(txn, Some(&name))?)).unwrap();
    laptop.until("03 12:00");
    let paused = ["01 08:00 skipped paused", "02 08:00 skipped paused"];
    assert_eq!(laptop.rows("a"), [paused[0], paused[1], "03 08:00 succeeded"]);
    assert_eq!(laptop.runs("a")[0].ended_at, Some(at("01 08:05")));
    assert_eq!(laptop.starts("b").len(), 3);
}

#[test]
fn a_pause_of_everything_ends_by_itself_and_outlives_a_reboot() {
    let laptop = Laptop::new("01 07:00", [job("a", "08:00")]);
    laptop.transact(|txn| Ok(control::pause(txn, None, Some(at("02 08:00")), None)?)).unwrap();
    laptop.off_until("01 07:30");
    laptop.until("02 12:00");
    assert_eq!(laptop.rows("a"), ["01 08:00 skipped paused", "02 08:00 succeeded"]);
}
