//! The life of a card.

use offpeak_core::model::card::State;
use offpeak_core::model::error::CoreError;
use offpeak_core::quota::{self, CardRef, Change, NextCard, Request, Settlement};

use super::{Site, at, card, card_on, length, q, record};

const DONE: Change = Change::Done { source: None, force: false };

fn pinned(id: &str, date: &str) -> Request {
    Request { pin: true, ..card_on(id, date) }
}

fn draft(id: &str) -> Request {
    Request { draft: true, ..card(id) }
}

#[test]
fn a_card_takes_the_first_open_date_and_says_what_was_full() {
    let mut site = Site::new("09-02 09:00", "day=1");
    assert_eq!(site.add(card("a")).passed_over, None);
    site.post("a");
    assert_eq!(
        site.add(card("b")).passed_over.unwrap(),
        "2026-09-02 is full: 1 done + 0 queued of 1 per day"
    );
    assert_eq!(site.board(), "a done 09-02, b queued 09-03");
}

#[test]
fn no_card_is_booked_past_its_bounds() {
    let mut site = Site::new("09-07 09:00", "day=1 horizon=3d");
    site.add_all("a b");
    let within = |days| Request { within: Some(length(days)), ..card("c") };
    let mut refusal = |request| site.try_add(request).unwrap().unwrap_err().message;
    assert!(refusal(within("1d")).ends_with("the first open date is 2026-09-09"));
    assert!(refusal(pinned("c", "09-08")).contains("no room on 2026-09-08"));
    assert!(refusal(pinned("c", "09-06")).contains("has passed"));
    assert!(refusal(card_on("c", "09-11")).contains("beyond the quota's horizon of 3d"));
    site.add(within("2d"));
    site.add(card("d"));
    assert!(site.try_add(card("e")).unwrap().is_err());
    assert_eq!(site.cards().len(), 4);
}

