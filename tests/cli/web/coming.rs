//! The Tomorrow and Queue pages.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{Answer, Dashboard, PLANNING};
use crate::owed::Noon;
use crate::sandbox::eventually;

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
    let web = Dashboard::start(&noon);
    let page = web.page(&format!("/timeline?date={tomorrow}"));
    let marks = marks(&page);
    let drawn = marks.iter().map(|[job, _, label]| {
        let start = label.split_once("starts ").map(|(_, rest)| rest[..5].to_owned());
        // What is owed from today is due as the day begins.
        (*job, start, Some(&label[4..9]).filter(|due| *due != "00:00"))
    });
    assert_eq!(BTreeSet::from_iter(drawn), expected);
    for [job, label] in [
        ["quiet", "due 01:00, starts 06:00; 5h late: quiet hours"],
        ["translate", "due 07:30, starts 08:30; 1h late: pool ai"],
        ["images", "due 08:30, starts 08:30; after 記事の下書き"],
    ] {
        let link = marks.iter().find(|mark| [mark[0], mark[2]] == [job, label]);
        let link = link.unwrap_or_else(|| panic!("no {label:?} in {marks:#?}"))[1];
        let list =
            web.page(link.replace("&amp;", "&").trim_end_matches('&')).has("id=\"count\">1<");
        list.section("runs").text().has(job).has(label.split_once("; ").unwrap().1);
    }
    for mark in [
        ["coder", "/runs/1?", "due 18:00, starts 18:00; queued"],
        ["publish", "/runs/2?", "due 00:00, starts 10:00; 10h late: quota"],
        ["holiday", "/runs/4?", "due 00:00; waits for the pause to end"],
    ] {
        assert!(marks.contains(&mark), "no {mark:?} in {marks:#?}");
    }
    page.has("due 04:00; skipped: paused since").has("2 runs due 13:00 to 15:00; skipped");
}

#[test]
fn each_count_of_tomorrow_leads_to_its_planned_runs() {
    let noon = busy_tomorrow();
    let jobs = noon.read("offpeak.toml") + "\noften = { schedule = '*/5 2,9 * * *' }";
    noon.write("offpeak.toml", jobs);
    let web = Dashboard::start(&noon);
    let page = web.page(&format!("/timeline?date={}", noon.date(1)));
    let rows = |link: &str| web.get(link).is(200).body.matches("<tr data-key").count() as u64;
    for (fate, count) in
        [("on_time", 31), ("late", 4), ("skipped", 3), ("waiting", 1), ("failed", 0)]
    {
        let (shown, link) = page.figure(fate);
        assert_eq!((shown, rows(&link)), (count, count), "{fate}");
    }
    let lane = |job: &str| page.part(&format!("<li class=\"lane\" data-key=\"{job}\""), "</li>");
    let behind = |part: Answer| {
        let links = part.links().into_iter().filter(|link| link.starts_with("/planned"));
        Vec::from_iter(links.map(|link| rows(&link)))
    };
    // The lane's counts, and then its marks.
    assert_eq!(behind(lane("often")), [24, 12, 12]);
    assert_eq!(behind(lane("triage")), [2, 2, 1, 1, 1, 1]);
    let mut exceptions = behind(page.section("exceptions"));
    exceptions.sort_unstable();
    assert_eq!(exceptions, [1, 1, 1, 2]);
    web.page(&format!("/planned?date={}", noon.date(0))).has("Under way");
}

#[test]
fn a_refresh_of_tomorrow_plays_the_plan_again_only_after_a_change() {
    let noon = busy_tomorrow();
    let (web, tomorrow) = (Dashboard::start(&noon), format!("/timeline?date={}", noon.date(1)));
    let made_at = |page: Answer| page.part("id=\"assumed\"", "</time>").body;
    let first = made_at(web.page(&tomorrow));
    noon.run("run backup").expect(0);
    assert_eq!(made_at(web.page(&tomorrow)), first);

    let shows = |words: &str| eventually(words, || web.page(&tomorrow).body.contains(words));
    for (line, words) in [
        ("pause backup", "due 03:00; skipped: paused"),
        ("quota hold posts --until 'tomorrow 11:00'", "starts 11:00; 11h late: quota"),
        ("queue add coder --at 'tomorrow 21:00'", "starts 21:00; queued"),
    ] {
        web.page(&tomorrow).lacks(words);
        noon.run(line).expect(0);
        shows(words);
    }
    noon.write("offpeak.toml", noon.read("offpeak.toml") + "\nnew = { schedule = '05:55' }");
    web.page(&tomorrow).has("due 05:55");
}

#[test]
fn other_pages_answer_while_a_long_plan_is_played() {
    let jobs = (0..2000).map(|number| format!("jobs.j{number} = {{}}\n"));
    let noon = Noon::new(&format!(
        "defaults = {{ command = 'true', schedule = 'H H * * *', takes = '5m', pool = 'p', quota = 'q' }}
        pools.p.size = 8\nquotas.q.per_day = 5000\n{}",
        String::from_iter(jobs)
    ));
    let (web, tomorrow) = (Dashboard::start(&noon), format!("/timeline?date={}", noon.date(1)));
    web.ask(&tomorrow).is(200).has("The plan is being worked out");
    web.page("/metrics");
    web.ask(&tomorrow).is(200).has(PLANNING);
}

#[test]
fn tomorrow_says_that_the_jobs_file_is_broken() {
    let noon = Noon::new("jobs.j = { command = 'true', schedule = '05:00' }");
    let (web, tomorrow) = (Dashboard::start(&noon), format!("/timeline?date={}", noon.date(1)));
    web.page(&tomorrow).lacks("cannot be used");
    noon.edit("x = [");
    web.page(&tomorrow).has("The jobs file cannot be used");
}

#[test]
fn a_day_that_is_too_full_to_plan_says_so() {
    let noon = Noon::new("jobs.j = { command = 'true', schedule = 'every 1s', takes = '2s' }");
    let page = Dashboard::start(&noon).page(&format!("/timeline?date={}", noon.date(1)));
    page.has("No plan: ").has("a plan can take").has("The day before");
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
