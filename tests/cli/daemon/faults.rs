//! A daemon that is alive and cannot start runs: it says so, and `status --check` fails.

use offpeak::os::identity::Signal;

use super::{Daemon, TICKING, await_journal, await_more_runs, await_notice, is_stalled};
use crate::processes::shell;
use crate::run::await_verdict;
use crate::sandbox::{BINARY, Ran, Sandbox, eventually};

#[test]
fn supervisors_that_cannot_be_started_are_told_of() {
    let sandbox = Sandbox::with_jobs(TICKING);
    let daemon = Daemon::start_as(&sandbox, &format!("cp '{BINARY}' copy; exec ./copy daemon"));
    shell(&sandbox, "chmod a-x copy").expect(0);
    await_notice(&sandbox, "the supervisor of j cannot be started: Permission denied");
    assert!(is_stalled(&sandbox));
    shell(&sandbox, "chmod +x copy").expect(0);
    await_notice(&sandbox, "starting runs again");
    await_more_runs(&sandbox);
    assert!(!is_stalled(&sandbox));
    daemon.stop();
}

#[test]
fn supervisors_that_die_at_once_are_quoted() {
    let sandbox = Sandbox::with_jobs(TICKING);
    let mut daemon = Daemon::start(&sandbox);
    // The copy keeps its size and date, so only a supervisor finds that it is damaged.
    let damage = "cd state; cp -p jobs.saved whole; sed '2s/{/[/' whole > damaged; \
                  kill -STOP $0; cat damaged > jobs.saved; \
                  touch -r whole jobs.saved; kill -CONT $0";
    let pid = daemon.0.child().id().to_string();
    Ran::of(sandbox.program("sh").args(["-ec", damage, &pid])).expect(0);
    await_journal(&sandbox, "jobs.saved: it is damaged");
    await_notice(&sandbox, "the supervisor of j exited 125");
    sandbox.run("status --check").expect(125).says("it is damaged");
    daemon.0.signal(Signal::HUP);
    await_notice(&sandbox, "starting runs again");
    daemon.stop();
}

#[test]
fn a_stopped_daemon_fails_the_check() {
    let sandbox = Sandbox::with_jobs("[jobs.j]\nschedule = 'every 20s'\ncommand = 'true'");
    let mut daemon = Daemon::start(&sandbox);
    daemon.0.signal(Signal::STOP);
    eventually("the check fails", || is_stalled(&sandbox));
    daemon.0.signal(Signal::CONT);
    await_verdict(&sandbox, "j", "succeeded");
    daemon.stop();
}

#[test]
fn a_daemon_that_cannot_open_its_store_tells_once_however_often_it_is_started() {
    let sandbox = Sandbox::with_jobs(&TICKING.replace("every 1s", "2199-01-01 06:30"));
    sandbox.run("daemon --for 0").expect(0);
    shell(&sandbox, "mv state/offpeak.db away").expect(0);
    for _ in 0..3 {
        sandbox.run("daemon").expect(125);
    }
    await_notice(&sandbox, "the daemon is not starting runs");
    shell(&sandbox, "mv away state/offpeak.db").expect(0);
    sandbox.run("daemon --for 0").expect(0);
    await_notice(&sandbox, "can use its store again");
    assert_eq!(sandbox.read("notices").matches("not starting runs").count(), 1);
}

#[test]
#[cfg(target_os = "linux")]
fn it_outlasts_a_lack_of_descriptors_and_then_takes_the_edit() {
    use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

    let sandbox = Sandbox::with_jobs(TICKING);
    let mut daemon = Daemon::start(&sandbox);
    let (pid, usual) = (Some(Pid::from_child(daemon.0.child())), getrlimit(Resource::Nofile));
    // Enough to poll its descriptors, and too few to open another.
    prlimit(pid, Resource::Nofile, Rlimit { current: Some(4), ..usual }).unwrap();
    sandbox.write("offpeak.toml", format!("{TICKING}# edited"));
    await_journal(&sandbox, "the edit is not used");
    prlimit(pid, Resource::Nofile, usual).unwrap();
    await_journal(&sandbox, "reloaded");
    await_more_runs(&sandbox);
    daemon.stop();
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs root"]
fn it_outlasts_a_lack_of_processes() {
    if offpeak::os::users::current_uid() != 0 {
        return eprintln!("skipped: only root can run the daemon as a user with no other process");
    }
    let sandbox = Sandbox::with_jobs(TICKING);
    let as_user = "setpriv --reuid 54322 --regid 54322 --clear-groups";
    let line = format!("cp '{BINARY}' copy; chown -R 54322 .; exec {as_user} ./copy daemon");
    let mut daemon = Daemon::start_as(&sandbox, &line);
    let pid = daemon.0.child().id();
    let limit = |most| shell(&sandbox, &format!("{as_user} prlimit --pid {pid} --nproc={most}:"));
    limit(1).expect(0);
    sandbox.write("offpeak.toml", format!("{TICKING}# edited"));
    await_journal(&sandbox, "reloaded");
    eventually("the check fails", || is_stalled(&sandbox));
    limit(500).expect(0);
    await_more_runs(&sandbox);
    daemon.stop();
}
