//! A run's processes: what starts, what it is given, and what ends it.

use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use offpeak::os::identity::{self, Signal};
use offpeak::os::users;
use offpeak_core::model::process::ProcessId;
use serde_json::Value;

use crate::sandbox::{Background, Ran, Sandbox, eventually};

/// Shell text that waits for the test to write the file `go`, or to end.
pub const UNTIL_GO: &str = r#"while [ ! -e go ] && [ -e "$HOME" ]; do sleep 0.05; done"#;

/// A process of a job. It is killed if the test ends first.
pub struct Spawned(pub ProcessId);

impl Spawned {
    /// Waits for the job to write a pid to `file`.
    pub fn named_in(sandbox: &Sandbox, file: &str) -> Self {
        eventually(&format!("{file} is written"), || sandbox.read(file).ends_with('\n'));
        Self(identity::of(sandbox.read(file).trim().parse().unwrap()).expect("it is running"))
    }

    pub fn is_alive(&self) -> bool {
        identity::is_alive(&self.0)
    }

    pub fn await_end(&self) {
        eventually("the process ends", || !self.is_alive());
    }
}

impl Drop for Spawned {
    fn drop(&mut self) {
        identity::signal(&self.0, Signal::KILL);
    }
}

/// `offpeak run FLAGS -- sh -c SCRIPT`.
pub fn run(flags: &str, script: &str) -> String {
    format!("run {flags} -- sh -c {}", shlex::try_quote(script).unwrap())
}

pub fn history(sandbox: &Sandbox) -> Vec<Value> {
    sandbox.json("history").as_array().unwrap().clone()
}

pub fn outcomes(sandbox: &Sandbox) -> Vec<String> {
    history(sandbox).iter().map(|run| run["outcome"].as_str().unwrap().to_owned()).collect()
}

/// The bytes of every log, wherever in the state directory they are kept.
pub fn logs(sandbox: &Sandbox) -> Vec<u8> {
    let find = ["state", "-name", "*.log", "-exec", "cat", "{}", "+"];
    sandbox.program("find").args(find).output().unwrap().stdout
}

pub fn log_text(sandbox: &Sandbox) -> String {
    String::from_utf8_lossy(&logs(sandbox)).into_owned()
}

pub fn shell(sandbox: &Sandbox, script: &str) -> Ran {
    Ran::of(sandbox.program("sh").args(["-c", script]))
}

fn script(sandbox: &Sandbox, name: &str, text: &str) {
    std::fs::set_permissions(sandbox.write(name, text), PermissionsExt::from_mode(0o755)).unwrap();
}

/// Starts 64 runs together, and holds the one that starts until the others have left.
fn one_of_64_runs(sandbox: &Sandbox) {
    let line = run("j", &format!("echo ran >> ran; {UNTIL_GO}"));
    let mut runs: Vec<_> = (0..64).map(|_| sandbox.spawn(&line)).collect();
    eventually("63 have left", || {
        runs.iter_mut().filter_map(|run| run.child().try_wait().unwrap()).count() >= 63
    });
    sandbox.write("go", "");
    for run in runs {
        run.finish().expect(0);
    }
    assert_eq!(sandbox.read("ran"), "ran\n");
    let skipped = |run: &&Value| run["outcome"] == "skipped" && run["reason"] == "overlap";
    assert_eq!(history(sandbox).iter().filter(skipped).count(), 63);
}

#[test]
fn of_64_starts_at_once_one_runs() {
    one_of_64_runs(&Sandbox::new());
}

#[test]
fn of_64_starts_straight_after_a_crash_one_runs() {
    let sandbox = Sandbox::new();
    let mut crashed = sandbox.spawn(&run("j", "echo $$ > pid; exec sleep 600"));
    let job = Spawned::named_in(&sandbox, "pid");
    crashed.signal(Signal::KILL);
    crashed.finish();
    identity::signal(&job.0, Signal::KILL);
    job.await_end();
    one_of_64_runs(&sandbox);
    assert_eq!(outcomes(&sandbox)[0], "interrupted");
}

