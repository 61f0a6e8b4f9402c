//! `priority` and `headroom`, as `plan` shows them and as the daemon and `run` obey them.

use jiff::{SignedDuration, Timestamp};
use offpeak::os::clock;
use rustix::process::Signal;
use serde_json::Value;

use crate::plan::{PLAN, in_tokyo, instant, runs, story};
use crate::sandbox::{Sandbox, eventually};

/// Every job spends `q`, unless it says otherwise.
fn sharing(rules: &str, jobs: &str) -> Sandbox {
    in_tokyo(&format!(
        "quota = 'q'\n[quotas.one]\nper_day = 1\n[quotas.q]\n{rules}\n[jobs]\n{jobs}"
    ))
}

const MORNING: &str = "low = { schedule = '8..10:00' }\n";

/// How many of the morning's three runs start, beside `others` and with three a day to share.
fn morning_runs(others: &str, options: &str) -> usize {
    let story = story(&sharing("per_day = 3", &format!("{MORNING}{others}")), options);
    assert!(
        !story.iter().any(|run| run.starts_with("high") && run.ends_with("quota")),
        "{story:?}"
    );
    story.iter().filter(|run| run.starts_with("low") && !run.ends_with("quota")).count()
}

#[test]
fn the_lowest_priority_loses_first_and_is_told_for_whom() {
    let sandbox = sharing(
        "per_day = 5\nheadroom = '20%'",
        "low = { schedule = '8,9:00', priority = -1 }
        mid = { schedule = '12,13:00' }
        high = { schedule = '21:00', priority = 5 }",
    );
    let day = ["low 08:00", "low 09:00 quota", "mid 12:00", "mid 13:00", "high 21:00"];
    assert_eq!(story(&sandbox, "--days 2"), [day, day].concat());
    assert_eq!(
        runs(&sandbox.json(PLAN))[1]["detail"],
        "q has 3 left today, and keeps 3 for higher priority: high at 21:00, 2 runs of mid from 12:00"
    );
}

#[test]
fn a_job_that_has_had_a_start_leaves_one_for_an_equal_that_has_not() {
    let sandbox = sharing("per_day = 3", &format!("{MORNING}late = {{ schedule = '21:00' }}"));
    assert_eq!(story(&sandbox, ""), ["low 08:00", "low 09:00", "low 10:00 quota", "late 21:00"]);
}

#[test]
fn no_more_is_kept_than_will_be_spent() {
    for (keys, kept) in [
        ("schedule = '20,21:00'", 2),
        ("schedule = ['21:00', '0 21 * * *']", 1),
        ("schedule = '21:00', quota = { q = 2 }", 2),
        ("schedule = '20,21:00', once_per = 'day'", 1),
        ("schedule = '20,21:00,30', once_per = 'hour'", 2),
        ("schedule = '6,21:00', once_per = 'day'", 1),
        ("schedule = '7,21:00', once_per = 'day', takes = '170m'", 1),
        ("schedule = '18..20:00', quiet_hours = '17:00-22:00'", 1),
        ("schedule = '23:30', quiet_hours = '23:00-07:00'", 0),
        ("schedule = 'Tue 21:00'", 0),
        ("schedule = '21:00', skip_dates = ['2027-02-01']", 0),
        ("schedule = '21:00', quota = 'one'", 0),
        ("schedule = '22:00-23:00', jitter = '5m'", 1),
    ] {
        let high = format!("high = {{ priority = 1, {keys} }}");
        assert_eq!(morning_runs(&high, ""), 3 - kept, "{keys}");
    }
}

#[test]
fn nothing_is_kept_for_a_run_that_could_not_be_paid_for() {
    for (keys, kept) in [("{ q = 2 }", 2), ("{ q = 4 }", 0), ("['q', 'one']", 1)] {
        let dear = format!("dear = {{ priority = 1, schedule = '19..21:00', quota = {keys} }}");
        assert_eq!(morning_runs(&dear, ""), 3 - kept, "{keys}");
    }
}

#[test]
fn a_missed_run_frees_its_share_and_a_late_one_keeps_it() {
    let high = |keys| format!("high = {{ priority = 1, schedule = '06:00', {keys} }}");
    assert_eq!(morning_runs(&high("catch_up = false"), "--sleep 05:00-07:00"), 3);
    assert_eq!(
        morning_runs(&high("needs = 'a.invalid:1', wait_limit = '9h'"), "--offline 05:00-12:00"),
        2
    );
}

#[test]
fn a_follower_is_kept_for_and_lends_its_leader_its_priority() {
    let chain = "high-1 = { schedule = '20:00' }\nhigh-2 = { after = 'high-1', priority = 1 }";
    assert_eq!(morning_runs(chain, ""), 1);
    let running = "first = { schedule = '07:50', takes = '170m', quota = 'one' }
        high = { after = 'first', priority = 1 }";
    assert_eq!(morning_runs(running, ""), 2);
    let own = "first = { schedule = '08:00', priority = -1 }\nsecond = { after = 'first' }";
    assert_eq!(story(&sharing("per_day = 1", own), ""), ["first 08:00", "second 08:00 00:00"]);
}

