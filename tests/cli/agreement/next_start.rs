//! `status`, `why` and `plan` on when a job next starts.

use serde_json::Value;

use super::owed::rows;
use crate::owed::Noon;
use crate::sandbox::{Ran, Sandbox, shift_clock};

fn minute(instant: &Value) -> &str {
    &instant.as_str().unwrap_or_else(|| panic!("{instant} is no time"))[..16]
}

/// What `status` says. `why` must say the same.
#[track_caller]
fn next_start(noon: &Noon, job: &str) -> String {
    let status = noon.json("status");
    let next = &rows(&status["jobs"]).iter().find(|it| it["job"] == job).unwrap()["next_start"];
    assert_eq!(noon.json(&format!("why {job}"))["next_start"], *next);
    minute(next).to_owned()
}

fn first_planned(noon: &Noon, flags: &str) -> String {
    let plan = noon.json(&format!("plan {flags}"));
    let first = rows(&plan["runs"]).iter().find(|run| run["start"].is_string());
    minute(&first.unwrap_or_else(|| panic!("nothing starts in {plan}"))["start"]).to_owned()
}

#[test]
fn the_next_start_allows_for_what_is_used_and_done_as_the_plan_does() {
    let noon = Noon::new(
        r#"defaults = { command = "true", schedule = ["15:00", "23:00"] }
        [quotas]
        day.per_day = 1
        other.per_day = 1
        gap = { per_day = 9, min_gap = "5h" }
        night.per_day = 1
        long = { per_day = 9, min_gap = "5h" }
        [jobs]
        full = { quota = "day" }
        frequent = { quota = "other", schedule = "*/10 * * * *" }
        quiet = { quota = "night", quiet_hours = "22:00-06:00" }
        done = { once_per = "day" }
        waits = { quota = "gap" }
        hasty = { quota = "long", queue_limit = "1h" }"#,
    );
    let ran = |job: &str| noon.json(&format!("run {job}"));
    let at = |days, time: &str| format!("{}T{time}", noon.date(days));
    let began = minute(&ran("waits")["started_at"]).to_owned();
    let gap_ends = format!("{}{}", began[11..13].parse::<u8>().unwrap() + 5, &began[13..]);
    ["full", "frequent", "quiet", "done", "hasty"].iter().for_each(|job| drop(ran(job)));
    let (status, plan) = (noon.json("status"), noon.json("plan --days 2"));
    for (job, expected) in [
        ("full", at(1, "15:00")),
        ("frequent", at(1, "00:00")),
        ("quiet", at(1, "06:00")),
        ("done", at(1, "15:00")),
        ("waits", at(0, &gap_ends)),
        ("hasty", at(0, "23:00")),
    ] {
        let state = rows(&status["jobs"]).iter().find(|it| it["job"] == job).unwrap();
        let is_next =
            |run: &&Value| run["job"] == job && run["start"].as_str() > Some(&at(0, "14"));
        let planned = rows(&plan["runs"]).iter().find(is_next).unwrap();
        let why = noon.json(&format!("why {job}"));
        for start in [&state["next_start"], &why["next_start"], &planned["start"]] {
            assert_eq!(minute(start), expected, "{job}");
        }
    }
}

#[test]
fn a_job_with_cards_next_starts_when_one_can_go_out() {
    let noon = Noon::new(
        r#"defaults = { command = "true", schedule = ["15:00", "23:00"] }
        [quotas]
        booked.per_day = 1
        later.per_day = 1
        used.per_day = 1
        held.per_day = 1
        brief.per_day = 1
        empty.per_day = 1
        [jobs]
        booked.cards = "booked"
        later.cards = "later"
        used.cards = "used"
        held.cards = "held"
        brief.cards = "brief"
        empty.cards = "empty""#,
    );
    let at = |days, time: &str| format!("{}T{time}", noon.date(days));
    for quota in ["booked", "used", "held", "brief"] {
        noon.run(&format!("card add {quota} --id a")).expect(0);
    }
    noon.run(&format!("card add later --id a --date {}", noon.date(5))).expect(0);
    noon.run("run used").expect(0);
    noon.run("quota hold brief --until 18:00").expect(0);
    for quota in ["held", "empty"] {
        noon.run(&format!("quota hold {quota} --until {}", at(2, "09:00"))).expect(0);
    }
    let plan = noon.json("plan --days 3");
    for (job, expected) in [
        ("booked", at(0, "15:00")),
        // Another card may be booked by then.
        ("later", at(0, "15:00")),
        ("used", at(1, "15:00")),
        ("brief", at(0, "18:00")),
        // The 23:00 slot before it does not wait for a card of the next date.
        ("held", at(2, "15:00")),
        ("empty", at(2, "15:00")),
    ] {
        assert_eq!(next_start(&noon, job), expected, "{job}");
        let starts = |run: &&Value| run["job"] == job && run["start"].is_string();
        assert_eq!(minute(&rows(&plan["runs"]).iter().find(starts).unwrap()["start"]), expected);
    }
    noon.run("run held --dry-run").prints(&format!("is booked for {}", noon.date(2)));
}

