//! One troubled night, as the commands, the pages and `/metrics` each tell it.

use std::rc::Rc;

use jiff::civil::Date;
use jiff::{Timestamp, ToSpan};
use offpeak_core::model::clock::between;
use offpeak_core::model::duration::MINUTE;
use offpeak_playback::{Act, Call};
use serde_json::{Value, json};

use super::{Answer, Dashboard, night};
use crate::sandbox::{Sandbox, eventually};

const JOBS: &str = r#"
defaults = { command = "true", timeout = "3h" }
quotas = { site.per_day = 5, calls.per_day = 10 }

[jobs]
poll = { schedule = "0 * * * *", quota = "calls" }
report = { schedule = "23:30", catch_up = false }
flaky = { schedule = "22:00", retries = 2, retry_delay = "5m" }
deploy = { command = "echo deployed-earlier", only_if = "sh -c 'test -e tool || exit 127'" }
paid = { command = "offpeak result --cost 1.25 --summary 三件をレビューしました" }
train = { command = "touch training; while [ -e training ]; do sleep 0.1; done" }
post = { cards = "site", command = "touch posting; while [ -e posting ]; do sleep 0.1; done" }
later = {}
slow = { command = "sleep 600", timeout = "10ms" }
"#;

struct Morning {
    sandbox: Sandbox,
    web: Dashboard,
    today: Date,
}

fn act(call: &Call<'_>) -> Act {
    Act::exits((call.job.name.as_str() == "flaky" && call.run.attempt < 3).into(), MINUTE)
}

/// It is past eight in the morning, and there is no daemon. The lid was closed for three days until
/// yesterday evening, while `poll` was the only job, and again over `report`'s slot.
fn troubled_night() -> Morning {
    let stage = night::Stage::at_hour(8, JOBS);
    let (world, config) = stage.world(stage.at(-4, 12, 0), Rc::new(act));
    let only_poll = config.jobs.iter().filter(|job| job.name.as_str() == "poll").cloned();
    world.save(config.settings.policy.clone(), only_poll.collect());
    world.start_daemon();
    world.run_until(stage.at(-4, 17, 30));
    world.sleep_for(between(world.now(), stage.at(-1, 19, 10)));
    world.run_until(stage.at(-1, 19, 40));
    world.save(config.settings.policy, config.jobs);
    world.run_until(stage.at(-1, 23, 10));
    world.sleep_for(40 * MINUTE);
    world.run_until(stage.at(0, 7, 30));
    drop(world);

    let night::Stage { sandbox, today, .. } = stage;
    let tool = sandbox.write("tool", "");
    sandbox.run("run deploy").expect(0);
    std::fs::remove_file(tool).unwrap();
    assert_ne!(sandbox.run("run deploy").code, Some(0));
    let lines =
        ["pause deploy", "run deploy", "resume deploy", "run paid", "card add site --id one"];
    let more = ["quota hold calls --for 6h", "queue add later", "queue add later --at 'in 3h'"];
    for line in lines.into_iter().chain(more) {
        sandbox.run(line).expect(0);
    }
    assert_ne!(sandbox.run("run slow").code, Some(0));
    let training = sandbox.spawn("run train");
    eventually("it trains", || sandbox.path("training").exists());
    sandbox.run("stop train").expect(0);
    training.finish();

    // No command runs between this kill and the first page.
    let web = Dashboard::start(&sandbox);
    let supervisor = sandbox.spawn("run post");
    eventually("it posts", || sandbox.path("posting").exists());
    web.page("/metrics").has("offpeak_job_running{job_name=\"post\"} 1");
    drop(supervisor);
    std::fs::remove_file(sandbox.path("posting")).unwrap();
    eventually("the dashboard finds it dead", || {
        web.page("/metrics").body.contains("offpeak_job_running{job_name=\"post\"} 0")
    });
    Morning { sandbox, web, today }
}

