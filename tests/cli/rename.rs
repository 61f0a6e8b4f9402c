//! A renamed job keeps its past: under a daemon and with none, on both stores.

use std::fs;

use offpeak_test_server::Server;
use serde_json::Value;

use crate::daemon::{Daemon, await_journal, await_lines};
use crate::processes::UNTIL_GO;
use crate::run::{await_verdict, far_from_now, verdicts};
use crate::sandbox::{Ran, Sandbox, eventually};
use crate::servers::ClosedPort;

/// Replaces text in the jobs file, as an editor does.
fn retype(sandbox: &Sandbox, old: &str, new: &str) {
    let draft = sandbox.write("draft", sandbox.read("offpeak.toml").replace(old, new));
    fs::rename(draft, sandbox.path("offpeak.toml")).unwrap();
}

fn daily() -> String {
    format!("once_per = 'day'\nday_starts = '{}'", far_from_now())
}

fn database(server: &Server) -> String {
    format!("database = '{}'\n", server.url())
}

fn under_a_daemon(database: &str) {
    let (port, daily) = (ClosedPort::new(), daily());
    let sandbox = Sandbox::with_jobs(&format!(
        "{database}pools.one = 1\n\
         [jobs.invoice]\nschedule = 'every 1s'\n{daily}\ncommand = 'echo sent | tee -a invoices'\n\
         [jobs.held]\nschedule = 'every 1s'\ncommand = 'echo >> held'\n\
         [jobs.live]\nschedule = '@reboot'\npool = 'one'\ncommand = 'echo early; echo >> live; {UNTIL_GO}; echo late'\n\
         [jobs.next]\nafter = 'live'\ncommand = 'echo $OFFPEAK_JOB >> next'\n\
         [jobs.owed]\nschedule = '@reboot'\nneeds = '{}'\ncommand = 'echo $OFFPEAK_JOB >> owed'\n",
        port.url()
    ));
    sandbox.run("pause held").expect(0);
    let daemon = Daemon::start(&sandbox);
    await_lines(&sandbox, "live", 1);
    await_verdict(&sandbox, "invoice", "succeeded");
    await_verdict(&sandbox, "owed", "pending/network");

    for job in ["invoice", "held", "live", "next"] {
        sandbox.run(&format!("job rename {job} {job}2")).expect(0);
    }
    retype(&sandbox, "[jobs.owed]", "[jobs.owed2]\nwas = 'owed'");
    await_journal(&sandbox, "renamed owed to owed2");

    for (job, verdict) in [("invoice2", "skipped/done"), ("held2", "skipped/paused")] {
        let skips = || verdicts(&sandbox, job).iter().filter(|it| *it == verdict).count();
        let before = skips();
        eventually(&format!("{job} is {verdict} again"), || skips() > before);
    }
    assert_eq!((sandbox.read("invoices"), sandbox.read("held")), ("sent\n".into(), String::new()));
    sandbox.run("logs invoice2").expect(0).prints("sent");

    assert_eq!(verdicts(&sandbox, "live2"), ["running"]);
    assert_eq!(sandbox.run("run live2").expect(0).stdout, "");
    sandbox.write("go", "");
    await_verdict(&sandbox, "next2", "succeeded");
    assert_eq!(verdicts(&sandbox, "live2"), ["succeeded", "skipped/overlap"]);
    assert_eq!((sandbox.read("live"), sandbox.read("next")), ("\n".into(), "next2\n".into()));
    sandbox.run("logs live2").expect(0).prints("early\nlate\n");

    assert_eq!(verdicts(&sandbox, "owed2"), ["pending/network"]);
    sandbox.run("job set owed2 needs=").expect(0);
    await_verdict(&sandbox, "owed2", "succeeded");
    daemon.stop();
    assert_eq!(sandbox.read("owed"), "owed2\n");
    let is_renamed = |run: &Value| run["job"].as_str().unwrap().ends_with('2');
    assert!(sandbox.json("history").as_array().unwrap().iter().all(is_renamed));
    assert!(!sandbox.read("journal").contains("replaced"), "{}", sandbox.read("journal"));
}

