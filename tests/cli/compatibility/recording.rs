//! Records the present version from the files at the top of `tests/released/`.

use std::collections::BTreeSet;
use std::fs;

use super::place::{Kind, Place};
use super::{Release, STORED, a_script_keeps_working, a_store_opens_whole, interface, pending};
use crate::manual::project;
use crate::sandbox::{Ran, Sandbox};
use crate::web::released as dashboard;

/// Only a wrong clock, a late start, a bad ledger, `migrate`, or a process that is at work fills these.
const NOT_FILLED: [&str; 10] = [
    "holds.also_since",
    "uses.also_at",
    "uses.contradicted_by",
    "paces",
    "ledger_reads.problem",
    "ledger_reads.hint",
    "imports",
    "channels.courier",
    "channels.rested_at",
    "runs.daemon",
];

fn write(release: &Release, name: &str, lines: BTreeSet<String>) {
    fs::write(release.0.join(name), String::from_iter(lines.into_iter().map(|it| it + "\n")))
        .unwrap();
}

fn record_script(release: &Release) {
    let place = release.place();
    write(release, "interface", interface::play(&release.read("script"), &place));
    for (name, line) in STORED {
        fs::write(release.0.join(name), place.run(line).expect(0).stdout).unwrap();
    }
    place.save(&release.0);
    write(release, "metrics", dashboard::metrics(&place.sandbox));
    let routes = dashboard::with_links(&place.sandbox, &release.read("routes"));
    write(release, "routes", dashboard::answers(&place.sandbox, &routes));
}

/// Gives each table and column of the store, and whether a row has something there.
fn record_pending(release: &Release, kind: Kind) -> Vec<(String, bool)> {
    let (place, folder) = (Place::new(kind), release.0.join(kind.folder()));
    Ran::of(place.program("sh").arg(release.path("pending.sh"))).expect(0);
    fs::create_dir(&folder).unwrap();
    place.save(&folder);
    for name in pending::FILES {
        fs::copy(place.sandbox.path(name), folder.join(name)).unwrap();
    }
    let mut parts = Vec::new();
    for (table, rows) in place.tables() {
        let cells = rows.iter().flatten();
        parts.extend(cells.map(|(column, it)| (format!("{table}.{column}"), !it.is_null())));
        parts.push((table, !rows.is_empty()));
    }
    parts
}

/// Without `RECORD` it records into a temporary folder, which shows that the next release can be.
#[test]
#[ignore = "needs PostgreSQL"]
fn this_version_is_recorded_whole_and_keeps_its_own_record() {
    let (released, scratch) = (project("tests/released"), Sandbox::new());
    let parent = if std::env::var_os("RECORD").is_some() { &released } else { scratch.root() };
    let release = Release(parent.join(env!("CARGO_PKG_VERSION")));
    if release.0.exists() {
        fs::remove_dir_all(&release.0).unwrap();
    }
    fs::create_dir(&release.0).unwrap();
    for name in ["offpeak.toml", "crontab", "script", "routes", "pending.sh"] {
        fs::copy(released.join(name), release.0.join(name)).unwrap();
    }
    record_script(&release);
    let parts = [Kind::Sqlite, Kind::Postgres].map(|kind| record_pending(&release, kind)).concat();
    write(&release, "tools", interface::tools(&release.place().sandbox));

    let filled = BTreeSet::from_iter(parts.iter().filter(|it| it.1).map(|it| it.0.as_str()));
    let empty = parts.iter().map(|it| it.0.as_str()).filter(|part| !filled.contains(part));
    let empty = BTreeSet::from_iter(empty.filter(|part| !NOT_FILLED.contains(part)));
    assert!(empty.is_empty(), "tests/released/pending.sh must put something in {empty:?}");
    a_script_keeps_working(&release);
    a_store_opens_whole(&release);
    [Kind::Sqlite, Kind::Postgres].into_iter().for_each(|it| pending::is_taken_over(&release, it));
}
