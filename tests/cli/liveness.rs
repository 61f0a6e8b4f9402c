//! A run counts as alive until it is known to be dead.

use offpeak::os::identity::Signal;

use crate::processes::{Spawned, UNTIL_GO, history, outcomes, run, shell};
use crate::sandbox::{Sandbox, eventually};

/// Runs its arguments in a container with process ids of its own.
pub const CONTAINER: &str = "unshare --pid --fork --mount-proc --kill-child";

pub fn has_containers(sandbox: &Sandbox) -> bool {
    let tried = shell(sandbox, &format!("{CONTAINER} true"));
    if tried.code != Some(0) {
        eprintln!("skipped: cannot make a pid namespace: {}", tried.stderr);
    }
    tried.code == Some(0)
}

fn long_job() -> String {
    run("j", &format!("echo x >> began; echo $$ > pid; {UNTIL_GO}"))
}

#[test]
fn a_process_that_is_short_of_descriptors_ends_no_living_run() {
    for is_orphan in [false, true] {
        let sandbox = Sandbox::new();
        let mut first = sandbox.spawn(&long_job());
        let _job = Spawned::named_in(&sandbox, "pid");
        if is_orphan {
            first.signal(Signal::KILL);
            first.child().wait().unwrap();
        }
        for limit in 4..20 {
            let again = run("j", "echo x >> began");
            shell(&sandbox, &format!("ulimit -n {limit}; offpeak {again}; offpeak status"));
            assert_eq!(outcomes(&sandbox)[0], "running", "under ulimit -n {limit}");
        }
        assert_eq!(sandbox.read("began"), "x\n");
    }
}

#[test]
#[ignore = "needs root"]
fn another_container_ends_no_living_run() {
    let sandbox = Sandbox::new();
    if !has_containers(&sandbox) {
        return;
    }
    let again = || {
        shell(&sandbox, &format!("{CONTAINER} offpeak status"));
        shell(&sandbox, &format!("{CONTAINER} offpeak run j -- echo ran")).expect(0).stdout
    };
    let mut first = sandbox.spawn(&long_job());
    let job = Spawned::named_in(&sandbox, "pid");
    assert_eq!(again(), "");
    first.signal(Signal::KILL);
    first.child().wait().unwrap();
    assert_eq!(again(), "");
    assert_eq!(outcomes(&sandbox)[0], "running");
    shell(&sandbox, &format!("{CONTAINER} offpeak release j"))
        .expect(2)
        .says("may still be running");

    sandbox.write("go", "");
    job.await_end();
    sandbox.run("run j -- echo ran").expect(0).prints("ran");
    assert_eq!(outcomes(&sandbox)[0], "interrupted");
}

#[test]
#[ignore = "needs root"]
fn a_container_that_restarts_recovers_its_run() {
    let sandbox = Sandbox::new();
    if !has_containers(&sandbox) {
        return;
    }
    // When its first process exits, the kernel kills the rest.
    let dies = format!("offpeak {} & until [ -e pid ]; do sleep 0.05; done", long_job());
    shell(&sandbox, &format!("{CONTAINER} sh -c {}", shlex::try_quote(&dies).unwrap())).expect(0);
    shell(&sandbox, &format!("{CONTAINER} offpeak run j -- echo ran")).expect(0).prints("ran");
    assert_eq!(outcomes(&sandbox), ["interrupted", "succeeded"]);
}

#[test]
fn a_suspended_waiter_blocks_nobody_and_runs_when_it_continues() {
    // The second waits for a seat, or else for the first copy of its job.
    for lines in [["a --pool p=1", "b --pool p=1", "c --pool p=1"], ["a --overlap queue"; 3]] {
        let sandbox = Sandbox::new();
        let first = sandbox.spawn(&run(lines[0], &format!("echo $$ > pid; {UNTIL_GO}")));
        let _job = Spawned::named_in(&sandbox, "pid");
        let mut second = sandbox.spawn(&run(lines[1], "echo second >> ran"));
        eventually("it waits", || history(&sandbox).len() == 2);
        // So that it is not stopped in the middle of a write.
        let store = std::fs::File::open(sandbox.path("state/offpeak.db-lock")).unwrap();
        store.lock().unwrap();
        second.signal(Signal::STOP);
        let stopped = rustix::process::WaitOptions::UNTRACED;
        let pid = rustix::process::Pid::from_child(second.child());
        rustix::process::waitpid(Some(pid), stopped).unwrap();
        drop(store);

        sandbox.write("go", "");
        first.finish().expect(0);
        sandbox.run(&run(lines[2], "echo third >> ran")).expect(0);
        second.signal(Signal::CONT);
        second.finish().expect(0);
        assert_eq!(sandbox.read("ran"), "third\nsecond\n");
    }
}
