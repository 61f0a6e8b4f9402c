//! `offpeak plan`: what it plays, what it draws, and that the daemon agrees with it.

mod totals;

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use crate::sandbox::Sandbox;

/// A Monday.
pub const PLAN: &str = "plan --from 2027-02-01";

/// `rest` begins with any more keys for `[defaults]`.
pub fn in_tokyo(rest: &str) -> Sandbox {
    Sandbox::with_jobs(&format!(
        "timezone = 'Asia/Tokyo'\n[defaults]\ncommand = 'touch ran'\ntimeout = '3h'\n{rest}"
    ))
}

pub fn runs(plan: &Value) -> &[Value] {
    plan["runs"].as_array().unwrap()
}

pub fn instant(value: &Value) -> Timestamp {
    value.as_str().unwrap().parse().unwrap()
}

/// Each run as `job due`, followed by its start if that is later, or by why it has none.
pub fn story(sandbox: &Sandbox, options: &str) -> Vec<String> {
    let time = |value: &Value| {
        let time = &value.as_str().unwrap()[11..19];
        time.strip_suffix(":00").unwrap_or(time).to_owned()
    };
    let told = |run: &Value| {
        let head = format!("{} {}", run["job"].as_str().unwrap(), time(&run["due"]));
        match &run["start"] {
            Value::Null => format!("{head} {}", run["reason"].as_str().unwrap()),
            start if *start == run["due"] => head,
            start => format!("{head} {}", time(start)),
        }
    };
    runs(&sandbox.json(&format!("{PLAN} {options}"))).iter().map(told).collect()
}

fn numbered(count: usize) -> String {
    (0..count).map(|n| format!("[jobs.job-{n}]\n")).collect()
}

#[test]
fn fifty_six_jobs_get_a_minute_each_even_across_midnight() {
    let sandbox = in_tokyo(&format!("schedule = '２３：３０〜００：３０'\n{}", numbered(56)));
    let plan = sandbox.json(PLAN);
    let minutes: BTreeSet<i64> =
        runs(&plan).iter().map(|run| instant(&run["start"]).as_second() / 60).collect();
    assert_eq!((runs(&plan).len(), minutes.len(), &plan["peak_starts"]), (56, 56, &json!(1)));
    assert!(minutes.iter().all(|minute| minute % 15 != 0));
    assert!(runs(&plan).iter().all(|run| run["slot"] == "2027-02-01T23:30:00+09:00"));
    assert!(!sandbox.path("state").exists() && !sandbox.path("ran").exists());
}

#[test]
fn twelve_long_jobs_never_queue_for_two_seats_and_seventeen_are_told_by_how_much() {
    let keys = "schedule = '20:00-23:00'\ntakes = '28m'\npool = 'ai'\n[pools.ai]\nsize = 2\n";
    let plan = in_tokyo(&format!("{keys}{}", numbered(12))).json(&format!("{PLAN} --days 2"));
    assert_eq!(runs(&plan).iter().filter(|run| run["start"] == run["due"]).count(), 24);
    assert_eq!((&plan["peak_running"], &plan["warnings"]), (&json!(2), &json!([])));

    let crowded = in_tokyo(&format!("{keys}{}", numbered(17)));
    crowded.run(PLAN).expect(0).prints("warning: pool ai is over by 1 at").prints(" queue |");
    let plan = crowded.json(PLAN);
    assert_eq!(plan["peak_running"], 2);
    assert!(runs(&plan).iter().all(|run| run["outcome"] == "succeeded"));
}

#[test]
fn hosts_that_share_a_full_window_start_in_different_minutes_if_they_have_a_salt() {
    let minutes = |salt: &str| -> BTreeSet<Timestamp> {
        let keys = "command = 'true'\nschedule = '20:00-23:00'\ntakes = '15m'\n";
        let sandbox =
            Sandbox::with_jobs(&format!("salt = '{salt}'\n[defaults]\n{keys}{}", numbered(12)));
        let plan = sandbox.json(PLAN);
        assert_eq!(plan["peak_running"], 1);
        runs(&plan).iter().map(|run| instant(&run["due"])).collect()
    };
    let (one, other) = (minutes("web-1"), minutes("web-2"));
    assert_eq!((one.len(), other.len()), (12, 12));
    assert!(one.intersection(&other).count() <= 3, "{one:?} {other:?}");
}

