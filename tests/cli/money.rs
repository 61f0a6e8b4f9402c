//! Quotas of dollars, and `offpeak result`.

use offpeak::os::identity::{self, Signal};
use offpeak_test_server::Server;
use serde_json::{Value, json};

use crate::cards::{NOON, limited, set_rules};
use crate::daemon::{Daemon, await_lines};
use crate::processes::{Spawned, UNTIL_GO, history, outcomes, run};
use crate::quota::assert_skipped;
use crate::run::await_verdict;
use crate::sandbox::{Sandbox, eventually};

fn budget(rules: &str) -> Sandbox {
    limited(&format!("{rules}\nunit = 'usd'"))
}

fn budget_on(server: &Server, rules: &str) -> Sandbox {
    let sandbox = budget(rules);
    let file = format!("database = '{}'\n{}", server.url(), sandbox.read("offpeak.toml"));
    sandbox.write("offpeak.toml", file);
    sandbox
}

fn today(sandbox: &Sandbox) -> Value {
    sandbox.json("quota show q")[0]["days"][0].clone()
}

#[test]
fn a_result_is_stored_with_its_run_and_shown() {
    let sandbox = Sandbox::new();
    let script = "offpeak result --summary first --cost 9 --source https://a.example/1 && \
                  offpeak result --summary \"$(printf -- '- fixed 3\\n\\033[2J tests')\" && \
                  offpeak result --summary '' --cost 0.4200000000000001";
    let ran = sandbox.run(&run("j", script)).expect(0);
    assert_eq!((ran.stdout, ran.stderr), (String::new(), String::new()));
    let stored = history(&sandbox).remove(0);
    assert_eq!(stored["summary"], "- fixed 3\n\u{1b}[2J tests");
    assert_eq!(
        [&stored["cost_usd"], &stored["source"]],
        [&json!(0.42), &json!("https://a.example/1")]
    );
    assert_eq!(sandbox.json("why j")["run"], stored);
    sandbox.run("history").prints(r"$0.42; - fixed 3 \u{1b}[2J tests");
    sandbox.run("why j").prints("cost: $0.42").prints(r"summary: - fixed 3 \u{1b}[2J tests");

    let long = format!("offpeak result --summary {}", "長".repeat(3000));
    sandbox.run(&format!("run k --verify '{long}' -- true")).expect(0);
    let stored = history(&sandbox).remove(1);
    assert_eq!(stored["summary"], "長".repeat(1999) + "…");
    assert_eq!(stored["cost_usd"], Value::Null);
}

#[test]
fn only_a_running_job_has_a_result_to_report() {
    let sandbox = Sandbox::new();
    sandbox.run("result --cost 1").expect(2).says("from a job");
    for (flags, words) in
        [("", "required"), ("--cost -1", "not an amount"), ("--cost 1,5", "12.50")]
    {
        sandbox.run(&run("j", &format!("offpeak result {flags}"))).expect(2).says(words);
    }
    let of_run = |id| run("j", &format!("OFFPEAK_RUN_ID={id} offpeak result --cost 1"));
    sandbox.run(&of_run(99)).expect(2).says("does not have");
    let ended = "unset OFFPEAK_SLOT; OFFPEAK_RUN_ID=1 offpeak result --cost 1";
    sandbox.run(&run("j", ended)).expect(2).says("run 1 of j has ended");
    assert!(history(&sandbox).iter().all(|run| run["cost_usd"].is_null()));
}

#[test]
fn a_source_goes_to_the_card_and_its_row_in_a_ledger_counts_once() {
    let sandbox = limited("per_day = 5");
    sandbox.run("card add q --id a").expect(0);
    sandbox.run("run j --cards q -- offpeak result --source https://a.example/1").expect(0);
    let card = sandbox.json("card show q --id a");
    assert_eq!([&card["state"], &card["source"]], ["done", "https://a.example/1"]);
    assert_eq!(
        sandbox.json("quota record q --id 7 --source https://a.example/1")["existing"],
        true
    );
    assert_eq!(today(&sandbox)["used"], 1);
}

#[test]
fn three_dimes_fill_thirty_cents_exactly() {
    let sandbox = budget("per_day = 0.30");
    for _ in 0..4 {
        sandbox.run("run j --quota q=0.1 -- true").expect(0);
    }
    assert_eq!(outcomes(&sandbox), ["succeeded", "succeeded", "succeeded", "skipped"]);
    assert_skipped(&sandbox, "$0.30 spent or reserved of $0.30 per day");
    assert_eq!([&today(&sandbox)["used"], &today(&sandbox)["free"]], [0.3, 0.0]);
}

