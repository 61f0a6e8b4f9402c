//! One night across a crontab and every app, found with no arguments.

use std::path::Path;

use offpeak::base::output::table::width;
use rusqlite::Connection;
use serde_json::{Value, json};

use super::{AUDIT, column, run_with_crontab};
use crate::sandbox::{Ran, Sandbox};

/// Every prompt has this word, which no report may show.
pub const PRIVATE: &str = "tangerine";

pub const SIDECAR: &str = ".gemini/config/sidecars/standup/sidecar.json";
pub const TASKS: &str = ".claude/scheduled_tasks.json";
pub const DESKTOP: &str =
    "Library/Application Support/Claude/claude-code-sessions/a/b/scheduled-tasks.json";
pub const AUTOMATION: &str = ".codex/automations/bug-scan/automation.toml";
pub const DATABASE: &str = ".openclaw/state/openclaw.sqlite";
pub const HERMES: &str = ".hermes/cron/jobs.json";
pub const WORKFLOW: &str = ".github/workflows/nightly.yml";
pub const CRONTAB: &str = "crontab.txt";

/// The jobs of [`night`], in the order in which they are found.
pub const NAMES: [&str; 8] =
    ["backup", "Standup notes", "5f2c91aa", "inbox", "Bug scan", "News", "Digest", "Nightly"];

pub fn write_json(sandbox: &Sandbox, name: &str, value: Value) {
    sandbox.write(name, format!("{value:#}\n"));
}

pub fn write_database(path: &Path, jobs: &[Value]) -> Connection {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    let database = Connection::open(path).unwrap();
    let schema = "PRAGMA journal_mode = WAL; DROP TABLE IF EXISTS cron_jobs;
        CREATE TABLE cron_jobs (store_key TEXT, job_id TEXT, name TEXT, enabled INTEGER, job_json TEXT)";
    database.execute_batch(schema).unwrap();
    for job in jobs {
        let row =
            (job["id"].as_str(), job["name"].as_str(), job["enabled"] != false, job.to_string());
        database.execute("INSERT INTO cron_jobs VALUES ('main', ?, ?, ?, ?)", row).unwrap();
    }
    database
}

pub fn news(cron: &str) -> Value {
    json!({
        "id": "oc-1", "name": "News", "enabled": true,
        "schedule": { "kind": "cron", "expr": cron, "tz": "Asia/Kolkata" },
        "payload": { "kind": "agentTurn", "message": format!("Summarise the {PRIVATE} news") },
    })
}

/// A home in Tokyo in which eight schedulers each start a job at 03:00, by four zones.
pub fn night() -> Sandbox {
    let sandbox = Sandbox::new();
    let prompt = format!("Count the {PRIVATE} crates.\nThen \"report\".");
    sandbox.write(CRONTAB, "0 3 * * * /srv/backup.sh\n");
    let args = ["CRON_TZ=Asia/Shanghai 0 2 * * *", "agentapi", "new-conversation", "--", &prompt];
    let sidecar = json!({ "builtin": "schedule", "display_name": "Standup notes", "args": args });
    write_json(&sandbox, SIDECAR, sidecar);
    let resident = json!({ "command": "python3", "args": ["worker.py"] });
    write_json(&sandbox, ".gemini/config/sidecars/worker/sidecar.json", resident);
    let enabled = json!({ "sidecars": { "standup": { "enabled": true } } });
    write_json(&sandbox, ".gemini/config/config.json", enabled);
    let task =
        json!({ "id": "5f2c91aa", "cron": "0 3 * * *", "prompt": prompt, "recurring": true });
    write_json(&sandbox, TASKS, json!({ "tasks": [task] }));
    let file = sandbox.write(".claude/scheduled-tasks/inbox/SKILL.md", &prompt);
    let task = json!({ "id": "inbox", "cronExpression": "00 3 * * 1-5", "enabled": true, "filePath": file });
    write_json(&sandbox, DESKTOP, json!({ "scheduledTasks": [task] }));
    sandbox.write(
        AUTOMATION,
        format!(
            "version = 1\nid = \"bug-scan\"\nname = \"Bug scan\"\nprompt = {prompt:?}\nstatus = \"ACTIVE\"\n\
             rrule = \"RRULE:FREQ=DAILY;BYHOUR=3;BYMINUTE=0\"\nmodel = \"small\"\ncwds = [{:?}]\n",
            sandbox.root()
        ),
    );
    write_database(&sandbox.path(DATABASE), &[news("30 23 * * *")]);
    let schedule = json!({ "kind": "cron", "expr": "0 18 * * *" });
    let job = json!({ "id": "h1", "name": "Digest", "prompt": prompt, "schedule": schedule, "enabled": true });
    write_json(&sandbox, HERMES, json!({ "jobs": [job] }));
    sandbox.write(".hermes/config.yaml", "model:\n  timezone: Europe/Paris\ntimezone: 'UTC'\n");
    sandbox.write(
        WORKFLOW,
        "name: Nightly\non:\n  push:\n  schedule:\n    - cron: '0 18 * * *'\njobs: {}\n",
    );
    sandbox.write(".github/workflows/test.yaml", "on: [push]\njobs: {}\n");
    sandbox
}

