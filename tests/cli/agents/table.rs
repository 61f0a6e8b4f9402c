//! Each thing that a stream can say, with each client that can say it.

use offpeak::os::clock;
use serde_json::json;

use super::{CLIENTS, Rig, job};

/// Runs a prompt once for each case, and checks its exit code and its end.
#[track_caller]
fn each_ends(cases: &[&str], exit: i32, (outcome, reason): (&str, &str), check: impl Fn(&Rig)) {
    for case in cases {
        let (client, name) = case.split_once('/').unwrap();
        let rig = Rig::new(&job(client, ""), &[name]);
        let ran = rig.run("run j");
        assert_eq!((ran.code, rig.ends()), (Some(exit), json!([[outcome, reason]])), "{case}");
        check(&rig);
    }
}

fn seconds_held(rig: &Rig) -> i64 {
    let ended: jiff::Timestamp = rig.ended()[0]["ended_at"].as_str().unwrap().parse().unwrap();
    let until = rig.json("quota show")[0]["held_until"].as_str().map(|it| it.parse().unwrap());
    until.map_or(0, |until: jiff::Timestamp| until.as_second() - ended.as_second())
}

#[test]
fn a_finished_prompt_has_its_answer_its_tokens_and_its_cost() {
    let calls = [
        "-p --output-format stream-json --verbose --model m",
        "exec --model m --json --skip-git-repo-check -",
        "--output-format stream-json --skip-trust --model m",
    ];
    for (client, call) in CLIENTS.into_iter().zip(calls) {
        let rig = Rig::new(&job(client, "agent_args = ['--model', 'm']"), &["done"]);
        let ran = rig.run("run j").expect(0);
        assert_eq!(ran.stdout, rig.read(&format!("streams/{client}/done.jsonl")));
        assert_eq!((rig.args(1), rig.stdin(1)), (call.into(), "Do the task.".into()));
        let run = &rig.ended()[0];
        let session = run["agent"]["session"].as_str().unwrap();
        assert!(ran.stdout.contains(session));
        let agent = json!({
            "name": client, "session": session, "input_tokens": 2000, "output_tokens": 200, "denied": 0
        });
        assert_eq!((&run["agent"], &run["summary"]), (&agent, &json!("Finished task-1.")));
        assert_eq!(run["cost_usd"], json!((client == "claude").then_some(0.006)));
        assert!(!rig.provider.requests().is_empty(), "it waits for its base URL");
    }
}

#[test]
fn refused_tool_calls_are_counted_and_verify_has_the_last_word() {
    for client in ["claude", "gemini"] {
        let rig = Rig::new(&job(client, ""), &["denied"]);
        rig.run("run j").expect(0);
        assert_eq!(rig.ended()[0]["agent"]["denied"], 1);
        rig.run("history").prints("1 tool call refused");
        rig.run("why j").prints("refused 1 tool call");
        rig.run("run j --verify 'test -e made.txt'").expect(1);
        assert_eq!(rig.ends()[1], json!(["failed", "verify"]));
    }
}

#[test]
fn an_error_or_an_empty_answer_fails_even_with_exit_0() {
    let cases = ["claude/empty", "codex/empty", "gemini/empty", "claude/budget"];
    each_ends(&cases, 1, ("failed", "agent"), |rig| assert_eq!(rig.held_until(), None));
}

#[test]
fn a_failure_uses_retries_and_a_new_session() {
    let rig = Rig::new(&job("claude", "retries = 1\nretry_delay = 0"), &["empty", "done"]);
    rig.run("run j").expect(0);
    assert_eq!(rig.ends(), json!([["failed", "agent"], ["succeeded", null]]));
    assert_eq!((rig.args(2), rig.stdin(2)), (rig.args(1), rig.stdin(1)));
}

