use offpeak_core::model::job::Job;
use offpeak_core::model::period::Unit;
use offpeak_core::model::policy::Policy;
use offpeak_core::model::quota::Rules;
use offpeak_core::quota::{self, Request};
use offpeak_core::run::queue::Addition;
use offpeak_core::run::redo;

use crate::laptop::*;

const FAR: &str = "2098-06-01 12:00";

#[test]
fn one_boot_in_2098_is_reported_and_schedules_done_marks_and_cards_recover() {
    let mut policy = Policy::default();
    let timezone = "Asia/Tokyo".parse().ok();
    let rules = Rules { per: [(Unit::Day, 1)].into(), timezone, ..Rules::default() };
    policy.quotas.rules.insert("site".parse().unwrap(), rules);
    let daily = Job { once_per: Some(Unit::Day), ..job("a", "08:00 + 13:00") };
    let poster = Job { cards: vec!["site".parse().unwrap()], ..job("post", "14:00") };
    let laptop = Laptop::with_policy("01 07:00", policy, [daily, poster]);
    for id in ["one", "two", "three"] {
        let request = Request::new("site".parse().unwrap(), id.parse().unwrap());
        laptop
            .transact(|txn| quota::add_card(txn.tx, &txn.policy.quotas, &request))
            .unwrap()
            .unwrap();
    }
    laptop.until("01 09:00");
    laptop.off_until(FAR);
    laptop.run_for(length("10m"));
    laptop.set_clock(at("01 09:10"));
    laptop.until("03 23:00");

    assert!(laptop.journal().contains("the clock is or was wrong"), "{}", laptop.journal());
    assert_eq!(laptop.starts("a"), ["01 08:00", "2098-06-01 12:00:05", "02 08:00", "03 08:00"]);
    assert_eq!(laptop.rows("a")[..2], ["01 08:00 succeeded", "01 13:00 skipped done"]);
    // The post that went out in 2098 really went out on the first.
    assert_eq!(laptop.starts("post"), [FAR, "02 14:00", "03 14:00"]);
}

#[test]
fn a_timer_that_fires_a_second_early_starts_nothing_early() {
    let laptop = Laptop::new("01 08:00", [job("a", "08:45")]);
    laptop.until("01 08:44:59.999");
    laptop.set_clock(at("01 08:44:59"));
    laptop.until("01 09:00");
    assert_eq!(laptop.starts("a"), ["01 08:45"]);
}

#[test]
fn a_clock_set_back_over_a_slot_does_not_repeat_it() {
    for back_to in ["05 07:00", "02 07:00", "1970-01-01 09:00"] {
        let laptop = Laptop::new("01 07:00", [job("a", "08:00")]);
        laptop.until("05 09:00");
        laptop.set_clock(at(back_to));
        laptop.run_for(length("2h"));
        laptop.set_clock(at("05 11:00"));
        laptop.until("06 09:00");
        assert_eq!(laptop.starts("a").len(), 6, "{back_to}");
        assert_eq!(laptop.rows("a").len(), 6, "{back_to}");
    }
}

#[test]
fn slots_that_a_clock_some_days_ahead_called_missed_still_run() {
    let laptop = Laptop::new("01 09:00", [job("a", "08:00"), job("weekly", "Tue 08:00")]);
    laptop.set_clock(at("10 07:00"));
    laptop.run_for(length("10m"));
    laptop.set_clock(at("01 09:10"));
    laptop.until("04 09:00");
    assert_eq!(laptop.starts("a")[1..], ["02 08:00", "03 08:00", "04 08:00"]);
    assert_eq!(laptop.starts("weekly")[1..], ["02 08:00"]);
    assert_eq!(laptop.rows("a")[..2], ["02 08:00 succeeded", "03 08:00 succeeded"]);
    // The slot that really ran, days early, is not run again.
    laptop.until("10 09:00");
    assert_eq!(laptop.starts("a")[7..], ["08 08:00", "10 08:00"]);
}

