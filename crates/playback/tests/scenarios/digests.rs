//! When the daily digest is queued, and what it covers.

use jiff::Timestamp;
use jiff::civil::time;
use offpeak_core::model::notice::{Audience, Kind};
use offpeak_core::model::policy::Policy;

use crate::laptop::*;

fn laptop(now: &str) -> Laptop {
    let mut policy = Policy::default();
    policy.quotas.zone = job("a", "").zone().clone();
    let (channels, digest) = (vec!["command".into()], Some(time(7, 30, 0, 0)));
    policy.audience = Audience { channels, digest, ..Audience::default() };
    Laptop::with_policy(now, policy, [])
}

/// From when, and until when.
fn digests(laptop: &Laptop) -> Vec<(Timestamp, Timestamp)> {
    let queued = laptop.transact(|txn| Ok(txn.tx.queued_notices(None)?)).unwrap();
    let notices = queued.into_iter().map(|it| it.notice).filter(|it| it.kind == Kind::Digest);
    notices.map(|notice| (notice.first_at, notice.last_at)).collect()
}

fn spans(edges: &[&str]) -> Vec<(Timestamp, Timestamp)> {
    edges.windows(2).map(|pair| (at(pair[0]), at(pair[1]))).collect()
}

#[test]
fn one_comes_each_day_from_the_first_time_after_it_was_asked_for() {
    let laptop = laptop("01 09:00");
    laptop.until("02 12:00");
    laptop.restart_daemon();
    laptop.edit([job("a", "")]);
    laptop.until("03 12:00");
    assert_eq!(digests(&laptop), spans(&["01 07:30", "02 07:30", "03 07:30"]));
}

#[test]
fn after_a_sleep_or_days_off_one_comes_for_all_that_time() {
    let laptop = laptop("01 07:00");
    laptop.until("01 23:00");
    laptop.sleep_until("02 08:00");
    // A wake of a few seconds, with the lid closed.
    laptop.run_for(length("10s"));
    laptop.sleep_until("02 09:00");
    laptop.until("02 12:00");
    laptop.off_until("05 10:00");
    laptop.until("06 12:00");
    let edges = ["2027-02-28 07:30", "01 07:30", "02 09:00:30", "05 10:00", "06 07:30"];
    assert_eq!(digests(&laptop), spans(&edges));
}

#[test]
fn a_clock_that_goes_back_neither_repeats_it_nor_silences_it() {
    let laptop = laptop("01 07:00");
    laptop.until("01 08:00");
    laptop.set_clock(at("01 07:00"));
    laptop.until("01 12:00");
    assert_eq!(digests(&laptop).len(), 1);
    laptop.set_clock(at("2031-01-01 12:00"));
    laptop.run_for(length("1h"));
    laptop.set_clock(at("01 13:00"));
    laptop.until("02 12:00");
    assert_eq!(digests(&laptop).last().unwrap().1, at("02 07:30"));
}
