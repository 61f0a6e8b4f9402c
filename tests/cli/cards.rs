//! `offpeak card`: every command, flag, JSON field and exit code.

use std::sync::LazyLock;

use jiff::ToSpan;
use offpeak::os::clock;
use offpeak_core::model::zone::Zone;
use serde_json::{Value, json};

use crate::sandbox::{Ran, Sandbox};

/// A zone in which it is about noon, so that no test sees the date change.
pub static NOON: LazyLock<Zone> = LazyLock::new(|| {
    let hours_behind_utc = Zone::utc().civil(clock::now()).hour() - 12;
    format!("Etc/GMT{hours_behind_utc:+}").parse().unwrap()
});

/// The date so many days from today.
pub fn day(days: i32) -> String {
    (NOON.date(clock::now()) + days.days()).to_string()
}

/// A sandbox whose quota `q` has `rules`. More tables may follow them.
pub fn limited(rules: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    set_rules(&sandbox, rules);
    sandbox
}

pub fn set_rules(sandbox: &Sandbox, rules: &str) {
    sandbox.write("offpeak.toml", format!("timezone = \"{}\"\n[quotas.q]\n{rules}\n", *NOON));
}

pub fn add_all(sandbox: &Sandbox, ids: &str) {
    for id in ids.split(' ') {
        sandbox.run(&format!("card add q --id {id}")).expect(0);
    }
}

/// `a done +0, b queued +1`: each card, with its date as days from today.
pub fn board(sandbox: &Sandbox) -> String {
    let line = |card: &Value| {
        let text = |field: &str| card[field].as_str().unwrap().to_owned();
        let days = (-9..99).find(|days| day(*days) == text("date")).unwrap();
        format!("{} {} {days:+}", text("id"), text("state"))
    };
    sandbox.json("card list").as_array().unwrap().iter().map(line).collect::<Vec<_>>().join(", ")
}

/// Starts all of `lines` before it waits for any.
fn together(sandbox: &Sandbox, lines: impl Iterator<Item = String>) -> Vec<Ran> {
    let started: Vec<_> = lines.map(|line| sandbox.spawn(&line)).collect();
    started.into_iter().map(|process| process.finish()).collect()
}

#[test]
fn sixteen_processes_on_a_missing_store_book_sixteen_consecutive_days() {
    for _ in 0..3 {
        let sandbox = limited("per_day = 1");
        let book = || {
            let lines = (0..16).map(|n| format!("card add q/me --id post-{n} --json"));
            let cards = together(&sandbox, lines).into_iter().map(|ran| ran.expect(0).json());
            cards.map(|card| (card["date"].clone(), card["existing"] == true)).unzip()
        };
        let (dates, existing): (Vec<_>, Vec<_>) = book();
        assert_eq!(existing, [false; 16]);
        let mut sorted: Vec<_> = dates.iter().map(|date| date.as_str().unwrap()).collect();
        sorted.sort();
        assert_eq!(sorted, (0..16).map(day).collect::<Vec<_>>());
        assert_eq!(book(), (dates, vec![true; 16]));
        assert_eq!(sandbox.json("card list").as_array().unwrap().len(), 16);
    }
}

#[test]
fn of_sixteen_callers_one_adds_an_id_and_one_starts_it() {
    let sandbox = limited("per_day = 5");
    let added = together(&sandbox, (0..16).map(|_| "card add q --id a --json".into()));
    assert_eq!(added.iter().filter(|ran| ran.json()["existing"] == false).count(), 1);
    let lines = ["card start q --id a", "card start q"].into_iter().cycle().take(16);
    let mut codes: Vec<_> =
        together(&sandbox, lines.map(Into::into)).iter().map(|ran| ran.code.unwrap()).collect();
    codes.sort();
    assert_eq!(codes, [&[0][..], &[3; 15]].concat());
}

