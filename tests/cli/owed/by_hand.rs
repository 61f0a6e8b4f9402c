//! `retry`, `ack` and `run --force`.

use std::time::Duration;

use offpeak_playback::{Act, Call};

use super::{Noon, attention, succeeds};
use crate::daemon::{Daemon, await_lines};
use crate::processes::UNTIL_GO;
use crate::run::{await_verdict, verdicts};
use crate::sandbox::eventually;

fn fails(_: &Call<'_>) -> Act {
    Act::exits(1, Duration::ZERO)
}

fn nightly(schedule: &str) -> String {
    format!(
        "defaults = {{ command = 'echo $OFFPEAK_JOB $OFFPEAK_DATE >> ran', once_per = 'day' }}
        jobs.write.schedule = '{schedule}'
        jobs.publish.after = 'write'"
    )
}

#[test]
fn retry_redoes_yesterday_with_its_followers_and_tonight_still_runs() {
    for how in ["", "--queue"] {
        let noon = Noon::new(&nightly("23:00"));
        noon.play_past(1, fails);
        let (yesterday, today) = (noon.date(-1), noon.date(0));
        assert_eq!(attention(&noon), ["failed write"]);
        noon.run("why write").prints("`offpeak retry write --run 1`");
        noon.run("retry publish").expect(2).says("`offpeak retry write`");
        noon.run("retry write --dry-run").says(&yesterday.to_string()).prints("would run now");

        let daemon = Daemon::start(&noon);
        noon.run(&format!("retry write {how}")).expect(0);
        await_verdict(&noon, "publish", "succeeded");
        assert_eq!(attention(&noon), [""; 0]);
        noon.run("retry write").expect(2).says("no slot that failed");
        noon.run("retry write --run 1").expect(2).says("succeeded in run 2");
        assert!(!noon.run("why write --run 1").stdout.contains("offpeak retry write"));
        noon.run("run write --dry-run").prints("would run now");
        assert_eq!(noon.json("plan")["runs"][0]["outcome"], "succeeded");

        // Tonight comes early.
        noon.edit(&nightly("every 1s"));
        await_lines(&noon, "ran", 4);
        daemon.stop();
        let ran =
            format!("write {yesterday}\npublish {yesterday}\nwrite {today}\npublish {today}\n");
        assert_eq!(noon.read("ran"), ran);
    }
}

#[test]
fn a_missed_slot_is_redone_by_retry_and_not_by_run() {
    let noon = Noon::new("jobs.j = { command = 'true', schedule = '11:30', catch_up = false }");
    noon.play_past(0, succeeds);
    let daemon = Daemon::start(&noon);
    await_verdict(&noon, "j", "missed/catch_up");
    let why = noon.run("why j").prints("`offpeak retry j --run 1`").stdout;
    assert!(!why.contains("`offpeak run"), "{why}");
    noon.run("retry j").expect(0).says("11:30");
    noon.run("status --check").expect(0);
    daemon.stop();
}

#[test]
fn a_retry_and_a_slot_of_one_job_wait_for_each_other() {
    let jobs = |schedule| {
        format!("[jobs.j]\ncommand = '''echo $OFFPEAK_ATTEMPT >> ran; {UNTIL_GO}'''\n{schedule}")
    };
    let noon = Noon::new(&jobs(""));
    noon.run("run j -- false").expect(1);
    let daemon = Daemon::start(&noon);
    let call = noon.spawn("run j");
    await_lines(&noon, "ran", 1);
    noon.run("retry j --queue").expect(0);
    await_verdict(&noon, "j", "pending/overlap");
    noon.write("go", "");
    call.finish().expect(0);
    eventually("the retry is done", || {
        verdicts(&noon, "j") == ["failed", "succeeded", "succeeded"]
    });

    std::fs::remove_file(noon.path("go")).unwrap();
    noon.run("retry j --run 1 --force --queue").expect(0);
    await_lines(&noon, "ran", 3);
    noon.edit(&jobs("schedule = 'every 1s'"));
    await_verdict(&noon, "j", "pending/overlap");
    noon.write("go", "");
    await_lines(&noon, "ran", 4);
    daemon.stop();
    assert!(noon.read("ran").starts_with("1\n2\n3\n1\n"));
}

