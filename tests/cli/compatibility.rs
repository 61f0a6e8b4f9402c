//! The two promises, held against what each release recorded in `tests/released/`.
//!
//! `RECORD=1 cargo test --test cli compatibility::recording -- --ignored` records the present version.

mod interface;
mod pending;
mod place;
mod recording;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use self::place::{Kind, Place};
use crate::manual::project;
use crate::web::released as dashboard;

/// What these print about a store does not depend on the day on which they are asked.
const STORED: [(&str, &str); 3] = [
    ("history.json", "history --json"),
    ("cards.json", "card list --state done,cancelled,unknown --json"),
    ("ledger.csv", "quota export"),
];

/// The folder of one release. It is never edited, so what was recorded later is in `VERSION-added`.
struct Release(PathBuf);

impl Release {
    fn all() -> Vec<Self> {
        let entries = fs::read_dir(project("tests/released")).unwrap();
        let paths = entries.map(|entry| entry.unwrap().path());
        let all = Vec::from_iter(paths.filter(|path| path.join("interface").exists()).map(Self));
        assert!(!all.is_empty());
        all
    }

    fn path(&self, name: &str) -> PathBuf {
        let added = Path::new(&format!("{}-added", self.0.display())).join(name);
        if added.exists() { added } else { self.0.join(name) }
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// With the release's jobs file, and no store.
    fn place(&self, kind: Kind) -> Place {
        let place = Place::new(kind);
        for name in ["offpeak.toml", "crontab"] {
            place.sandbox.write(name, self.read(name));
        }
        place
    }

    /// With the store that `script` leaves, and an empty database to move it to. The script is played
    /// again, because what `status` says of the recorded store changes as its holds and days pass.
    fn shared_place(&self) -> Place {
        let (alone, place) = (self.place(Kind::Sqlite), self.place(Kind::Postgres));
        interface::of_script(&self.read("script"), &alone);
        alone.save(alone.sandbox.root());
        place.restore_file(alone.sandbox.root());
        place
    }

    /// Each line of the file `name` must still hold. One that had no type may have gained one.
    fn is_kept(&self, name: &str, now: &BTreeSet<String>) {
        let has = |line: &str| {
            now.contains(line)
                || now.iter().any(|typed| typed.rsplit_once(' ').is_some_and(|it| it.0 == line))
        };
        let then = self.read(name);
        let lost: Vec<_> = then.lines().filter(|line| !has(line)).collect();
        assert!(lost.is_empty(), "{} had these:\n{}", self.path(name).display(), lost.join("\n"));
    }
}

/// Whether `now` has all that `then` had. It may have more fields.
fn covers(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            then.iter().all(|(key, then)| now.get(key).is_some_and(|now| covers(now, then)))
        }
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| covers(now, then))
        }
        _ => now == then,
    }
}

fn a_script_keeps_working(release: &Release) {
    let place = release.place(Kind::Sqlite);
    release.is_kept("interface", &interface::play(&release.read("script"), &place));
    release.is_kept("metrics", &dashboard::metrics(&place.sandbox));
    release.is_kept("routes", &dashboard::answers(place.web(), &release.read("routes")));
    // The first release had no MCP server.
    if release.path("tools").exists() {
        release.is_kept("tools", &interface::tools(&place.sandbox));
    }
}

fn a_script_keeps_working_on_a_database(release: &Release) {
    let place = release.shared_place();
    let found = interface::of_script(&release.read("shared-script"), &place);
    release.is_kept("shared-interface", &found);
    let routes = dashboard::answers(place.web(), &release.read("shared-routes"));
    release.is_kept("shared-routes", &routes);
}

fn has_what_was_stored(release: &Release, place: &Place) {
    for (name, line) in STORED {
        let (now, then) = (place.run(line).expect(0), release.read(name));
        let is_whole = match serde_json::from_str(&then) {
            Ok(then) => covers(&now.json(), &then),
            Err(_) => now.stdout == then,
        };
        assert!(is_whole, "{} has become:\n{}", release.path(name).display(), now.stdout);
    }
}

fn a_store_opens_whole(release: &Release) {
    let place = release.place(Kind::Sqlite);
    place.restore(&release.0);
    has_what_was_stored(release, &place);
    assert_eq!(place.json("card add site/me --id waiting")["existing"], true);
    assert_eq!(place.run("run paused").expect(0).stdout, "");
    place.run("daemon --for 0").expect(0);
    place.run("run new -- true").expect(0);
}

#[test]
fn every_release_still_works() {
    for release in Release::all() {
        a_script_keeps_working(&release);
        a_store_opens_whole(&release);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn every_release_still_works_on_a_database() {
    // The first release has no such record.
    let mut releases = Release::all();
    releases.retain(|release| release.path("shared-script").exists());
    assert!(!releases.is_empty());
    releases.iter().for_each(a_script_keeps_working_on_a_database);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_store_of_every_release_moves_whole_to_a_database() {
    for release in Release::all() {
        let place = release.place(Kind::Postgres);
        place.restore_file(&release.0);
        place.run("migrate").expect(0);
        has_what_was_stored(&release, &place);
    }
}

#[test]
fn what_each_release_left_pending_in_sqlite_is_run_once_or_reported() {
    Release::all().iter().for_each(|release| pending::is_taken_over(release, Kind::Sqlite));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn what_each_release_left_pending_in_postgres_is_run_once_or_reported() {
    Release::all().iter().for_each(|release| pending::is_taken_over(release, Kind::Postgres));
}

#[test]
fn a_use_that_release_0_1_0_moved_after_a_wrong_clock_still_counts_today() {
    let sandbox = crate::cards::limited("per_day = 1");
    let released = fs::read(project("tests/released/0.1.0/offpeak.db")).unwrap();
    let store = rusqlite::Connection::open(sandbox.write("state/offpeak.db", released)).unwrap();
    let far = "2098-03-01T12:00Z".parse::<jiff::Timestamp>().unwrap().as_microsecond();
    let moved = "INSERT INTO uses VALUES ('q', '', 'a', ?1, 1, NULL, NULL, ?2, ?2)";
    store.execute(moved, [offpeak::os::clock::now().as_microsecond(), far]).unwrap();
    drop(store);
    assert_eq!(sandbox.run("run j --quota q -- echo ran").expect(0).stdout, "");
}
