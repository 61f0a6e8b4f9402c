//! `offpeak quota show`, `record` and `hold`, and runs that are charged to a quota.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::cards::{NOON, add_all, board, day, limited, set_rules};
use crate::processes::{history, outcomes};
use crate::sandbox::Sandbox;

pub fn instant(value: &Value) -> Timestamp {
    value.as_str().unwrap().parse().unwrap()
}

/// The latest run was skipped, with `words` in its reason.
#[track_caller]
pub fn assert_skipped(sandbox: &Sandbox, words: &str) {
    let run = history(sandbox).pop().unwrap();
    assert!(
        run["outcome"] == "skipped" && run["detail"].as_str().unwrap().contains(words),
        "{run}"
    );
}

/// What today holds of `quota`.
pub fn used(sandbox: &Sandbox, quota: &str) -> u64 {
    sandbox.json(&format!("quota show {quota}"))[0]["days"][0]["used"].as_u64().unwrap()
}

#[test]
fn the_calendar_shows_used_queued_and_free() {
    let sandbox = limited("per_day = 3");
    sandbox.run("quota record q --id by-hand").expect(0);
    add_all(&sandbox, "a b c");
    sandbox.run("card add q --id 下書き --draft").expect(0);
    let date = |days| day(days).parse::<jiff::civil::Date>().unwrap().strftime("%a %F").to_string();
    let expected = format!(
        "q: 3 per day ({zone})
  DATE            USED  QUEUED  FREE       CARDS
> {}  1     2       -     #++  a, b
  {}  -     2       1     ++.  c, 下書き (draft)
  {}  -     -       3     ...
  4 cards waiting, the last for {tomorrow}; next room at {tomorrow} 00:00

# used  + queued  . free
",
        date(0),
        date(1),
        date(2),
        zone = *NOON,
        tomorrow = day(1),
    );
    assert_eq!(sandbox.run("quota show --days 3").expect(0).stdout, expected);

    let midnight = NOON.rfc3339(NOON.first_instant(day(1).parse().unwrap()));
    let cards = json!([{"id": "c", "state": "queued"}, {"id": "下書き", "state": "draft"}]);
    assert_eq!(
        sandbox.json(&format!("quota show q --from {} --days 1", day(1))),
        json!([{
            "quota": "q", "account": null, "rules": "3 per day", "unit": "count", "timezone": NOON.to_string(),
            "today": day(0), "held_until": null, "next_free": midnight, "waiting": 4,
            "last_booked": day(1), "unknown": [], "expired": [],
            "days": [{
                "date": day(1), "used": 0, "queued": 2, "free": 1, "free_or_more": false,
                "cards": cards,
            }],
        }])
    );
}

#[test]
fn the_calendar_fits_80_columns_however_large_the_figures() {
    let sandbox = limited("per_day = 2000000\nheadroom = \"10%\"");
    assert_eq!(sandbox.json("quota show")[0]["days"][6]["free"], 1_800_000);
    assert!(!sandbox.path("state").exists());
    sandbox.run("quota record q --id x --cost 1000000").expect(0);
    sandbox.run(&format!("card add q --id {} --cost 500000", "long-".repeat(20))).expect(0);
    sandbox.run("quota hold q --for 1h").expect(0);
    let text = sandbox.run("quota show").expect(0).prints("on hold until").stdout;
    assert!(text.lines().all(|line| line.len() <= 80), "{text}");
    sandbox.run("quota show qq").expect(2).says("unknown quota");
    sandbox.run("quota show --days 0").expect(2);
}

#[test]
fn recorded_use_counts_once_even_past_the_limit() {
    let sandbox = limited("per_day = 1");
    add_all(&sandbox, "a");
    let mut result =
        json!({"id": "x", "quota": "q", "account": null, "existing": false, "cards_moved": 1});
    assert_eq!(sandbox.json("quota record q --id x --cost 2"), result);
    (result["existing"], result["cards_moved"]) = (json!(true), json!(0));
    assert_eq!(sandbox.json("quota record q --id x"), result);
    sandbox.run(&format!("quota record q --id y --at '{} 09:00'", day(1))).expect(0);
    sandbox.run(&format!("quota record q --id z --at {}", day(-1))).expect(0);
    assert_eq!((used(&sandbox, "q"), board(&sandbox).as_str()), (2, "a queued +2"));
    sandbox.run("quota record q --id a").expect(0).says("card done --force");
    sandbox.run("quota record q --id w --at 2/9/2026").expect(2);
    sandbox.run("quota record q --id w --at 2999-01-01").expect(2).says("check the year");
}

