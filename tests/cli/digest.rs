//! `offpeak digest`.

use offpeak_playback::Act;
use serde_json::{Value, json};

use crate::daemon::Daemon;
use crate::owed::{Noon, succeeds};
use crate::sandbox::{Sandbox, eventually};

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

/// What `offpeak digest` prints on a terminal of this size.
fn on_a_terminal(sandbox: &Sandbox, ws_col: u16, ws_row: u16) -> String {
    use rustix::fs::{Mode, OFlags, open};
    use rustix::pty::{grantpt, ptsname, unlockpt};
    use rustix::termios::{Winsize, tcsetwinsize};

    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let mut screen = std::fs::File::from(open("/dev/ptmx", flags, Mode::empty()).unwrap());
    grantpt(&screen).and_then(|()| unlockpt(&screen)).unwrap();
    let tty = open(ptsname(&screen, Vec::new()).unwrap(), flags, Mode::empty()).unwrap();
    tcsetwinsize(&tty, Winsize { ws_col, ws_row, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
    let mut digest = sandbox.command("digest").env("NO_COLOR", "1").stdout(tty).spawn().unwrap();
    let mut printed = Vec::new();
    // On Linux the end is an error.
    let _ = std::io::Read::read_to_end(&mut screen, &mut printed);
    assert!(digest.wait().unwrap().success());
    String::from_utf8(printed).unwrap()
}

#[test]
fn problems_get_their_lines_before_successes_on_any_screen_and_a_link_is_whole() {
    let link = "https://example.com/my_name/items/c686397e4a0f4f11683d";
    let jobs: String =
        (0..38).map(|number| format!("jobs.'記事の下書き{number}' = {{}}\n")).collect();
    let sandbox = Sandbox::with_jobs(&format!(
        "defaults.command = '[ $OFFPEAK_RUN_ID -gt 5 ]'\nquotas.site.per_day = 5\njobs.idle = {{}}
        jobs.post = {{ cards = 'site', command = 'offpeak result --source {link}' }}\n{jobs}"
    ));
    (0..38).for_each(|number| drop(sandbox.run(&format!("run 記事の下書き{number}"))));
    for line in ["card add site --id one", "run post", "pause idle"] {
        sandbox.run(line).expect(0);
    }
    assert!(one_screen(&sandbox).contains(link));
    for (columns, rows) in [(80, 24), (50, 40), (200, 60)] {
        let text = on_a_terminal(&sandbox, columns, rows);
        let widths = text.lines().map(offpeak::base::output::table::width);
        let height: usize = widths.map(|it| it.div_ceil(columns.into()).max(1)).sum();
        assert!(height < rows.into(), "{text}");
        assert_eq!(text.matches("`offpeak retry ").count(), 5, "{text}");
        assert!(["DONE", "POSTS", "PAUSED"].iter().all(|title| text.contains(title)), "{text}");
    }
}

#[test]
fn it_needs_no_store_and_refuses_a_time_to_come() {
    let sandbox = Sandbox::new();
    sandbox.run("digest").expect(0).prints(": no runs\n");
    assert!(!sandbox.path("state").exists());
    sandbox.run("digest --since tomorrow").expect(2).says("is in the future");
    sandbox.run("digest --since soon").expect(2);
}

#[test]
fn cancelling_a_retry_leaves_the_loss_on_the_list() {
    let noon = Noon::new(
        "jobs.queued.command = 'false'\njobs.daily = { command = 'true', schedule = '11:30', catch_up = false }",
    );
    noon.play_past(0, succeeds);
    let daemon = Daemon::start(&noon);
    noon.run("queue add queued").expect(0);
    let lost = || {
        let mut jobs = fields(&noon.json("digest")["problems"], "job").as_array().unwrap().clone();
        jobs.retain(Value::is_string);
        jobs.sort_by_key(Value::to_string);
        jobs
    };
    eventually("both are lost", || lost() == ["daily", "queued"]);
    daemon.stop();
    for job in ["daily", "queued"] {
        noon.run(&format!("retry {job} --queue")).expect(0);
    }
    noon.run("status").prints("2 queued runs");
    noon.run("queue cancel --all").expect(0);
    assert_eq!(lost(), ["daily", "queued"]);
    noon.run("digest").prints("daily missed 11:30");
    let attention = fields(&noon.json("status")["attention"], "job");
    assert!(attention.as_array().unwrap().contains(&json!("queued")), "{attention}");
}

#[test]
fn a_failure_whose_retry_never_starts_is_one_problem_and_is_named() {
    let sandbox = Sandbox::with_jobs(
        r#"[jobs.j]
        command = "test -e mended || { touch tried; false; }"
        only_if = "test -e mended || test ! -e tried"
        retries = 1
        retry_delay = "0s""#,
    );
    sandbox.run("run j").expect(1);
    assert_eq!(fields(&sandbox.json("digest")["problems"], "id"), json!([1]));

    sandbox.write("mended", "");
    sandbox.run("run j").expect(0);
    let message = sandbox.json("digest")["problems"][0]["message"].to_string();
    assert!(message.contains("it exited 1; its retry was skipped"), "{message}");
}

#[test]
fn the_retry_that_is_named_is_one_that_will_do_the_work() {
    let noon = Noon::new(
        "defaults = { command = 'true', schedule = '10:00' }\njobs.daily.once_per = 'day'",
    );
    noon.play_past(1, |_| Act::exits(1, std::time::Duration::ZERO));
    noon.run("retry daily").expect(0);
    let step = || noon.json("digest --since 3d")["problems"].to_string();
    assert!(step().contains("`offpeak retry daily --run 1`"), "{}", step());
    noon.run("pause daily").expect(0);
    assert!(step().contains("`offpeak retry daily --run 1 --queue`"), "{}", step());
}

fn jobs_with_problems(sandbox: &Sandbox, report: &str, list: &str) -> Vec<Value> {
    let mut problems = sandbox.json(report)[list].as_array().unwrap().clone();
    problems.retain(|it| it["job"].is_string());
    problems
}

#[test]
fn taking_back_a_retry_leaves_a_success_done_and_a_failure_named() {
    let sandbox = Sandbox::with_jobs("jobs = { ok.command = 'true', bad.command = 'false' }");
    let daemon = Daemon::start(&sandbox);
    for line in ["queue add ok", "queue wait 1", "queue add bad"] {
        sandbox.run(line).expect(0);
    }
    sandbox.run("queue wait 2").expect(1);
    daemon.stop();
    for taking_back in
        [["queue cancel --job ok", "queue cancel --job bad"], ["stop ok", "stop bad"]]
    {
        let forced = sandbox.json("retry ok --run 1 --force --queue")["id"].clone();
        sandbox.run("retry bad --queue").expect(0);
        taking_back.iter().for_each(|line| drop(sandbox.run(line).expect(0)));
        for (report, list) in [("status", "attention"), ("digest", "problems")] {
            let problems = jobs_with_problems(&sandbox, report, list);
            assert_eq!(problems.len(), 1, "{problems:?}");
            let message = problems[0]["message"].as_str().unwrap();
            assert!(message.contains("run 2 of bad") && message.contains("exited 1"), "{message}");
        }
        let counts = &sandbox.json("digest")["counts"];
        assert_eq!([&counts["succeeded"], &counts["failed"], &counts["skipped"]], [1, 1, 0]);
        sandbox.run(&format!("retry ok --run {forced}")).expect(2).says("succeeded in run 1");
    }
    sandbox.run("ack bad").expect(0);
    assert!(jobs_with_problems(&sandbox, "status", "attention").is_empty());
}

#[test]
fn a_card_whose_retry_is_cancelled_is_one_problem() {
    let sandbox = Sandbox::with_jobs(
        "quotas.q.per_day = 1\njobs.post = { command = 'false', verify = 'exit 75', cards = 'q' }",
    );
    sandbox.run("card add q --id a").expect(0);
    sandbox.run("run post").expect(1);
    for line in ["retry post --queue", "queue cancel --all"] {
        sandbox.run(line).expect(0);
    }
    assert_eq!(jobs_with_problems(&sandbox, "digest", "problems").len(), 1);
    sandbox.run("card done q --id a --force").expect(0);
    let digest = sandbox.json("digest").to_string();
    assert!(!digest.contains("offpeak retry"), "{digest}");
}
