//! `offpeak status`.

mod stalls;

use offpeak::base::output::table::width;
use serde_json::{Value, json};

use crate::daemon::Daemon;
use crate::processes::{Spawned, UNTIL_GO, run};
use crate::run::{await_verdict, far_from_now};
use crate::sandbox::{Ran, Sandbox, eventually};
use crate::servers::ClosedPort;

pub fn field(list: &Value, name: &str) -> Vec<String> {
    let text = |item: &Value| item[name].as_str().unwrap_or("null").to_owned();
    list.as_array().unwrap().iter().map(text).collect()
}

fn attention(sandbox: &Sandbox) -> Vec<String> {
    field(&sandbox.json("status")["attention"], "kind")
}

#[track_caller]
pub fn assert_fits(text: &str) {
    assert!(text.lines().all(|line| width(line) <= 80), "{text}");
}

#[test]
fn looking_creates_no_state() {
    let sandbox = Sandbox::with_jobs("quotas.q.per_day = 1\n[jobs.j]\ncommand = 'true'");
    let look = || {
        for line in ["status", "why j", "logs j", "history j"] {
            sandbox.run(line).expect(0);
            sandbox.json(line);
        }
        sandbox.run("doctor").prints("ok: ");
    };
    look();
    assert!(!sandbox.path("state").exists());
    offpeak::base::files::create_private_dir(&sandbox.path("state")).unwrap();
    look();
    assert_eq!(sandbox.path("state").read_dir().unwrap().count(), 0);
}

#[test]
fn standalone_runs_are_shown_with_no_jobs_file_and_a_failure_stands_until_a_success() {
    let sandbox = Sandbox::new();
    sandbox.run("status").expect(0).prints("no jobs");
    sandbox.run(&run("記事", "exit 3")).expect(3);
    sandbox.run("status").expect(0).prints("`offpeak why 記事`");
    sandbox.run(&run("記事 --only-if false", "true")).expect(0);
    let status = sandbox.json("status");
    assert_eq!(status["jobs"][0]["source"], "standalone");
    assert_eq!(status["jobs"][0]["last"]["outcome"], "skipped");
    assert_eq!(field(&status["attention"], "job"), ["記事"]);
    sandbox
        .run("status --check")
        .expect(1)
        .prints("it exited 3")
        .prints("`offpeak why 記事 --run 1`");

    sandbox.run(&run("記事", "true")).expect(0);
    assert_eq!(sandbox.json("status --check")["jobs"][0]["failing"], false);
}

#[test]
fn a_failure_needs_nobody_while_a_retry_is_to_come() {
    let sandbox = Sandbox::new();
    let _run = sandbox.spawn(&run("j --retries 1 --retry-delay 1h", "false"));
    await_verdict(&sandbox, "j", "pending/retry");
    let status = sandbox.json("status --check");
    assert_eq!(status["jobs"][0]["failing"], true);
    assert!(status["jobs"][0]["next_start"].is_string());
}

#[test]
fn it_shows_who_has_the_seats_and_who_waits() {
    let sandbox = Sandbox::with_jobs("pools.ai.size = 1");
    let _first = sandbox.spawn(&run("a --pool ai", UNTIL_GO));
    await_verdict(&sandbox, "a", "running");
    let _second = sandbox.spawn(&run("b --pool ai", "true"));
    await_verdict(&sandbox, "b", "pending/pool");
    let status = sandbox.json("status");
    assert_eq!(field(&status["running"], "job"), ["a"]);
    assert_eq!(field(&status["waiting"], "reason"), ["pool"]);
    assert_eq!(field(&status["pools"][0]["waiting"], "job"), ["b"]);
    assert_fits(&sandbox.run("status").expect(0).prints("1 of 1 taken by a").stdout);
}

#[test]
fn a_run_that_died_is_not_shown_as_running() {
    let sandbox = Sandbox::new();
    let supervisor = sandbox.spawn(&run("j", &format!("echo $$ > pid; {UNTIL_GO}")));
    let job = Spawned::named_in(&sandbox, "pid");
    drop(supervisor);
    sandbox.write("go", "");
    job.await_end();
    let status = sandbox.json("status");
    assert_eq!(status["running"], json!([]));
    assert_eq!(status["jobs"][0]["last"]["outcome"], "interrupted");
}

#[test]
fn an_unknown_card_comes_first_with_the_command_that_settles_it() {
    let quota = format!("quotas.site = {{ per_day = 1, day_starts = '{}' }}", far_from_now());
    let sandbox = Sandbox::with_jobs(&quota);
    sandbox.run("card add site/me --id 'a $b'").expect(0);
    sandbox.run(&run("post --cards site", "exit 1")).expect(1);
    let status = sandbox.json("status");
    assert_eq!(field(&status["attention"], "kind"), ["unknown_card", "failed"]);
    assert_eq!(
        (&status["quotas"][0]["used"], &status["quotas"][0]["free"]),
        (&json!(1), &json!(0))
    );
    let step = status["attention"][0]["next_step"].as_str().unwrap();
    assert_eq!(sandbox.json("why post")["next_step"], step);
    sandbox.run(step.split('`').nth(1).unwrap().strip_prefix("offpeak ").unwrap()).expect(0);
    assert_eq!(attention(&sandbox), ["failed"]);
}

