//! `plan`, `--dry-run`, `why`, `status`, `digest` and the daemon, on work that is owed.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::agents::Rig;
use crate::daemon::Daemon;
use crate::owed::Noon;
use crate::processes::{UNTIL_GO, history};
use crate::sandbox::{Sandbox, eventually};

pub(super) fn rows(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is no array"))
}

/// The `detail` of each of `runs` that waits, by number.
fn waits(runs: &[Value]) -> BTreeMap<i64, String> {
    let waiting = runs.iter().filter(|run| run["outcome"] == "pending");
    waiting
        .map(|run| (run["id"].as_i64().unwrap(), run["detail"].as_str().unwrap().into()))
        .collect()
}

/// What `status` says that each run waits for. `digest`, `queue list` and `why` must say the same.
#[track_caller]
fn agreed_waits(sandbox: &Sandbox) -> BTreeMap<i64, String> {
    let waiting = sandbox.json("digest")["waiting"].clone();
    let said = waits(rows(&waiting));
    assert_eq!(waits(rows(&sandbox.json("status")["waiting"])), said);
    for (id, detail) in waits(rows(&sandbox.json("queue list"))) {
        assert_eq!(detail, said[&id]);
    }
    for run in rows(&waiting).iter().filter(|run| run["outcome"] == "pending").take(12) {
        let why = sandbox.json(&format!("why {} --run {}", run["job"], run["id"]));
        assert_eq!(why["run"]["detail"], run["detail"]);
    }
    said
}

fn planned(sandbox: &Sandbox, job: &str) -> Vec<Value> {
    rows(&sandbox.json("plan")["runs"]).iter().filter(|run| run["job"] == job).cloned().collect()
}

fn await_waits(sandbox: &Sandbox, count: usize) {
    eventually(&format!("{count} runs wait for a reason"), || {
        let has_a_reason = |run: &&Value| run["outcome"] == "pending" && run["reason"].is_string();
        history(sandbox).iter().filter(has_a_reason).count() == count
    });
}