#[test]
fn a_job_that_outlives_its_supervisor_blocks_a_second_copy_and_is_not_done() {
    let sandbox = Sandbox::new();
    // Far more than a pipe holds, printed with no supervisor to read it.
    let work = format!("echo $$ > pid; {UNTIL_GO}; seq 100000 && echo finished > end");
    let mut supervisor = sandbox.spawn(&run("j --once-per month", &work));
    let job = Spawned::named_in(&sandbox, "pid");
    supervisor.signal(Signal::KILL);
    supervisor.finish();

    let again = run("j --once-per month --overlap skip", "echo second");
    assert_eq!(sandbox.run(&again).expect(0).stdout, "");
    sandbox.write("go", "");
    job.await_end();
    assert_eq!(sandbox.read("end"), "finished\n");
    eventually("the log is whole", || log_text(&sandbox).contains("\n100000\n"));
    sandbox.run(&again).expect(0).prints("second");
    assert_eq!(outcomes(&sandbox), ["interrupted", "skipped", "succeeded"]);
}

#[test]
fn an_orphan_past_its_timeout_is_ended_by_the_next_run() {
    let sandbox = Sandbox::new();
    let orphan = "kill -KILL $PPID; sleep 600 & echo $! > pid; wait";
    // On a slow machine the supervisor may time the job out before the job can kill it.
    let mut timeouts = [1, 4, 16].into_iter();
    while sandbox
        .run(&run(&format!("j --timeout {}", timeouts.next().unwrap()), orphan))
        .code
        .is_some()
    {}
    let sleeper = Spawned::named_in(&sandbox, "pid");
    eventually("a second copy runs", || sandbox.run("run j -- echo ran").stdout == "ran\n");
    assert!(!sleeper.is_alive());
}

#[test]
fn a_process_left_in_the_background_lives_on_and_blocks_nothing() {
    let sandbox = Sandbox::new();
    let left = format!("({UNTIL_GO}; seq 100000 && exec sleep 600) & echo $! > pid; echo ok");
    assert_eq!(sandbox.run(&run("j --pool p=1", &left)).expect(0).stdout, "ok\n");
    let sleeper = Spawned::named_in(&sandbox, "pid");
    sandbox.run("run j --pool p=1 --queue-limit 0 -- echo again").expect(0).prints("again");
    sandbox.write("go", "");
    eventually("its output is logged", || log_text(&sandbox).contains("\n100000\n"));
    assert!(sleeper.is_alive());
}

/// Runs a job that times out, allowing more time until it gets as far as writing `ready`.
fn time_out(flags: &str, work: &str) -> Sandbox {
    let attempt = |seconds| {
        let sandbox = Sandbox::new();
        sandbox.run(&run(&format!("j --timeout {seconds} {flags}"), work)).expect(124);
        sandbox.path("ready").exists().then_some(sandbox)
    };
    [1, 4, 16].into_iter().find_map(attempt).expect("the job gets going")
}

fn survivors(sandbox: &Sandbox, file: &str) -> Vec<Spawned> {
    let pids = sandbox.read(file);
    assert!(!pids.is_empty());
    let found = pids.lines().filter_map(|pid| identity::of(pid.parse().unwrap()));
    found.map(Spawned).filter(Spawned::is_alive).collect()
}

#[test]
#[cfg(target_os = "linux")]
fn a_timeout_ends_even_what_left_the_group_but_not_what_came_before() {
    let sandbox = time_out(
        "--only-if 'sleep 600 & echo $! > earlier'",
        "sleep 600 & echo $! >> pids; setsid sleep 600 & echo $! >> pids
         (setsid sleep 600 & echo $! >> pids); touch ready; sleep 600",
    );
    assert_eq!(survivors(&sandbox, "earlier").len(), 1);
    assert_eq!(survivors(&sandbox, "pids").len(), 0);
    assert_eq!(outcomes(&sandbox), ["timed_out"]);
}

#[test]
fn a_timeout_asks_first_and_then_kills() {
    let sandbox = time_out(
        "",
        "trap 'echo tidied; exit 0' TERM
         (trap '' TERM; touch ready; exec sleep 600) & echo $! > pids; wait",
    );
    assert!(log_text(&sandbox).contains("tidied"));
    assert_eq!(survivors(&sandbox, "pids").len(), 0);
}

#[test]
fn a_stopped_job_still_times_out() {
    let sandbox = time_out("", "trap 'touch tidied; exit' TERM; touch ready; kill -STOP $$");
    assert!(sandbox.path("tidied").exists());
}

