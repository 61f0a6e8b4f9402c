//! Queued prompts under the daemon.

use serde_json::json;

use super::{CLIENTS, Rig, job};
use crate::processes::UNTIL_GO;
use crate::sandbox::eventually;

fn queue(rig: &Rig, count: usize) {
    for number in 1..=count {
        rig.run(&format!("queue add j --input 'task {number}'")).expect(0);
    }
}

fn successes(rig: &Rig) -> usize {
    rig.ended().iter().filter(|run| run["outcome"] == "succeeded").count()
}

#[test]
fn a_queue_waits_out_a_limit_and_a_killed_daemon_and_continues_the_session_first() {
    for client in CLIENTS {
        let rig = Rig::new(&job(client, ""), &["done", "limit-midwork", "resumed", "done"]);
        queue(&rig, 4);
        let daemon = rig.daemon();
        assert!(rig.await_held().contains("reached its usage limit"));
        let probes = rig.provider.requests().len();
        drop(daemon);
        let daemon = rig.daemon();
        rig.await_held();
        assert_eq!((rig.calls(), rig.provider.requests().len()), (2, probes));

        rig.lift(client);
        rig.run("queue wait").expect(0);
        daemon.stop();
        let runs = rig.ended();
        let (cut_off, continued) = (&runs[1], &runs[4]);
        let session = cut_off["agent"]["session"].as_str().unwrap();
        assert_eq!((successes(&rig), runs.len(), rig.calls()), (4, 5, 5));
        assert_eq!(continued["agent"]["session"], session);
        assert!(rig.args(3).contains(&format!("resume {session}")), "{}", rig.args(3));
        assert!(rig.stdin(3).contains("Continue the task"));
        for (call, task) in [(1, 1), (2, 2), (4, 3), (5, 4)] {
            assert_eq!(rig.stdin(call), format!("Do the task.\n\ntask {task}"));
            assert!(!rig.args(call).contains("resume"));
        }
        let tokens = [cut_off, continued].map(|run| run["agent"]["input_tokens"].as_u64());
        assert_eq!(tokens.into_iter().flatten().sum::<u64>(), 2000, "{client}");
        assert_eq!(rig.notices(), [""; 0]);
    }
}

#[test]
fn the_session_continues_by_itself_at_the_reset() {
    let soon =
        " play limit-midwork | sed \"s/\\(resetsAt.:\\)[0-9]*/\\1$(($(date +%s) + 3))/g\"; exit 1";
    let rig = Rig::new(&job("claude", "schedule = '@reboot'"), &[soon, "resumed"]);
    let daemon = rig.daemon();
    rig.await_ends(2);
    daemon.stop();
    assert_eq!(rig.ends(), json!([["deferred", "limit"], ["succeeded", null]]));
    assert!(rig.args(2).contains("--resume"));
}

#[test]
fn a_session_that_was_refused_at_once_gets_its_prompt_again() {
    for client in CLIENTS {
        let rig = Rig::new(&job(client, "schedule = '@reboot'"), &["limit", "done"]);
        let daemon = rig.daemon();
        rig.await_held();
        rig.lift(client);
        rig.await_ends(2);
        daemon.stop();
        assert_eq!(rig.stdin(2), "Do the task.");
        // Gemini has not saved it.
        assert_eq!(rig.args(2).contains("resume"), client != "gemini");
    }
}

#[test]
fn a_session_that_is_gone_is_begun_again() {
    for client in CLIENTS {
        let rig = Rig::new(&job(client, ""), &["limit-midwork", "unknown-session", "done"]);
        rig.run("run j").expect(75);
        rig.lift(client);
        rig.run("run j").expect(0);
        let ends = json!([["deferred", "limit"], ["failed", "agent"], ["succeeded", null]]);
        assert_eq!(rig.ends(), ends);
        assert_eq!((rig.args(3), rig.stdin(3)), (rig.args(1), rig.stdin(1)));
    }
    let rig = Rig::new(&job("claude", ""), &["unknown-session"]);
    rig.run("run j").expect(1);
    assert_eq!(rig.calls(), 1);
}

#[test]
fn resumes_bounds_the_continuations_and_giving_up_is_reported() {
    let rig = Rig::new(&job("claude", "resumes = 1\nretry_delay = 0"), &["overload"]);
    queue(&rig, 1);
    let daemon = rig.daemon();
    rig.run("queue wait 1").expect(1);
    eventually("it is reported", || rig.notices().len() == 1);
    assert_eq!(rig.ends(), json!([["deferred", "provider"], ["deferred", "provider"]]));
    assert_eq!(rig.json("status")["attention"][0]["job"], "j");
    daemon.stop();

    rig.plan(&["resumed"]);
    rig.run("retry j").expect(0);
    assert!(rig.args(3).contains("--resume"));
}