#[test]
fn all_five_agree_on_what_each_run_waits_for_and_on_what_then_runs() {
    let noon = Noon::new(&format!(
        r#"defaults.command = 'echo $OFFPEAK_JOB >> ran'
        quotas = {{ q.per_day = 9, one.per_day = 1 }}
        pools.p.size = 1
        [jobs]
        lead = {{}}
        held = {{ after = "lead", quota = "q" }}
        paused = {{ after = "lead" }}
        full = {{ after = "lead", quota = "one" }}
        seated = {{ after = "lead", pool = "p" }}
        join = {{ after = ["lead", "slow"] }}
        slow = {{ pool = "p", takes = "2h", command = 'touch began; {UNTIL_GO}' }}
        flaky = {{ retries = 1, retry_delay = "3h", command = "false" }}"#
    ));
    let daemon = Daemon::start(&noon);
    noon.run("quota hold q --until 18:00").expect(0);
    noon.run("run spender --quota one -- true").expect(0);
    noon.run("queue add slow").expect(0);
    eventually("the seat is taken", || noon.path("began").exists());
    noon.run("run lead -- offpeak pause paused --until 20:00").expect(0);
    noon.run("queue add flaky").expect(0);
    await_waits(&noon, 5);
    let (said, runs) = (agreed_waits(&noon), history(&noon));

    let at = |days, time| json!(format!("{}T{time}", noon.date(days)));
    let minute = |instant: &Value| json!(instant.as_str().unwrap()[..16]);
    let slow_ends = minute(&planned(&noon, "slow")[0]["end"]);
    for (job, reason, start) in [
        ("held", "quota", Some(at(0, "18:00"))),
        ("paused", "paused", Some(at(0, "20:00"))),
        ("full", "quota", Some(at(1, "00:00"))),
        ("seated", "pool", Some(slow_ends.clone())),
        ("flaky", "retry", None),
    ] {
        let real =
            runs.iter().find(|run| run["job"] == job && run["outcome"] == "pending").unwrap();
        let (plan, why) = (&planned(&noon, job)[0], noon.json(&format!("why {job}")));
        assert_eq!((&real["reason"], &why["run"]["reason"]), (&json!(reason), &json!(reason)));
        assert_eq!((&plan["id"], &plan["waits_for"][0]), (&real["id"], &json!(reason)), "{plan}");
        assert_eq!(minute(&plan["start"]), start.unwrap_or_else(|| minute(&why["next_start"])));
        if reason != "pool" {
            let status = noon.json("status");
            let state = rows(&status["jobs"]).iter().find(|it| it["job"] == job).unwrap();
            assert_eq!(minute(&state["next_start"]), minute(&plan["start"]), "{job}");
        }
        assert_eq!(why["run"]["detail"], said[&real["id"].as_i64().unwrap()]);
    }
    for (job, words) in [("held", "on hold"), ("paused", "paused"), ("seated", "1 of 1 taken")] {
        noon.run(&format!("run {job} --dry-run")).prints(words);
    }
    // The join has one success, and gets the other when the running run ends.
    noon.run("why join").prints("has a success of lead, and waits for slow");
    assert_eq!(minute(&planned(&noon, "join")[0]["start"]), slow_ends);

    // A reason that has gone is not shown, though no daemon has looked at the run since.
    daemon.stop();
    noon.run("quota hold q --lift").expect(0);
    noon.run("resume paused").expect(0);
    assert_eq!(agreed_waits(&noon).values().filter(|detail| detail.is_empty()).count(), 2);
    for job in ["held", "paused"] {
        noon.run(&format!("run {job} --dry-run")).prints("would run now");
        assert!(planned(&noon, job)[0]["start"].as_str() < at(0, "13:10").as_str());
    }
    noon.write("go", "");
    let daemon = Daemon::start(&noon);
    let has_run = |job: &&str| noon.read("ran").lines().any(|line| line == *job);
    eventually("the four have run", || ["held", "paused", "seated", "join"].iter().all(has_run));
    daemon.stop();
    assert!(!has_run(&"full"));
}

#[test]
fn the_next_start_allows_for_a_hold_as_the_plan_does() {
    let noon = Noon::new(
        r#"defaults = { command = "true", quota = "q", schedule = ["18:00", "23:00"] }
        quotas.q.per_day = 99
        [jobs]
        waits = {}
        hasty = { queue_limit = "1h" }
        patient = { queue_limit = "3h" }
        quiet = { quiet_hours = "20:00-21:00" }
        later = { schedule = "22:00" }"#,
    );
    noon.run("quota hold q --until 20:30").expect(0);
    let status = noon.json("status");
    for (job, time) in [
        ("waits", "20:30"),
        ("hasty", "23:00"),
        ("patient", "20:30"),
        ("quiet", "21:00"),
        ("later", "22:00"),
    ] {
        let state = rows(&status["jobs"]).iter().find(|it| it["job"] == job).unwrap();
        let plan = planned(&noon, job).into_iter().find(|run| run["start"].is_string()).unwrap();
        let why = noon.json(&format!("why {job}"));
        for start in [&state["next_start"], &why["next_start"], &plan["start"]] {
            assert_eq!(start.as_str().unwrap()[..16], format!("{}T{time}", noon.date(0)), "{job}");
        }
    }
}

