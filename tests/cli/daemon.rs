//! The daemon, with real time and real supervisors.

mod faults;
mod state;
mod upgrades;
mod writers;

use std::collections::BTreeSet;

use offpeak::os::identity::Signal;
use serde_json::Value;

use crate::processes::{Spawned, UNTIL_GO, history, shell};
use crate::run::{await_verdict, far_from_now, verdicts};
use crate::sandbox::{Background, Sandbox, eventually};
use crate::servers::ClosedPort;

/// A daemon whose journal is the file `journal`.
pub struct Daemon(Background);

impl Daemon {
    /// Returns once it has loaded the file.
    pub fn start(sandbox: &Sandbox) -> Self {
        Self::start_as(sandbox, "exec offpeak daemon")
    }

    /// `line` is shell text that ends by becoming the daemon.
    pub fn start_as(sandbox: &Sandbox, line: &str) -> Self {
        let starts = || sandbox.read("journal").matches("started: ").count();
        let before = starts();
        let line = format!("exec 2>> journal; {line}");
        let daemon = Self(Background::of(sandbox.program("sh").args(["-c", &line])));
        eventually("the daemon has started", || starts() > before);
        daemon
    }

    pub fn stop(mut self) {
        self.0.signal(Signal::TERM);
        self.0.finish().expect(0);
    }
}

#[track_caller]
pub fn await_journal(sandbox: &Sandbox, words: &str) {
    eventually(&format!("the journal says {words:?}"), || sandbox.read("journal").contains(words));
}

#[track_caller]
pub fn await_lines(sandbox: &Sandbox, file: &str, count: usize) {
    eventually(&format!("{file} has {count} lines"), || {
        sandbox.read(file).lines().count() >= count
    });
}

/// Notices go to the file `notices`, and a job adds a line to `ran` each second.
const TICKING: &str = r#"
notify.command = 'cat >> notices'
[jobs.j]
schedule = "every 1s"
command = "echo >> ran"
"#;

/// Waits for runs that began after this call.
#[track_caller]
fn await_more_runs(sandbox: &Sandbox) {
    await_lines(sandbox, "ran", sandbox.read("ran").lines().count() + 2);
}

#[track_caller]
fn await_notice(sandbox: &Sandbox, words: &str) {
    eventually(&format!("a notice says {words:?}"), || sandbox.read("notices").contains(words));
}

fn is_stalled(sandbox: &Sandbox) -> bool {
    let ran = sandbox.run("status --check --json");
    crate::status::field(&ran.json()["attention"], "kind").contains(&"stalled_daemon".into())
        && ran.code == Some(1)
}

fn instant(run: &Value, field: &str) -> jiff::Timestamp {
    run[field].as_str().unwrap().parse().unwrap()
}

#[test]
fn one_file_ends_the_three_failures() {
    let port = ClosedPort::new();
    let sandbox = Sandbox::with_jobs(&format!(
        r#"
        pools.ai.size = 1
        quotas.site = {{ per_day = 1, day_starts = "{day_starts}" }}
        [defaults]
        schedule = "every 1s"
        once_per = "day"
        day_starts = "{day_starts}"
        [jobs.left]
        command = "mkdir seat && offpeak card add site --id left && rmdir seat"
        pool = "ai"
        [jobs.right]
        command = "mkdir seat && offpeak card add site --id right && rmdir seat"
        pool = "ai"
        [jobs.publish]
        command = 'echo $OFFPEAK_CARD_ID >> posts'
        cards = "site"
        needs = "{url}"
        "#,
        day_starts = far_from_now(),
        url = port.url(),
    ));
    let daemon = Daemon::start(&sandbox);
    await_verdict(&sandbox, "left", "skipped/done");
    await_verdict(&sandbox, "right", "skipped/done");
    await_verdict(&sandbox, "publish", "pending/network");
    assert_eq!(sandbox.read("posts"), "");
    let _site = port.open(200);
    await_verdict(&sandbox, "publish", "skipped/done");
    daemon.stop();

    assert!(history(&sandbox).iter().all(|run| run["outcome"] != "failed"));
    let cards = sandbox.json("card list site");
    assert_eq!([&cards[0]["state"], &cards[1]["state"]], ["done", "queued"]);
    assert_eq!(sandbox.read("posts").trim(), cards[0]["id"]);
    let date = |card: &Value| card["date"].as_str().unwrap().parse::<jiff::civil::Date>().unwrap();
    assert_eq!(date(&cards[0]).tomorrow().unwrap(), date(&cards[1]));
}

