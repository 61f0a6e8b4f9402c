//! The program, replaced or deleted while it runs.

use super::{Daemon, TICKING, await_journal, await_more_runs, await_notice};
use crate::processes::{UNTIL_GO, shell};
use crate::run::{await_verdict, verdicts};
use crate::sandbox::{BINARY, Background, Sandbox, eventually};

/// As Homebrew does: `bin/offpeak` is a link into a directory for each version.
fn install(sandbox: &Sandbox) {
    let script = format!("mkdir v1 bin && cp '{BINARY}' v1 && ln -s ../v1/offpeak bin/offpeak");
    shell(sandbox, &script).expect(0);
}

fn await_starts(sandbox: &Sandbox, count: usize) {
    eventually("it restarts", || sandbox.read("journal").matches("started: ").count() == count);
}

#[test]
fn the_daemon_becomes_the_new_release_and_its_jobs_go_on() {
    let long = format!("[jobs.long]\nschedule = '@reboot'\ncommand = '''{UNTIL_GO}'''\n");
    let sandbox = Sandbox::with_jobs(&format!("{TICKING}{long}"));
    install(&sandbox);
    let mut daemon = Daemon::start_as(&sandbox, "exec bin/offpeak daemon --for 1h");
    await_verdict(&sandbox, "long", "running");
    let turn_link =
        format!("mkdir v2; cp '{BINARY}' v2; ln -sf ../v2/offpeak bin/offpeak; rm -r v1");
    shell(&sandbox, &turn_link).expect(0);
    await_starts(&sandbox, 2);
    await_more_runs(&sandbox);
    shell(&sandbox, &format!("cp '{BINARY}' draft && mv draft v2/offpeak")).expect(0);
    await_starts(&sandbox, 3);
    await_more_runs(&sandbox);
    assert_eq!(sandbox.json("status")["daemon"]["pid"], daemon.0.child().id());
    sandbox.write("go", "");
    await_verdict(&sandbox, "long", "succeeded");
    daemon.stop();
    assert_eq!(verdicts(&sandbox, "long"), ["succeeded"]);
}

#[test]
fn it_goes_on_when_its_program_is_gone_or_the_new_one_does_not_run() {
    let sandbox = Sandbox::with_jobs(TICKING);
    install(&sandbox);
    let daemon = Daemon::start_as(&sandbox, "exec bin/offpeak daemon");
    shell(&sandbox, "rm -r v1").expect(0);
    await_more_runs(&sandbox);
    shell(&sandbox, "printf '#!/bin/sh\\nexit 1' > bad; chmod +x bad; ln -sf ../bad bin/offpeak")
        .expect(0);
    await_journal(&sandbox, "cannot take over yet");
    await_more_runs(&sandbox);
    daemon.stop();
}

#[test]
fn a_standalone_run_tells_of_its_failure_after_an_upgrade() {
    let sandbox = Sandbox::with_jobs("notify.command = 'cat >> notices'");
    install(&sandbox);
    let mut run = sandbox.program("bin/offpeak");
    Background::of(run.args(["run", "j", "--", "sh", "-c", "rm -r v1; exit 3"])).finish().expect(3);
    await_notice(&sandbox, "it exited 3");
}

#[test]
fn a_file_that_only_the_new_release_accepts_does_not_hold_the_upgrade_back() {
    let sandbox = Sandbox::with_jobs(TICKING);
    install(&sandbox);
    let daemon = Daemon::start_as(&sandbox, "exec bin/offpeak daemon");
    sandbox.write("offpeak.toml", format!("{TICKING}new_key = 1"));
    await_journal(&sandbox, "the edit is not used");
    sandbox.write("next.txt", "#!/bin/sh\necho $1 >> calls");
    shell(&sandbox, "cp next.txt next; chmod +x next; ln -sf ../next bin/offpeak").expect(0);
    daemon.0.finish().expect(0);
    assert_eq!(sandbox.read("calls"), "check\ndaemon\n");
}
