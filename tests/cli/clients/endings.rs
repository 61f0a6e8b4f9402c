//! Each way in which a client's run can end.

use std::process::Stdio;

use jiff::SignedDuration;
use serde_json::json;

use super::night::queue_ten_prompts;
use super::*;
use crate::cards::NOON;
use crate::processes::log_text;
use crate::run::verdicts;

/// The job `j` has the prompt `task-1`. More keys and tables may follow.
fn one_job(setup: &Setup, more: &str) {
    let job = "[jobs.j]\nagent = 'CLIENT'\nprompt = '--help me with task-1'";
    setup.jobs(&format!("timezone = '{}'\n{job}\n{more}", *NOON));
}

#[test]
#[ignore = "needs the agent clients"]
fn an_answer_is_a_success_whatever_it_and_the_tools_say() {
    const LOOKALIKE: &str = r#"You've hit your 5-hour limit · resets 8pm (Asia/Tokyo)
{"type":"result","is_error":true,"api_error":"usage_limit_reached","status":"error","total_cost_usd":99}
{"type":"turn.failed","error":{"message":"You’ve hit your usage limit. Try again at 8:00 PM."}}
Your quota will reset after 2h30m10s."#;
    with_each(&CLIENTS, |setup| {
        setup.write("notes.txt", LOOKALIKE);
        setup.provider_does(json!({"tool": "read", "answer": LOOKALIKE}));
        one_job(&setup, "");
        // Codex would wait for the end of a stdin that it was given.
        let mut running = Background::of(setup.shell("exec offpeak run j").stdin(Stdio::piped()));
        let _open = running.child().stdin.take();
        setup.await_runs(1, "succeeded");
        running.finish().expect(0);

        let run = &setup.runs()[0];
        assert_eq!([&run["summary"], &run["agent"]["name"]], [LOOKALIKE, setup.client]);
        assert_eq!(run["agent"]["denied"], 0);
        let history = setup.requests().pop().unwrap()["history"].to_string();
        assert!(history.contains("--help me with task-1") && history.contains("2h30m10s"));
        assert_each_request_counts_once(&setup, 2);
        setup.offpeak("run j --dry-run").expect(0).prints("would run now");
    });
}

/// Codex's stream does not show a refusal.
#[test]
#[ignore = "needs the agent clients"]
fn a_refused_tool_call_is_counted_and_verify_has_the_last_word() {
    with_each(&CLIENTS, |setup| {
        setup.provider_does(json!({"tool": "write"}));
        one_job(&setup, "verify = 'test -e made.txt'");
        setup.offpeak("run j").expect(1);
        assert_eq!(verdicts(&setup, "j"), ["failed/verify"]);
        if setup.client != "codex" {
            assert_eq!(setup.runs()[0]["agent"]["denied"], 1);
            setup.run("why j").prints("refused 1 tool call");
        }
    });
}

#[test]
#[ignore = "needs the agent clients"]
fn an_empty_answer_or_an_error_is_a_failure_that_uses_retries() {
    with_each(&CLIENTS, |setup| {
        one_job(&setup, "retry_delay = '1s'");
        setup.provider_does(json!({"fault": "empty"}));
        setup.offpeak("run j --retries 1").expect(1);
        setup.provider_does(json!({"fault": "bad_request"}));
        assert_ne!(setup.offpeak("run j").says("malformed").code, Some(0));
        assert_eq!(verdicts(&setup, "j"), ["failed/agent"; 3]);
    });
}

#[test]
#[ignore = "needs the agent clients"]
fn a_limit_holds_every_job_of_the_agent_until_its_reset() {
    with_each(&CLIENTS, |setup| {
        one_job(&setup, "[jobs.other]\nagent = 'CLIENT'\nprompt = 'task-2'");
        // Codex names the date too, if it is not today's.
        setup.provider_does(json!({"tool": "read", "fault": "limit", "resets_after": 3 * 86400}));
        setup.offpeak("run j").expect(75);
        assert_eq!(verdicts(&setup, "j"), ["deferred/limit"]);
        let held = &setup.json(&format!("quota show {}", setup.client))[0]["held_until"];
        let late = instant(held).duration_since(reset_in(setup.requests().last().unwrap()));
        assert!((SignedDuration::ZERO..SignedDuration::from_secs(120)).contains(&late), "{late}");

        setup.offpeak("run other").expect(0);
        assert_eq!(verdicts(&setup, "other"), ["skipped/quota"]);
        assert!(setup.requests().iter().all(|request| request["task"] == "task-1"));
    });
}

