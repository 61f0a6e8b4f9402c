//! Queued runs in `plan`, `why` and `status`.

use serde_json::Value;

use super::{CODER, add, sh};
use crate::daemon::Daemon;
use crate::processes::UNTIL_GO;
use crate::run::await_verdict;
use crate::sandbox::Sandbox;
use crate::status::field;

#[test]
fn a_plan_plays_the_queue_beside_the_schedules() {
    let sandbox = Sandbox::with_jobs(
        r#"
        pools.ai.size = 1
        [defaults]
        command = "true"
        pool = "ai"
        takes = "1h"
        [jobs.coder]
        [jobs.nightly]
        schedule = "03:30"
        "#,
    );
    for line in ["coder", "coder", "own --pool ai -- true"] {
        add(&sandbox, &format!("--at '2077-03-01 03:00' {line}"));
    }
    add(&sandbox, "coder --at '2077-03-05 03:00'");
    let plan = sandbox.json("plan --from 2077-03-01 --days 1");
    let row = |run: &Value| {
        format!("{} {} {}", run["job"], &run["start"].as_str().unwrap()[11..16], run["queued"])
    };
    assert_eq!(
        Vec::from_iter(plan["runs"].as_array().unwrap().iter().map(row)),
        [
            r#""coder" 03:00 true"#,
            r#""coder" 04:00 true"#,
            r#""own" 05:00 true"#,
            r#""nightly" 05:00 false"#
        ]
    );
    sandbox.run("plan --from 2077-03-01 --days 1").expect(0).prints("3 queued runs");
    assert_eq!(
        sandbox.json("plan --from 2077-03-01 --days 1 --without coder")["runs"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
}

#[test]
fn status_and_why_say_what_each_queued_run_waits_for() {
    let sandbox = Sandbox::with_jobs(CODER);
    add(&sandbox, &sh("own", UNTIL_GO));
    add(&sandbox, "own -- true");
    add(&sandbox, "coder --at '2077-03-01 03:00'");
    let status = sandbox.run("status --check --json").expect(1).json();
    assert_eq!(field(&status["attention"], "kind"), ["no_daemon"]);
    sandbox.run("status").expect(0).prints("3 queued runs");
    sandbox.run("why own").expect(0).prints("Run 1").prints("only a daemon starts");

    let _daemon = Daemon::start(&sandbox);
    await_verdict(&sandbox, "own", "running");
    sandbox
        .run("status --check")
        .expect(0)
        .prints("after run 1")
        .prints("waits until 2077-03-01 03:00");
    sandbox.run("why own").expect(0).prints("own has been running");
    sandbox.run("why own --run 2").expect(0).prints("after run 1").prints("queue cancel 2");
    sandbox.run("why coder").expect(0).prints("queued for 2077-03-01 03:00");
    sandbox.write("go", "");
    sandbox.run("queue wait 1 2").expect(0);
    let jobs = &sandbox.json("status")["jobs"];
    assert_eq!(field(jobs, "source"), ["file", "standalone"]);
}

#[test]
fn a_failed_queued_run_needs_attention_though_the_next_succeeds() {
    let sandbox = Sandbox::with_jobs(CODER);
    let _daemon = Daemon::start(&sandbox);
    add(&sandbox, "coder -- false");
    add(&sandbox, "coder");
    add(&sandbox, "coder --at 'in 5d'");
    sandbox.run("queue cancel 3").expect(0);
    sandbox.run("queue wait 1 2").expect(1);
    let status = sandbox.run("status --check --json").expect(1).json();
    assert_eq!(field(&status["attention"], "kind"), ["failed"]);
    sandbox.run("status").expect(0).prints("queued run 1 of coder");
    assert_eq!(
        status["jobs"][0]["last"]["id"], 2,
        "a run cancelled ahead of its time is not the last"
    );
}

#[test]
fn each_lost_run_needs_attention_until_its_own_retry_succeeds_or_an_ack() {
    let sandbox = Sandbox::with_jobs(CODER);
    let _daemon = Daemon::start(&sandbox);
    for script in ["exit 1", "exit 75", "test -e mended"] {
        add(&sandbox, &sh("coder", script));
    }
    sandbox.run("queue wait 1 2 3").expect(1);
    let message = || sandbox.json("status")["attention"][0]["message"].as_str().unwrap().to_owned();
    assert!(
        message().starts_with("queued run 3") && message().ends_with("(run 1, run 2)"),
        "{}",
        message()
    );
    sandbox.write("mended", "");
    sandbox.run("retry coder").expect(0);
    assert!(
        message().starts_with("queued run 2") && message().ends_with("(run 1)"),
        "{}",
        message()
    );
    sandbox.run("ack coder").expect(0);
    sandbox.run("status --check").expect(0);
}

#[test]
fn a_run_for_later_does_not_hide_the_last_run_of_a_scheduled_job_from_why() {
    let sandbox = Sandbox::with_jobs("[jobs.j]\ncommand = 'exit 7'\nschedule = '2077-01-01 03:00'");
    add(&sandbox, "j --at 'in 2h'");
    sandbox.run("why j").expect(0).prints("queued for");
    sandbox.run("run j").expect(7);
    sandbox.run("why j").expect(0).prints("it exited 7");
}