#[test]
fn a_reservation_is_settled_to_the_reported_cost() {
    let sandbox = limited("per_day = 100\nunit = 'usd'\n[quotas.calls]\nper_day = 100");
    for (script, dollars, calls) in [
        ("offpeak result --cost 0.25", 0.25, 1),
        ("true", 2.25, 2),
        ("offpeak result --cost 3; exit 1", 5.25, 3),
        ("offpeak result --cost 0", 5.25, 4),
        ("exit 75", 5.25, 4),
        ("offpeak result --cost 0.000001; exit 75", 5.250001, 4),
    ] {
        sandbox.run(&run("j --quota q=2 --quota calls", script));
        assert_eq!(today(&sandbox)["used"], dollars, "{script}");
        assert_eq!(crate::quota::used(&sandbox, "calls"), calls, "{script}");
    }
}

/// The runs that start stay open until all have met the gate.
fn race_for_a_budget(sandbox: &Sandbox) {
    let script = format!("echo >> began; offpeak result --cost 0.50; {UNTIL_GO}");
    let line = |n| run(&format!("j{n} --quota q=2.00"), &script);
    let mut runs: Vec<_> = (0..16).map(|n| sandbox.spawn(&line(n))).collect();
    eventually("each run has started or left", || {
        let left = runs.iter_mut().filter_map(|run| run.child().try_wait().unwrap()).count();
        left + sandbox.read("began").len() == 16
    });
    assert_eq!(sandbox.read("began").len(), 6);
    assert_eq!(today(sandbox)["used"], 12.0);
    sandbox.write("go", "");
    runs.into_iter().for_each(|run| drop(run.finish().expect(0)));
    assert_eq!([&today(sandbox)["used"], &today(sandbox)["free"]], [3.0, 9.5]);
}

