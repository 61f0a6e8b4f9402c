//! Files that are empty, broken or still being written.

use std::fs::File;
use std::io::Write;

use offpeak::os::identity::Signal;

use super::{Daemon, TICKING, await_journal, await_lines, await_more_runs, await_notice};
use crate::processes::shell;
use crate::run::{await_verdict, far_from_now};
use crate::sandbox::{Background, Sandbox, eventually};

/// A file that is valid without its last line, which holds the gate.
fn gated() -> (String, &'static str) {
    let head = format!(
        "notify.command = 'cat >> notices'\nquotas.q = {{ per_day = 1, day_starts = '{}' }}\n\
         [jobs.tick]\nschedule = 'every 1s'\ncommand = 'echo >> ran'\n\
         [jobs.post]\nschedule = 'every 1s'\ncommand = 'echo >> posts'\n",
        far_from_now()
    );
    (head, "quota = 'q'\n")
}

fn begin_writing(sandbox: &Sandbox, name: &str, head: &str) -> File {
    let mut file = File::create(sandbox.path(name)).unwrap();
    file.write_all(head.as_bytes()).unwrap();
    file
}

fn finish_writing(mut file: File, tail: &str) {
    file.write_all(tail.as_bytes()).unwrap();
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux tells of a file's writers")]
fn half_a_jobs_file_is_not_used_on_an_edit_a_hangup_or_a_start() {
    let (head, tail) = gated();
    let sandbox = Sandbox::with_jobs(&(head.clone() + tail));
    let mut daemon = Daemon::start(&sandbox);
    await_verdict(&sandbox, "post", "skipped/quota");
    let mut file = begin_writing(&sandbox, "offpeak.toml", &head);
    await_more_runs(&sandbox);
    daemon.0.signal(Signal::HUP);
    await_more_runs(&sandbox);
    daemon.stop();
    let daemon = Daemon::start(&sandbox);
    await_notice(&sandbox, "offpeak.toml is still being written");
    sandbox.run("status --check").expect(1).prints("an edit is not in use");
    assert!(!sandbox.read("journal").contains("reloaded"));

    // Closing it is the only change.
    file.write_all(tail.as_bytes()).unwrap();
    await_more_runs(&sandbox);
    drop(file);
    await_notice(&sandbox, "in force again");
    daemon.stop();
    assert_eq!(sandbox.read("posts"), "\n");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux tells of a file's writers")]
fn half_a_list_of_holidays_is_not_used_when_another_file_changes() {
    let jobs = format!("{TICKING}skip_dates = 'holidays.csv'\n");
    let sandbox = Sandbox::with_jobs(&jobs);
    sandbox.write("holidays.csv", "2198-01-01\n2199-01-01\n");
    let daemon = Daemon::start(&sandbox);
    let list = begin_writing(&sandbox, "holidays.csv", "2198-01-01\n");
    sandbox.write("offpeak.toml", jobs + "# edited");
    await_more_runs(&sandbox);
    assert!(!sandbox.read("journal").contains("reloaded"));
    finish_writing(list, "2199-01-01\n");
    await_journal(&sandbox, "reloaded");
    daemon.stop();
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux tells of a file's writers")]
fn a_standalone_run_waits_for_the_writer_of_each_file() {
    let jobs = "quota_file = 'limits.json'\n[jobs.j]\nenv_file = 'env'\ncommand = 'echo $A$B'\n";
    for (name, head, tail) in [
        ("offpeak.toml", jobs.trim_end_matches("command = 'echo $A$B'\n"), "command = 'echo $A$B'"),
        ("limits.json", r#"{"q": "#, r#"{"per_day": 1}}"#),
        ("env", "A=a\n", "B=b\n"),
    ] {
        let sandbox = Sandbox::with_jobs(jobs);
        sandbox.write("limits.json", r#"{"q": {"per_day": 1}}"#);
        sandbox.write("env", "A=a\nB=b\n");
        let file = begin_writing(&sandbox, name, head);
        let run = Background::of(sandbox.program("sh").args(["-c", "exec offpeak run j 2> said"]));
        eventually("it says that it waits", || sandbox.read("said").contains("for the writer of"));
        finish_writing(file, tail);
        assert_eq!(run.finish().expect(0).stdout, "ab\n", "{name}");
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux tells of a file's writers")]
fn a_writer_that_never_closes_is_named_and_nothing_runs() {
    let sandbox = Sandbox::with_jobs("");
    let _file = begin_writing(&sandbox, "offpeak.toml", &gated().0);
    for command in ["run post", "card add q --id a", "daemon"].map(|line| sandbox.spawn(line)) {
        command.finish().expect(2).says("offpeak.toml is still being written");
    }
    assert!(!sandbox.path("posts").exists());
}

#[test]
fn a_daemon_starts_with_its_last_good_copy_and_tells() {
    let sandbox = Sandbox::with_jobs(TICKING);
    Daemon::start(&sandbox).stop();
    for (damage, words) in [
        ("echo 'shedule = 1' >> offpeak.toml", "shedule"),
        (": > offpeak.toml", "the jobs file is empty"),
        ("mv offpeak.toml away", "does not exist"),
    ] {
        let daemon = Daemon::start_as(&sandbox, &format!("{damage}; exec offpeak daemon"));
        await_journal(&sandbox, words);
        await_more_runs(&sandbox);
        sandbox.run("status --check").expect(1).prints("an edit is not in use");
        daemon.stop();
    }
    await_notice(&sandbox, "the last good file stays in force");
    assert!(!sandbox.read("notices").contains("in force again"));

    sandbox.write("other.toml", "[jobs");
    sandbox.run("daemon --config other.toml").expect(2);
    sandbox.write("offpeak.toml", TICKING);
    let daemon = Daemon::start(&sandbox);
    await_notice(&sandbox, "in force again");
    daemon.stop();
}

#[test]
fn an_emptied_file_lets_no_standalone_run_past_its_gates() {
    let sandbox = Sandbox::with_jobs(TICKING);
    sandbox.run("daemon --for 0").expect(0);
    sandbox.write("offpeak.toml", "\n");
    assert_eq!(sandbox.run("run j -- echo ran").expect(2).says("is empty").stdout, "");
    sandbox.run("history").expect(0).says("last good copy");
}

#[test]
fn an_edit_that_names_a_missing_file_is_used_once_that_file_comes() {
    let sandbox = Sandbox::with_jobs(TICKING);
    let daemon = Daemon::start(&sandbox);
    sandbox.write("offpeak.toml", format!("{TICKING}skip_dates = 'holidays.csv'\n"));
    await_journal(&sandbox, "the edit is not used");
    sandbox.write("holidays.csv", "2199-01-01\n");
    await_journal(&sandbox, "reloaded");
    daemon.stop();
}

#[test]
fn edits_are_followed_without_a_working_directory_and_through_a_replaced_folder() {
    let sandbox = Sandbox::new();
    let jobs = |file| format!("[jobs.j]\nschedule = 'every 1s'\ncommand = 'echo >> ~/{file}'");
    sandbox.write("etc/jobs.toml", jobs("ran"));
    let daemon = Daemon::start_as(&sandbox, "cd etc; exec offpeak daemon --config jobs.toml");
    await_more_runs(&sandbox);
    sandbox.write("next/jobs.toml", jobs("edited"));
    shell(&sandbox, "rm -r etc && mv next etc").expect(0);
    await_lines(&sandbox, "edited", 1);
    daemon.stop();
}

#[test]
fn a_fifo_in_place_of_the_jobs_file_is_a_broken_edit() {
    let sandbox = Sandbox::with_jobs(TICKING);
    let daemon = Daemon::start(&sandbox);
    let replace = "mkfifo pipe && mv pipe offpeak.toml";
    assert!(sandbox.program("sh").args(["-c", replace]).status().unwrap().success());
    await_journal(&sandbox, "offpeak.toml is not a regular file");
    await_more_runs(&sandbox);
    std::fs::rename(sandbox.write("new", TICKING), sandbox.path("offpeak.toml")).unwrap();
    await_notice(&sandbox, "in force again");
    daemon.stop();
}