/// A clock ahead runs the slot of the tenth, is put right, and then the machine is off.
fn off_over_a_slot_that_ran_early(schedule: &str, off_from: &str, until: &str) -> Laptop {
    let laptop = Laptop::new("01 09:10", [job("a", schedule)]);
    laptop.set_clock(at("10 08:10"));
    laptop.run_for(length("10m"));
    laptop.set_clock(at("01 09:20"));
    laptop.until(off_from);
    laptop.off_until(until);
    laptop.run_for(length("10m"));
    laptop
}

#[test]
fn an_absence_over_a_slot_that_ran_early_loses_none_before_it() {
    let laptop = off_over_a_slot_that_ran_early("0 8 * * *", "02 09:00", "11 09:00");
    assert_eq!(laptop.starts("a")[1..], ["02 08:00", "11 09:00"]);
    assert_eq!(laptop.rows("a").len(), 10);

    for (until, last) in [("10 08:30", "10 08:00 succeeded"), ("10 12:30", "10 12:00 succeeded")] {
        let laptop = off_over_a_slot_that_ran_early("0 * * * *", "07 00:10", until);
        let runs = laptop.runs("a");
        let slots: u64 = runs.iter().map(|run| run.slots).sum();
        let hours = at(until).duration_since(at("01 09:00")).as_hours();
        assert_eq!(slots, hours as u64, "{until}");
        assert_eq!(runs.iter().filter(|run| run.slots > 1).count(), 1, "{until}");
        assert_eq!(laptop.rows("a").last().unwrap(), last);
    }
}

#[test]
fn a_clock_set_back_into_an_absence_leaves_it_accounted_for() {
    let laptop = Laptop::new("01 00:10", [job("a", "0 * * * *")]);
    laptop.off_until("06 00:10");
    laptop.run_for(length("10m"));
    laptop.set_clock(at("02 00:20"));
    laptop.run_for(length("10m"));
    laptop.set_clock(at("06 00:30"));
    laptop.until("06 01:10");
    assert_eq!(laptop.runs("a").iter().map(|run| run.slots).sum::<u64>(), 5 * 24 + 1);
}

#[test]
fn history_that_a_wrong_clock_pruned_is_not_run_again() {
    let laptop = Laptop::new("01 00:30", [job("a", "0 * * * *")]);
    laptop.until("02 00:10");
    laptop.set_clock(at("2027-10-01 00:10"));
    laptop.run_for(length("20h"));
    laptop.set_clock(at("02 00:20"));
    let before = laptop.starts("a").len();
    laptop.until("02 01:30");
    assert_eq!(laptop.starts("a")[before..], ["02 01:00"]);
}

#[test]
fn a_second_boot_in_2098_runs_no_slot_again() {
    let laptop = Laptop::new("01 00:30", [job("a", "0 * * * *")]);
    for (day, far) in [("02", FAR), ("03", "2098-12-01 12:00")] {
        laptop.until(&format!("{day} 00:10"));
        laptop.set_clock(at(far));
        laptop.run_for(length("20h"));
        let before = laptop.starts("a").len();
        laptop.set_clock(at(&format!("{day} 00:20")));
        laptop.until(&format!("{day} 01:30"));
        assert_eq!(laptop.starts("a")[before..], [format!("{day} 01:00")]);
    }
}

#[test]
fn a_retry_that_a_wrong_clock_timed_is_not_put_off_for_years() {
    let laptop = Laptop::new("01 07:00", [Job { retries: 1, ..job("a", "@reboot") }]);
    laptop.cue("a", "10m", 1);
    laptop.off_until("01 08:00");
    laptop.set_clock(at(FAR));
    laptop.run_for(length("10m30s"));
    laptop.set_clock(at("01 08:10:30"));
    laptop.until("01 09:00");
    assert_eq!(laptop.rows("a")[1..], ["01 08:00 failed", "01 08:00 succeeded"]);
}

#[test]
fn a_job_added_under_a_wrong_clock_runs_once_it_is_right() {
    let laptop = Laptop::new("01 07:00", []);
    laptop.sleep_until(FAR);
    laptop.edit([job("a", "08:00")]);
    laptop.set_clock(at("01 07:10"));
    laptop.until("01 09:00");
    assert_eq!(laptop.starts("a"), ["01 08:00"]);
}