#[test]
fn a_plan_knows_of_pauses_and_of_what_is_done_today() {
    let noon = Noon::new(
        r#"defaults = { command = "true", schedule = ["06:00", "20:00"] }
        [jobs]
        free = {}
        gated = { quiet_hours = "01:00-02:00" }
        done = { once_per = "day" }
        undone = { once_per = "day" }"#,
    );
    noon.run("run done").expect(0);
    noon.run("run undone -- false").expect(1);
    noon.run("pause free gated --note holiday").expect(0);
    let tonight = |job| planned(&noon, job)[1].clone();
    for (job, reason) in [("free", "paused"), ("gated", "paused"), ("done", "done")] {
        assert_eq!(tonight(job)["reason"], reason, "{job}");
        noon.run(&format!("run {job} --dry-run")).prints("would be skipped");
    }
    assert_eq!(tonight("free")["detail"], tonight("gated")["detail"]);
    assert_eq!(tonight("undone")["outcome"], "succeeded");
    noon.run("run undone --dry-run").prints("would run now");

    noon.run("queue add free").expect(0);
    noon.run("plan").prints("still waits: paused").prints("2 pauses").prints("shown as planned");
    let next_month = noon.json(&format!("plan --from {}", noon.date(30)));
    assert_eq!(rows(&next_month["runs"]).iter().filter(|it| it["reason"] == "paused").count(), 4);
}

#[test]
fn a_plan_obeys_max_share() {
    let jobs = "quotas.claude.max_share = '80%'\n[jobs.j]\nagent = 'claude'\nprompt = 'x'";
    let rig = Rig::new(jobs, &["share-92"]);
    rig.run("run j").expect(0);
    rig.run("queue add j").expect(0);
    let (why, plan) = (rig.json("why j"), rig.json("plan --days 2"));
    assert!(why["run"]["detail"].as_str().unwrap().contains("`max_share` is 80%"), "{why}");
    assert_eq!(plan["runs"][0]["start"], why["next_start"]);
}

#[test]
fn a_long_line_for_a_pool_gives_its_present_figures() {
    let jobs = String::from_iter((0..20).map(|number| format!("jobs.j{number} = {{}}\n")));
    let sandbox = Sandbox::with_jobs(&format!(
        "defaults = {{ pool = 'p', command = 'echo >> began; {UNTIL_GO}' }}\npools.p.size = 2\n{jobs}"
    ));
    (0..40).for_each(|it| drop(sandbox.run(&format!("queue add j{}", it % 20)).expect(0)));
    let daemon = Daemon::start(&sandbox);
    crate::daemon::await_lines(&sandbox, "began", 2);
    await_waits(&sandbox, 38);
    for (id, detail) in agreed_waits(&sandbox) {
        match id {
            ..=20 => assert!(detail.starts_with("waits for a seat in pool p: 2 of 2 taken by j")),
            _ => assert!(detail.ends_with(&format!("after run {}", id - 20)), "{detail}"),
        }
    }
    sandbox.run("queue cancel --all").expect(0);
    sandbox.write("go", "");
    daemon.stop();
}

#[test]
fn why_explains_the_first_of_a_followers_waiting_runs() {
    let sandbox = Sandbox::with_jobs(
        "defaults.command = 'true'\nquotas.q.per_day = 9\n\
         jobs = { lead = {}, held = { after = 'lead', quota = 'q' } }",
    );
    sandbox.run("quota hold q --until 'in 5h'").expect(0);
    let daemon = Daemon::start(&sandbox);
    (0..2).for_each(|_| drop(sandbox.run("run lead").expect(0)));
    await_waits(&sandbox, 2);
    let ids = Vec::from_iter(agreed_waits(&sandbox).into_keys());
    let why = sandbox.json("why held");
    assert_eq!((&why["run"]["id"], &why["reason"]), (&json!(ids[0]), &json!("quota")));
    assert!(why["next_start"].is_string(), "{why}");
    let advice = format!("`offpeak why held --run {}` says what that run waits for", ids[0]);
    assert_eq!(sandbox.json(&format!("why held --run {}", ids[1]))["next_step"], advice);
    daemon.stop();
}