impl Answer {
    fn gauge(&self, series: &str) -> f64 {
        self.part(&format!("\noffpeak_{series} "), "\n").body.parse().unwrap()
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

#[track_caller]
fn of_job<'a>(items: &'a Value, job: &str) -> &'a Value {
    list(items)
        .iter()
        .find(|item| item["job"] == job)
        .unwrap_or_else(|| panic!("no {job} in {items}"))
}

/// A sentence of a command, as a page sets it.
fn words(sentence: &Value) -> String {
    sentence.as_str().unwrap().replace('`', "")
}

fn seconds(instant: &Value) -> f64 {
    instant.as_str().unwrap().parse::<Timestamp>().unwrap().as_millisecond() as f64 / 1000.0
}

#[test]
fn the_commands_the_pages_and_the_metrics_tell_one_night_alike() {
    let morning = troubled_night();
    a_killed_post_is_known_before_any_command(&morning);
    let digest = morning.sandbox.json("digest --since 'yesterday 18:00'");
    counts_agree_and_lead_to_their_runs(&morning, &digest);
    problems_agree_and_lead_to_their_causes(&morning, &digest);
    a_failure_that_never_started_has_no_other_runs_log(&morning, &digest);
    a_stretch_is_shared_among_its_days(&morning);
    what_is_owed_and_allowed_agrees(&morning, &digest);
    cost_agrees(&morning, &digest);

    // With a schedule that no longer explains the stretch, its slots are taken to be evenly spaced.
    let edited = morning.sandbox.read("offpeak.toml").replace("0 * * * *", "09:30");
    morning.sandbox.write("offpeak.toml", edited);
    a_stretch_is_shared_among_its_days(&morning);
}

fn a_killed_post_is_known_before_any_command(Morning { web, .. }: &Morning) {
    let metrics = web.page("/metrics");
    assert_eq!(metrics.gauge("cards_unknown{quota=\"site\",account=\"\"}"), 1.0);
    assert_eq!(web.page("/").figure("running").0, 0);
    web.page("/").section("posts").text().has("one of site may have been posted");
    web.page("/quotas")
        .has("1 card may or may not have been posted")
        .has("has an unknown card")
        .has(" bad\" aria-current=\"date\"");
    web.page("/card?quota=site&id=one").part("id=\"facts\"", "</dl>").text().has("unknown");
    web.page("/jobs").part("data-key=\"post\"", "</tr>").text().has("interrupted").lacks("running");
    assert_eq!(web.page("/timeline").figure("running").0, 0);
}

fn counts_agree_and_lead_to_their_runs(Morning { sandbox, web, .. }: &Morning, digest: &Value) {
    // `poll` from 19:00 to 07:00, `flaky` once, `deploy` and `paid`. `train` was stopped, which
    // is no failure, and the interrupted run is `post`.
    let expected = json!({"succeeded": 16, "failed": 1, "interrupted": 1, "missed": 74, "skipped": 1,
        "pending": 2, "running": 0, "deferred": 0, "timed_out": 1, "stopped": 1});
    assert_eq!(digest["counts"], expected);
    assert_eq!(sandbox.json("digest")["counts"], expected);
    let totals = "16 done, 1 failed, 1 timed out, 1 interrupted, 74 missed, 1 stopped, 1 skipped, 2 waiting;";
    let headline = sandbox.run("digest").expect(0).stdout.replace("\n  ", " ");
    assert!(headline.contains(totals), "{headline}");
    let (first, metrics, history) =
        (web.page("/"), web.page("/metrics"), sandbox.json("history --since 7d --limit 1000"));
    let job_of =
        |id: &i64| list(&history).iter().find(|run| run["id"] == *id).unwrap()["job"].clone();
    for (state, jobs) in [
        ("succeeded", json!(["paid", "deploy", "poll", "flaky", "poll"])),
        ("failed", json!(["deploy"])),
        ("timed_out", json!(["slow"])),
        ("interrupted", json!(["post"])),
        ("stopped", json!(["train"])),
        ("missed", json!(["report", "poll"])),
        ("skipped", json!(["deploy"])),
        ("pending", json!(["later"])),
        ("running", json!([])),
    ] {
        let ((shown, link), count) = (first.figure(state), expected[state].as_u64().unwrap());
        assert_eq!(shown, count, "{state}");
        assert_eq!(metrics.gauge(&format!("digest_slots{{state=\"{state}\"}}")), count as f64);
        let runs = web.get(&link).is(200).has(&format!("id=\"count\">{count}<"));
        let mut listed = Vec::from_iter(runs.runs().iter().map(job_of));
        listed.dedup();
        assert_eq!(Value::from(listed), jobs, "{state}");
    }
    let done =
        Vec::from_iter(list(&digest["done"]).iter().rev().map(|run| run["id"].as_i64().unwrap()));
    assert_eq!(web.get(&first.figure("succeeded").1).runs(), done);
    assert_eq!(of_job(&digest["done"], "flaky")["attempt"], 3);
    first.section("done").text().has("三件をレビューしました").has("poll 13 times");
    web.page("/job?name=train&only=trouble").has("No runs.");
}

