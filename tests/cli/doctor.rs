//! `offpeak doctor`. A service is installed only in the sandbox, against a stand-in manager.

use std::process::Command;

use serde_json::{Value, json};

use crate::daemon::Daemon;
use crate::processes::{run, shell};
use crate::sandbox::{BINARY, Background, Ran, Sandbox, eventually};
use crate::servers::{ClosedPort, Server};
use crate::status::field;

/// Whatever the umask is, only the owner may write the jobs file.
fn sandbox(jobs: &str) -> Sandbox {
    let sandbox = Sandbox::with_jobs(jobs);
    shell(&sandbox, "chmod go-w . offpeak.toml").expect(0);
    sandbox
}

/// The report, less what depends on the machine that runs the tests.
fn examined(command: &mut Command) -> Value {
    let ran = Ran::of(command.args(["doctor", "--json"]));
    let mut report = ran.json();
    assert_eq!(ran.code, Some(if report["ok"] == true { 0 } else { 1 }));
    let of_the_machine =
        |found: &Value| found["kind"] == "low_disk" || found["kind"] == "no_zone_database";
    report["findings"].as_array_mut().unwrap().retain(|found| !of_the_machine(found));
    report
}

fn kinds(report: &Value) -> Vec<String> {
    let mut kinds = field(&report["findings"], "kind");
    kinds.sort();
    kinds
}

fn found(sandbox: &Sandbox) -> Vec<String> {
    kinds(&examined(&mut sandbox.command("")))
}

