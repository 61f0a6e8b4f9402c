//! Dark wakes, mains power, waking the machine, and shutdown.

use offpeak_core::model::clock::between;
use offpeak_core::model::job::{CatchUp, Job};
use offpeak_core::model::period::Unit;
use offpeak_core::model::policy::Policy;
use offpeak_core::model::power::{PowerNeed, PowerSource};
use offpeak_core::model::quota::Rules;
use offpeak_core::quota::{self, Until};
use offpeak_core::run::control;
use offpeak_core::run::queue::Addition;
use offpeak_playback::Edge;

use crate::laptop::*;

fn on_battery(laptop: Laptop) -> Laptop {
    laptop.set_power_source(PowerSource::Battery);
    laptop
}

fn dark_wake_at(laptop: &Laptop, time: &str) {
    laptop.sleep_into_dark_wake(between(laptop.now(), at(time)));
}

fn on_mains_only(job: Job) -> Job {
    Job { power: PowerNeed::Ac, ..job }
}

fn waking(job: Job) -> Job {
    Job { wake: true, ..job }
}

/// Sleeps whenever nothing keeps it awake. Gives the minutes that it was awake.
fn close_lid_until(laptop: &Laptop, time: &str) -> u64 {
    let (began, end) = (laptop.elapsed(), at(time));
    while laptop.now() < end {
        laptop.run_while_kept_awake(end);
        laptop.sleep_for(between(laptop.now(), laptop.wakeup().map_or(end, |at| at.min(end))));
    }
    (laptop.elapsed() - began).as_secs() / 60
}

#[test]
fn nothing_starts_in_a_dark_wake_on_battery_and_the_run_says_why() {
    let laptop = on_battery(Laptop::new("01 07:00", [job("a", "08:00"), job("b", "12:00")]));
    dark_wake_at(&laptop, "01 08:15");
    laptop.run("b");
    laptop.run_for(length("3m"));
    assert!(laptop.all_starts().is_empty() && !laptop.is_kept_awake());
    assert_eq!(laptop.rows("a"), ["01 08:00 pending settle"]);
    assert!(laptop.runs("a")[0].sentence().contains("for a full wake"));
    laptop.wake_fully();
    laptop.until("01 09:00");
    assert_eq!([laptop.starts("a"), laptop.starts("b")], [["01 08:18"]; 2]);
}

#[test]
fn a_dark_wake_on_mains_is_prolonged_for_a_whole_chain_and_no_longer() {
    let laptop = Laptop::new("01 07:00", [job("a", "08:00"), follower("b", "a")]);
    laptop.cue("a", "10m", 0);
    laptop.cue("b", "10m", 0);
    dark_wake_at(&laptop, "01 08:15");
    laptop.run_for(length("45s"));
    laptop.run_while_kept_awake(at("01 12:00"));
    assert_eq!(laptop.all_starts(), ["a 01 08:15:30", "b 01 08:25:30"]);
    assert_eq!(laptop.now(), at("01 08:35:40"));
}

#[test]
fn a_job_keeps_its_dark_wake_going_without_the_daemon() {
    let laptop = Laptop::new("01 07:00", [job("a", "08:00")]);
    laptop.cue("a", "10m", 0);
    dark_wake_at(&laptop, "01 08:15");
    laptop.run_for(length("45s"));
    laptop.kill(&laptop.daemon().unwrap());
    laptop.run_while_kept_awake(at("01 12:00"));
    assert_eq!(laptop.rows("a"), ["01 08:00 succeeded"]);
}

#[test]
fn a_start_is_taken_back_if_the_charger_is_pulled_just_after_it() {
    let laptop = Laptop::new("01 07:00", [job("a", "08:00")]);
    dark_wake_at(&laptop, "01 08:15");
    laptop.meddle(|world, _, edge| {
        if edge == Edge::Committed
            && world.history().unwrap().iter().any(|it| it.started_at.is_some())
        {
            world.set_power_source(PowerSource::Battery);
        }
        None
    });
    laptop.run_for(length("3m"));
    assert!(laptop.all_starts().is_empty());
    assert_eq!(laptop.rows("a"), ["01 08:00 pending settle"]);
}

#[test]
fn five_unbroken_minutes_count_as_awake_whatever_the_machine_reports() {
    let laptop = on_battery(Laptop::new("01 07:00", [job("a", "08:00")]));
    for time in ["01 08:15", "01 09:00"] {
        dark_wake_at(&laptop, time);
        laptop.run_for(length("4m"));
    }
    laptop.until("02 12:00");
    assert_eq!(laptop.starts("a"), ["01 09:05", "02 08:00"]);
}

#[test]
fn runs_wait_for_mains_power_and_then_start_apart() {
    let jobs =
        [on_mains_only(job("a", "08:00")), on_mains_only(job("b", "08:01")), job("c", "08:02")];
    let laptop = on_battery(Laptop::new("01 07:00", jobs));
    laptop.until("02 10:00");
    assert_eq!(laptop.rows("a"), ["01 08:00 missed power", "02 08:00 pending power"]);
    laptop.set_power_source(PowerSource::Mains);
    laptop.until("02 11:00");
    assert_eq!(laptop.all_starts(), ["c 01 08:02", "c 02 08:02", "a 02 10:00", "b 02 10:00:05"]);
}