#[test]
fn queues_followers_and_quiet_hours_are_followed_past_midnight() {
    let sandbox = in_tokyo(
        "[pools.p]\nsize = 1\n[jobs]
        a = { schedule = '23:00', takes = '2h', pool = 'p' }
        b = { schedule = '23:10', takes = '1h', pool = 'p' }
        c = { after = 'b' }
        d = { schedule = '23:20', pool = 'p', queue_limit = '5m' }
        e = { schedule = '23:30', quiet_hours = '23:00-07:00' }
        f = { schedule = ['00:00', '00:30'], takes = '1h' }
        g = { schedule = '23:40', takes = '4h' }",
    );
    assert_eq!(
        story(&sandbox, ""),
        [
            "f 00:00",
            "f 00:30 overlap",
            "a 23:00",
            "b 23:10 01:00",
            "d 23:20 pool",
            "e 23:30 07:00",
            "g 23:40",
            "c 02:00"
        ]
    );
    let plan = sandbox.json(PLAN);
    assert_eq!(
        runs(&plan)[3],
        json!({
            "job": "b", "slot": "2027-02-01T23:10:00+09:00", "due": "2027-02-01T23:10:00+09:00",
            "start": "2027-02-02T01:00:00+09:00", "end": "2027-02-02T02:00:00+09:00",
            "outcome": "succeeded", "reason": null, "detail": "", "waits_for": ["pool"],
            "queued": false,
        })
    );
    assert_eq!(runs(&plan)[6]["outcome"], "timed_out");
    assert_eq!(
        plan["pools"],
        json!([{
            "name": "p", "size": 1, "peak_seats": 1, "peak_queue": 2, "queued": 2,
            "longest_wait_seconds": 6600.0, "lost": 1,
        }])
    );
}

#[test]
fn a_sleep_misses_delays_and_suspends_runs() {
    let sandbox = in_tokyo(
        "[jobs]
        twice = { schedule = ['02:00', '04:00'] }
        strict = { schedule = '03:00', catch_up = false }
        early = { schedule = '01:00' }
        long = { schedule = '22:30', takes = '1h' }
        last = { schedule = '23:00' }",
    );
    assert_eq!(
        story(&sandbox, "--sleep 23:00-07:00"),
        [
            "early 01:00 07:00:30",
            "twice 02:00 superseded",
            "strict 03:00 catch_up",
            "twice 04:00 07:00:35",
            "long 22:30",
            "last 23:00 07:00:30"
        ]
    );
    let plan = sandbox.json(&format!("{PLAN} --sleep 23:00-07:00"));
    assert_eq!(runs(&plan)[4]["end"], "2027-02-02T07:30:00+09:00");
    let cost = |job: &str| {
        let cost =
            plan["costs"].as_array().unwrap().iter().find(|cost| cost["job"] == job).unwrap();
        ["lost", "late", "suspended"].map(|field| cost[field].as_u64().unwrap())
    };
    assert_eq!([cost("twice"), cost("strict"), cost("long")], [[1, 1, 0], [1, 0, 0], [0, 0, 1]]);
}

#[test]
fn every_slot_of_a_long_sleep_is_accounted_for() {
    let sandbox = in_tokyo("[jobs.poll]\nschedule = '*/20 * * * *'");
    let plan = sandbox.json(&format!("{PLAN} --days 2 --sleep 22:00-07:00"));
    let count = |outcome: &str| runs(&plan).iter().filter(|run| run["outcome"] == outcome).count();
    assert_eq!((count("succeeded"), count("missed"), runs(&plan).len()), (90, 54, 144));
}

#[test]
fn only_jobs_with_needs_wait_for_the_network() {
    let sandbox = in_tokyo(
        "[jobs]
        blind = { schedule = '07:00' }
        hasty = { schedule = '07:00', needs = 'a.invalid:1', wait_limit = '1m' }
        patient = { schedule = '07:00', needs = 'a.invalid:1' }
        retries = { schedule = '07:08', needs = 'a.invalid:1', wait_limit = '1m', retries = 1, retry_delay = '5m' }",
    );
    assert_eq!(
        story(&sandbox, "--offline 07:00-07:10"),
        ["blind 07:00", "patient 07:00 07:10", "hasty 07:00 network", "retries 07:08 07:14"]
    );
    sandbox.run(&format!("{PLAN} --offline 07:00-07:10")).prints("wait for the network: blind.");
}

#[test]
fn what_is_assumed_or_left_out_is_said() {
    let sandbox = in_tokyo(
        "[quotas.qiita]\nper_day = 1\n[jobs]
        post = { schedule = ['09:00', '15:00'], cards = 'qiita' }
        boot = { schedule = '@reboot' }
        away = { schedule = '10:00', hosts = ['another-host'] }
        checked = { schedule = '11:00', only_if = 'false', verify = 'false', once_per = 'day' }",
    );
    assert_eq!(story(&sandbox, ""), ["post 09:00", "checked 11:00", "post 15:00 quota"]);
    assert_eq!(story(&sandbox, "--without post"), ["checked 11:00"]);
    (sandbox.run(PLAN).prints("a card is waiting at each slot of post."))
        .prints("Left out: away, which other hosts run.")
        .prints("Left out: the @reboot of boot.");
}