#[test]
fn a_timeout_counts_from_the_spawn_and_not_from_the_queue() {
    let sandbox = Sandbox::new();
    let first = sandbox.spawn(&run("a --pool p=1", &format!("echo $$ > pid; {UNTIL_GO}; sleep 6")));
    let _job = Spawned::named_in(&sandbox, "pid");
    let second = sandbox.spawn("run b --pool p=1 --timeout 5 -- true");
    eventually("b waits", || history(&sandbox).len() == 2);
    sandbox.write("go", "");
    second.finish().expect(0);
    first.finish().expect(0);
}

#[test]
fn stdio_and_the_exit_code_pass_through() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&run("j", "cat; echo aside >&2; exit 7"));
    let mut job = Background::of(command.stdin(Stdio::piped()));
    job.child().stdin.take().unwrap().write_all(b"fed\n").unwrap();
    assert_eq!(job.finish().expect(7).says("aside\n").stdout, "fed\n");
    assert!(["fed\n", "aside\n"].iter().all(|line| log_text(&sandbox).contains(line)));
    sandbox.run(&run("j", "kill -KILL $$")).expect(137);
}

#[test]
fn merged_streams_keep_their_order() {
    let sandbox = Sandbox::new();
    let job = run("j", "for n in $(seq 200); do echo $n; echo $n >&2; done");
    let expected: String = (1..=200).map(|n| format!("{n}\n{n}\n")).collect();
    assert_eq!(shell(&sandbox, &format!("offpeak {job} 2>&1")).expect(0).stdout, expected);
}

#[test]
fn a_slow_reader_gets_everything() {
    let sandbox = Sandbox::new();
    // More than one pipe holds and less than two, so the job ends before anything is read.
    let job = sandbox.spawn(&run("j", "head -c 70000 /dev/zero; touch ready"));
    if cfg!(target_os = "linux") {
        eventually("the job has written it all", || sandbox.path("ready").exists());
    }
    assert_eq!(job.finish().expect(0).stdout.len(), 70_000);
}

#[test]
fn a_stalled_reader_does_not_defeat_the_timeout() {
    let sandbox = Sandbox::new();
    let mut job = sandbox.spawn("run j --timeout 1 -- yes");
    eventually("it times out", || job.child().try_wait().unwrap().is_some());
    job.finish().expect(124);
}

#[test]
fn a_job_learns_that_its_reader_has_gone() {
    let sandbox = Sandbox::new();
    let mut job = sandbox.spawn("run j --timeout 90 -- yes");
    job.child().stdout.take().unwrap().read_exact(&mut [0; 2]).unwrap();
    job.finish().expect(141);
}

#[test]
fn signals_reach_the_job() {
    for (signal, name) in [(Signal::TERM, "TERM"), (Signal::HUP, "HUP"), (Signal::USR1, "USR1")] {
        // A signal that the tests were started ignoring stays ignored.
        let sandbox = Sandbox::new();
        if shell(&sandbox, &format!("kill -{name} $$")).code.is_some() {
            continue;
        }
        let work = format!("trap 'exit 9' {name}; echo $$ > pid; {UNTIL_GO}");
        let mut supervisor = sandbox.spawn(&run("j", &work));
        let _job = Spawned::named_in(&sandbox, "pid");
        supervisor.signal(signal);
        supervisor.finish().expect(9);
    }
}

