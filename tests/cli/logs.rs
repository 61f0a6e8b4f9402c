//! `offpeak logs`.

mod owners;

use std::io::{BufRead, BufReader, Lines};
use std::process::ChildStdout;

use serde_json::Value;

use crate::processes::{UNTIL_GO, history, run};
use crate::run::await_verdict;
use crate::sandbox::{Background, Sandbox};

fn lines_of(follower: &mut Background) -> Lines<BufReader<ChildStdout>> {
    BufReader::new(follower.child().stdout.take().unwrap()).lines()
}

#[test]
fn it_prints_the_latest_run_that_started_or_the_one_that_is_chosen() {
    let sandbox = Sandbox::new();
    sandbox.run(&run("j", "echo first")).expect(0);
    sandbox.run(&run("j", "seq 5")).expect(0);
    sandbox.run(&run("j --only-if 'echo no; false'", "true")).expect(0);
    sandbox.run(&run("other", "echo other")).expect(0);
    let printed = |line: &str| sandbox.run(line).expect(0).stdout;
    assert_eq!(printed("logs j"), "1\n2\n3\n4\n5\n");
    assert_eq!(printed("logs j -n 2"), "4\n5\n");
    assert_eq!(printed("logs j --run 1"), "first\n");
    assert!(printed("logs j --run 3").starts_with("no\n"));
    let slot = history(&sandbox)[0]["slot"].clone();
    assert_eq!(printed(&format!("logs j --at {slot}")), "first\n");
    sandbox.run("logs j --at 3d").expect(1).says("did not run");
    sandbox.run("logs j --run 4").expect(2).says("j has no run 4");
    sandbox.run("logs othr").expect(2).says("did you mean `other`?");
}

#[test]
fn a_pipe_gets_the_very_bytes_and_json_gets_text() {
    let sandbox = Sandbox::new();
    let bytes = b"\x1b[1m\x8b\x4c\x8e\x96\r\n";
    sandbox.write("sjis", bytes);
    sandbox.run(&run("j", "cat sjis")).expect(0);
    assert_eq!(sandbox.command("logs j").output().unwrap().stdout, bytes);
    let log = sandbox.json("logs j");
    assert_eq!((&log["text"], &log["exit_code"]), (&"\u{1b}[1m記事\r\n".into(), &0.into()));
    assert_eq!(std::fs::read(log["path"].as_str().unwrap()).unwrap(), bytes);
}

#[test]
fn following_begins_before_there_is_a_store_and_ends_quietly_when_nobody_reads() {
    let sandbox = Sandbox::with_jobs("[jobs.j]\ncommand = 'true'");
    let mut follower = sandbox.spawn("logs j -f");
    let mut lines = lines_of(&mut follower);
    let first = sandbox.spawn(&run("j", &format!("echo one; {UNTIL_GO}; echo two")));
    assert_eq!(lines.next().unwrap().unwrap(), "one");
    sandbox.write("go", "");
    first.finish().expect(0);
    for word in ["three", "four"] {
        sandbox.run(&run("j", &format!("echo {word}"))).expect(0);
    }
    assert_eq!(
        lines.by_ref().take(3).map(Result::unwrap).collect::<Vec<_>>(),
        ["two", "three", "four"]
    );
    drop(lines);
    assert_eq!(follower.finish().expect(0).stderr, "");
}

#[test]
fn following_one_run_ends_with_it_and_says_how() {
    let sandbox = Sandbox::new();
    let _job = sandbox.spawn(&run("j", &format!("echo one; {UNTIL_GO}; printf two; exit 3")));
    await_verdict(&sandbox, "j", "running");
    let mut follower = sandbox.spawn("logs j --run 1 -f --json");
    let mut objects =
        lines_of(&mut follower).map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    assert_eq!(objects.next().unwrap()["text"], "one\n");
    sandbox.write("go", "");
    let rest: Vec<Value> = objects.collect();
    assert!(rest[0]["text"].as_str().unwrap().starts_with("two"), "{rest:?}");
    assert_eq!(rest.last().unwrap()["exit_code"], 3);
    follower.finish().expect(0);
}
