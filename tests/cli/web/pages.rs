//! What the pages say.

use std::collections::BTreeSet;

use jiff::ToSpan;

use super::{Dashboard, night};
use crate::sandbox::{Sandbox, eventually};

#[test]
fn the_night_shows_the_sleep_its_catch_ups_the_pool_and_the_plan() {
    let night = night::play();
    let web = Dashboard::start(&night.sandbox);
    web.page(&format!("/?view=night&date={}", night.today))
        .has("01:25 to 06:50")
        .has("due 03:10, caught up 06:5")
        .has("due 05:40; missed")
        .has("due 22:20, started 2")
        .has("peak 2 of 2")
        .has("planned for </span>11:05")
        .has("記事の下書き");
    web.page(&format!("/?date={}", night.today.yesterday().unwrap())).lacks("asleep for");
    web.page(&format!("/?date={}", night.today.tomorrow().unwrap()))
        .has("planned for </span>03:10")
        .has("due 03:10, starts 03:10");
    web.page(&format!("/?date={}", night.today - 2.days())).has("class=\"frozen\"");
    web.page("/?date=2001-01-01").has("A quiet day");
    web.page("/?q=%EF%BC%A2ACKUP").has("data-key=\"backup-photos\"").lacks("title=\"blog-verify\"");

    web.page("/job?name=backup-photos").has("the machine was asleep from").has("catch-up");
    web.page("/job?name=blog-verify&only=trouble").has("exited 1");
    web.page("/job?name=triage-inbox").has("Older").lacks("Newer");
    web.page("/job?name=triage-inbox&page=2").has("Newer");
    web.page("/quotas").has("1 per day").has("posts/launchd入門.md").lacks("posts/rust-timers.md");
}