#[test]
fn a_sound_setup_has_no_findings_and_no_job_is_run() {
    let server = Server::http(401);
    let sandbox = sandbox(&format!(
        "[jobs.j]\ncommand = 'cd / && touch \"$HOME/ran\" | cat'\nonly_if = 'touch ran'\nneeds = '{}'",
        server.url()
    ));
    let report = examined(&mut sandbox.command(""));
    assert_eq!((&report["findings"], &report["environment"]), (&json!([]), &json!("terminal")));
    assert!(!sandbox.path("ran").exists());
    assert_eq!(server.requests().len(), 1);
    sandbox.run("doctor --offline").expect(0).prints("ok: ");
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn every_way_in_which_a_command_cannot_begin_is_found_with_its_fix() {
    let sandbox = sandbox(
        r#"
        jobs.a.command = "true && no-such-tool -x"
        jobs.b = { command = "true", verify = ["no-such-tool"] }
        jobs.plain.command = "./plain.sh"
        jobs.crlf.command = ["./crlf.sh"]
        jobs.bom.command = ["./bom.sh"]
        jobs.old.command = "~/old.sh"
        jobs.gone.command = "./gone.sh"
        jobs.node.command = "./node.sh"
        jobs.dir = { command = "true", dir = "nowhere" }
        jobs.env = { command = "true", env_file = "secrets.env" }
        jobs.user = { command = "true", user = "no-such-user" }
        jobs.elsewhere = { command = "./gone-too.sh", hosts = "nas" }
        "#,
    );
    sandbox.write("plain.sh", "#!/bin/sh\n");
    sandbox.write("crlf.sh", "#!/bin/sh\r\n");
    sandbox.write("bom.sh", "\u{feff}#!/bin/sh\n");
    sandbox.write("old.sh", "#!/no/python2\n");
    sandbox.write("node.sh", "#!/usr/bin/env no-such-node\n");
    shell(&sandbox, "chmod +x crlf.sh bom.sh old.sh node.sh").expect(0);
    let report = examined(&mut sandbox.command(""));
    let findings = report["findings"].as_array().unwrap();
    let line = |found: &Value| format!("{} {}", found["kind"], found["jobs"]).replace('"', "");
    let mut lines: Vec<_> = findings.iter().map(line).collect();
    lines.sort();
    assert_eq!(
        lines.join(" "),
        "bom [bom] crlf [crlf] env_file [env] missing_dir [dir] missing_interpreter [old] \
         missing_program [gone] not_executable [plain] not_on_path [a,b] not_on_path [node] \
         other_host [elsewhere] user [user]"
    );
    let fix =
        findings.iter().find(|found| found["kind"] == "not_executable").unwrap()["fix"].clone();
    shell(&sandbox, fix.as_str().unwrap().trim_matches('`')).expect(0);
    assert!(!found(&sandbox).contains(&"not_executable".into()));
}

/// A jobs file whose command is only in `tools`, and a PATH that has that folder.
fn with_tool() -> (Sandbox, String) {
    let sandbox = sandbox("[jobs.j]\ncommand = 'my-tool'\nschedule = '2199-01-01 06:30'");
    sandbox.write("tools/my-tool", "#!/bin/sh\n");
    shell(&sandbox, "chmod +x tools/my-tool").expect(0);
    let path = format!("{}:/usr/bin:/bin", sandbox.path("tools").display());
    (sandbox, path)
}

#[test]
fn the_running_daemons_path_counts_and_not_the_terminals() {
    let (sandbox, path) = with_tool();
    let report = examined(sandbox.command("").env("PATH", &path));
    assert_eq!((kinds(&report), &report["ok"]), (vec!["no_daemon".to_owned()], &json!(true)));

    let daemon = Daemon::start(&sandbox);
    let report = examined(sandbox.command("").env("PATH", &path).env("TZ", "Asia/Tokyo"));
    assert_eq!(kinds(&report), ["not_on_path", "other_zone"]);
    assert_eq!(report["environment"], "daemon");
    assert!(report["findings"][0]["fix"].as_str().unwrap().contains("tools/my-tool"));
    daemon.stop();

    let _daemon = Background::of(sandbox.command("daemon").env("PATH", &path));
    eventually("the daemon has started", || {
        let daemon = &sandbox.json("status")["daemon"];
        daemon["running"] == true && daemon["since"].is_string()
    });
    assert_eq!(found(&sandbox), [""; 0]);
}

#[test]
#[cfg(target_os = "linux")]
fn with_no_daemon_the_installed_service_is_examined() {
    let (sandbox, _) = with_tool();
    sandbox.write("stand-in", "#!/bin/sh\necho Linger=no\necho UnitFileState=disabled\n");
    shell(
        &sandbox,
        "mkdir bin; for n in systemctl loginctl; do cp stand-in bin/$n; done; chmod +x bin/*",
    )
    .expect(0);
    let (bin, tools) = (sandbox.path("bin"), sandbox.path("tools"));
    let unit = Ran::of(sandbox.command("service install --print").env("PATH", &bin)).expect(0);
    sandbox.write(".config/systemd/user/offpeak.service", unit.stdout);
    let path = std::env::join_paths([bin, tools]).unwrap();
    let report = examined(sandbox.command("").env("PATH", &path));
    assert_eq!(kinds(&report), ["no_daemon", "no_linger", "not_on_path", "service_disabled"]);
    assert_eq!(report["environment"], "service");

    let report = examined(sandbox.command("--state-dir other").env("PATH", &path));
    assert!(kinds(&report).contains(&"second_store".into()), "{report}");
}

#[test]
fn an_unreachable_destination_is_named_once_and_no_secret_is_printed() {
    let (port, hook) = (ClosedPort::new(), Server::http(200));
    let sandbox = sandbox(&format!(
        r#"
        notify.webhook = ["{hook}/hunter2", {{ url_env = "MY_HOOK" }}]
        defaults = {{ command = "true", needs = "http://me:hunter2@{port}/hunter2?k=hunter2" }}
        jobs.a = {{ env = {{ TOKEN = "hunter2" }}, ping = "{hook}/hunter2" }}
        jobs.b = {{}}
        jobs.c.env_file = "bad.env"
        "#,
        port = port.address(),
        hook = hook.url().trim_end_matches('/'),
    ));
    sandbox.write("bad.env", "hunter2\n");
    shell(&sandbox, "chmod 600 bad.env offpeak.toml").expect(0);
    let report = examined(sandbox.command("").env("API_KEY", "hunter2"));
    assert_eq!(kinds(&report), ["env_file", "unreachable", "unset_variable"]);
    assert_eq!(report["findings"][1]["jobs"], json!(["a", "b"]));
    let ran = sandbox.run("doctor").expect(1).prints("did not connect");
    assert!(!format!("{report}{ran:?}").contains("hunter2"), "{ran:?}");
    assert!(hook.requests().is_empty());
}

#[test]
fn files_that_others_can_change_or_read_are_found_and_their_fixes_work() {
    let sandbox = sandbox("[jobs.j]\ncommand = 'true'");
    sandbox.run("run j").expect(0);
    for (change, kind, level) in [
        ("chmod 666 offpeak.toml", "writable", "error"),
        ("chmod 664 offpeak.toml", "writable", "warning"),
        ("chmod 777 .", "writable", "error"),
        ("chmod 777 state", "writable", "error"),
        ("chmod 755 state", "readable", "warning"),
    ] {
        shell(&sandbox, change).expect(0);
        let report = examined(&mut sandbox.command(""));
        assert_eq!(kinds(&report), [kind], "{change}");
        assert_eq!(report["findings"][0]["level"], level, "{change}");
        shell(&sandbox, report["findings"][0]["fix"].as_str().unwrap().trim_matches('`')).expect(0);
    }
    assert_eq!(found(&sandbox), [""; 0]);
}

#[test]
fn a_second_a_synced_and_a_damaged_store_are_found() {
    let sandbox = Sandbox::new();
    assert_eq!(kinds(&examined(&mut sandbox.command("--state-dir Dropbox/s"))), ["synced_folder"]);
    sandbox.run(&run("j", "true")).expect(0);
    // As under cron, which does not have the terminal's variable.
    Ran::of(sandbox.command(&run("j", "true")).env_remove("OFFPEAK_STATE_DIR")).expect(0);
    assert_eq!(found(&sandbox), ["second_store"]);
    sandbox.write("state/offpeak.db", "not a store");
    assert_eq!(found(&sandbox), ["second_store", "unusable_store"]);
}

#[test]
fn a_missing_zone_database_and_a_misspelt_zone_are_found() {
    let sandbox = Sandbox::new();
    Ran::of(sandbox.command("doctor").env("TZDIR", "/nowhere")).expect(0).prints("tzdata");
    Ran::of(sandbox.command("doctor").env("TZ", "Asia/Tokio")).expect(1).prints("not a time zone");
}

#[test]
fn a_broken_or_missing_jobs_file_is_a_finding() {
    let sandbox = sandbox("[jobs.j]\ncomand = 'true'");
    assert_eq!(found(&sandbox), ["broken_file"]);
    let missing = examined(sandbox.program(BINARY).env("OFFPEAK_CONFIG", "gone.toml"));
    assert_eq!(kinds(&missing), ["broken_file"]);
}