#[test]
fn a_move_from_tokyo_to_london_does_not_repeat_the_day() {
    let laptop = Laptop::new("01 08:00", [job("a", "09:00")]);
    laptop.until("01 10:00");
    laptop.reboot_after(length("5h"));
    laptop.edit([job_in("Europe/London", "a", "09:00")]);
    laptop.start_daemon();
    laptop.until("02 23:00");
    assert_eq!(laptop.starts("a"), ["01 09:00", "02 18:00"]);
}

#[test]
fn a_move_from_london_to_tokyo_does_not_lose_the_day() {
    let laptop = Laptop::new("01 14:00", [job_in("Europe/London", "a", "09:00")]);
    laptop.edit([job("a", "09:00")]);
    laptop.until("02 23:00");
    assert_eq!(laptop.starts("a"), ["01 14:00", "02 09:00"]);
}

#[test]
fn a_move_in_the_midst_of_a_slots_jitter_neither_repeats_nor_loses_it() {
    for name in ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l"] {
        let laptop = Laptop::new("01 08:00", [jittered(job(name, "09:00"), "1h")]);
        laptop.until("01 09:30");
        laptop.edit([jittered(job_in("Europe/London", name, "09:00"), "1h")]);
        laptop.until("02 08:00");
        assert_eq!(laptop.starts(name).len(), 1, "{name}");
    }
}

#[test]
fn a_move_does_not_repeat_a_slot_that_two_schedules_share() {
    for moves_at in ["01 09:00:30", "01 08:30"] {
        let laptop = Laptop::new("01 08:00", [job("a", "09:00 + 09:00-12:00")]);
        laptop.until("01 09:00:30");
        laptop.set_clock(at(moves_at));
        laptop.edit([job_in("Europe/London", "a", "09:00 + 09:00-12:00")]);
        laptop.until("02 08:00");
        assert_eq!(laptop.starts("a"), ["01 09:00"], "{moves_at}");
    }
}

#[test]
fn a_fixed_time_runs_once_on_each_day_that_the_clocks_change() {
    let new_york = |name, schedule| job_in("America/New_York", name, schedule);
    let spring = Laptop::new("14 00:00", [new_york("a", "02:30")]);
    spring.until("15 23:00");
    assert_eq!(spring.starts("a"), ["14 16:00", "15 15:30"]);

    let autumn =
        Laptop::new("2027-11-07 13:45", [new_york("a", "01:30"), new_york("b", "30 * * * *")]);
    autumn.until("2027-11-07 16:00");
    assert_eq!(autumn.starts("a"), ["2027-11-07 14:30"]);
    assert_eq!(autumn.starts("b"), ["2027-11-07 14:30", "2027-11-07 15:30"]);
}

#[test]
fn a_clock_that_was_never_set_does_not_run_a_done_job_again() {
    let laptop = Laptop::new("01 08:00", [Job { once_per: Some(Unit::Day), ..job("a", "") }]);
    laptop.run("a");
    laptop.set_clock(at("2001-01-01 09:00"));
    laptop.run("a");
    assert_eq!(laptop.rows("a"), ["2001-01-01 09:00 missed clock", "01 08:00 succeeded"]);
}

#[test]
fn a_slot_has_its_own_row_though_a_wrong_clocks_stretch_of_misses_claims_it() {
    let laptop = Laptop::new("20 12:00", [job("a", "08:00")]);
    laptop.until("22 12:00");
    for time in ["12 12:00", "14 09:00", "12 13:00", "2027-10-01 12:00", "12 14:00"] {
        laptop.set_clock(at(time));
        laptop.run_for(length("10m"));
    }
    laptop.until("19 12:00");
    laptop.off_until("21 13:00");
    assert!(laptop.rows("a").iter().any(|row| row.starts_with("20 08:00 missed")));
}