fn problems_agree_and_lead_to_their_causes(Morning { sandbox, web, .. }: &Morning, digest: &Value) {
    let (first, status, metrics) = (web.page("/"), sandbox.json("status"), web.page("/metrics"));
    let rows = Vec::from_iter(first.body.split("<li class=\"problem\"").skip(1));
    let problems = list(&digest["problems"]);
    let kinds = Vec::from_iter(problems.iter().map(|it| json!([it["kind"], it["job"]])));
    let expected = json!([
        ["no_daemon", null],
        ["unknown_card", null],
        ["failed", "post"],
        ["failed", "slow"],
        ["failed", "deploy"],
        ["missed", "report"],
        ["missed", "poll"]
    ]);
    assert_eq!((Value::from(kinds), rows.len()), (expected, problems.len()));
    for (problem, row) in problems.iter().zip(rows) {
        let row = Answer { status: 200, head: String::new(), body: row.into() }.part("", "</li>");
        row.text().has(&words(&problem["message"])).has(&words(&problem["next_step"]));
        let Some(id) = problem["id"].as_i64() else { continue };
        let link = web.link(&format!("/runs/{id}"));
        assert!(row.links().contains(&link), "{}", row.body);
        let why = sandbox.json(&format!("why {} --run {id}", problem["job"]));
        web.get(&link).text().has(&words(&why["summary"]));
    }
    let attention = list(&status["attention"]);
    assert_eq!(attention.len(), 6);
    for concern in attention {
        first.section("attention").text().has(&words(&concern["message"]));
    }
    for level in ["error", "warning"] {
        let count = attention.iter().filter(|it| it["level"] == level).count();
        assert_eq!(metrics.gauge(&format!("attention{{level=\"{level}\"}}")), count as f64);
    }
    let jobs = web.page("/jobs");
    for job in list(&status["jobs"]) {
        let failing = metrics.gauge(&format!("job_failing{{job_name={}}}", job["job"]));
        assert_eq!(failing == 1.0, job["failing"] == true, "{job}");
        let row = jobs.part(&format!("data-key={}", job["job"]), "</tr>");
        assert_eq!(row.body.contains("#sign-failed"), job["failing"] == true, "{job}");
    }
    jobs.part("data-key=\"report\"", "</tr>").text().has("missed").has(" 23:30");
}

