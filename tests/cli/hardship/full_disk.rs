//! A disk that is really full.
#![cfg(target_os = "linux")]

use offpeak::os::clock;
use offpeak_core::model::error::Fault;
use offpeak_store::Store;

use crate::processes::{history, outcomes, run, shell};
use crate::sandbox::{Background, Sandbox, eventually};

const FILL: &str = "cat /dev/zero > state/filler 2>&1; true";

/// A small file system as the state directory.
struct SmallDisk<'a>(&'a Sandbox);

impl<'a> SmallDisk<'a> {
    fn mount(sandbox: &'a Sandbox) -> Option<Self> {
        let mounted = shell(sandbox, "mkdir state && mount -t tmpfs -o size=2m tmpfs state");
        if mounted.code != Some(0) {
            eprintln!("skipped: cannot mount a tmpfs: {}", mounted.stderr);
            return None;
        }
        Some(Self(sandbox))
    }

    fn fill(&self) {
        shell(self.0, "cat /dev/zero >> state/filler").expect(1);
    }
}

impl Drop for SmallDisk<'_> {
    fn drop(&mut self) {
        shell(self.0, "umount -l state");
    }
}

#[test]
#[ignore = "needs root"]
fn a_full_disk_can_be_read_and_pruned() {
    for has_room_for_an_index in [true, false] {
        let sandbox = Sandbox::with_jobs("keep = '1d'");
        let Some(disk) = SmallDisk::mount(&sandbox) else { return };
        for _ in 0..16 {
            sandbox.run("run j -- head -c 50000 /dev/zero").expect(0);
        }
        let old = clock::now() - jiff::SignedDuration::from_hours(20 * 24);
        let store = rusqlite::Connection::open(sandbox.path("state/offpeak.db")).unwrap();
        let age = "UPDATE runs SET slot = ?1 + id, ended_at = ?1 + id";
        store.execute(age, [old.as_microsecond()]).unwrap();
        drop(store);
        let day = old.strftime("%Y-%m-%d");
        shell(&sandbox, &format!("cd state/logs; mkdir old; mv 2*/* old; mv old {day}")).expect(0);
        assert!(!sandbox.path("state/offpeak.db-shm").exists());
        if has_room_for_an_index {
            history(&sandbox);
        }
        disk.fill();

        assert_eq!(sandbox.run("run j -- echo ran").expect(125).says("make room").stdout, "");
        assert_eq!(history(&sandbox).len(), 16);
        assert_eq!(sandbox.json("prune"), serde_json::json!({"runs": 6, "logs": 6}));
        sandbox.run("run j -- true").expect(0);
    }
}

#[test]
#[ignore = "needs root"]
fn a_full_disk_is_not_damage_and_passes() {
    let sandbox = Sandbox::new();
    let Some(disk) = SmallDisk::mount(&sandbox) else { return };
    let open = || Store::sqlite(&sandbox.path("state"), Box::new(clock::now));
    let write = |store: &mut Store| {
        store.write(|tx| tx.execute("INSERT INTO paces VALUES ('host', 0)", &[]))
    };
    let make_room = || std::fs::remove_file(sandbox.path("state/filler")).unwrap();
    disk.fill();
    assert_eq!(open().err().map(|error| error.fault), Some(Fault::Full));
    make_room();
    let mut store = open().unwrap();
    disk.fill();
    assert_eq!(write(&mut store).unwrap_err().fault, Fault::Full);
    make_room();
    assert_eq!(write(&mut store), Ok(1));
}

#[test]
#[ignore = "needs root"]
fn a_job_that_fills_the_disk_keeps_its_result_and_its_exit_code() {
    let sandbox = Sandbox::new();
    let Some(_disk) = SmallDisk::mount(&sandbox) else { return };
    let line = run("j --once-per month", FILL);
    sandbox.run(&line).expect(0).says("will be recorded later");
    std::fs::remove_file(sandbox.path("state/filler")).unwrap();
    sandbox.run(&line).expect(0);
    assert_eq!(outcomes(&sandbox), ["succeeded", "skipped"]);
}

#[test]
#[ignore = "needs root"]
fn with_the_reserve_gone_a_result_waits_for_room() {
    let sandbox = Sandbox::new();
    let Some(_disk) = SmallDisk::mount(&sandbox) else { return };
    let line = run("j --once-per month", &format!("rm -f state/outbox/reserve; {FILL}"));
    let mut command = sandbox.program("sh");
    let first = Background::of(command.args(["-c", &format!("exec offpeak {line} 2> said")]));
    eventually("it finds no room", || sandbox.read("said").contains("is the disk full?"));
    std::fs::remove_file(sandbox.path("state/filler")).unwrap();
    first.finish().expect(0);
    sandbox.run(&line).expect(0);
    assert_eq!(outcomes(&sandbox), ["succeeded", "skipped"]);
}

#[test]
#[ignore = "needs root"]
fn a_daemon_reports_a_full_disk_and_goes_on_when_there_is_room() {
    let sandbox = Sandbox::with_jobs("[jobs.j]\nschedule = 'every 1s'\ncommand = 'touch ran'");
    let Some(disk) = SmallDisk::mount(&sandbox) else { return };
    let _daemon = sandbox.spawn("daemon");
    eventually("it runs", || sandbox.path("ran").exists());
    eventually("status objects", || {
        disk.fill();
        sandbox.run("status --check").code != Some(0)
    });
    shell(&sandbox, "rm ran state/filler").expect(0);
    eventually("it runs again", || sandbox.path("ran").exists());
}