#[test]
fn a_slot_that_was_redone_by_hand_is_not_offered_again_when_the_clock_is_corrected() {
    let a = job("a", "08:00");
    let laptop = Laptop::new("01 12:00", [a.clone()]);
    laptop.set_clock(at("05 12:00"));
    laptop.run_for(length("10m"));
    laptop.terminate(&laptop.daemon().unwrap());
    laptop.run_for(length("1m"));
    laptop.set_clock(at("02 09:00"));
    laptop.retry_on(0, &a, redo::Request::default()).unwrap().unwrap();
    laptop.until("02 09:10");
    laptop.start_daemon();
    laptop.until("02 12:00");
    assert_eq!(laptop.starts("a"), ["05 12:00", "02 09:00"]);
}

#[test]
fn an_attempt_that_a_killed_retry_gives_back_does_not_wait_for_a_wrong_clocks_time() {
    let a = Job { retries: 1, retry_delay: length("1h"), ..online(job("a", "")) };
    let laptop = Laptop::new("2098-06-01 12:00", [a.clone()]);
    laptop.cue("a", "1m", 1);
    laptop.queue(&a, Addition::default()).unwrap();
    laptop.run_for(length("10m"));
    laptop.set_online(false);
    let call =
        laptop.retry_on(0, &a, redo::Request::default()).unwrap().unwrap().supervisor.unwrap();
    laptop.run_for(length("1s"));
    laptop.kill(&call);
    laptop.set_online(true);
    laptop.set_clock(at("01 12:00"));
    laptop.until("01 14:00");
    assert_eq!(laptop.starts("a").len(), 2);
}

#[test]
fn a_slot_that_ran_before_a_move_west_does_not_run_again_when_its_minute_changes() {
    let laptop = Laptop::new("01 02:00", [job("a", "03:00")]);
    laptop.until("01 03:01");
    let moved = job_in("America/New_York", "a", "03:00");
    laptop.edit([moved.clone()]);
    laptop.until("01 12:00");
    laptop.edit([jittered(moved, "6h")]);
    laptop.until("02 12:00");
    assert_eq!(laptop.starts("a"), ["01 03:00"]);
}

#[test]
fn a_slot_that_ran_before_a_move_west_does_not_run_again_after_any_edit() {
    let new_york = |schedule| job_in("America/New_York", "a", schedule);
    // 03:00 in New York is 17:00 in Tokyo.
    for (edited_at, edited) in [
        ("01 03:01", vec![new_york("0 3 * * *")]),
        ("01 12:00", vec![new_york("03:00-05:00")]),
        ("01 17:01", vec![jittered(new_york("03:00"), "6h")]),
        ("01 12:00", vec![new_york("23:00"), new_york("03:00")]),
    ] {
        let laptop = Laptop::new("01 02:00", [job("a", "03:00")]);
        laptop.until("01 03:01");
        laptop.edit([new_york("03:00")]);
        laptop.until(edited_at);
        edited.into_iter().for_each(|job| laptop.edit([job]));
        laptop.until("02 23:30");
        assert_eq!(laptop.rows("a"), ["01 03:00 succeeded", "02 17:00 succeeded"], "{edited_at}");
    }
}

#[test]
fn a_move_west_with_an_edit_runs_only_the_new_time_of_day() {
    let laptop = Laptop::new("01 02:00", [job("a", "03:00")]);
    laptop.until("01 05:00");
    laptop.edit([job_in("America/New_York", "a", "0 3,4 * * *")]);
    laptop.until("02 17:30");
    assert_eq!(laptop.starts("a"), ["01 03:00", "01 18:00", "02 17:00"]);
}

#[test]
fn an_edit_keeps_a_time_of_day_that_another_schedule_has_in_its_own_zone() {
    let new_york = |schedule| job_in("America/New_York", "a", schedule);
    let laptop = Laptop::new("01 02:00", [new_york("03:00 Asia/Tokyo + 03:00")]);
    laptop.until("01 05:00");
    laptop.edit([new_york("03:00")]);
    laptop.until("01 23:00");
    assert_eq!(laptop.starts("a"), ["01 03:00", "01 17:00"]);
}
