//! Today's binary takes over a store that a release's `pending.sh` left in the middle of its work.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use super::Release;
use super::place::{Kind, Place, Row};
use crate::sandbox::{Background, eventually};

/// The files of `pending.sh` that belong with its store.
pub const FILES: [&str; 2] = ["offpeak.toml", "posts.csv"];

/// These change whenever a store is opened or upgraded.
const BOOKKEEPING: [&str; 5] = ["schema_version", "receipts", "hosts", "installations", "commits"];

const JOB: &str =
    r#"echo "$OFFPEAK_RUN_ID $OFFPEAK_JOB $OFFPEAK_CARD_ID$OFFPEAK_AGENT_SESSION,$(cat)" >> ran"#;
const TELL: &str = "#!/bin/sh\ncat >> told";

fn text<'a>(row: &'a Row, column: &str) -> &'a str {
    row[column].as_str().unwrap_or_default()
}

fn list(place: &Place, line: &str) -> Vec<Row> {
    serde_json::from_value(place.json(line)).unwrap()
}

pub fn is_taken_over(release: &Release, kind: Kind) {
    let (place, folder) = (Place::new(kind), release.path(kind.folder()));
    eprintln!("{}", folder.display());
    for name in FILES.into_iter().filter(|name| folder.join(name).exists()) {
        place.sandbox.write(name, fs::read(folder.join(name)).unwrap());
    }
    place.restore(&folder);
    let then = place.tables();
    is_busy(&then);
    place.run("notify list").expect(0);
    every_row_survives(&then, &place.tables());
    is_read_as_it_was_written(&place, &then);

    place.sandbox.write("job", JOB);
    let tell = place.sandbox.write("tell", TELL);
    fs::set_permissions(tell, PermissionsExt::from_mode(0o755)).unwrap();
    notices_arrive_once(&place, &then["letters"]);
    drain(&place, &then["holds"]);
    each_open_run_ran_once_or_was_reported(&place, &then["runs"]);
    only_the_waiting_card_is_posted(&place);
    place.run("run paused").expect(0);
    assert!(!place.sandbox.read("ran").contains(" paused "));
}

/// The store must hold what this test is about.
fn is_busy(then: &BTreeMap<String, Vec<Row>>) {
    let pending = || then["runs"].iter().filter(|run| run["outcome"] == "pending");
    for reason in ["pool", "quota", "retry"] {
        assert!(pending().any(|run| run["reason"] == reason), "no run waits for {reason}");
    }
    assert!(pending().any(|run| run["origin"] == "after"));
    assert_eq!(BTreeSet::from_iter(then["cards"].iter().map(|card| text(card, "state"))).len(), 7);
    assert!(["holds", "pauses", "letters"].iter().all(|table| !then[*table].is_empty()));
}

fn every_row_survives(then: &BTreeMap<String, Vec<Row>>, now: &BTreeMap<String, Vec<Row>>) {
    for (table, rows) in then.iter().filter(|(table, _)| !BOOKKEEPING.contains(&table.as_str())) {
        assert_eq!(now[table].len(), rows.len(), "{table}");
        for row in rows {
            let is_it = |new: &Row| {
                row.iter().all(|(column, old)| new.get(column).unwrap_or(&Value::Null) == old)
            };
            assert!(now[table].iter().any(is_it), "{table} has lost {row:?}");
        }
    }
}

