//! The Tomorrow and Queue pages.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{Answer, Dashboard};
use crate::owed::Noon;

/// Each kind of run that a plan knows of, for tomorrow.
fn busy_tomorrow() -> Noon {
    let noon = Noon::new(
        r#"defaults.command = "true"
        quotas = { claude-runs.per_day = 2, posts.per_day = 5 }
        pools.ai.size = 1
        [jobs]
        backup = { schedule = "03:00", takes = "40m" }
        holiday = { schedule = "04:00" }
        quiet = { schedule = "01:00", quiet_hours = "00:30-06:00", takes = "20m" }
        "記事の下書き" = { schedule = "07:00", takes = "90m", pool = "ai" }
        translate = { schedule = "07:30", takes = "1h", pool = "ai" }
        images = { after = "記事の下書き", takes = "30m" }
        triage = { schedule = "0 9-15/2 * * *", takes = "45m", quota = "claude-runs" }
        window = { schedule = "22:00-06:00" }
        coder = { takes = "2h" }
        publish = { quota = "posts", takes = "10m" }"#,
    );
    for line in [
        "pause holiday --note 'until the site is back'",
        "quota hold posts --until 'tomorrow 10:00'",
        "queue add coder --at 'tomorrow 18:00' --input 'Fix the <u>flaky test in the importer'",
        "queue add publish",
        "queue add publish",
        "queue add holiday",
    ] {
        noon.run(line).expect(0);
    }
    noon
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    text.split_once(start).unwrap().1.split_once(end).unwrap().0
}

/// The job, the link and the label of each mark.
fn marks(page: &Answer) -> Vec<[&str; 3]> {
    let lanes = page.body.split("<li class=\"lane\" data-key=\"").skip(1);
    let marks = lanes.flat_map(|lane| {
        let job = lane.split_once('"').unwrap().0;
        let marks = lane.split("<a class=\"mark").skip(1);
        marks.map(move |it| [job, between(it, "href=\"", "token"), between(it, "label=\"", "\"")])
    });
    marks.collect()
}

#[test]
fn tomorrow_draws_what_plan_gives() {
    let noon = busy_tomorrow();
    let (tomorrow, plan) = (noon.date(1).to_string(), noon.json("plan --days 2"));
    let mut expected = BTreeSet::new();
    for run in plan["runs"].as_array().unwrap() {
        let time = |field: &str| run[field].as_str().filter(|it| it.starts_with(&tomorrow));
        if time("due").or(time("start")).is_some() || run["outcome"] == "pending" {
            let start = run["start"].as_str().map(|start| start[11..16].to_owned());
            expected.insert((
                run["job"].as_str().unwrap(),
                start,
                time("due").map(|it| &it[11..16]).filter(|due| *due != "00:00"),
            ));
        }
    }
    let page = Dashboard::start(&noon).page(&format!("/timeline?date={tomorrow}"));
    let marks = marks(&page);
    let drawn = marks.iter().map(|[job, _, label]| {
        let start = label.split_once("starts ").map(|(_, rest)| rest[..5].to_owned());
        // What is owed from today is due as the day begins.
        (*job, start, Some(&label[4..9]).filter(|due| *due != "00:00"))
    });
    assert_eq!(BTreeSet::from_iter(drawn), expected);
    for mark in [
        ["quiet", "/job?name=quiet&amp;", "due 01:00, starts 06:00; 5h late: quiet hours"],
        ["translate", "/job?name=translate&amp;", "due 07:30, starts 08:30; 1h late: pool ai"],
        ["images", "/job?name=images&amp;", "due 08:30, starts 08:30; after 記事の下書き"],
        ["coder", "/runs/1?", "due 18:00, starts 18:00; queued"],
        ["publish", "/runs/2?", "due 00:00, starts 10:00; 10h late: quota"],
        ["holiday", "/runs/4?", "due 00:00; waits for the pause to end"],
    ] {
        assert!(marks.contains(&mark), "no {mark:?} in {marks:#?}");
    }
    page.has("due 04:00; skipped: paused since").has("2 runs due 13:00 to 15:00; skipped");
}

#[test]
fn today_outlines_no_slot_of_a_paused_job() {
    let noon = Noon::new("jobs.evening = { schedule = '20:00', command = 'true' }");
    let (web, today) = (Dashboard::start(&noon), format!("/timeline?date={}", noon.date(0)));
    web.page(&today).has("planned for </span>20:00");
    noon.run("pause evening").expect(0);
    web.page(&today).lacks("planned for");
}

#[test]
fn the_queue_page_has_every_run_of_queue_list_in_order_with_its_reason() {
    let noon = busy_tomorrow();
    (0..100).for_each(|_| drop(noon.run("queue add publish").expect(0)));
    let web = Dashboard::start(&noon);
    let first =
        web.page("/queue").has("104 waiting").has("1–100 of 104").has("No daemon is running");
    let second = web.page("/queue?page=2").has("Fix the &lt;u&gt;flaky test").lacks("<u>");
    let rows = [&first, &second].map(|page| page.body.split("<tr data-key=\"").skip(1));
    let (rows, listed) = (Vec::from_iter(rows.into_iter().flatten()), noon.json("queue list"));
    assert_eq!(rows.len(), 104);
    for (row, run) in rows.iter().zip(listed.as_array().unwrap()) {
        assert!(row.starts_with(&format!("{}\"", run["id"])), "{row}");
        let detail = run["detail"].as_str().unwrap();
        assert!(detail.starts_with("waits") && row.contains(detail), "no {detail:?} in {row}");
    }
    let can_start = between(between(rows[0], "can start", "</td>"), "datetime=\"", "\"");
    assert!(can_start.starts_with(&format!("{}T10:00", noon.date(1))));
    let planned = noon.json("plan")["runs"].as_array().unwrap().clone();
    let planned = planned.iter().find(|run| run["id"] == 2).unwrap()["start"].as_str().unwrap();
    assert_eq!(can_start.parse::<Timestamp>().unwrap(), planned.parse::<Timestamp>().unwrap());
    web.page("/queue?q=holiday").has("1 waiting").lacks("publish");
}

#[test]
fn the_timeline_says_what_a_run_waits_for_as_the_digest_does() {
    let noon = Noon::new("jobs.j.command = 'true'");
    noon.run("queue add j").expect(0);
    let (web, words) = (Dashboard::start(&noon), "is due, and has not started yet");
    noon.run("digest").prints(words);
    web.page("/timeline").has(words);
}
