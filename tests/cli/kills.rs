//! The daemon and its supervisors are killed at random under a busy file. The jobs keep a record of
//! their own, and the history must agree with it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use offpeak::os::identity::{self, Signal};
use offpeak_core::model::process::ProcessId;
use serde_json::Value;

use crate::daemon::{Daemon, await_lines};
use crate::processes::history;
use crate::sandbox::{Background, PATIENCE, Sandbox, eventually};

const KILLS: usize = 200;
const JOBS: usize = 6;
const SEATS: usize = 2;

/// Each line is one `write` to a file opened for appending, so the order of the lines is true.
const WORK: &str = r#"
run="$OFFPEAK_JOB $OFFPEAK_SLOT $OFFPEAK_ATTEMPT"
echo "begin $run" >> record
sleep 0.1
echo "end $run" >> record
test "$OFFPEAK_JOB $OFFPEAK_ATTEMPT" != "j0 1"
"#;

fn busy_file() -> String {
    let jobs: String = (0..JOBS).map(|n| format!("[jobs.j{n}]\nschedule = 'every 1s'\n")).collect();
    format!(
        "catch_up_gap = 0\npools.p.size = {SEATS}\n\
         [defaults]\ncommand = '''{WORK}'''\npool = 'p'\nretries = 1\nretry_delay = '50ms'\n\
         {jobs}[jobs.follower]\nafter = 'j1'\n"
    )
}

/// The living supervisors that the store names. They are this test's own descendants.
fn supervisors(sandbox: &Sandbox) -> Vec<ProcessId> {
    let store = rusqlite::Connection::open(sandbox.path("state/offpeak.db")).unwrap();
    store.busy_timeout(PATIENCE).unwrap();
    let sql = "SELECT supervisor FROM runs WHERE ended_at IS NULL AND supervisor IS NOT NULL";
    let mut query = store.prepare(sql).unwrap();
    let named = query.query_map([], |row| row.get::<_, String>(0)).unwrap();
    named.map(|text| text.unwrap().parse().unwrap()).filter(identity::is_alive).collect()
}

fn kill_at_random(sandbox: &Sandbox) {
    let mut dice = fastrand::Rng::with_seed(1);
    let start = || Background::of(sandbox.program("sh").args(["-c", "exec offpeak daemon 2>&-"]));
    let mut daemon = start();
    let mut kills = 0;
    while kills < KILLS {
        // The pause only spreads the kills; nothing is waited for.
        std::thread::sleep(Duration::from_millis(dice.u64(..120)));
        if kills % 4 == 0 {
            assert!(daemon.child().try_wait().unwrap().is_none(), "the daemon ended by itself");
            daemon.signal(Signal::KILL);
            daemon.child().wait().unwrap();
            daemon = start();
            kills += 1;
        } else if let Some(victim) = dice.choice(supervisors(sandbox)) {
            identity::signal(&victim, Signal::KILL);
            kills += 1;
        }
    }
}

fn key(run: &Value) -> String {
    format!("{} {} {}", run["job"].as_str().unwrap(), run["slot"].as_str().unwrap(), run["attempt"])
}

#[test]
fn two_hundred_kills_double_no_slot_and_overfill_no_pool() {
    let sandbox = Sandbox::with_jobs(&busy_file());
    Daemon::start(&sandbox).stop();
    kill_at_random(&sandbox);
    let daemon = Daemon::start(&sandbox);
    await_lines(&sandbox, "record", sandbox.read("record").lines().count() + 4 * JOBS);
    // A supervisor that is slow to come up could otherwise start its job after the record is read.
    sandbox.run("pause").expect(0);
    daemon.stop();
    eventually("nothing is running", || {
        supervisors(&sandbox).is_empty()
            && history(&sandbox).iter().all(|run| run["outcome"] != "running")
    });

    let record = sandbox.read("record");
    let (mut begun, mut running) = (BTreeSet::new(), BTreeSet::new());
    for (event, run) in record.lines().map(|line| line.split_once(' ').unwrap()) {
        let job = run.split(' ').next().unwrap();
        if event == "begin" {
            assert!(begun.insert(run.to_owned()), "{run} began twice");
            assert!(running.insert(job), "{run} overlapped another run of its job");
            assert!(running.len() <= SEATS, "{run} overfilled the pool");
        } else {
            running.remove(job);
        }
    }

    let runs = history(&sandbox);
    let rows: BTreeMap<_, _> = runs.iter().map(|run| (key(run), run)).collect();
    assert_eq!(rows.len(), runs.len(), "an attempt has two rows");
    for run in &begun {
        assert!(!rows[run]["started_at"].is_null(), "{run} ran, but its row is {}", rows[run]);
    }
    for (key, run) in rows.iter().filter(|(key, _)| !begun.contains(*key)) {
        // A supervisor killed after it recorded the job's process may not have let the job begin.
        assert!(run["started_at"].is_null() || run["outcome"] == "interrupted", "{key}: {run}");
    }
    for job in (0..JOBS).map(|n| format!("j{n}")) {
        let slots: Vec<_> =
            runs.iter().filter(|run| run["job"] == job && run["attempt"] == 1).collect();
        let second = |instant: &Value| {
            instant.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second()
        };
        for pair in slots.windows(2) {
            assert_eq!(second(&pair[1]["slot"]), second(&pair[0]["last_slot"]) + 1, "{pair:?}");
        }
    }
    let count = |job: &str, outcome: Option<&str>| {
        let is_counted = |run: &&Value| outcome.is_none_or(|it| run["outcome"] == it);
        runs.iter()
            .filter(|run| run["job"] == job && run["attempt"] == 1)
            .filter(is_counted)
            .count()
    };
    assert_eq!(count("follower", None), count("j1", Some("succeeded")));
    assert!(runs.iter().any(|run| run["outcome"] == "interrupted"), "no kill met a running job");
}