#[test]
fn a_wait_for_power_ends_at_its_limit() {
    let limited = Job { queue_limit: Some(length("1h")), ..on_mains_only(job("a", "08:00")) };
    let laptop = on_battery(Laptop::new("01 07:00", [limited]));
    laptop.until("01 12:00");
    assert_eq!(laptop.rows("a"), ["01 08:00 failed power"]);
    assert_eq!(laptop.runs("a")[0].ended_at, Some(at("01 09:00")));
}

#[test]
fn the_machine_is_woken_for_a_start_on_time_and_sleeps_after_the_run() {
    let strict = Job { catch_up: CatchUp::Never, ..waking(job("a", "03:00")) };
    let policy = Policy { settle: length("2m"), ..Policy::default() };
    let laptop = Laptop::with_policy("01 22:00", policy, [strict, job("b", "05:00")]);
    laptop.cue("a", "20m", 0);
    assert_eq!(laptop.wakeup(), Some(at("02 02:58")));
    assert_eq!(close_lid_until(&laptop, "02 07:00"), 22);
    laptop.until("02 08:00");
    assert_eq!(laptop.all_starts(), ["a 02 03:00", "b 02 07:02"]);
    assert_eq!(laptop.runs("a")[0].ended_at, Some(at("02 03:20")));
}

#[test]
fn a_sleep_just_before_the_start_is_ended_too() {
    let laptop = Laptop::new("01 02:00", [waking(job("a", "03:00"))]);
    laptop.until("01 02:59:45");
    assert!(laptop.is_kept_awake());
    assert_eq!(laptop.wakeup(), Some(at("01 03:00")));
}

#[test]
fn a_wake_that_is_cut_short_still_leaves_the_next_one_set() {
    let laptop = Laptop::new("01 02:00", [waking(job("a", "03:00"))]);
    laptop.sleep_until("01 03:00:10");
    laptop.run_for(length("5s"));
    assert_eq!(laptop.wakeup(), Some(at("02 02:59:30")));
}

#[test]
fn the_machine_is_woken_for_a_retry_and_for_a_queued_run() {
    let retried = Job { retries: 1, retry_delay: length("1h"), ..waking(job("a", "01:00")) };
    let laptop = Laptop::new("01 22:00", [retried.clone()]);
    laptop.cue("a", "1m", 1);
    laptop.queue(&retried, Addition { at: Some(at("02 05:00")), ..Addition::default() }).unwrap();
    laptop.run_for(length("1s"));
    assert!(close_lid_until(&laptop, "02 07:00") < 5);
    assert_eq!(laptop.starts("a"), ["02 01:00", "02 02:01", "02 05:00"]);
}

#[test]
fn the_machine_sleeps_through_a_hold_and_is_woken_when_it_ends() {
    let mut policy = Policy::default();
    let rules = Rules { per: [(Unit::Day, 9)].into(), ..Rules::default() };
    policy.quotas.rules.insert("q".parse().unwrap(), rules);
    let charged = Job { quota: vec!["q".parse().unwrap()], ..waking(job("a", "01:00")) };
    let laptop = Laptop::with_policy("01 22:00", policy, [charged]);
    let (held, until) = ("q".parse().unwrap(), Until::For(length("7h")));
    laptop.transact(|txn| quota::hold(txn.tx, &txn.policy.quotas, &held, until.clone())).unwrap();
    assert!(close_lid_until(&laptop, "02 07:00") < 3);
    assert_eq!(laptop.starts("a"), ["02 05:00"]);
}

#[test]
fn the_machine_stays_awake_for_the_network_but_not_for_power() {
    let jobs = [waking(online(job("a", "01:00"))), waking(on_mains_only(job("b", "04:00")))];
    let laptop = on_battery(Laptop::new("01 22:00", jobs));
    laptop.set_online(false);
    assert_eq!(close_lid_until(&laptop, "02 07:00"), 31);
    assert_eq!(laptop.rows("a"), ["02 01:00 failed network"]);
    assert_eq!(laptop.rows("b"), ["02 04:00 pending power"]);
}

#[test]
fn a_paused_or_removed_job_wakes_nothing() {
    let laptop = Laptop::new("01 22:00", [waking(job("a", "03:00"))]);
    for (until, wakeup) in [(Some(at("04 00:00")), Some(at("04 02:59:30"))), (None, None)] {
        laptop.transact(|txn| Ok(control::pause(txn, None, until, None)?)).unwrap();
        laptop.run_for(length("1s"));
        assert_eq!(laptop.wakeup(), wakeup);
    }
    let laptop = Laptop::new("01 22:00", [waking(job("a", "03:00"))]);
    laptop.edit([job("a", "03:00")]);
    assert_eq!(laptop.wakeup(), None);
}

#[test]
fn a_shutdown_ends_the_jobs_of_this_daemon_and_of_earlier_ones() {
    let laptop = Laptop::new("01 07:00", ["a", "b", "c"].map(|it| job(it, "08:00")));
    ["a", "b", "c"].into_iter().for_each(|name| laptop.cue(name, "5h", 0));
    laptop.until("01 08:10");
    laptop.restart_daemon();
    laptop.run_for(length("1m"));
    assert_eq!(laptop.rows("a"), ["01 08:00 running"]);
    laptop.kill(&laptop.processes_of("c").1);
    laptop.begin_shutdown();
    laptop.run_for(length("1s"));
    assert!(laptop.processes().is_empty());
    laptop.off_until("01 09:00");
    laptop.until("01 10:00");
    assert_eq!(laptop.rows("a"), ["01 08:00 interrupted shutdown"]);
    assert!(laptop.runs("b")[0].sentence().contains("the machine shut down"));
    assert_eq!(laptop.all_starts().len(), 3);
}
