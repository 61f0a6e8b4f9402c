//! What a person does to a system that is running: pause, resume, stop, backup and prune.

use offpeak::os::identity::Signal;
use serde_json::json;

use crate::daemon::{Daemon, await_lines};
use crate::processes::{Spawned, UNTIL_GO, history, log_text, run, shell};
use crate::run::{await_verdict, verdicts};
use crate::sandbox::{Sandbox, eventually};
use crate::servers::ClosedPort;

#[test]
fn a_pause_skips_runs_until_it_is_lifted_or_ends() {
    let sandbox = Sandbox::with_jobs("jobs.a.command = 'echo a'\njobs.b.command = 'echo b'");
    let both = || ["run a", "run b"].map(|line| sandbox.run(line).expect(0).stdout).concat();
    sandbox.run("pause a --note 引っ越し中").expect(0);
    assert_eq!(both(), "b\n");
    assert!(history(&sandbox)[0]["detail"].as_str().unwrap().contains("引っ越し中"));
    sandbox.run("pause").expect(0);
    assert_eq!(both(), "");
    sandbox.run("resume").expect(0);
    assert_eq!(both(), "a\nb\n");
    sandbox.run("pause --for 200ms").expect(0);
    eventually("the pause ends", || both() == "a\nb\n");
    sandbox.run("pause aa").expect(2).says("did you mean `a`?");
    sandbox.run("pause --until 2020-01-01").expect(2).says("has passed");
}

#[test]
fn a_pause_reaches_a_run_that_is_waiting() {
    let (sandbox, port) = (Sandbox::new(), ClosedPort::new());
    let waiting = sandbox.spawn(&run(&format!("j --needs {}", port.url()), "echo ran"));
    await_verdict(&sandbox, "j", "pending/network");
    sandbox.run("pause j").expect(0);
    assert_eq!(waiting.finish().expect(0).stdout, "");
    assert_eq!(verdicts(&sandbox, "j"), ["skipped/paused"]);
}

#[test]
fn stop_ends_a_running_job_and_a_waiting_one_and_nothing_is_tried_again() {
    let sandbox = Sandbox::new();
    let flags = "j --overlap queue --retries 3 --retry-delay 10ms";
    let running = sandbox.spawn(&run(flags, "trap '' TERM; echo $$ > pid; exec sleep 600"));
    let job = Spawned::named_in(&sandbox, "pid");
    let waiting = sandbox.spawn(&run(flags, "echo ran"));
    await_verdict(&sandbox, "j", "pending/overlap");
    sandbox.run("stop j").expect(0);
    assert!(!job.is_alive());
    running.finish().expect(137);
    assert_eq!(waiting.finish().stdout, "");
    assert_eq!(verdicts(&sandbox, "j"), ["interrupted/stopped", "skipped/stopped"]);
    sandbox.run("stop j").expect(0).prints("not running");
}

#[test]
fn stop_waits_for_verify_and_takes_no_further_card_when_the_job_exits_0() {
    let sandbox = Sandbox::with_jobs(&format!(
        "quotas.q.per_day = 9\n[jobs.j]\nschedule = '@reboot'\ncards = 'q'\nverify = 'sleep 11'\n\
         command = '''trap 'exit 0' TERM; echo $OFFPEAK_CARD_ID >> posts; {UNTIL_GO}'''"
    ));
    sandbox.run("card add q --id a").expect(0);
    sandbox.run("card add q --id b").expect(0);
    let daemon = Daemon::start(&sandbox);
    await_lines(&sandbox, "posts", 1);
    sandbox.run("stop j").expect(0);
    daemon.stop();
    assert_eq!(verdicts(&sandbox, "j"), ["succeeded"]);
    assert_eq!(sandbox.read("posts"), "a\n");
}

#[test]
fn stop_ends_a_job_that_has_lost_its_supervisor() {
    let sandbox = Sandbox::new();
    let mut lost = sandbox.spawn(&run("j", "echo $$ > pid; exec sleep 600"));
    let job = Spawned::named_in(&sandbox, "pid");
    lost.signal(Signal::KILL);
    lost.finish();
    sandbox.run("stop j").expect(0);
    assert!(!job.is_alive());
    assert_eq!(verdicts(&sandbox, "j"), ["interrupted/stopped"]);
}

#[test]
fn a_backup_taken_while_everything_runs_restores() {
    let sandbox = Sandbox::with_jobs(&format!(
        "quotas.q.per_day = 1\n\
         jobs.long = {{ schedule = '@reboot', command = '''{UNTIL_GO}''' }}\n\
         jobs.busy = {{ schedule = 'every 1s', command = 'echo >> ran' }}"
    ));
    let card = sandbox.json("card add q --id kept --data '{\"n\":1}'");
    let daemon = Daemon::start(&sandbox);
    await_lines(&sandbox, "ran", 2);
    sandbox.run("backup copy.db").expect(0);
    sandbox.run("backup copy.db").expect(2).says("--force");
    sandbox.run("backup copy.db --force").expect(0);
    sandbox.run("backup state/offpeak.db --force").expect(2).says("state directory");
    sandbox.run("backup state/offpeak.db-journal").expect(2).says("state directory");
    sandbox.run("backup . --force").expect(2).says("is a directory");
    sandbox.run("backup copy.db --force --state-dir mistyped").expect(2).says("no store");
    sandbox.write("go", "");
    daemon.stop();

    shell(&sandbox, "mkdir restored && cp copy.db restored/offpeak.db").expect(0);
    let again = sandbox.json("card add q --id kept --data '{\"n\":1}' --state-dir restored");
    assert_eq!([&again["existing"], &again["data"]], [&json!(true), &card["data"]]);
    let runs = sandbox.json("history busy --state-dir restored");
    assert!(runs.as_array().unwrap().iter().any(|run| run["outcome"] == "succeeded"));
}

#[test]
fn pruning_keeps_the_latest_runs_and_the_latest_success_with_their_logs() {
    let sandbox = Sandbox::new();
    sandbox.run(&run("j", "echo the success")).expect(0);
    for n in 1..=12 {
        sandbox.run(&run("j", &format!("echo failure {n}.; exit 1"))).expect(1);
    }
    assert_eq!(sandbox.json("prune"), json!({"runs": 0, "logs": 0}));
    let old = offpeak::os::clock::now() - jiff::SignedDuration::from_hours(100 * 24);
    let store = rusqlite::Connection::open(sandbox.path("state/offpeak.db")).unwrap();
    let age = "UPDATE runs SET slot = ?1 + id, ended_at = ?1 + id";
    store.execute(age, [old.as_microsecond()]).unwrap();
    let day = old.strftime("%Y-%m-%d");
    shell(&sandbox, &format!("cd state/logs; mkdir old; mv 2*/* old; mv old {day}")).expect(0);

    assert_eq!(sandbox.json("prune"), json!({"runs": 2, "logs": 2}));
    assert_eq!(history(&sandbox).len(), 11);
    let logs = log_text(&sandbox);
    assert!(logs.contains("the success") && logs.contains("failure 3."));
    assert!(!logs.contains("failure 2."));
}