#[test]
fn a_usage_limit_holds_the_agent_until_its_reset() {
    let limit = ("deferred", "limit");
    each_ends(&["claude/limit", "claude/limit-midwork"], 75, limit, |rig| {
        assert_eq!(rig.held_until(), Some(rig.reset));
        rig.run("status").prints("5-hour 100%, resets");
    });
    // Codex cuts the seconds off, so its hold lasts to the end of that minute.
    each_ends(&["codex/limit", "codex/limit-midwork"], 75, limit, |rig| {
        assert_eq!(rig.held_until().unwrap().as_second(), rig.reset.as_second() / 60 * 60 + 60);
    });
    each_ends(&["gemini/limit", "gemini/limit-midwork"], 75, limit, |rig| {
        let until = rig.held_until().unwrap().as_second();
        assert!((rig.reset.as_second()..=clock::now().as_second() + 3602).contains(&until));
    });
    each_ends(&["gemini/limit-no-reset"], 75, limit, |rig| assert_eq!(seconds_held(rig), 300));
}

#[test]
fn the_exact_reset_and_the_share_of_codex_come_from_its_rollout_file() {
    let rig = Rig::new(&job("codex", ""), &["limit-midwork"]);
    let stream = rig.read("streams/codex/limit-midwork.jsonl");
    let thread = stream.split('"').nth(7).unwrap();
    let file = format!(".codex/sessions/2027/01/02/rollout-2027-01-02T03-04-05-{thread}.jsonl");
    rig.write(&file, format!("cut off\n{}{{}}\n", rig.read("streams/codex/rollout")));
    rig.run("run j").expect(75);
    assert_eq!(rig.held_until(), Some(rig.reset));
    let windows = rig.json("status")["agents"][0]["windows"].clone();
    assert_eq!(crate::status::field(&windows, "window"), ["5-hour", "7-day"]);
    assert_eq!([&windows[0]["used_percent"], &windows[1]["used_percent"]], [100.0, 10.0]);
}

#[test]
fn overload_throttling_and_a_lost_network_back_off() {
    let cases = [
        "claude/overload",
        "claude/throttle",
        "claude/connection-refused",
        "codex/overload",
        "codex/throttle",
        "gemini/overload",
        "gemini/throttle",
        "gemini/connection-refused",
    ];
    let rig = |case: &str| {
        let (client, name) = case.split_once('/').unwrap();
        Rig::new(&job(client, "retry_delay = '10m'"), &[name])
    };
    for (case, rig) in cases.map(|case| (case, rig(case))) {
        rig.run("run j").expect(75);
        assert_eq!(rig.ends(), json!([["deferred", "provider"]]), "{case}");
        assert_eq!(seconds_held(&rig), 600, "{case}");
    }
}

#[test]
fn a_bad_login_or_no_credit_fails_and_needs_a_person() {
    let cases = [
        "claude/bad-login",
        "claude/no-login",
        "claude/no-credit",
        "codex/bad-login",
        "codex/no-credit",
        "gemini/bad-login",
        "gemini/no-login",
        "gemini/no-credit",
    ];
    each_ends(&cases, 1, ("failed", "auth"), |rig| {
        let status = rig.json("status");
        assert_eq!(crate::status::field(&status["attention"], "kind"), ["auth"]);
        assert_eq!(seconds_held(rig), 300);
    });
}

#[test]
fn lines_that_only_announce_a_reconnection_are_silence() {
    for (client, case, line) in
        [("claude", "overload", "api_retry"), ("codex", "connection-refused", "Reconnecting")]
    {
        let stream = format!("streams/{client}/{case}.jsonl");
        let step = format!(
            " head -n 1 {stream}; while [ -e plan ]; do grep {line} {stream}; echo failed >&2; sleep 0.1; done"
        );
        let rig = Rig::new(&job(client, "idle_timeout = '1s'\ntimeout = '80s'"), &[&step]);
        rig.run("run j").expect(124);
        assert_eq!(rig.ends(), json!([["timed_out", "idle"]]));
    }
    let rig =
        Rig::new(&job("gemini", "idle_timeout = '1s'"), &[" play done | head -n 2; sleep 600"]);
    rig.run("run j").expect(124);
    assert_eq!(rig.ends(), json!([["timed_out", "idle"]]));
}

