//! Records the present version from the files at the top of `tests/released/`.

use std::collections::BTreeSet;
use std::fs;

use super::place::{Kind, Place};
use super::{
    Release, STORED, a_script_keeps_working, a_script_keeps_working_on_a_database,
    a_store_opens_whole, interface, pending,
};
use crate::manual::{commands, project};
use crate::sandbox::{Ran, Sandbox};
use crate::web::released as dashboard;

const SOURCES: [&str; 7] =
    ["offpeak.toml", "crontab", "script", "routes", "shared-script", "shared-routes", "pending.sh"];

/// These print no result. `schema` is recorded as keys, and `result` within a `run`.
const NO_FIELDS: [&str; 6] = ["daemon", "web", "completions", "man", "schema", "result"];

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
    let place = release.place(Kind::Sqlite);
    write(release, "interface", interface::play(&release.read("script"), &place));
    for (name, line) in STORED {
        fs::write(release.0.join(name), place.run(line).expect(0).stdout).unwrap();
    }
    place.save(&release.0);
    write(release, "metrics", dashboard::metrics(&place.sandbox));
    let routes = dashboard::with_links(place.web(), &release.read("routes"));
    record_routes(release, "routes", &place, &routes);

    let place = release.shared_place();
    let found = interface::of_script(&release.read("shared-script"), &place);
    write(release, "shared-interface", found);
    record_routes(release, "shared-routes", &place, &release.read("shared-routes"));
}

/// A refusal would not show that a route still does its work.
fn record_routes(release: &Release, name: &str, place: &Place, routes: &str) {
    let answers = dashboard::answers(place.web(), routes);
    let refused = Vec::from_iter(answers.iter().filter(|answer| !answer.contains(" => 200 ")));
    assert!(refused.is_empty(), "tests/released/{name} is out of date: {refused:#?}");
    write(release, name, answers);
}

fn every_commands_fields_are_recorded(release: &Release) {
    let recorded = release.read("interface") + &release.read("shared-interface");
    let commands = commands().into_iter().filter(|command| !command.has_subcommands());
    let names = commands.map(|command| command.get_bin_name().unwrap().replace("offpeak ", ""));
    let mut lacking = Vec::from_iter(names.filter(|name| !NO_FIELDS.contains(&name.as_str())));
    lacking.retain(|name| !recorded.contains(&format!("\njson {name} ")));
    assert!(lacking.is_empty(), "tests/released/script must print the JSON of {lacking:?}");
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
    for name in SOURCES {
        fs::copy(released.join(name), release.0.join(name)).unwrap();
    }
    record_script(&release);
    every_commands_fields_are_recorded(&release);
    let parts = [Kind::Sqlite, Kind::Postgres].map(|kind| record_pending(&release, kind)).concat();
    write(&release, "tools", interface::tools(&release.place(Kind::Sqlite).sandbox));

    let filled = BTreeSet::from_iter(parts.iter().filter(|it| it.1).map(|it| it.0.as_str()));
    let empty = parts.iter().map(|it| it.0.as_str()).filter(|part| !filled.contains(part));
    let empty = BTreeSet::from_iter(empty.filter(|part| !NOT_FILLED.contains(part)));
    assert!(empty.is_empty(), "tests/released/pending.sh must put something in {empty:?}");
    a_script_keeps_working(&release);
    a_script_keeps_working_on_a_database(&release);
    a_store_opens_whole(&release);
    [Kind::Sqlite, Kind::Postgres].into_iter().for_each(|it| pending::is_taken_over(&release, it));
}
