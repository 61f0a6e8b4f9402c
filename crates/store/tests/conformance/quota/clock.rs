//! A clock that was wrong for one boot.

use offpeak_core::quota::{self, Change, Record, Request, Settlement, Until};

use super::{Site, at, card, card_on, length, record};

const FAR: &str = "2098-03-01T12:00Z";

#[test]
fn use_from_2098_counts_as_todays_and_then_passes() {
    let mut site = Site::new(FAR, "day=1");
    site.charge("q").unwrap();
    site.go_to("09-07 09:00");
    site.charge("q").unwrap_err();
    site.go_to("09-08 09:00");
    site.charge("q").unwrap();
    // Nothing tells which of the two clocks was wrong, so the use also keeps its own date.
    assert_eq!(site.uses()[1].1, at(FAR));
    site.go_to(FAR);
    site.charge("q").unwrap_err();
}

#[test]
fn cards_that_2098_booked_moved_or_expired_come_back() {
    let mut site = Site::new("09-07 09:00", "day=1");
    site.add(card("slid"));
    site.add(Request { draft: true, ..card("draft") });
    site.add(Request { pin: true, ..card_on("pinned", "09-09") });
    site.add(card_on("later", "09-20"));

    site.go_to(FAR);
    site.sweep();
    site.add(Request { date: "2098-03-05".parse().ok(), pin: true, ..card("new") });
    assert!(
        site.board().starts_with("draft expired 09-08, pinned expired 09-09, slid queued 03-01")
    );

    site.go_to("09-07 09:10");
    let recovered = "slid queued 09-07, draft draft 09-08, pinned queued 09-09, later queued 09-20, \
                     new queued 03-05";
    assert_eq!(site.board(), recovered);
    site.sweep();
    assert_eq!(site.board(), recovered);

    site.change("slid", Change::Start);
}

#[test]
fn a_card_posted_in_2098_takes_todays_place() {
    let mut site = Site::new("09-07 09:00", "day=1");
    site.add_all("a b");
    site.go_to(FAR);
    site.post("a");
    site.go_to("09-07 09:10");
    assert_eq!(site.board(), "b queued 09-08, a done 03-01");
}

#[test]
fn a_use_counts_today_when_the_clock_is_ahead_by_about_as_much_for_a_second_time() {
    let mut site = Site::new("2098-03-01T22:00Z", "rolling=1/1h");
    site.charge("q").unwrap();
    site.go_to("09-01 09:00");
    site.charge("q").unwrap_err();
    site.sweep();
    site.go_to(FAR);
    site.charge("q").unwrap();
    site.go_to("09-07 09:00");
    site.charge("q").unwrap_err();
}

#[test]
fn a_card_that_2098_started_and_put_back_returns_to_today() {
    let mut site = Site::new("09-07 09:00", "day=9");
    site.charge("q").unwrap();
    site.add(card("a"));
    // This use counts a second time in 2098, so no move of the card is stored there.
    site.go_to("1971-03-01T12:00Z");
    site.charge("q").unwrap();
    site.go_to(FAR);
    let started = site.start_next();
    site.settle(&started, Settlement::Requeue);
    site.go_to("09-07 10:00");
    assert_eq!(site.board(), "a queued 09-07");
}

#[test]
fn a_hold_that_is_shortened_in_1971_brings_no_card_there() {
    let mut site = Site::new("09-07 09:00", "day=1");
    site.hold("q", Until::For(length("1d")));
    site.add(Request { draft: true, ..card("a") });
    let before = site.board();
    site.go_to("1971-03-01T12:00Z");
    site.hold("q", Until::For(length("1h")));
    site.go_to("09-07 10:00");
    assert_eq!(site.board(), before);
}

#[test]
fn a_hold_that_is_extended_under_a_clock_that_is_behind_keeps_its_own_end() {
    let mut site = Site::new("09-07 09:00", "day=9");
    site.hold("q", Until::For(length("4h")));
    site.go_to("09-02 09:00");
    site.write(|tx, quotas| quota::extend_hold(tx, quotas, &super::q(), Until::For(length("5h"))))
        .unwrap();
    for time in ["09-02 13:30", "09-07 12:30"] {
        site.go_to(time);
        site.charge("q").unwrap_err();
    }
    site.go_to("09-07 14:00");
    site.charge("q").unwrap();
}

#[test]
fn a_hold_set_in_2098_lasts_its_length() {
    let mut site = Site::new(FAR, "day=9");
    site.hold("q", Until::For(length("2h")));
    site.go_to("09-07 09:00");
    assert_eq!(site.charge("q").unwrap_err().opens_at, Some(at("09-07 11:00")));
    site.go_to("09-07 11:00");
    site.charge("q").unwrap();
}

#[test]
fn pruning_in_2098_does_not_forget_today() {
    let mut site = Site::new("09-07 09:00", "day=1");
    site.charge("q").unwrap();
    site.go_to(FAR);
    site.write(|tx, quotas| quota::prune(tx, quotas, at("2097-12-01T00:00Z"))).unwrap();
    site.go_to("09-07 09:10");
    site.charge("q").unwrap_err();
}