#[test]
fn a_year_is_planned_whole_through_its_clock_changes() {
    let sandbox = Sandbox::with_jobs(
        "timezone = 'America/New_York'\nkeep = '7d'\n[jobs]
        hourly = { command = 'true', schedule = '0 * * * *' }
        nightly = { command = 'true', schedule = '02:30', once_per = 'day' }",
    );
    let plan = sandbox.json("plan --from 2027-01-01 --days 365");
    let on_time = |job: &str| {
        runs(&plan).iter().filter(|run| run["job"] == job && run["start"] == run["slot"]).count()
    };
    assert_eq!((on_time("hourly"), on_time("nightly")), (8760, 365));
    sandbox.run("plan --from 2027-01-01 --days 365").expect(0).prints("more; --all lists them");
}

#[test]
fn what_cannot_be_planned_is_refused_with_a_way_out() {
    let sandbox = in_tokyo("[jobs.tick]\nschedule = 'every 1s'");
    sandbox.run(PLAN).expect(0).prints("86400 runs").prints("60 starts in one minute");
    sandbox.run("plan --days 365").expect(2).says("--without (tick has 31536000)");
    sandbox.run("plan --sleep 23:00-07:00").expect(2).says("may have to wait");
    sandbox.run("plan --without tick").expect(0).prints("Nothing is due in 1 day");
    sandbox.run("plan --without tock").expect(2).says("did you mean `tick`?");
    sandbox.run("plan --sleep 00:00-24:00").expect(2).says("never wakes");
    sandbox.run("plan --offline 7").expect(2).says("20:00-23:00");
    sandbox.run("plan --days 0").expect(2);
    sandbox.run("plan --from 9999-12-31").expect(2);
    Sandbox::new().run("plan").expect(0).prints("offpeak init");
    Sandbox::with_jobs("[jobs.a]\nshedule = '06:30'").run("plan").expect(2).says("`schedule`");
}

#[test]
fn history_shows_a_takes_to_be_wrong() {
    let sandbox = in_tokyo("[jobs.quick]\nschedule = '06:30'\ntakes = '2h'");
    std::fs::create_dir(sandbox.path("state")).unwrap();
    assert_eq!(sandbox.json(PLAN)["warnings"], json!([]));
    assert_eq!(sandbox.path("state").read_dir().unwrap().count(), 0);
    for _ in 0..3 {
        sandbox.run("run quick").expect(0);
    }
    sandbox.run(PLAN).expect(0).prints(r#"quick has takes = "2h", but its last 3 runs took about"#);
    assert_eq!(sandbox.json(PLAN)["warnings"][0]["kind"], "takes");

    sandbox.write("state/offpeak.db", "not a store");
    sandbox.run(PLAN).expect(0).prints("06:30").says("not compared with the history");
}

fn picture(jobs: &str, options: &str) -> String {
    let picture = Sandbox::with_jobs(jobs).run(&format!("{PLAN} {options}")).expect(0).stdout;
    for line in picture.lines() {
        assert!(line.width_cjk() <= 80 && !line.contains('\x1b'), "{line}");
    }
    picture
}

#[test]
fn the_picture_of_a_day() {
    let jobs = include_str!("plan-day.toml");
    insta::assert_snapshot!("a_day", picture(jobs, ""));
    insta::assert_snapshot!(
        "a_night_asleep",
        picture(jobs, "--sleep 23:00-07:00 --offline 07:00-07:10")
    );
}

#[test]
fn the_picture_fits_whatever_the_names() {
    let long = "とても長い名前".repeat(9);
    let job = |n| {
        format!("[jobs.'{long}{n}']\nschedule = ['06:30:15', '2{n}:00-2{n}:02']\npriority = {n}\n")
    };
    let jobs = format!(
        "[defaults]\ncommand = 'true'\ntakes = '50m'\npool = '{long}'\nquota = '{long}'
        [pools.'{long}']\nsize = 1\n[quotas.'{long}']\nper_day = 5\nper_month = 1000000
        rolling = {{ limit = 100000, within = '1d12h' }}\n{}",
        (0..4).map(job).collect::<String>()
    );
    picture(&jobs, "--days 2 --sleep 23:00-06:00 --offline 06:00-07:00");
}