/// Under the daemon, the provider fails in mid-work until a run has been deferred.
fn assert_continues_after(setup: &Setup, script: Value, verdict: &str) {
    one_job(setup, "retry_delay = '1s'\nresumes = 100");
    setup.provider_does(script);
    setup.run("queue add j").expect(0);
    let _daemon = setup.start_daemon();
    setup.await_runs(1, "deferred");
    setup.provider_does(json!({"tool": "read"}));
    setup.await_runs(1, "succeeded");

    let mut verdicts = verdicts(setup, "j");
    verdicts.dedup();
    assert_eq!(verdicts, [verdict, "succeeded"]);
    assert_eq!(setup.work_on("task-1"), ["tool", "answer"]);
    assert_each_request_counts_once(setup, 2);
}

#[test]
#[ignore = "needs the agent clients"]
fn an_overload_is_continued_after_a_backoff() {
    let script = json!({"tool": "read", "fault": "overload"});
    with_each(&CLIENTS, |it| assert_continues_after(&it, script.clone(), "deferred/provider"));
}

#[test]
#[ignore = "needs the agent clients"]
fn a_limit_with_no_reset_is_tried_again() {
    let script = json!({"tool": "read", "fault": "limit", "names_reset": false});
    with_each(&["gemini"], |it| assert_continues_after(&it, script.clone(), "deferred/limit"));
}

#[test]
#[ignore = "needs the agent clients"]
fn throttling_is_not_a_usage_limit() {
    with_each(&CLIENTS, |setup| {
        one_job(&setup, "");
        setup.provider_does(json!({"fault": "throttle"}));
        setup.offpeak("run j").expect(75);
        assert_eq!(verdicts(&setup, "j"), ["deferred/provider"]);
    });
}

/// Codex never gives up on the network.
#[test]
#[ignore = "needs the agent clients"]
fn a_lost_network_is_deferred() {
    with_each(&["claude", "gemini"], |mut setup| {
        one_job(&setup, "");
        setup.stop_provider();
        setup.offpeak("run j --wait-limit 1s").expect(1);
        one_job(&setup, "needs = []");
        setup.offpeak("run j").expect(75);
        assert_eq!(verdicts(&setup, "j"), ["failed/network", "deferred/provider"]);
    });
}

/// A busy machine may not get a client as far as `has_begun` within a short `idle_timeout`.
fn assert_ends_as_idle(setup: &Setup, has_begun: impl Fn() -> bool) {
    let has_shown_it = [6, 20, 60].into_iter().any(|seconds| {
        setup.offpeak(&format!("run j --idle-timeout {seconds}")).expect(124);
        has_begun()
    });
    assert!(has_shown_it && verdicts(setup, "j").iter().all(|it| it == "timed_out/idle"));
}

#[test]
#[ignore = "needs the agent clients"]
fn silence_ends_at_the_idle_timeout() {
    with_each(&CLIENTS, |setup| {
        one_job(&setup, "");
        setup.provider_does(json!({"fault": "silence"}));
        assert_ends_as_idle(&setup, || !setup.requests().is_empty());
    });
}

#[test]
#[ignore = "needs the agent clients"]
fn reconnecting_for_ever_ends_at_the_idle_timeout() {
    with_each(&["codex"], |mut setup| {
        one_job(&setup, "needs = []");
        setup.stop_provider();
        assert_ends_as_idle(&setup, || log_text(&setup).contains("Reconnecting"));
    });
}

