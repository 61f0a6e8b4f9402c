//! What imported jobs share goes in `[defaults]`, where that can change no other job.

use serde_json::json;

use super::jobs_of;
use crate::sandbox::{Ran, Sandbox};

const CRONTAB: &str = "MAILTO=me@example.com\nA=1\n0 1 * * * root echo one $A $B\nB=2\n0 2 * * * root printf two$A$B\n";

#[test]
fn shared_keys_are_written_once_and_mean_the_same() {
    let sandbox = Sandbox::new();
    sandbox.write("jobs", CRONTAB);
    let short = sandbox.run("import jobs --timezone Asia/Tokyo").expect(0).stdout;
    let long = sandbox.run("import jobs --timezone Asia/Tokyo --no-defaults").expect(0).stdout;
    assert_eq!(jobs_of(&short), jobs_of(&long));
    for (words, times) in
        [("overlap =", 1), ("timezone =", 1), ("env.A", 1), ("MAILTO:", 1), ("user =", 2)]
    {
        assert_eq!(short.matches(words).count(), times, "{words} in {short}");
    }
    assert_eq!(sandbox.json("import jobs")["not_carried"].as_array().unwrap().len(), 2);

    sandbox.write("jobs", CRONTAB.replace("root ", ""));
    super::import(&sandbox, "jobs --format crontab");
    assert!(sandbox.read("offpeak.toml").contains("[defaults]"));
    let names = sandbox.json("import jobs --format crontab")["jobs"].clone();
    let printed = |index: usize| {
        Ran::of(sandbox.command("run").arg(names[index].as_str().unwrap())).expect(0).stdout
    };
    assert_eq!([printed(0), printed(1)], ["one 1\n", "two12"]);
}

#[test]
fn appending_to_a_file_changes_no_other_job() {
    let sandbox = Sandbox::new();
    sandbox.write("a", "A=1\n0 1 * * * /a\n0 2 * * * /b\n");
    sandbox.write("b", "0 1 * * * /c\n0 2 * * * /d\n");
    let script = "offpeak import a >> all.toml; offpeak import b >> all.toml";
    Ran::of(sandbox.program("sh").args(["-ec", script])).expect(0).says("--defaults");
    sandbox.run("check --config all.toml").expect(0);
    let jobs = jobs_of(&sandbox.read("all.toml"));
    assert_eq!([&jobs["a"]["env"]["A"], &jobs["c"]["env"]["A"]], [&json!("1"), &json!(null)]);
}

#[test]
fn a_user_with_other_jobs_gets_defaults_only_by_asking() {
    let sandbox = Sandbox::with_jobs("timezone = 'UTC'\n");
    sandbox.write("a", "0 1 * * * /a\n0 2 * * * /b\n");
    let has_defaults = |flag: &str| {
        sandbox.run(&format!("import a {flag}")).expect(0).stdout.contains("[defaults]")
    };
    assert!(has_defaults(""));
    sandbox.write("offpeak.toml", "[jobs.post]\ncommand = 'true'\n");
    assert_eq!([has_defaults(""), has_defaults("--defaults")], [false, true]);
    sandbox.write("offpeak.toml", "[defaults]\ntimeout = '1h'\n");
    assert!(!has_defaults(""));
    sandbox.run("import a").says("[defaults] for `timeout`");
}