fn a_failure_that_never_started_has_no_other_runs_log(morning: &Morning, digest: &Value) {
    let Morning { sandbox, web, .. } = morning;
    let failure = of_job(&digest["problems"], "deploy");
    let (id, link) = (&failure["id"], web.link(&format!("/runs/{}", failure["id"])));
    assert_eq!(sandbox.json("why deploy")["outcome"], "skipped");
    assert!(!sandbox.run(&format!("logs deploy --run {id}")).stdout.contains("deployed-earlier"));
    let why = sandbox.json(&format!("why deploy --run {id}"));
    for page in [web.page("/job?name=deploy"), web.get(&link)] {
        page.lacks("deployed-earlier").section("why").text().has(&words(&why["summary"]));
    }
    let row = web.page("/jobs").part("data-key=\"deploy\"", "</tr>");
    assert!(row.links().contains(&link));
    row.has(&format!("datetime={}", failure["ended_at"]));

    let earlier = &of_job(&digest["done"], "deploy")["id"];
    let log =
        sandbox.run(&format!("logs deploy --run {earlier}")).prints("deployed-earlier").stdout;
    assert_eq!(web.page(&format!("/runs/{earlier}/log")).body, log);
}

fn a_stretch_is_shared_among_its_days(Morning { web, today, .. }: &Morning) {
    // Yesterday also has `report`.
    for (days_ago, missed) in [(5, 0), (4, 6), (3, 24), (2, 24), (1, 20), (0, 0)] {
        let (shown, link) =
            web.page(&format!("/?date={}", *today - days_ago.days())).figure("missed");
        assert_eq!(shown, missed, "{days_ago} days ago");
        web.get(&link).is(200).has(&format!("id=\"count\">{missed}<"));
    }
    let yesterday = web.page(&format!("/timeline?date={}", *today - 1.day()));
    assert_eq!(yesterday.figure("failed").0, 0, "flaky succeeded at its third attempt");
    let today = web.page("/timeline");
    for state in ["failed", "timed_out", "interrupted", "stopped"] {
        assert_eq!(today.figure(state).0, 1, "{state}");
    }
}

fn what_is_owed_and_allowed_agrees(Morning { sandbox, web, today }: &Morning, digest: &Value) {
    let (first, status, metrics) = (web.page("/"), sandbox.json("status"), web.page("/metrics"));
    assert_eq!(digest["waiting"], status["waiting"]);
    assert_eq!(metrics.gauge("job_waiting{job_name=\"later\"}"), 2.0);
    for run in list(&digest["waiting"]) {
        let why = words(&sandbox.json(&format!("why later --run {}", run["id"]))["summary"]);
        let row = first.section("owed").part(&format!("data-key=\"{}\"", run["id"]), "</li>");
        row.text().has(why.strip_prefix("later ").unwrap());
    }

    let plan = sandbox.json("plan");
    let at = &digest["waiting"][1]["due"];
    let planned = list(&plan["runs"]).iter().find(|run| run["job"] == "later" && run["due"] == *at);
    assert!((seconds(&planned.unwrap()["start"]) - seconds(at)).abs() < 1.0, "{plan}");
    let next = &of_job(&plan["runs"], "flaky")["start"];
    assert_eq!(&of_job(&status["jobs"], "flaky")["next_start"], next);
    assert_eq!(
        metrics.gauge("job_next_start_timestamp_seconds{job_name=\"flaky\"}"),
        seconds(next)
    );
    web.page("/jobs").part("data-key=\"flaky\"", "</tr>").has(&format!("datetime={next}"));

    let calls = list(&status["quotas"]).iter().find(|it| it["quota"] == "calls").unwrap();
    let held = format!("held until {}", &calls["held_until"].as_str().unwrap()[11..16]);
    assert_eq!(calls["used"], 8);
    assert_eq!(metrics.gauge("quota_used{quota=\"calls\",account=\"\"}"), 8.0);
    assert_eq!(metrics.gauge("quota_held{quota=\"calls\",account=\"\"}"), 1.0);
    first.section("allowances").text().has(&held).has("8 used today of 10 per day");
    let day = format!("/cards?quota=calls&date={today}");
    assert!(web.page("/quotas").has(&held).links().contains(&web.link(&day)));
    assert_eq!(web.page(&day).section("uses").body.matches("<tr data-key").count(), 8);
}