#[test]
fn every_slot_has_one_row_and_none_starts_early_across_a_restart() {
    let sandbox = Sandbox::with_jobs(
        "catch_up_gap = 0\n[jobs.j]\nschedule = 'every 1s'\ncommand = 'echo $OFFPEAK_SLOT >> slots'",
    );
    let daemon = Daemon::start(&sandbox);
    await_lines(&sandbox, "slots", 2);
    daemon.stop();
    let stopped = offpeak::os::clock::awake();
    eventually("slots have gone by", || offpeak::os::clock::awake().since(stopped).as_secs() >= 3);
    let daemon = Daemon::start(&sandbox);
    await_lines(&sandbox, "slots", sandbox.read("slots").lines().count() + 2);
    daemon.stop();

    let runs = history(&sandbox);
    for pair in runs.windows(2) {
        let gap = instant(&pair[1], "slot").duration_since(instant(&pair[0], "last_slot"));
        assert_eq!(gap.as_millis(), 1000, "{pair:?}");
    }
    let mut started = runs.iter().filter(|run| !run["started_at"].is_null());
    assert!(started.all(|run| instant(run, "started_at") >= instant(run, "due")));
    let missed = |run: &&Value| run["outcome"] == "missed";
    assert!(
        runs.iter()
            .filter(missed)
            .any(|run| { run["detail"].as_str().unwrap().contains("the daemon was not running") })
    );
    let slots = sandbox.read("slots");
    assert_eq!(slots.lines().collect::<BTreeSet<_>>().len(), slots.lines().count());
}

#[test]
fn there_is_one_daemon_for_a_state_directory_and_it_needs_a_good_file() {
    Sandbox::new().run("daemon").expect(2).says("offpeak init");
    Sandbox::with_jobs("[jobs.j]\nshedule = '06:30'").run("daemon").expect(2).says("`schedule`");
    Sandbox::with_jobs("").run("daemon").expect(2).says("the jobs file is empty");
    let sandbox = Sandbox::with_jobs("# no jobs");
    let daemon = Daemon::start(&sandbox);
    sandbox.run("daemon").expect(1).says("already running");
    daemon.stop();
    sandbox.run("daemon --for 100ms").expect(0);
}

#[test]
fn an_edit_takes_effect_and_a_broken_one_changes_nothing() {
    let job = |word: &str| {
        format!(
            "quotas.q.per_day = 9\n[jobs.j]\nschedule = 'every 1s'\n\
             command = 'offpeak card list q && echo >> {word}'\n"
        )
    };
    let sandbox = Sandbox::with_jobs(&job("old"));
    let daemon = Daemon::start(&sandbox);
    await_lines(&sandbox, "old", 1);
    sandbox.write("offpeak.toml", job("new"));
    await_lines(&sandbox, "new", 1);

    // As an editor saves: beside the file, then over it.
    sandbox.write("draft", job("broken") + "timeout = 'soon'");
    shell(&sandbox, "mv draft offpeak.toml").expect(0);
    await_journal(&sandbox, "the edit is not used");
    await_lines(&sandbox, "new", sandbox.read("new").lines().count() + 2);
    sandbox.run("history j").expect(0).says("last good copy");

    sandbox.write("offpeak.toml", job("mended"));
    await_lines(&sandbox, "mended", 1);
    daemon.stop();
    assert!(!sandbox.path("broken").exists());
}

#[test]
fn a_file_that_is_empty_for_a_while_loses_no_run() {
    let port = ClosedPort::new();
    let file =
        format!("[jobs.j]\nschedule = '@reboot'\nneeds = '{}'\ncommand = 'true'", port.url());
    let sandbox = Sandbox::with_jobs(&file);
    let daemon = Daemon::start(&sandbox);
    await_verdict(&sandbox, "j", "pending/network");
    sandbox.write("offpeak.toml", "");
    await_journal(&sandbox, "the jobs file is empty");
    sandbox.write("offpeak.toml", &file);
    let _site = port.open(200);
    await_verdict(&sandbox, "j", "succeeded");
    sandbox.write("offpeak.toml", "# no jobs");
    await_journal(&sandbox, "reloaded: 0 jobs");
    daemon.stop();
}