#[test]
fn a_hold_moves_cards_and_lifting_it_brings_them_back() {
    let sandbox = limited("per_day = 1");
    add_all(&sandbox, "a b");
    let until = NOON.rfc3339(NOON.first_instant(format!("{}T09:00", day(1)).parse().unwrap()));
    assert_eq!(
        sandbox.json("quota hold q --until 09:00"),
        json!({"quota": "q", "account": null, "held_until": until})
    );
    assert_eq!(board(&sandbox), "a queued +1, b queued +2");
    assert_eq!(sandbox.json("card list")[0]["due"], until);
    sandbox.run("card start q --id a").expect(3);
    sandbox.run("quota hold q --lift").expect(0).prints("no longer on hold");
    assert_eq!(board(&sandbox), "a queued +0, b queued +1");
    sandbox.run("quota hold q --until 2020-01-01").expect(0).prints("that time has passed");
    for line in ["q", "q --for 1h --lift", "q --until later", "qq --for 1h"] {
        sandbox.run(&format!("quota hold {line}")).expect(2);
    }
}

#[test]
fn a_hold_is_shortened_only_with_a_warning_and_never_by_extend() {
    let sandbox = limited("per_day = 1");
    let hold = |flags: &str| {
        let ran = sandbox.run(&format!("quota hold q {flags} --json")).expect(0);
        (ran.json()["held_until"].clone(), ran.stderr)
    };
    let (long, _) = hold("--extend --for 5h");
    for shorter in ["--for 1h", "--until 2020-01-01"] {
        assert_eq!(hold(&format!("--extend {shorter}")), (long.clone(), String::new()));
    }
    let (longer, warning) = hold("--extend --for 6h");
    assert!(instant(&longer) > instant(&long) && warning.is_empty());
    let (short, warning) = hold("--for 1h");
    assert!(instant(&short) < instant(&long));
    assert!(
        warning.contains(longer.as_str().unwrap()) && warning.contains("--extend"),
        "{warning}"
    );
    assert_eq!(hold("--for 2h").1, "");
    sandbox.run("quota hold q --extend --lift").expect(2);
    assert_eq!(hold("--lift"), (Value::Null, String::new()));
}

#[test]
fn a_hold_ends_when_a_provider_says() {
    let sandbox = limited("per_day = 1");
    let now = offpeak::os::clock::now().as_second() / 60 * 60;
    let ahead = |minutes: i64| Timestamp::from_second(now + minutes * 60).unwrap();
    let said = |at: Timestamp, form| at.in_tz("Asia/Kolkata").unwrap().strftime(form).to_string();
    let local = |at: Timestamp, form| NOON.civil(at).strftime(form).to_string();
    let (soon, later) = (ahead(200), ahead(3 * 1440));
    for (words, meant) in [
        (said(soon, "@%s"), soon),
        (said(soon, "%-I:%M%P (%Q)"), soon),
        (said(later, "%b %-d, %-I:%M%P (%Q)"), later),
        (said(later, "Weekly limit reached · resets %b %-d at %-I:%M%P (%Q)"), later),
        (local(later, "%a %-I:%M %p"), later),
    ] {
        let held = sandbox.json(&format!("quota hold q --until '{words}'"));
        assert_eq!(instant(&held["held_until"]), meant, "{words}");
    }
    let just_now = local(ahead(-2), "%H:%M");
    assert_eq!(
        sandbox.json(&format!("quota hold q --until {just_now}"))["held_until"],
        Value::Null
    );
    sandbox.run("quota hold q --until '3pm (Asia/Tokio)'").expect(2).says("`Asia/Tokyo`");
    sandbox.run("quota hold q --until 2/9/2026").expect(2).says("more than one way");
}

#[test]
fn weeks_and_months_begin_where_the_file_says() {
    let sandbox = Sandbox::with_jobs(
        "[quotas.q]\nper_week = 2\nweek_starts = 'Thu 21:00'\n[defaults]\ncommand = 'true'\n\
         [jobs.charged]\nschedule = '22:00'\nquota = 'q'\n\
         [jobs.weekly]\nschedule = '09:00'\nonce_per = 'week'\nweek_starts = 'Sun'\n\
         [jobs.monthly]\nschedule = '09:00'\nonce_per = 'month'\nmonth_starts = 17",
    );
    let plan = sandbox.json("plan --from 2027-03-08 --days 11");
    let days = |job: &str| {
        let runs = plan["runs"].as_array().unwrap().iter().filter(|run| run["job"] == job);
        Vec::from_iter(runs.filter_map(|run| run["start"].as_str()?.get(8..10))).join(" ")
    };
    assert_eq!(["charged", "weekly", "monthly"].map(days), ["08 09 11 12 18", "08 14", "08 17"]);
    sandbox.run("quota show q").prints("2 per week (UTC, weeks from Thu 21:00)");
    for (flag, words) in
        [("--week-starts Sonday", "not a weekday"), ("--month-starts 32", "1 to 31")]
    {
        sandbox.run(&format!("run weekly {flag}")).expect(2).says(words);
    }
}

