//! What is said of the quota file, of env files and of encodings.

use encoding_rs::SHIFT_JIS;
use serde_json::json;

use crate::sandbox::Sandbox;

fn with_quotas(json: &str) -> Sandbox {
    let sandbox = Sandbox::with_jobs("quota_file = 'limits.json'");
    sandbox.write("limits.json", json);
    sandbox
}

#[test]
fn a_key_that_looks_like_a_limit_is_warned_of() {
    for (entry, key) in [
        (r#""min_interval_minutes": 9876"#, "min_interval_minutes"),
        (r#""maxPostsPerDay": "9876""#, "maxPostsPerDay"),
        (r#""cooldown": "9876s""#, "cooldown"),
        (r#""accounts": {"me": {"per_day": 9876}}"#, "accounts"),
        (r#""1日の上限": 9876"#, "1日の上限"),
    ] {
        let ran = with_quotas(&format!(r#"{{"q": {{"per_day": 1, {entry}}}}}"#)).run("check");
        let ran = ran.expect(0).says(&format!("key `{key}` in `q` is ignored"));
        assert!(!ran.stderr.contains("9876"));
    }
    with_quotas(r#"{"per_day": 9, "platforms": {}}"#).run("check").expect(0).says("at its top");
    let harmless = r#"{"version": 2, "q": {"per_day": 1, "note": "1 a day", "max_length": 280,
        "limit_source": "their docs", "enabled": true, "user_id": 7, "tags": ["a"]}}"#;
    assert_eq!(with_quotas(harmless).json("check")["warnings"], json!([]));
}

#[test]
fn a_quota_that_is_switched_off_books_nothing() {
    for switch in [r#""enabled": false"#, r#""paused": 1"#, r#""status": "disabled""#] {
        let quotas = format!(r#"{{"q": {{"per_week": 5, {switch}}}, "r": {{"per_day": 1}}}}"#);
        let sandbox = with_quotas(&quotas);
        sandbox.run("check").expect(0).says("switches `q` off");
        sandbox.run("card add q --id a").expect(3);
        sandbox.run("run j --quota q --skip-exit 9 -- true").expect(9);
        sandbox.run("card add r --id a").expect(0);
    }
    for key in ["status", "state"] {
        let quotas = format!(r#"{{"q": {{"per_day": 1, "{key}": 0}}}}"#);
        with_quotas(&quotas).run("card add q --id a").expect(0);
    }
    let rule = r#"{"q": {"rolling": {"limit": 1, "within": 60, "enabled": false}}}"#;
    with_quotas(rule).run("check").expect(2).says("`enabled` cannot switch one rule off");
}

#[test]
fn a_slip_in_the_quota_file_is_named_without_its_secrets() {
    for (json, cause) in [
        (r#"{"q": {"key": "hunter2", "per_day": 1,}}"#, "trailing comma"),
        ("{\n// the key is hunter2\n}", "a comment"),
        ("{'q': {'key': 'hunter2'}}", "single quotes"),
        (r#"{"q": {"per_day": 1, "key": hunter2}}"#, "no quotes"),
    ] {
        let ran = with_quotas(json).run("check").expect(2).says(cause);
        assert!(!ran.stderr.contains("hunter2"), "{}", ran.stderr);
    }
}

#[test]
fn a_value_that_is_not_expanded_is_warned_of_but_never_shown() {
    let sandbox = Sandbox::with_jobs("jobs.j = { command = 'echo \"$A\"', env_file = 'vars' }");
    sandbox.write("vars", "B=pa$$word\nA=${HOME}/hunter2\n");
    for line in ["check", "run j", "run j --dry-run"] {
        let ran = sandbox.run(line).expect(0).says("vars:2: `$` and `~` are not expanded");
        assert!(!ran.says("gets `A` as written").stderr.contains("hunter2"));
    }
    assert!(sandbox.run("doctor --offline").stdout.contains("are not expanded"));
    sandbox.write("vars", "A='${HOME}'\n");
    let ran = sandbox.run("run j").expect(0);
    assert_eq!((&*ran.stdout, &*ran.stderr), ("${HOME}\n", ""));
    sandbox.write("vars", "hunter2\n");
    sandbox.run("check").expect(0).says("vars:1: this line is not NAME=value");
    sandbox.write("offpeak.toml", "jobs.j = { command = 'true', env.A = '$HOME/x' }");
    sandbox.run("check").expect(0).says("not expanded in `env`");
}

#[test]
fn an_assumed_encoding_is_named_but_a_run_speaks_only_of_a_value() {
    let sandbox = Sandbox::new();
    let jobs = "# 記事\njobs.j = { command = 'true', env_file = 'vars' }";
    sandbox.write("offpeak.toml", SHIFT_JIS.encode(jobs).0);
    sandbox.write("vars", SHIFT_JIS.encode("# 秘密\nA=b").0);
    let assumed = |file| format!("{file} is not Unicode, so it was read as Shift_JIS");
    sandbox.run("check").expect(0).says(&assumed("offpeak.toml")).says(&assumed("vars"));
    assert!(sandbox.run("doctor --offline").stdout.contains("Shift_JIS"));
    assert_eq!(sandbox.run("run j").expect(0).stderr, "");
    sandbox.write("vars", b"A=p\xe4ssword\n");
    let ran = sandbox.run("run j").expect(0).says(&assumed("vars")).says("save it as UTF-8");
    assert!(!ran.stderr.contains("sword"));
}
