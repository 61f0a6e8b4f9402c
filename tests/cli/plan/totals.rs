//! The totals of a plan agree with each other and with its runs.

use serde_json::{Value, json};

use super::{PLAN, in_tokyo, runs};

/// The JSON, and the text with its lines joined.
fn both(jobs: &str, options: &str) -> (Value, String) {
    let (sandbox, line) = (in_tokyo(jobs), format!("{PLAN} {options}"));
    let text = sandbox.run(&line).expect(0).stdout;
    (sandbox.json(&line), text.split_whitespace().collect::<Vec<_>>().join(" "))
}

#[track_caller]
fn assert_has(text: &str, phrases: &[&str]) {
    phrases.iter().for_each(|phrase| assert!(text.contains(phrase), "{phrase}: {text}"));
}

#[test]
fn a_slot_that_makes_up_for_a_missed_one_is_a_delay() {
    let twice = "[jobs.a]\nschedule = ['06:30', '13:30']\nonce_per = 'day'\n";
    for (more, sleep, seconds, tally) in [
        ("", "23:00-14:00", 27_030.0, "0 on time, 1 late, 1 missed."),
        ("catch_up = false", "23:00-07:00", 25_200.0, "1 on time, 1 missed."),
    ] {
        let (plan, text) = both(&format!("{twice}{more}"), &format!("--sleep {sleep}"));
        let cost = json!({
            "job": "a", "lost": 0, "late": 1, "made_up": 1, "longest_delay_seconds": seconds,
            "suspended": 0, "offline": 0,
        });
        assert_eq!(plan["costs"], json!([cost]));
        assert_has(&text, &[tally, "loses 0 runs and delays 1.", "1 run as delayed, not lost"]);
    }
    // Monday's run is lost. Tuesday's second slot makes up only for Tuesday's first.
    let sleep = "--days 2 --sleep 'Mon 00:00-23:00' --sleep 'Tue 06:00-07:00'";
    let cost = &both(&format!("{twice}catch_up = false"), sleep).0["costs"][0];
    assert_eq!([&cost["lost"], &cost["longest_delay_seconds"]], [&json!(1), &json!(25_200.0)]);
}

#[test]
fn a_miss_that_costs_nothing_and_a_cost_with_no_miss_are_explained() {
    let twice = "[jobs.a]\nschedule = ['06:30', '13:30']\nonce_per = 'day'\ncatch_up = false";
    let (plan, text) = both(twice, "--sleep 13:00-14:00");
    assert_eq!(plan["costs"], json!([]));
    assert_has(&text, &["1 on time, 1 missed.", "1 missed slot which would not have started"]);

    let quiet = "[jobs.a]\nschedule = '22:00'\nquiet_hours = '22:00-06:00'";
    let (_, text) = both(quiet, "--sleep 21:00-04:00");
    assert_has(&text, &["0 on time, 1 late.", "1 late run which would have been as late anyway"]);

    let chain = "[jobs]\na = { schedule = '06:30', takes = '1h' }\nb = { after = 'a' }";
    let (_, text) = both(chain, "--sleep 07:00-08:00");
    assert_has(&text, &["2 on time.", "delays 1.", "That counts 1 run with `after`"]);
    assert_has(&both(chain, "--without a").1, &["Left out: b, with `after`"]);
}

#[test]
fn every_attempt_takes_its_seat_and_its_quota() {
    let jobs = "[quotas.q]\nper_day = 2\n[pools.p]\nsize = 1\n[jobs.a]\nschedule = '06:30'
        takes = '2h'\ntimeout = '1h'\nretry_delay = '1h'\nquota = 'q'\npool = 'p'\n";
    let (plan, text) = both(&format!("{jobs}retries = 2"), "");
    let run = &runs(&plan)[0];
    assert_eq!([&run["start"], &run["reason"]], [&run["due"], &json!("quota")]);
    assert_eq!(run["restarts"], json!(["2027-02-01T08:30:00+09:00"]));
    assert_eq!(run["end"], "2027-02-01T09:30:00+09:00");
    assert_eq!([&plan["quotas"][0]["used"], &plan["pools"][0]["peak_seats"]], [2, 1]);
    assert_has(
        &text,
        &["2 starts, then skipped: quota", "2 of 2 per day", "0 on time, 1 skipped."],
    );
    assert_has(&both(jobs, "").1, &["0 on time, 1 timed out.", "unless its `timeout`"]);
}

#[test]
fn a_skip_is_counted_against_the_quota_that_is_short() {
    let quotas =
        "[quotas]\nday = { per_day = 1 }\ngap = { min_gap = '9h' }\nwide = { per_day = 9 }";
    for short in ["day", "gap"] {
        let job = format!("schedule = ['06:30', '08:00']\nquota = ['wide', '{short}']");
        let (plan, _) = both(&format!("{quotas}\n[jobs.a]\n{job}\nqueue_limit = '1m'"), "");
        assert_eq!([&plan["quotas"][0]["lost"], &plan["quotas"][1]["lost"]], [1, 0], "{short}");
    }
}

#[test]
fn a_run_that_waits_for_a_quota_until_its_next_slot_is_counted_as_missed() {
    let jobs = "[quotas.q]\nrolling = { limit = 1, within = '2h' }
        [jobs.a]\nschedule = ['06:00', '07:00', '08:00']\nquota = 'q'";
    let (plan, text) = both(jobs, "");
    assert_eq!(plan["quotas"][0]["lost"], 1);
    assert_has(&text, &["missed: quota", "in any 2h 1 run missed", "2 on time, 1 missed."]);
}

#[test]
fn a_seat_that_is_free_on_the_minute_makes_no_run_late() {
    let jobs = "[pools.p]\nsize = 1\n[jobs]\na = { schedule = '01:00', takes = '2h', pool = 'p' }
        b = { schedule = '05:00', pool = 'p' }";
    let (plan, text) = both(jobs, "--sleep 02:00-04:00");
    assert_eq!(plan["pools"][0]["queued"], 0);
    assert_has(&text, &["2 on time.", "delays 0."]);
}

#[test]
fn a_slot_after_the_last_day_shows_where_it_is_in_the_way() {
    let late = "a = { schedule = '23:30', quiet_hours = '23:00-07:00'";
    let jobs = format!(
        "[quotas.q]\nper_day = 1\n[jobs]\n{late}, quota = 'q' }}
        b = {{ schedule = 'Tue 06:00', quota = 'q' }}"
    );
    assert_has(&both(&jobs, "").1, &["1 of 1 per day 1 run skipped"]);
    let jobs = format!(
        "[pools.p]\nsize = 1\n[jobs]\n{late}, pool = 'p', queue_limit = '5m' }}
        b = {{ schedule = 'Tue 06:00', takes = '2h', pool = 'p' }}"
    );
    assert_has(&both(&jobs, "").1, &["up to 1 of 1 seat taken", "never a seat for 1 run"]);
}

#[test]
fn a_run_that_ends_as_the_sleep_begins_ends_once() {
    let jobs = "[jobs.a]\nschedule = '22:00'\ntakes = '1h'";
    for days in [1, 2] {
        let (plan, _) = both(jobs, &format!("--sleep 23:00-07:00 --days {days}"));
        assert!(runs(&plan).iter().all(|run| run["end"].as_str().unwrap().contains("T07:00:00")));
        assert_eq!(plan["costs"][0]["suspended"], days);
    }
}
