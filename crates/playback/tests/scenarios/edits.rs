use offpeak_core::model::job::Job;

use crate::laptop::*;

#[test]
fn saving_the_file_unchanged_just_before_a_placed_slot_keeps_it() {
    let placed = jittered(job("a", "12:00-13:00"), "1m");
    let due = placed.timings[0].next_slot(at("01 00:00")).unwrap().due;
    let laptop = Laptop::new("01 00:00", [placed.clone()]);
    laptop.run_until(due - length("23s"));
    laptop.edit([placed]);
    laptop.until("01 23:00");
    assert_eq!(laptop.runs("a").iter().map(|run| run.started_at).collect::<Vec<_>>(), [Some(due)]);
}

#[test]
fn an_edited_time_has_no_past_even_after_a_restart() {
    let laptop = Laptop::new("01 18:00", [job("a", "19:00")]);
    laptop.until("02 10:00");
    laptop.edit([job("a", "21:00")]);
    laptop.restart_daemon();
    laptop.until("02 23:00");
    assert_eq!(laptop.rows("a"), ["01 19:00 succeeded", "02 21:00 succeeded"]);
}

#[test]
fn an_edit_made_while_the_daemon_is_down_keeps_the_slot_that_was_owed() {
    let laptop = Laptop::new("01 07:00", [job("a", "08:00")]);
    laptop.reboot_after(length("3h"));
    laptop.edit([job("a", "09:00")]);
    laptop.start_daemon();
    laptop.until("02 12:00");
    assert_eq!(laptop.rows("a"), ["01 08:00 succeeded", "02 09:00 succeeded"]);
}

#[test]
fn a_new_job_has_no_past_and_nor_has_one_that_comes_back() {
    let laptop = Laptop::new("01 09:00", []);
    laptop.edit([job("a", "08:00")]);
    laptop.until("02 09:00");
    laptop.edit([]);
    laptop.until("05 09:00");
    laptop.edit([job("a", "08:00")]);
    laptop.until("06 09:00");
    assert_eq!(laptop.rows("a"), ["02 08:00 succeeded", "06 08:00 succeeded"]);
}

#[test]
fn an_open_window_runs_once_wherever_an_edit_moves_its_start() {
    for (before, after) in [("0s", "2h"), ("2h", "0s")] {
        for now in ["01 20:10", "01 20:40", "01 21:10", "01 21:40", "01 22:10"] {
            let window = |jitter| jittered(job("a", "20:00-23:00"), jitter);
            let laptop = Laptop::new("01 19:00", [window(before)]);
            laptop.until(now);
            laptop.edit([window(after)]);
            laptop.until("02 12:00");
            assert_eq!(laptop.rows("a"), ["01 20:00 succeeded"], "{before} to {after} at {now}");
        }
    }
}

#[test]
fn removing_a_job_lets_its_run_finish_and_ends_its_retry() {
    let laptop = Laptop::new("01 07:00", [Job { retries: 1, ..job("a", "08:00") }]);
    laptop.cue("a", "10m", 1);
    laptop.until("01 08:05");
    laptop.edit([]);
    laptop.until("01 09:00");
    assert_eq!(laptop.rows("a"), ["01 08:00 failed", "01 08:00 skipped removed"]);
}

#[test]
fn removing_a_job_ends_a_run_that_is_still_waiting() {
    let laptop = Laptop::new("01 07:00", [online(job("a", "08:00"))]);
    laptop.set_online(false);
    laptop.until("01 08:05");
    laptop.edit([]);
    laptop.set_online(true);
    laptop.until("01 09:00");
    assert_eq!(laptop.rows("a"), ["01 08:00 skipped removed"]);
}

#[test]
fn shortening_quiet_hours_frees_the_run_that_waits_them_out() {
    let laptop = Laptop::new("01 00:00", [quiet(job("a", "02:00"), "01:00-09:00")]);
    laptop.until("01 03:00");
    laptop.edit([quiet(job("a", "02:00"), "01:00-05:00")]);
    laptop.until("01 12:00");
    assert_eq!(laptop.starts("a"), ["01 05:00"]);
}

#[test]
fn an_edit_after_the_clock_went_back_does_not_free_a_run_before_its_slot() {
    let laptop = Laptop::new("01 00:00", [quiet(job("a", "02:00"), "01:00-09:00")]);
    laptop.until("01 03:00");
    laptop.set_clock(at("01 00:30"));
    laptop.edit([quiet(job("a", "02:00"), "01:00-05:00")]);
    laptop.until("01 12:00");
    assert_eq!(laptop.starts("a"), ["01 05:00"]);
}

#[test]
fn a_reboot_job_runs_once_for_each_boot_and_not_for_a_restart_or_an_edit() {
    let laptop = Laptop::new("01 07:00", [job("a", "@reboot")]);
    laptop.until("01 08:00");
    laptop.restart_daemon();
    laptop.edit([job("a", "@reboot"), job("b", "@reboot")]);
    laptop.restart_daemon();
    laptop.sleep_until("01 09:00");
    laptop.until("01 10:00");
    laptop.off_until("01 11:00");
    assert_eq!(laptop.all_starts(), ["a 01 07:00", "a 01 11:00", "b 01 11:00"]);
}

#[test]
fn a_reboot_run_left_over_from_the_last_boot_gives_way_to_this_ones() {
    let laptop = Laptop::new("01 07:00", []);
    laptop.set_online(false);
    laptop.edit([online(job("a", "@reboot")), job("late", "07:30")]);
    laptop.off_until("01 07:10");
    laptop.set_online(true);
    laptop.off_until("01 08:00");
    laptop.until("01 09:00");
    assert_eq!(laptop.starts("a"), ["01 08:00"]);
}
