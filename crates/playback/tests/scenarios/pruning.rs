use offpeak_core::model::job::Job;
use offpeak_core::model::period::Unit;
use offpeak_core::model::policy::Policy;
use offpeak_core::model::run::Outcome;
use offpeak_core::run::queue::Addition;
use offpeak_core::run::redo::{Refusal, Request};

use crate::laptop::*;

fn keeping(keep: &str, job: Job) -> Laptop {
    Laptop::with_policy("01 00:00", Policy { keep: length(keep), ..Policy::default() }, [job])
}

#[test]
fn history_older_than_keep_goes() {
    let laptop = keeping("14d", job("a", "08:00"));
    laptop.until("31 23:00");
    assert_eq!(laptop.rows("a")[0], "18 08:00 succeeded");
}

#[test]
fn the_latest_runs_and_the_latest_success_stay_however_old() {
    let laptop = keeping("1d", job("a", "08:00"));
    laptop.until("02 12:00");
    (0..30).for_each(|_| laptop.cue("a", "0s", 1));
    laptop.until("20 23:00");
    let rows = laptop.rows("a");
    assert_eq!(rows.len(), 11);
    assert_eq!(rows[..2], ["02 08:00 succeeded", "11 08:00 failed"]);
}

#[test]
fn a_short_keep_does_not_forget_that_the_month_is_done() {
    let laptop = keeping("1d", Job { once_per: Some(Unit::Month), ..job("a", "08:00") });
    laptop.until("2027-04-01 12:00");
    assert_eq!(laptop.starts("a"), ["01 08:00", "2027-04-01 08:00"]);
}

#[test]
fn a_boot_in_2098_prunes_nothing() {
    let laptop = keeping("90d", job("a", "08:00"));
    laptop.until("20 12:00");
    laptop.off_until("2098-06-01 12:00");
    laptop.run_for(length("3h"));
    laptop.set_clock(at("20 15:00"));
    laptop.until("20 16:00");
    assert_eq!(laptop.rows("a").iter().filter(|row| !row.starts_with("2098")).count(), 20);
}

#[test]
fn a_clock_that_is_months_ahead_prunes_nothing_in_its_first_week() {
    let laptop = keeping("30d", job("a", "08:00"));
    laptop.until("20 12:00");
    laptop.off_until("2027-10-01 12:00");
    laptop.run_for(length("3d"));
    laptop.set_clock(at("20 15:00"));
    laptop.until("20 16:00");
    assert_eq!(laptop.rows("a").iter().filter(|row| !row.starts_with("2027-10")).count(), 20);
}

#[test]
fn a_day_stays_done_when_a_wrong_clock_has_pruned_its_run() {
    let laptop = keeping("1d", Job { once_per: Some(Unit::Day), ..job("a", "08:00") });
    laptop.until("01 12:00");
    laptop.set_clock(at("10 12:00"));
    laptop.until("25 12:00");
    assert!(!laptop.rows("a").contains(&"01 08:00 succeeded".into()));
    laptop.set_clock(at("01 13:00"));
    let before = laptop.starts("a").len();
    laptop.run("a");
    laptop.until("01 23:00");
    assert_eq!(laptop.starts("a").len(), before);
}

#[test]
fn a_clock_set_back_to_pruned_days_runs_no_slot_again() {
    let laptop = keeping("1d", job("a", "08:00"));
    laptop.until("25 12:00");
    laptop.set_clock(at("03 07:00"));
    laptop.until("06 12:00");
    let answer = laptop.queue_retry_on(0, &job("a", "08:00"), Request::default()).unwrap();
    assert_eq!(answer, Err(Refusal::NothingLost));
    laptop.set_clock(at("25 13:00"));
    laptop.until("26 12:00");
    assert_eq!(laptop.starts("a").len(), 26);
}

#[test]
fn a_success_stays_as_long_as_the_failed_attempt_that_a_wrong_clock_dated_later() {
    let a = Job { retries: 1, retry_delay: length("1h"), ..job("a", "") };
    let laptop = keeping("1d", a.clone());
    laptop.cue("a", "10m", 1);
    laptop.queue(&a, Addition::default()).unwrap();
    laptop.run_for(length("1m"));
    laptop.set_clock(at("20 00:00"));
    laptop.run_for(length("10m"));
    laptop.set_clock(at("01 00:11"));
    laptop.until("02 00:00");
    for _ in 0..12 {
        laptop.run("a");
        laptop.run_for(length("1d"));
    }
    let of_the_slot =
        || laptop.runs("a").into_iter().filter_map(|run| run.queued.and(Some(run.outcome)));
    assert_eq!(Vec::from_iter(of_the_slot()), [Outcome::Failed, Outcome::Succeeded]);
    for _ in 0..20 {
        laptop.run("a");
        laptop.run_for(length("1d"));
    }
    assert_eq!(of_the_slot().count(), 0);
}
