//! Use that was made elsewhere, and use that is forgotten.

use offpeak_core::model::card::State;
use offpeak_core::quota::{self, Change, Record, When};

use super::{Site, at, card, length, q, record};

#[test]
fn use_recorded_after_the_fact_moves_waiting_cards_later() {
    let mut site = Site::new("09-07 09:00", "day=1");
    site.add_all("a b");
    let posts = [record("x", at("09-07 07:00")), record("y", at("09-07 08:00"))];
    let recorded = site.record(&posts).unwrap();
    assert_eq!((recorded.added, recorded.known, recorded.moved), (2, 0, 2));
    assert_eq!(site.board(), "a queued 09-08, b queued 09-09");
    let again = site.record(&posts).unwrap();
    assert_eq!((again.added, again.known, again.moved), (0, 2, 0));
}

#[test]
fn a_record_that_names_a_card_adds_nothing() {
    let mut site = Site::new("09-07 09:00", "day=9");
    site.add_all("a b waiting");
    site.post("a");
    site.change("b", Change::Start);
    let source = "https://example.com/b".parse().ok();
    site.change("b", Change::Done { source: source.clone(), force: false });

    let now = site.fixture.now();
    let by_source = Record { id: None, source, ..record("-", now) };
    let recorded = site.record(&[record("a", now), by_source, record("waiting", now)]).unwrap();
    assert_eq!((recorded.added, recorded.known), (0, 3));
    assert_eq!(recorded.doubtful, [(q(), "waiting".parse().unwrap(), State::Queued)]);
    site.change("waiting", Change::Done { source: None, force: true });
    assert_eq!(site.uses().len(), 3);
}

#[test]
fn a_post_known_by_its_source_counts_once_whichever_came_first() {
    let mut site = Site::new("09-07 09:00", "day=9");
    let now = site.fixture.now();
    let by_source =
        |source: &str| Record { id: None, source: source.parse().ok(), ..record("-", now) };
    site.add_all("a");
    site.change("a", Change::Start);
    site.record(&[by_source("/a")]).unwrap();
    site.change("a", Change::Done { source: "/a".parse().ok(), force: false });
    site.record(&[Record { source: "/b".parse().ok(), ..record("b", now) }]).unwrap();
    assert_eq!(site.record(&[by_source("/a"), by_source("/b")]).unwrap().known, 2);
    assert_eq!(site.uses(), [("a".into(), now, 1), ("b".into(), now, 1)]);
}

#[test]
fn a_card_whose_id_was_recorded_is_done_already() {
    let mut site = Site::new("09-07 09:00", "day=1");
    site.record(&[record("a", at("09-01 10:00"))]).unwrap();
    assert!(site.add(card("a")).existing);
    assert_eq!((site.board().as_str(), site.uses().len()), ("a done 09-01", 1));
}

#[test]
fn a_bare_date_counts_as_late_as_it_could_have_been() {
    let mut site = Site::new("09-07 09:00", "rolling=1/24h");
    let when = Some(When::Date("2026-09-06".parse().unwrap()));
    site.record(&[Record { when, ..record("a", site.fixture.now()) }]).unwrap();
    assert_eq!(site.charge("q").unwrap_err().opens_at, Some(at("09-07 23:59:59.999999")));
}

#[test]
fn a_long_ledger_goes_in_and_out_whole() {
    let mut site = Site::new("09-07 09:00", "day=1");
    let instant = |n: u32| at("01-01 00:00") + length("1h") * (n / 300);
    let records: Vec<_> = (0..2345).map(|n| record(&format!("{n:04}"), instant(n))).collect();
    assert_eq!(site.record(&records).unwrap().added, 2345);
    assert!(site.uses().into_iter().eq((0..2345).map(|n| (format!("{n:04}"), instant(n), 1))));
}

#[test]
fn pruning_keeps_what_a_rule_can_see() {
    let mut site = Site::new("09-20 09:00", "month=3 rolling=9/25d");
    let days = ["06-01", "08-20", "08-30", "09-01", "09-10", "09-19"];
    site.record(&days.map(|day| record(day, at(&format!("{day} 12:00"))))).unwrap();
    let now = site.fixture.now();
    assert_eq!(site.write(|tx, quotas| quota::prune(tx, quotas, now)).unwrap(), 2);
    assert_eq!(site.uses()[0].0, "08-30");
    site.charge("q").unwrap_err();
}
