//! A run's page, and its log.

use super::Dashboard;
use crate::daemon::Daemon;
use crate::processes::{outcomes, run, shell};
use crate::sandbox::{Sandbox, eventually};

#[test]
fn a_run_that_never_started_shows_its_cause_and_not_an_older_log() {
    let job = |only_if| format!("[jobs.post]\ncommand = 'echo all went well'\nonly_if = {only_if}");
    let sandbox = Sandbox::with_jobs(&job("'true'"));
    sandbox.run("run post").expect(0);
    sandbox.write("offpeak.toml", job("['./no-such-check']"));
    sandbox.run("run post");
    sandbox.write("offpeak.toml", job("'echo nothing is new; exit 1'"));
    sandbox.run("run post");
    assert_eq!(outcomes(&sandbox), ["succeeded", "failed", "skipped"]);

    let web = Dashboard::start(&sandbox);
    web.page("/runs/2").has("no-such-check").lacks("all went well").lacks("It printed nothing");
    web.page("/runs/3").has("nothing is new").has("The job itself has not run");
    sandbox.run("pause post").expect(0);
    sandbox.run("run post");
    web.page("/runs/4").has("It never started, so it has no log: skipped").lacks("nothing is new");
}

#[test]
fn a_deleted_log_is_not_taken_for_an_empty_one() {
    let sandbox = Sandbox::new();
    sandbox.run("run loud -- echo words").expect(0);
    sandbox.run("run quiet -- true").expect(0);
    shell(&sandbox, "rm -r state/logs").expect(0);
    let web = Dashboard::start(&sandbox);
    web.page("/runs/1").has("Its log has been deleted").lacks("printed nothing");
    web.ask("/runs/1/log").is(410);
    sandbox.run("logs loud").expect(0).says("has been deleted");
    web.page("/runs/2").has("It printed nothing");
}

#[test]
fn a_log_keeps_its_colours_and_its_lines_and_stays_text() {
    let sandbox = Sandbox::new();
    sandbox.write("out", "\x1b[31m<b>bad\x1b[0m\r\x1b[K\n1%\r9%\rall\n|\x08/\x08ok\n");
    sandbox.run("run j -- cat out").expect(0);
    let web = Dashboard::start(&sandbox);
    web.page("/runs/1").has("<span class=\"red\">&lt;b&gt;bad</span>").lacks("9%");
    assert_eq!(web.page("/runs/1/log").body, "<b>bad\nall\nok\n");
    web.page("/runs/1?q=%3Cb%3E").has("<mark>&lt;b&gt;</mark>").lacks("<b>");
    web.ask("/runs/1?line=%3Cb%3E").is(400).lacks("<b>");
}

#[test]
fn a_long_log_shows_its_end_and_all_of_it_can_be_searched_and_read() {
    let sandbox = Sandbox::new();
    sandbox.write("wide", format!("{}needle{}\n", "記".repeat(100_000), "x".repeat(100_000)));
    sandbox.run(&run("loud", "echo Opening words; seq 20000; cat wide; echo closing")).expect(0);
    let web = Dashboard::start(&sandbox);
    let end = web.page("/runs/1").has("closing").has("of 20,003").lacks("Opening").lacks("needle");
    assert!(end.body.len() < 100_000, "{}", end.body.len());

    let found = web.page("/runs/1?q=words+%EF%BD%8Fpening").has("Found in 1 of").lacks("closing");
    let link = found.links().into_iter().find(|link| link.contains("line=1&")).unwrap();
    web.get(&link).has("<mark>Opening</mark>").has(">999\n").has("Later").lacks("Earlier");
    web.page("/runs/1?q=needle").has("記<mark>needle</mark>x").has("more bytes]");
    web.page("/runs/1?q=99").has("Later matches").lacks("Earlier matches");
    web.page("/runs/1?q=99&page=9")
        .has("data-key=\"20000\"")
        .has("Earlier matches")
        .lacks("Later matches");
    web.page("/runs/1?q=absent").has("Found in 0 of");
    web.page("/runs/1?line=0").has("Opening");
    web.page("/runs/1?line=99999999").has("closing");
    web.page("/runs/1/log").has("Opening words\n1\n2\n").has("needle");
}

#[test]
fn a_run_shows_what_it_waits_for_its_result_and_its_other_attempts() {
    let sandbox = Sandbox::with_jobs(
        r#"
        pools.ai.size = 1
        jobs.hog = { pool = "ai", command = "while [ -e offpeak.toml ]; do sleep 0.1; done" }
        jobs.next = { pool = "ai", command = "true" }
        [jobs.write]
        command = "offpeak result --summary 'Wrote <b>two</b>' --cost 0.42; [ -e mended ]"
        "#,
    );
    sandbox.run("run write").expect(1);
    sandbox.write("mended", "");
    sandbox.run("retry write").expect(0);
    let web = Dashboard::start(&sandbox);
    let first = web.page("/runs/1").has("Wrote &lt;b&gt;two").has("$0.42").has("Attempts at");
    assert!(first.links().contains(&web.link("/runs/2")));

    let _hog = sandbox.spawn("run hog");
    eventually("the seat is taken", || outcomes(&sandbox).contains(&"running".into()));
    let _daemon = Daemon::start(&sandbox);
    sandbox.run("queue add next").expect(0);
    let waits = || sandbox.json("queue list")[0].clone();
    eventually("it waits for the seat", || waits()["reason"] == "pool");
    web.page("/runs/4").has("a seat in").has("It has not started yet");
}

#[test]
fn a_backtick_stays_in_a_summary_and_in_a_command_that_is_to_be_copied() {
    let sandbox = Sandbox::with_jobs(
        r#"jobs."it's `j`".command = "offpeak result --summary 'ran `make`'; exit 1""#,
    );
    sandbox.run("run \"it's \\`j\\`\"").expect(1);
    let page = Dashboard::start(&sandbox).page("/runs/1");
    page.has("summary: ran `make`").has(
        "<code>offpeak retry &quot;it's &quot;'`j`' <span class=\"flag\">--run</span> 1</code>",
    );
}