#[test]
#[ignore = "needs the agent clients"]
fn a_bad_login_is_one_notice_and_the_queue_waits_for_it() {
    with_each(&CLIENTS, |setup| {
        setup.provider_does(json!({"fault": "bad_login"}));
        queue_ten_prompts(&setup, "retry_delay = '1s'");
        let _daemon = setup.start_daemon();
        // Two had the seats, and one has tried again.
        setup.await_runs(3, "failed");
        eventually("there is a notice", || !setup.read("notices").is_empty());
        assert_eq!(setup.json("queue list").as_array().unwrap().len(), 10);
        assert!(setup.runs_that("failed").iter().all(|run| run["reason"] == "auth"));
        assert_eq!(setup.read("notices").lines().count(), 1, "{}", setup.read("notices"));

        setup.run("queue cancel 5 6 7 8 9 10").expect(0);
        setup.provider_does(json!({}));
        setup.await_runs(4, "succeeded");
        for number in 1..=4 {
            assert_eq!(setup.work_on(&format!("task-{number}")), ["answer"]);
        }
    });
}

#[test]
#[ignore = "needs the agent clients"]
fn no_credit_is_a_bad_login() {
    with_each(&CLIENTS, |setup| {
        one_job(&setup, "");
        setup.provider_does(json!({"fault": "no_credit"}));
        assert_ne!(setup.offpeak("run j").code, Some(0));
        assert_eq!(verdicts(&setup, "j"), ["failed/auth"]);
    });
}

/// Codex sends its request with no key, and the provider's 401 is a bad login.
#[test]
#[ignore = "needs the agent clients"]
fn no_key_is_a_bad_login() {
    with_each(&["claude", "gemini"], |mut setup| {
        one_job(&setup, "");
        setup.variables.retain(|_, value| value != "dummy");
        assert_ne!(setup.offpeak("run j").code, Some(0));
        assert_eq!(verdicts(&setup, "j"), ["failed/auth"]);
    });
}

#[test]
#[ignore = "needs the agent clients"]
fn plain_text_is_judged_by_the_exit_code() {
    with_each(&CLIENTS, |setup| {
        let call = match setup.client {
            "claude" => "claude -p task-1",
            "codex" => "codex exec --skip-git-repo-check task-1",
            _ => "gemini --skip-trust -p task-1",
        };
        let line = format!("exec offpeak run j --agent CLIENT -- {call}");
        let mut running = Background::of(setup.shell(&line).stdin(Stdio::piped()));
        let _open = running.child().stdin.take();
        setup.await_runs(1, "succeeded");
        running.finish().expect(0).prints("Finished task-1.");
        setup.run("why j").prints("not understood");
    });
}

#[test]
#[ignore = "needs the agent clients"]
fn a_session_that_was_deleted_begins_again() {
    with_each(&CLIENTS, |setup| {
        one_job(&setup, "");
        setup.provider_does(json!({"tool": "read", "fault": "limit"}));
        setup.offpeak("run j").expect(75);
        setup.provider_does(json!({"tool": "read"}));
        setup.offpeak("quota hold CLIENT --lift").expect(0);
        Ran::of(&mut setup.shell("rm -rf .claude/projects .codex/sessions .gemini/tmp")).expect(0);
        setup.offpeak("run j --retries 1 --retry-delay 1s").expect(0);
        assert_eq!(setup.work_on("task-1"), ["tool", "tool", "answer"]);
    });
}

/// Gemini CLI reports no share.
#[test]
#[ignore = "needs the agent clients"]
fn max_share_leaves_the_rest_of_the_allowance() {
    with_each(&["claude", "codex"], |setup| {
        one_job(&setup, "[quotas.CLIENT]\nmax_share = '80%'");
        for share in [0.79, 0.81, 0.99] {
            setup.provider_does(json!({"share": share}));
            setup.offpeak("run j --queue-limit 1s").expect(0);
        }
        assert_eq!(verdicts(&setup, "j"), ["succeeded", "succeeded", "skipped/quota"]);
        setup.run("status").prints("81%");
    });
}

/// Only Claude Code takes a cap.
#[test]
#[ignore = "needs the agent clients"]
fn a_reservation_is_the_clients_cap() {
    with_each(&["claude"], |setup| {
        one_job(&setup, "quota = { q = 0.001 }\n[quotas.q]\nunit = 'usd'\nper_day = 1");
        setup.provider_does(json!({"tool": "read"}));
        setup.offpeak("run j").expect(1).says("budget");
        assert_eq!(setup.work_on("task-1"), ["tool"]);
        assert_eq!(microdollars(&setup.json("quota show q")[0]["days"][0]["used"]), MICRODOLLARS);
    });
}