#[test]
fn the_same_id_is_the_same_card_for_good() {
    let mut site = Site::new("09-07 09:00", "day=1");
    let with = |data: &str| Request { data: Some(data.parse().unwrap()), ..card("a") };
    site.add(with(r#"{"x":1,"y":2}"#));
    let started = site.start_next();
    assert_eq!(started.0.data.as_deref(), Some(r#"{"x":1,"y":2}"#));
    let running = site.cards();
    let again = site.add(with(r#"{"y": 2, "x": 1}"#));
    assert!(again.existing && [again.view] == running[..] && site.cards() == running);

    site.settle(&started, Settlement::Done);
    site.go_to("2027-09-07T09:00Z");
    site.write(|tx, quotas| quota::prune(tx, quotas, at("2027-06-01T00:00Z"))).unwrap();
    assert!(site.add(card("a")).existing);
    for other in [with("{}"), Request { cost: "2".parse().ok(), ..card("a") }] {
        assert!(matches!(site.try_add(other), Err(CoreError::Input(_))));
    }
    assert_eq!(site.board(), "a done 09-07");
}

#[test]
fn a_cards_own_booking_does_not_block_it() {
    for rule in ["day=1", "minute=1", "rolling=1/24h", "gap=1h"] {
        let mut site = Site::new("09-07 09:00", rule);
        site.add_all("a b");
        site.go_to("09-07 09:30");
        assert!(site.try_change("b", Change::Start).unwrap().is_err(), "{rule}");
        assert_eq!(site.change("a", Change::Start).card.state, State::Started);
        assert!(site.try_change("a", Change::Start).unwrap().is_err(), "{rule}");
    }
}

#[test]
fn an_unknown_card_counts_and_never_runs_again_by_itself() {
    let mut site = Site::new("09-07 09:00", "day=1");
    site.add(card("a"));
    let started = site.start_next();
    assert!(site.settle(&started, Settlement::Unknown));
    assert_eq!(
        site.add(card("b")).passed_over.unwrap(),
        "2026-09-07 is full: 0 done + 1 started or unknown + 0 queued of 1 per day"
    );
    site.go_to("09-08 09:00");
    assert_eq!(site.start_next().0.id.as_str(), "b");
    assert_eq!(
        site.next_card(),
        NextCard::None("no card of q is due (1 started, 1 unknown)".into())
    );

    let unknown = site.read(|tx, quotas| quota::unknown_card(tx, quotas, &q(), |_, _, _| true));
    let card = CardRef { started_at: Some(at("09-07 09:00")), ..started.0.clone() };
    assert_eq!(unknown, Some((card, started.1)));
    assert!(!site.settle(&(started.0.clone(), 99), Settlement::Done));
    site.quotas.rules.clear();
    assert!(site.settle(&started, Settlement::Done));
    assert_eq!(site.board(), "a done 09-07, b started 09-08");
}

#[test]
fn a_requeued_card_gives_its_use_back_and_returns_to_the_head() {
    let mut site = Site::new("09-07 09:00", "day=1");
    site.add_all("a b");
    let first = site.start_next();
    assert!(matches!(site.try_change("a", Change::Requeue), Err(CoreError::Input(_))));
    site.settle(&first, Settlement::Requeue);
    assert!(site.uses().is_empty());
    let next = site.next_card_after(&first.0);
    assert!(matches!(next, NextCard::None(_)));

    let second = site.start_next();
    assert!(!site.settle(&first, Settlement::Done), "the first run no longer holds it");
    site.settle(&second, Settlement::Unknown);
    site.go_to("09-08 09:00");
    site.change("a", Change::Requeue);
    assert_eq!(site.board(), "a queued 09-08, b queued 09-09");
}

#[test]
fn a_laptop_that_slept_through_monday_posts_once_on_tuesday() {
    let mut site = Site::new("09-06 22:00", "day=1");
    site.add(card_on("monday", "09-07"));
    site.add(card_on("tuesday", "09-08"));
    site.go_to("09-08 12:00");
    assert!(site.try_change("tuesday", Change::Start).unwrap().is_err());
    let monday = site.start_next();
    site.settle(&monday, Settlement::Done);
    assert!(matches!(site.next_card(), NextCard::None(_)));
    assert_eq!(site.board(), "monday done 09-08, tuesday queued 09-09");
    assert_eq!(
        site.story("monday"),
        [
            "queued: booked",
            "queued: moved from 2026-09-07: its date had passed",
            "started: by run 1",
            "done: the job ended"
        ]
    );
}

#[test]
fn a_pinned_card_keeps_its_date_from_a_late_one() {
    for rule in ["day=1", "rolling=1/24h"] {
        let mut site = Site::new("09-07 00:00", rule);
        site.add(card("monday"));
        site.add(pinned("pinned", "09-08"));
        site.go_to("09-07 09:00");
        assert_eq!(site.board(), "monday queued 09-07, pinned queued 09-08", "{rule}");
        site.go_to("09-08 09:00");
        assert_eq!(site.board(), "pinned queued 09-08, monday queued 09-09", "{rule}");
    }
}

#[test]
fn a_pinned_card_that_loses_its_room_stays_and_then_expires() {
    let mut site = Site::new("09-07 09:00", "day=1");
    site.add(pinned("a", "09-07"));
    site.record(&[record("by-hand", at("09-07 08:00"))]).unwrap();
    assert_eq!(site.cards()[0].due, None);
    assert!(matches!(site.next_card(), NextCard::Refused(refusal) if refusal.opens_at.is_none()));
    site.go_to("09-08 00:00");
    assert_eq!(site.board(), "a expired 09-07");
}

#[test]
fn cancelling_moves_no_other_and_the_next_card_fills_the_hole() {
    let mut site = Site::new("09-07 09:00", "day=1");
    site.add_all("a b c");
    site.change("b", Change::Cancel);
    site.add(card("d"));
    assert_eq!(site.board(), "a queued 09-07, b cancelled 09-08, d queued 09-08, c queued 09-09");

    // They keep that order however late they all are, and however many share a date.
    site.define("q", "day=3");
    site.go_to("09-20 09:00");
    site.sweep();
    assert_eq!([(); 3].map(|()| site.start_next().0.id.to_string()), ["a", "d", "c"]);
}

#[test]
fn a_lowered_limit_moves_waiting_cards_later() {
    let mut site = Site::new("09-07 09:00", "day=3");
    site.add_all("a b c d");
    site.define("q", "day=1");
    assert_eq!(site.board(), "a queued 09-07, b queued 09-08, c queued 09-09, d queued 09-10");
    site.define("q", "day=0");
    assert!(site.cards().iter().all(|view| view.due.is_none()));
    assert!(site.try_change("a", Change::Start).unwrap().is_err());
}

#[test]
fn a_draft_holds_its_date_until_the_date_passes() {
    let mut site = Site::new("09-07 09:00", "day=1");
    site.add(draft("a"));
    site.add(draft("b"));
    assert_eq!(site.next_card(), NextCard::None("no card of q is due (2 draft)".into()));
    site.go_to("09-08 09:00");
    assert!(site.try_change("a", Change::Ready(None)).unwrap().is_err());
    site.change("b", Change::Ready("[1]".parse().ok()));
    assert_eq!(site.start_next().0.data.as_deref(), Some("[1]"));
    assert_eq!(site.board(), "a expired 09-07, b started 09-08");
    site.change("a", Change::Requeue);
    assert_eq!(site.board(), "b started 09-08, a draft 09-09");
}

#[test]
fn a_late_draft_does_not_block_the_ready_cards_behind_it() {
    let mut site = Site::new("09-07 09:00", "day=5 gap=1h");
    site.add(draft("slow"));
    site.add(card("ready"));
    site.go_to("09-07 10:00");
    assert_eq!(site.start_next().0.id.as_str(), "ready");
}

#[test]
fn only_an_outside_workers_start_goes_stale() {
    let mut site = Site::new("09-07 09:00", "day=2");
    site.add_all("by-run by-worker");
    site.start_next();
    let worker = site.change("by-worker", Change::Start);
    let (date, started_at) = (worker.card.date, worker.card.started_at);
    let work = quota::CardRef { quota: q(), id: worker.card.id, date, started_at, data: None };
    site.go_to("09-07 09:59");
    assert!(site.sweep().is_empty() && !site.settle(&(work.clone(), 0), Settlement::Requeue));

    site.go_to("09-07 10:00");
    site.add(card("next"));
    assert_eq!(site.board(), "by-run started 09-07, by-worker unknown 09-07, next queued 09-08");
    assert_eq!(site.sweep(), [work], "the sweep reports it, whoever saw it first");
    assert!(site.sweep().is_empty());
    assert_eq!(site.change("by-worker", DONE).card.state, State::Done);
}

#[test]
fn a_change_that_the_state_forbids_changes_nothing() {
    let mut site = Site::new("09-07 09:00", "day=9");
    site.add_all("done started queued cancelled");
    site.add(draft("draft"));
    site.post("done");
    site.change("started", Change::Start);
    site.change("cancelled", Change::Cancel);
    let before = site.cards();
    for (id, change) in [
        ("done", Change::Requeue),
        ("done", Change::Cancel),
        ("done", Change::Ready("1".parse().ok())),
        ("started", Change::Cancel),
        ("queued", DONE),
        ("draft", DONE),
        ("draft", Change::Requeue),
        ("cancelled", Change::Ready(None)),
        ("cancelled", Change::Requeue),
        ("missing", Change::Start),
    ] {
        let result = site.try_change(id, change);
        assert!(matches!(result, Err(CoreError::Input(_))), "{id}: {result:?}");
    }
    for (id, repeat) in
        [("done", DONE), ("cancelled", Change::Cancel), ("queued", Change::Ready(None))]
    {
        site.change(id, repeat);
    }
    assert_eq!(site.cards(), before);
}

#[test]
fn a_bare_name_serves_every_account() {
    let mut site = Site::new("09-07 09:00", "day=1");
    for account in ["q/b", "q/b", "q/a"] {
        let id = site.cards().len().to_string();
        site.add(Request { to: account.parse().unwrap(), ..card(&id) });
        site.fixture.advance(length("1s"));
    }
    assert_eq!([(); 2].map(|()| site.start_next().0.quota.to_string()), ["q/b", "q/a"]);
    assert!(matches!(site.next_card(), NextCard::None(_)));
}

#[test]
fn a_late_head_pushes_the_line_without_rewriting_it() {
    let mut site = Site::new("09-07 09:00", "rolling=1/24h");
    site.add_all("a b c");
    let stored =
        |site: &mut Site| site.cards().into_iter().map(|view| view.card).collect::<Vec<_>>();
    let before = stored(&mut site);
    site.go_to("09-07 15:00");
    site.sweep();
    assert_eq!(stored(&mut site), before);
    assert_eq!(site.cards()[2].due, Some(at("09-09 15:00")));
}

#[test]
fn a_run_does_not_wait_behind_a_card_that_it_put_back() {
    for rule in ["gap=10m", "rolling=1/10m"] {
        let mut site = Site::new("09-07 09:00", rule);
        site.add_all("a b");
        site.go_to("09-07 12:00");
        let started = site.start_next();
        site.settle(&started, Settlement::Requeue);
        let next = site.next_card_after(&started.0);
        assert_eq!(next, NextCard::None("card b waits behind card a".into()), "{rule}");
    }
}

#[test]
fn the_calendar_names_an_expired_card_for_a_week() {
    let mut site = Site::new("09-07 09:00", "day=9");
    site.add(pinned("a", "09-07"));
    site.add(draft("b"));
    let expired = |site: &mut Site| {
        let outlook = site.read(|tx, quotas| quota::outlook(tx, quotas, None, None, 1)).remove(0);
        outlook.expired.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(expired(&mut site), "");
    site.go_to("09-20 09:00");
    assert_eq!(expired(&mut site), "a b");
    site.sweep();
    assert_eq!(expired(&mut site), "a b");
    site.change("b", Change::Requeue);
    site.go_to("09-20 23:00");
    assert_eq!(expired(&mut site), "a");
    site.change("b", Change::Cancel);
    site.go_to("09-27 09:00");
    assert_eq!(expired(&mut site), "");
}