#[test]
fn words_and_times_of_day_are_read_in_the_quotas_own_calendar() {
    let sandbox = limited(&format!("per_day = 9\ntimezone = \"{}\"", *NOON));
    let far_away = |line: &str| sandbox.json(&format!("--timezone Pacific/Kiritimati {line}"));
    let is_at = |value: &Value, days, time: &str| {
        assert!(value.as_str().unwrap().starts_with(&format!("{}T{time}", day(days))), "{value}");
    };
    assert_eq!(far_away("card add q --id a --date tomorrow --pin")["date"], day(1));
    for (id, at) in [("a1", "18:00"), ("a2", "yesterday"), ("a3", "9:30am")] {
        far_away(&format!("quota record q --id {id} --at {at}"));
    }
    let uses = far_away("quota export");
    is_at(&uses[0]["published_at"], -1, "18:00");
    is_at(&uses[1]["published_at"], -1, "23:59");
    is_at(&uses[2]["published_at"], 0, "09:30");
    is_at(&far_away("quota hold q --until 3pm")["held_until"], 0, "15:00");
    is_at(&far_away("quota hold q --until '12 AM'")["held_until"], 1, "00:00");
    is_at(&far_away("quota hold q --until tomorrow")["held_until"], 1, "00:00");
}

#[test]
fn a_lowered_limit_moves_waiting_cards_later() {
    let sandbox = limited("per_day = 3");
    add_all(&sandbox, "a b c");
    set_rules(&sandbox, "per_day = 1");
    sandbox.run("card start q --id b").expect(3);
    assert_eq!(board(&sandbox), "a queued +0, b queued +1, c queued +2");
}

#[test]
fn of_sixteen_runs_at_once_only_the_limit_is_spent() {
    let sandbox = limited("per_day = 5\nheadroom = 1");
    let line = |n| format!("run job-{n} --quota q -- sh -c 'echo ran >> ran'");
    for run in (0..16).map(|n| sandbox.spawn(&line(n))).collect::<Vec<_>>() {
        run.finish().expect(0);
    }
    assert_eq!(sandbox.read("ran").lines().count(), 4);
    assert_eq!(history(&sandbox).iter().filter(|run| run["reason"] == "quota").count(), 12);
    sandbox.run("run late --quota q --skip-exit 9 -- true").expect(9);
    assert_skipped(&sandbox, "4 done + 0 queued of 4");
}

#[test]
fn several_quotas_are_charged_all_or_nothing_and_exit_75_refunds_them() {
    let sandbox = limited("per_day = 10\n[quotas.r]\nper_day = 1");
    let run = |code| format!("run j --quota q=3 --quota r/me -- sh -c 'exit {code}'");
    let spent = || (used(&sandbox, "q"), used(&sandbox, "r"));
    sandbox.run(&run(75)).expect(75);
    assert_eq!(spent(), (0, 0));
    sandbox.run(&run(1)).expect(1);
    sandbox.run(&run(0)).expect(0);
    assert_skipped(&sandbox, "r/me is full");
    assert_eq!(spent(), (3, 1));
    assert_eq!(outcomes(&sandbox), ["deferred", "failed", "skipped"]);
}

#[test]
fn a_run_waits_for_a_rolling_limit_or_a_gap() {
    for rule in ["rolling = { limit = 1, within = \"2s\" }", "min_gap = \"2s\""] {
        let sandbox = limited(rule);
        for _ in 0..2 {
            sandbox.run("run j --quota q -- true").expect(0);
        }
        assert_eq!(outcomes(&sandbox), ["succeeded", "succeeded"]);
        let uses = sandbox.json("quota export");
        let [first, second] = [0, 1].map(|index| instant(&uses[index]["published_at"]));
        assert!(second >= first + Duration::from_secs(2), "{uses}");
    }
}

#[test]
fn after_a_hold_other_jobs_wait_instead_of_failing() {
    let sandbox = limited("per_day = 100");
    let told_off = "offpeak quota hold q --for 3s --json > held; exit 75";
    sandbox.run(&format!("run first --quota q -- sh -c '{told_off}'")).expect(75);
    sandbox.run("run second --quota q -- true").expect(0);
    let held: Value = serde_json::from_str(&sandbox.read("held")).unwrap();
    assert!(instant(&history(&sandbox)[1]["started_at"]) >= instant(&held["held_until"]));

    sandbox.run("quota hold q --for 2h").expect(0);
    sandbox.run("run third --quota q --queue-limit 1h -- true").expect(0);
    assert_skipped(&sandbox, "on hold until");
    assert_eq!(outcomes(&sandbox), ["deferred", "succeeded", "skipped"]);
}