#[test]
fn it_follows_the_daemon_through_a_broken_edit_and_a_stop() {
    let jobs = "[jobs.j]\ncommand = 'true'\nschedule = '2199-01-01 06:30'\n";
    let sandbox = Sandbox::with_jobs(jobs);
    assert_eq!(attention(&sandbox), ["no_daemon"]);
    let daemon = Daemon::start(&sandbox);
    let status = sandbox.json("status --check");
    assert_eq!(status["daemon"]["running"], true);
    assert_eq!(status["jobs"][0]["next_start"], "2199-01-01T06:30:00+00:00");

    sandbox.write("offpeak.toml", format!("{jobs}timeout = 'soon'"));
    eventually("the edit is finished", || attention(&sandbox) == ["broken_edit"]);
    assert_eq!(sandbox.json("why j")["reason"], "not_due_yet");
    // A terminal that knows nothing of the daemon's file still hears of the edit.
    eventually("the daemon has refused the edit", || {
        let ran = Ran::of(sandbox.command("status").env_remove("OFFPEAK_CONFIG"));
        ran.expect(0).stdout.contains("an edit is not in use")
    });

    daemon.stop();
    assert_eq!(attention(&sandbox), ["no_daemon", "broken_edit"]);
    std::fs::remove_file(sandbox.path("offpeak.toml")).unwrap();
    assert_eq!(attention(&sandbox), [""; 0]);
}

#[test]
fn a_broken_file_hides_no_history_even_if_no_daemon_ever_saved_it() {
    let sandbox = Sandbox::with_jobs("[jobs.j]\ncommand = 'echo said'\n");
    sandbox.run("run j").expect(0);
    sandbox.write("offpeak.toml", "[jobs.j\n");
    assert_eq!(attention(&sandbox), ["broken_edit"]);
    sandbox.run("why j").expect(0).prints("j succeeded");
    sandbox.run("logs j").expect(0).prints("said");
    sandbox.run("history").expect(0).prints("succeeded");

    // The local store would be the wrong one.
    sandbox.write("offpeak.toml", "database = 'postgres://127.0.0.1:1/jobs'\n[jobs.j\n");
    sandbox.run("status").expect(2);
}

#[test]
fn a_pause_moves_the_next_start_and_its_note_stays_text() {
    let sandbox = Sandbox::with_jobs("[jobs.j]\ncommand = 'true'\nschedule = '06:30'\n");
    sandbox.run("pause j --until 2199-01-01 --note '\u{1b}[2J引っ越し'").expect(0);
    assert_eq!(sandbox.json("status")["jobs"][0]["next_start"], "2199-01-01T06:30:00+00:00");
    sandbox.run("status --all").expect(0).prints("\\u{1b}[2J引っ越し");
    sandbox.run("pause").expect(0);
    assert_eq!(sandbox.json("status")["jobs"][0]["next_start"], Value::Null);
    sandbox.run("status").expect(0).prints("every job is paused");
}

#[test]
fn a_thousand_jobs_fit_one_screen_with_the_trouble_on_it() {
    let job = |n| {
        format!(
            "[jobs.'とても長い名前の記事生成ジョブ-{n}']\ncommand = 'true'\nschedule = 'H * * * *'\n"
        )
    };
    let jobs: String = (0..999).map(job).collect();
    let sandbox = Sandbox::with_jobs(&(jobs + "[jobs.zz]\ncommand = 'false'"));
    sandbox.run("run zz").expect(1);
    let screen = sandbox.run("status").expect(0).prints("zz failed at").prints("more jobs").stdout;
    assert_fits(&screen);
    assert!(screen.lines().count() <= 50, "{screen}");
    assert!(sandbox.run("status --all").stdout.lines().count() > 1000);
    assert_eq!(sandbox.json("status")["jobs"].as_array().unwrap().len(), 1000);
}

#[test]
fn a_writer_in_the_middle_of_a_transaction_does_not_hold_it_up() {
    let sandbox = Sandbox::new();
    sandbox.run(&run("j", "true")).expect(0);
    let store = rusqlite::Connection::open(sandbox.path("state/offpeak.db")).unwrap();
    store.execute_batch("BEGIN IMMEDIATE; DELETE FROM runs").unwrap();
    assert_eq!(field(&sandbox.json("status")["jobs"], "job"), ["j"]);
    assert_eq!(sandbox.json("why j")["outcome"], "succeeded");
}

#[test]
fn a_notice_that_could_not_be_sent_is_shown_without_its_address() {
    let port = ClosedPort::new();
    let sandbox =
        Sandbox::with_jobs(&format!("notify.webhook = 'http://{}/hunter2'", port.address()));
    sandbox.run(&run("j", "false")).expect(1);
    eventually("a try has failed", || attention(&sandbox) == ["failed", "undelivered"]);
    for line in ["status", "why j", "doctor"] {
        let ran = sandbox.run(line).prints("1 notice could not be sent by webhook 1");
        assert!(!ran.stdout.contains("hunter2"), "{ran:?}");
    }
    // Giving the channel up is also a way to mend it.
    sandbox.write("offpeak.toml", "");
    assert_eq!(attention(&sandbox), ["failed"]);
    sandbox.run("notify list").expect(0).prints("webhook 1: 1 notice");
}

#[test]
fn a_damaged_store_is_never_shown_as_an_empty_one() {
    let sandbox = Sandbox::new();
    sandbox.run(&run("j", "true")).expect(0);
    std::fs::remove_file(sandbox.path("state/offpeak.db")).unwrap();
    sandbox.run("status").expect(125).says("damaged");
}
