//! Followers and joins.

use serde_json::{Value, json};

use crate::daemon::{Daemon, await_lines};
use crate::processes::history;
use crate::sandbox::{Sandbox, eventually};

const JOIN: &str = r#"
defaults.command = 'echo $OFFPEAK_JOB:$OFFPEAK_AFTER_JOB:$OFFPEAK_AFTER_RUN_ID >> ran'
[jobs.a]
[jobs.b]
[jobs.both]
after = ["a", "b"]
"#;

fn runs_of(sandbox: &Sandbox, job: &str) -> Vec<Value> {
    history(sandbox).into_iter().filter(|run| run["job"] == job).collect()
}

#[test]
fn a_join_runs_once_each_leader_has_succeeded_and_says_which_it_waits_for() {
    let sandbox = Sandbox::with_jobs(JOIN);
    let daemon = Daemon::start(&sandbox);
    sandbox.run("run a").expect(0);
    sandbox.run("run a").expect(0);
    sandbox.run("run b -- false").expect(1);
    assert_eq!(runs_of(&sandbox, "both"), [Value::Null; 0]);
    let why = sandbox.run("why both").expect(0).prints("once each of a and b has succeeded");
    why.prints("has a success of a, and waits for b").prints("`offpeak why b`");
    sandbox.run("status").prints("waits for b");
    assert_eq!(sandbox.run("status --json").json()["jobs"][2]["waits_for"], json!(["b"]));

    sandbox.run("run b").expect(0);
    await_lines(&sandbox, "ran", 4);
    sandbox.run("run b").expect(0);
    daemon.stop();
    assert_eq!(sandbox.read("ran"), "a::\na::\nb::\nboth:b:4\nb::\n");
    assert_eq!(runs_of(&sandbox, "both").len(), 1);
    sandbox.run("why both").expect(0).prints("has a success of b, and waits for a");
}

#[test]
fn a_whole_chain_has_the_date_of_its_head_whatever_its_own_zone() {
    // These zones never have the same date.
    let sandbox = Sandbox::with_jobs(
        r#"defaults.command = 'echo $OFFPEAK_DATE'
        jobs.a = { timezone = "Pacific/Kiritimati" }
        jobs.b = { after = "a", timezone = "Pacific/Pago_Pago", day_starts = "04:00" }
        jobs.c = { after = ["b"], timezone = "Pacific/Pago_Pago" }"#,
    );
    let dates = ["a", "b", "c", "c"].map(|job| sandbox.run(&format!("run {job}")).expect(0).stdout);
    assert!(dates[0] == dates[1] && dates[0] == dates[2] && dates[0] != dates[3], "{dates:?}");
}

#[test]
fn a_call_takes_over_the_run_that_the_daemon_holds_and_gives_it_back_if_it_cannot_start() {
    let sandbox = Sandbox::with_jobs(
        r#"defaults.command = 'echo $OFFPEAK_JOB:$OFFPEAK_AFTER_RUN_ID >> ran'
        quotas = { q.per_day = 9, spare.per_day = 9 }
        [jobs.a]
        [jobs.b]
        after = "a"
        quota = "q"
        queue_limit = "9h""#,
    );
    let daemon = Daemon::start(&sandbox);
    sandbox.run("quota hold q --for 5h").expect(0);
    sandbox.run("run a").expect(0);
    let states = || -> Value {
        runs_of(&sandbox, "b").iter().map(|it| json!([it["outcome"], it["reason"]])).collect()
    };
    eventually("the follower waits", || states() == json!([["pending", "quota"]]));
    sandbox.run("run b --dry-run").prints("takes over run 2, which follows run 1 of a");

    sandbox.run("run b --queue-limit 0 --skip-exit 9").expect(9);
    eventually("it waits again", || {
        states() == json!([["skipped", "quota"], ["pending", "quota"]])
    });
    sandbox.run("run b --quota spare").expect(0);
    sandbox.run("quota hold q --lift").expect(0);
    daemon.stop();
    assert_eq!(states(), json!([["skipped", "quota"], ["succeeded", null]]));
    assert_eq!(sandbox.read("ran"), "a:\nb:1\n");
}

#[test]
fn leaders_that_end_together_make_one_run_of_their_join() {
    let names: Vec<String> = (0..8).map(|number| format!("l{number}")).collect();
    let leaders: String = names.iter().map(|name| format!("[jobs.{name}]\n")).collect();
    let file = format!("defaults.command = 'true'\n{leaders}[jobs.all]\nafter = {names:?}");
    let sandbox = Sandbox::with_jobs(&file);
    for round in 1..=2 {
        let calls: Vec<_> =
            names.iter().map(|name| sandbox.spawn(&format!("run {name}"))).collect();
        calls.into_iter().for_each(|call| drop(call.finish().expect(0)));
        assert_eq!(runs_of(&sandbox, "all").len(), round);
    }
}

#[test]
fn a_list_that_cannot_work_is_refused_at_its_entry() {
    let many: Vec<_> = (0..257).map(|number| format!("j{number}")).collect();
    for (after, words) in [
        ("['a', 'both']", "cycle: both after both"),
        ("['a', 'next']", "cycle: both after next after both"),
        ("['a',\n'nxet']", "offpeak.toml:6:1"),
        ("['a', 'a']", "job `a` is named twice"),
        ("[]", "`after` names no job"),
        (&format!("{many:?}"), "the limit is 256"),
    ] {
        let file = format!(
            "defaults.command = 'x'\n[jobs.a]\n[jobs.b]\n[jobs.both]\nafter = {after}\n\
             [jobs.next]\nafter = ['b', 'both']"
        );
        Sandbox::with_jobs(&file).run("check").expect(2).says(words);
    }
}

