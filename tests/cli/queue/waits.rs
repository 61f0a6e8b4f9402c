//! An `after` or queued run waits for a hold, a quota or a pause, and giving up is reported.

use super::{CODER, add, await_notice, listed};
use crate::daemon::Daemon;
use crate::run::{await_verdict, far_from_now, verdicts};
use crate::sandbox::Sandbox;

fn with_quota(per_day: u32, jobs: &str) -> Sandbox {
    let day_starts = far_from_now();
    Sandbox::with_jobs(&format!(
        "quotas.ai = {{ per_day = {per_day}, day_starts = '{day_starts}' }}\n{CODER}quota = 'ai'\n{jobs}"
    ))
}

const CHAIN: &str = r#"
[jobs.plan]
command = "offpeak quota hold ai --for 5h"
[jobs.build]
after = "plan"
quota = "ai"
command = "echo build >> ran"
[jobs.review]
after = "build"
quota = "ai"
command = "echo review >> ran"
"#;

#[test]
fn a_chain_that_meets_a_hold_finishes_after_it() {
    let sandbox = with_quota(9, CHAIN);
    let _daemon = Daemon::start(&sandbox);
    sandbox.run("run plan").expect(0);
    await_verdict(&sandbox, "build", "pending/quota");
    sandbox.run("why build").expect(0).prints("on hold");
    sandbox.run("quota hold ai --for 1s").expect(0);
    await_verdict(&sandbox, "review", "succeeded");
    assert_eq!(
        (sandbox.read("ran"), sandbox.read("notices")),
        ("build\nreview\n".into(), String::new())
    );
}

#[test]
fn a_follower_that_waits_past_its_queue_limit_is_reported() {
    let sandbox =
        with_quota(9, &CHAIN.replace("after = \"plan\"", "after = 'plan'\nqueue_limit = '300ms'"));
    let _daemon = Daemon::start(&sandbox);
    sandbox.run("run plan").expect(0);
    await_notice(&sandbox, "gave_up build:");
    assert_eq!(verdicts(&sandbox, "build"), ["failed/quota"]);
}

#[test]
fn ten_prompts_drain_in_order_though_the_third_meets_a_limit() {
    let sandbox = with_quota(
        99,
        r#"
        [jobs.agent]
        quota = "ai"
        command = '''
        prompt=$(cat)
        if [ $prompt = 3 ] && mkdir limit; then offpeak quota hold ai --for 5h; exit 75; fi
        echo $prompt >> done'''
        "#,
    );
    (1..=10).for_each(|prompt| _ = add(&sandbox, &format!("agent --input {prompt}")));
    let daemon = Daemon::start(&sandbox);
    await_verdict(&sandbox, "agent", "pending/quota");
    daemon.stop();
    assert_eq!((sandbox.read("done"), listed(&sandbox, "id").len()), ("1\n2\n".into(), 8));
    sandbox.run("queue add coder").expect(0).prints("can start in").prints("on hold");

    let _daemon = Daemon::start(&sandbox);
    sandbox.run("quota hold ai --for 1s").expect(0);
    sandbox.run("queue wait 1 2 3 4 5 6 7 8 9 10").expect(0);
    assert_eq!(sandbox.read("done"), String::from_iter((1..=10).map(|n| format!("{n}\n"))));
    assert_eq!(sandbox.read("notices"), "");
}

#[test]
fn a_full_day_makes_a_queued_run_wait_and_a_cost_that_never_fits_is_reported() {
    let sandbox = with_quota(1, "");
    let _daemon = Daemon::start(&sandbox);
    add(&sandbox, "coder --input a");
    add(&sandbox, "coder --input b");
    await_verdict(&sandbox, "coder", "pending/quota");
    let dry = |line: &str| sandbox.json(&format!("{line} --dry-run --quota ai -- true"));
    let result = |report: serde_json::Value| {
        let gates = report["gates"].as_array().unwrap().clone();
        gates.into_iter().find(|gate| gate["gate"] == "quota").unwrap()["result"].clone()
    };
    assert_eq!([result(dry("queue add other")), result(dry("run other"))], ["wait", "skip"]);
    assert_eq!(listed(&sandbox, "id"), [2]);

    sandbox.run("queue add dear --quota ai=2 -- true").expect(0).says("never fits");
    await_notice(&sandbox, "gave_up dear");
    sandbox.run("status --check").expect(1).prints("queued run 3 of dear");
}

#[test]
fn a_pause_holds_the_queue_and_force_passes_it() {
    let sandbox = Sandbox::with_jobs(CODER);
    let _daemon = Daemon::start(&sandbox);
    sandbox.run("pause").expect(0);
    add(&sandbox, "coder --input a");
    add(&sandbox, "coder --input b");
    let forced = add(&sandbox, "urgent --force -- true");
    sandbox.run(&format!("queue wait {forced} --for 80s")).expect(0);
    assert_eq!(listed(&sandbox, "reason"), ["paused", "overlap"]);
    sandbox.run("resume").expect(0);
    sandbox.run("queue wait 1 2").expect(0);
    assert_eq!(sandbox.read("prompts"), "a\nb\n");
}
