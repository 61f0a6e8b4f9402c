//! A follower's run through a pause, a skip date and `once_per`.

use serde_json::{Value, json};

use super::Noon;
use crate::daemon::{Daemon, await_lines};
use crate::processes::history;
use crate::sandbox::{Sandbox, eventually};

const CHAIN: &str = "defaults.command = 'echo $OFFPEAK_JOB$OFFPEAK_AFTER_RUN_ID >> ran'
    quotas.q.per_day = 9
    jobs.a = {}
    [jobs.b]
    after = 'a'
    quota = 'q'";

/// Waits until the runs of `job`, in order of number, have these outcomes and reasons.
#[track_caller]
fn await_states(sandbox: &Sandbox, job: &str, expected: Value) {
    eventually(&format!("the runs of {job} are {expected}"), || {
        let mut runs = history(sandbox);
        runs.retain(|run| run["job"] == job);
        runs.sort_by_key(|run| run["id"].as_i64());
        Value::from_iter(runs.iter().map(|it| json!([it["outcome"], it["reason"]]))) == expected
    });
}

#[test]
fn a_follower_that_was_owed_before_a_pause_waits_for_its_end() {
    let sandbox = Noon::new(CHAIN);
    let daemon = Daemon::start(&sandbox);
    sandbox.run("quota hold q --for 5h").expect(0);
    sandbox.run("run a").expect(0);
    await_states(&sandbox, "b", json!([["pending", "quota"]]));
    sandbox.run("pause b").expect(0);
    sandbox.run("quota hold q --lift").expect(0);
    await_states(&sandbox, "b", json!([["pending", "paused"]]));
    sandbox.run("why b").prints("waits for the pause to end").prints("`offpeak resume b`");

    // A call that the pause turns down leaves the work owed.
    sandbox.run("run b").expect(0);
    let (skipped, waiting) = (json!(["skipped", "paused"]), json!(["pending", "paused"]));
    await_states(&sandbox, "b", json!([skipped, waiting]));
    // A chain that begins in the pause is skipped, unless it was queued.
    sandbox.run("run a").expect(0);
    sandbox.run("queue add a").expect(0);
    await_states(&sandbox, "b", json!([skipped, waiting, skipped, waiting]));
    sandbox.run("queue add b --force").expect(0);
    await_lines(&sandbox, "ran", 4);

    sandbox.run("resume b").expect(0);
    await_lines(&sandbox, "ran", 6);
    daemon.stop();
    assert_eq!(sandbox.read("ran"), "a\na\na\nb\nb1\nb6\n");
}

#[test]
fn a_pause_of_every_job_while_a_leader_runs_does_not_cut_its_chain() {
    let sandbox = Noon::new(CHAIN);
    let daemon = Daemon::start(&sandbox);
    sandbox.run("run a -- offpeak pause --all").expect(0);
    await_states(&sandbox, "b", json!([["pending", "paused"]]));
    sandbox.run("resume").expect(0);
    await_states(&sandbox, "b", json!([["succeeded", null]]));
    daemon.stop();
}

#[test]
fn a_queued_retry_waits_for_the_end_of_a_pause() {
    let sandbox = Noon::new(CHAIN);
    sandbox.run("run a -- false").expect(1);
    sandbox.run("retry a --queue").expect(0);
    sandbox.run("pause a").expect(0);
    let daemon = Daemon::start(&sandbox);
    await_states(&sandbox, "a", json!([["failed", null], ["pending", "paused"]]));
    sandbox.run("resume a").expect(0);
    await_states(&sandbox, "b", json!([["succeeded", null]]));
    daemon.stop();
}

#[test]
fn a_follower_that_is_still_owed_on_a_skip_date_waits_for_the_next_date() {
    let sandbox = Noon::new(CHAIN);
    sandbox.edit(&format!("{CHAIN}\nskip_dates = ['{}']", sandbox.date(0)));
    let mut yesterday = sandbox.command("run a");
    crate::sandbox::Ran::of(crate::sandbox::shift_clock(&mut yesterday, "-1d")).expect(0);
    sandbox.run("run a").expect(0);
    let daemon = Daemon::start(&sandbox);
    await_states(&sandbox, "b", json!([["pending", "skip_date"], ["skipped", "skip_date"]]));
    sandbox.run("history b").prints(&format!("waits until {}", sandbox.date(1)));
    daemon.stop();
}

#[test]
fn the_followers_of_a_queued_run_neither_use_up_nor_obey_once_per() {
    let sandbox =
        Noon::new(&format!("{CHAIN}\nonce_per = 'day'\n[jobs.c]\nafter = 'b'\nonce_per = 'day'"));
    let daemon = Daemon::start(&sandbox);
    let done = json!(["succeeded", null]);
    for (count, line) in (1..).zip(["queue add a", "run a", "queue add a"]) {
        sandbox.run(line).expect(0);
        await_states(&sandbox, "c", json!(vec![&done; count]));
    }
    sandbox.run("run a").expect(0);
    await_states(&sandbox, "b", json!([done, done, done, ["skipped", "done"]]));
    daemon.stop();
}
