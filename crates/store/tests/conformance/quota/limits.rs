//! Each rule, as runs and bookings meet it.

use offpeak_core::model::error::CoreError;
use offpeak_core::quota::{self, NextCard, Request, Settlement, Until, When};

use super::{Site, at, card, card_on, length, record};

#[test]
fn the_quotas_day_counts_and_not_the_hosts() {
    let mut site = Site::new("2026-09-02T03:32+02:00", "day=1 zone=America/Los_Angeles");
    site.quotas.zone = "Europe/Berlin".parse().unwrap();
    site.charge("q").unwrap();
    let refusal = site.charge("q").unwrap_err();
    assert_eq!(refusal.message, "q is full for 2026-09-01: 1 done + 0 queued of 1 per day");
    assert_eq!(refusal.opens_at, None);
    site.go_to("2026-09-02T09:43+02:00");
    site.charge("q").unwrap();
}

#[test]
fn a_quota_keeps_the_zone_that_it_was_first_used_in() {
    let mut site = Site::new("2026-09-02T09:00+09:00", "day=1");
    site.quotas.zone = "Asia/Tokyo".parse().unwrap();
    site.charge("q").unwrap();
    site.quotas.zone = "America/Los_Angeles".parse().unwrap();
    site.go_to("2026-09-02T23:00+09:00");
    site.charge("q").unwrap_err();
    site.go_to("2026-09-03T00:00+09:00");
    site.charge("q").unwrap();
}

#[test]
fn a_day_with_no_midnight_begins_at_one() {
    let mut site = Site::new("2018-11-03T12:00-03:00", "day=1 zone=America/Sao_Paulo");
    site.add(card("a"));
    let view = site.add(card("b")).view;
    assert_eq!(view.zone.rfc3339(view.due.unwrap()), "2018-11-04T01:00:00-02:00");
}

#[test]
fn a_day_turns_at_day_starts() {
    let mut site = Site::new("09-07 23:00", "day=1 starts=04:00");
    site.charge("q").unwrap();
    site.go_to("09-08 03:59");
    assert!(site.charge("q").unwrap_err().message.contains("2026-09-07"));
    assert_eq!(site.add(card("a")).view.due, Some(at("09-08 04:00")));
}

#[test]
fn a_week_and_a_month_turn_where_the_rules_say() {
    let mut site = Site::new("09-10 10:00", "week=1 week_starts=Thu_21:00");
    site.add(card("a"));
    let second = site.add(card("b"));
    assert_eq!(second.view.due, Some(at("09-10 21:00")));
    assert!(second.passed_over.unwrap().starts_with("the week from 2026-09-03 21:00 is full"));
    site.post("a");
    assert!(matches!(site.next_card(), NextCard::Refused(_)));
    site.go_to("09-10 21:00");
    site.post("b");

    let mut site = Site::new("09-10 10:00", "month=1 month_starts=17");
    site.charge("q").unwrap();
    assert!(site.charge("q").unwrap_err().message.contains("the month from 2026-08-17"));
    assert_eq!(site.add(card("a")).view.due, Some(at("09-17 00:00")));
}

#[test]
fn every_rolling_rule_holds_at_once() {
    let mut site = Site::new("09-07 10:00", "rolling=2/5h rolling=3/7d");
    let booked = ["a", "b", "c", "d", "e", "f"].map(|id| site.add(card(id)).view.due.unwrap());
    let expected = ["07 10:00", "07 10:00", "07 15:00", "14 10:00", "14 10:00", "14 15:00"];
    assert_eq!(booked, expected.map(|time| at(&format!("09-{time}"))));
    assert!(site.charge("q").unwrap_err().message.ends_with("of 3 in any 7d"));
}

#[test]
fn every_calendar_rule_holds_at_once() {
    let mut site = Site::new("09-24 10:30", "hour=1 day=2 week=3 month=5");
    let mut due = |id| site.add(card(id)).view.due.unwrap();
    let booked = ["a", "b", "c", "d", "e", "f", "g"].map(&mut due);
    let expected = [
        "09-24 10:30",
        "09-24 11:00",
        "09-25 00:00",
        "09-28 00:00",
        "09-28 01:00",
        "10-01 00:00",
        "10-05 00:00",
    ];
    assert_eq!(booked, expected.map(at));
}

#[test]
fn a_rolling_day_does_not_turn_at_midnight() {
    let mut site = Site::new("09-07 23:50", "rolling=1/24h");
    site.charge("q").unwrap();
    site.go_to("09-08 00:10");
    let refusal = site.charge("q").unwrap_err();
    assert_eq!(refusal.message, "q is full until 23:50: 1 done or queued of 1 in any 24h");
    assert_eq!(refusal.opens_at, Some(at("09-08 23:50")));
    site.go_to("09-08 23:50");
    site.charge("q").unwrap();
}

#[test]
fn a_slot_200_ms_early_waits_and_keeps_its_day() {
    let mut site = Site::new("09-07 09:00", "rolling=1/24h");
    site.add_all("monday tuesday");
    site.go_to("09-07 12:00:00.2");
    let monday = site.start_next();
    site.settle(&monday, Settlement::Done);
    assert!(matches!(site.next_card(), NextCard::None(_)));

    site.go_to("09-08 12:00");
    let NextCard::Refused(refusal) = site.next_card() else { panic!("it is a little early") };
    assert_eq!(refusal.opens_at, Some(at("09-08 12:00:00.2")));
    site.go_to("09-08 12:00:00.2");
    site.start_next();
    assert_eq!(site.board(), "monday done 09-07, tuesday started 09-08");
}

