//! The daemon and its supervisors are killed at random while a long queue drains.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::Duration;

use offpeak::os::identity::{self, Signal};
use serde_json::Value;

use crate::sandbox::{Background, Ran, Sandbox, eventually};

const RUNS: usize = 200;

/// Every tenth run kills its own supervisor, so that some kills certainly meet a running job.
/// Notices cannot be sent, so each stays in the store to be counted.
pub const JOBS: &str = r#"
notify.command = ["./absent"]
[jobs.work]
command = '''
number=$(cat)
echo "begin $number" >> record
case $number in *5) kill -KILL $PPID ;; esac
sleep 0.02
echo "end $number" >> record
'''
"#;

/// `offpeak` gives a command of the host whose sandbox this is.
pub fn drain_under_kills(sandbox: &Sandbox, offpeak: &dyn Fn(&str) -> Command) {
    let json = |line: &str| Ran::of(&mut offpeak(&format!("--json {line}"))).expect(0).json();
    let ids = Vec::from_iter(
        (0..RUNS).map(|n| json(&format!("queue add work --input {n}"))["id"].clone()),
    );

    let start = || Background::quiet(&mut offpeak("daemon"));
    let (mut daemon, mut rng) = (start(), fastrand::Rng::with_seed(1));
    let last = format!("queue wait {} --for 0", ids[RUNS - 10]);
    let is_nearly_over =
        || Ran::of(&mut offpeak(&format!("--json {last}"))).json()[0]["outcome"] != "pending";
    let mut seen = 0;
    while !is_nearly_over() {
        // Every daemon gets somewhere, however slow the machine.
        eventually("another run begins", || {
            sandbox.read("record").len() > seen || is_nearly_over()
        });
        // The pause only spreads the kills; nothing is waited for.
        std::thread::sleep(Duration::from_millis(rng.u64(..150)));
        seen = sandbox.read("record").len();
        let children = children_of(daemon.child().id());
        match rng.choice(children).filter(|_| rng.bool()) {
            Some(supervisor) => _ = identity::signal(&supervisor, Signal::KILL),
            None => {
                daemon.signal(Signal::KILL);
                daemon.child().wait().unwrap();
                daemon = start();
            }
        }
    }
    Ran::of(&mut offpeak("queue wait --job work"));

    let (record, mut begun) = (sandbox.read("record"), Vec::new());
    for pair in Vec::from_iter(record.lines()).chunks(2) {
        let number = pair[0].strip_prefix("begin ").unwrap();
        assert_eq!(pair[1], format!("end {number}"), "two runs overlapped");
        begun.push(number.parse::<usize>().unwrap());
    }
    assert!(begun.is_sorted_by(|one, next| one < next), "twice, or out of order: {begun:?}");

    let (history, notices) = (json("history work"), json("notify list"));
    let (history, reported) = (history.as_array().unwrap(), run_ids(&notices));
    assert_eq!(Vec::from_iter(history.iter().map(|run| run["id"].clone())), ids);
    for (number, run) in history.iter().enumerate() {
        let id = run["id"].as_i64().unwrap();
        match run["outcome"].as_str().unwrap() {
            "succeeded" => assert!(begun.contains(&number), "{run}"),
            "interrupted" => assert!(reported.contains(&id), "{run} is not reported"),
            _ => panic!("{run}"),
        }
    }
    assert!(reported.len() >= RUNS / 20, "few kills met a running job");
}

/// The processes that this test's own daemon has started.
fn children_of(daemon: u32) -> Vec<offpeak_core::model::process::ProcessId> {
    let listed = Ran::of(Command::new("pgrep").args(["-P", &daemon.to_string()]));
    listed.stdout.lines().filter_map(|pid| identity::of(pid.parse().ok()?)).collect()
}

/// Every `run_id`, at any depth.
fn run_ids(value: &Value) -> BTreeSet<i64> {
    match value {
        Value::Array(items) => items.iter().flat_map(run_ids).collect(),
        Value::Object(fields) => {
            fields.values().flat_map(run_ids).chain(value["run_id"].as_i64()).collect()
        }
        _ => BTreeSet::new(),
    }
}

#[test]
fn two_hundred_runs_start_in_order_and_at_most_once_and_each_loss_is_reported() {
    let sandbox = Sandbox::with_jobs(JOBS);
    drain_under_kills(&sandbox, &|line| sandbox.command(line));
}