#[test]
fn under_nohup_a_hangup_stays_ignored() {
    let sandbox = Sandbox::new();
    let job = run("j", "kill -HUP $PPID $$; echo alive");
    shell(&sandbox, &format!("trap '' HUP; offpeak {job}")).expect(0).prints("alive");
    assert_eq!(outcomes(&sandbox), ["succeeded"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_job_inherits_no_descriptor_or_signal_state_of_offpeak() {
    let sandbox = Sandbox::new();
    for probe in ["ls /proc/self/fd", "grep -E '^Sig(Blk|Ign)' /proc/self/status"] {
        let direct = shell(&sandbox, &format!("exec {probe} 7</dev/null")).expect(0);
        let through = shell(&sandbox, &format!("exec offpeak run j -- {probe} 7</dev/null"));
        // The C library keeps the signals above 31 for itself.
        let plain = |text: &str| -> Vec<String> {
            text.lines().map(|line| line[line.len().saturating_sub(7)..].to_owned()).collect()
        };
        assert_eq!(plain(&through.expect(0).stdout), plain(&direct.stdout));
    }
}

#[test]
fn under_the_daemon_stdin_is_empty_and_output_goes_to_the_log() {
    let sandbox = Sandbox::with_jobs(
        "[jobs.j]\nschedule = 'every 1s'\ncommand = 'cat; echo read-$?; echo aside >&2'",
    );
    let mut daemon = Background::of(sandbox.command("daemon").stdin(Stdio::piped()));
    eventually("the job has run", || log_text(&sandbox).contains("read-0\naside\n"));
    daemon.signal(Signal::TERM);
    let ran = daemon.finish().expect(0);
    assert!(!(ran.stdout + &ran.stderr).contains("read-0"));
}

#[test]
fn a_command_that_cannot_begin_says_why() {
    let sandbox = Sandbox::with_jobs("[jobs.lost]\ncommand = 'true'\ndir = 'gone'");
    script(&sandbox, "windows", "#!/bin/sh\r\necho hi\r\n");
    script(&sandbox, "exotic", "#!/no/such/python -u\n");
    sandbox.write("plain", "echo hi\n");
    sandbox.run("run j -- no-such-tool").expect(127).says("`no-such-tool` was not found on PATH");
    sandbox.run("run j -- windows").expect(127).says("write ./windows");
    sandbox.run("run j -- 'echo hi'").expect(127).says("separate words");
    sandbox.run("run j -- ./windows").expect(126).says("CRLF");
    sandbox.run("run j -- ./exotic").expect(126).says("`/no/such/python` does not exist");
    sandbox.run("run j -- ./plain").expect(126).says("chmod +x");
    sandbox.run("run j -- /").expect(126).says("not a file");
    sandbox.run("run lost").expect(126).says("gone does not exist");
    assert_eq!(outcomes(&sandbox), ["failed"; 8]);
}

#[test]
fn the_jobs_own_path_finds_its_program() {
    let sandbox =
        Sandbox::with_jobs("[jobs.j]\ncommand = ['tool', 'x']\ndir = 'sub'\nenv.PATH = 'bin'");
    script(&sandbox, "sub/bin/tool", "echo no first line, $1\n");
    sandbox.run("run j").expect(0).prints("no first line, x");
}

#[test]
fn variables_come_from_files_as_windows_saves_them() {
    let sandbox = Sandbox::with_jobs(
        "[jobs.j]\ncommand = 'echo \"$A|$B\"'\nenv_file = 'secrets'\nenv.B = 'wins'",
    );
    sandbox
        .write("secrets", encoding_rs::SHIFT_JIS.encode("# 鍵\r\nexport A=\"表 $x\"\r\nB=1\r\n").0);
    assert_eq!(sandbox.run("run j").expect(0).stdout, "表 $x|wins\n");

    sandbox.write("secrets", "A=1\nhunter2\n");
    let refused = sandbox.run("run j").expect(2).says("secrets:2");
    assert!(!refused.stderr.contains("hunter2") && refused.stdout.is_empty());
}

#[test]
fn home_user_and_logname_are_always_set() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("run j -- printenv");
    let ran = Ran::of(command.env_remove("HOME")).expect(0);
    for name in ["HOME=", "USER=", "LOGNAME="] {
        let set = |line: &str| line.strip_prefix(name).is_some_and(|value| !value.is_empty());
        assert!(ran.stdout.lines().any(set), "{name}");
    }
}

#[test]
fn a_user_is_honoured_or_refused() {
    let sandbox = Sandbox::with_jobs(
        "[jobs.j]\nuser = 'nobody'\ndir = '/'\ncommand = 'echo $(id -un) $USER $(id -G) > /dev/stdout'",
    );
    if users::current_uid() == 0 {
        let groups = shell(&sandbox, "id -G nobody").stdout;
        assert_eq!(sandbox.run("run j").expect(0).stdout, format!("nobody nobody {groups}"));
    } else if users::find("nobody").unwrap().uid != users::current_uid() {
        sandbox.run("run j").expect(2).says("only root");
    }
    sandbox.write("offpeak.toml", "[jobs.j]\nuser = 'no-such-user'\ncommand = 'echo ran'");
    assert_eq!(sandbox.run("run j").expect(2).says("no user `no-such-user`").stdout, "");
}