#[test]
fn a_rolling_booking_is_checked_against_every_span_that_holds_it() {
    let mut site = Site::new("09-07 00:00", "rolling=2/3d");
    site.add(card_on("a", "09-10"));
    site.add(card_on("b", "09-12"));
    // Looking back from the 11th there is one card, and looking ahead there is one.
    assert_eq!(site.add(card_on("between", "09-11")).view.due, Some(at("09-13 00:00")));
    assert_eq!(site.add(card_on("before", "09-09")).view.due, Some(at("09-09 00:00")));
}

#[test]
fn min_gap_keeps_clear_of_uses_on_both_sides() {
    let mut site = Site::new("09-07 23:00", "gap=2h");
    site.add(card_on("later", "09-08"));
    let refusal = site.charge("q").unwrap_err();
    assert_eq!(refusal.message, "q keeps uses 2h apart, and has one at 2026-09-08 00:00");
    assert_eq!(refusal.opens_at, Some(at("09-08 02:00")));
}

#[test]
fn headroom_and_costs_count() {
    let mut site = Site::new("09-07 09:00", "day=50 headroom=10%");
    site.charge("q=40 q=3").unwrap();
    let refusal = site.charge("q=3").unwrap_err();
    assert_eq!(refusal.message, "q is too full for 2026-09-07: 43 done + 0 queued of 45 per day");
    site.charge("q=2").unwrap();
    let dear = Request { cost: "46".parse().ok(), ..card("dear") };
    assert!(site.try_add(dear).unwrap().unwrap_err().message.contains("a cost of 46 never fits"));
}

#[test]
fn several_quotas_are_charged_all_or_nothing_and_refunded_together() {
    let mut site = Site::new("09-07 09:00", "day=2");
    site.define("other", "day=1");
    let run = site.charge("q other/me").unwrap();
    assert!(site.charge("q other/me").unwrap_err().message.starts_with("other/me is full"));
    assert_eq!(site.uses().len(), 1);

    let file = std::mem::take(&mut site.quotas);
    site.write(|tx, quotas| quota::refund(tx, quotas, run)).unwrap();
    site.quotas = file;
    site.charge("q=2 other/me").unwrap();
}

#[test]
fn a_run_leaves_queued_cards_their_room() {
    let mut site = Site::new("09-07 09:00", "day=2");
    site.add(Request { draft: true, ..card("a") });
    site.charge("q").unwrap();
    let refusal = site.charge("q").unwrap_err();
    assert_eq!(refusal.message, "q is full for 2026-09-07: 1 done + 1 queued of 2 per day");
}

#[test]
fn a_hold_makes_every_job_wait_until_it_ends() {
    let mut site = Site::new("09-07 11:00", "day=50");
    site.hold("q", Until::Reset("15:00".parse().unwrap()));
    for account in ["q/a", "q/b"] {
        let refusal = site.charge(account).unwrap_err();
        assert_eq!(refusal.message, format!("{account} is on hold until 15:00"));
        assert_eq!(refusal.opens_at, Some(at("09-07 15:00")));
    }
    site.go_to("09-07 15:00");
    site.charge("q/a").unwrap();

    site.hold("q/a", Until::For(length("1h")));
    site.charge("q/a").unwrap_err();
    site.charge("q/b").unwrap();
    site.hold("q", Until::Lifted);
    site.charge("q/a").unwrap();
}

#[test]
fn lifting_a_hold_brings_back_the_cards_that_it_moved() {
    let mut site = Site::new("09-07 11:00", "day=1");
    site.add_all("a b");
    site.add(card_on("far", "09-20"));
    site.hold("q", Until::At(When::Date("2026-10-01".parse().unwrap())));
    assert_eq!(site.board(), "a queued 10-01, b queued 10-02, far queued 10-03");
    site.hold("q", Until::Lifted);
    assert_eq!(site.board(), "a queued 09-07, b queued 09-08, far queued 09-20");
}

#[test]
fn a_quota_is_used_always_with_an_account_or_never() {
    let mut site = Site::new("09-07 09:00", "day=1");
    assert!(matches!(site.try_charge("q q/me"), Err(CoreError::Input(_))));
    let run = site.charge("q/@Me").unwrap();
    site.charge("q/me").unwrap_err();
    assert!(matches!(site.try_charge("q"), Err(CoreError::Input(_))));
    assert!(matches!(site.try_add(card("a")), Err(CoreError::Input(_))));
    assert!(matches!(site.record(&[record("a", at("09-01 00:00"))]), Err(CoreError::Input(_))));

    // A first use that was a mistake, and was refunded, restricts no later use.
    site.write(|tx, quotas| quota::refund(tx, quotas, run)).unwrap();
    site.charge("q").unwrap();
    assert!(matches!(site.try_charge("q/me"), Err(CoreError::Input(_))));
}

#[test]
fn a_quota_that_is_unknown_or_has_no_rule_is_an_error() {
    let mut site = Site::new("09-07 09:00", "horizon=1d");
    site.define("qiita", "day=1");
    assert!(site.try_charge("q").unwrap_err().to_string().contains("has no rule"));
    assert!(site.try_charge("qita").unwrap_err().to_string().contains("did you mean `qiita`?"));
}

#[test]
fn the_calendar_shows_what_every_rule_leaves() {
    let mut site = Site::new("09-07 20:00", "day=10 gap=3h");
    site.charge("q").unwrap();
    site.add_all("a b");
    let from = "2026-09-06".parse().ok();
    let outlook = site.read(|tx, quotas| quota::outlook(tx, quotas, None, from, 4)).remove(0);
    let days: Vec<_> = outlook.days.iter().map(|day| (day.used, day.queued, day.free)).collect();
    assert_eq!(days, [(0, 0, 0), (1, 1, 0), (0, 1, 7), (0, 0, 8)]);
    assert_eq!((outlook.waiting, outlook.next_free), (2, Some(at("09-08 05:00"))));
}