#[test]
fn an_edit_of_the_quota_file_takes_effect() {
    let sandbox = Sandbox::with_jobs(
        "quota_file = 'limits.json'\n[jobs.j]\nschedule = 'every 1s'\nquota = 'q'\ncommand = 'echo >> ran'",
    );
    sandbox.write("limits.json", r#"{"q": {"per_month": 1}}"#);
    let daemon = Daemon::start(&sandbox);
    await_verdict(&sandbox, "j", "skipped/quota");
    sandbox.write("limits.json", r#"{"q": {"per_month": 100}}"#);
    await_lines(&sandbox, "ran", 3);
    daemon.stop();
}

#[test]
fn retries_and_followers_are_dispatched() {
    let sandbox = Sandbox::with_jobs(
        r#"
        [jobs.first]
        schedule = "@reboot"
        command = 'echo first $OFFPEAK_ATTEMPT >> order; test $OFFPEAK_ATTEMPT = 2'
        retries = 3
        retry_delay = "100ms"
        [jobs.second]
        after = "first"
        command = 'echo second >> order'
        "#,
    );
    let daemon = Daemon::start(&sandbox);
    await_verdict(&sandbox, "second", "succeeded");
    sandbox.run("run first -- true").expect(0);
    await_lines(&sandbox, "order", 4);
    daemon.stop();
    sandbox.run("daemon --for 1s").expect(0);
    assert_eq!(sandbox.read("order"), "first 1\nfirst 2\nsecond\nsecond\n");
}

#[test]
fn at_shutdown_a_running_job_finishes_alone_and_a_waiting_one_stays_owed() {
    let sandbox = Sandbox::with_jobs(&format!(
        "pools.p.size = 1\n[jobs.long]\nschedule = '@reboot'\npool = 'p'\ncommand = '''{UNTIL_GO}'''\n"
    ));
    let daemon = Daemon::start(&sandbox);
    await_verdict(&sandbox, "long", "running");
    let next = "[jobs.next]\nschedule = 'every 1s'\npool = 'p'\ncommand = 'true'";
    sandbox.write("offpeak.toml", sandbox.read("offpeak.toml") + next);
    await_verdict(&sandbox, "next", "pending/pool");
    daemon.stop();
    assert_eq!(verdicts(&sandbox, "long"), ["running"]);
    sandbox.write("go", "");
    await_verdict(&sandbox, "long", "succeeded");
    assert!(verdicts(&sandbox, "next").last().unwrap().starts_with("pending"));

    let daemon = Daemon::start(&sandbox);
    await_verdict(&sandbox, "next", "succeeded");
    daemon.stop();
}

#[test]
fn a_job_that_kills_the_daemon_is_not_started_again() {
    let sandbox = Sandbox::with_jobs(
        r#"
        [jobs.killer]
        schedule = "@reboot"
        command = 'echo ran >> ran; kill -KILL $(cat daemon.pid) $PPID'
        [jobs.witness]
        schedule = "every 1s"
        command = "echo >> seen"
        "#,
    );
    assert_eq!(shell(&sandbox, "echo $$ > daemon.pid; exec offpeak daemon").code, None);
    let daemon = Daemon::start(&sandbox);
    await_verdict(&sandbox, "killer", "interrupted/crash");
    await_lines(&sandbox, "seen", sandbox.read("seen").lines().count() + 2);
    daemon.stop();
    assert_eq!(sandbox.read("ran"), "ran\n");
}

#[test]
fn the_daemon_ends_an_orphan_at_its_timeout() {
    let sandbox = Sandbox::with_jobs(
        r#"
        [jobs.j]
        schedule = "every 1s"
        timeout = 3
        command = 'test -e pid && exit; echo $$ > pid; kill -KILL $PPID; exec sleep 600'
        "#,
    );
    let daemon = Daemon::start(&sandbox);
    await_journal(&sandbox, "j succeeded");
    daemon.stop();
    assert!(verdicts(&sandbox, "j").contains(&"timed_out/timeout".into()));
}

#[test]
fn the_daemons_runs_and_standalone_ones_share_a_pool() {
    let sandbox = Sandbox::with_jobs(
        "pools.p.size = 1\n[jobs.j]\nschedule = '@reboot'\npool = 'p'\ncommand = 'echo j >> order'",
    );
    let work = format!("echo $$ > pid; {UNTIL_GO}; echo by-hand >> order");
    let by_hand = sandbox.spawn(&crate::processes::run("by-hand --pool p", &work));
    let _job = Spawned::named_in(&sandbox, "pid");
    let daemon = Daemon::start(&sandbox);
    await_verdict(&sandbox, "j", "pending/pool");
    sandbox.write("go", "");
    by_hand.finish().expect(0);
    await_verdict(&sandbox, "j", "succeeded");
    daemon.stop();
    assert_eq!(sandbox.read("order"), "by-hand\nj\n");
}
