//! `offpeak digest`.

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

fn fields(list: &Value, name: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[name].clone()).collect()
}

/// Checks the text of a pipe, and gives it.
fn one_screen(sandbox: &Sandbox) -> String {
    let text = sandbox.run("digest").expect(0).stdout;
    assert!(text.lines().count() < 40, "{text}");
    assert!(text.lines().all(|line| offpeak::base::output::table::width(line) <= 80), "{text}");
    text
}

#[test]
fn a_slot_counts_by_its_last_attempt_and_costs_all_of_them() {
    let sandbox = Sandbox::with_jobs(
        r#"[jobs.flaky]
        command = 'offpeak result --cost 0.25 --summary "try $OFFPEAK_ATTEMPT"; [ $OFFPEAK_ATTEMPT = 2 ]'
        retries = 1
        retry_delay = "0s"
        [jobs.broken]
        command = "test -e mended""#,
    );
    sandbox.run("run flaky").expect(0);
    sandbox.run("run broken").expect(1);
    let digest = sandbox.json("digest");
    assert_eq!(
        (&digest["counts"]["succeeded"], &digest["counts"]["failed"]),
        (&json!(1), &json!(1))
    );
    assert_eq!(digest["cost_usd"], 0.5);
    assert_eq!(fields(&digest["done"], "summary"), json!(["try 2"]));
    assert_eq!(fields(&digest["problems"], "id"), json!([3]));
    let attention = &sandbox.json("status")["attention"];
    assert_eq!(fields(&digest["problems"], "message"), fields(attention, "message"));
    let text =
        sandbox.run("digest").prints(": 1 done, 1 failed; cost $0.50\n\nNEEDS ATTENTION\n! broken");
    text.prints("then `offpeak retry broken --run 3`").prints(", $0.50: try 2\n");

    sandbox.write("mended", "");
    sandbox.run("retry broken --run 3").expect(0);
    let digest = sandbox.json("digest");
    assert_eq!((&digest["counts"]["failed"], &digest["problems"]), (&json!(0), &json!([])));
    assert_eq!(sandbox.json("digest --since now")["counts"]["succeeded"], 0);
}

#[test]
fn it_shows_what_was_trimmed_mended_posted_and_is_still_owed() {
    let sandbox = Sandbox::with_jobs(
        r#"defaults.command = "true"
        quotas = { calls.rolling = { limit = 1, within = "1d" }, site.per_day = 5 }
        jobs.greedy.quota = "calls"
        jobs.mended = {}
        jobs.post = { cards = "site", command = "offpeak result --source https://example.com/1" }"#,
    );
    for line in ["run greedy", "run greedy", "run greedy", "card add site --id one", "run post"] {
        sandbox.run(line).expect(0);
    }
    sandbox.run("run mended -- false").expect(1);
    sandbox.run("run mended").expect(0);
    sandbox.run("queue add mended --at 'in 3h'").expect(0);
    let digest = sandbox.json("digest");
    let problems = &digest["problems"];
    assert_eq!(fields(problems, "kind"), json!(["no_daemon", "failed", "trimmed"]));
    assert_eq!(fields(problems, "attention"), json!([true, false, false]));
    assert_eq!(fields(problems, "count"), json!([0, 1, 2]));
    assert_eq!(fields(problems, "job"), json!([null, "mended", "greedy"]));
    assert_eq!(fields(&digest["waiting"], "reason"), json!(["at"]));
    assert_eq!(digest["cards"], sandbox.json("card list site --state done"));
    let text = one_screen(&sandbox);
    for words in ["it has succeeded since", "(2 slots)", ": https://example.com/1", "- calls: "] {
        assert!(text.contains(words), "no {words:?} in {text}");
    }
}

#[test]
fn a_night_of_forty_jobs_fits_one_screen_and_a_summary_stays_text() {
    let names = Vec::from_iter((0..40).map(|number| format!("記事-{number:02}")));
    let jobs: String = names.iter().map(|name| format!("[jobs.'{name}']\n")).collect();
    let command = r#"offpeak result --summary "$(cat summary)"; [ $((OFFPEAK_RUN_ID % 10)) != 0 ]"#;
    let sandbox = Sandbox::with_jobs(&format!("defaults.command = '{command}'\n{jobs}"));
    sandbox
        .write("summary", format!("\u{1b}[2J\n\nNEEDS ATTENTION\n{}end", "長い要約 ".repeat(90)));
    names.iter().for_each(|name| drop(sandbox.run(&format!("run {name}"))));
    let text = one_screen(&sandbox);
    assert!(names.iter().all(|name| text.contains(name)), "{text}");
    assert_eq!(text.matches("`offpeak retry ").count(), 4, "{text}");
    assert_eq!(text.matches("\nNEEDS ATTENTION").count(), 1, "{text}");
    assert!(text.contains(r"\u{1b}[2J NEEDS ATTENTION 長い要約"), "{text}");
    assert_eq!(sandbox.run("digest --all").stdout.matches("end\n").count(), 36);
}

#[test]
fn it_needs_no_store_and_refuses_a_time_to_come() {
    let sandbox = Sandbox::new();
    sandbox.run("digest").expect(0).prints(": no runs\n");
    assert!(!sandbox.path("state").exists());
    sandbox.run("digest --since tomorrow").expect(2).says("is in the future");
    sandbox.run("digest --since soon").expect(2);
}