/// Runs `line` in Tokyo, where [`CRONTAB`] is the user's own.
pub fn at_night(sandbox: &Sandbox, line: &str) -> Ran {
    let script =
        format!("while read -r line; do echo \"$line\"; done < {:?}", sandbox.path(CRONTAB));
    run_with_crontab(sandbox, &script, &format!("{line} --timezone Asia/Tokyo"))
}

fn files_in(dir: &Path) -> Vec<(std::ffi::OsString, Vec<u8>)> {
    let entries = std::fs::read_dir(dir).unwrap().map(Result::unwrap);
    entries.map(|entry| (entry.file_name(), std::fs::read(entry.path()).unwrap())).collect()
}

#[test]
fn with_no_arguments_one_night_shows_every_app_beside_cron_and_no_prompt() {
    let sandbox = night();
    let state = files_in(&sandbox.path(".openclaw/state"));
    let ran = at_night(&sandbox, &format!("{AUDIT} --json")).expect(0);
    let report = ran.json();
    assert_eq!(column(&report, "jobs", "name"), json!(NAMES));
    assert_eq!(column(&report, "jobs", "runs"), json!([7, 7, 7, 5, 7, 7, 7, 7]));
    assert_eq!(report["peak_starts"], 8);
    assert_eq!(
        report["peaks"][0],
        json!({ "at": "2027-02-01T03:00:00+09:00", "starts": 8, "jobs": NAMES })
    );
    assert_eq!(column(&report, "findings", "kind"), json!(["uncertain_zone"]));

    let shown = at_night(&sandbox, AUDIT).expect(0);
    insta::assert_snapshot!("night", shown.stdout.replace(sandbox.root().to_str().unwrap(), "~"));
    assert!(shown.stdout.lines().take(9).all(|line| width(line) <= 80), "{}", shown.stdout);
    assert!(!format!("{ran:?}{shown:?}").contains(PRIVATE));
    assert_eq!(files_in(&sandbox.path(".openclaw/state")), state, "nothing is written beside it");
}

#[test]
fn a_broken_file_of_any_app_is_named_and_hides_no_other_and_shows_no_prompt() {
    for (file, name, broken) in [
        (SIDECAR, "Standup notes", format!("{{\"args\": [\"{PRIVATE}\n")),
        (TASKS, "5f2c91aa", format!("{{\"tasks\": \"{PRIVATE}\"}}")),
        (DESKTOP, "inbox", String::new()),
        (AUTOMATION, "Bug scan", format!("prompt = \"{PRIVATE}\nrrule = 1\n")),
        (DATABASE, "News", format!("SQLite format 3\0{PRIVATE}")),
        (HERMES, "Digest", format!("{{\"jobs\": [{{\"prompt\": {PRIVATE}}}]}}")),
        (WORKFLOW, "Nightly", format!("on:\n  schedule:\n    - cron: */5 * * * * {PRIVATE}\n")),
    ] {
        let sandbox = night();
        sandbox.write(file, broken);
        let ran = at_night(&sandbox, "audit --json").expect(0).says(file);
        let others: Vec<&str> = NAMES.into_iter().filter(|other| *other != name).collect();
        assert_eq!(column(&ran.json(), "jobs", "name"), json!(others));
        let named =
            sandbox.run(&format!("audit '{file}' {CRONTAB}")).expect(2).says(file).prints("backup");
        assert!(!format!("{ran:?}{named:?}").contains(PRIVATE), "{ran:?}");
    }
}

#[test]
fn a_directory_or_a_format_picks_the_apps() {
    let sandbox = night();
    sandbox.write("README.md", "# Notes\n\n1. Read all of these notes first\n");
    let names = |line: &str| column(&at_night(&sandbox, line).expect(0).json(), "jobs", "name");
    for (arguments, expected) in [
        (".", json!(NAMES)),
        (".codex .hermes", json!(["Bug scan", "Digest"])),
        (".codex/automations .codex/automations/bug-scan", json!(["Bug scan"])),
        (".gemini/config/sidecars .openclaw", json!(["Standup notes", "News"])),
        (".github/workflows", json!(["Nightly"])),
        ("--format claude-desktop", json!(["inbox"])),
        ("--format crontab", json!(["backup"])),
    ] {
        assert_eq!(names(&format!("audit --json {arguments}")), expected, "{arguments}");
    }
}

