//! Jobs with `cards`, under `offpeak run` and under the daemon.

use rustix::process::Signal;

use crate::cards::{add_all, board, limited};
use crate::processes::{UNTIL_GO, history, outcomes, run};
use crate::quota::{assert_skipped, used};
use crate::sandbox::{Sandbox, eventually};

const POST: &str = "echo $OFFPEAK_CARD_ID >> posts";

fn publish(flags: &str, script: &str) -> String {
    run(&format!("publish --cards q {flags}"), script)
}

fn posts(sandbox: &Sandbox) -> String {
    sandbox.read("posts").lines().collect::<Vec<_>>().join(" ")
}

#[test]
fn a_job_runs_once_for_each_due_card_of_every_account() {
    let sandbox = limited("per_day = 1");
    sandbox.run(r#"card add q/me --id a --data '{"title": "$(日本語)"}'"#).expect(0);
    sandbox.run("card add q/you --id b").expect(0);
    sandbox.run("card add q/me --id c").expect(0);
    sandbox.run("card add q/they --id d --draft").expect(0);
    let line = publish("", r#"echo "$OFFPEAK_CARD_ACCOUNT/$OFFPEAK_CARD_ID=$OFFPEAK_CARD_DATA""#);
    assert_eq!(sandbox.run(&line).expect(0).stdout, "me/a={\"title\": \"$(日本語)\"}\nyou/b=\n");
    assert_eq!(sandbox.run(&line).expect(0).stdout, "");
    assert_skipped(&sandbox, "no card of q is due");
    assert_eq!(board(&sandbox), "a done +0, c queued +1, d draft +0, b done +0");
    assert_eq!(outcomes(&sandbox), ["succeeded", "succeeded", "skipped"]);
    assert_eq!(sandbox.json("card list")[0]["run"], history(&sandbox)[0]["id"]);
}

#[test]
fn a_named_card_that_may_not_start_is_exit_3() {
    let sandbox = limited("per_day = 2");
    add_all(&sandbox, "a b c");
    sandbox.run(&publish("--card b", POST)).expect(0);
    for (id, words) in [("b", "already done"), ("c", "is booked for"), ("x", "has no card")] {
        sandbox.run(&publish(&format!("--card {id}"), POST)).expect(3).says(words);
    }
    sandbox.run(&publish("--dry-run", POST)).expect(0).prints("would run now");
    assert_eq!(posts(&sandbox), "b");
    assert_eq!(board(&sandbox), "a queued +0, b done +0, c queued +1");
}

#[test]
fn exit_75_requeues_a_card_refunds_the_run_and_goes_on_to_the_next() {
    let sandbox = limited("per_day = 2\n[quotas.calls]\nper_day = 9");
    add_all(&sandbox, "a b");
    let script = format!("{POST}; [ $OFFPEAK_CARD_ID = b ] || exit 75");
    sandbox.run(&publish("--quota calls", &script)).expect(75).says("back in the queue");
    assert_eq!(posts(&sandbox), "a b");
    assert_eq!((used(&sandbox, "q"), used(&sandbox, "calls")), (1, 1));
    sandbox.run(&publish("", POST)).expect(0);
    assert_eq!(board(&sandbox), "a done +0, b done +0");
}

#[test]
fn a_job_that_posts_and_then_fails_hangs_or_is_killed_leaves_an_unknown_card() {
    let endings = [("", "exit 1", 1), ("--timeout 1s", "sleep 600", 124), ("", "kill -9 $$", 137)];
    for (flags, ending, code) in endings {
        let sandbox = limited("per_day = 1");
        add_all(&sandbox, "a b");
        let line = publish(&format!("{flags} --retries 2 --retry-delay 0"), ending);
        sandbox.run(&line).expect(code).says("may have been posted");
        sandbox.run(&publish("", POST)).expect(0);
        assert_eq!(history(&sandbox).len(), 2);
        assert_eq!((posts(&sandbox).as_str(), used(&sandbox, "q")), ("", 1));
        assert_eq!(board(&sandbox), "a unknown +0, b queued +1");
        sandbox.run("quota show").prints("1 unknown card");
        sandbox.run("card start q --id a").expect(3).says("may have been posted");
    }
}

#[test]
fn a_person_settles_unknown_cards() {
    let sandbox = limited("per_day = 3");
    add_all(&sandbox, "a b c");
    sandbox.run(&publish("", "exit 1")).expect(1);
    sandbox.run("card show q --id a").expect(0).prints("exited 1").prints("Look at the site");
    for line in ["done q --id a", "requeue q --id b", "cancel q --id c"] {
        sandbox.run(&format!("card {line}")).expect(0);
    }
    sandbox.run(&publish("", POST)).expect(0);
    assert_eq!((posts(&sandbox).as_str(), used(&sandbox, "q")), ("b", 2));
}

#[test]
fn verify_decides_what_becomes_of_a_card() {
    for (job, verify, state) in [
        (0, 0, "done"),
        (0, 1, "unknown"),
        (0, 75, "unknown"),
        (1, 0, "done"),
        (1, 1, "unknown"),
        (1, 75, "queued"),
        (75, 0, "queued"),
    ] {
        let sandbox = limited("per_day = 1");
        add_all(&sandbox, "a");
        sandbox.run(&publish(&format!("--verify 'exit {verify}'"), &format!("exit {job}")));
        assert_eq!(board(&sandbox), format!("a {state} +0"), "job {job}, verify {verify}");
    }
}

#[test]
fn verify_is_asked_again_at_later_slots() {
    let sandbox = limited("per_day = 2");
    add_all(&sandbox, "a b");
    let verify = "--verify 'exit $(cat answer-$OFFPEAK_CARD_ID || echo 1)'";
    sandbox.run(&publish(verify, "exit 1")).expect(1);
    sandbox.run(&publish(verify, POST)).expect(0);
    assert_eq!(board(&sandbox), "a unknown +0, b unknown +0");
    sandbox.write("answer-a", "0");
    sandbox.write("answer-b", "75");
    sandbox.run(&publish(verify, &format!("{POST}; echo 0 > answer-b"))).expect(0);
    assert_eq!((posts(&sandbox), board(&sandbox)), ("b".into(), "a done +0, b done +0".into()));
}

#[test]
fn a_card_that_a_run_holds_is_nobody_elses() {
    let sandbox = limited("per_day = 1");
    add_all(&sandbox, "a");
    let running = sandbox.spawn(&publish("", &format!("{POST}; {UNTIL_GO}")));
    eventually("the job begins", || posts(&sandbox) == "a");
    let again = sandbox.json("card add q --id a");
    assert!(again["existing"] == true && again["state"] == "started", "{again}");
    sandbox.run("card start q --id a").expect(3);
    sandbox.run("card requeue q --id a").expect(2).says("a run is working on it");
    sandbox.run(&run("other --cards q", POST)).expect(0);
    sandbox.write("go", "");
    running.finish().expect(0);
    assert_eq!((posts(&sandbox), board(&sandbox)), ("a".into(), "a done +0".into()));
}

#[test]
fn cards_that_must_keep_apart_go_out_in_one_run() {
    let sandbox = limited("min_gap = \"1s\"");
    add_all(&sandbox, "a b c");
    sandbox.run(&publish("", POST)).expect(0);
    assert_eq!(posts(&sandbox), "a b c");
}

#[test]
fn the_daemon_books_posts_and_settles_within_the_limits() {
    let sandbox = limited(&format!(
        r#"per_day = 3
        [quotas.ideas]
        per_day = 4
        [jobs.draft]
        schedule = "every 1s"
        quota = "ideas"
        command = 'echo >> ideas; offpeak card add q --id idea-$(grep -c "" ideas)'
        [jobs.publish]
        schedule = "every 1s"
        cards = "q"
        command = '[ -e warm ] || {{ touch warm; exit 75; }}; {POST}; [ $OFFPEAK_CARD_ID != idea-2 ]'
        verify = '[ $OFFPEAK_CARD_ID != idea-2 ] || [ -e indexed ]'
        "#
    ));
    let mut daemon = sandbox.spawn("daemon");
    let reaches = |wanted: &str| {
        eventually(wanted, || {
            let board = board(&sandbox);
            wanted.split(", ").all(|card| board.contains(card))
        });
    };
    reaches("idea-1 done +0, idea-2 unknown +0, idea-3 done +0, idea-4 queued +1");
    sandbox.write("indexed", "");
    reaches("idea-2 done +0");
    eventually("a draft is skipped", || {
        history(&sandbox).iter().any(|run| run["reason"] == "quota")
    });
    daemon.signal(Signal::TERM);
    daemon.finish().expect(0);
    let mut posted: Vec<_> = sandbox.read("posts").lines().map(String::from).collect();
    posted.sort();
    assert_eq!(posted, ["idea-1", "idea-2", "idea-3"]);
    assert_eq!(used(&sandbox, "ideas"), 4);
    assert!(outcomes(&sandbox).contains(&"deferred".into()));
}

#[test]
fn a_card_is_not_posted_again_when_its_supervisor_dies_in_verify() {
    for signal in ["KILL", "TERM"] {
        let sandbox = limited("per_day = 5");
        add_all(&sandbox, "a");
        let slow_site =
            format!("[ -e asked ] || {{ touch asked; kill -{signal} $PPID; }}; exit 75");
        let line = publish(&format!("--verify '{slow_site}'"), POST);
        sandbox.run(&line);
        sandbox.run(&line).expect(0);
        assert_eq!((posts(&sandbox).as_str(), board(&sandbox).as_str()), ("a", "a unknown +0"));
    }
}
