//! The commands, flags, keys, JSON fields, exit codes and MCP tools, one fact a line.

use std::collections::BTreeSet;

use serde_json::Value;

use super::place::Place;
use crate::manual::{commands, project};
use crate::sandbox::{Ran, Sandbox};
use crate::servers::{ClosedPort, Server};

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

/// The exit code and the JSON fields of each line of a script.
pub fn of_script(script: &str, place: &Place) -> BTreeSet<String> {
    let (server, closed, mut found) = (Server::http(200), ClosedPort::new(), BTreeSet::new());
    for line in script.lines().filter(|line| !line.starts_with('#')) {
        if let Some(job) = line.strip_prefix("@strand ") {
            place.strand(job);
            continue;
        }
        let typed = line.replace("$SERVER", &server.url()).replace("$CLOSED", &closed.url());
        let mut command = place.command(&format!("--json {typed}"));
        if line.starts_with("service ") || line.starts_with("doctor --offline") {
            command.env("PATH", place.stand_ins());
        }
        let ran = Ran::of(&mut command);
        found.insert(format!("exit {line} => {}", ran.code.unwrap()));
        let name: Vec<_> =
            line.split(' ').take(2).take_while(|word| !word.starts_with(['-', '$'])).collect();
        for value in serde_json::Deserializer::from_str(&ran.stdout).into_iter::<Value>() {
            let value = value.unwrap_or_else(|error| panic!("{line}: {error}\n{}", ran.stdout));
            fields(&format!("json {} ", name.join(" ")), &value, &mut found);
        }
    }
    found
}

/// Plays a release's script, and lists all that a script of a user's could rely on.
pub fn play(script: &str, place: &Place) -> BTreeSet<String> {
    let mut found = BTreeSet::from_iter(flags());
    keys("key ", &place.run("schema").expect(0).json(), &mut found);
    found.extend(of_script(script, place));
    for run in place.json("plan --from 2027-03-01")["runs"].as_array().unwrap() {
        found.insert(format!("minute {} {}", run["job"], run["due"]));
    }
    let sums = place
        .sandbox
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

/// The tools that each `--allow` offers, with the arguments that they take and require.
pub fn tools(sandbox: &Sandbox) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for flags in ["", "--allow cards", "--allow run", "--allow define"] {
        for tool in crate::mcp::tools(sandbox, flags) {
            let (name, schema) = (tool["name"].as_str().unwrap(), &tool["inputSchema"]);
            let is_read_only = tool["annotations"]["readOnlyHint"] == true;
            if is_read_only && !flags.is_empty() {
                continue;
            }
            let tool = format!("mcp {flags} {name}").replace("  ", " ");
            let required = schema["required"].as_array().into_iter().flatten();
            let required = Vec::from_iter(required.filter_map(Value::as_str));
            found.insert(format!("{tool} requires [{}]", required.join(",")));
            for (argument, form) in schema["properties"].as_object().into_iter().flatten() {
                found.insert(format!(
                    "{tool}.{argument} {}",
                    form["type"].as_str().unwrap_or("any")
                ));
            }
        }
    }
    found
}