#[test]
fn check_and_plan_show_a_join() {
    let sandbox = Sandbox::with_jobs(
        r#"defaults = { command = "true", takes = "20m" }
        jobs.a.schedule = "0 */6 * * *"
        jobs.b.schedule = "07:00"
        jobs.both.after = ["a", "b"]
        jobs.last.after = ["both"]"#,
    );
    let checked = sandbox.json("check");
    let after = |index: usize| &checked["jobs"][index]["after"];
    assert_eq!([0, 2, 3].map(after), [&Value::Null, &json!(["a", "b"]), &json!("both")]);
    sandbox.run("check").expect(0).prints("after a and b");
    sandbox.run("plan --from 2027-03-01").expect(0).prints("after a and b");
    let starts = |line: &str| -> Value {
        let runs = sandbox.json(line)["runs"].as_array().unwrap().clone();
        runs.iter().filter(|run| run["job"] == "last").map(|run| run["start"].clone()).collect()
    };
    assert_eq!(
        starts("plan --from 2027-03-01 --days 2"),
        json!(["2027-03-01T07:40:00+00:00", "2027-03-02T07:40:00+00:00"])
    );
    assert_eq!(starts("plan --from 2027-03-01 --without b"), json!([]));
}

/// Each is plan, build and review, 45 minutes in all, in a pool of one seat.
fn chains(count: usize, window: &str) -> Sandbox {
    let chain = |n| {
        format!(
            "plan-{n} = {{ schedule = '{window}', takes = '5m' }}\n\
             build-{n} = {{ after = 'plan-{n}', takes = '30m' }}\n\
             review-{n} = {{ after = 'build-{n}', takes = '10m' }}\n"
        )
    };
    Sandbox::with_jobs(&format!(
        "pools.ai = 1\n[defaults]\ncommand = 'true'\npool = 'ai'\ntimeout = '1h'\n\
         queue_limit = '30m'\n[jobs]\n{}",
        (1..=count).map(chain).collect::<String>()
    ))
}

#[test]
fn eight_chains_with_six_hours_of_work_fit_a_window_of_twelve() {
    let sandbox = chains(8, "20:00-08:00");
    assert_eq!(sandbox.json("check")["warnings"], json!([]));
    let plan = sandbox.json("plan --from 2027-03-01 --days 2");
    let runs = plan["runs"].as_array().unwrap();
    assert_eq!(runs.len(), 48);
    for run in runs {
        assert!(run["outcome"] == "succeeded" && run["start"] == run["due"], "{run}");
    }
}

#[test]
fn check_warns_of_the_runs_that_plan_loses() {
    let sandbox = chains(4, "20:00-20:30");
    let plan = sandbox.json("plan --days 7");
    let is_lost = |run: &&Value| run["outcome"] != "succeeded";
    let lost: Vec<_> = plan["runs"].as_array().unwrap().iter().filter(is_lost).collect();
    let checked = sandbox.json("check");
    let [placement, .., loss] = &checked["warnings"].as_array().unwrap()[..] else {
        panic!("{checked}")
    };
    assert_eq!([&placement["kind"], &loss["kind"]], ["placement", "lost_runs"]);
    let message = loss["message"].as_str().unwrap();
    assert!(message.starts_with(&format!("{} runs of ", lost.len())), "{message}");
    assert!(message.contains("would be lost to pool ai in 7 days"), "{message}");
    assert!(lost.iter().all(|run| message.contains(run["job"].as_str().unwrap())), "{message}");
}

#[test]
fn check_finds_losses_that_no_sum_shows_and_leaves_out_those_that_are_meant() {
    let warnings = |jobs: &str| {
        let head = "defaults.command = 'true'\nquotas.q = { per_day = 9, min_gap = '3h' }";
        let checked = Sandbox::with_jobs(&format!("{head}\n[jobs]\n{jobs}")).json("check");
        let warnings = checked["warnings"].as_array().unwrap().iter();
        warnings.map(|it| json!([it["kind"], it["job"]])).collect::<Value>()
    };
    let first = "a = { schedule = '08:00', quota = 'q' }";
    for lost in [
        format!("{first}\nb = {{ schedule = '08:10', quota = 'q', queue_limit = '1h' }}"),
        "b = { schedule = ['08:00', '08:10'], takes = '20m' }".into(),
    ] {
        assert_eq!(warnings(&lost), json!([["lost_runs", "b"]]), "{lost}");
    }
    for meant in [
        format!(
            "{first}\nb = {{ schedule = ['08:10', '13:00'], quota = 'q', queue_limit = 0, once_per = 'day' }}"
        ),
        "a = { schedule = '0 */2 * * *', takes = '5m', quiet_hours = '23:00-07:00' }".into(),
        "a = { schedule = '0 */2 * * *', takes = '5m', cards = 'q', queue_limit = 0 }".into(),
    ] {
        assert_eq!(warnings(&meant), json!([]), "{meant}");
    }
}

#[test]
fn check_names_the_jobs_that_it_has_too_many_runs_to_play() {
    let job = "j = { command = 'true', schedule = 'every 1s', quota = 'q' }";
    let sandbox = Sandbox::with_jobs(&format!("quotas.q.per_day = 999999\njobs.{job}"));
    assert_eq!(sandbox.json("check")["unplayed"], json!(["j"]));
}
