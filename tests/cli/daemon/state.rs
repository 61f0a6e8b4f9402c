//! The files of the state directory, deleted or replaced under a running daemon.

use offpeak::os::identity::Signal;

use super::{Daemon, TICKING, await_journal, await_more_runs, await_notice};
use crate::processes::shell;
use crate::sandbox::{Sandbox, eventually};

const FAR_OFF: &str =
    "notify.command = 'cat >> notices'\n[jobs.j]\nschedule = '2199-01-01 06:30'\ncommand = 'true'";

#[test]
fn a_restored_store_is_taken_up_and_told_of() {
    let sandbox = Sandbox::with_jobs(FAR_OFF);
    let mut daemon = Daemon::start(&sandbox);
    sandbox.run("backup copy.db").expect(0);
    daemon.0.signal(Signal::STOP);
    shell(&sandbox, "mkdir old && mv state/offpeak.db* old && cp copy.db state/offpeak.db")
        .expect(0);
    daemon.0.signal(Signal::CONT);
    sandbox.write("offpeak.toml", TICKING);
    await_notice(&sandbox, "the store was replaced");
    await_more_runs(&sandbox);
    daemon.stop();
    sandbox.run("history j").expect(0).prints("succeeded");
}

#[test]
fn a_store_that_goes_back_in_place_is_taken_up() {
    let sandbox = Sandbox::with_jobs(TICKING);
    let daemon = Daemon::start(&sandbox);
    let store = rusqlite::Connection::open(sandbox.path("state/offpeak.db")).unwrap();
    eventually("the daemon notices", || {
        store.execute("DELETE FROM cursors", []).unwrap();
        sandbox.read("journal").contains("starting afresh")
    });
    eventually("the job has a cursor", || {
        store.query_row("SELECT count(*) > 0 FROM cursors", [], |row| row.get(0)).unwrap()
    });
    await_more_runs(&sandbox);
    daemon.stop();
}

#[test]
fn without_its_store_the_daemon_tells_and_exits_and_makes_no_empty_one() {
    let sandbox = Sandbox::with_jobs(FAR_OFF);
    let daemon = Daemon::start(&sandbox);
    // Its first round is over once it answers an edit.
    sandbox.write("offpeak.toml", format!("{FAR_OFF}\ntimeout = 'soon'"));
    await_notice(&sandbox, "an edit is not used");
    eventually("all is delivered", || sandbox.run("notify list").stdout.contains("nothing"));
    shell(&sandbox, "mv state old").expect(0);
    daemon.0.finish().expect(125);
    await_notice(&sandbox, "offpeak.db is gone");
    assert!(!sandbox.path("state/offpeak.db").exists());
}

#[test]
fn the_lock_file_and_the_saved_copy_are_put_back() {
    let sandbox = Sandbox::with_jobs(TICKING);
    let daemon = Daemon::start(&sandbox);
    shell(&sandbox, "rm state/presence.lock").expect(0);
    eventually("it is seen again", || sandbox.json("status")["daemon"]["running"] == true);
    sandbox.run("daemon").expect(1).says("already running");

    shell(&sandbox, "echo damaged > state/jobs.saved").expect(0);
    await_journal(&sandbox, "reloaded");
    await_more_runs(&sandbox);

    sandbox.write("offpeak.toml", "[jobs");
    await_journal(&sandbox, "the edit is not used");
    shell(&sandbox, "rm state/jobs.saved").expect(0);
    await_more_runs(&sandbox);
    daemon.stop();
}

#[test]
fn the_caches_of_release_0_1_0_are_deleted_and_none_is_written() {
    let many: String = (0..900).map(|n| format!("[jobs.j{n}]\ncommand = 'true'\n")).collect();
    let sandbox = Sandbox::with_jobs(&many);
    for line in ["run j1", "card list", "status", "daemon --for 0"] {
        sandbox.write("state/jobs.cache.3", "postgres://me:hunter2@db/jobs");
        sandbox.write("state/jobs.cache.5.4711.tmp", "postgres://me:hunter2@db/jobs");
        sandbox.run(line).expect(0);
        let left = shell(&sandbox, "ls state").stdout;
        assert!(!left.contains("cache"), "{line}: {left}");
    }
}