#[test]
fn with_no_reset_time_one_run_finds_out_and_uses_no_resume() {
    let trial = format!(" {UNTIL_GO}; play done");
    let no_reset = "limit-no-reset";
    let keys = "overlap = 'allow'\nresumes = 1\nretry_delay = '10m'";
    let rig = Rig::new(&job("gemini", keys), &[no_reset, no_reset, no_reset, &trial, "done"]);
    queue(&rig, 1);
    let daemon = rig.daemon();
    rig.await_ends(1);
    queue(&rig, 3);
    for ended in [2, 3] {
        rig.lift("gemini");
        rig.await_ends(ended);
    }
    rig.lift("gemini");
    eventually("the others wait for the trial", || {
        rig.run("status --json").stdout.contains("is trying it again") && rig.calls() == 4
    });
    rig.write("go", "");
    rig.run("queue wait").expect(0);
    daemon.stop();
    assert_eq!((successes(&rig), rig.calls()), (4, 7));
}

#[test]
fn a_bad_login_gives_one_notice_and_loses_no_prompt() {
    for client in CLIENTS {
        let rig =
            Rig::new(&job(client, "retry_delay = '10m'"), &["bad-login", "bad-login", "done"]);
        queue(&rig, 10);
        let daemon = rig.daemon();
        eventually("it is reported", || !rig.notices().is_empty());
        assert!(rig.await_held().contains("bad login"));
        rig.lift(client);
        rig.await_ends(2);
        assert_eq!(rig.ends(), json!([["failed", "auth"], ["failed", "auth"]]));
        rig.lift(client);
        rig.run("queue wait").expect(0);
        eventually("its end is reported", || rig.read("notices").contains("works again"));
        assert!(rig.json("status")["attention"].as_array().unwrap().is_empty());
        daemon.stop();
        assert_eq!((successes(&rig), rig.calls()), (10, 12));
        assert_eq!(rig.read("notices").matches("bad login").count(), 1, "{:?}", rig.notices());
    }
}

#[test]
fn retry_passes_the_backoff_of_a_login_and_its_success_ends_the_hold() {
    let rig = Rig::new(&job("codex", "retry_delay = '10m'"), &["bad-login", "done"]);
    rig.run("run j").expect(1);
    rig.run("run j").expect(0);
    assert_eq!(rig.calls(), 1);
    rig.run("retry j").expect(0);
    assert_eq!((rig.calls(), rig.held_until()), (2, None));
}

#[test]
fn quiet_hours_keep_a_continuation_waiting() {
    let now = offpeak::os::clock::now();
    let time = |hours: i64| (now + jiff::SignedDuration::from_hours(hours)).strftime("%H:%M");
    let rig = Rig::new(&job("claude", ""), &["limit-midwork", "resumed"]);
    queue(&rig, 1);
    let daemon = rig.daemon();
    rig.await_held();
    rig.write("offpeak.toml", job("claude", &format!("quiet_hours = '{}-{}'", time(-1), time(2))));
    crate::daemon::await_journal(&rig, "reloaded");
    rig.lift("claude");
    eventually("it waits", || rig.json("queue list")[0]["reason"] == "quiet_hours");
    daemon.stop();
    assert_eq!(rig.calls(), 1);
}

#[test]
fn a_bad_login_after_a_lifted_limit_needs_attention_and_keeps_a_prompt_with_no_resumes() {
    let rig = Rig::new(&job("claude", "resumes = 0"), &["limit", "bad-login", "done"]);
    rig.run("run j").expect(75);
    rig.lift("claude");
    queue(&rig, 1);
    let daemon = rig.daemon();
    assert!(rig.await_held().contains("bad login"));
    assert_eq!(rig.json("status")["attention"][0]["kind"], "auth");
    rig.lift("claude");
    eventually("the prompt is done", || successes(&rig) == 1);
    daemon.stop();
}

#[test]
fn a_queued_script_that_a_bad_login_loses_is_reported() {
    let jobs = "[jobs.j]\nagent = 'claude'\ncommand = 'claude -p'\nretry_delay = '10m'";
    let rig = Rig::new(jobs, &["bad-login"]);
    queue(&rig, 2);
    let daemon = rig.daemon();
    eventually("the login is reported", || rig.read("notices").contains("Its jobs wait"));
    rig.lift("claude");
    eventually("the second run is reported", || rig.read("notices").contains("queued run 2"));
    daemon.stop();
}