#[test]
fn an_apps_own_variable_and_the_top_of_a_repository_are_followed() {
    let (sandbox, elsewhere) = (Sandbox::new(), night());
    elsewhere.write(".git/HEAD", "");
    elsewhere.write("src/lib.rs", "");
    let mut audit = sandbox.command(&format!("{AUDIT} --json"));
    audit.current_dir(elsewhere.path("src")).env("PATH", "").env("HERMES_TIMEZONE", "Asia/Seoul");
    for (variable, dir) in
        [("CODEX_HOME", ".codex"), ("HERMES_HOME", ".hermes"), ("OPENCLAW_STATE_DIR", ".openclaw")]
    {
        audit.env(variable, elsewhere.path(dir));
    }
    let report = Ran::of(&mut audit).expect(0).json();
    assert_eq!(
        column(&report, "jobs", "name"),
        json!(["5f2c91aa", "Bug scan", "News", "Digest", "Nightly"])
    );
    assert_eq!(report["jobs"][3]["timezone"], "Asia/Seoul");
}

#[test]
fn openclaws_database_is_read_while_it_is_open_and_replaces_its_older_file() {
    let sandbox = Sandbox::new();
    let mut old = news("0 1 * * *");
    old["name"] = "Old".into();
    write_json(&sandbox, ".openclaw/cron/jobs.json", json!({ "version": 1, "jobs": [old] }));
    let names = || column(&sandbox.json("audit --format openclaw"), "jobs", "name");
    assert_eq!(names(), json!(["Old"]));
    let _open = write_database(&sandbox.path(DATABASE), &[news("0 2 * * *")]);
    assert!(sandbox.path(&format!("{DATABASE}-wal")).exists());
    assert_eq!(names(), json!(["News"]));
}

#[test]
fn a_sidecar_runs_only_if_the_settings_enable_it() {
    let sandbox = Sandbox::new();
    let sidecar = json!({ "builtin": "schedule", "args": ["7 3 * * *", "./run.sh"] });
    for dir in ["sidecars/on", "sidecars/unlisted", "plugins/tools/sidecars/tidy"] {
        write_json(&sandbox, &format!(".gemini/config/{dir}/sidecar.json"), sidecar.clone());
    }
    let enabled = json!({ "on": { "enabled": true }, "tools/tidy": { "enabled": true } });
    write_json(&sandbox, ".gemini/config/config.json", json!({ "sidecars": enabled }));
    let report = sandbox.json(&format!("{AUDIT} --format antigravity"));
    assert_eq!(column(&report, "jobs", "id"), json!(["on", "unlisted", "tools/tidy"]));
    assert_eq!(column(&report, "jobs", "runs"), json!([7, 0, 7]));
}

#[test]
fn a_schedule_that_is_misspelt_or_misplaced_is_reported_and_not_dropped() {
    let args = ["0 3 * * *", "agentapi", "new-conversation", PRIVATE];
    for (file, text) in [
        (SIDECAR, json!({ "builtin": "shedule", "args": args }).to_string()),
        (SIDECAR, json!({ "biultin": "schedule", "args": args }).to_string()),
        (DESKTOP, json!({ "scheduledTasks": [{ "id": "a", "cron": "0 3 * * *" }] }).to_string()),
        (WORKFLOW, "on:\n  schedules:\n    - cron: 0 3 * * *\n".into()),
        (WORKFLOW, "on:\n  push:\nschedule:\n  - cron: 0 3 * * *\n".into()),
        (WORKFLOW, "on:\n  push:\n    schedule:\n      - cron: 0 3 * * *\n".into()),
        (WORKFLOW, "on:\n  schedule:\n    - cron: [0 3 * * *]\n".into()),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(CRONTAB, "7 1 * * * /srv/backup.sh\n");
        sandbox.write(file, &text);
        let report = at_night(&sandbox, "audit --json").expect(0).json();
        assert_eq!(column(&report, "findings", "severity"), json!(["error"]), "{text}");
        assert!(report["findings"][0]["source"].as_str().unwrap().ends_with(file));
        assert!(!report.to_string().contains(PRIVATE));
    }
}

#[test]
fn a_broken_crontab_at_the_top_of_a_project_is_named() {
    let sandbox = Sandbox::new();
    let workflow = "on:\n  schedule:\n    - cron: '0 3 * * *'\njobs: {}\n";
    sandbox.write("project/.github/workflows/nightly.yml", workflow);
    sandbox.write("project/README.md", "Not a schedule.\n");
    sandbox.write("project/crontab", "0 4 * * * true\n61 4 * * * true\n");
    let report = sandbox.run("audit project");
    let said = format!("{}{}", report.stdout, report.stderr);
    assert!(said.contains("project/crontab:2") && !said.contains("README"), "{said}");
}