#[test]
fn a_retry_that_cannot_start_leaves_the_daemons_own_attempt_owed() {
    let job = "quotas.q.per_day = 9\njobs.leader.command = 'true'
        [jobs.j]\ncommand = 'test -e mended'\nquota = 'q'\nretries = 1\nretry_delay = '2h'";
    for (trigger, start, origin) in [
        ("", Some("queue add j"), "queue"),
        ("after = 'leader'", Some("run leader"), "after"),
        ("schedule = '11:30'", None, "catch_up"),
    ] {
        let noon = Noon::new(&format!("{job}\n{trigger}"));
        noon.play_past(0, succeeds);
        let daemon = Daemon::start(&noon);
        start.map(|line| noon.run(line).expect(0));
        await_verdict(&noon, "j", "pending/retry");
        let next_start = || noon.json("status")["jobs"][0]["next_start"].clone();
        let planned = next_start();
        assert!(planned.is_string());

        noon.run("quota hold q --for 1h").expect(0);
        noon.run("retry j --queue-limit 0").expect(0).says("on hold");
        assert_eq!(verdicts(&noon, "j"), ["failed", "skipped/quota", "pending/retry"], "{origin}");
        assert_eq!(noon.json("history j")[2]["origin"], origin);
        assert_eq!(next_start(), planned);

        noon.run("quota hold q --lift").expect(0);
        noon.write("mended", "");
        noon.run("retry j").expect(0);
        daemon.stop();
        assert_eq!(verdicts(&noon, "j"), ["failed", "skipped/quota", "succeeded"]);
    }
}

#[test]
fn retry_finds_a_queued_run_whose_job_was_out_of_the_file() {
    let job = "jobs.j.command = 'cat >> ran'";
    let noon = Noon::new(job);
    noon.run("queue add j --input kept").expect(0);
    noon.edit("");
    let daemon = Daemon::start(&noon);
    noon.run("queue wait 1").expect(1);
    daemon.stop();
    assert_eq!(verdicts(&noon, "j"), ["skipped/removed"]);
    noon.edit(job);
    noon.run("retry j").expect(0);
    assert_eq!(noon.read("ran"), "kept");
    noon.run("status --check").expect(0);
}

#[test]
fn retry_never_restarts_a_card_that_is_unknown_or_done() {
    let noon = Noon::new(
        "quotas.site.per_day = 5\njobs.post = { cards = 'site', command = 'echo >> posts; false' }",
    );
    noon.run("card add site --id a").expect(0);
    noon.run("run post").expect(1);
    for flags in ["", "--run 1 --force", "--queue"] {
        noon.run(&format!("retry post {flags}")).expect(3).says("card a of site is unknown");
    }
    noon.run("ack").expect(0).says("not cleared: card a of site");
    noon.run("status --check").expect(1);
    noon.run("card done site --id a").expect(0);
    noon.run("retry post --run 1 --force").expect(3).says("is done");
    assert_eq!(noon.read("posts"), "\n");
}

#[test]
fn ack_clears_a_failure_until_the_next_and_leaves_it_to_retry() {
    let noon = Noon::new("defaults.command = 'test -e mended'\n[jobs.a]\n[jobs.b]");
    noon.run("run a").expect(1);
    noon.run("run b").expect(1);
    noon.run("ack a typo").expect(2);
    noon.run("ack a").expect(0).prints("cleared: a failed");
    assert_eq!(attention(&noon), ["failed b"]);
    noon.run("why a").prints("acknowledged");
    noon.run("run a").expect(1);
    assert_eq!(noon.json("ack").as_array().unwrap().len(), 2);
    noon.run("status --check").expect(0);
    noon.write("mended", "");
    noon.run("retry b").expect(0).says("attempt 2");
}

#[test]
fn force_passes_the_calendar_and_never_an_overlap_a_pool_or_a_quota() {
    let noon = Noon::new("");
    let dry_and_real = |flags: &str, would_run: bool| {
        let line = format!("run j --queue-limit 0 --skip-exit 9 {flags}");
        assert_eq!(noon.json(&format!("{line} --dry-run"))["would_run"], would_run, "{flags}");
        assert_eq!(noon.run(&line).code == Some(0), would_run, "{flags}");
    };
    noon.edit(&format!(
        "quotas.q.per_day = 9\npools.one = 1\n[jobs.j]\ncommand = 'true'\nonce_per = 'day'
        skip_dates = [{}]\nquiet_hours = '06:00-18:00'\nquota = 'q'\npool = 'one'",
        noon.date(0)
    ));
    noon.run("pause j").expect(0);
    dry_and_real("", false);
    (0..2).for_each(|_| dry_and_real("--force", true));
    for (count, other) in (1..).zip(["run j --force", "run other --pool one"]) {
        let call = noon.spawn(&format!("{other} -- sh -c 'echo >> ran; {UNTIL_GO}; rm go'"));
        await_lines(&noon, "ran", count);
        dry_and_real("--force", false);
        noon.write("go", "");
        call.finish().expect(0);
    }
    noon.run("quota hold q --for 5h").expect(0);
    dry_and_real("--force", false);
    assert_eq!(verdicts(&noon, "j")[4..], ["failed/overlap", "failed/pool", "skipped/quota"]);
}
