//! Ten prompts are queued, and the allowance runs out in the third.

use std::collections::BTreeSet;

use offpeak::os::identity::Signal;
use serde_json::json;

use super::*;
use crate::cards::NOON;

/// Queues `task-1` to `task-10` for a pool of 2. `keys` are more keys of their job.
pub fn queue_ten_prompts(setup: &Setup, keys: &str) {
    setup.jobs(&format!(
        r#"
        timezone = "{}"
        notify.command = 'cat >> notices'
        pools.ai.size = 2
        quotas.budget = {{ unit = "usd", per_day = 50 }}
        [jobs.coder]
        agent = "CLIENT"
        pool = "ai"
        overlap = "allow"
        quota = {{ budget = 1.00 }}
        {keys}
        "#,
        *NOON
    ));
    for number in 1..=10 {
        setup.run(&format!("queue add coder --input 'Do task-{number}.'")).expect(0);
    }
}

fn run_out_in_the_third(setup: &Setup) -> Background {
    setup.provider_does(json!({"tool": "read", "runs_out_in_task": 3, "resets_after": 15}));
    queue_ten_prompts(setup, "");
    let daemon = setup.start_daemon();
    setup.await_runs(1, "deferred");
    daemon
}

fn assert_all_ten_finish(setup: &Setup) {
    setup.await_runs(10, "succeeded");
    let (done, cut_off) = (setup.runs_that("succeeded"), setup.runs_that("deferred"));
    assert_eq!(setup.runs().len(), done.len() + cut_off.len());
    assert_eq!(setup.read("notices"), "");

    // A session that had lost its history would be asked for the tool call again.
    for task in (1..=10).map(|number| format!("task-{number}")) {
        assert_eq!(setup.work_on(&task), ["tool", "answer"], "{task}");
        assert!(done.iter().any(|run| run["summary"] == format!("Finished {task}.")), "{task}");
    }
    let mut refused = setup.requests();
    refused.retain(|request| request["reply"] == "limit");
    let in_mid_work = refused.iter().filter(|request| request["has_tool_result"] == true);
    for task in in_mid_work.map(|request| request["task"].as_str().unwrap()) {
        let last = done.iter().find(|run| run["summary"] == format!("Finished {task}.")).unwrap();
        let session = &last["agent"]["session"];
        assert!(
            session.is_string() && cut_off.iter().any(|run| run["agent"]["session"] == *session)
        );
    }

    // Only the runs that had the two seats met the limit.
    assert!(cut_off.iter().all(|run| run["reason"] == "limit"));
    let tasks = BTreeSet::from_iter(refused.iter().map(|request| request["task"].to_string()));
    assert!(cut_off.len() <= 2 && tasks.len() == cut_off.len(), "{tasks:?}");
    let hold = cut_off.iter().map(|run| instant(&run["ended_at"])).min().unwrap();
    for start in setup.runs().iter().map(|run| instant(&run["started_at"])) {
        assert!(start <= hold || start >= reset_in(&refused[0]), "a run started at {start}");
    }

    assert_each_request_counts_once(setup, 20);
    if setup.client == "claude" {
        let today = &setup.json("quota show budget")[0]["days"][0];
        assert_eq!(microdollars(&today["used"]), 20 * MICRODOLLARS);
    }
}

#[test]
#[ignore = "needs the agent clients"]
fn ten_prompts_finish_across_a_reset() {
    with_each(&CLIENTS, |setup| {
        let _daemon = run_out_in_the_third(&setup);
        assert_all_ten_finish(&setup);
    });
}

#[test]
#[ignore = "needs the agent clients"]
fn ten_prompts_finish_when_the_daemon_is_killed_during_the_hold() {
    with_each(&CLIENTS, |setup| {
        let mut daemon = run_out_in_the_third(&setup);
        daemon.signal(Signal::KILL);
        daemon.child().wait().unwrap();
        let _daemon = setup.start_daemon();
        assert_all_ten_finish(&setup);
    });
}