#[test]
fn the_follower_of_one_queued_run_does_not_make_up_for_that_of_another() {
    let sandbox = Sandbox::with_jobs(
        "[jobs]\nlead.command = 'cat > got'\nnext = { after = 'lead', command = 'grep -q ok got' }",
    );
    let daemon = Daemon::start(&sandbox);
    for (input, outcome) in [("bad", "failed"), ("ok", "succeeded")] {
        sandbox.run(&format!("queue add lead --input {input}")).expect(0);
        let has_ended = |run: &Value| run["job"] == "next" && run["outcome"] == outcome;
        eventually("the follower has ended", || history(&sandbox).iter().any(has_ended));
    }
    let lost = sandbox.json("digest")["problems"][0].clone();
    let retry = format!("retry next --run {}", lost["id"]);
    assert!(lost["next_step"].as_str().unwrap().contains(&retry), "{lost}");
    sandbox.run(&retry).expect(0);
    assert_eq!(sandbox.json("digest")["problems"], json!([]));
    daemon.stop();
}

#[test]
fn a_retry_that_was_left_to_the_daemon_can_be_cancelled_and_waited_for() {
    let sandbox = Sandbox::with_jobs("jobs.j.command = 'test -e go'");
    sandbox.run("run j").expect(1);
    let id = sandbox.json("retry j --queue")["id"].clone();
    assert_eq!(sandbox.json(&format!("queue cancel {id}"))[0]["reason"], "cancelled");
    sandbox.run(&format!("queue wait {id}")).expect(1);
    assert_eq!(sandbox.json("digest")["problems"][0]["job"], "j");

    sandbox.write("go", "");
    let id = sandbox.json("retry j --queue")["id"].clone();
    assert_eq!(sandbox.json("queue list")[0]["id"], id);
    let daemon = Daemon::start(&sandbox);
    sandbox.run("queue wait").expect(0);
    assert_eq!(history(&sandbox).iter().filter(|run| run["outcome"] == "succeeded").count(), 1);
    sandbox.run(&format!("queue wait {id}")).expect(0);
    daemon.stop();
    assert_eq!(sandbox.json("digest")["problems"], json!([]));

    // The slot's earlier success does not count for a forced retry.
    for end in ["stop j", "queue cancel --all"] {
        let again = sandbox.json(&format!("retry j --run {id} --force --queue"))["id"].clone();
        sandbox.run(end).expect(0);
        sandbox.run(&format!("queue wait {again}")).expect(1);
    }
}

#[test]
fn a_plan_catches_up_what_a_daemon_that_starts_now_does() {
    let noon = Noon::new(
        r#"catch_up_gap = "0s"
        defaults.command = "true"
        [jobs]
        late = { schedule = ["11:10", "11:30"] }
        next = { after = "late" }
        strict = { schedule = "11:30", catch_up = false }
        ran = { schedule = "10:00" }"#,
    );
    noon.play_past(1, crate::owed::succeeds);
    let today = format!("{}T11", noon.date(0));
    let results = |runs: &[Value]| {
        let is_owed = |run: &&Value| run["slot"].as_str().unwrap().starts_with(&today);
        let result = |run: &Value| format!("{} {} {}", run["job"], run["slot"], run["outcome"]);
        BTreeSet::from_iter(runs.iter().filter(is_owed).map(result))
    };
    let plan = rows(&noon.json("plan")["runs"]).to_vec();
    noon.run("plan").prints("Included: the catch-up of 2 jobs");
    let caught_up = plan.iter().find(|run| run["job"] == "late" && run["start"].is_string());
    assert_eq!(caught_up.unwrap()["waits_for"][0], "catch_up");

    assert_eq!(results(&plan).len(), 4);
    let daemon = Daemon::start(&noon);
    eventually("the daemon has done as planned", || results(&history(&noon)) == results(&plan));
    daemon.stop();
}