#[test]
fn the_day_is_the_quotas_own_and_every_kind_of_limit_counts() {
    let jobs = "low = { schedule = '08:00' }\nhigh = { schedule = '21:00', priority = 1 }";
    for (rules, low) in [
        ("rolling = { limit = 1, within = '24h' }", "low 08:00 quota"),
        ("per_week = 1", "low 08:00 quota"),
        ("per_day = 1\ntimezone = 'UTC'", "low 08:00"),
        ("per_day = 1\nday_starts = '12:00'", "low 08:00"),
        ("per_hour = 1", "low 08:00"),
        ("min_gap = '1h'", "low 08:00"),
    ] {
        assert_eq!(story(&sharing(rules, jobs), ""), [low, "high 21:00"], "{rules}");
    }
}

/// A zone in which it is now about noon, so that no day ends during a test.
fn noon_zone(now: Timestamp) -> String {
    format!("Etc/GMT{:+}", now.as_second() / 3600 % 24 - 12)
}

fn history(sandbox: &Sandbox) -> Vec<Value> {
    sandbox.json("history").as_array().unwrap().clone()
}

#[test]
fn a_standalone_run_gives_way_to_what_a_daemon_has_scheduled() {
    let sandbox = Sandbox::with_jobs(&format!(
        "timezone = '{}'\n[quotas.q]\nper_day = 4\n[quotas.posts]\nper_day = 9
        [defaults]\ncommand = 'true'\nquota = 'q'\n[jobs]
        report = {{ schedule = '20:00-23:00', priority = 1, once_per = 'day' }}
        post = {{ schedule = '18,19:00', priority = 1, cards = 'posts' }}
        plain = {{ schedule = '19:30' }}",
        noon_zone(clock::now())
    ));
    let would = |flags: &str| {
        let line = format!("run by-hand --dry-run {flags} -- true");
        sandbox.run(&line).expect(0).stdout
    };
    assert!(!would("--quota q=4").contains("keeps"), "no daemon will run the evening's job");
    sandbox.run("daemon --for 1s").expect(0);
    let due = &story(&sandbox, "--without post --without plain")[0]["report ".len()..];
    sandbox.run("run by-hand --quota q=4 --skip-exit 9 -- true").expect(9);
    let kept = format!("q has 4 left today, and keeps 1 for higher priority: report at {due}");
    assert_eq!(history(&sandbox)[0]["detail"], kept);
    assert!(!would("--quota q=4 --priority 1").contains("keeps"));
    assert!(!would("--quota q=3").contains("keeps"));
    assert!(would("--quota q=3 --priority=-1").contains("keeps 2"));

    sandbox.run("pause report").expect(0);
    assert!(!would("--quota q=4").contains("keeps"));
    sandbox.run("resume report").expect(0);
    sandbox.run("run report").expect(0);
    assert!(!would("--quota q=3").contains("keeps"), "the report is done for today");
    sandbox.run("card add posts --id a").expect(0);
    assert!(would("--quota q=3").contains("keeps 1"));
}

/// The plan is of the whole day, so the daemon must be up before the first slot. On a slow machine
/// it may not be, and then the slots are set further ahead.
#[test]
fn the_daemon_does_what_the_plan_shows() {
    for lead in [3_i64, 12, 48] {
        let now = clock::now();
        let zone: offpeak_core::model::zone::Zone = noon_zone(now).parse().unwrap();
        let at = |seconds: i64| {
            zone.civil(now + SignedDuration::from_secs(lead + seconds)).strftime("%T")
        };
        let sandbox = Sandbox::with_jobs(&format!(
            "timezone = '{zone}'\n[quotas.q]\nper_day = 5\nheadroom = 1
            [defaults]\ncommand = 'true'\nquota = 'q'\n[jobs]
            low = {{ schedule = ['{}-{}'], priority = -1 }}
            middle = {{ schedule = '{}', jitter = '1s' }}
            follower = {{ after = 'middle' }}
            evening = {{ schedule = ['21:00', '22:00'], once_per = 'day', priority = 2 }}
            night = {{ schedule = '22:00-23:00', priority = 1 }}",
            at(0),
            at(2),
            at(3),
        ));
        let plan = sandbox.json("plan");
        let mut daemon = sandbox.spawn("daemon");
        let says_kept = || sandbox.run("run x --dry-run --quota q=4 -- true").stdout;
        let mut was_in_time = false;
        eventually("the daemon has loaded the file", || {
            let is_loaded = says_kept().contains("keeps");
            was_in_time = clock::now() < instant(&runs(&plan)[0]["slot"]);
            is_loaded || !was_in_time
        });
        let has_ended = |run: &&Value| !run["ended_at"].is_null();
        if was_in_time {
            eventually("three runs have ended", || {
                history(&sandbox).iter().filter(has_ended).count() == 3
            });
        }
        daemon.signal(Signal::TERM);
        daemon.finish().expect(0);
        if !was_in_time {
            continue;
        }
        let (history, planned) = (history(&sandbox), &runs(&plan)[..3]);
        assert_eq!(planned[0]["reason"], "quota");
        for planned in planned {
            let real = history.iter().find(|run| run["job"] == planned["job"]).unwrap();
            for field in ["slot", "outcome", "reason"] {
                assert_eq!(real[field], planned[field], "{field} of {real}");
            }
            // A follower is due when its leader really ends.
            assert!(real["due"] == planned["due"] || real["job"] == "follower", "{real}");
            assert_eq!(real["started_at"].is_null(), planned["start"].is_null());
        }
        return;
    }
    panic!("the daemon never came up in time");
}
