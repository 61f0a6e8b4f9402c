//! An agent's cost, in a quota of dollars.

use offpeak::os::identity::Signal;
use serde_json::{Value, json};

use super::{Rig, job};
use crate::processes::{Spawned, UNTIL_GO};
use crate::sandbox::eventually;

fn budgeted(client: &str, more: &str, plan: &[&str]) -> Rig {
    let day = crate::run::far_from_now();
    let quota = format!("quotas.budget = {{ unit = 'usd', per_day = 5, day_starts = '{day}' }}");
    let job = job(client, &format!("quota = {{ budget = 2.00 }}\n{more}"));
    Rig::new(&format!("{quota}\n{job}"), plan)
}

fn used(rig: &Rig) -> Value {
    rig.json("quota show budget")[0]["days"][0]["used"].clone()
}

#[test]
fn the_reservation_is_the_cap_and_a_continued_session_is_charged_the_difference() {
    let rig = budgeted("claude", "", &["limit-midwork", "resumed"]);
    rig.run("run j").expect(75);
    assert!(rig.args(1).ends_with("--max-budget-usd 2.00"));
    assert_eq!(used(&rig), 0.003);
    rig.lift("claude");
    rig.run("run j").expect(0);
    assert_eq!(used(&rig), 0.006);
    assert_eq!([&rig.ended()[0]["cost_usd"], &rig.ended()[1]["cost_usd"]], [0.003, 0.003]);
}

#[test]
fn with_no_reported_cost_the_reservation_stands_unless_nothing_was_done() {
    let rig = budgeted("codex", "", &["done", "limit"]);
    rig.run("run j").expect(0);
    rig.run("run j").expect(75);
    assert_eq!(used(&rig), 2.0);
}

#[test]
fn parallel_runs_never_reserve_more_than_the_quota_allows() {
    let step = format!(" {UNTIL_GO}; play done");
    let rig = budgeted("claude", "overlap = 'allow'", &[&step]);
    let running: Vec<_> = (0..6).map(|_| rig.spawn("run j")).collect();
    rig.await_ends(4);
    assert_eq!(used(&rig), 4.0);
    rig.write("go", "");
    running.into_iter().for_each(|run| drop(run.finish().expect(0)));
    assert_eq!((rig.calls(), used(&rig)), (2, json!(0.012)));
}

#[test]
fn the_cost_and_the_limit_are_recorded_though_the_supervisor_is_killed() {
    let step = format!(" play limit-midwork; echo $$ > pid; {UNTIL_GO}");
    let rig = budgeted("claude", "", &[&step, "resumed"]);
    let mut running = rig.spawn("run j");
    let client = Spawned::named_in(&rig, "pid");
    eventually("the log has the result", || rig.run("logs j").stdout.contains("total_cost_usd"));
    running.signal(Signal::KILL);
    running.child().wait().unwrap();
    assert_eq!(used(&rig), 2.0);
    rig.write("go", "");
    client.await_end();
    rig.await_ends(1);
    assert_eq!((rig.ends(), used(&rig)), (json!([["interrupted", "crash"]]), json!(0.003)));
    assert_eq!(rig.held_until(), Some(rig.reset));

    rig.lift("claude");
    rig.run("retry j").expect(0);
    assert!(rig.args(2).contains("--resume"));
    assert_eq!(used(&rig), 0.006);
}

#[test]
fn an_agent_s_quota_is_charged_if_it_has_rules() {
    let rules = "quotas.claude.rolling = { limit = 1, within = '5h' }";
    let rig = Rig::new(&format!("{rules}\n{}", job("claude", "")), &["done"]);
    for line in ["run j", "run j", "run other --agent claude --prompt Go.", "run j --agent codex"] {
        rig.run(line).expect(0);
    }
    let [done, skipped] = [json!(["succeeded", null]), json!(["skipped", "quota"])];
    assert_eq!(rig.ends(), json!([done, skipped, skipped, done]));
}

#[test]
fn a_session_that_the_job_itself_continues_is_charged_only_what_each_run_added() {
    let refused = r#" play limit | sed 's/cost_usd":0/&.006/'; exit 1"#;
    let rig = budgeted("claude", "agent_args = ['--continue']", &["resumed", refused]);
    rig.run("run j").expect(0);
    rig.run("run j").expect(75);
    assert_eq!(used(&rig), 0.003);
}