#[test]
fn a_booking_says_what_was_full_in_words_and_in_json() {
    let sandbox = limited("per_day = 1");
    let first = sandbox.run("card add q/me --id a").expect(0);
    assert_eq!(first.stdout, format!("card a booked for {}\n", day(0)));
    let full = format!("{} is full: 0 done + 1 queued of 1 per day", day(0));
    let second = sandbox.run("card add q/@ME --id b").expect(0);
    assert_eq!(second.stdout, format!("card b booked for {} ({full})\n", day(1)));

    let midnight = NOON.rfc3339(NOON.first_instant(day(2).parse().unwrap()));
    let mut card = json!({
        "id": "記事", "quota": "q", "account": "me", "date": day(2), "due": midnight,
        "state": "queued", "data": {"n": 1}, "cost": 1, "pinned": false, "started_at": null,
        "run": null, "source": null,
    });
    let added = sandbox.json(r#"card add q/me --id 記事 --data '{"n": 1}'"#);
    assert_eq!(sandbox.json("card list q")[2], card);
    (card["existing"], card["passed_over"]) = (json!(false), json!(full));
    assert_eq!(added, card);
    assert_eq!(sandbox.json("card add q/other --id a")["date"], day(0));
}

#[test]
fn no_room_within_the_bounds_is_exit_3_and_books_nothing() {
    let sandbox = limited("per_day = 2\nhorizon = \"3d\"");
    add_all(&sandbox, "a b c d");
    let refused = |flags: &str| sandbox.run(&format!("card add q --id x {flags}")).expect(3);
    refused("--within 1d").says(&format!("the first open date is {}", day(2)));
    refused("--pin").says(&format!("no room on {}", day(0)));
    refused(&format!("--pin --date {}", day(-1))).says("has passed");
    refused(&format!("--date {}", day(4))).says("horizon of 3d");
    refused("--cost 3").says("never fits");
    sandbox.run(&format!("card add q --id e --cost 2 --pin --date {}", day(3))).prints("pinned to");
    sandbox.run("card add q --id f --within 2d").expect(0);
    assert_eq!(refused("--cost 2 --json").says("horizon").stdout, "");
    assert_eq!(
        board(&sandbox),
        "a queued +0, b queued +0, c queued +1, d queued +1, f queued +2, e queued +3"
    );
}

#[test]
fn the_same_id_with_other_data_or_cost_is_exit_2() {
    let sandbox = limited("per_day = 5");
    sandbox.run(r#"card add q --id a --draft --data '{"a": 1, "b": 2}'"#).expect(0);
    sandbox.run(r#"card ready q --id a --data '"written"'"#).expect(0);
    let again = sandbox.json(r#"card add q --id a --draft --data '{"b":2,"a":1}' --cost 1"#);
    assert_eq!([&again["existing"], &again["data"]], [&json!(true), &json!("written")]);
    sandbox.run("card add q --id a").expect(0).prints("exists already: it is queued");
    sandbox.run("card add q --id a --data 1").expect(2).says("other data");
    sandbox.run("card add q --id a --cost 2").expect(2).says("a cost of 1");
    assert_eq!(board(&sandbox), "a queued +0");
}

#[test]
fn data_comes_from_a_flag_a_file_or_stdin_and_keeps_every_digit() {
    let sandbox = limited("per_day = 5");
    let file = sandbox.write("data.json", "\u{feff}{\"post\": 12345678901234567890123}\r\n");
    sandbox.run("card add q --id a --data @data.json --json").prints("12345678901234567890123");
    let mut piped = sandbox.command("card add q --id b --data @- --json");
    Ran::of(piped.stdin(std::fs::File::open(file).unwrap())).prints("12345678901234567890123");
    assert_eq!(sandbox.json("card add q --id c --data -1")["data"], -1);
}

#[test]
fn bad_input_is_exit_2_and_books_nothing() {
    let sandbox = limited("per_day = 5\n[quotas.bare]");
    sandbox.write("big.json", format!("\"{}\"", "x".repeat(64 * 1024)));
    sandbox.run("card add q/me --id a").expect(0);
    for (line, words) in [
        ("add qq/me --id b", "unknown quota"),
        ("add bare --id b", "has no rule"),
        ("add q --id b", "counted per account"),
        ("add q/me", "--id"),
        ("add q/me --id ''", "is empty"),
        (&format!("add q/me --id {}", "x".repeat(257)), "257 bytes"),
        ("add q/me --id b --cost 0", "not a cost"),
        ("add q/me --id b --date 2026-02-30", "2026-02-30"),
        ("add q/me --id b --within soon", "soon"),
        ("add q/me --id b --data '{'", "not JSON"),
        ("add q/me --id b --data @big.json", "64 KiB"),
        ("add q/me --id b --data @gone.json", "gone.json"),
        ("start q/me --id b", "has no card"),
        ("show q/you --id a", "`q/me` has one"),
        ("done q/me --id a", "--force"),
        ("list qq", "unknown quota"),
        ("list --state posted", "posted"),
    ] {
        sandbox.run(&format!("card {line}")).expect(2).says(words);
    }
    assert_eq!(board(&sandbox), "a queued +0");
}

#[test]
fn a_damaged_store_is_exit_125_and_never_an_empty_ledger() {
    let sandbox = limited("per_day = 1");
    add_all(&sandbox, "a");
    sandbox.write("state/offpeak.db", "overwritten");
    for line in ["card add q --id b", "card start q --id a", "card list", "quota show"] {
        sandbox.run(line).expect(125).says("damaged");
    }
    assert_eq!(sandbox.read("state/offpeak.db"), "overwritten");
}

#[test]
fn an_outside_worker_takes_a_card_through_its_whole_life() {
    let sandbox = limited("per_day = 1");
    let card = |line: &str| sandbox.run(&format!("card {line}"));
    card("add q --id a --draft").expect(0).prints("as a draft");
    card("add q --id b").expect(0);
    card("start q --id a").expect(3).says("still a draft");
    card("start q --id b").expect(3).says(&format!("is booked for {}", day(1)));
    card("ready q --id a").expect(0).prints("is now queued");
    card("ready q --id a").expect(0).prints("was already queued");
    assert_eq!(sandbox.json("card start q")["id"], "a");
    card("cancel q --id a").expect(2).says("is started");
    card("requeue q --id a --note 'the site said 503'").expect(0);
    card("start q --id a").expect(0);
    let done = sandbox.json("card done q --id a --source https://blog.example/1");
    assert_eq!([&done["state"], &done["source"]], ["done", "https://blog.example/1"]);
    assert!(done["started_at"].as_str().unwrap().starts_with(&day(0)));
    card("done q --id a").expect(0).prints("was already done");
    card("start q --id a").expect(3).says("already done");
    card("requeue q --id a").expect(2).says("an id is used once");
    card("start q").expect(3).says("no card of q is due");
    assert_eq!(board(&sandbox), "a done +0, b queued +1");

    let shown = sandbox.json("card show q --id a");
    let story = shown["story"].as_array().unwrap();
    let states: Vec<_> = story.iter().map(|line| line["state"].as_str().unwrap()).collect();
    assert_eq!(states, ["draft", "queued", "started", "queued", "started", "done"]);
    assert_eq!(story[3]["reason"], "by `card requeue`: the site said 503");
    assert_eq!(story[3]["date"], day(0));
    assert!(story[3]["at"].as_str().unwrap().starts_with(&day(0)));
    assert_eq!(shown["waits_because"], Value::Null);
}

#[test]
fn a_story_gives_the_reason_of_each_move_within_80_columns() {
    let sandbox = limited("per_day = 2");
    add_all(&sandbox, "a b");
    sandbox.run("quota record q --id by-hand").expect(0).prints("1 waiting card moved later");
    let why = format!("moved from {0}: {0} is full: 1 done + 1 queued of 2 per day", day(0));
    let shown = sandbox.json("card show q --id b");
    assert_eq!(shown["story"][1]["reason"], why);
    assert_eq!(shown["waits_because"], format!("card b is booked for {}", day(1)));
    let text = sandbox.run("card show q --id b").expect(0).stdout;
    assert!(text.split_whitespace().collect::<Vec<_>>().join(" ").contains(&why), "{text}");
    assert!(text.lines().all(|line| line.len() <= 80), "{text}");
}

#[test]
fn cancelling_leaves_a_hole_and_force_marks_a_card_that_never_started() {
    let sandbox = limited("per_day = 1");
    add_all(&sandbox, "a b c");
    assert_eq!(sandbox.json("card cancel q --id b --note stale")["state"], "cancelled");
    add_all(&sandbox, "d");
    assert_eq!(sandbox.json("card add q --id b")["state"], "cancelled");
    sandbox.run("card done q --id a --force").expect(0);
    assert_eq!(board(&sandbox), "a done +0, b cancelled +1, d queued +1, c queued +2");
    let open = sandbox.json("card list q --state draft,queued");
    assert_eq!(
        [&open[0]["id"], &open[1]["id"], &open[2]],
        [&json!("d"), &json!("c"), &Value::Null]
    );
}

#[test]
fn the_list_lines_up_and_a_cards_text_cannot_drive_the_terminal() {
    let sandbox = limited("per_day = 3");
    assert_eq!(sandbox.json("card list"), json!([]));
    sandbox.run("card list").expect(0).says("no cards");
    assert!(!sandbox.path("state").exists());
    sandbox.run("card add q/me --id 記事 --cost 2 --pin").expect(0);
    sandbox.run("card add q/me --id post-2 --draft --data '\"\u{9b}2J\"'").expect(0);
    let listed = sandbox.run("card list q/me").expect(0).stdout;
    let expected = format!(
        "QUOTA  ID      DATE        STATE   DETAIL\n\
         q/me   記事    {0}  queued  pinned, cost 2\n\
         q/me   post-2  {0}  draft   \"",
        day(0)
    );
    assert!(listed.starts_with(&expected), "{listed}");
    sandbox.run(&format!("card add q/me --id post-3 --data '\"{}\"'", "x".repeat(99))).expect(0);
    assert!(sandbox.run("card list").stdout.lines().last().unwrap().len() <= 80);
    assert!(!(listed + &sandbox.run("card show q/me --id post-2").stdout).contains('\u{9b}'));
}

#[test]
fn limits_come_from_the_users_own_json_with_no_jobs_file() {
    let sandbox = Sandbox::new();
    sandbox.write("limits.json", r#"{"platforms": {"qiita": {"per_day": 1, "note": "ours"}}}"#);
    let add =
        |id| format!("--quota-file limits.json --timezone {} card add qiita --id {id}", *NOON);
    assert_eq!(sandbox.json(&add("a"))["date"], day(0));
    assert_eq!(sandbox.json(&add("b"))["date"], day(1));
    // What has been booked can be read and settled without the file, and in its own zone.
    sandbox.run("card cancel qiita --id b").expect(0);
    assert_eq!(board(&sandbox), "a queued +0, b cancelled +1");
    sandbox.run("card start qiita --id a").expect(2).says("unknown quota");
}