#[test]
fn a_clock_that_was_behind_does_not_lose_use() {
    for behind in ["1970-01-01T00:00:09Z", "09-03 09:00"] {
        let mut site = Site::new("09-07 09:00", "day=1");
        site.charge("q").unwrap();
        site.add(Request { pin: true, ..card_on("a", "09-10") });
        site.go_to(behind);
        site.charge("q").unwrap_err();
        site.go_to("09-07 09:10");
        site.charge("q").unwrap_err();
        assert_eq!(site.uses()[0].1, at("09-07 09:00"));
        assert_eq!(site.board(), "a queued 09-10");
    }
}

#[test]
fn use_recorded_for_next_week_is_no_sign_of_a_wrong_clock() {
    let mut site = Site::new("09-07 09:00", "day=1");
    site.record(&[record("scheduled", at("09-14 12:00"))]).unwrap();
    site.add(card("a"));
    site.add(card_on("b", "09-14"));
    assert_eq!(site.board(), "a queued 09-07, b queued 09-15");
    assert!(site.record(&[record("slip", at("2062-09-14T12:00Z"))]).is_err());
}

#[test]
fn a_clock_that_is_behind_changes_no_date_or_pin() {
    for behind in ["1970-01-01T00:00:09Z", "2024-09-07T09:00Z", "09-03 09:00"] {
        let mut site = Site::new("09-07 09:00", "day=1");
        site.add(Request { pin: true, ..card_on("embargoed", "09-27") });
        site.add(card_on("dated", "09-10"));
        site.add(Request { draft: true, ..card_on("draft", "09-12") });
        site.add_all("a b");
        let before: Vec<_> = site.cards().iter().map(|it| (it.card.date, it.card.pinned)).collect();
        site.go_to(behind);
        site.sweep();
        for id in ["embargoed", "dated"] {
            site.try_change(id, Change::Start).unwrap().unwrap_err();
        }
        site.go_to("09-07 09:10");
        site.sweep();
        let after: Vec<_> = site.cards().iter().map(|it| (it.card.date, it.card.pinned)).collect();
        assert_eq!(after, before, "{behind}");
    }
}

#[test]
fn use_made_under_a_clock_that_was_behind_counts_when_it_is_right() {
    let by_hand = |site: &mut Site| {
        site.record(&[Record { when: None, ..record("a", at(FAR)) }]).unwrap();
    };
    let by_a_run = |site: &mut Site| _ = site.charge("q").unwrap();
    for spend in [by_hand as fn(&mut Site), by_a_run] {
        let mut site = Site::new("09-07 09:00", "day=2");
        site.charge("q").unwrap();
        site.go_to("2024-09-07T09:00Z");
        spend(&mut site);
        site.go_to("09-07 09:10");
        site.charge("q").unwrap_err();
    }
}

#[test]
fn a_card_keeps_the_date_that_a_clock_some_hours_ahead_gave_it() {
    let mut site = Site::new("09-07 18:00", "day=1");
    site.add_all("a b c");
    site.go_to("09-10 09:00");
    site.sweep();
    site.go_to("09-07 09:00");
    assert_eq!(site.board(), "a queued 09-07, b queued 09-08, c queued 09-09");
}

#[test]
fn a_clock_that_is_hours_behind_gives_no_second_use_in_one_real_day() {
    let mut site = Site::new("09-07 08:00", "day=1");
    site.charge("q").unwrap();
    site.go_to("09-06 23:05");
    site.charge("q").unwrap_err();

    let mut site = Site::new("09-07 08:00", "day=1");
    site.add(card_on("later", "09-20"));
    site.go_to("09-06 23:05");
    site.charge("q").unwrap();
    site.go_to("09-07 08:10");
    site.charge("q").unwrap_err();
}

#[test]
fn a_draft_from_2098_takes_no_room_until_it_is_ready() {
    let mut site = Site::new(FAR, "day=1");
    site.add(Request { draft: true, ..card("draft") });
    site.go_to("09-07 09:00");
    site.add(card("a"));
    assert_eq!(site.board(), "a queued 09-07, draft draft 03-01");
    site.change("draft", Change::Ready(None));
    assert_eq!(site.board(), "a queued 09-07, draft queued 09-08");
}

#[test]
fn lifting_a_hold_under_a_clock_that_is_behind_keeps_the_date_of_a_draft() {
    let mut site = Site::new("09-07 09:00", "day=1");
    site.add(Request { draft: true, ..card("draft") });
    site.hold("q", Until::For(length("2h")));
    site.go_to("2024-09-07T09:00Z");
    site.hold("q", Until::Lifted);
    site.go_to("2024-09-12T09:00Z");
    site.sweep();
    site.go_to("09-07 09:10");
    assert_eq!(site.board(), "draft draft 09-07");
}

#[test]
fn uses_on_both_sides_of_a_wrong_midnight_count_on_one_real_day() {
    let mut site = Site::new("09-07 09:00", "day=2");
    site.add(card_on("later", "09-20"));
    for behind in ["2024-09-07T23:00Z", "2024-09-08T01:00Z"] {
        site.go_to(behind);
        site.charge("q").unwrap();
    }
    site.go_to("09-07 12:00");
    site.charge("q").unwrap_err();
}

#[test]
fn a_card_that_was_started_in_2098_and_put_back_is_due_today() {
    let mut site = Site::new("09-07 09:00", "day=1");
    site.add(card("a"));
    site.go_to(FAR);
    site.change("a", Change::Start);
    site.go_to("09-07 09:10");
    site.change("a", Change::Requeue);
    assert_eq!(site.board(), "a queued 09-07");
}
