//! A full disk, a read-only state directory, and jobs that print too much or anything at all.

mod full_disk;
mod syncs;
mod wrong_copies;

use std::os::unix::process::CommandExt;
use std::process::Stdio;

use offpeak::os::users;

use crate::processes::{Spawned, UNTIL_GO, log_text, logs, outcomes, run, shell};
use crate::sandbox::{BINARY, Ran, Sandbox, eventually};

/// To a process under `ulimit -f`, the disk is full once a file has that many blocks.
fn with_room(sandbox: &Sandbox, blocks: u32, line: &str) -> Ran {
    shell(sandbox, &format!("ulimit -f {blocks}; exec offpeak {line}"))
}

#[test]
fn with_no_room_to_record_a_start_nothing_runs() {
    let sandbox = Sandbox::new();
    for _store_exists in [false, true] {
        assert_eq!(
            with_room(&sandbox, 0, "run j -- echo ran").expect(125).says("error").stdout,
            ""
        );
        sandbox.run("run j -- true").expect(0);
    }
    assert_eq!(outcomes(&sandbox), ["succeeded"; 2]);
}

#[test]
fn with_no_room_for_the_log_the_job_goes_on_and_it_is_said_once() {
    let sandbox = Sandbox::new();
    let ran = with_room(&sandbox, 4096, "run j -- head -c 6000000 /dev/zero").expect(0);
    assert_eq!(ran.stdout.len(), 6_000_000);
    assert_eq!(ran.stderr.matches("is incomplete").count(), 1, "{}", ran.stderr);
    assert_eq!(outcomes(&sandbox), ["succeeded"]);
}

#[test]
fn a_result_that_did_not_fit_on_the_disk_is_no_success() {
    let sandbox = Sandbox::new();
    let dump = "run j -- head -c 6000000 /dev/zero";
    with_room(&sandbox, 4096, &format!("{dump} > dump")).expect(74).says("cannot pass");
    with_room(&sandbox, 4096, &format!("{dump} >> cron-log")).expect(0).says("cannot pass");
    assert_eq!(outcomes(&sandbox), ["failed", "succeeded"]);
}

#[test]
fn with_a_read_only_state_directory_nothing_runs() {
    for store_exists in [false, true] {
        let sandbox = Sandbox::new();
        if store_exists {
            sandbox.run("run j -- true").expect(0);
        }
        // Root may write anywhere, so it runs a copy, which anyone can reach, as another user.
        let mut offpeak = sandbox.command("");
        if users::current_uid() == 0 {
            shell(&sandbox, &format!("ln '{BINARY}' copy || cp '{BINARY}' copy")).expect(0);
            offpeak = sandbox.program("./copy");
            offpeak.uid(65_534).gid(65_534);
        }
        shell(&sandbox, "mkdir -p state && chmod a+rx . && chmod -R a=rX state").expect(0);
        let ran = Ran::of(offpeak.args(["run", "j", "--", "echo", "ran"]));
        shell(&sandbox, "chmod -R u+w state").expect(0);
        assert_eq!(ran.expect(125).says("state").stdout, "");
    }
}

#[test]
fn a_gigabyte_of_output_keeps_its_head_and_tail_in_little_memory() {
    let sandbox = Sandbox::new();
    let flood = "echo first; dd if=/dev/zero bs=1048576 count=1024 2>/dev/null; echo last";
    let mut command = sandbox.command(&run("j", &format!("{flood}; echo $PPID > pid; {UNTIL_GO}")));
    let mut child = command.stdout(Stdio::null()).spawn().unwrap();
    let supervisor = Spawned::named_in(&sandbox, "pid");
    if cfg!(target_os = "linux") {
        let status = std::fs::read_to_string(format!("/proc/{}/status", supervisor.0.pid)).unwrap();
        let peak = status.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1).unwrap();
        assert!(peak.parse::<u32>().unwrap() < 100 * 1024, "{peak} kB");
    }
    sandbox.write("go", "");
    assert!(child.wait().unwrap().success());
    let log = log_text(&sandbox);
    assert!(log.len() <= 10 * 1024 * 1024);
    assert!(["first\n", "bytes left out", "last\n"].iter().all(|part| log.contains(part)));
}

#[test]
fn output_that_is_not_utf8_is_passed_on_and_logged_as_it_is() {
    let sandbox = Sandbox::new();
    let bytes: Vec<u8> = (0..=255).collect();
    sandbox.write("bytes", &bytes);
    assert_eq!(sandbox.command("run j -- cat bytes").output().unwrap().stdout, bytes);
    assert!(logs(&sandbox).windows(256).any(|part| part == bytes));
    assert_eq!(outcomes(&sandbox), ["succeeded"]);
}

#[test]
fn a_log_can_be_read_while_it_grows() {
    let sandbox = Sandbox::new();
    let job = sandbox.spawn(&run("j", &format!("printf half; {UNTIL_GO}")));
    eventually("half a line is in the log", || log_text(&sandbox).contains("half"));
    sandbox.write("go", "");
    job.finish().expect(0);
}