#[test]
fn parallel_runs_never_reserve_more_than_the_limit() {
    race_for_a_budget(&budget("per_day = 12.50"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn parallel_runs_never_reserve_more_than_the_limit_on_postgres() {
    let server = Server::start();
    race_for_a_budget(&budget_on(&server, "per_day = 12.50"));
}

#[test]
fn queued_runs_keep_to_the_limit_and_are_settled_when_the_daemon_is_killed() {
    let sandbox = budget("per_day = 5");
    let script = format!("echo >> began; {UNTIL_GO}; offpeak result --cost 0.50");
    let line = run("j --overlap allow --quota q=2", &script).replacen("run", "queue add", 1);
    for _ in 0..8 {
        sandbox.run(&line).expect(0);
    }
    let daemon = Daemon::start(&sandbox);
    await_lines(&sandbox, "began", 2);
    await_verdict(&sandbox, "j", "pending/quota");
    assert_eq!(today(&sandbox)["used"], 4.0);
    drop(daemon);
    sandbox.write("go", "");
    eventually("both are settled", || today(&sandbox)["used"] == 1.0);

    // $3.50 is spent after seven, which leaves no room to reserve $2.00.
    let _daemon = Daemon::start(&sandbox);
    let succeeded = || outcomes(&sandbox).iter().filter(|it| *it == "succeeded").count();
    eventually("seven have succeeded", || succeeded() == 7);
    assert_eq!(today(&sandbox)["used"], 3.5);
    assert_eq!(outcomes(&sandbox).pop().unwrap(), "pending");
}

fn kill_in_mid_run(sandbox: &Sandbox) {
    for (name, report, while_running, at_the_end) in [
        ("less", "offpeak result --cost 0.75", 2.0, 0.75),
        ("more", "offpeak result --cost 3", 3.75, 3.75),
        ("silent", "true", 5.75, 5.75),
    ] {
        let script = format!("{report}; echo $$ > {name}; exec sleep 600");
        let mut supervisor = sandbox.spawn(&run(&format!("{name} --quota q=2"), &script));
        let job = Spawned::named_in(sandbox, name);
        supervisor.signal(Signal::KILL);
        supervisor.finish();
        assert_eq!(today(sandbox)["used"], while_running, "{name}");
        identity::signal(&job.0, Signal::KILL);
        job.await_end();
        assert_eq!(outcomes(sandbox).pop().unwrap(), "interrupted");
        assert_eq!(today(sandbox)["used"], at_the_end, "{name}");
    }
}

#[test]
fn settlement_survives_a_kill() {
    kill_in_mid_run(&budget("per_day = 10"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn settlement_survives_a_kill_on_postgres() {
    let server = Server::start();
    kill_in_mid_run(&budget_on(&server, "per_day = 10"));
}

#[test]
fn a_run_that_waits_for_money_starts_when_a_settlement_frees_it() {
    let sandbox = budget("rolling = { limit = 3, within = '1h' }");
    let script = format!("echo > began; {UNTIL_GO}; offpeak result --cost 1");
    let first = sandbox.spawn(&run("a --quota q=2", &script));
    eventually("the first has begun", || !sandbox.read("began").is_empty());
    let second = sandbox.spawn("run b --quota q=2 --queue-limit 2h -- echo ran");
    eventually("the second waits", || history(&sandbox).iter().any(|run| run["reason"] == "quota"));
    sandbox.run("why b").prints("$2.00 spent or reserved");
    sandbox.write("go", "");
    first.finish().expect(0);
    second.finish().expect(0).prints("ran");
}

#[test]
fn every_report_shows_money() {
    let sandbox = limited(
        "unit = 'usd'\nper_day = 12.50\nheadroom = 2.5\n\
         [jobs.review]\ncommand = 'true'\nschedule = '0 * * * *'\nquota = { q = 1.25 }\n\
         [jobs.huge]\ncommand = 'true'\nquota = { q = 11 }",
    );
    sandbox.run("run review").expect(0);
    sandbox.run("card add q --id a --cost 0.5").expect(0);
    let rules = "$10.00 per day ($2.50 kept back)";
    sandbox.run("quota show").prints(rules).prints("$1.25  $0.50   $8.25");
    sandbox.run("status").prints(rules).prints("$1.25");
    sandbox.run("card list").prints("cost $0.50");
    sandbox.run("plan").prints("$10.00 of $10.00 per day");
    let status = &sandbox.json("status")["quotas"][0];
    assert_eq!([&status["unit"], &status["free"]], [&json!("usd"), &json!(8.25)]);
    let limit = json!({"rule": "per_day", "limit": 12.5, "usable": 10.0, "peak": 10.0});
    assert_eq!(sandbox.json("plan")["quotas"][0]["limits"], json!([limit]));
    let warnings = sandbox.run("check --json").json()["warnings"].to_string();
    assert!(
        warnings.contains("allows $10.00 a day, but review is scheduled to use $30.00"),
        "{warnings}"
    );
    assert!(warnings.contains("it costs $11.00, and quota q allows $10.00"), "{warnings}");
}

#[test]
fn a_ledger_of_money_is_exported_and_imported_whole() {
    let sandbox = budget("per_day = 9000");
    sandbox.run("quota record q --id a --cost 0.012345").expect(0);
    sandbox.run("quota record q --id b --cost 5000").expect(0);
    sandbox.run("run j --quota q -- offpeak result --cost 0").expect(0);
    for format in ["csv", "jsonl"] {
        let exported = sandbox.run(&format!("quota export --format {format}")).expect(0).stdout;
        let other = budget("per_day = 9000");
        other.write("ledger", &exported);
        assert_eq!(other.json("quota import ledger")["added"], 3);
        assert_eq!(today(&other)["used"], 5000.012345);
    }
    let row = format!("id,date,cost\nc,{},\"$1,200.50\"\n", crate::cards::day(0));
    sandbox.write("sheet.csv", row);
    sandbox.run("quota import sheet.csv --quota q").expect(0);
    assert_eq!(today(&sandbox)["used"], 6200.512345);
}

#[test]
fn use_keeps_its_worth_when_the_unit_is_edited() {
    let sandbox = limited("per_day = 12");
    sandbox.run("quota record q --id a --cost 2").expect(0);
    set_rules(&sandbox, "per_day = 12\nunit = 'usd'");
    sandbox.run("quota record q --id b --cost 0.25").expect(0);
    assert_eq!(today(&sandbox)["used"], 2.25);
    set_rules(&sandbox, "per_day = 12");
    assert_eq!(today(&sandbox)["used"], 3);
}

#[test]
fn a_fraction_needs_the_unit() {
    let sandbox = limited("per_day = 5");
    for line in [
        "run j --quota q=1.5 -- true",
        "card add q --id a --cost 1.5",
        "quota record q --id a --cost 1.5",
    ] {
        sandbox.run(line).expect(2).says("unit = \"usd\"");
    }
    for (rules, words) in [
        ("per_day = 12.50", "unit = \"usd\""),
        ("per_day = 1\nunit = 'eur'", "count, usd"),
        ("per_day = -1\nunit = 'usd'", "not an amount"),
        ("min_gap = '1h'\nunit = 'usd'", "no limit"),
    ] {
        set_rules(&sandbox, rules);
        sandbox.run("quota show").expect(2).says(words);
    }
}

#[test]
fn a_quota_file_may_count_dollars_or_have_a_unit_of_its_own() {
    let sandbox = Sandbox::new();
    let rolling = json!([{"limit": 9, "within": "7d"}, {"limit": 2.5, "within": "5h"}]);
    let quotas =
        json!({"a": {"rolling": rolling, "unit": "USD"}, "b": {"per_day": 1, "unit": "posts"}});
    sandbox.write("limits.json", quotas.to_string());
    let shown = sandbox.json(&format!("quota show --quota-file limits.json --timezone {}", *NOON));
    assert_eq!(
        [&shown[0]["rules"], &shown[1]["rules"]],
        ["$2.50 in any 5h, $9.00 in any 7d", "1 per day"]
    );
}
