//! A log belongs to its run, though another store has used the run's number.

use serde_json::json;

use crate::processes::{UNTIL_GO, history, log_text, run, shell};
use crate::sandbox::{Sandbox, eventually};

fn move_store_to(sandbox: &Sandbox, folder: &str) {
    shell(sandbox, &format!("mkdir {folder} && mv state/offpeak.db* {folder}")).expect(0);
}

fn printed(sandbox: &Sandbox, line: &str) -> String {
    sandbox.run(&format!("logs {line}")).expect(0).stdout
}

/// Runs 1 to 3 print; then the same numbers go to a silent run, a skipped one and one that prints.
fn reuse_numbers(sandbox: &Sandbox, between: &str) {
    for _ in 0..3 {
        sandbox.run("run j -- echo payroll").expect(0);
    }
    shell(sandbox, between).expect(0);
    move_store_to(sandbox, "old");
    sandbox.run("run j -- true").expect(0);
    shell(sandbox, "offpeak pause j && offpeak run j -- true && offpeak resume j").expect(0);
    sandbox.run("run j -- echo own").expect(0);
    assert_eq!(history(sandbox)[1]["outcome"], "skipped");
    let logs = [1, 2, 3].map(|id| printed(sandbox, &format!("j --run {id}")));
    assert_eq!(logs, ["", "", "own\n"]);
    assert_eq!(sandbox.json("logs j --run 1")["path"], json!(null));

    move_store_to(sandbox, "new");
    shell(sandbox, "mv old/* state").expect(0);
    for id in 1..=3 {
        let log = sandbox.json(&format!("logs j --run {id}"));
        assert_eq!(log["text"], "payroll\n");
        let day = &log["slot"].as_str().unwrap()[..10];
        assert_eq!(log["path"], json!(sandbox.path(&format!("state/logs/{day}/{id}.log"))));
    }
}

#[test]
fn a_number_that_is_used_again_neither_shows_nor_changes_the_earlier_log() {
    reuse_numbers(&Sandbox::new(), "true");
}

#[test]
fn nor_does_it_for_a_log_of_the_first_release_which_recorded_no_owners() {
    reuse_numbers(&Sandbox::new(), "rm -r state/log-owners");
}

#[test]
fn a_job_that_outlives_its_store_does_not_write_into_its_successors_log() {
    let sandbox = Sandbox::new();
    let _old = sandbox.spawn(&run("old", &format!("touch began; {UNTIL_GO}; echo late")));
    eventually("it has begun", || sandbox.path("began").exists());
    move_store_to(&sandbox, "aside");
    sandbox.run("run new -- echo own").expect(0);
    sandbox.write("go", "");
    eventually("it has printed", || log_text(&sandbox).contains("late"));
    assert_eq!(printed(&sandbox, "new"), "own\n");
}

#[test]
fn pruning_an_expired_run_leaves_the_recent_log_of_another_with_its_number() {
    let sandbox = Sandbox::with_jobs("keep = '1s'");
    sandbox.run("run other -- echo recent").expect(0);
    move_store_to(&sandbox, "old");
    for _ in 0..11 {
        sandbox.run("run j -- echo own").expect(0);
    }
    shell(&sandbox, "touch -t 209901010000 state/logs/*/1.log").expect(0);
    eventually("run 1 is pruned", || sandbox.json("prune")["runs"] == 1);
    sandbox.run("prune").expect(0);
    let logs = log_text(&sandbox);
    assert_eq!((logs.matches("own").count(), logs.contains("recent")), (10, true));
}