fn is_read_as_it_was_written(place: &Place, then: &BTreeMap<String, Vec<Row>>) {
    let history = list(place, "history");
    for run in &then["runs"] {
        let shown = history.iter().find(|shown| shown["id"] == run["id"]).unwrap();
        let columns = ["job", "attempt", "origin", "outcome", "reason", "detail", "exit_code"];
        let is_same = columns.iter().all(|column| shown[*column] == run[*column]);
        assert!(is_same || run["ended_at"].is_null(), "{run:?} is shown as {shown:?}");
        place.run(&format!("why {} --run {}", text(run, "job"), run["id"])).expect(0);
    }
    for (id, state) in [
        ("unwritten", "draft"),
        ("waiting", "queued"),
        ("under-way", "unknown"),
        ("doubtful", "unknown"),
        ("posted", "done"),
        ("dropped", "cancelled"),
        ("expired", "expired"),
    ] {
        let card = place.json(&format!("card show site/me --id {id}"));
        // A draft expires with its date.
        let has_expired = state == "draft" && card["state"] == "expired";
        assert!(card["state"] == state || has_expired, "{card}");
    }
    assert_eq!(place.json("card show site/me --id posted")["data"]["title"], "記事");
    place.run("quota export").expect(0).prints("earlier").prints("notes.md");
    place.run("status").expect(0);
    place.run("digest --since 2026-01-01").expect(0);
}

fn deliver(place: &Place) {
    eventually("every notice is delivered", || {
        place.run("notify deliver");
        list(place, "notify list").is_empty()
    });
}

fn notices_arrive_once(place: &Place, letters: &[Row]) {
    deliver(place);
    let told = place.sandbox.read("told");
    let failure = "failing failed: it exited 1";
    assert!(letters.iter().any(|letter| letter["sentence"] == failure));
    assert_eq!(told.matches(failure).count(), 1, "{told}");
    // Those of one topic are folded into the latest.
    for job in letters.iter().map(|letter| text(letter, "job")) {
        assert!(told.contains(job), "nothing of {job} in\n{told}");
    }
}

/// Runs the daemon until nothing is open, and lifts the holds once all else is done.
fn drain(place: &Place, holds: &[Row]) {
    let _daemon = Background::quiet(place.program("offpeak").arg("daemon"));
    let open = || list(place, "history --outcome pending,running");
    let is_held = |run: &Row| run["outcome"] == "pending" && run["reason"] == "quota";
    eventually("only held runs are left", || open().iter().all(is_held));
    assert!(open().iter().any(|run| run["job"] == "held"), "the hold was not obeyed");
    for hold in holds {
        place.run(&format!("quota hold {} --lift", text(hold, "quota"))).expect(0);
    }
    eventually("no run is open", || open().is_empty());
}

fn each_open_run_ran_once_or_was_reported(place: &Place, runs: &[Row]) {
    deliver(place);
    let (ran, history) = (place.sandbox.read("ran"), list(place, "history"));
    let digest = place.json("digest --since 2026-01-01");
    for run in runs.iter().filter(|run| run["ended_at"].is_null()) {
        let (id, job) = (&run["id"], text(run, "job"));
        let outcome = match (text(run, "origin"), job) {
            // Its caller was killed.
            ("manual", _) => "interrupted",
            (_, "replaced") => "missed",
            _ => "succeeded",
        };
        let shown = history.iter().find(|shown| shown["id"] == *id).unwrap();
        assert_eq!(shown["outcome"], outcome, "{shown:?}");
        let starts = ran.lines().filter(|line| line.starts_with(&format!("{id} "))).count();
        assert_eq!(starts, usize::from(outcome == "succeeded"), "run {id} in\n{ran}");
        let is_reported = digest["problems"].as_array().unwrap().iter().any(|it| it["job"] == job);
        assert!(is_reported || outcome == "succeeded", "nothing of {job} in {digest}");
    }
    let jobs = Vec::from_iter(ran.lines().map(|line| line.split(' ').nth(1)));
    assert_eq!(BTreeSet::from_iter(&jobs).len(), jobs.len(), "a job ran twice:\n{ran}");
    for (job, given) in [("queued", ",the input"), ("agent", "session-1,")] {
        let was_queued = runs.iter().any(|run| run["job"] == job);
        assert_eq!(ran.contains(&format!(" {job} {given}")), was_queued, "{ran}");
    }
}

fn only_the_waiting_card_is_posted(place: &Place) {
    place.run("run posting").expect(0);
    let ran = place.sandbox.read("ran");
    let posts = Vec::from_iter(ran.lines().filter_map(|line| line.split_once(" posting ")));
    assert!(matches!(posts[..], [(_, "waiting,")]), "{ran}");
}
