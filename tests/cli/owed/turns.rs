//! Jobs that are short of quota night after night, and jobs that stop succeeding.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{NOTICES, Noon, attention, await_notice, succeeds};
use crate::daemon::Daemon;
use crate::plan::runs;
use crate::processes::history;
use crate::sandbox::eventually;

/// 25 jobs, with room for 23.
fn crowded(schedule: &str) -> Noon {
    let jobs: String = (0..25).map(|number| format!("[jobs.j{number:02}]\n")).collect();
    let defaults = format!("command = 'true'\nquota = 'q'\nschedule = '{schedule}'");
    Noon::new(&format!("quotas.q.per_day = 23\n[defaults]\n{defaults}\n{jobs}"))
}

#[track_caller]
fn assert_fair_over_14_nights<'a>(runs: impl IntoIterator<Item = &'a Value>) {
    let mut losses = BTreeMap::<&str, u32>::new();
    for run in runs.into_iter().filter(|run| run["outcome"] != "succeeded") {
        assert_eq!(run["reason"], "quota", "{run}");
        *losses.entry(run["job"].as_str().unwrap()).or_default() += 1;
    }
    assert_eq!(losses.values().sum::<u32>(), 28, "no room is wasted: {losses:?}");
    assert!(losses.values().all(|lost| *lost <= 2), "{losses:?}");
}

#[test]
fn of_25_jobs_with_room_for_23_none_loses_more_than_2_of_14_nights() {
    for schedule in ["01:00-06:00", "03:00"] {
        assert_fair_over_14_nights(runs(&crowded(schedule).json("plan --days 14")));
    }
}

#[test]
fn a_plan_goes_on_from_the_turns_that_the_daemon_has_recorded() {
    let (midway, whole) = (crowded("20:00-23:00"), crowded("20:00-23:00"));
    midway.play_past(5, succeeds);
    let (past, plan) = (history(&midway), midway.json("plan --days 9"));
    assert_fair_over_14_nights(past.iter().chain(runs(&plan)));

    let tonight = |plan: &Value| -> Vec<Value> {
        let is_tonight =
            |run: &&Value| run["slot"].as_str().unwrap().starts_with(&midway.date(0).to_string());
        runs(plan)
            .iter()
            .filter(is_tonight)
            .map(|run| json!([run["job"], run["outcome"]]))
            .collect()
    };
    let unbroken = whole.json(&format!("plan --from {} --days 6", whole.date(-5)));
    assert_eq!(tonight(&plan), tonight(&unbroken));
}

#[test]
fn a_starved_job_is_reported_until_it_is_acknowledged_or_starts() {
    let jobs = |limit| {
        format!(
            "{NOTICES}\nquotas.q.per_day = {limit}\ndefaults = {{ command = 'true', quota = 'q' }}
            jobs.low.schedule = '01:00'
            jobs.high = {{ schedule = '02:00', priority = 1 }}"
        )
    };
    let two_nights = Noon::new(&jobs(1));
    two_nights.play_past(1, succeeds);
    assert_eq!(attention(&two_nights), [""; 0]);

    let noon = Noon::new(&jobs(1));
    noon.play_past(2, succeeds);
    assert_eq!(attention(&noon), ["starved low"]);
    noon.run("digest").prints("? low has found no room in its quota for 2d");
    noon.run("notify deliver").expect(0);
    assert_eq!(noon.read("notices").matches("[starved]").count(), 1);
    noon.run("ack low").expect(0).prints("cleared: low has found no room");
    assert_eq!(attention(&noon), [""; 0]);

    noon.edit(&jobs(2));
    noon.run("retry low").expect(0).says(&noon.date(0).to_string());
    await_notice(&noon, "low recovered");
}

#[test]
fn a_job_with_no_success_for_its_stale_after_is_reported_whatever_the_reason() {
    let noon = Noon::new(&format!(
        "{NOTICES}\ndefaults = {{ command = 'true', schedule = '01:00', stale_after = '2d' }}
        jobs.fine = {{}}
        jobs.idle.only_if = 'test -e work'"
    ));
    noon.play_past(3, |call| {
        let is_refused = call.kind == offpeak_playback::Kind::OnlyIf && call.run.id > 2;
        offpeak_playback::Act::exits(is_refused.into(), std::time::Duration::ZERO)
    });
    assert_eq!(attention(&noon), ["stale idle"]);
    noon.run("ack idle").expect(0).says("not cleared: idle has had no success for 3d");
    let daemon = Daemon::start(&noon);
    await_notice(&noon, "idle has had no success for");
    noon.write("work", "");
    noon.run("run idle").expect(0);
    await_notice(&noon, "idle recovered");
    noon.run("status --check").expect(0);
    daemon.stop();
}

#[test]
fn staleness_is_noticed_with_no_run_under_a_daemon_and_at_a_call_under_cron() {
    let noon =
        Noon::new(&format!("{NOTICES}\njobs.j = {{ command = 'true', stale_after = '1s' }}"));
    noon.run("run j").expect(0);
    let daemon = Daemon::start(&noon);
    await_notice(&noon, "[stale]\n");
    daemon.stop();

    eventually("the call is stale", || {
        noon.run("run called --stale-after 1s --only-if false -- true").expect(0);
        noon.read("notices").contains("called has never succeeded")
    });
}
