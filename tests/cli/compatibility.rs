//! The two promises, held against what each release recorded in `tests/released/`.
//!
//! `RECORD=1 cargo test compatibility` records the present version, once.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::manual::{commands, project};
use crate::processes::shell;
use crate::sandbox::Sandbox;

/// What these print about a store does not depend on the day on which they are asked.
const STORED: [(&str, &str); 3] = [
    ("history.json", "history --json"),
    ("cards.json", "card list --state done,cancelled,unknown --json"),
    ("ledger.csv", "quota export"),
];

fn releases() -> Vec<PathBuf> {
    let folders =
        fs::read_dir(project("tests/released")).unwrap().map(|entry| entry.unwrap().path());
    folders.filter(|path| path.is_dir()).collect()
}

fn read(folder: &Path, name: &str) -> String {
    fs::read_to_string(folder.join(name)).unwrap()
}

fn sandbox_for(folder: &Path) -> Sandbox {
    let sandbox = Sandbox::with_jobs(&read(folder, "offpeak.toml"));
    sandbox.write("crontab", read(folder, "crontab"));
    sandbox
}

fn flags() -> Vec<String> {
    let of_command = |command: clap::Command| {
        let name = command.get_bin_name().unwrap_or("offpeak").to_owned();
        let shown = command.get_arguments().filter(|it| !it.is_hide_set());
        let own = shown.filter(|it| !it.is_global_set() || name == "offpeak");
        let forms = own.flat_map(|it| {
            let takes = if it.get_action().takes_values() { " VALUE" } else { "" };
            [
                it.get_long().map(|long| format!("--{long}{takes}")),
                it.get_short().map(|short| format!("-{short}{takes}")),
                it.get_index().map(|index| format!("ARGUMENT {index}")),
                it.get_env().map(|variable| format!("${}", variable.display())),
            ]
        });
        forms.flatten().map(|form| format!("flag {name} {form}")).collect::<Vec<_>>()
    };
    commands().into_iter().flat_map(of_command).collect()
}

/// The path of every field, with its type. A null has none: it may be one only today.
fn fields(path: &str, value: &Value, found: &mut BTreeSet<String>) {
    let kind = match value {
        Value::Object(map) => {
            for (key, inner) in map {
                found.insert(format!("{path}.{key}"));
                fields(&format!("{path}.{key}"), inner, found);
            }
            return;
        }
        Value::Array(items) => {
            return items.iter().for_each(|it| fields(&format!("{path}[]"), it, found));
        }
        Value::Null => return,
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
    };
    found.remove(path);
    found.insert(format!("{path} {kind}"));
}

fn keys(path: &str, schema: &Value, found: &mut BTreeSet<String>) {
    let Some(schema) = schema.as_object() else { return };
    for (key, inner) in schema.get("properties").and_then(Value::as_object).into_iter().flatten() {
        found.insert(format!("{path}.{key}"));
        keys(&format!("{path}.{key}"), inner, found);
    }
    for inner in schema.get("anyOf").and_then(Value::as_array).into_iter().flatten() {
        keys(path, inner, found);
    }
    if let Some(inner) = schema.get("additionalProperties") {
        keys(&format!("{path}.NAME"), inner, found);
    }
}

/// Plays a release's script, and lists all that a script of a user's could rely on.
fn interface(folder: &Path, sandbox: &Sandbox) -> BTreeSet<String> {
    let mut found = BTreeSet::from_iter(flags());
    keys("key ", &sandbox.run("schema").expect(0).json(), &mut found);
    for line in read(folder, "script").lines().filter(|line| !line.starts_with('#')) {
        let ran = sandbox.run(&format!("--json {line}"));
        found.insert(format!("exit {line} => {}", ran.code.unwrap()));
        let name: Vec<_> =
            line.split(' ').take(2).take_while(|word| !word.starts_with('-')).collect();
        for value in serde_json::Deserializer::from_str(&ran.stdout).into_iter::<Value>() {
            let value = value.unwrap_or_else(|error| panic!("{line}: {error}\n{}", ran.stdout));
            fields(&format!("json {} ", name.join(" ")), &value, &mut found);
        }
    }
    for run in sandbox.json("plan --from 2027-03-01")["runs"].as_array().unwrap() {
        found.insert(format!("minute {} {}", run["job"], run["due"]));
    }
    let sums = sandbox
        .program("sh")
        .current_dir(project("crates/store/migrations"))
        .args(["-c", "cksum */*"])
        .output();
    found.extend(
        String::from_utf8(sums.unwrap().stdout)
            .unwrap()
            .lines()
            .map(|sum| format!("migration {sum}")),
    );
    found
}

fn record(folder: &Path) {
    fs::create_dir(folder).expect("a release is recorded once");
    for name in ["offpeak.toml", "crontab", "script"] {
        fs::copy(folder.with_file_name(name), folder.join(name)).unwrap();
    }
    let sandbox = sandbox_for(folder);
    let lines: String = interface(folder, &sandbox).into_iter().map(|line| line + "\n").collect();
    fs::write(folder.join("interface"), lines).unwrap();
    sandbox.run("backup copy.db").expect(0);
    fs::copy(sandbox.path("copy.db"), folder.join("offpeak.db")).unwrap();
    for (name, line) in STORED {
        fs::write(folder.join(name), sandbox.run(line).expect(0).stdout).unwrap();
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

fn a_script_keeps_working(folder: &Path) {
    let now = interface(folder, &sandbox_for(folder));
    let has = |line: &str| {
        now.contains(line)
            || now.iter().any(|typed| typed.rsplit_once(' ').is_some_and(|it| it.0 == line))
    };
    let then = read(folder, "interface");
    let lost: Vec<_> = then.lines().filter(|line| !has(line)).collect();
    assert!(lost.is_empty(), "{} had these:\n{}", folder.display(), lost.join("\n"));
}

fn a_store_opens_whole(folder: &Path) {
    let sandbox = sandbox_for(folder);
    sandbox.write("state/offpeak.db", fs::read(folder.join("offpeak.db")).unwrap());
    for (name, line) in STORED {
        let (now, then) = (sandbox.run(line).expect(0), read(folder, name));
        let is_whole = match serde_json::from_str(&then) {
            Ok(then) => covers(&now.json(), &then),
            Err(_) => now.stdout == then,
        };
        assert!(is_whole, "{name} of {} has become:\n{}", folder.display(), now.stdout);
    }
    assert_eq!(sandbox.json("card add site/me --id waiting")["existing"], true);
    assert_eq!(sandbox.run("run paused").expect(0).stdout, "");
    shell(&sandbox, "offpeak daemon --for 0 && offpeak run new -- true").expect(0);
}

#[test]
fn every_release_still_works() {
    if std::env::var_os("RECORD").is_some() {
        record(&project("tests/released").join(env!("CARGO_PKG_VERSION")));
    }
    assert!(!releases().is_empty());
    for folder in releases() {
        a_script_keeps_working(&folder);
        a_store_opens_whole(&folder);
    }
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
