use offpeak_core::model::error::Fault;
use offpeak_core::model::job::{Job, Overlap};
use offpeak_core::model::period::Unit;
use offpeak_core::model::run::Outcome;

use crate::laptop::*;

#[test]
fn an_overdue_job_that_kills_the_daemon_is_not_started_again() {
    for takes_its_supervisor_too in [false, true] {
        let laptop = Laptop::new("01 07:00", [job("a", "08:00")]);
        laptop.cue("a", "1m", 0);
        laptop.off_until("01 10:00");
        laptop.kill(&laptop.daemon().unwrap());
        if takes_its_supervisor_too {
            laptop.processes().iter().for_each(|process| laptop.kill(&process.id));
        }
        laptop.start_daemon();
        laptop.until("01 23:00");
        assert_eq!(laptop.starts("a"), ["01 10:00"]);
    }
}

#[test]
fn a_job_that_outlives_its_supervisor_blocks_a_second_copy_and_keeps_its_seat() {
    let jobs = [job("a", "08:00 + 08:05"), job("b", "08:02")].map(|job| pooled(job, 1));
    let laptop = Laptop::new("01 07:59", jobs).watchful();
    laptop.cue("a", "10m", 0);
    laptop.until("01 08:01");
    laptop.kill(&laptop.processes_of("a").1);
    laptop.until("01 08:20");
    assert_eq!(laptop.rows("a"), ["01 08:00 interrupted crash", "01 08:05 skipped overlap"]);
    assert!(
        (at("01 08:10")..=at("01 08:10:01")).contains(&laptop.runs("b")[0].started_at.unwrap())
    );
}

#[test]
fn an_orphan_is_ended_at_its_timeout() {
    let limited = Job { timeout: Some(length("5m")), ..job("a", "08:00") };
    let laptop = Laptop::new("01 07:59", [limited]).watchful();
    laptop.cue("a", "1d", 0);
    laptop.until("01 08:01");
    laptop.kill(&laptop.processes_of("a").1);
    laptop.until("01 08:05:03");
    assert_eq!(laptop.rows("a"), ["01 08:00 timed_out timeout"]);
    assert_eq!(laptop.processes().len(), 1, "only the daemon is left");
}

#[test]
fn after_an_interrupted_run_verify_decides_whether_the_work_is_repeated() {
    let rows = |verify| {
        let twice = job("a", "06:30 + 13:30");
        let twice =
            Job { once_per: Some(Unit::Day), overlap: Overlap::Queue, verify: check(), ..twice };
        let laptop = Laptop::new("01 06:00", [twice]);
        laptop.cue("a", "10m", 0);
        laptop.cue("a verify", "1s", verify);
        laptop.until("01 06:35");
        laptop.off_until("01 07:00");
        laptop.until("01 23:00");
        laptop.rows("a")
    };
    assert_eq!(rows(0), ["01 06:30 succeeded verify", "01 13:30 skipped done"]);
    assert_eq!(rows(1), ["01 06:30 interrupted crash", "01 13:30 succeeded"]);
}

#[test]
fn a_shutdown_lets_running_jobs_finish_and_leaves_waiting_ones_owed() {
    let jobs = [job("a", "08:00"), job("b", "08:01")].map(|job| pooled(job, 1));
    let laptop = Laptop::new("01 07:00", jobs);
    laptop.cue("a", "10m", 0);
    laptop.until("01 08:05");
    laptop.terminate(&laptop.daemon().unwrap());
    laptop.until("01 09:00");
    assert_eq!(laptop.rows("a"), ["01 08:00 succeeded"]);
    laptop.start_daemon();
    assert_eq!(laptop.starts("b"), ["01 09:00"]);
}

/// The outcome of one slot and its number of starts, when something strikes at each step in turn.
fn struck_everywhere(fault: Option<Fault>) -> Vec<(Outcome, usize)> {
    let strike = |step: u32| {
        let laptop = Laptop::new("01 07:59:30", [job("a", "08:00")]).watchful();
        laptop.run_for(length("1s"));
        let mut seen = 0;
        laptop.meddle(move |world, process, _| {
            seen += 1;
            if seen == step && fault.is_none() {
                world.kill(process);
            }
            fault.filter(|_| seen == step)
        });
        laptop.until("01 08:00:30");
        laptop.start_daemon();
        laptop.until("01 08:05");
        assert_eq!(laptop.runs("a").len(), 1, "step {step}");
        (laptop.runs("a")[0].outcome, laptop.starts("a").len())
    };
    let mut results: Vec<_> = (1..30).map(strike).collect();
    results.retain(|result| *result != (Outcome::Succeeded, 1));
    results
}

#[test]
fn a_crash_at_any_write_costs_at_most_the_result_of_one_start() {
    // Between the record of the process and the record of its end, nobody can know what it did.
    assert_eq!(struck_everywhere(None), [(Outcome::Interrupted, 0), (Outcome::Interrupted, 1)]);
}

#[test]
fn a_store_that_fails_at_any_write_loses_no_run() {
    assert_eq!(struck_everywhere(Some(Fault::InDoubt)), []);
}