#[test]
fn a_rename_under_a_daemon_keeps_everything() {
    under_a_daemon("");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_rename_under_a_daemon_keeps_everything_on_postgres() {
    under_a_daemon(&database(&Server::start()));
}

fn with_a_queue_and_a_join(database: &str) {
    let port = ClosedPort::new();
    let sandbox = Sandbox::with_jobs(&format!(
        "{database}\
         [jobs.work]\ncommand = 'echo $OFFPEAK_JOB $(cat) $FLAG >> work; {UNTIL_GO}'\n\
         [jobs.x]\ncommand = 'true'\n\
         [jobs.y]\ncommand = 'echo >> y; {UNTIL_GO}'\n\
         [jobs.both]\nafter = ['x', 'y']\ncommand = 'echo $OFFPEAK_JOB $OFFPEAK_AFTER_JOB >> both'\n\
         [jobs.late]\nafter = 'x'\nneeds = '{}'\ncommand = 'echo $OFFPEAK_AFTER_JOB >> late'\n",
        port.url()
    ));
    let daemon = Daemon::start(&sandbox);
    for flags in ["--input 1", "--input 2 --id two", "--input 3 --env FLAG=kept"] {
        sandbox.run(&format!("queue add work {flags}")).expect(0);
    }
    sandbox.run("run x").expect(0);
    sandbox.run("queue add y").expect(0);
    await_lines(&sandbox, "work", 1);
    await_lines(&sandbox, "y", 1);
    await_verdict(&sandbox, "late", "pending/network");

    for job in ["work", "x", "both", "y"] {
        sandbox.run(&format!("job rename {job} {job}2")).expect(0);
    }
    assert_eq!(sandbox.json("job show both2")["after"], serde_json::json!(["x2", "y2"]));
    for name in ["work", "work2"] {
        assert_eq!(sandbox.json(&format!("queue add {name} --id two"))["existing"], true);
    }
    sandbox.run("queue add work --input 4").expect(0);
    assert_eq!(verdicts(&sandbox, "work2").len(), 4);
    sandbox.write("go", "");
    sandbox.run("queue wait").expect(0);
    assert_eq!(sandbox.read("work"), "work 1\nwork2 2\nwork2 3 kept\nwork2 4\n");
    await_verdict(&sandbox, "both2", "succeeded");
    assert_eq!(sandbox.read("both"), "both2 y2\n");

    sandbox.run("job set late needs=").expect(0);
    await_verdict(&sandbox, "late", "succeeded");
    assert_eq!(sandbox.read("late"), "x2\n");
    daemon.stop();
}

#[test]
fn a_rename_keeps_a_queue_in_order_and_a_join_half_met() {
    with_a_queue_and_a_join("");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_rename_keeps_a_queue_in_order_and_a_join_half_met_on_postgres() {
    with_a_queue_and_a_join(&database(&Server::start()));
}

fn with_no_daemon(database: &str) {
    let daily = daily();
    let sandbox =
        Sandbox::with_jobs(&format!("{database}[jobs.a]\n{daily}\ncommand = 'echo sent'\n"));
    sandbox.run("run a").expect(0).prints("sent");
    retype(&sandbox, "[jobs.a]", "[jobs.b]\nwas = 'a'");
    sandbox.run("run b --dry-run").expect(0).prints("already done");
    // A crontab may still have the old name, with or without a command.
    for line in ["run b", "run a", "run a --once-per day -- echo sent"] {
        assert_eq!(sandbox.run(line).expect(0).stdout, "", "{line}");
    }
    sandbox.run("logs b").expect(0).prints("sent");
    sandbox.run("pause a").expect(2).says("`a` was renamed to `b`");
    sandbox.run("pause b").expect(0);

    // Twice with no command between, and then back to the first name.
    retype(&sandbox, "[jobs.b]\nwas = 'a'", "[jobs.d]\nwas = ['a', 'b', 'c']");
    assert_eq!(verdicts(&sandbox, "d").len(), 4);
    sandbox.run("job rename d a").expect(0);
    sandbox.run("run a").expect(0);
    assert_eq!(verdicts(&sandbox, "a").last().unwrap(), "skipped/paused");
    sandbox.run("logs a").expect(0).prints("sent");
    assert_eq!(verdicts(&sandbox, "a").len(), 5);
}

#[test]
fn was_needs_no_daemon() {
    with_no_daemon("");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn was_needs_no_daemon_on_postgres() {
    with_no_daemon(&database(&Server::start()));
}

#[test]
fn undoing_the_edit_undoes_the_rename_and_removing_was_frees_the_old_name() {
    let file = &format!("[jobs.a]\n{}\ncommand = 'echo sent'\n", daily());
    let sandbox = Sandbox::with_jobs(file);
    sandbox.run("run a").expect(0);
    sandbox.run("job rename a b").expect(0);
    sandbox.write("offpeak.toml", file);
    assert_eq!(verdicts(&sandbox, "a"), ["succeeded"]);

    sandbox.run("job rename a b").expect(0);
    sandbox.run("job add a -- echo new").expect(2).says("offpeak job set b was=");
    sandbox.run("job set b was=").expect(0);
    sandbox.run("job add a --once-per day -- echo new").expect(0);
    sandbox.run("run a").expect(0).prints("new");
    assert_eq!([verdicts(&sandbox, "a"), verdicts(&sandbox, "b")], [["succeeded"]; 2]);
}

#[test]
fn a_standalone_run_goes_on_under_the_new_name() {
    let sandbox = Sandbox::with_jobs(&format!(
        "[jobs.a]\nretries = 1\nretry_delay = '10ms'\n\
         command = 'echo $OFFPEAK_JOB >> tries; {UNTIL_GO}; test $OFFPEAK_ATTEMPT = 2'\n"
    ));
    let running = sandbox.spawn("run a");
    await_lines(&sandbox, "tries", 1);
    sandbox.run("job rename a b").expect(0);
    sandbox.write("go", "");
    running.finish().expect(0);
    assert_eq!(sandbox.read("tries"), "a\nb\n");
    assert_eq!(verdicts(&sandbox, "b"), ["failed", "succeeded"]);
}

fn in_a_plan(database: &str) {
    let jobs = "[jobs.a]\ncommand = 'true'\nschedule = 'hourly'\ntakes = '1m'\n";
    let sandbox = Sandbox::with_jobs(&format!("{database}{jobs}"));
    sandbox.run("run a").expect(0);
    sandbox.run("pause a").expect(0);
    let renamed = jobs.replace("jobs.a]", "jobs.b]\nwas = 'a'");
    sandbox.write("draft.toml", format!("{database}{renamed}"));
    let plan = sandbox.json("plan --config draft.toml --days 2");
    let last = plan["runs"].as_array().unwrap().last().unwrap();
    assert_eq!((last["job"].as_str(), last["reason"].as_str()), (Some("b"), Some("paused")));
    // A file with no job `a` cannot take a rename back.
    sandbox.write("offpeak.toml", format!("{database}# no jobs\n"));
    assert_eq!(sandbox.json("history")[0]["job"], "a");
}

#[test]
fn a_plan_shows_a_rename_and_records_none() {
    in_a_plan("");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_plan_shows_a_rename_and_records_none_on_postgres() {
    let server = Server::start();
    in_a_plan(&database(&server));
}

#[test]
fn a_rename_moves_no_hashed_time() {
    let sandbox = Sandbox::with_jobs(
        "[jobs.a]\ncommand = 'true'\njitter = '5m'\nschedule = ['H H * * *', 'every 2d', '01:00-05:00']",
    );
    let starts = || {
        let plan = sandbox.json("plan --from 2031-03-01 --days 4");
        plan["runs"].as_array().unwrap().iter().map(|run| run["due"].clone()).collect::<Vec<_>>()
    };
    let before = starts();
    assert!(before.len() >= 10);
    for line in ["a b", "b c", "c a"] {
        sandbox.run(&format!("job rename {line}")).expect(0);
        assert_eq!(starts(), before, "{line}");
    }
}

#[test]
fn a_reload_warns_of_a_rename_with_no_was_which_can_still_be_added() {
    let sandbox = Sandbox::with_jobs("[jobs.a]\ncommand = 'echo ran'\n");
    sandbox.run("pause a").expect(0);
    let daemon = Daemon::start(&sandbox);
    retype(&sandbox, "jobs.a", "jobs.b");
    await_journal(&sandbox, "reloaded: 1 job; added b; removed a");
    await_journal(&sandbox, "add `was = \"a\"` to b");
    sandbox.run("job set b was=a").expect(0);
    assert_eq!(sandbox.run("run b").expect(0).stdout, "");
    daemon.stop();

    retype(&sandbox, "jobs.b", "jobs.c");
    let daemon = Daemon::start(&sandbox);
    await_journal(&sandbox, "looks like a rename of b to c");
    daemon.stop();
}

#[test]
fn another_file_renames_none_of_a_daemons_jobs() {
    let sandbox = Sandbox::with_jobs("[jobs.a]\ncommand = 'true'\n");
    sandbox.run("run a").expect(0);
    let daemon = Daemon::start(&sandbox);
    sandbox.write("proposal.toml", "[jobs.b]\nwas = 'a'\ncommand = 'true'\n");
    sandbox.run("--config proposal.toml history").expect(0);
    assert_eq!(verdicts(&sandbox, "a"), ["succeeded"]);
    daemon.stop();
}

#[test]
fn a_former_name_has_one_owner() {
    for (file, cause) in [
        ("a.was = 'a'", "its own name"),
        ("a.was = 'b'\nb = {}", "`b` is a job"),
        ("a.was = 'c'\nb.was = 'c'", "both `a` and `b`"),
    ] {
        let sandbox = Sandbox::with_jobs(&format!("defaults.command = 'x'\n[jobs]\n{file}"));
        sandbox.run("check").expect(2).says(cause);
    }
    Sandbox::with_jobs("defaults.was = 'a'").run("check").expect(2).says("cannot be a default");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_host_with_the_older_file_starts_no_second_history() {
    let (server, daily) = (Server::start(), daily());
    let file = format!(
        "{}[jobs.a]\nschedule = 'every 1s'\n{daily}\ncommand = 'echo sent >> sent'\n",
        database(&server)
    );
    let (behind, ahead) = (Sandbox::with_jobs(&file), Sandbox::with_jobs(&file));
    let on_ahead = |line| Ran::of(ahead.command(line).env("OFFPEAK_HOST", "ahead")).expect(0);
    let daemon = Daemon::start(&behind);
    await_verdict(&behind, "a", "succeeded");
    on_ahead("job rename a b");
    await_journal(&behind, "a has been renamed in a newer jobs file");
    daemon.stop();
    let daemon = Daemon::start(&behind);
    behind.run("run a").expect(0);

    behind.run("job rename a b").expect(0);
    let before = verdicts(&behind, "b").len();
    eventually("it has slots again", || verdicts(&behind, "b").len() > before + 1);
    daemon.stop();
    assert_eq!(behind.read("sent"), "sent\n");
    assert!(behind.json("history").as_array().unwrap().iter().all(|run| run["job"] == "b"));
    assert!(!behind.read("journal").contains("store has been replaced"));
}
