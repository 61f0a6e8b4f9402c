//! A job with `was` keeps its past, whenever the edit comes.

use offpeak_core::model::job::Job;
use offpeak_core::model::period::Unit;
use offpeak_core::model::rename::Names;
use offpeak_core::run::{control, renames};

use crate::laptop::*;

/// The job as `b`, with the times that it had.
fn renamed(job: &Job) -> Job {
    Job { name: "b".parse().unwrap(), was: vec![job.name.clone()], ..job.clone() }
}

#[test]
fn each_slot_runs_once_whenever_the_rename_comes() {
    let old =
        Job { retries: 1, retry_delay: length("20m"), ..quiet(job("a", "08:00"), "07:00-09:00") };
    // Before the slot, in the wait, in the first attempt, before the retry, in it, and afterwards.
    for now in ["01 06:30", "01 08:30", "01 09:05", "01 09:20", "01 09:35", "01 12:00"] {
        let laptop = Laptop::new("01 06:00", [old.clone()]);
        for name in ["a", "b"] {
            laptop.cue(name, "10m", u8::from(name == "a" || now < "01 09:00"));
        }
        if now > "01 09:30" {
            laptop.cue("a", "10m", 0);
        } else if now < "01 09:00" {
            laptop.cue("b", "10m", 0);
        }
        laptop.until(now);
        laptop.edit([renamed(&old)]);
        laptop.until("02 12:00");
        let expected = ["01 08:00 failed", "01 08:00 succeeded", "02 08:00 succeeded"];
        assert_eq!(laptop.rows("b"), expected, "at {now}");
        assert_eq!((laptop.all_starts().len(), laptop.rows("a").len()), (3, 0), "at {now}");
    }
}

#[test]
fn a_slot_that_passed_with_no_daemon_is_caught_up_under_the_new_name() {
    let old = job("a", "08:00");
    let laptop = Laptop::new("01 07:00", [old.clone()]);
    laptop.reboot_after(length("3h"));
    laptop.edit([renamed(&old)]);
    laptop.start_daemon();
    laptop.until("01 12:00");
    assert_eq!(laptop.all_starts(), ["b 01 10:00"]);
}

#[test]
fn a_slot_that_fell_in_a_pause_of_the_old_name_is_not_caught_up() {
    let old = job("a", "08:00");
    let laptop = Laptop::new("01 07:00", [old.clone()]);
    laptop.transact(|txn| Ok(control::pause(txn, Some(&old.name), None, None)?)).unwrap();
    laptop.reboot_after(length("3h"));
    laptop.transact(|txn| Ok(control::resume(txn, Some(&old.name))?)).unwrap();
    laptop.edit([renamed(&old)]);
    laptop.start_daemon();
    laptop.until("01 12:00");
    assert_eq!(laptop.rows("b"), ["01 08:00 skipped paused"]);
}

#[test]
fn a_rename_keeps_the_place_in_a_pools_line() {
    let jobs = [("first", "08:00"), ("a", "08:01"), ("last", "08:02")];
    let [first, old, last] = jobs.map(|(name, time)| pooled(job(name, time), 1));
    let laptop = Laptop::new("01 07:00", [first.clone(), old.clone(), last.clone()]);
    laptop.cue("first", "10m", 0);
    laptop.cue("b", "5m", 0);
    laptop.until("01 08:05");
    laptop.edit([first, renamed(&old), last]);
    laptop.until("01 09:00");
    assert_eq!(laptop.all_starts(), ["first 01 08:00", "b 01 08:10", "last 01 08:15"]);
}

#[test]
fn undoing_the_edit_keeps_the_done_mark() {
    let old = Job { once_per: Some(Unit::Day), ..job("a", "0 * * * *") };
    let laptop = Laptop::new("01 07:30", [old.clone()]);
    laptop.until("01 08:30");
    laptop.edit([renamed(&old)]);
    laptop.until("01 09:30");
    laptop.edit([old]);
    laptop.until("01 10:30");
    assert_eq!(
        laptop.rows("a"),
        ["01 08:00 succeeded", "01 09:00 skipped done", "01 10:00 skipped done"]
    );
}

#[test]
fn a_daemon_that_has_not_read_the_rename_loses_no_run() {
    for (reads_it, name) in [(true, "b"), (false, "a")] {
        let old = online(job("a", "*/10 * * * *"));
        let laptop = Laptop::new("01 07:55", [old.clone()]);
        laptop.set_online(false);
        laptop.until("01 08:05");
        let names = Names::of(&[renamed(&old)]);
        laptop.transact(|txn| Ok(renames::reconcile_in(txn, &names, false)?)).unwrap();
        laptop.set_online(true);
        laptop.until("01 08:06");
        assert_eq!(laptop.rows("b"), ["01 08:00 pending network"]);
        if reads_it {
            laptop.edit([renamed(&old)]);
        }
        laptop.until("01 08:25");
        let rows = laptop.rows(name);
        assert_eq!((rows.len(), &*rows[2]), (3, "01 08:20 succeeded"), "{rows:?}");
        assert_eq!(laptop.history().unwrap().len(), 3);
    }
}