#[test]
fn a_hold_on_one_account_leaves_the_next_start_to_the_others() {
    let noon = Noon::new(
        "quotas.q.per_day = 1\njobs.post = { command = 'true', schedule = '15:00', cards = 'q' }",
    );
    for (account, days) in [("a", 3), ("b", 2)] {
        noon.run(&format!("card add q/{account} --id x")).expect(0);
        noon.run(&format!("quota hold q/{account} --until {}T09:00", noon.date(days))).expect(0);
    }
    let expected = format!("{}T15:00", noon.date(2));
    assert_eq!(next_start(&noon, "post"), expected);
    assert_eq!(first_planned(&noon, "--days 3"), expected);
}

#[test]
fn a_plan_posts_for_the_accounts_that_only_the_store_knows() {
    let noon = Noon::new(
        "quotas.q.per_day = 1\njobs.post = { command = 'true', schedule = '15:00', cards = 'q' }",
    );
    noon.run("card add q/a --id x").expect(0);
    noon.run("run post").expect(0);
    let expected = format!("{}T15:00", noon.date(1));
    assert_eq!(next_start(&noon, "post"), expected);
    assert_eq!(first_planned(&noon, "--days 2"), expected);
}

#[test]
fn a_wait_for_a_card_of_today_goes_on_through_a_sleep_and_one_for_tomorrows_does_not() {
    let noon = Noon::new(
        "quotas.q.per_day = 1\njobs.post = { command = 'true', schedule = '15:00', cards = 'q' }",
    );
    noon.run("card add q --id x").expect(0);
    for (until, start) in [("23:30", "07:00"), ("03:00", "15:00")] {
        let date = noon.date((until < "12:00").into());
        noon.run(&format!("quota hold q --until {date}T{until}")).expect(0);
        let planned = first_planned(&noon, "--days 2 --sleep 23:00-07:00");
        assert_eq!(planned, format!("{}T{start}", noon.date(1)));
    }
}

#[test]
fn a_slot_waits_for_a_cards_own_time() {
    let noon = Noon::new(
        "quotas.q.per_day = 2\njobs.post = { command = 'true', schedule = '15:00', cards = 'q' }",
    );
    let time = format!("{}T18:00", noon.date(0));
    noon.run(&format!("card add q --id x --date {time}")).expect(0);
    assert_eq!(next_start(&noon, "post"), time);
}

#[test]
fn a_slot_in_a_full_hour_does_not_wait_for_the_card_of_the_next() {
    let sandbox = Sandbox::with_jobs(
        "quotas.q.per_hour = 1\n\
         jobs.post = { command = 'true', schedule = ['10:30', '12:30'], cards = 'q' }",
    );
    let at_ten = |line: &str| {
        let mut command = sandbox.command(&format!("--json {line}"));
        Ran::of(shift_clock(&mut command, "@2027-03-01 10:00:00")).expect(0).json()
    };
    at_ten("quota record q --id z --at 2027-03-01T10:00:00Z");
    at_ten("card add q --id x");
    assert_eq!(minute(&at_ten("why post")["next_start"]), "2027-03-01T12:30");
}

#[test]
fn a_slot_of_yesterday_that_is_still_owed_keeps_its_time_in_a_plan() {
    let noon = Noon::new("jobs.j = { command = 'true', schedule = '23:00', catch_up = true }");
    noon.play_past_until(2, -1, crate::owed::succeeds);
    let plan = noon.json("plan");
    let dues = Vec::from_iter(rows(&plan["runs"]).iter().map(|run| minute(&run["due"])));
    assert_eq!(dues, [-1, 0].map(|days| format!("{}T23:00", noon.date(days))));
    noon.run("plan").prints(&noon.date(-1).to_string()).prints("late: catch-up");
}