#[test]
fn a_stream_that_is_not_understood_goes_by_the_exit_code() {
    for client in CLIENTS {
        let steps = [" echo '{\"type\":\"new\"}'", " echo \"You've hit your usage limit\"; exit 3"];
        let rig = Rig::new(&job(client, ""), &steps);
        for exit in [0, 3] {
            rig.run("run j").expect(exit);
            let story = rig.json("why j")["story"].to_string();
            assert!(story.contains("was not understood"), "{story}");
        }
        assert_eq!(rig.ends(), json!([["succeeded", null], ["failed", null]]));
        assert_eq!(rig.held_until(), None);
    }
}

#[test]
fn max_share_leaves_the_rest_of_a_window() {
    let jobs = |share| format!("quotas.claude.max_share = '{share}'\n{}", job("claude", ""));
    let rig = Rig::new(&jobs("80%"), &["done", "share-92"]);
    assert!(rig.json("check")["warnings"].as_array().unwrap().is_empty());
    (0..3).for_each(|_| drop(rig.run("run j").expect(0)));
    assert_eq!((rig.calls(), rig.held_until()), (2, Some(rig.reset)));
    let skipped = &rig.ended()[2];
    assert_eq!((&skipped["outcome"], &skipped["reason"]), (&json!("skipped"), &json!("quota")));
    assert!(skipped["detail"].as_str().unwrap().contains("92% of its 5-hour allowance"));
    rig.write("offpeak.toml", jobs("９５％"));
    rig.run("run j").expect(0);
    assert_eq!(rig.calls(), 3);
}

#[test]
fn each_account_has_its_own_limit_and_a_hold_by_hand_is_only_extended() {
    let rig = Rig::new(&job("claude", ""), &["limit", "limit", "done"]);
    rig.run("run j").expect(75);
    rig.run("run j --agent claude/work").expect(75);
    rig.run("run j --agent claude/home").expect(0);
    rig.run("quota hold claude --for 9h").expect(0);
    rig.run("run j --agent claude/home").expect(0);
    assert_eq!(rig.calls(), 3);

    let rig =
        Rig::new(&job("claude", ""), &[" offpeak quota hold claude --for 9h >&2; play limit"]);
    rig.run("run j").expect(75);
    assert!(rig.held_until() > Some(rig.reset));
}

#[test]
fn a_card_is_unknown_if_its_agent_was_cut_off_at_work() {
    for (case, state) in [("limit", "queued"), ("limit-midwork", "unknown")] {
        let jobs = format!("quotas.site.per_day = 9\n{}", job("claude", "cards = 'site'"));
        let rig = Rig::new(&jobs, &[case, "done"]);
        ["a", "b"].iter().for_each(|id| drop(rig.run(&format!("card add site --id {id}"))));
        rig.run("run j").expect(75);
        assert_eq!(crate::status::field(&rig.json("card list"), "state"), [state, "queued"]);
        assert_eq!(rig.calls(), 1);
        rig.lift("claude");
        rig.run("run j").expect(0);
        // Another card is other work.
        assert_eq!(rig.args(2).contains("--resume"), state == "queued");
        assert_eq!(rig.calls(), if state == "queued" { 3 } else { 2 });
    }
}

#[test]
fn a_client_that_hangs_after_its_result_is_judged_by_it_and_not_run_again() {
    let hang = |case| format!(" cat streams/claude/{case}.jsonl; exec sleep 600");
    let rig =
        Rig::new(&job("claude", "idle_timeout = '5s'"), &[&hang("done"), &hang("limit-midwork")]);
    rig.run("run j --retries 1").expect(0);
    assert!(rig.run("why j").stdout.contains("did not exit"));
    rig.run("run j").expect(75);
    assert_eq!(rig.ends(), json!([["succeeded", null], ["deferred", "limit"]]));
}