#[test]
fn every_link_works_and_no_page_turns_text_into_markup_or_shows_a_secret() {
    let sandbox = Sandbox::with_jobs(
        r#"
        [quotas.'<u>q']
        per_day = 1
        [pools.'<u>p']
        size = 1
        [jobs.'../<u>"a" & 記事?#']
        command = "echo '<u>log' # hush-command"
        pool = '<u>p'
        env = { KEY = "hush-variable" }
        [jobs.pinged]
        command = "true"
        schedule = "09:00"
        needs = "http://user:hush-password@127.0.0.1:9/"
        ping = "http://127.0.0.1:9/hush-ping"
        "#,
    );
    sandbox.run(r#"run '../<u>"a" & 記事?#'"#).expect(0);
    for id in ["<u>one", "<u>two"] {
        sandbox.run(&format!(r#"card add '<u>q' --id '{id}' --data '"<u>data"'"#)).expect(0);
    }
    sandbox.run("run poster --cards '<u>q' -- false").expect(1);
    sandbox.run("pause pinged --note '<u>note'").expect(0);
    sandbox.run("run paid -- offpeak result --cost 1 --summary '<u>summary'").expect(0);
    let web = Dashboard::with(&sandbox, "--listen 127.0.0.1:0 --allow-actions");

    let (mut waiting, mut seen, mut all) = (vec![web.link("/")], BTreeSet::new(), String::new());
    while let Some(link) = waiting.pop() {
        let answer = web.get(&link).is(200).lacks("hush");
        if answer.head.contains("text/html") {
            // The days go on for ever.
            let links = answer.links().into_iter().filter(|_| !link.contains("date="));
            waiting.extend(links.filter(|link| seen.insert(link.clone())));
            all += &answer.lacks("<u>").body;
        }
    }
    for text in ["log", "data", "note", "one", "two", "p", "q", "summary"] {
        assert!(all.contains(&format!("&lt;u&gt;{text}")), "{text} is shown nowhere");
    }
    web.page("/quotas").has("1 card may or may not have been posted").has("offpeak card requeue");
    web.page("/?q=%22%3E%3Cu%3E").lacks("<u>");
    web.ask("/?date=%3Cu%3E").is(400).lacks("<u>");
}

#[test]
fn a_bad_address_gets_a_page_that_says_so() {
    let sandbox = Sandbox::new();
    let web = Dashboard::start(&sandbox);
    for path in [
        "/?date=2026-02-30",
        "/?date=9999-12-31",
        "/jobs?page=0",
        "/job",
        "/job?name=%00",
        "/?since=soon",
        "/?since=tomorrow",
        "/runs?state=fine",
        "/card",
    ] {
        web.ask(path).is(400).has("Bad address");
    }
    for path in [
        "/job?name=nobody",
        "/runs/1",
        "/runs/1/log",
        "/runs/x/log",
        "/../state",
        "/card?quota=q&id=a",
    ] {
        web.ask(path).is(404).has("Not found");
    }
    for path in ["/?page=65535", "/quotas?date=2999-12-31&page=9", "/?date=1970-01-01&view=night"] {
        web.page(path);
    }
}

#[test]
fn it_follows_a_store_that_appears_and_a_jobs_file_that_breaks_and_is_mended() {
    let job = |name| format!("[jobs.{name}]\ncommand = 'true'\nschedule = '09:00'\n");
    let sandbox = Sandbox::with_jobs(&job("first"));
    let web = Dashboard::start(&sandbox);
    web.page("/jobs").has("first").has("never run");
    sandbox.run("run first").expect(0);
    web.page("/jobs").has("succeeded").lacks("never run");

    sandbox.write("offpeak.toml", job("first") + "shedule = 1");
    for web in [&web, &Dashboard::start(&sandbox)] {
        web.page("/").has("the jobs file cannot be used").has("shedule");
        web.page("/jobs").has("succeeded");
        web.page("/metrics").has("offpeak_jobs_file_ok 0");
    }
    sandbox.write("offpeak.toml", job("second"));
    web.page("/jobs").has("second").lacks("cannot be used");

    let _daemon = sandbox.spawn("daemon");
    eventually("the daemon shows", || web.page("/").body.contains("Daemon running"));
}

#[test]
fn a_store_that_cannot_be_read_is_not_shown_as_empty() {
    let sandbox = Sandbox::new();
    sandbox.write("state/offpeak.db", "not a database, but long enough to have a header".repeat(9));
    let web = Dashboard::start(&sandbox);
    web.ask("/").is(503).has("offpeak.db").lacks("No jobs yet");
    web.ask("/metrics").is(503);
}

#[test]
fn a_crowded_day_is_paged_says_what_it_leaves_out_and_puts_trouble_first() {
    let sandbox = Sandbox::new();
    sandbox.run("run job-000 -- true").expect(0);
    let store = rusqlite::Connection::open(sandbox.path("state/offpeak.db")).unwrap();
    // 200 jobs, each once a minute for 150 minutes on 2020-09-13.
    let fill = "WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < 29999),
        slots AS (SELECT n, (1600000000 + n / 200 * 60) * 1000000 AS at FROM numbers)
        INSERT INTO runs (job, slot, local_slot, due, attempt, origin, slots, last_slot, not_before,
            paced, outcome, detail, notes, host, heard_at, started_at, ended_at)
        SELECT printf('job-%03d', n % 200), at, '2020-09-13T12:00', at, 1, 'schedule', 1, at, at, 0,
            iif(n = 29999, 'failed', 'succeeded'), '', '[]', 'here', at, at, at + 1 FROM slots";
    store.execute(fill, []).unwrap();
    // A writer in the middle of a transaction does not hold up a page.
    store.execute_batch("BEGIN IMMEDIATE; DELETE FROM runs").unwrap();

    let web = Dashboard::start(&sandbox);
    let first = web.page("/?date=2020-09-13").has("1–40 of 200").has("cover only").has("150 runs");
    assert!(
        first.body.find("title=\"job-199\"").unwrap()
            < first.body.find("title=\"job-000\"").unwrap()
    );
    web.page("/?date=2020-09-13&page=5").has("161–200 of 200").has("title=\"job-198\"");
    web.page("/jobs?page=2").has("101–200 of 200");
}
