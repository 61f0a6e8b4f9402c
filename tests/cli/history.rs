//! The filters of `offpeak history`.

use crate::processes::{history, run, shell};
use crate::sandbox::Sandbox;

fn ids(sandbox: &Sandbox, flags: &str) -> Vec<i64> {
    let runs = sandbox.json(&format!("history {flags}"));
    runs.as_array().unwrap().iter().map(|run| run["id"].as_i64().unwrap()).collect()
}

#[test]
fn each_filter_narrows_the_list() {
    let sandbox = Sandbox::with_jobs("quotas.site.per_day = 9");
    sandbox.run(&run("a", "true")).expect(0);
    sandbox.run(&run("a", "false")).expect(1);
    sandbox.run(&run("b --only-if false", "true")).expect(0);
    sandbox.run("card add site --id post-1").expect(0);
    shell(&sandbox, "OFFPEAK_HOST=nas offpeak run b --cards site -- true").expect(0);
    let third = history(&sandbox)[2]["slot"].clone();
    for (flags, expected) in [
        ("a", &[1, 2][..]),
        ("--outcome failed,skipped", &[2, 3]),
        ("b --outcome succeeded", &[4]),
        ("--reason only_if", &[3]),
        ("--host nas", &[4]),
        ("--card post-1", &[4]),
        ("-n 2", &[3, 4]),
        (&format!("--since {third}"), &[3, 4]),
        (&format!("--until {third}"), &[1, 2]),
        ("--since 2d --until 1d", &[]),
    ] {
        assert_eq!(ids(&sandbox, flags), expected, "{flags}");
    }
}

#[test]
fn a_stretch_of_misses_that_reaches_into_the_period_is_listed() {
    let sandbox = Sandbox::new();
    for _ in 0..2 {
        sandbox.run(&run("j", "true")).expect(0);
    }
    let store = rusqlite::Connection::open(sandbox.path("state/offpeak.db")).unwrap();
    let ten_days = "slot = slot - 10 * 86400000000, last_slot = last_slot - 2 * 86400000000";
    let sql = format!("UPDATE runs SET outcome = 'missed', slots = 99, {ten_days} WHERE id = 1");
    store.execute(&sql, []).unwrap();
    assert_eq!(ids(&sandbox, "--since 5d"), [1, 2]);
    assert_eq!(ids(&sandbox, "--since 5d -n 1"), [2]);
    assert_eq!(ids(&sandbox, "--since 1d"), [2]);
}

#[test]
fn a_filter_that_cannot_be_meant_is_explained() {
    let sandbox = Sandbox::new();
    sandbox.run(&run("backup", "true")).expect(0);
    sandbox.run("history bakup").expect(0).says("did you mean `backup`?");
    sandbox.run("history --outcome faild").expect(2).says("failed");
    sandbox.run("history --since 1d --until 2d").expect(2).says("is not before");
}
