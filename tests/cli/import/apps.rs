//! What `import` makes of the jobs of apps.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{import, jobs_of};
use crate::audit::apps::*;
use crate::audit::column;
use crate::sandbox::{Ran, Sandbox};

#[test]
fn prompts_become_agent_jobs_and_what_offpeak_cannot_run_stays_in_its_app() {
    let sandbox = night();
    let ran = at_night(&sandbox, "import --json")
        .expect(0)
        .says("import --agent")
        .says("it runs on GitHub");
    assert!(!ran.stderr.contains(PRIVATE));
    let report = ran.json();
    assert_eq!(report["jobs"], json!(["backup", "5f2c91aa", "inbox", "Bug scan"]));
    assert_eq!(column(&report, "switch_off", "source").as_array().unwrap().len(), 4);

    let jobs = jobs_of(report["jobs_file"].as_str().unwrap());
    let prompt = sandbox.read(".claude/scheduled-tasks/inbox/SKILL.md");
    let keys = |name: &str, keys: [&str; 4]| json!(keys.map(|key| &jobs[name][key]));
    let (root, file) = (sandbox.root(), sandbox.path(".claude/scheduled-tasks/inbox/SKILL.md"));
    assert_eq!(
        keys("5f2c91aa", ["agent", "prompt", "dir", "overlap"]),
        json!(["claude", prompt, root, "skip"])
    );
    assert_eq!(
        keys("inbox", ["agent", "prompt_file", "prompt", "catch_up"]),
        json!(["claude", file, null, true])
    );
    assert_eq!(
        keys("Bug scan", ["agent", "agent_args", "dir", "schedule"]),
        json!(["codex", ["--model", "small"], root, "0 3 * * *"])
    );
}

#[test]
fn a_named_agent_takes_the_other_apps_prompts_and_every_job_keeps_its_time() {
    let sandbox = night();
    let text = at_night(&sandbox, "import --agent gemini").expect(0).stdout;
    let jobs = jobs_of(&text);
    assert_eq!(
        ["Standup notes", "News", "Digest", "Bug scan"].map(|name| &jobs[name]["agent"]),
        ["gemini", "gemini", "gemini", "codex"]
    );
    sandbox.write("offpeak.toml", text);
    let plan = sandbox.json("plan --from 2027-02-01 --days 1 --timezone Asia/Tokyo");
    let instant = |slot: &serde_json::Value| {
        slot.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().to_string()
    };
    let slots: Vec<String> =
        column(&plan, "runs", "slot").as_array().unwrap().iter().map(instant).collect();
    assert_eq!(slots, ["2027-01-31T18:00:00Z"; 7]);
}

#[test]
fn an_apps_command_gets_what_the_app_would_give_it() {
    let sandbox = Sandbox::new();
    let cron = json!({ "kind": "cron", "expr": "7 3 * * *" });
    let argv = ["sh", "-c", "echo $0 $A $(pwd); cat", "it's"];
    let payload = json!({ "kind": "command", "argv": argv, "cwd": "/usr", "env": { "A": "$B" }, "input": "100%", "timeoutSeconds": 90 });
    let guarded = json!({ "name": "guarded", "schedule": cron, "payload": payload, "trigger": { "script": "x" } });
    write_json(
        &sandbox,
        "list",
        json!({ "jobs": [{ "name": "claw", "schedule": cron, "payload": payload }, guarded] }),
    );
    sandbox.write(".hermes/scripts/watch.sh", "echo ${PWD##*/}");
    write_json(
        &sandbox,
        HERMES,
        json!({ "jobs": [{ "name": "watch", "schedule": cron, "script": "watch.sh", "no_agent": true }] }),
    );
    write_json(&sandbox, SIDECAR, json!({ "builtin": "schedule", "args": ["7 3 * * *", "ls"] }));
    sandbox
        .write("jobs.csv", "name,schedule,command\nrow,03:00,\"echo \"\"a,b\"\"\"\nbare,04:00,\n");
    let jobs = import(&sandbox, &format!("list {HERMES} {SIDECAR} jobs.csv"));
    assert_eq!((jobs.as_object().unwrap().len(), &jobs["claw"]["timeout"]), (4, &json!("1m30s")));
    for (name, printed) in [
        ("claw", "it's $B /usr\n100%"),
        ("watch", "scripts\n"),
        ("standup", "sidecar.json\n"),
        ("row", "a,b\n"),
    ] {
        assert_eq!(sandbox.run(&format!("run {name}")).expect(0).stdout, printed);
    }
}

#[test]
fn an_imported_prompt_reaches_the_client_and_an_unknown_agent_breaks_no_other_job() {
    let sandbox = Sandbox::new();
    let rows =
        "name,schedule,prompt,agent\nknown,03:07,\"Say \"\"hi\"\"\",Claude\nother,03:09,x,gpt\n";
    sandbox.write("jobs.csv", rows);
    sandbox.run("import jobs.csv").expect(0).says("its agent is not claude");
    assert_eq!(import(&sandbox, "jobs.csv").as_object().unwrap().len(), 1);
    let stream = r#"{"type":"result","is_error":false,"result":"hi"}"#;
    let client =
        sandbox.write("bin/claude", format!("#!/bin/sh\n/bin/cat > got\necho '{stream}'\n"));
    std::fs::set_permissions(client, PermissionsExt::from_mode(0o755)).unwrap();
    sandbox.run("job set known needs=[]").expect(0);
    Ran::of(sandbox.command("run known").env("PATH", sandbox.path("bin"))).expect(0);
    assert_eq!(sandbox.read("got").trim_end(), "Say \"hi\"");
}

#[test]
fn a_prompt_cannot_add_to_the_jobs_file() {
    let sandbox = Sandbox::new();
    let forged = "\"\"\"'''\n[jobs.forged]\ncommand = \"x\"\u{9b}";
    let task = |id: &str, enabled| json!({ "id": id, "cron": "7 3 * * *", "prompt": forged, "enabled": enabled });
    write_json(&sandbox, TASKS, json!({ "tasks": [task("on", true), task(forged, false)] }));
    let jobs = import(&sandbox, TASKS);
    assert_eq!((jobs.as_object().unwrap().len(), &jobs["on"]["prompt"]), (1, &json!(forged)));
}
