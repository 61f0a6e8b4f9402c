//! `idle_timeout`, `grace`, `success_exits` and `verify_timeout`.

use offpeak::os::identity::Signal;
use serde_json::{Value, json};

use crate::daemon::Daemon;
use crate::processes::{Spawned, history, log_text, run};
use crate::sandbox::{Sandbox, eventually};

/// The outcome, reason and exit code of each run.
fn ends(sandbox: &Sandbox) -> Value {
    let end = |run: &Value| json!([run["outcome"], run["reason"], run["exit_code"]]);
    history(sandbox).iter().map(end).collect()
}

#[test]
fn a_job_that_prints_nothing_is_ended_as_idle() {
    let sandbox = Sandbox::new();
    let ran = sandbox.run(&run("j --idle-timeout 300ms --timeout 1h", "sleep 600"));
    ran.expect(124).says("j timed out: it was ended after being idle for 300ms");
    assert_eq!(ends(&sandbox), json!([["timed_out", "idle", 124]]));
    sandbox.run("why j").expect(0).prints("`--idle-timeout`");
}

#[test]
fn output_on_either_stream_puts_off_the_idle_timeout_but_not_the_timeout() {
    let sandboxes = [Sandbox::new(), Sandbox::new()];
    let scripts = ["while printf .; do sleep 0.1; done", "while printf . >&2; do sleep 0.1; done"];
    let line = |script| run("j --idle-timeout 3s --timeout 4s", script);
    let running = [0, 1].map(|index| sandboxes[index].spawn(&line(scripts[index])));
    for (sandbox, running) in sandboxes.iter().zip(running) {
        running.finish().expect(124);
        assert_eq!(ends(sandbox), json!([["timed_out", "timeout", 124]]));
    }
}

#[test]
fn the_daemon_ends_an_idle_job_and_tries_it_again() {
    let sandbox = Sandbox::with_jobs(
        "[jobs.j]\nschedule = '@reboot'\nidle_timeout = '2s'\nretries = 1\nretry_delay = 0\n\
         command = 'echo attempt $OFFPEAK_ATTEMPT; [ $OFFPEAK_ATTEMPT = 2 ] || sleep 600'",
    );
    let daemon = Daemon::start(&sandbox);
    let expected = json!([["timed_out", "idle", 124], ["succeeded", null, 0]]);
    eventually("the second attempt succeeds", || ends(&sandbox) == expected);
    daemon.stop();
    assert!(log_text(&sandbox).contains("idle for 2s"));
}

/// It takes longer to clean up than the default grace allows.
const SLOW_TO_END: &str =
    "trap 'sleep 6; echo clean > done; exit 1' TERM; echo $$ > pid; while :; do sleep 0.1; done";

#[test]
fn a_job_gets_its_grace_from_a_timeout_and_from_stop_with_or_without_its_supervisor() {
    let [timed, stopped, orphaned] = [(); 3].map(|()| Sandbox::new());
    let timed_run = timed.spawn(&run("j --grace 80s --timeout 3s", SLOW_TO_END));
    let [stopped_run, mut orphaned_run] =
        [&stopped, &orphaned].map(|it| it.spawn(&run("j --grace 80s", SLOW_TO_END)));
    let _jobs = [&stopped, &orphaned].map(|it| Spawned::named_in(it, "pid"));
    orphaned_run.signal(Signal::KILL);
    orphaned_run.child().wait().unwrap();
    for stop in [&stopped, &orphaned].map(|it| it.spawn("stop j")) {
        stop.finish().expect(0);
    }
    timed_run.finish().expect(124);
    stopped_run.finish().expect(1);
    assert_eq!([&timed, &stopped, &orphaned].map(|it| it.read("done")), ["clean\n"; 3]);
}

#[test]
fn a_job_is_killed_when_its_grace_is_over() {
    let sandbox = Sandbox::new();
    let script =
        "trap 'sleep 3; echo clean > done' TERM; echo $$ > pid; while :; do sleep 0.1; done";
    let running = sandbox.spawn(&run("j --grace 0", script));
    let job = Spawned::named_in(&sandbox, "pid");
    sandbox.run("stop j").expect(0);
    running.finish().expect(137);
    assert!(!job.is_alive() && sandbox.read("done").is_empty());
}

#[test]
fn a_listed_exit_code_is_a_success_in_every_way() {
    let sandbox = Sandbox::with_jobs(
        "[jobs.a]\ncommand = 'exit 24'\nsuccess_exits = [24, 75]\nonce_per = 'month'\nretries = 1\n\
         [jobs.b]\nafter = 'a'\ncommand = 'echo $OFFPEAK_AFTER_JOB'",
    );
    sandbox.run("run a --retries 0 -- sh -c 'exit 23'").expect(23);
    sandbox.run("run a").expect(0);
    assert_eq!(sandbox.run("run b").expect(0).stdout, "a\n");
    sandbox.run("run a --dry-run").prints("already done");
    sandbox.run(&run("c --success-exits 75", "exit 75")).expect(0);
    let succeeded = |code| json!(["succeeded", null, code]);
    assert_eq!(
        ends(&sandbox),
        json!([["failed", null, 23], succeeded(24), succeeded(0), succeeded(75)])
    );
}

#[test]
fn verify_judges_a_listed_exit_code_and_its_card_is_never_posted_again() {
    let sandbox = Sandbox::with_jobs("quotas.q.per_day = 9");
    sandbox.run("card add q --id a").expect(0);
    let post = "echo >> posts; exit 3";
    let ran = sandbox.run(&run("j --cards q --success-exits 3 --verify 'exit 75'", post));
    ran.expect(1).says("it exited 3, and verify exited 75");
    assert_eq!(ends(&sandbox), json!([["failed", "verify", 3]]));
    // A later run need not have the same list.
    sandbox.run(&run("j --cards q --verify 'exit 75'", post)).expect(0);
    assert_eq!(sandbox.json("card list")[0]["state"], "unknown");
    assert_eq!(sandbox.read("posts"), "\n");
}

#[test]
fn verify_is_ended_at_its_own_limit() {
    let sandbox = Sandbox::new();
    let ran = sandbox.run("run j --verify 'sleep 50' --verify-timeout 200ms -- true");
    ran.expect(1).says("verify ran out of time");
    sandbox.run("why j").expect(0).prints("`--verify-timeout`");
}

#[test]
fn a_bad_value_names_its_flag_and_runs_nothing() {
    let sandbox = Sandbox::new();
    for (flags, words) in [
        ("--success-exits 256", "--success-exits: `256` is out of range"),
        ("--success-exits 1,x", "`x` is not a whole number"),
        ("--idle-timeout 0", "`idle_timeout` cannot be 0"),
        ("--verify-timeout 0", "`verify_timeout` cannot be 0"),
        ("--grace soon", "--grace: `soon` is not a duration"),
    ] {
        assert_eq!(
            sandbox.run(&format!("run j {flags} -- echo ran")).expect(2).says(words).stdout,
            ""
        );
    }
}