fn cost_agrees(Morning { web, today, .. }: &Morning, digest: &Value) {
    assert_eq!(
        (&digest["cost_usd"], web.page("/metrics").gauge("digest_cost_usd")),
        (&json!(1.25), 1.25)
    );
    let paid = of_job(&digest["done"], "paid")["id"].as_i64().unwrap();
    let (first, cost) = (web.page("/"), web.page("/cost"));
    let figure = first.part("data-key=\"cost\"", "</li>");
    for part in [figure, first.section("cost"), cost.section("by-day"), cost.section("by-job")] {
        let link = part.has("$1.25").links().remove(0);
        assert_eq!(web.get(&link).has("id=\"total\">$1.25<").runs(), [paid]);
    }
    web.page(&format!("/cost?date={}", *today - 1.day())).has("No cost in these days");
}

#[test]
fn a_long_list_is_paged_and_hides_nothing() {
    let sandbox = Sandbox::new();
    sandbox.run("run job-000 -- false").expect(1);
    let copies = "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 129)
        INSERT INTO runs (job, slot, local_slot, due, attempt, origin, slots, last_slot, not_before,
            paced, outcome, detail, notes, host, heard_at, started_at, ended_at)
        SELECT printf('job-%03d', n), slot, local_slot, due, 1, origin, 1, slot, slot, 0, outcome,
            detail, notes, host, heard_at, started_at, ended_at + n FROM numbers, runs WHERE id = 1";
    let store = rusqlite::Connection::open(sandbox.path("state/offpeak.db")).unwrap();
    store.execute(copies, []).unwrap();
    let web = Dashboard::start(&sandbox);
    let first = web.page("/").has("job-129").lacks("job-000");
    let all = first.section("attention").part("<p class=\"more\">", "</p>").has("All 130");
    web.get(&all.links()[0]).has("1–100 of 130");
    web.page("/digest?part=attention&page=2").has("101–130 of 130").has("job-000");
    assert_eq!(web.get(&first.figure("failed").1).has("1–100 of 130").runs().len(), 100);
    assert_eq!(web.page("/runs?state=failed&page=2").runs(), Vec::from_iter((1..=30).rev()));
}

#[test]
fn a_search_takes_several_words_and_long_names_keep_their_ends() {
    let sandbox = Sandbox::new();
    for city in ["tokyo", "osaka"] {
        sandbox.run(&format!("run sync-the-reports-to-the-drive-{city} -- true")).expect(0);
    }
    let web = Dashboard::start(&sandbox);
    // The second has the space of a Japanese keyboard.
    for path in ["/jobs?q=OSAKA+sync", "/timeline?q=sync%E3%80%80osaka"] {
        web.page(path).has("drive-osaka").lacks("drive-tokyo");
    }
    web.page("/timeline").has("<span>ve-tokyo</span>").has("<span>ve-osaka</span>");
}

#[test]
fn an_expired_card_is_on_the_quotas_and_on_its_day() {
    let sandbox = Sandbox::with_jobs("quotas.site.per_day = 1");
    sandbox.run("card add site --id old-news --date today --pin").expect(0);
    let earlier = "UPDATE cards SET state = 'expired'";
    rusqlite::Connection::open(sandbox.path("state/offpeak.db"))
        .unwrap()
        .execute(earlier, [])
        .unwrap();
    let date = sandbox.json("card list --state expired")[0]["date"].as_str().unwrap().to_owned();
    let web = Dashboard::start(&sandbox);
    let quotas = web.page(&format!("/quotas?date={date}")).has("has an expired card");
    quotas.section("expired").text().has("offpeak card requeue site --id old-news");
    web.page(&format!("/cards?quota=site&date={date}")).has("old-news").has("expired");
    web.page("/").has("/card?quota=site&amp;id=old-news");
    web.page("/metrics").has("offpeak_cards_expired{quota=\"site\",account=\"\"} 1");
}
