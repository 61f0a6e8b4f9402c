//! Runs that meet a hold or a full quota, and what each report says of them.

use serde_json::{Value, json};

use super::{NOTICES, Noon, succeeds};
use crate::daemon::{Daemon, await_lines};
use crate::plan::runs;
use crate::run::{await_verdict, verdicts};
use crate::sandbox::Sandbox;

const CHAIN: &str = r#"
quotas.claude.per_day = 50
[defaults]
command = 'echo $OFFPEAK_JOB $OFFPEAK_DATE >> ran'
quota = "claude"
[jobs]
build.after = "plan"
review.after = "build"
"#;

/// `[job, start]` for each run of today's plan.
fn planned(sandbox: &Sandbox) -> Value {
    runs(&sandbox.json("plan")).iter().map(|run| json!([run["job"], run["start"]])).collect()
}

#[test]
fn a_chain_that_meets_a_hold_of_five_hours_finishes_after_it_and_every_report_agrees() {
    let plan = "plan.command = 'offpeak quota hold claude --until 18:00'";
    let noon = Noon::new(&format!("{NOTICES}{CHAIN}{plan}"));
    let daemon = Daemon::start(&noon);
    noon.run("run plan").expect(0);
    await_verdict(&noon, "build", "pending/quota");

    let (status, words) = (noon.json("status"), "waits for quota: claude is on hold until 18:00");
    let until = &status["quotas"][0]["held_until"];
    assert_eq!(status["waiting"][0]["detail"], words);
    assert_eq!(noon.json("why build")["run"], status["waiting"][0]);
    assert_eq!(noon.json("digest")["waiting"], status["waiting"]);
    noon.run("why review").prints(words);
    noon.run("run build --dry-run --queue-limit 7d").prints(words).prints("would wait (quota)");
    assert_eq!(planned(&noon), json!([["build", until], ["review", until]]));
    assert_eq!(runs(&noon.json("plan"))[0]["waits_for"], json!(["quota"]));

    // A hold that a job sets with --for ends between two seconds.
    noon.run("quota hold claude --for 7h").expect(0);
    let plan = noon.run("plan").prints("after build").stdout;
    assert_eq!(plan.matches(" late:").count(), 1, "{plan}");

    // The wait outlasts its daemon, and the hold then ends by itself.
    daemon.stop();
    let daemon = Daemon::start(&noon);
    noon.run("quota hold claude --for 1s").expect(0).says("--extend");
    await_verdict(&noon, "review", "succeeded");
    daemon.stop();
    assert_eq!(noon.read("ran"), format!("build {0}\nreview {0}\n", noon.date(0)));
    assert_eq!(noon.read("notices"), "");
}

#[test]
fn a_slot_that_exits_75_under_a_hold_is_planned_and_run_after_it_with_no_retries() {
    let plan = r#"plan = { schedule = "11:30", command = '''
        [ $OFFPEAK_ATTEMPT = 2 ] || { offpeak quota hold claude --until 18:00; exit 75; }''' }"#;
    let noon = Noon::new(&format!("{CHAIN}{plan}"));
    noon.play_past(0, succeeds);
    let daemon = Daemon::start(&noon);
    await_verdict(&noon, "plan", "pending/quota");
    let until = &noon.json("status")["quotas"][0]["held_until"];
    assert_eq!(planned(&noon), json!([["plan", until], ["build", until], ["review", until]]));
    noon.run("retry plan").expect(2).says("already being tried");

    noon.run("quota hold claude --lift").expect(0);
    await_verdict(&noon, "review", "succeeded");
    daemon.stop();
    assert_eq!(verdicts(&noon, "plan"), ["deferred", "succeeded"]);
    assert_eq!(noon.json("digest")["problems"][0]["kind"], "no_daemon");
    assert_eq!(noon.json("digest")["counts"]["deferred"], 0);
}

#[test]
fn when_a_hold_is_lifted_its_runs_start_in_order_within_their_pool() {
    let follower = |name| {
        format!(
            "lead-{name} = {{}}\n{name} = {{ after = 'lead-{name}', quota = 'q', pool = 'one', command = 'mkdir seat && echo {name} >> ran && rmdir seat' }}\n"
        )
    };
    let order = ["c", "a", "d", "b"];
    let noon = Noon::new(&format!(
        "quotas.q.per_day = 9\npools.one = 1\ndefaults.command = 'true'\n[jobs]\n{}",
        order.map(follower).concat()
    ));
    let daemon = Daemon::start(&noon);
    noon.run("quota hold q --for 5h").expect(0);
    for name in order {
        noon.run(&format!("run lead-{name}")).expect(0);
        await_verdict(&noon, name, "pending/quota");
    }
    noon.run("quota hold q --lift").expect(0);
    await_lines(&noon, "ran", 4);
    daemon.stop();
    assert_eq!(noon.read("ran"), "c\na\nd\nb\n");
}

#[test]
fn a_follower_of_a_full_day_waits_for_the_next_in_the_plan_as_under_the_daemon() {
    let noon = Noon::new(&format!("{}plan = {{}}", CHAIN.replace("50", "1")));
    let daemon = Daemon::start(&noon);
    noon.run("run plan").expect(0);
    await_verdict(&noon, "build", "pending/quota");
    let (plan, status) = (planned(&noon), noon.json("status"));
    daemon.stop();
    assert_eq!(plan[0], json!(["build", status["quotas"][0]["next_free"]]));
    assert!(plan[1][1].as_str().unwrap().starts_with(&format!("{}T00:00", noon.date(2))), "{plan}");
}

#[test]
fn the_hold_of_an_agent_is_in_the_plan_and_the_digest() {
    let job = "agent = 'claude', command = 'true', needs = [], queue_limit = '9h'";
    let noon = Noon::new(&format!("jobs.j = {{ {job}, schedule = '15:00' }}"));
    let held = noon.json("quota hold claude --until 18:00");
    assert_eq!(planned(&noon), json!([["j", held["held_until"]]]));
    noon.run("digest").prints("ALLOWANCE\n- claude: held until 18:00\n");
}