#[test]
fn no_catch_up_is_promised_that_the_daemon_will_not_make() {
    let jobs = |time| {
        format!(
            r#"defaults = {{ command = "true", schedule = "11:30" }}
            jobs = {{ done.once_per = "day", paused = {{}}, edited.schedule = "{time}" }}"#
        )
    };
    let noon = Noon::new(&jobs("11:20"));
    noon.play_past(0, crate::owed::succeeds);
    noon.run("run done").expect(0);
    let store = rusqlite::Connection::open(noon.path("state/offpeak.db")).unwrap();
    noon.run("pause paused").expect(0);
    store.execute("UPDATE pauses SET since = since - 3 * 3600 * 1000000", []).unwrap();
    noon.run("resume paused").expect(0);
    noon.edit(&jobs("11:40"));

    for job in ["done", "paused"] {
        noon.run(&format!("why {job} --at 11:30")).prints("will be recorded as skipped");
        assert_eq!(planned(&noon, job)[0]["reason"], job);
    }
    noon.run("why edited").prints("no daemon has read this").prints("schedule's 11:20 slot");
    let slots = Vec::from_iter(planned(&noon, "edited").iter().map(|run| run["slot"].to_string()));
    assert!(slots.len() == 1 && slots[0].contains("T11:20"), "{slots:?}");
}

#[test]
fn a_start_that_is_put_off_obeys_quiet_hours_and_skip_dates() {
    let noon = Noon::new("");
    noon.edit(&format!(
        r#"defaults.command = "true"
        quotas.q.per_day = 9
        [jobs]
        held = {{ quota = "q", quiet_hours = "17:00-20:00" }}
        late = {{ schedule = "23:30", quiet_hours = "23:00-06:00", skip_dates = ["{}"] }}"#,
        noon.date(1)
    ));
    noon.run("quota hold q --until 18:00").expect(0);
    noon.run("queue add held").expect(0);
    let (status, plan) = (noon.json("status"), noon.json("plan --days 3"));
    for (job, days, time) in [("held", 0, "20:00"), ("late", 3, "06:00")] {
        let state = rows(&status["jobs"]).iter().find(|it| it["job"] == job).unwrap();
        let starts = |run: &&Value| run["job"] == job && run["start"].is_string();
        for start in
            [&state["next_start"], &rows(&plan["runs"]).iter().find(starts).unwrap()["start"]]
        {
            assert_eq!(
                start.as_str().unwrap()[..16],
                format!("{}T{time}", noon.date(days)),
                "{job}"
            );
        }
    }
}

#[test]
fn a_card_that_is_booked_during_a_hold_is_waited_for() {
    let noon = Noon::new(
        "quotas.q.per_day = 1\njobs.post = { command = 'true', cards = 'q', queue_limit = '9h' }",
    );
    noon.run("quota hold q --until 18:00").expect(0);
    noon.run("card add q --id x").expect(0);
    noon.run("run post --dry-run").prints("would wait").prints("not due until 18:00");
}

#[test]
fn a_long_plan_says_that_it_leaves_out_the_catch_up() {
    let noon = Noon::new(
        "defaults.command = 'true'\njobs = { hourly.schedule = '30 * * * *', daily.schedule = '11:30' }",
    );
    noon.play_past(0, crate::owed::succeeds);
    noon.run("plan").prints("Included: the catch-up of 2 jobs");
    noon.run("plan --days 200")
        .prints("catch-up of 1 job")
        .prints("Left out: the catch-up of hourly");
}

#[test]
fn a_follower_that_is_for_other_hosts_is_skipped_for_that_reason() {
    let sandbox = Sandbox::with_jobs(
        "defaults.command = 'true'\njobs = { lead = {}, next = { after = 'lead', hosts = 'far' } }",
    );
    sandbox.run("queue add lead").expect(0);
    assert_eq!(planned(&sandbox, "next"), [] as [Value; 0]);
    let daemon = Daemon::start(&sandbox);
    let is_skipped = |run: &Value| run["job"] == "next" && run["outcome"] == "skipped";
    eventually("the follower is skipped", || history(&sandbox).iter().any(is_skipped));
    daemon.stop();
    assert_eq!(sandbox.json("why next")["reason"], "host");
    sandbox.run("run next --dry-run").prints("is not one of its hosts");
}
