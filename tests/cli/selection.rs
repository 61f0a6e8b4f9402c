//! Commands that take several names, and `--match`.

use serde_json::Value;

use crate::daemon::await_lines;
use crate::processes::{UNTIL_GO, run};
use crate::run::verdicts;
use crate::sandbox::Sandbox;

const JOBS: &str =
    "defaults.command = 'true'\n[jobs]\nblog-a = {}\nblog-b = {}\nmy-blog-c = {}\n'x*' = {}";

fn jobs_in(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|it| it["job"].as_str().unwrap_or("every job")).collect()
}

#[test]
fn pause_and_resume_take_names_and_patterns() {
    let sandbox = Sandbox::with_jobs(JOBS);
    sandbox.run("run blog-cron -- true").expect(0);
    let paused = sandbox.json("pause --match 'blog-*' blog-a 'x*'");
    assert_eq!(jobs_in(&paused), ["blog-a", "blog-b", "blog-cron", "x*"]);
    assert_eq!(jobs_in(&sandbox.json("resume --match 'blog-?'")), ["blog-a", "blog-b"]);
    assert_eq!(jobs_in(&sandbox.json("resume blog-a blog-cron 'x*'")), ["blog-cron", "x*"]);
    // The shape of the JSON follows the arguments, not how many jobs match.
    assert!(sandbox.json("pause blog-a").is_object());
    assert!(sandbox.json("pause --match 'my-*'").is_array());
}

#[test]
fn a_wrong_name_or_a_pattern_with_no_match_changes_nothing() {
    let sandbox = Sandbox::with_jobs(JOBS);
    sandbox.run("pause blog-b").expect(0);
    for command in ["pause", "resume", "stop", "ack"] {
        sandbox.run(&format!("{command} blog-a blog-b blgo")).expect(2).says("no job `blgo`");
        sandbox.run(&format!("{command} --match blog")).expect(2).says("no job matches `blog`");
        sandbox.run(&format!("{command} --match ''")).expect(2);
    }
    sandbox.run("pause --all --match '*'").expect(2);
    sandbox.run("stop").expect(2);
    assert_eq!(jobs_in(&sandbox.json("status")["pauses"]), ["blog-b"]);
}

#[test]
fn ack_clears_the_jobs_that_match_and_no_other() {
    let sandbox = Sandbox::with_jobs(&JOBS.replace("true", "false"));
    for job in ["blog-a", "blog-b", "my-blog-c", "'x*'"] {
        sandbox.run(&format!("run {job}")).expect(1);
    }
    assert_eq!(jobs_in(&sandbox.json("ack --match 'blog-*' 'x*'")).len(), 3);
    assert_eq!(jobs_in(&sandbox.json("status")["attention"]), ["my-blog-c"]);
}

#[test]
fn stop_ends_the_runs_of_every_job_that_matches() {
    let sandbox = Sandbox::new();
    let script = format!("echo >> began; {UNTIL_GO}");
    let runs = ["a1", "a2", "b"].map(|name| sandbox.spawn(&run(name, &script)));
    await_lines(&sandbox, "began", 3);
    assert_eq!(jobs_in(&sandbox.json("stop --match 'a*'")), ["a1", "a2"]);
    assert_eq!(verdicts(&sandbox, "b"), ["running"]);
    sandbox.run("stop a1 b").expect(0).prints("a1 is not running").prints("b interrupted");
    runs.into_iter().for_each(|run| drop(run.finish().expect(143)));
}
